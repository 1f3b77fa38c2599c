//! Support for the tests.

mod devices;
mod dispatch;
mod number;

pub use devices::{adapter, executors, open, portable};
pub use number::{Convert, Value};
