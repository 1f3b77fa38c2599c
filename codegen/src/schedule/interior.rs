//! The part of a grid that is clear of every edge, and the simpler kernel that holds there.
//!
//! A guard such as `h + i - 2 < H`, a clamp, a wrap and the check of a subscript are all tests of an affine map. Each is given
//! the outcome that it has nearly everywhere, by trimming one grid loop.

use std::ops::Range;

use super::footprint::Linear;
use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
use crate::tile::{Axis, Dependencies, Loop, Op, Polynomial, Reading, Value, nest};

pub struct Interior {
    /// With the same values, of which the tests are constants.
    pub call: Call,
    /// The grid loops that are trimmed, and their steps that are left. With none, the whole grid is interior.
    pub bounds: Vec<(Id<Loop>, Range<u64>)>,
    /// The subscripts that are in range there, each with its axis.
    pub in_range: Vec<(Id<Value>, Id<Axis>)>,
}

/// The steps of each loop that are left.
#[derive(Clone)]
struct Region<'a> {
    call: &'a Call,
    grid: &'a [Id<Loop>],
    steps: Vec<Range<i128>>,
}

impl Interior {
    /// `None` unless it spares a computed subscript its check.
    pub fn of(call: &Call) -> Option<Self> {
        let (kernel, uses) = (&call.kernel, call.kernel.uses());
        let mut checked: Vec<_> = uses
            .iter()
            .flat_map(|usage| usage.access.subscripts.iter().zip(&kernel.params[usage.access.param].shape))
            .filter(|(subscript, _)| subscript.reports)
            .map(|(subscript, &axis)| (subscript.value, axis))
            .collect();
        if checked.is_empty() || Dependencies::new(kernel).of_all(checked.iter().map(|own| own.0)).is_empty()
        {
            return None;
        }
        let grid = nest(&kernel.body).0;
        let steps = kernel.loops.ids().map(|over| 0..call.loop_extent(over).into()).collect();
        let (mut region, mut simpler) = (Region { call, grid: &grid, steps }, call.clone());
        for value in kernel.used_by(&kernel.body) {
            if let Some(op) = region.settle(&simpler, value) {
                simpler.kernel.values[value].op = op;
            }
        }
        checked.sort_unstable();
        checked.dedup();
        checked.retain(|&(value, axis)| {
            let extent = Linear::constant(call.length(axis).into());
            region.attempt(|region| {
                let position = region.held(&simpler, value)?;
                region.at_most(&Linear::default(), 0, &position).and(region.at_most(&position, 1, &extent))
            })
        });
        let left = |over: Id<Loop>| {
            let (coordinates, extent) = (&region.steps[over.index()], call.loop_extent(over));
            let (start, end) = (coordinates.start as u64, coordinates.end as u64);
            if kernel.loops[over].reversed { extent - end..extent - start } else { start..end }
        };
        let bounds = grid.iter().map(|&over| (over, left(over)));
        let bounds = bounds.filter(|(over, steps)| *steps != (0..call.loop_extent(*over))).collect();
        (!checked.is_empty()).then_some(Self { call: simpler, bounds, in_range: checked })
    }
}

