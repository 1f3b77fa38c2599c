//! What the functions of the table do with each kind of operand, and which kind they give.

use super::operands::{Operands, at};
use super::{Function, Kind, Value, syntax};
use crate::{
    ComposedLayout, IntTuple, Layout, LayoutError, Nested, OffsetLayout, Result, Slice, Stage, Swizzle,
    SwizzledLayout, Tiler,
};

pub(super) fn give(result: Result<impl Into<Value>>) -> Result<Value> {
    result.map(Into::into)
}

pub(super) fn tiler(operands: &Operands) -> Result<Tiler> {
    operands.get(1)
}

pub(super) fn layout_kind(kinds: &[Kind]) -> Kind {
    if matches!(kinds[0], Kind::Offset | Kind::Swizzled | Kind::Composed | Kind::Coords) {
        kinds[0]
    } else {
        Kind::Layout
    }
}

pub(super) fn recast_kind(kinds: &[Kind]) -> Kind {
    if kinds[0] == Kind::Swizzle { Kind::Swizzle } else { layout_kind(kinds) }
}

pub(super) fn tuple_kind(kinds: &[Kind]) -> Kind {
    if let [whole] = *kinds
        && syntax::is_never_a_mode(whole)
    {
        whole
    } else if !kinds.iter().all(|kind| matches!(kind, Kind::Int | Kind::Tuple | Kind::Steps)) {
        Kind::Tiler
    } else if kinds.contains(&Kind::Steps) {
        Kind::Steps
    } else {
        Kind::Tuple
    }
}

pub(super) fn compose_kind(kinds: &[Kind]) -> Kind {
    match kinds {
        [_, Kind::Swizzle | Kind::Swizzled | Kind::Composed] => Kind::Composed,
        [Kind::Swizzle, _] => Kind::Swizzled,
        _ => layout_kind(kinds),
    }
}

pub(super) fn offset_kind(kinds: &[Kind]) -> Kind {
    match kinds[1] {
        Kind::Coords => Kind::Coords,
        Kind::Swizzled | Kind::Composed => Kind::Composed,
        _ => Kind::Offset,
    }
}

pub(super) fn inverse_kind(kinds: &[Kind]) -> Kind {
    match kinds[0] {
        Kind::Swizzle => Kind::Swizzle,
        Kind::Swizzled | Kind::Composed => Kind::Composed,
        _ => Kind::Layout,
    }
}

pub(super) fn swizzle_kind(kinds: &[Kind]) -> Kind {
    kinds.get(3).map_or(Kind::Swizzle, |&layout| compose_kind(&[Kind::Swizzle, layout]))
}

/// The kind of `shape:stride`.
pub(super) fn strided_kind(kinds: &[Kind]) -> Kind {
    if kinds.get(1) == Some(&Kind::Steps) { Kind::Coords } else { Kind::Layout }
}

pub(super) fn arithmetic_kind(kinds: &[Kind]) -> Kind {
    if kinds.contains(&Kind::Steps) { Kind::Steps } else { Kind::Int }
}

/// What `a o b` calls: a number is an offset, and a tuple before a coordinate layout is its origin.
pub(super) fn after(a: Kind, b: Kind) -> &'static Function {
    Function::find(if a == Kind::Int || (a, b) == (Kind::Tuple, Kind::Coords) { "offset" } else { "compose" })
        .expect("both are in the table")
}

/// Applies an operation to the plain layout inside the first operand.
pub(super) fn lift<L: Into<OffsetLayout> + Into<Value>>(
    operands: &Operands,
    operation: impl Fn(&Layout) -> Result<L>,
) -> Result<Value> {
    match &operands.0[0] {
        Value::Offset(layout) => give(layout.map(operation)),
        Value::Swizzled(layout) => give(layout.map(operation)),
        Value::Composed(layout) => layout.map(operation).map(Value::plainest),
        Value::Coords(layout) => give(layout.map(operation)),
        _ => give(operation(&operands.get(0)?)),
    }
}

pub(super) fn eval(operands: &Operands) -> Result<Value> {
    let coord: IntTuple = if operands.0.len() == 2 {
        operands.get(1)?
    } else {
        (1..operands.0.len())
            .map(|position| operands.get::<IntTuple>(position))
            .collect::<Result<IntTuple>>()?
    };
    match &operands.0[0] {
        Value::Coords(layout) => give(layout.position(coord)),
        Value::Swizzle(swizzle) => {
            let offset = Value::from(coord).try_into().map_err(|error| at(1, error))?;
            Ok(swizzle.apply(offset).into())
        }
        _ => give(operands.get::<ComposedLayout>(0)?.at_coord(coord)),
    }
}

pub(super) fn make_layout(operands: &Operands) -> Result<Value> {
    match operands.0 {
        [Value::Tuple(shape)] => give(Layout::from_shape(shape)),
        [Value::Tuple(_), Value::Tuple(_) | Value::Steps(_)] => syntax::layout(operands),
        _ => give(Layout::from_modes(operands.all()?)),
    }
}

pub(super) fn swizzle(operands: &Operands) -> Result<Value> {
    let swizzle = Swizzle::new(operands.get(0)?, operands.get(1)?, operands.get(2)?)?;
    if operands.0.len() == 3 {
        return Ok(swizzle.into());
    }
    compose(&Operands(&[swizzle.into(), operands.0[3].clone()])).map_err(|error| at(3, error))
}

