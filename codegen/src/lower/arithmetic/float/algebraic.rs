//! Quotients, roots and the fused product: a device's estimate, corrected by what it leaves over.
//!
//! One `fma` gives that residual for ordinary operands. The others take a branch that works on mantissas.

use super::format::{Parts, abs, by_width, digits, is_finite_from, scale, times_sign, top_exponent, two_to};
use super::{exact, unary};
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Native, Unary};

/// Whether one `fma` corrects `result`, which was made from `operand`: its residual must not underflow.
fn is_ordinary<'b>(operand: Reg<'b>, result: Reg<'b>) -> Reg<'b> {
    let least = two_to(2 * digits(operand) - top_exponent(operand));
    operand.builder().fuses(operand.dtype()) & abs(operand).ge(least) & is_finite_from(result, least)
}

/// The reciprocal of a constant power of two.
pub fn exact_reciprocal(divisor: Reg<'_>) -> Option<f64> {
    let value = divisor.known()?.float();
    let (mantissa, exponent) = libm::frexp(value);
    (mantissa.abs() == 0.5 && exponent.abs() < top_exponent(divisor) - 1).then(|| value.recip())
}

pub fn divide<'b>(a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    let reciprocal = (b.like(1) / b).opaque();
    let estimate = (a * reciprocal).opaque();
    let quotient = estimate.fma(-b, a).fma(reciprocal, estimate);
    a.builder().branch(!is_ordinary(a, quotient), [quotient], [a, b], |[a, b]| {
        let (top, bottom) = (Parts::of(a), Parts::of(b));
        let (a, b) = (top.tamed(a), bottom.tamed(b));
        let estimate = (a / b).opaque();
        let quotient = scale(estimate + exact::residual(a, estimate, b) / b, top.exponent - bottom.exponent);
        [quotient.or_else(top.is_regular & bottom.is_regular, estimate)]
    })[0]
}

/// The root of a zero, an infinity, a NaN, or a denormal that the device takes for zero.
fn own_root(x: Reg<'_>) -> Reg<'_> {
    x.unless(abs(x).lt(1), x * 0.0)
}

pub fn sqrt(x: Reg<'_>) -> Reg<'_> {
    let reciprocal = x.native(Native::Rsqrt).opaque();
    let estimate = (x * reciprocal).opaque();
    let root = estimate.fma(-estimate, x).fma(reciprocal * 0.5, estimate);
    x.builder().branch(!is_ordinary(x, root), [root], [x], |[x]| {
        let Parts { mantissa, exponent, is_regular } = Parts::of(x);
        let square = mantissa.unless((exponent & 1).equals(1), mantissa + mantissa);
        let estimate = square.native(Native::Sqrt).opaque();
        let root = estimate + exact::residual(square, estimate, estimate) / (estimate + estimate);
        [scale(root, exponent >> 1).or_else(is_regular, own_root(x)).unless(x.lt(0), f64::NAN)]
    })[0]
}

pub fn cbrt(x: Reg<'_>) -> Reg<'_> {
    let Parts { mantissa, exponent, is_regular } = Parts::of(x);
    // Made positive first, so that it rounds down.
    let third = ((exponent + 1200).word() / 3).bitcast(Dtype::I32) - 400;
    let cube = scale(mantissa, exponent - third * 3);
    let guess = (cube.convert(Dtype::F32).native(Native::Log2) * (1.0 / 3.0)).native(Native::Exp2);
    let root = (0..by_width(x, 1, 2)).fold(guess.convert(x.dtype()), |root, _| {
        let [square, lost] = exact::product(root, root);
        root + (exact::residual(cube, square, root) - lost * root) / (square * 3)
    });
    times_sign(scale(root, third), x).or_else(is_regular, own_root(x))
}

pub fn hypot<'b>(x: Reg<'b>, y: Reg<'b>) -> Reg<'b> {
    let half = (top_exponent(x) + 1) / 2;
    let (large, small) = (two_to(half - 4), two_to(digits(x) - half));
    let (is_large, is_small) = (abs(x).gt(large) | abs(y).gt(large), abs(x).lt(small) & abs(y).lt(small));
    let factor = |sign: i32| {
        x.like(1)
            .unless(is_large, two_to(-sign * (half + 8)))
            .unless(is_small, two_to(sign * (half + digits(x))))
    };
    let [a, b] = [x, y].map(|side| side * factor(1));
    let is_infinite = abs(x).equals(f64::INFINITY) | abs(y).equals(f64::INFINITY);
    (unary(Unary::Sqrt, a * a + b * b) * factor(-1)).unless(is_infinite, f64::INFINITY)
}

pub fn mul_add<'b>(a: Reg<'b>, b: Reg<'b>, c: Reg<'b>) -> Reg<'b> {
    let builder = a.builder();
    if builder.fuses(a.dtype()).known().is_some() {
        return a.fma(b, c);
    }
    builder.call("mul_add", [a, b, c], |[a, b, c]| {
        // A driver that fuses late would share the product with an equal one, which has been rounded.
        let fused = a.opaque().fma(b, c);
        builder.branch(!builder.fuses(a.dtype()), [fused], [a, b, c], |[a, b, c]| [unfused_mul_add(a, b, c)])
            [0]
    })
}

fn unfused_mul_add<'b>(a: Reg<'b>, b: Reg<'b>, c: Reg<'b>) -> Reg<'b> {
    let [first, second, addend] = [a, b, c].map(Parts::of);
    let (exponent, reach) = (first.exponent + second.exponent, f64::from(3 * digits(a)));
    let gap = addend.exponent - exponent;
    let [product, lost] = exact::product(first.tamed(a), second.tamed(b));
    let [sum, also_lost] = exact::sum(product, scale(addend.tamed(c), gap.max(-reach)));
    let is_regular = first.is_regular & second.is_regular & addend.is_regular & gap.lt(reach);
    // Beside an infinite addend, a finite product must not overflow.
    let plain = (a * b).or_else(abs(c).lt(f64::INFINITY), product) + c;
    // A product that underflows keeps its sign.
    let plain = plain.unless(first.is_regular & second.is_regular & c.equals(0), a * b);
    scale(sum + (lost + also_lost), exponent).or_else(is_regular, plain)
}
