//! A reduction whose operands are staged, in registers. A thread takes one step for all its rows before the next, so it
//! holds their totals, and the operands of that one step.

use super::choose;
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::memory::copy::Sent;
use crate::lower::memory::prefetch::Prefetch;
use crate::lower::values::regroups;
use crate::lower::{Lowering, Number, Point, Tuple};
use crate::pass::MOST_ROLLED;
use crate::scalar::{Binary, Unary};
use crate::tile::{Builtin, LoopSet, Monoid, Op, Sequence, SharedCopy, Statement, Value};

/// The operations of a tile's steps that are written out: few waits for shared memory, against compile time.
const MOST_UNROLLED: usize = 1024;

/// Whether a step is a sum of several terms, as the taps of a convolution are.
fn has_many_operands(part: &Sequence) -> bool {
    part.copies().map(|copy| copy.results.len()).sum::<usize>() > 4
}

impl<'a> Lowering<'a> {
    /// Runs the body of `part`, in which `hand_over` carries out the copies. Their next loads are best sent once the
    /// barrier after them has been passed.
    pub(super) fn stage(
        &mut self,
        part: &'a Sequence,
        mut hand_over: impl FnMut(&mut Self, &'a SharedCopy, Sent<'a>),
    ) -> Vec<Prefetch<'a>> {
        let mut prefetches = Vec::new();
        for (position, statement) in part.body.iter().enumerate() {
            let Statement::Copy(copy) = statement else {
                self.enter(&part.body, position);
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
        let (running, vanishes) = (
            self.start_totals(monoid, std::slice::from_ref(part), rows, masked),
            self.vanishes(monoid, part),
        );
        // A choice between totals would break their chain.
        let is_extreme = matches!(self.kernel.monoids[monoid].builtin, Some(Builtin::Min | Builtin::Max));
        let mut order = self.kernel.closure(part.items.iter().copied());
        order.retain(|&value| self.dependencies.of(value).contains(over));
        let has_many_operands = has_many_operands(part);
        let guard = part.guard.filter(|_| !self.spec.edges[over.index()].single_tile);
        self.run_loop(&part.span, guard, true, |lowering| {
            let mut prefetches = lowering.stage(part, |lowering, copy, mut sent| {
                if vanishes && lowering.dependencies.of(copy.results[0]).contains(over) {
                    for (point, tuple) in &mut sent {
                        let is_inside = lowering.is_inside(over, *point);
                        tuple.iter_mut().for_each(|field| *field = field.or_else(is_inside, field.like(0)));
                    }
                }
                lowering.hand_over(copy, &sent);
            });
            let take = |lowering: &mut Self, slots: u32, prefetches: &mut Vec<Prefetch<'a>>| {
                let mut totals = running.get();
                for slot in 0..slots {
                    // With many operands, all rows take one term before the next, or those would fill the registers.
                    for &value in order.iter().filter(|_| has_many_operands) {
                        rows.iter()
                            .for_each(|&row| _ = lowering.value(value, lowering.moved(row, over, slot)));
                    }
                    for (total, &row) in totals.iter_mut().zip(rows) {
                        let point = lowering.moved(row, over, slot);
                        order.iter().for_each(|&value| _ = lowering.value(value, point));
                        let mut item = lowering.values(&part.items, point);
                        let is_step = lowering.mask(
                            if vanishes { LoopSet::default() } else { masked.union(LoopSet::of(over)) },
                            point,
                        );
                        if is_extreme || !masked.is_empty() {
                            item = choose(is_step, &item, &identity);
                        }
                        let extended = lowering.extended(monoid, total, &item);
                        *total = if is_extreme { extended } else { choose(is_step, &extended, total) };
                    }
                    lowering.prefetch_in(over, prefetches);
                }
                running.set(&totals);
            };
            let (all, together) =
                (lowering.spread(over).values(), lowering.unrolled_steps(part, &order, rows));
            if together == all {
                return take(lowering, all, &mut prefetches);
            }
            lowering.prefetch_in(over, &mut prefetches);
            // A driver would unroll a loop whose length it can see.
            let (builder, dim) = (lowering.builder, lowering.kernel.loops[over].dim);
            builder.repeat("step", builder.constant(all / together).opaque(), |turn| {
                lowering.shifted(over, (dim, turn * together), |lowering| {
                    take(lowering, together, &mut Vec::new())
                });
            });
        });
        running.get()
    }

    /// How many of a tile's steps are written out together, each with these `values` for all of `rows`.
    fn unrolled_steps(&self, part: &Sequence, values: &[Id<Value>], rows: &[Point]) -> u32 {
        let (kernel, all) = (self.kernel, self.spread(part.span.over).values());
        let is_addressed = |&own: &Id<Value>| match kernel.values[own].op {
            Op::Result => self.in_shared.contains_key(&own),
            ref op => !matches!(op, Op::Load(_)),
        };
        let is_work = |&&own: &&Id<Value>| {
            matches!(kernel.values[own].op, Op::Binary(..) | Op::Unary(..) | Op::MulAdd(_))
        };
        let each = values.iter().filter(is_work).count().max(1) * rows.len();
        let may_roll = self.spec.may_roll
            && self.is_converged()
            && all.is_power_of_two()
            && values.iter().all(is_addressed)
            && !has_many_operands(part);
        if !may_roll || all as usize * each <= MOST_UNROLLED {
            return all;
        }
        let vector = part.copies().map(|copy| self.neighbours_read(copy, part.span.over)).fold(1, u32::max);
        (1 << (MOST_UNROLLED / 2 / each).max(1).ilog2()).max(vector).max(all / MOST_ROLLED).min(all)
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
