//! What can be worked out from a kernel alone.

mod accesses;
mod affine;
mod dependencies;

pub use accesses::{Use, UseKind};
pub use affine::{Polynomial, Reading, Term};
pub use dependencies::{Dependencies, LoopSet};
