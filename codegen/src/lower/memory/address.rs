//! From subscripts to addresses, and the checks on those that come from data.

use num_integer::Integer;

use super::layout;
use crate::arena::Id;
use crate::call::{Indexed, Window};
use crate::dtype::Dtype;
use crate::lane::{Half, Reg, Uniform};
use crate::lower::{Lowering, Number, Point};
use crate::pass::{LeafClass, Placement, TensorClass};
use crate::scalar::Binary;
use crate::tile::{Access, Axis, IndexPolicy, LocalArray, LoopSet, NO_INDEX, OutOfRange, Param, Subscript};

/// Where an access goes at one point.
pub struct Place<'a> {
    /// In elements, from the start of the binding: that of the vector if the lane is known, and else of the element.
    pub address: Number<'a>,
    pub lane: Option<u32>,
    /// Whether every computed subscript is in range.
    pub in_range: Reg<'a>,
}

/// A position on an axis, with the part that is known kept apart, so that accesses which meet have one address.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub base: Reg<'a>,
    /// The sum wraps.
    pub offset: u32,
}

impl<'a> From<Reg<'a>> for Position<'a> {
    fn from(base: Reg<'a>) -> Self {
        Self { base, offset: 0 }
    }
}

impl<'a> Position<'a> {
    pub fn whole(self) -> Reg<'a> {
        self.base + self.offset
    }
}

