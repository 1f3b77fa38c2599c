//! A table in shared memory: rows of a monoid's values, which a [`Tally`] merges into and then reads.

use crate::arena::Id;
use crate::lane::{Moment, Reg};
use crate::lower::memory::shared::SharedTensor;
use crate::lower::{Lowering, Point, Tuple};
use crate::tile::{Loop, Table, Tally};

pub struct Rows<'a> {
    pub table: Table,
    pub tally: &'a Tally,
    /// (row, vector of columns).
    pub totals: SharedTensor<'a>,
}

impl<'a> Lowering<'a> {
    pub fn column_of_thread(&self, table: Table) -> Reg<'a> {
        let along = |over: Id<Loop>| self.thread_coordinate(self.kernel.loops[over].dim);
        table.columns.map_or(self.builder.constant(0), along)
    }

    /// The cell that holds the thread's value number `slot` of `row`, and whether the row reaches that far.
    fn cell_of(&self, Rows { table, totals, .. }: &Rows<'a>, row: Reg<'a>, slot: u32) -> (Reg<'a>, Reg<'a>) {
        let (always, column) = (self.builder.constant(true), self.column_of_thread(*table));
        let Some(spread) = table.columns.map(|over| self.spread(over)) else {
            return (totals.cell(&[row, column]), always);
        };
        let offset = spread.offset(slot);
        let is_whole = offset + (spread.threads() - 1) * spread.run() < table.width;
        let cell = totals.cell(&[row, column / totals.lanes]) + offset / totals.lanes;
        (cell, if is_whole { always } else { (column + offset).lt(table.width) })
    }

    /// Combines the thread's part of `row` with `values`, which has a tuple for each slot along it.
    pub fn merge_into_row(&self, rows: &Rows<'a>, row: Reg<'a>, values: &[Tuple<'a>]) {
        let (builder, combine, lanes) =
            (self.builder, self.combiner(rows.tally.monoid), rows.totals.lanes as usize);
        for (values, slot) in values.chunks(lanes).zip((0..).step_by(lanes)) {
            let (cell, exists) = self.cell_of(rows, row, slot);
            builder.when(exists, || {
                let olds = rows.totals.get_lanes(cell, builder.constant(true), Moment::Now);
                let news: Vec<_> = olds.iter().zip(values).map(|(old, value)| combine(old, value)).collect();
                rows.totals.set_lanes(cell, &news);
            });
        }
    }

    /// The total at `point`. The table no longer changes, so the lanes of a cell share a load.
    pub fn read_row(&mut self, rows: &Rows<'a>, point: Point) -> Tuple<'a> {
        let row = self.coordinate(rows.tally.rows.over, point);
        let slot = rows.table.columns.map_or(0, |over| self.slot(point, self.kernel.loops[over].dim));
        let lane = slot % rows.totals.lanes;
        let (cell, exists) = self.cell_of(rows, row, slot - lane);
        rows.totals
            .get_lanes(cell, exists & row.lt(rows.table.rows), Moment::Launch)
            .swap_remove(lane as usize)
    }
}
