//! Tile IR: what a kernel computes, in index notation. This file is its specification.
//!
//! Values are scalars and float freely: a value has no place of its own, and is computed once for each
//! coordinate of the loops it depends on. Structs, arrays, helper functions, static loops and mutable
//! variables are gone. So is control flow: an `if` became [`Op::Select`] and the guards of the accesses
//! under it. Only loops and writes are [`Statement`]s. Every load reads what its tensor held before the launch.
//!
//! A statement runs under its own [`Schedule`], or else under the kernel's. Schedules and copies change no value.

mod analysis;
mod build;
mod builder;
mod duplicate;
mod iteration;
mod primitives;
mod print;
mod rewrite;
mod schedules;
mod shared;
mod sort;
mod text;
mod visit;

use cosize_layout::Layout;
use serde::{Deserialize, Serialize};

use crate::arena::{Arena, Id};
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
pub use analysis::*;
pub(crate) use builder::{Builder, Expr};
pub use iteration::{Iteration, Leg};
pub use primitives::*;
pub(crate) use rewrite::{innermost, nested, running_count, store};
pub use schedules::Schedules;
pub use shared::SharedLayout;
pub(crate) use shared::copies;
pub use sort::{KeyMasks, KeyOrder, Payload, Sort};
pub(crate) use visit::edit_spans;
pub use visit::{edit, nest, walk};

/// What an index that is absent or out of range resolves to. No axis is long enough to contain it.
pub const NO_INDEX: u32 = u32::MAX;

/// A kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Kernel {
    pub name: String,
    pub generics: Arena<Generic>,
    pub axes: Arena<Axis>,
    pub params: Arena<Param>,
    pub dims: Arena<Dim>,
    pub loops: Arena<Loop>,
    pub values: Arena<Value>,
    pub monoids: Arena<Monoid>,
    pub arrays: Arena<LocalArray>,
    pub body: Vec<Statement>,
    /// Without one, the planner chooses.
    pub schedule: Option<Schedule>,
}

/// A place in the user's source. The front end maps `token` to a span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Location {
    pub token: u32,
    pub line: u32,
}

/// A type parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Generic {
    pub name: String,
    pub bound: Bound,
    /// What it stands for: a sample that meets the bound at build time, the caller's type at launch.
    pub dtype: Dtype,
}

/// The types that a parameter may stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Bound {
    Element,
    /// All but bool.
    Number,
    Float,
    Integer,
    /// Integers and bool.
    Bits,
}

/// The type of a value or of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Type {
    Concrete(Dtype),
    Generic(Id<Generic>),
    /// `T::Acc`: the parameter's [`Dtype::accumulator`].
    Accumulator(Id<Generic>),
    /// The parameter's [`Dtype::wide_total`].
    WideTotal(Id<Generic>),
}

/// An extent that arguments share, or that a loop takes. It is known at launch, unless it is `fixed`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Axis {
    pub name: String,
    pub fixed: Option<u32>,
    /// What gives the extent, if no argument does: a u32 made of constants and of extents that are not computed.
    /// A [`Call`](crate::call::Call) has worked it out, and has none.
    pub computed: Option<Id<Value>>,
}

/// An argument of the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Param {
    pub name: String,
    pub role: Role,
    /// The stored type. For an index it is u32 until a launch says otherwise.
    pub ty: Type,
    pub shape: Vec<Id<Axis>>,
    /// The innermost leaves of each mode of the view, where the kernel fixes them.
    #[serde(with = "text::optional")]
    pub inner: Option<Layout>,
    pub location: Location,
}

/// What kind of argument a [`Param`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Role {
    Scalar,
    /// The extent of an axis, given as a number.
    Extent(Id<Axis>),
    In,
    Out,
    InOut,
    /// Positions on the axis `into`. A load applies the policy, and gives a u32: a position or [`NO_INDEX`].
    Index {
        into: Id<Axis>,
        distinct: bool,
        policy: IndexPolicy,
    },
    /// Rising u32 offsets that cut `items` into `count` runs. The shape is one axis of `count + 1`.
    Segments {
        count: Id<Axis>,
        items: Id<Axis>,
    },
}

/// How the values of an index argument are resolved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct IndexPolicy {
    /// Whether `-n..0` is out of range, rather than counted from the end.
    pub non_negative: bool,
    pub out_of_range: OutOfRange,
}

/// What an index that is out of range does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OutOfRange {
    /// The read gives 0, the write is skipped, and reading the result back is an error.
    #[default]
    Error,
    /// The read gives 0 or the op's fill value, and the write is skipped.
    Skip,
    /// The nearest position is used. On an empty axis there is none, which is an error.
    Clamp,
}

/// An axis of the tile, named after a loop variable. Loops that follow one another may share one; nested loops may not.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Dim {
    pub name: String,
}

