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

/// A power of two so large that its square is out of range: 2^600 for an f64, and 2^80 for an f32.
#[device]
fn magnifier<A: Float>() -> A {
    let (root, single) = (1.2676506002282294e30 as A, 1.2089258196146292e24 as A);
    let double = root * root * root * root * root * root;
    if double.is_finite() { double } else { single }
}

/// The square of `x` when it is made small, as it is, and when it is made large. Whatever the range of the items,
/// one of the three sums neither overflows nor underflows.
#[device]
pub fn scaled_squares<A: Float>(x: A) -> [A; 3] {
    let (small, large) = (x * magnifier::<A>().recip(), x * magnifier::<A>());
    [small * small, x * x, large * large]
}

/// The root of a sum of [`scaled_squares`].
#[device]
pub fn length<A: Float>(squares: [A; 3]) -> A {
    let scale = magnifier::<A>();
    let (total, unit) = if !squares[1].is_finite() {
        (squares[0], scale)
    } else if squares[1] < scale.recip() {
        (squares[2], scale.recip())
    } else {
        (squares[1], 1.0)
    };
    total.sqrt() * unit
}

/// What a spread is scaled by. Its square covers any count, and the digits of any type.
#[device]
const SPREAD_SCALE: u32 = 1 << 31;

/// The mean of a quarter of each item, whose differences cannot overflow, and the sum of the squared distances from it.
#[device]
pub struct Moments<T: Element, A: Float> {
    pub count: u32,
    /// One of the items. The mean is kept as an offset from it, so a large one costs no digits.
    pub origin: T,
    pub offset: A,
    /// With the distances made small, and made large.
    pub squares: [A; 2],
}

/// A quarter of `to - from`. Integers are subtracted before they are rounded.
#[device]
fn quarter_gap<T: Element, A: Float>(from: T, to: T) -> A {
    let is_float = 0.5_f32 as T as f32 == 0.5;
    let size = (from.max(to) as u64).wrapping_sub(from.min(to) as u64) as A * 0.25;
    let whole = if to < from { -size } else { size };
    if is_float { to as A * 0.25 - from as A * 0.25 } else { whole }
}

#[device]
pub fn moments<T: Element, A: Float>(x: T) -> Moments<T, A> {
    let spread = if (x as A).is_finite() { 0.0 } else { A::NAN };
    Moments { count: 1, origin: x, offset: 0.0, squares: [spread; 2] }
}

/// The pairwise update of Chan, Golub and LeVeque.
#[monoid(commutative, identity = Moments { count: 0, origin: 0 as T, offset: 0.0, squares: [0.0; 2] })]
pub fn add_moments<T: Element, A: Float>(a: Moments<T, A>, b: Moments<T, A>) -> Moments<T, A> {
    let count = a.count + b.count;
    let (origin, offset) = if a.count == 0 { (b.origin, b.offset) } else { (a.origin, a.offset) };
    let distance =
        if b.count == 0 { 0.0 } else { quarter_gap::<T, A>(origin, b.origin) + (b.offset - offset) };
    let share = (b.count as A).native_div(count.max(1) as A);
    let (small, large) = (distance / SPREAD_SCALE as A, distance * SPREAD_SCALE as A);
    let weight = share * a.count as A;
    let squares = [
        a.squares[0] + b.squares[0] + small * weight * small,
        a.squares[1] + b.squares[1] + large * weight * large,
    ];
    Moments { count, origin, offset: offset + distance * share, squares }
}

#[device]
pub fn variance<T: Element, A: Float>(total: Moments<T, A>, divisor: u32) -> A {
    let scale = SPREAD_SCALE as A;
    let (squares, unit) = if total.squares[1].is_finite() {
        (total.squares[1], 4.0 / scale)
    } else {
        (total.squares[0], 4.0 * scale)
    };
    squares / divisor as A * (unit * unit)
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
