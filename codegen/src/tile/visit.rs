//! What refers to what: operands and nested statements.

use smallvec::{SmallVec, smallvec};

use super::*;

type Values = SmallVec<[Id<Value>; 4]>;

/// Room for the closure of a usual statement.
const SOME_VALUES: usize = 64;

/// Is shown each place that names a value, and may change it.
type Editor<'a> = dyn FnMut(&mut Id<Value>) + 'a;

impl Access {
    /// The subscripts and the guard.
    pub fn operands(&self) -> impl Iterator<Item = Id<Value>> {
        self.subscripts.iter().map(|subscript| subscript.value).chain(self.guard)
    }

    fn edit_operands(&mut self, visit: &mut Editor<'_>) {
        self.subscripts
            .iter_mut()
            .map(|subscript| &mut subscript.value)
            .chain(&mut self.guard)
            .for_each(visit);
    }
}

impl Op {
    /// The values that this one is computed from.
    #[inline]
    pub fn operands(&self) -> Values {
        match *self {
            Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::SegmentOf { item: a, .. } => {
                Values::from_buf_and_len([a; 4], 1)
            }
            Op::Binary(_, a, b) => Values::from_buf_and_len([a, b, b, b], 2),
            Op::MulAdd([a, b, c]) | Op::Select { condition: a, then: b, otherwise: c } => {
                Values::from_buf_and_len([a, b, c, c], 3)
            }
            Op::Load(ref access) => access.operands().collect(),
            Op::Position { subscript, guard, .. } => [subscript].into_iter().chain(guard).collect(),
            _ => Values::new(),
        }
    }

    /// Visits [`Self::operands`] to change them.
    pub fn edit_operands(&mut self, visit: &mut Editor<'_>) {
        match self {
            Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::SegmentOf { item: a, .. } => visit(a),
            Op::Binary(_, a, b) => [a, b].into_iter().for_each(visit),
            Op::MulAdd(operands) => operands.iter_mut().for_each(visit),
            Op::Select { condition, then, otherwise } => {
                [condition, then, otherwise].into_iter().for_each(visit)
            }
            Op::Load(access) => access.edit_operands(visit),
            Op::Position { subscript, guard, .. } => [subscript].into_iter().chain(guard).for_each(visit),
            _ => {}
        }
    }
}

impl Range {
    /// The first step and the one after the last, where they come from data.
    pub fn bounds(&self) -> Option<[Id<Value>; 2]> {
        match *self {
            Range::Segment { start, end, .. }
            | Range::Data { start, end, .. }
            | Range::Between { start, end, .. } => Some([start, end]),
            Range::Whole | Range::Chunk { .. } => None,
        }
    }

    pub(crate) fn edit_bounds(&mut self, visit: &mut Editor<'_>) {
        if let Range::Segment { start, end, .. }
        | Range::Data { start, end, .. }
        | Range::Between { start, end, .. } = self
        {
            [start, end].into_iter().for_each(visit);
        }
    }
}

impl Statement {
    /// The loops that this statement runs, each with a block that runs inside it.
    pub fn blocks(&self) -> SmallVec<[(&Span, &[Statement]); 2]> {
        match self {
            Self::For { span, body } => smallvec![(span, &body[..])],
            Self::Reduce { parts, .. } => parts.iter().map(|part| (&part.span, &part.body[..])).collect(),
            Self::Scan(Scan { sequence, body, .. }) => {
                smallvec![(&sequence.span, &sequence.body[..]), (&sequence.span, &body[..])]
            }
            Self::Iterate(Iteration { span, legs, .. }) => {
                legs.iter().map(|leg| (span, &leg.body[..])).collect()
            }
            Self::Tally(Tally { span, rows, body, .. }) => smallvec![(span, &[][..]), (rows, &body[..])],
            _ => SmallVec::new(),
        }
    }

    /// The blocks that hold statements, to change them.
    pub fn blocks_mut(&mut self) -> SmallVec<[&mut Vec<Statement>; 2]> {
        match self {
            Self::For { body, .. } | Self::Tally(Tally { body, .. }) => smallvec![body],
            Self::Reduce { parts, .. } => parts.iter_mut().map(|part| &mut part.body).collect(),
            Self::Scan(Scan { sequence, body, .. }) => smallvec![&mut sequence.body, body],
            Self::Iterate(Iteration { legs, .. }) => legs.iter_mut().map(|leg| &mut leg.body).collect(),
            _ => SmallVec::new(),
        }
    }

