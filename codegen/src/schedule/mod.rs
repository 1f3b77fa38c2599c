//! Which thread holds which element: what a thread-value layout means, and how one is chosen.

pub(crate) mod auto;
mod copy;
mod distribution;
mod footprint;
mod interior;
mod matrices;
mod ranges;
mod registers;
mod shared;
mod survey;
mod tuning;

pub(crate) use copy::{Packing, Staging};
pub(crate) use distribution::{Digit, Spread, thread_leaves};
pub use distribution::{Distribution, MAX_THREADS, MAX_UNROLLED, MAX_VALUES, ScheduleError};
pub(crate) use footprint::{ModeLeaves, VECTOR_BYTES, unit_mode};
pub(crate) use interior::Interior;
pub(crate) use matrices::{MatrixOperand, MatrixProduct};
pub(crate) use registers::{Excess, excess};
pub(crate) use shared::Shared;
pub(crate) use survey::MANY_ROWS;
pub use tuning::Tuning;
