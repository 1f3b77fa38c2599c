//! The passes that sort long rows with one count of the keys for all digits, and one move for each.
//!
//! A tile must know how many keys of each digit lie in the tiles before it. So each tells its own counts, adds up what
//! those before it have told until it meets a sum that reaches back to the row's start, and then tells its own such sum.
//! No workgroup depends on another's progress: one that gets no answer in time counts that tile's keys itself.

use super::rank::Run;
use super::tile::Stretch;
use crate::arena::Id;
use crate::lane::{Atomic, Moment, Reg, Variable};
use crate::lower::Lowering;
use crate::lower::memory::shared::SharedTensor;
use crate::schedule::Shared;
use crate::tile::{Axis, Entries, Link, Param, Radix};

/// The links that a thread asks for at once: fewer waits, against links that it has no use for.
const WINDOW: u32 = 2;

/// The links of a pass.
#[derive(Clone, Copy)]
struct Chain<'a> {
    links: Id<Param>,
    /// Their state as the pass begins.
    state: Reg<'a>,
    own: Stretch<'a>,
}

/// How far back one digit has been counted.
struct Search<'a> {
    run: Run<'a>,
    /// The keys in the tiles from this one up to the workgroup's own...
    reached: Id<Variable>,
    /// ...are this many.
    sum: Id<Variable>,
}

impl<'a> Lowering<'a> {
    pub(super) fn count_each_digit(
        &self,
        pass: Radix,
        starts: Id<Param>,
        count: u32,
        [shift, tiles]: [Id<Axis>; 2],
    ) {
        let (builder, tile) = (self.builder, pass.tile);
        let own = self.own_stretch(pass, self.extent(tiles) * tile.keys());
        let counts = self.counters(Shared::counters("counts", &[count, tile.own_digits() * tile.threads]));
        let turns = (self.extent(pass.items) - own.origin).div_ceil(tile.keys()).min(self.extent(tiles));
        builder.phase(|| {
            builder.repeat("tile", turns, |turn| {
                let stretch = Stretch { origin: own.origin + turn * tile.keys(), ..own };
                let spots = self.own_keys(tile).into_iter().map(|local| self.spot_in(pass, stretch, local));
                let keys: Vec<_> = spots.map(|spot| (self.read_entry(pass, spot).key, spot.exists)).collect();
                for (key, exists) in keys {
                    builder.when(exists, || {
                        for number in 0..count {
                            let digit =
                                self.digit_of(pass, key, self.extent(shift) + number * tile.radix.ilog2());
                            counts.update(
                                Atomic::Add,
                                counts.cell(&[digit.like(number), digit]),
                                digit.like(1),
                            );
                        }
                    });
                }
            })
        });

        // A start is a sum of counts, so the starts of the stretches add up to those of the row.
        builder.repeat("number", builder.constant(count), |number| {
            let digits = self.run_of_digits(tile);
            let found: Vec<_> =
                digits.iter().map(|&digit| counts.word(counts.cell(&[number, digit]))).collect();
            for (digit, start) in digits.into_iter().zip(self.starts_of_digits(&found)) {
                let (array, at) = self.word_at(starts, [own.row * count + number, digit]);
                builder.when(digit.lt(tile.radix), || _ = builder.atomic(Atomic::Add, array, at, start));
            }
        });
    }

