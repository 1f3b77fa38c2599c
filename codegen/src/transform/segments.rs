//! Reducing segments that may be very long, with no thread left to walk one alone.
//!
//! The items are cut into aligned pieces, those into pieces of pieces, and so on. A pass for each level reduces the
//! pieces that lie wholly inside one segment. A segment is then its ragged head on each level, the pieces of the top
//! level, and its ragged tail on each level. Order is kept, and where no segment is long the extra passes do next to nothing.

use super::Rewriter;
use super::{Part, Strategy};
use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::schedule::{Tuning, auto};
use crate::tile::*;

/// Searching waits on memory at every step, so a few searches are spread thinly, over many workgroups.
const SEARCH_THREADS: u32 = 64;

pub const LONG_SEGMENTS: Strategy = Strategy {
    name: "reduce long segments in pieces",
    because: Some("a segment may be too long for its threads"),
    applies: |rewriter, part @ Part { call, .. }| {
        let is_long = |statement: &Statement| matches!(statement, Statement::Reduce { parts, .. } if rewriter.is_long_segment(call, &parts[0].span));
        rewriter.long_segments(call) == 1
            && rewriter.only_loop(part).is_some_and(|(_, statement)| is_long(statement))
    },
    rewrite: |rewriter, part| {
        let position = rewriter.only_loop(&part).expect("it applies").0;
        rewriter.split_segments(part.call, position)
    },
};