    /// The values that this statement uses itself, leaving out its blocks.
    pub fn operands(&self) -> Values {
        let mut values: Values =
            self.blocks().iter().filter_map(|(span, _)| span.range.bounds()).flatten().collect();
        values.extend(self.written().iter().flat_map(Access::operands));
        match self {
            Self::Reduce { parts, .. } => {
                values.extend(parts.iter().flat_map(|part| part.items.iter().chain(&part.guard).copied()))
            }
            Self::Scan(scan) => values.extend(scan.start.iter().chain(&scan.sequence.items).copied()),
            Self::Iterate(Iteration { initial, legs, .. }) => values.extend(
                initial.iter().chain(legs.iter().flat_map(|leg| leg.ends.iter().chain(&leg.state))).copied(),
            ),
            Self::Store { value, .. } => values.push(*value),
            Self::Merge(Merge { items, .. }) | Self::Copy(SharedCopy { values: items, .. }) => {
                values.extend_from_slice(items)
            }
            Self::Tally(tally) => values.extend([tally.key].into_iter().chain(tally.items.iter().copied())),
            Self::Radix(pass) => values.extend(pass.made),
            Self::For { .. } | Self::Group | Self::Sort(_) => {}
        }
        values
    }

    /// Visits [`Self::operands`] and [`Self::results`] to change them.
    pub(crate) fn edit_values(&mut self, visit: &mut Editor<'_>) {
        match self {
            Self::For { span, .. } => span.range.edit_bounds(visit),
            Self::Reduce { parts, results, .. } => {
                parts.iter_mut().for_each(|part| part.span.range.edit_bounds(visit));
                parts
                    .iter_mut()
                    .flat_map(|part| part.items.iter_mut().chain(&mut part.guard))
                    .chain(results)
                    .for_each(visit);
            }
            Self::Scan(Scan { sequence, start, results, .. }) => {
                sequence.span.range.edit_bounds(visit);
                [&mut sequence.items, start, results].into_iter().flatten().for_each(visit);
            }
            Self::Iterate(Iteration { span, state, initial, legs, results, .. }) => {
                span.range.edit_bounds(visit);
                let of_legs = legs.iter_mut().flat_map(|leg| leg.ends.iter_mut().chain(&mut leg.state));
                [state, initial, results].into_iter().flatten().chain(of_legs).for_each(visit);
            }
            Self::Store { access, value, .. } => {
                access.edit_operands(visit);
                visit(value);
            }
            Self::Merge(Merge { targets, items, .. }) => {
                targets.iter_mut().for_each(|target| target.edit_operands(visit));
                items.iter_mut().for_each(visit);
            }
            Self::Copy(SharedCopy { values, results, .. }) => {
                values.iter_mut().chain(results).for_each(visit)
            }
            Self::Tally(Tally { span, key, items, results, .. }) => {
                span.range.edit_bounds(visit);
                [key].into_iter().chain(items).chain(results).for_each(visit);
            }
            Self::Radix(pass) => pass.made.iter_mut().for_each(visit),
            Self::Group | Self::Sort(_) => {}
        }
    }

    /// The values that this statement defines.
    pub fn results(&self) -> &[Id<Value>] {
        match self {
            Self::Reduce { results, .. }
            | Self::Scan(Scan { results, .. })
            | Self::Iterate(Iteration { results, .. })
            | Self::Tally(Tally { results, .. })
            | Self::Copy(SharedCopy { results, .. }) => results,
            _ => &[],
        }
    }

    /// The elements that this statement writes itself.
    pub fn written(&self) -> &[Access] {
        match self {
            Self::Store { access, .. } => std::slice::from_ref(access),
            Self::Merge(merge) => &merge.targets,
            _ => &[],
        }
    }
}

/// Visits every statement in program order, outer ones first, with the spans that enclose it.
pub fn walk<'a>(body: &'a [Statement], visit: &mut impl FnMut(&'a Statement, &[&'a Span])) {
    fn descend<'a>(
        body: &'a [Statement],
        spans: &mut Vec<&'a Span>,
        visit: &mut impl FnMut(&'a Statement, &[&'a Span]),
    ) {
        for statement in body {
            visit(statement, spans);
            for (span, block) in statement.blocks() {
                spans.push(span);
                descend(block, spans, visit);
                spans.pop();
            }
        }
    }
    descend(body, &mut Vec::new(), visit);
}

