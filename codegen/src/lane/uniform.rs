//! The numbers that a dispatch hands to its shader.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::{Axis, Loop, Param};

/// The low (0) or high (1) word of a 64-bit number.
pub type Half = u32;

/// A number that a dispatch hands to its shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Uniform {
    Extent(Id<Axis>),
    /// The tiles along a loop.
    Tiles(Id<Loop>),
    /// The workgroups that have work. A folded grid has some to spare.
    Workgroups,
    /// The element at coordinate zero, counted from the start of the binding.
    Offset(Id<Param>, Half),
    /// The elements in the binding.
    Length(Id<Param>),
    WindowOrigin(Id<Param>, Half),
    WindowTotal(Id<Param>, Half),
    LeafExtent {
        param: Id<Param>,
        mode: usize,
        leaf: usize,
    },
    LeafStride {
        param: Id<Param>,
        mode: usize,
        leaf: usize,
        half: Half,
    },
    /// One word of a scalar argument.
    Scalar(Id<Param>, Half),
    /// An f64 argument, whole: a shader cannot make one from words.
    Double(Id<Param>),
    Status,
    /// Zero, which a shader compiler cannot know.
    Zero,
}

impl Uniform {
    pub fn dtype(self) -> Dtype {
        if matches!(self, Self::Double(_)) { Dtype::F64 } else { Dtype::U32 }
    }
}
