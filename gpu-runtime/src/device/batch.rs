//! Launches that wait to be encoded together.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cosize_codegen::call::{BadIndex, Bytes};
use smallvec::SmallVec;

use super::{Device, Lease};
use crate::faults::{Mask, Outcome, Source};
use crate::launch::{Arguments, Prepared};
use crate::storage::Storage;
use crate::{Error, Result};

/// More dispatches share the cost of a submission, and make the first of them wait longer.
const DISPATCHES: usize = 256;
/// The launches of a batch that can report a bad index.
pub(super) const REPORTERS: usize = Mask::BITS as usize;
/// The uniforms of a dispatch start on a multiple of this many words, which suits every device.
const UNIFORM_ALIGNMENT: usize = 64;
/// The uniforms of a batch's last dispatch start before this word.
pub(super) const UNIFORM_STARTS: usize = DISPATCHES * UNIFORM_ALIGNMENT;

/// One dispatch.
pub(super) struct Step {
    pub launch: Arc<Prepared>,
    /// Its position in the launch's plan.
    pub dispatch: usize,
    pub bind_group: wgpu::BindGroup,
    /// The first word of its uniforms.
    pub uniforms: usize,
}

/// What one compute pass holds.
pub(super) struct Batch {
    pub steps: Vec<Step>,
    pub uniforms: Vec<u32>,
    pub receipt: Receipt,
}

/// What is kept of a batch until it has run.
pub(super) struct Receipt {
    pub outcome: Arc<Outcome>,
    /// By place in the status buffer.
    pub reporters: Vec<Arc<Prepared>>,
    held: Held,
}

/// Pooled memory of captured launches. Nothing else may use it, since nobody knows when they will run.
#[derive(Default)]
struct Held {
    scratch: Vec<Lease>,
    tensors: Vec<Arc<Storage>>,
}

impl Receipt {
    /// Reads the status words that the batch left.
    pub fn resolve(&self, status: &[u32]) {
        let launches = status.as_chunks().0.iter().zip(&self.reporters).enumerate();
        let reports = launches.filter_map(|(place, (words, launch))| {
            BadIndex::decode(*words).map(|bad| (1 << place, launch.index_error(bad)))
        });
        self.outcome.reports.set(reports.collect());
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.outcome.reports.get().is_none() {
            self.outcome.abandoned.store(true, Ordering::Release);
            self.outcome.reports.set(Vec::new());
        }
    }
}

impl Batch {
    fn new(captured: bool) -> Self {
        let outcome = Arc::new(Outcome { captured, ..Outcome::default() });
        let receipt = Receipt { outcome, reporters: Vec::new(), held: Held::default() };
        Self { steps: Vec::with_capacity(DISPATCHES), uniforms: Vec::new(), receipt }
    }

    fn is_full(&self) -> bool {
        self.steps.len() == DISPATCHES
            || self.receipt.reporters.len() == REPORTERS
            || self.uniforms.len() > UNIFORM_STARTS - UNIFORM_ALIGNMENT
    }

    /// Where `words` start. A dispatch shares the uniforms of the one before it if it can.
    fn add_uniforms(&mut self, words: &[u32]) -> usize {
        if let Some(last) = self.steps.last()
            && self.uniforms[last.uniforms..] == *words
        {
            return last.uniforms;
        }
        let start = self.uniforms.len().next_multiple_of(UNIFORM_ALIGNMENT);
        self.uniforms.resize(start, 0);
        self.uniforms.extend_from_slice(words);
        start
    }
}

/// Batches in order. All but the last are full.
#[derive(Default)]
pub(crate) struct Batches {
    pub(super) list: Vec<Batch>,
    captured: bool,
    held: Held,
}

impl Batches {
    /// For launches that somebody else will submit.
    pub fn captured() -> Self {
        Self { captured: true, ..Self::default() }
    }

    /// The batches, of which the last to run holds the memory of all.
    pub(super) fn finish(mut self) -> Vec<Batch> {
        if let Some(last) = self.list.last_mut() {
            last.receipt.held = self.held;
        }
        self.list
    }

    /// A different one of the held leases for each size. Launches that follow one another share them.
    fn scratch(&mut self, device: &Device, sizes: &[Bytes]) -> Result<SmallVec<[usize; 8]>> {
        let (leases, mut taken) = (&mut self.held.scratch, SmallVec::new());
        for size in sizes {
            let pooled = device.memory.pooled_size(size.0);
            let free =
                (0..leases.len()).find(|lease| leases[*lease].size() == pooled && !taken.contains(lease));
            taken.push(free.unwrap_or(leases.len()));
            if free.is_none() {
                leases.push(device.lease(size.0)?);
            }
        }
        Ok(taken)
    }

    fn open(&mut self) -> &mut Batch {
        if self.list.last().is_none_or(Batch::is_full) {
            self.list.push(Batch::new(self.captured));
        }
        self.list.last_mut().expect("there is a batch now")
    }

    /// Adds all of a launch, or on an error none of it.
    pub fn push(&mut self, device: &Device, launch: &Arc<Prepared>, arguments: &Arguments) -> Result<()> {
        let result = self.add_steps(device, launch, arguments);
        if self.captured {
            self.held
                .tensors
                .extend(arguments.storages.iter().copied().filter(|storage| storage.is_pooled()).cloned());
        } else {
            self.held.scratch.clear();
        }
        result
    }

    fn add_steps(&mut self, device: &Device, launch: &Arc<Prepared>, arguments: &Arguments) -> Result<()> {
        let plan = &launch.plan;
        let scratch = self.scratch(device, &plan.scratch)?;
        let buffers = arguments.storages.iter().map(|storage| storage.allocation().ok_or(Error::NotComputed));
        let mut buffers = buffers.collect::<Result<SmallVec<[_; 8]>>>()?;
        buffers.extend(scratch.iter().map(|&lease| &*self.held.scratch[lease]));
        let bind_groups = plan.dispatches.iter().zip(&launch.pipelines);
        let bind_groups =
            bind_groups.map(|(dispatch, pipeline)| device.bind_group(dispatch, pipeline, &buffers));
        let bind_groups = bind_groups.collect::<Result<SmallVec<[_; 4]>>>()?;
        drop(buffers);

        let mut sources = SmallVec::<[Source; 4]>::new();
        for (position, (dispatch, bind_group)) in plan.dispatches.iter().zip(bind_groups).enumerate() {
            let batch = self.open();
            let (mut status, mut launches) = (0, 0);
            if dispatch.shader.reports {
                let place = batch.receipt.reporters.len();
                batch.receipt.reporters.push(launch.clone());
                (status, launches) = (place * BadIndex::WORDS, 1 << place);
            }
            let words = dispatch.uniforms.iter().map(|word| word.value(&arguments.scalars, status as u32));
            let uniforms = batch.add_uniforms(&words.collect::<SmallVec<[u32; UNIFORM_ALIGNMENT]>>());
            batch.steps.push(Step { launch: launch.clone(), dispatch: position, bind_group, uniforms });
            sources.push(Source { outcome: batch.receipt.outcome.clone(), launches });
        }
        arguments.pass_faults(launch, &sources);
        Ok(())
    }
}
