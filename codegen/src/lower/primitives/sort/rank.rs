//! Sorting a tile by one digit, in shared memory.
//!
//! Each team of threads has a run of the tile, and goes through it in rounds. Where a team is a subgroup, it ranks its
//! keys with no barrier.

use crate::lane::{Atomic, Reg};
use crate::lower::collective::rebuild;
use crate::lower::memory::shared::SharedTensor;
use crate::lower::{Lowering, Number, Tuple};
use crate::scalar::Unary;
use crate::schedule::{Digit, Shared};
use crate::tile::SortTile;

const TEAM: u32 = SortTile::TEAM;
/// Two teams keep their counts in the halves of one word: shared memory bounds the workgroups that run at once.
const HALF: u32 = 16;
/// The rounds whose counts are asked for at once: fewer waits, against registers.
const BATCH: usize = 8;

/// A thread's keys, once their teams have counted them.
pub struct Ranked<'a> {
    tile: SortTile,
    counters: SharedTensor<'a>,
    /// For each key its digit, and in the team's half of a word, how many of the team's keys with that digit precede it.
    ranks: Vec<[Reg<'a>; 2]>,
}

/// The keys of a sorted tile that have one digit.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub digit: Reg<'a>,
    pub start: Reg<'a>,
    pub count: Reg<'a>,
}

impl SortTile {
    /// The digits that each thread looks after.
    pub(super) fn own_digits(self) -> u32 {
        self.radix.div_ceil(self.threads)
    }
}

impl<'a> Ranked<'a> {
    fn cells(&self, digit: Reg<'a>) -> impl Iterator<Item = Reg<'a>> {
        (0..self.tile.pairs_of_teams()).map(move |pair| self.counters.cell(&[digit.like(pair), digit]))
    }

    /// The counts of `digit`, for each pair of teams.
    pub fn counts(&self, digit: Reg<'a>) -> Vec<Reg<'a>> {
        self.cells(digit).map(|cell| self.counters.word(cell)).collect()
    }

    /// The sum of such `counts`.
    fn total(counts: &[Reg<'a>]) -> Reg<'a> {
        let halves = counts[1..].iter().fold(counts[0], |sum, &count| sum + count);
        halves % (1 << HALF) + (halves >> HALF)
    }

    /// Replaces each team's count of `digit` by the place in the sorted tile where those keys begin.
    pub fn start_teams(&self, digit: Reg<'a>, counts: &[Reg<'a>], mut start: Reg<'a>) {
        for (cell, &counts) in self.cells(digit).zip(counts) {
            let starts = start + ((start + counts) << HALF);
            self.counters.set_word(cell, starts);
            start = (starts >> HALF) + (counts >> HALF);
        }
    }
}

impl<'a> Lowering<'a> {
    /// Where in the tile the thread's keys are.
    pub(super) fn own_keys(&self, tile: SortTile) -> Vec<Reg<'a>> {
        let thread = self.workgroup.thread;
        let first = thread / TEAM * (TEAM * tile.rounds) + thread % TEAM;
        (0..tile.rounds).map(|round| first + round * TEAM).collect()
    }

    /// Shared counters, at zero.
    pub(super) fn counters(&self, shared: Shared) -> SharedTensor<'a> {
        let counters = SharedTensor::new(self.builder, shared);
        counters.clear(&self.workgroup);
        counters
    }

    /// The counters, the sorted tile and the shifts.
    pub(super) fn sort_tensors(&self, tile: SortTile) -> [Shared; 3] {
        tile.tensors(self.workgroup.subgroup == Some(TEAM))
    }

    /// Neighbouring digits, which follow those of the thread before. They may be past the radix.
    pub(super) fn run_of_digits(&self, tile: SortTile) -> Vec<Reg<'a>> {
        (0..tile.own_digits()).map(|own| self.workgroup.thread * tile.own_digits() + own).collect()
    }

