//! Rewriting a call, in tile IR, into calls that one dispatch each can carry out.
//!
//! A [`Strategy`] turns one call into several, which run in order. [`STRATEGIES`] lists them; the first that applies to
//! a call rewrites it, and what it makes is looked at again.

mod chain;
mod empty;
mod fission;
mod long_loops;
mod merge;
mod oversize;
mod ranges;
mod reuse;
mod segments;
mod slabs;
mod sort;
mod sparse;
mod totals;

use std::cell::OnceCell;

use crate::call::Call;
use crate::error::PlanError;
use crate::pass::Scratch;
use crate::schedule::{Tuning, auto};
use crate::target::Target;
use crate::tile::Schedule;
pub use oversize::{FITS, TOO_MANY_BINDINGS};
pub use reuse::{why_untiled, written_tiles};
pub use slabs::IN_SLABS;

/// The most turns that a thread is left to take, which also bounds the rounding error of a float sum.
const MAX_TURNS: u64 = 2048;

/// Every rewrite, in the order in which they are tried.
pub static STRATEGIES: &[Strategy] = &[
    empty::NO_STEPS,
    empty::EMPTY_LOOPS,
    sort::SORT,
    oversize::FAR_INDICES,
    oversize::LONG_AXIS,
    oversize::FITS,
    sort::GROUP,
    sparse::AS_MERGE,
    merge::AS_REDUCTION,
    merge::THROUGH_BINS,
    merge::BY_ATOMICS,
    slabs::FOR_BINS,
    slabs::FOR_SORTING,
    merge::IN_BUCKETS,
    merge::BY_GROUPS,
    fission::AROUND_MERGES,
    totals::FROM_SCAN,
    reuse::BY_SEGMENTS,
    reuse::AS_RECTANGLE,
    reuse::FIELDS,
    reuse::PROLOGUE,
    reuse::REPACK,
    reuse::SPLIT,
    reuse::TILE,
    reuse::TILE_IN_ORDER,
    reuse::STAGE_WRITTEN,
    reuse::SHARE_LANES,
    ranges::SEGMENTS_AS_RANGES,
    ranges::FEW_ROWS,
    ranges::LONG_ROWS,
    ranges::GUESS_LENGTHS,
    CHOOSE_SCHEDULE,
    slabs::FOR_TOTALS,
    segments::LONG_SEGMENTS,
    chain::CHAINED_SCAN,
    long_loops::LONG_LOOP,
    fission::SEVERAL_LONG_LOOPS,
];

/// Those that keep the launch's views, and tell its [`Rounding`](crate::call::Rounding) of every use that they make of an
/// extent, other than to choose.
pub static FOR_NEARBY_SIZES: &[Strategy] = &[
    oversize::FITS,
    merge::BY_ATOMICS,
    reuse::FIELDS,
    reuse::PROLOGUE,
    reuse::SPLIT,
    reuse::TILE,
    reuse::STAGE_WRITTEN,
    reuse::SHARE_LANES,
    ranges::FEW_ROWS,
    ranges::GUESS_LENGTHS,
    CHOOSE_SCHEDULE,
    long_loops::LONG_LOOP,
];

