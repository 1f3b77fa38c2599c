//! A tensor whose element type is a value, so that most code is compiled once for all types.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use cosize_codegen::call::reach;
use cosize_codegen::dtype::Dtype;
use cosize_layout::{Layout, Leaf};
use smallvec::SmallVec;

use crate::error::{invalid, require};
use crate::faults::{Region, Sources};
use crate::storage::Storage;
use crate::{Gpu, Result, lock};

pub(crate) type Shape = SmallVec<[usize; 8]>;

/// A view that lies inside its storage.
#[derive(Clone)]
pub(crate) struct AnyTensor {
    pub storage: Arc<Storage>,
    pub dtype: Dtype,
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

/// A hash of the set of a layout's offsets, which stays the same however an op arranges the axes.
fn pattern(layout: &Layout) -> u64 {
    let moving = layout.leaves().iter().filter(|leaf| leaf.extent > 1);
    let mut leaves: SmallVec<[Leaf; 8]> =
        moving.map(|leaf| Leaf::new(leaf.extent, leaf.stride.abs())).collect();
    leaves.sort_by_key(|leaf| leaf.stride);
    let sorted = Layout::from_leaves(leaves).map(|sorted| sorted.coalesce());
    BuildHasherDefault::<DefaultHasher>::new().hash_one(sorted.as_ref().unwrap_or(layout))
}

impl AnyTensor {
    /// Checks that the view lies inside the storage.
    pub fn new(
        operation: &'static str,
        storage: Arc<Storage>,
        dtype: Dtype,
        offset: i128,
        layout: Layout,
    ) -> Result<Self> {
        let layout = if layout.depth() == 0 { Layout::from_modes([layout])? } else { layout };
        let (reach, elements) = (reach(0, &layout), storage.length / u64::from(dtype.size()));
        let (first, last) = (offset + reach.start, offset + reach.end - 1);
        require!(
            layout.size() == 0 || first >= 0 && last < elements.into(),
            operation,
            "{layout} at offset {offset} reaches elements {first} to {last}, outside a buffer of {elements}"
        );
        require!(
            usize::try_from(layout.size()).is_ok(),
            operation,
            "the size of {layout} does not fit a usize"
        );
        Ok(Self { storage, dtype, offset: if layout.size() == 0 { 0 } else { offset as i64 }, layout })
    }

    /// A row-major tensor that fills what `allocate` makes of its size in bytes.
    pub fn dense(
        dtype: Dtype,
        shape: &[usize],
        allocate: impl FnOnce(u128) -> Result<Arc<Storage>>,
    ) -> Result<Self> {
        let layout = row_major(shape)?;
        Ok(Self {
            storage: allocate(layout.size() as u128 * u128::from(dtype.size()))?,
            dtype,
            offset: 0,
            layout,
        })
    }

    pub fn from_bytes(gpu: &Gpu, dtype: Dtype, bytes: &[u8], shape: &[usize]) -> Result<Self> {
        Self::dense(dtype, shape, |length| {
            let [wanted, given] = [length, bytes.len() as u128].map(|bytes| bytes / u128::from(dtype.size()));
            require!(
                wanted == given,
                "from_slice",
                "shape {shape:?} has {wanted} elements, but the data has {given}"
            );
            Storage::fresh(gpu, length, bytes)
        })
    }

    /// Another view of the same storage, whose coordinate zero is `shift` elements after this one's.
    pub fn view(&self, shift: i64, layout: Layout) -> Result<Self> {
        Self::new(
            "with_layout",
            self.storage.clone(),
            self.dtype,
            i128::from(self.offset) + i128::from(shift),
            layout,
        )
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

    /// The memory that the view touches, unless it is empty.
    pub fn region(&self) -> Option<Region> {
        let (elements, size) = (reach(self.offset, &self.layout), u64::from(self.dtype.size()));
        let has_gaps = self.layout.size() < self.layout.cosize();
        (!elements.is_empty()).then(|| Region {
            bytes: elements.start as u64 * size..elements.end as u64 * size,
            pattern: has_gaps.then(|| pattern(&self.layout)),
        })
    }

    /// Adds the launches that the elements depend on.
    pub fn add_sources(&self, sources: &mut Sources) {
        if let Some(region) = self.region() {
            lock(&self.storage.faults).read(&region, sources);
        }
    }
}
