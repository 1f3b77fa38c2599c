//! Which conditions follow from others.

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Unary};
use crate::tile::*;

/// The conditions that all hold if `roots` do, down to those that are no conjunction.
pub fn conjuncts(kernel: &Kernel, roots: impl IntoIterator<Item = Id<Value>>) -> Vec<Id<Value>> {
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

    /// The most steps of `start..end`, if it is made as `chunks` makes its ranges.
    pub fn chunk_length(&self, start: Id<Value>, end: Id<Value>) -> Option<u64> {
        let Op::Binary(Binary::Add, own, length) = self.values[end].op else { return None };
        let Op::Binary(Binary::Min, most, _) = self.values[length].op else { return None };
        let Op::Literal(most) = self.values[most].op else { return None };
        (own == start || own == self.chunk_base(start)).then(|| most.bits())
    }

    /// Where a chunk that begins at `start` would if it were whole. The first of `aligned_chunks` may begin later.
    pub(crate) fn chunk_base(&self, start: Id<Value>) -> Id<Value> {
        match self.values[start].op {
            Op::Binary(Binary::Max, base, _)
                if matches!(self.values[base].op, Op::Binary(Binary::Mul, ..)) =>
            {
                base
            }
            _ => start,
        }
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

/// The most conditions that are kept for one value.
const MOST_CONDITIONS: usize = 8;

/// For each value in use, conditions that hold wherever it matters. The kernel has only loops, reductions and stores.
pub struct Relevance<'k> {
    kernel: &'k Kernel,
    conditions: Vec<Option<Vec<Id<Value>>>>,
    /// By condition: its opposite, if the kernel has that.
    opposites: FxHashMap<Id<Value>, Id<Value>>,
}

impl<'k> Relevance<'k> {
    /// Analyses `kernel`.
    pub fn new(kernel: &'k Kernel) -> Self {
        let opposites = kernel.values.iter().filter_map(|(id, value)| match value.op {
            Op::Unary(Unary::Not, condition) => Some((condition, id)),
            _ => None,
        });
        let mut relevance =
            Self { kernel, conditions: vec![None; kernel.values.len()], opposites: opposites.collect() };
        relevance.block(&kernel.body);
        relevance
    }

    /// Whether `value` matters only where `condition` holds.
    pub fn needs(&self, value: Id<Value>, condition: Id<Value>) -> bool {
        self.conditions[value.index()].as_ref().is_some_and(|all| all.contains(&condition))
    }

    fn with(&self, known: &[Id<Value>], guard: Option<Id<Value>>) -> Vec<Id<Value>> {
        conjuncts(self.kernel, guard).into_iter().chain(known.iter().copied()).take(MOST_CONDITIONS).collect()
    }

    fn used(&mut self, values: impl IntoIterator<Item = Id<Value>>, when: &[Id<Value>]) {
        let mut pending = Vec::from_iter(values.into_iter().map(|value| (value, when.to_vec())));
        while let Some((value, mut when)) = pending.pop() {
            if let Some(known) = &self.conditions[value.index()] {
                when.retain(|own| known.contains(own));
                if known.iter().all(|own| when.contains(own)) {
                    continue;
                }
            }
            match self.kernel.values[value].op {
                Op::Select { condition, then, otherwise } => pending.extend([
                    (then, self.with(&when, Some(condition))),
                    (condition, when.clone()),
                    (otherwise, self.with(&when, self.opposites.get(&condition).copied())),
                ]),
                Op::Binary(Binary::And, a, b) if self.kernel.dtype(value) == Dtype::Bool => {
                    pending.extend([(b, self.with(&when, Some(a))), (a, when.clone())])
                }
                ref op => {
                    let when = if self.kernel.may_report(value) { &[][..] } else { &when };
                    pending.extend(op.operands().into_iter().map(|operand| (operand, when.to_vec())));
                }
            }
            self.conditions[value.index()] = Some(when);
        }
    }

    fn block(&mut self, body: &[Statement]) {
        for statement in body.iter().rev() {
            match statement {
                Statement::Store { access, value, .. } => {
                    self.used([*value], &self.with(&[], access.guard));
                    self.used(access.operands(), &[]);
                }
                Statement::Reduce { monoid, parts, results, .. } => {
                    let wanted = results.iter().filter_map(|own| self.conditions[own.index()].clone());
                    let when =
                        wanted.reduce(|all, own| all.into_iter().filter(|one| own.contains(one)).collect());
                    let when = when.filter(|_| !self.kernel.monoid_reports(*monoid)).unwrap_or_default();
                    for part in parts {
                        self.used(part.items.iter().copied(), &self.with(&when, part.guard));
                        self.used(part.guard, &[]);
                    }
                }
                _ => {}
            }
            for (span, block) in statement.blocks() {
                self.used(span.range.bounds().into_iter().flatten(), &[]);
                self.block(block);
            }
        }
    }
}

impl Kernel {
    /// Whether `value` is a load or a position that can be an index error.
    pub(crate) fn may_report(&self, value: Id<Value>) -> bool {
        match &self.values[value].op {
            Op::Load(access) => {
                matches!(self.params[access.param].role, Role::Index { .. })
                    || access.subscripts.iter().any(|own| own.reports)
            }
            op => matches!(op, Op::Position { .. }),
        }
    }
}
