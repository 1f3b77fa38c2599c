//! Every feature of the kernel language, on each executor, against plain Rust.

mod affine;
mod control;
mod extents;
mod indices;
mod items;
mod launcher;
mod like_rust;
mod loops;
mod maths;
mod races;
mod schedules;
mod staging;
mod subscripts;
mod totals;

use cosize::{Element, Gpu, Result};
use cosize_tests::{refused, vector};

/// Runs `test` on the CPU executor, the adapter and the portable profile.
fn everywhere(test: impl Fn(&Gpu) -> Result<()>) {
    for gpu in cosize_tests::executors() {
        println!("on {gpu:?}");
        test(&gpu).unwrap_or_else(|error| panic!("{error}"));
    }
}

/// The executors, and the generated code on the CPU.
fn with_simulator(test: impl Fn(&Gpu) -> Result<()>) {
    everywhere(&test);
    test(&Gpu::simulate(8).unwrap()).unwrap();
}

/// Integers from -50 to 50 in no order, the same on every run.
fn integers(count: usize) -> Vec<i32> {
    (0..count as u32).map(|i| ((i + 7).wrapping_mul(2_654_435_761) >> 9) as i32 % 101 - 50).collect()
}

/// Multiples of 1/8, so that short sums are exact in any order.
fn floats(count: usize) -> Vec<f32> {
    integers(count).into_iter().map(|i| i as f32 / 8.0).collect()
}
