//! The functions that only CuTe's spellings need. Where CuTe's function differs from ours, the one here is CuTe's.
//!
//! The macros take any name in these tables for the algebra's, so `cute_` keeps `get` and the like for Rust.

use alloc::vec::Vec;

use super::bodies::{compose, compose_kind, give, layout_kind, lift, order};
use super::functions::Body::{Gives, Repeat, Varies};
use super::functions::{Function, function};
use super::operands::{Operands, at, mode_number};
use super::{Kind, Value, syntax};
use crate::partition::mode_sizes;
use crate::{CoordLayout, IntTuple, Layout, LayoutError, Leaf, Nested, Result, Slice, Tiler, steps};

#[rustfmt::skip]
pub(super) static FOREIGN: &[Function] = &[
    function("composition(a, b)", "`compose`, without the modes that a tiler does not reach", Varies(compose_kind, composition)),
    function("make_identity_layout(shape..)", "`identity`, with an axis for each leaf",
        Varies(|kinds| if kinds == [Kind::Int] { Kind::Layout } else { Kind::Coords }, identity)),
    function("make_ordered_layout(shape, order)", "`ordered`, with no ties",
        Gives(Kind::Layout, |o| give(Layout::ordered(o.get::<IntTuple>(0)?, order(o, 1)?)))),

    function("cute_int(value)", "", Gives(Kind::Int, |o| give(o.get::<i64>(0)))),
    function("cute_ceil_div(a, b)", "", Gives(Kind::Int, |o| syntax::arithmetic(o, "/", ceil_div))),
    function("cute_tiler(modes)", "", Gives(Kind::Tiler, |o| give(o.get::<Tiler>(0)))),
    function("cute_basis(step, path)", "", Gives(Kind::Steps, basis)),
    function("cute_tensor(layout)", "", Varies(layout_kind, tensor)),
    function("cute_get(a, path)", "",
        Varies(layout_kind, |o| regroup(o, |l| o.modes(1)?.into_iter().try_fold(l.clone(), |l, mode| l.mode(mode))))),
    function("cute_select(a, modes)", "", Varies(layout_kind, |o| regroup(o, |l| l.select(&o.modes(1)?)))),
    function("cute_take(a, start, end)", "", Varies(layout_kind, |o| regroup(o, |l| group(l, o)?.mode(mode_number(o.get(1)?)?)))),
    function("cute_group(a, start, end?)", "", Varies(layout_kind, |o| regroup(o, |l| group(l, o)))),
    function("cute_flatten(a)", "", Varies(layout_kind, |o| regroup(o, |l| Ok(l.flatten())))),
    function("cute_mode_sizes(shape)", "", Gives(Kind::Tuple, |o| Ok(mode_sizes(&o.domain()?).into()))),
    function("cute_filter_zeros(layout)", "",
        Repeat(|l, _| l.map_leaves(|_, leaf| Ok(if leaf.stride == 0 { Leaf::UNIT } else { leaf })))),
    function("cute_append(a, mode, rank?)", "", Varies(layout_kind, |o| extend(o, |old, new| old.concat(new)))),
    function("cute_prepend(a, mode, rank?)", "", Varies(layout_kind, |o| extend(o, |old, new| new.concat(old)))),
    function("cute_dice(a, step)", "", Varies(layout_kind, dice)),
    function("cute_slice(a, coord)", "", Varies(layout_kind, slice)),
    function("cute_tile_right(block, shape)", "", Repeat(tile_right)),

    // The parser replaces these wherever they have a meaning.
    function("cute_pointer(parts..)", "", Gives(Kind::Layout, |_| misplaced("expected `o` and a layout after the pointer"))),
    function("cute_origin(origin)", "", Gives(Kind::Tuple, |o| Ok(o.0[0].clone()))),
    function("cute_element(bits)", "", Gives(Kind::Int, |_| misplaced("a type is no value; write a number in its place"))),
    function("cute_LayoutLeft(none?)", "", Gives(Kind::Tuple, |_| misplaced(TAG))),
    function("cute_LayoutRight(none?)", "", Gives(Kind::Tuple, |_| misplaced(TAG))),
    function("cute_bits(element)", "", Gives(Kind::Int, |_| misplaced(UNREAD))),
    function("cute_view(iterator, layout)", "", Gives(Kind::Layout, |_| misplaced(UNREAD))),
    function("cute_composed(outer, offset, inner)", "", Gives(Kind::Layout, |_| misplaced(UNREAD))),
];

const TAG: &str = "`LayoutLeft` and `LayoutRight` stand only for the whole stride or order of a shape";
const UNREAD: &str = "this call has a meaning only in text";

