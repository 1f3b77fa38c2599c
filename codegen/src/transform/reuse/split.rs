//! Sharing the one reduction of a kernel that reuses its operands among workgroups, where its grid has too few.

use super::lanes::Nested;
use crate::arena::Id;
use crate::call::Call;
use crate::pass::SharedBuffer;
use crate::schedule::Tuning;
use crate::schedule::auto::copies::RUN;
use crate::schedule::auto::digits::Held::{Threads, Values};
use crate::schedule::auto::digits::from_digits;
use crate::tile::*;
use crate::transform::ranges::part_of;
use crate::transform::{MAX_TURNS, Part, Rewriter, Strategy, with};

/// A part is a multiple of this, if a tile has many of its steps and each has one operand on a side.
const WIDEST_TILE: u32 = 128;
/// The same for a loop over chunks, which the subgroups of a workgroup may share.
const CHUNKS: u32 = 4;
/// The waves of workgroups that ranges of uneven lengths are shared among.
const WAVES: u64 = 4;
/// The steps of a product, and the elements that a loop over chunks reads, that are worth a workgroup of their own.
const LEAST_STEPS: u64 = 256;
const PART_ELEMENTS: u64 = 1 << 15;

pub const SPLIT: Strategy = Strategy {
    name: "share a product's steps among workgroups",
    because: Some("its tiles would leave the device idle, or take too many turns"),
    find: |rewriter, part| {
        with(rewriter.parts_of_reduction(part), |rewriter, (mut call, count, granule), _| {
            let (grid, dependencies) = (nest(&call.kernel.body).0, Dependencies::new(&call.kernel));
            let Statement::Reduce { monoid, mut parts, results, .. } =
                innermost(&mut call.kernel.body)[0].clone()
            else {
                unreachable!("it is a reduction")
            };
            let span = &mut parts[0].span;
            let chunk;
            (chunk, span.range) = match span.range.bounds() {
                Some(whole) => {
                    let axis = call.add_axis("parts", count as u32);
                    let chunk = call.add_loop("part", axis);
                    let [start, end] = part_of(&mut call.kernel, whole, chunk, granule);
                    (chunk, Range::Data { start, end, typical: Some(WIDEST_TILE) })
                }
                None => call.chunks(span.over, granule.into(), count, 1..=u64::MAX),
            };
            let kept = grid.into_iter().filter(|&over| dependencies.of(results[0]).contains(over));
            let parallel = Vec::from_iter([chunk].into_iter().chain(kept));
            let (axes, positions) = (call.kernel.axes_of(&parallel), call.kernel.coordinates(&parallel));
            let saved =
                rewriter.scratch.tuple(&mut call, "totals", &results, &axes, &mut SharedBuffer::default())?;

            let mut pass = call.clone();
            let (reduction, totals) = pass.kernel.reduction(monoid, parts.remove(0));
            let stores = saved.store(&mut pass.kernel, &positions, &totals);
            pass.kernel.body = nested(&parallel, [vec![reduction], stores].concat());
            rewriter.then(pass, "totals of parts");

            let parts =
                vec![Sequence::new(Span::whole(chunk), Vec::new(), saved.load(&mut call.kernel, &positions))];
            innermost(&mut call.kernel.body)[0] =
                Statement::Reduce { monoid, parts, results, schedule: None };
            if let Some(schedule) = along_rows(&call, chunk, rewriter.tuning) {
                (call.kernel.schedule, call.has_class_schedule) = (Some(schedule), true);
            }
            rewriter.then(call, "from totals");
            Ok(())
        })
    },
};

