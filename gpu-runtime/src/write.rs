//! Replacing a tensor's elements from the host. A view with gaps is filled by an op, so this is above `ops`.

use std::ops::Range;

use cosize_codegen::dtype::Dtype;
use cosize_layout::{Layout, Leaf};

use crate::element::{Item, packed};
use crate::error::{Error, Result, require};
use crate::faults::{Event, Region};
use crate::ops::copy_any;
use crate::storage::Queue;
use crate::tensor::{AnyTensor, Tensor};

impl<T: Item> Tensor<T> {
    /// Replaces the elements by `data`, in row-major order, and clears their errors. Any view that can be an output
    /// will do.
    ///
    /// Earlier launches see the old elements, and are submitted. Later ones see the new. It waits only if earlier
    /// writes are still on their way. Like a read, it is no launch, so no closure records or captures it.
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        let (wanted, given) = (self.len(), data.len());
        require!(
            wanted == given,
            "write",
            "shape {:?} has {wanted} elements, but the data has {given}",
            self.shape()
        );
        self.any.plain()?.write(&packed(data))
    }
}

impl AnyTensor {
    fn write(&self, bytes: &[u8]) -> Result<()> {
        if self.storage.is_frozen() {
            return Err(Error::ReadOnly { what: "the tensor of `write`".into() });
        }
        let gpu = self.gpu();
        let source = match &self.owner.queue {
            _ if bytes.is_empty() => return Ok(()),
            Some(queue) if let Some(words) = self.words()? => return self.overwrite(queue, words, bytes),
            Some(queue) => {
                let packed = Self::temporary(&gpu, self.dtype, &self.shape())?;
                packed.overwrite(queue, 0..(bytes.len() as u64).next_multiple_of(4), bytes)?;
                packed
            }
            None => Self::from_bytes(&gpu, self.dtype.into(), bytes, &self.shape())?,
        };
        // As integers the elements keep their bits, and need no feature of the device.
        let dtype = self.dtype.unsigned();
        copy_any(&gpu, &Self { dtype, ..source }, &Self { dtype, ..self.clone() })?;
        self.owner.queue.as_ref().map_or(Ok(()), Queue::flush)
    }

    /// The bytes of this view, if they are whole words in row-major order that can be copied to.
    fn words(&self) -> Result<Option<Range<u64>>> {
        let allocation = self.storage.allocation().ok_or(Error::NotComputed)?;
        let (size, count) = (u64::from(self.dtype.bits()), self.layout.size());
        let [start, end] = [self.offset, self.offset + count].map(|element| element as u64 * size);
        let is_dense = count == 1 || self.flat()?.leaves() == [Leaf::new(count, 1)];
        let can_copy = allocation.buffers[0].usage().contains(wgpu::BufferUsages::COPY_DST);
        Ok((is_dense && can_copy && (start | end) % 32 == 0).then_some(start / 8..end / 8))
    }

    fn overwrite(&self, queue: &Queue, words: Range<u64>, bytes: &[u8]) -> Result<()> {
        queue.write(self.storage.allocation().ok_or(Error::NotComputed)?, words, bytes, |piece| {
            let layout = Layout::new((piece.end - piece.start) as i64, 1)?;
            let region = Region { dtype: Dtype::U8, offset: piece.start as i64, layout };
            Ok(Some(Event::Write(self.storage.tracker.clone(), Box::new(region))))
        })
    }
}
