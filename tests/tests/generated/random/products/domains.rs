//! The loops of a random product: axes, segments, ranges and their chunks.

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;

use super::Sides;
use crate::case::Argument;
use crate::random::Generator;
use crate::random::tensors::Placed;

/// A loop's variable.
#[derive(Clone, Copy)]
pub struct Step {
    pub over: Id<Loop>,
    /// As a subscript, on the axis that it stays within.
    pub placed: Placed,
    pub number: Id<Value>,
}

/// What a reduction walks.
#[derive(Clone, Copy)]
pub enum Domain {
    Whole(Id<Axis>),
    /// The segment of this axis that a loop is at.
    Segment(Step, Id<Axis>),
    /// Numbers, which lie on this axis.
    Range([Id<Value>; 2], Id<Axis>),
}

/// The loops and conditions around an access.
#[derive(Clone, Default)]
pub struct Scope {
    /// The most steps of each loop around.
    pub extents: Vec<u32>,
    guard: Option<Id<Value>>,
    /// For each loop around that may take no step, whether it takes one.
    filled: Vec<(Id<Loop>, Id<Value>)>,
}

impl Scope {
    pub fn is_ragged(&self, step: &Step) -> bool {
        self.filled.iter().any(|own| own.0 == step.over)
    }
}

/// Gives the monoid and the items of a reduction at these steps, and may add statements to its body.
type Items<'a> =
    dyn FnMut(&mut Generator, &[Step], &Scope, &mut Vec<Statement>) -> (Id<Monoid>, Vec<Id<Value>>) + 'a;

/// Gives the total of one chunk.
type Part<'a> = dyn FnMut(&mut Generator, Domain, &Scope, &mut Vec<Statement>) -> Id<Value> + 'a;

impl Generator {
    /// An axis whose extent is an argument.
    pub(super) fn given_axis(&mut self, extent: u32) -> Id<Axis> {
        let axis = self.axis(extent);
        self.param(Role::Extent(axis), Dtype::U32, Vec::new(), Argument::Extent(extent as usize));
        axis
    }

    /// Loops with one name share a dim.
    fn named_loop(&mut self, name: &str, axis: Id<Axis>) -> Step {
        let dims = &mut self.kernel.dims;
        let known = dims.ids().find(|&dim| dims[dim].name == name);
        let dim = known.unwrap_or_else(|| dims.push(Dim { name: name.into() }));
        let over = self.kernel.new_loop(axis, dim);
        let placed = self.coordinates(&[over])[0];
        Step { over, placed, number: self.kernel.value(Op::Cast(placed.1.value), Dtype::U32) }
    }

    pub(super) fn whole_loop(&mut self, name: &str, extent: u32) -> Step {
        let axis = self.given_axis(extent);
        self.named_loop(name, axis)
    }

    fn segments_of(&mut self, runs: Id<Axis>, items: Id<Axis>) -> Id<Param> {
        let (count, length) = (self.extents[runs.index()], self.extents[items.index()]);
        let mut cut = |_| if self.rng.u8(..4) == 0 { 0 } else { self.rng.u32(..=length) };
        let mut offsets = Vec::from_iter((1..count).map(&mut cut).chain([0, length]));
        offsets.sort();
        let (role, shape) = (Role::Segments { count: runs, items }, vec![self.axis(count + 1)]);
        self.param(role, Dtype::U32, shape, Argument::Segments(offsets))
    }

    /// The segment that holds `row`, as a step of a batch.
    pub(super) fn segment_holding(&mut self, row: Step) -> Step {
        let runs = self.given_axis(2);
        let offsets = self.segments_of(runs, row.placed.0);
        let value = self.kernel.value(Op::SegmentOf { offsets, item: row.placed.1.value }, Dtype::U32);
        let number = self.kernel.value(Op::Cast(value), Dtype::U32);
        Step { placed: (runs, Subscript { value, reports: false }), number, ..row }
    }

