//! Merges into the rows of a table in shared memory, in an order that the items alone decide.
//!
//! A tile of items is merged in rounds. In each, the items that are left bid for their rows, and the first to want a
//! row merges into it. Where a row seems to have a crowd of items, the round also settles it whole, by a tree.

use super::collective::{choose, from_shared, rebuild, to_shared, tree};
use super::{Lowering, Number, Point, Tuple};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::ir::{Access, Loop, LoopSet, Merge, Statement};
use crate::lane::{Array, Atomic, Element, Moment, Reg, Space, Variable};
use crate::spec::Table;

/// A bid is the number of its round, above this many bits that say who makes it. So no bid needs clearing.
const BIDDER_BITS: u32 = 16;

/// The table's memory.
#[derive(Clone)]
pub struct Cells<'a> {
    table: Table,
    merge: &'a Merge,
    identity: Tuple<'a>,
    /// One for each register of the monoid's value.
    arrays: Vec<Id<Array>>,
    /// The neighbouring columns in one element of those.
    lanes: u32,
    /// The best bid for each row.
    bids: Id<Array>,
    /// The best bid of the items that are left, and then the row that it is for.
    first: Id<Array>,
}

/// An item of the tile, as one of the threads along its row holds it.
struct Item<'a> {
    row: Reg<'a>,
    /// Greater for an earlier item.
    priority: Reg<'a>,
    is_left: Id<Variable>,
    /// By slot along the row.
    values: Vec<Tuple<'a>>,
}

impl<'a> Lowering<'a> {
    pub(super) fn through_table(&mut self, body: &'a [Statement], table: Table) {
        let [Statement::For { span, body: merging }, emptying @ ..] = body else {
            unreachable!("the planner begins with the loop over the items")
        };
        let [Statement::Merge(merge)] = &merging[..] else { unreachable!("that loop holds the merge") };
        let builder = self.builder;
        let turns = self.turns(span, true);
        builder.return_if(turns.equals(0));

        let cells = self.clear_cells(table, merge);
        let stamp = builder.variable("stamp", turns.like(0));
        builder.barrier();
        self.take_turns(span, turns, |lowering| {
            let (items, tile) =
                (lowering.table_items(&cells, span.over), lowering.spread(span.over).extent());
            builder.repeat("round", builder.constant(table.most_rounds(tile)), |round| {
                let now = builder.get(stamp) + (1 << BIDDER_BITS);
                builder.set(stamp, now);
                lowering.merge_first_items(&cells, &items, now);
                let asks = round.ge(table.sure_rounds - 1);
                builder.when(!asks, || builder.barrier());
                builder.when(asks, || {
                    let best = lowering.best_bid_left(&cells, &items, now);
                    builder.break_if(best.lt(now));
                    // That item's row had one for each round before it, which says how many it has in all.
                    let position = now + (tile - 1) - best;
                    builder.when((position * table.crowd).lt((round + 1) * tile), || {
                        lowering.settle_row(&cells, &items, span.over, best - now)
                    });
                });
            });
        });
        builder.barrier();
        self.table = Some(cells);
        self.block(emptying);
    }

