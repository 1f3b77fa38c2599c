//! Affine subscripts: small coefficients times coordinates, plus a constant, with each way to treat their edges.

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;

use super::tensors::Placed;
use super::{Generator, Scope};

/// How far apart the loads of one stencil may be.
const HALO: i64 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    /// The axis has room for every position.
    Inside,
    Guarded,
    Clamped,
    /// The last position is one past the end, which is an error.
    Strays,
}

/// The subscript on one axis.
struct Map {
    axis: Id<Axis>,
    terms: Vec<(i64, Id<Loop>)>,
    offset: i64,
    edge: Edge,
    /// What it is computed in.
    dtype: Dtype,
}

impl Generator {
    /// Loads of neighbouring elements of a new tensor.
    pub(super) fn stencil(&mut self, scope: &Scope, guard: Option<Id<Value>>) -> Vec<Access> {
        let mut loops = scope.loops.clone();
        loops.retain(|&over| self.may_subscript(self.kernel.loops[over].axis) && self.rng.u8(..6) > 0);
        let mut maps = Vec::new();
        while !loops.is_empty() {
            let mut own = vec![loops.remove(0)];
            if !loops.is_empty() && self.rng.u8(..3) == 0 {
                own.push(loops.remove(self.rng.usize(..loops.len())));
            }
            let terms = self.terms(&own);
            maps.push(self.map(terms, &[Edge::Inside, Edge::Guarded, Edge::Clamped]));
        }
        let fields = (maps.is_empty() || self.rng.u8(..3) == 0).then(|| self.rng.u32(2..=4));
        let mut shape: Vec<_> = maps.iter().map(|map| map.axis).collect();
        shape.extend(fields.map(|fields| self.fixed_axis(fields)));
        let dtype = self.dtype();
        let param = self.tensor(Role::In, dtype, shape);

        let moves = fields.is_none() || self.rng.bool();
        let load = |tap: u32| {
            let mut access = Access { param, subscripts: Vec::new(), guard };
            for map in &maps {
                let shift = if moves { self.rng.i64(0..=HALO) } else { 0 };
                access.subscripts.push(self.subscript(map, shift, &mut access.guard));
            }
            let field = fields.map(|fields| self.kernel.literal(tap % fields));
            access.subscripts.extend(field.map(|value| Subscript { value, reports: true }));
            access
        };
        let taps = 1 + (param.index() as u32 + fields.unwrap_or(0)) % 4;
        (0..taps).map(load).collect()
    }

    /// A different position on a new axis for each step of `over`, and of `inner` if there is one.
    pub(super) fn spread(&mut self, over: Id<Loop>, inner: Option<Id<Loop>>) -> Placed {
        let mut terms = self.terms(&[over]);
        if let Some(inner) = inner {
            // Rows of `inner`, with or without a gap between them.
            let pitch = i64::from(self.steps(inner).max(2)) + self.rng.i64(0..2);
            terms = vec![(terms[0].0.signum() * pitch, over), (self.rng.choice([1, -1]).unwrap(), inner)];
        }
        let map = self.map(terms, &[Edge::Inside]);
        (map.axis, self.subscript(&map, HALO, &mut None))
    }

    fn terms(&mut self, loops: &[Id<Loop>]) -> Vec<(i64, Id<Loop>)> {
        let coefficients = [1, 1, 1, 1, 1, -1, -1, 2, 2, -2, 3, 4];
        loops.iter().map(|&over| (self.rng.choice(coefficients).unwrap(), over)).collect()
    }

