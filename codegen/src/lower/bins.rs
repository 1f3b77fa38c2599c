//! Merges into a few targets, through bins in shared memory.
//!
//! Each thread of a team has a column of bins, all in one bank. So no pattern of indices causes a conflict or changes
//! the order, and any monoid that commutes will do.

use super::collective::{choose, from_shared, rebuild, to_shared};
use super::fold::Accumulator;
use super::{Lowering, Tuple};
use crate::ir::{Merge, Statement, walk};
use crate::lane::{Element, Reg, Space};
use crate::spec::Bins;

impl<'a> Lowering<'a> {
    fn bin(&self, cell: Reg<'a>, like: &Tuple<'a>) -> Tuple<'a> {
        let registers = like.iter().flat_map(|field| field.registers()).zip(&self.bins);
        rebuild(like, registers.map(|(like, &array)| from_shared(self.builder.load(array, cell), like)))
    }

    fn set_bin(&self, cell: Reg<'a>, tuple: &Tuple<'a>) {
        for (register, &array) in tuple.iter().flat_map(|field| field.registers()).zip(&self.bins) {
            self.builder.store(array, cell, &[to_shared(register)]);
        }
    }

    /// Runs `body`, whose one merge goes to `bins`, and stores the workgroup's totals.
    pub(super) fn through_bins(
        &mut self,
        body: &'a [Statement],
        Bins { count, columns, .. }: Bins,
        workgroup: Reg<'a>,
    ) {
        let mut merges = Vec::new();
        walk(body, &mut |statement, _| {
            merges.extend(if let Statement::Merge(merge) = statement { Some(merge) } else { None })
        });
        let Merge { monoid, targets, .. } = merges[0];
        let (builder, thread, threads) = (self.builder, self.workgroup.thread, self.workgroup.threads);
        let (identity, length) = (self.identity(*monoid), count * columns);
        let array = |like: Reg<'a>| {
            builder.array("bins", Space::Shared { length }, Element::plain(to_shared(like).dtype()))
        };
        self.bins = identity.iter().flat_map(|field| field.registers()).map(array).collect();
        let for_each_below = |name, end: u32, exists: Reg<'a>, body: &dyn Fn(Reg<'a>)| {
            builder.repeat("round", builder.constant(end.div_ceil(threads)), |round| {
                let number = (round * threads + thread).named(name);
                builder.when(number.lt(exists), || body(number));
            });
        };

        for_each_below("cell", length, builder.constant(length), &|cell| self.set_bin(cell, &identity));
        builder.barrier();
        self.block(body);
        builder.barrier();
        let combine = self.combiner(*monoid);
        for_each_below("bin", count, self.extent(self.kernel.params[targets[0].param].shape[1]), &|bin| {
            let total = Accumulator::new(builder, "total", &identity);
            // Each thread starts at its own column, so that they read different banks.
            builder.repeat("column", builder.constant(columns), |column| {
                total.set(&combine(
                    &total.get(),
                    &self.bin(bin * columns + (column + thread) % columns, &identity),
                ));
            });
            for (target, field) in targets.iter().zip(total.get()) {
                let stored = field.cast(self.kernel.stored(target.param));
                self.write_at(target.param, &[workgroup, bin], builder.constant(true), stored);
            }
        });
    }

    pub(super) fn merge_into_bins(&mut self, merge: &Merge, Bins { columns, batch, .. }: Bins) {
        let (builder, thread, access) = (self.builder, self.workgroup.thread, &merge.targets[0]);
        let identity = self.identity(merge.monoid);
        // An update that does not happen is the identity, which spares a branch.
        let points = self.points(self.running());
        let update = |point| {
            let happens = self.writes(access, point);
            let bin = self.value(access.subscripts[1].value, point).reg().or_else(happens, 0);
            (bin * columns + thread % columns, choose(happens, &self.values(&merge.items, point), &identity))
        };
        let updates: Vec<_> = points.into_iter().map(update).collect();

        let combine = self.combiner(merge.monoid);
        let apply = || {
            for updates in updates.chunks(batch as usize) {
                let mut totals: Vec<_> = updates.iter().map(|(cell, _)| self.bin(*cell, &identity)).collect();
                for (position, (cell, item)) in updates.iter().enumerate() {
                    // An earlier update of the batch may have changed the bin since it was read.
                    let earlier = updates.iter().zip(&totals).take(position);
                    let old = earlier.fold(totals[position].clone(), |old, ((other, _), new)| {
                        choose(cell.equals(*other), new, &old)
                    });
                    totals[position] = combine(&old, item);
                    self.set_bin(*cell, &totals[position]);
                }
            }
        };
        match self.workgroup.threads.div_ceil(columns) {
            1 => apply(),
            teams => builder.repeat("team", builder.constant(teams), |team| {
                builder.when((thread / columns).equals(team), apply);
                builder.barrier();
            }),
        }
    }
}
