//! Conditions inside a product, which would keep its operands from being staged and cost a select at every step.
//!
//! A masked term of a sum is the same as a factor of zero, unless the other factor is infinite or NaN. Then the total is
//! NaN, and the thread that holds it sums it again as it was written.

use crate::arena::Id;
use crate::call::Call;
use crate::scalar::{Binary, Unary};
use crate::tile::*;

/// How far a sum is looked into.
const MOST_TERMS: u32 = 256;

impl Call {
    /// Frees loads of the conditions that vary with other loops than their elements do: those that hold at every step of
    /// a loop which the load moves with, and those without which a load that cannot fail goes unused.
    pub(super) fn loosen_guards(&mut self) {
        let (kernel, mut in_range, mut relies) =
            (&self.kernel, self.kernel.used_by(&self.kernel.body), false);
        in_range.retain(|&value| {
            let Op::Load(access @ Access { guard: Some(_), .. }) = &kernel.values[value].op else {
                return false;
            };
            let Param { role, shape, .. } = &kernel.params[access.param];
            let checked = || access.subscripts.iter().zip(shape).filter(|(own, _)| own.reports);
            let stays = !matches!(role, Role::Index { .. })
                && checked().all(|(own, &axis)| self.stays_on(own.value, axis));
            relies |= stays && checked().any(|(own, &axis)| self.needs_extents_to_stay(own.value, axis));
            stays
        });
        self.rely_on_extents(relies);
        // A load through an index varies with whatever the guard of that does.
        while self.kernel.loosen_once(&in_range) {}
    }
}

impl Kernel {
    pub(super) fn is_zero(&self, value: Id<Value>) -> bool {
        match self.values[value].op {
            Op::Literal(scalar) => scalar.bits() == 0,
            Op::Cast(inner) => self.is_zero(inner),
            _ => false,
        }
    }

    /// Whether it freed a load. Those that are `in_range` cannot fail.
    fn loosen_once(&mut self, in_range: &[Id<Value>]) -> bool {
        let (relevance, mut loosened) = (Relevance::new(self), Vec::new());
        let (direct, dependencies) = (Dependencies::direct(self), Dependencies::new(self));
        let mut ranges = Vec::new();
        walk(&self.body, &mut |statement, spans| {
            let is_outermost = spans.iter().all(|span| span.range.bounds().is_none());
            ranges.extend(
                statement
                    .blocks()
                    .iter()
                    .filter_map(|(span, _)| Some((span.over, span.range.bounds()?, is_outermost))),
            );
        });
        let holds_in = |loops: LoopSet, condition: Id<Value>| {
            ranges.iter().filter(|own| loops.contains(own.0)).any(|&(_, [start, end], is_outermost)| {
                let (last, guards) = self.unguarded_end(start, end);
                let is_filled = matches!(self.values[condition].op, Op::Binary(Binary::Lt, low, high) if low == start && self.unguarded_end(start, high).0 == last
                    && self.closure([end]).contains(&high));
                is_filled || (is_outermost && conjuncts(self, guards).contains(&condition))
            })
        };
        for value in self.used_by(&self.body) {
            let Op::Load(access @ Access { guard: Some(_), .. }) = &self.values[value].op else { continue };
            let subscripts = || access.subscripts.iter().map(|own| own.value);
            let mut kept = conjuncts(self, access.guard);
            let is_needless = |&mut own: &mut _| {
                !direct.of(own).without(direct.of_all(subscripts())).is_empty()
                    && (holds_in(dependencies.of_all(subscripts()), own)
                        || (relevance.needs(value, own)
                            && (!self.may_report(value) || in_range.contains(&value))))
            };
            if kept.extract_if(.., is_needless).count() > 0 {
                loosened.push((value, access.clone(), kept));
            }
        }
        let has_changed = !loosened.is_empty();
        for (value, access, kept) in loosened {
            let guard = kept.into_iter().fold(None, |guard, condition| self.both(guard, condition));
            self.values[value].op = Op::Load(Access { guard, ..access });
        }
        has_changed
    }

    /// Moves the masks of the sum `statement` into its factors, which lie along these two `sides`. Gives the reduction
    /// that must follow it, if one must.
    pub(super) fn unmask(
        &mut self,
        statement: &mut Statement,
        sides: [Id<Loop>; 2],
        dependencies: &Dependencies,
    ) -> Option<Statement> {
        let written = statement.clone();
        let Statement::Reduce { monoid, parts, results, .. } = statement else {
            unreachable!("a product is a reduction")
        };
        (self.monoids[*monoid].builtin == Some(Builtin::Sum)).then_some(())?;
        let mut unmasking = Unmasking { kernel: self, sides, dependencies, may_spoil: false };
        parts[0].items.iter_mut().for_each(|item| *item = unmasking.sum(*item, MOST_TERMS));
        unmasking.may_spoil.then_some(())?;

        let mut again = self.duplicate(&written);
        let wanted = std::mem::replace(results, self.results_like(written.results()));
        let mut any = self.literal(false);
        for ((&wanted, &quick), &exact) in wanted.iter().zip(results.iter()).zip(again.results()) {
            let is_spoilt = self.value(Op::Unary(Unary::IsNan, quick), crate::dtype::Dtype::Bool);
            self.values[wanted].op = Op::Select { condition: is_spoilt, then: exact, otherwise: quick };
            any = self.binary(Binary::Or, any, is_spoilt);
        }
        let Statement::Reduce { parts, .. } = &mut again else { unreachable!("it is a copy of one") };
        let Sequence { span, guard, .. } = &mut parts[0];
        *guard = self.both(*guard, any);
        let [start, end] = self.bounds_of(span);
        span.range = Range::Data { start, end, typical: Some(0) };
        Some(again)
    }
}

