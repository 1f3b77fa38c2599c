//! What the reductions mean, in i128 and f64, rounded once.

use cosize::Dtype;
use cosize::ops::{Reduction, Ties};
use cosize_tests::{Convert, Value, with_type};

pub const REDUCTIONS: [Reduction; 15] = {
    use Reduction::*;
    [
        Sum,
        Product,
        Min,
        Max,
        And,
        Or,
        Mean,
        All,
        Any,
        L1,
        L2,
        SumOfSquares,
        LogSumExp,
        Reduction::VARIANCE,
        Variance { correction: 1 },
    ]
};

pub fn round(dtype: Dtype, value: Value) -> Value {
    with_type!(dtype, |T| T::from_value(value).value())
}

/// Whether a result is right: to the sign of zero if `exact`, and else within the rounding of its type.
pub fn agree(dtype: Dtype, found: Value, wanted: Value, exact: bool) -> bool {
    let (Value::Float(found), Value::Float(wanted)) = (found, wanted) else { return found == wanted };
    if exact || !wanted.is_finite() {
        return found.to_bits() == wanted.to_bits() || found.is_nan() && wanted.is_nan();
    }
    let tolerance = match dtype {
        Dtype::F16 => 1e-3,
        Dtype::Bf16 => 8e-3,
        Dtype::F32 => 2e-5,
        _ => 1e-11,
    };
    (found - wanted).abs() <= tolerance * (wanted.abs() + 0.05)
}

/// Whether the reduction can give this type.
pub fn gives(reduction: Reduction, dtype: Dtype) -> bool {
    match reduction {
        Reduction::And | Reduction::Or => !dtype.is_float(),
        Reduction::L1 | Reduction::SumOfSquares => dtype != Dtype::Bool,
        Reduction::Mean | Reduction::L2 | Reduction::LogSumExp | Reduction::Variance { .. } => {
            dtype.is_float()
        }
        _ => true,
    }
}

/// Whether the result is one of the inputs, whose very bits must come through.
pub fn selects(reduction: Reduction) -> bool {
    matches!(reduction, Reduction::Min | Reduction::Max)
}

pub fn reduce(reduction: Reduction, values: &[Value], output: Dtype) -> Value {
    let is_set = |value: &Value| value.float() != 0.0;
    match (reduction, output) {
        (Reduction::All, _) | (Reduction::Product | Reduction::Min | Reduction::And, Dtype::Bool) => {
            values.iter().all(is_set).value()
        }
        (Reduction::Any, _) | (_, Dtype::Bool) => values.iter().any(is_set).value(),
        _ if output.is_float() => {
            Value::Float(floats(reduction, &values.iter().map(|value| value.float()).collect::<Vec<_>>()))
        }
        _ => Value::Int(integers(reduction, values, output)),
    }
}

fn floats(reduction: Reduction, values: &[f64]) -> f64 {
    let total = |map: &dyn Fn(f64) -> f64| values.iter().map(|&value| map(value)).sum::<f64>();
    let count = values.len() as f64;
    match reduction {
        _ if values.iter().any(|value| value.is_nan()) => f64::NAN,
        Reduction::Sum => total(&|value| value),
        Reduction::Product => values.iter().product(),
        Reduction::Min => values.iter().copied().min_by(f64::total_cmp).unwrap_or(f64::INFINITY),
        Reduction::Max => values.iter().copied().max_by(f64::total_cmp).unwrap_or(f64::NEG_INFINITY),
        Reduction::Mean => total(&|value| value) / count,
        Reduction::L1 => total(&f64::abs),
        Reduction::L2 => total(&|value| value * value).sqrt(),
        Reduction::SumOfSquares => total(&|value| value * value),
        Reduction::LogSumExp => match floats(Reduction::Max, values) {
            high if high.is_infinite() => high,
            high => high + total(&|value| (value - high).exp()).ln(),
        },
        Reduction::Variance { correction } => {
            let mean = floats(Reduction::Mean, values);
            total(&|value| (value - mean).powi(2)) / (count - f64::from(correction)).max(0.0)
        }
        other => panic!("{other:?} gives no float"),
    }
}

fn integers(reduction: Reduction, values: &[Value], output: Dtype) -> i128 {
    let int = |value: Value| match value {
        Value::Int(value) => value,
        Value::Float(_) => panic!("floats are not reduced to integers"),
    };
    let values = values.iter().map(|&value| int(round(output, value)));
    let limit = |infinity| int(round(output, Value::Float(infinity)));
    match reduction {
        Reduction::Sum => values.sum(),
        Reduction::Product => values.fold(1, i128::wrapping_mul),
        Reduction::Min => values.min().unwrap_or(limit(f64::INFINITY)),
        Reduction::Max => values.max().unwrap_or(limit(f64::NEG_INFINITY)),
        Reduction::And => values.fold(-1, |a, b| a & b),
        Reduction::Or => values.fold(0, |a, b| a | b),
        Reduction::L1 => values.map(i128::abs).sum(),
        Reduction::SumOfSquares => {
            values.fold(0, |total, value| value.wrapping_mul(value).wrapping_add(total))
        }
        other => panic!("{other:?} gives no integer"),
    }
}

/// The place of the greatest or least of `values`, of which there are some.
pub fn extreme(values: &[Value], greatest: bool, ties: Ties) -> usize {
    let is_nan = |value: &Value| value.float().is_nan();
    let better = |a: Value, b: Value| if (b > a) == greatest { b } else { a };
    let best = values.iter().copied().reduce(better).unwrap();
    let has_nan = values.iter().any(is_nan);
    let mut places =
        (0..values.len()).filter(|&at| if has_nan { is_nan(&values[at]) } else { values[at] == best });
    if ties == Ties::First { places.next() } else { places.next_back() }.unwrap()
}

pub fn softmax(values: &[Value]) -> Vec<Value> {
    let high = reduce(Reduction::Max, values, Dtype::F64).float();
    let weights = values.iter().map(|value| (value.float() - high).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| Value::Float(weight / total)).collect()
}
