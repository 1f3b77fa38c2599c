//! What can go wrong, as data.

use alloc::boxed::Box;
use alloc::string::{String, ToString};

use crate::limits::{MAX_AXES, MAX_DEPTH, MAX_ENUMERATION};
use crate::{CompositionError, IntTuple, Layout, Leaf, Slice, TilingError};

/// The result of an operation of the algebra.
pub type Result<T, E = LayoutError> = core::result::Result<T, E>;

/// Why an operation has no answer. The message is one line, with the operands and, where there is one, a
/// nearby choice that works.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// A shape and its stride are nested differently.
    #[error("mismatched nesting: shape {shape} and stride {stride} must be nested alike")]
    NestingMismatch {
        /// The shape.
        shape: IntTuple,
        /// The stride.
        stride: IntTuple,
    },
    /// An extent is below 0.
    #[error("extent {extent} is negative; only strides may be")]
    NegativeExtent {
        /// The extent.
        extent: i64,
    },
    /// A number does not fit an `i64`.
    #[error("overflow: {what} does not fit a signed 64-bit integer")]
    Overflow {
        /// Which number.
        what: String,
    },
    /// The input is past one of the [`limits`](crate::limits).
    #[error("{what} is past the limit of {limit}")]
    Limit {
        /// What is limited.
        what: &'static str,
        /// The most that is allowed.
        limit: i64,
    },
    /// A number is outside the range that an operation takes.
    #[error("{what} is {value}, but must be {expected}")]
    InvalidArgument {
        /// Which number.
        what: &'static str,
        /// Its value.
        value: i64,
        /// What it must be.
        expected: &'static str,
    },
    /// A coordinate, slice, profile, order or tiler has other modes than the shape that it is used on.
    #[error("mismatched nesting: {role} {tuple} does not fit the modes of shape {shape}")]
    Incompatible {
        /// What the tuple is.
        role: &'static str,
        /// The tuple, in CuTe's notation.
        tuple: String,
        /// The shape.
        shape: IntTuple,
    },
    /// A tile is chosen mode by mode, but the tiler is one layout.
    #[error(
        "the tiler {tiler} is one layout, whose tiles form the grid {grid}, so there is no tile {tile}; \
         to tile each mode, write a by-mode tiler: <a,b>"
    )]
    NotByMode {
        /// The tiler.
        tiler: Box<Layout>,
        /// The shape of the grid of tiles.
        grid: IntTuple,
        /// The coordinate of the tile.
        tile: Slice,
    },
    /// A partition names no tile, and the layout cannot be the tile.
    #[error(
        "the thread-value layout {thread_value} spans {} indices, so its tile is not the whole shape {shape}; \
         name the tile: `partition(layout, thread_value, thread, tiler)`, or the method `partition_by`",
        thread_value.cosize()
    )]
    UnknownTile {
        /// The thread-value layout.
        thread_value: Box<Layout>,
        /// The shape of the layout to partition.
        shape: IntTuple,
    },
    /// A thread-value layout reaches past the tile that a partition names.
    #[error(
        "the thread-value layout {thread_value} spans {} indices, which is more than a tile of shape {shape} has",
        thread_value.cosize()
    )]
    OutsideTile {
        /// The thread-value layout.
        thread_value: Box<Layout>,
        /// The shape of the tile.
        shape: IntTuple,
    },
    /// A mode's number is not below the rank.
    #[error("{layout} has rank {}, so it has no mode {mode}", layout.rank())]
    NoSuchMode {
        /// The layout.
        layout: Box<Layout>,
        /// The mode asked for.
        mode: usize,
    },
    /// An index is negative or too large, or the layout is empty.
    #[error("index {index} is outside {layout}, which has size {}", layout.size())]
    IndexOutOfRange {
        /// The layout, or the mode of it that was indexed.
        layout: Box<Layout>,
        /// The index.
        index: i64,
    },
    /// No coordinate has this offset.
    #[error("no coordinate of {layout} has offset {offset}")]
    NoSuchOffset {
        /// The layout.
        layout: Box<Layout>,
        /// The offset.
        offset: i64,
    },
    /// A composition is proved to be no layout.
    #[error(transparent)]
    Composition(Box<CompositionError>),
    /// A composition has carries that may cancel, and too many points to check.
    #[error(
        "undecided: {outer} after {inner} has carries that may cancel, \
         and checking them is past the limit of {MAX_ENUMERATION} points"
    )]
    Undecided {
        /// The left operand.
        outer: Box<Layout>,
        /// The right operand.
        inner: Box<Layout>,
    },
    /// Two modes overlap or interleave, so there is no complement.
    #[error(
        "{layout} has no complement: mode {above} starts inside mode {below}; \
         a stride of {} would clear it",
        i128::from(below.extent) * i128::from(below.stride).abs()
    )]
    NoComplement {
        /// The layout.
        layout: Box<Layout>,
        /// The mode with the smaller stride.
        below: Leaf,
        /// The mode that starts inside it.
        above: Leaf,
    },
    /// The copies of a tile leave a hole inside the layout that is divided.
    #[error("it would drop elements, since no copy of the tile holds index {index}")]
    DropsElements {
        /// The first index that is in no tile.
        index: i64,
    },
    /// No left inverse was found.
    #[error("found no left inverse of {layout}: {reason}")]
    NoLeftInverse {
        /// The layout.
        layout: Box<Layout>,
        /// The modes at fault.
        reason: String,
    },
    /// A layout does not consist of whole elements of another width.
    #[error("cannot recast {layout} by a factor of {factor}: {reason}")]
    Recast {
        /// The layout.
        layout: Box<Layout>,
        /// How many narrow elements make a wide one.
        factor: i64,
        /// The mode at fault.
        reason: String,
    },
    /// The values of one access are not one aligned vector.
    #[error(
        "thread {thread} cannot access {vector} values at once from value {value}: \
         their offsets are not consecutive from a multiple of {vector}"
    )]
    NotAVector {
        /// The thread.
        thread: i64,
        /// The first value of the access.
        value: i64,
        /// The number of values in one access.
        vector: i64,
    },
    /// The axes of a coordinate layout have shapes with no common refinement.
    #[error("the axes of a coordinate layout need one shape, but no shape refines both {first} and {second}")]
    NoCommonShape {
        /// The shape of one axis.
        first: IntTuple,
        /// The shape of another.
        second: IntTuple,
    },
    /// Text is not an expression.
    #[error("syntax: {message}")]
    Syntax {
        /// What was expected, and what was found.
        message: String,
    },
    /// A function in an expression was given the wrong kind of value.
    #[error("expected {expected}, found {found}")]
    WrongOperand {
        /// Which operand, from 0.
        position: usize,
        /// What the function takes there.
        expected: &'static str,
        /// The value and its kind.
        found: String,
    },
    /// A divide, a product or a by-mode composition failed. [`LayoutError::root_cause`] looks inside.
    #[error(transparent)]
    Tiling(Box<TilingError>),
}

