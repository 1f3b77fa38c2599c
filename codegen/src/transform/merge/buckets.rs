//! Merging in buckets: runs of neighbouring targets that fit a workgroup's shared memory.
//!
//! The items are sorted by bucket alone, which takes fewer passes than grouping them, and a workgroup merges each
//! bucket's items into a table. A heavy bucket is shared out instead (see `heavy`), and a last pass adds up the tables
//! of its parts.

use super::heavy::Sorted;
use super::scatter::{Scatter, fold_into_targets, is_not_identity, mark_untouched, update_targets};
use crate::arena::Id;
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::{SharedBuffer, TURN_LIMIT};
use crate::schedule::{Shared, auto};
use crate::tile::*;
use crate::transform::Rewriter;
use crate::transform::sort::key_bits;

/// With fewer rows than this in a bucket, a tile's items would nearly all meet.
const LEAST_ROWS: u32 = 16;
/// Keys and positions stay below this, so that no sum or shift of them wraps.
const MOST_ITEMS: u64 = 1 << 30;

/// How a merge's targets are cut up.
pub struct Buckets {
    /// The merge's call, with the schedule of the pass that fills the tables.
    call: Call,
    /// The dim of that schedule along which the items lie, and then the rows.
    dim: Id<Dim>,
    table: Table,
    count: u32,
    /// The rows in each.
    rows: u32,
    /// The workgroups that each takes, side by side along the slice.
    tiles: u64,
    /// The items from one mark to the next.
    step: u32,
}

impl Buckets {
    /// A key is its bucket, above this many bits for its row.
    fn row_bits(&self) -> u32 {
        key_bits(self.table.rows - 1)
    }
}