    /// Sets the first `length` elements of `array`.
    fn fill(&self, array: Id<Array>, length: u32, lanes: &[Reg<'a>]) {
        self.workgroup.share_out("cell", length, |cell| self.builder.store(array, cell, lanes));
    }

    fn clear_cells(&mut self, table: Table, merge: &'a Merge) -> Cells<'a> {
        let identity = self.identity(merge.monoid);
        let registers: Vec<_> = identity.iter().flat_map(|field| field.registers()).map(to_shared).collect();
        let most = if registers.iter().any(|register| register.dtype() == Dtype::F64) { 2 } else { 4 };
        let (width, run) =
            table.columns.map_or((1, 1), |over| (self.spread(over).extent(), self.spread(over).run()));
        let lanes = most.min(1 << run.trailing_zeros());
        let length = table.rows * width / lanes;
        let array = |register: Reg<'a>| {
            let element = Element { lanes, ..Element::plain(register.dtype()) };
            let array = self.builder.array("table", Space::Shared { length }, element);
            self.fill(array, length, &vec![register; lanes as usize]);
            array
        };
        let [bids, first] = [("bids", table.rows), ("first", 2)].map(|(name, length)| {
            let array = self.builder.array(name, Space::Shared { length }, Element::atomic(Dtype::U32));
            self.fill(array, length, &[self.builder.constant(0)]);
            array
        });
        Cells {
            table,
            merge,
            arrays: registers.into_iter().map(array).collect(),
            identity,
            lanes,
            bids,
            first,
        }
    }

    fn table_items(&mut self, cells: &Cells<'a>, over: Id<Loop>) -> Vec<Item<'a>> {
        let (merge, access) = (cells.merge, &cells.merge.targets[0]);
        self.prepare(access.operands().chain(merge.items.iter().copied()));
        self.builder.at_line(merge.location.line);
        let (dim, last) = (self.kernel.loops[over].dim, self.spread(over).extent() - 1);
        let points = self.points(LoopSet::of(over));
        let item = |point| {
            let row = self.value(access.subscripts[0].value, point).reg();
            let happens = self.is_inside(over, point) & self.guard(access, point) & row.lt(cells.table.rows);
            let offset = self.spread(over).offset(self.slot(point, dim));
            let along = cells.table.columns.map_or(vec![point], |columns| self.along(&[point], columns));
            Item {
                row: row.named("row"),
                priority: row.like(last - offset) - self.thread_coordinate(dim),
                is_left: self.builder.variable("is_left", happens),
                values: along.into_iter().map(|point| self.values(&merge.items, point)).collect(),
            }
        };
        points.into_iter().map(item).collect()
    }

    /// One round: each row takes the first of its items that are left.
    fn merge_first_items(&self, cells: &Cells<'a>, items: &[Item<'a>], now: Reg<'a>) {
        let (builder, bids) = (self.builder, cells.bids);
        let is_bidder = self.column_of_thread(cells).equals(0);
        for item in items {
            builder.when(builder.get(item.is_left) & is_bidder, || {
                builder.atomic(Atomic::Max, bids, item.row, now + item.priority);
            });
        }
        builder.barrier();
        let winners = items.iter().map(|item| {
            let is_left = builder.get(item.is_left);
            let best = builder.load_lanes(bids, item.row, is_left, Moment::Now)[0];
            let wins = is_left & best.equals(now + item.priority);
            builder.set(item.is_left, is_left & !wins);
            wins
        });
        for (wins, item) in winners.collect::<Vec<_>>().into_iter().zip(items) {
            builder.when(wins, || self.merge_into_row(cells, item.row, &item.values));
        }
    }

    /// The bid of the first item that is left, or less than `now`. Shader compilers know it to be uniform.
    fn best_bid_left(&self, cells: &Cells<'a>, items: &[Item<'a>], now: Reg<'a>) -> Reg<'a> {
        let (builder, zero) = (self.builder, now.like(0));
        let bids = items.iter().map(|item| (now + item.priority).or_else(builder.get(item.is_left), 0));
        let own = bids.fold(zero, Reg::max);
        builder.when(own.differs(0), || _ = builder.atomic(Atomic::Max, cells.first, zero, own));
        builder.uniform_load(cells.first)
    }

    /// Merges all that is left for the row of the item with this `priority`.
    fn settle_row(&self, cells: &Cells<'a>, items: &[Item<'a>], over: Id<Loop>, priority: Reg<'a>) {
        let (builder, combine, cell) = (self.builder, self.combiner(cells.merge.monoid), priority.like(1));
        for item in items {
            builder.when(item.priority.equals(priority), || builder.store(cells.first, cell, &[item.row]));
        }
        builder.barrier();
        let row = builder.load(cells.first, cell);
        let taken = items.iter().map(|item| {
            let (is_left, is_here) = (builder.get(item.is_left), item.row.equals(row));
            builder.set(item.is_left, is_left & !is_here);
            is_left & is_here
        });
        let taken: Vec<_> = taken.collect();
        let own = (0..items[0].values.len()).map(|slot| {
            let values = items.iter().zip(&taken);
            let values = values.map(|(item, &taken)| choose(taken, &item.values[slot], &cells.identity));
            tree(&values.collect::<Vec<_>>(), &combine)
        });
        self.workgroup.reduce_into_first(self.spread(over).threads(), own.collect(), &combine, |totals| {
            self.merge_into_row(cells, row, &totals)
        });
    }

    fn column_of_thread(&self, cells: &Cells<'a>) -> Reg<'a> {
        let along = |over: Id<Loop>| self.thread_coordinate(self.kernel.loops[over].dim);
        cells.table.columns.map_or(self.builder.constant(0), along)
    }

    /// The element that holds the thread's value number `slot` of `row`.
    fn element_of(&self, cells: &Cells<'a>, row: Reg<'a>, slot: u32) -> Reg<'a> {
        let Some(spread) = cells.table.columns.map(|over| self.spread(over)) else { return row };
        row * (spread.extent() / cells.lanes)
            + self.column_of_thread(cells) / cells.lanes
            + spread.offset(slot) / cells.lanes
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

    fn merge_into_row(&self, cells: &Cells<'a>, row: Reg<'a>, values: &[Tuple<'a>]) {
        let combine = self.combiner(cells.merge.monoid);
        for (values, slot) in values.chunks(cells.lanes as usize).zip((0..).step_by(cells.lanes as usize)) {
            let index = self.element_of(cells, row, slot);
            let olds = self.read_element(cells, index, self.builder.constant(true), Moment::Now);
            let registers = |(old, value)| -> Vec<_> {
                combine(old, value).iter().flat_map(|field| field.registers()).map(to_shared).collect()
            };
            let news: Vec<_> = olds.iter().zip(values).map(registers).collect();
            for (register, &array) in cells.arrays.iter().enumerate() {
                self.builder.store(array, index, &news.iter().map(|new| new[register]).collect::<Vec<_>>());
            }
        }
    }

    /// The field that `access` names, if it is one of the table's. The table no longer changes.
    pub(super) fn load_from_table(&mut self, access: &Access, point: Point) -> Option<Number<'a>> {
        let cells = self.table.clone()?;
        let field = cells.merge.targets.iter().position(|target| target.param == access.param)?;
        let row = self.value(access.subscripts[0].value, point).reg();
        let slot = cells.table.columns.map_or(0, |over| self.slot(point, self.kernel.loops[over].dim));
        let index = self.element_of(&cells, row, slot - slot % cells.lanes);
        let tuples = self.read_element(&cells, index, row.lt(cells.table.rows), Moment::Launch);
        Some(tuples[(slot % cells.lanes) as usize][field])
    }
}
