//! A reduction along a row inside one down the rows, as in the attention of one query: each key's score is a sum along
//! its row, and the values are summed down their columns.
//!
//! Nothing is reused, so the aim is the memory's speed. The lanes that lie along the grid's columns also lie along the
//! inner reduction, under a layout of its own.

use super::find::{reductions, sources};
use super::ranges::{self, Ranges};
use super::tile::fits;
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::VECTOR_BYTES;
use crate::schedule::auto::digits::Held::{Threads, Values};
use crate::schedule::auto::digits::from_digits;
use crate::tile::*;
use crate::transform::{Rewriter, Strategy, with};

pub const SHARE_LANES: Strategy = Strategy {
    name: "share lanes with an inner reduction",
    because: None,
    find: |rewriter, part| {
        with(rewriter.with_shared_lanes(&part.call), |rewriter, call, part| {
            rewriter.dispatch(call, part.job);
            Ok(())
        })
    },
};

/// The threads that exchange registers cheaply on most devices.
const LANES: u32 = 32;
/// The fewest elements in a row, and rows in a reduction, that are worth those.
const LEAST_ROW: u64 = 16;
const LEAST_ROWS: u64 = 16;
/// The most rows of a chunk that one thread takes at once.
const MOST_ROWS: u32 = 32;

/// The loops of such a kernel.
pub struct Nested {
    /// Of the grid.
    pub columns: Id<Loop>,
    /// Each inner reduction's loop, and that of the reduction around it.
    pairs: Vec<[Id<Loop>; 2]>,
    /// The elements in a vector along a row.
    run: u32,
}

impl Nested {
    pub fn find(call: &Call) -> Option<Self> {
        let (kernel, grid) = (&call.kernel, nest(&call.kernel.body).0);
        let all = reductions(&kernel.body);
        (all.iter().any(|(_, part)| !part.body.is_empty()) && call.is_plain()).then_some(())?;
        let direct = Dependencies::direct(kernel);
        // The size of the elements that `part` reads along `over`, in a row for each step of `rows`.
        let reads_along = |part: &Sequence, over: Id<Loop>, rows: Id<Loop>| {
            sources(kernel, part, &direct).into_iter().find_map(|(value, loops)| {
                match &kernel.values[value].op {
                    Op::Load(access)
                        if loops.contains(rows) && call.least_stride(access, over, &direct) == Some(1) =>
                    {
                        Some(kernel.stored(access.param).size())
                            .filter(|_| call.loop_extent(over) >= LEAST_ROW)
                    }
                    _ => None,
                }
            })
        };
        let (mut pairs, mut size, mut columns) = (Vec::new(), 1, None);
        for (_, outer) in &all {
            let (rows, bounds) = (outer.span.over, outer.span.range.bounds());
            let is_even = bounds.is_none_or(|[start, end]| call.most_past(start, end).is_some());
            for statement in outer.body.iter().filter(|_| is_even && call.usual_length(rows) >= LEAST_ROWS) {
                let Statement::Reduce { parts, .. } = statement else { continue };
                let Some(own) = reads_along(&parts[0], parts[0].span.over, rows)
                    .filter(|_| parts[0].span.range == Range::Whole)
                else {
                    continue;
                };
                pairs.push([parts[0].span.over, rows]);
                size = size.max(own);
                let is_shared = |over: Id<Loop>| !direct.of(statement.results()[0]).contains(over);
                columns = columns.or(grid
                    .iter()
                    .copied()
                    .find(|&over| is_shared(over) && reads_along(outer, over, rows).is_some()));
            }
        }
        Some(Self { columns: columns?, pairs, run: VECTOR_BYTES / size })
    }
}

