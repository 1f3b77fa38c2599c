//! Every float function, held to the bound that the manual gives it.

use cosize::{Float, Gpu, Result, Tensor, bf16, f16, kernel};
use cosize_tests::{Convert, Value, vector};
use fastrand::Rng;

use crate::samples::{Format, is_identical, two_to};
use crate::{devices, sample_count};

type Operands = [f64; 3];
type Launch<T> = fn(&Gpu, &[Tensor<T>; 3], &mut Tensor<T>) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Exact,
    LastPlace,
    /// Of the result, for f32 and for f64.
    Relative(f64, f64),
}

const CLOSE: Bound = Bound::Relative(1e-6, 1e-14);
const FAIR: Bound = Bound::Relative(1e-5, 1e-13);

struct Function<T: Float> {
    name: &'static str,
    bound: Bound,
    launch: Launch<T>,
    rust: fn(Operands) -> f64,
}

/// Each function's name, its text in a kernel, its bound, and its text in Rust if that is another.
macro_rules! functions {
    (|$a:ident, $b:ident, $c:ident| $($name:ident: $text:expr, $bound:expr $(, $rust:expr)?;)+) => {
        $(
            #[kernel]
            fn $name<T: Float>(first: In<T, N>, second: In<T, N>, third: In<T, N>, y: Out<T, N>) {
                for n in grid(N) {
                    let ($a, $b, $c) = (first[n], second[n], third[n]);
                    y[n] = $text;
                }
            }
        )+

        #[allow(unused_variables)]
        fn functions<T: Float>() -> Vec<Function<T>> {
            vec![$(Function {
                name: stringify!($name),
                bound: $bound,
                launch: |gpu, [a, b, c], y| $name::launch(gpu, a, b, c, y),
                rust: |[$a, $b, $c]| functions!(@first $($rust,)? $text),
            }),+]
        }
    };
    (@first $first:expr $(, $rest:expr)?) => { $first };
}

functions! { |a, b, c|
    divide: a / b, Bound::LastPlace;
    third: a / 3.0, Bound::LastPlace;
    recip: a.recip(), Bound::LastPlace;
    sqrt: a.sqrt(), Bound::LastPlace;
    cbrt: a.cbrt(), Bound::LastPlace, cube_root(a);
    mul_add: a.mul_add(b, c), Bound::LastPlace;
    remainder: a % b, Bound::Exact;
    rem_euclid: a.rem_euclid(b), Bound::Exact;
    round: a.round(), Bound::Exact;
    round_ties_even: a.round_ties_even(), Bound::Exact;
    fract: a.fract(), Bound::Exact;
    hypot: a.hypot(b), CLOSE;
    exp: a.exp(), FAIR;
    exp2: a.exp2(), CLOSE;
    exp_m1: a.exp_m1(), FAIR;
    powf: a.powf(b), FAIR;
    powi: a.powi(b as i32), FAIR, a.powf((b as i32).into());
    powi_minus_three: a.powi(-3), CLOSE, a.powf(-3.0);
    powi_forty: a.powi(40), FAIR, a.powf(40.0);
    ln: a.ln(), CLOSE;
    ln_1p: a.ln_1p(), CLOSE;
    log2: a.log2(), CLOSE;
    log10: a.log10(), CLOSE;
    log: a.log(b), CLOSE;
    sin: a.sin(), CLOSE;
    cos: a.sin_cos().1, CLOSE;
    tan: a.tan(), CLOSE;
    asin: a.asin(), CLOSE;
    acos: a.acos(), CLOSE;
    atan: a.atan(), CLOSE;
    atan2: a.atan2(b), CLOSE;
    sinh: a.sinh(), CLOSE;
    cosh: a.cosh(), CLOSE;
    tanh: a.tanh(), FAIR;
    asinh: a.asinh(), CLOSE, if a.abs() > 1e30 { far_inverse(a.abs()).copysign(a) } else { a.asinh() };
    acosh: a.acosh(), CLOSE, inverse_cosh(a);
    atanh: a.atanh(), CLOSE, (a.ln_1p() - (-a).ln_1p()) / 2.0;
    erf: a.erf(), CLOSE, error_function(a);
    to_degrees: a.to_degrees(), CLOSE;
    to_radians: a.to_radians(), CLOSE;
}

/// The C library's may be several places off, so it gets a step of Newton's method.
fn cube_root(x: f64) -> f64 {
    if x.abs() < 1e-200 && x != 0.0 {
        return cube_root(x * two_to(600)) * two_to(-200);
    }
    let root = x.cbrt();
    let square = root * root;
    let step = (square.mul_add(-root, x) - root.mul_add(root, -square) * root) / (3.0 * square);
    if step.is_finite() { root + step } else { root }
}

fn far_inverse(x: f64) -> f64 {
    x.ln() + 2_f64.ln()
}

fn inverse_cosh(x: f64) -> f64 {
    if x > 1e30 { far_inverse(x) } else { 2.0 * ((x - 1.0) / 2.0).sqrt().asinh() }
}

