//! Sequential loops. They turn in rounds, between which the budget is charged, so that a turn pays nothing for it.

use super::ahead::Ahead;
use super::state::{Change, State};
use super::{Turning, Walk};
use crate::arena::Id;
use crate::lane::{Reg, Variable};
use crate::lower::{Lowering, Point};
use crate::tile::{Iteration, Leg, LoopSet, Op, Range, Value};

/// The turns in a round: the cost of its end, against the turns that are taken past the budget.
const ROUND: u32 = 1024;
/// The most values in a step that is unrolled, and its copies: fewer turns to count, against compile time.
const SHORT_STEP: usize = 32;
const COPIES: u32 = 8;

struct Running<'a> {
    iteration: &'a Iteration,
    /// The loops that decide when it ends.
    control: LoopSet,
    /// Whether its body has barriers, so that every thread turns until the last is done.
    together: bool,
    /// For each point of `control`, whether it has yet to end. A thread with one such point simply leaves the loop.
    flags: Option<Vec<(Point, Id<Variable>)>>,
    state: State<'a>,
    ahead: Ahead<'a>,
}

impl<'a> Lowering<'a> {
    pub fn iterate(&mut self, iteration: &'a Iteration) {
        let (builder, Iteration { span, legs, budget, .. }) = (self.builder, iteration);
        let own = LoopSet::of(span.over);
        let control = self.dependencies.of(self.kernel.loops[span.over].coordinate).without(own);
        let together = legs.iter().any(|leg| self.synchronises(&leg.body, own));
        let inside: Vec<_> =
            self.points(control).into_iter().map(|at| (at, self.mask(control, at))).collect();
        let is_wanted = any(inside.iter().map(|&(_, is_inside)| is_inside));
        let flags = (together || inside.len() > 1).then(|| {
            inside.iter().map(|&(at, is_inside)| (at, builder.variable("running", is_inside))).collect()
        });
        let state = self.initial_state(iteration);

        let mut steps = self.turns(span, false).or_else(is_wanted, 0);
        if together && steps.known().is_none() {
            steps = self.workgroup.greatest(steps);
        }
        let ahead = if flags.is_none() { self.send_first(iteration, steps) } else { Ahead::default() };
        let (running, outer) =
            (Running { iteration, control, together, flags, state, ahead }, self.turns_left);
        let fresh = budget.map(|budget| builder.variable("turns_left", builder.constant(budget)));
        self.turns_left = fresh.or(outer);
        builder.repeat_breakable("round", steps.div_ceil(ROUND), |round| self.round(&running, round, steps));
        self.turns_left = outer;
        self.final_state(&running.state);
    }

    /// Whether it is a `loop` or a `while` so short that counting its turns would be a good part of it. The budget ends
    /// long before its span does, so each round is whole.
    fn unrolls(&self, Running { iteration, flags, .. }: &Running<'a>) -> bool {
        let (kernel, own) = (self.kernel, iteration.span.over);
        let is = |value: Id<Value>, number: u32| kernel.values[value].op == Op::Literal(number.into());
        let is_endless =
            |[start, end]: [_; 2]| is(start, 0) && is(kernel.unguarded_end(start, end).0, Range::ENDLESS);
        let made =
            kernel.closure(iteration.legs.iter().flat_map(|leg| leg.ends.iter().chain(&leg.state)).copied());
        let made =
            Vec::from_iter(made.into_iter().filter(|&value| self.dependencies.of(value).contains(own)));
        flags.is_none()
            && iteration.span.range.bounds().is_some_and(is_endless)
            && iteration.legs.iter().all(|leg| leg.body.is_empty())
            && made.len() <= SHORT_STEP
            && made.iter().all(|&value| !matches!(kernel.values[value].op, Op::Load(_)))
    }

