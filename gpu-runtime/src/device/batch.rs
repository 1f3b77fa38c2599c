//! Launches that wait to be encoded together.

use std::ops::Range;
use std::sync::Arc;

use cosize_codegen::call::BadIndex;
use cosize_codegen::plan::Dispatch;
use smallvec::SmallVec;

use super::wait::Outcome;
use super::{Allocation, Device, Lease, Program, Promises};
use crate::error::{Error, Result};

/// More dispatches share the cost of a submission, and make the first of them wait longer.
pub(super) const DISPATCHES: usize = 256;
/// The uniforms of a dispatch start on a multiple of this many words, which suits every device.
const UNIFORM_ALIGNMENT: usize = 64;
/// The words of uniforms in a batch, unless one launch has more.
pub(super) const UNIFORM_WORDS: usize = DISPATCHES * UNIFORM_ALIGNMENT;
/// The status buffer starts with two serial numbers: the batch's own, and that of the batch that ran before it.
pub(super) const HEADER_WORDS: usize = 4;

/// What became of a launch.
pub(crate) enum Verdict {
    /// It ran, and may have met a bad index.
    Ran(Option<BadIndex>),
    /// It did not run, for this reason.
    Failed(Error),
}

/// What the host is to do about a launch. Effects are applied in the order in which their launches ran.
pub(crate) trait Effect: Send + 'static {
    /// Gives the error, if any, for whoever waits for the batch. It must not call the device.
    fn apply(&self, verdict: Verdict) -> Result<()>;
}

/// A launch, as the device sees it.
pub(crate) struct Job<'a, E> {
    pub program: &'a Arc<Program>,
    /// The program's buffers, without its scratch.
    pub buffers: SmallVec<[&'a Allocation; 8]>,
    /// The bits of the scalars that its uniforms name.
    pub scalars: &'a [u64],
    pub promises: Promises,
    pub effect: E,
}

pub(super) type BindGroups = SmallVec<[wgpu::BindGroup; 4]>;

impl<E> Job<'_, E> {
    /// Does all that can fail before the job joins a batch, and gives group 0 of each dispatch.
    pub(super) fn bind(&self, device: &Device, scratch: &[Lease]) -> Result<BindGroups> {
        device.check_alive()?;
        if self.promises.are_broken() {
            return Err(Error::NotComputed);
        }
        let gates = self.promises.gates().count();
        let has_room =
            |dispatch: &Dispatch| dispatch.workgroups.iter().filter(|&&count| count == 1).count() >= gates;
        if gates > 0 && !self.program.plan.dispatches.iter().all(has_room) {
            return Err(Error::NotSubmitted);
        }
        let buffers = self.buffers.iter().copied().chain(scratch.iter().map(|lease| &**lease));
        let buffers: SmallVec<[_; 8]> = buffers.collect();
        let dispatches = self.program.plan.dispatches.iter().zip(&self.program.pipelines);
        dispatches.map(|(dispatch, pipeline)| device.bind_group(dispatch, pipeline, &buffers)).collect()
    }
}

/// One dispatch.
pub(super) struct Step {
    pub bind_group: wgpu::BindGroup,
    /// The first word of its uniforms.
    pub uniforms: usize,
}

/// A launch in a batch, or an effect alone.
pub(super) struct Entry<E> {
    pub program: Option<Arc<Program>>,
    /// Its first word in the status buffer, if it can report a bad index.
    status: Option<usize>,
    pub promises: Promises,
    effect: E,
}

/// What one compute pass holds. A launch is never cut, since its later dispatches trust its earlier ones.
pub(super) struct Batch<E> {
    /// The dispatches of all entries, in order.
    pub steps: Vec<Step>,
    pub uniforms: Vec<u32>,
    pub status_words: usize,
    /// Bytes of one buffer to copy to the start of another, after the pass.
    pub copy: Option<(wgpu::Buffer, Range<u64>, wgpu::Buffer)>,
    /// Whether it takes no more launches, because someone waits for the outcome of what it has.
    pub is_closed: bool,
    pub receipt: Receipt<E>,
}

