//! Dividing a layout into tiles.

use crate::complement::Gaps;
use crate::tiler::{Operation, flat, tiled};
use crate::{IntoTiler, Layout, LayoutError, Result};

/// `(tile, complement)`, checked to reach every index of `layout`.
pub(crate) fn tile_and_rest(layout: &Layout, tile: &Layout) -> Result<Layout> {
    if let Some(leaf) = tile.leaves().iter().find(|leaf| leaf.moves() && leaf.stride < 0) {
        return Err(LayoutError::invalid("a stride of a tile", leaf.stride, "at least 0"));
    }
    let gaps = Gaps::of(tile)?;
    match gaps.first_hole {
        Some(index) if index < layout.size() => Err(LayoutError::DropsElements { index }),
        _ => Layout::from_modes([tile.clone(), gaps.complement(layout.size())?]),
    }
}

impl Layout {
    /// Splits the layout, or each mode that a by-mode tiler names, into `(tile, rest)`. The last tile may overhang.
    /// A tile whose copies would miss an element is an error.
    ///
    /// Law: `logical_divide(A, B) = compose(A, (B, complement(B, size(A))))`, and it has every offset of `A`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, tile) = (Layout::new(15, 2)?, Layout::new(3, 5)?);
    /// let divided = a.logical_divide(&tile)?;
    /// assert_eq!(divided.to_string(), "(3,5):(10,2)");
    /// assert_eq!(divided, a.compose(&Layout::from_modes([tile.clone(), tile.complement(15)?])?)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn logical_divide(&self, tiler: impl IntoTiler) -> Result<Layout> {
        Operation::Divide.logical(self, &tiler.into_tiler()?)
    }

    /// [`Layout::logical_divide`], regrouped as `((tile modes), (rest modes))`.
    ///
    /// Law: mode 0 is the composition with the tiler.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, tiler) = (Layout::row_major(&[6, 20])?, (3, 5));
    /// let divided = a.zipped_divide(tiler)?;
    /// assert_eq!(divided.to_string(), "((3,5),(2,4)):((20,1),(60,5))");
    /// assert_eq!(divided.mode(0)?, a.compose_by_mode(tiler)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn zipped_divide(&self, tiler: impl IntoTiler) -> Result<Layout> {
        Layout::from_modes(Operation::Divide.halves(self, &tiler.into_tiler()?)?)
    }

    /// [`Layout::logical_divide`], regrouped as `((tile modes), rest modes..)`.
    ///
    /// Law: it has the offsets of [`Layout::zipped_divide`], in the same order.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, tiler) = (Layout::row_major(&[6, 20])?, (3, 5));
    /// assert_eq!(a.tiled_divide(tiler)?.to_string(), "((3,5),2,4):((20,1),60,5)");
    /// assert!(a.tiled_divide(tiler)?.offsets().eq(a.zipped_divide(tiler)?.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn tiled_divide(&self, tiler: impl IntoTiler) -> Result<Layout> {
        tiled(Operation::Divide.halves(self, &tiler.into_tiler()?)?)
    }

    /// [`Layout::logical_divide`], regrouped as `(tile modes.., rest modes..)`.
    ///
    /// Law: it has the offsets of [`Layout::zipped_divide`], in the same order.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, tiler) = (Layout::row_major(&[6, 20])?, (3, 5));
    /// assert_eq!(a.flat_divide(tiler)?.to_string(), "(3,5,2,4):(20,1,60,5)");
    /// assert!(a.flat_divide(tiler)?.offsets().eq(a.zipped_divide(tiler)?.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn flat_divide(&self, tiler: impl IntoTiler) -> Result<Layout> {
        flat(Operation::Divide.halves(self, &tiler.into_tiler()?)?)
    }
}
