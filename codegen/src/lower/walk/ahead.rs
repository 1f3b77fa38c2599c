//! Loads that a sequential loop makes a step ahead, where there are too few threads to hide the wait for them.

use super::stream::Request;
use super::{Turning, Walk};
use crate::arena::Id;
use crate::lane::{Reg, Variable};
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
    /// Accesses that share a vector share its variables.
    kept: Vec<Request<'a, Id<Variable>>>,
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

        // As a constant, the step could make two addresses one that differ later.
        let first = self.send_at(span, &loads, [builder.constant(0).copied("step"), steps]);
        let mut words = Vec::new();
        first
            .iter()
            .flat_map(|request| &request.words)
            .for_each(|word| words.extend((!words.contains(word)).then_some(*word)));
        if words.len() > MOST_WORDS {
            return Ahead::default();
        }
        let variables = Vec::from_iter(words.iter().map(|&word| builder.variable("ahead", word)));
        let variable = |word| variables[words.iter().position(|&own| own == word).expect("it was listed")];
        Ahead { loads, kept: first.iter().map(|request| request.map(variable)).collect() }
    }

    /// Runs `body`, which is `step` of `steps`, on the loads that have arrived, while those of the next are on their way.
    pub(super) fn with_next_sent(
        &mut self,
        ahead: &Ahead<'a>,
        span: &Span,
        [step, steps]: [Reg<'a>; 2],
        body: impl FnOnce(&mut Self),
    ) {
        let (builder, outer) = (self.builder, self.arrived.len());
        let next = self.send_at(span, &ahead.loads, [step + 1, steps]);
        self.arrived.extend(ahead.kept.iter().map(|request| request.map(|variable| builder.get(variable))));
        body(self);
        self.arrived.truncate(outer);
        let mut pairs = Vec::from_iter(
            ahead.kept.iter().zip(&next).flat_map(|(kept, new)| kept.words.iter().zip(&new.words)),
        );
        pairs.sort_by_key(|(variable, _)| **variable);
        pairs.dedup_by_key(|(variable, _)| **variable);
        pairs.into_iter().for_each(|(&variable, &word)| builder.set(variable, word));
    }

    /// Makes `loads` at `step`, if that is one of `steps`.
    fn send_at(
        &mut self,
        span: &Span,
        loads: &Loads<'a>,
        [step, steps]: [Reg<'a>; 2],
    ) -> Vec<Request<'a, Reg<'a>>> {
        let earlier = self.arrived.len();
        self.turning.insert(span.over, Turning::Alone(step.lt(steps)));
        self.walking(span.over, Walk::Tile { range: span.range, origin: step }, |lowering| {
            lowering.send_loads(loads, |lowering, load| lowering.points(lowering.dependencies.of(load)))
        });
        self.turning.remove(&span.over);
        self.arrived.split_off(earlier)
    }
}
