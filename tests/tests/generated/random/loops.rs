//! Sequential loops, and ranges from data.

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;

use super::{Generator, Kind, Scope};
use crate::case::Argument;

impl Generator {
    /// Often, a range on the axis of `over` whose ends come from all that is in `scope`, and may be past that axis.
    pub(super) fn range(&mut self, over: Id<Loop>, scope: &Scope) -> Option<Range> {
        (self.kind == Kind::Looping && self.rng.u8(..3) == 0).then_some(())?;
        let steps = self.steps(over);
        let [start, end] = [steps / 3 + 1, steps + 2].map(|modulus| {
            let mixed = self.expression(scope);
            let mixed = self.with(mixed, Binary::Mul, 2_654_435_761);
            self.with(mixed, Binary::Rem, modulus)
        });
        let start = if self.rng.u8(..3) == 0 { self.kernel.literal(0) } else { start };
        Some(Range::Data { start, end, typical: None })
    }

    /// Often, a sequential loop, whose results join `scope`.
    pub(super) fn iteration(&mut self, scope: &mut Scope, may_write: bool) -> Option<Statement> {
        let is_wanted = self.kind == Kind::Looping && scope.iterations < 2 && self.rng.u8(..3) == 0;
        self.iterations_left = self.iterations_left.checked_sub(1).filter(|_| is_wanted)?;
        let steps = self.rng.u32(0..=5);
        let axis = self.axis(steps);
        self.param(Role::Extent(axis), Dtype::U32, Vec::new(), Argument::Extent(steps as usize));
        let dim = self.kernel.dims.push(Dim { name: format!("i{}", self.iterations_left) });
        let over = self.kernel.new_loop(axis, dim);
        self.kernel.loops[over].reversed = self.rng.u8(..4) == 0;

        let exits = self.rng.choice([0, 0, 1, 1, 2]).unwrap();
        let (start, end) = (self.kernel.literal(0), self.kernel.value(Op::Extent(axis), Dtype::U32));
        let whole = if exits > 0 { Range::Data { start, end, typical: None } } else { Range::Whole };
        let span = Span { over, range: self.range(over, scope).unwrap_or(whole) };
        let initial: Vec<_> = (0..self.rng.usize(0..3)).map(|_| self.expression(scope)).collect();
        let [state, results] = [(); 2]
            .map(|()| Vec::from_iter(initial.iter().map(|_| self.kernel.value(Op::Result, Dtype::U32))));

        let mut inside = Scope { iterations: scope.iterations + 1, ..scope.clone() };
        inside.loops.push(over);
        inside.results.extend(&state);
        inside.unnamed.extend(self.rng.bool().then_some(over));
        self.ragged.push(over);
        let legs =
            (0..=exits).map(|leg| self.leg(&mut inside, state.len(), may_write, leg < exits)).collect();
        self.ragged.pop();
        scope.results.extend(&results);
        let budget = (scope.iterations == 0).then_some(Iteration::BUDGET);
        Some(Statement::Iterate(Iteration {
            span,
            state,
            initial,
            legs,
            results,
            budget,
            schedule: None,
            is_tiled: false,
        }))
    }

    fn leg(&mut self, scope: &mut Scope, fields: usize, may_write: bool, may_end: bool) -> Leg {
        let mut body = Vec::from_iter(self.iteration(scope, may_write));
        match self.rng.u8(..if may_write { 8 } else { 3 }) {
            0 => body.extend(self.reduction(scope)),
            3 => body.extend(self.block(scope.clone())),
            4 => body.push(self.merge(scope)),
            5.. => body.push(self.store(scope)),
            _ => {}
        }
        let ends = may_end.then(|| {
            let mixed = self.expression(scope);
            let remainder = self.with(mixed, Binary::Rem, 4);
            self.with(remainder, Binary::Eq, 1)
        });
        Leg { body, ends, state: (0..fields).map(|_| self.expression(scope)).collect() }
    }
}