/// One schedule that adds up a few parts for any number of long rows, so that those take one shader.
fn along_rows(call: &Call, parts: Id<Loop>, tuning: &Tuning) -> Option<Schedule> {
    const THREADS: u32 = 64;
    const AT_ONCE: u32 = 8;
    let (kernel, (grid, body)) = (&call.kernel, nest(&call.kernel.body));
    let (columns, direct) = (*grid.last()?, Dependencies::direct(kernel));
    let suits = tuning.class_steps > 0
        && call.loop_extent(parts) <= (4 * AT_ONCE).into()
        && call.loop_extent(columns) >= (THREADS * RUN).into()
        && body
            .iter()
            .flat_map(Statement::written)
            .all(|own| call.least_stride(own, columns, &direct) == Some(1));
    let [columns, parts] = [columns, parts].map(|over| kernel.loops[over].dim);
    let dims =
        [(columns, THREADS * RUN, vec![Values(RUN), Threads(THREADS, 0)]), (parts, AT_ONCE, Vec::new())];
    suits.then(|| from_digits(&dims, THREADS))
}

impl Rewriter<'_> {
    /// `call` with one loop for each side and for the depth, how many parts its reduction should have, and what each is a
    /// multiple of.
    fn parts_of_reduction(&self, part @ Part { call, .. }: &Part) -> Option<(Call, u64, u32)> {
        let [Statement::Reduce { .. }, rest @ ..] = nest(&call.kernel.body).1 else { return None };
        rest.iter().all(|own| own.blocks().is_empty()).then_some(())?;
        let reuse = self.reuse(part);
        let call = reuse.map_or(call, |reuse| &reuse.call);
        let (grid, body) = nest(&call.kernel.body);
        let (span, inner) = body[0].blocks()[0];
        matches!(span.range, Range::Whole | Range::Segment { .. } | Range::Data { typical: None, .. })
            .then_some(())?;

        let made_of = call.kernel.closure(span.range.bounds().into_iter().flatten());
        // The workgroups that there are and that there could be, and if a tile has many steps, the fewest in a part
        // and what those are a multiple of.
        let (workgroups, resident, steps) = match reuse {
            Some(reuse) => {
                (!Dependencies::new(&call.kernel).of_all(made_of.iter().copied()).contains(reuse.rows))
                    .then_some(())?;
                let tiles = reuse.clone().tiles(self.target, self.tuning);
                let mut tiled = reuse.products.iter().flat_map(|own| [own.columns, own.depth, reuse.rows]);
                let operands = reuse.most_operands().max(1);
                let steps = tiles.steps_for_totals().max(LEAST_STEPS).div_ceil(operands.into());
                let is_depth = reuse.products.iter().all(|own| own.depth == span.over);
                let granule = if is_depth {
                    tiles.usual_depth().max(WIDEST_TILE / operands.next_power_of_two())
                } else {
                    WIDEST_TILE
                };
                let resident = if is_depth && !tiles.gains_from_parts() { 0 } else { tiles.resident };
                (tiles.workgroups(), resident, tiled.any(|own| own == span.over).then_some((steps, granule)))
            }
            None => {
                let rows = call.steps(&grid) / call.loop_extent(Nested::find(call)?.columns);
                let is_tiled = inner.iter().all(|own| own.blocks()[0].1.is_empty());
                (rows, 4 * self.tuning.cores, is_tiled.then_some((LEAST_STEPS, WIDEST_TILE)))
            }
        };
        let (length, granule) = (call.usual_length(span.over), steps.map_or(CHUNKS, |own| own.1));
        // The steps of a loop over chunks are of any size, so there the arguments bound the work.
        let worth =
            steps.map_or_else(|| call.largest_argument() / PART_ELEMENTS / workgroups, |own| length / own.0);
        let least = if span.range == Range::Whole {
            length.div_ceil(MAX_TURNS * u64::from(granule).min(16))
        } else {
            1
        };
        // Lengths from data differ, and only several waves of workgroups finish evenly.
        let is_loaded = made_of.iter().any(|&own| matches!(call.kernel.values[own].op, Op::Load(_)));
        let count = (resident * if is_loaded { WAVES } else { 1 } / workgroups)
            .min(worth)
            .max(least)
            .min(call.greatest_length(span).div_ceil(granule.into()));
        (count > 1).then(|| (call.clone(), count, granule))
    }
}