impl Rewriter<'_> {
    /// The buckets, if they would beat a grouping.
    pub(crate) fn buckets_for(&self, scatter: &Scatter) -> Option<Buckets> {
        let tuning = self.tuning;
        let (keys, items, slice) =
            (scatter.key_count(), scatter.call.steps(&scatter.items), scatter.call.steps(&scatter.slice));
        let monoid = &scatter.call.kernel.monoids[scatter.merge.monoid];
        let is_dense = (tuning.bucket_keys..=2 * items).contains(&keys) && items.max(keys) < MOST_ITEMS;
        if !monoid.commutative || !is_dense || slice > tuning.bucket_slice || scatter.saved_groups().is_some()
        {
            return None;
        }
        // A table also combines what lies past the end of a row.
        if scatter.call.kernel.monoid_reports(scatter.merge.monoid) {
            return None;
        }
        let large = self.buckets(scatter, 1, tuning.bucket_items)?;
        if u64::from(large.count) * large.tiles <= tuning.bucket_waves * tuning.cores {
            return Some(large);
        }
        let in_flight = tuning.small_bucket_elements / tuning.buckets_on_a_core / large.table.width;
        let small = || {
            self.buckets(scatter, tuning.buckets_on_a_core, in_flight.next_power_of_two()).unwrap_or(large)
        };
        (slice <= tuning.small_bucket_slice || items >= tuning.small_bucket_items * keys).then(small)
    }

    /// Buckets of which this many run on a core, if they fit.
    fn buckets(&self, scatter: &Scatter, on_a_core: u32, in_flight: u32) -> Option<Buckets> {
        let (tuning, keys, items) = (self.tuning, scatter.key_count(), scatter.call.steps(&scatter.items));
        let mut call = scatter.call.clone();
        let dim = call.kernel.dims.push(Dim { name: "member".into() });
        let table = self.schedule_table(scatter, &mut call, dim, on_a_core, in_flight)?;
        let distribution = call.distribution();

        // A last wave that is nearly empty takes almost as long as a full one. One key is kept for "no target".
        let tiles = call.workgroups(&scatter.slice, &distribution);
        let (least, wave) =
            (keys.div_ceil(table.rows.into()), (tuning.cores * u64::from(on_a_core)).div_ceil(tiles));
        let fills_waves = least > wave / 4;
        let rows = keys.div_ceil(if fills_waves {
            (least + 1).next_multiple_of(wave) - 1
        } else {
            least.next_power_of_two()
        });
        let count = keys.div_ceil(rows);

        // Buckets that fill waves are left whole unless they are a quarter over their share. Fewer are shared out,
        // in equal numbers of parts, which keeps those abreast.
        let step = match fills_waves {
            true => items.div_ceil(tuning.bucket_parts * wave).max(items * 5 / 8 / count),
            false => items.div_ceil(wave),
        };
        // A part should be worth clearing and storing a table for, and must end within the limit on loops, of which
        // clearing the bids takes up to an eighth.
        let tile = distribution.spread(dim).extent();
        let laps = TURN_LIMIT - TURN_LIMIT / 8;
        let longest =
            (laps / u64::from(table.most_laps(tile)) * u64::from(tile)).min(Table::MOST_ITEMS.into());
        let step = step.max(4 * rows).min(longest / 2) as u32;
        Some(Buckets { call, dim, table, count: count as u32, rows: rows as u32, tiles, step })
    }

    /// Gives `call` the schedule that fills a table, with its items along `dim`, and finds the largest table that fits.
    fn schedule_table(
        &self,
        scatter: &Scatter,
        call: &mut Call,
        dim: Id<Dim>,
        on_a_core: u32,
        in_flight: u32,
    ) -> Option<Table> {
        let (target, tuning) = (self.target, self.tuning);
        let columns = scatter.slice.iter().copied().rfind(|&over| call.loop_extent(over) > 1);
        let width = call.steps(columns.as_slice()) as u32;
        let fields = &call.kernel.monoids[scatter.merge.monoid].identity;
        let dtypes: Vec<_> = fields.iter().map(|&field| call.kernel.dtype(field)).collect();
        // With its bid.
        let row_bytes = width * dtypes.iter().map(|dtype| dtype.size().max(4)).sum::<u32>() + 4;
        let bytes = (tuning.core_bytes / on_a_core).min(target.shared_bytes);

        let rows = auto::Rows {
            dim,
            columns: columns.map(|over| (call.kernel.loops[over].dim, width)),
            threads: target.threads.min(tuning.bucket_threads / on_a_core),
            abreast: 1 << (bytes / row_bytes / tuning.rows_per_bid).max(LEAST_ROWS).ilog2(),
            in_flight,
            most_streams: Table::MOST_STREAMS,
        };
        call.kernel.schedule = Some(auto::scattered_rows(call, rows, tuning));
        let distribution = call.distribution();
        let run = columns.map_or(1, |over| distribution.spread(call.kernel.loops[over].dim).run());
        let width = width.next_multiple_of(run);

        let table = |rows| Table { rows, columns, width, patience: tuning.bucket_patience };
        // A tree over the items adds up the hot row.
        let exchange = Shared::least_exchange(distribution.threads(), &dtypes);
        let fits =
            |rows| Shared::bytes(table(rows).tensors(&dtypes, run).iter().chain([&exchange])) <= bytes.into();
        let grow = |rows, bit: u32| if fits(rows | 1 << bit) { rows | 1 << bit } else { rows };
        let rows = (0..=(bytes / row_bytes).max(1).ilog2()).rev().fold(0, grow);
        (rows >= LEAST_ROWS).then(|| table(rows))
    }

    pub(crate) fn merge_in_buckets(&mut self, scatter: &Scatter, buckets: Buckets) -> Result<(), PlanError> {
        let (mut call, merge) = (buckets.call.clone(), &scatter.merge);
        let sorted = self.sort_into_buckets(scatter, &buckets, &mut call)?;
        mark_untouched(&mut call.kernel, merge.monoid);
        let marks = sorted.marks(&call);
        let [mark_axis, row_axis, parts, candidates] = [
            ("marks", marks),
            ("rows", buckets.rows),
            ("parts", marks + buckets.count),
            ("candidates", buckets.count.min(marks.div_ceil(2))),
        ]
        .map(|(name, extent)| call.add_axis(name, extent));
        let slice_axes = call.kernel.axes_of(&scatter.slice);
        let shape = [&[mark_axis, row_axis], &slice_axes[..]].concat();
        let tables =
            self.scratch.tuple(&mut call, "tables", &merge.items, &shape, &mut SharedBuffer::default())?;
        let slice = call.kernel.coordinates(&scatter.slice);
        let in_tables = |mark, row| [&[mark, row], &slice[..]].concat();
        let target_at = |kernel: &mut Kernel, bucket: Id<Value>, row: Id<Value>, applies: Id<Value>| {
            let key = kernel.build(|build| {
                build.value(applies).select(build.value(bucket) * build.extent(row_axis) + row, NO_INDEX).id
            });
            scatter.subscripts_at(kernel, key)
        };

        let mut filling = call.clone();
        let part = filling.add_loop("part", parts);
        let [member, row] = [sorted.items, row_axis].map(|axis| filling.kernel.new_loop(axis, buckets.dim));
        let kernel = &mut filling.kernel;
        let [number, place, row_number] = [part, member, row].map(|over| kernel.loops[over].coordinate);
        let (bucket, is_own, range) = kernel.build(|build| sorted.part(build, number, mark_axis));
        let [key, item] = kernel.build(|build| sorted.entry(build, build.value(place)).map(|word| word.id));
        kernel.substitute_steps(&scatter.items, item);
        let key = kernel.build(|build| {
            let (key, row) = (build.value(key), build.value(key) & ((1 << sorted.row_bits) - 1));
            // A sort has left the items without a target outside every bucket.
            if sorted.offsets.is_some() { row.id } else { key.differs(NO_INDEX).select(row, key).id }
        });
        let totals = kernel.results_like(&merge.items);
        let (subscripts, changes) =
            (target_at(kernel, bucket, row_number, is_own), is_not_identity(kernel, merge.monoid, &totals));
        let emptying = [
            update_targets(kernel, merge, &subscripts, &totals, changes),
            tables.store(kernel, &in_tables(number, row_number), &totals),
        ];
        let tally = Tally {
            monoid: merge.monoid,
            span: Span { over: member, range },
            key,
            items: merge.items.clone(),
            rows: Span::whole(row),
            results: totals,
            body: emptying.concat(),
            totals: Totals::Table(buckets.table),
            location: merge.location,
        };
        kernel.body = nested(&[&[part], &scatter.slice[..]].concat(), vec![Statement::Tally(tally)]);
        self.dispatch(filling, "buckets");

        let is_by_bucket = call.extent(candidates) == buckets.count;
        let [candidate, row, mark] = [("candidate", candidates), ("row", row_axis), ("mark", mark_axis)]
            .map(|(name, axis)| call.add_loop(name, axis));
        let kernel = &mut call.kernel;
        let [number, row_number, mark_number] =
            [candidate, row, mark].map(|over| kernel.loops[over].coordinate);
        let (bucket, applies, [start, end]) =
            kernel.build(|build| sorted.heavy_bucket(build, number, is_by_bucket));
        let typical = (marks / buckets.count).next_power_of_two();
        let range = Range::Between { start, end: kernel.select(applies, end, start), typical };
        let items = tables.load(kernel, &in_tables(mark_number, row_number));
        let sequence = Sequence::new(Span { over: mark, range }, Vec::new(), items);
        let subscripts = target_at(kernel, bucket, row_number, applies);
        let body = fold_into_targets(kernel, merge, sequence, &subscripts);
        let loops = [&[candidate, row], &scatter.slice[..]].concat();
        if call.steps(&loops) == 0 {
            return Ok(());
        }
        self.dispatch(call.with_body(nested(&loops, body)), "totals of heavy buckets");
        Ok(())
    }

    /// Adds the passes that sort the items, and gives `call` the tensors that they leave.
    fn sort_into_buckets(
        &mut self,
        scatter: &Scatter,
        buckets: &Buckets,
        call: &mut Call,
    ) -> Result<Sorted, PlanError> {
        let row_bits = buckets.row_bits();
        let keys = self.keys(scatter, |call, key| {
            let rows = call.add_axis("rows", buckets.rows);
            call.kernel.build(|build| {
                let (key, rows) = (build.value(key), build.extent(rows));
                let gaps = key / rows * (build.value(1_u32 << row_bits) - rows);
                key.differs(NO_INDEX).select(key + gaps, key).id
            })
        })?;
        let [items, step] = [("items", keys.count()), ("step", buckets.step)]
            .map(|(name, extent)| call.add_axis(name, extent));
        if buckets.count == 1 {
            keys.making.into_iter().for_each(|making| self.then(making, "keys"));
            let entries = call.add_tensor("keys", Role::In, Dtype::U32, vec![items], keys.view);
            return Ok(Sorted { entries, offsets: None, items, step, row_bits });
        }

        let mut shared = SharedBuffer::default();
        let pairs = self.scratch.pairs(call, &[items], &mut shared);
        let starts = self.sort(keys, buckets.count << row_bits, row_bits, Entries::Paired(pairs.clone()))?;
        let keys = View { layout: pairs.layout.mode(0).expect("pairs have two modes"), ..pairs.clone() };
        let offsets =
            starts.map_or_else(|| self.key_offsets(keys, buckets.count, row_bits, &mut shared), Ok)?;
        let bounds = call.add_axis("bucket_ends", buckets.count + 1);
        let offsets = call.add_tensor("offsets", Role::In, Dtype::U32, vec![bounds], offsets);
        let entries = View { offset: pairs.offset / 2, layout: call.row_major(&[items])?, ..pairs };
        let entries = call.add_tensor("entries", Role::In, Dtype::U64, vec![items], entries);
        Ok(Sorted { entries, offsets: Some(offsets), items, step, row_bits })
    }
}
