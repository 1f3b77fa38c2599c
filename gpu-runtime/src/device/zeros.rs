//! Zeros that a recycled buffer is owed. It gets them before anything can see it, unless its first launch replaces all of it.

use super::batch::{Effect, Job};
use super::{Allocation, LateError, Queue, encoder};
use crate::error::Result;
use crate::lock;

/// Buffers, each with the number of its allocation.
#[derive(Default)]
pub(super) struct Owed(Vec<(u64, wgpu::Buffer)>);

impl Owed {
    fn has(&self, allocation: &Allocation) -> bool {
        self.0.iter().any(|&(id, _)| id == allocation.id)
    }

    /// Takes out those that `job` is sure to replace.
    pub fn spare<E>(&mut self, job: &Job<E>) -> Vec<wgpu::Buffer> {
        let is_sure =
            || job.promises.needs.is_empty() && job.promises.keeps.is_none() && !job.program.reports();
        let is_replaced = |id: u64| job.replaced.iter().any(|&own| job.buffers[own].id == id) && is_sure();
        self.0.extract_if(.., |(id, _)| is_replaced(*id)).map(|(_, buffer)| buffer).collect()
    }

    pub fn is_due<E>(&self, job: &Job<E>) -> bool {
        job.buffers.iter().any(|allocation| self.has(allocation))
    }

    pub fn take(&mut self) -> Vec<wgpu::Buffer> {
        self.0.drain(..).map(|(_, buffer)| buffer).collect()
    }
}

impl<E: Effect> Queue<E> {
    /// Makes `allocation` zeros for all that follows.
    pub(super) fn owe_zeros(&self, allocation: &Allocation) {
        let owed = &mut lock(&self.pending).owed;
        if !owed.has(allocation) {
            owed.0.extend(allocation.buffers.iter().map(|buffer| (allocation.id, buffer.clone())));
        }
    }

    /// Clears the buffers that relied on a batch which the queue has refused.
    pub(super) fn clear_alone(&self, buffers: &[wgpu::Buffer]) -> Result<()> {
        self.device.guarded(&LateError::default(), "clearing a new tensor", || {
            let mut encoder = encoder(&self.device.raw);
            buffers.iter().for_each(|buffer| encoder.clear_buffer(buffer, 0, None));
            self.device.queue.submit([encoder.finish()]);
        })
    }
}
