//! f32 and f64, with the NaNs, infinities and signed zeros that WGSL leaves undefined.

use super::float64;
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Binary, Unary};

/// The bits of the value as an f32. That keeps an f64's sign and whether it is NaN; its own bits cannot be read.
fn single_bits(value: Reg<'_>) -> Reg<'_> {
    value.convert(Dtype::F32).word()
}

/// Compilers fold `x != x`, so this looks at the bits.
pub fn is_nan(value: Reg<'_>) -> Reg<'_> {
    (single_bits(value) & 0x7fff_ffff).gt(0x7f80_0000)
}

fn is_sign_negative(value: Reg<'_>) -> Reg<'_> {
    single_bits(value).ge(0x8000_0000)
}

pub fn unary(op: Unary, a: Reg<'_>) -> Reg<'_> {
    let double = a.dtype() == Dtype::F64;
    match op {
        Unary::IsNan => is_nan(a),
        Unary::Neg if !double => (a.word() ^ 0x8000_0000).bitcast(Dtype::F32),
        // Some drivers lose the sign of a zero.
        Unary::Trunc if double => a.unary(Unary::Floor).unless(a.lt(0), a.unary(Unary::Ceil)),
        Unary::Exp if double => float64::exp(a),
        Unary::Tanh if double => float64::tanh(a),
        Unary::Sin if double => float64::sine(a, 0),
        Unary::Cos if double => float64::sine(a, 1),
        Unary::Ln => {
            let logarithm = if double { float64::ln(a) } else { a.unary(op) };
            let finite = logarithm.unless(a.equals(0), f64::NEG_INFINITY).unless(a.equals(f64::INFINITY), a);
            finite.unless(a.lt(0) | is_nan(a), f64::NAN)
        }
        // Drivers build it from `exp`, which overflows long after the result has settled.
        Unary::Tanh => a.unless(a.gt(15), 15).unless(a.lt(-15.0), -15.0).unary(op).unless(is_nan(a), a),
        _ => a.unary(op),
    }
}

pub fn binary<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    match op {
        Binary::Min => b.or_else(b.lt(a) | is_nan(a), a),
        Binary::Max => b.or_else(b.gt(a) | is_nan(a), a),
        Binary::Minimum | Binary::Maximum => {
            let (low, high) = if op == Binary::Minimum { (a, b) } else { (b, a) };
            let is_ordered = match a.dtype() {
                Dtype::F32 => ordered_bits(low).lt(ordered_bits(high)),
                _ => low.lt(high) | (low.equals(high) & is_sign_negative(low)),
            };
            a.or_else(is_ordered, b).unless(is_nan(a) | is_nan(b), f64::NAN)
        }
        Binary::Rem => {
            let [x, y] = [a, b].map(|operand| operand.unary(Unary::Abs));
            // A device's quotient can be off by one.
            let rest = x - y * (x / y).unary(Unary::Floor);
            let rest = rest.unless(rest.lt(0), rest + y).unless(rest.ge(y), rest - y);
            rest.unless(a.lt(0), -rest).unless(x.lt(y), a).unless(b.equals(0), f64::NAN)
        }
        Binary::Pow => power(a, b),
        _ => a.binary(op, b),
    }
}

/// An i32 that orders as the f32 does, with -0 below +0.
fn ordered_bits(value: Reg<'_>) -> Reg<'_> {
    let bits = value.bitcast(Dtype::I32);
    bits ^ ((bits >> 31) & 0x7fff_ffff)
}

fn power<'b>(base: Reg<'b>, exponent: Reg<'b>) -> Reg<'b> {
    let magnitude = base.unary(Unary::Abs);
    let positive = unary(Unary::Exp, exponent * unary(Unary::Ln, magnitude)).unless(magnitude.equals(1), 1);
    let is_whole = |value: Reg<'b>| value.equals(value.unary(Unary::Floor));
    let is_odd = is_whole(exponent) & !is_whole(exponent * 0.5);
    let has_no_root = base.lt(0) & base.gt(f64::NEG_INFINITY) & !is_whole(exponent);
    let signed = positive.unless(is_sign_negative(base) & is_odd, -positive);
    signed.unless(has_no_root, f64::NAN).unless(exponent.equals(0), 1)
}
