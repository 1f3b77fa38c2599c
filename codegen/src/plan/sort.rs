//! A stable radix sort of keys, with their positions, by only the bits that matter.

use super::rewrite::{nested, running_count, store};
use super::scratch::Shelf;
use super::{PlanError, Planning};
use crate::arena::Id;
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::ir::{Access, Axis, Dim, NO_INDEX, Op, Param, Role, Schedule};
use crate::lower::sort_shared_bytes;
use crate::scalar::Binary;
use crate::spec::{Entries, Method, SortPass};

/// The bits of the keys from 0 to `greatest`.
pub fn key_bits(greatest: u32) -> u32 {
    (greatest | 1).ilog2() + 1
}

impl Planning<'_> {
    /// The passes that sort by this many bits.
    fn sort_passes(&self, bits: u32) -> u32 {
        let (target, wanted) = (&self.planner.target, self.planner.tuning.sort_bits);
        let fits = |bits: &u32| sort_shared_bytes(1 << bits, target) <= target.shared_bytes;
        bits.div_ceil((1..=wanted).rfind(fits).unwrap_or(1))
    }

    /// Sorts `keys`, which are not empty, by all but their `low_bits`. Those past `targets` count as `targets`.
    pub(super) fn sort(
        &mut self,
        keys: View,
        targets: u32,
        low_bits: u32,
        sorted: Entries<View>,
    ) -> Result<(), PlanError> {
        let bits = key_bits(targets >> low_bits);
        let passes = self.sort_passes(bits);
        let digit_bits = bits.div_ceil(passes);
        let max_radix = (1 << digit_bits).max(SortPass::TEAM);
        let rounds = self.planner.tuning.sort_rounds << u32::from(max_radix >= SortPass::THREADS);

        let mut call = Call::named("sort");
        let count = keys.layout.size() as u32;
        let [items, pair, targets, shift, bunches, tiles, bunch] = [
            ("items", count),
            ("pair", 2),
            ("targets", targets),
            ("shift", 0),
            ("bunches", (1_u32 << digit_bits).div_ceil(SortPass::BUNCH)),
            ("tiles", count.div_ceil(SortPass::THREADS * rounds)),
            ("bunch", SortPass::BUNCH),
        ]
        .map(|(name, extent)| call.add_axis(name, extent));
        let counts =
            self.scratch(&mut call, "counts", Dtype::U32, &[bunches, tiles, bunch], &mut Shelf::default())?;
        let loops = [("bunch", bunches), ("tile", tiles), ("digit", bunch)];
        let [bunch, tile, digit] = loops.map(|(name, axis)| call.add_loop(name, axis));
        let cell = Access::quiet(counts, call.kernel.coordinates(&[bunch, tile, digit]));
        let count = call.kernel.load(cell.clone());
        let summing = running_count(&mut call.kernel, tile, count, |_, sum| vec![store(cell, sum)]);
        let summing = call.with_body(nested(&[bunch, digit], vec![summing]));

        call.kernel.body = nested(&[tile], Vec::new());
        // The threads are along a dim that no loop walks.
        let threads = call.kernel.dims.push(Dim { name: "thread".into() });
        call.kernel.schedule = Some(Schedule::one_each(threads, SortPass::THREADS));
        let mut stages = vec![Entries::Keys(keys)];
        for pass in 1..passes as usize {
            stages.push(match pass {
                1 | 2 => Entries::Paired(self.pairs(&call, items, &mut Shelf::default())),
                _ => stages[pass - 2].clone(),
            });
        }
        stages.push(sorted);
        for ([from, to], pass) in stages.array_windows().zip(0..) {
            let mut call = call.clone();
            call.extents[shift.index()] = (low_bits + pass * digit_bits).into();
            let from = call.add_entries(["keys", "origins"], from, [items, pair]);
            let pass = SortPass { from, counts, items, targets, shift, max_radix, rounds };
            self.emit(call.clone(), "count digits", Method::CountDigits(pass), 1)?;
            self.pass(summing.clone(), "sum the counts")?;
            let to = call.add_entries(["sorted_keys", "order"], to, [items, pair]);
            self.emit(call, "move by digit", Method::MoveByDigit(pass, to), 1)?;
        }
        Ok(())
    }

    /// For each of `0..=count`, how many of the sorted `keys` are below it, once their `low_bits` are dropped.
    pub(super) fn key_offsets(
        &mut self,
        keys: View,
        count: u32,
        low_bits: u32,
        shelf: &mut Shelf,
    ) -> Result<View, PlanError> {
        let mut call = Call::named("sort");
        let [items, bounds, shift] =
            [("items", keys.layout.size() as u32), ("bounds", count + 1), ("shift", low_bits)]
                .map(|(name, extent)| call.add_axis(name, extent));
        // They rise, so they can be searched as the offsets of segments are.
        let keys =
            call.add_tensor("keys", Role::Segments { count: bounds, items }, Dtype::U32, vec![items], keys);
        let offsets = self.scratch(&mut call, "offsets", Dtype::U32, &[bounds], shelf)?;
        let (view, bound) = (call.operand(offsets).view.clone(), call.add_loop("bound", bounds));
        let kernel = &mut call.kernel;
        let (number, shift, zero) =
            (kernel.loops[bound].coordinate, kernel.extent_of(shift), kernel.literal(0));
        let limit = kernel.binary(Binary::Shl, number, shift);
        let item = kernel.with(limit, Binary::Sub, 1);
        let last = kernel.value(Op::SegmentOf { offsets: keys, item }, Dtype::U32);
        // The search finds nothing both before the first key and after the last.
        let (least, all) = (kernel.load(Access::quiet(keys, [zero])), kernel.extent_of(items));
        let (has_begun, is_outside) =
            (kernel.binary(Binary::Lt, least, limit), kernel.with(last, Binary::Eq, NO_INDEX));
        let after = kernel.with(last, Binary::Add, 1);
        let below = kernel.select(is_outside, all, after);
        let below = kernel.select(has_begun, below, zero);
        self.search(call, bound, store(Access::quiet(offsets, [number]), below), "offsets of keys")?;
        Ok(view)
    }
}

impl Call {
    fn add_entries(
        &mut self,
        names: [&str; 2],
        entries: &Entries<View>,
        shape: [Id<Axis>; 2],
    ) -> Entries<Id<Param>> {
        let mut add = |name, rank: usize, view: &View| {
            self.add_tensor(name, Role::InOut, Dtype::U32, shape[..rank].to_vec(), view.clone())
        };
        match entries {
            Entries::Keys(keys) => Entries::Keys(add(names[0], 1, keys)),
            Entries::Paired(pairs) => Entries::Paired(add(names[0], 2, pairs)),
            Entries::Apart { keys, order } => {
                Entries::Apart { keys: add(names[0], 1, keys), order: add(names[1], 1, order) }
            }
        }
    }
}
