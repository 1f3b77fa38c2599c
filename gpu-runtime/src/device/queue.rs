//! Collecting launches, handing them to wgpu in order, and keeping them from running too far ahead.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cosize_codegen::plan::Dispatch;
use parking_lot::ReentrantMutex;
use smallvec::SmallVec;

use super::batch::{Batch, DISPATCHES, Effect, Job};
use super::frame::{Frame, Frames, Manner, Staged};
use super::history::{History, refusal};
use super::pool::Purpose;
use super::transfer::{Tail, Uploads};
use super::wait::Outcome;
use super::zeros::Owed;
use super::{Allocation, Device, IN_BROWSER, LateError, Lease, encoder};
use crate::error::{Error, Result};
use crate::lock;

/// How far launches may run ahead of the device, in batches. More hides stalls of the host, and holds more memory.
const BATCHES_IN_FLIGHT: usize = 8;
/// The dispatches in the first batch after a wait. Fewer start the device sooner, and take more submissions.
const FIRST_DISPATCHES: usize = 32;

type Mapped = Result<(), wgpu::BufferAsyncError>;

/// A device, and the work that is given to it.
pub(crate) struct Queue<E: Effect> {
    pub(super) pending: Mutex<Pending<E>>,
    /// Held from taking a batch until it is submitted. A callback inside that submission can take it again.
    pub(super) submitting: ReentrantMutex<()>,
    serials: AtomicU64,
    pub(super) history: Arc<History<E>>,
    pub(super) frames: Frames,
    pub(super) uploads: Mutex<Uploads>,
    /// It is the last field, so that every buffer is dropped before it.
    pub device: Device,
}

pub(super) struct Pending<E> {
    /// Not yet submitted, in order. Only the last can take more.
    batches: Vec<Batch<E>>,
    pub owed: Owed,
    /// The dispatches that the last may have.
    room: usize,
    /// How many batches have left that list.
    taken: u64,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    /// When this has run, the memory that was dropped before the last [`Queue::pace`] is free.
    paced: Option<wgpu::SubmissionIndex>,
}

impl<E> Pending<E> {
    /// A batch with room for these dispatches.
    pub fn open(&mut self, dispatches: &[Dispatch], status_words: usize) -> &mut Batch<E> {
        Batch::open(&mut self.batches, dispatches, status_words, &mut self.room)
    }

    /// Ends the open batch with the zeros that are owed, if any are.
    pub fn clear_owed(&mut self, status_words: usize) {
        let clears = self.owed.take();
        if !clears.is_empty() {
            let batch = self.open(&[], status_words);
            (batch.clears, batch.is_closed) = (clears, true);
        }
    }
}

/// Launches may write a user's buffer, which outlives us.
impl<E: Effect> Drop for Queue<E> {
    fn drop(&mut self) {
        // Nobody is left to tell of an error.
        let _ = self.flush();
    }
}

impl<E: Effect> Queue<E> {
    pub fn new(device: Device) -> Self {
        let pending = Pending {
            batches: Vec::new(),
            owed: Owed::default(),
            room: FIRST_DISPATCHES,
            taken: 0,
            in_flight: VecDeque::new(),
            paced: None,
        };
        Self {
            pending: Mutex::new(pending),
            submitting: ReentrantMutex::new(()),
            serials: AtomicU64::new(1),
            history: History::new(),
            frames: Frames::new(&device),
            uploads: Mutex::default(),
            device,
        }
    }

    /// Enqueues all of a launch, or on an error none of it.
    pub fn launch(&self, job: Job<E>) -> Result<()> {
        let scratch = job.program.plan.scratch.iter().map(|bytes| self.lease(bytes.0));
        let scratch = scratch.collect::<Result<SmallVec<[_; 4]>>>()?;
        self.device.check_alive()?;
        job.promises.check(job.program)?;
        let bound = job.bind(&self.device, &scratch)?;
        self.enqueue(|pending| {
            let spared = pending.owed.spare(&job);
            if pending.owed.is_due(&job) {
                pending.clear_owed(self.frames.status_words);
            }
            let batch = pending.open(&job.program.plan.dispatches, self.frames.status_words);
            batch.spared.extend(spared);
            batch.push(job, bound);
            drop(scratch);
        })
    }

    /// Lets `add` extend the batches, and submits those that are full.
    pub(super) fn enqueue(&self, add: impl FnOnce(&mut Pending<E>)) -> Result<()> {
        let mut pending = lock(&self.pending);
        add(&mut pending);
        let (taken, in_flight) = (pending.taken, pending.in_flight.len());
        let full = pending.batches.len().saturating_sub(1);
        let waiting: usize = pending.batches[..full].iter().map(|batch| batch.steps.len().max(1)).sum();
        drop(pending);
        if full > 0 {
            // The thread that is submitting may be in a callback that waits for this one, so a few batches can wait.
            let submitting = self.submitting.try_lock();
            if let Some(_submitting) =
                submitting.or_else(|| (waiting > 2 * DISPATCHES).then(|| self.submitting.lock()))
            {
                self.submit_until(taken + full as u64);
            }
        }
        if full > 0 || in_flight > BATCHES_IN_FLIGHT {
            let mut pending = lock(&self.pending);
            let surplus = pending.in_flight.len().saturating_sub(BATCHES_IN_FLIGHT);
            let oldest = pending.in_flight.drain(..surplus).next_back();
            drop(pending);
            oldest.map_or_else(|| self.device.check_alive(), |oldest| self.device.block_on(Some(oldest)))?;
        }
        self.pace()
    }