/// A function from a call to calls.
pub struct Strategy {
    pub name: &'static str,
    /// What `explain` gives as the reason. It leaves out a strategy that has none.
    pub because: Option<&'static str>,
    /// `None` unless it applies.
    pub find: fn(&Rewriter<'_>, &Part) -> Option<Rewrite>,
}

/// Hands each call that it makes of a part to the rewriter.
pub type Rewrite = Box<dyn FnOnce(&mut Rewriter<'_>, Part) -> Result<(), PlanError>>;

fn when(
    applies: bool,
    rewrite: impl FnOnce(&mut Rewriter<'_>, Part) -> Result<(), PlanError> + 'static,
) -> Option<Rewrite> {
    applies.then(|| Box::new(rewrite) as Rewrite)
}

/// A rewrite that takes what was `found`, if anything was.
fn with<T: 'static>(
    found: Option<T>,
    rewrite: impl FnOnce(&mut Rewriter<'_>, T, Part) -> Result<(), PlanError> + 'static,
) -> Option<Rewrite> {
    found.map(|found| Box::new(|rewriter: &mut Rewriter<'_>, part| rewrite(rewriter, found, part)) as Rewrite)
}

/// A call on its way to being dispatched.
#[derive(Clone)]
pub struct Part {
    pub call: Call,
    /// What it is for, if its launch has several.
    pub job: &'static str,
    pub stage: Stage,
}

/// What may still be done to a [`Part`].
#[derive(Clone, Copy)]
pub enum Stage {
    /// Anything. It may be too large for the device.
    Whole,
    /// Anything but halving it.
    Fitting,
    /// It is what fission has left, and cannot be taken further apart.
    Piece,
    /// Nothing: it has its schedule, and is one dispatch.
    Ready,
}

/// What a plan keeps to, unless the call would then be refused.
#[derive(Clone, Copy)]
pub struct Aims<'a> {
    /// The kernel's written schedule, for every pass that has its loops.
    schedule: Option<&'a Schedule>,
    /// Whether results are recomputed where they are used, rather than saved over axes that no argument has together.
    spares_scratch: bool,
}

impl<'a> Aims<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self { schedule: call.kernel.schedule.as_ref(), spares_scratch: true }
    }

    /// These without the first that can be given up.
    pub fn lowered(self) -> Option<Self> {
        self.spares_scratch.then_some(Self { schedule: None, spares_scratch: self.schedule.is_some() })
    }
}

/// What the strategies work with on one part, and what they have made of it.
pub struct Rewriter<'a> {
    target: &'a Target,
    tuning: &'a Tuning,
    aims: Aims<'a>,
    scratch: &'a mut Scratch,
    /// The part's products, once a strategy has asked.
    reuse: OnceCell<Option<reuse::Reuse>>,
    pub parts: Vec<Part>,
}

impl<'a> Rewriter<'a> {
    pub fn new(target: &'a Target, tuning: &'a Tuning, aims: Aims<'a>, scratch: &'a mut Scratch) -> Self {
        Self { target, tuning, aims, scratch, reuse: OnceCell::new(), parts: Vec::new() }
    }

    fn reuse(&self, part: &Part) -> Option<&reuse::Reuse> {
        self.reuse.get_or_init(|| reuse::Reuse::find(&part.call).ok()).as_ref()
    }

    /// The schedule of `call`, if it is the one that the user wrote. What is derived from `call` should have it too.
    fn written(&self, call: &Call) -> Option<Schedule> {
        self.aims.schedule.filter(|&written| call.kernel.schedule.as_ref() == Some(written)).cloned()
    }

    /// Adds a call that may be too large for the device.
    fn whole(&mut self, call: Call) {
        self.parts.push(Part { call, job: "", stage: Stage::Whole });
    }

    /// Adds a call that may be rewritten in its turn.
    fn then(&mut self, call: Call, job: &'static str) {
        self.parts.push(Part { call, job, stage: Stage::Fitting });
    }

    /// Adds a call that fission has left.
    fn piece(&mut self, call: Call) {
        self.parts.push(Part { call, job: "a part of the kernel", stage: Stage::Piece });
    }

    /// Adds a call that is dispatched as it stands.
    fn dispatch(&mut self, mut call: Call, job: &'static str) {
        if call.kernel.schedule.is_none() {
            auto::choose(&mut call, self.target, self.tuning);
        }
        self.parts.push(Part { call, job, stage: Stage::Ready });
    }
}

pub const CHOOSE_SCHEDULE: Strategy = Strategy {
    name: "choose a schedule",
    because: None,
    find: |_, part| {
        when(part.call.kernel.schedule.is_none(), |rewriter, mut part| {
            auto::choose(&mut part.call, rewriter.target, rewriter.tuning);
            rewriter.parts.push(part);
            Ok(())
        })
    },
};
