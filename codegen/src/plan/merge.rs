//! Choosing how a merge is carried out, and deriving the passes for it.
//!
//! | When | How |
//! |---|---|
//! | no subscript comes from data | an ordinary reduction |
//! | the monoid commutes and the target is small | bins for each thread, then a reduction of the workgroups' totals |
//! | atomics give the right bits, and sorting would not be faster | atomics |
//! | the monoid commutes, slices are narrow and most targets are hit | sort into buckets of targets, and merge each in shared memory |
//! | otherwise | group the updates by target, stably, and reduce each group |

use super::rewrite::nested;
use super::scatter::{Scatter, fold_into_targets, key, mark_untouched, update_targets};
use super::scratch::Shelf;
use super::{MAX_TURNS, PlanError, Planning, Tuning, auto};
use crate::arena::Id;
use crate::call::{Call, SavedGroups, View};
use crate::dtype::Dtype;
use crate::ir::*;
use crate::lower::atomic_element;
use crate::scalar::Binary;
use crate::spec::{Bins, Method};

/// The fewest threads in a workgroup that fills bins: one for each bank.
const LEAST_BIN_THREADS: u64 = 32;
/// The shared memory that bins are given if they can do with it, so that several workgroups run at once.
const USUAL_BIN_BYTES: u64 = 32 << 10;
/// With fewer updates than this, atomics finish before a second pass could start.
const FEW_UPDATES: u64 = 1 << 14;
/// Sorting beats atomics from this many updates on, if each key moves a slice of `WIDE_SLICE` elements.
const MANY_UPDATES: u64 = 1 << 24;
const WIDE_SLICE: u64 = 32;

