//! Repeating a layout in a pattern.

use crate::coalesce::merged;
use crate::complement::Gaps;
use crate::layout::flat_part;
use crate::tiler::{Operation, flat, tiled};
use crate::{IntoTiler, Layout, LayoutError, Leaf, OneToOne, Result};

/// The places for copies of `block`, enough for `pattern` to choose from, and such that no two copies meet.
pub(crate) fn places(block: &Layout, pattern: &Layout) -> Result<Layout> {
    if block.size() == 0 {
        return Ok(flat_part(&[]));
    }
    let gaps = Gaps::of(block)?;
    let bound = block.size().checked_mul(pattern.cosize());
    let bound = bound.ok_or_else(|| {
        LayoutError::overflow(format_args!("the size of {block} times the cosize of {pattern}"))
    })?;
    let complement = gaps.complement(bound)?;
    if gaps.repeats(bound).extent != 1 {
        return Ok(complement);
    }

    // The complement has no leaf that steps over the whole block, so past its end it runs on in its last gap.
    // That is CuTe's answer, and right as long as the copies stay apart.
    let mut stretched = complement.leaves().to_vec();
    if let Some(last) = stretched.last_mut() {
        last.extent = num_integer::Integer::div_ceil(&pattern.cosize(), &(complement.size() / last.extent));
    }
    let backwards = pattern.leaves().iter().any(|leaf| leaf.moves() && leaf.stride < 0);
    let apart = || {
        let copies = Layout::from_leaves(block.filter().leaves().iter().copied().chain(stretched));
        copies.is_ok_and(|copies| copies.one_to_one() == OneToOne::Proved)
    };
    if (!backwards && pattern.cosize() <= complement.size()) || apart() {
        return Ok(complement);
    }
    Layout::from_leaves(merged(gaps.between).into_iter().chain([Leaf::new(1, gaps.span)]))
}

impl Layout {
    /// `(self, copies)`: the layout, repeated in the pattern of the tiler. A by-mode tiler repeats each mode.
    ///
    /// Law: `logical_product(A, B) = (A, compose(complement(A, size(A) * cosize(B)), B))`, and it is one-to-one if
    /// `A` and `B` are. Where holes make that complement too short for this, it is extended.
    ///
    /// ```
    /// # use cosize_layout::{Layout, OneToOne};
    /// let (a, b) = (Layout::new(3, 2)?, Layout::new(4, 1)?);
    /// let product = a.logical_product(&b)?;
    /// assert_eq!(product.to_string(), "(3,(2,2)):(2,(1,6))");
    /// assert_eq!(product.mode(1)?, a.complement(3 * 4)?.compose(&b)?);
    /// assert_eq!(product.one_to_one(), OneToOne::Proved);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn logical_product(&self, tiler: impl IntoTiler) -> Result<Layout> {
        Operation::Product.logical(self, &tiler.into_tiler()?)
    }

    /// [`Layout::logical_product`], regrouped as `((block modes), (copy modes))`.
    ///
    /// Law: mode 0 holds the modes that the tiler names.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let a = Layout::new((2, 5), (1, 6))?;
    /// let product = a.zipped_product((3, 4))?;
    /// assert_eq!(product.to_string(), "((2,5),(3,4)):((1,6),(2,1))");
    /// assert_eq!(product.mode(0)?, a);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn zipped_product(&self, tiler: impl IntoTiler) -> Result<Layout> {
        Layout::from_modes(Operation::Product.halves(self, &tiler.into_tiler()?)?)
    }

    /// [`Layout::logical_product`], regrouped as `((block modes), copy modes..)`.
    ///
    /// Law: it has the offsets of [`Layout::zipped_product`], in the same order.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, b) = (Layout::row_major(&[2, 5])?, Layout::column_major(&[3, 4])?);
    /// assert_eq!(a.tiled_product(&b)?.to_string(), "((2,5),3,4):((5,1),10,30)");
    /// assert!(a.tiled_product(&b)?.offsets().eq(a.zipped_product(&b)?.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn tiled_product(&self, tiler: impl IntoTiler) -> Result<Layout> {
        tiled(Operation::Product.halves(self, &tiler.into_tiler()?)?)
    }

    /// [`Layout::logical_product`], regrouped as `(block modes.., copy modes..)`.
    ///
    /// Law: it has the offsets of [`Layout::zipped_product`], in the same order.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, b) = (Layout::row_major(&[2, 5])?, Layout::column_major(&[3, 4])?);
    /// assert_eq!(a.flat_product(&b)?.to_string(), "(2,5,3,4):(5,1,10,30)");
    /// assert!(a.flat_product(&b)?.offsets().eq(a.zipped_product(&b)?.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn flat_product(&self, tiler: impl IntoTiler) -> Result<Layout> {
        flat(Operation::Product.halves(self, &tiler.into_tiler()?)?)
    }

    /// Copies of `self` side by side, as blocks. The operand of lower rank is padded with `1:0`.
    ///
    /// Law: mode `k` is `(block mode k, copy mode k)` of [`Layout::logical_product`].
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, b) = (Layout::row_major(&[2, 5])?, Layout::column_major(&[3, 4])?);
    /// assert_eq!(a.logical_product(&b)?.to_string(), "((2,5),(3,4)):((5,1),(10,30))");
    /// assert_eq!(a.blocked_product(&b)?.to_string(), "((2,3),(5,4)):((5,10),(1,30))");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn blocked_product(&self, pattern: &Layout) -> Result<Layout> {
        self.paired_product(pattern, |block, copies| [block, copies])
    }

    /// Copies of `self` interleaved, element by element. The operand of lower rank is padded with `1:0`.
    ///
    /// Law: mode `k` is `(copy mode k, block mode k)` of [`Layout::logical_product`].
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, b) = (Layout::row_major(&[2, 5])?, Layout::column_major(&[3, 4])?);
    /// assert_eq!(a.logical_product(&b)?.to_string(), "((2,5),(3,4)):((5,1),(10,30))");
    /// assert_eq!(a.raked_product(&b)?.to_string(), "((3,2),(4,5)):((10,5),(30,1))");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn raked_product(&self, pattern: &Layout) -> Result<Layout> {
        self.paired_product(pattern, |block, copies| [copies, block])
    }

    fn paired_product(&self, pattern: &Layout, pair: fn(Layout, Layout) -> [Layout; 2]) -> Result<Layout> {
        let mut copies = self.logical_product(pattern)?.mode(1)?;
        if pattern.is_leaf() {
            // The pieces of a leaf are one mode.
            copies = Layout::from_modes([copies])?;
        }
        let padding = || core::iter::repeat(flat_part(&[]));
        let modes = self.modes().chain(padding()).zip(copies.modes().chain(padding()));
        let rank = self.rank().max(pattern.rank());
        Layout::try_from_modes(
            modes.take(rank).map(|(block, copies)| Layout::from_modes(pair(block, copies))),
        )
    }
}
