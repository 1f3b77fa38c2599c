//! Gather, scatter and reduce kernels for wgpu, written in layouts.
//!
//! A [`Layout`] maps coordinates to offsets. [`mod@layout`] has their algebra, which [`layout!`] runs at build time.
#![cfg_attr(
    feature = "gpu",
    doc = "\nA [`Gpu`] runs [`ops`] and your own [`kernel`]s on [`Tensor`]s, which see shared memory through a layout."
)]
#![cfg_attr(not(feature = "gpu"), no_std)]

extern crate self as cosize;

#[doc(inline)]
pub use cosize_layout as layout;
pub use cosize_layout::Layout;
#[doc(hidden)]
pub use cosize_macros::__resume;
pub use cosize_macros::{layout, layouts};

cfg_if::cfg_if! {
    if #[cfg(feature = "gpu")] {
        // Floors, from the ground up. Each uses only those before it.
        mod error;
        mod nibble;
        mod element;
        mod device;
        mod faults;
        mod storage;
        mod gpu;
        mod tensor;
        mod index;
        mod launch;
        mod capture;
        pub mod ops;
        mod read;
        mod write;
        pub mod random;

        pub use capture::{Capture, Export, Profile, Recorded, Timing};
        pub use cosize_codegen::call::CallError;
        pub use cosize_codegen::dtype::Dtype;
        pub use cosize_codegen::tile::OutOfRange;
        pub use cosize_codegen::plan::PlanError;
        pub use cosize_codegen::execute::simulate::{Hazard, HazardKind};
        pub use cosize_macros::{device, kernel, monoid};
        pub use element::{Bits, Element, Float, IndexElement, Integer, Item, Number};
        pub use error::{Error, Result};
        pub use gpu::{Gpu, Options};
        pub use half::{bf16, f16};
        pub use index::{Distinct, Groups, Indices, Segments};
        #[cfg(feature = "ndarray")]
        pub use ndarray;
        pub use nibble::{i4, i4x2, u4, u4x2};
        pub use tensor::{Axis, Tensor};
        pub use wgpu;

        /// What the macros expand to, and what tests of plans need. It is not part of the API.
        #[doc(hidden)]
        pub mod __private {
            pub use crate::capture::{placeholder, plans, simulate_by_class};
            pub use crate::element::{Plain, Struct};
            pub use crate::launch::{Arg, Definition, Parameter, scalars};
        }

        /// Locks a mutex. No panic can leave what ours guard half changed, so poison is ignored.
        fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
            mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
        }
    }
}