impl Planning<'_> {
    pub(super) fn merge(&mut self, call: Call, loops: Vec<Id<Loop>>, merge: Merge) -> Result<(), PlanError> {
        let scatter = Scatter::new(call, loops, merge);
        let (call, merge) = (&scatter.call, &scatter.merge);
        let (access, monoid) = (&merge.targets[0], &call.kernel.monoids[merge.monoid]);
        let updates = call.steps(&scatter.loops);
        let is_atomic = atomic_element(&call.kernel, merge, &self.planner.target).is_some();
        let is_dense =
            (0..access.subscripts.len()).all(|mode| call.kernel.subscript_loop(access, mode).is_some());

        if is_dense && monoid.builtin != Some(Builtin::Last) {
            return self.merge_densely(scatter);
        }
        if let Some((bins, threads)) =
            self.bins_for(&scatter).filter(|_| !is_atomic || updates >= FEW_UPDATES)
        {
            return self.merge_through_bins(scatter, bins, threads);
        }
        let repeats = updates >= 2 * scatter.target_size();
        let sorting_pays = call.steps(&scatter.slice) >= WIDE_SLICE
            && repeats
            && (updates >= MANY_UPDATES || scatter.saved_groups().is_some());
        if is_atomic && !sorting_pays {
            return self.emit(scatter.call, "atomics", Method::Tiles, usize::MAX);
        }
        match self.buckets_for(&scatter) {
            Some(buckets) => self.merge_in_buckets(&scatter, buckets),
            None => self.merge_by_groups(scatter),
        }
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
        self.pass(call.with_body(nested(&kept, body)), "merge as a reduction")
    }

    /// How many bins each thread would have, and how many threads a workgroup, if they fit.
    fn bins_for(&self, scatter: &Scatter) -> Option<(u32, u32)> {
        let (kernel, target) = (&scatter.call.kernel, &self.planner.target);
        let monoid = &kernel.monoids[scatter.merge.monoid];
        let bins = scatter.target_size().max(1).next_multiple_of(16);
        let bytes = bins.checked_mul(
            monoid.identity.iter().map(|&field| u64::from(kernel.dtype(field).size().max(4))).sum(),
        )?;
        let threads = (USUAL_BIN_BYTES.min(target.shared_bytes.into()) / bytes)
            .clamp(LEAST_BIN_THREADS, self.planner.tuning.threads.into());
        let fits = bytes.saturating_mul(threads) <= target.shared_bytes.into()
            && scatter.call.steps(&scatter.loops) <= u32::MAX.into();
        (monoid.commutative && fits).then_some((bins as u32, 1 << threads.ilog2()))
    }

    fn merge_through_bins(&mut self, scatter: Scatter, bins: u32, columns: u32) -> Result<(), PlanError> {
        let size = scatter.target_size() as u32;
        let Scatter { mut call, merge, loops, .. } = scatter;
        let (tuning, access) = (&self.planner.tuning, &merge.targets[0]);
        mark_untouched(&mut call.kernel, merge.monoid);
        let over = call.flatten(&loops)?;

        let (accesses, threads) =
            (tuning.bin_accesses, columns.max(tuning.bin_threads.min(self.planner.target.threads)));
        let tuning = Tuning {
            threads,
            streaming_bytes: accesses * 16,
            accesses_in_flight: accesses * 4,
            ..tuning.clone()
        };
        call.kernel.body = nested(&[over], vec![Statement::Merge(merge.clone())]);
        auto::choose(&mut call, &self.planner.target, &tuning);
        let distribution = super::distribution(&call);
        let tile = call.tile(over, &distribution);
        // A thread should merge at least as many items as it has bins to clear.
        let least = (u64::from(bins * columns)).div_ceil(tile);
        let (chunk, range) = call.chunks(over, tile, tuning.bin_workgroups, least..=MAX_TURNS);
        let bin_axis = call.add_axis("bins", size);
        let shape = [call.kernel.loops[chunk].axis, bin_axis];
        let stash = self.stash(&mut call, "totals", &merge.items, &shape, &mut Shelf::default())?;

        let mut filling = call.clone();
        let bin = key(&mut filling, access, &(0..access.subscripts.len()).collect::<Vec<_>>())?;
        let targets = stash.accesses(&[filling.kernel.loops[chunk].coordinate, bin]).collect();
        let body = vec![Statement::Merge(Merge { targets, ..merge.clone() })];
        filling.kernel.body = nested(&[chunk], vec![Statement::For { span: Span { over, range }, body }]);
        self.emit(
            filling,
            "private bins",
            Method::Bins(Bins {
                count: bins,
                columns: columns.min(distribution.threads()),
                batch: tuning.bin_batch,
            }),
            usize::MAX,
        )?;

        let bin = call.add_loop("bin", bin_axis);
        let kernel = &mut call.kernel;
        let positions = kernel.coordinates(&[chunk, bin]);
        let sequence =
            Sequence { span: Span::whole(chunk), body: Vec::new(), items: stash.load(kernel, &positions) };
        let place = Access::quiet(
            access.param,
            kernel.unflatten(&kernel.params[access.param].shape.clone(), positions[1]),
        );
        let body = fold_into_targets(kernel, &merge, sequence, &place.subscripts);
        self.pass(call.with_body(nested(&[bin], body)), "totals of bins")
    }

    /// The items in the order of their keys, the offsets that cut that into groups, and each group's key, unless that is
    /// its number.
    fn groups(&mut self, scatter: &Scatter) -> Result<(View, View, Option<View>), PlanError> {
        let SavedGroups { order, offsets, touched } = match scatter.saved_groups() {
            Some(groups) => groups.clone(),
            None => {
                let (keys, count) = (self.keys(scatter, |_, key| key)?, scatter.key_count() as u32);
                // Few groups are then empty, and a search for each costs less than listing the others.
                if count <= keys.count() / 2 {
                    return self.group_densely(keys, count).map(|[order, offsets]| (order, offsets, None));
                }
                self.group_keys(keys, count)?
            }
        };
        Ok((order, offsets, Some(touched)))
    }

    /// Moves what the merge loads once for each item into a pass of its own, which leaves it in the groups' order.
    /// There the small arrays stay in the cache, which the stream of slices would otherwise push them out of.
    fn sort_item_loads(
        &mut self,
        call: &mut Call,
        merge: &Merge,
        items: &[Id<Loop>],
        order: Id<Param>,
        member: Id<Loop>,
    ) -> Result<(), PlanError> {
        let (dependencies, item_loops) = (Dependencies::new(&call.kernel), items.iter().copied().collect());
        let is_item_load = |&value: &Id<Value>| {
            let loops = dependencies.of(value);
            matches!(call.kernel.values[value].op, Op::Load(_))
                && !loops.is_empty()
                && loops.without(item_loops).is_empty()
        };
        let loads: Vec<_> =
            call.kernel.closure(merge.items.iter().copied()).into_iter().filter(is_item_load).collect();
        if loads.is_empty() {
            return Ok(());
        }
        let shape = call.kernel.axes_of(&[member]);
        let stash = self.stash(call, "sorted", &loads, &shape, &mut Shelf::default())?;
        let place = call.kernel.coordinates(&[member]);

        let mut pass = call.with_body(Vec::new());
        let item = pass.kernel.load(Access::quiet(order, place.clone()));
        pass.kernel.substitute_steps(items, item);
        pass.kernel.body = nested(&[member], stash.store(&mut pass.kernel, &place, &loads));
        self.pass(pass, "items in group order")?;
        for (load, sorted) in loads.into_iter().zip(stash.load(&mut call.kernel, &place)) {
            call.kernel.values[load].op = Op::Cast(sorted);
        }
        Ok(())
    }

    fn merge_by_groups(&mut self, scatter: Scatter) -> Result<(), PlanError> {
        let (order, offsets, touched) = self.groups(&scatter)?;
        let (mut call, Scatter { merge, loops, slice, items, .. }) = (scatter.call.clone(), &scatter);
        let [item_count, end_count] = [&order, &offsets].map(|view| view.layout.size() as u32);
        let [item_axis, bounds, count] =
            [("items", item_count), ("group_ends", end_count), ("groups", end_count - 1)]
                .map(|(name, extent)| call.add_axis(name, extent));
        let order = call.add_tensor("order", Role::In, Dtype::U32, vec![item_axis], order);
        let offsets = call.add_tensor(
            "offsets",
            Role::Segments { count, items: item_axis },
            Dtype::U32,
            vec![bounds],
            offsets,
        );
        let touched = touched.map(|view| call.add_tensor("touched", Role::In, Dtype::U32, vec![count], view));
        let (group, member) = (call.add_loop("group", count), call.add_loop("member", item_axis));

        mark_untouched(&mut call.kernel, merge.monoid);
        let takes_last = call.kernel.monoids[merge.monoid].builtin == Some(Builtin::Last);
        if !takes_last && call.steps(slice) >= WIDE_SLICE && call.steps(loops) >= MANY_UPDATES {
            self.sort_item_loads(&mut call, merge, items, order, member)?;
        }

        let kernel = &mut call.kernel;
        let number = kernel.loops[group].coordinate;
        let [start, end] = kernel.segment_bounds(offsets, number);
        let key = match touched {
            Some(touched) => kernel.load(Access::quiet(touched, [number])),
            None => kernel.value(Op::Cast(number), Dtype::U32),
        };
        let is_touched = kernel.binary(Binary::Lt, start, end);
        let subscripts = scatter.subscripts_at(kernel, key);

        let place =
            if takes_last { kernel.with(end, Binary::Sub, 1) } else { kernel.loops[member].coordinate };
        let item = kernel.load(Access::quiet(order, [place]));
        kernel.substitute_steps(items, item);
        let mut body = Vec::new();
        let mut totals = merge.items.clone();
        if !takes_last {
            let span = Span { over: member, range: kernel.segment(offsets, group) };
            let (reduction, results) =
                kernel.reduction(merge.monoid, Sequence { span, body: Vec::new(), items: totals });
            (body, totals) = (vec![reduction], results);
        }
        body.extend(update_targets(kernel, merge, &subscripts, &totals, is_touched));
        if takes_last {
            kernel.restrict(&mut body, is_touched);
        }

        let first_item = loops.iter().position(|over| items.contains(over)).unwrap_or(0);
        let mut loops: Vec<_> = loops.iter().copied().filter(|over| !items.contains(over)).collect();
        loops.insert(first_item, group);
        self.pass(call.with_body(nested(&loops, body)), "groups")
    }
}
