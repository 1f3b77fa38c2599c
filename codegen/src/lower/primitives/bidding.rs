//! Merges into the rows of a table in shared memory, in an order that the items alone decide.
//!
//! In a round, one of each thread's streams bids for its item's row. The best bid for a row merges into it, and its
//! stream moves on; the others bid again in the next lap of rounds. A row that has kept an item waiting becomes the
//! *hot* row, whose items need no bid: threads total them in registers, and a tree adds those up.
//!
//! A lap merges what the last one's rounds won, and then holds its own. NVIDIA's driver waits for all of a loop's loads
//! at once, and this order leaves them the whole of the bidding to arrive in.

use super::table::Cells;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Array, Atomic, Element, Moment, Reg, Space, Variable};
use crate::lower::Lowering;
use crate::lower::collective::fold::Accumulator;
use crate::lower::walk::stream::Stream;
use crate::pass::Table;
use crate::tile::{Loop, NO_INDEX, Statement};

/// A bid is the number of its round, less its step. So bids need clearing only when those numbers run out.
const LAPS_TO_CLEARING: u32 = u32::MAX / Table::MOST_ITEMS / Table::MOST_STREAMS;
/// A complaint is the laps that an item has waited, above this many bits for its row.
const ROW_BITS: u32 = 16;

struct Bidding<'a> {
    cells: Cells<'a>,
    over: Id<Loop>,
    /// The best bid for each row.
    bids: Id<Array>,
    /// The worst complaint of a lap. Without one, 1 says that items are left.
    complaint: Id<Array>,
    hot_row: Id<Variable>,
    /// The thread's total for that row, by slot along it.
    hot_totals: Vec<Accumulator<'a>>,
}

struct Bidder<'a> {
    stream: Stream<'a>,
    /// The first lap that its item bid in.
    since: Id<Variable>,
    /// Whether the item has won, or had no need to.
    is_through: Id<Variable>,
}

/// The item that a stream is at.
struct Item<'a> {
    exists: Reg<'a>,
    has_target: Reg<'a>,
    /// Whether that is any but the hot row.
    bids: Reg<'a>,
    row: Reg<'a>,
}

impl<'a> Lowering<'a> {
    pub fn through_table(&mut self, body: &'a [Statement], table: Table) {
        let [Statement::For { span, body: merging }, emptying @ ..] = body else {
            unreachable!("the planner begins with the loop over the items")
        };
        let [Statement::Merge(merge)] = &merging[..] else { unreachable!("that loop holds the merge") };
        let (builder, zero) = (self.builder, self.builder.constant(0));
        let turns = self.turns(span, false);
        let turns = self.workgroup.uniform(turns);
        builder.return_if(turns.equals(0));

        let streams = self.open_streams(span, &merging[0].operands());
        let bidder = |stream| Bidder {
            stream,
            since: builder.variable("since", zero),
            is_through: builder.variable("is_through", builder.constant(false)),
        };
        let bidders: Vec<_> = streams.into_iter().map(bidder).collect();
        let cells = self.clear_cells(table, merge);
        let [bids, complaint] = [("bids", table.rows), ("complaint", 1)]
            .map(|(name, length)| builder.array(name, Space::Shared { length }, Element::atomic(Dtype::U32)));
        self.workgroup.fill(complaint, 1, &[zero]);
        let slots = 0..table.columns.map_or(1, |over| self.spread(over).values());
        let hot_totals = slots.map(|_| Accumulator::new(builder, "hot_total", &cells.identity)).collect();
        let hot_row = builder.variable("hot_row", zero.like(NO_INDEX));
        let bidding = Bidding { cells, over: span.over, bids, complaint, hot_row, hot_totals };

        let (tile, next_hearing) =
            (self.spread(span.over).extent(), builder.variable("next_hearing", zero + table.patience));
        builder.repeat("lap", turns * table.most_laps(tile), |lap| {
            for bidder in &bidders {
                self.retire(&bidding, bidder, lap);
                builder.barrier();
            }
            let may_end = lap.ge(turns);
            builder.when(may_end | lap.ge(builder.get(next_hearing)), || {
                let worst = self.worst_complaint(&bidding, &bidders, lap, may_end);
                let is_done = may_end & worst.equals(0);
                builder
                    .when(is_done | worst.gt(1), || self.replace_hot_row(&bidding, worst % (1 << ROW_BITS)));
                builder.set(next_hearing, lap.or_else(worst.gt(1), lap + table.patience));
                builder.break_if(is_done);
            });
            self.hold_rounds(&bidding, &bidders, lap % LAPS_TO_CLEARING);
        });
        builder.barrier();
        self.table = Some(bidding.cells);
        self.block(emptying);
    }

