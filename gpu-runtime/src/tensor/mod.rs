//! Typed views of shared memory.

mod allocate;
mod any;
mod axis;
mod view;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub(crate) use any::{AnyTensor, merged, row_major};
pub use axis::Axis;
use cosize_layout::Layout;

use crate::element::{Item, ItemType, packed};
use crate::error::{Error, Result, invalid, require};
use crate::gpu::Gpu;
use crate::storage::Storage;

/// Elements on a [`Gpu`]: shared memory, an offset into it, and a [`Layout`] with one mode for each axis.
///
/// A clone, and every view such as [`Tensor::transpose`], shares the memory: nothing is ever copied unasked.
/// Offsets and strides count elements. Host data is in row-major order, with the last axis fastest.
/// Within a nested mode, the first leaf is fastest.
///
/// ```
/// use cosize::{Gpu, Tensor};
/// let gpu = Gpu::new()?;
/// let x = Tensor::from_slice(&gpu, &[1, 2, 3, 4, 5, 6], &[2, 3])?;
/// assert_eq!(x.flip(1)?.transpose().to_vec()?, [3, 6, 2, 5, 1, 4]);
/// # Ok::<(), cosize::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<T> {
    pub(crate) any: AnyTensor,
    element: PhantomData<T>,
}

impl<T: Item> Tensor<T> {
    pub(crate) fn typed(any: AnyTensor) -> Self {
        debug_assert_eq!(any.dtype, T::UNIT);
        Self { any, element: PhantomData }
    }

    /// A row-major tensor of this shape that holds a copy of `data`.
    pub fn from_slice(gpu: &Gpu, data: &[T], shape: &[usize]) -> Result<Self> {
        let wanted = row_major(shape)?.size();
        let given = data.len();
        require!(
            wanted as u64 == given as u64,
            "from_slice",
            "shape {shape:?} has {wanted} elements, but the data has {given}"
        );
        Self::from_bytes(gpu, &packed(data), shape)
    }

    /// Like [`Tensor::from_slice`], from the little-endian bytes of the elements, as a file holds them. They need no
    /// alignment. 4-bit integers lie two to a byte, the first in the low half, and only the last byte may be half used.
    pub fn from_bytes(gpu: &Gpu, bytes: &[u8], shape: &[usize]) -> Result<Self> {
        AnyTensor::from_bytes(gpu, ItemType::of::<T>(), bytes, shape).map(Self::typed)
    }

    /// A row-major tensor of zeros.
    pub fn zeros(gpu: &Gpu, shape: &[usize]) -> Result<Self> {
        AnyTensor::zeros(gpu, ItemType::of::<T>(), shape).map(Self::typed)
    }

    /// A view of your own buffer, whose coordinate zero is element `offset`. The buffer needs the usage `STORAGE`.
    ///
    /// Call [`Gpu::submit`] between a launch and work of your own on the buffer. Every wrap of a buffer sees the
    /// same errors, and [`Tensor::check`] gives them.
    pub fn wrap(gpu: &Gpu, buffer: &wgpu::Buffer, offset: usize, layout: Layout) -> Result<Self> {
        let storage =
            Storage::wrap(gpu.adapter("wrap")?.device.adopt(buffer)?, gpu.shared.buffers.wrap(buffer));
        AnyTensor::new("wrap", &gpu.shared, Arc::new(storage), ItemType::of::<T>(), offset as i128, layout)
            .map(Self::typed)
    }

    /// The buffer behind this view, for work of your own. Call [`Gpu::submit`] first.
    ///
    /// The CPU executor has none, and that of a [`Segments`](crate::Segments), [`Distinct`](crate::Distinct)
    /// or [`Groups`](crate::Groups) is not handed out.
    pub fn buffer(&self) -> Result<&wgpu::Buffer> {
        let storage = &self.any.storage;
        if storage.is_frozen() {
            return Err(Error::ReadOnly { what: "the buffer".into() });
        }
        let gpu = self.any.gpu();
        let queue = gpu.adapter("buffer")?;
        let allocation = storage.allocation().ok_or(Error::NotComputed)?;
        match &allocation.buffers[..] {
            [only] => {
                // A recycled buffer may still be waiting for its zeros.
                if storage.lease().is_some_and(|lease| lease.is_used) && !allocation.is_shared() {
                    queue.flush()?;
                }
                allocation.share();
                self.any.owner.buffers.hand_out(only, &storage.tracker);
                Ok(only)
            }
            several => Err(invalid!(
                "buffer",
                "this tensor's {} bytes lie in {} buffers",
                storage.length,
                several.len()
            )),
        }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.any.shape().to_vec()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.any.layout.rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.any.layout.size() as usize
    }

    /// Whether an axis has extent 0.
    pub fn is_empty(&self) -> bool {
        self.any.layout.size() == 0
    }

    /// From coordinates to elements, counted from [`Tensor::offset`].
    pub fn layout(&self) -> &Layout {
        &self.any.layout
    }

    /// The element of the buffer at coordinate zero.
    pub fn offset(&self) -> usize {
        self.any.offset as usize
    }
}

/// Gives the type and the view, and reads nothing back.
impl<T: Item> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = if self.any.units > 1 { format!(" x {}", self.any.units) } else { String::new() };
        write!(f, "Tensor<{}{units}>({} at offset {})", T::UNIT, self.layout(), self.offset())
    }
}
