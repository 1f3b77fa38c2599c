//! Moving bytes between the host and the device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wgpu::BufferUsages;

use super::{Allocation, Device, Drive};
use crate::faults::Outcome;
use crate::{Error, Result};

/// The most that moves at once. More is a little faster, and takes more staging memory.
pub(crate) const PIECE_BYTES: u64 = 32 << 20;

impl Device {
    /// Fills the start of memory that no launch has used. If it `may_wait`, it keeps the staging memory bounded.
    pub fn upload(&self, allocation: &Allocation, contents: &[u8], may_wait: bool) -> Result<()> {
        let parts = contents.chunks(usize::try_from(allocation.buffers[0].size()).unwrap_or(usize::MAX));
        allocation.buffers.iter().zip(parts).try_for_each(|(buffer, part)| self.fill(buffer, part, may_wait))
    }

    fn fill(&self, buffer: &wgpu::Buffer, contents: &[u8], may_wait: bool) -> Result<()> {
        let (words, rest) = contents.split_at(contents.len() / 4 * 4);
        let mut last_word = [0; 4];
        last_word[..rest.len()].copy_from_slice(rest);
        let mut start = 0;
        for piece in words.chunks(PIECE_BYTES as usize).chain((!rest.is_empty()).then_some(&last_word[..])) {
            let length = piece.len() as u64;
            self.guarded("uploading a tensor", || self.queue.write_buffer(buffer, start, piece))?;
            start += length;
            if may_wait && self.staged.fetch_add(length, Ordering::Relaxed) >= 2 * PIECE_BYTES {
                self.staged.store(0, Ordering::Relaxed);
                let submission = self.execute("uploading a tensor", |_| Ok(()))?;
                submission.map_or(Ok(()), |submission| self.block_on(submission))?;
            }
        }
        Ok(())
    }

    /// Hands `bytes` of a buffer to `take`, as they are after all that has been submitted.
    pub async fn download(
        &self,
        buffer: &wgpu::Buffer,
        bytes: Range<u64>,
        drive: Drive,
        take: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let start = bytes.start / 4 * 4;
        let size = bytes.end.next_multiple_of(4) - start;
        let staging =
            self.buffer("cosize read-back", size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let outcome = Arc::new(Outcome::default());
        let done = outcome.clone();
        self.execute("reading a tensor back", |encoder| {
            encoder.copy_buffer_to_buffer(buffer, start, &staging, 0, size);
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |mapped| match mapped {
                Ok(()) => done.reports.set(Vec::new()),
                Err(_) => done.fail(Error::DeviceLost),
            });
            Ok(())
        })?;
        self.finished(&outcome, drive).await?;
        let mapped = staging.get_mapped_range(..).map_err(|_| Error::DeviceLost)?;
        take(&mapped[(bytes.start - start) as usize..(bytes.end - start) as usize]);
        Ok(())
    }
}
