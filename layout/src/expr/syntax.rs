//! What brackets and operators mean.

use super::operands::{Operands, at};
use super::{Kind, Value};
use crate::{
    ComposedLayout, CoordLayout, IntTuple, Layout, LayoutError, Nested, OffsetLayout, Result, Slice, Stage,
    Tiler, steps,
};

/// `(a, b)`. A tuple of layouts is a tiler, as C++ prints one. Around what cannot be a mode, brackets only group.
pub(super) fn tuple(operands: &Operands) -> Result<Value> {
    let any = |test: fn(&Value) -> bool| operands.0.iter().any(test);
    if let [whole] = operands.0
        && is_never_a_mode(whole.kind())
    {
        Ok(whole.clone())
    } else if any(|value| matches!(value, Value::Layout(_) | Value::Tiler(_))) {
        tiler(operands)
    } else if any(|value| matches!(value, Value::Steps(_))) {
        let modes = (0..operands.0.len()).map(|position| steps(operands, position));
        modes.collect::<Result<_>>().map(|modes| Value::Steps(Nested::Tuple(modes)))
    } else if any(|value| matches!(value, Value::Slice(_))) {
        operands.all::<Slice>().map(|modes| Value::Slice(modes.into_iter().collect()))
    } else {
        operands.all::<IntTuple>().map(|modes| Value::Tuple(modes.into_iter().collect()))
    }
}

pub(super) fn is_never_a_mode(kind: Kind) -> bool {
    matches!(kind, Kind::Swizzle | Kind::Swizzled | Kind::Composed | Kind::Coords)
}

/// `<a, b>`.
pub(super) fn tiler(operands: &Operands) -> Result<Value> {
    operands.all::<Tiler>().map(|modes| Tiler::by_mode(modes).into())
}

/// An operand as steps along axes. Of plain numbers, only 0 is one.
fn steps(operands: &Operands, position: usize) -> Result<Nested<IntTuple>> {
    match &operands.0[position] {
        Value::Steps(steps) => Ok(steps.clone()),
        Value::Tuple(zeros) if zeros.values().iter().all(|&&value| value == 0) => Ok(zeros.map(|_| 0.into())),
        other => Err(at(position, other.unexpected("steps along an axis, such as 1@0"))),
    }
}

/// `shape:stride`.
pub(super) fn layout(operands: &Operands) -> Result<Value> {
    let shape: IntTuple = operands.get(0)?;
    let Value::Steps(steps) = &operands.0[1] else {
        return Layout::new(shape, operands.get::<IntTuple>(1)?).map(Value::from);
    };
    CoordLayout::from_steps(&[0].into(), &shape, steps).map(Value::from)
}

/// A number, or the steps of one stride.
pub(super) fn one_stride(operands: &Operands, position: usize) -> Result<IntTuple> {
    match &operands.0[position] {
        Value::Steps(strides) if let [stride] = strides.values()[..] => Ok(stride.clone()),
        _ => operands.get::<i64>(position).map(IntTuple::from),
    }
}

pub(super) fn from_stride(stride: IntTuple) -> Value {
    if matches!(stride, Nested::One(_)) { stride.into() } else { Value::Steps(Nested::One(stride)) }
}

/// `step@axis`.
pub(super) fn step(operands: &Operands) -> Result<Value> {
    steps::along(one_stride(operands, 0)?, operands.get(1)?).map(from_stride)
}

/// `a + b`, of numbers or of steps along axes.
pub(super) fn add(operands: &Operands) -> Result<Value> {
    match operands.0 {
        [Value::Steps(_), Value::Steps(_)] => {
            steps::add(&one_stride(operands, 0)?, &one_stride(operands, 1)?).map(from_stride)
        }
        _ => arithmetic(operands, "+", i64::checked_add),
    }
}

/// `a * b`, of which one may be steps along axes.
pub(super) fn multiply(operands: &Operands) -> Result<Value> {
    match operands.0.iter().position(|value| matches!(value, Value::Steps(_))) {
        Some(at) => steps::scale(&one_stride(operands, at)?, operands.get(1 - at)?).map(from_stride),
        None => arithmetic(operands, "*", i64::checked_mul),
    }
}

/// Python's `a // b`, which rounds down.
pub(super) fn floor_divide(a: i64, b: i64) -> Option<i64> {
    a.checked_div(b).map(|_| num_integer::Integer::div_floor(&a, &b))
}

/// `a << b`.
pub(super) fn shift(operands: &Operands) -> Result<Value> {
    match operands.get(1)? {
        0..63 => arithmetic(operands, "<<", |a, b| a.checked_mul(1 << b)),
        bits => Err(LayoutError::invalid("a shift", bits, "from 0 to 62")),
    }
}

pub(super) fn arithmetic(
    operands: &Operands,
    sign: &str,
    apply: fn(i64, i64) -> Option<i64>,
) -> Result<Value> {
    let (a, b) = (operands.get(0)?, operands.get(1)?);
    apply(a, b).map(Value::from).ok_or_else(|| match b {
        0 => LayoutError::invalid("a divisor", 0, "another number"),
        _ => LayoutError::overflow(format_args!("{a} {sign} {b}")),
    })
}

/// `offset o layout`, and `origin o coordinates`.
pub(super) fn offset(operands: &Operands) -> Result<Value> {
    let (start, shape, strides) = match operands.0 {
        [_, Value::Coords(coords)] => (coords.origin(), coords.axes()[0].layout.shape(), coords.strides()),
        [Value::Tuple(Nested::Tuple(_)), Value::Layout(still)] if still.cosize() <= 1 => {
            (0.into(), still.shape(), still.stride().map(|_| 0.into()))
        }
        [_, Value::Swizzled(_) | Value::Composed(_)] => {
            return operands
                .get::<ComposedLayout>(1)?
                .then(Stage::Offset(operands.get(0)?))
                .map(Value::plainest);
        }
        _ => {
            let (offset, inner): (i64, OffsetLayout) = (operands.get(0)?, operands.get(1)?);
            let offset = crate::slice::add_offsets(offset, inner.offset)?;
            return Ok(OffsetLayout { offset, ..inner }.into());
        }
    };
    let origin: IntTuple = operands.get::<IntTuple>(0)?.modes().iter().collect();
    CoordLayout::from_steps(&steps::add(&origin, &start)?, &shape, &strides).map(Value::from)
}
