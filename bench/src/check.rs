//! Comparing a whole output with its reference.

use std::sync::mpsc;

use anyhow::{Context, Result};
use cosize::{Element, Gpu, Layout, Tensor, wgpu};

use crate::data::Output;
use crate::reference::{Reference, compare};

const PIECE_BYTES: usize = 64 << 20;

/// Checks outputs in mapped memory, a piece at a time: copying gigabytes into fresh pages would take most of a run.
pub struct Checker {
    device: wgpu::Device,
    queue: wgpu::Queue,
    staging: wgpu::Buffer,
}

impl Checker {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let staging = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("check"),
            size: PIECE_BYTES as u64,
            usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self { device: device.clone(), queue: queue.clone(), staging }
    }

    fn map(&self, buffer: &wgpu::Buffer, start: u64, bytes: u64) -> Result<()> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, start, &self.staging, 0, bytes);
        let (sender, receiver) = mpsc::channel();
        encoder.map_buffer_on_submit(&self.staging, wgpu::MapMode::Read, .., move |mapped| {
            sender.send(mapped).ok();
        });
        self.queue.submit([encoder.finish()]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        receiver.recv()?.context("reading the output back")
    }

    /// `out` is row-major, and starts its buffer.
    pub fn check<O: Output + Element>(
        &self,
        gpu: &Gpu,
        out: &Tensor<O>,
        reference: &Reference,
    ) -> Result<()> {
        gpu.wait()?;
        // Only a read through cosize gives a launch's index errors.
        out.with_layout(0, Layout::new(1, 1)?)?.item()?;
        let piece = PIECE_BYTES / size_of::<O>();
        for start in (0..out.len()).step_by(piece) {
            let bytes = piece.min(out.len() - start) * size_of::<O>();
            self.map(out.buffer()?, (start * size_of::<O>()) as u64, bytes.next_multiple_of(4) as u64)?;
            let mapped = self.staging.get_mapped_range(..)?;
            let verdict = compare::<O>(bytemuck::cast_slice(&mapped[..bytes]), start, reference);
            drop(mapped);
            self.staging.unmap();
            verdict?;
        }
        Ok(())
    }
}