pub(super) fn compose(operands: &Operands) -> Result<Value> {
    let composed = match operands.0 {
        &[Value::Swizzle(outer), Value::Swizzle(inner)] => match outer.compose(inner) {
            Some(both) => return Ok(both.into()),
            // One period is a domain for both, and its leaf runs on past it.
            None => {
                let period = i64::try_from(outer.period().max(inner.period()));
                let period = period.map_err(|_| LayoutError::overflow("the period of two swizzles"))?;
                ComposedLayout::from(SwizzledLayout::new(inner, Layout::new(period, 1)?))
                    .then(Stage::Swizzle(outer))
            }
        },
        &[Value::Swizzle(outer), Value::Swizzled(_) | Value::Composed(_)] => {
            operands.get::<ComposedLayout>(1)?.then(Stage::Swizzle(outer))
        }
        &[Value::Swizzle(outer), _] => {
            return Ok(SwizzledLayout::new(outer, operands.get::<OffsetLayout>(1)?).into());
        }
        &[_, Value::Swizzle(inner)] => {
            let indices = Layout::from_shape(operands.domain()?.shape())?;
            operands.get::<ComposedLayout>(0)?.compose(&SwizzledLayout::new(inner, indices).into())
        }
        [
            _,
            Value::Swizzled(_) | Value::Composed(_) | Value::Offset(OffsetLayout { offset: ..=-1 | 1.., .. }),
        ] => operands.get::<ComposedLayout>(0)?.compose(&operands.get(1)?),
        _ => return lift(operands, |layout| layout.compose_by_mode(tiler(operands)?)),
    };
    composed.map(Value::plainest)
}

pub(super) fn inverse(
    operands: &Operands,
    of_plain: fn(&Layout) -> Result<Layout>,
    of_swizzled: fn(&ComposedLayout) -> Result<ComposedLayout>,
) -> Result<Value> {
    match &operands.0[0] {
        Value::Swizzle(swizzle) => Ok((*swizzle).into()),
        Value::Swizzled(_) | Value::Composed(_) => of_swizzled(&operands.get(0)?).map(Value::plainest),
        _ => give(of_plain(&operands.layout(0)?)),
    }
}

/// An order as CuTe takes it. CuTe gives modes with equal numbers the same stride, where `ordered` keeps them apart.
pub(super) fn order(operands: &Operands, position: usize) -> Result<IntTuple> {
    let order: IntTuple = operands.get_or(position, 0.into())?;
    let mut numbers = order.values();
    numbers.sort_unstable();
    if numbers.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(at(position, operands.0[position].unexpected("an order with no number twice")));
    }
    Ok(order)
}

/// The projection of `local_tile` and `local_partition`. A bare number keeps every mode.
pub(super) fn step(operands: &Operands) -> Result<Slice> {
    operands.get_or(3, 1.into())
}

pub(super) fn local_tile(layout: &Layout, operands: &Operands) -> Result<OffsetLayout> {
    let step = step(operands)?;
    layout.local_tile(tiler(operands)?.project(&step)?, operands.get::<Slice>(2)?.project(step)?)
}

pub(super) fn complement(operands: &Operands) -> Result<Value> {
    let layout = operands.layout(0)?;
    give(layout.complement(match operands.0.get(1) {
        None => layout.cosize(),
        Some(Value::Tuple(Nested::One(bound))) => *bound,
        Some(_) => Layout::from_shape(operands.get::<IntTuple>(1)?)?.size(),
    }))
}

pub(super) fn partition(layout: &Layout, operands: &Operands) -> Result<OffsetLayout> {
    let (thread_value, thread) = (operands.layout(1)?, operands.get(2)?);
    match operands.0.len() {
        3 => layout.partition(&thread_value, thread),
        _ => layout.partition_by(&thread_value, thread, operands.get::<Tiler>(3)?),
    }
}

pub(super) fn partition_among(layout: &Layout, operands: &Operands) -> Result<OffsetLayout> {
    let (threads, values) = (operands.layout(1)?, operands.layout(2)?);
    layout.partition_by(
        &threads.thread_value(&values)?,
        operands.get(3)?,
        threads.thread_value_tile(&values)?,
    )
}

pub(super) fn recast(operands: &Operands, from: i64, to: i64) -> Result<Value> {
    match &operands.0[0] {
        Value::Swizzle(swizzle) => give(swizzle.recast(from, to)),
        Value::Swizzled(layout) => give(layout.recast(from, to)),
        Value::Offset(layout) => give(layout.recast(from, to)),
        _ => give(operands.layout(0)?.recast(from, to)),
    }
}

pub(super) fn find_swizzle(operands: &Operands) -> Result<Value> {
    let patterns = match &operands.0[0] {
        Value::Tiler(Tiler::ByMode(tilers)) => tilers
            .iter()
            .map(|tiler| match tiler {
                Tiler::Layout(layout) => Ok(layout.into()),
                // The brackets took a shape for a tiler, but here they only make a list.
                _ if let Some(shape) = tiler.to_shape() => Layout::from_shape(shape).map(Into::into),
                _ => Err(operands.0[0].unexpected("a layout, or a flat list of layouts")),
            })
            .collect::<Result<_>>()?,
        _ => alloc::vec![operands.get::<OffsetLayout>(0)?],
    };
    give(operands.access(1)?.find_swizzle(patterns))
}
