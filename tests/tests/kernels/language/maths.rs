//! Operators, methods, constants and casts, each against the same text compiled by Rust.

use cosize::{Tensor, bf16, f16, kernel};

use super::*;

/// Evaluates each expression of `a` and `b`, for every pair of `$inputs`, in a kernel and in Rust.
macro_rules! agree {
    ($test:ident, $input:ident => $output:ident, $inputs:expr, $compare:expr, |$a:ident, $b:ident| [$($expr:expr),+ $(,)?]) => {
        #[test]
        fn $test() {
            #[kernel]
            fn evaluate(x: In<$input, A>, y: In<$input, B>, out: Out<$output, (E, A, B)>) {
                for (i, j) in grid(A, B) {
                    let ($a, $b) = (x[i], y[j]);
                    let results = [$(($expr) as $output),+];
                    for e in 0..results.len() {
                        out[(e, i, j)] = results[e];
                    }
                }
            }
            let inputs: &[$input] = &$inputs;
            #[allow(unused_variables, clippy::unnecessary_cast)]
            let cases: &[(&str, fn($input, $input) -> $output)] = &[$((stringify!($expr), |$a, $b| ($expr) as $output)),+];
            everywhere(|gpu| {
                let (x, mut out) = (vector(gpu, inputs), Tensor::zeros(gpu, &[cases.len(), inputs.len(), inputs.len()])?);
                evaluate::launch(gpu, &x, &x, &mut out)?;
                let mut found = out.to_vec()?.into_iter();
                for (text, rust) in cases {
                    for (&a, &b) in inputs.iter().flat_map(|a| inputs.iter().map(move |b| (a, b))) {
                        let (found, expected) = (found.next().unwrap(), rust(a, b));
                        assert!($compare(found, expected), "{text} at a = {a}, b = {b} is {found}, not {expected}");
                    }
                }
                Ok(())
            });
        }
    };
}

fn equal<T: PartialEq>(found: T, expected: T) -> bool {
    found == expected
}

/// To the sign of zero.
fn identical(found: f32, expected: f32) -> bool {
    found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan())
}

fn close(found: f32, expected: f32) -> bool {
    identical(found, expected) || (expected.is_finite() && (found - expected).abs() <= 1e-5 * expected.abs())
}

agree!(exact_float_methods, f32 => f32,
    [0.0, -0.0, 0.499_999_97, 0.5, -0.5, 1.5, -2.5, 2.75, 8_388_609.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN], identical,
    |a, b| [
        a + b, a - b, a * b, -a, a.abs(), a.floor(), a.ceil(), a.trunc(), a.round(),
        a.round_ties_even(), a.fract(), a.signum(), a.copysign(b), a.clamp(-1.0, 2.0), a.is_nan() as u8,
        a.is_finite() as u8, a.is_infinite() as u8, a.is_sign_negative() as u8, a.is_sign_positive() as u8,
        (a < b) as u8, (a <= b) as u8, (a > b) as u8, (a >= b) as u8, (a == b) as u8, (a != b) as u8,
        a.to_bits() >> 23, f32::from_bits(a.to_bits() ^ 0x8000_0000), a as i32, a as u8, a as i16,
    ]
);

// Rust leaves open which of two zeros these give.
agree!(float_extremes, f32 => f32, [0.0, 1.5, -2.5, f32::INFINITY, f32::NEG_INFINITY, f32::NAN], identical,
    |a, b| [a.min(b), f32::max(a, b)]
);

agree!(rounded_float_methods, f32 => f32, [0.001, 0.15, -0.75, 1.0, 2.0, -3.0, 7.25], close,
    |a, b| [
        a / b, a.recip(), a.abs().sqrt(), a.cbrt(), a.hypot(b), a.mul_add(b, 0.5), a.exp(), a.exp2(), a.exp_m1() / a,
        a.abs().ln(), a.abs().ln_1p() / a, a.abs().log2(), a.abs().log10(), a.abs().log(3.0), a.abs().powf(b), a.powi(0),
        a.powi(5), a.powi(-2), a.powi(b as i32), a.sin(), a.cos(), a.tan(), a.tanh(), a.sinh(), a.cosh(),
        (a / 8.0).asin(), (a / 8.0).acos(), a.atan(), a.atan2(b), a.asinh(), (a.abs() + 2.0).acosh(), (a / 8.0).atanh(),
        a.sin_cos().0, f32::sin_cos(a).1, a.to_radians(), a.to_degrees(),
    ]
);

agree!(float_remainders, f32 => f32, [0.75, -2.0, 7.25, -9.5], equal, |a, b| [a % b, a.rem_euclid(b), a.div_euclid(b)]);

agree!(float_constants, f32 => f32, [1.0], identical,
    |a, b| [
        f32::MAX, f32::MIN, f32::EPSILON, f32::MIN_POSITIVE, f32::INFINITY, f32::NEG_INFINITY, f32::NAN,
        std::f32::consts::PI, core::f32::consts::LN_2, f64::EPSILON, u32::MAX, i64::MIN, u16::BITS, 1e-3, 0x10,
    ]
);

