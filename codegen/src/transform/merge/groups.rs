//! Merging by groups: the updates are sorted by target, stably, and each group is reduced.

use super::scatter::{Scatter, mark_untouched, update_targets};
use super::{MANY_UPDATES, WIDE_SLICE};
use crate::arena::Id;
use crate::call::{Call, SavedGroups, View};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::scalar::Binary;
use crate::tile::*;
use crate::transform::Rewriter;

impl Rewriter<'_> {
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
        let saved = self.scratch.tuple(call, "sorted", &loads, &shape, &mut SharedBuffer::default())?;
        let place = call.kernel.coordinates(&[member]);

        let mut pass = call.with_body(Vec::new());
        let item = pass.kernel.load(Access::quiet(order, place.clone()));
        pass.kernel.substitute_steps(items, item);
        pass.kernel.body = nested(&[member], saved.store(&mut pass.kernel, &place, &loads));
        self.then(pass, "items in group order");
        for (load, sorted) in loads.into_iter().zip(saved.load(&mut call.kernel, &place)) {
            call.kernel.values[load].op = Op::Cast(sorted);
        }
        Ok(())
    }

    /// Only the last update of each target is computed, so those that can meet a bad index are first all tried.
    fn check_updates(&mut self, Scatter { call, merge, loops, .. }: &Scatter) {
        let kernel = &call.kernel;
        let of_keys = kernel.closure(merge.targets[0].operands());
        let made_of = kernel.closure(merge.items.iter().copied());
        if made_of.into_iter().any(|own| kernel.may_report(own) && !of_keys.contains(&own)) {
            let mut call = call.with_body(Vec::new());
            let guard = Some(call.kernel.literal(false));
            let never = |(target, &item): (&Access, _)| {
                let item = call.kernel.convert(item, call.kernel.params[target.param].ty);
                store(Access { guard, ..target.clone() }, item)
            };
            call.kernel.body = nested(loops, merge.targets.iter().zip(&merge.items).map(never).collect());
            self.then(call, "check the updates");
        }
    }

    pub(super) fn merge_by_groups(&mut self, scatter: Scatter) -> Result<(), PlanError> {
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
        if takes_last {
            self.check_updates(&scatter);
        } else if call.steps(slice) >= WIDE_SLICE && call.steps(loops) >= MANY_UPDATES {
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
                kernel.reduction(merge.monoid, Sequence::new(span, Vec::new(), totals));
            (body, totals) = (vec![reduction], results);
        }
        body.extend(update_targets(kernel, merge, &subscripts, &totals, is_touched));
        if takes_last {
            kernel.restrict(&mut body, is_touched);
        }

        let first_item = loops.iter().position(|over| items.contains(over)).unwrap_or(0);
        let mut loops: Vec<_> = loops.iter().copied().filter(|over| !items.contains(over)).collect();
        loops.insert(first_item, group);
        self.then(call.with_body(nested(&loops, body)), "groups");
        Ok(())
    }
}
