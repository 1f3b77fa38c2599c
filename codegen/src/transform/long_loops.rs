//! Sharing a long reduction or scan among workgroups: each takes a chunk, and a later pass joins their totals.

use super::{MAX_TURNS, Rewriter};
use super::{Part, Stage, Strategy, when};
use crate::arena::Id;
use crate::call::Call;
use crate::error::PlanError;
use crate::pass::{ScratchTuple, SharedBuffer};
use crate::schedule::Distribution;
use crate::tile::{
    Dependencies, Loop, Range, Scan, Sequence, Span, Statement, Value, innermost, nest, nested, walk,
};

/// The most turns in the loops nested in a reduction or scan that is split.
const MAX_NESTED_TURNS: u64 = 64;

/// The most turns in a reduction or scan under a written schedule. The grid has no say there, so this is between what
/// suits a full device and an idle one.
const MAX_WRITTEN_TURNS: u64 = 256;

pub const LONG_LOOP: Strategy = Strategy {
    name: "share a long loop among workgroups",
    because: Some("one would take too many turns"),
    find: |rewriter, part @ Part { call, stage, .. }| {
        let (position, statement) = rewriter.only_loop(part)?;
        let scan = match statement {
            Statement::Reduce { parts, .. } if parts[0].span.range == Range::Whole => None,
            Statement::Scan(scan)
                if scan.sequence.span.range == Range::Whole && nest(&call.kernel.body).1.len() == 1 =>
            {
                Some(scan.clone())
            }
            _ => return None,
        };
        let is_last_resort = matches!(stage, Stage::Piece);
        let applies = (is_last_resort || rewriter.long_segments(call) == 0) && rewriter.is_long(call, 1, 2);
        when(applies, move |rewriter, Part { call, .. }| {
            let distribution = call.distribution();
            match scan {
                Some(scan) => rewriter.split_scan(call, scan, &distribution),
                None => rewriter.split_reduction(call, position, &distribution),
            }
        })
    },
};

/// The first pass of a split, and what it leaves.
struct ChunkTotals {
    saved: ScratchTuple,
    /// The parallel loops that the totals vary with.
    kept: Vec<Id<Loop>>,
    /// Over the chunks.
    chunk: Id<Loop>,
    /// Over the chunks too, for the pass that joins them.
    joining: Id<Loop>,
    range: Range,
}

impl Call {
    /// The turns of the longest reduction or scan, with those nested in it.
    fn longest_fold(&self) -> u64 {
        let (distribution, mut longest) = (self.distribution(), 0);
        walk(&self.kernel.body, &mut |statement, _| {
            if let Statement::Reduce { .. } | Statement::Scan(_) = statement {
                let (span, nested) = statement.blocks()[0];
                let own = self.turns_of(span, &distribution);
                longest =
                    longest.max(own.saturating_mul(self.turns(nested, &distribution).saturating_add(1)));
            }
        });
        longest
    }

    /// Cuts `over` into about `wanted` chunks of whole tiles, each of `turns.start()` to `turns.end()` tiles.
    pub(crate) fn chunks(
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
        let (chunk, whole) = (self.add_loop("chunk", chunks), self.kernel.loops[over].axis);
        let is_rounded = self.is_rounded(whole);
        if let Some(rounding) = self.rounding.as_mut().filter(|_| is_rounded) {
            rounding.chunks.push((chunks, whole, turns * tile));
        }
        (chunk, Range::Chunk { chunk, length })
    }
}

