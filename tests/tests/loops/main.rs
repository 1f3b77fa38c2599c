//! Sequential loops, jumps, ranges from data and closures, on each executor, against plain Rust.

mod branches;
mod budget;
mod closures;
mod compaction;
mod jumps;
mod ranges;
mod scans;
mod sequential;
mod skew;

use cosize::{Gpu, Result};
use cosize_tests::everywhere;

/// Numbers below `end` in no order, the same on every run.
fn numbers(count: usize, end: u32) -> Vec<u32> {
    (0..count as u32).map(|i| ((i + 7).wrapping_mul(2_654_435_761) >> 9) % end).collect()
}

/// The offsets of runs with these lengths.
fn offsets(lengths: &[u32]) -> Vec<u32> {
    let ends = lengths.iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}
