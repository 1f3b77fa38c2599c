//! Waiting for the device, with or without blocking.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Poll, Waker};

use wgpu::BufferUsages as Usage;

use super::scope::scoped;
use super::{Device, Effect, IN_BROWSER, Queue, accepts_work, buffer, encoder};
use crate::error::{Error, Result};
use crate::lock;

/// Who polls the device, without which wgpu calls nothing back. A browser polls by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drive {
    /// The thread that waits.
    Blocking,
    /// A thread of its own, so that any executor will do.
    Background,
}

/// A result that is set once, and that any number of tasks can await.
#[derive(Default)]
pub(super) struct Outcome {
    result: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
    /// If it is that of a batch that we submit.
    pub serial: OnceLock<u64>,
    /// If the queue has taken that batch.
    pub submission: OnceLock<wgpu::SubmissionIndex>,
    /// Whether it is of a batch that did not run.
    pub is_refused: AtomicBool,
}

impl Outcome {
    pub fn get(&self) -> Option<&Result<()>> {
        self.result.get()
    }

    /// Sets the result, unless there is one. It wakes nobody, so it can be called under a lock.
    pub fn fill(&self, result: Result<()>) {
        self.result.get_or_init(|| result);
    }

    pub fn wake(&self) {
        let wakers = std::mem::take(&mut *lock(&self.wakers));
        wakers.into_iter().for_each(Waker::wake);
    }

    /// For a callback to drop. The wait then also ends if wgpu drops the callback.
    pub fn signal(self: &Arc<Self>) -> Signal {
        Signal(self.clone())
    }

    pub async fn wait(&self) -> Result<()> {
        let ready = std::future::poll_fn(|context| {
            let mut wakers = lock(&self.wakers);
            self.get().cloned().map(Poll::Ready).unwrap_or_else(|| {
                wakers.push(context.waker().clone());
                Poll::Pending
            })
        });
        ready.await
    }
}

pub(super) struct Signal(Arc<Outcome>);

impl Drop for Signal {
    fn drop(&mut self) {
        self.0.fill(Ok(()));
        self.0.wake();
    }
}

/// Blocks until a submission has run, or all of them. Gives false if the device is lost, or the panic of a callback.
pub(super) fn try_poll(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    lost: &AtomicBool,
    submission_index: Option<wgpu::SubmissionIndex>,
) -> std::thread::Result<bool> {
    let wait = AssertUnwindSafe(|| device.poll(wgpu::PollType::Wait { submission_index, timeout: None }));
    if let Err(panic) = catch_unwind(wait) {
        // wgpu panics too, when it is the poll that discovers the loss. Only a live device gets to another callback.
        if catch_unwind(AssertUnwindSafe(|| accepts_work(device, queue))).unwrap_or(true) {
            return Err(panic);
        }
        lost.store(true, Ordering::Relaxed);
    }
    Ok(!lost.load(Ordering::Relaxed))
}

/// Like [`try_poll`], and the panic goes on, as it would from a submission.
fn poll(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    lost: &AtomicBool,
    submission: Option<wgpu::SubmissionIndex>,
) -> bool {
    try_poll(device, queue, lost, submission).unwrap_or_else(|panic| resume_unwind(panic))
}

/// Reads a status buffer without the help of any callback.
fn fetch(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    lost: &AtomicBool,
    status: &wgpu::Buffer,
) -> Result<Vec<u32>> {
    let (copy, result) = scoped(device, "reading the status of launches", || {
        let copy = buffer(device, "cosize report", status.size(), Usage::MAP_READ | Usage::COPY_DST);
        let mut encoder = encoder(device);
        encoder.copy_buffer_to_buffer(status, 0, &copy, 0, status.size());
        queue.submit([encoder.finish()])?;
        copy.map_async(wgpu::MapMode::Read, .., drop);
        Some(copy)
    });
    let copy = copy.ok_or_else(|| result.err().unwrap_or(Error::DeviceLost))?;
    poll(device, queue, lost, None);
    let bytes = copy.get_mapped_range(..).map_err(|_| Error::DeviceLost)?;
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}

impl Device {
    /// Blocks until `submission` has run, or all of them.
    pub(super) fn block_on(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        poll(&self.raw, &self.queue, &self.lost, submission);
        self.check_alive()
    }
}

impl<E: Effect> Queue<E> {
    /// Waits for the outcome of work that has been submitted.
    pub(super) async fn wait(&self, outcome: &Arc<Outcome>, drive: Drive) -> Result<()> {
        if !IN_BROWSER && outcome.get().is_none() {
            let (device, queue) = (self.device.raw.clone(), self.device.queue.clone());
            let (lost, history, outcome) =
                (self.device.lost.clone(), Arc::downgrade(&self.history), outcome.clone());
            let turn = move |outcome: &Outcome| {
                // Later work is not waited for.
                let submission = outcome.submission.get().cloned();
                poll(&device, &queue, &lost, submission).then_some(()).ok_or(Error::DeviceLost)?;
                // The batch has run. Its callback or an earlier one may be stuck behind a user's, perhaps the very
                // one that is waiting here.
                let history = history.upgrade().zip(outcome.serial.get());
                match history.and_then(|(history, &serial)| Some((history.missing(serial)?, history))) {
                    Some((status, history)) => history.deliver(fetch(&device, &queue, &lost, &status)?),
                    None => std::thread::yield_now(),
                }
                Ok(())
            };
            let pump = move || {
                while outcome.get().is_none() {
                    turn(&outcome).unwrap_or_else(|error| outcome.fill(Err(error)));
                }
                outcome.wake();
            };
            match drive {
                Drive::Blocking => pump(),
                Drive::Background => {
                    // A callback's panic has nobody to go to on this thread, and must not end the wait.
                    let pump = move || while catch_unwind(AssertUnwindSafe(&pump)).is_err() {};
                    drop(std::thread::Builder::new().spawn(pump).map_err(|error| Error::OutOfMemory {
                        doing: format!("starting a thread ({error})"),
                    })?)
                }
            }
        }
        let result = outcome.wait().await;
        if outcome.serial.get().is_some_and(|&serial| self.is_latest(serial)) {
            self.note_idle();
        }
        self.device.check_alive()?;
        result.inspect_err(|error| self.history.reported(error))
    }

    /// Submits every launch so far, and blocks until all that has been submitted has run.
    pub fn drain(&self) -> Result<()> {
        self.submit()?;
        lock(&self.device.memory.pool).end_trials();
        self.device.probe()?;
        self.device.block_on(None)?;
        // Uploads have given their staging back only now.
        lock(&self.device.memory.pool).end_trials();
        self.note_idle();
        Ok(())
    }

    /// [`Self::drain`] without blocking.
    pub async fn drain_async(&self) -> Result<()> {
        self.submit()?;
        self.catch_up(Drive::Background).await?;
        lock(&self.device.memory.pool).end_trials();
        // A browser has told of its refusals only now.
        self.history.take_failure()
    }
}