impl Rewriter<'_> {
    fn with_shared_lanes(&self, call: &Call) -> Option<Call> {
        let Nested { columns, pairs, run } = Nested::find(call)?;
        let longest =
            |position: usize| pairs.iter().map(|own| call.usual_length(own[position])).max().unwrap_or(1);
        let (depth, rows, width) = (longest(0), longest(1), call.loop_extent(columns));
        let (mut call, mut body) = (call.clone(), call.kernel.body.clone());
        call.loosen_guards();
        let mut ranges = Ranges::new(&mut call, None, LoopSet::default());
        ranges.rewrite(&mut body)?;
        let replaced = ranges.replaced;
        ranges::settle(&mut body);

        let kernel = &mut call.kernel;
        let mut fresh = |over: Id<Loop>| kernel.dims.push(kernel.dims[kernel.loops[over].dim].clone());
        let [inner, middle, across] = [pairs[0][0], pairs[0][1], columns].map(&mut fresh);
        let pairs = Vec::from_iter(
            pairs.iter().map(|own| own.map(|over| replaced.get(&over).copied().unwrap_or(over))),
        );
        let mut outer = None;
        walk(&body, &mut |statement, spans| {
            let is_middle = |span: &Span| pairs.iter().any(|own| own[1] == span.over);
            outer = outer.or(statement
                .blocks()
                .first()
                .filter(|own| is_middle(own.0))
                .and(spans.last())
                .map(|span| span.over));
        });
        let commutes = |own: &(&Statement, &Sequence)| {
            matches!(own.0, Statement::Reduce { monoid, .. } if kernel.monoids[*monoid].commutative)
                && Some(own.1.span.over) == outer
        };
        let outer = outer.filter(|_| reductions(&body).iter().any(commutes));
        let chunks = outer.map(|over| kernel.dims.push(kernel.dims[kernel.loops[over].dim].clone()));
        let moved =
            pairs.iter().flat_map(|&[own, rows]| [(own, inner), (rows, middle)]).chain([(columns, across)]);
        moved.chain(outer.zip(chunks)).for_each(|(over, dim)| kernel.loops[over].dim = dim);

        let threads = self.tuning.product_threads.min(1 << self.target.threads.ilog2());
        let extent =
            |length: u64| length.next_power_of_two().clamp(run.into(), (2 * LANES * run).into()) as u32;
        let lanes = (extent(depth.min(width)) / run).min(LANES);
        // A subgroup takes chunks of its own if it can hold them, and then meets the others only at the end. Teams of
        // two or four compile faster, but some run at half the speed.
        let is_held = chunks.is_some() && rows <= (MOST_ROWS * LANES / lanes).into();
        let team = if is_held { LANES } else { threads };
        let beside = team / lanes;
        let steps = match chunks {
            Some(_) => rows.next_power_of_two().clamp(beside.into(), (MOST_ROWS * beside).into()) as u32,
            None => beside * self.tuning.segment_unroll,
        };
        let layout = |dim, length| {
            let mut dims = vec![
                (dim, extent(length), vec![Values(run), Threads(lanes, 0)]),
                (middle, steps, vec![Threads(beside, 1)]),
            ];
            dims.extend(chunks.map(|dim| (dim, threads / team, vec![Threads(threads / team, 2)])));
            from_digits(&dims, threads)
        };
        let of_rows = layout(inner, depth);
        kernel.body = body.clone();
        let dependencies = Dependencies::new(kernel);
        edit(&mut body, &mut |statement| {
            // With one loop for both sides, only a mask that both factors can take is moved.
            if matches!(statement, Statement::Reduce { .. }) {
                kernel.unmask(statement, [columns; 2], &dependencies);
            }
            let is_inner = statement
                .blocks()
                .first()
                .is_some_and(|(span, _)| pairs.iter().any(|own| own[0] == span.over));
            statement.reschedule(is_inner.then_some(&of_rows));
        });
        (kernel.body, kernel.schedule) =
            (body, Some(layout(across, width).with_whole(inner, extent(depth))?));
        fits(&call, self.target, None)?.then_some(call)
    }
}
