//! Support for the tests.

mod devices;
mod dispatch;
pub mod named_layouts;
mod number;

pub use devices::{adapter, executors, open, portable};
pub use number::{Convert, Value};
