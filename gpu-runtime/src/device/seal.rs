//! Proof that a compute pass ran to its end.
//!
//! Metal's watchdog kills one command buffer, wgpu does not look, and the copies after the pass are in another.
//! So the pass itself ends with a dispatch that marks it as finished.

use super::batch::UNFINISHED_WORD;
use super::pipeline::{frame_layout, small_pipeline};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Seal(wgpu::ComputePipeline);

impl Seal {
    pub fn new(device: &wgpu::Device) -> Self {
        let wgsl = format!(
            "@group(0) @binding(1) var<storage, read_write> status: array<u32>;
            @compute @workgroup_size(1) fn main() {{ status[{UNFINISHED_WORD}] = 0u; }}"
        );
        Self(small_pipeline(device, "cosize seal", &wgsl, &[Some(&frame_layout(device, true))]))
    }

    /// Ends a pass, given the bind group of its frame.
    pub fn encode(&self, pass: &mut wgpu::ComputePass, frame: &wgpu::BindGroup) {
        pass.set_pipeline(&self.0);
        pass.set_bind_group(0, frame, &[0]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Fails if these status words are of a batch whose pass did not end.
    pub fn check(status: &[u32]) -> Result<()> {
        let message = || "the device stopped them before their end, as when they take too long".into();
        match status[UNFINISHED_WORD] {
            0 => Ok(()),
            _ => Err(Error::Wgpu { doing: "running launches".into(), message: message() }),
        }
    }
}
