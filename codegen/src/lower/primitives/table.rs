//! A table in shared memory: rows of a monoid's values, which a pass merges into and then loads from.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Array, Element, Moment, Reg, Space};
use crate::lower::collective::{from_shared, rebuild, to_shared};
use crate::lower::{Lowering, Number, Point, Tuple};
use crate::pass::Table;
use crate::tile::{Access, Loop, Merge};

/// The table's memory.
#[derive(Clone)]
pub struct Cells<'a> {
    pub table: Table,
    pub merge: &'a Merge,
    pub identity: Tuple<'a>,
    /// One for each register of the monoid's value.
    arrays: Vec<Id<Array>>,
    /// The neighbouring columns in one element of those.
    lanes: u32,
}

impl<'a> Lowering<'a> {
    pub fn clear_cells(&mut self, table: Table, merge: &'a Merge) -> Cells<'a> {
        let identity = self.identity(merge.monoid);
        let registers: Vec<_> = identity.iter().flat_map(|field| field.registers()).map(to_shared).collect();
        let most = if registers.iter().any(|register| register.dtype() == Dtype::F64) { 2 } else { 4 };
        let run = table.columns.map_or(1, |over| self.spread(over).run());
        let lanes = most.min(1 << run.trailing_zeros());
        let array = |register: Reg<'a>| {
            let element = Element { lanes, ..Element::plain(register.dtype()) };
            let length = table.rows * table.width / lanes;
            let array = self.builder.array("table", Space::Shared { length }, element);
            self.workgroup.fill(array, length, &vec![register; lanes as usize]);
            array
        };
        Cells { table, merge, arrays: registers.into_iter().map(array).collect(), identity, lanes }
    }

    pub fn column_of_thread(&self, cells: &Cells<'a>) -> Reg<'a> {
        let along = |over: Id<Loop>| self.thread_coordinate(self.kernel.loops[over].dim);
        cells.table.columns.map_or(self.builder.constant(0), along)
    }

    /// The element that holds the thread's value number `slot` of `row`, and whether the row reaches that far.
    fn element_of(&self, cells: &Cells<'a>, row: Reg<'a>, slot: u32) -> (Reg<'a>, Reg<'a>) {
        let (always, width) = (self.builder.constant(true), cells.table.width);
        let Some(spread) = cells.table.columns.map(|over| self.spread(over)) else { return (row, always) };
        let (column, offset) = (self.column_of_thread(cells), spread.offset(slot));
        let is_whole = offset + (spread.threads() - 1) * spread.run() < width;
        let index = row * (width / cells.lanes) + column / cells.lanes + offset / cells.lanes;
        (index, if is_whole { always } else { (column + offset).lt(width) })
    }

    /// The tuple in each lane of an element.
    fn read_element(
        &self,
        cells: &Cells<'a>,
        index: Reg<'a>,
        mask: Reg<'a>,
        moment: Moment,
    ) -> Vec<Tuple<'a>> {
        let loaded: Vec<_> =
            cells.arrays.iter().map(|&array| self.builder.load_lanes(array, index, mask, moment)).collect();
        let tuple = |lane: usize| {
            let likes = cells.identity.iter().flat_map(|field| field.registers());
            rebuild(
                &cells.identity,
                loaded.iter().zip(likes).map(|(lanes, like)| from_shared(lanes[lane], like)),
            )
        };
        (0..cells.lanes as usize).map(tuple).collect()
    }

    /// Combines the thread's part of `row` with `values`, which has a tuple for each slot along it.
    pub fn merge_into_row(&self, cells: &Cells<'a>, row: Reg<'a>, values: &[Tuple<'a>]) {
        let (builder, combine) = (self.builder, self.combiner(cells.merge.monoid));
        for (values, slot) in values.chunks(cells.lanes as usize).zip((0..).step_by(cells.lanes as usize)) {
            let (index, exists) = self.element_of(cells, row, slot);
            builder.when(exists, || {
                let olds = self.read_element(cells, index, builder.constant(true), Moment::Now);
                let registers = |(old, value)| -> Vec<_> {
                    combine(old, value).iter().flat_map(|field| field.registers()).map(to_shared).collect()
                };
                let news: Vec<_> = olds.iter().zip(values).map(registers).collect();
                for (register, &array) in cells.arrays.iter().enumerate() {
                    builder.store(array, index, &news.iter().map(|new| new[register]).collect::<Vec<_>>());
                }
            });
        }
    }

    /// The field that `access` names, if it is one of the table's. The table no longer changes.
    pub fn load_from_table(&mut self, access: &Access, point: Point) -> Option<Number<'a>> {
        let cells = self.table.clone()?;
        let field = cells.merge.targets.iter().position(|target| target.param == access.param)?;
        let row = self.value(access.subscripts[0].value, point).reg();
        let slot = cells.table.columns.map_or(0, |over| self.slot(point, self.kernel.loops[over].dim));
        let (index, exists) = self.element_of(&cells, row, slot - slot % cells.lanes);
        let tuples = self.read_element(&cells, index, exists & row.lt(cells.table.rows), Moment::Launch);
        Some(tuples[(slot % cells.lanes) as usize][field])
    }
}
