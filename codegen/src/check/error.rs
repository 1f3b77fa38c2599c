//! Why a kernel is refused.

use cosize_layout::{Layout, OneToOne};

use crate::schedule::ScheduleError;
use crate::tile::Location;

/// A broken rule, and where in the source it is broken.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
#[allow(missing_docs)]
pub struct CheckError {
    pub problem: Box<Problem>,
    pub location: Location,
}

/// A broken rule.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Problem {
    #[error("the kernel's IR is malformed: {0}")]
    Malformed(&'static str),
    #[error("{count} {what} are more than the limit of {limit}")]
    TooMany { what: &'static str, count: usize, limit: usize },
    #[error(
        "no argument gives the extent of `{axis}`; use it in a tensor's shape, or add a parameter `Extent<{axis}>`"
    )]
    UnboundAxis { axis: String },
    #[error("`{tensor}` is an input, so it cannot be written; declare it as `Out` or `InOut`")]
    WritesInput { tensor: String },
    #[error("`{tensor}` is `Out`, so its old contents cannot be read; declare it as `InOut`")]
    ReadsOutput { tensor: String },
    #[error(
        "the indices on axis `{axis}` of `{tensor}` may repeat, so this assignment would race; if they do not, take \
         them as `Distinct<{axis}>`, and if they do, write `{tensor}[..].merge(sum, value)`, with `last` for assignment"
    )]
    IndicesMayRepeat { tensor: String, axis: String },
    #[error(
        "the subscript on axis `{axis}` of `{tensor}` is not affine, so nothing proves that it never repeats; \
         write a sum of coordinates times constants, extents or integer scalars, plus an offset that those steps \
         share, or write `{tensor}[..].merge(sum, value)`, with `last` for assignment"
    )]
    NotAffine { tensor: String, axis: String },
    #[error("{collision}; {advice}")]
    Collides { collision: String, advice: &'static str },
    #[error(
        "every step of the loop over `{step}` would assign to the same element of `{tensor}`; subscript it with \
         `{step}`, assign a `reduce` over `{step}` outside that loop, or write `{tensor}[..].merge(sum, value)`"
    )]
    LoopNotNamed { tensor: String, step: String },
    #[error(
        "this loop runs its steps in turn, but a kernel cannot read back what an earlier step wrote to `{tensor}`; \
         keep the value in a `let mut`, and assign it after the loop"
    )]
    ReadInTurn { tensor: String },
    #[error(
        "a sequential loop cannot put its updates in order, so its merges are atomic: `sum`, `min`, `max`, `and` or \
         `or` on `u32`, `i32` or `bool`, or on `f32` `min`, `max` or `merge_unordered(sum, ..)`; otherwise total the \
         updates in a `let mut`, or write them to a tensor and merge them in a second kernel"
    )]
    MergeInTurn,
    #[error(
        "this access to `{tensor}` may reach an element that another step writes (line {line}); use the same \
         subscripts, from loops with the same variable, range and direction, or ones that differ from them by \
         constants, extents or scalars, or a separate tensor"
    )]
    Conflict { tensor: String, line: u32 },
    #[error(
        "another layout gives this element of `{tensor}` to another thread than the one that has it on line {line}; \
         read and write `{tensor}` on one side of the `#[stage]` or `#[restage]`, or use a separate tensor"
    )]
    ConflictAcrossSchedules { tensor: String, line: u32 },
    #[error(
        "an earlier loop has written `{tensor}`, and a kernel cannot read that back; \
         compute the value again, or read it in a second kernel"
    )]
    ReadsBack { tensor: String },
    #[error("a merge combines with the old contents of `{tensor}`; declare it as `InOut`")]
    MergeNeedsInOut { tensor: String },
    #[error(
        "`{tensor}` is merged into (line {line}), so this kernel cannot also read it or assign to it; \
         use a separate tensor or a second kernel"
    )]
    MergedElsewhere { tensor: String, line: u32 },
    #[error("the targets of one merge must be different tensors with the same shape and subscripts")]
    MergeTargetsDiffer,
    #[error(
        "`{monoid}` is not declared `commutative`, so its updates must keep their order; write `.merge(..)`"
    )]
    UnorderedNeedsCommutative { monoid: String },
    #[error("`last` has no identity, so it is for `.merge` only; reduce the coordinate with `max` instead")]
    LastOutsideMerge,
    #[error("the closure of a `reduce` or `scan` cannot write; move this into a `for` loop")]
    WriteInSequence,
    #[error(
        "this uses a result of the loop on line {line}, whose layout gives `{axis}` to other threads; \
         stage or restage that result too, as in `let (x, total) = (.., total);`"
    )]
    ResultElsewhere { axis: String, line: u32 },
    #[error(
        "`#[stage]` and `#[restage]` need a layout for the rest of the kernel; give its schedule `tile(..)` and `threads = ..`"
    )]
    CopyNeedsSchedule,
    #[error(
        "this layout has {own} threads, but the kernel's `threads` has {threads}; every layout of a kernel has as many"
    )]
    ThreadsDiffer { own: u32, threads: u32 },
    #[error(
        "this tile has `{axis} = {extent}`, but another of the kernel's has `{axis} = {other}`; give them one extent"
    )]
    TilesDiffer { axis: String, extent: u32, other: u32 },
    #[error(
        "this value varies with `{axis}`, which its tile leaves out; add `{axis} = {extent}` to that `tile(..)`"
    )]
    OutsideItsTile { axis: String, extent: u32 },
    #[error(
        "under this layout, line {line} has {count} {what}, and the limit is {limit}; use more threads or a smaller tile"
    )]
    TooMuchForAThread { what: &'static str, count: u64, limit: u64, line: u32 },
    #[error("`via` has {size} elements, but the tile has {tile}")]
    StagingSize { size: i64, tile: u64 },
    #[error("`via` has the offset {offset}, but offsets into shared memory are in 0..{limit}")]
    StagingOffset { offset: i64, limit: i64 },
    #[error("the bit fields of the swizzle in `via` must lie apart, within the low {bits} bits of an offset")]
    SwizzleTooWide { bits: u32 },
    #[error("{what} must be one-to-one, and {layout} is {found}")]
    NotOneToOne { what: &'static str, layout: Layout, found: OneToOne },
    #[error("{layout} has rank {modes}, but `{tensor}` has rank {rank}; give one mode for each axis")]
    InnerRank { tensor: String, layout: Layout, modes: usize, rank: usize },
    #[error(transparent)]
    Schedule(ScheduleError),
}

impl Problem {
    /// This problem, found at `location`.
    pub(super) fn at(self, location: Location) -> CheckError {
        CheckError { problem: Box::new(self), location }
    }
}
