//! Layer norm, with the mean and the variance from one pass of Welford's monoid.
//!
//! The rows here lie far from zero, where `E[x^2] - E[x]^2` in f32 would keep no digit of the variance.

#[path = "common/harness.rs"]
mod harness;

use cosize::{Element, Float, Gpu, Tensor, device, f16, kernel, monoid};
use harness::{Outcome, compare, noise};

const ROWS: usize = 37;
const COLUMNS: usize = 1531;
const EPSILON: f32 = 1e-5;

#[device]
struct Moments {
    count: f32,
    mean: f32,
    /// The sum of squared distances from the mean.
    squares: f32,
}

#[monoid(commutative, identity = Moments { count: 0.0, mean: 0.0, squares: 0.0 })]
fn welford(a: Moments, b: Moments) -> Moments {
    let count = a.count + b.count;
    let (gap, share) = (b.mean - a.mean, b.count / count.max(1.0));
    Moments {
        count,
        mean: a.mean + gap * share,
        squares: a.squares + b.squares + gap * gap * a.count * share,
    }
}

#[kernel]
fn layer_norm<T: Float>(
    x: In<T, (R, C)>,
    gain: In<f32, C>,
    bias: In<f32, C>,
    epsilon: f32,
    y: Out<T, (R, C)>,
) {
    for r in grid(R) {
        let row = reduce(welford, C, |c| Moments { count: 1.0, mean: x[(r, c)] as f32, squares: 0.0 });
        let scale = (row.squares / row.count + epsilon).sqrt().recip();
        for c in grid(C) {
            y[(r, c)] = ((x[(r, c)] as f32 - row.mean) * scale * gain[c] + bias[c]) as T;
        }
    }
}

/// Two passes in f64.
fn reference(row: &[f64], gain: &[f32], bias: &[f32]) -> Vec<f64> {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    let normal = row.iter().map(|x| (x - mean) / (variance + f64::from(EPSILON)).sqrt());
    normal
        .zip(gain.iter().zip(bias))
        .map(|(x, (&gain, &bias))| x * f64::from(gain) + f64::from(bias))
        .collect()
}

fn check<T: Float + Into<f64>>(gpu: &Gpu, x: Vec<T>) -> Outcome {
    let (gain, bias) = (noise(COLUMNS, 2), noise(COLUMNS, 3));
    let [on_gain, on_bias] = [&gain, &bias].map(|values| Tensor::from_slice(gpu, values, &[COLUMNS]));
    let mut y = Tensor::zeros(gpu, &[ROWS, COLUMNS])?;
    layer_norm::launch(
        gpu,
        &Tensor::from_slice(gpu, &x, &[ROWS, COLUMNS])?,
        &on_gain?,
        &on_bias?,
        EPSILON,
        &mut y,
    )?;

    let x: Vec<f64> = x.into_iter().map(Into::into).collect();
    let expected: Vec<_> = x.chunks(COLUMNS).flat_map(|row| reference(row, &gain, &bias)).collect();
    compare(<T as Element>::DTYPE.name(), &y.to_vec()?, &expected, 5e-3)
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        let x = noise(ROWS * COLUMNS, 1);
        check(gpu, x.iter().map(|x| x + 3000.0).collect())?;
        check(gpu, x.iter().map(|x| f16::from_f32(x + 30.0)).collect())
    })
}
