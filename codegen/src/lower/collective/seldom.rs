//! A long reduction that hardly ever runs, as the one that sums a NaN again. It is written out for one run of a thread's
//! rows, and a loop takes it through the others, so that it costs little to compile.

use super::choose;
use super::fold::Accumulator;
use crate::arena::Id;
use crate::lower::{Lowering, Point, Tuple};
use crate::pass::MOST_ROLLED;
use crate::tile::{Loop, Monoid, Op, Range, Sequence, Value};

/// With fewer loads for each item it is short as it is.
const LEAST_LOADS: usize = 8;

impl<'a> Lowering<'a> {
    /// The loop along which a thread has most runs, if `part` is such a reduction.
    pub(super) fn seldom_side(&self, part: &Sequence, result: Id<Value>) -> Option<Id<Loop>> {
        let Range::Data { start, end, typical: Some(0) } = part.span.range else { return None };
        let runs = |over| self.spread(over).values() / self.spread(over).run();
        let side = self.dependencies.of(result).iter().max_by_key(|&over| runs(over))?;
        let made_of = self.kernel.closure(part.items.iter().copied().chain([start, end]));
        let ops = || made_of.iter().map(|&own| (own, &self.kernel.values[own].op));
        // A result in registers belongs to a slot that the shader knows.
        let is_free = ops().all(|(own, op)| *op != Op::Result || !self.dependencies.of(own).contains(side));
        let is_long = ops().filter(|(_, op)| matches!(op, Op::Load(_))).count() >= LEAST_LOADS;
        let is_alone = part.body.is_empty() && self.spread(part.span.over).threads() == 1;
        let is_short = self.spec.may_roll && (2..=MOST_ROLLED).contains(&runs(side));
        (is_free && is_long && is_alone && is_short && self.spread(side).values().is_power_of_two())
            .then_some(side)
    }

    pub(super) fn reduce_run_by_run(
        &mut self,
        monoid: Id<Monoid>,
        part: &'a Sequence,
        result: Id<Value>,
        rows: &[Point],
        side: Id<Loop>,
    ) -> Vec<Tuple<'a>> {
        let (builder, spread, dim) = (self.builder, self.spread(side), self.kernel.loops[side].dim);
        let (run, identity) = (spread.run(), self.identity(monoid));
        let totals = Vec::from_iter(rows.iter().map(|_| Accumulator::new(builder, "again", &identity)));
        let firsts = Vec::from_iter(rows.iter().copied().filter(|&row| self.slot(row, dim) < run));
        let is_wanted = part.guard.map_or(builder.constant(true), |guard| self.holds_anywhere(guard));
        let runs = builder.constant(spread.values() / run).opaque().or_else(is_wanted, 0);
        builder.repeat("run", runs, |number| {
            let bits = (0..(spread.values() / run).ilog2())
                .map(|bit| (number >> bit & 1) * spread.offset(run << bit));
            let shift = (dim, bits.reduce(|sum, bit| sum + bit).expect("there are several runs"));
            let found = self.shifted(side, shift, |lowering| {
                lowering.reduce_in_trees(monoid, std::slice::from_ref(part), result, &firsts, false)
            });
            for (total, &row) in totals.iter().zip(rows) {
                let (slot, mut firsts) = (self.slot(row, dim), firsts.iter().zip(&found));
                let own = firsts.find(|(first, _)| **first == self.moved(row, side, slot % run));
                total.set(&choose(number.equals(slot / run), own.expect("it is in a run").1, &total.get()));
            }
        });
        totals.iter().map(Accumulator::get).collect()
    }
}