impl<E> Batch<E> {
    pub fn new() -> Self {
        let receipt = Receipt { entries: Vec::new(), outcome: Arc::default(), held: Vec::new(), ran: false };
        Self {
            steps: Vec::new(),
            uniforms: Vec::new(),
            status_words: HEADER_WORDS,
            copy: None,
            is_closed: false,
            receipt,
        }
    }

    /// The last of `batches` if it has room for these dispatches, or else a new one.
    pub fn open<'a>(
        batches: &'a mut Vec<Self>,
        dispatches: &[Dispatch],
        status_words: usize,
    ) -> &'a mut Self {
        let uniforms =
            dispatches.iter().map(|dispatch| dispatch.uniforms.len().next_multiple_of(UNIFORM_ALIGNMENT));
        let uniforms: usize = uniforms.sum();
        let has_room = |batch: &Self| {
            batch.steps.len() + dispatches.len() <= DISPATCHES
                && batch.receipt.entries.len() < DISPATCHES
                && batch.uniforms.len() + uniforms <= UNIFORM_WORDS
                && batch.status_words + BadIndex::WORDS <= status_words
                && !batch.is_closed
        };
        if !batches.last().is_some_and(has_room) {
            batches.push(Self::new());
        }
        batches.last_mut().expect("there is a batch now")
    }

    pub fn push(&mut self, job: Job<E>, bind_groups: BindGroups) {
        let dispatches = &job.program.plan.dispatches;
        let status = dispatches.iter().any(|dispatch| dispatch.shader.reports).then_some(self.status_words);
        self.status_words += status.map_or(0, |_| BadIndex::WORDS);
        for (dispatch, bind_group) in dispatches.iter().zip(bind_groups) {
            let words =
                dispatch.uniforms.iter().map(|word| word.value(job.scalars, status.unwrap_or(0) as u32));
            let uniforms = self.add_uniforms(&words.collect::<SmallVec<[u32; UNIFORM_ALIGNMENT]>>());
            self.steps.push(Step { bind_group, uniforms });
        }
        let Job { program, promises, effect, .. } = job;
        self.receipt.entries.push(Entry { program: Some(program.clone()), status, promises, effect });
    }

    /// Adds an effect that has no dispatch.
    pub fn note(&mut self, effect: E) {
        self.receipt.entries.push(Entry {
            program: None,
            status: None,
            promises: Promises::default(),
            effect,
        });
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

/// What is kept of a batch until it has run. Dropping it wakes those who wait for the batch.
pub(super) struct Receipt<E> {
    pub entries: Vec<Entry<E>>,
    pub outcome: Arc<Outcome>,
    /// Pooled memory of a recording. Nothing else may use it, since nobody knows when that will run.
    pub held: Vec<Arc<Lease>>,
    ran: bool,
}

impl<E: Effect> Receipt<E> {
    /// Applies the effects, given the status words that the batch left. All that ran before it has been applied.
    pub fn apply(&mut self, status: &[u32]) {
        let mut first = Ok(());
        for Entry { status: start, promises, effect, .. } in &self.entries {
            let ran = !promises.are_broken() && promises.gates().next().is_none();
            let report = start.and_then(|start| BadIndex::decode(*status[start..].first_chunk()?));
            first = first.and(effect.apply(if ran {
                Verdict::Ran(report)
            } else {
                Verdict::Failed(Error::NotComputed)
            }));
            promises.keeps.iter().for_each(|promise| promise.settle(ran));
        }
        self.ran = true;
        self.outcome.fill(first);
    }

    /// Applies the effects of a batch that did not run.
    pub fn apply_failure(&self, error: &Error) {
        self.entries.iter().for_each(|entry| _ = entry.effect.apply(Verdict::Failed(error.clone())));
    }
}

impl<E> Receipt<E> {
    /// Notes that the batch will never run.
    pub fn fail(&self, error: Error) {
        self.entries
            .iter()
            .filter_map(|entry| entry.promises.keeps.as_ref())
            .for_each(|promise| promise.settle(false));
        self.outcome.fill(Err(error));
    }
}

impl<E> Drop for Receipt<E> {
    fn drop(&mut self) {
        if !self.ran {
            self.fail(Error::NotSubmitted);
        }
        self.outcome.wake();
    }
}