impl Rewriter<'_> {
    fn is_long_segment(&self, call: &Call, span: &Span) -> bool {
        matches!(span.range, Range::Segment { .. }) && call.greatest_length(span) > self.longest_unsplit()
    }

    /// How many loops of `call` are over segments that may be long.
    pub(super) fn long_segments(&self, call: &Call) -> usize {
        call.all_spans().iter().filter(|span| self.is_long_segment(call, span)).count()
    }

    /// The most items that are left to the threads of one segment.
    fn longest_unsplit(&self) -> u64 {
        4 * u64::from(self.tuning.segment_piece)
    }

    /// The segment that each piece of the lowest level begins in, from a pass in which one thread searches for each.
    fn find_owners(
        &mut self,
        call: &mut Call,
        offsets: Id<Param>,
        items: Id<Loop>,
        shared: &mut SharedBuffer,
    ) -> Result<Id<Param>, PlanError> {
        let piece = self.tuning.segment_piece;
        let axis = call.add_axis("pieces", (call.loop_extent(items) / u64::from(piece)) as u32);
        let (owners, over) =
            (self.scratch.tensor(call, "owners", Dtype::U32, &[axis], shared)?, call.add_loop("piece", axis));
        let mut pass = call.with_body(Vec::new());
        let storing = pass.kernel.build(|build| {
            let number = build.coordinate(over);
            store(Access::quiet(owners, [number.id]), build.segment_of(offsets, number * piece).id)
        });
        self.search(pass, over, storing, "owners of pieces");
        Ok(owners)
    }

    /// A pass in which each step of `over` has a thread, to carry out a `store` of what it has searched for.
    pub(crate) fn search(&mut self, mut call: Call, over: Id<Loop>, store: Statement, job: &'static str) {
        call.kernel.body = nested(&[over], vec![store]);
        let threads = if call.loop_extent(over) < self.tuning.busy_threads / 8 {
            SEARCH_THREADS
        } else {
            self.tuning.threads
        };
        call.kernel.schedule = Some(Schedule::in_rounds(call.kernel.loops[over].dim, threads, 1));
        self.dispatch(call, job);
    }

    /// `call`'s nest holds one loop, at `position`: a reduction over the segment that a loop of the nest is at.
    fn split_segments(&mut self, mut call: Call, position: usize) -> Result<(), PlanError> {
        let block = innermost(&mut call.kernel.body)[..=position].to_vec();
        let Statement::Reduce { monoid, mut parts, results, schedule } = block[position].clone() else {
            unreachable!("the caller found a reduction")
        };
        let whole = parts[0].span.clone();
        let Range::Segment { offsets, segment, start, end } = whole.range else {
            unreachable!("the caller found a segment")
        };
        let (piece, dim) = (self.tuning.segment_piece, call.kernel.loops[whole.over].dim);
        let loops = Dependencies::new(&call.kernel).of(results[0]);
        let parallel: Vec<_> =
            nest(&call.kernel.body).0.into_iter().filter(|&over| loops.contains(over)).collect();

        let (mut longest, mut covered, mut shared) =
            (call.greatest_length(&whole), 1, SharedBuffer::default());
        let owners = self.find_owners(&mut call, offsets, whole.over, &mut shared)?;
        while longest > self.longest_unsplit() {
            (longest, covered) = (longest / u64::from(piece), covered * piece);
            let axis = call.add_axis("pieces", (call.loop_extent(whole.over) / u64::from(covered)) as u32);
            let [across, along] = [call.add_loop("piece", axis), call.kernel.new_loop(axis, dim)];
            let replacing = |with| {
                parallel
                    .iter()
                    .map(move |&over| if over == segment { with } else { over })
                    .collect::<Vec<_>>()
            };
            let shape = call.kernel.axes_of(&replacing(across));
            let saved = self.scratch.tuple(&mut call, "pieces", &results, &shape, &mut shared)?;

            let mut pass = call.with_body(Vec::new());
            let kernel = &mut pass.kernel;
            let (first_piece, is_inside, range) = kernel.build(|build| {
                let (number, owner) = (build.coordinate(across), build.coordinate(segment));
                let is_inside = owner.differs(NO_INDEX) & (number * covered + covered).le(end);
                let first = number * piece;
                let range = Range::Between {
                    start: first.id,
                    end: is_inside.select(first + piece, first).id,
                    typical: piece,
                };
                ((number * (covered / piece)).id, is_inside.id, range)
            });
            let owner = kernel.loops[segment].coordinate;
            kernel.values[owner].op = Op::Load(Access::quiet(owners, [first_piece]));
            let (level, positions) =
                (parts.last().expect("there is a level"), kernel.coordinates(&replacing(across)));
            let stores = |kernel: &mut Kernel, totals: &[_]| saved.store(kernel, &positions, totals);
            let mut body = kernel.reduction_alone(&block, with_range(level, range), stores);
            kernel.restrict(&mut body, is_inside);
            kernel.body = nested(&replacing(across), body);
            kernel.unschedule();
            // Most launches have no long segment, and then every thread of this pass is overhead.
            let sparing = Tuning { busy_threads: self.tuning.busy_threads / 8, ..self.tuning.clone() };
            auto::choose(&mut pass, self.target, &sparing);
            self.dispatch(pass, "pieces of long segments");

            let positions = call.kernel.coordinates(&replacing(along));
            parts.push(Sequence {
                span: Span::whole(along),
                body: Vec::new(),
                items: saved.load(&mut call.kernel, &positions),
            });
        }

        let typical = call.typical_length(&whole).next_power_of_two().min(piece.into()) as u32;
        let parts = heads_and_tails(&mut call.kernel, &parts, [start, end], piece, typical);
        innermost(&mut call.kernel.body)[position] = Statement::Reduce { monoid, parts, results, schedule };
        self.dispatch(call, "segments");
        Ok(())
    }
}

fn with_range(level: &Sequence, range: Range) -> Sequence {
    Sequence { span: Span { over: level.span.over, range }, ..level.clone() }
}

/// The steps `start..end` of the first of `levels`, with as many as possible taken from the levels above.
fn heads_and_tails(
    kernel: &mut Kernel,
    levels: &[Sequence],
    [start, end]: [Id<Value>; 2],
    piece: u32,
    typical: u32,
) -> Vec<Sequence> {
    let part = |start, end| vec![with_range(&levels[0], Range::Between { start, end, typical })];
    if levels.len() == 1 {
        return part(start, end);
    }
    let [first, after, head_end, tail_start] = kernel.build(|build| {
        let [start, end] = [start, end].map(|bound| build.value(bound));
        // Rounded up without a sum, which could wrap.
        let (first, after) = (start / piece + (start % piece).min(1), end / piece);
        // With no whole piece, `first` is not below `after`: the levels above are empty and the head takes everything.
        let has_pieces = first.lt(after);
        let [head_end, tail_start] = [first, after].map(|bound| has_pieces.select(bound * piece, end));
        [first, after, head_end, tail_start].map(|bound| bound.id)
    });
    [
        part(start, head_end),
        heads_and_tails(kernel, &levels[1..], [first, after], piece, typical),
        part(tail_start, end),
    ]
    .concat()
}
