//! Floats against Rust's f64, over all exponents. `--nocapture` prints the worst errors, and `COSIZE_SAMPLES=1000000`
//! draws more than the default.

mod casts;
mod functions;
mod grouping;
mod samples;
mod statistics;
mod widening;

use cosize::Gpu;

/// The CPU executor, the adapter, the portable profile and the simulator, each with a name.
fn devices() -> impl Iterator<Item = (&'static str, Gpu)> {
    let all = cosize_tests::executors().into_iter().chain([Gpu::simulate(32).unwrap()]);
    ["CPU", "adapter", "portable", "simulator"].into_iter().zip(all)
}

/// How many samples `gpu` gets. The CPU runs a kernel much more slowly.
fn sample_count(gpu: &Gpu) -> usize {
    let wanted = std::env::var("COSIZE_SAMPLES").map_or(30_000, |text| text.parse().unwrap());
    if gpu.device().is_some() { wanted } else { wanted.isqrt() * 8 }
}