/// By the series that has no negative term.
fn error_function(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms =
        (1..200).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1))));
    let square = x * x;
    let decay = (-square).exp() * (1.0 - x.mul_add(x, -square));
    terms.sum::<f64>() * decay * std::f64::consts::FRAC_2_SQRT_PI
}

impl Bound {
    /// The error of `found`, where 1 is what the bound allows.
    fn share(self, format: Format, found: f64, exact: f64) -> f64 {
        let (rounded, least) = ((format.round)(exact), format.least_normal());
        let is_flushed = format.top > 15 && exact != 0.0 && exact.abs() <= least && found.abs() <= least;
        if is_identical(found, rounded) || is_flushed {
            return 0.0;
        }
        // Rounding may fall on either side of overflow.
        let [found, near] = [found, exact].map(|x| x.clamp(-format.greatest(), format.greatest()));
        let allowed = match self {
            _ if exact == 0.0 || exact.is_nan() || found.is_nan() => return f64::INFINITY,
            Self::Exact => return f64::INFINITY,
            Self::Relative(single, _) if format.digits == 24 => single * near.abs(),
            Self::Relative(_, double) if format.digits == 53 => double * near.abs(),
            _ => format.unit(near),
        };
        (found - near).abs() / allowed
    }
}

fn awkward_operands(name: &str, format: Format, count: usize) -> Vec<Operands> {
    let (mut rng, edges) = (Rng::with_seed(12), format.edges());
    let mut all: Vec<_> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b, 0.0])).collect();
    all.iter_mut().for_each(|operands| operands[2] = edges[rng.usize(..edges.len())]);
    all.extend((0..count).map(|_| {
        let [a, b, c] = [(); 3].map(|()| format.awkward(&mut rng));
        match name {
            "mul_add" if rng.bool() => [a, b, (format.round)(-a * b)],
            // A power of any size that there is.
            "powf" | "powi" if rng.bool() => {
                [a, (format.round)((2.0 * rng.f64() - 1.0) * f64::from(format.top + 2) / a.abs().log2()), c]
            }
            _ => [a, b, c],
        }
    }));
    all
}

/// Operands whose true result is a float, and that result.
fn exact_cases(name: &str, format: Format, count: usize) -> Vec<(Operands, f64)> {
    let (rng, Format { digits, top, .. }) = (&mut Rng::with_seed(13), format);
    let cases = (0..count).map_while(|_| {
        let (split, exponent) = (rng.i32(1..digits), rng.i32(1 - top..=top));
        let power = |rng: &mut Rng, n: i32| {
            let root = Format::draw(rng, (digits / n).max(1), -top / n..=top / n);
            (root, (0..n).map(|_| root).product::<f64>())
        };
        Some(match name {
            "divide" => {
                let (quotient, divisor) = (format.anywhere(rng, split), format.anywhere(rng, digits - split));
                ([quotient * divisor, divisor], quotient)
            }
            "sqrt" | "cbrt" => {
                let (root, power) = power(rng, if name == "sqrt" { 2 } else { 3 });
                ([power, 1.0], root.copysign(power))
            }
            "powi" | "powf" if rng.bool() => {
                let n = 1 + split / 2;
                let (root, power) = power(rng, n);
                ([root, n.into()], power)
            }
            "powi" | "powf" => {
                let step = [-2, -1, 1, 2][rng.usize(..4)];
                ([two_to(step), (exponent / step).into()], two_to(exponent / step * step))
            }
            "exp2" => ([exponent.into(), 1.0], two_to(exponent)),
            "log2" => ([two_to(exponent), 1.0], exponent.into()),
            "log10" => ([10_u128.pow(split as u32 % 23) as f64, 1.0], (split % 23).into()),
            _ => return None,
        })
    });
    let is_float =
        |x: &f64| (format.round)(*x) == *x && (format.least_normal()..=format.greatest()).contains(&x.abs());
    let cases = cases
        .filter(|(operands, result)| operands.iter().all(is_float) && (is_float(result) || *result == 0.0));
    cases.map(|([a, b], result)| ([a, b, 0.0], result)).collect()
}

impl<T: Float + Convert> Function<T> {
    fn run(&self, gpu: &Gpu, operands: impl Iterator<Item = Operands> + Clone) -> Vec<f64> {
        let column =
            |at: usize| operands.clone().map(|own| T::from_value(Value::Float(own[at]))).collect::<Vec<_>>();
        let inputs = [0, 1, 2].map(|at| vector(gpu, &column(at)));
        let mut y = Tensor::zeros(gpu, &inputs[0].shape()).unwrap();
        (self.launch)(gpu, &inputs, &mut y).unwrap();
        y.to_vec().unwrap().into_iter().map(|y| y.value().float()).collect()
    }

