//! Why a product does not share its operands through tiles, for `explain`.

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
        "it is in a sequential loop, which is tiled only over whole axes, with no exit, up to {MOST_STATE} values of state, \
         and nothing between it and a loop inside it; write it as a `reduce`"
    )]
    Sequential,
    #[error("it is small: tiles need about 8 on one side, 32 on the other and 16 steps, or 2, 64 and 64")]
    Small,
    #[error(
        "its rows, or its columns, cannot be walked as one loop; put both in `grid`, with an `if` where one bounds the other"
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

/// `None` unless the pass `call`, whose schedule the planner chose, has a product that is not tiled.
pub fn why_untiled(call: &Call, target: &Target, tuning: &Tuning) -> Option<Untiled> {
    (!call.kernel.has_own_schedules()).then_some(())?;
    let unscheduled = call.with_body(call.kernel.body.clone());
    if !call.has_product() {
        return has_sequential_product(&call.kernel)
            .then(|| tiled_in_order(&unscheduled, target, tuning).err())?;
    }
    Reuse::find(&unscheduled).and_then(|reuse| tiled(reuse, target, tuning)).err()
}

/// Whether each step of a sequential loop loads two things that each miss a loop of the other, and stores nothing.
fn has_sequential_product(kernel: &Kernel) -> bool {
    // An exit would make the step itself vary with both sides.
    let loops_of = |load: Id<Value>| {
        let Op::Load(access) = &kernel.values[load].op else { return None };
        let made_of = kernel.closure(access.subscripts.iter().map(|own| own.value));
        Some(LoopSet::from_iter(
            kernel.loops.ids().filter(|&over| made_of.contains(&kernel.loops[over].coordinate)),
        ))
    };
    kernel.iterations().into_iter().any(|Iteration { span, legs, .. }| {
        let made_of = kernel.closure(legs.iter().flat_map(|leg| leg.state.iter().copied()));
        let loops =
            Vec::from_iter(made_of.into_iter().filter_map(loops_of).filter(|own| own.contains(span.over)));
        let are_apart = |a: LoopSet, b: LoopSet| !a.without(b).is_empty() && !b.without(a).is_empty();
        legs.iter().all(|leg| leg.body.is_empty())
            && loops.iter().any(|&a| loops.iter().any(|&b| are_apart(a, b)))
    })
}