impl<'a> Lowering<'a> {
    pub fn class(&self, param: Id<Param>) -> &'a TensorClass {
        self.spec.tensors[param.index()].as_ref().expect("the planner classifies every tensor in use")
    }

    /// A u32, or a u64, that the shader is told word by word.
    fn told(&self, dtype: Dtype, uniform: impl Fn(Half) -> Uniform, name: impl Fn() -> String) -> Number<'a> {
        let word = |half| self.builder.uniform(uniform(half), &name);
        Number::from_stored(dtype, word(0), (dtype == Dtype::U64).then(|| word(1)))
    }

    /// The view's layout at `positions`: a u32 or a u64. Every address in the view fits that type,
    /// so sums that wrap, as those of negative strides do, are exact.
    pub fn address(&self, param: Id<Param>, positions: impl IntoIterator<Item = Position<'a>>) -> Number<'a> {
        let mut known = 0_u32;
        let (Param { name, shape, .. }, class) = (&self.kernel.params[param], self.class(param));
        let dtype = class.address;
        // It changes no value, but tells the builder which bits are clear.
        let aligned = |own: Number<'a>| own.binary(Binary::And, own.like(-i128::from(class.grain)));
        let start =
            aligned(self.told(dtype, |half| Uniform::Offset(param, half), || format!("{name}_offset")));
        let mut address = start;
        for (mode, (leaves, position)) in class.modes.iter().zip(positions).enumerate() {
            let name = |what: &str| format!("{name}_{what}_{}", self.kernel.axes[shape[mode]].name);
            let index = match leaves[..] {
                [LeafClass { stride: Some(stride), .. }] if dtype == Dtype::U32 => {
                    let (base, offset) = position.base.split();
                    known =
                        known.wrapping_add(position.offset.wrapping_add(offset).wrapping_mul(stride as u32));
                    base
                }
                _ => position.whole(),
            };
            let leaves = leaves.iter().enumerate().map(|(leaf, class)| {
                let extent = (leaf + 1 < leaves.len()).then(|| match class.extent {
                    Some(extent) => self.builder.constant(extent),
                    None => {
                        self.builder.uniform(Uniform::LeafExtent { param, mode, leaf }, || name("extent"))
                    }
                });
                let told = || {
                    self.told(
                        dtype,
                        |half| Uniform::LeafStride { param, mode, leaf, half },
                        || name("stride"),
                    )
                };
                (extent, class.stride.map_or_else(|| aligned(told()), |stride| start.like(stride.into())))
            });
            address = layout::offset(address, index, leaves);
        }
        address.binary(Binary::Add, address.like(known.into()))
    }

    /// The loops that decide which element an access reaches.
    pub fn subscript_loops(&self, access: &Access) -> LoopSet {
        self.dependencies.of_all(access.subscripts.iter().map(|subscript| subscript.value))
    }

    pub fn guard(&mut self, access: &Access, point: Point) -> Reg<'a> {
        let guard = access.guard.filter(|_| !self.is_guarded_by_range(access));
        guard.map_or(self.builder.constant(true), |guard| self.value(guard, point).reg())
    }

    /// Where `access` lies in its vectors, unless it goes along them by a loop's own coordinate.
    pub fn placement(&self, access: &Access) -> Option<&'a Placement> {
        self.class(access.param).placements.iter().find(|own| own.subscripts == access.subscripts)
    }

    /// The position that `subscript` names at `point`, if it is in range.
    fn position_of(&mut self, subscript: Subscript, point: Point) -> Position<'a> {
        let polynomial = self
            .polynomials
            .entry(subscript.value)
            .or_insert_with(|| self.kernel.position(subscript))
            .clone();
        let mut sum = Position { base: self.builder.constant(0), offset: polynomial.offset() as u32 };
        for term in polynomial.varying() {
            let product = match term.only_loop(self.kernel) {
                Some(over) => self.split_coordinate(over, point),
                None if let Some((over, modulus)) = term.wrapped_loop(self.kernel) => {
                    let Position { base, offset } = self.split_coordinate(over, point);
                    let within = offset % self.granule(over).gcd(&modulus);
                    Position { base: (base + (offset - within)) % modulus, offset: within }
                }
                None => {
                    let factors =
                        term.factors.iter().map(|&factor| self.value(factor, point).cast(Dtype::U32).reg());
                    factors.reduce(|a, b| a * b).expect("it varies").into()
                }
            };
            let size = product.base * term.coefficient.unsigned_abs() as u32;
            sum.base = if term.coefficient < 0 { sum.base - size } else { sum.base + size };
            sum.offset = sum.offset.wrapping_add(product.offset.wrapping_mul(term.coefficient as u32));
        }
        sum
    }

    pub fn place_of(&mut self, access: &Access, point: Point) -> Place<'a> {
        let (class, mut in_range) = (self.class(access.param), self.builder.constant(true));
        let mut positions = Vec::new();
        for (mode, &subscript) in access.subscripts.iter().enumerate() {
            let (number, axis) =
                (self.value(subscript.value, point), self.kernel.params[access.param].shape[mode]);
            positions.push(self.position_of(subscript, point));
            if self.kernel.subscript_loop(access, mode).is_some()
                || self.spec.in_range.contains(&(subscript.value, axis))
                || self.is_limited(subscript, axis)
            {
                continue;
            }
            let fits = position(number, self.extent(axis).into(), false).1;
            if subscript.reports {
                let is_bad = self.happens(access, point) & !fits;
                self.report.note(is_bad, Indexed::Axis(access.param, axis), number);
            }
            in_range = in_range & fits;
        }
        let lane = self.placement(access).map_or(Some(0), |placement| {
            let moves =
                class.modes.iter().zip(&positions).map(|(leaves, position)| {
                    position.offset.wrapping_mul(leaves[0].stride.unwrap_or(0) as u32)
                });
            Some(moves.fold(placement.phase?, u32::wrapping_add) % class.width)
        });
        let address = self.address(access.param, positions);
        Place { address: address.binary(Binary::Sub, address.like(lane.unwrap_or(0).into())), lane, in_range }
    }

    /// Whether `point` is inside every edge that matters to `access`, and its guard holds.
    pub fn happens(&mut self, access: &Access, point: Point) -> Reg<'a> {
        self.mask(self.dependencies.of_all(access.operands()), point) & self.guard(access, point)
    }

    /// The position on `axis` that an index argument's element stands for, or [`NO_INDEX`].
    pub fn resolve(
        &mut self,
        index: Number<'a>,
        was_read: Reg<'a>,
        param: Id<Param>,
        axis: Id<Axis>,
        policy: IndexPolicy,
    ) -> Reg<'a> {
        let (extent, window) = (self.extent(axis), self.class(param).window);
        let total = match window {
            Some(dtype) => {
                self.told(dtype, |half| Uniform::WindowTotal(param, half), || "window_total".into())
            }
            None => extent.into(),
        };
        let (mut position, mut fits) = position(index, total, !policy.non_negative);
        if policy.out_of_range == OutOfRange::Clamp {
            let nearest = total.like(0).or_else(is_negative(index), total.binary(Binary::Sub, total.like(1)));
            position = position.or_else(fits, nearest);
            fits = total.binary(Binary::Ne, total.like(0)).reg();
        }
        if policy.out_of_range != OutOfRange::Skip {
            self.report.note(was_read & !fits, Indexed::Axis(param, axis), index);
        }
        if window.is_none() {
            return position.reg().or_else(was_read & fits, NO_INDEX);
        }
        let origin =
            self.told(total.dtype, |half| Uniform::WindowOrigin(param, half), || "window_origin".into());
        let local = position.binary(Binary::Sub, origin);
        let is_here =
            was_read & fits & local.binary(Binary::Lt, Number::from(extent).cast(total.dtype)).reg();
        let owns_bad = !(was_read & fits) & origin.binary(Binary::Eq, origin.like(0)).reg();
        local
            .cast(Dtype::U32)
            .reg()
            .or_else(is_here, extent.like(NO_INDEX).or_else(owns_bad, Window::ELSEWHERE))
    }

    /// An [`Op::Position`](crate::tile::Op::Position), from its `operands`. It reports only where it `is_inside`.
    pub fn position_in(&self, array: Id<LocalArray>, operands: &[Number<'a>], is_inside: Reg<'a>) -> Reg<'a> {
        let guard = operands.get(1).map_or(self.builder.constant(true), |guard| guard.reg());
        let length = self.builder.constant(self.kernel.arrays[array].length);
        let (position, fits) = position(operands[0], length.into(), false);
        self.report.note(is_inside & guard & !fits, Indexed::Array(array), operands[0]);
        position.reg().or_else(guard & fits, NO_INDEX)
    }

    /// The last segment that starts at or before `item`, if it reaches that far: a binary search, unrolled.
    pub fn segment_of(&self, offsets: Id<Param>, item: Reg<'a>) -> Reg<'a> {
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

/// An integer as a position below `extent`, a u32 or u64, in that type; and whether it is one. All its bits count.
fn position<'a>(index: Number<'a>, extent: Number<'a>, counts_from_end: bool) -> (Number<'a>, Reg<'a>) {
    let (negative, mut position) = (is_negative(index), index.cast(extent.dtype));
    if counts_from_end {
        position = position.binary(Binary::Add, extent.or_else(negative, extent.like(0)));
    }
    let mut fits = position.binary(Binary::Lt, extent).reg();
    if !counts_from_end {
        fits = fits & !negative;
    }
    if let Some(high) = index.registers().nth(1).filter(|_| extent.dtype == Dtype::U32) {
        fits = fits & high.equals(-negative.word());
    }
    (position, fits)
}
