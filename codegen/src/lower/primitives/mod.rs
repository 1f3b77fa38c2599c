//! The statements that only the planner makes: tallies, in bins or a table, and the passes of a sort.

mod bidding;
mod bins;
mod sort;
pub mod table;

use super::{Lowering, Source};
use crate::tile::{LoopSet, Tally, Totals};

impl<'a> Lowering<'a> {
    pub fn tally(&mut self, tally: &'a Tally) {
        let source = match tally.totals {
            Totals::Bins(bins) => Source::Bins(tally, bins, self.fill_bins(tally, bins)),
            Totals::Table(table) => Source::Table(self.fill_table(tally, table)),
        };
        self.leave_in_shared(&tally.results, source);
        let together = self.synchronises(&tally.body, LoopSet::of(tally.rows.over));
        self.run_loop(&tally.rows, None, together, |lowering| lowering.block(&tally.body));
    }
}