impl Rewriter<'_> {
    /// The one loop inside the nest, and its position there, unless fission should first take out what is nested in it.
    pub(super) fn only_loop<'p>(&self, Part { call, stage, .. }: &'p Part) -> Option<(usize, &'p Statement)> {
        let (body, distribution) = (nest(&call.kernel.body).1, call.distribution());
        let most = match stage {
            Stage::Piece => u64::MAX,
            // A nested loop may be over an axis of the grid, whose extent must not decide how this one is split.
            _ if self.written(call).is_some() => 0,
            _ => MAX_NESTED_TURNS,
        };
        let mut serial = body.iter().enumerate().filter(|(_, statement)| !statement.blocks().is_empty());
        let is_shallow = |statement: &Statement| {
            statement.blocks().iter().all(|(_, block)| call.turns(block, &distribution) <= most)
        };
        serial.next().filter(|(_, statement)| serial.next().is_none() && is_shallow(statement))
    }

    /// Whether a thread has too many turns, or has `times` those that pay for a pass while the workgroups are under
    /// one in `sparseness` of those that there could be.
    ///
    /// Under a written schedule the grid is not asked, so that a row gets the same bits in any batch.
    pub(super) fn is_long(&self, call: &Call, times: u64, sparseness: u64) -> bool {
        let ((loops, body), distribution) = (nest(&call.kernel.body), call.distribution());
        let (turns, workgroups) = (call.turns(body, &distribution), call.workgroups(&loops, &distribution));
        if self.written(call).is_some() {
            return turns > MAX_TURNS || call.longest_fold() > MAX_WRITTEN_TURNS;
        }
        let is_idle = workgroups.saturating_mul(sparseness) <= self.tuning.split_workgroups
            && !body.iter().any(|statement| call.keeps_to_one_thread(statement));
        turns > MAX_TURNS || (turns >= times * self.tuning.split_turns && is_idle)
    }

    /// Runs the reduction of each chunk of `sequence`, which is at `position` in the nest, under the schedule that `call` has.
    fn chunk_totals(
        &mut self,
        call: &mut Call,
        position: usize,
        sequence: &Sequence,
        result: Id<Value>,
        distribution: &Distribution,
    ) -> Result<ChunkTotals, PlanError> {
        let (tuning, over) = (self.tuning, sequence.span.over);
        let loops = Dependencies::new(&call.kernel).of(result);
        let kept: Vec<_> =
            nest(&call.kernel.body).0.into_iter().filter(|&over| loops.contains(over)).collect();
        let (tile, is_written) = (call.tile(over, distribution), self.written(call).is_some());
        // Whether a call is rounded depends on its grid too.
        call.rely_on_extents(is_written && call.is_rounded(call.kernel.loops[over].axis));
        let (wanted, least) = if !is_written {
            let across = call.workgroups(&kept, distribution);
            let tiles = call.loop_extent(over).div_ceil(tile).saturating_mul(across);
            let workgroups =
                (tiles / tuning.split_turns).clamp(tuning.least_split_workgroups, tuning.split_workgroups);
            (workgroups.div_ceil(across), tuning.chunk_turns)
        } else if call.has_argument_over(&call.kernel.axes_of(&[&kept[..], &[over]].concat())) {
            (tuning.split_workgroups, tuning.split_turns)
        } else {
            // Short chunks would make the totals a product of axes.
            (1, tuning.split_turns)
        };
        let most = MAX_TURNS / (1 + call.turns(&sequence.body, distribution));
        // Chunks of one step would leave as many totals as there were items.
        let (chunk, range) = call.chunks(over, tile, wanted, least..=most.max(2 / tile));
        let (chunks, dim) = (call.kernel.loops[chunk].axis, call.kernel.loops[over].dim);
        let joining = if is_written { call.kernel.new_loop(chunks, dim) } else { chunk };

        let parallel = [&[chunk], &kept[..]].concat();
        let saved = self.scratch.tuple(
            call,
            "totals",
            &sequence.items,
            &call.kernel.axes_of(&parallel),
            &mut SharedBuffer::default(),
        )?;
        let mut pass = call.clone();
        let kernel = &mut pass.kernel;
        let (block, positions) = (&nest(&call.kernel.body).1[..=position], kernel.coordinates(&parallel));
        let chunked = Sequence { span: Span { over, range }, ..sequence.clone() };
        let body =
            kernel.reduction_alone(block, chunked, |kernel, totals| saved.store(kernel, &positions, totals));
        kernel.body = nested(&parallel, body);
        self.dispatch(pass, "totals of chunks");
        Ok(ChunkTotals { saved, kept, chunk, joining, range })
    }

    /// `call`'s nest holds one loop, at `position`: a reduction over a whole axis.
    fn split_reduction(
        &mut self,
        mut call: Call,
        position: usize,
        distribution: &Distribution,
    ) -> Result<(), PlanError> {
        let Statement::Reduce { monoid, parts, results, schedule } =
            innermost(&mut call.kernel.body)[position].clone()
        else {
            unreachable!("the caller found a reduction")
        };
        let totals = self.chunk_totals(&mut call, position, &parts[0], results[0], distribution)?;
        let parts = vec![totals.sequence(&mut call)];
        innermost(&mut call.kernel.body)[position] = Statement::Reduce { monoid, parts, results, schedule };
        if self.written(&call).is_none() {
            call.kernel.unschedule();
        }
        self.then(call, "from totals");
        Ok(())
    }

    /// `call`'s nest holds `scan` and nothing else.
    fn split_scan(
        &mut self,
        mut call: Call,
        mut scan: Scan,
        distribution: &Distribution,
    ) -> Result<(), PlanError> {
        let totals = self.chunk_totals(&mut call, 0, &scan.sequence, scan.results[0], distribution)?;

        // The totals are scanned in place, into what each chunk starts from.
        let sequence = totals.sequence(&mut call);
        let results = call.kernel.results_like(&scan.results);
        let positions = totals.positions(&call, totals.joining);
        let body = totals.saved.store(&mut call.kernel, &positions, &results);
        let carries = Scan { sequence, exclusive: true, results, body, ..scan.clone() };
        let mut starts = call.with_body(nested(&totals.kept, vec![Statement::Scan(carries)]));
        starts.kernel.schedule = self.written(&call);
        self.then(starts, "starts of chunks");

        let positions = totals.positions(&call, totals.chunk);
        scan.start = totals.saved.load(&mut call.kernel, &positions);
        scan.sequence.span.range = totals.range;
        let parallel = [vec![totals.chunk], nest(&call.kernel.body).0].concat();
        call.kernel.body = nested(&parallel, vec![Statement::Scan(scan)]);
        self.dispatch(call, "scans of chunks");
        Ok(())
    }
}

impl ChunkTotals {
    fn positions(&self, call: &Call, chunk: Id<Loop>) -> Vec<Id<Value>> {
        call.kernel.coordinates(&[&[chunk], &self.kept[..]].concat())
    }

    /// The totals, chunk by chunk.
    fn sequence(&self, call: &mut Call) -> Sequence {
        let positions = self.positions(call, self.joining);
        Sequence::new(Span::whole(self.joining), Vec::new(), self.saved.load(&mut call.kernel, &positions))
    }
}
