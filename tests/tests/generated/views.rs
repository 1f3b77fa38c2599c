//! Random views and schedules.

use cosize::layout::Leaf;
use cosize::{Dtype, Layout};
use cosize_tests::Value;
use fastrand::Rng;

use crate::case::Data;

/// A permuted, padded, flipped or nested view of `shape`, often aligned enough for vectors, over `element`s.
pub fn data(
    rng: &mut Rng,
    dtype: Dtype,
    shape: &[u32],
    may_repeat: bool,
    mut element: impl FnMut(&mut Rng) -> i128,
) -> Data {
    let is_aligned = rng.bool();
    let mut leaves: Vec<(usize, Leaf)> = Vec::new();
    for (mode, &extent) in shape.iter().enumerate() {
        let inner =
            rng.choice([2, 3, 4, 8]).filter(|inner| extent > 0 && extent % inner == 0 && rng.u8(..4) == 0);
        let extents = inner.map_or(vec![extent], |inner| vec![inner, extent / inner]);
        leaves.extend(extents.into_iter().map(|extent| (mode, Leaf::new(extent.into(), 0))));
    }
    let mut order: Vec<_> = (0..leaves.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut offset, mut length) = (if is_aligned { 16 } else { rng.i64(0..4) }, 1_u64);
    for position in order {
        let leaf = &mut leaves[position].1;
        match rng.u8(..12) {
            0 if may_repeat => continue,
            1 => {
                (offset, leaf.stride) = (offset + (leaf.extent - 1).max(0) * length as i64, -(length as i64))
            }
            _ => leaf.stride = length as i64,
        }
        length *= leaf.extent.max(1) as u64;
        length = if is_aligned && length > 4 {
            length.next_multiple_of(rng.choice([4, 16]).unwrap())
        } else {
            length + rng.u64(..2)
        };
    }
    let mode =
        |mode| Layout::from_leaves(leaves.iter().filter(|own| own.0 == mode).map(|own| own.1)).unwrap();
    let elements = (0..length + 19).map(|_| Value::Int(element(rng))).collect();
    Data { dtype, elements, offset, layout: Layout::from_modes((0..shape.len()).map(mode)).unwrap() }
}

/// For each dim of a tile, the factors of its extent.
pub fn tile(rng: &mut Rng, dims: usize) -> Vec<Vec<u32>> {
    let mut factors = vec![Vec::new(); dims];
    let mut size = 1;
    for _ in 0..rng.usize(1..10) {
        let factor = rng.choice([2, 2, 2, 2, 2, 4, 3, 5]).unwrap();
        if size * factor <= 512 {
            factors[rng.usize(..dims)].push(factor);
            size *= factor;
        }
    }
    factors
}

/// A thread-value layout of `tile` whose threads take these factors, and whose values take the others.
pub fn thread_value_layout(rng: &mut Rng, tile: &[Vec<u32>], thread_factors: &[u32]) -> Layout {
    let mut leaves = Vec::new();
    let mut stride = 1;
    for factors in tile {
        let mut factors = factors.clone();
        rng.shuffle(&mut factors);
        for factor in factors {
            leaves.push(Leaf::new(factor.into(), stride));
            stride *= i64::from(factor);
        }
    }
    rng.shuffle(&mut leaves);
    let take = |&factor: &u32| {
        leaves.remove(leaves.iter().position(|leaf| leaf.extent == i64::from(factor)).unwrap())
    };
    let threads: Vec<_> = thread_factors.iter().map(take).collect();
    Layout::from_modes([threads, leaves].map(|leaves| Layout::from_leaves(leaves).unwrap())).unwrap()
}

/// Factors of `tile` for its threads, which leave each at most 16 values.
pub fn thread_factors(rng: &mut Rng, tile: &[Vec<u32>]) -> Vec<u32> {
    let mut factors = tile.concat();
    rng.shuffle(&mut factors);
    let mut values = 1;
    while let Some(&last) = factors.last()
        && values * last <= 16
        && (rng.u8(..3) > 0 || factors.iter().product::<u32>() > 256)
    {
        values *= factors.pop().unwrap();
    }
    factors
}
