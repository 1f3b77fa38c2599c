//! How threads lie over a tile of totals.

use super::Tiles;
use crate::arena::Id;
use crate::schedule::auto::copies::{RUN, run_for};
use crate::schedule::auto::digits::Held::{Threads, Values};
use crate::schedule::auto::digits::from_digits;
use crate::tile::{Dim, Schedule};

impl Tiles {
    /// How many threads, or subgroups, lie along the rows and along the columns.
    fn holders(&self) -> [u32; 2] {
        let columns = self.columns.iter().copied().min().expect("there are columns");
        let each = self.matrices.map_or(RUN, |(side, _)| side);
        let [mut down, mut across] = [self.rows / each, columns / each];
        // Columns that are reduced again are best kept within a subgroup.
        let is_within = self.is_nested() && self.matrices.is_some();
        while down * across > self.most_holders {
            *if across == 1 || (down >= across && !is_within) { &mut down } else { &mut across } /= 2;
        }
        [down, across]
    }

    pub fn threads(&self) -> u32 {
        self.holders().iter().product::<u32>() * self.matrices.map_or(1, |(_, subgroup)| subgroup)
    }

    /// The layout of totals that have these `columns`. The rows lie alike in all of them.
    pub fn totals(&self, columns: Id<Dim>) -> Schedule {
        let [down, across] = self.holders();
        let mut sides = [(self.problem.rows.0, down), (columns, across)];
        if !self.problem.rows_lead {
            sides.reverse();
        }
        let [(lead, along), (other, beside)] = sides;
        let [first, second] = match self.matrices {
            Some((side, subgroup)) => {
                let vector = if self.is_nested() { side } else { (16 / self.problem.written_bytes).max(RUN) };
                let run = vector.min(side * side / subgroup).min(side).max(1);
                let (lanes, lines) = (side / run, subgroup * run / side);
                [
                    vec![
                        Values(run),
                        Threads(lanes, 0),
                        Values(self.extent(lead) / side / along),
                        Threads(along, 2),
                    ],
                    vec![Threads(lines, 1), Values(self.extent(other) / lines / beside), Threads(beside, 3)],
                ]
            }
            // A subgroup is 8 x 4 lanes in squares of 2 x 2. Shared memory serves a vector in half the time where each
            // pair of lanes wants the same one.
            None => [(along, 8, 0), (beside, 4, 1)].map(|(threads, most, rank)| {
                let (pair, lanes) = (threads.min(2), threads.min(most));
                vec![
                    Values(run_for(self.problem.operands)),
                    Threads(pair, rank),
                    Threads(lanes / pair, rank + 2),
                    Threads(threads / lanes, rank + 4),
                ]
            }),
        };
        from_digits(&[(lead, self.extent(lead), first), (other, self.extent(other), second)], self.threads())
    }

    /// The kernel's own schedule.
    pub fn whole(&self) -> Option<Schedule> {
        let mut dims = self.problem.columns.iter().chain(&self.problem.depths).map(|own| own.0);
        dims.try_fold(self.totals(self.problem.columns[0].0), |schedule, dim| {
            match schedule.extent(dim) == self.extent(dim) {
                true => Some(schedule),
                false => schedule.with_whole(dim, self.extent(dim)),
            }
        })
    }
}
