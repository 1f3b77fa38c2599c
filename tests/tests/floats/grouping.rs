//! Sums and products are computed as they are written. A driver may only fuse a product into a sum.

use std::ops::{Add, Mul, Neg, Sub};

use cosize::{Float, Gpu, Result, Tensor, kernel, monoid};
use cosize_tests::{Convert, Value, vector};
use fastrand::Rng;

use crate::devices;
use crate::samples::{Format, is_identical};

/// Every value that an expression may have. It is copied like the number that it stands for.
#[derive(Clone, Copy)]
struct Allowed {
    values: Few<f64>,
    /// If it is a product, its possible factors.
    factors: Few<[f64; 2]>,
    is_single: bool,
}

/// A short list.
#[derive(Clone, Copy)]
struct Few<T>([Option<T>; 24]);

impl<T: Copy> Few<T> {
    fn new(items: impl IntoIterator<Item = T>) -> Self {
        let mut items = items.into_iter().fuse();
        let few = Self(std::array::from_fn(|_| items.next()));
        assert!(items.next().is_none(), "an expression has too many ways to fuse");
        few
    }

    fn iter(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map_while(|item| item)
    }
}

impl Allowed {
    fn new(values: impl IntoIterator<Item = f64>, is_single: bool) -> Self {
        let values = values.into_iter().map(|x| if is_single { (x as f32).into() } else { x });
        Self { values: Few::new(values), factors: Few::new([]), is_single }
    }

    fn pairs(self, other: Self) -> impl Iterator<Item = [f64; 2]> {
        self.values.iter().flat_map(move |a| other.values.iter().map(move |b| [a, b]))
    }

    fn fused_into(self, other: Self) -> impl Iterator<Item = f64> {
        let fused = move |[a, b]: [f64; 2], c: f64| match self.is_single {
            true => (a as f32).mul_add(b as f32, c as f32).into(),
            false => a.mul_add(b, c),
        };
        self.factors.iter().flat_map(move |pair| other.values.iter().map(move |c| fused(pair, c)))
    }
}

impl Add for Allowed {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let rounded = self.pairs(other).map(|[a, b]| a + b);
        Self::new(rounded.chain(self.fused_into(other)).chain(other.fused_into(self)), self.is_single)
    }
}

impl Neg for Allowed {
    type Output = Self;

    fn neg(self) -> Self {
        let factors = Few::new(self.factors.iter().map(|[a, b]| [-a, b]));
        Self { values: Few::new(self.values.iter().map(f64::neg)), factors, ..self }
    }
}

impl Sub for Allowed {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Allowed {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let rounded = Self::new(self.pairs(other).map(|[a, b]| a * b), self.is_single);
        Self { factors: Few::new(self.pairs(other)), ..rounded }
    }
}

type Launch<T> = fn(&Gpu, &Tensor<T>, T, T, &mut Tensor<T>) -> Result<()>;
type Meaning = fn([Allowed; 9]) -> Allowed;

fn compare<T: Float + Convert>(text: &str, launch: Launch<T>, meaning: Meaning) -> Result<()> {
    const COUNT: usize = 256;
    let (mut rng, format) = (Rng::with_seed(15), Format::of::<T>());
    let mut draw = || match rng.u8(..12) {
        0 => [0.0, -0.0, f64::INFINITY, f64::NAN, format.greatest(), -format.greatest()][rng.usize(..6)],
        1 => [1.0, -1.0][rng.usize(..2)],
        _ => Format::draw(&mut rng, format.digits, -14..=14),
    };
    let x: Vec<_> = (0..3 * COUNT).map(|_| draw()).collect();
    let [s, t] = [1234.567, -0.321].map(format.round);
    let of = |x: f64| T::from_value(Value::Float(x));
    for (device, gpu) in devices().filter(|&(device, _)| device != "simulator") {
        let elements = Tensor::from_slice(&gpu, &x.iter().copied().map(of).collect::<Vec<_>>(), &[3, COUNT])?;
        let mut y = Tensor::zeros(&gpu, &[COUNT])?;
        launch(&gpu, &elements, of(s), of(t), &mut y)?;
        for (n, found) in y.to_vec()?.into_iter().map(|y| y.value().float()).enumerate() {
            let operands = [x[n], x[COUNT + n], x[2 * COUNT + n], s, t, 0.0, 1.0, 3.0, 1e20];
            let allowed = meaning(operands.map(|x| Allowed::new([x], format.digits == 24))).values;
            assert!(
                allowed.iter().any(|allowed| is_identical(found, allowed)),
                "{device}: {text} on {} {operands:?} is {found:?}, not {:?}",
                T::DTYPE,
                allowed.iter().collect::<Vec<_>>()
            );
        }
    }
    Ok(())
}

