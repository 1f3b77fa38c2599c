//! What the self-checking examples share: a device, test data, and the comparison that decides the exit status.

use std::error::Error;
use std::process::ExitCode;

use cosize::{Gpu, Options};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Runs `example` on the best device there is. As a test, it needs an adapter.
pub fn run(example: impl FnOnce(&Gpu) -> Outcome) -> ExitCode {
    let outcome = Gpu::with_options(Options::default().require_adapter(cfg!(test)))
        .map_err(Box::from)
        .and_then(|gpu| {
            println!("device: {gpu}");
            example(&gpu)
        });
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Numbers spread evenly over -1..1, the same on every run.
pub fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

/// Fails unless every value is within `tolerance` of its reference, relative to that or to 1, whichever is larger.
/// Where the reference is infinite or NaN, the value must be the same.
pub fn compare(what: &str, found: &[impl Copy + Into<f64>], expected: &[f64], tolerance: f64) -> Outcome {
    if found.len() != expected.len() {
        return Err(
            format!("{what}: {} values, but the reference has {}", found.len(), expected.len()).into()
        );
    }
    let mut worst = 0.0_f64;
    for (at, (found, expected)) in found.iter().map(|&found| found.into()).zip(expected).enumerate() {
        let is_same = found == *expected || found.is_nan() && expected.is_nan();
        let error = if is_same { 0.0 } else { (found - expected).abs() / expected.abs().max(1.0) };
        if error.is_nan() || error > tolerance {
            return Err(format!("{what}: value {at} is {found}, but the reference has {expected}").into());
        }
        worst = worst.max(error);
    }
    println!("{what}: {} values match the reference, with errors up to {worst:.1e}", found.len());
    Ok(())
}

#[test]
fn the_example_matches_its_reference() {
    assert_eq!(crate::main(), ExitCode::SUCCESS);
}

#[test]
fn a_mismatch_is_an_error() {
    for wrong in [&[1.1][..], &[f32::NAN], &[f32::INFINITY], &[]] {
        assert!(compare("values", wrong, &[1.0], 1e-3).is_err());
    }
    for wrong in [1.0, f32::NAN, f32::NEG_INFINITY] {
        assert!(compare("values", &[wrong], &[f64::INFINITY], 1e-3).is_err());
    }
}
