//! What can be worked out from a kernel alone.

mod accesses;
mod affine;
mod collisions;
mod conditions;
mod dependencies;
mod numbering;
mod places;
mod ranks;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
mod uniform;

pub use accesses::{Use, UseKind};
pub use affine::{Polynomial, Reading, Term};
pub use collisions::{Collision, Prover, Unproved, Verdict};
pub(crate) use conditions::{InRange, Relevance, conjuncts};
pub use dependencies::{Dependencies, LoopSet};
pub(crate) use numbering::Numbering;
pub use places::{Place, Places};
pub use uniform::{Given, NoValue};
