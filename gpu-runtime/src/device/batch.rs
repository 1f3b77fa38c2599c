//! Launches that wait to be encoded together.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cosize_codegen::call::BadIndex;
use cosize_codegen::plan::Dispatch;
use smallvec::SmallVec;

use super::seal::Seal;
use super::transfer::Transfer;
use super::wait::Outcome;
use super::{Allocation, Device, LateError, Lease, Owner, Program, Promises};
use crate::error::{Error, Result};

/// More dispatches share the cost of a submission, and make the first of them wait longer.
pub(super) const DISPATCHES: usize = 256;
/// The uniforms of a dispatch start on a multiple of this many words, which suits every device.
const UNIFORM_ALIGNMENT: usize = 64;
/// The words of uniforms in a batch, unless one launch has more.
pub(super) const UNIFORM_WORDS: usize = DISPATCHES * UNIFORM_ALIGNMENT;
/// The status buffer starts with two serial numbers: the batch's own, and that of the batch that ran before it.
/// Then comes this word, which is not 0 until the batch's [`Seal`] has run.
pub(super) const UNFINISHED_WORD: usize = 4;
pub(super) const HEADER_WORDS: usize = UNFINISHED_WORD + 1;

/// What became of a launch.
pub(crate) enum Verdict {
    /// It ran, and may have met a bad index.
    Ran(Option<BadIndex>),
    /// It did not run, for this reason.
    Failed(Error),
}

/// What the host is to do about a launch. Effects are applied in the order in which their launches ran.
pub(crate) trait Effect: Clone + Send + 'static {
    /// Gives the error, if any, for whoever waits for the batch. It must not call the device.
    fn apply(&self, verdict: Verdict) -> Result<()>;
}

/// A launch, as the device sees it.
pub(crate) struct Job<'a, E> {
    pub program: &'a Arc<Program>,
    /// The program's buffers, without its scratch.
    pub buffers: SmallVec<[&'a Allocation; 8]>,
    /// Those of them whose every byte it writes, and none reads.
    pub replaced: SmallVec<[usize; 2]>,
    /// The bits of the scalars that its uniforms name.
    pub scalars: &'a [u64],
    pub promises: Promises,
    pub effect: E,
}

/// What a job takes into its batch.
#[derive(Clone, Default)]
pub(super) struct Bound {
    /// Group 0 of each dispatch.
    groups: SmallVec<[wgpu::BindGroup; 4]>,
    late: Vec<LateError>,
    owners: Vec<Owner>,
}

impl Bound {
    /// What is known to have failed must not take other launches with it.
    pub fn check(&self) -> Result<()> {
        self.late.iter().try_for_each(LateError::check)
    }
}

impl<E> Job<'_, E> {
    /// With a check of its promises, this is all that can fail before the job joins a batch.
    pub(super) fn bind(&self, device: &Device, scratch: &[Lease]) -> Result<Bound> {
        device.check_alive()?;
        let buffers = self.buffers.iter().copied().chain(scratch.iter().map(|lease| &**lease));
        let buffers: SmallVec<[_; 8]> = buffers.collect();
        let mut bound = Bound::default();
        for allocation in &buffers {
            bound.late.push(allocation.late.clone());
            bound.owners.push(allocation.owner.clone());
        }
        for (dispatch, pipeline) in self.program.plan.dispatches.iter().zip(&self.program.pipelines) {
            let (group, late) = device.bind_group(dispatch, pipeline, &buffers)?;
            bound.groups.push(group);
            bound.late.extend([pipeline.late.clone(), late]);
        }
        bound.check().map(|()| bound)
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
    /// What is cleared after the pass.
    pub clears: Vec<wgpu::Buffer>,
    /// What is not, because a launch of the pass replaces it.
    pub spared: Vec<wgpu::Buffer>,
    /// What follows those.
    pub transfer: Option<Transfer>,
    /// Whether its outcome must wait until it has run.
    pub is_awaited: bool,
    /// Whether it takes no more launches, because someone waits for the outcome of what it has.
    pub is_closed: bool,
    /// Of the buffers that it uses.
    pub owners: Vec<Owner>,
    pub receipt: Receipt<E>,
}

impl<E> Batch<E> {
    pub fn new() -> Self {
        let receipt = Receipt {
            entries: Vec::new(),
            outcome: Arc::default(),
            held: Vec::new(),
            late: Vec::new(),
            asked: 0,
            ran: false,
        };
        Self {
            steps: Vec::new(),
            uniforms: Vec::new(),
            status_words: HEADER_WORDS,
            clears: Vec::new(),
            spared: Vec::new(),
            transfer: None,
            is_awaited: false,
            is_closed: false,
            owners: Vec::new(),
            receipt,
        }
    }

