//! The Rust types that a tensor can hold.

use std::borrow::Cow;
use std::fmt::{Debug, Display};

use cosize_codegen::dtype::Dtype;
use half::{bf16, f16};

use crate::nibble::{self, i4, i4x2, u4, u4x2};

pub(crate) mod sealed {
    use cosize_codegen::dtype::Dtype;

    pub trait Scalar: bytemuck::NoUninit {}

    pub trait Bytes: Sized {
        /// A type of the same size for which any bytes are valid.
        type Stored: bytemuck::Pod + Send;
        /// What it is copied as.
        const UNIT: Dtype;

        /// As they lie on the host, where a 4-bit integer has a byte to itself.
        fn bytes(items: &[Self]) -> &[u8];
        fn from_stored(stored: Vec<Self::Stored>) -> Vec<Self>;
    }
}

/// What a tensor can hold: an [`Element`], a `#[device] #[repr(C)]` struct that is `bytemuck::Pod`, or an array of either.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "a struct needs `#[device]`, `#[repr(C)]` and `#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]`"
)]
pub trait Item: sealed::Bytes + Copy + Send + Sync + 'static {}

/// Any bytes are one.
pub trait Plain: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Plain for T {}

/// `#[device]` gives it to a struct whose fields lie in order.
pub trait Struct: Plain {}

#[diagnostic::do_not_recommend]
impl<T: Struct> Item for T {}

impl<T: Struct> sealed::Bytes for T {
    type Stored = Self;
    const UNIT: Dtype = [Dtype::U32, Dtype::U8, Dtype::U16, Dtype::U8][size_of::<T>() % 4];

    fn bytes(items: &[Self]) -> &[u8] {
        bytemuck::cast_slice(items)
    }

    fn from_stored(stored: Vec<Self>) -> Vec<Self> {
        stored
    }
}

impl<T: Item, const N: usize> Item for [T; N] {}

impl<T: Item, const N: usize> sealed::Bytes for [T; N] {
    type Stored = [T::Stored; N];
    const UNIT: Dtype = T::UNIT;

    fn bytes(items: &[Self]) -> &[u8] {
        T::bytes(items.as_flattened())
    }

    fn from_stored(stored: Vec<Self::Stored>) -> Vec<Self> {
        T::from_stored(stored.into_flattened()).as_chunks().0.to_vec()
    }
}

/// An [`Item`]'s type as a value: `units` of `dtype`.
#[derive(Clone, Copy)]
pub(crate) struct ItemType {
    pub dtype: Dtype,
    pub units: usize,
}

impl ItemType {
    pub fn of<T: Item>() -> Self {
        const { assert!(size_of::<T>() > 0, "a tensor cannot hold items of no size") };
        Self { dtype: T::UNIT, units: size_of::<T>() / T::UNIT.size() as usize }
    }

    pub fn bits(self) -> u64 {
        self.units as u64 * u64::from(self.dtype.bits())
    }

    /// Its size, for a message.
    pub fn bytes(self) -> f64 {
        self.bits() as f64 / 8.0
    }
}

/// The bytes of `items`, as a tensor holds them.
pub(crate) fn packed<T: Item>(items: &[T]) -> Cow<'_, [u8]> {
    if T::UNIT.bits() == 4 { nibble::pack(T::bytes(items)).into() } else { T::bytes(items).into() }
}

impl From<Dtype> for ItemType {
    fn from(dtype: Dtype) -> Self {
        Self { dtype, units: 1 }
    }
}

/// A scalar: `bool`, the integers of 4 to 64 bits, [`struct@f16`], [`bf16`], `f32` or `f64`.
pub trait Element: sealed::Scalar + Item + Default + PartialOrd + Debug + Display {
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

/// An integer of 4 to 64 bits.
pub trait Integer: Number + Bits {}

/// An integer or `bool`.
pub trait Bits: Element {}

/// A type that indices can have: `i32`, `u32` or `i64`.
pub trait IndexElement: Integer + Into<i64> {}

macro_rules! numbers {
    ($($ty:ty: $dtype:ident, $acc:ty, $($kind:ident)+;)+) => {$(
        impl sealed::Scalar for $ty {}
        impl Item for $ty {}
        impl sealed::Bytes for $ty {
            type Stored = Self;
            const UNIT: Dtype = Dtype::$dtype;

            fn bytes(items: &[Self]) -> &[u8] {
                bytemuck::cast_slice(items)
            }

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

macro_rules! nibbles {
    ($($ty:ident: $dtype:ident, $acc:ty, $pair:ty;)+) => {$(
        impl sealed::Scalar for $ty {}
        impl Item for $ty {}
        impl sealed::Bytes for $ty {
            type Stored = u8;
            const UNIT: Dtype = Dtype::$dtype;

            fn bytes(items: &[Self]) -> &[u8] {
                bytemuck::cast_slice(items)
            }

            fn from_stored(stored: Vec<u8>) -> Vec<Self> {
                stored.into_iter().map(Self::from_low_bits).collect()
            }
        }
        impl Element for $ty {
            const DTYPE: Dtype = Dtype::$dtype;
            type Acc = $acc;
        }
        impl Number for $ty {}
        impl Integer for $ty {}
        impl Bits for $ty {}
        impl Struct for $pair {}
    )+};
}

nibbles! {
    u4: U4, u32, u4x2;
    i4: I4, i32, i4x2;
}

impl sealed::Scalar for bool {}

impl Item for bool {}

impl sealed::Bytes for bool {
    type Stored = u8;
    const UNIT: Dtype = Dtype::Bool;

    fn bytes(items: &[Self]) -> &[u8] {
        bytemuck::cast_slice(items)
    }

    fn from_stored(stored: Vec<u8>) -> Vec<Self> {
        stored.into_iter().map(|byte| byte != 0).collect()
    }
}

impl Element for bool {
    const DTYPE: Dtype = Dtype::Bool;
    type Acc = bool;
}

impl Bits for bool {}
