//! The two passes that sort by one digit, stably.
//!
//! The first finds where each digit begins in each sorted tile. An ordinary scan sums those places over the tiles, and
//! the last row of the sums is where the digits begin in the output. The second pass needs only differences of them.
//!
//! Where a team is a subgroup, it ranks its keys with no barrier. The last tile is filled up with the greatest digit,
//! which sorts after every real key and is never written, so nothing else needs a mask.

use crate::arena::Id;
use crate::lane::{Atomic, Reg};
use crate::lower::memory::shared::SharedTensor;
use crate::lower::{Lowering, Tuple};
use crate::scalar::Unary;
use crate::schedule::{Digit, Shared};
use crate::tile::{Entries, Param, Radix, SortTile};

const TEAM: u32 = SortTile::TEAM;
/// Two teams keep their counts in the halves of one word: shared memory bounds the workgroups that run at once.
const HALF: u32 = 16;

/// A key of the workgroup's tile.
#[derive(Clone, Copy)]
struct Item<'a> {
    key: Reg<'a>,
    origin: Reg<'a>,
    digit: Reg<'a>,
}

/// The keys of the tile that have one digit.
struct Run<'a> {
    digit: Reg<'a>,
    /// Where they begin in the sorted tile.
    start: Reg<'a>,
    /// What to add to a place there to reach the place in the output.
    shift: Reg<'a>,
}

impl SortTile {
    /// The digits that each thread looks after.
    fn own_digits(self) -> u32 {
        self.radix.div_ceil(self.threads)
    }
}

impl<'a> Lowering<'a> {
    fn digit_of(&self, pass: Radix, key: Reg<'a>) -> Reg<'a> {
        ((key.min(self.extent(pass.targets)) >> self.extent(pass.shift)) & (pass.tile.radix - 1))
            .named("digit")
    }

    /// Whether the workgroup's tile has a key at `local`.
    fn has_key(&self, pass: Radix, workgroup: Reg<'a>, local: Reg<'a>) -> Reg<'a> {
        local.lt(self.extent(pass.items) - workgroup * pass.tile.keys())
    }

    /// The thread's keys. Each team has a run of the tile, and goes through it in rounds.
    fn read_keys(&self, pass: Radix, workgroup: Reg<'a>) -> Vec<Item<'a>> {
        let thread = self.workgroup.thread;
        let first = thread / TEAM * (TEAM * pass.tile.rounds) + thread % TEAM;
        let item = |round: u32| {
            let local = first + round * TEAM;
            let (position, exists) =
                (workgroup * pass.tile.keys() + local, self.has_key(pass, workgroup, local));
            let word = |param| self.read_at(param, &[position], exists);
            let (key, origin) = match pass.from {
                Entries::Keys(keys) => (word(keys), position),
                Entries::Apart { keys, order } => (word(keys), word(order)),
                Entries::Paired(pairs) => {
                    let pair = self.read_words(pairs, &[position, position.like(0)], exists);
                    (pair[0], pair[1])
                }
            };
            let digit = self.digit_of(pass, key.named("key")).or_else(exists, pass.tile.radix - 1);
            Item { key, origin, digit }
        };
        (0..pass.tile.rounds).map(item).collect()
    }

    /// Shared counters, at zero.
    fn counters(&self, shared: Shared) -> SharedTensor<'a> {
        let counters = SharedTensor::new(self.builder, shared);
        counters.clear(&self.workgroup);
        counters
    }

    pub fn radix(&mut self, pass: Radix) {
        match pass.to {
            Some(to) => self.move_by_digit(pass, to, self.number),
            None => self.count_digits(pass, self.number),
        }
    }

