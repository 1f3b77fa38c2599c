//! From subscripts to addresses, and the checks on those that come from data.

use super::{Lowering, Number, Point};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::ir::{Access, Axis, IndexPolicy, LoopSet, NO_INDEX, OutOfRange, Param};
use crate::lane::Reg;
use crate::scalar::Binary;
use crate::spec::{TensorClass, Uniform};

/// Where an access goes at one point.
pub struct Place<'a> {
    /// In elements, from the start of the binding.
    pub address: Reg<'a>,
    /// Whether every subscript from data is in range.
    pub in_range: Reg<'a>,
}

impl<'a> Lowering<'a> {
    pub(super) fn class(&self, param: Id<Param>) -> &'a TensorClass {
        self.spec.tensors[param.index()].as_ref().expect("the planner classifies every tensor in use")
    }

    /// The view's layout at `positions`. The launch proved that no address in the view leaves 32 bits, so sums that
    /// wrap, as those of negative strides do, are exact.
    pub(super) fn address(&self, param: Id<Param>, positions: &[Reg<'a>]) -> Reg<'a> {
        let Param { name, shape, .. } = &self.kernel.params[param];
        let mut address = self.builder.uniform(Uniform::Offset(param), || format!("{name}_offset"));
        for (mode, (leaves, &position)) in self.class(param).modes.iter().zip(positions).enumerate() {
            let number = |known: Option<u32>, uniform, what: &str| match known {
                Some(known) => self.builder.constant(known),
                None => self
                    .builder
                    .uniform(uniform, || format!("{name}_{what}_{}", self.kernel.axes[shape[mode]].name)),
            };
            let mut rest = position;
            for (leaf, class) in leaves.iter().enumerate() {
                let mut digit = rest;
                if leaf + 1 < leaves.len() {
                    let extent = number(class.extent, Uniform::LeafExtent { param, mode, leaf }, "extent");
                    rest = digit / extent;
                    digit = if class.extent.is_some() { digit % extent } else { digit - rest * extent };
                }
                address = address
                    + digit * number(class.stride, Uniform::LeafStride { param, mode, leaf }, "stride");
            }
        }
        address
    }

    /// The loops that decide which element an access reaches.
    pub(super) fn subscript_loops(&self, access: &Access) -> LoopSet {
        self.dependencies.of_all(access.subscripts.iter().map(|subscript| subscript.value))
    }

    pub(super) fn guard(&mut self, access: &Access, point: Point) -> Reg<'a> {
        access.guard.map_or(self.builder.constant(true), |guard| self.value(guard, point).reg())
    }

    pub(super) fn place_of(&mut self, access: &Access, point: Point) -> Place<'a> {
        let mut in_range = self.builder.constant(true);
        let mut positions = Vec::new();
        for (mode, subscript) in access.subscripts.iter().enumerate() {
            let number = self.value(subscript.value, point);
            if self.kernel.subscript_loop(access, mode).is_some() {
                positions.push(number.reg());
                continue;
            }
            let axis = self.kernel.params[access.param].shape[mode];
            let (position, fits) = position(number, self.extent(axis), false);
            if subscript.reports {
                let is_bad = self.happens(access, point) & !fits;
                self.report.note(is_bad, access.param, axis, number);
            }
            positions.push(position);
            in_range = in_range & fits;
        }
        Place { address: self.address(access.param, &positions), in_range }
    }

    /// Whether `point` is inside every edge that matters to `access`, and its guard holds.
    pub(super) fn happens(&mut self, access: &Access, point: Point) -> Reg<'a> {
        self.mask(self.dependencies.of_all(access.operands()), point) & self.guard(access, point)
    }

    /// The position on `axis` that an index argument's element stands for, or [`NO_INDEX`].
    pub(super) fn resolve(
        &mut self,
        index: Number<'a>,
        was_read: Reg<'a>,
        param: Id<Param>,
        axis: Id<Axis>,
        policy: IndexPolicy,
    ) -> Reg<'a> {
        let extent = self.extent(axis);
        let (mut position, mut fits) = position(index, extent, !policy.non_negative);
        if policy.out_of_range == OutOfRange::Clamp {
            position = position.or_else(fits, (extent - 1).unless(is_negative(index), 0));
            fits = extent.gt(0);
        }
        if policy.out_of_range != OutOfRange::Skip {
            self.report.note(was_read & !fits, param, axis, index);
        }
        position.or_else(was_read & fits, NO_INDEX)
    }

    /// The last segment that starts at or before `item`, if it reaches that far: a binary search, unrolled.
    pub(super) fn segment_of(&self, offsets: Id<Param>, item: Reg<'a>) -> Reg<'a> {
        let bounds = self.extent(self.kernel.params[offsets].shape[0]);
        // How many offsets are at most `item`.
        let mut passed = item.like(0);
        for step in (0..self.class(offsets).search_steps).rev() {
            let next = passed + (1 << step);
            let exists = next.le(bounds);
            passed = next.or_else(exists & self.read_at(offsets, &[next - 1], exists).le(item), passed);
        }
        (passed - 1).or_else(passed.lt(bounds), NO_INDEX)
    }
}

fn is_negative(index: Number<'_>) -> Reg<'_> {
    index.binary(Binary::Lt, index.like(0)).reg()
}

/// An integer as a position below `extent`, and whether it is one. All its bits count.
fn position<'a>(index: Number<'a>, extent: Reg<'a>, counts_from_end: bool) -> (Reg<'a>, Reg<'a>) {
    let (negative, low) = (is_negative(index), index.cast(Dtype::U32).reg());
    let position = if counts_from_end { low + extent.or_else(negative, 0) } else { low };
    let mut fits = position.lt(extent);
    if !counts_from_end {
        fits = fits & !negative;
    }
    if let Some(high) = index.registers().nth(1) {
        fits = fits & high.equals(-negative.word());
    }
    (position, fits)
}