    /// Adds to `body` sequential loops over `axes`, one inside another, that take each `term` into a total. Gives that.
    pub(super) fn total_in_turn(
        &mut self,
        axes: &[Id<Axis>],
        body: &mut Vec<Statement>,
        term: impl FnOnce(&mut Self, &[Step]) -> Id<Value>,
    ) -> Id<Value> {
        let steps = Vec::from_iter(axes.iter().map(|&axis| {
            let step = self.named_loop(&format!("i{}", self.kernel.loops.len()), axis);
            Step { placed: (axis, Subscript { value: step.number, reports: true }), ..step }
        }));
        let term = term(self, &steps);
        let (ty, kernel) = (self.kernel.dtype(term), &mut self.kernel);
        let mut states = vec![kernel.value(Op::Literal(self.rng.u32(..3).into()), ty)];
        states.extend(axes.iter().map(|_| kernel.value(Op::Result, ty)));
        let total = states[axes.len()];
        let mut last = match self.rng.u8(..4) {
            0 => kernel.binary(Binary::Max, total, term),
            // The order of the steps shows in this one.
            1 => kernel.binary(Binary::Sub, term, total),
            _ => kernel.binary(Binary::Add, total, term),
        };
        let mut inner = Vec::new();
        for (depth, step) in steps.iter().enumerate().rev() {
            let legs = vec![Leg { body: inner, ends: None, state: vec![last] }];
            last = kernel.value(Op::Result, ty);
            inner = vec![Statement::Iterate(Iteration {
                span: Span::whole(step.over),
                state: vec![states[depth + 1]],
                initial: vec![states[depth]],
                legs,
                results: vec![last],
                budget: (depth == 0).then_some(Iteration::BUDGET),
                schedule: None,
                is_tiled: false,
            })];
        }
        body.extend(inner);
        last
    }

    /// A loop over the segment of `items` that `run` is at.
    pub(super) fn segment_loop(
        &mut self,
        name: &str,
        run: Step,
        items: Id<Axis>,
        scope: &mut Scope,
    ) -> (Span, Step) {
        let offsets = self.segments_of(run.placed.0, items);
        let (step, range) = (self.named_loop(name, items), self.kernel.segment(offsets, run.over));
        let Range::Segment { start, end, .. } = range else { unreachable!("it is a segment") };
        scope.filled.push((step.over, self.kernel.binary(Binary::Lt, start, end)));
        (Span { over: step.over, range }, step)
    }

    /// A loop over the numbers `start..end`, whose length is checked unless it is a chunk.
    fn range_loop(
        &mut self,
        name: &str,
        [start, mut end]: [Id<Value>; 2],
        scope: &mut Scope,
    ) -> (Span, Step) {
        let axis = self.axis(Range::ENDLESS);
        self.kernel.axes[axis].computed = Some(self.kernel.literal(Range::ENDLESS));
        let (step, is_filled) = (self.named_loop(name, axis), self.kernel.binary(Binary::Lt, start, end));
        if self.kernel.chunk_length(start, end).is_none() {
            let array = self.kernel.arrays.push(LocalArray { name: "length".into(), length: 1 << 31 });
            let length = self.kernel.binary(Binary::Sub, end, start);
            let (subscript, outer) =
                (self.kernel.value(Op::Bitcast(length), Dtype::U32), self.guard_of(&[length], scope));
            let guard = Some(self.and(outer, is_filled));
            let length = self.kernel.value(Op::Position { array, subscript, guard }, Dtype::U32);
            let fits = self.with(length, Binary::Ne, NO_INDEX);
            end = self.kernel.select(fits, end, start);
        }
        scope.filled.push((step.over, is_filled));
        (Span { over: step.over, range: Range::Data { start, end, typical: None } }, step)
    }

    fn and(&mut self, guard: Option<Id<Value>>, condition: Id<Value>) -> Id<Value> {
        guard.map_or(condition, |guard| self.kernel.binary(Binary::And, guard, condition))
    }

