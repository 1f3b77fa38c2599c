//! Special values and accuracy.

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Result, Tensor, bf16, f16};
use cosize_tests::{executors, tabulate, vector};

use super::{reduced, scattered};

#[test]
fn nan_infinity_and_negative_zero_survive() -> Result<()> {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    for gpu in executors() {
        let with_nans = tabulate(&gpu, &[5003], |at| if at == 77 || at == 4001 { nan } else { at as f32 });
        assert!(
            reduced(&gpu, &with_nans, Reduction::Max)?.is_nan()
                && reduced(&gpu, &with_nans, Reduction::Min)?.is_nan()
        );
        let mut place = Tensor::<u32>::zeros(&gpu, &[])?;
        ops::argmax(&gpu, &with_nans, &[0], Ties::First, &mut place)?;
        assert_eq!(place.item()?, 77);
        assert_eq!(reduced(&gpu, &vector(&gpu, &[infinity; 3]), Reduction::Min)?, infinity);
        assert_eq!(reduced(&gpu, &vector(&gpu, &[-infinity; 3]), Reduction::LogSumExp)?, -infinity);

        let (old, updates, indices) = ([-1.0, -0.0, nan, 1.0], [-0.0, 0.0, 5.0, -nan, 2.0], [0, 1, 2, 3, 3]);
        let found = scattered(&gpu, &old, &updates, &indices, Reduction::Max)?;
        assert_eq!([found[0], found[1]].map(f32::to_bits), [-0.0, 0.0].map(f32::to_bits));
        assert!(found[2].is_nan() && found[3].is_nan());
        let found =
            scattered(&gpu, &old, &updates, &indices, Scatter::new(Reduction::Product).unordered(true))?;
        assert!(found[2].is_nan() && found[3].is_nan());
    }
    Ok(())
}

#[test]
fn softmax_of_masked_logits() -> Result<()> {
    let masked = f32::NEG_INFINITY;
    for gpu in executors() {
        let x = Tensor::from_slice(&gpu, &[1000.0, masked, 1000.0, masked, masked, masked], &[2, 3])?;
        let mut out = Tensor::zeros(&gpu, &[2, 3])?;
        ops::softmax(&gpu, &x, 1, &mut out)?;
        let found = out.to_vec()?;
        assert!(
            found[..3] == [0.5, 0.0, 0.5] && found[3..].iter().all(|value| value.is_nan()),
            "{found:?} on {gpu}"
        );
    }
    Ok(())
}

#[test]
fn softmax_of_one_logit() -> Result<()> {
    for gpu in executors() {
        let x = Tensor::from_slice(&gpu, &[-7.0, f32::NEG_INFINITY, f32::INFINITY, f32::NAN], &[4, 1])?;
        let mut out = Tensor::zeros(&gpu, &[4, 1])?;
        ops::softmax(&gpu, &x, 1, &mut out)?;
        let found = out.to_vec()?;
        assert!(found[0] == 1.0 && found[1..].iter().all(|value| value.is_nan()), "{found:?} on {gpu}");
    }
    Ok(())
}

#[test]
fn half_floats_accumulate_in_f32() -> Result<()> {
    for gpu in executors() {
        assert_eq!(reduced(&gpu, &vector(&gpu, &[f16::ONE; 4096]), Reduction::Sum)?.to_f32(), 4096.0);
        assert_eq!(reduced(&gpu, &vector(&gpu, &[f16::MAX; 4096]), Reduction::Mean)?, f16::MAX);
        for unordered in [false, true] {
            let how = Scatter::new(Reduction::Sum).unordered(unordered);
            assert_eq!(
                scattered(&gpu, &[f16::ZERO], &[f16::ONE; 4096], &[0; 4096], how)?[0].to_f32(),
                4096.0
            );
            assert_eq!(
                scattered(&gpu, &[bf16::ZERO], &[bf16::ONE; 4096], &[0; 4096], how)?[0].to_f32(),
                4096.0
            );
        }
    }
    Ok(())
}

#[test]
fn variance_does_not_cancel_around_a_large_mean() -> Result<()> {
    for gpu in executors() {
        let found =
            reduced(&gpu, &tabulate(&gpu, &[3000], |at| 10_000.0 + (at % 3) as f32), Reduction::VARIANCE)?;
        assert!((found - 2.0 / 3.0).abs() < 1e-3, "{found} on {gpu}");
    }
    Ok(())
}

#[test]
fn long_float_sums_stay_accurate() -> Result<()> {
    for gpu in executors() {
        let tenths = vector(&gpu, &[0.1_f32]).broadcast(&[500_000])?;
        assert!((reduced(&gpu, &tenths, Reduction::Sum)? - 50_000.0).abs() < 0.5, "on {gpu}");
    }
    Ok(())
}
