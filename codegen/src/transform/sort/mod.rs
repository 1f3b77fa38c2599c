//! A stable radix sort of keys, with their payloads, by only the bits that matter.

mod chain;
mod job;
mod rows;
mod runs;
#[cfg(test)]
mod tests;

use cosize_layout::Layout;

use super::Rewriter;
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::error::{PlanError, extent};
use crate::pass::SharedBuffer;
use crate::schedule::Shared;
use crate::tile::*;
use job::{Axes, Column, Job};
pub use rows::SORT;
pub use runs::GROUP;

/// The fewest threads in a workgroup that sorts. Every device has them.
const LEAST_THREADS: u32 = 256;
/// The fewest keys for each of them.
const LEAST_ROUNDS: u32 = 2;
/// Narrower digits are no faster, and would each need shaders of their own.
const LEAST_BITS: u32 = 5;

/// Keys to sort.
pub struct Keys {
    pub view: View,
    /// The pass that stores them, if it is still to run: one loop around one store. It then counts them as well.
    pub making: Option<Call>,
    /// What they lie on, if it is scratch.
    pub shared: SharedBuffer,
}

impl Keys {
    pub fn count(&self) -> u32 {
        self.view.layout.size() as u32
    }
}

/// The bits of the keys from 0 to `greatest`.
pub fn key_bits(greatest: u32) -> u32 {
    (greatest | 1).ilog2() + 1
}

