//! New tensors, and which memory each kind gets.

use std::sync::Arc;

use cosize_codegen::dtype::Dtype;

use super::{AnyTensor, row_major};
use crate::device::Promise;
use crate::element::ItemType;
use crate::error::{Result, require};
use crate::gpu::{Fate, Gpu};
use crate::storage::{Memory, Storage};

impl AnyTensor {
    /// A row-major tensor that fills what `allocate` makes of its size in bytes.
    fn dense(
        gpu: &Gpu,
        item: ItemType,
        shape: &[usize],
        allocate: impl FnOnce(u128) -> Result<Storage>,
    ) -> Result<Self> {
        let layout = row_major(shape)?;
        let storage = Arc::new(allocate((layout.size() as u128 * u128::from(item.bits())).div_ceil(8))?);
        Ok(Self {
            storage,
            owner: gpu.shared.clone(),
            dtype: item.dtype,
            units: item.units,
            offset: 0,
            layout,
        })
    }

    pub fn zeros(gpu: &Gpu, item: ItemType, shape: &[usize]) -> Result<Self> {
        Self::dense(gpu, item, shape, |length| fresh(gpu, length, &[]))
    }

    pub fn from_bytes(gpu: &Gpu, item: ItemType, bytes: &[u8], shape: &[usize]) -> Result<Self> {
        Self::dense(gpu, item, shape, |length| {
            let (size, given) = (item.bytes(), bytes.len());
            require!(
                length == given as u128,
                "from_bytes",
                "shape {shape:?} takes {length} bytes, at {size} for each element, but the data has {given}"
            );
            fresh(gpu, length, bytes)
        })
    }

    /// A tensor that launches will fill, from the pool.
    pub fn temporary(gpu: &Gpu, dtype: Dtype, shape: &[usize]) -> Result<Self> {
        Self::dense(gpu, dtype.into(), shape, |length| pooled(gpu, length))
    }

    /// Like [`Self::temporary`], for a result that goes to the user. It cannot be read until a launch has written it.
    /// With a `promise`, shaders may trust it.
    pub fn result(gpu: &Gpu, dtype: Dtype, shape: &[usize], promise: Option<&Arc<Promise>>) -> Result<Self> {
        Self::dense(gpu, dtype.into(), shape, |length| Ok(pooled(gpu, length)?.awaiting(promise.cloned())))
    }
}

impl Gpu {
    /// The promise that the next launches of this handle run.
    pub(crate) fn promise(&self) -> Result<Arc<Promise>> {
        self.diversion().map_or_else(|| Ok(Arc::default()), |diversion| diversion.promise(self))
    }
}

fn fresh(gpu: &Gpu, length: u128, contents: &[u8]) -> Result<Storage> {
    let queue = gpu.shared.queue.as_ref();
    let may_wait = gpu.diversion().is_none_or(|diversion| diversion.fate() != Fate::Recorded);
    Storage::new(queue, length, |capacity| Memory::fresh(queue, capacity, contents, may_wait))
}

fn pooled(gpu: &Gpu, length: u128) -> Result<Storage> {
    let queue = gpu.shared.queue.as_ref();
    let runs = gpu.diversion().is_none_or(|diversion| diversion.fate() != Fate::Dropped);
    Storage::new(
        queue,
        length,
        |capacity| if runs { Memory::pooled(queue, capacity) } else { Ok(Memory::Absent) },
    )
}
