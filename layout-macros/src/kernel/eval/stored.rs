//! Places in tensors: elements, rows along fixed axes, and the parts of elements that are arrays or structs.
//!
//! The IR knows only tensors of scalars. One of arrays or structs has one more axis there, along an element's *units*:
//! its scalars if they have one type, and otherwise unsigned integers of the size of the smallest.

use std::collections::HashSet;

use cosize_codegen::arena::Id;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::{Access, Axis, NO_INDEX, Op, Param, Role, Subscript, Type};
use syn::{Expr, ExprIndex};

use super::place::Step;
use super::{Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Site, all};
use crate::kernel::tree::{Shape, Tree};

/// The most parts of an array that is updated whole.
const SMALL_ARRAY: usize = 64;

#[derive(Clone)]
pub(super) struct InTensor {
    param: Id<Param>,
    /// A row has fewer than the tensor has axes.
    subscripts: Vec<Subscript>,
    pub site: Site,
    /// In a tensor of arrays or structs.
    part: Option<Part>,
}

/// A part of an element.
#[derive(Clone)]
struct Part {
    ty: Tree<Ty>,
    /// The units before it, and those that run-time subscripts add.
    offset: u32,
    moved: Option<Node>,
    /// Whether those subscripts are in range.
    guard: Option<Node>,
}

fn concrete(ty: Ty) -> Option<Dtype> {
    if let Ty::Known(Type::Concrete(dtype)) = ty { Some(dtype) } else { None }
}

/// How many of `unit` a scalar takes.
fn units(scalar: Ty, unit: Type) -> u32 {
    concrete(scalar).zip(concrete(Ty::Known(unit))).map_or(1, |(own, unit)| own.bits() / unit.bits())
}

