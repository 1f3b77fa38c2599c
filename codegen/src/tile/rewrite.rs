//! The small edits that passes are derived with. Values float, so giving one a new op changes it for all its users.

use rustc_hash::FxHashMap;

use super::*;

/// `body` inside a `For` over each of `loops`, the first outermost.
pub fn nested(loops: &[Id<Loop>], body: Vec<Statement>) -> Vec<Statement> {
    loops.iter().rev().fold(body, |body, &over| vec![Statement::For { span: Span::whole(over), body }])
}

/// The block inside the [`nest`](crate::tile::nest).
pub fn innermost(body: &mut Vec<Statement>) -> &mut Vec<Statement> {
    if !matches!(&body[..], [Statement::For { span, .. }] if span.range == Range::Whole) {
        return body;
    }
    let Statement::For { body, .. } = &mut body[0] else { unreachable!("it was matched above") };
    innermost(body)
}

pub fn store(access: Access, value: Id<Value>) -> Statement {
    Statement::Store { access, value, location: Location::default(), schedule: None }
}

/// An inclusive sum of the u32 `count` along `over`.
pub fn running_count(
    kernel: &mut Kernel,
    over: Id<Loop>,
    count: Id<Value>,
    body: impl FnOnce(&mut Kernel, Id<Value>) -> Vec<Statement>,
) -> Statement {
    let monoid = kernel.builtin_monoid(Builtin::Sum, Dtype::U32.into());
    let sum = kernel.value(Op::Result, Dtype::U32);
    let sequence = Sequence::new(Span::whole(over), Vec::new(), vec![count]);
    let start = kernel.monoids[monoid].identity.clone();
    Statement::Scan(Scan {
        monoid,
        sequence,
        exclusive: false,
        start,
        results: vec![sum],
        body: body(kernel, sum),
        schedule: None,
        links: None,
    })
}

impl Kernel {
    pub(crate) fn coordinates(&self, loops: &[Id<Loop>]) -> Vec<Id<Value>> {
        loops.iter().map(|&over| self.loops[over].coordinate).collect()
    }

    pub(crate) fn axes_of(&self, loops: &[Id<Loop>]) -> Vec<Id<Axis>> {
        loops.iter().map(|&over| self.loops[over].axis).collect()
    }

    /// `value op constant`, on u32.
    pub(crate) fn with(&mut self, value: Id<Value>, op: Binary, constant: u32) -> Id<Value> {
        let constant = self.literal(constant);
        self.binary(op, value, constant)
    }

    pub(crate) fn extent_of(&mut self, axis: Id<Axis>) -> Id<Value> {
        self.value(Op::Extent(axis), Dtype::U32)
    }

    /// The positions on `axes` of a row-major `index`. An index past the end is out of range on the first.
    pub(crate) fn unflatten(&mut self, axes: &[Id<Axis>], mut index: Id<Value>) -> Vec<Id<Value>> {
        let mut positions = vec![index; axes.len()];
        for (position, &axis) in axes.iter().enumerate().skip(1).rev() {
            let extent = self.extent_of(axis);
            positions[position] = self.binary(Binary::Rem, index, extent);
            index = self.binary(Binary::Div, index, extent);
            positions[0] = index;
        }
        positions
    }

    /// Makes the coordinates of `loops` those of their row-major step number `step`.
    pub(crate) fn substitute_steps(&mut self, loops: &[Id<Loop>], step: Id<Value>) {
        for (&over, mut position) in loops.iter().zip(self.unflatten(&self.axes_of(loops), step)) {
            let Loop { axis, coordinate, reversed, .. } = self.loops[over];
            if reversed {
                let extent = self.extent_of(axis);
                let last = self.with(extent, Binary::Sub, 1);
                position = self.binary(Binary::Sub, last, position);
            }
            self.values[coordinate].op = Op::Cast(position);
        }
    }

    /// The first step of `span`, and the one after its last.
    pub(crate) fn bounds_of(&mut self, span: &Span) -> [Id<Value>; 2] {
        let axis = self.loops[span.over].axis;
        self.build(|build| match span.range {
            Range::Chunk { chunk, length } => {
                let start = build.coordinate(chunk) * build.extent(length);
                [start.id, (start + build.extent(length).min(build.extent(axis) - start)).id]
            }
            range => range.bounds().unwrap_or_else(|| [build.value(0).id, build.extent(axis).id]),
        })
    }

    /// Puts `statements` in the place of the one that walks `over`.
    pub(crate) fn replace_loop(&mut self, over: Id<Loop>, mut statements: Vec<Statement>) {
        fn inside(body: &mut Vec<Statement>, over: Id<Loop>, statements: &mut Vec<Statement>) {
            match body.iter().position(|own| own.blocks().first().is_some_and(|(span, _)| span.over == over))
            {
                Some(at) => _ = body.splice(at..=at, std::mem::take(statements)),
                None => body
                    .iter_mut()
                    .flat_map(Statement::blocks_mut)
                    .for_each(|block| inside(block, over, statements)),
            }
        }
        inside(&mut self.body, over, &mut statements);
    }

