//! Reading a view back, in bounded pieces.

use cosize_codegen::call::reach;
use cosize_codegen::dtype::Dtype;
use cosize_layout::{Layout, Leaf};

use crate::device::{Drive, PIECE_BYTES};
use crate::error::{Error, Result};
use crate::ops::copy_any;
use crate::storage::{Memory, Queue};
use crate::tensor::AnyTensor;
use crate::{lock, nibble};

/// A view is packed on the device first if that moves this many bytes fewer. Packing costs a launch.
const WORTH_PACKING: u64 = 256 << 10;

/// A part of a view, and where its elements go in the row-major result.
#[derive(Clone)]
struct Piece {
    /// Its leaves, fastest in the result first.
    from: Vec<Leaf>,
    offset: i64,
    /// For each leaf, the stride in the result.
    to: Vec<i64>,
    start: i64,
}

impl Piece {
    fn whole(tensor: &AnyTensor) -> Result<Self> {
        let from = tensor.flat()?.leaves().to_vec();
        let to = from
            .iter()
            .scan(1, |stride, leaf| Some(std::mem::replace(stride, *stride * leaf.extent)))
            .collect();
        Ok(Self { from, offset: tensor.offset, to, start: 0 })
    }

    /// Halves the leaf with the longest stride. The view has more than one element.
    fn halves(mut self) -> [Self; 2] {
        let moving = (0..self.from.len()).filter(|&leaf| self.from[leaf].extent > 1);
        let longest = moving.max_by_key(|&leaf| self.from[leaf].stride.abs()).unwrap_or(0);
        let Leaf { extent, stride } = self.from[longest];
        let mut second = self.clone();
        self.from[longest].extent = extent / 2;
        second.from[longest].extent = extent - extent / 2;
        second.offset += extent / 2 * stride;
        second.start += extent / 2 * self.to[longest];
        [self, second]
    }

    /// Copies the elements from `source`, which starts at element `first`. A 4-bit one gets the low half of a byte.
    fn copy(&self, dtype: Dtype, source: &[u8], first: i64, result: &mut [u8]) {
        let size = dtype.size() as usize;
        let is_run = self.from[0].stride == 1 && self.to[0] == 1;
        let run = if is_run { self.from[0].extent as usize * size } else { size };
        let (leaves, strides) = (&self.from[usize::from(is_run)..], &self.to[usize::from(is_run)..]);
        let (mut from, mut to, mut digits) = (self.offset - first, self.start, vec![0; leaves.len()]);
        'runs: loop {
            let (target, first) = (&mut result[to as usize * size..][..run], from as usize * size);
            match dtype.bits() {
                4 => nibble::unpack(source, first, target),
                _ => target.copy_from_slice(&source[first..][..run]),
            }
            for ((digit, leaf), stride) in digits.iter_mut().zip(leaves).zip(strides) {
                if *digit + 1 < leaf.extent {
                    (*digit, from, to) = (*digit + 1, from + leaf.stride, to + stride);
                    continue 'runs;
                }
                (*digit, from, to) = (0, from - *digit * leaf.stride, to - *digit * stride);
            }
            return;
        }
    }
}

impl AnyTensor {
    /// Fills `result` with the elements in row-major order.
    pub async fn read(&self, result: &mut [u8], drive: Drive) -> Result<()> {
        if result.is_empty() {
            return Ok(());
        }
        match (&self.storage.memory, &self.owner.queue) {
            (Memory::Host(bytes), _) => {
                let bytes = lock(bytes);
                Piece::whole(self)?.copy(self.dtype, &bytes, 0, result);
                self.storage.tracker.check(&self.region())
            }
            (_, Some(queue)) => self.download(queue, result, drive).await,
            (_, None) => Err(Error::NotComputed),
        }
    }

    async fn download(&self, queue: &Queue, result: &mut [u8], drive: Drive) -> Result<()> {
        let dtype = self.dtype;
        let byte_of = |element: i128| (element * i128::from(dtype.bits()) / 8) as u64;
        let allocation = self.storage.allocation().ok_or(Error::NotComputed)?;
        let can_copy = allocation.buffers[0].usage().contains(wgpu::BufferUsages::COPY_SRC);
        // Half a binding, so that the piece still fits one when its start is aligned.
        let limit =
            dtype.count_in(PIECE_BYTES.min(self.owner.plans.planner.target().binding_bytes / 2)) as i64;
        let mut pieces = vec![Piece::whole(self)?];
        while let Some(mut piece) = pieces.pop() {
            let layout = Layout::from_leaves(piece.from.iter().copied())?;
            let packs = !can_copy || layout.cosize() - layout.size() > dtype.count_in(WORTH_PACKING) as i64;
            let elements = reach(piece.offset, &layout);
            let [first, last] =
                [elements.start, elements.end - 1].map(|element| allocation.locate(byte_of(element)).0);
            if first != last || layout.cosize() > limit || packs && layout.size() > limit {
                pieces.extend(piece.halves());
                continue;
            }
            let mut source = self.view(piece.offset - self.offset, Layout::from_modes([layout])?)?;
            if packs {
                source = source.packed()?;
                let extents: Vec<i64> = piece.from.iter().map(|leaf| leaf.extent).collect();
                (piece.from, piece.offset) = (Layout::column_major(&extents)?.leaves().to_vec(), 0);
            }
            let elements = reach(source.offset, &source.layout);
            let holder = source.storage.allocation().ok_or(Error::NotComputed)?;
            let first_byte = byte_of(elements.start);
            let (buffer, start) = holder.locate(first_byte);
            let bytes = start..start + dtype.bytes_of(elements.end as u64) - first_byte;
            let take = |bytes: &[u8]| piece.copy(dtype, bytes, dtype.count_in(first_byte) as i64, result);
            let read =
                queue.download(buffer, bytes, holder.is_shared(), Some(source.question()), drive, take).await;
            self.storage.check_made().and(read)?;
        }
        Ok(())
    }

    /// A row-major copy, from the pool.
    fn packed(&self) -> Result<Self> {
        let gpu = self.gpu();
        let packed = Self::temporary(&gpu, self.dtype, &self.shape())?;
        copy_any(&gpu, self, &packed)?;
        Ok(packed)
    }
}
