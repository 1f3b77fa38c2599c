//! The passes of [`Kernel::group_by`]: a sort, then a scan for the runs.

use super::Keys;
use crate::arena::Id;
use crate::call::{Call, SavedGroups, View};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::scalar::Binary;
use crate::schedule::{Tuning, auto};
use crate::tile::*;
use crate::transform::Rewriter;
use crate::transform::{Part, Strategy, when};

pub const GROUP: Strategy = Strategy {
    name: "group by sorting",
    because: Some("equal keys must come together, in order"),
    find: |_, part| {
        when(part.call.kernel.body == [Statement::Group], |rewriter, Part { call, .. }| {
            let view = call.operand(Kernel::group_tensors()[0]).view.clone();
            rewriter.group(call, Keys { view, making: None, shared: SharedBuffer::default() })
        })
    },
};

impl Rewriter<'_> {
    /// Groups `keys`, which are below `targets` or [`NO_INDEX`], into scratch.
    pub(crate) fn group_keys(&mut self, keys: Keys, targets: u32) -> Result<SavedGroups, PlanError> {
        let items = keys.count();
        let extents =
            [targets, items, items.min(targets).saturating_add(1), items.min(targets)].map(u64::from).into();
        let mut call = Call {
            kernel: Kernel::group_by(),
            extents,
            operands: vec![None, Some(keys.view.clone().into())],
            ..Call::named("")
        };
        let mut shared = SharedBuffer::default();
        let mut output = |axis| self.scratch.dense(&call, Dtype::U32, &[axis], &mut shared);
        let [_, items, bounds, groups] = Kernel::group_axes();
        let groups =
            SavedGroups { order: output(items)?, offsets: output(bounds)?, touched: output(groups)? };
        call.operands
            .extend([&groups.order, &groups.offsets, &groups.touched].map(|view| Some(view.clone().into())));
        self.group(call, keys)?;
        Ok(groups)
    }

    /// The order of `keys`, which are not empty, and offsets into it for every one of `targets`, in scratch.
    pub(crate) fn group_densely(&mut self, keys: Keys, targets: u32) -> Result<[View; 2], PlanError> {
        let mut shared = SharedBuffer::default();
        let [sorted, order] = [&mut SharedBuffer::default(), &mut shared]
            .map(|shared| self.scratch.view(keys.view.layout.clone(), Dtype::U32, shared));
        self.sort(keys, targets, 0, Entries::Apart { keys: sorted.clone(), order: order.clone() })?;
        Ok([order, self.key_offsets(sorted, targets, 0, &mut shared)?])
    }

    fn group(&mut self, mut call: Call, unsorted: Keys) -> Result<(), PlanError> {
        let ([keys, order, ..], [targets, items, ..]) = (Kernel::group_tensors(), Kernel::group_axes());
        let order = call.operand(order).view.clone();
        if call.extent(items) > 0 {
            let sorted = self.scratch.dense(&call, Dtype::U32, &[items], &mut SharedBuffer::default())?;
            self.sort(unsorted, call.extent(targets), 0, Entries::Apart { keys: sorted.clone(), order })?;
            call.operands[keys.index()] = Some(sorted.into());
        }
        self.find_runs(call)
    }

    /// Fills `offsets` and `touched` from the sorted keys.
    fn find_runs(&mut self, mut call: Call) -> Result<(), PlanError> {
        let ([keys, _, offsets, touched], [targets, items, bounds, _]) =
            (Kernel::group_tensors(), Kernel::group_axes());
        let mut shared = SharedBuffer::default();
        let [group_count, item_count] = [
            self.scratch.tensor(&mut call, "group_count", Dtype::U32, &[], &mut shared)?,
            self.scratch.tensor(&mut call, "item_count", Dtype::U32, &[], &mut shared)?,
        ];
        let (item, bound) = (call.add_loop("item", items), call.add_loop("group", bounds));
        let has_items = call.extent(items) > 0;
        let kernel = &mut call.kernel;
        let guarded = |param, positions: &[Id<Value>], guard| Access {
            guard: Some(guard),
            ..Access::quiet(param, positions.iter().copied())
        };
        // A key, and whether there is one at that position that has a target.
        let key_at = |build: &Builder, position: Id<Value>| {
            let key = build.element(keys, position);
            [key.id, (key.lt(build.extent(targets)) & build.value(position).lt(build.extent(items))).id]
        };
        let [here, after, key, is_head, is_last, head] = kernel.build(|build| {
            let here = build.coordinate(item);
            let after = here + 1;
            let [[key, counts], [previous, _], [_, next_counts]] =
                [here, here - 1, after].map(|at| key_at(build, at.id).map(|value| build.value(value)));
            let is_head = (key.differs(previous) | here.equals(0)) & counts;
            let is_last = counts & !next_counts;
            [here, after, key, is_head, is_last, is_head.cast(Dtype::U32)].map(|value| value.id)
        });
        let heads = running_count(kernel, item, head, |kernel, so_far| {
            let group = kernel.with(so_far, Binary::Sub, 1);
            let at_heads = [(offsets, here), (touched, key)]
                .map(|(param, value)| store(guarded(param, &[group], is_head), value));
            let at_last = [(group_count, so_far), (item_count, after)]
                .map(|(param, value)| store(guarded(param, &[], is_last), value));
            [at_heads, at_last].concat()
        });

        // If the first key has no target, none has, and the counts were never written.
        let (zero, none) = (kernel.literal(0), kernel.literal(NO_INDEX));
        let any_counts = kernel.build(|build| key_at(build, zero)[1]);
        let [groups, counted] =
            [group_count, item_count].map(|param| kernel.load(guarded(param, &[], any_counts)));
        let group = kernel.loops[bound].coordinate;
        let is_spare = kernel.binary(Binary::Le, groups, group);
        let padding = [(offsets, counted), (touched, none)]
            .map(|(param, value)| store(guarded(param, &[group], is_spare), value));

        if has_items {
            // Its guarded stores are branches, which a thread takes one after another: so give each few items.
            let mut finding = call.with_body(vec![heads]);
            auto::choose(&mut finding, self.target, &Tuning { bytes_in_flight: 16, ..self.tuning.clone() });
            self.then(finding, "find the runs");
        }
        self.then(call.with_body(nested(&[bound], padding.to_vec())), "mark the spare groups");
        Ok(())
    }
}
