//! A proved refusal, and how it is put into words.

use core::fmt;

use super::{FoldStep, Outer};
use crate::Layout;
use crate::nearby::{nearby, write_suggestion};

/// How many offsets of an uneven leaf a message lists.
const OFFSETS_SHOWN: i64 = 12;

/// The evidence that a composition is no layout. Each `index` is an index of the inner layout, and each `leaf`
/// a position in its [`Layout::leaves`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Witness {
    /// Along one leaf the offsets take equal steps for `run` points and then break, so a layout would need a
    /// mode of that extent. But `run` does not divide what is left of the leaf.
    Uneven {
        /// The leaf at fault.
        leaf: usize,
        /// Where the steps break.
        index: i64,
        /// The number of evenly spaced points.
        run: i64,
        /// What is left of the leaf's extent.
        extent: i64,
    },
    /// The modes each have a layout, but together they carry from one outer mode into the next.
    Carry {
        /// Where the only candidate is wrong.
        index: i64,
        /// The composed offset there.
        actual: i128,
        /// The sum of the modes' offsets there, which is what a layout would give.
        sum: i128,
    },
    /// The inner layout gives a negative index, at which the outer one has no offset.
    Negative {
        /// The leaf with the negative stride.
        leaf: usize,
        /// Where the inner layout is negative.
        index: i64,
    },
}

impl Witness {
    /// The index of the inner layout at which the composition goes wrong.
    pub fn index(&self) -> i64 {
        match *self {
            Self::Uneven { index, .. } | Self::Carry { index, .. } | Self::Negative { index, .. } => index,
        }
    }
}

/// The proof that no layout is `outer` after `inner`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompositionError {
    /// The left operand.
    pub outer: Layout,
    /// The right operand.
    pub inner: Layout,
    /// Where it goes wrong.
    pub witness: Witness,
}

impl CompositionError {
    /// The step that the three-way predicate does not admit. There is none when each mode passes on its own.
    pub fn failed_step(&self) -> Option<FoldStep> {
        let at_fault = |step: &FoldStep| match self.witness {
            Witness::Uneven { leaf, .. } | Witness::Negative { leaf, .. } => step.leaf == leaf,
            Witness::Carry { .. } => true,
        };
        self.outer.fold_steps(&self.inner).into_iter().find(|step| at_fault(step) && !step.is_admitted())
    }

    /// A right operand that works and differs from this one in a single number.
    pub fn nearby(&self) -> Option<Layout> {
        nearby(&self.outer, &self.inner, |inner, budget| self.outer.compose_within(inner, budget).is_ok())
    }

    /// The message without the suggestion.
    pub(crate) fn write_reason(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outer = Outer::new(&self.outer);
        write!(f, "no layout is {} after {}: ", self.outer, self.inner)?;
        if let Some(step) = self.failed_step() {
            write!(f, "{step}; ")?;
        }
        // The fields are public, so the witness may no longer belong to the operands.
        let Ok(position) = self.inner.at(self.witness.index()) else { return Ok(()) };
        match self.witness {
            Witness::Uneven { leaf, index, run, extent } => {
                let Some(walk) = self.inner.leaves().get(leaf) else { return Ok(()) };
                write!(f, "the offsets along {walk} would be 0")?;
                for point in 1..walk.extent.min(OFFSETS_SHOWN) {
                    write!(f, ", {}", outer.at(point * walk.stride))?;
                }
                let more = if walk.extent > OFFSETS_SHOWN { ", ..." } else { "" };
                write!(
                    f,
                    "{more}; the break at index {index} (offset {}) needs a mode of extent {run}, \
                     which does not divide the {extent} left",
                    outer.at(position)
                )
            }
            Witness::Carry { index, actual, sum } => {
                let carried = outer.bounded().iter().zip(outer.boundaries()).find(|&(_, p)| self.carries(p));
                match carried {
                    Some((mode, _)) => {
                        write!(f, "the modes add up to a carry out of mode {mode} (no-carry rule): ")?
                    }
                    None => write!(f, "a mode carries (no-carry rule): ")?,
                }
                write!(f, "at index {index} the offset is {actual}, but a layout would give {sum}")
            }
            Witness::Negative { index, .. } => {
                write!(
                    f,
                    "index {index} maps to {position}, and only a single mode has offsets below index 0"
                )
            }
        }
    }

    /// Whether the leaves of the inner layout, added up at the witness, carry across `boundary`.
    fn carries(&self, boundary: i64) -> bool {
        let Ok(coord) = self.inner.coord_of(self.witness.index()) else { return false };
        let terms = coord.values().into_iter().zip(self.inner.leaves());
        terms.map(|(digit, leaf)| digit * leaf.stride % boundary).sum::<i64>() >= boundary
    }
}

impl fmt::Display for CompositionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_reason(f)?;
        write_suggestion(f, self.nearby(), &self.inner)
    }
}

impl core::error::Error for CompositionError {}
