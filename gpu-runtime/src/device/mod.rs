//! All that talks to wgpu.

mod batch;
mod loan;
mod memory;
mod pipeline;
mod submit;
mod transfer;
mod wait;

use std::fmt::Display;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use cosize_codegen::target::Target;

pub(crate) use batch::Batches;
pub(crate) use loan::Loan;
pub(crate) use memory::{Allocation, Lease};
pub(crate) use pipeline::Pipeline;
pub(crate) use transfer::PIECE_BYTES;
pub(crate) use wait::{Drive, Latch};

use crate::{Error, Result};

pub(crate) struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub memory: memory::Memory,
    pipelines: pipeline::Pipelines,
    frames: Arc<Mutex<Vec<submit::Frame>>>,
    /// Held while launches are enqueued or submitted, which gives them their order.
    pending: Mutex<submit::Pending>,
    /// Bytes that were uploaded since the queue last drained.
    staged: AtomicU64,
    lost: Arc<AtomicBool>,
    /// Only for a device of our own. It is the last field, so that every buffer is dropped before it.
    loan: Option<Loan>,
}

/// Whether the device is not lost: only then is an empty submission taken.
fn accepts_work(device: &wgpu::Device, queue: &wgpu::Queue) -> bool {
    let _scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
    cfg!(target_family = "wasm") || queue.submit([]).is_some()
}

impl Device {
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue, target: &Target, injected_checks: bool) -> Self {
        Self {
            memory: memory::Memory::new(target),
            pipelines: pipeline::Pipelines::new(injected_checks),
            frames: Arc::default(),
            pending: Mutex::default(),
            staged: AtomicU64::new(0),
            lost: Arc::default(),
            loan: None,
            raw,
            queue,
        }
    }

    /// Marks a device that we opened. Its one callback for loss is then ours; loss also shows when work is submitted.
    pub fn claim(&mut self, loan: Loan) {
        self.loan = Some(loan);
        let lost = self.lost.clone();
        self.raw.set_device_lost_callback(move |_, _| lost.store(true, Ordering::Relaxed));
    }

    fn check_alive(&self) -> Result<()> {
        if self.lost.load(Ordering::Relaxed) { Err(Error::DeviceLost) } else { Ok(()) }
    }

    /// Runs `calls` so that wgpu's errors come back as values. A browser reports them later, on its console.
    fn guarded<T>(&self, doing: impl Display, calls: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        self.check_alive()?;
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.raw.push_error_scope(filter));
        let value = calls();
        let mut first = None;
        for scope in scopes.into_iter().rev() {
            if let Poll::Ready(error) = pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
                first = first.or(error);
            }
        }
        self.check_alive()?;
        match first {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::OutOfMemory { doing: doing.to_string() }),
            Some(error) => {
                // On a lost device every new object is invalid, so using one looks like any other mistake.
                self.probe()?;
                Err(Error::Wgpu { doing: doing.to_string(), message: error.to_string() })
            }
        }
    }

    /// Finds out whether the device is lost.
    fn probe(&self) -> Result<()> {
        if !accepts_work(&self.raw, &self.queue) {
            self.lost.store(true, Ordering::Relaxed);
        }
        self.check_alive()
    }

    /// Encodes commands and submits them.
    fn execute(
        &self,
        doing: &str,
        encode: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<()>,
    ) -> Result<Option<wgpu::SubmissionIndex>> {
        let submission = self.guarded(doing, || {
            let mut encoder =
                self.raw.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("cosize") });
            encode(&mut encoder).map(|()| self.queue.submit([encoder.finish()]))
        })??;
        if submission.is_none() {
            self.probe()?;
        }
        Ok(submission)
    }
}