/// A walk along an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Loop {
    pub axis: Id<Axis>,
    pub dim: Id<Dim>,
    /// The one [`Op::Coordinate`] of this loop.
    pub coordinate: Id<Value>,
    /// Whether it begins at the end of its axis, or of a range from data. Only for scans and iterations.
    pub reversed: bool,
    pub location: Location,
}

/// What an index error says of an array that is subscripted at run time. Its elements are ordinary values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LocalArray {
    pub name: String,
    pub length: u32,
}

/// A scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Value {
    pub op: Op,
    pub ty: Type,
    /// The user's name for it, which the WGSL keeps.
    pub name: Option<String>,
    pub location: Location,
}

/// How a [`Value`] is computed. Coordinates and extents are u32.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Op {
    /// A constant, cast to the value's type.
    Literal(Scalar),
    /// [`Scalar::lowest`] of the value's type.
    Lowest,
    /// [`Scalar::highest`] of the value's type.
    Highest,
    /// A scalar argument.
    Argument(Id<Param>),
    Extent(Id<Axis>),
    Coordinate(Id<Loop>),
    Unary(Unary, Id<Value>),
    Binary(Binary, Id<Value>, Id<Value>),
    /// [`Scalar::mul_add`], on floats.
    MulAdd([Id<Value>; 3]),
    /// Both branches are evaluated.
    Select {
        condition: Id<Value>,
        then: Id<Value>,
        otherwise: Id<Value>,
    },
    /// [`Scalar::cast`]. Even to its own type, it makes a coordinate or an index an ordinary number.
    Cast(Id<Value>),
    /// The same bits as another type of that size, where neither is f64 or bool. Or any value as itself, which marks
    /// the arithmetic under it as meant to wrap.
    Bitcast(Id<Value>),
    /// Gives 0 where the access does not happen, or [`NO_INDEX`] for an index argument.
    Load(Access),
    /// The segment that holds `item`, or [`NO_INDEX`].
    SegmentOf {
        offsets: Id<Param>,
        item: Id<Value>,
    },
    /// `subscript` as a u32, if the guard holds and it is inside the array, and otherwise [`NO_INDEX`].
    /// It is checked like a [`Subscript`] that reports.
    Position {
        array: Id<LocalArray>,
        subscript: Id<Value>,
        guard: Option<Id<Value>>,
    },
    /// An operand of a [`Monoid`].
    Operand,
    /// Defined by the statement that lists it among its `results`.
    Result,
}

/// One element of a tensor. The access happens if the guard holds and every subscript is in range.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Access {
    pub param: Id<Param>,
    pub subscripts: Vec<Subscript>,
    pub guard: Option<Id<Value>>,
}

/// A position on one axis: a value of any integer type, where negative means out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subscript {
    /// The position.
    pub value: Id<Value>,
    /// Whether being out of range, under a true guard, is an error. A coordinate cannot be, and an index
    /// argument has reported for itself. A subscript that does not report is a u32.
    ///
    /// One that reports is judged by its true value: that of its outermost sums, differences, products, negations and
    /// left shifts, through selects and casts that drop no bits, as if none wrapped. If its type does not hold that
    /// value, it is out of range. And if it is computed from an index that is [`NO_INDEX`], other than through a
    /// bool or a load, the access does not happen. A [`Call`](crate::call::Call) has both rules spelt out.
    pub reports: bool,
}

/// An associative operation, with an identity, on tuples of scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Monoid {
    pub name: String,
    pub builtin: Option<Builtin>,
    pub commutative: bool,
    /// Depends on no loop.
    pub identity: Vec<Id<Value>>,
    /// [`Op::Operand`]s: the earlier tuple.
    pub left: Vec<Id<Value>>,
    /// [`Op::Operand`]s: the later tuple.
    pub right: Vec<Id<Value>>,
    /// Arithmetic on the operands and constants, and positions in arrays.
    pub combined: Vec<Id<Value>>,
}

/// The monoids that the planner knows by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Builtin {
    Sum,
    Product,
    Min,
    Max,
    And,
    Or,
    /// The later operand. It has no true identity, so it is for merges only.
    Last,
}

/// A loop and the steps of it that are taken.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Span {
    pub over: Id<Loop>,
    pub range: Range,
}

