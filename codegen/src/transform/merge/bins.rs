//! Merging into few targets: bins for each thread, and then a reduction of the workgroups' totals.

use super::scatter::{Scatter, fold_into_targets, key, mark_untouched};
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::schedule::{Shared, Tuning, auto};
use crate::tile::*;
use crate::transform::{MAX_TURNS, Rewriter};

/// The fewest threads in a workgroup that fills bins: one for each bank.
const LEAST_BIN_THREADS: u64 = 32;
/// The shared memory that bins are given if they can do with it, so that several workgroups run at once.
const USUAL_BIN_BYTES: u64 = 32 << 10;

impl Rewriter<'_> {
    /// How many bins each thread would have, and how many threads a workgroup, if they fit.
    pub(crate) fn bins_for(&self, scatter: &Scatter) -> Option<(u32, u32)> {
        let (kernel, target) = (&scatter.call.kernel, self.target);
        let monoid = &kernel.monoids[scatter.merge.monoid];
        let count = u32::try_from(scatter.target_size().max(1).next_multiple_of(16)).ok()?;
        let fields: Vec<_> = monoid.identity.iter().map(|&field| kernel.dtype(field)).collect();
        let bytes = |columns| Shared::bytes([&Bins { count, columns, batch: 1 }.tensor(&fields)]);
        let room = u64::from(target.shared_bytes);
        let columns =
            (USUAL_BIN_BYTES.min(room) / bytes(1)).clamp(LEAST_BIN_THREADS, self.tuning.threads.into());
        let columns = 1 << columns.ilog2();
        (monoid.commutative && bytes(columns) <= room).then_some((count, columns))
    }

    pub(super) fn merge_through_bins(
        &mut self,
        scatter: Scatter,
        bins: u32,
        columns: u32,
    ) -> Result<(), PlanError> {
        let size = scatter.target_size() as u32;
        let Scatter { mut call, merge, loops, .. } = scatter;
        let (tuning, access) = (self.tuning, &merge.targets[0]);
        mark_untouched(&mut call.kernel, merge.monoid);
        let over = call.flatten(&loops)?;

        let (accesses, threads) =
            (tuning.bin_accesses, columns.max(tuning.bin_threads.min(self.target.threads)));
        let tuning = Tuning {
            threads,
            streaming_bytes: accesses * 16,
            accesses_in_flight: accesses * 4,
            ..tuning.clone()
        };
        call.kernel.body = nested(&[over], vec![Statement::Merge(merge.clone())]);
        auto::choose(&mut call, self.target, &tuning);
        let distribution = call.distribution();
        let tile = call.tile(over, &distribution);
        // A thread should merge at least as many items as it has bins to clear.
        let least = (u64::from(bins * columns)).div_ceil(tile);
        let (chunk, range) = call.chunks(over, tile, tuning.bin_workgroups, least..=MAX_TURNS);
        let bin_axis = call.add_axis("bins", size);
        let shape = [call.kernel.loops[chunk].axis, bin_axis];
        let saved =
            self.scratch.tuple(&mut call, "totals", &merge.items, &shape, &mut SharedBuffer::default())?;

        let bin = call.add_loop("bin", bin_axis);

        let mut filling = call.clone();
        let key = key(&mut filling, access, &(0..access.subscripts.len()).collect::<Vec<_>>())?;
        let (kernel, threads) = (&mut filling.kernel, distribution.threads());
        let results = kernel.results_like(&merge.items);
        let mut body = saved.store(kernel, &kernel.coordinates(&[chunk, bin]), &results);
        // The threads lie along the items while they fill the bins, and along the bins while they store them.
        let dim = kernel.loops[bin].dim;
        body.iter_mut().for_each(|store| store.reschedule(Some(&Schedule::in_rounds(dim, threads, 1))));
        kernel.schedule =
            kernel.schedule.as_ref().and_then(|along_items| along_items.with_whole(dim, threads));
        let tally = Tally {
            monoid: merge.monoid,
            span: Span { over, range },
            key,
            items: merge.items.clone(),
            rows: Span::whole(bin),
            results,
            body,
            totals: Totals::Bins(Bins {
                count: bins,
                columns: columns.min(threads),
                batch: tuning.bin_batch,
            }),
            location: merge.location,
        };
        kernel.body = nested(&[chunk], vec![Statement::Tally(tally)]);
        self.dispatch(filling, "private bins");

        let kernel = &mut call.kernel;
        let positions = kernel.coordinates(&[chunk, bin]);
        let sequence = Sequence::new(Span::whole(chunk), Vec::new(), saved.load(kernel, &positions));
        let place = Access::quiet(
            access.param,
            kernel.unflatten(&kernel.params[access.param].shape.clone(), positions[1]),
        );
        let body = fold_into_targets(kernel, &merge, sequence, &place.subscripts);
        self.then(call.with_body(nested(&[bin], body)), "totals of bins");
        Ok(())
    }
}
