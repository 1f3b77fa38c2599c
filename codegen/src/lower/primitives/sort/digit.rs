//! The two passes that sort long rows by one digit.
//!
//! The first finds where each digit begins in each sorted tile. An ordinary scan sums those places over the tiles of all
//! rows. The second pass needs only differences of the sums: across a whole row, they are where its digits begin.

use super::{Entry, Spot};
use crate::arena::Id;
use crate::lane::{Atomic, Reg};
use crate::lower::Lowering;
use crate::lower::memory::shared::SharedTensor;
use crate::schedule::Shared;
use crate::tile::{Axis, Entries, Param, Radix, SortTile};

/// The keys of the tile that have one digit.
struct Run<'a> {
    digit: Reg<'a>,
    /// Where they begin in the sorted tile.
    start: Reg<'a>,
    /// What to add to a place there to reach the place in the output.
    shift: Reg<'a>,
}

impl<'a> Lowering<'a> {
    /// The workgroup's row, the first workgroup that has a tile of it, and how many do.
    fn own_row(&self, pass: Radix, starts: Id<Param>) -> [Reg<'a>; 3] {
        if pass.rows.is_none() {
            return [
                self.number.like(0),
                self.number.like(0),
                self.extent(self.kernel.params[starts].shape[1]),
            ];
        }
        let tiles = self.extent(pass.items).div_ceil(pass.tile.keys());
        let row = (self.number / tiles).named("row");
        [row, row * tiles, tiles]
    }

    /// The entry at `local` in the workgroup's tile.
    fn spot_in_tile(&self, pass: Radix, starts: Id<Param>, local: Reg<'a>) -> Spot<'a> {
        let [row, first, _] = self.own_row(pass, starts);
        let origin = (self.number - first) * pass.tile.keys();
        Spot { row, item: origin + local, exists: local.lt(self.extent(pass.items) - origin) }
    }

    /// The thread's entries, and their digits.
    fn read_tile(&self, pass: Radix, starts: Id<Param>, shift: Id<Axis>) -> (Vec<Entry<'a>>, Vec<Reg<'a>>) {
        let read = |local| {
            let spot = self.spot_in_tile(pass, starts, local);
            let entry = self.read_entry(pass, spot);
            (
                entry,
                self.digit_of(pass, entry.key, self.extent(shift)).or_else(spot.exists, pass.tile.radix - 1),
            )
        };
        self.own_keys(pass.tile).into_iter().map(read).unzip()
    }

    /// The digits of the thread's keys.
    fn digits_to_count(&mut self, pass: Radix, starts: Id<Param>, shift: Id<Axis>) -> Vec<Reg<'a>> {
        let Some(key) = pass.made else { return self.read_tile(pass, starts, shift).1 };
        let (loops, points) = (self.running(), self.points(self.running()));
        let digit = |point| {
            let (key, exists) = (self.value(key, point), self.mask(loops, point));
            self.digit_of(pass, key, self.extent(shift)).or_else(exists, pass.tile.radix - 1)
        };
        points.into_iter().map(digit).collect()
    }

    pub(super) fn count_digits(&mut self, pass: Radix, starts: Id<Param>, shift: Id<Axis>) {
        let (builder, digits) = (self.builder, self.digits_to_count(pass, starts, shift));
        let length = pass.tile.own_digits() * pass.tile.threads;
        let counts = self.counters(Shared::counters("counts", &[length]));
        builder.phase(|| {
            digits.into_iter().for_each(|digit| _ = counts.update(Atomic::Add, digit, digit.like(1)))
        });

        let own = self.run_of_digits(pass.tile);
        let own_counts: Vec<_> = own.iter().map(|&digit| counts.word(digit)).collect();
        for (digit, start) in own.into_iter().zip(self.starts_of_digits(&own_counts)) {
            self.write_at(starts, &start_of(digit, self.number), digit.lt(pass.tile.radix), &[start.into()]);
        }
    }

    pub(super) fn move_by_digit(
        &self,
        pass: Radix,
        to: Entries<Id<Param>>,
        starts: Id<Param>,
        shift: Id<Axis>,
    ) {
        let (builder, thread, tile) = (self.builder, self.workgroup.thread, pass.tile);
        let ((entries, digits), runs) = (self.read_tile(pass, starts, shift), self.read_starts(pass, starts));
        let ([.., shifts], ranked) = (self.sort_tensors(tile), self.rank(tile, &digits));
        let shifts = SharedTensor::new(builder, shifts);
        builder.phase(|| {
            for Run { digit, start, shift } in runs {
                builder.when(digit.lt(tile.radix), || {
                    ranked.start_teams(digit, &ranked.counts(digit), start);
                    shifts.set_word(digit, shift);
                });
            }
        });
        let places = self.places(&ranked);

        // The tile is sorted in shared memory first, so that neighbouring threads write neighbouring words.
        let locals: Vec<_> = (0..tile.rounds).map(|round| thread + round * tile.threads).collect();
        let (keys, mut payloads): (Vec<_>, Vec<_>) = entries.iter().map(|own| (own.key, own.payload)).unzip();
        let keys = self.permute(tile, &keys, &places, &locals);
        if to.fields()[1].is_some() {
            payloads = self.permute(tile, &payloads, &places, &locals);
        }
        let shifts: Vec<_> =
            keys.iter().map(|&key| shifts.word(self.digit_of(pass, key, self.extent(shift)))).collect();
        for (((local, key), payload), shift) in locals.into_iter().zip(keys).zip(payloads).zip(shifts) {
            let spot =
                Spot { item: (local + shift).named("destination"), ..self.spot_in_tile(pass, starts, local) };
            self.write_entry(pass, to, spot, Entry { key, payload });
        }
    }

    /// The digits that the thread looks after.
    fn read_starts(&self, pass: Radix, starts: Id<Param>) -> Vec<Run<'a>> {
        let (radix, workgroup, [_, first, tiles]) =
            (pass.tile.radix, self.number, self.own_row(pass, starts));
        let sum = |digit, tile, exists| self.read_at(starts, &start_of(digit, tile), exists);
        // The keys below a digit in the tiles before `tile`, filling included. It may wrap, and differences are exact.
        let before = |digit: Reg<'a>, tile: Reg<'a>| {
            let exists = digit.lt(radix) & tile.differs(0);
            sum(digit, tile - 1, exists).or_else(exists, tile * pass.tile.keys())
        };
        let run = |own: u32| {
            let digit = self.workgroup.thread + own * pass.tile.threads;
            let exists = digit.lt(radix);
            let up_to_here = sum(digit, workgroup, exists);
            let shift = sum(digit, first + tiles - 1, exists) + before(digit + 1, workgroup) - up_to_here;
            let shift = if pass.rows.is_some() { shift - before(digit + 1, first) } else { shift };
            Run { digit, start: up_to_here - before(digit, workgroup), shift }
        };
        (0..pass.tile.own_digits()).map(run).collect()
    }
}

/// Where the table has a tile's start for a digit.
fn start_of<'a>(digit: Reg<'a>, tile: Reg<'a>) -> [Reg<'a>; 3] {
    [digit / SortTile::BUNCH, tile, digit % SortTile::BUNCH]
}
