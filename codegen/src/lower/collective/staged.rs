//! A reduction or a sequential loop whose operands are staged, in registers. A thread takes one step for all its rows before
//! the next, so it holds their totals, and the operands of that one step.

use super::choose;
use super::fold::Running;
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::memory::copy::Sent;
use crate::lower::memory::prefetch::Prefetch;
use crate::lower::values::regroups;
use crate::lower::{Lowering, Number, Point, Tuple};
use crate::pass::MOST_ROLLED;
use crate::scalar::{Binary, Unary};
use crate::tile::{
    Builtin, Iteration, Loop, LoopSet, Monoid, Op, Sequence, SharedCopy, Statement, Value, copies,
};

/// The operations of a tile's steps that are written out: few waits for shared memory, against compile time.
const MOST_UNROLLED: usize = 1024;

/// The steps of a loop, as a thread takes them.
struct Steps<'a, 'r> {
    over: Id<Loop>,
    body: &'a [Statement],
    rows: &'r [Point],
    running: Running<'a>,
    /// What stands for the totals as a step begins, if anything does.
    state: &'a [Id<Value>],
    /// All else that a step computes, operands first.
    values: Vec<Id<Value>>,
}

impl Steps<'_, '_> {
    /// Whether a step is a sum of several terms, as the taps of a convolution are.
    fn have_many_operands(&self) -> bool {
        copies(self.body).map(|copy| copy.results.len()).sum::<usize>() > 4
    }
}

/// From a row's totals to those after the step at a point.
type Next<'a, 'f> = &'f dyn Fn(&mut Lowering<'a>, Point, &Tuple<'a>) -> Tuple<'a>;

