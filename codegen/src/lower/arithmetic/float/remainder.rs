//! The exact remainder, with no loop: for whole mantissas it is `(x * 2^gap) mod y`, and the power comes by squaring.

use super::format::{Parts, abs, by_width, digits, nearest, scale, times_sign, two_to};
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::lower::arithmetic::Number;
use crate::lower::arithmetic::cast::truncate;
use crate::scalar::Binary;

pub fn remainder<'b>(x: Reg<'b>, y: Reg<'b>) -> Reg<'b> {
    let (top, bottom, point) = (Parts::of(x), Parts::of(y), digits(x) - 1);
    let [dividend, modulus] = [top, bottom].map(|parts| parts.mantissa * two_to(point));
    let gap = (top.exponent - bottom.exponent).max(0);
    let is_far = gap.gt(f64::from(point));
    let [power] = x.builder().branch(is_far, [scale(x.like(1), gap)], [gap, modulus], |[gap, modulus]| {
        // What these bits leave of the greatest gap is a power below the modulus.
        let bits = by_width(x, 4, 6);
        [(0..bits).rev().fold(scale(x.like(1), gap >> bits), |power, bit| {
            product_modulo(power, power.unless((gap >> bit & 1).equals(1), power + power), modulus)
        })]
    });
    let rest = product_modulo(dividend, power, modulus);
    let rest = scale(rest.unless(rest.lt(0), rest + modulus), bottom.exponent - f64::from(point));
    times_sign(rest, x).or_else(top.is_regular & bottom.is_regular, f64::NAN).unless(abs(x).lt(abs(y)), x)
}

/// The residue of `a * b` that is nearest to zero. All are whole, and the quotient is about a mantissa at most.
fn product_modulo<'b>(a: Reg<'b>, b: Reg<'b>, modulus: Reg<'b>) -> Reg<'b> {
    a.builder().call("product_modulo", [a, b, modulus], |[a, b, modulus]| {
        let whole = |value| truncate(value, by_width(a, Dtype::I32, Dtype::I64));
        // The products wrap, but their difference is a few moduli, since the quotient is off by only a few.
        let reduced = |value: Number<'b>, roughly: Reg<'b>| {
            value.binary(Binary::Sub, whole(nearest(roughly / modulus)).binary(Binary::Mul, whole(modulus)))
        };
        let rest = reduced(whole(a).binary(Binary::Mul, whole(b)), a * b);
        reduced(rest, rest.cast(a.dtype()).reg()).cast(a.dtype()).reg()
    })
}
