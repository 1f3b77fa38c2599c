//! A sorted merge takes scratch for each update. Where those are many more than any argument has elements, as over all
//! pairs, a loop is cut into slabs, which run one after the other and so share their scratch.

use super::{Scatter, dense_loops};
use crate::arena::Id;
use crate::call::Call;
use crate::error::{PlanError, within};
use crate::pass::atomic_element;
use crate::tile::*;
use crate::transform::oversize::Hazard;
use crate::transform::{Part, Rewriter, Strategy};

/// About the most scratch that one update takes.
const UPDATE_BYTES: u64 = 32;
/// Each takes several dispatches to plan and to record.
const MOST_SLABS: u64 = 1 << 10;

pub const IN_SLABS: Strategy = Strategy {
    name: "merge in slabs",
    because: Some("scratch for all its updates would outgrow its arguments"),
    applies: |rewriter, part| rewriter.slabs_for(part).is_some(),
    rewrite: |rewriter, part| rewriter.merge_in_slabs(rewriter.slabs_for(&part).expect("it applies"), part),
};

struct Slabs {
    /// The loop of the nest that is cut.
    over: Id<Loop>,
    /// The steps of it in each.
    length: u64,
    /// How many there will be, with those that further cuts make.
    count: u64,
    hazard: Option<Hazard>,
}

impl Rewriter<'_> {
    fn slabs_for(&self, part @ Part { call, .. }: &Part) -> Option<Slabs> {
        let least = self.tuning.slab_updates.min(self.target.binding_bytes / UPDATE_BYTES);
        let most = call.largest_argument().max(least);
        let steps = |loops: LoopSet| call.steps(&loops.iter().collect::<Vec<_>>());
        let scratch = self.scratch_loops(part).into_iter().find(|&loops| steps(loops) > most)?;
        self.aims.spares_scratch.then_some(())?;

        let (kernel, spans) = (&call.kernel, call.all_spans());
        let names_segments = |over| {
            spans.iter().any(|span| matches!(span.range, Range::Segment { segment, .. } if segment == over))
        };
        let over = nest(&kernel.body).0.into_iter().find(|&over| {
            let is_wanted = scratch.contains(over) && !names_segments(over);
            call.loop_extent(over) > 1 && (is_wanted || orders_merges(kernel, over))
        })?;
        let (extent, hazard) = (call.loop_extent(over), Hazard::of(kernel, None, None));
        let all = steps(scratch.union(LoopSet::of(over)));
        let length = if scratch.contains(over) { (most / (all / extent)).max(1) } else { 1 };
        let count = extent.div_ceil(length);
        (!names_segments(over) && hazard.is_none_or(|hazard| hazard.is_removable(call))).then(|| Slabs {
            over,
            length: extent.div_ceil(count),
            count: count.max(all.div_ceil(most)),
            hazard,
        })
    }

    /// The loops of each scratch tensor that the merges of `part` would take: the keys of one that is alone, or else
    /// the results that fission would save for them.
    fn scratch_loops(&self, part: &Part) -> Vec<LoopSet> {
        if let Some(scatter) = Scatter::of(part) {
            let is_sorted = scatter.saved_groups().is_none();
            return is_sorted.then(|| scatter.items.into_iter().collect()).into_iter().collect();
        }
        let (kernel, mut results) = (&part.call.kernel, Vec::new());
        walk(&kernel.body, &mut |statement, _| {
            if let Statement::Merge(merge) = statement
                && atomic_element(kernel, merge, self.target).is_none()
                && dense_loops(kernel, merge).is_none()
            {
                let used = kernel.closure(statement.operands()).into_iter();
                results.extend(used.filter(|&value| kernel.values[value].op == Op::Result));
            }
        });
        if results.is_empty() {
            return Vec::new();
        }
        // An item says which segment it is in.
        let (dependencies, spans) = (Dependencies::new(kernel), part.call.all_spans());
        let naming = |loops: LoopSet| {
            let implied = spans.iter().filter_map(|span| match span.range {
                Range::Segment { segment, .. } if loops.contains(span.over) => Some(segment),
                _ => None,
            });
            loops.without(implied.collect())
        };
        results.into_iter().map(|result| naming(dependencies.of(result))).collect()
    }

    fn merge_in_slabs(&mut self, slabs: Slabs, Part { call, job, stage }: Part) -> Result<(), PlanError> {
        let Slabs { over, length, count, hazard } = slabs;
        within("slabs of one merge", count, MOST_SLABS)?;
        let calls = match hazard {
            Some(hazard) => self.without(hazard, call)?,
            None => {
                let extent = call.loop_extent(over);
                let origins = (0..extent).step_by(length as usize);
                origins
                    .map(|origin| slab(&call, over, origin as u32, length.min(extent - origin) as u32))
                    .collect()
            }
        };
        self.parts.extend(calls.into_iter().map(|call| Part { call, job, stage }));
        Ok(())
    }
}

/// Whether the steps of `over` may reach one element in an order that matters.
fn orders_merges(kernel: &Kernel, over: Id<Loop>) -> bool {
    let mut found = false;
    walk(&kernel.body, &mut |statement, _| {
        if let Statement::Merge(Merge { monoid, targets, .. }) = statement {
            let mut modes = 0..targets[0].subscripts.len();
            found |= !kernel.monoids[*monoid].commutative
                && !modes.any(|mode| kernel.subscript_loop(&targets[0], mode) == Some(over));
        }
    });
    found
}

/// `call` with `length` steps of `over`, from `origin`. Both are extents, so all slabs have the same shaders.
fn slab(call: &Call, over: Id<Loop>, origin: u32, length: u32) -> Call {
    let mut call = call.clone();
    let [origin, length] =
        [("slab_origin", origin), ("slab", length)].map(|(name, own)| call.add_axis(name, own));
    let kernel = &mut call.kernel;
    let within = kernel.new_loop(length, kernel.loops[over].dim);
    let step = kernel.build(|build| (build.extent(origin) + build.coordinate(within)).id);
    kernel.substitute_steps(&[over], step);
    edit(&mut kernel.body, &mut |statement| {
        if let Statement::For { span, .. } = statement
            && span.over == over
        {
            span.over = within;
        }
    });
    call
}
