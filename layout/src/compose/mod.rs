//! Exact composition. `docs/composition.md` proves what this module relies on.

mod decide;
mod predicate;
mod refusal;

use smallvec::SmallVec;

pub use predicate::{Clause, FoldStep, three_way};
pub use refusal::{CompositionError, Witness};

use crate::coalesce::{merged, push_merged};
use crate::evaluate::offset_of;
use crate::layout::{Builder, Leaves};
use crate::limits::MAX_ENUMERATION;
use crate::{Layout, LayoutError, Leaf, Result};

/// The left operand as a function on all indices from 0 up: coalesced, with its unbounded last leaf kept.
struct Outer {
    leaves: Leaves,
}

/// A leaf of the left operand that a carry can leave.
struct Bounded {
    leaf: Leaf,
    /// p: the index at which it ends.
    boundary: i64,
    /// `e mod p`, for the piece `t:e` that is being cut.
    residue: i64,
    /// The sum of `(t - 1) * (e mod p)` over the pieces so far. It is below the cosize of the right operand.
    reach: i64,
}

impl Outer {
    #[inline]
    fn new(layout: &Layout) -> Self {
        let (last, inner) = layout.leaves().split_last().unwrap_or((&Leaf::UNIT, &[]));
        let mut leaves = merged(inner.iter().copied().filter(|leaf| leaf.extent != 0));
        push_merged(&mut leaves, *last);
        Self { leaves }
    }

    /// The leaves that a carry can leave: all but the last.
    #[inline]
    fn bounded(&self) -> &[Leaf] {
        &self.leaves[..self.leaves.len() - 1]
    }

    /// The indices at which a bounded leaf ends: the prefix products of the extents.
    fn boundaries(&self) -> impl Iterator<Item = i64> {
        self.bounded().iter().scan(1, |product, leaf| {
            *product *= leaf.extent;
            Some(*product)
        })
    }

    /// A negative index has an offset only when there is one leaf.
    fn at(&self, index: i64) -> i128 {
        offset_of(&self.leaves, index)
    }

    /// The stride for a leaf whose stride never counts. It is the true one where that exists.
    fn idle_stride(&self, stride: i64) -> i64 {
        if stride < 0 && !self.bounded().is_empty() { 0 } else { self.at(stride).try_into().unwrap_or(0) }
    }

    /// Cuts each leaf of `inner` at its first carry and applies the no-carry rule. `None` decides nothing.
    #[inline]
    fn without_carries(&self, inner: &Layout) -> Option<Builder> {
        let (last, bounded) = self.leaves.split_last()?;
        let mut modes = SmallVec::<[Bounded; 8]>::new();
        for (&leaf, boundary) in bounded.iter().zip(self.boundaries()) {
            modes.push(Bounded { leaf, boundary, residue: 0, reach: 0 });
        }
        let modes = &mut *modes;

        let composed = inner.replace_leaves(|_, Leaf { mut extent, mut stride }, builder| {
            if extent == 1 {
                builder.leaf(Leaf::new(1, self.idle_stride(stride)));
                return Ok(());
            }
            if stride < 0 && !bounded.is_empty() {
                return Err(());
            }
            let mut pieces = Leaves::new();
            loop {
                let (mut taken, mut rest, mut offset) = (extent, stride, 0_i128);
                for Bounded { leaf, boundary, residue, .. } in &mut *modes {
                    let (above, digit) =
                        if rest < leaf.extent { (0, rest) } else { (rest / leaf.extent, rest % leaf.extent) };
                    offset += i128::from(digit) * i128::from(leaf.stride);
                    rest = above;
                    *residue = stride - rest * *boundary;
                    if (taken - 1) * *residue >= *boundary {
                        taken = (*boundary - 1) / *residue + 1;
                    }
                }
                offset += i128::from(rest) * i128::from(last.stride);
                for Bounded { boundary, residue, reach, .. } in &mut *modes {
                    *reach += (taken - 1) * *residue;
                    if *reach >= *boundary {
                        return Err(());
                    }
                }
                let piece = Leaf::new(taken, offset.try_into().map_err(drop)?);
                if taken == extent && pieces.is_empty() {
                    builder.leaf(piece);
                    return Ok(());
                }
                push_merged(&mut pieces, piece);
                if taken == extent {
                    builder.flat(&pieces);
                    return Ok(());
                }
                if extent % taken != 0 {
                    return Err(());
                }
                (extent, stride) = (extent / taken, stride * taken);
            }
        });
        composed.ok()
    }
}

impl Layout {
    /// `self` after `inner`: the layout that refines the shape of `inner` and maps `i` to `self(inner(i))`.
    ///
    /// The answer is exact. An error is a proof that there is no such layout ([`LayoutError::Composition`]), or
    /// an overflow, or [`LayoutError::Undecided`] when a decision would take more than [`MAX_ENUMERATION`] points.
    /// `inner` may have negative strides only if `self` coalesces to one leaf, since it has no negative indices
    /// otherwise.
    ///
    /// Law: `compose(A, B)(i) = A(B(i))` for `i < size(B)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let a = Layout::new((6, 2), (8, 2))?;
    /// let b = Layout::new((4, 3), (3, 1))?;
    /// let c = a.compose(&b)?;
    /// assert_eq!(c.to_string(), "((2,2),3):((24,2),8)");
    /// for i in 0..b.size() {
    ///     assert_eq!(c.at(i)?, a.at(b.at(i)?)?);
    /// }
    ///
    /// // The offsets would be 0, 6, 7, 8, 9, 15, which no layout has.
    /// assert!(Layout::new((4, 6, 8), (2, 3, 5))?.compose(&Layout::new(6, 3)?).is_err());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn compose(&self, inner: &Layout) -> Result<Layout> {
        self.compose_within(inner, MAX_ENUMERATION)
    }

    /// [`Layout::compose`], enumerating at most `budget` points.
    #[inline]
    pub(crate) fn compose_within(&self, inner: &Layout, budget: i64) -> Result<Layout> {
        let outer = Outer::new(self);
        if inner.size() == 0 {
            return inner.map_leaves(|_, leaf| Ok(Leaf::new(leaf.extent, outer.idle_stride(leaf.stride))));
        }
        if self.size() == 0 {
            return Err(self.out_of_range(0));
        }
        match outer.without_carries(inner) {
            Some(builder) => builder.finish(),
            None => decide::decide(self, &outer, inner, budget),
        }
    }

    /// Whether the no-carry rule alone admits `self` after `inner`, so that nothing is enumerated.
    pub fn composes_without_carry(&self, inner: &Layout) -> bool {
        inner.size() == 0 || (self.size() != 0 && Outer::new(self).without_carries(inner).is_some())
    }
}

fn overflow(outer: &Layout, inner: &Layout) -> LayoutError {
    LayoutError::overflow(format_args!("an offset of {outer} after {inner}"))
}
