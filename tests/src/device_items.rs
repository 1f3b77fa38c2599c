//! Items that the tests' kernels use from another crate.

use cosize::{Element, device, monoid};

/// A sum of exponentials, as `sum * exp(max)`.
#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lse {
    /// The largest exponent.
    pub max: f32,
    /// The sum, with `max` taken from each exponent.
    pub sum: f32,
}

#[device]
fn scale(own: f32, max: f32) -> f32 {
    if own == max { 1.0 } else { (own - max).exp() }
}

/// The sum of nothing.
#[device]
pub const EMPTY: Lse = Lse { max: f32::NEG_INFINITY, sum: 0.0 };

/// Adds two sums.
#[monoid(commutative, identity = crate::device_items::EMPTY)]
pub fn log_sum_exp(a: Lse, b: Lse) -> Lse {
    let max = a.max.max(b.max);
    Lse { max, sum: a.sum * scale(a.max, max) + b.sum * scale(b.max, max) }
}

/// A value and where it is.
#[device]
pub struct Best<T: Element> {
    /// The value.
    pub value: T,
    /// Its position.
    pub at: u32,
}

/// The greater value, or the earlier of equal ones.
#[monoid(commutative, identity = Best { value: T::MIN, at: u32::MAX })]
pub fn best<T: Element>(a: Best<T>, b: Best<T>) -> Best<T> {
    if b.value > a.value || (b.value == a.value && b.at < a.at) { b } else { a }
}
