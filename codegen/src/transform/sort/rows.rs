//! The passes of a [`Sort`]: one, if a workgroup can hold a row, and otherwise some for each digit.

use super::{Column, Job, LEAST_ROUNDS, key_bits};
use crate::arena::Id;
use crate::call::{Call, View};
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::schedule::Shared;
use crate::tile::*;
use crate::transform::{Part, Rewriter, Strategy, when};

/// The bits of a digit that is sorted by in shared memory. Wider ones have more counters than a short row has keys.
const DIGIT_BITS: u32 = 8;
/// The fewest keys in a tile of whole rows. Shorter rows share one.
const LEAST_KEYS: u32 = 512;
/// The most threads for such a tile: short chains of work, against counters to add up.
const MOST_THREADS: u32 = 512;
/// The keys for each of them where the device is full: work beside the barriers, against registers.
const BUSY_ROUNDS: u32 = 8;

pub const SORT: Strategy = Strategy {
    name: "sort by radix",
    because: Some("each key's place depends on its whole row"),
    find: |_, part| {
        when(matches!(part.call.kernel.body[..], [Statement::Sort(_)]), |rewriter, Part { call, .. }| {
            let [Statement::Sort(sort)] = call.kernel.body[..] else { unreachable!("it applies") };
            rewriter.sort_rows(&call, sort)
        })
    },
};

/// The bits of a tensor of rows, without the rows' mode if there is but one.
fn column(call: &Call, param: Id<Param>, rows: u32) -> Column {
    let View { buffer, offset, layout } = &call.operand(param).view;
    let modes = layout.modes().skip(usize::from(rows == 1));
    let layout = cosize_layout::Layout::from_modes(modes).expect("a part of a layout is one");
    (View { buffer: *buffer, offset: *offset, layout }, call.kernel.stored(param).unsigned())
}

impl Rewriter<'_> {
    fn sort_rows(&mut self, call: &Call, sort: Sort) -> Result<(), PlanError> {
        if Sort::axes().into_iter().any(|axis| call.length(axis) == 0) {
            return Ok(());
        }
        let limit = self.target.longest_axis;
        if let Some(axis) = call.kernel.axes.ids().find(|&axis| call.length(axis) > limit.into()) {
            let name = call.kernel.axes[axis].name.clone();
            return Err(PlanError::AxisTooLong { axis: name, extent: call.length(axis), limit });
        }
        let [rows, items, kept] = Sort::axes().map(|axis| call.extent(axis));
        let [from, to] = sort.entries().map(|entries| entries.map(|param| column(call, param, rows)));
        let (order, targets) = (sort.order(&call.kernel), sort.bound().map(|bound| call.extent(bound)));
        let low_bits = sort.low_bits().map_or(0, |axis| call.extent(axis));
        let job = Job { from, to, rows, items, kept, order, targets, low_bits };
        match self.tile_of_rows(&job).filter(|_| low_bits == 0) {
            Some(tile) => self.in_workgroups(&job, tile),
            None => _ = self.digit_by_digit(&job, None, SharedBuffer::default())?,
        }
        Ok(())
    }

    /// A tile that holds a row of `job`, if the device has room for one.
    fn tile_of_rows(&self, job: &Job) -> Option<SortTile> {
        let keys = job.items.checked_next_power_of_two().filter(|&keys| keys <= self.tuning.sort_tile)?;
        // One row waits no longer in a tile of twice that, and takes a shader fewer as it grows.
        let keys = keys.max(if job.rows == 1 { 2 * LEAST_KEYS } else { LEAST_KEYS });
        let is_busy =
            u64::from(job.rows) * u64::from(job.items) >= self.tuning.busy_threads * u64::from(LEAST_ROUNDS);
        let wanted = keys / if is_busy { BUSY_ROUNDS } else { LEAST_ROUNDS };
        let most = wanted.min(MOST_THREADS).min(self.target.threads);
        let fits = |tile: &SortTile| {
            let [counters, sorted, _] = tile.tensors(SortTile::ranks_by_ballot(self.target));
            let exchange = Shared::least_exchange(tile.threads, &[]);
            Shared::bytes([&counters, &sorted, &exchange]) <= self.target.shared_bytes.into()
        };
        // Teams come in pairs.
        let threads = ((2 * SortTile::TEAM).ilog2()..=most.ilog2()).rev().map(|bits| 1 << bits);
        threads.map(|threads| SortTile { threads, rounds: keys / threads, radix: 1 << DIGIT_BITS }).find(fits)
    }

    fn in_workgroups(&mut self, job: &Job, tile: SortTile) {
        let (mut call, together) = (Call::named("sort"), (tile.keys() / job.items).min(job.rows));
        let axes = job.add_axes(&mut call);
        let count = call.add_axis("digits", job.bits().div_ceil(DIGIT_BITS));
        let packed = (together > 1).then(|| {
            let digits = key_bits(together - 1).div_ceil(DIGIT_BITS);
            [call.add_axis("tile_rows", together), call.add_axis("row_digits", digits)]
        });
        let tiles = call.add_axis("tiles", job.rows.div_ceil(together));
        let workgroup = call.add_loop("tile", tiles);
        call.schedule_threads(tile);

        let ([read, written], last) = (job.names(), job.last_axes(&mut call, axes));
        let (from, to) = (call.add_entries(read, &job.from, axes), call.add_entries(written, &job.to, last));
        let pass = Radix { to: Some(to), ..job.pass(axes, from, Digits::All { count, packed }, tile) };
        call.kernel.body = nested(&[workgroup], vec![Statement::Radix(pass)]);
        self.dispatch(call, "whole rows in shared memory");
    }
}
