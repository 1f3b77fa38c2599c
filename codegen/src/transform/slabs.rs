//! Cutting a loop of the grid into slabs, which run one after the other and so share their scratch.
//!
//! A sorted merge takes scratch for each update, and a split loop for each of its totals. Over all pairs of two axes,
//! those are far more than any argument has elements.

use super::long_loops::LONG_LOOP;
use super::merge::{Scatter, dense_loops};
use super::oversize::Hazard;
use super::segments::LONG_SEGMENTS;
use super::{Part, Rewriter, Strategy, with};
use crate::arena::Id;
use crate::call::Call;
use crate::error::{PlanError, within};
use crate::pass::{Scratch, atomic_element};
use crate::tile::*;

/// About the most scratch that one update takes.
const UPDATE_BYTES: u64 = 32;
/// Each takes several dispatches to plan and to record.
const MOST_SLABS: u64 = 1 << 11;
/// The updates that go through bins at once. One loop must count them.
const BINNED_UPDATES: u64 = 1 << 31;

/// The name of each of these strategies.
pub const IN_SLABS: &str = "run it in slabs";

pub const FOR_BINS: Strategy = Strategy {
    name: IN_SLABS,
    because: Some("one dispatch cannot count all its updates"),
    find: |rewriter, part| {
        with(rewriter.slabs_for_bins(part), |rewriter, slabs, part| rewriter.in_slabs(slabs, part))
    },
};

pub const FOR_SORTING: Strategy = Strategy {
    name: IN_SLABS,
    because: Some("scratch for all its updates would outgrow its arguments"),
    find: |rewriter, part| {
        with(rewriter.slabs_for_sorting(part), |rewriter, slabs, part| rewriter.in_slabs(slabs, part))
    },
};

pub const FOR_TOTALS: Strategy = Strategy {
    name: IN_SLABS,
    because: Some("scratch for all its partial totals would outgrow its arguments"),
    find: |rewriter, part| {
        with(rewriter.slabs_for_totals(part), |rewriter, slabs, part| rewriter.in_slabs(slabs, part))
    },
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
    fn slabs_for_bins(&self, part @ Part { call, .. }: &Part) -> Option<Slabs> {
        (call.steps(&nest(&call.kernel.body).0) > u32::MAX.into()).then_some(())?;
        let loops = Scatter::of(part).filter(|scatter| self.bins_for(scatter).is_some())?.loops;
        self.slabs(call, loops.iter().copied().collect(), call.steps(&loops), BINNED_UPDATES)
    }

    fn slabs_for_sorting(&self, part @ Part { call, .. }: &Part) -> Option<Slabs> {
        let least = self.tuning.slab_updates.min(self.target.binding_bytes / UPDATE_BYTES);
        let steps = |loops: LoopSet| call.steps(&loops.iter().collect::<Vec<_>>());
        let mut scratch = self.scratch_loops(part).into_iter();
        scratch.find_map(|loops| self.slabs(call, loops, steps(loops), call.largest_argument().max(least)))
    }

    /// The split is tried, to see what it takes.
    fn slabs_for_totals(&self, part @ Part { call, .. }: &Part) -> Option<Slabs> {
        let least = self.tuning.slab_totals.min(self.target.binding_bytes / UPDATE_BYTES);
        let (most, loops) = (call.largest_argument().max(least), nest(&call.kernel.body).0);
        let longest = call
            .all_spans()
            .iter()
            .filter(|span| !loops.contains(&span.over))
            .map(|span| call.loop_extent(span.over))
            .max()?;
        (call.steps(&loops).saturating_mul(longest) / 2 > most).then_some(())?;
        let split = [&LONG_SEGMENTS, &LONG_LOOP].into_iter().find_map(|split| (split.find)(self, part))?;
        let scratch = &mut Scratch { buffers: Vec::new(), binding_bytes: u64::MAX };
        let totals =
            match split(&mut Rewriter::new(self.target, self.tuning, self.aims, scratch), part.clone()) {
                Ok(()) => scratch.buffers.iter().map(|bytes| bytes.0).sum::<u64>() / 4,
                Err(PlanError::Limit { needed, .. }) => needed,
                Err(_) => return None,
            };
        // The totals of segments are as many as their items allow, however many segments there are.
        let (_, fold) = self.only_loop(part)?;
        let segment =
            if let Range::Segment { segment, .. } = fold.blocks()[0].0.range { Some(segment) } else { None };
        let varying = Dependencies::new(&call.kernel).of(fold.results()[0]);
        let kept =
            loops.into_iter().filter(|&over| varying.contains(over) && Some(over) != segment).collect();
        // Aiming at half leaves each slab room for what does not shrink with it.
        (totals > most).then(|| self.slabs(call, kept, totals, most / 2))?
    }

    /// A cut that leaves at most `most` of `size`, which grows with each of the loops `scratch`.
    fn slabs(&self, call: &Call, scratch: LoopSet, size: u64, most: u64) -> Option<Slabs> {
        (size > most && self.aims.spares_scratch).then_some(())?;
        let (kernel, spans) = (&call.kernel, call.all_spans());
        let names_segments = |over| {
            spans.iter().any(|span| matches!(span.range, Range::Segment { segment, .. } if segment == over))
        };
        let over = nest(&kernel.body).0.into_iter().find(|&over| {
            let is_wanted = scratch.contains(over) && !names_segments(over);
            call.loop_extent(over) > 1 && (is_wanted || orders_merges(kernel, over))
        })?;
        let (extent, hazard) = (call.loop_extent(over), Hazard::of(kernel, None, None));
        let all = if scratch.contains(over) { size } else { size.saturating_mul(extent) };
        let length = if scratch.contains(over) { (most / all.div_ceil(extent)).max(1) } else { 1 };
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
        let is_bounded =
            |loops: &LoopSet| loops.iter().all(|over| part.call.loop_extent(over) < Range::ENDLESS.into());
        results.into_iter().map(|result| naming(dependencies.of(result))).filter(is_bounded).collect()
    }

    fn in_slabs(&mut self, slabs: Slabs, Part { call, job, stage }: Part) -> Result<(), PlanError> {
        let Slabs { over, length, count, hazard } = slabs;
        within("slabs to keep its scratch small", count, MOST_SLABS)?;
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