    pub(super) fn move_in_chain(
        &self,
        pass: Radix,
        to: Entries<Id<Param>>,
        [starts, links]: [Id<Param>; 2],
        [shift, state]: [Id<Axis>; 2],
    ) {
        let (builder, tile) = (self.builder, pass.tile);
        let own = self.own_stretch(pass, self.number.like(tile.keys()));
        let (chain, (entries, digits)) =
            (Chain { links, state: self.extent(state), own }, self.read_tile(pass, own, shift));
        let ([.., shifts], [_, silent]) = (self.sort_tensors(tile), tile.chain_tensors());
        let (shifts, silent) = (SharedTensor::new(builder, shifts), self.counters(silent));
        let (places, runs) =
            self.places_by(tile, &digits, |digit, count| self.tell(pass, chain, Link::OWN, digit, count));
        let entries = self.sort_tile(tile, to, &entries, &places);

        let search = |run: Run<'a>| Search {
            run,
            reached: builder.variable("reached", self.number.or_else(run.digit.lt(tile.radix), own.first)),
            sum: builder.variable("sum", run.count.like(0)),
        };
        let searches: Vec<_> = runs.into_iter().map(search).collect();
        let row_starts: Vec<_> = searches
            .iter()
            .map(|search| self.read_at(starts, &[own.row, search.run.digit], search.run.digit.lt(tile.radix)))
            .collect();
        builder.repeat_breakable("attempt", self.number - own.first + 1, |_| {
            searches.iter().for_each(|search| self.look_back(chain, search));
            builder.phase(|| {
                for (Search { run, reached, sum }, &row_start) in searches.iter().zip(&row_starts) {
                    let (reached, sum) = (builder.get(*reached), builder.get(*sum));
                    let is_done = reached.equals(own.first);
                    builder.when(is_done, || self.tell(pass, chain, Link::ALL, run.digit, sum + run.count));
                    builder.when(!is_done, || _ = silent.update(Atomic::Max, reached.like(0), reached));
                    builder.when(run.digit.lt(tile.radix), || {
                        shifts.set_word(run.digit, row_start + sum - run.start)
                    });
                }
            });
            let reached = silent.uniform_word();
            builder.break_if(reached.equals(0));
            builder.phase(|| {
                builder.when(self.workgroup.thread.equals(0), || {
                    silent.set_word(reached.like(0), reached.like(0))
                })
            });
            self.recount(pass, own, shift, reached, &searches);
        });
        self.write_tile(pass, (to, own), shift, entries, &shifts);
    }

    /// Sets the workgroup's link for `digit`.
    fn tell(&self, pass: Radix, chain: Chain<'a>, state: u32, digit: Reg<'a>, count: Reg<'a>) {
        let (array, at) = self.word_at(chain.links, [self.number, digit]);
        let link = (chain.state + state) << Link::BITS | count;
        self.builder.when(digit.lt(pass.tile.radix), || self.builder.store(array, at, &[link]));
    }

    /// Takes `search` as far back as the links allow.
    fn look_back(&self, Chain { links, state, own }: Chain<'a>, search: &Search<'a>) {
        let builder = self.builder;
        builder.repeat_breakable("look", builder.constant(self.patience()), |_| {
            let (from, mut sum) = (builder.get(search.reached), builder.get(search.sum));
            builder.break_if(from.equals(own.first));
            let ask = |back: u32| {
                let (array, at) =
                    self.word_at(links, [from - (from - own.first).min(back), search.run.digit]);
                builder.load_lanes(array, at, builder.constant(true), Moment::Now)[0]
            };
            let (mut reached, mut goes_on) = (from, builder.constant(true));
            for link in (1..=WINDOW).map(ask).collect::<Vec<_>>() {
                let link = link - (state << Link::BITS);
                let is_taken = goes_on & link.ge(Link::OWN << Link::BITS);
                sum = (sum + link % (1 << Link::BITS)).or_else(is_taken, sum);
                reached = own
                    .first
                    .or_else(link.ge(Link::ALL << Link::BITS), reached - 1)
                    .or_else(is_taken, reached);
                goes_on = is_taken & reached.differs(own.first);
            }
            builder.set(search.reached, reached);
            builder.set(search.sum, sum);
        });
    }

    /// Counts the tile before `reached`, for the searches that wait there. It is not its row's last, so it is full.
    fn recount(
        &self,
        pass: Radix,
        own: Stretch<'a>,
        shift: Id<Axis>,
        reached: Reg<'a>,
        searches: &[Search<'a>],
    ) {
        let (builder, tile, [counts, _]) = (self.builder, pass.tile, pass.tile.chain_tensors());
        let (counts, stretch) =
            (self.counters(counts), Stretch { origin: (reached - 1 - own.first) * tile.keys(), ..own });
        builder.phase(|| {
            self.workgroup.share_out("local", tile.keys(), |local| {
                let (_, digit) =
                    self.read_digit(pass, self.spot_in(pass, stretch, local), self.extent(shift));
                counts.update(Atomic::Add, digit, digit.like(1));
            })
        });
        for search in searches {
            let count = counts.word(search.run.digit.min(tile.radix - 1));
            builder.when(builder.get(search.reached).equals(reached), || {
                builder.set(search.sum, builder.get(search.sum) + count);
                builder.set(search.reached, reached - 1);
            });
        }
    }
}