/// Visits every statement to change it, outer ones first.
pub fn edit(body: &mut [Statement], visit: &mut impl FnMut(&mut Statement)) {
    for statement in body {
        visit(statement);
        statement.blocks_mut().into_iter().for_each(|block| edit(block, visit));
    }
}

/// Visits the span of every loop to change it.
pub fn edit_spans(body: &mut [Statement], visit: &mut impl FnMut(&mut Span)) {
    edit(body, &mut |statement| match statement {
        Statement::For { span, .. } | Statement::Iterate(Iteration { span, .. }) => visit(span),
        Statement::Reduce { parts, .. } => parts.iter_mut().for_each(|part| visit(&mut part.span)),
        Statement::Scan(scan) => visit(&mut scan.sequence.span),
        _ => {}
    });
}

impl Kernel {
    /// `roots` and all they are computed from, operands first. Results of statements are not looked behind.
    pub fn closure(&self, roots: impl IntoIterator<Item = Id<Value>>) -> Vec<Id<Value>> {
        let mut order = Vec::with_capacity(SOME_VALUES);
        self.visit_unseen(roots, &mut vec![false; self.values.len()], |value| order.push(value));
        order
    }

    /// Visits that closure without what has been `seen`, which it adds to.
    pub(crate) fn visit_unseen(
        &self,
        roots: impl IntoIterator<Item = Id<Value>>,
        seen: &mut [bool],
        mut visit: impl FnMut(Id<Value>),
    ) {
        // A stack of our own, because unrolled loops make long chains.
        let mut stack = SmallVec::<[_; SOME_VALUES]>::new();
        for root in roots {
            stack.push((root, false));
            while let Some((value, expanded)) = stack.pop() {
                if expanded {
                    visit(value);
                } else if !std::mem::replace(&mut seen[value.index()], true) {
                    stack.push((value, true));
                    for &operand in
                        self.values[value].op.operands().iter().rev().filter(|own| !seen[own.index()])
                    {
                        stack.push((operand, false));
                    }
                }
            }
        }
    }

    /// Where `statement` is in the source.
    pub(crate) fn location(&self, statement: &Statement) -> Location {
        match statement {
            Statement::Store { location, .. }
            | Statement::Merge(Merge { location, .. })
            | Statement::Copy(SharedCopy { location, .. }) => *location,
            _ => {
                statement.blocks().first().map(|(span, _)| self.loops[span.over].location).unwrap_or_default()
            }
        }
    }

    /// Whether applying `monoid` can be an index error, so that it must be given nothing but its own values.
    pub fn monoid_reports(&self, monoid: Id<Monoid>) -> bool {
        let combined = self.closure(self.monoids[monoid].combined.iter().copied());
        combined.into_iter().any(|value| matches!(self.values[value].op, Op::Position { .. }))
    }

    /// Visits every value that a loop, an axis, a monoid or a statement names, to change it.
    pub fn edit_roots(&mut self, visit: &mut Editor<'_>) {
        for over in self.loops.ids() {
            visit(&mut self.loops[over].coordinate);
        }
        for axis in self.axes.ids() {
            self.axes[axis].computed.iter_mut().for_each(&mut *visit);
        }
        for monoid in self.monoids.ids() {
            let Monoid { identity, left, right, combined, .. } = &mut self.monoids[monoid];
            [identity, left, right, combined].into_iter().flatten().for_each(&mut *visit);
        }
        edit(&mut self.body, &mut |statement| statement.edit_values(visit));
    }

    /// Those values and all they are computed from: in their own order, except that operands come first.
    pub fn used(&mut self) -> Vec<Id<Value>> {
        let mut roots = Vec::new();
        self.edit_roots(&mut |root| roots.push(*root));
        let mut used = self.closure(roots);
        used.sort_unstable();
        self.closure(used)
    }

    /// Every value that `body` needs, operands first.
    pub fn used_by(&self, body: &[Statement]) -> Vec<Id<Value>> {
        let mut roots = Vec::new();
        walk(body, &mut |statement, _| roots.extend(statement.operands()));
        self.closure(roots)
    }
}

/// The leading `For`s that have nothing beside them and whose range does not come from data, and what they enclose.
pub fn nest(mut body: &[Statement]) -> (Vec<Id<Loop>>, &[Statement]) {
    let mut loops = Vec::new();
    while let [Statement::For { span, body: inner }] = body
        && *span == Span::whole(span.over)
    {
        loops.push(span.over);
        body = inner;
    }
    (loops, body)
}
