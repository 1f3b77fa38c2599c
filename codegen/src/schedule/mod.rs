//! Which thread holds which element: what a thread-value layout means, and how one is chosen.

pub(crate) mod auto;
mod distribution;
mod footprint;
mod interior;
mod survey;
mod tuning;

pub(crate) use distribution::{Digit, Spread};
pub use distribution::{Distribution, MAX_THREADS, MAX_VALUES, ScheduleError};
pub(crate) use footprint::{VECTOR_BYTES, unit_mode};
pub(crate) use interior::Interior;
pub use tuning::Tuning;
