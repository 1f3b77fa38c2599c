//! Loads that a sequential loop makes a step ahead, where there are too few threads to hide the wait for them.

use rustc_hash::FxHashSet;

use super::stream::{Kept, Words};
use super::{Turning, Walk};
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::Lowering;
use crate::lower::memory::global::Loads;
use crate::tile::{Iteration, LoopSet, Op, Span, Statement, Value};

/// The planner gives a workgroup no more threads than this only if the grid has few.
const FEW_THREADS: u32 = 64;
/// The most words that wait in registers for their step.
const MOST_WORDS: usize = 48;

/// The loads of the coming step.
#[derive(Default)]
pub struct Ahead<'a> {
    loads: Loads<'a>,
    kept: Kept<'a>,
}

impl<'a> Lowering<'a> {
    /// Makes the loads of the first of `steps` that wait for nothing, if the loop is sure to take them all.
    pub(super) fn send_first(&mut self, iteration: &'a Iteration, steps: Reg<'a>) -> Ahead<'a> {
        let (kernel, builder, span) = (self.kernel, self.builder, &iteration.span);
        let [leg] = &iteration.legs[..] else { return Ahead::default() };
        let roots = leg.body.iter().filter(|own| own.blocks().is_empty()).flat_map(Statement::operands);
        let [mut loads, _] =
            self.loads_by_wait(roots.chain(leg.state.iter().copied()), LoopSet::of(span.over));
        let is_known =
            |load: Id<Value>| kernel.closure([load]).iter().all(|&own| kernel.values[own].op != Op::Result);
        loads.retain(|&(load, access)| is_known(load) && !kernel.params[access.param].role.is_writable());
        if self.workgroup.threads > FEW_THREADS || loads.len() > MOST_WORDS {
            return Ahead::default();
        }

        let first = self.send_at(span, &loads, [builder.constant(0).copied("step"), steps]);
        let words =
            FxHashSet::from_iter(first.iter().flat_map(|request| &request.words).map(|word| word.id()));
        if words.len() > MOST_WORDS { Ahead::default() } else { Ahead { loads, kept: self.keep(&first) } }
    }

    /// Runs `body`, which is `step` of `steps`, on the loads that have arrived, while those of the next are on their way.
    pub(super) fn with_next_sent(
        &mut self,
        ahead: &Ahead<'a>,
        span: &Span,
        [step, steps]: [Reg<'a>; 2],
        body: impl FnOnce(&mut Self),
    ) {
        let (outer, next) = (self.arrived.len(), self.send_at(span, &ahead.loads, [step + 1, steps]));
        self.arrived.extend(self.kept(&ahead.kept));
        body(self);
        self.arrived.truncate(outer);
        self.renew(&ahead.kept, &next);
    }

    /// Makes `loads` at `step`, if that is one of `steps`.
    fn send_at(&mut self, span: &Span, loads: &Loads<'a>, [step, steps]: [Reg<'a>; 2]) -> Words<'a> {
        let earlier = self.arrived.len();
        self.turning.insert(span.over, Turning::Alone(step.lt(steps)));
        self.walking(span.over, Walk::Tile { range: span.range, origin: step }, |lowering| {
            lowering.send_loads(loads, |lowering, load| lowering.points(lowering.dependencies.of(load)))
        });
        self.turning.remove(&span.over);
        self.arrived.split_off(earlier)
    }
}
