//! Support for the tests.

pub mod device_items;
mod devices;
mod dispatch;
pub mod named_layouts;
mod number;
mod tensors;

pub use devices::{adapter, executors, open, portable};
pub use number::{Convert, Value};
pub use tensors::{refused, tabulate, vector};

#[cfg(doctest)]
#[doc = include_str!("../../docs/ops.md")]
mod ops_reference {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/language.md")]
mod language_reference {}
