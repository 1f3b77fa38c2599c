//! Support for the tests.

mod devices;

pub use devices::{adapter, executors, open, portable};
