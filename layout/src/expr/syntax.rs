//! What brackets and operators mean.

use alloc::vec::Vec;

use super::Value;
use super::operands::{Operands, at};
use crate::limits::MAX_AXES;
use crate::{CoordLayout, IntTuple, Layout, LayoutError, Nested, OffsetLayout, Result, Slice, Tiler};

/// `(a, b)`. A tuple of layouts is a tiler, as C++ prints one.
pub(super) fn tuple(operands: &Operands) -> Result<Value> {
    let any = |test: fn(&Value) -> bool| operands.0.iter().any(test);
    if any(|value| matches!(value, Value::Layout(_) | Value::Tiler(_))) {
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

/// `<a, b>`.
pub(super) fn tiler(operands: &Operands) -> Result<Value> {
    operands.all::<Tiler>().map(|modes| Tiler::by_mode(modes).into())
}

/// An operand as steps along axes. Of plain numbers, only 0 is one.
fn steps(operands: &Operands, position: usize) -> Result<Nested<Vec<i64>>> {
    match &operands.0[position] {
        Value::Steps(steps) => Ok(steps.clone()),
        Value::Tuple(zeros) if zeros.values().iter().all(|&&value| value == 0) => {
            Ok(zeros.map(|_| Vec::new()))
        }
        other => Err(at(position, other.unexpected("steps along an axis, such as 1@0"))),
    }
}

/// `shape:stride`.
pub(super) fn layout(operands: &Operands) -> Result<Value> {
    let shape: IntTuple = operands.get(0)?;
    let Value::Steps(steps) = &operands.0[1] else {
        return Layout::new(shape, operands.get::<IntTuple>(1)?).map(Value::from);
    };
    let axes = steps.values().iter().map(|steps| steps.len()).max().unwrap_or(0);
    let along = |axis: usize| steps.map(|steps| steps.get(axis).copied().unwrap_or(0));
    CoordLayout::from_axes((0..axes).map(|axis| Layout::new(&shape, along(axis)).map(Into::into)))
        .map(Value::from)
}

/// `step@axis`.
pub(super) fn step(operands: &Operands) -> Result<Value> {
    let axis: i64 = operands.get(1)?;
    if axis < 0 {
        return Err(LayoutError::invalid("an axis", axis, "at least 0"));
    }
    if axis >= MAX_AXES as i64 {
        return Err(LayoutError::TOO_MANY_AXES);
    }
    let mut steps = alloc::vec![0; axis as usize];
    steps.push(operands.get(0)?);
    Ok(Value::Steps(Nested::One(steps)))
}

/// `a + b`, of numbers or of steps along axes.
pub(super) fn add(operands: &Operands) -> Result<Value> {
    let [Value::Steps(Nested::One(a)), Value::Steps(Nested::One(b))] = operands.0 else {
        return arithmetic(operands, '+', i64::checked_add);
    };
    let along = |steps: &[i64], axis: usize| steps.get(axis).copied().unwrap_or(0);
    let sums =
        (0..a.len().max(b.len())).map(|axis| crate::slice::add_offsets(along(a, axis), along(b, axis)));
    sums.collect::<Result<_>>().map(|sums| Value::Steps(Nested::One(sums)))
}

pub(super) fn arithmetic(
    operands: &Operands,
    sign: char,
    apply: fn(i64, i64) -> Option<i64>,
) -> Result<Value> {
    let (a, b) = (operands.get(0)?, operands.get(1)?);
    apply(a, b).map(Value::from).ok_or_else(|| match b {
        0 => LayoutError::invalid("a divisor", 0, "another number"),
        _ => LayoutError::overflow(format_args!("{a} {sign} {b}")),
    })
}

/// `offset o layout`, and `ArithTuple(origin) o coordinates`.
pub(super) fn offset(operands: &Operands) -> Result<Value> {
    let shift = |offset, axis: &OffsetLayout| {
        OffsetLayout { offset, layout: axis.layout.clone() }.map(|_| Ok(axis.clone()))
    };
    let axes = match operands.0 {
        [_, Value::Coords(coords)] => coords.axes().to_vec(),
        [Value::Tuple(Nested::Tuple(_)), Value::Layout(still)] if still.cosize() <= 1 => {
            alloc::vec![still.into()]
        }
        _ => return shift(operands.get(0)?, &operands.get(1)?).map(Value::from),
    };
    let origin: IntTuple = operands.get(0)?;
    if origin.values().len() < axes.len() {
        return Err(operands.0[0].unexpected("an origin with a number for each axis"));
    }
    let unused: OffsetLayout = axes[0].layout.without_strides()?.into();
    let axes = axes.iter().chain(core::iter::repeat(&unused));
    CoordLayout::from_axes(origin.values().into_iter().zip(axes).map(|(&offset, axis)| shift(offset, axis)))
        .map(Value::from)
}
