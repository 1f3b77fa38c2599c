//! The monoids that are not built in, and what finishes their totals.

use crate::{Element, Float, Integer, device, monoid};

/// A sum of exponentials, as `exp(max) * sum`.
#[device]
pub struct Exponentials<A: Float> {
    pub max: A,
    pub sum: A,
}

#[monoid(commutative, identity = Exponentials { max: A::NEG_INFINITY, sum: 0.0 })]
pub fn add_exponentials<A: Float>(a: Exponentials<A>, b: Exponentials<A>) -> Exponentials<A> {
    let (high, low) = if b.max > a.max || b.max.is_nan() { (b, a) } else { (a, b) };
    // Equal infinities have no difference.
    let scale = if low.max == high.max { 1.0 } else { (low.max - high.max).exp() };
    Exponentials { max: high.max, sum: high.sum + low.sum * scale }
}

#[device]
pub fn logarithm<A: Float>(total: Exponentials<A>) -> A {
    // The sum is below 1 only for no items, where `max` is the answer already.
    total.max + total.sum.max(1.0).ln()
}

/// `total / count`, where `total` is not negative if `count` is 0. WGSL leaves a division by zero to the driver.
#[device]
pub fn divided<A: Float>(total: A, count: u32) -> A {
    let by_zero = if total > 0.0 { A::INFINITY } else { A::NAN };
    if count == 0 { by_zero } else { total / count as A }
}

/// A mean, and the sum of the squared distances from it.
#[device]
pub struct Moments<A: Float> {
    pub count: u32,
    pub mean: A,
    pub squares: A,
}

/// The pairwise update of Chan, Golub and LeVeque, which does not cancel when the mean is large.
#[monoid(commutative, identity = Moments { count: 0, mean: 0.0, squares: 0.0 })]
pub fn add_moments<A: Float>(a: Moments<A>, b: Moments<A>) -> Moments<A> {
    let count = a.count + b.count;
    let distance = b.mean - a.mean;
    let step = if a.count == 0 { distance } else { distance * (b.count as A / count as A) };
    Moments { count, mean: a.mean + step, squares: a.squares + b.squares + step * a.count as A * distance }
}

/// An extreme, and where it is.
#[device]
pub struct Candidate<A: Element, P: Integer> {
    pub value: A,
    pub position: P,
}

/// The one that holds its own against the other, or the lower position if both do.
#[device]
pub fn winner<A: Element, P: Integer>(
    a: Candidate<A, P>,
    a_holds: bool,
    b: Candidate<A, P>,
    b_holds: bool,
) -> Candidate<A, P> {
    let (a_holds, b_holds) = (a_holds | a.value.is_nan(), b_holds | b.value.is_nan());
    if a_holds & (!b_holds | (a.position < b.position)) { a } else { b }
}

#[monoid(commutative, identity = Candidate { value: A::MAX, position: P::MAX })]
pub fn least<A: Element, P: Integer>(a: Candidate<A, P>, b: Candidate<A, P>) -> Candidate<A, P> {
    winner(a, a.value <= b.value, b, b.value <= a.value)
}

#[monoid(commutative, identity = Candidate { value: A::MIN, position: P::MAX })]
pub fn greatest<A: Element, P: Integer>(a: Candidate<A, P>, b: Candidate<A, P>) -> Candidate<A, P> {
    winner(a, a.value >= b.value, b, b.value >= a.value)
}
