//! The Rust types that a tensor can hold.

use std::fmt::{Debug, Display};

use cosize_codegen::dtype::Dtype;
use half::{bf16, f16};

pub(crate) mod sealed {
    pub trait Sealed: bytemuck::NoUninit {
        /// A type of the same size for which any bytes are valid.
        type Stored: bytemuck::Pod + Send;

        fn from_stored(stored: Vec<Self::Stored>) -> Vec<Self>;
    }
}

/// A type that a tensor can hold: `bool`, the integers of 8 to 64 bits, [`struct@f16`], [`bf16`], `f32` or `f64`.
pub trait Element: sealed::Sealed + Default + PartialOrd + Debug + Display + Send + Sync {
    /// The type as a value.
    const DTYPE: Dtype;
    /// The type that sums and products are kept in: at least 32 bits wide, except for `bool`.
    type Acc: Element;
}

/// Any element but `bool`.
#[diagnostic::on_unimplemented(
    note = "a kernel that casts a sum to a number takes no `bool`; to count, cast each item, as in `reduce(sum, N, |n| x[n] as u32)`"
)]
pub trait Number: Element {}

/// [`struct@f16`], [`bf16`], `f32` or `f64`.
pub trait Float: Number {}

/// An integer of 8 to 64 bits.
pub trait Integer: Number + Bits {}

/// An integer or `bool`.
pub trait Bits: Element {}

/// A type that indices can have: `i32`, `u32` or `i64`.
pub trait IndexElement: Integer + Into<i64> {}

macro_rules! numbers {
    ($($ty:ty: $dtype:ident, $acc:ty, $($kind:ident)+;)+) => {$(
        impl sealed::Sealed for $ty {
            type Stored = Self;

            fn from_stored(stored: Vec<Self>) -> Vec<Self> {
                stored
            }
        }
        impl Element for $ty {
            const DTYPE: Dtype = Dtype::$dtype;
            type Acc = $acc;
        }
        impl Number for $ty {}
        $(impl $kind for $ty {})+
    )+};
}

numbers! {
    u8: U8, u32, Integer Bits;
    i8: I8, i32, Integer Bits;
    u16: U16, u32, Integer Bits;
    i16: I16, i32, Integer Bits;
    u32: U32, u32, Integer Bits IndexElement;
    i32: I32, i32, Integer Bits IndexElement;
    u64: U64, u64, Integer Bits;
    i64: I64, i64, Integer Bits IndexElement;
    f16: F16, f32, Float;
    bf16: Bf16, f32, Float;
    f32: F32, f32, Float;
    f64: F64, f64, Float;
}

impl sealed::Sealed for bool {
    type Stored = u8;

    fn from_stored(stored: Vec<u8>) -> Vec<Self> {
        stored.into_iter().map(|byte| byte != 0).collect()
    }
}

impl Element for bool {
    const DTYPE: Dtype = Dtype::Bool;
    type Acc = bool;
}

impl Bits for bool {}
