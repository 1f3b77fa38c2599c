//! Reading and writing tensors.

pub mod address;
mod atomic;
mod copy;
pub mod global;
pub mod layout;
mod narrow;
pub mod private;
pub mod report;
pub mod shared;
