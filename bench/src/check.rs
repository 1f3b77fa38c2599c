//! Comparing a whole output with its reference.

use std::sync::mpsc;

use anyhow::{Context, Result, bail};
use cosize::{Gpu, Tensor, wgpu};
use rayon::prelude::*;

use crate::data::Output;
use crate::reference::{Expected, Reference};

const PIECE_BYTES: usize = 64 << 20;

/// Checks outputs in mapped memory, a piece at a time: copying gigabytes into fresh pages would take most of a run.
pub struct Checker {
    device: wgpu::Device,
    queue: wgpu::Queue,
    staging: wgpu::Buffer,
}

/// `found` starts at position `start` of the output.
fn compare<O: Output>(found: &[O], start: usize, reference: &Reference) -> Result<()> {
    let is_right = |position, found: O| {
        let Expected { value, tolerance } = reference(position);
        let rounding = if tolerance > 0.0 { O::ROUNDING * value.abs() } else { 0.0 };
        (found.into() - value).abs() <= tolerance + rounding
    };
    let wrong = found.par_iter().enumerate().filter(|&(k, &found)| !is_right(start + k, found));
    if let Some(k) = wrong.map(|(k, _)| k).min() {
        let Expected { value, tolerance } = reference(start + k);
        bail!("wrong result: element {} is {}, not {value} within {tolerance:.1e}", start + k, found[k]);
    }
    Ok(())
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
    pub fn check<O: Output>(&self, gpu: &Gpu, out: &Tensor<O>, reference: &Reference) -> Result<()> {
        gpu.wait()?;
        // Only a read through cosize gives a launch's index errors.
        out.with_layout(0, cosize::Layout::new(1, 1)?)?.item()?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{Case, Goal, Work};
    use crate::data::Input;
    use crate::reference;

    #[test]
    fn a_lost_update_a_stray_write_and_nan_are_caught() {
        let work = Work::Scatter { rows: 3, width: 1, count: 3, unordered: false };
        let reference = reference::of::<f32>(&Case::new("", "", work, Goal::Baseline), &[], &[2, 0, 2]);
        let [a, b, c] = [0, 1, 2].map(|position| 2.0 * f32::at(position));
        assert!(compare(&[b, 0.0, a + c], 0, &reference).is_ok());
        for wrong in [[b, 0.0, a], [b, 1e-9, a + c], [f32::NAN, 0.0, a + c]] {
            assert!(compare(&wrong, 0, &reference).is_err(), "{wrong:?}");
        }
    }
}
