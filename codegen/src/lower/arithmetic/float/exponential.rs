//! Exponentials, logarithms, and the functions that are made of them.

use std::f64::consts::{LN_2, LOG2_E, LOG10_2, LOG10_E, SQRT_2};

use super::format::{
    Parts, abs, by_width, digits, is_sign_negative, nearest, negate, scale, times_sign, top_exponent, two_to,
};
use super::polynomial::{fitted, inverse_factorial, series};
use super::{binary, exact, unary};
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Binary, Native, Unary};

/// Each constant, and what the nearest f64 leaves out of it.
const LN_2_PARTS: [f64; 2] = [LN_2, 2.319_046_813_846_299_6e-17];
const LOG10_2_PARTS: [f64; 2] = [LOG10_2, -2.803_728_127_785_170_4e-18];

/// `e^x - 1`, for `x` within half of ln 2.
fn small_exp_m1(x: Reg<'_>) -> Reg<'_> {
    (x * x).fma(series(x, by_width(x, 6, 12), |n| inverse_factorial(n + 2)), x)
}

/// `e^(x + tail) * 2^shift`, to about the last place.
fn precise_exp<'b>(x: Reg<'b>, tail: Option<Reg<'b>>, shift: i32) -> Reg<'b> {
    let limit = f64::from(top_exponent(x) + digits(x) + 4) * LN_2;
    let held = x.like(limit).or_else(x.gt(limit), x.unless(x.lt(-limit), -limit));
    let (turns, [head, rest]) = (nearest(held * LOG2_E), exact::split_constant(x, LN_2_PARTS));
    let reduced = held - turns * head - turns * rest;
    let reduced = tail.map_or(reduced, |tail| reduced + tail.or_else(abs(x).lt(limit), 0));
    scale(small_exp_m1(reduced) + 1, turns.convert(Dtype::I32) + f64::from(shift)).unless(super::is_nan(x), x)
}

/// A device's own is accurate enough: it loses little more than the rounding of `x * log2(e)`.
pub fn exp(x: Reg<'_>) -> Reg<'_> {
    match x.dtype() {
        Dtype::F32 => x.native(Native::Exp),
        _ => x.builder().call("exp", [x], |[x]| precise_exp(x, None, 0)),
    }
}

pub fn exp2(x: Reg<'_>) -> Reg<'_> {
    if x.dtype() == Dtype::F64 {
        return binary(Binary::Pow, x.like(2), x);
    }
    let power = x.native(Native::Exp2);
    let rounded = ((power.word() + 0x40_0000) & 0xff80_0000).bitcast(Dtype::F32);
    rounded.or_else(x.equals(x.unary(Unary::Floor)) & x.ge(-126.0), power)
}

pub fn exp_m1(x: Reg<'_>) -> Reg<'_> {
    times_sign(abs(small_exp_m1(x)), x).or_else(abs(x).lt(0.35), exp(x) - 1)
}

pub fn sinh(x: Reg<'_>) -> Reg<'_> {
    let half = precise_exp(abs(x), None, -1);
    let near = x * series(x * x, by_width(x, 6, 10), |n| inverse_factorial(2 * n + 1));
    near.or_else(abs(x).lt(1), times_sign(half - x.like(0.25) / half, x))
}

pub fn cosh(x: Reg<'_>) -> Reg<'_> {
    let half = precise_exp(abs(x), None, -1);
    half + x.like(0.25) / half
}

pub fn tanh(x: Reg<'_>) -> Reg<'_> {
    let exponent = abs(x) * -2.0;
    let less_one = small_exp_m1(exponent).or_else(exponent.gt(-0.35), exp(exponent) - 1);
    times_sign(abs(less_one / (less_one + 2)).unless(abs(x).gt(20), 1), x)
}

pub fn erf(x: Reg<'_>) -> Reg<'_> {
    const SEAM: f64 = 0.9;
    // From here on the result rounds to one.
    let end = by_width(x, 4.0, 6.0);
    let near = fitted(x * x, by_width(x, 6, 11), [0.0, SEAM * SEAM], |s| libm::erf(s.sqrt()) / s.sqrt());
    let tail = fitted(abs(x), by_width(x, 9, 23), [SEAM, end], |x| libm::log(libm::erfc(x)));
    let far = (x.like(1) - exp(tail)).unless(abs(x).gt(end), 1);
    times_sign(far, x).or_else(abs(x).ge(SEAM), x * near)
}

/// The logarithm of a magnitude, as `exponent * ln 2 + head + tail`. The tail holds what the head's rounding loses.
struct Logarithm<'b> {
    exponent: Reg<'b>,
    head: Reg<'b>,
    tail: Reg<'b>,
    is_regular: Reg<'b>,
}

impl<'b> Logarithm<'b> {
    fn of(x: Reg<'b>) -> Self {
        let Parts { mantissa, exponent, is_regular } = Parts::of(x);
        let is_high = mantissa.gt(SQRT_2);
        let excess = mantissa.unless(is_high, mantissa * 0.5) - 1;
        // It is 2 atanh(z).
        let reciprocal = x.like(1) / (excess + 2);
        let z = (excess * reciprocal).opaque();
        let lost = z.fma(-excess, excess - (z + z)) * reciprocal;
        let higher = series(z * z, by_width(x, 4, 10), |n| 2.0 / (2 * n + 3) as f64);
        let exponent = exponent.unless(is_high, exponent + 1).convert(x.dtype());
        Self { exponent, head: z + z, tail: (z * z * z).fma(higher, lost + lost), is_regular }
    }

    /// `regular`, or the logarithm of zero, infinity or NaN.
    fn or_limit(&self, regular: Reg<'b>, x: Reg<'b>) -> Reg<'b> {
        regular.or_else(self.is_regular, abs(x).unless(abs(x).lt(1), f64::NEG_INFINITY))
    }
}

/// To the base in which 2 has the logarithm `of_two`, and e has `of_e`.
fn log(x: Reg<'_>, of_two: [f64; 2], of_e: f64) -> Reg<'_> {
    let (logarithm, [head, rest]) = (Logarithm::of(x), exact::split_constant(x, of_two));
    let Logarithm { exponent, .. } = logarithm;
    let fraction = (logarithm.head + logarithm.tail).fma(of_e, exponent * rest);
    logarithm.or_limit(exponent.fma(head, fraction.opaque()), x).unless(x.lt(0), f64::NAN)
}

pub fn ln(x: Reg<'_>) -> Reg<'_> {
    log(x, LN_2_PARTS, 1.0)
}

pub fn log2(x: Reg<'_>) -> Reg<'_> {
    log(x, [1.0, 0.0], LOG2_E)
}

pub fn log10(x: Reg<'_>) -> Reg<'_> {
    log(x, LOG10_2_PARTS, LOG10_E)
}

pub fn ln_1p(x: Reg<'_>) -> Reg<'_> {
    let sum = x + 1;
    let lost = ((x - (sum - 1)) / sum).or_else(x.gt(-0.5) & x.lt(two_to(digits(x))), 0);
    (unary(Unary::Ln, sum) + lost).unless(sum.equals(1), x)
}

fn is_whole(x: Reg<'_>) -> Reg<'_> {
    x.equals(x.unary(Unary::Floor))
}

pub fn pow<'b>(base: Reg<'b>, exponent: Reg<'b>) -> Reg<'b> {
    // Past this, only a power of two has a power that is a float, and the logarithm of that is exact.
    const BITS: u32 = 6;
    let (builder, inputs) = (base.builder(), [base, exponent]);
    let is_small = is_whole(abs(exponent)) & abs(exponent).lt(1 << BITS);
    let [power, is_done] = builder.branch(is_small, [base, is_small], inputs, |[base, exponent]| {
        let (count, mut square, mut product) = (abs(exponent).convert(Dtype::U32), base, base.like(1));
        for bit in 0..BITS {
            product = product.unless((count >> bit & 1).equals(1), product * square);
            square = square * square;
        }
        let underflows = abs(product).lt(two_to(1 - top_exponent(base)));
        let inverts = exponent.lt(0);
        [product.unless(inverts, binary(Binary::Div, base.like(1), product)), !(inverts & underflows)]
    });
    builder.branch(!is_done, [power], inputs, |[base, exponent]| [pow_by_logarithm(base, exponent)])[0]
}

fn pow_by_logarithm<'b>(base: Reg<'b>, exponent: Reg<'b>) -> Reg<'b> {
    let (logarithm, [head, rest]) = (Logarithm::of(base), exact::split_constant(base, LN_2_PARTS));
    let [sum, lost] = exact::sum(logarithm.exponent * head, logarithm.head);
    let [high, low] = exact::sum(sum, lost + logarithm.exponent.fma(rest, logarithm.tail));
    let [product, lost] = exact::product(exponent, logarithm.or_limit(high, base));
    let magnitude = precise_exp(product, Some(exponent.fma(low, lost)), 0).unless(abs(base).equals(1), 1);
    let is_odd = is_whole(exponent) & !is_whole(exponent * 0.5);
    let has_no_root = base.lt(0) & base.gt(f64::NEG_INFINITY) & !is_whole(exponent);
    magnitude.unless(is_sign_negative(base) & is_odd, negate(magnitude)).unless(has_no_root, f64::NAN)
}
