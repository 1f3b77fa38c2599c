//! Arithmetic on what has just been cast to `f32` from a narrower type.

use cosize::{Result, Tensor, device, f16, kernel};
use cosize_tests::{tabulate, vector};

use crate::devices;
use crate::samples::is_identical;

#[track_caller]
fn assert_identical(device: &str, found: &Tensor<f32>, expected: impl Iterator<Item = f32>) -> Result<()> {
    let (found, expected) = (found.to_vec()?, Vec::from_iter(expected));
    let agrees = |(&a, &b): (&f32, &f32)| is_identical(a.into(), b.into());
    assert!(found.iter().zip(&expected).all(agrees), "{device}: {found:?}, not {expected:?}");
    Ok(())
}

#[test]
fn a_half_that_is_masked_is_still_multiplied() -> Result<()> {
    #[kernel]
    fn scaled(x: In<f16, (R, C)>, keep: In<u32, R>, factor: In<f32, R>, y: Out<f32, (R, C)>) {
        for (r, c) in grid(R, C) {
            let own = if keep[r] & 1 == 1 { x[(r, c)] } else { 0.0 };
            let own = if keep[r] & 2 == 2 { own } else { 0.0 };
            y[(r, c)] = factor[r] * own as f32;
        }
    }
    let (factors, width) = ([f32::INFINITY, -2.0, f32::NAN], 16);
    let (keep, element) = (Vec::from_iter((0..12).map(|row| row % 4)), |at: usize| at as f32 - 100.0);
    for (device, gpu) in devices() {
        let x = tabulate(&gpu, &[12, width], |at| f16::from_f32(element(at)));
        let factor = tabulate(&gpu, &[12], |row| factors[row / 4]);
        let mut y = Tensor::zeros(&gpu, &[12, width])?;
        scaled::launch(&gpu, &x, &vector(&gpu, &keep), &factor, &mut y)?;
        let expected = |at| factors[at / width / 4] * if keep[at / width] == 3 { element(at) } else { 0.0 };
        assert_identical(device, &y, (0..12 * width).map(expected))?;
    }
    Ok(())
}

#[test]
fn a_constant_is_added_to_a_small_integer_as_to_any_float() -> Result<()> {
    #[device]
    fn sums(x: u32, factor: f32) -> [f32; 6] {
        let low = (x & 15) as f32;
        [
            (low - 8.0) * factor,
            low + -0.0,
            low - 7.5,
            (x >> 9) as f32 + 8_388_607.0,
            (x >> 7) as f32 + 1.0,
            (x & 255) as f32 - 4_294_967_296.0,
        ]
    }
    #[kernel]
    fn shifted(x: In<u32, N>, factor: f32, y: Out<[f32; 6], N>) {
        for n in grid(N) {
            y[n] = sums(x[n], factor);
        }
    }
    let x = [0, 7, 8, 15, 0x8000_0080, u32::MAX];
    for (device, gpu) in devices() {
        for factor in [-3.0, f32::INFINITY] {
            let mut y = Tensor::zeros(&gpu, &[x.len()])?;
            shifted::launch(&gpu, &vector(&gpu, &x), factor, &mut y)?;
            assert_identical(device, &y.scalars()?, x.iter().flat_map(|&own| sums(own, factor)))?;
        }
    }
    Ok(())
}
