//! The sine and cosine of any finite angle, and the angle of a point.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI};

use super::binary;
use super::format::{Parts, abs, by_width, digits, is_nan, is_sign_negative, nearest, times_sign, two_to};
use super::polynomial::{fitted, inverse_factorial, series};
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::lower::arithmetic::cast::truncate;
use crate::lower::arithmetic::wide::Wide;
use crate::scalar::Binary;

/// Three f64s that add up to a right angle.
const RIGHT_ANGLE: [f64; 3] = [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The bits of 2 / pi, from two words before the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u32; 39] = [
    0, 0, 0xa2f9_836e, 0x4e44_1529, 0xfc27_57d1, 0xf534_ddc0, 0xdb62_9599, 0x3c43_9041, 0xfe51_63ab, 0xdebb_c561,
    0xb724_6e3a, 0x424d_d2e0, 0x0649_2eea, 0x09d1_921c, 0xfe1d_eb1c, 0xb129_a73e, 0xe882_35f5, 0x2ebb_4484,
    0xe99c_7026, 0xb45f_7e41, 0x3991_d639, 0x8353_39f4, 0x9c84_5f8b, 0xbdf9_283b, 0x1ff8_97ff, 0xde05_980f,
    0xef2f_118b, 0x5a0a_6d1f, 0x6d36_7ecf, 0x27cb_09b7, 0x4f46_3f66, 0x9e5f_ea2d, 0x7527_bac7, 0xebe5_f17b,
    0x3d07_39f7, 0x8a52_92ea, 0x6bfb_5fb1, 0x1f8d_5d08, 0x5603_3046,
];

pub fn sin(x: Reg<'_>) -> Reg<'_> {
    times_sign(sine(abs(x), 0), x)
}

pub fn cos(x: Reg<'_>) -> Reg<'_> {
    sine(abs(x), 1)
}

/// The sine of `x`, which is not negative, plus `quarters` right angles.
fn sine(x: Reg<'_>, quarters: u32) -> Reg<'_> {
    let [turns, angle] = reduce(x);
    let (quadrant, square) = (turns + quarters, angle * angle);
    let term = |n: usize| inverse_factorial(n) * if n % 4 < 2 { 1.0 } else { -1.0 };
    let odd = (angle * square).fma(series(square, by_width(x, 4, 8), |n| term(2 * n + 3)), angle);
    let magnitude = odd.or_else((quadrant & 1).equals(0), series(square, by_width(x, 6, 9), |n| term(2 * n)));
    magnitude.or_else((quadrant & 2).equals(0), -magnitude)
}

/// The nearest number of right angles, right in its last two bits, and the angle that is left. Cody and Waite's way.
fn reduce(x: Reg<'_>) -> [Reg<'_>; 2] {
    let single = |value: f64| f64::from(value as f32);
    let [whole, rest, _] = RIGHT_ANGLE;
    let second = single(whole - single(whole) + rest);
    let pieces = by_width(x, [single(whole), second, whole - single(whole) - second + rest], RIGHT_ANGLE);
    let turns = nearest(x * FRAC_2_PI);
    let angle = pieces.into_iter().fold(x, |angle, piece| turns.fma(-piece, angle).opaque());
    // Further out the turns are miscounted. Where products round, only none will do.
    let limit = x.like(two_to(by_width(x, 19, 31))).or_else(x.builder().fuses(x.dtype()), 0.75);
    x.builder().branch(x.ge(limit), [turns.convert(Dtype::U32), angle], [x], |[x]| reduce_far(x))
}

/// Payne and Hanek's way: the mantissa times those bits of 2 / pi that neither make whole circles nor are too small.
fn reduce_far(x: Reg<'_>) -> [Reg<'_>; 2] {
    let (parts, length) = (Parts::of(x), by_width(x, 3, 6));
    let window = window((parts.exponent + f64::from(63 - digits(x))).word(), by_width(x, 3, 6), length);
    let mantissa = truncate(parts.mantissa * two_to(digits(x) - 1), by_width(x, Dtype::U32, Dtype::U64));
    let zero = window[0].like(0);
    let mut product = vec![zero; length];
    for (place, factor) in mantissa.registers().enumerate() {
        let mut carry = zero;
        for (digit, &word) in product[place..].iter_mut().zip(&window) {
            let [factor, word, earlier, carried] = [factor, word, *digit, carry].map(Wide::small);
            Wide { low: *digit, high: carry } = factor.mul(word).add(earlier).add(carried);
        }
    }

    // The top two bits count right angles. From a half on, the fraction is taken back from the next one.
    let top = product[length - 1];
    let goes_back = (top >> 29 & 1).equals(1);
    product.iter_mut().for_each(|word| *word = word.unless(goes_back, !*word));
    product[length - 1] = product[length - 1] & 0x1fff_ffff;
    let fraction =
        product.iter().map(|word| word.convert(x.dtype())).reduce(|low, high| low.fma(two_to(-32), high));
    let angle = fraction.expect("the product has words") * (FRAC_PI_2 * two_to(-30));
    [(top >> 30) + goes_back.word(), angle.unless(goes_back, -angle).or_else(parts.is_regular, f64::NAN)]
}

/// `length` words of [`TWO_OVER_PI`] from the bit `start`, the last first. The word it is in has a number of `bits`.
fn window(start: Reg<'_>, bits: u32, length: usize) -> Vec<Reg<'_>> {
    let mut words: Vec<_> = TWO_OVER_PI.iter().map(|&word| start.like(word)).collect();
    for bit in (0..bits).rev() {
        let skips = (start >> (5 + bit) & 1).equals(1);
        let moved =
            |at: usize| words.get(at + (1 << bit)).map_or(words[at], |far| far.or_else(skips, words[at]));
        words = (0..length + (1 << bit)).map(moved).collect();
    }
    words.windows(2).rev().map(|pair| Wide { high: pair[0], low: pair[1] }.shl(start & 31).high).collect()
}

pub fn atan2<'b>(y: Reg<'b>, x: Reg<'b>) -> Reg<'b> {
    let (rise, run) = (abs(y), abs(x));
    let is_steep = rise.gt(run);
    let slope = binary(Binary::Div, run.or_else(is_steep, rise), rise.or_else(is_steep, run));
    let square = slope * slope;
    let higher =
        fitted(square, by_width(x, 8, 19), [0.0, 1.0], |s| (libm::atan(s.sqrt()) / s.sqrt() - 1.0) / s);
    // Two zeros and two infinities have no quotient.
    let diagonal = x.like(FRAC_PI_4).unless(rise.equals(0), 0);
    let angle = (slope * square).fma(higher, slope).unless(rise.equals(run), diagonal);
    let angle = angle.unless(is_steep, x.like(FRAC_PI_2) - angle);
    // Drivers make the choice of slope with their own `min` and `max`, which drop a NaN.
    times_sign(angle.unless(is_sign_negative(x), x.like(PI) - angle), y)
        .unless(is_nan(x) | is_nan(y), f64::NAN)
}