struct Unmasking<'k> {
    kernel: &'k mut Kernel,
    sides: [Id<Loop>; 2],
    /// Of the values that were there before.
    dependencies: &'k Dependencies,
    /// Whether a float has been left to meet a zero.
    may_spoil: bool,
}

impl Unmasking<'_> {
    fn like(&mut self, value: Id<Value>, op: Op) -> Id<Value> {
        let Value { op: old, ty, name, location } = self.kernel.values[value].clone();
        if old == op { value } else { self.kernel.values.push(Value { op, ty, name, location }) }
    }

    /// Whether `value` is a cast through which a NaN would come.
    fn is_plain_cast(&self, value: Id<Value>, inner: Id<Value>) -> bool {
        self.kernel.dtype(value).is_float() == self.kernel.dtype(inner).is_float()
    }

    fn sum(&mut self, value: Id<Value>, depth: u32) -> Id<Value> {
        let op = match self.kernel.values[value].op {
            _ if depth == 0 => return value,
            Op::Cast(inner) if self.is_plain_cast(value, inner) => Op::Cast(self.sum(inner, depth - 1)),
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) => {
                // Each side gets its share, since both may be one value.
                let (deep, shallow) = (depth - 1 - depth.min(5) / 2, depth.min(5) / 2);
                Op::Binary(op, self.sum(a, deep), self.sum(b, shallow))
            }
            Op::Select { condition, then, otherwise } => match self.kernel.values[then].op {
                Op::Binary(op @ (Binary::Add | Binary::Sub), earlier, term) if earlier == otherwise => {
                    let Some(term) = self.term(term, conjuncts(self.kernel, [condition])) else {
                        return value;
                    };
                    Op::Binary(op, self.sum(earlier, depth - 1), term)
                }
                _ => return self.term(value, Vec::new()).unwrap_or(value),
            },
            _ => return value,
        };
        self.like(value, op)
    }

    /// A product that is `value` where all the `conditions` hold, and zero elsewhere.
    fn term(&mut self, value: Id<Value>, conditions: Vec<Id<Value>>) -> Option<Id<Value>> {
        let on = |own: Id<Value>| self.sides.map(|side| self.dependencies.of(own).contains(side));
        let op = match self.kernel.values[value].op {
            Op::Cast(inner) if self.is_plain_cast(value, inner) => Op::Cast(self.term(inner, conditions)?),
            Op::Select { condition, then, otherwise } if self.kernel.is_zero(otherwise) => {
                return self.term(then, [conditions, conjuncts(self.kernel, [condition])].concat());
            }
            Op::Binary(Binary::Mul, a, b) => {
                let fits = |factor, condition| on(condition) == [false; 2] || on(condition) == on(factor);
                let is_apart =
                    matches!([on(a), on(b)], [[true, false], [false, true]] | [[false, true], [true, false]]);
                conditions
                    .iter()
                    .all(|&own| on(own) == [false; 2] || (is_apart && on(own) != [true; 2]))
                    .then_some(())?;
                let masks = [a, b].map(|factor| {
                    Vec::from_iter(conditions.iter().copied().filter(|&own| fits(factor, own)))
                });
                self.may_spoil |= self.kernel.dtype(value).is_float() && masks[0] != masks[1];
                Op::Binary(Binary::Mul, self.zeroed(a, &masks[0]), self.zeroed(b, &masks[1]))
            }
            _ => return None,
        };
        Some(self.like(value, op))
    }

    /// `value` where all the `conditions` hold, and zero elsewhere.
    fn zeroed(&mut self, value: Id<Value>, conditions: &[Id<Value>]) -> Id<Value> {
        let (op, ty) = (self.kernel.values[value].op.clone(), self.kernel.values[value].ty);
        let known = match &op {
            &Op::Cast(inner) => {
                let inner = self.zeroed(inner, conditions);
                return self.like(value, Op::Cast(inner));
            }
            Op::Load(access) if !matches!(self.kernel.params[access.param].role, Role::Index { .. }) => {
                conjuncts(self.kernel, access.guard)
            }
            _ => Vec::new(),
        };
        let missing = conditions.iter().filter(|own| !known.contains(own));
        let Some(mask) = missing.fold(None, |mask, &condition| self.kernel.both(mask, condition)) else {
            return value;
        };
        let op = match op {
            Op::Load(access) if !self.kernel.may_report(value) => {
                Op::Load(Access { guard: self.kernel.both(access.guard, mask), ..access })
            }
            _ => Op::Select {
                condition: mask,
                then: value,
                otherwise: self.kernel.value(Op::Literal(0.into()), ty),
            },
        };
        self.like(value, op)
    }
}