/// Each expression has a kernel of its own, since a compiler is freest with a value that has one use.
macro_rules! as_written {
    ($names:tt $($name:ident: [$($text:expr),+ $(,)?];)+) => {$(
        #[test]
        fn $name() -> Result<()> {
            $({
                #[kernel]
                fn written<T: Float>(x: In<T, (Fixed<3>, N)>, first: T, second: T, y: Out<T, N>) {
                    for n in grid(N) {
                        let $names = [x[(0, n)], x[(1, n)], x[(2, n)], first, second, 0.0, 1.0, 3.0, 1e20];
                        y[n] = $text;
                    }
                }
                /// A sequential loop has other guards.
                #[kernel]
                fn in_turn(x: In<f32, (Fixed<3>, N)>, first: f32, second: f32, y: Out<f32, N>) {
                    for n in 0..N {
                        let $names = [x[(0, n)], x[(1, n)], x[(2, n)], first, second, 0.0, 1.0, 3.0, 1e20];
                        y[n] = $text;
                    }
                }
                #[allow(unused_variables, clippy::eq_op)]
                let meaning: Meaning = |$names| $text;
                compare::<f32>(stringify!($text), written::launch, meaning)?;
                compare::<f32>(stringify!($text), in_turn::launch, meaning)?;
                compare::<f64>(stringify!($text), written::launch, meaning)?;
            })+
            Ok(())
        }
    )+};
}

as_written! { [a, b, c, s, t, zero, one, three, huge]
    nothing_cancels: [
        a - a, a + -a, a * zero, a + zero, zero - a, -(a - b), b - ((a + b) - a), (a + huge) - huge,
        (a + b) - (a + b), (a * b + c) - c, (a + b) - (b + a),
    ];
    nothing_is_regrouped: [
        a + s + t, s + (a + t), c + b + a + c, (a + b + c) - (a + (b + c)), a * s * t, a * three * huge,
        a * b * c * a, a * s + b * t + c * three + a, a * s + (b + huge) - huge,
    ];
    nothing_is_multiplied_out_or_factored: [
        (a + one) * three, (a - s) * t, a * b + a * c, a * three + b * three, a * three + a, a + c * (b - a),
        a * (one - c) + b * c, (a - b) * (a - b), a * s + (a * t + a * three), a * three + (a + b),
    ];
}

#[test]
fn comparisons_masks_and_functions_see_rounded_operands() -> Result<()> {
    #[kernel]
    fn probes(x: In<f32, 4>, scale: f32, y: Out<f32, 8>) {
        let (large, one, nan, infinity) = (x[0], x[1], x[2], x[3]);
        y[0] = (large + one > large) as f32;
        y[1] = (nan * nan >= 0.0) as f32;
        y[2] = (nan == nan) as f32;
        y[3] = (one > 2.0) as u32 as f32 * infinity;
        y[4] = infinity / infinity;
        y[5] = (large - scale).exp();
        y[6] = (one * 100.0).exp() * (one * -200.0).exp();
        y[7] = (one + 0.000_244_140_63).mul_add(one + 0.000_244_140_63, -1.000_488_3);
    }
    for (device, gpu) in devices() {
        let mut y = Tensor::zeros(&gpu, &[8])?;
        probes::launch(&gpu, &vector(&gpu, &[1e30, 1.0, f32::NAN, f32::INFINITY]), 1e30, &mut y)?;
        assert_eq!(
            format!("{:?}", y.to_vec()?),
            "[0.0, 0.0, 0.0, NaN, NaN, 1.0, NaN, 5.9604645e-8]",
            "{device}"
        );
    }
    Ok(())
}

