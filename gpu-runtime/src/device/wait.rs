//! Waiting for the device, with or without blocking.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Poll, Waker};

use super::Device;
use super::submit::STATUS_BYTES;
use crate::faults::{Outcome, Source};
use crate::{Error, Result, lock};

/// Who polls the device, without which wgpu calls nothing back. A browser polls by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drive {
    /// The thread that waits.
    Blocking,
    /// A thread of its own, so that any executor will do.
    Background,
}

/// A value that is set once, and that any number of tasks can await.
pub(crate) struct Latch<T> {
    value: OnceLock<T>,
    wakers: Mutex<Vec<Waker>>,
}

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), wakers: Mutex::default() }
    }
}

impl<T> Latch<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// Does nothing if there is a value already.
    pub fn set(&self, value: T) {
        if self.value.set(value).is_ok() {
            let wakers = std::mem::take(&mut *lock(&self.wakers));
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    async fn wait(&self) -> &T {
        let ready = std::future::poll_fn(|context| {
            let mut wakers = lock(&self.wakers);
            self.get().map(Poll::Ready).unwrap_or_else(|| {
                wakers.push(context.waker().clone());
                Poll::Pending
            })
        });
        ready.await
    }
}

/// Blocks until a submission has run, or all of them. Gives false if the device is lost.
pub(super) fn poll(
    device: &wgpu::Device,
    lost: &AtomicBool,
    submission_index: Option<wgpu::SubmissionIndex>,
) -> bool {
    // wgpu panics when it is the poll that discovers the loss.
    let wait = AssertUnwindSafe(|| device.poll(wgpu::PollType::Wait { submission_index, timeout: None }));
    if catch_unwind(wait).is_err() {
        lost.store(true, Ordering::Relaxed);
    }
    !lost.load(Ordering::Relaxed)
}

impl Outcome {
    /// Ends the wait for work that did not run.
    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.reports.set(Vec::new());
    }
}

impl Device {
    /// Blocks until `submission` has run.
    pub(super) fn block_on(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        poll(&self.raw, &self.lost, Some(submission));
        self.check_alive()
    }

    /// Waits for the callback of work that has been submitted.
    pub(super) async fn finished(&self, outcome: &Arc<Outcome>, drive: Drive) -> Result<()> {
        if !cfg!(target_family = "wasm") && outcome.reports.get().is_none() {
            let (device, lost, outcome) = (self.raw.clone(), self.lost.clone(), outcome.clone());
            // Another thread may have taken the callback and not yet run it, hence the loop.
            let pump = move || {
                while outcome.reports.get().is_none() {
                    if !poll(&device, &lost, None) && outcome.reports.get().is_none() {
                        outcome.fail(Error::DeviceLost);
                    }
                    std::thread::yield_now();
                }
            };
            match drive {
                Drive::Blocking => pump(),
                Drive::Background => {
                    drop(std::thread::Builder::new().spawn(pump).map_err(|error| Error::OutOfMemory {
                        doing: format!("starting a thread ({error})"),
                    })?)
                }
            }
        }
        outcome.reports.wait().await;
        outcome.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits for all that has been submitted.
    pub async fn idle(&self, drive: Drive) -> Result<()> {
        self.probe()?;
        let outcome = Arc::new(Outcome::default());
        let done = outcome.clone();
        self.queue.on_submitted_work_done(move || done.reports.set(Vec::new()));
        self.finished(&outcome, drive).await?;
        self.check_alive()
    }

    async fn was_submitted(&self, outcome: &Outcome, drive: Drive) -> Result<bool> {
        if !outcome.captured {
            return Ok(true);
        }
        let mut ran = false;
        if let (None, Some(witness)) = (outcome.reports.get(), outcome.witness.get()) {
            self.download(witness, STATUS_BYTES..STATUS_BYTES + 4, drive, |word| ran = word == [0; 4])
                .await?;
        }
        // The witness goes to another batch only after this one has been resolved.
        Ok(ran || outcome.reports.get().is_some() && !outcome.abandoned.load(Ordering::Acquire))
    }

    /// Waits for those of `sources` that have been submitted, and gives the first error among them, or else
    /// whether that was all of them.
    pub async fn settle(&self, sources: &[Source], drive: Drive) -> Result<bool> {
        let mut all = true;
        for source in sources {
            if self.was_submitted(&source.outcome, drive).await? {
                self.finished(&source.outcome, drive).await?;
                source.error().cloned().map_or(Ok(()), Err)?;
            } else {
                all = false;
            }
        }
        Ok(all)
    }
}