    /// Enqueues an effect that has no dispatch.
    pub fn note(&self, effect: E) {
        lock(&self.pending).open(&[], self.frames.status_words).note(effect);
    }

    /// Whether no batch has been encoded after this one.
    pub(super) fn is_latest(&self, serial: u64) -> bool {
        self.serials.load(Ordering::Relaxed) == serial + 1
    }

    /// Notes that the device has caught up.
    pub(super) fn note_idle(&self) {
        lock(&self.pending).room = FIRST_DISPATCHES;
    }

    /// Submits every launch so far and then `tail`, whose outcome has no other caller's error or refusal.
    pub(super) fn submit_tail(&self, tail: &Tail<E>) -> Result<Arc<Outcome>> {
        let submit = |may_join: bool| {
            let mut pending = lock(&self.pending);
            pending.clear_owed(self.frames.status_words);
            let joins = may_join && pending.batches.last().is_some_and(|last| !last.is_closed);
            if !joins {
                pending.batches.push(Batch::new());
            }
            let outcome = tail.close(pending.batches.last_mut().expect("there is a batch now"));
            drop(pending);
            self.flush().map(|()| (outcome, joins))
        };
        // Joining the launches saves a submission. A browser would tell of their refusal too late to try again.
        match submit(tail.is_safe && !IN_BROWSER)? {
            (outcome, true) if outcome.is_refused.load(Ordering::Acquire) => Ok(submit(false)?.0),
            (outcome, _) => Ok(outcome),
        }
    }

    /// Submits every launch so far, and never waits. Its caller has no part in other launches' errors.
    pub fn flush(&self) -> Result<()> {
        let _submitting = self.submitting.lock();
        let mut pending = lock(&self.pending);
        pending.clear_owed(self.frames.status_words);
        let end = pending.taken + pending.batches.len() as u64;
        drop(pending);
        self.submit_until(end);
        self.device.check_alive()
    }

    /// Like [`Self::flush`], and gives the first failure of a submission that has not been reported.
    pub fn submit(&self) -> Result<()> {
        self.flush()?;
        self.history.take_failure()
    }

    pub(super) fn stage(&self, batch: &Batch<E>, manner: Manner) -> Result<Staged> {
        self.frames.stage(&self.device, batch, self.serials.fetch_add(1, Ordering::Relaxed), manner)
    }

    /// Submits batches until `end` of them have been taken. The caller holds `submitting`.
    ///
    /// No callback can run between taking a batch and submitting it, or a later batch could overtake it.
    fn submit_until(&self, end: u64) {
        let mut has_freed = false;
        self.history.apply_silent();
        loop {
            let mut pending = lock(&self.pending);
            if pending.taken >= end {
                return;
            }
            let batch = pending.batches.remove(0);
            pending.taken += 1;
            drop(pending);
            // A browser tells late of a refusal, and only a report tells of a seal.
            let is_silent = !IN_BROWSER
                && !batch.needs_report()
                && self.device.pipelines.seal.is_none()
                && self.history.is_settled();
            let staged = self.stage(&batch, if is_silent { Manner::Silent } else { Manner::Reporting });
            if matches!(staged, Err(Error::OutOfMemory { .. })) && !std::mem::replace(&mut has_freed, true) {
                let mut pending = lock(&self.pending);
                pending.batches.insert(0, batch);
                pending.taken -= 1;
                drop(pending);
                self.device.free_memory();
                continue;
            }
            let result = self.submit_batch(batch, staged);
            lock(&self.device.memory.pool).count_submission();
            if let Err(error) = result {
                self.history.note_failure(error);
            }
        }
    }