    /// From the counts of [those digits](Self::run_of_digits), where each begins in the sorted tile.
    pub(super) fn starts_of_digits(&self, counts: &[Reg<'a>]) -> Vec<Reg<'a>> {
        let mut spread = self.workgroup.whole();
        spread.digits.insert(0, Digit { extent: counts.len() as u32, step: 1, thread_stride: None });
        let add = |a: &Tuple<'a>, b: &Tuple<'a>| vec![(a[0].reg() + b[0].reg()).into()];
        let counts = counts.iter().map(|&count| vec![count.into()]).collect();
        let zero = vec![self.builder.constant(0).into()];
        let starts = self.workgroup.ascend(&spread, counts, &zero, false, &add).descend(vec![zero], &add);
        starts.iter().map(|start| start[0].reg()).collect()
    }

    /// `digits` are those of the thread's [own keys](Self::own_keys).
    pub(super) fn rank(&self, tile: SortTile, digits: &[Reg<'a>]) -> Ranked<'a> {
        let [counters, ..] = self.sort_tensors(tile);
        let counters = self.counters(counters);
        let ranks = match self.workgroup.subgroup {
            Some(TEAM) => self.builder.phase(|| self.rank_by_ballot(tile, &counters, digits)),
            _ => digits.iter().map(|&digit| self.rank_by_mask(tile, &counters, digit)).collect(),
        };
        Ranked {
            tile,
            counters,
            ranks: digits.iter().zip(ranks).map(|(&digit, rank)| [digit, rank]).collect(),
        }
    }

    /// Each key's place in the sorted tile, once the teams have been [started](Ranked::start_teams).
    pub(super) fn places(&self, Ranked { counters, ranks, .. }: &Ranked<'a>) -> Vec<Reg<'a>> {
        let place = |&[digit, rank]: &[Reg<'a>; 2]| {
            ((counters.word(self.count_of(counters, digit)) + rank) >> self.own_half()) % (1 << HALF)
        };
        ranks.iter().map(place).collect()
    }

    /// The place in the sorted tile of each of the thread's keys, which have these `digits`, and the [`Run`] of each of
    /// [its digits](Self::run_of_digits). `tell` is given each of those and its count, as soon as that is known.
    pub(super) fn places_by(
        &self,
        tile: SortTile,
        digits: &[Reg<'a>],
        tell: impl Fn(Reg<'a>, Reg<'a>),
    ) -> (Vec<Reg<'a>>, Vec<Run<'a>>) {
        let (ranked, own) = (self.rank(tile, digits), self.run_of_digits(tile));
        // Threads past the radix read the last digit's counts, which no start depends on.
        let counts: Vec<_> = own.iter().map(|&digit| ranked.counts(digit.min(tile.radix - 1))).collect();
        let totals: Vec<_> = counts.iter().map(|counts| Ranked::total(counts)).collect();
        own.iter().zip(&totals).for_each(|(&digit, &count)| tell(digit, count));
        let runs = own.into_iter().zip(self.starts_of_digits(&totals)).zip(totals);
        let runs: Vec<_> = runs.map(|((digit, start), count)| Run { digit, start, count }).collect();
        self.builder.phase(|| {
            for (&Run { digit, start, .. }, counts) in runs.iter().zip(counts) {
                self.builder.when(digit.lt(tile.radix), || ranked.start_teams(digit, &counts, start));
            }
        });
        (self.places(&ranked), runs)
    }

    /// Puts `fields` at `places` in the tile, a word at a time, and gives what is then at `wanted`.
    pub(super) fn permute(
        &self,
        tile: SortTile,
        fields: &[Number<'a>],
        places: &[Reg<'a>],
        wanted: &[Reg<'a>],
    ) -> Vec<Number<'a>> {
        let words: Vec<Vec<_>> = fields.iter().map(|field| field.registers().collect()).collect();
        let permuted = |word: usize| {
            let [_, sorted, _] = self.sort_tensors(tile);
            let (sorted, placed) = (SharedTensor::new(self.builder, sorted), words.iter().zip(places));
            self.builder.phase(|| placed.for_each(|(own, &place)| sorted.set_word(place, own[word])));
            wanted.iter().map(|&place| sorted.word(place)).collect::<Vec<_>>()
        };
        let permuted: Vec<_> = (0..words[0].len()).map(permuted).collect();
        (0..wanted.len())
            .flat_map(|own| rebuild(&fields[..1], permuted.iter().map(|words| words[own])))
            .collect()
    }

    /// The cell that has the team's count of `digit`.
    fn count_of(&self, counters: &SharedTensor<'a>, digit: Reg<'a>) -> Reg<'a> {
        counters.cell(&[self.workgroup.thread / (2 * TEAM), digit])
    }

    /// Where the team's half of a word begins.
    fn own_half(&self) -> Reg<'a> {
        (self.workgroup.thread / TEAM % 2 * HALF).named("half")
    }

    /// How many threads `mask` has, in the team's half of a word.
    fn population(&self, mask: Reg<'a>) -> Reg<'a> {
        mask.unary(Unary::CountOnes) << self.own_half()
    }

    /// For each key, in the team's half of a word: how many of the team's keys with its digit come before it.
    fn rank_by_ballot(
        &self,
        tile: SortTile,
        counters: &SharedTensor<'a>,
        digits: &[Reg<'a>],
    ) -> Vec<Reg<'a>> {
        let (builder, lane) = (self.builder, self.workgroup.thread % TEAM);
        let add = |&digit: &Reg<'a>| {
            let peers = (0..tile.radix.ilog2()).fold(lane.like(u32::MAX), |peers, bit| {
                let is_set = (digit & (1 << bit)).differs(0);
                let set = builder.ballot(is_set);
                peers & set.or_else(is_set, !set)
            });
            let earlier = self.population(peers & ((lane.like(1) << lane) - 1));
            let (last, own) =
                (lane.like(TEAM - 1) - peers.unary(Unary::LeadingZeros), self.population(lane.like(1)));
            let before = builder.variable("before", lane.like(0));
            builder.when(lane.equals(last), || {
                builder
                    .set(before, counters.update(Atomic::Add, self.count_of(counters, digit), earlier + own));
            });
            (before, last, earlier)
        };
        // No round of a batch waits for the answer of the one before.
        let batch = |digits: &[Reg<'a>]| {
            let added = Vec::from_iter(digits.iter().map(add)).into_iter();
            added.map(|(before, last, earlier)| builder.read_lane(builder.get(before), last) + earlier)
        };
        digits.chunks(BATCH).flat_map(batch).collect()
    }

    /// The same for one key, with threads finding their peers through a mask, which is zero before and after.
    fn rank_by_mask(&self, tile: SortTile, counters: &SharedTensor<'a>, digit: Reg<'a>) -> Reg<'a> {
        let count = self.count_of(counters, digit);
        let mask = counters.cell(&[self.workgroup.thread / TEAM + tile.pairs_of_teams(), digit]);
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
}
