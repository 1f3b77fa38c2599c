//! Gather, scatter and reduce kernels for wgpu, written in layouts.
//!
//! A [`Gpu`] runs kernels on [`Tensor`]s, which are views of shared memory through a [`Layout`].

extern crate self as cosize;

mod capture;
mod device;
mod element;
mod error;
mod faults;
mod gpu;
mod index;
mod launch;
pub mod ops;
mod options;
mod storage;
mod tensor;
mod tune;

pub use capture::{Recorded, Timing};
pub use cosize_codegen::call::CallError;
pub use cosize_codegen::dtype::Dtype;
pub use cosize_codegen::ir::OutOfRange;
pub use cosize_codegen::plan::PlanError;
pub use cosize_codegen::simulate::{Hazard, HazardKind};
#[doc(inline)]
pub use cosize_layout as layout;
pub use cosize_layout::Layout;
#[doc(hidden)]
pub use cosize_macros::__resume;
pub use cosize_macros::{device, kernel, layout, layouts, monoid};
pub use element::{Bits, Element, Float, IndexElement, Integer, Number};
pub use error::{Error, Result};
pub use gpu::Gpu;
pub use half::{bf16, f16};
pub use index::{Distinct, Groups, Indices, Segments};
pub use options::Options;
pub use tensor::Tensor;
pub use wgpu;

/// What the macros expand to. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::launch::{Arg, Definition};
}

/// Locks a mutex. No panic can leave what ours guard half changed, so poison is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
