//! The complement: what a layout leaves out.

use alloc::boxed::Box;

use crate::coalesce::merged;
use crate::layout::Leaves;
use crate::{Layout, LayoutError, Leaf, Result};

/// The space between and above the offsets of a layout.
pub(crate) struct Gaps {
    /// The leaves that fill the space between the layout's own, in order of stride.
    pub(crate) between: Leaves,
    /// The distance from one copy of the filled layout to the next, at most `i64::MAX`.
    pub(crate) span: i64,
    /// The first offset that the layout and `between` together still miss, if it is below `span`.
    pub(crate) first_hole: Option<i64>,
}

impl Gaps {
    pub(crate) fn of(layout: &Layout) -> Result<Self> {
        if layout.size() == 0 {
            return Err(layout.out_of_range(0));
        }
        let mut sorted: Leaves = layout.leaves().iter().copied().filter(|leaf| leaf.moves()).collect();
        sorted.sort_unstable_by_key(|leaf| (leaf.stride.abs(), leaf.extent));
        let (mut gaps, mut below) = (Self { between: Leaves::new(), span: 1, first_hole: None }, Leaf::UNIT);
        for leaf in sorted {
            let stride = leaf.stride.abs();
            if stride < gaps.span {
                return Err(LayoutError::NoComplement {
                    layout: Box::new(layout.clone()),
                    below,
                    above: leaf,
                });
            }
            gaps.between.push(Leaf::new(stride / gaps.span, gaps.span));
            if stride % gaps.span != 0 {
                gaps.first_hole.get_or_insert(stride - stride % gaps.span);
            }
            (gaps.span, below) = (stride.saturating_mul(leaf.extent), leaf);
        }
        Ok(gaps)
    }

    /// The leaf that repeats the filled layout until it reaches `bound`.
    pub(crate) fn repeats(&self, bound: i64) -> Leaf {
        Leaf::new(num_integer::Integer::div_ceil(&bound, &self.span), self.span)
    }

    pub(crate) fn complement(&self, bound: i64) -> Result<Layout> {
        Layout::from_leaves(merged(self.between.iter().copied().chain([self.repeats(bound)])))
    }
}

impl Layout {
    /// CuTe's complement: the increasing layout of the places where copies of `self` fit without meeting, up to
    /// `bound`. It leaves holes where a stride is no multiple of the span below it. Leaves of stride 0 and the
    /// signs of strides are ignored. Modes that interleave or overlap have no complement.
    ///
    /// Law: `(filter(A), complement(A, n))` is one-to-one, and without holes it takes every offset below `n`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let a = Layout::new(3, 2)?;
    /// let rest = a.complement(30)?;
    /// assert_eq!(rest.to_string(), "(2,5):(1,6)");
    /// let mut offsets: Vec<i64> = Layout::from_modes([a, rest])?.offsets().collect();
    /// offsets.sort();
    /// assert!(offsets.into_iter().eq(0..30));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn complement(&self, bound: i64) -> Result<Layout> {
        if bound < 0 {
            return Err(LayoutError::invalid("the bound of a complement", bound, "at least 0"));
        }
        Gaps::of(self)?.complement(bound)
    }
}
