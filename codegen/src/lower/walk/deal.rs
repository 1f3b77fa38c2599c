//! Lanes that would all work out the same costly positions take one each, and pass them round.
//!
//! The lanes along a row of a paged cache all want the page of each of their keys: a division, a load and two checks.

use crate::arena::Id;
use crate::lower::collective::{from_shared, to_shared};
use crate::lower::{Lowering, Number, Point};
use crate::scalar::Binary;
use crate::tile::{Loop, Op, Value};

/// The fewest lanes that save more than their shuffles cost.
const LEAST_LANES: u32 = 4;

/// Lanes that are `stride` apart, and the loop whose slots they share out.
#[derive(Clone, Copy)]
pub struct Deal {
    over: Id<Loop>,
    lanes: u32,
    stride: u32,
}

impl<'a> Lowering<'a> {
    /// How `value` is shared out, if it is an integer that takes a division which is no multiplication.
    pub fn deal_of(&self, value: Id<Value>) -> Option<Deal> {
        let (kernel, loops) = (self.kernel, self.dependencies.of(value));
        let is_division = |own: Id<Value>| {
            matches!(kernel.values[own].op, Op::Binary(Binary::Div | Binary::Rem, _, divisor)
                if kernel.dtype(own).is_integer() && !self.is_constant(divisor))
        };
        let is_load = matches!(kernel.values[value].op, Op::Load(_)) && kernel.dtype(value).is_integer();
        let subgroup = self.workgroup.subgroup.filter(|_| is_load || is_division(value))?;
        (self.shift.is_none() && self.builder.depth() <= self.converged).then_some(())?;

        let over = loops.iter().max_by_key(|&over| self.spread(over).values())?;
        let digits = self.sharing(loops).flat_map(|spread| &spread.digits);
        let within = digits.filter(|own| own.extent.is_power_of_two()).filter_map(|digit| {
            let stride = digit.thread_stride.filter(|own| own.is_power_of_two())?;
            Some((digit.extent.min(subgroup / stride), stride))
        });
        let ((lanes, stride), slots) = (within.max()?, self.spread(over).values());
        let lanes = Some(lanes.min(slots)).filter(|&own| own >= LEAST_LANES && slots.is_power_of_two())?;

        let mut made_of = kernel.closure([value]);
        made_of.retain(|&own| self.dependencies.of(own).contains(over));
        // A vector, or a result in registers, belongs to a slot that the shader knows.
        let is_free = |&own: &Id<Value>| match &kernel.values[own].op {
            Op::Load(access) => {
                self.class(access.param).width == 1 && !kernel.params[access.param].role.is_writable()
            }
            op => *op != Op::Result,
        };
        let is_each = kernel.grain(value, over, &self.dependencies).min(self.granule(over)) == 1;
        (is_each && made_of.iter().all(is_free) && made_of.into_iter().any(is_division)).then_some(Deal {
            over,
            lanes,
            stride,
        })
    }

    fn is_constant(&self, value: Id<Value>) -> bool {
        self.kernel.closure([value]).into_iter().all(|own| match self.kernel.values[own].op {
            Op::Extent(axis) => self.kernel.axes[axis].fixed.is_some(),
            ref op => matches!(op, Op::Literal(_) | Op::Cast(_) | Op::Binary(..)),
        })
    }

    /// Computes `value` at `point`, and at the other slots that are dealt with it.
    pub fn deal(&mut self, value: Id<Value>, point: Point, Deal { over, lanes, stride }: Deal) -> Number<'a> {
        let (dim, spread, own) =
            (self.kernel.loops[over].dim, self.spread(over), self.workgroup.digit(stride, lanes));
        let bits = (0..lanes.ilog2()).map(|bit| (own >> bit & 1) * spread.offset(1 << bit));
        let points = Vec::from_iter(self.neighbours(point, dim, lanes));

        let offset = bits.reduce(|sum, bit| sum + bit).expect("there are several lanes");
        let number = self.shifted(over, (dim, offset), |lowering| lowering.value(value, points[0]));

        let first = self.workgroup.thread % self.workgroup.subgroup.expect("there are lanes") - own * stride;
        for (point, lane) in points.into_iter().zip(0..) {
            let read = |register| self.builder.known_in_lane(to_shared(register), first + lane * stride);
            self.define(value, point, number.map(|register| from_shared(read(register), register)));
        }
        self.value(value, point)
    }
}
