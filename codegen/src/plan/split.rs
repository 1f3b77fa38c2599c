//! Sharing a long reduction or scan among workgroups: each takes a chunk, and a later pass joins their totals.

use super::rewrite::{innermost, nested};
use super::scratch::{Shelf, Stash};
use super::{MAX_TURNS, PlanError, Planning};
use crate::arena::Id;
use crate::call::Call;
use crate::ir::{Dependencies, Loop, Monoid, Range, Scan, Sequence, Span, Statement, Value};
use crate::schedule::Distribution;
use crate::spec::{Method, nest};

/// The first pass of a split, and what it leaves.
struct Totals {
    stash: Stash,
    /// The parallel loops that the totals vary with.
    kept: Vec<Id<Loop>>,
    /// Over the chunks.
    chunk: Id<Loop>,
    range: Range,
}

impl Call {
    /// Cuts `over` into about `wanted` chunks of whole tiles, each of `turns.start()` to `turns.end()` tiles.
    pub(super) fn chunks(
        &mut self,
        over: Id<Loop>,
        tile: u64,
        wanted: u64,
        turns: std::ops::RangeInclusive<u64>,
    ) -> (Id<Loop>, Range) {
        let extent = self.loop_extent(over);
        let turns =
            extent.div_ceil(tile).div_ceil(wanted.max(1)).max(*turns.start()).min(*turns.end()).max(1);
        let length = self.add_axis("chunk_length", (turns * tile) as u32);
        let chunks = self.add_axis("chunks", extent.div_ceil(turns * tile) as u32);
        let chunk = self.add_loop("chunk", chunks);
        (chunk, Range::Chunk { chunk, length })
    }
}

impl Planning<'_> {
    /// Runs the reduction of each chunk of `sequence`, under the schedule that `call` has.
    fn chunk_totals(
        &mut self,
        call: &mut Call,
        monoid: Id<Monoid>,
        sequence: &Sequence,
        result: Id<Value>,
        distribution: &Distribution,
    ) -> Result<Totals, PlanError> {
        let (tuning, over) = (&self.planner.tuning, sequence.span.over);
        let loops = Dependencies::new(&call.kernel).of(result);
        let kept: Vec<_> =
            nest(&call.kernel.body, usize::MAX).0.into_iter().filter(|&over| loops.contains(over)).collect();
        let (across, tile) = (call.workgroups(&kept, distribution), call.tile(over, distribution));
        let tiles = call.loop_extent(over).div_ceil(tile).saturating_mul(across);
        let workgroups =
            (tiles / tuning.split_turns).clamp(tuning.least_split_workgroups, tuning.split_workgroups);
        let wanted = workgroups.div_ceil(across);
        let most = MAX_TURNS / (1 + call.turns(&sequence.body, distribution));
        let (chunk, range) = call.chunks(over, tile, wanted, tuning.chunk_turns..=most);

        let parallel = [&[chunk], &kept[..]].concat();
        let stash = self.stash(
            call,
            "totals",
            &sequence.items,
            &call.kernel.axes_of(&parallel),
            &mut Shelf::default(),
        )?;
        let mut pass = call.clone();
        let kernel = &mut pass.kernel;
        let (reduction, results) =
            kernel.reduction(monoid, Sequence { span: Span { over, range }, ..sequence.clone() });
        let stores = stash.store(kernel, &kernel.coordinates(&parallel), &results);
        kernel.body = nested(&parallel, [vec![reduction], stores].concat());
        self.emit(pass, "totals of chunks", Method::Tiles, usize::MAX)?;
        Ok(Totals { stash, kept, chunk, range })
    }

    /// `call`'s nest holds one loop, at `position`: a reduction over a whole axis.
    pub(super) fn split_reduction(
        &mut self,
        mut call: Call,
        position: usize,
        distribution: &Distribution,
    ) -> Result<(), PlanError> {
        let Statement::Reduce { monoid, parts, results } = innermost(&mut call.kernel.body)[position].clone()
        else {
            unreachable!("the caller found a reduction")
        };
        let totals = self.chunk_totals(&mut call, monoid, &parts[0], results[0], distribution)?;
        let parts = vec![totals.sequence(&mut call)];
        innermost(&mut call.kernel.body)[position] = Statement::Reduce { monoid, parts, results };
        call.kernel.unschedule();
        self.pass(call, "from totals")
    }

    /// `call`'s nest holds `scan` and nothing else.
    pub(super) fn split_scan(
        &mut self,
        mut call: Call,
        mut scan: Scan,
        distribution: &Distribution,
    ) -> Result<(), PlanError> {
        let totals =
            self.chunk_totals(&mut call, scan.monoid, &scan.sequence, scan.results[0], distribution)?;

        // The totals are scanned in place, into what each chunk starts from.
        let sequence = totals.sequence(&mut call);
        let results = call.kernel.results_like(&scan.results);
        let positions = totals.positions(&call);
        let body = totals.stash.store(&mut call.kernel, &positions, &results);
        let carries = Scan { sequence, exclusive: true, results, body, ..scan.clone() };
        self.pass(call.with_body(nested(&totals.kept, vec![Statement::Scan(carries)])), "starts of chunks")?;

        scan.start = totals.stash.load(&mut call.kernel, &positions);
        scan.sequence.span.range = totals.range;
        let parallel = [vec![totals.chunk], nest(&call.kernel.body, usize::MAX).0].concat();
        call.kernel.body = nested(&parallel, vec![Statement::Scan(scan)]);
        self.emit(call, "scans of chunks", Method::Tiles, usize::MAX)
    }
}

impl Totals {
    fn positions(&self, call: &Call) -> Vec<Id<Value>> {
        call.kernel.coordinates(&[&[self.chunk], &self.kept[..]].concat())
    }

    /// The totals, chunk by chunk.
    fn sequence(&self, call: &mut Call) -> Sequence {
        let positions = self.positions(call);
        Sequence {
            span: Span::whole(self.chunk),
            body: Vec::new(),
            items: self.stash.load(&mut call.kernel, &positions),
        }
    }
}
