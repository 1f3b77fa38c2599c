//! f32 and f64 with Rust's meanings, where WGSL leaves the result undefined or promises little accuracy.
//!
//! Each function is written once for both types, and is right whether or not the device fuses `fma` or has denormals.

mod algebraic;
mod circular;
mod exact;
mod exponential;
mod extreme;
mod format;
mod polynomial;
mod remainder;

pub use algebraic::mul_add;
pub use format::is_nan;

use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Binary, Native, Unary};
use format::negate;

pub fn unary<'b>(op: Unary, a: Reg<'b>) -> Reg<'b> {
    let double = a.dtype() == Dtype::F64;
    let (name, function): (_, fn(Reg<'b>) -> Reg<'b>) = match op {
        Unary::IsNan => return is_nan(a),
        Unary::Neg => return negate(a),
        // Some drivers lose the sign of a zero.
        Unary::Trunc if double => return a.unary(Unary::Floor).unless(a.lt(0), a.unary(Unary::Ceil)),
        Unary::Exp => return exponential::exp(a),
        Unary::Native(native)
            if double
                && native != Native::Sqrt
                && let Some(op) = native.accurate() =>
        {
            return unary(op, a);
        }
        Unary::Sqrt => ("sqrt", algebraic::sqrt),
        Unary::Cbrt => ("cbrt", algebraic::cbrt),
        Unary::Exp2 => ("exp2", exponential::exp2),
        Unary::ExpM1 => ("exp_m1", exponential::exp_m1),
        Unary::Ln => ("ln", exponential::ln),
        Unary::Ln1p => ("ln_1p", exponential::ln_1p),
        Unary::Log2 => ("log2", exponential::log2),
        Unary::Log10 => ("log10", exponential::log10),
        Unary::Sinh => ("sinh", exponential::sinh),
        Unary::Cosh => ("cosh", exponential::cosh),
        Unary::Tanh => ("tanh", exponential::tanh),
        Unary::Erf => ("erf", exponential::erf),
        Unary::Sin => ("sin", circular::sin),
        Unary::Cos => ("cos", circular::cos),
        _ => return a.unary(op),
    };
    a.builder().call(name, [a], |[x]| function(x))
}

pub fn binary<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    let (name, function): (_, fn(Reg<'b>, Reg<'b>) -> Reg<'b>) = match op {
        Binary::Min | Binary::Max if a.dtype() == Dtype::F32 && a.builder().has_exact_floats() => {
            return a.binary(op, b);
        }
        Binary::Min => return b.or_else(b.lt(a) | is_nan(a), a),
        Binary::Max => return b.or_else(b.gt(a) | is_nan(a), a),
        Binary::Minimum | Binary::Maximum => return extreme::extreme(op, a, b),
        Binary::NativeDiv => return a / b,
        Binary::Div if let Some(reciprocal) = algebraic::exact_reciprocal(b) => return a * reciprocal,
        Binary::Div => ("divide", algebraic::divide),
        Binary::Rem => ("remainder", remainder::remainder),
        Binary::Pow => ("pow", exponential::pow),
        Binary::Hypot => ("hypot", algebraic::hypot),
        Binary::Atan2 => ("atan2", circular::atan2),
        _ => return a.binary(op, b),
    };
    a.builder().call(name, [a, b], |[x, y]| function(x, y))
}
