//! What a pass does, in numbers: its loops' lengths, its workgroups and a thread's turns.

use super::Distribution;
use crate::arena::Id;
use crate::call::Call;
use crate::tile::{Iteration, Loop, Range, Role, Schedule, Schedules, Span, Statement, nest};

/// Each level of a tree is written out for each field of its monoid, so a wider one is slow to compile.
const WIDEST_TREE: usize = 48;
/// With this many rows, a thread for each keeps a large device nearly busy.
pub const MANY_ROWS: u64 = 1 << 14;

impl Call {
    /// Whether `statement` has so many results, and the grid so many rows, that threads should not share a row.
    pub(crate) fn keeps_to_one_thread(&self, statement: &Statement) -> bool {
        statement.results().len() > WIDEST_TREE && self.steps(&nest(&self.kernel.body).0) >= MANY_ROWS
    }

    fn distribute(&self, schedule: &Schedule) -> Distribution {
        let tile = &self.kernel.schedule.as_ref().expect("the call has a schedule").tile;
        Distribution::within(tile, schedule).expect("checked and chosen layouts cover their tiles")
    }

    /// That of the kernel's schedule.
    pub(crate) fn distribution(&self) -> Distribution {
        self.distribute(self.kernel.schedule.as_ref().expect("the call has a schedule"))
    }

    /// That of each of the kernel's [`Schedules`].
    pub(crate) fn distributions(&self) -> Vec<Distribution> {
        Schedules::of(&self.kernel).all().iter().map(|schedule| self.distribute(schedule)).collect()
    }

    /// Every span of the kernel, outer ones first.
    pub(crate) fn all_spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        crate::tile::walk(&self.kernel.body, &mut |statement, _| {
            spans.extend(statement.blocks().iter().map(|(span, _)| (*span).clone()))
        });
        spans
    }

    pub(crate) fn loop_extent(&self, over: Id<Loop>) -> u64 {
        self.length(self.kernel.loops[over].axis)
    }

    /// The steps of all of `loops` together.
    pub(crate) fn steps(&self, loops: &[Id<Loop>]) -> u64 {
        loops.iter().fold(1, |steps, &over| steps.saturating_mul(self.loop_extent(over)))
    }

    /// How many steps `span` usually takes.
    pub(crate) fn typical_length(&self, span: &Span) -> u64 {
        match span.range {
            Range::Whole => self.loop_extent(span.over),
            Range::Chunk { length, .. } => self.extent(length).into(),
            Range::Between { typical, .. } | Range::Data { typical: Some(typical), .. } => typical.into(),
            Range::Data { start, end, .. } => self.usual_range(span, [start, end]),
            Range::Segment { offsets, .. } => {
                let Role::Segments { count, .. } = self.kernel.params[offsets].role else {
                    unreachable!("a segment has offsets")
                };
                self.loop_extent(span.over).div_ceil(self.extent(count).max(1).into())
            }
        }
    }

    /// How many steps `span` can take.
    pub(crate) fn greatest_length(&self, span: &Span) -> u64 {
        let whole = self.loop_extent(span.over);
        match span.range {
            Range::Segment { offsets, .. } => self.operand(offsets).longest.map_or(whole, u64::from),
            Range::Data { start, end, .. } => self.longest_range(span, [start, end]),
            _ => self.typical_length(span),
        }
    }

    pub(crate) fn tile(&self, over: Id<Loop>, distribution: &Distribution) -> u64 {
        distribution.spread(self.kernel.loops[over].dim).extent().into()
    }

    /// The workgroups that `parallel` loops take.
    pub(crate) fn workgroups(&self, parallel: &[Id<Loop>], distribution: &Distribution) -> u64 {
        parallel.iter().fold(1, |count, &over| {
            count.saturating_mul(self.loop_extent(over).div_ceil(self.tile(over, distribution)))
        })
    }

    /// The turns that one thread takes through `span`: the most, or the usual where only the data could tell.
    pub(crate) fn turns_of(&self, span: &Span, distribution: &Distribution) -> u64 {
        let is_open = matches!(span.range, Range::Data { .. });
        let length = if is_open { self.typical_length(span) } else { self.greatest_length(span) };
        length.div_ceil(self.tile(span.over, distribution))
    }

    /// The same through the loops of `body`.
    pub(crate) fn turns(&self, body: &[Statement], distribution: &Distribution) -> u64 {
        nested_turns(body, &|span| self.turns_of(span, distribution))
    }

    /// Only those that the extents decide. The length of a range from data is a guess, and no ground for a refusal.
    pub(crate) fn sure_turns(&self, body: &[Statement], distribution: &Distribution) -> u64 {
        let is_open = |span: &Span| matches!(span.range, Range::Data { .. });
        nested_turns(body, &|span| if is_open(span) { 1 } else { self.turns_of(span, distribution) })
    }
}

/// An iteration that is not tiled counts as one step, since its budget bounds it.
fn nested_turns(body: &[Statement], turns_of: &dyn Fn(&Span) -> u64) -> u64 {
    let blocks = body.iter().flat_map(|statement| {
        statement.blocks().into_iter().map(move |(span, block)| {
            let own = if let Statement::Iterate(Iteration { is_tiled: false, .. }) = statement {
                1
            } else {
                turns_of(span)
            };
            own.saturating_mul(nested_turns(block, turns_of).saturating_add(1))
        })
    });
    blocks.fold(0, u64::saturating_add)
}
