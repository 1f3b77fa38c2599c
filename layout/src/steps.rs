//! The strides of coordinate layouts. Each is a tuple of steps along the axes, in which a 0 also stands for a tuple of
//! zeros, and zeros at the end may be left out: `3@1@0` is `((0,3))`.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::limits::MAX_AXES;
use crate::tuple::write_list;
use crate::{IntTuple, LayoutError, Nested, Result};

/// `steps@axis`.
pub(crate) fn along(steps: IntTuple, axis: i64) -> Result<IntTuple> {
    if axis < 0 {
        return Err(LayoutError::invalid("an axis", axis, "at least 0"));
    }
    if axis > MAX_AXES as i64 - steps.values().len().max(1) as i64 {
        return Err(LayoutError::TOO_MANY_AXES);
    }
    Ok((0..axis).map(|_| Nested::One(0)).chain([steps]).collect())
}

/// The sum along each axis.
pub(crate) fn add(a: &IntTuple, b: &IntTuple) -> Result<IntTuple> {
    let sum = match (a, b) {
        (Nested::One(0), other) | (other, Nested::One(0)) => other.clone(),
        (Nested::One(a), Nested::One(b)) => crate::slice::add_offsets(*a, *b)?.into(),
        (Nested::Tuple(a), Nested::Tuple(b)) => {
            let zero = Nested::One(0);
            (0..a.len().max(b.len()))
                .map(|axis| add(a.get(axis).unwrap_or(&zero), b.get(axis).unwrap_or(&zero)))
                .collect::<Result<IntTuple>>()?
        }
        (number @ Nested::One(_), axes) | (axes, number) => {
            return Err(LayoutError::incompatible("step", number, axes.map(|_| 1)));
        }
    };
    if sum.values().len() > MAX_AXES { Err(LayoutError::TOO_MANY_AXES) } else { Ok(sum) }
}

/// The steps, `factor` times over.
pub(crate) fn scale(steps: &IntTuple, factor: i64) -> Result<IntTuple> {
    let scaled = steps.values().into_iter().map(|step| {
        step.checked_mul(factor).ok_or_else(|| LayoutError::overflow(format_args!("{step} * {factor}")))
    });
    Ok(steps.filled(scaled.collect::<Result<Vec<_>>>()?))
}

pub(crate) fn has_empty_tuple(tuple: &IntTuple) -> bool {
    matches!(tuple, Nested::Tuple(modes) if modes.is_empty() || modes.iter().any(has_empty_tuple))
}

/// Prints strides as `(1@0+2@1,3@0@2)`.
pub(crate) struct Steps<'a>(pub(crate) &'a Nested<IntTuple>);

fn terms(steps: &IntTuple) -> Vec<String> {
    match steps {
        Nested::One(0) => Vec::new(),
        Nested::One(step) => alloc::vec![format!("{step}")],
        Nested::Tuple(axes) => (axes.iter().enumerate())
            .flat_map(|(axis, steps)| terms(steps).into_iter().map(move |term| format!("{term}@{axis}")))
            .collect(),
    }
}

impl fmt::Display for Steps<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Nested::Tuple(modes) => write_list(f, ["(", ")"], modes.iter().map(Steps)),
            Nested::One(steps) => match terms(steps).join("+").as_str() {
                "" => f.write_str("0"),
                sum => f.write_str(sum),
            },
        }
    }
}
