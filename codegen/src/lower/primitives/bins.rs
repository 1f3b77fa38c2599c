//! Merges into a few targets, through bins in shared memory.
//!
//! Each thread of a team has a column of bins, all in one bank. So no pattern of indices causes a conflict or changes
//! the order, and any monoid that commutes will do. The teams take turns, and do so while their next tile is loading.

use crate::arena::Id;
use crate::lane::{Array, Builder, Element, Reg, Space};
use crate::lower::collective::fold::Accumulator;
use crate::lower::collective::{Combine, choose, from_shared, rebuild, to_shared};
use crate::lower::{Lowering, Tuple};
use crate::pass::Bins;
use crate::tile::{Merge, Statement};

/// The bins' memory.
struct Cells<'a> {
    builder: &'a Builder,
    identity: Tuple<'a>,
    /// One for each register of the monoid's value.
    arrays: Vec<Id<Array>>,
}

/// A cell, and what is to be merged into it.
type Update<'a> = (Reg<'a>, Tuple<'a>);

impl<'a> Cells<'a> {
    fn get(&self, cell: Reg<'a>) -> Tuple<'a> {
        let likes = self.identity.iter().flat_map(|field| field.registers()).zip(&self.arrays);
        rebuild(&self.identity, likes.map(|(like, &array)| from_shared(self.builder.load(array, cell), like)))
    }

    fn set(&self, cell: Reg<'a>, tuple: &Tuple<'a>) {
        for (register, &array) in tuple.iter().flat_map(|field| field.registers()).zip(&self.arrays) {
            self.builder.store(array, cell, &[to_shared(register)]);
        }
    }

    /// Reads all the cells of `batch` before it writes any, so that it waits only once. Of several updates to one
    /// cell only the last takes effect.
    fn merge(&self, batch: &[Update<'a>], combine: &impl Combine<'a>) {
        let olds: Vec<_> = batch.iter().map(|(cell, _)| self.get(*cell)).collect();
        batch.iter().zip(olds).for_each(|((cell, item), old)| self.set(*cell, &combine(&old, item)));
    }

    /// Adds to each update of `batch` the earlier ones to its cell. All teams can do that at once, before their turns.
    fn accumulate(&self, batch: &mut [Update<'a>], combine: &impl Combine<'a>) {
        for position in 1..batch.len() {
            let (cell, item) = &batch[position];
            let earlier = batch[..position].iter().fold(self.identity.clone(), |latest, (other, so_far)| {
                choose(cell.equals(*other), so_far, &latest)
            });
            batch[position].1 = combine(&earlier, item);
        }
    }
}

impl<'a> Lowering<'a> {
    /// Runs `body`, a loop of merges that go to `bins`, and stores the workgroup's totals.
    pub fn through_bins(&mut self, body: &'a [Statement], bins: Bins, workgroup: Reg<'a>) {
        let [Statement::For { span, body }] = body else { unreachable!("the planner leaves one loop") };
        let [Statement::Merge(merge)] = &body[..] else { unreachable!("that loop holds the merge") };
        let (builder, thread, Bins { count, columns, .. }) = (self.builder, self.workgroup.thread, bins);
        let (identity, length) = (self.identity(merge.monoid), count * columns);
        let array = |like: Reg<'a>| {
            builder.array("bins", Space::Shared { length }, Element::plain(to_shared(like).dtype()))
        };
        let arrays = identity.iter().flat_map(|field| field.registers()).map(array).collect();
        let cells = Cells { builder, identity, arrays };
        self.workgroup.share_out("cell", length, |cell| cells.set(cell, &cells.identity));
        builder.barrier();

        // The last tile's updates. One that does not happen is the identity, which spares a branch.
        let idle = |_| {
            (
                builder.variable("waiting_cell", thread % columns),
                Accumulator::new(builder, "waiting", &cells.identity),
            )
        };
        let waiting: Vec<_> = (0..self.spread(span.over).values()).map(idle).collect();
        let merge_waiting = |lowering: &Self| {
            let updates = waiting.iter().map(|(cell, item)| (builder.get(*cell), item.get()));
            lowering.merge_by_teams(&cells, merge, bins, &updates.collect::<Vec<_>>());
        };
        let access = &merge.targets[0];
        let roots = || access.operands().chain(merge.items.iter().copied());
        self.run_loop(span, true, |lowering| {
            lowering.start_loads(roots());
            merge_waiting(lowering);
            lowering.prepare(roots());
            let points = lowering.points(lowering.running());
            let update = |point| {
                let happens = lowering.writes(access, point);
                let bin = lowering.value(access.subscripts[1].value, point).reg().or_else(happens, 0);
                (
                    bin * columns + thread % columns,
                    choose(
                        happens,
                        &lowering.items_at(merge.monoid, &merge.items, &[point])[0],
                        &cells.identity,
                    ),
                )
            };
            let mut updates: Vec<_> = points.into_iter().map(update).collect();
            let combine = lowering.combiner(merge.monoid);
            updates.chunks_mut(bins.batch as usize).for_each(|batch| cells.accumulate(batch, &combine));
            for ((cell, item), update) in waiting.iter().zip(updates) {
                builder.set(*cell, update.0);
                item.set(&update.1);
            }
        });
        merge_waiting(self);
        builder.barrier();
        self.store_totals(&cells, merge, bins, workgroup);
    }

    fn merge_by_teams(&self, cells: &Cells<'a>, merge: &Merge, bins: Bins, updates: &[Update<'a>]) {
        let (builder, combine) = (self.builder, self.combiner(merge.monoid));
        builder.at_line(merge.location.line);
        let apply = || updates.chunks(bins.batch as usize).for_each(|batch| cells.merge(batch, &combine));
        match self.workgroup.threads.div_ceil(bins.columns) {
            1 => apply(),
            teams => builder.repeat("team", builder.constant(teams), |team| {
                builder.when((self.workgroup.thread / bins.columns).equals(team), apply);
                builder.barrier();
            }),
        }
    }

    fn store_totals(&self, cells: &Cells<'a>, merge: &Merge, bins: Bins, workgroup: Reg<'a>) {
        let (builder, thread, combine) = (self.builder, self.workgroup.thread, self.combiner(merge.monoid));
        let in_use = self.extent(self.kernel.params[merge.targets[0].param].shape[1]);
        self.workgroup.share_out("bin", bins.count, |bin| {
            let total = Accumulator::new(builder, "total", &cells.identity);
            // Each thread starts at its own column, so that they read different banks.
            builder.repeat("column", builder.constant(bins.columns), |column| {
                let cell = bin * bins.columns + (column + thread) % bins.columns;
                total.set(&combine(&total.get(), &cells.get(cell)));
            });
            for (target, field) in merge.targets.iter().zip(total.get()) {
                let stored = field.cast(self.kernel.stored(target.param));
                self.write_at(target.param, &[workgroup, bin], bin.lt(in_use), &[stored]);
            }
        });
    }
}
