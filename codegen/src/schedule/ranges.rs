//! What can be told of a range from data before it is known.

use crate::arena::Id;
use crate::call::Call;
use crate::scalar::Binary;
use crate::tile::*;

impl Call {
    /// The most steps of `span`, whose range is `start..end`.
    pub(super) fn longest_range(&self, span: &Span, [start, end]: [Id<Value>; 2]) -> u64 {
        let of_segments = self.segments_at(start).and_then(|offsets| self.operand(offsets).longest);
        let bounds = [of_segments.map(u64::from), self.most_past(start, end)];
        bounds.into_iter().flatten().fold(self.loop_extent(span.over), u64::min)
    }

    /// The segments that `start` is an offset of, if it is one.
    fn segments_at(&self, start: Id<Value>) -> Option<Id<Param>> {
        let Op::Load(Access { param, .. }) = self.kernel.values[start].op else { return None };
        matches!(self.kernel.params[param].role, Role::Segments { .. }).then_some(param)
    }

    /// How far `end` can be past `start`, if they differ by at most a number that the extents give.
    pub(crate) fn most_past(&self, start: Id<Value>, end: Id<Value>) -> Option<u64> {
        match self.kernel.values[end].op {
            Op::Select { then, otherwise, .. } if otherwise == start => self.most_past(start, then),
            Op::Binary(Binary::Min, a, b) => self.most_past(start, a).or_else(|| self.most_past(start, b)),
            _ if let Some(length) = self.kernel.chunk_length(start, end) => Some(length),
            _ => {
                let [start, end] = [start, end].map(|own| Polynomial::of(&self.kernel, own, Reading::Low));
                let length = self.linear(&end.plus(-1, &start, Reading::Low)?)?;
                length.steps.is_empty().then_some(u64::from(length.offset as u32))
            }
        }
    }

    /// The same, short of running off an axis that its coordinate subscripts.
    pub(crate) fn longest_useful(&self, span: &Span) -> u64 {
        let (kernel, uses) = (&self.kernel, self.kernel.uses());
        let accesses = uses.iter().map(|usage| usage.access);
        let subscripts = accesses.flat_map(|own| own.subscripts.iter().zip(&kernel.params[own.param].shape));
        let is_walked = |subscript: Subscript| {
            kernel.position(subscript).varying().iter().any(|term| term.only_loop(kernel) == Some(span.over))
        };
        let extents = subscripts.filter(|(own, _)| is_walked(**own)).map(|(_, &axis)| self.length(axis));
        extents.fold(self.greatest_length(span), u64::min)
    }

    /// A guess at the usual length of `span`, whose range is `start..end`.
    pub(super) fn usual_range(&self, span: &Span, [start, end]: [Id<Value>; 2]) -> u64 {
        let (kernel, longest) = (&self.kernel, self.longest_useful(span));
        if let Some(offsets) = self.segments_at(start) {
            let count = self.length(kernel.params[offsets].shape[0]) - 1;
            return self.loop_extent(span.over).div_ceil(count.max(1)).min(longest);
        }
        if self.most_past(start, end).is_some() {
            return longest;
        }
        let made_of = kernel.closure([start]).into_iter().map(|value| &kernel.values[value].op);
        let is_placed =
            made_of.into_iter().any(|op| matches!(op, Op::Load(_) | Op::Result | Op::Argument(_)));
        let dependencies = Dependencies::new(kernel);
        let rows = |values: &[Id<Value>]| {
            self.steps(&dependencies.of_all(values.iter().copied()).iter().collect::<Vec<_>>()).max(1)
        };
        match (is_placed, longest >= u64::from(u32::MAX) / 2) {
            (_, true) => 1,
            // Ranges that begin anywhere are taken to share their axis out, and others to grow along it.
            (true, _) => longest / rows(&[start, end]),
            (false, _) => longest / 2,
        }
        .max(1)
    }
}