impl LayoutError {
    pub(crate) const TOO_DEEP: Self = Self::Limit { what: "the depth of nesting", limit: MAX_DEPTH as i64 };

    pub(crate) const TOO_MANY_AXES: Self = Self::Limit { what: "the number of axes", limit: MAX_AXES as i64 };

    /// The error of the step that failed, without the operation around it.
    pub fn root_cause(&self) -> &LayoutError {
        match self {
            Self::Tiling(tiling) => tiling.cause.root_cause(),
            _ => self,
        }
    }

    /// The same error, seen from the layout of which the operand was this mode.
    pub(crate) fn in_mode(mut self, mode: usize) -> Self {
        if let Self::Tiling(tiling) = &mut self {
            tiling.mode.insert(0, mode);
        }
        self
    }

    pub(crate) fn overflow(what: impl ToString) -> Self {
        Self::Overflow { what: what.to_string() }
    }

    pub(crate) fn limit(what: &'static str, limit: i64) -> Self {
        Self::Limit { what, limit }
    }

    pub(crate) fn invalid(what: &'static str, value: i64, expected: &'static str) -> Self {
        Self::InvalidArgument { what, value, expected }
    }

    pub(crate) fn incompatible(role: &'static str, tuple: &impl ToString, shape: IntTuple) -> Self {
        Self::Incompatible { role, tuple: tuple.to_string(), shape }
    }
}