    fn item(&mut self, bidding: &Bidding<'a>, stream: &Stream<'a>) -> Item<'a> {
        let (access, point) = (&bidding.cells.merge.targets[0], stream.point);
        self.visit(stream, |lowering| {
            let row = lowering.value(access.subscripts[0].value, point).reg().named("row");
            let exists = lowering.is_inside(bidding.over, point);
            let has_target = exists & lowering.guard(access, point) & row.lt(bidding.cells.table.rows);
            Item {
                exists,
                has_target,
                bids: has_target & row.differs(lowering.builder.get(bidding.hot_row)),
                row,
            }
        })
    }

    /// The rounds of a lap, which is this many after the last clearing.
    fn hold_rounds(&mut self, bidding: &Bidding<'a>, bidders: &[Bidder<'a>], lap: Reg<'a>) {
        let (builder, table) = (self.builder, bidding.cells.table);
        builder.when(lap.equals(0), || {
            self.workgroup.fill(bidding.bids, table.rows, &[lap.like(0)]);
            builder.barrier();
        });
        for (bidder, round) in bidders.iter().zip(1..) {
            if round > 1 {
                builder.barrier();
            }
            self.hold_round(bidding, bidder, (lap * bidders.len() as u32 + round) * Table::MOST_ITEMS);
        }
    }

    fn hold_round(&mut self, bidding: &Bidding<'a>, bidder: &Bidder<'a>, stamp: Reg<'a>) {
        let (builder, is_first) = (self.builder, self.column_of_thread(&bidding.cells).equals(0));
        builder.at_line(bidding.cells.merge.location.line);
        // The earliest item wins, which keeps the streams abreast, and so their loads together.
        let (item, bid) = (self.item(bidding, &bidder.stream), stamp - builder.get(bidder.stream.step));
        builder.when(item.bids & is_first, || _ = builder.atomic(Atomic::Max, bidding.bids, item.row, bid));
        builder.barrier();
        let best = builder.load_lanes(bidding.bids, item.row, item.bids, Moment::Now)[0];
        builder.set(bidder.is_through, item.exists & !(item.bids & best.differs(bid)));
    }

    /// If the bidder's item is through, merges it and moves on.
    fn retire(
        &mut self,
        bidding: &Bidding<'a>,
        Bidder { stream, since, is_through }: &Bidder<'a>,
        lap: Reg<'a>,
    ) {
        let (builder, Cells { table, merge, .. }) = (self.builder, &bidding.cells);
        let along = self.points_from(stream.point, table.columns.into_iter().collect());
        builder.when(builder.get(*is_through), || {
            let item = self.item(bidding, stream);
            let values: Vec<_> =
                self.visit(stream, |lowering| lowering.items_at(merge.monoid, &merge.items, &along));
            builder.set(*since, lap);
            builder.when(item.bids, || self.merge_into_row(&bidding.cells, item.row, &values));
            builder.when(item.has_target & !item.bids, || {
                let (combine, totals) = (self.combiner(merge.monoid), bidding.hot_totals.iter().zip(&values));
                totals.for_each(|(total, value)| total.set(&combine(&total.get(), value)));
            });
        });
        // In a branch of their own, the new loads go straight into the registers of the old.
        builder.when(builder.get(*is_through), || self.advance(stream));
    }

    /// Shader compilers know the answer to be uniform.
    fn worst_complaint(
        &mut self,
        bidding: &Bidding<'a>,
        bidders: &[Bidder<'a>],
        lap: Reg<'a>,
        may_end: Reg<'a>,
    ) -> Reg<'a> {
        let (builder, zero) = (self.builder, lap.like(0));
        let complaints = bidders.iter().map(|Bidder { stream, since, .. }| {
            let (item, waited) = (self.item(bidding, stream), lap - builder.get(*since));
            let complains = item.has_target & waited.ge(bidding.cells.table.patience);
            ((waited << ROW_BITS) + item.row).or_else(complains, (item.exists & may_end).word())
        });
        let own = complaints.fold(zero, Reg::max);
        builder.when(own.differs(0), || _ = builder.atomic(Atomic::Max, bidding.complaint, zero, own));
        let worst = builder.uniform_load(bidding.complaint);
        builder.when(self.workgroup.thread.equals(0), || builder.store(bidding.complaint, zero, &[zero]));
        worst
    }

    /// Merges the threads' totals into the hot row, and begins anew with `next`.
    fn replace_hot_row(&self, bidding: &Bidding<'a>, next: Reg<'a>) {
        let (builder, Bidding { cells, hot_totals, .. }) = (self.builder, bidding);
        let (row, combine) = (builder.get(bidding.hot_row), self.combiner(cells.merge.monoid));
        builder.when(row.differs(NO_INDEX), || {
            let own = hot_totals.iter().map(Accumulator::get).collect();
            self.workgroup.reduce_into_first(self.spread(bidding.over).threads(), own, &combine, |totals| {
                self.merge_into_row(cells, row, &totals)
            });
            hot_totals.iter().for_each(|total| total.set(&cells.identity));
        });
        builder.set(bidding.hot_row, next);
    }
}
