//! Random inputs. Each value is a hash of its position, so the references need no copy of them.

use std::fmt::Display;

use bytemuck::Pod;
use half::f16;
use rayon::prelude::*;

use crate::work::{Distribution, Work};

/// The values repeat after this many, so that a table of any size can be made on the device. It is no power of two,
/// so an address that wraps finds another value.
pub const PERIOD: usize = (1 << 29) + 1020;

/// What a case can write.
pub trait Output: Pod + Display + Send + Sync {
    /// The greatest relative error from rounding a result to this type, twice.
    const ROUNDING: f64;

    /// The nearest f64.
    fn float(self) -> f64;
}

macro_rules! integer_outputs {
    ($($ty:ty)+) => {$(
        impl Output for $ty {
            const ROUNDING: f64 = 0.0;

            fn float(self) -> f64 {
                self as f64
            }
        }
    )+};
}

integer_outputs!(u32 u64 i64);

impl Output for f32 {
    const ROUNDING: f64 = f32::EPSILON as f64;

    fn float(self) -> f64 {
        self.into()
    }
}

impl Output for f16 {
    const ROUNDING: f64 = f16::EPSILON.to_f64_const();

    fn float(self) -> f64 {
        self.into()
    }
}

/// What a case can read.
pub trait Input: Output {
    fn rounded(value: f32) -> Self;

    /// The element at this position of the pool: between -1 and 1, and most often near 0.
    fn at(position: usize) -> Self {
        Self::from_hash(hash((position % PERIOD) as u64))
    }

    fn from_hash(bits: u64) -> Self {
        Self::rounded(((bits >> 32) as i64 - i64::from(bits as u32)) as f32 / (1_u64 << 32) as f32)
    }
}

impl Input for f32 {
    fn rounded(value: f32) -> Self {
        value
    }
}

impl Input for f16 {
    fn rounded(value: f32) -> Self {
        Self::from_f32(value)
    }
}

/// Output `position` of SplitMix64.
fn hash(position: u64) -> u64 {
    let bits = (position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Different streams are independent of each other and of the pool.
pub fn stream_hash(stream: u64, position: usize) -> u64 {
    hash(((stream + 1) << 40) + position as u64)
}

/// A stream of values that are distributed as the pool's are.
pub fn value<T: Input>(stream: u64, position: usize) -> T {
    T::from_hash(stream_hash(stream, position))
}

/// A stream of uniform indices below `extent`.
pub fn index(stream: u64, position: usize, extent: usize) -> i32 {
    (((stream_hash(stream, position) >> 32) * extent as u64) >> 32) as i32
}

/// `count` indices below `extent`.
fn draw(distribution: Distribution, count: usize, extent: usize, stream: u64) -> Vec<i32> {
    let items = (0..count).into_par_iter();
    match distribution {
        Distribution::Uniform => items.map(|item| index(stream, item, extent)).collect(),
        Distribution::Equal => vec![extent as i32 / 3; count],
        Distribution::Sorted => {
            (0..count).map(|item| (item as u64 * extent as u64 / count as u64) as i32).collect()
        }
        Distribution::Zipf => {
            // A prime above any extent, so multiplying by it permutes the positions.
            const SPREAD: u64 = 2_654_435_761;
            let mut total = 0.0;
            let add = |rank| {
                total += 1.0 / rank as f64;
                total
            };
            let cumulative: Vec<f64> = (1..=extent).map(add).collect();
            let rank =
                |draw| cumulative.partition_point(|&sum| sum < draw as f64 / (1_u64 << 32) as f64 * total);
            let draws = items.map(|item| stream_hash(stream, item) >> 32);
            draws.map(|draw| (rank(draw) as u64 * SPREAD % extent as u64) as i32).collect()
        }
    }
}

/// The indices that the work reads through, and those that it writes through.
pub fn indices(work: &Work, distribution: Distribution) -> [Vec<i32>; 2] {
    let draw = |extent, stream| draw(distribution, work.index_count(), extent, stream);
    match *work {
        Work::Gather { rows, .. } | Work::Bag { rows, .. } => [draw(rows, 0), Vec::new()],
        Work::Scatter { rows, .. } => [Vec::new(), draw(rows, 1)],
        Work::Propagate { sources, rows, .. } => [draw(sources, 0), draw(rows, 1)],
        _ => Default::default(),
    }
}
