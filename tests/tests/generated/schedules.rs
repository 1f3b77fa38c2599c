//! Random schedules.

use cosize::Layout;
use cosize::layout::Leaf;
use fastrand::Rng;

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

/// A thread-value layout of `tile` whose threads take these factors, and whose values take the others. Where threads
/// `may_share`, a factor that the tile lacks has stride 0, as do some others.
pub fn thread_value_layout(
    rng: &mut Rng,
    tile: &[Vec<u32>],
    thread_factors: &[u32],
    may_share: bool,
) -> Layout {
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
        let position = leaves.iter().position(|leaf| leaf.extent == i64::from(factor));
        let position = position.filter(|_| !may_share || rng.u8(..6) > 0);
        position.map_or(Leaf::new(factor.into(), 0), |position| leaves.remove(position))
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
