//! A product that is written as a sequential loop, as with `total += a * b`. A thread of a register tile takes every step
//! of the depth in order, so it can carry any state, and keeps the loop's rounding.
//!
//! Each such loop stands in as a reduction while its tiles are chosen, and then comes back with its copies.

use super::find::Reuse;
use super::tile::tiled;
use super::untiled::Untiled;
use crate::call::Call;
use crate::check::schedules_fit;
use crate::dtype::Dtype;
use crate::scalar::Binary;
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::*;
use crate::transform::{Strategy, with};

/// The most values of state, which a thread holds for each of its elements.
pub const MOST_STATE: usize = 4;

pub const TILE_IN_ORDER: Strategy = Strategy {
    name: "stage the operands of a sequential loop",
    because: None,
    find: |rewriter, part| {
        with(tiled_in_order(&part.call, rewriter.target, rewriter.tuning).ok(), |rewriter, call, part| {
            rewriter.dispatch(call, part.job);
            Ok(())
        })
    },
};

pub fn tiled_in_order(call: &Call, target: &Target, tuning: &Tuning) -> Result<Call, Untiled> {
    let (mut call, loops) = call.with_loops_as_reductions().ok_or(Untiled::Sequential)?;
    let reuse =
        Reuse::find(&call).map_err(|why| if call.has_product() { why } else { Untiled::BothSides })?;
    call = tiled(reuse, target, tuning)?;
    for own in &loops {
        own.state.iter().for_each(|&state| call.kernel.values[state].op = Op::Result);
    }
    edit(&mut call.kernel.body, &mut |statement| {
        if let Statement::Reduce { parts, results, schedule, .. } = statement
            && let Some(own) = loops.iter().find(|own| own.results == *results)
        {
            let Sequence { span, body, items, .. } = parts.remove(0);
            let is_tiled = !body.is_empty();
            let legs = vec![Leg { body, ends: None, state: items }];
            *statement = Statement::Iterate(Iteration {
                span,
                legs,
                schedule: schedule.take(),
                is_tiled,
                ..own.clone()
            });
        }
    });
    schedules_fit(&call.kernel).ok_or(Untiled::Loops)?;
    Ok(call)
}

impl Call {
    /// The stand-in and the loops as they were, if there are any and each can be a reduction.
    fn with_loops_as_reductions(&self) -> Option<(Self, Vec<Iteration>)> {
        let (mut nests, mut parallel) = (Vec::new(), Vec::new());
        walk(&self.kernel.body, &mut |statement, spans| match statement {
            Statement::For { span, .. } => parallel.push(span.over),
            Statement::Iterate(own @ Iteration { budget: Some(_), .. }) => {
                let is_outside = spans.iter().all(|span| parallel.contains(&span.over));
                nests.push(self.plain_nest(own).filter(|_| is_outside));
            }
            _ => {}
        });
        let nests = nests.into_iter().collect::<Option<Vec<_>>>().filter(|own| !own.is_empty())?;
        let (mut call, direct) = (self.clone(), Dependencies::direct(&self.kernel));
        let loops = nests.into_iter().map(|nest| {
            let (outer, inner) = (nest[0], nest[nest.len() - 1]);
            let over = call.join_loops(&Vec::from_iter(nest.iter().map(|own| own.span.over)))?;
            let kernel = &mut call.kernel;
            // The state must seem to vary with its start and its loops. Its value is never computed from this.
            let coordinates = kernel.coordinates(&Vec::from_iter(direct.of(inner.state[0]).iter()));
            let varying = coordinates.into_iter().reduce(|a, b| kernel.binary(Binary::Xor, a, b))?;
            let varying = kernel.convert(varying, Dtype::Bool);
            for (&state, &then) in inner.state.iter().zip(&outer.initial) {
                kernel.values[state].op = Op::Select { condition: varying, then, otherwise: then };
            }
            // Neither matrices nor masks make anything of this monoid.
            let monoid = kernel.builtin_monoid(Builtin::Max, Dtype::U32.into());
            let parts = vec![Sequence::new(Span::whole(over), Vec::new(), inner.legs[0].state.clone())];
            let results = outer.results.clone();
            kernel.replace_loop(
                outer.span.over,
                vec![Statement::Reduce { monoid, parts, results, schedule: None }],
            );
            Some(Iteration { state: inner.state.clone(), ..outer.clone() })
        });
        let loops = loops.collect::<Option<_>>()?;
        Some((call, loops))
    }

    /// `outermost` and the loops that it hands its state to, if each takes all steps of an axis, within the budget, and only the
    /// innermost computes.
    fn plain_nest<'i>(&self, outermost: &'i Iteration) -> Option<Vec<&'i Iteration>> {
        let (kernel, mut nest, mut steps, mut turns) = (&self.kernel, vec![outermost], 1_u64, 0_u64);
        loop {
            let Iteration { span, state, legs, .. } = nest[nest.len() - 1];
            let [leg] = &legs[..] else { return None };
            steps = steps.saturating_mul(self.loop_extent(span.over));
            turns = turns.saturating_add(steps);
            let is_plain = span.range == Range::Whole
                && !kernel.loops[span.over].reversed
                && (1..=MOST_STATE).contains(&state.len())
                && steps > 0
                && turns <= outermost.budget?.into();
            match &leg.body[..] {
                _ if !is_plain => return None,
                [] => {
                    let used = kernel.closure(leg.state.iter().copied());
                    let mut around = nest[..nest.len() - 1].iter().flat_map(|own| &own.state);
                    return (!around.any(|own| used.contains(own))).then_some(nest);
                }
                [Statement::Iterate(inner)] if inner.initial == *state && inner.results == leg.state => {
                    nest.push(inner)
                }
                _ => return None,
            }
        }
    }
}