    /// The scope inside an `if`.
    pub(super) fn under(&mut self, condition: Id<Value>, scope: &Scope) -> Scope {
        Scope { guard: Some(self.and(scope.guard, condition)), ..scope.clone() }
    }

    /// The guard of a check on `operands`, which must not fail where a loop around it takes no step.
    fn guard_of(&mut self, operands: &[Id<Value>], scope: &Scope) -> Option<Id<Value>> {
        scope.filled.iter().fold(scope.guard, |guard, &(over, is_filled)| {
            let coordinate = self.kernel.loops[over].coordinate;
            let varies = self.kernel.closure(operands.iter().copied().chain(guard)).contains(&coordinate);
            if varies { guard } else { Some(self.and(guard, is_filled)) }
        })
    }

    pub(super) fn load_in(
        &mut self,
        param: Id<Param>,
        subscripts: Vec<Subscript>,
        scope: &Scope,
    ) -> Id<Value> {
        let may_fail = matches!(self.kernel.params[param].role, Role::Index { .. })
            || subscripts.iter().any(|own| own.reports);
        let values = Vec::from_iter(subscripts.iter().map(|own| own.value));
        let guard = if may_fail { self.guard_of(&values, scope) } else { scope.guard };
        self.kernel.load(Access { param, subscripts, guard })
    }

    /// All of `axis`, or a part that is causal, a window, a segment or from data.
    pub(super) fn domain(&mut self, axis: Id<Axis>, sides: &Sides, scope: &Scope) -> Domain {
        let (length, extent) = (self.extents[axis.index()], self.kernel.value(Op::Extent(axis), Dtype::U32));
        let (row, zero) = (sides.rows[sides.rows.len() - 1], self.kernel.literal(0));
        let rows = self.steps(row.over);
        let past = if self.rng.bool() { length.saturating_sub(rows) } else { self.rng.u32(..length) };
        let mut end = self.with(row.number, Binary::Add, past + 1);
        if rows + past > length {
            end = self.kernel.binary(Binary::Min, end, extent);
        }
        let from_data = |this: &mut Self, step: Step, range: std::ops::RangeInclusive<u32>| {
            let data = this.data(Dtype::U32, &[step.placed.0], true, |rng| rng.u32(range.clone()).into());
            let param = this.param(Role::In, Dtype::U32, vec![step.placed.0], Argument::Input(data));
            this.load_in(param, vec![step.placed.1], scope)
        };
        let bounds = match (self.rng.u8(..14), sides.batch.last().copied()) {
            (0..3, _) => [zero, end],
            (3 | 4, _) => {
                let width = self.rng.choice([1, 5, 16, 40]).unwrap();
                let later = self.with(end, Binary::Max, width);
                [self.with(later, Binary::Sub, width), end]
            }
            (5, _) => [self.kernel.binary(Binary::Min, row.number, extent), extent],
            (6, _) => [zero, from_data(self, row, 0..=length)],
            (7, batch) => {
                let step = batch.filter(|_| self.rng.u8(..4) > 0).unwrap_or(row);
                [from_data(self, step, 0..=length / 2), from_data(self, step, length / 3..=length)]
            }
            (8, Some(run)) => return Domain::Segment(run, axis),
            _ => return Domain::Whole(axis),
        };
        Domain::Range(bounds, axis)
    }

    /// Adds to `body` a reduction over `domains`, the outermost first, and gives its results.
    pub(super) fn reduce(
        &mut self,
        names: &[&str],
        domains: &[Domain],
        scope: &Scope,
        body: &mut Vec<Statement>,
        items: &mut Items<'_>,
    ) -> Vec<Id<Value>> {
        let mut inside = scope.clone();
        let enter = |(name, &domain): (&&str, _)| match domain {
            Domain::Whole(axis) => {
                let step = self.named_loop(name, axis);
                (Span::whole(step.over), step)
            }
            Domain::Segment(run, axis) => self.segment_loop(name, run, axis, &mut inside),
            Domain::Range(bounds, axis) => {
                let (span, step) = self.range_loop(name, bounds, &mut inside);
                (span, Step { placed: (axis, Subscript { value: step.number, reports: true }), ..step })
            }
        };
        let (spans, steps): (Vec<_>, Vec<_>) = names.iter().zip(domains).map(enter).unzip();
        inside.extents.extend(steps.iter().map(|own| self.extents[own.placed.0.index()]));
        let mut inner = Vec::new();
        let (monoid, mut results) = items(self, &steps, &inside, &mut inner);
        for span in spans.into_iter().rev() {
            (inner, results) = self.reduction_of(monoid, Sequence::new(span, inner, results));
        }
        body.extend(inner);
        results
    }