impl Region<'_> {
    /// A simpler op for `value`, if there is one in this region or in most of it.
    fn settle(&mut self, call: &Call, value: Id<Value>) -> Option<Op> {
        let kernel = &call.kernel;
        let constant = |value: Id<Value>| match kernel.values[value].op {
            Op::Literal(scalar) if kernel.dtype(value) == Dtype::Bool => Some(scalar.cast(Dtype::Bool)),
            _ => None,
        };
        let mut below = |a, gap, b| {
            self.attempt(|region| {
                let (a, b) = (region.held(call, a)?, region.held(call, b)?);
                region.at_most(&a, gap, &b)
            })
        };
        let outcome = |holds: bool| Some(Op::Literal(holds.into()));
        match kernel.values[value].op {
            Op::Select { condition, then, otherwise } => {
                Some(Op::Cast(if constant(condition)?.bits() == 1 { then } else { otherwise }))
            }
            Op::Unary(Unary::Abs, a) => {
                let is_positive = |region: &mut Self| {
                    let a = region.held(call, a)?;
                    region.at_most(&Linear::default(), 0, &a)
                };
                self.attempt(is_positive).then_some(Op::Cast(a))
            }
            // An edge that wraps around, as in `(w + 1) % W` and `(w + W - 1) % W`.
            Op::Binary(Binary::Rem, a, period) => [Op::Cast(a), Op::Binary(Binary::Sub, a, period)]
                .into_iter()
                .zip(0..)
                .find(|&(_, turns)| {
                    self.attempt(|region| {
                        let a = region.held(call, a)?;
                        let period =
                            region.held(call, period).filter(|period| period.steps.is_empty())?.offset;
                        let [start, end] = [turns, turns + 1].map(|turns| Linear::constant(turns * period));
                        region.at_most(&start, 0, &a).and(region.at_most(&a, 1, &end))
                    })
                })
                .map(|(op, _)| op),
            Op::Unary(op, a) => Some(Op::Literal(constant(a)?.unary(op))),
            Op::Binary(op, a, b) if let (Some(a), Some(b)) = (constant(a), constant(b)) => {
                Some(Op::Literal(a.binary(op, b)))
            }
            Op::Binary(op @ (Binary::Lt | Binary::Le), a, b) => match i128::from(op == Binary::Lt) {
                gap if below(a, gap, b) => outcome(true),
                gap if below(b, 1 - gap, a) => outcome(false),
                _ => None,
            },
            Op::Binary(op @ (Binary::Eq | Binary::Ne), a, b) if below(a, 1, b) || below(b, 1, a) => {
                outcome(op == Binary::Ne)
            }
            Op::Binary(op @ (Binary::Min | Binary::Minimum | Binary::Max | Binary::Maximum), a, b) => {
                let [low, high] = [[a, b], [b, a]].into_iter().find(|&[low, high]| below(low, 0, high))?;
                Some(Op::Cast(if matches!(op, Binary::Min | Binary::Minimum) { low } else { high }))
            }
            _ => None,
        }
    }

    /// Keeps what `trim` does only if it succeeds.
    fn attempt(&mut self, trim: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        let mut trimmed = self.clone();
        trim(&mut trimmed).map(|()| *self = trimmed).is_some()
    }

    /// The map that a 32-bit integer follows, in a region where that does not wrap.
    fn held(&mut self, call: &Call, value: Id<Value>) -> Option<Linear> {
        let dtype =
            Some(call.kernel.dtype(value)).filter(|dtype| matches!(dtype, Dtype::U32 | Dtype::I32))?;
        let map = call.linear(&Polynomial::of(&call.kernel, value, Reading::Low))?;
        let [least, greatest] =
            [Scalar::lowest(dtype), Scalar::highest(dtype)].map(|bound| Linear::constant(bound.int()));
        self.at_most(&least, 0, &map)?;
        self.at_most(&map, 0, &greatest)?;
        Some(map)
    }

    /// Trims the region so that `a + gap <= b` all over it, if that leaves three quarters of a loop.
    fn at_most(&mut self, a: &Linear, gap: i128, b: &Linear) -> Option<()> {
        let mut slopes = vec![0; self.steps.len()];
        b.steps.iter().for_each(|(over, step)| slopes[over.index()] += step);
        a.steps.iter().for_each(|(over, step)| slopes[over.index()] -= step);
        let least =
            |at: usize| (slopes[at] * self.steps[at].start).min(slopes[at] * (self.steps[at].end - 1));
        let slack = b.offset - a.offset - gap + (0..slopes.len()).map(least).sum::<i128>();
        if slack >= 0 {
            return Some(());
        }
        let mut moving = self.grid.iter().filter(|over| slopes[over.index()] != 0);
        let (Some(&over), None) = (moving.next(), moving.next()) else { return None };
        let (slope, steps) = (slopes[over.index()], &mut self.steps[over.index()]);
        let lost = (slope.abs() - 1 - slack) / slope.abs();
        *steps = if slope > 0 { steps.start + lost..steps.end } else { steps.start..steps.end - lost };
        (4 * (steps.end - steps.start) >= 3 * i128::from(self.call.loop_extent(over))).then_some(())
    }
}
