//! The three-way predicate: the rule for one mode, and the vocabulary of composition errors.

use alloc::vec::Vec;
use core::fmt;

use super::Outer;
use crate::{Layout, Leaf};

/// Why one step of a fold is admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clause {
    /// (a) `rest_stride % curr_shape == 0`: the walk skips the mode.
    Skips,
    /// (b) `curr_shape % rest_stride == 0`: the walk divides the mode.
    Divides,
    /// (c) `(rest_shape - 1) * rest_stride < curr_shape`, safe truncation: the walk ends inside the mode.
    Truncates,
}

/// The first clause that admits a walk of `rest_shape` points, `rest_stride` apart, over a mode of extent
/// `curr_shape`. No clause admits a negative stride or an extent below 1.
///
/// The predicate alone neither proves nor refutes a composition; [`Layout::compose`] does.
///
/// ```
/// # use cosize_layout::{Clause, three_way};
/// assert_eq!(three_way(6, 8, 4), Some(Clause::Skips));
/// assert_eq!(three_way(6, 2, 4), Some(Clause::Divides));
/// assert_eq!(three_way(3, 3, 8), Some(Clause::Truncates));
/// assert_eq!(three_way(4, 3, 8), None);
/// ```
pub fn three_way(rest_shape: i64, rest_stride: i64, curr_shape: i64) -> Option<Clause> {
    if rest_shape < 1 || rest_stride < 0 || curr_shape < 1 {
        None
    } else if rest_stride % curr_shape == 0 {
        Some(Clause::Skips)
    } else if curr_shape % rest_stride == 0 {
        Some(Clause::Divides)
    } else if (rest_shape - 1).saturating_mul(rest_stride) < curr_shape {
        Some(Clause::Truncates)
    } else {
        None
    }
}

/// One leaf of the inner layout meeting one bounded leaf of the coalesced outer layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoldStep {
    /// Which leaf of the inner layout is being folded.
    pub leaf: usize,
    /// What is left of that leaf: `rest_shape:rest_stride`.
    pub rest: Leaf,
    /// The leaf of the coalesced outer layout. Its extent is `curr_shape`.
    pub over: Leaf,
    /// The clause that holds, if one does.
    pub clause: Option<Clause>,
    /// How many points of the walk lie in this mode.
    pub taken: i64,
}

impl FoldStep {
    /// Whether a clause holds and the extent taken divides what is left.
    pub fn is_admitted(&self) -> bool {
        self.clause.is_some() && self.rest.extent % self.taken == 0
    }
}

impl fmt::Display for FoldStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rest: Leaf { extent: left, stride }, over: Leaf { extent, .. }, taken, .. } = *self;
        let end = i128::from(left - 1) * i128::from(stride);
        write!(f, "{} over mode {}: ", self.rest, self.over)?;
        match self.clause {
            Some(Clause::Skips) => write!(f, "clause (a), stride {stride} skips extent {extent}"),
            Some(Clause::Divides) if self.is_admitted() => {
                write!(f, "clause (b), stride {stride} divides extent {extent} and takes {taken}")
            }
            Some(Clause::Divides) => write!(
                f,
                "stride {stride} divides extent {extent} (clause b), but the {taken} that it takes does not divide {left}"
            ),
            Some(Clause::Truncates) => {
                write!(f, "clause (c), the walk (to {end}) ends inside extent {extent}")
            }
            None if stride < 0 => write!(f, "no clause admits a negative stride"),
            None => write!(
                f,
                "stride {stride} and extent {extent} do not divide one another (clauses a and b), \
                 and the walk (to {end}) leaves that mode (clause c)"
            ),
        }
    }
}

impl Layout {
    /// The steps of folding each leaf of `inner` over `self`, with the [`three_way`] clause for each. A leaf's
    /// steps end when it is used up, reaches the unbounded last leaf, or is not admitted.
    ///
    /// ```
    /// # use cosize_layout::{Clause, Layout};
    /// let steps = Layout::new((4, 6, 8), (2, 3, 5))?.fold_steps(&Layout::new(6, 12)?);
    /// let clauses: Vec<_> = steps.iter().map(|step| step.clause).collect();
    /// assert_eq!(clauses, [Some(Clause::Skips), Some(Clause::Divides)]);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn fold_steps(&self, inner: &Layout) -> Vec<FoldStep> {
        let (outer, mut steps) = (Outer::new(self), Vec::new());
        for (leaf, mut rest) in inner.leaves().iter().copied().enumerate() {
            for &over in outer.bounded() {
                if rest.extent <= 1 {
                    break;
                }
                let clause = three_way(rest.extent, rest.stride, over.extent);
                let (taken, stride) = match clause {
                    Some(Clause::Skips) => (1, rest.stride / over.extent),
                    Some(Clause::Divides) => (rest.extent.min(over.extent / rest.stride), 1),
                    Some(Clause::Truncates) | None => (rest.extent, 1),
                };
                let step = FoldStep { leaf, rest, over, clause, taken };
                steps.push(step);
                if !step.is_admitted() {
                    break;
                }
                rest = Leaf::new(rest.extent / taken, stride);
            }
        }
        steps
    }
}
