//! An index that was out of range, and its form in the status buffer.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::Scalar;
use crate::tile::{Axis, LocalArray, Loop, Param};

/// The bit of a site that says it is an array.
const ARRAY: u32 = 1 << 30;
/// With [`BadIndex::RUN_OUT`], the bit that says that the device cut a loop short.
const CUT: u32 = 1 << 30;

/// An index that was out of range, or a turn of a loop that was.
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
    /// The budget of an iteration, or without one the turns that the device allows a thread. The index is 0.
    Turns(Option<Id<Loop>>),
}

impl BadIndex {
    /// The words that a launch has in the status buffer: a site, or 0 if all is well, and a 64-bit index.
    pub const WORDS: usize = 3;

    /// Stands for a subscript that overflowed, where its true value is not known or would seem to be in range.
    pub const OVERFLOW: i128 = i64::MAX as i128;

    /// The least site of [`Indexed::Turns`]. The greatest site is the one that is kept, since a loop that stops short
    /// may cause bad indices.
    pub const RUN_OUT: u32 = 1 << 31;

    /// The first word of a report.
    pub fn site(of: Indexed, dtype: Dtype) -> u32 {
        let kind = u32::from(dtype.size() == 8) << 2 | u32::from(dtype.is_signed()) << 1;
        let place = match of {
            Indexed::Axis(param, axis) => (param.index() as u32) << 16 | (axis.index() as u32) << 3,
            Indexed::Array(array) => ARRAY | (array.index() as u32) << 3,
            Indexed::Turns(over) => Self::RUN_OUT | over.map_or(CUT, |over| (over.index() as u32) << 3),
        };
        place | kind | 1
    }

    /// Reads a launch's words.
    pub fn decode([site, low, high]: [u32; Self::WORDS]) -> Option<Self> {
        if site >= Self::RUN_OUT {
            let over = (site & CUT == 0).then(|| Id::new((site ^ Self::RUN_OUT) as usize >> 3));
            return Some(Self { of: Indexed::Turns(over), index: 0 });
        }
        let bits = u64::from(high) << 32 | u64::from(low);
        let dtype = [Dtype::U32, Dtype::I32, Dtype::U64, Dtype::I64][site as usize >> 1 & 3];
        let of = match site & ARRAY {
            0 => Indexed::Axis(Id::new(site as usize >> 16), Id::new((site as usize & 0xffff) >> 3)),
            _ => Indexed::Array(Id::new((site ^ ARRAY) as usize >> 3)),
        };
        (site != 0).then(|| Self { of, index: Scalar::from_bits(dtype, bits).int() })
    }
}