impl Rewriter<'_> {
    fn sort_bytes(&self, tile: SortTile) -> u64 {
        Shared::bytes(&tile.tensors(SortTile::ranks_by_ballot(self.target)))
    }

    /// How `count` keys are sorted by a digit of this many bits.
    fn sort_tile(&self, count: u32, bits: u32) -> SortTile {
        let (target, tuning) = (self.target, self.tuning);
        let radix = 1 << bits;
        let keys = (tuning.sort_run * radix).clamp(tuning.least_sort_tile, tuning.sort_tile);
        let keys = keys.min((count / tuning.sort_workgroups).next_power_of_two());
        let tile = |threads: u32| SortTile { threads, rounds: (keys / threads).max(LEAST_ROUNDS), radix };
        // More threads hide more latency, unless their counts leave room for no second workgroup.
        let large = tile(radix.clamp(LEAST_THREADS, 1 << target.threads.max(LEAST_THREADS).ilog2()));
        if 2 * self.sort_bytes(large) <= tuning.core_bytes.into() { large } else { tile(LEAST_THREADS) }
    }

    /// Sorts `keys`, which are not empty, by all but their `low_bits`. Those past `targets` count as `targets`.
    /// If one pass does it, gives where each digit begins.
    pub(crate) fn sort(
        &mut self,
        keys: Keys,
        targets: u32,
        low_bits: u32,
        sorted: Entries<View>,
    ) -> Result<Option<View>, PlanError> {
        let (items, order) = (keys.count(), KeyOrder { dtype: Dtype::U32, descending: false });
        let [from, to] =
            [Entries::Keys(keys.view), sorted].map(|entries| entries.map(|view| (view, Dtype::U32)));
        let job = Job { from, to, rows: 1, items, kept: items, order, targets: Some(targets), low_bits };
        self.digit_by_digit(&job, keys.making, keys.shared)
    }

    /// Scratch for the entries of `job` between two passes. It is whole words, which need no atomics.
    fn between_passes(&mut self, job: &Job, call: &Call, axes: Axes) -> Result<Entries<Column>, PlanError> {
        let shape: Vec<_> = axes.rows.into_iter().chain([axes.items]).collect();
        let [key, payload] =
            job.from.fields().map(|field| field.map_or(Dtype::U32, |field| field.1.accumulator()));
        let has_payload = job.to.fields()[1].is_some();
        if has_payload && [key, payload] == [Dtype::U32; 2] {
            return Ok(Entries::Paired((
                self.scratch.pairs(call, &shape, &mut SharedBuffer::default()),
                Dtype::U32,
            )));
        }
        let mut column =
            |dtype| Ok((self.scratch.dense(call, dtype, &shape, &mut SharedBuffer::default())?, dtype));
        let keys = column(key)?;
        Ok(if has_payload { Entries::Apart { keys, order: column(payload)? } } else { Entries::Keys(keys) })
    }

    /// What each of `passes` reads, and what the last writes.
    fn stages(
        &mut self,
        job: &Job,
        call: &Call,
        axes: Axes,
        passes: u32,
    ) -> Result<Vec<Entries<Column>>, PlanError> {
        let mut stages = vec![job.from.clone()];
        for pass in 1..passes as usize {
            stages.push(match pass {
                1 | 2 => self.between_passes(job, call, axes)?,
                _ => stages[pass - 2].clone(),
            });
        }
        stages.push(job.to.clone());
        Ok(stages)
    }

    /// Counts, sums and moves for each digit. `making` and `shared` are those of [`Keys`].
    fn digit_by_digit(
        &mut self,
        job: &Job,
        making: Option<Call>,
        mut shared: SharedBuffer,
    ) -> Result<Option<View>, PlanError> {
        let count = extent(u64::from(job.rows) * u64::from(job.items), "keys in one sort")?;
        let (target, bits) = (self.target, job.bits());
        let fits = |&bits: &u32| self.sort_bytes(self.sort_tile(count, bits)) <= target.shared_bytes.into();
        let passes = bits.div_ceil((1..=self.tuning.sort_bits).rfind(fits).unwrap_or(1));
        let digit_bits = bits.div_ceil(passes).max(LEAST_BITS);
        let tile = self.sort_tile(count, digit_bits);
        if making.is_none()
            && passes > 1
            && let Some(tile) = self.chained_tile(job, tile.radix)
        {
            return self.in_chains(job, passes, tile).map(|()| None);
        }
        let extents = [
            ("shift", job.low_bits),
            ("bunches", tile.radix / SortTile::BUNCH),
            ("tiles", job.rows * job.items.div_ceil(tile.keys())),
            ("bunch", SortTile::BUNCH),
        ];

        let mut call = Call::named("sort");
        let axes = job.add_axes(&mut call);
        let [shift, table @ ..] = extents.map(|(name, extent)| call.add_axis(name, extent));
        // Beside the keys, they cost the pass that makes those no binding.
        let starts = self.scratch.tensor(&mut call, "starts", Dtype::U32, &table, &mut shared)?;
        let [bunch, workgroup, digit] =
            [0, 1, 2].map(|mode| call.add_loop(["bunch", "tile", "digit"][mode], table[mode]));
        let cell = Access::quiet(starts, call.kernel.coordinates(&[bunch, workgroup, digit]));
        let count = call.kernel.load(cell.clone());
        let summing = running_count(&mut call.kernel, workgroup, count, |_, sum| vec![store(cell, sum)]);
        let summing = call.with_body(nested(&[bunch, digit], vec![summing]));

        let is_counted = making.is_some();
        if let Some(mut making) = making {
            let (loops, &[Statement::Store { ref access, value: key, .. }]) = nest(&making.kernel.body)
            else {
                unreachable!("it is one loop around one store")
            };
            let (from, dim) = (Entries::Keys(access.param), making.kernel.loops[loops[0]].dim);
            let axes = job.add_axes(&mut making);
            let [shift, table @ ..] = extents.map(|(name, extent)| making.add_axis(name, extent));
            let view = call.operand(starts).view.clone();
            let starts = making.add_tensor("starts", Role::InOut, Dtype::U32, table.into(), view);
            making.kernel.schedule = Some(Schedule::in_rounds(dim, tile.threads, tile.rounds));
            let pass = Radix { made: Some(key), ..job.pass(axes, from, Digits::One { starts, shift }, tile) };
            innermost(&mut making.kernel.body).push(Statement::Radix(pass));
            self.dispatch(making, "make keys, count digits");
        }

        call.schedule_threads(tile);
        let (stages, [read, written]) = (self.stages(job, &call, axes, passes)?, job.names());
        for ([from, to], number) in stages.array_windows().zip(0..) {
            let mut call = call.clone();
            call.extents[shift.index()] = (job.low_bits + number * digit_bits).into();
            let from = call.add_entries(read, from, axes);
            let pass = job.pass(axes, from, Digits::One { starts, shift }, tile);
            if number > 0 || !is_counted {
                // Payloads that lie apart need no binding here.
                let from = if let Entries::Apart { keys, .. } = from { Entries::Keys(keys) } else { from };
                call.kernel.body = nested(&[workgroup], vec![Statement::Radix(Radix { from, ..pass })]);
                self.dispatch(call.clone(), "count digits");
            }
            self.then(summing.clone(), "sum over the tiles");
            let axes = if number + 1 == passes { job.last_axes(&mut call, axes) } else { axes };
            let to = Some(call.add_entries(written, to, axes));
            call.kernel.body = nested(&[workgroup], vec![Statement::Radix(Radix { to, ..pass })]);
            self.dispatch(call, "move by digit");
        }
        Ok((passes == 1).then(|| last_tile(&call.operand(starts).view)))
    }

    /// For each of `0..=count`, how many of the sorted `keys` are below it, once their `low_bits` are dropped.
    pub(crate) fn key_offsets(
        &mut self,
        keys: View,
        count: u32,
        low_bits: u32,
        shared: &mut SharedBuffer,
    ) -> Result<View, PlanError> {
        let mut call = Call::named("sort");
        let [items, bounds, shift] =
            [("items", keys.layout.size() as u32), ("bounds", count + 1), ("shift", low_bits)]
                .map(|(name, extent)| call.add_axis(name, extent));
        // They rise, so they can be searched as the offsets of segments are.
        let keys =
            call.add_tensor("keys", Role::Segments { count: bounds, items }, Dtype::U32, vec![items], keys);
        let offsets = self.scratch.tensor(&mut call, "offsets", Dtype::U32, &[bounds], shared)?;
        let (view, bound) = (call.operand(offsets).view.clone(), call.add_loop("bound", bounds));
        let storing = call.kernel.build(|build| {
            let number = build.coordinate(bound);
            let limit = number << build.extent(shift);
            let last = build.segment_of(keys, limit - 1);
            // The search finds nothing both before the first key and after the last.
            let below = last.equals(NO_INDEX).select(build.extent(items), last + 1);
            store(Access::quiet(offsets, [number.id]), build.element(keys, 0).lt(limit).select(below, 0).id)
        });
        self.search(call, bound, storing, "offsets of keys");
        Ok(view)
    }
}

/// The last tile's row of a (bunch, tile, digit) table, as one mode.
fn last_tile(table: &View) -> View {
    let &[bunch, tile, digit] = table.layout.leaves() else { unreachable!("the table has three modes") };
    let layout = Layout::from_leaves([digit, bunch]).and_then(|row| Layout::from_modes([row]));
    let offset = table.offset + (tile.extent - 1) * tile.stride;
    View { buffer: table.buffer, offset, layout: layout.expect("a part of a layout is one") }
}
