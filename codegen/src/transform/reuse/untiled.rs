//! Why a product does not share its operands through tiles, for `explain`.

use rustc_hash::FxHashMap;

use super::find::Reuse;
use super::in_order::{MOST_STATE, tiled_in_order};
use super::tile::tiled;
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::*;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Untiled {
    #[error(
        "its pass also has a scan, a sequential loop or a merge, or dozens of loops; give it a kernel of its own"
    )]
    Statements,
    #[error(
        "it is in a sequential loop. That is tiled only if it takes every step of an axis or an `Extent` within its budget, is \
         under no `if` and in no `reduce`, carries up to {MOST_STATE} values, and holds no store, nor anything beside an inner \
         loop; write it as a `reduce`"
    )]
    Sequential,
    #[error("it is small: tiles need about 8 on one side, 32 on the other and 16 steps, or 2, 64 and 64")]
    Small,
    #[error(
        "its rows, or its columns, cannot be walked as one loop; where one bounds the other, put both in `grid`, with an `if` \
         around the store alone"
    )]
    Loops,
    #[error(
        "the rows of a tile cannot share their ranges; reduce over the whole axis, with an `if` for each side"
    )]
    Ranges,
    #[error(
        "each step reads something that varies with both the row and the column, or gathers under an `if` on the other side"
    )]
    BothSides,
    #[error("even the smallest tile takes too much of a thread, or of shared memory")]
    NoRoom,
}

impl Untiled {
    /// Whether slightly other extents might get a large product its tiles.
    pub fn may_follow_extents(self) -> bool {
        !matches!(self, Self::Statements | Self::Sequential | Self::Small)
    }
}

/// `None` unless the pass `call`, whose schedule the planner chose, has a product that is not tiled.
pub fn why_untiled(call: &Call, target: &Target, tuning: &Tuning) -> Option<Untiled> {
    (!call.kernel.has_own_schedules()).then_some(())?;
    let unscheduled = || call.with_body(call.kernel.body.clone());
    if call.has_product() {
        return Reuse::find(&unscheduled()).and_then(|reuse| tiled(reuse, target, tuning)).err();
    }
    if call.kernel.has(|own| matches!(own, Statement::Iterate(_)) && seems_a_product(call, own)) {
        return tiled_in_order(&unscheduled(), target, tuning).err();
    }
    let is_product = |own: &Statement| matches!(own, Statement::Reduce { .. }) && seems_a_product(call, own);
    call.kernel.has(is_product).then_some(Untiled::BothSides)
}

/// Whether each step of `statement` loads two things whose subscripts each miss a loop of the other's. Guards do not count.
fn seems_a_product(call: &Call, statement: &Statement) -> bool {
    let (kernel, depth) = (&call.kernel, statement.blocks()[0].0.over);
    let (mut loops, mut loaded) = (FxHashMap::<Id<Value>, LoopSet>::default(), Vec::new());
    for value in kernel.closure(statement.operands()) {
        let join = |all: LoopSet, own: Id<Value>| all.union(loops[&own]);
        let own = match &kernel.values[value].op {
            &Op::Coordinate(over) if call.usual_length(over) > 1 => LoopSet::of(over),
            Op::Load(access) => access.subscripts.iter().map(|own| own.value).fold(LoopSet::default(), join),
            op => op.operands().into_iter().fold(LoopSet::default(), join),
        };
        loaded.extend((matches!(kernel.values[value].op, Op::Load(_)) && own.contains(depth)).then_some(own));
        loops.insert(value, own);
    }
    let are_apart = |a: LoopSet, b: LoopSet| !a.without(b).is_empty() && !b.without(a).is_empty();
    loaded.iter().any(|&a| loaded.iter().any(|&b| are_apart(a, b)))
}