    fn map(&mut self, terms: Vec<(i64, Id<Loop>)>, edges: &[Edge]) -> Map {
        let loops: Vec<_> = terms.iter().map(|&(_, over)| over).collect();
        let edge = if self.take_fault(&loops) { Edge::Strays } else { *self.rng.choice(edges).unwrap() };
        let reaches = terms.iter().map(|&(by, over)| by * (i64::from(self.steps(over)) - 1).max(0));
        let below: i64 = reaches.clone().filter(|&reach| reach < 0).sum();
        let length = reaches.map(i64::abs).sum::<i64>() + 1;

        let before = self.rng.choice([0, 0, 1, 4]).unwrap();
        let (axis, start) = match edge {
            Edge::Inside => {
                let after = self.rng.i64(0..3);
                (self.axis((before + length + HALO + after) as u32), before)
            }
            Edge::Strays => (self.axis((before + length + HALO - 1) as u32), before),
            _ if self.steps(terms[0].1) > 0 && self.rng.bool() => (self.kernel.loops[terms[0].1].axis, -1),
            _ => {
                let (shorter, start) = (self.rng.i64(0..3), self.rng.i64(-4..=1));
                (self.axis((length - shorter).max(1) as u32), start)
            }
        };
        let dtype = self.rng.choice([Dtype::U32, Dtype::I32]).unwrap();
        Map { axis, terms, offset: start - below, edge, dtype }
    }

    /// The sum of the terms of `map` that have this sign, without the sign.
    fn side(&mut self, map: &Map, offset: i64, sign: i64) -> Option<Id<Value>> {
        let mut terms = Vec::new();
        for &(by, over) in map.terms.iter().filter(|(by, _)| by.signum() == sign) {
            let coordinate = self.kernel.convert(self.kernel.loops[over].coordinate, map.dtype);
            let factor = self.number(by.abs(), map.dtype);
            let is_bare = by.abs() == 1;
            terms.push(if is_bare {
                coordinate
            } else {
                self.kernel.binary(Binary::Mul, factor, coordinate)
            });
        }
        terms.extend((offset.signum() == sign).then(|| self.number(offset.abs(), map.dtype)));
        terms.into_iter().reduce(|sum, term| self.kernel.binary(Binary::Add, sum, term))
    }

    fn number(&mut self, number: i64, dtype: Dtype) -> Id<Value> {
        self.kernel.value(Op::Literal((number as u32).into()), dtype)
    }

    /// The subscript of `map`, written as an author would in its type. A guarded edge adds to `guard`.
    fn subscript(&mut self, map: &Map, shift: i64, guard: &mut Option<Id<Value>>) -> Subscript {
        let [added, taken] = [1, -1].map(|sign| self.side(map, map.offset + shift, sign));
        let [zero, one] = [0, 1].map(|number| self.number(number, map.dtype));
        let (kernel, added, is_signed) = (&mut self.kernel, added.unwrap_or(zero), map.dtype == Dtype::I32);
        let extent = kernel.value(Op::Extent(map.axis), Dtype::U32);
        let extent = kernel.convert(extent, map.dtype);
        let mut value = taken.map_or(added, |taken| kernel.binary(Binary::Sub, added, taken));
        if map.edge == Edge::Guarded {
            let has_begun = taken.map(|taken| match is_signed {
                true => kernel.binary(Binary::Le, zero, value),
                false => kernel.binary(Binary::Le, taken, added),
            });
            let tests = [*guard, has_begun, Some(kernel.binary(Binary::Lt, value, extent))];
            *guard = tests.into_iter().flatten().reduce(|a, b| kernel.binary(Binary::And, a, b));
        } else if map.edge == Edge::Clamped {
            if is_signed {
                value = kernel.binary(Binary::Max, value, zero);
            } else if let Some(taken) = taken {
                let raised = kernel.binary(Binary::Max, added, taken);
                value = kernel.binary(Binary::Sub, raised, taken);
            }
            let last = kernel.binary(Binary::Sub, extent, one);
            value = kernel.binary(Binary::Min, value, last);
        }
        let is_own =
            matches!(kernel.values[value].op, Op::Coordinate(over) if kernel.loops[over].axis == map.axis);
        Subscript { value, reports: !is_own }
    }
}
