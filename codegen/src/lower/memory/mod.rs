//! Reading and writing tensors.

pub mod address;
mod atomic;
pub mod copy;
pub mod global;
pub mod layout;
mod narrow;
pub mod prefetch;
pub mod private;
pub mod report;
pub mod shared;
