//! Moving bytes between the host and the device.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wgpu::BufferUsages as Usage;

use super::batch::{Batch, Effect};
use super::pool::Purpose;
use super::wait::Outcome;
use super::{Allocation, Drive, IN_BROWSER, LARGE_BYTES, LateError, Lease, Owner, Queue};
use crate::error::{Error, Result};
use crate::lock;

/// The most that moves at once. More is a little faster, and takes more staging memory.
pub(crate) const PIECE_BYTES: u64 = 16 << 20;
/// How many pieces are on their way to the device at once, if they are large and if they are small.
const PIECES_IN_FLIGHT: (usize, usize) = (3, 32);

/// The submissions of the last pieces that were written, oldest first.
pub(super) type Uploads = VecDeque<wgpu::SubmissionIndex>;

/// A copy between two buffers, each with its first byte.
#[derive(Clone)]
pub(super) struct Transfer {
    from: (wgpu::Buffer, u64),
    to: (wgpu::Buffer, u64),
    bytes: u64,
}

impl Transfer {
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        encoder.copy_buffer_to_buffer(&self.from.0, self.from.1, &self.to.0, self.to.1, self.bytes);
    }
}

/// What ends a batch, for a caller who wants its outcome.
pub(super) struct Tail<E> {
    transfer: Option<Transfer>,
    effect: Option<E>,
    /// Of the buffers that it uses.
    uses: Vec<(LateError, Owner)>,
    /// Whether the queue has no reason to refuse it, as it would have if the user had destroyed one of those.
    pub is_safe: bool,
}

impl<E: Effect> Tail<E> {
    fn new(transfer: Option<Transfer>, effect: Option<E>, uses: &[&Allocation]) -> Self {
        let is_safe = !uses.iter().any(|own| own.is_shared());
        let uses = uses.iter().map(|own| (own.late.clone(), own.owner.clone())).collect();
        Self { transfer, effect, uses, is_safe }
    }

