//! Moving bytes between the host and the device.

use std::ops::Range;
use std::sync::Arc;

use wgpu::BufferUsages as Usage;

use super::batch::{Batch, Effect};
use super::wait::Outcome;
use super::{Allocation, Drive, IN_BROWSER, LateError, Owner, Queue};
use crate::error::{Error, Result};

/// The most that moves at once. More is a little faster, and takes more staging memory.
pub(crate) const PIECE_BYTES: u64 = 32 << 20;

impl<E: Effect> Queue<E> {
    pub(super) fn buffer(
        &self,
        late: &LateError,
        label: &str,
        size: u64,
        usage: Usage,
    ) -> Result<wgpu::Buffer> {
        self.with_memory(|| self.device.buffer(late, label, size, usage))
    }

    /// Fills the start of memory that no launch has used. If it `may_wait`, it keeps the staging memory bounded.
    pub fn upload(&self, allocation: &Allocation, contents: &[u8], may_wait: bool) -> Result<()> {
        let parts = contents.chunks(usize::try_from(allocation.buffers[0].size()).unwrap_or(usize::MAX));
        allocation
            .buffers
            .iter()
            .zip(parts)
            .try_for_each(|(buffer, part)| self.fill(&allocation.late, buffer, part, may_wait))
    }

    fn fill(&self, late: &LateError, buffer: &wgpu::Buffer, contents: &[u8], may_wait: bool) -> Result<()> {
        let (words, rest) = contents.split_at(contents.len() / 4 * 4);
        let mut last_word = [0; 4];
        last_word[..rest.len()].copy_from_slice(rest);
        let mut start = 0;
        for piece in words.chunks(PIECE_BYTES as usize).chain((!rest.is_empty()).then_some(&last_word[..])) {
            let length = piece.len() as u64;
            if !IN_BROWSER {
                // Where `write_buffer` finds no staging memory, wgpu gives up the device. So that is asked for first,
                // in a way that can fail. A copy of our own would need a submission, which `record` must not make.
                drop(self.buffer(late, "cosize staging", length, Usage::MAP_WRITE | Usage::COPY_SRC)?);
            }
            self.device.guarded(late, "uploading a tensor", || {
                self.device.queue.write_buffer(buffer, start, piece)
            })?;
            self.device.memory.count_dropped(length);
            start += length;
            if may_wait {
                self.pace()?;
            }
        }
        Ok(())
    }

    /// Hands `bytes` of a buffer to `take`, as they are after every launch so far. `effect` is applied at that same
    /// point of the order, and its error is the result.
    pub async fn download(
        &self,
        buffer: &wgpu::Buffer,
        bytes: Range<u64>,
        effect: Option<E>,
        drive: Drive,
        take: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let words = bytes.start / 4 * 4..bytes.end.next_multiple_of(4);
        let late = LateError::default();
        let staging = self.buffer(
            &late,
            "cosize read-back",
            words.end - words.start,
            Usage::MAP_READ | Usage::COPY_DST,
        )?;
        let _owner = Owner::of([&staging]);
        let mut batch = Batch::new();
        batch.receipt.late.push(late.clone());
        batch.copy = Some((buffer.clone(), words.clone(), staging.clone()));
        effect.into_iter().for_each(|effect| batch.note(effect));
        let (outcome, mapped) = (batch.receipt.outcome.clone(), Arc::new(Outcome::default()));
        self.submit_last(batch)?;
        let done = mapped.signal();
        self.device.guarded(&late, "reading a tensor back", || {
            staging.map_async(wgpu::MapMode::Read, .., move |_| drop(done));
        })?;
        self.wait(&mapped, drive).await?;
        self.wait(&outcome, drive).await?;
        let mapped = staging.get_mapped_range(..).map_err(|_| Error::DeviceLost)?;
        take(&mapped[(bytes.start - words.start) as usize..(bytes.end - words.start) as usize]);
        Ok(())
    }

    /// Applies `effect` after every launch so far, and gives its error.
    pub async fn ask(&self, effect: E, drive: Drive) -> Result<()> {
        let mut batch = Batch::new();
        batch.note(effect);
        self.run(batch, drive).await
    }

    pub(super) async fn run(&self, batch: Batch<E>, drive: Drive) -> Result<()> {
        let outcome = batch.receipt.outcome.clone();
        self.submit_last(batch)?;
        self.wait(&outcome, drive).await
    }
}
