//! Ranges from data. What their bounds already say is not tested again at each step.

use crate::arena::Id;
use crate::call::Indexed;
use crate::lane::Reg;
use crate::lower::{Lowering, Point};
use crate::tile::{Access, Axis, Loop, Param, Range, Span, Subscript};

impl<'a> Lowering<'a> {
    /// The axes that the coordinate of `over` subscripts at every step. Running off one is an error, and ends the range.
    fn limits(&self, over: Id<Loop>) -> Vec<(Id<Param>, Id<Axis>)> {
        self.in_range
            .iter()
            .filter(|(own, _)| *own == over)
            .flat_map(|(_, known)| known.axes.clone())
            .collect()
    }

    /// The bounds, cut to the loop's axis, and whether `point` is inside the outer loops.
    fn bounds(&mut self, span: &Span, point: Point) -> ([Reg<'a>; 2], Reg<'a>) {
        let bounds = span.range.bounds().expect("the range comes from data");
        let [start, end] = bounds.map(|bound| self.value(bound, point).reg());
        let end = end.min(self.extent(self.kernel.loops[span.over].axis));
        ([start, end], self.mask(self.dependencies.of_all(bounds), point))
    }

    /// The start and the length, which is 0 past the edge of an outer loop.
    pub(super) fn run(&mut self, span: &Span, point: Point) -> (Reg<'a>, Reg<'a>) {
        let ([start, end], exists) = self.bounds(span, point);
        let end = self.limits(span.over).into_iter().fold(end, |end, (_, axis)| end.min(self.extent(axis)));
        (start, (end - start).or_else(start.lt(end) & exists, 0))
    }

    /// Reports the first step of `span` that is past one of its limits.
    pub(super) fn check_range(&mut self, span: &Span) {
        for (param, axis) in self.limits(span.over) {
            let is_reached = self.builder.constant(true).copied("reached");
            for point in self.points(self.dependencies.of_all(span.range.bounds().into_iter().flatten())) {
                let ([start, end], exists) = self.bounds(span, point);
                let first = start.max(self.extent(axis));
                self.report.note(
                    is_reached & exists & first.lt(end),
                    Indexed::Axis(param, axis),
                    first.into(),
                );
            }
        }
    }

    /// Whether each turn of a thread through `span`, at its own pace, is one step that exists.
    pub(super) fn has_one_step_a_turn(&self, span: &Span) -> bool {
        matches!(span.range, Range::Data { start, end, .. } if self.points(self.dependencies.of_all([start, end])).len() == 1)
            && self.spread(span.over).extent() == 1
    }

    /// Whether `subscript` is the coordinate of a range that ends with `axis`.
    pub fn is_limited(&self, subscript: Subscript, axis: Id<Axis>) -> bool {
        self.kernel
            .cast_coordinate(subscript.value)
            .is_some_and(|over| self.limits(over).iter().any(|own| own.1 == axis))
    }

    /// Whether `access` moves with a range that is empty unless its guard holds.
    pub fn is_guarded_by_range(&self, access: &Access) -> bool {
        let loops = self.subscript_loops(access);
        self.in_range
            .iter()
            .any(|(over, known)| loops.contains(*over) && known.implies(self.kernel, access.guard))
    }
}