/// Steps of a loop. Every range is cut to the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Range {
    Whole,
    /// The run that the enclosing loop `segment` is at. Build it with [`Kernel::segment`].
    Segment {
        offsets: Id<Param>,
        segment: Id<Loop>,
        start: Id<Value>,
        end: Id<Value>,
    },
    /// `start..end`, of any length. Where its axis is computed, that is no longer than [`Range::ENDLESS`], and a
    /// [`Call`](crate::call::Call) has shortened it to what `end` can be.
    Data {
        start: Id<Value>,
        end: Id<Value>,
        /// The length that the planner takes it to have, a power of two, once it has provided for any other. Or 0
        /// for a loop that hardly ever runs.
        typical: Option<u32>,
    },
    /// Made by the planner: `start..end`, of about `typical` steps (a power of two).
    Between {
        start: Id<Value>,
        end: Id<Value>,
        typical: u32,
    },
    /// Made by the planner: as many steps as `length` has, which is whole tiles, from the coordinate of
    /// `chunk` times that. The schedule gives `chunk` one step in each tile.
    Chunk {
        chunk: Id<Loop>,
        length: Id<Axis>,
    },
}

impl Range {
    /// The extent of the axis of a range that lies on no axis of the arguments.
    pub const ENDLESS: u32 = u32::MAX;
}

/// The tuples that a reduction or scan combines: `items` at each step of `span`, after running `body`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sequence {
    pub span: Span,
    /// Only what writes nothing: reductions, iterations and copies.
    pub body: Vec<Statement>,
    pub items: Vec<Id<Value>>,
    /// Of a reduction: where it is false, the results go unused and nothing inside reports, so steps may be left out.
    pub guard: Option<Id<Value>>,
}

impl Sequence {
    /// One with no guard.
    pub fn new(span: Span, body: Vec<Statement>, items: Vec<Id<Value>>) -> Self {
        Self { span, body, items, guard: None }
    }
}

/// A loop or a write.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Statement {
    /// Independent steps.
    For {
        span: Span,
        body: Vec<Statement>,
    },
    /// Combines the `parts`, one after another. The front end makes one part.
    Reduce {
        monoid: Id<Monoid>,
        parts: Vec<Sequence>,
        results: Vec<Id<Value>>,
        schedule: Option<Schedule>,
    },
    Scan(Scan),
    Iterate(Iteration),
    /// No two steps of the enclosing loops reach the same element, whatever the guard, except as an [`Iteration`]
    /// allows. Any other access to the tensor
    /// either has this element at the same step, or has none of this store's: see [`Places`]. Inside these loops, the
    /// first kind has the very same values as its computed subscripts. `value` has the tensor's type.
    Store {
        access: Access,
        value: Id<Value>,
        location: Location,
        schedule: Option<Schedule>,
    },
    Merge(Merge),
    Copy(SharedCopy),
    Tally(Tally),
    Radix(Radix),
    /// The whole body of [`Kernel::group_by`].
    Group,
    /// The whole body of [`Sort::kernel`].
    Sort(Sort),
}

/// Runs `body` at each step with `results` holding the combination of the items so far.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Scan {
    pub monoid: Id<Monoid>,
    pub sequence: Sequence,
    /// Whether the step's own item is left out.
    pub exclusive: bool,
    /// What comes before the first item: the monoid's identity, as the front end makes it.
    pub start: Vec<Id<Value>>,
    pub results: Vec<Id<Value>>,
    pub body: Vec<Statement>,
    pub schedule: Option<Schedule>,
    /// Made by the planner: its span is a chunk, which goes on from where the one before it ended.
    pub links: Option<Links>,
}

/// Combines `items` into elements that other steps may reach too, in row-major order of the enclosing loops.
///
/// The targets are cast to the monoid's types, and cast back once, after all their updates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Merge {
    pub monoid: Id<Monoid>,
    /// One for each field of the monoid, all with the same shape, subscripts and guard.
    pub targets: Vec<Access>,
    pub items: Vec<Id<Value>>,
    /// Whether the order, and so the rounding, may change from run to run.
    pub unordered: bool,
    pub location: Location,
    pub schedule: Option<Schedule>,
}

/// Puts `values` in a tensor in shared memory, from which a statement under any schedule can read them. The tensor
/// has the tile of `schedule`, and lives for as long as the results are used.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SharedCopy {
    /// They vary along no other dim of the kernel's tile.
    pub values: Vec<Id<Value>>,
    /// Equal to `values`.
    pub results: Vec<Id<Value>>,
    /// Which thread computes which element.
    pub schedule: Schedule,
    /// Without one, the swizzles are searched.
    pub via: Option<SharedLayout>,
    pub location: Location,
}

/// Which thread holds which element. Threads may share one (stride 0), and then the first of them writes it.
///
/// A statement's schedule has as many threads as the kernel's, and some dims of its tile. A thread holds the others
/// whole. The result of a reduction or scan stays with the threads that made it, so it can be used under another
/// schedule only if the two agree on the dims that it varies along.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Schedule {
    /// The tile's extents, first one fastest. A dim that is left out has extent 1.
    pub tile: Vec<(Id<Dim>, u32)>,
    /// From (thread, value) to the column-major index in the tile.
    #[serde(with = "text")]
    pub threads: Layout,
    pub location: Location,
}
