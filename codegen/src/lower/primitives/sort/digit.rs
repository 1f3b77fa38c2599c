//! The two passes that sort long rows by one digit.
//!
//! The first finds where each digit begins in each sorted tile. An ordinary scan sums those places over the tiles of all
//! rows. The second pass needs only differences of the sums: across a whole row, they are where its digits begin.

use super::tile::Stretch;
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
    /// The workgroup's tile.
    fn own_tile(&self, pass: Radix, starts: Id<Param>) -> Stretch<'a> {
        let own = self.own_stretch(pass, self.number.like(pass.tile.keys()));
        if pass.rows.is_some() {
            own
        } else {
            Stretch { count: self.extent(self.kernel.params[starts].shape[1]), ..own }
        }
    }

    /// The digits of the thread's keys.
    fn digits_to_count(&mut self, pass: Radix, starts: Id<Param>, shift: Id<Axis>) -> Vec<Reg<'a>> {
        let Some(key) = pass.made else { return self.read_tile(pass, self.own_tile(pass, starts), shift).1 };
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
        let (builder, tile, own) = (self.builder, pass.tile, self.own_tile(pass, starts));
        let ((entries, digits), runs) = (self.read_tile(pass, own, shift), self.read_starts(pass, starts));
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
        let entries = self.sort_tile(tile, to, &entries, &self.places(&ranked));
        self.write_tile(pass, (to, own), shift, entries, &shifts);
    }

    /// The digits that the thread looks after.
    fn read_starts(&self, pass: Radix, starts: Id<Param>) -> Vec<Run<'a>> {
        let (radix, workgroup, Stretch { first, count: tiles, .. }) =
            (pass.tile.radix, self.number, self.own_tile(pass, starts));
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
