//! A product whose columns are a range that follows the row, as in `for n in 0..m + 1`. No two rows have the same columns,
//! so the grid takes the whole axis, and a tile that lies outside the range skips its steps.

use super::find::Reuse;
use super::tile::tiled;
use crate::call::Call;
use crate::tile::*;
use crate::transform::{Rewriter, Strategy, with};

/// The most steps of the axis for each of a usual range.
const SPARSEST: u64 = 4;

pub const AS_RECTANGLE: Strategy = Strategy {
    name: "take the whole axis of a product's columns",
    because: None,
    find: |rewriter, part| {
        with(rewriter.as_rectangle(&part.call), |rewriter, call, part| {
            rewriter.then(call, part.job);
            Ok(())
        })
    },
};

impl Rewriter<'_> {
    fn as_rectangle(&self, call: &Call) -> Option<Call> {
        let (grid, [Statement::For { span, body }]) = nest(&call.kernel.body) else { return None };
        let Range::Data { start, end, typical: None } = span.range else { return None };
        let made_of = call.kernel.closure([start, end]);
        let ops = || made_of.iter().map(|&own| &call.kernel.values[own].op);
        let suits = ops().any(|op| matches!(op, Op::Coordinate(_)))
            && !ops().any(|op| matches!(op, Op::Load(_) | Op::SegmentOf { .. }))
            && call.is_plain()
            && call.has_product()
            && call.loop_extent(span.over) <= SPARSEST * call.typical_length(span)
            && call.loop_extent(span.over) < 1 << 31;
        let (mut call, mut body) = suits.then(|| (call.clone(), body.clone()))?;
        let kernel = &mut call.kernel;
        let is_inside = kernel.is_between(span.over, [start, end]);
        kernel.restrict(&mut body, is_inside);
        for statement in &mut body {
            if let Statement::Reduce { parts, .. } = statement {
                parts[0].guard = kernel.both(parts[0].guard, is_inside);
            }
        }
        kernel.body = nested(&[grid, vec![span.over]].concat(), body);
        tiled(Reuse::find(&call).ok()?, self.target, self.tuning).is_ok().then_some(call)
    }
}
