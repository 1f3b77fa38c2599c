//! The two passes that sort by one digit, stably. Between them, an ordinary scan sums the table of counts.
//!
//! They use no subgroup operation beyond the scan's. A *team* is 32 threads, one for each bit of a word.

use super::{Lowering, Tuple};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::ir::Axis;
use crate::lane::{Array, Atomic, Element, Moment, Reg, Space};
use crate::scalar::Unary;
use crate::spec::SortPass;

const THREADS: u32 = SortPass::THREADS;
const TEAM: u32 = 32;
const TEAMS: u32 = THREADS / TEAM;

/// A key of the workgroup's tile.
#[derive(Clone, Copy)]
struct Item<'a> {
    position: Reg<'a>,
    exists: Reg<'a>,
    key: Reg<'a>,
}

impl<'a> Lowering<'a> {
    fn table_axis(&self, pass: SortPass, mode: usize) -> Id<Axis> {
        self.kernel.params[pass.table].shape[mode]
    }

    fn digit_of(&self, pass: SortPass, key: Reg<'a>) -> Reg<'a> {
        let radix = self.extent(self.table_axis(pass, 0));
        ((key.min(self.extent(pass.targets)) >> self.extent(pass.shift)) & (radix - 1)).named("digit")
    }

    /// Whether the workgroup's tile has a key at `local`.
    fn has_key(&self, pass: SortPass, workgroup: Reg<'a>, local: Reg<'a>) -> Reg<'a> {
        local.lt(self.extent(self.kernel.params[pass.keys].shape[0]) - workgroup * (THREADS * pass.rounds))
    }

    /// The thread's keys. Each team has a run of the tile, and goes through it in rounds.
    fn read_keys(&self, pass: SortPass, workgroup: Reg<'a>) -> Vec<Item<'a>> {
        let thread = self.workgroup.thread;
        let first = thread / TEAM * (TEAM * pass.rounds) + thread % TEAM;
        let item = |round: u32| {
            let local = first + round * TEAM;
            let (position, exists) =
                (workgroup * (THREADS * pass.rounds) + local, self.has_key(pass, workgroup, local));
            Item { position, exists, key: self.read_at(pass.keys, &[position], exists).named("key") }
        };
        (0..pass.rounds).map(item).collect()
    }

    /// Shared counters, of which the first `zeroed` are zero once this returns.
    fn cells(&self, length: u32, zeroed: u32) -> Id<Array> {
        let cells = self.builder.array("cells", Space::Shared { length }, Element::atomic(Dtype::U32));
        for first in (0..zeroed).step_by(THREADS as usize) {
            self.builder.store(cells, self.workgroup.thread + first, &[self.builder.constant(0)]);
        }
        self.builder.barrier();
        cells
    }

    pub(super) fn count_digits(&self, pass: SortPass, workgroup: Reg<'a>) {
        let (builder, thread) = (self.builder, self.workgroup.thread);
        let items = self.read_keys(pass, workgroup);
        let counts = self.cells(THREADS, THREADS);
        for Item { exists, key, .. } in items {
            builder.when(exists, || {
                _ = builder.atomic(Atomic::Add, counts, self.digit_of(pass, key), key.like(1))
            });
        }
        builder.barrier();
        let is_digit = thread.lt(self.extent(self.table_axis(pass, 0)));
        self.write_at(pass.table, &[thread, workgroup], is_digit, builder.load(counts, thread).into());
    }

    pub(super) fn move_by_digit(&self, pass: SortPass, workgroup: Reg<'a>) {
        let (builder, thread) = (self.builder, self.workgroup.thread);
        let items = self.read_keys(pass, workgroup);
        let origin = |item: &Item<'a>| {
            pass.order.map_or(item.position, |order| self.read_at(order, &[item.position], item.exists))
        };
        let origins: Vec<_> = items.iter().map(origin).collect();

        // For each team and digit, a mask of the threads that have it in this round; after those, a count.
        let counts = TEAMS * pass.max_radix;
        let cells = self.cells((2 * counts).max(THREADS * pass.rounds), 2 * counts);
        let cell = |item: &Item<'a>| thread / TEAM * pass.max_radix + self.digit_of(pass, item.key);
        let own_bit = thread.like(1) << (thread % TEAM);
        let rank = |item: &Item<'a>| {
            builder.when(item.exists, || _ = builder.atomic(Atomic::Or, cells, cell(item), own_bit));
            builder.barrier();
            let (peers, earlier_rounds) =
                (builder.load(cells, cell(item)), builder.load(cells, cell(item) + counts));
            let earlier_peers = peers & (own_bit - 1);
            builder.barrier();
            builder.when(item.exists & earlier_peers.equals(0), || {
                builder.store(cells, cell(item), &[thread.like(0)]);
                builder.store(cells, cell(item) + counts, &[earlier_rounds + peers.unary(Unary::CountOnes)]);
            });
            builder.barrier();
            (earlier_rounds + earlier_peers.unary(Unary::CountOnes)).named("rank")
        };
        let ranks: Vec<_> = items.iter().map(rank).collect();