    /// The digits of the thread's keys.
    fn digits_to_count(&mut self, pass: Radix, workgroup: Reg<'a>) -> Vec<Reg<'a>> {
        let Some(key) = pass.made else {
            return self.read_keys(pass, workgroup).iter().map(|item| item.digit).collect();
        };
        let (loops, points) = (self.running(), self.points(self.running()));
        let digit = |point| {
            let (key, exists) = (self.value(key, point).reg(), self.mask(loops, point));
            self.digit_of(pass, key).or_else(exists, pass.tile.radix - 1)
        };
        points.into_iter().map(digit).collect()
    }

    fn count_digits(&mut self, pass: Radix, workgroup: Reg<'a>) {
        let (builder, digits) = (self.builder, self.digits_to_count(pass, workgroup));
        let length = pass.tile.own_digits() * pass.tile.threads;
        let counts = self.counters(Shared::counters("counts", &[length]));
        builder.phase(|| {
            digits.into_iter().for_each(|digit| _ = counts.update(Atomic::Add, digit, digit.like(1)))
        });

        let own =
            || (0..pass.tile.own_digits()).map(|row| self.workgroup.thread * pass.tile.own_digits() + row);
        let mut spread = self.workgroup.whole();
        spread.digits.insert(0, Digit { extent: pass.tile.own_digits(), step: 1, thread_stride: None });
        let add = |a: &Tuple<'a>, b: &Tuple<'a>| vec![(a[0].reg() + b[0].reg()).into()];
        let own_counts = own().map(|digit| counts.get(digit)).collect();
        let [starts, _] =
            self.workgroup.scan(&spread, own_counts, vec![vec![builder.constant(0).into()]], &add);
        for (digit, start) in own().zip(starts) {
            self.write_at(pass.starts, &start_of(digit, workgroup), digit.lt(pass.tile.radix), &start);
        }
    }

    fn move_by_digit(&self, pass: Radix, to: Entries<Id<Param>>, workgroup: Reg<'a>) {
        let (builder, thread, tile) = (self.builder, self.workgroup.thread, pass.tile);
        let (items, by_ballot) = (self.read_keys(pass, workgroup), self.workgroup.subgroup == Some(TEAM));
        let runs = self.read_starts(pass, workgroup);
        let [counters, sorted, shifts] = tile.tensors(by_ballot);
        let (counters, shifts) = (self.counters(counters), SharedTensor::new(builder, shifts));
        let ranks = match by_ballot {
            true => builder.phase(|| self.rank_by_ballot(tile, &counters, &items)),
            false => items.iter().map(|item| self.rank_by_mask(tile, &counters, item)).collect(),
        };

        builder.phase(|| self.start_teams(tile, runs, &counters, &shifts));
        let place = |(item, rank)| {
            ((counters.word(self.count_of(&counters, item)) + rank) >> self.own_half()) % (1 << HALF)
        };
        let places: Vec<_> = items.iter().zip(ranks).map(place).collect();

        // The tile is sorted in shared memory first, so that neighbouring threads write neighbouring words.
        let locals = || (0..tile.rounds).map(|round| thread + round * tile.threads);
        let sorted = |field: fn(&Item<'a>) -> Reg<'a>| {
            let sorted = SharedTensor::new(builder, sorted.clone());
            let placed = items.iter().zip(&places);
            builder.phase(|| placed.for_each(|(item, &place)| sorted.set_word(place, field(item))));
            locals().map(|local| sorted.word(local)).collect::<Vec<_>>()
        };
        let (keys, origins) = (sorted(|item| item.key), sorted(|item| item.origin));
        let shifts: Vec<_> = keys.iter().map(|&key| shifts.word(self.digit_of(pass, key))).collect();
        for (((local, key), origin), shift) in locals().zip(keys).zip(origins).zip(shifts) {
            let place = (local + shift).named("destination");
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

    /// The cell that has the team's count for the item's digit.
    fn count_of(&self, counters: &SharedTensor<'a>, item: &Item<'a>) -> Reg<'a> {
        counters.cell(&[self.workgroup.thread / (2 * TEAM), item.digit])
    }

    /// Where the team's half of a word begins.
    fn own_half(&self) -> Reg<'a> {
        (self.workgroup.thread / TEAM % 2 * HALF).named("half")
    }

    /// How many threads `mask` has, in the team's half of a word.
    fn population(&self, mask: Reg<'a>) -> Reg<'a> {
        mask.unary(Unary::CountOnes) << self.own_half()
    }

    /// For each item, in the team's half of a word: how many of the team's keys with its digit come before it.
    fn rank_by_ballot(
        &self,
        tile: SortTile,
        counters: &SharedTensor<'a>,
        items: &[Item<'a>],
    ) -> Vec<Reg<'a>> {
        let (builder, lane) = (self.builder, self.workgroup.thread % TEAM);
        let add = |item: &Item<'a>| {
            let peers = (0..tile.radix.ilog2()).fold(lane.like(u32::MAX), |peers, bit| {
                let is_set = (item.digit & (1 << bit)).differs(0);
                let set = builder.ballot(is_set);
                peers & set.or_else(is_set, !set)
            });
            let earlier = self.population(peers & ((lane.like(1) << lane) - 1));
            let (last, own) =
                (lane.like(TEAM - 1) - peers.unary(Unary::LeadingZeros), self.population(lane.like(1)));
            let before = builder.variable("before", lane.like(0));
            builder.when(lane.equals(last), || {
                builder
                    .set(before, counters.update(Atomic::Add, self.count_of(counters, item), earlier + own));
            });
            (before, last, earlier)
        };
        // No round waits for the answer of the one before.
        let added: Vec<_> = items.iter().map(add).collect();
        added
            .into_iter()
            .map(|(before, last, earlier)| builder.read_lane(builder.get(before), last) + earlier)
            .collect()
    }

    /// The same for one item, with threads finding their peers through a mask, which is zero before and after.
    fn rank_by_mask(&self, tile: SortTile, counters: &SharedTensor<'a>, item: &Item<'a>) -> Reg<'a> {
        let count = self.count_of(counters, item);
        let mask = counters.cell(&[self.workgroup.thread / TEAM + tile.pairs_of_teams(), item.digit]);
        let (builder, own_bit) = (self.builder, count.like(1) << (self.workgroup.thread % TEAM));
        builder.phase(|| counters.update(Atomic::Or, mask, own_bit));
        let (peers, earlier_rounds) = (counters.word(mask), counters.word(count));
        let earlier_peers = peers & (own_bit - 1);
        let settle = || {
            counters.set_word(mask, count.like(0));
            counters.update(Atomic::Add, count, self.population(peers));
        };
        builder.phase(|| builder.when(earlier_peers.equals(0), settle));
        earlier_rounds + self.population(earlier_peers)
    }

    /// The digits that the thread looks after.
    fn read_starts(&self, pass: Radix, workgroup: Reg<'a>) -> Vec<Run<'a>> {
        let (radix, last) = (pass.tile.radix, self.extent(self.kernel.params[pass.starts].shape[1]) - 1);
        let run = |row: u32| {
            let digit = self.workgroup.thread + row * pass.tile.threads;
            let exists = digit.lt(radix);
            let sum = |digit, tile, exists| self.read_at(pass.starts, &start_of(digit, tile), exists);
            let earlier = |digit: Reg<'a>| {
                let exists = digit.lt(radix) & workgroup.differs(0);
                sum(digit, workgroup - 1, exists).or_else(exists, workgroup * pass.tile.keys())
            };
            let up_to_here = sum(digit, workgroup, exists);
            let shift = sum(digit, last, exists) + earlier(digit + 1) - up_to_here;
            Run { digit, start: up_to_here - earlier(digit), shift }
        };
        (0..pass.tile.own_digits()).map(run).collect()
    }

    /// Turns each team's count of each digit into the place in the sorted tile where those keys begin.
    /// Notes each digit's shift.
    fn start_teams(
        &self,
        tile: SortTile,
        runs: Vec<Run<'a>>,
        counters: &SharedTensor<'a>,
        shifts: &SharedTensor<'a>,
    ) {
        for Run { digit, mut start, shift } in runs {
            self.builder.when(digit.lt(tile.radix), || {
                let own = || (0..tile.pairs_of_teams()).map(|pair| counters.cell(&[digit.like(pair), digit]));
                let counts: Vec<_> = own().map(|cell| counters.word(cell)).collect();
                for (cell, counts) in own().zip(counts) {
                    let starts = start + ((start + counts) << HALF);
                    counters.set_word(cell, starts);
                    start = (starts >> HALF) + (counts >> HALF);
                }
                shifts.set_word(digit, shift);
            });
        }
    }
}

/// Where the table has a tile's start for a digit.
fn start_of<'a>(digit: Reg<'a>, tile: Reg<'a>) -> [Reg<'a>; 3] {
    [digit / SortTile::BUNCH, tile, digit % SortTile::BUNCH]
}
