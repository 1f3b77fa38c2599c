//! Support for the tests.

pub mod device_items;
mod devices;
mod dispatch;
mod manual;
pub mod named_layouts;
mod number;
mod submissions;
mod tensors;
mod views;

pub use devices::{adapter, allocated, everywhere, executors, open, own_device, portable};
pub use number::{Convert, Value};
pub use submissions::{buffer, doom_batch, encoder, submit, submit_refused};
pub use tensors::{refused, tabulate, vector};
pub use views::RandomView;
