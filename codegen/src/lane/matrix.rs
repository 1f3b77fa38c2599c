//! Cooperative matrices: square blocks that the threads of a subgroup hold between them, none knowing which elements.

use super::Cell;
use crate::arena::Id;

/// Each subgroup has its own. It is cleared or loaded before any other use.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub role: MatrixRole,
    /// Its rows, and its columns.
    pub side: u32,
}

/// The operands hold f16s, and a total f32s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixRole {
    Left,
    Right,
    Total,
}

/// Where a matrix lies in shared memory. The threads of a subgroup agree on it.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub first: Cell,
    /// The cells from one line to the next.
    pub pitch: u32,
    /// Whether the lines are rows, or columns.
    pub is_row_major: bool,
}

/// Every thread of the workgroup reaches one together.
#[derive(Clone, Copy, Debug)]
pub enum MatrixOp {
    Clear(Id<Matrix>),
    Load(Id<Matrix>, Block),
    /// The products are exact. The device decides the order and the rounding of their sum.
    MultiplyAdd {
        total: Id<Matrix>,
        left: Id<Matrix>,
        right: Id<Matrix>,
    },
    Store(Id<Matrix>, Block),
}

impl MatrixOp {
    pub fn cell(&self) -> Option<Cell> {
        if let Self::Load(_, block) | Self::Store(_, block) = self { Some(block.first) } else { None }
    }
}