    /// The greatest share of the bound that it takes, and where.
    fn worst(&self, gpu: &Gpu) -> (f64, String) {
        let (format, count) = (Format::of::<T>(), sample_count(gpu));
        let exact = exact_cases(self.name, format, count / 4);
        let awkward = awkward_operands(self.name, format, count);
        let mut cases: Vec<_> = awkward.into_iter().map(|own| (own, (self.rust)(own), self.bound)).collect();
        cases.extend(exact.into_iter().map(|(operands, result)| (operands, result, Bound::Exact)));
        let found = self.run(gpu, cases.iter().map(|case| case.0));
        let shares = cases.iter().zip(found).map(|(&(operands, exact, bound), found)| {
            let flushed = operands
                .map(|x| if format.top > 15 && x.abs() < format.least_normal() { x * 0.0 } else { x });
            let mut share = bound.share(format, found, exact);
            if flushed != operands {
                share = share.min(bound.share(format, found, (self.rust)(flushed)));
            }
            // The remainder on the way may be flushed too.
            let rest = (operands[0] % operands[1]).abs();
            if self.name == "rem_euclid" && found == 0.0 && format.top > 15 && rest < format.least_normal() {
                share = 0.0;
            }
            (share, operands, found, exact)
        });
        let (share, operands, found, exact) = shares.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        (share, format!("{} of {} {operands:?} is {found:?}, for {exact:?}", self.name, T::DTYPE))
    }
}

fn sweep<T: Float + Convert>(on: &[&str]) {
    let mut faults = Vec::new();
    for (device, gpu) in devices().filter(|(device, _)| on.contains(device)) {
        for function in functions::<T>() {
            let (share, place) = function.worst(&gpu);
            println!("{device}: {share:.3} of the bound: {place}");
            if share > 1.0 {
                faults.push(format!("{device}: {place}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn f32_functions_keep_their_bounds() {
    sweep::<f32>(&["CPU", "adapter", "portable", "simulator"]);
}

#[test]
fn f64_functions_keep_their_bounds() {
    sweep::<f64>(&["CPU", "adapter", "portable", "simulator"]);
}

#[test]
fn half_width_functions_are_within_one_place() {
    sweep::<f16>(&["CPU", "adapter"]);
    sweep::<bf16>(&["CPU", "portable"]);
}

#[test]
fn results_that_become_whole_numbers_are_not_one_short() -> Result<()> {
    #[kernel]
    fn whole(x: In<f32, 5>, two: i32, y: Out<u32, 6>) {
        y[0] = (x[0] / x[1]).floor() as u32;
        y[1] = x[2].powi(two) as u32;
        y[2] = x[3].log2() as u32;
        y[3] = (x[4] % 36.0) as u32;
        y[4] = (x[2] * 100.0).log10() as u32;
        y[5] = (x[0] - 1.0).hypot(x[2] - 1.0) as u32;
    }
    for (device, gpu) in devices() {
        let mut y = Tensor::zeros(&gpu, &[6])?;
        whole::launch(&gpu, &vector(&gpu, &[41.0, 41.0, 10.0, 32768.0, 2_749_682_432.0]), 2, &mut y)?;
        assert_eq!(y.to_vec()?, [1, 100, 15, 20, 3, 41], "{device}");
    }
    Ok(())
}

#[test]
fn a_half_width_quotient_is_truncated_before_it_is_rounded() -> Result<()> {
    #[kernel]
    fn bins(x: In<bf16, N>, width: bf16, y: Out<f32, N>) {
        for n in grid(N) {
            y[n] = x[n].div_euclid(width) as f32;
        }
    }
    for (device, gpu) in devices() {
        let (x, mut y) = (vector(&gpu, &[708.0, -692.0].map(bf16::from_f32)), Tensor::zeros(&gpu, &[2])?);
        bins::launch(&gpu, &x, bf16::from_f32(10.0), &mut y)?;
        assert_eq!(y.to_vec()?, [70.0, -70.0], "{device}");
    }
    Ok(())
}

#[test]
fn native_functions_are_near_on_plain_operands() -> Result<()> {
    #[kernel]
    fn native<T: Float>(x: T, y: Out<T, 12>) {
        let roots = [x.native_div(3.0), x.native_recip(), x.native_sqrt(), x.native_rsqrt()];
        let powers = [x.native_exp(), x.native_exp2(), x.native_ln(), x.native_log2()];
        let others = [x.native_powf(1.5), x.native_sin(), x.native_cos(), x.native_tanh()];
        for j in 0..4 {
            (y[j], y[j + 4], y[j + 8]) = (roots[j], powers[j], others[j]);
        }
    }
    let x = 0.625_f64;
    let roots = [x / 3.0, x.recip(), x.sqrt(), x.sqrt().recip()];
    let expected = [roots, [x.exp(), x.exp2(), x.ln(), x.log2()], [x.powf(1.5), x.sin(), x.cos(), x.tanh()]];
    for (device, gpu) in devices() {
        let (mut single, mut double) = (Tensor::zeros(&gpu, &[12])?, Tensor::zeros(&gpu, &[12])?);
        native::launch(&gpu, x as f32, &mut single)?;
        native::launch(&gpu, x, &mut double)?;
        let found = single.to_vec()?.into_iter().map(f64::from).chain(double.to_vec()?);
        for (found, expected) in found.zip(expected.as_flattened().iter().cycle()) {
            assert!((found - expected).abs() < 1e-3, "{device}: {found} is not {expected}");
        }
    }
    Ok(())
}
