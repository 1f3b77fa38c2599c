//! Merges into the rows of a table in shared memory, in an order that the items alone decide.
//!
//! In a round, one of each thread's streams bids for its item's row. The best bid for a row merges into it, and its
//! stream moves on; the others bid again in the next lap of rounds. A row that has kept an item waiting becomes the
//! *hot* row, whose items need no bid: threads total them in registers, and a tree adds those up.
//!
//! A lap merges what the last one's rounds won, and then holds its own. NVIDIA's driver waits for all of a loop's loads
//! at once, and this order leaves them the whole of the bidding to arrive in.

use super::table::Rows;
use crate::arena::Id;
use crate::lane::{Atomic, Moment, Reg, Variable};
use crate::lower::collective::fold::Accumulator;
use crate::lower::memory::shared::SharedTensor;
use crate::lower::walk::stream::Stream;
use crate::lower::{Lowering, Tuple};
use crate::tile::{NO_INDEX, Table, Tally};

/// A bid is the number of its round, less its step. So bids need clearing only when those numbers run out.
const LAPS_TO_CLEARING: u32 = u32::MAX / Table::MOST_ITEMS / Table::MOST_STREAMS;
/// A complaint is the laps that an item has waited, above this many bits for its row.
const ROW_BITS: u32 = 16;

struct Bidding<'a> {
    rows: Rows<'a>,
    identity: Tuple<'a>,
    /// The best bid for each row.
    bids: SharedTensor<'a>,
    /// The worst complaint of a lap. Without one, 1 says that items are left.
    complaint: SharedTensor<'a>,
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
    /// Runs the loop of `tally`, and gives the table that it has filled. A workgroup with no items ends.
    pub fn fill_table(&mut self, tally: &'a Tally, table: Table) -> Rows<'a> {
        let (builder, zero, span) = (self.builder, self.builder.constant(0), &tally.span);
        let turns = self.turns(span, false);
        let turns = self.workgroup.uniform(turns);
        builder.return_if(turns.equals(0));

        let streams = self.open_streams(span, &[&[tally.key], &tally.items[..]].concat());
        let bidder = |stream| Bidder {
            stream,
            since: builder.variable("since", zero),
            is_through: builder.variable("is_through", builder.constant(false)),
        };
        let bidders: Vec<_> = streams.into_iter().map(bidder).collect();
        let (identity, along_row) =
            (self.identity(tally.monoid), table.columns.map(|over| self.spread(over)));
        let fields: Vec<_> = identity.iter().map(|field| field.dtype).collect();
        let tensors = table.tensors(&fields, along_row.map_or(1, |spread| spread.run()));
        let [totals, bids, complaint] = tensors.map(|shared| SharedTensor::new(builder, shared));
        totals.fill(&self.workgroup, &identity);
        complaint.clear(&self.workgroup);
        let slots = 0..along_row.map_or(1, |spread| spread.values());
        let hot_totals = slots.map(|_| Accumulator::new(builder, "hot_total", &identity)).collect();
        let (rows, hot_row) =
            (Rows { table, tally, totals }, builder.variable("hot_row", zero.like(NO_INDEX)));
        let bidding = Bidding { rows, identity, bids, complaint, hot_row, hot_totals };

        let (tile, next_hearing) =
            (self.spread(span.over).extent(), builder.variable("next_hearing", zero + table.patience));
        builder.repeat("lap", turns * table.most_laps(tile), |lap| {
            bidders.iter().for_each(|bidder| builder.phase(|| self.retire(&bidding, bidder, lap)));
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
        bidding.rows
    }

    fn item(&mut self, bidding: &Bidding<'a>, stream: &Stream<'a>) -> Item<'a> {
        let (Rows { table, tally, .. }, point) = (&bidding.rows, stream.point);
        self.visit(stream, |lowering| {
            let row = lowering.value(tally.key, point).reg().named("row");
            let exists = lowering.is_inside(tally.span.over, point);
            let has_target = exists & row.lt(table.rows);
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
        self.builder.when(lap.equals(0), || bidding.bids.clear(&self.workgroup));
        for (bidder, round) in bidders.iter().zip(1..) {
            self.hold_round(bidding, bidder, (lap * bidders.len() as u32 + round) * Table::MOST_ITEMS);
        }
    }

    fn hold_round(&mut self, bidding: &Bidding<'a>, bidder: &Bidder<'a>, stamp: Reg<'a>) {
        let (builder, is_first) = (self.builder, self.column_of_thread(bidding.rows.table).equals(0));
        builder.at_line(bidding.rows.tally.location.line);
        // The earliest item wins, which keeps the streams abreast, and so their loads together.
        let (item, bid) = (self.item(bidding, &bidder.stream), stamp - builder.get(bidder.stream.step));
        builder.phase(|| {
            builder.when(item.bids & is_first, || _ = bidding.bids.update(Atomic::Max, item.row, bid))
        });
        let best = bidding.bids.get_lanes(item.row, item.bids, Moment::Now)[0][0].reg();
        builder.set(bidder.is_through, item.exists & !(item.bids & best.differs(bid)));
    }

    /// If the bidder's item is through, merges it and moves on.
    fn retire(
        &mut self,
        bidding: &Bidding<'a>,
        Bidder { stream, since, is_through }: &Bidder<'a>,
        lap: Reg<'a>,
    ) {
        let (builder, Rows { table, tally, .. }) = (self.builder, &bidding.rows);
        let along = self.points_from(stream.point, table.columns.into_iter().collect());
        builder.when(builder.get(*is_through), || {
            let item = self.item(bidding, stream);
            let values: Vec<_> =
                self.visit(stream, |lowering| lowering.items_at(tally.monoid, &tally.items, &along));
            builder.set(*since, lap);
            builder.when(item.bids, || self.merge_into_row(&bidding.rows, item.row, &values));
            builder.when(item.has_target & !item.bids, || {
                let (combine, totals) = (self.combiner(tally.monoid), bidding.hot_totals.iter().zip(&values));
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
            let complains = item.has_target & waited.ge(bidding.rows.table.patience);
            ((waited << ROW_BITS) + item.row).or_else(complains, (item.exists & may_end).word())
        });
        let own = complaints.fold(zero, Reg::max);
        builder
            .phase(|| builder.when(own.differs(0), || _ = bidding.complaint.update(Atomic::Max, zero, own)));
        let worst = bidding.complaint.uniform_word();
        builder.phase(|| {
            builder.when(self.workgroup.thread.equals(0), || bidding.complaint.set_word(zero, zero))
        });
        worst
    }

    /// Merges the threads' totals into the hot row, and begins anew with `next`.
    fn replace_hot_row(&self, bidding: &Bidding<'a>, next: Reg<'a>) {
        let (builder, Bidding { rows, identity, hot_totals, .. }) = (self.builder, bidding);
        let (row, combine) = (builder.get(bidding.hot_row), self.combiner(rows.tally.monoid));
        builder.when(row.differs(NO_INDEX), || {
            let own = hot_totals.iter().map(Accumulator::get).collect();
            self.workgroup.reduce_into_first(
                self.spread(rows.tally.span.over).threads(),
                own,
                &combine,
                |totals| self.merge_into_row(rows, row, &totals),
            );
            hot_totals.iter().for_each(|total| total.set(identity));
        });
        builder.set(bidding.hot_row, next);
    }
}
