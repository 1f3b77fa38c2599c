//! A long scan in one pass, on a device whose workgroups may ask one another for their totals.

#[cfg(test)]
mod tests;

use cosize_layout::{Layout, Leaf};

use super::long_loops::LONG_LOOP;
use super::{Part, Rewriter, Strategy, when};
use crate::arena::Id;
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::error::{PlanError, extent};
use crate::pass::SharedBuffer;
use crate::schedule::{Shared, Spread};
use crate::tile::*;

/// The most words in a total, and in the results that a thread holds while it waits.
const MOST_WORDS: u32 = 2;
const MOST_REGISTERS: u32 = 64;
/// The threads whose runs follow one another, so that a tile needs only one round through shared memory.
const LANES: u32 = 32;

pub const CHAINED_SCAN: Strategy = Strategy {
    name: "share a long scan among workgroups that look back",
    because: Some("one would take too many turns"),
    find: |rewriter, part| {
        when(
            rewriter.can_chain(&part.call) && (LONG_LOOP.find)(rewriter, part).is_some(),
            |rewriter, Part { call, .. }| rewriter.chain_scan(call),
        )
    },
};

/// The words in a total of `scan`, unless it has an f64, whose bits a shader cannot read.
fn words(kernel: &Kernel, scan: &Scan) -> Option<u32> {
    let fields: Vec<_> = scan.results.iter().map(|&result| kernel.dtype(result)).collect();
    (!fields.contains(&Dtype::F64)).then(|| Shared::packed("total", &[1], &fields).registers().count() as u32)
}

impl Rewriter<'_> {
    fn can_chain(&self, call: &Call) -> bool {
        let kernel = &call.kernel;
        let ([Statement::Scan(scan)], Some(schedule)) = (nest(&kernel.body).1, &kernel.schedule) else {
            return false;
        };
        let (dim, threads) = (kernel.loops[scan.sequence.span.over].dim, call.distribution().threads());
        let loads = |values: Vec<Id<Value>>| {
            values.into_iter().filter_map(|value| match &kernel.values[value].op {
                Op::Load(access) => Some(access),
                _ => None,
            })
        };
        let items = Vec::from_iter(loads(kernel.closure(scan.sequence.items.iter().copied())));
        let stores = Vec::from_iter(scan.body.iter().flat_map(Statement::written));
        let bits = |all: &[&Access]| all.iter().map(|own| kernel.stored(own.param).bits()).sum::<u32>();
        let is_plain =
            |own: &&Access| (0..own.subscripts.len()).all(|mode| kernel.subscript_loop(own, mode).is_some());
        // Waiting costs about a quarter of the time, so reading the items twice must cost more.
        let pays = stores.iter().all(is_plain)
            && loads(kernel.used_by(&scan.body)).all(|load| items.contains(&load))
            && bits(&stores) <= 2 * bits(&items);
        // Another workgroup may work a tile's items out again, at any time.
        let buffer = |access: &Access| call.operand(access.param).view.buffer;
        let is_steady = items.iter().all(|load| stores.iter().all(|store| buffer(store) != buffer(load)));
        self.target.patience.is_some()
            && self.written(call).is_none()
            && !kernel.has_own_schedules()
            && matches!(schedule.tile[..], [(only, _)] if only == dim)
            && threads >= LANES
            && threads.is_power_of_two()
            && scan.sequence.body.is_empty()
            && scan.body.iter().all(|statement| statement.blocks().is_empty())
            && words(kernel, scan).is_some_and(|words| words <= MOST_WORDS)
            && !kernel.monoid_reports(scan.monoid)
            && is_steady
            && pays
    }

    fn chain_scan(&mut self, mut call: Call) -> Result<(), PlanError> {
        let (rows, [Statement::Scan(scan)]) = nest(&call.kernel.body) else { unreachable!("it applies") };
        let (mut scan, distribution) = (scan.clone(), call.distribution());
        let (over, words) = (scan.sequence.span.over, words(&call.kernel, &scan).expect("it applies"));
        let (dim, items) = (call.kernel.loops[over].dim, call.steps(&rows) * call.loop_extent(over));
        let schedule = self.long_tile(dim, distribution.spread(dim), items, words);
        let length = schedule.extent(dim);
        call.kernel.schedule = Some(schedule);

        let (tile, range) = call.chunks(over, length.into(), 1, 1..=1);
        let parallel = [rows, vec![tile]].concat();
        let shape = [extent(call.steps(&parallel), "tiles of one scan")?, 2 * words];
        let view = self.cleared_links(shape)?;
        let shape = vec![call.add_axis("tiles", shape[0]), call.add_axis("halves", shape[1])];
        call.kernel.axes[shape[1]].fixed = Some(2 * words);
        let words = call.add_tensor("links", Role::InOut, Dtype::U32, shape, view);
        (scan.sequence.span.range, scan.links) = (range, Some(Links { tile, words }));
        call.kernel.body = nested(&parallel, vec![Statement::Scan(scan)]);
        self.dispatch(call, "scans of tiles");
        Ok(())
    }

    /// The schedule for this many `items`, given the `usual` one. Longer tiles wait less often, but must still fill
    /// the device.
    fn long_tile(&self, dim: Id<Dim>, usual: &Spread, items: u64, words: u32) -> Schedule {
        let (threads, values) = match items / u64::from(usual.extent()) / self.tuning.least_split_workgroups {
            0..2 => (usual.threads(), usual.values()),
            2..16 => (usual.threads(), 2 * usual.values()),
            _ => ((2 * usual.threads()).min(1 << self.target.threads.ilog2()), 4 * usual.values()),
        };
        let run = usual.run();
        let repeats = (values.min(MOST_REGISTERS / words) / run).max(1);
        let mode = |leaves: [(u32, u32); 2]| {
            let leaves = leaves.into_iter().filter(|leaf| leaf.0 > 1);
            let leaves = leaves.map(|(extent, stride)| Leaf::new(extent.into(), stride.into()));
            Layout::from_leaves(leaves).expect("a tile is small")
        };
        let modes =
            [[(LANES, run), (threads / LANES, LANES * run * repeats)], [(run, 1), (repeats, LANES * run)]];
        Schedule {
            tile: vec![(dim, threads * run * repeats)],
            threads: Layout::from_modes(modes.map(mode)).expect("a tile is small"),
            location: Location::default(),
        }
    }

    /// A row-major matrix of u32s in scratch, which a pass has set to zero.
    pub(super) fn cleared_links(&mut self, shape: [u32; 2]) -> Result<View, PlanError> {
        let mut call = Call::named("clear");
        let axis =
            call.add_axis("words", extent(u64::from(shape[0]) * u64::from(shape[1]), "words of links")?);
        let links =
            self.scratch.tensor(&mut call, "links", Dtype::U32, &[axis], &mut SharedBuffer::default())?;
        let layout = Layout::row_major(&shape.map(i64::from)).expect("the size fits 32 bits");
        let view = View { layout, ..call.operand(links).view.clone() };
        let (word, zero) = (call.add_loop("word", axis), call.kernel.literal(0));
        call.kernel.body =
            nested(&[word], vec![store(Access::quiet(links, call.kernel.coordinates(&[word])), zero)]);
        self.dispatch(call, "links between tiles");
        Ok(view)
    }
}
