//! A product that is written as a sequential loop, with `total += a * b`. A register tile takes its steps in order too, so
//! it keeps the loop's rounding. Matrices, or a split of the depth, would not.

use super::find::Reuse;
use crate::call::Call;
use crate::scalar::Binary;
use crate::target::Target;
use crate::tile::*;
use crate::transform::{Rewriter, Strategy, with};

pub const TILE_IN_ORDER: Strategy = Strategy {
    name: "stage the operands of a sequential sum",
    because: None,
    find: |rewriter, part| {
        with(rewriter.tiled_in_order(&part.call), |rewriter, call, part| {
            rewriter.dispatch(call, part.job);
            Ok(())
        })
    },
};

impl Rewriter<'_> {
    fn tiled_in_order(&self, call: &Call) -> Option<Call> {
        let [iteration] = call.kernel.iterations()[..] else { return None };
        let Iteration { span, state, initial, legs, results, budget, .. } = iteration;
        let ([total], [initial], [leg], kernel) = (&state[..], &initial[..], &legs[..], &call.kernel) else {
            return None;
        };
        let item = match kernel.values[kernel.uncast(leg.state[0])].op {
            Op::Binary(Binary::Add, earlier, item) | Op::Binary(Binary::Add, item, earlier)
                if earlier == *total =>
            {
                item
            }
            _ => return None,
        };
        let is_sum = span.range == Range::Whole
            && !kernel.loops[span.over].reversed
            && call.loop_extent(span.over) <= (*budget)?.into()
            && leg.body.is_empty()
            && kernel.is_zero(*initial)
            && !kernel.closure([item]).contains(total);
        let mut call = is_sum.then(|| call.clone())?;
        let monoid = call.kernel.builtin_monoid(Builtin::Sum, kernel.values[item].ty);
        let parts = vec![Sequence::new(span.clone(), Vec::new(), vec![item])];
        let sum = Statement::Reduce { monoid, parts, results: results.clone(), schedule: None };
        call.kernel.replace_loop(span.over, vec![sum]);

        let reuse =
            Reuse::find(&call).ok().filter(|own| own.products.iter().any(|own| own.depth == span.over))?;
        super::tile::tiled(reuse, &Target { matrix_side: None, ..self.target.clone() }, self.tuning).ok()
    }
}
