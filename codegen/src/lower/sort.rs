//! The two passes that sort by one digit, stably. Between them, an ordinary scan sums the table of counts.
//!
//! A *team* is 32 threads, one for each bit of a word. Where that is a subgroup, it ranks its keys with no barrier.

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
        debug_assert!(zeroed.is_multiple_of(THREADS));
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

        // For each team and digit, a count; and without ballots, after those, a mask of the threads that have it.
        let (counts, by_ballot) = (TEAMS * pass.max_radix, self.workgroup.subgroup == Some(TEAM));
        let zeroed = if by_ballot { counts } else { 2 * counts };
        let cells = self.cells(zeroed.max(THREADS * pass.rounds), zeroed);
        let cell = |item: &Item<'a>| thread / TEAM * pass.max_radix + self.digit_of(pass, item.key);
        let rank = |item: &Item<'a>| match by_ballot {
            true => self.rank_by_ballot(pass, item, cells, cell(item)),
            false => self.rank_by_mask(item, cells, cell(item), cell(item) + counts),
        };
        let ranks: Vec<_> = items.iter().map(|item| rank(item).named("rank")).collect();
        builder.barrier();

        let moves = self.start_digits(pass, workgroup, cells);
        let places: Vec<_> =
            items.iter().zip(ranks).map(|(item, rank)| builder.load(cells, cell(item)) + rank).collect();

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

    /// How many of the team's keys with this one's digit come before it. `count` keeps those of the earlier rounds.
    fn rank_by_ballot(&self, pass: SortPass, item: &Item<'a>, cells: Id<Array>, count: Reg<'a>) -> Reg<'a> {
        let (builder, digit) = (self.builder, self.digit_of(pass, item.key));
        let peers = (0..pass.max_radix.ilog2()).fold(builder.ballot(item.exists), |peers, bit| {
            let is_set = (digit & (1 << bit)).differs(0);
            peers & (builder.ballot(is_set) ^ digit.like(0).or_else(is_set, u32::MAX))
        });
        let (lane, leader) = (self.workgroup.thread % TEAM, peers.unary(Unary::TrailingZeros));
        let earlier_rounds = builder.variable("earlier", digit.like(0));
        builder.when(lane.equals(leader), || {
            builder.set(
                earlier_rounds,
                builder.atomic(Atomic::Add, cells, count, peers.unary(Unary::CountOnes)),
            );
        });
        builder.read_lane(builder.get(earlier_rounds), leader % TEAM)
            + (peers & ((lane.like(1) << lane) - 1)).unary(Unary::CountOnes)
    }

    /// The same, with threads finding their peers through the cell `mask`, which is zero before and after.
    fn rank_by_mask(&self, item: &Item<'a>, cells: Id<Array>, count: Reg<'a>, mask: Reg<'a>) -> Reg<'a> {
        let (builder, own_bit) = (self.builder, count.like(1) << (self.workgroup.thread % TEAM));
        builder.when(item.exists, || _ = builder.atomic(Atomic::Or, cells, mask, own_bit));
        builder.barrier();
        let (peers, earlier_rounds) = (builder.load(cells, mask), builder.load(cells, count));
        let earlier_peers = peers & (own_bit - 1);
        builder.barrier();
        builder.when(item.exists & earlier_peers.equals(0), || {
            builder.store(cells, mask, &[count.like(0)]);
            builder.store(cells, count, &[earlier_rounds + peers.unary(Unary::CountOnes)]);
        });
        builder.barrier();
        earlier_rounds + earlier_peers.unary(Unary::CountOnes)
    }

    /// Turns each team's count of each digit into the place in the sorted tile where those keys begin.
    /// Gives, for each digit, what to add to a place in the tile to reach the place in the output.
    fn start_digits(&self, pass: SortPass, workgroup: Reg<'a>, cells: Id<Array>) -> Id<Array> {
        let (builder, digit) = (self.builder, self.workgroup.thread);
        let is_digit = digit.lt(self.extent(self.table_axis(pass, 0)));
        let cell = |team: u32| digit + team * pass.max_radix;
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