fn misplaced(message: &str) -> Result<Value> {
    Err(LayoutError::Syntax { message: message.into() })
}

/// CuTe's formula, which rounds up only for positive numbers.
fn ceil_div(a: i64, b: i64) -> Option<i64> {
    a.checked_add(b)?.checked_sub(1)?.checked_div(b)
}

fn composition(operands: &Operands) -> Result<Value> {
    let whole = compose(operands)?;
    match operands.get::<Tiler>(1) {
        Ok(tiler @ Tiler::ByMode(_)) if operands.0[0].kind() != Kind::Swizzle => {
            lift(&Operands(&[whole]), |layout| reached(layout, &tiler))
        }
        _ => Ok(whole),
    }
}

/// The modes that the tiler names.
fn reached(layout: &Layout, tiler: &Tiler) -> Result<Layout> {
    let Tiler::ByMode(tilers) = tiler else { return Ok(layout.clone()) };
    Layout::try_from_modes(layout.modes().zip(tilers.iter()).map(|(mode, tiler)| reached(&mode, tiler)))
}

fn identity(operands: &Operands) -> Result<Value> {
    match operands.shape()? {
        Nested::One(extent) => give(Layout::new(extent, 1)),
        shape => give(CoordLayout::nested_identity(shape)),
    }
}

/// `E<0,1>` is `1@1@0`.
fn basis(operands: &Operands) -> Result<Value> {
    let path = operands.numbers(1)?;
    if path.len() > crate::limits::MAX_DEPTH {
        return Err(LayoutError::TOO_DEEP);
    }
    path.into_iter().rev().try_fold(syntax::one_stride(operands, 0)?, steps::along).map(syntax::from_stride)
}

fn tensor(operands: &Operands) -> Result<Value> {
    lift(operands, |layout| Ok(layout.clone()))
}

/// A layout whose strides are the numbers of a tuple.
fn carrier(tuple: &IntTuple) -> Result<Layout> {
    Layout::new(tuple.map(|_| 1), tuple)
}

/// Moves the modes of a layout, or those of a tuple, which stays one.
fn regroup(operands: &Operands, operation: impl Fn(&Layout) -> Result<Layout>) -> Result<Value> {
    match &operands.0[0] {
        Value::Tuple(tuple) => Ok(operation(&carrier(tuple)?)?.stride().into()),
        _ => lift(operands, operation),
    }
}

fn group(layout: &Layout, operands: &Operands) -> Result<Layout> {
    layout.group(mode_number(operands.get(1)?)?..mode_number(operands.get_or(2, layout.rank() as i64)?)?)
}

/// Adds a mode once, or until there are as many as the third operand says.
fn extend(operands: &Operands, join: fn(&Layout, &Layout) -> Result<Layout>) -> Result<Value> {
    let mode = match &operands.0[0] {
        Value::Tuple(_) => carrier(&operands.get(1)?)?,
        whole @ Value::Coords(_) => return Err(whole.unexpected("a tuple or a layout of offsets")),
        _ => operands.layout(1)?,
    };
    regroup(operands, |layout| {
        let rank = operands.get_or(2, layout.rank() as i64 + 1)?;
        match rank.checked_sub(layout.rank() as i64) {
            Some(0) => Ok(layout.clone()),
            Some(more @ 1..) => join(layout, &Layout::from_modes((0..more).map(|_| mode.clone()))?),
            _ => Err(LayoutError::invalid("the rank to fill up to", rank, "at least the rank that it has")),
        }
    })
}

fn dice(operands: &Operands) -> Result<Value> {
    let step: Slice = operands.get(1)?;
    let diced = match &operands.0[0] {
        Value::Tiler(tiler) => give(tiler.project(&step)),
        Value::Slice(coord) => give(coord.project(&step)),
        _ => regroup(operands, |layout| layout.project(&step)),
    };
    diced.map_err(|error| at(1, error))
}

/// CuTe's slice of a plain layout has no offset.
fn slice(operands: &Operands) -> Result<Value> {
    let coord: Slice = operands.get(1)?;
    match &operands.0[0] {
        Value::Tuple(tuple) => {
            Ok(carrier(tuple)?.slice(coord.map(|index| index.map(|_| 0)))?.layout.stride().into())
        }
        Value::Layout(layout) => Ok(layout.slice(coord)?.layout.into()),
        _ => lift(operands, |layout| layout.slice(&coord)),
    }
}

fn tile_right(block: &Layout, operands: &Operands) -> Result<Layout> {
    let shape: IntTuple = operands.get(1)?;
    let order: Vec<i64> = (0..shape.modes().len() as i64).rev().collect();
    block.tile_to_shape_ordered(shape, &order[..])
}
