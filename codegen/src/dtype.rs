//! The element types.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An element type, stored as `bytemuck` and `half` lay it out. A bool is one byte, and 4-bit integers lie two
/// to a byte, the first in the low half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Dtype {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    Bf16,
    F32,
    F64,
    U4,
    I4,
}

impl Dtype {
    /// Every type. Its length will change, so it is no part of `cosize`'s API.
    #[doc(hidden)]
    pub const ALL: [Self; 15] = {
        use Dtype::*;
        [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, Bf16, F32, F64, U4, I4]
    };

    /// The type's name in Rust.
    pub const fn name(self) -> &'static str {
        [
            "bool", "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "bf16", "f32", "f64", "u4",
            "i4",
        ][self as usize]
    }

    /// The bytes that one element takes by itself, as on the host. In a tensor it takes [`Self::bits`].
    pub const fn size(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The bits that one element takes.
    pub const fn bits(self) -> u32 {
        match self {
            Self::U4 | Self::I4 => 4,
            Self::Bool | Self::U8 | Self::I8 => 8,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 16,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 | Self::F64 => 64,
        }
    }

    /// The bytes that `count` neighbouring elements take, rounded up. No part of `cosize`'s API.
    #[doc(hidden)]
    pub const fn bytes_of(self, count: u64) -> u64 {
        if self.bits() < 8 { count.div_ceil(2) } else { count.saturating_mul(self.size() as u64) }
    }

    /// The whole elements that `bytes` hold. No part of `cosize`'s API.
    #[doc(hidden)]
    pub const fn count_in(self, bytes: u64) -> u64 {
        if self.bits() < 8 { bytes.saturating_mul(2) } else { bytes / self.size() as u64 }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether this is an integer type. Bool is not one.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type that sums and products of this one are kept in: at least 32 bits, except for bool.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::U4 | Self::U8 | Self::U16 => Self::U32,
            Self::I4 | Self::I8 | Self::I16 => Self::I32,
            Self::F16 | Self::Bf16 => Self::F32,
            wide => wide,
        }
    }

    /// The same, for a total that is cast to a float or to 64 bits. No part of `cosize`'s API.
    #[doc(hidden)]
    pub const fn wide_total(self) -> Self {
        match (self.is_integer(), self.is_signed()) {
            (true, true) => Self::I64,
            (true, false) => Self::U64,
            _ => self.accumulator(),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
