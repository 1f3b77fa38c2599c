//! Sums and products together with what their rounding loses.

use super::format::{digits, two_to};
use crate::lane::Reg;

/// Knuth's two-sum.
pub fn sum<'b>(a: Reg<'b>, b: Reg<'b>) -> [Reg<'b>; 2] {
    // A product must not be fused into one of its uses alone.
    let [a, b] = [a, b].map(Reg::opaque);
    let rounded = a + b;
    let from_b = rounded - a;
    [rounded, (a - (rounded - from_b)) + (b - from_b)]
}

/// Dekker's product, for operands that are far from overflow and underflow.
pub fn product<'b>(a: Reg<'b>, b: Reg<'b>) -> [Reg<'b>; 2] {
    let rounded = (a * b).opaque();
    if a.builder().fuses(a.dtype()).known().is_some() {
        return [rounded, a.fma(b, -rounded)];
    }
    let ([a_high, a_low], [b_high, b_low]) = (halves(a), halves(b));
    [rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low]
}

/// Veltkamp's split, into parts whose products are exact.
fn halves(x: Reg<'_>) -> [Reg<'_>; 2] {
    let (x, spread) = (x.opaque(), (x * (two_to((digits(x) + 1) / 2) + 1.0)).opaque());
    let high = spread - (spread - x);
    [high, x - high]
}

/// `c - a * b`, where the two nearly cancel.
pub fn residual<'b>(c: Reg<'b>, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    let [rounded, lost] = product(a, b);
    c - rounded - lost
}

/// The constant `high + low` for the type of `like`: a head whose product with any exponent is exact, and the rest.
pub fn split_constant(like: Reg<'_>, [high, low]: [f64; 2]) -> [f64; 2] {
    let head = f64::from_bits(high.to_bits() & u64::MAX << (53 + 12 - digits(like)));
    [head, high - head + low]
}
