//! The methods that have no operation of their own, written in the kernel language.
//!
//! Those that round more than once work in `T::Acc`, so that f16 and bf16 round once.

use proc_macro2::Ident;
use quote::quote_spanned;
use syn::ItemFn;

/// The definition of the method `name`, on tokens that point at the call.
pub fn method(name: &Ident, on_float: bool) -> Option<ItemFn> {
    macro_rules! define {
        ($($definition:tt)*) => { quote_spanned!(name.span()=> fn #name $($definition)*) };
    }
    let tokens = match (&*name.to_string(), on_float) {
        ("clamp", _) => define!(<T: Element>(x: T, low: T, high: T) -> T {
            if x < low { low } else if x > high { high } else { x }
        }),
        // A denormal that the device compares as zero must become zero, or the result could be negative.
        ("rem_euclid", _) => define!(<T: Number>(x: T, y: T) -> T {
            let (rest, zero) = (x % y, 0 as T);
            if rest < zero { rest + y.abs() } else if rest == zero { rest * zero } else { rest }
        }),
        ("div_euclid", true) => define!(<T: Float>(x: T, y: T) -> T {
            let (x, y) = (x as T::Acc, y as T::Acc);
            (if x % y < 0.0 { (x / y).trunc() - y.signum() } else { (x / y).trunc() }) as T
        }),
        ("div_euclid", false) => define!(<T: Integer>(x: T, y: T) -> T {
            if x % y >= 0 { x / y } else if y > 0 { x / y - 1 } else { x / y + 1 }
        }),
        ("signum", true) => define!(<T: Float>(x: T) -> T {
            if x.is_nan() { x } else if x.is_sign_negative() { -1.0 } else { 1.0 }
        }),
        ("signum", false) => define!(<T: Integer>(x: T) -> T { (x > 0) as T - (x < 0) as T }),

        ("is_sign_negative", _) => define!(<T: Float>(x: T) -> bool { (x as f32).to_bits() >> 31 == 1 }),
        ("is_sign_positive", _) => define!(<T: Float>(x: T) -> bool { !x.is_sign_negative() }),
        ("copysign", _) => define!(<T: Float>(x: T, sign: T) -> T {
            if sign.is_sign_negative() { -x.abs() } else { x.abs() }
        }),
        ("is_infinite", _) => define!(<T: Float>(x: T) -> bool { x.abs() == T::INFINITY }),
        ("is_finite", _) => define!(<T: Float>(x: T) -> bool { !x.is_nan() & !x.is_infinite() }),
        ("fract", _) => define!(<T: Float>(x: T) -> T { x - x.trunc() }),
        ("round", _) => define!(<T: Float>(x: T) -> T {
            if x.fract() >= 0.5 { x.ceil() } else if x.fract() <= -0.5 { x.floor() } else { x.trunc() }
        }),
        ("round_ties_even", _) => define!(<T: Float>(x: T) -> T {
            if x.fract().abs() == 0.5 { 2.0 * (x * 0.5).round() } else { x.round() }
        }),
        ("recip", _) => define!(<T: Float>(x: T) -> T { 1.0 / x }),
        ("powi", _) => define!(<T: Float>(x: T, n: i32) -> T {
            // The sign is taken from `n` itself, whose last bit a float may lose.
            let size = (x.abs() as T::Acc).powf(n as T::Acc) as T;
            if x.is_sign_negative() & (n & 1 == 1) { -size } else { size }
        }),
        ("log", _) => {
            define!(<T: Float>(x: T, base: T) -> T { ((x as T::Acc).ln() / (base as T::Acc).ln()) as T })
        }
        ("tan", _) => define!(<T: Float>(x: T) -> T { ((x as T::Acc).sin() / (x as T::Acc).cos()) as T }),
        ("atan", _) => define!(<T: Float>(x: T) -> T { x.atan2(1.0) }),
        ("asin", _) => define!(<T: Float>(x: T) -> T {
            let x = x as T::Acc;
            x.atan2(((1.0 - x) * (1.0 + x)).sqrt()) as T
        }),
        ("acos", _) => define!(<T: Float>(x: T) -> T {
            let x = x as T::Acc;
            ((1.0 - x) * (1.0 + x)).sqrt().atan2(x) as T
        }),
        // Far out, these two are ln(2x) to the last place, and the square would overflow.
        ("asinh", _) => define!(<T: Float>(x: T) -> T {
            let size = x.abs() as T::Acc;
            let near = size + size * size / (1.0 + (1.0 + size * size).sqrt());
            let (excess, more) = if size > 1e17 { (size, <T::Acc>::LN_2) } else { (near, 0.0) };
            ((excess.ln_1p() + more) as T).copysign(x)
        }),
        ("acosh", _) => define!(<T: Float>(x: T) -> T {
            let over = x as T::Acc - 1.0;
            let near = over + (over * (over + 2.0)).sqrt();
            let (excess, more) = if over > 1e17 { (over, <T::Acc>::LN_2) } else { (near, 0.0) };
            if over < 0.0 { T::NAN } else { (excess.ln_1p() + more) as T }
        }),
        ("atanh", _) => define!(<T: Float>(x: T) -> T {
            let size = x.abs() as T::Acc;
            if size > 1.0 { T::NAN } else { ((0.5 * (2.0 * size / (1.0 - size)).ln_1p()) as T).copysign(x) }
        }),
        ("to_radians", _) => define!(<T: Float>(x: T) -> T { (x as T::Acc * 0.017453292519943295) as T }),
        ("to_degrees", _) => define!(<T: Float>(x: T) -> T { (x as T::Acc * 57.29577951308232) as T }),
        ("native_recip", _) => define!(<T: Float>(x: T) -> T { (1 as T).native_div(x) }),
        ("native_powf", _) => define!(<T: Float>(x: T, y: T) -> T {
            (y as T::Acc * (x as T::Acc).native_log2()).native_exp2() as T
        }),

        ("pow", _) => define!(<T: Integer>(x: T, n: u32) -> T {
            let (mut product, mut square) = (1 as T, x);
            for bit in 0..32 {
                if n >> bit & 1 == 1 {
                    product *= square;
                }
                square *= square;
            }
            product
        }),
        ("div_ceil", _) => define!(<T: Integer>(x: T, y: T) -> T { x / y + (x % y > 0) as T }),
        ("saturating_add", _) => define!(<T: Integer>(x: T, y: T) -> T {
            if (y > 0) & (x + y < x) { T::MAX } else if (y < 0) & (x + y > x) { T::MIN } else { x + y }
        }),
        ("saturating_sub", _) => define!(<T: Integer>(x: T, y: T) -> T {
            if (y > 0) & (x - y > x) { T::MIN } else if (y < 0) & (x - y < x) { T::MAX } else { x - y }
        }),
        ("count_zeros", _) => define!(<T: Integer>(x: T) -> u32 { (!x).count_ones() }),
        ("leading_ones", _) => define!(<T: Integer>(x: T) -> u32 { (!x).leading_zeros() }),
        ("trailing_ones", _) => define!(<T: Integer>(x: T) -> u32 { (!x).trailing_zeros() }),
        ("is_power_of_two", _) => define!(<T: Integer>(x: T) -> bool { x.count_ones() == 1 }),
        ("ilog2", _) => define!(<T: Integer>(x: T) -> u32 { T::BITS - 1 - x.leading_zeros() }),
        ("rotate_left", _) => define!(<T: Integer>(x: T, n: u32) -> T {
            // The mask undoes the sign that `>>` spreads.
            (x << n) | (x >> n.wrapping_neg() & !(!0 << n))
        }),
        ("rotate_right", _) => define!(<T: Integer>(x: T, n: u32) -> T { x.rotate_left(n.wrapping_neg()) }),
        _ => return None,
    };
    Some(syn::parse2(tokens).expect("the built-in methods are functions"))
}
