//! Means, lengths and variances, whatever the scale of their items.

use cosize::ops::{self, Reduction};
use cosize::{Float, Gpu, Result, Tensor};
use cosize_tests::{Convert, Value, vector};
use fastrand::Rng;

use crate::devices;
use crate::samples::{Format, is_identical, two_to};

fn reduced<T: Float + Convert>(gpu: &Gpu, items: &[f64], reduction: Reduction) -> Result<f64> {
    let items: Vec<_> = items.iter().map(|&x| T::from_value(Value::Float(x))).collect();
    let mut total = Tensor::<T>::zeros(gpu, &[])?;
    ops::reduce(gpu, &vector(gpu, &items), &[0], reduction, &mut total)?;
    Ok(total.item()?.value().float())
}

fn variance(items: &[f64]) -> f64 {
    let mean =
        |of: &dyn Fn(f64) -> f64| items.iter().map(|&x| of(x - items[0])).sum::<f64>() / items.len() as f64;
    let centre = mean(&|x| x);
    mean(&|x| (x - centre).powi(2))
}

/// A power of two changes no digit, so the oracle works on the items as they were before it.
fn hold_at_every_scale<T: Float + Convert>() -> Result<()> {
    let (mut rng, format) = (Rng::with_seed(16), Format::of::<T>());
    let spread: Vec<_> = (0..1001).map(|_| Format::draw(&mut rng, format.digits, -3..=0)).collect();
    let lifted: Vec<_> = spread.iter().map(|x| (format.round)(x + two_to(format.digits - 3))).collect();
    let lone: Vec<_> = (0..1001).map(|n| if n == 500 { 30.0 } else { 0.0 }).collect();
    for (device, gpu) in devices() {
        for items in [&spread, &lifted, &lone] {
            let (length, variance) = (items.iter().map(|x| x * x).sum::<f64>().sqrt(), variance(items));
            for step in -4..=4 {
                let check = |reduction, power: i32, expected: f64| -> Result<()> {
                    let scaled: Vec<_> = items.iter().map(|x| x * two_to(power)).collect();
                    let found = reduced::<T>(&gpu, &scaled, reduction)?;
                    assert!(
                        (found / expected - 1.0).abs() < 1e-5,
                        "{device}: {reduction:?} is {found:e}, not {expected:e}"
                    );
                    Ok(())
                };
                let power = (step * (format.top - 4) / 4).min(format.top - length.log2() as i32);
                check(Reduction::L2, power, length * two_to(power))?;
                let power = step * (format.top - 1) / 8 + i32::from(step < 0);
                check(Reduction::VARIANCE, power, variance * two_to(2 * power))?;
            }
        }
    }
    Ok(())
}

#[test]
fn lengths_and_variances_neither_overflow_nor_underflow_where_they_fit() -> Result<()> {
    hold_at_every_scale::<f32>()?;
    hold_at_every_scale::<f64>()
}

#[test]
fn integers_are_not_rounded_before_their_variance_is_taken() -> Result<()> {
    fn of_run<T: Convert>(gpu: &Gpu, first: i128) -> Result<f32> {
        let items: Vec<_> = (first..first + 101).map(|x| T::from_value(Value::Int(x))).collect();
        let mut variance = Tensor::zeros(gpu, &[])?;
        ops::reduce(gpu, &vector(gpu, &items), &[0], Reduction::VARIANCE, &mut variance)?;
        variance.item()
    }
    for (device, gpu) in devices() {
        let large = [
            of_run::<i32>(&gpu, 1_700_000_000)?,
            of_run::<i64>(&gpu, -(1 << 62))?,
            of_run::<u64>(&gpu, (1 << 63) - 50)?,
        ];
        for found in large.into_iter().chain([of_run::<i8>(&gpu, -50)?]) {
            assert!((found - 850.0).abs() < 1e-2, "{device}: {found}");
        }
    }
    Ok(())
}

#[test]
fn a_generic_mean_of_integers_does_not_wrap() -> Result<()> {
    #[cosize::kernel]
    fn mean<T: Number>(x: In<T, (R, C)>, y: Out<f32, ()>) {
        y[()] = reduce(sum, R, |r| reduce(sum, C, |c| x[(r, c)])) as f32 / (R * C) as f32;
    }
    for (device, gpu) in devices() {
        let (mut whole, mut half) = (Tensor::zeros(&gpu, &[])?, Tensor::zeros(&gpu, &[])?);
        mean::launch(&gpu, &Tensor::from_slice(&gpu, &[-1 << 30; 35 * 301], &[35, 301])?, &mut whole)?;
        mean::launch(
            &gpu,
            &Tensor::from_slice(&gpu, &[cosize::f16::from_f32(8.5); 35 * 301], &[35, 301])?,
            &mut half,
        )?;
        assert_eq!([whole.item()?, half.item()?], [-1_073_741_824.0, 8.5], "{device}");
    }
    Ok(())
}

#[test]
fn edges_have_their_exact_answers() -> Result<()> {
    let (nan, infinity, large) = (f64::NAN, f64::INFINITY, f64::from(1e20_f32));
    let cases: [(Reduction, &[f64], f64); 12] = [
        (Reduction::Mean, &[11.0; 7], 11.0),
        (Reduction::L2, &[large, 1.0, 1.0], large),
        (Reduction::L2, &[3e38, 3e38], infinity),
        (Reduction::L2, &[1.0, -infinity], infinity),
        (Reduction::L2, &[1.0, nan], nan),
        (Reduction::L2, &[0.0, 0.0], 0.0),
        (Reduction::VARIANCE, &[nan], nan),
        (Reduction::VARIANCE, &[infinity], nan),
        (Reduction::VARIANCE, &[1.0, 2.0, -infinity], nan),
        (Reduction::VARIANCE, &[3e38; 5], 0.0),
        (Reduction::VARIANCE, &[3e38, -3e38, 3e38, -3e38, 0.0], infinity),
        (Reduction::Variance { correction: 1 }, &[4.0], nan),
    ];
    for (device, gpu) in devices() {
        for (reduction, items, expected) in cases {
            let found = reduced::<f32>(&gpu, items, reduction)?;
            assert!(is_identical(found, expected), "{device}: {reduction:?} of {items:?} is {found}");
        }
    }
    Ok(())
}