        let moves = self.start_digits(pass, workgroup, cells, counts);
        let places: Vec<_> = items
            .iter()
            .zip(ranks)
            .map(|(item, rank)| builder.load(cells, cell(item) + counts) + rank)
            .collect();

        // The tile is sorted in shared memory first, so that neighbouring threads write neighbouring words.
        let locals = || {
            (0..pass.rounds).map(|round| {
                (thread + round * THREADS, self.has_key(pass, workgroup, thread + round * THREADS))
            })
        };
        let sorted = |values: Vec<Reg<'a>>| {
            builder.barrier();
            for ((item, &place), value) in items.iter().zip(&places).zip(values) {
                builder.when(item.exists, || builder.store(cells, place, &[value]));
            }
            builder.barrier();
            locals()
                .map(|(local, exists)| builder.load_lanes(cells, local, exists, Moment::Now)[0])
                .collect::<Vec<_>>()
        };
        let (keys, origins) = (sorted(items.iter().map(|item| item.key).collect()), sorted(origins));
        for (((local, exists), key), origin) in locals().zip(keys).zip(origins) {
            let destination = (local + builder.load(moves, self.digit_of(pass, key))).named("destination");
            let happens = exists & destination.lt(self.extent(self.kernel.params[pass.keys].shape[0]));
            self.write_at(pass.sorted_keys, &[destination], happens, key.into());
            self.write_at(pass.sorted_order, &[destination], happens, origin.into());
        }
    }

    /// Turns each team's count of each digit into the place in the sorted tile where those keys begin.
    /// Gives, for each digit, what to add to a place in the tile to reach the place in the output.
    fn start_digits(&self, pass: SortPass, workgroup: Reg<'a>, cells: Id<Array>, counts: u32) -> Id<Array> {
        let (builder, digit) = (self.builder, self.workgroup.thread);
        let is_digit = digit.lt(self.extent(self.table_axis(pass, 0)));
        let cell = |team: u32| digit + (counts + team * pass.max_radix);
        let count =
            |team| builder.load_lanes(cells, cell(team), is_digit, Moment::Now)[0].or_else(is_digit, 0);
        let by_team: Vec<_> = (0..TEAMS).map(count).collect();
        let in_tile = by_team.iter().fold(digit.like(0), |sum, &count| sum + count);
        let up_to = |workgroup| self.read_at(pass.table, &[digit, workgroup], is_digit).or_else(is_digit, 0);
        let in_all = up_to(self.extent(self.table_axis(pass, 1)) - 1);

        let add =
            |a: &Tuple<'a>, b: &Tuple<'a>| a.iter().zip(b).map(|(a, b)| (a.reg() + b.reg()).into()).collect();
        let (own, zero) = (vec![in_tile.into(), in_all.into()], vec![digit.like(0).into(); 2]);
        let [before, _] = self.workgroup.scan(&self.workgroup.whole(), vec![own], vec![zero], &add);
        let (tile_start, output_start) = (before[0][0].reg(), before[0][1].reg());

        let moves = builder.array("moves", Space::Shared { length: THREADS }, Element::plain(Dtype::U32));
        builder.store(moves, digit, &[output_start + up_to(workgroup) - in_tile - tile_start]);
        builder.when(is_digit, || {
            let mut start = tile_start;
            for (team, count) in (0..).zip(by_team) {
                builder.store(cells, cell(team), &[start]);
                start = start + count;
            }
        });
        builder.barrier();
        moves
    }
}
