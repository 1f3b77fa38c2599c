//! The passes of a sort whose tiles look back: one count for all digits, and then a move for each.

use cosize_layout::Layout;

use super::{Column, Job, LEAST_ROUNDS, LEAST_THREADS};
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::schedule::Shared;
use crate::tile::*;
use crate::transform::{MAX_TURNS, Rewriter};

/// The keys that a thread has in flight as it counts.
const COUNTING_ROUNDS: u32 = 8;

impl Rewriter<'_> {
    /// The tile that `job` is moved in, if tiles can look back.
    pub(super) fn chained_tile(&self, job: &Job, radix: u32) -> Option<SortTile> {
        let (target, tuning) = (self.target, self.tuning);
        target.patience?;
        let bytes = |field: Option<&Column>| field.map_or(4, |(_, dtype)| dtype.size().max(4));
        let [key, payload] = job.from.fields().map(bytes);
        let most = tuning.chain_bytes / (key + payload);
        // Few keys are spread over the device, in steps, so that few new sizes need a new shader.
        let spread = (job.rows * job.items / tuning.sort_workgroups).min(job.items);
        let wanted = spread.div_ceil(LEAST_THREADS).next_power_of_two().clamp(LEAST_ROUNDS, most);
        let fits = |tile: &SortTile| {
            let (tensors, chain) = (tile.tensors(SortTile::ranks_by_ballot(target)), tile.chain_tensors());
            let bytes = Shared::bytes(tensors.iter().chain(&chain));
            // A link must hold the filling of the last tile too.
            job.items < (1 << Link::BITS) - tile.keys()
                && 2 * bytes <= tuning.core_bytes.into()
                && bytes + 4 * u64::from(tile.threads) <= target.shared_bytes.into()
        };
        (LEAST_ROUNDS..=wanted)
            .rev()
            .map(|rounds| SortTile { threads: LEAST_THREADS, rounds, radix })
            .find(fits)
    }

    pub(super) fn in_chains(&mut self, job: &Job, passes: u32, tile: SortTile) -> Result<(), PlanError> {
        let (lines, tiles) = (job.rows * passes, job.rows * job.items.div_ceil(tile.keys()));
        let table = self.cleared_links([lines + tiles, tile.radix])?;
        let part = |first: u32, count: u32, step: u32| {
            let leaves = [(count, step * tile.radix), (tile.radix, 1)];
            let leaves =
                leaves.map(|(extent, stride)| cosize_layout::Leaf::new(extent.into(), stride.into()));
            let layout = Layout::from_leaves(leaves).expect("a part of a layout is one");
            View { buffer: table.buffer, offset: table.offset + i64::from(first * tile.radix), layout }
        };
        self.count_each_digit(job, passes, tile.radix, part(0, lines, 1));

        let mut call = Call::named("sort");
        let axes = job.add_axes(&mut call);
        let [rows, tiles_axis, digits] = [("start_rows", job.rows), ("tiles", tiles), ("digits", tile.radix)]
            .map(|(name, extent)| call.add_axis(name, extent));
        let links = call.add_tensor(
            "links",
            Role::InOut,
            Dtype::U32,
            vec![tiles_axis, digits],
            part(lines, tiles, 1),
        );
        let workgroup = call.add_loop("tile", tiles_axis);
        call.schedule_threads(tile);
        let (stages, [read, written]) = (self.stages(job, &call, axes, passes)?, job.names());
        for ([from, to], number) in stages.array_windows().zip(0..) {
            let mut call = call.clone();
            let shift = call.add_axis("shift", job.low_bits + number * tile.radix.ilog2());
            let state = call.add_axis("state", number * Link::ALL % 4);
            let starts = call.add_tensor(
                "starts",
                Role::In,
                Dtype::U32,
                vec![rows, digits],
                part(number, job.rows, passes),
            );
            let from = call.add_entries(read, from, axes);
            let pass = job.pass(axes, from, Digits::Chained { starts, links, shift, state }, tile);
            let axes = if number + 1 == passes { job.last_axes(&mut call, axes) } else { axes };
            let to = Some(call.add_entries(written, to, axes));
            call.kernel.body = nested(&[workgroup], vec![Statement::Radix(Radix { to, ..pass })]);
            self.dispatch(call, "move by digit");
        }
        Ok(())
    }

    fn count_each_digit(&mut self, job: &Job, count: u32, radix: u32, starts: View) {
        let tile = SortTile { threads: LEAST_THREADS, rounds: COUNTING_ROUNDS, radix };
        let in_row = job.items.div_ceil(tile.keys());
        let each =
            (job.rows * in_row).div_ceil(self.tuning.counting_workgroups).min(in_row).min(MAX_TURNS as u32);
        let mut call = Call::named("sort");
        let axes = job.add_axes(&mut call);
        let [shift, tiles, stretches, lines, digits] = [
            ("shift", job.low_bits),
            ("tiles", each),
            ("stretches", job.rows * in_row.div_ceil(each)),
            ("lines", job.rows * count),
            ("digits", radix),
        ]
        .map(|(name, extent)| call.add_axis(name, extent));
        let starts = call.add_tensor("starts", Role::InOut, Dtype::U32, vec![lines, digits], starts);
        let keys = Entries::Keys(job.from.fields()[0].expect("there are keys").clone());
        let (from, workgroup) =
            (call.add_entries(job.names()[0], &keys, axes), call.add_loop("stretch", stretches));
        call.schedule_threads(tile);
        let pass = job.pass(axes, from, Digits::Each { starts, count, shift, tiles }, tile);
        call.kernel.body = nested(&[workgroup], vec![Statement::Radix(pass)]);
        self.dispatch(call, "count all digits");
    }
}
