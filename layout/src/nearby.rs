//! The search for a valid operand close to a refused one.

use core::fmt;

use crate::{Layout, Leaf};

/// How far each number is moved. Larger ones also try the powers of two around them.
const DISTANCE: i64 = 32;
/// Operands with more leaves get no suggestion, which bounds the time that printing an error takes.
const LEAVES: usize = 24;
/// How many points each trial may enumerate.
const BUDGET: i64 = 64;

/// The closest layout that `works` with `other` and differs from `operand` in one extent or one stride.
pub(crate) fn nearby(
    other: &Layout,
    operand: &Layout,
    works: impl Fn(&Layout, i64) -> bool,
) -> Option<Layout> {
    if other.leaves().len().max(operand.leaves().len()) > LEAVES {
        return None;
    }
    let moved = |value: i64, round: i64| {
        let below = 1_i64 << value.max(1).ilog2();
        if round <= DISTANCE {
            [value.checked_sub(round), value.checked_add(round)]
        } else {
            [Some(below >> (round - DISTANCE - 1)), below.checked_mul(1 << (round - DISTANCE))]
        }
    };
    (1..DISTANCE + 62).find_map(|round| {
        let leaves = operand.leaves().iter().enumerate().filter(|(_, leaf)| leaf.moves());
        let mut changes = leaves.flat_map(|(position, leaf)| {
            let extents = moved(leaf.extent, round).into_iter().flatten().map(|n| Leaf::new(n, leaf.stride));
            let strides = moved(leaf.stride, round).into_iter().flatten().map(|d| Leaf::new(leaf.extent, d));
            // A leaf that stands still always works, and helps nobody.
            extents
                .chain(strides)
                .filter(|new| new.extent > 1 && new.stride > 0)
                .map(move |new| (position, new))
        });
        changes.find_map(|(changed, new)| {
            let candidate =
                operand.map_leaves(|position, old| Ok(if position == changed { new } else { old }));
            candidate.ok().filter(|candidate| works(candidate, BUDGET))
        })
    })
}

pub(crate) fn write_suggestion(
    f: &mut fmt::Formatter<'_>,
    nearby: Option<Layout>,
    operand: &Layout,
) -> fmt::Result {
    nearby.map_or(Ok(()), |nearby| write!(f, "; {nearby} in place of {operand} would work"))
}
