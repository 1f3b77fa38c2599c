//! Kernels that select the first entries of a sort. Their types are those of [`order`](super::order).

use super::order::ordinal;
use crate::{Integer, device, kernel, monoid};

/// The entries that a thread keeps in order in its registers.
#[device]
pub const FEW: u32 = 8;

/// A key's ordinal, and its position.
#[device]
struct Entry<W: Integer> {
    key: W,
    at: u32,
}

#[device]
fn precedes<W: Integer>(a: Entry<W>, b: Entry<W>) -> bool {
    a.key < b.key || (a.key == b.key && a.at < b.at)
}

#[device]
fn in_order<W: Integer>(a: Entry<W>, b: Entry<W>) -> (Entry<W>, Entry<W>) {
    if precedes(b, a) { (b, a) } else { (a, b) }
}

/// Batcher's odd-even merge sort.
#[device]
fn sort_few<W: Integer>(entries: [Entry<W>; FEW as usize]) -> [Entry<W>; FEW as usize] {
    let mut sorted = entries;
    let fours = [(0, 1), (2, 3), (0, 2), (1, 3), (1, 2)];
    for half in [0, 4] {
        for (a, b) in fours {
            (sorted[half + a], sorted[half + b]) = in_order(sorted[half + a], sorted[half + b]);
        }
    }
    for (a, b) in [(0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)] {
        (sorted[a], sorted[b]) = in_order(sorted[a], sorted[b]);
    }
    sorted
}

/// The first half of two sorted lists together, by a bitonic merge.
#[monoid(commutative, identity = [Entry { key: W::MAX, at: u32::MAX }; FEW as usize])]
fn first_few<W: Integer>(
    a: [Entry<W>; FEW as usize],
    b: [Entry<W>; FEW as usize],
) -> [Entry<W>; FEW as usize] {
    let mut first = a;
    for i in 0..FEW {
        first[i] = in_order(a[i], b[FEW - 1 - i]).0;
    }
    for distance in [4, 2, 1] {
        for i in 0..FEW {
            if i & distance == 0 {
                (first[i], first[i + distance]) = in_order(first[i], first[i + distance]);
            }
        }
    }
    first
}

/// Threads that share a row repeat each other's merges, so only two do: enough to read whole sectors.
/// `again` is `x` once more, so that the scattered reads of it cost `x` no vectors.
#[kernel(tile(group = 2, r = 64, k = 8), threads = (128, 8) : (1, 128))]
pub fn select_few<T: Integer, W: Integer, U: Integer>(
    x: In<T, (R, N)>,
    again: In<T, (R, N)>,
    sign: u64,
    limit: u64,
    flip: u64,
    values: Out<T, (R, K)>,
    positions: Out<U, (R, K)>,
) {
    for r in grid(R) {
        let first = reduce(first_few, N.div_ceil(FEW), |group| {
            let mut entries = [Entry { key: W::MAX, at: u32::MAX }; FEW as usize];
            for i in 0..FEW {
                let at = group * FEW + i;
                if at < N {
                    entries[i] =
                        Entry { key: ordinal(x[(r, at)] as W, sign as W, limit as W, flip as W), at };
                }
            }
            sort_few(entries)
        });
        for k in grid(K) {
            let at = first[k % FEW].at;
            values[(r, k)] = again[(r, at)];
            positions[(r, k)] = at as U;
        }
    }
}

/// The least ordinal in each chunk of `C` items.
#[kernel]
pub fn chunk_leaders<T: Integer, W: Integer>(
    x: In<T, (R, N)>,
    sign: u64,
    limit: u64,
    flip: u64,
    length: Extent<C>,
    leaders: Out<W, (R, G)>,
) {
    for (r, g) in grid(R, G) {
        leaders[(r, g)] = reduce(min, C, |c| {
            let at = g * C + c;
            if at < N { ordinal(x[(r, at)] as W, sign as W, limit as W, flip as W) } else { W::MAX }
        });
    }
}

/// The ordinals in some chunks. What lies past the row comes last, since ties go to the earlier.
#[kernel]
pub fn candidates<T: Integer, W: Integer>(
    x: In<T, (R, N)>,
    sign: u64,
    limit: u64,
    flip: u64,
    chunks: In<u32, (R, K)>,
    out: Out<W, (R, K, C)>,
) {
    for (r, k, c) in grid(R, K, C) {
        let at = chunks[(r, k)].wrapping_mul(C).wrapping_add(c);
        out[(r, k, c)] =
            if at < N { ordinal(x[(r, at)] as W, sign as W, limit as W, flip as W) } else { W::MAX };
    }
}

/// The elements and the positions of some of those candidates.
#[kernel]
pub fn fetch_winners<T: Integer, U: Integer>(
    x: In<T, (R, N)>,
    chunks: In<u32, (R, K)>,
    length: Extent<C>,
    winners: In<u32, (R, K)>,
    values: Out<T, (R, K)>,
    positions: Out<U, (R, K)>,
) {
    for (r, k) in grid(R, K) {
        let winner = winners[(r, k)];
        let at = chunks[(r, winner / C)].wrapping_mul(C).wrapping_add(winner % C);
        values[(r, k)] = x[(r, at)];
        positions[(r, k)] = at as U;
    }
}
