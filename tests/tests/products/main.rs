//! Kernels that reuse their operands, on each executor, against plain Rust in f64.

mod attention;
mod forms;
mod indices;
mod kinds;
mod masks;
mod matmul;
mod matrices;
mod sequential;
mod untiled;

use cosize::{Gpu, Result, Tensor, f16};
use cosize_tests::{Convert, Value, adapter, portable, tabulate};

/// Runs `test` on the adapter, within WebGPU's defaults, and on a simulated device that has cooperative matrices.
/// With `COSIZE_ADAPTER_ONLY`, as for a second driver, it runs on the first alone.
fn on_devices(test: impl Fn(&Gpu) -> Result<()>) {
    let others =
        std::env::var_os("COSIZE_ADAPTER_ONLY").is_none().then(|| [portable(), Gpu::simulate(8).unwrap()]);
    for gpu in [adapter()].into_iter().chain(others.into_iter().flatten()) {
        println!("on {gpu:?}");
        test(&gpu).unwrap_or_else(|error| panic!("{error}"));
    }
}

/// Multiples of 1/16 from -1 to 1, which every float type holds, and whose products add up exactly.
fn sixteenths(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| f64::from(rng.i32(-16..=16)) / 16.0).collect()
}

fn upload<T: Convert>(gpu: &Gpu, values: &[f64], shape: &[usize]) -> Tensor<T> {
    tabulate(gpu, shape, |at| T::from_value(Value::Float(values[at])))
}

/// An output that is no right answer anywhere.
fn marked<T: Convert>(gpu: &Gpu, shape: &[usize]) -> Tensor<T> {
    tabulate(gpu, shape, |_| T::from_value(Value::Float(99.0)))
}

fn floats<T: Convert>(tensor: &Tensor<T>) -> Result<Vec<f64>> {
    Ok(tensor.to_vec()?.into_iter().map(|own| own.value().float()).collect())
}

/// Compares each element with `expected` of its row-major position, rounded to `T`.
#[track_caller]
fn assert_near<T: Convert>(found: &Tensor<T>, tolerance: f64, expected: impl Fn(usize) -> f64) {
    for (at, own) in floats(found).unwrap().into_iter().enumerate() {
        let wanted = T::from_value(Value::Float(expected(at))).value().float();
        let is_near = own == wanted || (own - wanted).abs() <= tolerance || (own.is_nan() && wanted.is_nan());
        assert!(is_near, "element {at} of {:?} is {own}, not {wanted}", found.shape());
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Row `at` of a matrix of this `width`.
fn row(matrix: &[f64], width: usize, at: usize) -> &[f64] {
    &matrix[at * width..][..width]
}

/// Whether the launches stage operands.
#[track_caller]
fn assert_tiled(gpu: &Gpu, launches: impl FnOnce(&Gpu) -> Result<()>) -> String {
    let account = gpu.explain(launches).unwrap();
    assert!(account.contains("written under"), "{account}");
    account
}
