//! What a call that is planned for a range of sizes must remember of them.

use super::Call;
use crate::arena::Id;
use crate::tile::{Axis, Op, Value};

/// The extent of a *rounded* axis is the most that it can be. What divides that and is a power of two divides the true
/// extent too. Two of a launch's own axes that have one extent are always equal.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rounding {
    /// The launch's own.
    pub axes: Vec<Id<Axis>>,
    /// Each axis that counts the chunks of a rounded one, with that one and the chunks' length.
    pub chunks: Vec<(Id<Axis>, Id<Axis>, u64)>,
    /// Whether the kernel has been rewritten in a way that holds only for the extents as they stand.
    pub is_relied_on: bool,
}

impl Call {
    pub(crate) fn is_rounded(&self, axis: Id<Axis>) -> bool {
        self.rounding
            .as_ref()
            .is_some_and(|own| own.axes.contains(&axis) || own.chunks.iter().any(|own| own.0 == axis))
    }

    /// What its powers of two are known to divide: the extent of `axis`, unless that counts the chunks of a rounded one.
    pub(crate) fn divisible_length(&self, axis: Id<Axis>) -> u64 {
        let counts = self.rounding.iter().flat_map(|own| &own.chunks).any(|own| own.0 == axis);
        if counts { 1 } else { self.length(axis) }
    }

    /// Whether any of `values` is computed from the extent of a rounded axis.
    pub(crate) fn holds_rounded_extent(&self, values: impl IntoIterator<Item = Id<Value>>) -> bool {
        let is_rounded =
            |value| matches!(self.kernel.values[value].op, Op::Extent(axis) if self.is_rounded(axis));
        self.rounding.is_some() && self.kernel.closure(values).into_iter().any(is_rounded)
    }

    /// Whether `value`, which [stays on](Self::stays_on) `axis`, might leave it at another size.
    pub(crate) fn needs_extents_to_stay(&self, value: Id<Value>, axis: Id<Axis>) -> bool {
        let own = self.kernel.cast_coordinate(value).map(|over| self.kernel.loops[over].axis);
        let is_given = |axis| self.rounding.as_ref().is_some_and(|rounding| rounding.axes.contains(&axis));
        let is_twin =
            own.is_some_and(|own| is_given(own) && is_given(axis) && self.length(own) == self.length(axis));
        !is_twin && (self.is_rounded(axis) || self.holds_rounded_extent([value]))
    }

    /// Says that a rewrite has taken a rounded extent for the true one, if it `has`.
    pub(crate) fn rely_on_extents(&mut self, has: bool) {
        self.rounding.iter_mut().for_each(|rounding| rounding.is_relied_on |= has);
    }
}