    fn round(&mut self, running: &Running<'a>, round: Reg<'a>, steps: Reg<'a>) {
        let (builder, span) = (self.builder, &running.iteration.span);
        let name = &self.kernel.dims[self.kernel.loops[span.over].dim].name;
        builder.break_if(self.in_any_thread(running, self.report.has_run_out(builder)));
        let allowed = (steps - round * ROUND).min(ROUND).named("allowed");
        let finished = builder.variable("finished", allowed);
        let copies = if self.unrolls(running) { COPIES } else { 1 };
        builder.repeat_breakable("turn", allowed / copies, |turn| {
            for turn in (0..copies).map(|copy| turn * copies + copy) {
                let origin = (round * ROUND + turn).named(&format!("{name}_step"));
                let leave = || {
                    builder.set(finished, turn);
                    builder.break_if(builder.constant(true));
                };
                self.with_next_sent(&running.ahead, span, [origin, steps], |lowering| {
                    let walk = Walk::Tile { range: span.range, origin };
                    lowering.walking(span.over, walk, |lowering| lowering.step(running, &leave))
                });
            }
        });

        let (finished, budget) =
            (builder.get(finished), self.turns_left.expect("an outermost loop has a budget"));
        let left = builder.get(budget);
        self.report.note_run_out(finished.gt(left), Some(span.over));
        builder.set(budget, left - finished.min(left));
        builder.break_if(finished.lt(ROUND));
        self.report.look_for_run_out(builder);
    }

    fn step(&mut self, running: &Running<'a>, leave: &impl Fn()) {
        let (builder, Iteration { span, state, legs, .. }) = (self.builder, running.iteration);
        for held in &running.state.held {
            self.define_tuple(state, held.point, running.state.beginning(held));
        }
        let turning = match &running.flags {
            Some(flags) => Turning::Each(
                flags
                    .iter()
                    .map(|&(at, flag)| (at, builder.get(flag) & self.is_inside(span.over, at)))
                    .collect(),
            ),
            None => Turning::Alone(builder.constant(true).copied("turning")),
        };
        self.turning.insert(span.over, turning);
        for (number, leg) in legs.iter().enumerate() {
            self.block(&leg.body);
            self.prepare(leg.ends.into_iter().chain(leg.state.iter().copied()));
            let changes = self.changes(&running.state, number);
            match running.flags {
                Some(_) => self.end_leg_of_each(running, leg, &changes, leave),
                None => self.end_leg(running, leg, &changes, leave),
            }
        }
        self.turning.remove(&span.over);
    }

    fn end_leg(&mut self, running: &Running<'a>, leg: &Leg, changes: &[Change<'a>], leave: &impl Fn()) {
        let builder = self.builder;
        let update = || {
            running
                .state
                .held
                .iter()
                .zip(changes)
                .for_each(|(held, own)| held.apply(own, builder.constant(true)))
        };
        let Some(ends) = leg.ends else { return update() };
        builder.when(self.value(ends, Point(0)).reg(), || {
            update();
            leave();
        });
        // The guards of what follows then fold. As a copy, it keeps what they guard inside the loop.
        if self.dependencies.of(ends).contains(running.iteration.span.over) {
            self.define(ends, Point(0), builder.constant(false).copied("ended").into());
        }
    }

    fn end_leg_of_each(
        &mut self,
        running: &Running<'a>,
        leg: &Leg,
        changes: &[Change<'a>],
        leave: &impl Fn(),
    ) {
        let (builder, over) = (self.builder, running.iteration.span.over);
        let is_due = |lowering: &mut Self, point| {
            let ends = leg.ends.map_or(builder.constant(true), |ends| lowering.value(ends, point).reg());
            ends & lowering.is_live(over, point)
        };
        let due = Vec::from_iter(running.state.held.iter().map(|held| is_due(self, held.point)));
        for ((held, change), is_due) in running.state.held.iter().zip(changes).zip(due) {
            held.apply(change, is_due);
        }
        if leg.ends.is_none() {
            return;
        }
        let flags = running.flags.iter().flatten().map(|&(at, flag)| {
            let live = self.is_live(over, at) & !is_due(self, at);
            builder.set(flag, live);
            (at, live)
        });
        let live: Vec<_> = flags.collect();
        builder.when(!self.in_any_thread(running, any(live.iter().map(|&(_, live)| live))), leave);
        self.turning.insert(over, Turning::Each(live));
    }

    /// Whether `condition` holds in this thread, or in any that turns together with it.
    fn in_any_thread(&self, running: &Running<'a>, condition: Reg<'a>) -> Reg<'a> {
        match (running.together, running.control.iter().any(|over| self.spread(over).threads() > 1)) {
            (false, _) => condition,
            (true, false) => self.workgroup.uniform(condition.word()).differs(0),
            (true, true) => self.workgroup.greatest(condition.word()).differs(0),
        }
    }
}

fn any<'a>(conditions: impl Iterator<Item = Reg<'a>>) -> Reg<'a> {
    conditions.reduce(|a, b| a | b).expect("there is a point")
}
