//! The ways to carry out a merge that is alone in its nest.

mod bins;
mod buckets;
mod groups;
mod heavy;
mod scatter;

use super::{Part, Rewriter, Stage, Strategy, when, with};
use crate::arena::Id;
use crate::call::Call;
use crate::error::PlanError;
use crate::pass::atomic_element;
use crate::tile::*;
pub(super) use scatter::Scatter;
use scatter::{fold_into_targets, mark_untouched};

/// With fewer updates than this, atomics finish before a second pass could start.
const FEW_UPDATES: u64 = 1 << 14;
/// Sorting beats atomics from this many updates on, if each key moves a slice of `WIDE_SLICE` elements.
const MANY_UPDATES: u64 = 1 << 24;
const WIDE_SLICE: u64 = 32;

pub const AS_REDUCTION: Strategy = Strategy {
    name: "merge as a reduction",
    because: Some("its subscripts are plain coordinates"),
    find: |rewriter, part| {
        let dense = Dense::of(part)?;
        let applies =
            dense.keeps_its_loops(&part.call) || !rewriter.prefers_atomics(&part.call, &dense.merge);
        when(applies, |rewriter, part| rewriter.merge_densely(dense, part.call))
    },
};

pub const THROUGH_BINS: Strategy = Strategy {
    name: "merge through bins",
    because: Some("it has few targets"),
    find: |rewriter, part| {
        let scatter = Scatter::of(part)?;
        let ((bins, threads), updates) = (rewriter.bins_for(&scatter)?, scatter.call.steps(&scatter.loops));
        let is_quick = rewriter.is_atomic(&scatter) && updates < FEW_UPDATES;
        let applies = !is_quick
            && updates <= u32::MAX.into()
            && !rewriter.prefers_atomics(&scatter.call, &scatter.merge);
        when(applies, move |rewriter, _| rewriter.merge_through_bins(scatter, bins, threads))
    },
};

pub const BY_ATOMICS: Strategy = Strategy {
    name: "merge by atomics",
    because: Some("they give the bits that it asks for"),
    find: |rewriter, part| {
        let scatter = Scatter::of(part)?;
        let updates = scatter.call.steps(&scatter.loops);
        let sorting_pays = scatter.call.steps(&scatter.slice) >= WIDE_SLICE
            && updates >= 2 * scatter.target_size()
            && (updates >= MANY_UPDATES || scatter.saved_groups().is_some());
        let applies = rewriter.prefers_atomics(&scatter.call, &scatter.merge)
            || (rewriter.is_atomic(&scatter) && !sorting_pays);
        when(applies, |rewriter, part| {
            rewriter.dispatch(part.call, "atomics");
            Ok(())
        })
    },
};

pub const IN_BUCKETS: Strategy = Strategy {
    name: "merge in buckets",
    because: Some("its order does not matter, and most of its targets are hit"),
    find: |rewriter, part| {
        let scatter = Scatter::of(part)?;
        with(rewriter.buckets_for(&scatter), move |rewriter, buckets, _| {
            rewriter.merge_in_buckets(&scatter, buckets)
        })
    },
};

pub const BY_GROUPS: Strategy = Strategy {
    name: "merge by groups",
    because: Some("sorted updates are combined in a fixed order"),
    find: |_, part| with(Scatter::of(part), |rewriter, scatter, _| rewriter.merge_by_groups(scatter)),
};

/// A merge whose subscripts are all coordinates, with nothing else in its nest but reductions that fission has left it.
struct Dense {
    reductions: Vec<Statement>,
    merge: Merge,
    /// The loops that the subscripts name, and the others.
    kept: Vec<Id<Loop>>,
    folded: Vec<Id<Loop>>,
}

impl Dense {
    fn of(Part { call, stage, .. }: &Part) -> Option<Self> {
        let (loops, [before @ .., Statement::Merge(merge)]) = nest(&call.kernel.body) else {
            return None;
        };
        let is_left = |statement: &Statement| {
            matches!(stage, Stage::Piece) && !statement.results().is_empty() && !statement.writes()
        };
        let named = dense_loops(&call.kernel, merge).filter(|_| before.iter().all(is_left))?;
        let (kept, folded) = loops.into_iter().partition(|over| named.contains(over));
        Some(Self { reductions: before.to_vec(), merge: merge.clone(), kept, folded })
    }

    /// Whether the reduction is over one of the kernel's own loops, so that a written schedule has a dim for it.
    fn keeps_its_loops(&self, call: &Call) -> bool {
        let mut long = self.folded.iter().filter(|&&over| call.loop_extent(over) != 1);
        long.next().is_none_or(|&over| long.next().is_none() && !call.kernel.loops[over].reversed)
    }
}

/// The loops that subscript the target of `merge`, if it can be a reduction over the others.
pub(super) fn dense_loops(kernel: &Kernel, merge: &Merge) -> Option<Vec<Id<Loop>>> {
    let access = &merge.targets[0];
    let loops = (0..access.subscripts.len()).map(|mode| kernel.subscript_loop(access, mode));
    loops.collect::<Option<_>>().filter(|_| kernel.monoids[merge.monoid].builtin != Some(Builtin::Last))
}

impl Rewriter<'_> {
    /// Atomics are the one way to merge that follows any written schedule.
    fn prefers_atomics(&self, call: &Call, merge: &Merge) -> bool {
        self.written(call).is_some() && atomic_element(&call.kernel, merge, self.target).is_some()
    }

    /// Whether atomics give the bits that the merge asks for.
    fn is_atomic(&self, Scatter { call, merge, .. }: &Scatter) -> bool {
        atomic_element(&call.kernel, merge, self.target).is_some()
    }

    fn merge_densely(&mut self, dense: Dense, mut call: Call) -> Result<(), PlanError> {
        let schedule = self.written(&call).filter(|_| dense.keeps_its_loops(&call));
        let Dense { reductions, merge, kept, folded } = dense;
        let access = &merge.targets[0];
        let over = call.flatten(&folded)?;
        let kernel = &mut call.kernel;
        mark_untouched(kernel, merge.monoid);
        let guarded = merge.items.iter().zip(kernel.monoids[merge.monoid].identity.clone());
        let items = guarded
            .map(|(&item, identity)| access.guard.map_or(item, |guard| kernel.select(guard, item, identity)))
            .collect();
        let body = fold_into_targets(
            kernel,
            &merge,
            Sequence::new(Span::whole(over), reductions, items),
            &access.subscripts,
        );
        (kernel.body, kernel.schedule) = (nested(&kept, body), schedule);
        self.then(call, "merge as a reduction");
        Ok(())
    }
}
