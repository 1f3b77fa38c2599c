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
        ("rem_euclid", _) => define!(<T: Number>(x: T, y: T) -> T {
            if x % y < 0 as T { x % y + y.abs() } else { x % y }
        }),
        ("div_euclid", true) => define!(<T: Float>(x: T, y: T) -> T {
            if x % y < 0.0 { (x / y).trunc() - y.signum() } else { (x / y).trunc() }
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
        ("mul_add", _) => define!(<T: Float>(x: T, a: T, b: T) -> T {
            (x as T::Acc * a as T::Acc + b as T::Acc) as T
        }),
        ("powi", _) => define!(<T: Float>(x: T, n: i32) -> T {
            // The sign is taken from `n` itself, whose last bit a float may lose.
            let size = (x.abs() as T::Acc).powf(n as T::Acc) as T;
            if x.is_sign_negative() & (n & 1 == 1) { -size } else { size }
        }),
        ("exp2", _) => define!(<T: Float>(x: T) -> T { (2.0 as T).powf(x) }),
        ("exp_m1", _) => define!(<T: Float>(x: T) -> T {
            let half = (x as T::Acc * 0.5).tanh();
            (if x.abs() < 1.0 { 2.0 * half / (1.0 - half) } else { (x as T::Acc).exp() - 1.0 }) as T
        }),
        ("ln_1p", _) => define!(<T: Float>(x: T) -> T {
            // 2 atanh(z), as a series where `1 + x` would lose the digits of x.
            let z = x as T::Acc / (x as T::Acc + 2.0);
            let mut series = 0.0 as T::Acc;
            for term in (0..8).rev() {
                series = series * z * z + 2.0 / (2 * term + 1) as T::Acc;
            }
            (if x.abs() < 0.2 { z * series } else { (x as T::Acc + 1.0).ln() }) as T
        }),
        ("log2", _) => define!(<T: Float>(x: T) -> T { ((x as T::Acc).ln() / <T::Acc>::LN_2) as T }),
        ("log10", _) => define!(<T: Float>(x: T) -> T { ((x as T::Acc).ln() / <T::Acc>::LN_10) as T }),
        ("log", _) => {
            define!(<T: Float>(x: T, base: T) -> T { ((x as T::Acc).ln() / (base as T::Acc).ln()) as T })
        }
        ("cbrt", _) => {
            define!(<T: Float>(x: T) -> T { ((x.abs() as T::Acc).powf(1.0 / 3.0) as T).copysign(x) })
        }
        ("hypot", _) => define!(<T: Float>(x: T, y: T) -> T {
            let high = x.abs().maximum(y.abs()) as T::Acc;
            let ratio = x.abs().minimum(y.abs()) as T::Acc / high;
            let length = (high * (1.0 + ratio * ratio).sqrt()) as T;
            if x.is_infinite() | y.is_infinite() { T::INFINITY } else if high == 0.0 { 0.0 } else { length }
        }),
        ("tan", _) => define!(<T: Float>(x: T) -> T { ((x as T::Acc).sin() / (x as T::Acc).cos()) as T }),
        ("cosh", _) => define!(<T: Float>(x: T) -> T {
            let root = (x.abs() as T::Acc * 0.5).exp();
            (0.5 * root * root + 0.5 / root / root) as T
        }),
        ("sinh", _) => define!(<T: Float>(x: T) -> T { ((x as T::Acc).tanh() * (x as T::Acc).cosh()) as T }),
        ("to_radians", _) => define!(<T: Float>(x: T) -> T { (x as T::Acc * (<T::Acc>::PI / 180.0)) as T }),
        ("to_degrees", _) => define!(<T: Float>(x: T) -> T { (x as T::Acc * (180.0 / <T::Acc>::PI)) as T }),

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