    fn reduction_of(&mut self, monoid: Id<Monoid>, part: Sequence) -> (Vec<Statement>, Vec<Id<Value>>) {
        let result = |&item: &Id<Value>| self.kernel.value(Op::Result, self.kernel.values[item].ty);
        let results = Vec::from_iter(part.items.iter().map(result));
        (
            vec![Statement::Reduce { monoid, parts: vec![part], results: results.clone(), schedule: None }],
            results,
        )
    }

    /// Adds to `body` the sum or the greatest of a `part` for each chunk of `domain`, and gives its results.
    pub(super) fn over_chunks(
        &mut self,
        domain: Domain,
        length: u32,
        scope: &Scope,
        body: &mut Vec<Statement>,
        part: &mut Part<'_>,
    ) -> Vec<Id<Value>> {
        let (zero, most, mut inside) = (self.kernel.literal(0), self.kernel.literal(length), scope.clone());
        let is_aligned = matches!(domain, Domain::Range(..)) && self.rng.bool();
        let ((span, chunk), [first, end], axis) = match domain {
            Domain::Range([first, end], axis) if is_aligned => {
                let last = self.with(end, Binary::Sub, 1);
                let [start, last] = [first, last].map(|own| self.kernel.binary(Binary::Div, own, most));
                let (after, is_filled) =
                    (self.with(last, Binary::Add, 1), self.kernel.binary(Binary::Lt, first, end));
                let after = self.kernel.select(is_filled, after, zero);
                (self.range_loop("keys", [start, after], &mut inside), [first, end], axis)
            }
            Domain::Range([first, end], axis) => {
                let steps = self.kernel.binary(Binary::Sub, end, first);
                let last = self.with(steps, Binary::Sub, 1);
                let last = self.with(last, Binary::Div, length);
                let last = self.with(last, Binary::Min, u32::MAX - 1);
                let (count, is_filled) =
                    (self.with(last, Binary::Add, 1), self.kernel.binary(Binary::Lt, first, end));
                let count = self.kernel.select(is_filled, count, zero);
                (self.range_loop("keys", [zero, count], &mut inside), [first, end], axis)
            }
            Domain::Whole(axis) | Domain::Segment(_, axis) => {
                let chunk = self.whole_loop("keys", self.extents[axis.index()].div_ceil(length));
                (
                    (Span::whole(chunk.over), chunk),
                    [zero, self.kernel.value(Op::Extent(axis), Dtype::U32)],
                    axis,
                )
            }
        };
        let before = self.kernel.binary(Binary::Mul, chunk.placed.1.value, most);
        let base = if is_aligned { before } else { self.kernel.binary(Binary::Add, first, before) };
        let start = if is_aligned { self.kernel.binary(Binary::Max, base, first) } else { base };
        let left = self.kernel.binary(Binary::Sub, end, base);
        let own = self.kernel.binary(Binary::Min, most, left);
        let (bounds, mut inner) = ([start, self.kernel.binary(Binary::Add, base, own)], Vec::new());
        let total = part(self, Domain::Range(bounds, axis), &inside, &mut inner);
        let (monoid, items) = match self.kernel.dtype(total) {
            Dtype::U32 => self.monoid(total),
            _ => (self.builtin(Builtin::Sum, total), vec![total]),
        };
        let (statement, results) = self.reduction_of(monoid, Sequence::new(span, inner, items));
        body.extend(statement);
        results
    }
}