impl<'a> Lowering<'a> {
    /// Runs the `body` of a product, in which `hand_over` carries out the copies. Their next loads are best sent once the
    /// barrier after them has been passed.
    pub(super) fn stage(
        &mut self,
        body: &'a [Statement],
        mut hand_over: impl FnMut(&mut Self, &'a SharedCopy, Sent<'a>),
    ) -> Vec<Prefetch<'a>> {
        let mut prefetches = Vec::new();
        for (position, statement) in body.iter().enumerate() {
            let Statement::Copy(copy) = statement else {
                self.enter(body, position);
                continue;
            };
            self.under(self.schedules.number(statement), |lowering| {
                let (sent, prefetch) = lowering.sent(copy);
                prefetches.extend(prefetch);
                hand_over(lowering, copy, sent);
            });
        }
        prefetches
    }

    /// Whether every item of a sum is 0 where the operands that vary along it are. Past the edge it then needs no mask.
    fn vanishes(&self, monoid: Id<Monoid>, part: &Sequence) -> bool {
        let (kernel, mut zeros) = (self.kernel, Vec::new());
        for value in kernel.closure(part.items.iter().copied()) {
            let is_zero = match kernel.values[value].op {
                Op::Literal(scalar) => scalar.bits() == 0,
                Op::Cast(a) | Op::Unary(Unary::Neg | Unary::Abs, a) => zeros.contains(&a),
                Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, b) => {
                    zeros.contains(&a) && zeros.contains(&b)
                }
                _ => {
                    part.copies().any(|copy| copy.results.contains(&value))
                        && self.dependencies.of(value).contains(part.span.over)
                }
            };
            zeros.extend(is_zero.then_some(value));
        }
        kernel.monoids[monoid].builtin == Some(Builtin::Sum)
            && part.items.iter().all(|item| zeros.contains(item))
    }

    pub(super) fn reduce_in_steps(
        &mut self,
        monoid: Id<Monoid>,
        part: &'a Sequence,
        result: Id<Value>,
        rows: &[Point],
    ) -> Vec<Tuple<'a>> {
        let (over, masked, identity) =
            (part.span.over, self.masked_rows(monoid, result), self.identity(monoid));
        let running = self.start_totals(monoid, std::slice::from_ref(part), rows, masked);
        let values = self.stepping(over, &part.items);
        let steps = Steps { over, body: &part.body, rows, running, state: &[], values };
        let vanishes = self.vanishes(monoid, part);
        // A choice between totals would break their chain.
        let is_extreme = matches!(self.kernel.monoids[monoid].builtin, Some(Builtin::Min | Builtin::Max));
        let next: Next<'a, '_> = &|lowering, point, total| {
            let mut item = lowering.values(&part.items, point);
            let is_step = lowering
                .mask(if vanishes { LoopSet::default() } else { masked.union(LoopSet::of(over)) }, point);
            if is_extreme || !masked.is_empty() {
                item = choose(is_step, &item, &identity);
            }
            let extended = lowering.extended(monoid, total, &item);
            if is_extreme { extended } else { choose(is_step, &extended, total) }
        };
        let guard = part.guard.filter(|_| !self.spec.edges[over.index()].single_tile);
        self.run_loop(&part.span, guard, true, |lowering| {
            let prefetches = lowering.stage(&part.body, |lowering, copy, mut sent| {
                if vanishes && lowering.dependencies.of(copy.results[0]).contains(over) {
                    for (point, tuple) in &mut sent {
                        let is_inside = lowering.is_inside(over, *point);
                        tuple.iter_mut().for_each(|field| *field = field.or_else(is_inside, field.like(0)));
                    }
                }
                lowering.hand_over(copy, &sent);
            });
            lowering.take_tile(&steps, lowering.unrolled_steps(&steps), next, prefetches);
        });
        steps.running.get()
    }

    pub fn iterate_in_tiles(&mut self, Iteration { span, state, initial, legs, results, .. }: &'a Iteration) {
        let (builder, over, leg) = (self.builder, span.over, &legs[0]);
        let rows = &self.points(self.dependencies.of(results[0]));
        self.prepare(initial.iter().copied());
        let initial = Vec::from_iter(rows.iter().map(|&row| self.values(initial, row)));
        let mut values = self.stepping(over, &leg.state);
        values.retain(|own| !state.contains(own));
        let running = Running::new(builder, "state", &initial);
        let steps = Steps { over, body: &leg.body, rows, running, state, values };
        let next: Next<'a, '_> = &|lowering, point, _| lowering.values(&leg.state, point);
        let next_inside: Next<'a, '_> =
            &|lowering, point, old| choose(lowering.is_inside(over, point), &next(lowering, point, old), old);
        self.run_loop(span, None, true, |lowering| {
            let mut prefetches =
                lowering.stage(&leg.body, |lowering, copy, sent| lowering.hand_over(copy, &sent));
            let last = lowering.moved(Point(0), over, lowering.spread(over).values() - 1);
            let (is_whole, usual) = (lowering.is_inside(over, last), lowering.unrolled_steps(&steps));
            let least = lowering.least_steps(&steps).filter(|&least| least < lowering.spread(over).values());
            let Some(least) = least.filter(|_| is_whole.known().is_none()) else {
                return lowering.take_tile(&steps, usual, next_inside, prefetches);
            };
            // No operand is known to leave the state as it is, so a ragged tile has a short loop of its own, with masks.
            lowering.prefetch_in(over, &mut prefetches);
            builder.when(is_whole, || lowering.take_tile(&steps, usual, next, Vec::new()));
            builder.when(!is_whole, || lowering.take_tile(&steps, least, next_inside, Vec::new()));
        });
        rows.iter().zip(steps.running.get()).for_each(|(&row, own)| self.define_tuple(results, row, own));
    }

    /// `roots` and what they are made of, as far as that varies with `over`.
    fn stepping(&self, over: Id<Loop>, roots: &[Id<Value>]) -> Vec<Id<Value>> {
        let mut values = self.kernel.closure(roots.iter().copied());
        values.retain(|&value| self.dependencies.of(value).contains(over));
        values
    }

    /// Takes the steps of the current tile, with this many written out `together`.
    fn take_tile(
        &mut self,
        steps: &Steps<'a, '_>,
        together: u32,
        next: Next<'a, '_>,
        mut prefetches: Vec<Prefetch<'a>>,
    ) {
        let (over, all) = (steps.over, self.spread(steps.over).values());
        if together == all {
            return self.take(steps, all, next, &mut prefetches);
        }
        self.prefetch_in(over, &mut prefetches);
        // A driver would unroll a loop whose length it can see.
        let (builder, dim) = (self.builder, self.kernel.loops[over].dim);
        builder.repeat("step", builder.constant(all / together).opaque(), |turn| {
            self.shifted(over, (dim, turn * together), |lowering| {
                lowering.take(steps, together, next, &mut Vec::new())
            });
        });
    }

    fn take(
        &mut self,
        steps: &Steps<'a, '_>,
        slots: u32,
        next: Next<'a, '_>,
        prefetches: &mut Vec<Prefetch<'a>>,
    ) {
        let mut totals = steps.running.get();
        for slot in 0..slots {
            let points = Vec::from_iter(steps.rows.iter().map(|&row| self.moved(row, steps.over, slot)));
            points
                .iter()
                .zip(&totals)
                .for_each(|(&point, own)| self.define_tuple(steps.state, point, own.clone()));
            // With many operands, all rows take one term before the next, or those would fill the registers.
            if steps.have_many_operands() {
                for &value in &steps.values {
                    points.iter().for_each(|&point| _ = self.value(value, point));
                }
            }
            for (total, &point) in totals.iter_mut().zip(&points) {
                steps.values.iter().for_each(|&value| _ = self.value(value, point));
                *total = next(self, point, total);
            }
            self.prefetch_in(steps.over, prefetches);
        }
        steps.running.set(&totals);
    }

    /// The fewest of a tile's steps that can be written out together, if a loop can take them.
    fn least_steps(&self, steps: &Steps<'a, '_>) -> Option<u32> {
        let all = self.spread(steps.over).values();
        let is_addressed = |&own: &Id<Value>| match self.kernel.values[own].op {
            Op::Result => self.in_shared.contains_key(&own),
            ref op => !matches!(op, Op::Load(_)),
        };
        let may_roll = self.spec.may_roll
            && self.is_converged()
            && all.is_power_of_two()
            && steps.values.iter().all(is_addressed);
        let vectors = copies(steps.body).map(|copy| self.neighbours_read(copy, steps.over));
        may_roll.then(|| vectors.fold(1, u32::max).max(all / MOST_ROLLED).min(all))
    }

    /// How many of a tile's steps are written out together.
    fn unrolled_steps(&self, steps: &Steps<'a, '_>) -> u32 {
        let all = self.spread(steps.over).values();
        let cost = |&own: &Id<Value>| match self.kernel.values[own].op {
            // Where it may not fuse, each has a long way round.
            Op::MulAdd(_) if !self.target.exact_floats => MOST_UNROLLED,
            Op::Binary(..) | Op::Unary(..) | Op::MulAdd(_) => 1,
            _ => 0,
        };
        // What joins a term to a total is not counted.
        let work = steps.values.iter().map(cost).sum::<usize>().saturating_sub(steps.state.len());
        let each = work.max(1) * steps.rows.len();
        // As a loop, a convolution compiles a sixth faster, and runs a tenth slower.
        let is_long = all as usize * each > MOST_UNROLLED && !steps.have_many_operands();
        let least = is_long.then(|| self.least_steps(steps)).flatten();
        least.map_or(all, |least| (1 << (MOST_UNROLLED / 2 / each).max(1).ilog2()).clamp(least, all))
    }

    /// `total` and one more `item`. A product joins a float sum in one `fma`, so each row rounds alike.
    fn extended(&self, monoid: Id<Monoid>, total: &Tuple<'a>, item: &Tuple<'a>) -> Tuple<'a> {
        let Some(ops) = self.kernel.by_field(monoid) else { return self.combiner(monoid)(total, item) };
        let field =
            |(op, (total, &item)): (Binary, (&Number<'a>, &Number<'a>))| match Reg::factors(item.reg())
                .filter(|_| op == Binary::Add && regroups(op, item.dtype))
            {
                Some([a, b]) => a.fma(b, total.reg()).into(),
                None => total.binary(op, item),
            };
        ops.into_iter().zip(total.iter().zip(item)).map(field).collect()
    }
}
