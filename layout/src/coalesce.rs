//! Simpler forms of the same function.

use crate::layout::{Leaves, flat_part};
use crate::{IntTuple, Layout, LayoutError, Leaf, Nested, Result};

/// Adds a leaf, merged into the last one if it continues that one's walk.
#[inline]
pub(crate) fn push_merged(leaves: &mut Leaves, leaf: Leaf) {
    match leaves.last_mut() {
        Some(last) if last.extent.checked_mul(last.stride) == Some(leaf.stride) => last.extent *= leaf.extent,
        _ => leaves.push(leaf),
    }
}

/// The fewest leaves with the same offsets. The product of the extents must fit an `i64`.
#[inline]
pub(crate) fn merged(leaves: impl IntoIterator<Item = Leaf>) -> Leaves {
    let mut result = Leaves::new();
    leaves.into_iter().filter(|leaf| leaf.extent != 1).for_each(|leaf| push_merged(&mut result, leaf));
    result
}

impl Layout {
    /// The flat layout with the fewest leaves and the same offsets. An empty layout gives `0:0`.
    ///
    /// Law: `coalesce(A)(i) = A(i)` for `i < size(A)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, (1, 5)), (2, (7, 6)))?;
    /// assert_eq!(layout.coalesce().to_string(), "15:2");
    /// assert!(layout.coalesce().offsets().eq(layout.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn coalesce(&self) -> Layout {
        self.coalesce_where(|_| true)
    }

    /// Coalesces each mode that a number in `profile` stands for; the numbers' values do not matter. Modes past
    /// the end of a tuple of the profile stay as they are.
    ///
    /// Law: the offsets stay, and so does the size of each mode in the profile.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, (1, 5)), (2, (7, 6)))?;
    /// let by_mode = layout.coalesce_by((1, 1))?;
    /// assert_eq!(by_mode.to_string(), "(3,5):(2,6)");
    /// assert!(by_mode.offsets().eq(layout.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn coalesce_by(&self, profile: impl Into<IntTuple>) -> Result<Layout> {
        match profile.into() {
            Nested::One(_) => Ok(self.coalesce()),
            Nested::Tuple(parts) if parts.len() <= self.rank() => {
                let mut parts = parts.iter();
                Layout::try_from_modes(self.modes().map(|mode| match parts.next() {
                    Some(part) => mode.coalesce_by(part),
                    None => Ok(mode),
                }))
            }
            profile => Err(LayoutError::incompatible("profile", &profile, self.shape())),
        }
    }

    /// Drops the leaves of stride 0, then coalesces.
    ///
    /// Law: the set of offsets stays.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// # use std::collections::BTreeSet;
    /// let layout = Layout::new((3, 7, 5), (1, 0, 3))?;
    /// assert_eq!(layout.filter().to_string(), "15:1");
    /// assert_eq!(BTreeSet::from_iter(layout.filter().offsets()), BTreeSet::from_iter(layout.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn filter(&self) -> Layout {
        self.coalesce_where(|leaf| leaf.stride != 0)
    }

    fn coalesce_where(&self, keep: impl FnMut(&Leaf) -> bool) -> Layout {
        if self.size() == 0 {
            return flat_part(&[Leaf::new(0, 0)]);
        }
        flat_part(&merged(self.leaves().iter().copied().filter(keep)))
    }
}
