//! Reducing segments that may be very long, with no thread left to walk one alone.
//!
//! A segment is cut into pieces from its start, those into pieces of pieces, and so on. A pass for each level reduces
//! the pieces. A segment is then the pieces of the top level, and its ragged tail on each level below. Order is kept, a
//! segment's bits do not depend on where it lies, and where none is long the extra passes do next to nothing.
//!
//! The pieces of the steps `first..end` have the slots from `first / piece`, rounded up, so segments keep apart. The
//! step `slot * piece` is in the segment that has the slot, if any has.

use super::Rewriter;
use super::{Part, Strategy, when};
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
    find: |rewriter, part @ Part { call, .. }| {
        (rewriter.long_segments(call) == 1).then_some(())?;
        let (position, Statement::Reduce { parts, .. }) = rewriter.only_loop(part)? else { return None };
        when(rewriter.is_long_segment(call, &parts[0].span), move |rewriter, part| {
            rewriter.split_segments(part.call, position)
        })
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

    /// The segment that may have each slot of the lowest level, from a pass in which one thread searches for each.
    fn find_owners(
        &mut self,
        call: &mut Call,
        offsets: Id<Param>,
        items: Id<Loop>,
        shared: &mut SharedBuffer,
    ) -> Result<Id<Param>, PlanError> {
        let piece = self.tuning.segment_piece;
        let axis = call.add_axis("pieces", call.loop_extent(items).div_ceil(piece.into()) as u32);
        let (owners, over) =
            (self.scratch.tensor(call, "owners", Dtype::U32, &[axis], shared)?, call.add_loop("piece", axis));
        let mut pass = call.with_body(Vec::new());
        let storing = pass.kernel.build(|build| {
            let number = build.coordinate(over);
            store(Access::quiet(owners, [number.id]), build.segment_of(offsets, number * piece).id)
        });
        self.search(pass, over, storing, "the segment of each piece");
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

        let schedule_is_written = self.written(&call).is_some();
        // Under a written schedule, a segment that could be left whole is, whatever the others are.
        let most_unsplit = if schedule_is_written { self.longest_unsplit() as u32 } else { piece - 1 };
        let typical = call.typical_length(&whole).next_power_of_two().min(piece.into()) as u32;
        let (mut longest, mut covered, mut shared) =
            (call.greatest_length(&whole), 1, SharedBuffer::default());
        let owners = self.find_owners(&mut call, offsets, whole.over, &mut shared)?;
        let (mut level, mut steps, mut tails) = (parts.remove(0), [start, end], Vec::new());
        while longest > self.longest_unsplit() {
            (longest, covered) = (longest / u64::from(piece), covered * piece);
            let axis = call.add_axis("pieces", call.loop_extent(whole.over).div_ceil(covered.into()) as u32);
            let across = match schedule_is_written {
                true => call.kernel.new_loop(axis, call.kernel.loops[segment].dim),
                false => call.add_loop("piece", axis),
            };
            let along = call.kernel.new_loop(axis, dim);
            let (slots, tail) = cut(&mut call.kernel, steps, piece, most_unsplit);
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
                let is_inside = owner.differs(NO_INDEX) & number.lt(slots[1]);
                let first = (number - slots[0]) * piece + steps[0];
                let range = Range::Between {
                    start: first.id,
                    end: is_inside.select(first + piece, first).id,
                    typical: piece,
                };
                ((number * (covered / piece)).id, is_inside.id, range)
            });
            let owner = kernel.loops[segment].coordinate;
            kernel.values[owner].op = Op::Load(Access::quiet(owners, [first_piece]));
            let positions = kernel.coordinates(&replacing(across));
            let stores = |kernel: &mut Kernel, totals: &[_]| saved.store(kernel, &positions, totals);
            let mut body = kernel.reduction_alone(&block, with_range(&level, range), stores);
            kernel.restrict(&mut body, is_inside);
            kernel.body = nested(&replacing(across), body);
            kernel.schedule = self.written(&call);
            if !schedule_is_written {
                kernel.unschedule();
                // Most launches have no long segment, and then every thread of this pass is overhead.
                let sparing = Tuning { busy_threads: self.tuning.busy_threads / 8, ..self.tuning.clone() };
                auto::choose(&mut pass, self.target, &sparing);
            }
            self.dispatch(pass, "pieces of long segments");

            let positions = call.kernel.coordinates(&replacing(along));
            tails.push(with_range(&level, Range::Between { start: tail, end: steps[1], typical }));
            let items = saved.load(&mut call.kernel, &positions);
            (level, steps) = (Sequence::new(Span::whole(along), Vec::new(), items), slots);
        }

        let top = with_range(&level, Range::Between { start: steps[0], end: steps[1], typical });
        let parts = [top].into_iter().chain(tails.into_iter().rev()).collect();
        innermost(&mut call.kernel.body)[position] = Statement::Reduce { monoid, parts, results, schedule };
        self.dispatch(call, "segments");
        Ok(())
    }
}

fn with_range(level: &Sequence, range: Range) -> Sequence {
    Sequence { span: Span { over: level.span.over, range }, ..level.clone() }
}

/// The slots that the pieces of the steps `first..end` have, and the first step that is in none.
fn cut(
    kernel: &mut Kernel,
    [first, end]: [Id<Value>; 2],
    piece: u32,
    most_unsplit: u32,
) -> ([Id<Value>; 2], Id<Value>) {
    kernel.build(|build| {
        let (first, end) = (build.value(first), build.value(end));
        let length = end - first.min(end);
        let pieces = length.le(most_unsplit).select(0, length / piece);
        // Rounded up without a sum, which could wrap.
        let slot = first / piece + (first % piece).min(1);
        ([slot.id, (slot + pieces).id], (first + pieces * piece).id)
    })
}
