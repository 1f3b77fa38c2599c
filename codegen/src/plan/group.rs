//! The passes of [`Kernel::group_by`]: a stable radix sort on the bits that keys can have, then a scan for the runs.

use super::rewrite::{nested, store};
use super::scratch::Shelf;
use super::{PlanError, Planning, Tuning, auto};
use crate::arena::Id;
use crate::call::{Call, SavedGroups, View};
use crate::dtype::Dtype;
use crate::ir::*;
use crate::scalar::{Binary, Unary};
use crate::spec::{Method, SortPass};

impl Planning<'_> {
    /// Groups `keys`, which are below `targets` or [`NO_INDEX`], into scratch.
    pub(super) fn group_keys(&mut self, keys: View, targets: u32) -> Result<SavedGroups, PlanError> {
        let items = keys.layout.size() as u32;
        let extents =
            [targets, items, items.min(targets).saturating_add(1), items.min(targets)].map(u64::from).into();
        let mut call = Call {
            kernel: Kernel::group_by(),
            extents,
            operands: vec![None, Some(keys.into())],
            buffers: Vec::new(),
        };
        let mut shelf = Shelf::default();
        let mut output = |axis| self.scratch_view(&call, Dtype::U32, &[axis], &mut shelf);
        let [_, items, bounds, groups] = Kernel::group_axes();
        let groups =
            SavedGroups { order: output(items)?, offsets: output(bounds)?, touched: output(groups)? };
        call.operands
            .extend([&groups.order, &groups.offsets, &groups.touched].map(|view| Some(view.clone().into())));
        self.group(call)?;
        Ok(groups)
    }

    pub(super) fn group(&mut self, mut call: Call) -> Result<(), PlanError> {
        let [keys, ..] = Kernel::group_tensors();
        if call.operand(keys).view.layout.size() > 0 {
            call.operands[keys.index()] = Some(self.sort(call.clone())?.into());
        }
        self.find_runs(call)
    }

    /// Fills `order`, and gives the sorted keys.
    fn sort(&mut self, mut call: Call) -> Result<View, PlanError> {
        let ([keys, sorted_order, ..], [targets, items, ..]) =
            (Kernel::group_tensors(), Kernel::group_axes());
        // The teams' counts and masks must fit beside 4 KiB for the scan.
        let is_roomy = self.planner.target.shared_bytes >= 20 << 10;
        let (most_bits, rounds) = (if is_roomy { 8 } else { 7 }, self.planner.tuning.sort_rounds);
        let bits = (call.extent(targets) | 1).ilog2() + 1;
        let passes = bits.div_ceil(most_bits);
        let digit_bits = bits.div_ceil(passes);

        let (shift, radix) = (call.add_axis("shift", 0), call.add_axis("radix", 1 << digit_bits));
        let tiles = call.add_axis("tiles", call.extent(items).div_ceil(SortPass::THREADS * rounds));
        let mut scratch = |name, shape: &[Id<Axis>]| {
            self.scratch(&mut call, name, Dtype::U32, shape, &mut Shelf::default())
        };
        let (table, order, sorted_keys) = (
            scratch("table", &[radix, tiles])?,
            scratch("origins", &[items])?,
            scratch("sorted_keys", &[items])?,
        );
        let mut spare_keys = if passes > 1 {
            Some(self.scratch_view(&call, Dtype::U32, &[items], &mut Shelf::default())?)
        } else {
            None
        };

        let (digit, tile) = (call.add_loop("digit", radix), call.add_loop("tile", tiles));
        let cell = Access::quiet(table, call.kernel.coordinates(&[digit, tile]));
        let count = call.kernel.load(cell.clone());
        let summing = nested(
            &[digit],
            vec![running_count(&mut call.kernel, tile, count, |_, sum| vec![store(cell, sum)])],
        );

        // The two orders change places before each pass, and the last pass must write the caller's.
        if passes % 2 == 1 {
            call.operands.swap(order.index(), sorted_order.index());
        }
        for pass in 0..passes {
            call.extents[shift.index()] = (pass * digit_bits).into();
            call.operands.swap(order.index(), sorted_order.index());
            let counting = SortPass {
                keys,
                order: None,
                sorted_keys,
                sorted_order,
                table,
                targets,
                shift,
                max_radix: 1 << digit_bits.max(5),
                rounds,
            };
            let moving = SortPass { order: (pass > 0).then_some(order), ..counting };
            let mut by_tile = call.with_body(nested(&[tile], Vec::new()));
            // The threads are along a dim that no loop walks.
            let threads = by_tile.kernel.dims.push(Dim { name: "thread".into() });
            by_tile.kernel.schedule = Some(Schedule::one_each(threads, SortPass::THREADS));
            self.emit(by_tile.clone(), "count digits", Method::CountDigits(counting), 1)?;
            self.pass(call.with_body(summing.clone()), "sum the counts")?;
            self.emit(by_tile, "move by digit", Method::MoveByDigit(moving), 1)?;
            call.operands.swap(keys.index(), sorted_keys.index());
            // The caller's keys are only read.
            if let Some(spare) = spare_keys.take() {
                call.operands[sorted_keys.index()] = Some(spare.into());
            }
        }
        Ok(call.operand(keys).view.clone())
    }

    /// Fills `offsets` and `touched` from the sorted keys.
    fn find_runs(&mut self, mut call: Call) -> Result<(), PlanError> {
        let ([keys, _, offsets, touched], [targets, items, bounds, _]) =
            (Kernel::group_tensors(), Kernel::group_axes());
        let mut shelf = Shelf::default();
        let [group_count, item_count] = [
            self.scratch(&mut call, "group_count", Dtype::U32, &[], &mut shelf)?,
            self.scratch(&mut call, "item_count", Dtype::U32, &[], &mut shelf)?,
        ];
        let (item, bound) = (call.add_loop("item", items), call.add_loop("group", bounds));
        let has_items = call.extent(items) > 0;
        let kernel = &mut call.kernel;
        let guarded = |param, positions: &[Id<Value>], guard| Access {
            guard: Some(guard),
            ..Access::quiet(param, positions.iter().copied())
        };
        // A key, and whether there is one at that position that has a target.
        let key_at = |kernel: &mut Kernel, position| {
            let (key, targets, items) = (
                kernel.load(Access::quiet(keys, [position])),
                kernel.extent_of(targets),
                kernel.extent_of(items),
            );
            let (has_target, exists) =
                (kernel.binary(Binary::Lt, key, targets), kernel.binary(Binary::Lt, position, items));
            (key, kernel.binary(Binary::And, has_target, exists))
        };

        let here = kernel.loops[item].coordinate;
        let (before, after) = (kernel.with(here, Binary::Sub, 1), kernel.with(here, Binary::Add, 1));
        let [(key, counts), (previous, _), (_, next_counts)] =
            [here, before, after].map(|position| key_at(kernel, position));
        let (differs, is_first) =
            (kernel.binary(Binary::Ne, key, previous), kernel.with(here, Binary::Eq, 0));
        let starts = kernel.binary(Binary::Or, differs, is_first);
        let is_head = kernel.binary(Binary::And, starts, counts);
        let ends = kernel.value(Op::Unary(Unary::Not, next_counts), Dtype::Bool);
        let is_last = kernel.binary(Binary::And, counts, ends);
        let head = kernel.convert(is_head, Dtype::U32);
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
        let any_counts = key_at(kernel, zero).1;
        let [groups, counted] =
            [group_count, item_count].map(|param| kernel.load(guarded(param, &[], any_counts)));
        let group = kernel.loops[bound].coordinate;
        let is_spare = kernel.binary(Binary::Le, groups, group);
        let padding = [(offsets, counted), (touched, none)]
            .map(|(param, value)| store(guarded(param, &[group], is_spare), value));

        if has_items {
            // Its guarded stores are branches, which a thread takes one after another: so give each few items.
            let mut finding = call.with_body(vec![heads]);
            auto::choose(
                &mut finding,
                &self.planner.target,
                &Tuning { bytes_in_flight: 16, ..self.planner.tuning.clone() },
            );
            self.pass(finding, "find the runs")?;
        }
        self.pass(call.with_body(nested(&[bound], padding.to_vec())), "mark the spare groups")
    }
}

/// An inclusive sum of the u32 `count` along `over`.
fn running_count(
    kernel: &mut Kernel,
    over: Id<Loop>,
    count: Id<Value>,
    body: impl FnOnce(&mut Kernel, Id<Value>) -> Vec<Statement>,
) -> Statement {
    let monoid = kernel.builtin_monoid(Builtin::Sum, Dtype::U32.into());
    let sum = kernel.value(Op::Result, Dtype::U32);
    let sequence = Sequence { span: Span::whole(over), body: Vec::new(), items: vec![count] };
    let start = kernel.monoids[monoid].identity.clone();
    Statement::Scan(Scan {
        monoid,
        sequence,
        exclusive: false,
        start,
        results: vec![sum],
        body: body(kernel, sum),
    })
}