#[test]
fn the_items_of_a_sum_are_rounded_before_they_are_added() -> Result<()> {
    #[kernel]
    fn sums(x: In<f32, (Fixed<2>, N)>, weight: f32, y: Out<f32, 2>) {
        y[0] = reduce(sum, N, |n| x[(0, n)] + 1.0 - x[(1, n)]);
        y[1] = reduce(sum, N, |n| x[(0, n)] * weight);
    }
    for (device, gpu) in devices() {
        let (x, mut y) =
            (Tensor::from_slice(&gpu, &[2_f32.powi(127); 2 * 4096], &[2, 4096])?, Tensor::zeros(&gpu, &[2])?);
        sums::launch(&gpu, &x, 2_f32.powi(-126), &mut y)?;
        assert_eq!(y.to_vec()?, [0.0, 8192.0], "{device}");
    }
    Ok(())
}

#[test]
fn a_compensated_sum_keeps_what_rounding_lost() -> Result<()> {
    #[monoid(commutative, identity = (0.0, 0.0))]
    fn with_error(a: (f32, f32), b: (f32, f32)) -> (f32, f32) {
        let rounded = a.0 + b.0;
        let from_b = rounded - a.0;
        (rounded, (a.0 - (rounded - from_b)) + (b.0 - from_b) + a.1 + b.1)
    }
    #[kernel]
    fn total(x: In<f32, N>, y: Out<f32, ()>) {
        let (rounded, lost) = reduce(with_error, N, |n| (x[n], 0.0));
        y[()] = rounded + lost;
    }
    for (device, gpu) in devices() {
        let mut y = Tensor::zeros(&gpu, &[])?;
        total::launch(&gpu, &vector(&gpu, &[1e8, 1.0, -1e8].repeat(3001)), &mut y)?;
        assert_eq!(y.item()?, 3001.0, "{device}");
    }
    Ok(())
}

#[test]
fn what_a_loop_carries_is_rounded_at_each_step() -> Result<()> {
    #[kernel]
    fn carried(x: In<f32, 3>, y: Out<f32, 3>) {
        let (mut sum, mut product, mut square, mut turns) = (x[0], x[0], x[2], 0);
        while turns < 4 {
            let is_even = turns % 2 == 0;
            sum += if is_even { x[1] } else { -x[0] };
            product = product * 1e20 * 1e-20;
            square = square * square * x[1];
            turns += 1;
        }
        (y[0], y[1], y[2]) = (sum, product, square);
    }
    let x = [1e30, 3.0, 0.777_777_f32];
    let square = (0..4).fold(x[2], |own, _| own * own * x[1]);
    for (device, gpu) in devices() {
        let mut y = Tensor::zeros(&gpu, &[3])?;
        carried::launch(&gpu, &vector(&gpu, &x), &mut y)?;
        assert_eq!(y.to_vec()?, [-1e30, f32::INFINITY, square], "{device}");
    }
    Ok(())
}

#[test]
fn plain_arithmetic_has_no_guard() -> Result<()> {
    #[kernel]
    fn plain(a: f32, x: In<f32, N>, y: InOut<f32, N>) {
        for n in grid(N) {
            y[n] += a * x[n];
        }
    }
    let gpu = Gpu::cpu();
    let text = plain::explain(&gpu, 2.0, &Tensor::zeros(&gpu, &[64])?, &Tensor::zeros(&gpu, &[64])?)?;
    assert!(text.contains("@compute") && !text.contains("launch.zero"), "{text}");
    Ok(())
}
