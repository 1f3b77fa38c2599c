//! The operands of a random product: plain, gathered, shifted as in a convolution, or scaled in groups.

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;
use cosize_tests::Value as Number;

use super::domains::{Scope, Step};
use crate::case::Argument;
use crate::random::Generator;

/// A tensor on some batch loops, the loops of a side and those of the depth, in that order.
pub struct Operand {
    param: Id<Param>,
    ty: Dtype,
    batch: Vec<Step>,
    /// For each of those loops.
    modes: Vec<Mode>,
    /// A factor for each group of this many steps of the last loop.
    scales: Option<(Id<Param>, u32)>,
}

/// How a loop's variable becomes a subscript.
#[derive(Clone, Copy)]
enum Mode {
    Plain,
    /// As a number, on an axis that the last step misses.
    Overrun,
    Gathered(Id<Param>),
    /// Plus the last loop's variable, less one, under an `if` that it is on the axis.
    Shifted,
}

/// The types that cooperative matrices take.
const HALVES: [Dtype; 7] = [Dtype::F16, Dtype::F16, Dtype::F16, Dtype::I8, Dtype::U8, Dtype::I4, Dtype::Bool];

impl Generator {
    /// A new operand, whose values have the type `ty`.
    pub(super) fn operand(
        &mut self,
        ty: Dtype,
        is_halves: bool,
        batch: &[Step],
        side: &[Step],
        depths: &[Id<Axis>],
    ) -> Operand {
        let dtype = match self.rng.bool() {
            _ if is_halves => self.rng.choice(HALVES).unwrap(),
            true => ty,
            false => self.dtype(),
        };
        let batch = Vec::from_iter(batch.iter().copied().filter(|_| self.rng.u8(..4) > 0));
        let axes =
            Vec::from_iter(batch.iter().chain(side).map(|own| own.placed.0).chain(depths.iter().copied()));
        let mut mode = |(at, &axis): (usize, &Id<Axis>)| {
            let extent = self.extents[axis.index()];
            match self.rng.u8(..12) {
                0 | 1 => {
                    let (rows, may_fail) = (self.rng.u32(1..40), self.rng.u8(..3) == 0);
                    let into = self.axis(rows);
                    (
                        Mode::Gathered(
                            self.index_argument(into, vec![axis], |this| may_fail && this.claim_fault()),
                        ),
                        into,
                    )
                }
                2 if at + 1 < axes.len() => (Mode::Shifted, self.axis(extent)),
                3 if extent > 1 && self.rng.u8(..4) == 0 && self.claim_fault() => {
                    (Mode::Overrun, self.axis(extent - 1))
                }
                _ => (Mode::Plain, axis),
            }
        };
        let (modes, shape): (Vec<_>, Vec<_>) = axes.iter().enumerate().map(&mut mode).unzip();
        let mut data = self.data(dtype, &shape, true, |rng| rng.i128(0..4));
        if self.has_infinity && dtype.is_float() && ty.is_float() {
            let at = self.rng.usize(..data.elements.len());
            data.elements[at] = Number::Float(f64::INFINITY);
        }
        let param = self.param(Role::In, dtype, shape, Argument::Input(data));

        let scales = depths.last().filter(|_| self.rng.u8(..6) == 0).map(|depth| {
            let group = self.rng.choice([4, 5, 16, 32]).unwrap();
            let groups = self.axis(self.extents[depth.index()].div_ceil(group));
            let shape = [&axes[..axes.len() - 1], &[groups]].concat();
            let data = self.data(Dtype::F16, &shape, true, |rng| rng.i128(1..3));
            (self.param(Role::In, Dtype::F16, shape, Argument::Input(data)), group)
        });
        Operand { param, ty, batch, modes, scales }
    }

    /// The value of `operand` at these steps.
    pub(super) fn read(
        &mut self,
        operand: &Operand,
        side: &[Step],
        depths: &[Step],
        scope: &Scope,
    ) -> Id<Value> {
        self.reads += scope.extents.iter().copied().map(u64::from).product::<u64>();
        let steps = [&operand.batch[..], side, depths].concat();
        let (last, mut inside, mut subscripts) = (steps[steps.len() - 1], scope.clone(), Vec::new());
        for ((step, &mode), axis) in
            steps.iter().zip(&operand.modes).zip(self.kernel.params[operand.param].shape.clone())
        {
            subscripts.push(match mode {
                Mode::Plain => step.placed.1,
                Mode::Overrun => {
                    self.overruns |= scope.is_ragged(step);
                    Subscript { value: step.number, reports: true }
                }
                Mode::Gathered(indices) => {
                    Subscript { value: self.load_in(indices, vec![step.placed.1], scope), reports: false }
                }
                Mode::Shifted => {
                    let sum = self.kernel.binary(Binary::Add, step.number, last.number);
                    let (value, extent) =
                        (self.with(sum, Binary::Sub, 1), self.kernel.value(Op::Extent(axis), Dtype::U32));
                    let is_inside = self.kernel.binary(Binary::Lt, value, extent);
                    inside = self.under(is_inside, &inside);
                    Subscript { value, reports: true }
                }
            });
        }
        let loaded = self.load_in(operand.param, subscripts, &inside);
        let value = self.kernel.convert(loaded, operand.ty);
        let Some((scales, group)) = operand.scales else { return value };

        let group = Subscript { value: self.with(last.number, Binary::Div, group), reports: true };
        let subscripts = steps[..steps.len() - 1].iter().map(|own| own.placed.1).chain([group]).collect();
        let scale = self.load_in(scales, subscripts, scope);
        let scale = self.kernel.convert(scale, operand.ty);
        let scaled = self.kernel.binary(Binary::Mul, value, scale);
        let narrowed = self.kernel.convert(scaled, Dtype::F16);
        self.kernel.convert(narrowed, operand.ty)
    }
}