    pub fn close(&self, batch: &mut Batch<E>) -> Arc<Outcome> {
        (batch.transfer, batch.is_closed) = (self.transfer.clone(), true);
        // Whoever waits for a copy waits for the mapping of its buffer.
        batch.is_awaited = self.transfer.is_none();
        batch.receipt.asked = batch.receipt.entries.len();
        self.effect.iter().for_each(|effect| batch.note(effect.clone()));
        for (late, owner) in &self.uses {
            batch.receipt.late.push(late.clone());
            batch.owners.push(owner.clone());
        }
        batch.receipt.outcome.clone()
    }
}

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

    /// A tensor's memory from the pool: `contents`, and then zeros. It follows every launch so far.
    pub fn recycled(&self, size: u64, contents: &[u8]) -> Result<Lease> {
        let lease = self.with_memory(|| self.device.lease(size, Purpose::Tensor))?;
        if !contents.is_empty() {
            self.write(&lease, 0..size, contents, |_| Ok(None))?;
        } else if lease.is_used {
            self.owe_zeros(&lease);
        }
        Ok(lease)
    }

    /// Replaces `bytes`, which are whole words, by `contents` and then zeros, after every launch so far.
    /// Each piece of them is submitted with its `effect`.
    pub fn write(
        &self,
        allocation: &Allocation,
        bytes: Range<u64>,
        mut contents: &[u8],
        effect: impl Fn(Range<u64>) -> Result<Option<E>>,
    ) -> Result<()> {
        let mut start = bytes.start;
        while start < bytes.end {
            let (buffer, place) = allocation.locate(start);
            let length = PIECE_BYTES.min(bytes.end - start).min(buffer.size() - place);
            let piece = contents.split_off(..contents.len().min(length as usize)).unwrap_or_default();
            let mut staging = self.staged(piece, length)?;
            let source = staging.buffers[0].clone();
            let copy = Transfer { from: (source.clone(), 0), to: (buffer.clone(), place), bytes: length };
            let outcome =
                self.send(&Tail::new(Some(copy), effect(start..start + length)?, &[allocation, &staging]))?;
            lock(&self.uploads).extend(outcome.submission.get().cloned());
            self.device.guarded(&staging.late.clone(), "uploading a tensor", || {
                source.map_async(wgpu::MapMode::Write, .., move |mapped| {
                    staging.is_ready = mapped.is_ok();
                    drop(staging);
                });
            })?;
            start += length;
        }
        Ok(())
    }

    /// A buffer that starts with `length` bytes: `piece`, and then zeros.
    fn staged(&self, piece: &[u8], length: u64) -> Result<Lease> {
        let most = if length >= LARGE_BYTES { PIECES_IN_FLIGHT.0 } else { PIECES_IN_FLIGHT.1 };
        let mut uploads = lock(&self.uploads);
        let surplus = (uploads.len() + 1).saturating_sub(most);
        let oldest = uploads.drain(..surplus).next_back();
        drop(uploads);
        oldest.map_or(Ok(()), |oldest| self.device.block_on(Some(oldest)))?;

        let staging = self.with_memory(|| self.device.lease(length, Purpose::Upload))?;
        let mut mapped = staging.buffers[0].get_mapped_range_mut(..length).map_err(|_| Error::DeviceLost)?;
        mapped.slice(..piece.len()).copy_from_slice(piece);
        mapped.slice(piece.len()..).fill(0);
        drop(mapped);
        staging.buffers[0].unmap();
        Ok(staging)
    }

    /// Submits `tail`, and fails if the queue refuses it at once.
    fn send(&self, tail: &Tail<E>) -> Result<Arc<Outcome>> {
        let outcome = self.submit_tail(tail)?;
        if let Some(Err(error)) = outcome.get().filter(|_| outcome.is_refused.load(Ordering::Acquire)) {
            self.history.reported(error);
            return Err(error.clone());
        }
        Ok(outcome)
    }

    /// Hands `bytes` of a buffer to `take`, as they are after every launch so far. `effect` is applied at that same
    /// point of the order, and its error is the result.
    pub async fn download(
        &self,
        buffer: &wgpu::Buffer,
        bytes: Range<u64>,
        is_shared: bool,
        effect: Option<E>,
        drive: Drive,
        take: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let (start, length) = (bytes.start / 4 * 4, bytes.end.next_multiple_of(4) - bytes.start / 4 * 4);
        let mut staging = self.with_memory(|| self.device.lease(length, Purpose::Download))?;
        let target = staging.buffers[0].clone();
        let copy = Transfer { from: (buffer.clone(), start), to: (target.clone(), 0), bytes: length };
        let outcome =
            self.submit_tail(&Tail { is_safe: !is_shared, ..Tail::new(Some(copy), effect, &[&staging]) })?;
        let mapping = Arc::new(Outcome::default());
        outcome.submission.get().inspect(|&index| _ = mapping.submission.set(index.clone()));
        let done = mapping.signal();
        self.device.guarded(&staging.late, "reading a tensor back", || {
            target.map_async(wgpu::MapMode::Read, ..length, move |_| drop(done));
        })?;
        self.wait(&mapping, drive).await?;
        self.wait(&outcome, drive).await?;
        let mapped = target.get_mapped_range(..length).map_err(|_| Error::DeviceLost)?;
        take(&mapped[(bytes.start - start) as usize..(bytes.end - start) as usize]);
        drop(mapped);
        target.unmap();
        staging.is_ready = true;
        Ok(())
    }

    /// Applies `effect` after every launch so far, and gives its error.
    pub async fn ask(&self, effect: E, drive: Drive) -> Result<()> {
        let outcome = self.submit_tail(&Tail::new(None, Some(effect), &[]))?;
        self.wait(&outcome, drive).await
    }

    /// Waits until all that has been submitted, by anyone, has been applied.
    pub(super) async fn catch_up(&self, drive: Drive) -> Result<()> {
        let outcome = self.submit_tail(&Tail::new(None, None, &[]))?;
        self.wait(&outcome, drive).await
    }
}
