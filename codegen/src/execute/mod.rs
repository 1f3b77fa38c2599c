//! Running kernels on the CPU.

pub mod reference;
pub mod simulate;
