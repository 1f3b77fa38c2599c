//! How much work a call is, which decides whether it can afford a shader that serves other sizes too.

use super::MINOR_SHARE;
use super::share::shares;
use crate::arena::Id;
use crate::call::Call;
use crate::tile::{Param, Role};

/// The accesses of a plain step.
const ACCESSES: u64 = 8;
/// The most turns that a sequential loop is taken to have. The length of many is only a bound.
const TURNS: u64 = 256;
/// How much more a store costs if it shares its word with another thread's.
const SPLIT_WORD: u64 = 8;

impl Call {
    /// In plain steps.
    pub(crate) fn work(&self) -> u64 {
        let weight = self.weight() * self.store_weight();
        shares(self).iter().fold(weight, |work, share| work.saturating_mul(share.length))
    }

    /// The plain steps that one of its own is worth, wherever its views lie.
    pub(crate) fn weight(&self) -> u64 {
        let turns = self.kernel.iterations().into_iter().map(|own| self.typical_length(&own.span));
        turns.max().unwrap_or(1).clamp(1, TURNS) * (self.kernel.uses().len() as u64).div_ceil(ACCESSES).max(1)
    }

    /// What multiplies that where they do lie.
    pub(crate) fn store_weight(&self) -> u64 {
        let splits_words = |(id, param): (_, &Param)| {
            param.role.is_writable()
                && self.kernel.stored(id).bits() < 32
                && !self.lies_on_vectors(id)
                && !self.is_minor(id)
        };
        if self.kernel.params.iter().any(splits_words) { SPLIT_WORD } else { 1 }
    }

    /// Whether a tensor has few elements beside the largest.
    pub(super) fn is_minor(&self, param: Id<Param>) -> bool {
        let size = |param| self.operand(param).view.layout.size() as u64;
        self.tensors_in_use().into_iter().any(|other| size(other) / MINOR_SHARE > size(param))
    }

    pub(crate) fn is_minor_output(&self, param: Id<Param>) -> bool {
        self.kernel.params[param].role == Role::Out && self.is_minor(param)
    }
}