    /// The last of `batches` if it has room for these dispatches, or else a new one. A batch has `room` for that many,
    /// and each that fills it doubles it for the next.
    pub fn open<'a>(
        batches: &'a mut Vec<Self>,
        dispatches: &[Dispatch],
        status_words: usize,
        room: &mut usize,
    ) -> &'a mut Self {
        let uniforms =
            dispatches.iter().map(|dispatch| dispatch.uniforms.len().next_multiple_of(UNIFORM_ALIGNMENT));
        let uniforms: usize = uniforms.sum();
        let has_room = |batch: &Self| {
            batch.steps.len() + dispatches.len() <= *room
                && batch.receipt.entries.len() < DISPATCHES
                && batch.uniforms.len() + uniforms <= UNIFORM_WORDS
                && batch.status_words + BadIndex::WORDS <= status_words
                && !batch.is_closed
        };
        if !batches.last().is_some_and(has_room) {
            *room = DISPATCHES.min(*room << usize::from(batches.last().is_some_and(|last| !last.is_closed)));
            batches.push(Self::new());
        }
        batches.last_mut().expect("there is a batch now")
    }

    pub fn push(&mut self, job: Job<E>, bound: Bound) {
        self.receipt.late.extend(bound.late);
        self.owners.extend(bound.owners);
        let dispatches = &job.program.plan.dispatches;
        let status = job.program.reports().then_some(self.status_words);
        self.status_words += status.map_or(0, |_| BadIndex::WORDS);
        for (dispatch, bind_group) in dispatches.iter().zip(bound.groups) {
            let words =
                dispatch.uniforms.iter().map(|word| word.value(job.scalars, status.unwrap_or(0) as u32));
            let uniforms = self.add_uniforms(&words.collect::<SmallVec<[u32; UNIFORM_ALIGNMENT]>>());
            self.steps.push(Step { bind_group, uniforms });
        }
        let Job { program, promises, effect, .. } = job;
        self.receipt.entries.push(Entry { program: Some(program.clone()), status, promises, effect });
    }

    /// Whether only the device can tell what became of it, or when.
    pub fn needs_report(&self) -> bool {
        self.is_awaited || self.status_words > HEADER_WORDS || self.has_gates()
    }

    pub fn has_gates(&self) -> bool {
        self.receipt.entries.iter().any(|entry| entry.promises.gates().next().is_some())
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
    /// Of all that the batch uses, causes before their consequences.
    pub late: Vec<LateError>,
    /// The first entry whose error is the outcome. Those before it are other callers'.
    pub asked: usize,
    ran: bool,
}

impl<E: Effect> Receipt<E> {
    /// Applies the effects, given the status words that the batch left. All that ran before it has been applied.
    /// It fails if the batch did not run as it should.
    pub fn apply(&mut self, status: &[u32]) -> Result<()> {
        if let Err(error) = self.check_late().and_then(|()| Seal::check(status)) {
            self.apply_failure(&error);
            self.fail(error.clone());
            return Err(error);
        }
        let mut first = Ok(());
        for (position, Entry { status: start, promises, effect, .. }) in self.entries.iter().enumerate() {
            let ran = !promises.are_broken() && promises.gates().next().is_none();
            let report = start.and_then(|start| BadIndex::decode(*status[start..].first_chunk()?));
            let result =
                effect.apply(if ran { Verdict::Ran(report) } else { Verdict::Failed(Error::NotComputed) });
            if position >= self.asked {
                first = first.and(result);
            }
            promises.keeps.iter().for_each(|promise| promise.settle(ran));
        }
        self.ran = true;
        self.outcome.fill(first);
        Ok(())
    }

    /// Applies the effects of a batch that did not run.
    pub fn apply_failure(&self, error: &Error) {
        self.entries.iter().for_each(|entry| _ = entry.effect.apply(Verdict::Failed(error.clone())));
    }
}

impl<E> Receipt<E> {
    /// The first error that a browser has found in what the batch uses.
    pub fn check_late(&self) -> Result<()> {
        self.late.iter().try_for_each(LateError::check)
    }

    /// Notes that the batch will never run.
    pub fn fail(&self, error: Error) {
        self.entries
            .iter()
            .filter_map(|entry| entry.promises.keeps.as_ref())
            .for_each(|promise| promise.settle(false));
        self.outcome.is_refused.store(true, Ordering::Release);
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
