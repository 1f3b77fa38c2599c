//! What refers to what: operands and nested statements.

use smallvec::{SmallVec, smallvec};

use super::*;

type Values = SmallVec<[Id<Value>; 4]>;

impl Access {
    /// The subscripts and the guard.
    pub fn operands(&self) -> impl Iterator<Item = Id<Value>> {
        self.subscripts.iter().map(|subscript| subscript.value).chain(self.guard)
    }
}

impl Op {
    /// The values that this one is computed from.
    pub fn operands(&self) -> Values {
        match *self {
            Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::SegmentOf { item: a, .. } => smallvec![a],
            Op::Binary(_, a, b) => smallvec![a, b],
            Op::MulAdd(operands) => SmallVec::from_slice(&operands),
            Op::Select { condition, then, otherwise } => smallvec![condition, then, otherwise],
            Op::Load(ref access) => access.operands().collect(),
            Op::Position { subscript, guard, .. } => [subscript].into_iter().chain(guard).collect(),
            _ => Values::new(),
        }
    }
}

impl Range {
    /// The first step and the one after the last, where they come from data.
    pub fn bounds(&self) -> Option<[Id<Value>; 2]> {
        match *self {
            Range::Segment { start, end, .. } | Range::Between { start, end, .. } => Some([start, end]),
            Range::Whole | Range::Chunk { .. } => None,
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
                values.extend(parts.iter().flat_map(|part| part.items.iter().copied()))
            }
            Self::Scan(scan) => values.extend(scan.start.iter().chain(&scan.sequence.items).copied()),
            Self::Store { value, .. } => values.push(*value),
            Self::Merge(Merge { items, .. }) | Self::Restage(Restage { values: items, .. }) => {
                values.extend_from_slice(items)
            }
            Self::For { .. } | Self::Group => {}
        }
        values
    }

    /// The values that this statement defines.
    pub fn results(&self) -> &[Id<Value>] {
        match self {
            Self::Reduce { results, .. }
            | Self::Scan(Scan { results, .. })
            | Self::Restage(Restage { results, .. }) => results,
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
        match statement {
            Statement::For { body, .. } => edit(body, visit),
            Statement::Reduce { parts, .. } => parts.iter_mut().for_each(|part| edit(&mut part.body, visit)),
            Statement::Scan(scan) => {
                [&mut scan.sequence.body, &mut scan.body].into_iter().for_each(|body| edit(body, visit))
            }
            _ => {}
        }
    }
}

impl Kernel {
    /// `roots` and all they are computed from, operands first. Results of statements are not looked behind.
    pub fn closure(&self, roots: impl IntoIterator<Item = Id<Value>>) -> Vec<Id<Value>> {
        let mut seen = vec![false; self.values.len()];
        let mut order = Vec::new();
        // A stack of our own, because unrolled loops make long chains.
        let mut stack: Vec<_> = roots.into_iter().map(|root| (root, false)).collect();
        stack.reverse();
        while let Some((value, expanded)) = stack.pop() {
            if expanded {
                order.push(value);
            } else if !std::mem::replace(&mut seen[value.index()], true) {
                stack.push((value, true));
                stack.extend(
                    self.values[value].op.operands().into_iter().rev().map(|operand| (operand, false)),
                );
            }
        }
        order
    }

    /// Whether applying `monoid` can be an index error, so that it must be given nothing but its own values.
    pub fn monoid_reports(&self, monoid: Id<Monoid>) -> bool {
        let combined = self.closure(self.monoids[monoid].combined.iter().copied());
        combined.into_iter().any(|value| matches!(self.values[value].op, Op::Position { .. }))
    }

    /// Every value that `body` needs, operands first.
    pub fn used_by(&self, body: &[Statement]) -> Vec<Id<Value>> {
        let mut roots = Vec::new();
        walk(body, &mut |statement, _| roots.extend(statement.operands()));
        self.closure(roots)
    }
}

/// The leading `For`s that have nothing beside them and whose range does not come from data, and what they enclose.
pub fn nest(mut body: &[Statement], most: usize) -> (Vec<Id<Loop>>, &[Statement]) {
    let mut loops = Vec::new();
    while let [Statement::For { span, body: inner }] = body
        && *span == Span::whole(span.over)
        && loops.len() < most
    {
        loops.push(span.over);
        body = inner;
    }
    (loops, body)
}
