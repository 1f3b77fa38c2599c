//! Which conditions follow from others.

use crate::arena::Id;
use crate::scalar::{Binary, Unary};
use crate::tile::*;

/// The conditions that all hold if `roots` do, down to those that are no conjunction.
pub(super) fn conjuncts(kernel: &Kernel, roots: impl IntoIterator<Item = Id<Value>>) -> Vec<Id<Value>> {
    let (mut pending, mut seen, mut found) = (Vec::from_iter(roots), Vec::new(), Vec::new());
    while let Some(value) = pending.pop() {
        match kernel.values[value].op {
            _ if seen.contains(&value) => continue,
            Op::Binary(Binary::And, a, b) => pending.extend([a, b]),
            // `!!flag`, as `if !flag { continue; }` leaves it.
            Op::Unary(Unary::Not, a) if let Op::Unary(Unary::Not, b) = kernel.values[a].op => pending.push(b),
            _ => found.push(value),
        }
        seen.push(value);
    }
    found
}

/// What holds at every step of a range from data.
#[derive(Default)]
pub struct InRange {
    conditions: Vec<Id<Value>>,
    /// The axes that its coordinate subscripts at every step, each with a tensor that has it.
    pub axes: Vec<(Id<Param>, Id<Axis>)>,
}

impl InRange {
    /// For the loop of `statement`, if that is over a range from data and takes all its steps.
    pub fn of(
        kernel: &Kernel,
        dependencies: &Dependencies,
        statement: &Statement,
    ) -> Option<(Id<Loop>, Self)> {
        let blocks = statement.blocks();
        let &(&Span { over, range: Range::Data { start, end, .. } }, _) = blocks.first()? else {
            return None;
        };
        let is_plain =
            !matches!(statement, Statement::Iterate(_)) && blocks.iter().all(|own| own.0 == blocks[0].0);
        let mut known = is_plain.then(Self::default)?;
        for condition in kernel.unguarded_end(start, end).1 {
            known
                .conditions
                .extend(conjuncts(kernel, [condition].into_iter().chain(guard_of_check(kernel, condition))));
        }

        let direct = || blocks.iter().flat_map(|(_, block)| *block).filter(|own| own.blocks().is_empty());
        let used =
            kernel.closure(statement.operands().into_iter().chain(direct().flat_map(Statement::operands)));
        let loads = used
            .iter()
            .filter_map(|&own| if let Op::Load(load) = &kernel.values[own].op { Some(load) } else { None });
        // Any other loop may have no step.
        let sure =
            dependencies.of(kernel.loops[over].coordinate).union(nest(&kernel.body).0.into_iter().collect());
        for access in loads.chain(direct().flat_map(Statement::written)) {
            if known.implies(kernel, access.guard)
                && dependencies.of_all(access.operands()).without(sure).is_empty()
            {
                let subscripts = access.subscripts.iter().zip(&kernel.params[access.param].shape);
                for (_, &axis) in subscripts
                    .filter(|(own, _)| own.reports && kernel.cast_coordinate(own.value) == Some(over))
                {
                    known
                        .axes
                        .extend(known.axes.iter().all(|own| own.1 != axis).then_some((access.param, axis)));
                }
            }
        }
        Some((over, known))
    }

    /// Whether `guard` holds.
    pub fn implies(&self, kernel: &Kernel, guard: Option<Id<Value>>) -> bool {
        conjuncts(kernel, guard).iter().all(|own| self.conditions.contains(own))
    }
}

/// If `condition` says that an [`Op::Position`] was found, its guard.
fn guard_of_check(kernel: &Kernel, condition: Id<Value>) -> Option<Id<Value>> {
    let Op::Binary(Binary::Ne, position, none) = kernel.values[condition].op else { return None };
    let Op::Position { guard, .. } = kernel.values[position].op else { return None };
    guard.filter(|_| kernel.values[none].op == Op::Literal(NO_INDEX.into()))
}

impl Kernel {
    /// Where `start..end` ends if it has any step, and the conditions without which it has none.
    pub(crate) fn unguarded_end(&self, start: Id<Value>, mut end: Id<Value>) -> (Id<Value>, Vec<Id<Value>>) {
        let mut conditions = Vec::new();
        while let Op::Select { condition, then, otherwise } = self.values[end].op
            && otherwise == start
        {
            conditions.push(condition);
            end = then;
        }
        (end, conditions)
    }

    /// The loop whose coordinate `value` is, as an ordinary u32.
    pub(crate) fn cast_coordinate(&self, value: Id<Value>) -> Option<Id<Loop>> {
        match self.values[value].op {
            Op::Cast(inner) if self.values[value].ty == self.values[inner].ty => self.cast_coordinate(inner),
            Op::Coordinate(over) => Some(over),
            _ => None,
        }
    }
}
