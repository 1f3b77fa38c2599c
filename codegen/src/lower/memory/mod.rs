//! Reading and writing tensors.

pub mod address;
mod atomic;
pub mod global;
mod layout;
mod narrow;
pub mod report;
pub mod restage;
