//! The two passes that sort by one digit, stably. Between them, an ordinary scan sums the table of counts.
//!
//! Where a team is a subgroup, it ranks its keys with no barrier. The last tile is filled up with the greatest digit,
//! which sorts after every real key and is never written, so nothing else needs a mask.

use super::{Lowering, Tuple};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::ir::Param;
use crate::lane::{Array, Atomic, Element, Moment, Reg, Space};
use crate::scalar::Unary;
use crate::schedule::Digit;
use crate::spec::{Entries, SortPass};
use crate::target::Target;

const THREADS: u32 = SortPass::THREADS;
const TEAM: u32 = SortPass::TEAM;
const TEAMS: u32 = THREADS / TEAM;

/// The shared memory that a pass needs to rank its keys: the teams' counts and masks, the moves, and the scan.
pub fn sort_shared_bytes(radix: u32, target: &Target) -> u32 {
    let tables = if target.subgroup_size() == Some(TEAM) { TEAMS } else { 2 * TEAMS };
    4 * (tables * radix + radix.max(THREADS) + 2 * THREADS)
}

/// A key of the workgroup's tile.
#[derive(Clone, Copy)]
struct Item<'a> {
    key: Reg<'a>,
    origin: Reg<'a>,
    /// The slot of its digit.
    slot: Reg<'a>,
}

impl SortPass {
    /// The digits that each thread looks after. They are neighbours.
    fn own_digits(self) -> u32 {
        self.max_radix.div_ceil(THREADS)
    }
}

