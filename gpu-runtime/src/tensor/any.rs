//! A tensor whose element type is a value, so that most code is compiled once for all types.

use std::sync::Arc;

use cosize_codegen::call::reach;
use cosize_codegen::dtype::Dtype;
use cosize_layout::{Layout, Leaf};
use smallvec::SmallVec;

use crate::element::ItemType;
use crate::error::{Result, invalid, require};
use crate::faults::{Event, Region};
use crate::gpu::{Gpu, Shared};
use crate::storage::Storage;

pub(crate) type Shape = SmallVec<[usize; 8]>;

/// A view that lies inside its storage.
#[derive(Clone)]
pub(crate) struct AnyTensor {
    pub storage: Arc<Storage>,
    /// It follows `storage`, so that a device outlives its buffers.
    pub owner: Arc<Shared>,
    pub dtype: Dtype,
    /// How many of those make an element. A kernel takes only tensors with one.
    pub units: usize,
    pub offset: i64,
    /// A tuple, with one mode for each axis.
    pub layout: Layout,
}

pub(crate) fn row_major(shape: &[usize]) -> Result<Layout> {
    let extents =
        shape.iter().map(|&extent| i64::try_from(extent)).collect::<Result<SmallVec<[i64; 8]>, _>>();
    Ok(Layout::row_major(
        &extents.map_err(|_| invalid!("shape", "an extent of {shape:?} does not fit an i64"))?,
    )?)
}

/// One mode that walks `modes` in row-major order.
pub(crate) fn merged(modes: &[Layout]) -> Result<Layout> {
    Ok(Layout::from_leaves(modes.iter().rev().flat_map(Layout::leaves).copied())?.coalesce())
}

impl AnyTensor {
    /// Checks that the view lies inside the storage.
    pub fn new(
        operation: &'static str,
        owner: &Arc<Shared>,
        storage: Arc<Storage>,
        item: ItemType,
        offset: i128,
        layout: Layout,
    ) -> Result<Self> {
        let layout = if layout.depth() == 0 { Layout::from_modes([layout])? } else { layout };
        let (reach, elements) = (reach(0, &layout), 8 * i128::from(storage.length) / i128::from(item.bits()));
        let (first, last) = (offset + reach.start, offset + reach.end - 1);
        require!(
            layout.size() == 0 || first >= 0 && last < elements,
            operation,
            "{layout} at offset {offset} reaches elements {first} to {last}, outside a buffer of {elements}"
        );
        require!(
            usize::try_from(layout.size()).is_ok(),
            operation,
            "the size of {layout} does not fit a usize"
        );
        let offset = if layout.size() == 0 { 0 } else { offset as i64 };
        Ok(Self { storage, owner: owner.clone(), dtype: item.dtype, units: item.units, offset, layout })
    }

    /// Another view of the same storage, whose coordinate zero is `shift` elements after this one's.
    pub fn view(&self, shift: i64, layout: Layout) -> Result<Self> {
        Self::new(
            "with_layout",
            &self.owner,
            self.storage.clone(),
            self.item_type(),
            i128::from(self.offset) + i128::from(shift),
            layout,
        )
    }

    pub(super) fn item_type(&self) -> ItemType {
        ItemType { dtype: self.dtype, units: self.units }
    }

    /// The same bytes as scalars of `dtype`, with one more axis along those of each element.
    pub fn scalars(&self, dtype: Dtype) -> Result<Self> {
        let (item, size) = (self.item_type(), u64::from(dtype.bits()));
        let (bits, bytes) = (item.bits(), item.bytes());
        require!(bits % size == 0, "scalars", "an element of {bytes} bytes is no whole number of {dtype}s");
        let count = (bits / size) as i64;
        // Only the stride of a leaf that never moves can overflow.
        let scaled = |leaf: &Leaf| Leaf::new(leaf.extent, leaf.stride.checked_mul(count).unwrap_or(0));
        let modes = self.layout.modes().map(|mode| Layout::from_leaves(mode.leaves().iter().map(scaled)));
        let layout =
            Layout::from_modes(modes.chain([Layout::new(count, 1)]).collect::<Result<Vec<_>, _>>()?)?;
        Self::new(
            "scalars",
            &self.owner,
            self.storage.clone(),
            dtype.into(),
            (self.offset * count).into(),
            layout,
        )
    }

    /// The same bytes, in a tensor of scalars.
    pub fn plain(&self) -> Result<Self> {
        if self.units == 1 { Ok(self.clone()) } else { self.scalars(self.dtype) }
    }

    pub fn with_modes(&self, shift: i64, modes: impl IntoIterator<Item = Layout>) -> Result<Self> {
        self.view(shift, Layout::from_modes(modes)?)
    }

    pub fn shape(&self) -> Shape {
        self.layout.modes().map(|mode| mode.size() as usize).collect()
    }

    pub fn mode(&self, operation: &'static str, axis: usize) -> Result<Layout> {
        let mode = self.layout.modes().nth(axis);
        mode.ok_or_else(|| invalid!(operation, "there is no axis {axis} in shape {:?}", self.shape()))
    }

    pub fn extent(&self, operation: &'static str, axis: usize) -> Result<usize> {
        self.mode(operation, axis).map(|mode| mode.size() as usize)
    }

    pub fn region(&self) -> Region {
        Region { dtype: self.dtype, offset: self.offset, layout: self.layout.clone() }
    }

    /// The event that asks for the error of the elements.
    pub fn question(&self) -> Event {
        Event::Check(self.storage.tracker.clone(), Box::new(self.region()))
    }

    /// A handle that launches in order with all the others.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(self.owner.clone())
    }
}
