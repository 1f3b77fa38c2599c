//! Indices that have been sorted by their target.

use super::{Distinct, Segments};
use crate::tensor::Tensor;

/// Items grouped by the position that their index names. Passed in the place of those indices, it saves a scatter
/// the work of sorting them.
///
/// With `K` items and `N` positions there are `min(K, N)` groups: those that have items, by rising position, and
/// then empty ones. Items are numbered in the row-major order of the indices.
///
/// Groups that have not been computed cannot be used: a launch that is given them does not run, and it or its
/// results give [`Error::NotComputed`](crate::Error::NotComputed).
#[derive(Clone, Debug)]
pub struct Groups {
    keys: Tensor<u32>,
    order: Distinct,
    segments: Segments,
    touched: Distinct,
}

impl Groups {
    /// From the tensors of [`Kernel::group_by`](cosize_codegen::tile::Kernel::group_by), which it freezes.
    pub(crate) fn new(
        keys: Tensor<u32>,
        [order, offsets, touched]: [Tensor<u32>; 3],
        items: u32,
        target: u32,
    ) -> Self {
        [&keys, &order, &touched].iter().for_each(|tensor| tensor.any.storage.freeze());
        Self {
            keys,
            order: Distinct { positions: order, target: items, all_present: true },
            segments: Segments::computed(offsets, items),
            touched: Distinct { positions: touched, target, all_present: false },
        }
    }

    /// Each item's position, in the shape of the indices, or `u32::MAX` where its index was out of range.
    pub fn keys(&self) -> &Tensor<u32> {
        &self.keys
    }

    /// The items, group after group, and in their own order within a group. Those of no group come last.
    pub fn order(&self) -> &Distinct {
        &self.order
    }

    /// Cuts [`Groups::order`] into the groups.
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    /// Each group's position. That of an empty group is absent: reads through it give 0, and writes are skipped.
    pub fn touched(&self) -> &Distinct {
        &self.touched
    }
}