impl Evaluator<'_> {
    /// The unit of elements of the type `ty`, and the axis along an element's units.
    pub fn units_of(&mut self, ty: &Tree<Ty>, site: &syn::Type) -> Outcome<(Type, Id<Axis>)> {
        let (name, scalars) = (self.describe(ty), ty.leaves());
        if ty.any_shape(&|shape| *shape == Shape::Tuple) {
            return self.fail(
                site,
                "a tuple has no fixed layout in memory; write an array or a `#[repr(C)]` struct",
            );
        }
        let dtypes: Option<Vec<_>> = scalars.iter().map(|&scalar| concrete(scalar)).collect();
        let unit = match (scalars.first(), dtypes) {
            (None, _) => return self.fail(site, format!("`{name}` holds no scalar")),
            (Some(&first @ Ty::Known(known)), _) if scalars.iter().all(|&own| own == first) => known,
            (_, Some(dtypes)) if !dtypes.iter().any(|own| matches!(own, Dtype::F64 | Dtype::Bool)) => {
                dtypes.into_iter().min_by_key(|own| own.bits()).expect("it has a scalar").unsigned().into()
            }
            _ => {
                let message = format!(
                    "`{name}` mixes types, so it cannot hold an `f64`, a `bool` or a type parameter; give those a tensor of their own"
                );
                return self.fail(site, message);
            }
        };
        Ok((unit, self.axis_of_extent(scalars.iter().map(|&scalar| units(scalar, unit)).sum())))
    }

    /// The axes of a tensor as it was declared.
    pub(super) fn declared_axes(&self, param: Id<Param>) -> Vec<Id<Axis>> {
        let shape = &self.graph.kernel.params[param].shape;
        shape[..shape.len() - usize::from(self.element_types.contains_key(&param))].to_vec()
    }

    pub(super) fn in_tensor(&self, param: Id<Param>, subscripts: Vec<Subscript>, site: Site) -> InTensor {
        let part = self.element_types.get(&param).map(|ty| Part {
            ty: ty.clone(),
            offset: 0,
            moved: None,
            guard: None,
        });
        InTensor { param, subscripts, site, part }
    }

    /// The next axis, if `place` is a row.
    fn row_axis(&self, place: &InTensor) -> Option<Id<Axis>> {
        self.declared_axes(place.param).get(place.subscripts.len()).copied()
    }

    fn row_length(&self, axis: Id<Axis>) -> u32 {
        self.graph.kernel.axes[axis].fixed.expect("a row is along fixed axes")
    }

    pub(super) fn stored_type_of(&self, place: &InTensor) -> Tree<Ty> {
        let Param { role, ty, .. } = self.graph.kernel.params[place.param];
        let scalar = if matches!(role, Role::Index { .. }) { Ty::U32 } else { Ty::Known(ty) };
        let element = place.part.as_ref().map_or(Tree::Leaf(scalar), |part| part.ty.clone());
        let rows = self.declared_axes(place.param).split_off(place.subscripts.len());
        rows.into_iter().rev().fold(element, |inner, axis| {
            Tree::Group(Shape::Array, vec![inner; self.row_length(axis) as usize].into())
        })
    }

    fn units_in(&self, param: Id<Param>, ty: &Tree<Ty>) -> u32 {
        ty.leaves().into_iter().map(|scalar| units(scalar, self.graph.kernel.params[param].ty)).sum()
    }

    /// A field of `place`, or one of its items.
    pub(super) fn stored_part(&mut self, mut place: InTensor, position: usize) -> InTensor {
        if self.row_axis(&place).is_some() {
            place.subscripts.push(Subscript { value: self.graph.literal(position as u32), reports: false });
        } else if let Some(part) = &mut place.part
            && let Tree::Group(_, parts) = part.ty.clone()
        {
            part.offset += parts[..position].iter().map(|own| self.units_in(place.param, own)).sum::<u32>();
            part.ty = parts[position].clone();
        }
        place
    }

    /// Whether `place` is a small array that may be assigned in place, and `subscript` moves with data and with no loop.
    pub(super) fn is_updated_whole(&self, place: &InTensor, subscript: Node) -> bool {
        let (mut pending, mut seen, mut has_data) = (vec![subscript], HashSet::new(), false);
        while let Some(node) = pending.pop() {
            match self.graph.op(node) {
                Op::Coordinate(_) => return false,
                Op::Load(load) if matches!(self.graph.kernel.params[load.param].role, Role::Index { .. }) => {
                    return false;
                }
                Op::Load(_) | Op::Result => has_data = true,
                op => pending.extend(op.operands().into_iter().filter(|&operand| seen.insert(operand))),
            }
        }
        has_data
            && self.open.is_empty()
            && self.graph.kernel.params[place.param].role == Role::InOut
            && self.stored_type_of(place).size() <= SMALL_ARRAY
    }

    /// The item of the array `place`, which has `length` of them, at `subscript`.
    pub(super) fn stored_item(
        &mut self,
        mut place: InTensor,
        length: usize,
        subscript: Node,
        index: &ExprIndex,
    ) -> Outcome<InTensor> {
        if let Some(axis) = self.row_axis(&place) {
            let name = self.graph.kernel.params[place.param].name.clone();
            place.subscripts.push(self.subscript(&name, axis, subscript, &index.index)?);
            return Ok(place);
        }
        let position = match self.array_step(index, subscript, length)? {
            Step::Fixed(position) => return Ok(self.stored_part(place, position)),
            Step::Chosen(position) => position,
        };
        let kernel = &self.graph.kernel;
        let is_inside = matches!(*self.graph.op(subscript), Op::Coordinate(over)
            if kernel.axes[kernel.loops[over].axis].fixed.is_some_and(|extent| extent as usize <= length));
        let mut place = self.stored_part(place, 0);
        let part = place.part.as_mut().expect("an array that is no row is in an element");
        let number = self.graph.node(Op::Cast(subscript), Ty::U32);
        let distance = self.with(number, Binary::Mul, self.units_in(place.param, &part.ty));
        part.moved =
            Some(part.moved.map_or(distance, |moved| self.graph.binary(Binary::Add, moved, distance)));
        if !is_inside {
            let exists = self.with(position, Binary::Ne, NO_INDEX);
            part.guard = Some(self.graph.and(part.guard, exists));
        }
        Ok(place)
    }

    /// For each scalar of `place`, its units.
    pub(super) fn accesses(&mut self, place: &InTensor) -> Vec<Vec<Access>> {
        let scalar = match self.stored_type_of(place) {
            Tree::Leaf(scalar) => scalar,
            Tree::Group(_, parts) => {
                let parts: Vec<_> = (0..parts.len()).map(|at| self.stored_part(place.clone(), at)).collect();
                return parts.iter().flat_map(|part| self.accesses(part)).collect();
            }
        };
        let Some(Part { offset, moved, guard, .. }) = place.part else {
            return vec![vec![self.access(place.param, place.subscripts.clone())]];
        };
        let count = units(scalar, self.graph.kernel.params[place.param].ty);
        let unit = |unit| {
            let value = match moved {
                Some(moved) => self.with(moved, Binary::Add, unit),
                None => self.graph.literal(unit),
            };
            let subscripts =
                [&place.subscripts[..], &[Subscript { value, reports: moved.is_some() }]].concat();
            let access = self.access(place.param, subscripts);
            Access { guard: guard.map(|own| self.graph.and(access.guard, own)).or(access.guard), ..access }
        };
        vec![(offset..offset + count).map(unit).collect()]
    }

    pub(super) fn read_stored(&mut self, place: &InTensor) -> Outcome<Val> {
        let ty = self.stored_type_of(place);
        self.spend(ty.size())?;
        let scalars = ty.leaves().into_iter().zip(self.accesses(place)).map(|(scalar, units)| {
            let units = all(units.iter().map(|unit| self.load(unit, place.site)))?;
            Ok(self.joined(&units, scalar))
        });
        Ok(ty.refill(all(scalars)?))
    }

    pub(super) fn write_stored(&mut self, place: &InTensor, new: &Val, source: &Expr) -> Outcome<()> {
        self.unify(&self.stored_type_of(place), new, source)?;
        for (value, units) in new.leaves().into_iter().zip(self.accesses(place)) {
            for (number, access) in (0..).zip(units) {
                let unit = self.unit_of(value, number, Ty::Known(self.graph.kernel.params[place.param].ty));
                self.store(access, place.site, unit);
            }
        }
        Ok(())
    }

    /// The scalar that has these `units`, the lowest first.
    fn joined(&mut self, units: &[Node], scalar: Ty) -> Node {
        let unit = self.graph.ty(units[0]);
        let Some((own, unit)) = concrete(scalar).zip(concrete(unit)).filter(|(own, unit)| own != unit) else {
            return units[0];
        };
        let mut bits = self.graph.convert(units[0], Ty::of(own.unsigned()));
        for (number, &higher) in (1..).zip(&units[1..]) {
            let (higher, by) = (
                self.graph.convert(higher, Ty::of(own.unsigned())),
                self.graph.literal(number * unit.bits()),
            );
            let higher = self.graph.binary(Binary::Shl, higher, by);
            bits = self.graph.binary(Binary::Or, bits, higher);
        }
        self.graph.node(Op::Bitcast(bits), scalar)
    }

    /// The unit of `value` with this `number`.
    fn unit_of(&mut self, value: Node, number: u32, unit: Ty) -> Node {
        let types = concrete(self.graph.ty(value)).zip(concrete(unit));
        let Some((own, dtype)) = types.filter(|(own, unit)| own != unit) else { return value };
        let (bits, by) = (
            self.graph.node(Op::Bitcast(value), Ty::of(own.unsigned())),
            self.graph.literal(number * dtype.bits()),
        );
        let shifted = self.graph.binary(Binary::Shr, bits, by);
        self.graph.convert(shifted, unit)
    }
}
