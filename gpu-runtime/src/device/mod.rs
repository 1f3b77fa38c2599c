//! All that talks to wgpu. It knows buffers, shaders and their order, and no tensor or kernel.
//!
//! wgpu runs anyone's callbacks inside `submit` and `poll`, and a callback may launch. So no lock is held over those
//! two, nor over [`Device::guarded`], except the one that orders submissions, which a thread can take again.

mod batch;
mod frame;
mod history;
mod late;
mod loan;
mod memory;
mod owner;
mod pipeline;
mod pool;
mod promise;
mod queue;
mod record;
mod replay;
mod scope;
mod seal;
mod transfer;
mod wait;
mod zeros;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cosize_codegen::target::Target;

pub(crate) use batch::{Effect, Job, Verdict};
pub(crate) use late::IN_BROWSER;
use late::LateError;
pub(crate) use loan::Loan;
pub(crate) use memory::Allocation;
use owner::Owner;
pub(crate) use pipeline::{Program, subgroup_size};
pub(crate) use pool::{LARGE_BYTES, Lease};
pub(crate) use promise::{Promise, Promises};
pub(crate) use queue::Queue;
pub(crate) use record::{Recording, Ticket};
pub(crate) use replay::{BoundJob, HeldScratch};
pub(crate) use transfer::PIECE_BYTES;
pub(crate) use wait::Drive;

use crate::error::{Error, Result};

/// A wgpu device, with our memory and pipelines on it.
pub(crate) struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub memory: memory::Memory,
    pipelines: pipeline::Pipelines,
    lost: Arc<AtomicBool>,
    #[cfg(target_family = "wasm")]
    answers: Arc<late::Answers>,
    /// Only for a device of our own. It is the last field, so that every buffer is dropped before it.
    loan: Option<Loan>,
}

/// Whether the device is not lost: only then is an empty submission taken. A browser does not say.
fn accepts_work(device: &wgpu::Device, queue: &wgpu::Queue) -> bool {
    IN_BROWSER || {
        let _scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
        queue.submit([]).is_some()
    }
}

impl Device {
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue, target: &Target, injected_checks: bool) -> Self {
        Self {
            memory: memory::Memory::new(target),
            pipelines: pipeline::Pipelines::new(&raw, target, injected_checks),
            lost: Arc::default(),
            #[cfg(target_family = "wasm")]
            answers: Arc::default(),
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

    /// On a lost device every new object is invalid, so using one looks like any other mistake.
    fn diagnose(&self, error: Error) -> Error {
        self.probe().err().unwrap_or(error)
    }

    /// Finds out whether the device is lost.
    fn probe(&self) -> Result<()> {
        if !accepts_work(&self.raw, &self.queue) {
            self.lost.store(true, Ordering::Relaxed);
        }
        self.check_alive()
    }
}

fn encoder(device: &wgpu::Device) -> wgpu::CommandEncoder {
    device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("cosize") })
}

fn buffer(device: &wgpu::Device, label: &str, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: Some(label),
        size,
        usage,
        mapped_at_creation: false,
    })
}
