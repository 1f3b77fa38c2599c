//! Merges into a few targets, through bins in shared memory.
//!
//! Each thread of a team has a column of bins, all in one bank. So no pattern of indices causes a conflict or changes
//! the order, and any monoid that commutes will do. The teams take turns, and do so while their next tile is loading.

use crate::lane::Reg;
use crate::lower::collective::fold::Accumulator;
use crate::lower::collective::{Combine, choose};
use crate::lower::memory::shared::SharedTensor;
use crate::lower::{Lowering, Point, Tuple};
use crate::tile::{Bins, Tally};

/// A cell, and what is to be merged into it.
type Update<'a> = (Reg<'a>, Tuple<'a>);

/// Reads all the cells of `batch` before it writes any, so that it waits only once. Of several updates to one cell only
/// the last takes effect.
fn merge<'a>(bins: &SharedTensor<'a>, batch: &[Update<'a>], combine: &impl Combine<'a>) {
    let olds: Vec<_> = batch.iter().map(|(cell, _)| bins.get(*cell)).collect();
    batch.iter().zip(olds).for_each(|((cell, item), old)| bins.set(*cell, &combine(&old, item)));
}

/// Adds to each update of `batch` the earlier ones to its cell. All teams can do that at once, before their turns.
fn accumulate<'a>(batch: &mut [Update<'a>], identity: &Tuple<'a>, combine: &impl Combine<'a>) {
    for position in 1..batch.len() {
        let (cell, item) = &batch[position];
        let earlier = batch[..position]
            .iter()
            .fold(identity.clone(), |latest, (other, so_far)| choose(cell.equals(*other), so_far, &latest));
        batch[position].1 = combine(&earlier, item);
    }
}

impl<'a> Lowering<'a> {
    /// Runs the loop of `tally`, and gives the bins that it has filled.
    pub fn fill_bins(&mut self, tally: &'a Tally, bins: Bins) -> SharedTensor<'a> {
        let (builder, identity) = (self.builder, self.identity(tally.monoid));
        let fields: Vec<_> = identity.iter().map(|field| field.dtype).collect();
        let tensor = SharedTensor::new(builder, bins.tensor(&fields));
        tensor.fill(&self.workgroup, &identity);
        match self.workgroup.threads.div_ceil(bins.columns) {
            // No two threads share a column, so none ever waits.
            1 => builder.phase(|| self.merge_items(tally, bins, &tensor, |apply| apply())),
            teams => {
                let own = self.workgroup.thread / bins.columns;
                self.merge_items(tally, bins, &tensor, |apply| {
                    let turn = |team| builder.phase(|| builder.when(own.equals(team), apply));
                    builder.repeat("team", builder.constant(teams), turn)
                })
            }
        }
        tensor
    }

    /// `in_turn` runs the code that it is given in each team.
    fn merge_items(
        &mut self,
        tally: &'a Tally,
        bins: Bins,
        tensor: &SharedTensor<'a>,
        in_turn: impl Fn(&dyn Fn()),
    ) {
        let (builder, identity) = (self.builder, self.identity(tally.monoid));
        let (column, batch) = (self.workgroup.thread % bins.columns, bins.batch as usize);
        // The last tile's updates. One that does not happen is the identity, which spares a branch.
        let idle =
            |_| (builder.variable("waiting_cell", column), Accumulator::new(builder, "waiting", &identity));
        let waiting: Vec<_> = (0..self.spread(tally.span.over).values()).map(idle).collect();
        let merge_waiting = |lowering: &Self| {
            let updates: Vec<_> =
                waiting.iter().map(|(cell, item)| (builder.get(*cell), item.get())).collect();
            let combine = lowering.combiner(tally.monoid);
            builder.at_line(tally.location.line);
            in_turn(&|| updates.chunks(batch).for_each(|batch| merge(tensor, batch, &combine)));
        };
        let roots = || [tally.key].into_iter().chain(tally.items.iter().copied());
        self.run_loop(&tally.span, None, true, |lowering| {
            lowering.start_loads(roots());
            merge_waiting(lowering);
            lowering.prepare(roots());
            let (loops, count) =
                (lowering.running(), lowering.extent(lowering.kernel.loops[tally.rows.over].axis));
            let points = lowering.points(loops);
            let update = |point| {
                let bin = lowering.value(tally.key, point).reg();
                let happens = lowering.elected(loops) & lowering.mask(loops, point) & bin.lt(count);
                let item = &lowering.items_at(tally.monoid, &tally.items, &[point])[0];
                (tensor.cell(&[bin.or_else(happens, 0), column]), choose(happens, item, &identity))
            };
            let mut updates: Vec<_> = points.into_iter().map(update).collect();
            let combine = lowering.combiner(tally.monoid);
            updates.chunks_mut(batch).for_each(|batch| accumulate(batch, &identity, &combine));
            for ((cell, item), update) in waiting.iter().zip(updates) {
                builder.set(*cell, update.0);
                item.set(&update.1);
            }
        });
        merge_waiting(self);
    }

    /// The total of all columns, for the bin at `point`.
    pub fn read_bin(
        &mut self,
        tally: &Tally,
        bins: Bins,
        tensor: &SharedTensor<'a>,
        point: Point,
    ) -> Tuple<'a> {
        let (builder, over) = (self.builder, tally.rows.over);
        let (bin, exists) = (self.coordinate(over, point), self.is_inside(over, point));
        let total = Accumulator::new(builder, "total", &self.identity(tally.monoid));
        let combine = self.combiner(tally.monoid);
        // Each thread starts at its own column, so that they read different banks.
        let add = |column| {
            let cell = tensor.cell(&[bin, (column + self.workgroup.thread) % bins.columns]);
            total.set(&combine(&total.get(), &tensor.get(cell)));
        };
        builder.when(exists, || builder.repeat("column", builder.constant(bins.columns), add));
        total.get()
    }
}
