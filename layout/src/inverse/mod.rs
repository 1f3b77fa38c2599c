//! Right and left inverses, and the vector that two layouts have in common.

mod search;
mod swizzled;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::coalesce::merged;
use crate::evaluate::offset_of;
use crate::layout::flat_part;
use crate::limits::MAX_ENUMERATION;
use crate::{Layout, LayoutError, Leaf, OneToOne, Result};

/// The coalesced leaves that move, by stride, each with what one step adds to the index.
fn by_stride(layout: &Layout) -> Vec<(Leaf, i64)> {
    let mut index_step = 1;
    let mut leaves = Vec::new();
    for &leaf in layout.coalesce().leaves().iter().filter(|leaf| leaf.extent > 1) {
        if leaf.stride != 0 {
            leaves.push((leaf, index_step));
        }
        index_step *= leaf.extent;
    }
    leaves.sort_by_key(|(leaf, _)| leaf.stride);
    leaves
}

impl Layout {
    /// A layout of the indices at which `self` takes the offsets 0, 1, 2 and so on, as far as whole steps of its
    /// leaves go. An empty layout gives `0:0`.
    ///
    /// Law: `A(R(i)) = i` for `i < size(R)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let a = Layout::new((3, 7, 5), (5, 15, 1))?;
    /// let inverse = a.right_inverse();
    /// assert_eq!(inverse.to_string(), "(5,21):(21,1)");
    /// assert!(a.compose(&inverse)?.offsets().eq(0..105));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn right_inverse(&self) -> Layout {
        if self.size() == 0 {
            return self.coalesce();
        }
        // For each leaf that can be reached from stride 1: the chain of cut leaves below it.
        let mut reached: Vec<(Leaf, i64, Vec<Leaf>)> = Vec::new();
        for (leaf, index_step) in by_stride(self).into_iter().filter(|(leaf, _)| leaf.stride > 0) {
            let extend = |(below, step, chain): &(Leaf, i64, Vec<Leaf>)| {
                let taken = leaf.stride / below.stride;
                (leaf.stride % below.stride == 0 && taken <= below.extent)
                    .then(|| [chain.as_slice(), &[Leaf::new(taken, *step)]].concat())
            };
            let chain =
                if leaf.stride == 1 { Some(Vec::new()) } else { reached.iter().rev().find_map(extend) };
            reached.extend(chain.map(|chain| (leaf, index_step, chain)));
        }
        match reached.into_iter().max_by_key(|(leaf, ..)| leaf.extent * leaf.stride) {
            Some((leaf, step, chain)) => {
                flat_part(&merged(chain.into_iter().chain([Leaf::new(leaf.extent, step)])))
            }
            None => flat_part(&[]),
        }
    }

    /// A layout that maps each offset of `self` to an index that has it. It reads the offset as digits, one for each
    /// leaf. Where the strides do not allow that, a one-to-one layout gets a search of all shapes, and the error says
    /// that no layout would do, or that this is undecided: past [`MAX_ENUMERATION`] steps, or past `i64`.
    ///
    /// Law: `A(L(A(i))) = A(i)` and `L(A(i)) < size(A)`. If `A` is one-to-one, `L(A(i)) = i`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let a = Layout::new((3, 7), (1, 5))?;
    /// let inverse = a.left_inverse()?;
    /// assert_eq!(inverse.to_string(), "(5,7):(1,3)");
    /// assert!(inverse.compose(&a)?.offsets().eq(0..21));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn left_inverse(&self) -> Result<Layout> {
        if self.size() == 0 {
            return Ok(self.coalesce());
        }
        let refuse = |reason| LayoutError::NoLeftInverse { layout: self.clone().into(), reason };
        let leaves = by_stride(self);
        if let Some((leaf, _)) = leaves.first().filter(|(leaf, _)| leaf.stride < 0) {
            return Err(refuse(format!("mode {leaf} has negative offsets, and no index is negative")));
        }
        let (mut digits, mut place, mut below) = (Vec::new(), 1, (Leaf::UNIT, 0));
        let mut doubt: Option<String> = None;
        for &(leaf, index_step) in &leaves {
            let radix = leaf.stride / place;
            if radix < below.0.extent {
                doubt.get_or_insert_with(|| format!("mode {leaf} starts inside mode {}", below.0));
            } else if leaf.stride % place != 0 {
                doubt.get_or_insert_with(|| {
                    format!("the stride of mode {leaf} is no multiple of that of {}", below.0)
                });
            }
            digits.push(Leaf::new(radix, below.1));
            (place, below) = (place * radix, (leaf, index_step));
        }
        digits.push(Leaf::new(below.0.extent, below.1));
        let inverse = Layout::from_leaves(digits)?.coalesce();
        match doubt {
            Some(reason) if !self.is_undone_by(&inverse, &leaves)? => {
                self.search_left_inverse().map_err(|verdict| refuse(reason + verdict))
            }
            _ => Ok(inverse),
        }
    }

    /// A left inverse of any shape, or the end of the sentence that says why there is none.
    fn search_left_inverse(&self) -> Result<Layout, &'static str> {
        let found = match self.one_to_one() {
            // An offset then has a choice of indices, and a search for one choice would prove nothing.
            OneToOne::Collision { .. } => return Err(""),
            OneToOne::Proved if self.size() <= MAX_ENUMERATION => {
                let mut points: Vec<(i64, i64)> = self.offsets().zip(0..).collect();
                points.sort_unstable();
                search::through(&points)
            }
            _ => Err(search::GaveUp),
        };
        found
            .map_err(|search::GaveUp| "; other shapes are undecided, since the search is past its limit")?
            .ok_or(", and no layout of another shape would do")
    }

    /// Checks the law of the left inverse: by composition where that shows it, and otherwise point by point.
    fn is_undone_by(&self, inverse: &Layout, leaves: &[(Leaf, i64)]) -> Result<bool> {
        let offsets = Layout::from_leaves(leaves.iter().map(|&(leaf, _)| leaf))?;
        let indices = Layout::from_leaves(leaves.iter().map(|&(leaf, step)| Leaf::new(leaf.extent, step)))?;
        let undoes = |offset| {
            let index = offset_of(inverse.leaves(), offset);
            index < self.size().into() && offset_of(self.leaves(), index as i64) == offset.into()
        };
        Ok(inverse.compose(&offsets).is_ok_and(|back| back.coalesce() == indices.coalesce())
            || (offsets.size() <= MAX_ENUMERATION && offsets.offsets().all(undoes)))
    }

    /// How many elements can move as one vector between two layouts: CuTe's `max_common_vector`.
    ///
    /// Law: each offset below the result is at the same index in both.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (padded, packed) = (Layout::new((5, 6), (9, 1))?, Layout::row_major(&[5, 6])?);
    /// assert_eq!(padded.max_common_vector(&packed), 6);
    /// assert_eq!(packed.max_common_vector(&packed), 30);
    /// assert_eq!(packed.max_common_vector(&Layout::column_major(&[5, 6])?), 1);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn max_common_vector(&self, other: &Layout) -> i64 {
        let mut common = self.size().min(other.size()).min(1);
        for (ours, theirs) in self.right_inverse().leaves().iter().zip(other.right_inverse().leaves()) {
            if ours.stride == theirs.stride {
                common *= ours.extent.min(theirs.extent);
            }
            if ours != theirs {
                break;
            }
        }
        common
    }
}
