//! What a user does with wgpu beside launches, and ways to have work refused.

use cosize::wgpu::{self, BufferUsages};
use cosize::{Gpu, Result, Tensor, ops};

/// A user's buffer of zeros.
pub fn buffer(gpu: &Gpu, words: usize) -> wgpu::Buffer {
    let (size, usage) =
        (4 * words as u64, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    gpu.device().unwrap().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// A user's encoder.
pub fn encoder(gpu: &Gpu) -> wgpu::CommandEncoder {
    gpu.device().unwrap().create_command_encoder(&Default::default())
}

/// Submits a user's encoder.
pub fn submit(gpu: &Gpu, encoder: wgpu::CommandEncoder) {
    gpu.queue().unwrap().submit([encoder.finish()]).expect("the queue takes the encoder");
}

/// Submits a user's encoder with one more command, for which the queue refuses it.
pub fn submit_refused(gpu: &Gpu, mut encoder: wgpu::CommandEncoder) {
    let doomed = buffer(gpu, 1);
    encoder.clear_buffer(&doomed, 0, None);
    let commands = encoder.finish();
    doomed.destroy();
    let _scope = gpu.device().unwrap().push_error_scope(wgpu::ErrorFilter::Validation);
    assert!(gpu.queue().unwrap().submit([commands]).is_none());
}

/// Adds a launch for which the queue will refuse the batch that is open.
pub fn doom_batch(gpu: &Gpu) -> Result<()> {
    let mut doomed = Tensor::<u32>::zeros(gpu, &[1])?;
    ops::fill(gpu, 1, &mut doomed)?;
    doomed.buffer().map(wgpu::Buffer::destroy)
}