    /// New [`Op::Result`]s with the types and names of `values`.
    pub(crate) fn results_like(&mut self, values: &[Id<Value>]) -> Vec<Id<Value>> {
        values
            .iter()
            .map(|&value| self.values.push(Value { op: Op::Result, ..self.values[value].clone() }))
            .collect()
    }

    /// A reduction of `items` over `span`, and its results.
    pub(crate) fn reduction(
        &mut self,
        monoid: Id<Monoid>,
        sequence: Sequence,
    ) -> (Statement, Vec<Id<Value>>) {
        let results = self.results_like(&sequence.items);
        (
            Statement::Reduce { monoid, parts: vec![sequence], results: results.clone(), schedule: None },
            results,
        )
    }

    /// The monoid's operation on two tuples, as ordinary values. It reports no index unless `happens`.
    pub(crate) fn combine(
        &mut self,
        monoid: Id<Monoid>,
        earlier: &[Id<Value>],
        later: &[Id<Value>],
        happens: Id<Value>,
    ) -> Vec<Id<Value>> {
        let Monoid { left, right, combined, .. } = self.monoids[monoid].clone();
        let mut copies: FxHashMap<_, _> =
            left.into_iter().chain(right).zip(earlier.iter().chain(later).copied()).collect();
        for value in self.closure(combined.iter().copied()) {
            let mut copy = self.values[value].clone();
            if copy.op.operands().is_empty() {
                copies.entry(value).or_insert(value);
                continue;
            }
            copy.op.edit_operands(&mut |operand| *operand = copies[operand]);
            if let Op::Position { guard, .. } = &mut copy.op {
                *guard = self.both(*guard, happens);
            }
            copies.insert(value, self.values.push(copy));
        }
        combined.iter().map(|value| copies[value]).collect()
    }

    /// Has `value` happen only where `condition` holds, if it is a load or a position.
    pub(crate) fn guard_by(&mut self, value: Id<Value>, condition: Id<Value>) {
        let mut op = self.values[value].op.clone();
        if let Op::Load(Access { guard, .. }) | Op::Position { guard, .. } = &mut op {
            *guard = self.both(*guard, condition);
        }
        self.values[value].op = op;
    }

    /// Keeps `values` from reporting an index where `condition` is false, except those that it is made of.
    fn guard_reports(&mut self, values: Vec<Id<Value>>, condition: Id<Value>) {
        let needed = self.closure([condition]);
        for value in values {
            if self.may_report(value) && !needed.contains(&value) {
                self.guard_by(value, condition);
            }
        }
    }

    /// Whether the coordinate of `over` lies in `start..end`.
    pub(crate) fn is_between(&mut self, over: Id<Loop>, [start, end]: [Id<Value>; 2]) -> Id<Value> {
        self.build(|build| {
            (build.value(start).le(build.coordinate(over)) & build.coordinate(over).lt(end)).id
        })
    }

    /// Keeps `body` from writing, from reporting an index and from turning for as long as its data says, where `condition` is false.
    pub(crate) fn restrict(&mut self, body: &mut [Statement], condition: Id<Value>) {
        self.guard_reports(self.used_by(body), condition);
        edit(body, &mut |statement| match statement {
            Statement::Store { access, .. } => access.guard = self.both(access.guard, condition),
            Statement::Merge(merge) => {
                let guard = self.both(merge.targets[0].guard, condition);
                merge.targets.iter_mut().for_each(|target| target.guard = guard);
            }
            Statement::Iterate(Iteration { span, state, legs, .. }) if span.range == Range::Whole => {
                let ends = Some(self.value(Op::Unary(Unary::Not, condition), Dtype::Bool));
                legs.insert(0, Leg { body: Vec::new(), ends, state: state.clone() });
            }
            _ => {}
        });
        edit_spans(body, &mut |span| {
            if let Range::Data { start, end, .. } = &mut span.range {
                *end = self.select(condition, *end, *start);
            }
        });
    }

    /// Restricts a `body` that already runs only where `outer` holds, and gives both conditions as one. What `condition`
    /// loads counts only where `outer` holds.
    pub(crate) fn restrict_within(
        &mut self,
        body: &mut [Statement],
        outer: Option<Id<Value>>,
        condition: Id<Value>,
    ) -> Option<Id<Value>> {
        if let Some(outer) = outer {
            self.guard_reports(self.closure([condition]), outer);
        }
        let both = self.both(outer, condition)?;
        self.restrict(body, both);
        Some(both)
    }
}