macro_rules! integers_agree {
    ($test:ident, $ty:ident, |$a:ident, $b:ident| [$($extra:expr),*]) => {
        agree!($test, $ty => i64, [0, 1, 2, 7, 64, 101, $ty::MAX, $ty::MAX - 1, $ty::MIN, !0, !6], equal,
            |$a, $b| [
                $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_div($b | 1),
                $a.wrapping_rem($b | 1), $a.wrapping_neg(), $a.wrapping_shl($b as u32), $a.wrapping_shr($b as u32),
                $a & $b, $a | $b, $a ^ $b, !$a, $a << 3, $a >> 2_u8, $a < $b, $a.min($b), $a.max($b), $a.clamp(2, 100),
                $a.saturating_add($b), $a.saturating_sub($b), $a.abs_diff($b), $a.count_ones(), $a.count_zeros(),
                $a.leading_zeros(), $a.trailing_zeros(), $a.leading_ones(), $a.trailing_ones(),
                $a.rotate_left($b as u32), $a.rotate_right(3), ($a & 3).pow(3), ($a & 3).pow($b as u32 & 3),
                $a.max(1).ilog2(), $a.rem_euclid($b & 7 | 2), $a.div_euclid($b & 7 | 2), $($extra),*
            ]
        );
    };
}

integers_agree!(i8_methods, i8, |a, b| [
    a.signum(),
    a.wrapping_abs(),
    a.unsigned_abs(),
    a.div_euclid(-3),
    a.rem_euclid(-3)
]);
integers_agree!(u16_methods, u16, |a, b| [a.div_ceil(b | 1), a.is_power_of_two()]);
integers_agree!(i32_methods, i32, |a, b| [a.signum(), (a / 2).abs(), -(a / 2), a % 5]);
integers_agree!(u64_methods, u64, |a, b| [a.div_ceil(b | 1), a as u8, a as i32]);

#[test]
fn minimum_and_maximum_let_nan_win() {
    #[kernel]
    fn extremes(a: In<f32, N>, b: In<f32, N>, low: Out<f32, N>, high: Out<f32, N>) {
        for n in grid(N) {
            (low[n], high[n]) = (a[n].minimum(b[n]), a[n].maximum(b[n]));
        }
    }
    everywhere(|gpu| {
        let (mut low, mut high) = (Tensor::zeros(gpu, &[3])?, Tensor::zeros(gpu, &[3])?);
        extremes::launch(
            gpu,
            &vector(gpu, &[1.0, 0.0, 4.0]),
            &vector(gpu, &[f32::NAN, -0.0, 3.0]),
            &mut low,
            &mut high,
        )?;
        assert_eq!(format!("{:?} {:?}", low.to_vec()?, high.to_vec()?), "[NaN, -0.0, 3.0] [NaN, 0.0, 4.0]");
        Ok(())
    });
}

#[test]
fn casts_reach_every_type() {
    #[kernel]
    fn through(x: In<f32, N>, y: Out<f32, (N, Fixed<12>)>) {
        for n in grid(N) {
            let x = x[n];
            let integers = [
                x as u8 as f32,
                x as i8 as f32,
                x as u16 as f32,
                x as i16 as f32,
                x as u32 as f32,
                x as i32 as f32,
            ];
            let others = [
                x as u64 as f32,
                x as i64 as f32,
                x as f16 as f32,
                x as bf16 as f32,
                x as bool as f32,
                (x as f16).to_bits() as f32,
            ];
            for j in 0..6 {
                (y[(n, j)], y[(n, j + 6)]) = (integers[j], others[j]);
            }
        }
    }
    everywhere(|gpu| {
        let (x, mut y) = ([0.0, -1.7, 300.3, -70_000.0, 5e9], Tensor::zeros(gpu, &[5, 12])?);
        through::launch(gpu, &vector(gpu, &x), &mut y)?;
        let expected = x.map(|x| {
            let (half, brain) = (f16::from_f32(x), bf16::from_f32(x));
            let integers = [
                x as u8 as f32,
                x as i8 as f32,
                x as u16 as f32,
                x as i16 as f32,
                x as u32 as f32,
                x as i32 as f32,
            ];
            [
                integers,
                [
                    x as u64 as f32,
                    x as i64 as f32,
                    half.into(),
                    brain.into(),
                    (x != 0.0).into(),
                    half.to_bits().into(),
                ],
            ]
        });
        assert_eq!(y.to_vec()?, expected.as_flattened().as_flattened());
        Ok(())
    });
}

#[test]
fn f64_keeps_its_digits() -> Result<()> {
    #[kernel]
    fn precise<T: Float>(x: In<T, N>, y: Out<T, (Fixed<4>, N)>) {
        for n in grid(N) {
            (y[(0, n)], y[(1, n)]) = (x[n] * 0.1 + T::PI, x[n].ln_1p());
            (y[(2, n)], y[(3, n)]) = (x[n].exp_m1(), (0.1 as f64 + x[n] as f64).log2() as T);
        }
    }
    let x = [1e-9, 0.199, 2.5];
    let kinds: [fn(f64) -> f64; 4] =
        [|x| x * 0.1 + std::f64::consts::PI, f64::ln_1p, f64::exp_m1, |x| (0.1 + x).log2()];
    for gpu in &[Gpu::cpu(), cosize_tests::adapter()] {
        let mut y = Tensor::zeros(gpu, &[4, 3])?;
        precise::launch(gpu, &vector(gpu, &x), &mut y)?;
        for (found, expected) in y.to_vec()?.into_iter().zip(kinds.iter().flat_map(|kind| x.map(kind))) {
            assert!((found / expected - 1.0).abs() < 1e-11, "{found} is not {expected} on {gpu:?}");
        }
    }
    Ok(())
}