impl<'a> Lowering<'a> {
    fn radix(&self, pass: SortPass) -> Reg<'a> {
        match pass.own_digits() {
            1 => self.extent(self.kernel.params[pass.counts].shape[0]) * SortPass::BUNCH,
            _ => self.builder.constant(pass.max_radix),
        }
    }

    /// Where the digit of `key` is counted. A thread's own digits lie a row apart, so that no two threads want one bank.
    fn slot_of(&self, pass: SortPass, key: Reg<'a>) -> Reg<'a> {
        let digit = (key.min(self.extent(pass.targets)) >> self.extent(pass.shift)) & (self.radix(pass) - 1);
        (digit.named("digit") % pass.own_digits() * THREADS + digit / pass.own_digits()).named("slot")
    }

    /// The slots of the thread's own digits, each with whether the radix has it.
    fn own_slots(&self, pass: SortPass) -> Vec<(Reg<'a>, Reg<'a>)> {
        let thread = self.workgroup.thread;
        let exists =
            if pass.own_digits() > 1 { self.builder.constant(true) } else { thread.lt(self.radix(pass)) };
        (0..pass.own_digits()).map(|row| (thread + row * THREADS, exists)).collect()
    }

    /// Whether the workgroup's tile has a key at `local`.
    fn has_key(&self, pass: SortPass, workgroup: Reg<'a>, local: Reg<'a>) -> Reg<'a> {
        local.lt(self.extent(pass.items) - workgroup * (THREADS * pass.rounds))
    }

    /// The thread's keys. Each team has a run of the tile, and goes through it in rounds.
    fn read_keys(&self, pass: SortPass, workgroup: Reg<'a>) -> Vec<Item<'a>> {
        let thread = self.workgroup.thread;
        let first = thread / TEAM * (TEAM * pass.rounds) + thread % TEAM;
        let item = |round: u32| {
            let local = first + round * TEAM;
            let (position, exists) =
                (workgroup * (THREADS * pass.rounds) + local, self.has_key(pass, workgroup, local));
            let word = |param| self.read_at(param, &[position], exists);
            let (key, origin) = match pass.from {
                Entries::Keys(keys) => (word(keys), position),
                Entries::Apart { keys, order } => (word(keys), word(order)),
                Entries::Paired(pairs) => {
                    let pair = self.read_words(pairs, &[position, position.like(0)], exists);
                    (pair[0], pair[1])
                }
            };
            let slot = self.slot_of(pass, key.named("key")).or_else(exists, self.radix(pass) - 1);
            Item { key, origin, slot }
        };
        (0..pass.rounds).map(item).collect()
    }

    /// Shared counters, of which the first `zeroed` are zero once this returns.
    fn cells(&self, length: u32, zeroed: u32) -> Id<Array> {
        let cells = self.builder.array("cells", Space::Shared { length }, Element::atomic(Dtype::U32));
        self.workgroup.share_out("cell", zeroed, |cell| self.builder.store(cells, cell, &[cell.like(0)]));
        self.builder.barrier();
        cells
    }

    pub(super) fn count_digits(&self, pass: SortPass, workgroup: Reg<'a>) {
        let (builder, items) = (self.builder, self.read_keys(pass, workgroup));
        let counts = self.cells(pass.own_digits() * THREADS, pass.own_digits() * THREADS);
        items.iter().for_each(|item| _ = builder.atomic(Atomic::Add, counts, item.slot, item.key.like(1)));
        builder.barrier();
        for (slot, exists) in self.own_slots(pass) {
            self.write_at(
                pass.counts,
                &count_of(slot, workgroup),
                exists,
                &[builder.load(counts, slot).into()],
            );
        }
    }

    pub(super) fn move_by_digit(&self, pass: SortPass, to: Entries<Id<Param>>, workgroup: Reg<'a>) {
        let (builder, thread) = (self.builder, self.workgroup.thread);
        let items = self.read_keys(pass, workgroup);

        // For each team and digit, a count; and without ballots, after those, a mask of the threads that have it.
        let (counts, by_ballot) = (TEAMS * pass.max_radix, self.workgroup.subgroup == Some(TEAM));
        let zeroed = if by_ballot { counts } else { 2 * counts };
        let cells = self.cells(zeroed.max(THREADS * pass.rounds), zeroed);
        let cell = |item: &Item<'a>| thread / TEAM * pass.max_radix + item.slot;
        let rank = |item: &Item<'a>| match by_ballot {
            true => self.rank_by_ballot(pass, item.slot, cells, cell(item)),
            false => self.rank_by_mask(cells, cell(item), cell(item) + counts),
        };
        let ranks: Vec<_> = items.iter().map(|item| rank(item).named("rank")).collect();
        builder.barrier();

        let moves = self.start_digits(pass, workgroup, cells);
        let places: Vec<_> =
            items.iter().zip(ranks).map(|(item, rank)| builder.load(cells, cell(item)) + rank).collect();

        // The tile is sorted in shared memory first, so that neighbouring threads write neighbouring words.
        let locals = || (0..pass.rounds).map(|round| thread + round * THREADS);
        let sorted = |field: fn(&Item<'a>) -> Reg<'a>| {
            builder.barrier();
            items.iter().zip(&places).for_each(|(item, &place)| builder.store(cells, place, &[field(item)]));
            builder.barrier();
            locals().map(|local| builder.load(cells, local)).collect::<Vec<_>>()
        };
        let (keys, origins) = (sorted(|item| item.key), sorted(|item| item.origin));
        for ((local, key), origin) in locals().zip(keys).zip(origins) {
            let place = (local + builder.load(moves, self.slot_of(pass, key))).named("destination");
            let happens = self.has_key(pass, workgroup, local) & place.lt(self.extent(pass.items));
            let write = |param, word: Reg<'a>| self.write_at(param, &[place], happens, &[word.into()]);
            match to {
                Entries::Keys(keys) => write(keys, key),
                Entries::Apart { keys, order } => {
                    write(keys, key);
                    write(order, origin);
                }
                Entries::Paired(pairs) => {
                    self.write_at(pairs, &[place, place.like(0)], happens, &[key.into(), origin.into()])
                }
            }
        }
    }

    /// How many of the team's keys with this `slot` come before this one. `count` keeps those of the earlier rounds.
    fn rank_by_ballot(&self, pass: SortPass, slot: Reg<'a>, cells: Id<Array>, count: Reg<'a>) -> Reg<'a> {
        let builder = self.builder;
        let peers = (0..pass.max_radix.ilog2()).fold(slot.like(u32::MAX), |peers, bit| {
            let is_set = (slot & (1 << bit)).differs(0);
            peers & (builder.ballot(is_set) ^ slot.like(0).or_else(is_set, u32::MAX))
        });
        let (lane, leader) = (self.workgroup.thread % TEAM, peers.unary(Unary::TrailingZeros));
        let earlier_rounds = builder.variable("earlier", slot.like(0));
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
    fn rank_by_mask(&self, cells: Id<Array>, count: Reg<'a>, mask: Reg<'a>) -> Reg<'a> {
        let (builder, own_bit) = (self.builder, count.like(1) << (self.workgroup.thread % TEAM));
        builder.atomic(Atomic::Or, cells, mask, own_bit);
        builder.barrier();
        let (peers, earlier_rounds) = (builder.load(cells, mask), builder.load(cells, count));
        let earlier_peers = peers & (own_bit - 1);
        builder.barrier();
        builder.when(earlier_peers.equals(0), || {
            builder.store(cells, mask, &[count.like(0)]);
            builder.store(cells, count, &[earlier_rounds + peers.unary(Unary::CountOnes)]);
        });
        builder.barrier();
        earlier_rounds + earlier_peers.unary(Unary::CountOnes)
    }

    /// Turns each team's count of each digit into the place in the sorted tile where those keys begin.
    /// Gives, for each digit, what to add to a place in the tile to reach the place in the output.
    fn start_digits(&self, pass: SortPass, workgroup: Reg<'a>, cells: Id<Array>) -> Id<Array> {
        let (builder, slots, zero) = (self.builder, self.own_slots(pass), self.builder.constant(0));
        let by_team = |&(slot, exists): &(Reg<'a>, Reg<'a>)| -> Vec<_> {
            let count =
                |team| builder.load_lanes(cells, slot + team * pass.max_radix, exists, Moment::Now)[0];
            (0..TEAMS).map(|team| count(team).or_else(exists, 0)).collect()
        };
        let by_team: Vec<_> = slots.iter().map(by_team).collect();
        let up_to = |(slot, exists), workgroup| {
            self.read_at(pass.counts, &count_of(slot, workgroup), exists).or_else(exists, 0)
        };
        let last = self.extent(self.kernel.params[pass.counts].shape[1]) - 1;
        let in_tile = |counts: &[Reg<'a>]| counts.iter().fold(zero, |sum, &count| sum + count);
        let totals = slots.iter().zip(&by_team);
        let totals = totals.map(|(&slot, counts)| vec![in_tile(counts).into(), up_to(slot, last).into()]);

        let add =
            |a: &Tuple<'a>, b: &Tuple<'a>| a.iter().zip(b).map(|(a, b)| (a.reg() + b.reg()).into()).collect();
        let mut digits = self.workgroup.whole();
        digits.digits.insert(0, Digit { extent: pass.own_digits(), step: 1, thread_stride: None });
        let [before, _] = self.workgroup.scan(&digits, totals.collect(), vec![vec![zero.into(); 2]], &add);

        let length = pass.own_digits() * THREADS;
        let moves = builder.array("moves", Space::Shared { length }, Element::plain(Dtype::U32));
        for (((slot, exists), counts), before) in slots.into_iter().zip(by_team).zip(before) {
            let (mut start, output_start) = (before[0].reg(), before[1].reg());
            let earlier_tiles = up_to((slot, exists), workgroup) - in_tile(&counts);
            builder.store(moves, slot, &[output_start + earlier_tiles - start]);
            builder.when(exists, || {
                for (team, count) in (0..).zip(counts) {
                    builder.store(cells, slot + team * pass.max_radix, &[start]);
                    start = start + count;
                }
            });
        }
        builder.barrier();
        moves
    }
}

/// Where the table has a workgroup's count for a slot.
fn count_of<'a>(slot: Reg<'a>, workgroup: Reg<'a>) -> [Reg<'a>; 3] {
    [slot / SortPass::BUNCH, workgroup, slot % SortPass::BUNCH]
}
