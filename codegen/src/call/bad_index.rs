//! An index that was out of range, and its form in the status buffer.

use super::Call;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::Scalar;
use crate::tile::{Axis, LocalArray, Param};

/// The bit of a site that says it is an array.
const ARRAY: u32 = 1 << 30;

/// An index that was out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadIndex {
    /// What it missed.
    pub of: Indexed,
    /// Its value, or [`Self::OVERFLOW`].
    pub index: i128,
}

/// What an index is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexed {
    /// An axis, with the index argument that held the index, or the tensor that a computed subscript was applied to.
    Axis(Id<Param>, Id<Axis>),
    /// An array in registers.
    Array(Id<LocalArray>),
}

impl Indexed {
    /// Its name in the kernel, and its extent.
    pub fn describe(self, call: &Call) -> (&str, u64) {
        match self {
            Self::Axis(param, axis) => (&call.kernel.params[param].name, call.length(axis)),
            Self::Array(array) => (&call.kernel.arrays[array].name, call.kernel.arrays[array].length.into()),
        }
    }
}

impl BadIndex {
    /// The words that a launch has in the status buffer: a site, or 0 if all is well, and a 64-bit index.
    pub const WORDS: usize = 3;

    /// Stands for a subscript that overflowed, where its true value is not known or would seem to be in range.
    pub const OVERFLOW: i128 = i64::MAX as i128;

    /// The first word of a report.
    pub fn site(of: Indexed, dtype: Dtype) -> u32 {
        let kind = u32::from(dtype.size() == 8) << 2 | u32::from(dtype.is_signed()) << 1;
        let place = match of {
            Indexed::Axis(param, axis) => (param.index() as u32) << 16 | (axis.index() as u32) << 3,
            Indexed::Array(array) => ARRAY | (array.index() as u32) << 3,
        };
        place | kind | 1
    }

    /// Reads a launch's words.
    pub fn decode([site, low, high]: [u32; Self::WORDS]) -> Option<Self> {
        let bits = u64::from(high) << 32 | u64::from(low);
        let dtype = [Dtype::U32, Dtype::I32, Dtype::U64, Dtype::I64][site as usize >> 1 & 3];
        let of = match site & ARRAY {
            0 => Indexed::Axis(Id::new(site as usize >> 16), Id::new((site as usize & 0xffff) >> 3)),
            _ => Indexed::Array(Id::new((site ^ ARRAY) as usize >> 3)),
        };
        (site != 0).then(|| Self { of, index: Scalar::from_bits(dtype, bits).int() })
    }
}
