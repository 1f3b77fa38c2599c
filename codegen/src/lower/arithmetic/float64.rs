//! The f64 functions that shaders lack, from series on a reduced argument.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use super::float::is_nan;
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::Unary;

/// What the f64 nearest to each constant leaves out.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_REST: f64 = 6.123_233_995_736_766e-17;

/// The sum of `coefficient(n) * x^n` for `n` below `terms`.
fn series(x: Reg<'_>, terms: u32, coefficient: impl Fn(u32) -> f64) -> Reg<'_> {
    (0..terms - 1).rev().fold(x.like(coefficient(terms - 1)), |sum, n| sum * x + coefficient(n))
}

fn inverse_factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

/// `x - turns * (period + rest)`. The period is split so that its first product is exact below 2^21 turns.
fn reduce<'b>(x: Reg<'b>, turns: Reg<'b>, period: f64, rest: f64) -> Reg<'b> {
    let head = f64::from_bits(period.to_bits() & !0x1f_ffff);
    x - turns * head - turns * (period - head + rest)
}

/// 2^n, for an i32 that an f32 exponent can hold.
fn power_of_two(n: Reg<'_>) -> Reg<'_> {
    ((n + 127) << 23).bitcast(Dtype::F32).convert(Dtype::F64)
}

pub fn exp(x: Reg<'_>) -> Reg<'_> {
    let turns = (x * LOG2_E + 0.5).unary(Unary::Floor);
    let fraction = series(reduce(x, turns, LN_2, LN_2_REST), 14, inverse_factorial);
    // 2^turns in two halves, since it may itself be out of range.
    let turns = turns.convert(Dtype::I32);
    let half = (0..3).fold(power_of_two(turns >> 4), |power, _| power * power);
    let result = fraction * (half * power_of_two(turns & 15)) * half;
    result.unless(x.lt(-746.0), 0).unless(x.gt(710), f64::INFINITY).unless(is_nan(x), x)
}

/// For a positive, finite `x`.
pub fn ln(mut x: Reg<'_>) -> Reg<'_> {
    // Scale into the range of f32, whose exponent can be read.
    let mut exponent = x.like(0);
    for step in [512, 256, 256, 128, 64] {
        let scale = 2_f64.powi(step);
        let (large, small) = (x.gt(scale), x.lt(scale.recip()));
        x = x * x.like(1).unless(large, scale.recip()).unless(small, scale);
        exponent = exponent + x.like(0).unless(large, f64::from(step)).unless(small, f64::from(-step));
    }
    // Taking off the bits of sqrt(1/2) leaves a mantissa near one on either side.
    let last = (x.convert(Dtype::F32).bitcast(Dtype::I32) - 0x3f35_04f3) >> 23;
    let mantissa = x * power_of_two(-last);
    let ratio = (mantissa - 1) / (mantissa + 1);
    let fraction = ratio * series(ratio * ratio, 11, |n| 2.0 / f64::from(2 * n + 1));
    (exponent + last.convert(Dtype::F64)) * LN_2 + fraction
}

pub fn tanh(x: Reg<'_>) -> Reg<'_> {
    // e^y - 1, which a subtraction would spoil near zero.
    let y = x.unary(Unary::Abs) * -2.0;
    let less_one = (y * series(y, 14, |n| inverse_factorial(n + 1))).or_else(y.gt(-0.35), exp(y) - 1);
    let magnitude = -less_one / (less_one + 2);
    magnitude.unless(x.lt(0), -magnitude)
}

/// The sine of `x` plus `quarters` right angles.
pub fn sine(x: Reg<'_>, quarters: u32) -> Reg<'_> {
    let turns = (x * FRAC_2_PI + 0.5).unary(Unary::Floor);
    let angle = reduce(x, turns, FRAC_PI_2, FRAC_PI_2_REST);
    let quadrant = (turns - (turns * 0.25).unary(Unary::Floor) * 4).convert(Dtype::U32) + quarters;
    let square = -(angle * angle);
    let sine = angle * series(square, 9, |n| inverse_factorial(2 * n + 1));
    let magnitude = sine.or_else((quadrant & 1).equals(0), series(square, 9, |n| inverse_factorial(2 * n)));
    magnitude.or_else((quadrant & 2).equals(0), -magnitude)
}
