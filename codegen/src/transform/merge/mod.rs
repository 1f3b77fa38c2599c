//! The ways to carry out a merge that is alone in its nest.

mod bins;
mod buckets;
mod groups;
mod heavy;
mod scatter;

use super::{Part, Rewriter, Strategy};
use crate::arena::Id;
use crate::error::PlanError;
use crate::pass::{Manner, atomic_element};
use crate::tile::*;
use scatter::{Scatter, fold_into_targets, mark_untouched};

/// With fewer updates than this, atomics finish before a second pass could start.
const FEW_UPDATES: u64 = 1 << 14;
/// Sorting beats atomics from this many updates on, if each key moves a slice of `WIDE_SLICE` elements.
const MANY_UPDATES: u64 = 1 << 24;
const WIDE_SLICE: u64 = 32;

pub const AS_REDUCTION: Strategy = Strategy {
    name: "merge as a reduction",
    applies: |_, part| {
        Scatter::of(part).is_some_and(|Scatter { call, merge, .. }| {
            let access = &merge.targets[0];
            (0..access.subscripts.len()).all(|mode| call.kernel.subscript_loop(access, mode).is_some())
                && call.kernel.monoids[merge.monoid].builtin != Some(Builtin::Last)
        })
    },
    rewrite: |rewriter, part| rewriter.merge_densely(scatter(&part)),
};

pub const THROUGH_BINS: Strategy = Strategy {
    name: "merge through bins",
    applies: |rewriter, part| {
        Scatter::of(part).is_some_and(|scatter| {
            let is_quick = rewriter.is_atomic(&scatter) && scatter.call.steps(&scatter.loops) < FEW_UPDATES;
            !is_quick && rewriter.bins_for(&scatter).is_some()
        })
    },
    rewrite: |rewriter, part| {
        let scatter = scatter(&part);
        let (bins, threads) = rewriter.bins_for(&scatter).expect("it applies");
        rewriter.merge_through_bins(scatter, bins, threads)
    },
};

pub const BY_ATOMICS: Strategy = Strategy {
    name: "merge by atomics",
    applies: |rewriter, part| {
        Scatter::of(part).is_some_and(|scatter| {
            let updates = scatter.call.steps(&scatter.loops);
            let sorting_pays = scatter.call.steps(&scatter.slice) >= WIDE_SLICE
                && updates >= 2 * scatter.target_size()
                && (updates >= MANY_UPDATES || scatter.saved_groups().is_some());
            rewriter.is_atomic(&scatter) && !sorting_pays
        })
    },
    rewrite: |rewriter, part| {
        rewriter.dispatch(part.call, "atomics", Manner::TILES);
        Ok(())
    },
};

pub const IN_BUCKETS: Strategy = Strategy {
    name: "merge in buckets",
    applies: |rewriter, part| {
        Scatter::of(part).is_some_and(|scatter| rewriter.buckets_for(&scatter).is_some())
    },
    rewrite: |rewriter, part| {
        let scatter = scatter(&part);
        rewriter.merge_in_buckets(&scatter, rewriter.buckets_for(&scatter).expect("it applies"))
    },
};

pub const BY_GROUPS: Strategy = Strategy {
    name: "merge by groups",
    applies: |_, part| Scatter::of(part).is_some(),
    rewrite: |rewriter, part| rewriter.merge_by_groups(scatter(&part)),
};

fn scatter(part: &Part) -> Scatter {
    Scatter::of(part).expect("the strategy applies")
}

impl Rewriter<'_> {
    /// Whether atomics give the bits that the merge asks for.
    fn is_atomic(&self, Scatter { call, merge, .. }: &Scatter) -> bool {
        atomic_element(&call.kernel, merge, self.target).is_some()
    }

    fn merge_densely(&mut self, Scatter { mut call, merge, loops, .. }: Scatter) -> Result<(), PlanError> {
        let access = &merge.targets[0];
        let is_kept = |over: &Id<Loop>| {
            (0..access.subscripts.len()).any(|mode| call.kernel.subscript_loop(access, mode) == Some(*over))
        };
        let (kept, folded): (Vec<_>, Vec<_>) = loops.into_iter().partition(is_kept);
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
            Sequence { span: Span::whole(over), body: Vec::new(), items },
            &access.subscripts,
        );
        self.then(call.with_body(nested(&kept, body)), "merge as a reduction");
        Ok(())
    }
}