    fn submit_batch(&self, mut batch: Batch<E>, staged: Result<Staged>) -> Result<()> {
        let _span = tracing::debug_span!("submit", dispatches = batch.steps.len()).entered();
        let device = &self.device;
        self.history.place_refusals();
        let zeros = [&batch.clears[..], &batch.spared].concat();
        let refused = |error| {
            if !zeros.is_empty() {
                self.clear_alone(&zeros)?;
            }
            // This makes wgpu call back, which shows the recordings that were submitted before the refusal.
            let error = device.diagnose(error);
            self.history.place_refusals();
            Err(error)
        };
        let staged = match staged {
            Ok(staged) => staged,
            Err(error) => {
                self.history.refuse(batch.receipt, None, error.clone());
                return refused(error);
            }
        };
        let (serial, has_dispatches) = (staged.serial, !batch.steps.is_empty());
        let (outcome, is_silent) = (batch.receipt.outcome.clone(), staged.manner == Manner::Silent);
        outcome.serial.get_or_init(|| serial);
        let late = staged.late.clone();
        batch.receipt.late.push(late.clone());
        let (submitted, result) = device.scoped(&late, "submitting launches", || {
            let mut encoder = encoder(&device.raw);
            staged.encode(&batch, &mut encoder, None);
            match is_silent {
                true => self.history.expect_silent(batch.receipt),
                false => self.history.expect(serial, batch.receipt, &staged.frame),
            }
            let submission = device.queue.submit([encoder.finish()]);
            // A browser gives no index. The report will show whether it took the batch.
            (submission.is_some() || IN_BROWSER).then(|| {
                if is_silent {
                    self.history.apply_silent();
                    staged.retire(batch.uniforms, &self.frames.idle);
                    return (submission, None);
                }
                self.history.submitted(serial);
                let report = staged.frame.report.clone();
                let (callback, listen) = self.on_report(serial, staged.into_frame(batch.uniforms));
                report.map_async(wgpu::MapMode::Read, .., callback);
                (submission, Some(listen))
            })
        });
        let Some((submission, listen)) = submitted else {
            let error = result.err().unwrap_or_else(refusal);
            match is_silent {
                true => self.history.withdraw_silent(error.clone()),
                false => self.history.withdraw(serial, error.clone()),
            }
            return refused(error);
        };
        listen.into_iter().for_each(|listen| listen());
        submission.clone().into_iter().for_each(|index| _ = outcome.submission.set(index));
        let mut pending = lock(&self.pending);
        pending.in_flight.extend(submission.filter(|_| has_dispatches));
        // Only a launch waits, and the last one to wait for is enough.
        let surplus = pending.in_flight.len().saturating_sub(BATCHES_IN_FLIGHT + 1);
        pending.in_flight.drain(..surplus);
        // The batch is in the queue, so an error is one of a callback that ran meanwhile.
        result
    }

    /// The callback for the mapping of a batch's report, and what to call once the batch has been submitted.
    #[cfg(not(target_family = "wasm"))]
    pub(super) fn on_report(
        &self,
        serial: u64,
        frame: Frame,
    ) -> (impl FnOnce(Mapped) + use<E>, impl FnOnce() + use<E>) {
        (self.history.on_report(serial, frame, &self.frames.idle), || ())
    }

    /// A report waits its turn among the browser's answers, so that no batch overtakes the refusal of an earlier one.
    #[cfg(target_family = "wasm")]
    pub(super) fn on_report(
        &self,
        serial: u64,
        frame: Frame,
    ) -> (impl FnOnce(Mapped) + use<E>, impl FnOnce() + use<E>) {
        let take = self.history.on_report(serial, frame, &self.frames.idle);
        let (mapping, answers) = (Arc::new(Outcome::default()), self.device.answers.clone());
        let outcome = mapping.clone();
        let callback = move |mapped: Mapped| {
            outcome.fill(mapped.map_err(|_| Error::DeviceLost));
            outcome.wake();
        };
        (callback, move || {
            answers.push(async move { take(mapping.wait().await.map_err(|_| wgpu::BufferAsyncError)) })
        })
    }

    /// Keeps the memory that only unfinished work holds within twice its budget. Each time that a budget has been
    /// dropped, the work so far is submitted, and that before it is waited for. So the device never runs dry.
    pub fn pace(&self) -> Result<()> {
        if !self.device.memory.take_dropped() {
            return Ok(());
        }
        self.flush()?;
        let submit = || self.device.queue.submit([]);
        let (now, result) = self.device.scoped(&LateError::default(), "submitting launches", submit);
        // It is the error of a callback, and not of the launch that has just been enqueued.
        result.unwrap_or_else(|error| self.history.note_failure(error));
        let before = std::mem::replace(&mut lock(&self.pending).paced, now);
        before.map_or(Ok(()), |before| self.device.block_on(Some(before)))
    }

    /// Runs `allocate`. If that finds no memory, it finishes all work, frees what that held, and tries again.
    pub(super) fn with_memory<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(Error::OutOfMemory { .. }) => {
                self.flush()?;
                self.device.free_memory();
                allocate()
            }
            result => result,
        }
    }

    /// Zeros, of a size that is not zero.
    pub fn allocate(&self, size: u64) -> Result<Allocation> {
        self.with_memory(|| self.device.allocate(size, Allocation::USAGE))
    }

    /// At least `size` bytes with any contents.
    pub fn lease(&self, size: u64) -> Result<Lease> {
        self.with_memory(|| self.device.lease(size, Purpose::Scratch))
    }
}
