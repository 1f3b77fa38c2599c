//! Kernels that find the runs of equal neighbours, with keys as in [`order`](super::order).

use super::order::ordinal;
use crate::kernel;

/// `numbers` has an element for each item, or none.
#[kernel]
pub fn runs<T: Integer, W: Integer, U: Integer>(
    x: In<T, K>,
    sign: u64,
    limit: u64,
    flip: u64,
    values: Out<T, M>,
    starts: Out<u32, M>,
    count: Out<u32, ()>,
    numbers: Out<U, L>,
) {
    let key = |k: u32| ordinal(x[k] as W, sign as W, limit as W, flip as W);
    let is_first = |k| k == 0 || key(k - 1) != key(k);
    count[()] = reduce(sum, K, |k| is_first(k) as u32);
    for (k, before) in scan(sum, K, |k| is_first(k) as u32).exclusive() {
        if is_first(k) {
            (values[before], starts[before]) = (x[k], k);
        }
        if k < L {
            numbers[k as u32] = (before + is_first(k) as u32 - 1) as U;
        }
    }
}

#[kernel]
pub fn unsort<U: Integer>(numbers: In<u32, K>, origins: In<Distinct<K>, K>, inverse: Out<U, K>) {
    for k in grid(K) {
        inverse[origins[k]] = numbers[k] as U;
    }
}

#[kernel]
pub fn run_lengths<U: Integer>(starts: In<u32, M>, count: In<u32, ()>, items: u32, lengths: Out<U, M>) {
    for m in grid(M) {
        if m < count[()] {
            let end = if m + 1 < count[()].min(M) { starts[m + 1] } else { items };
            lengths[m] = (end - starts[m]) as U;
        }
    }
}

/// With no `origins`, the items were not moved.
#[kernel]
pub fn run_firsts<U: Integer>(
    starts: In<u32, M>,
    count: In<u32, ()>,
    origins: In<u32, K>,
    firsts: Out<U, M>,
) {
    for m in grid(M) {
        if m < count[()] {
            firsts[m] = (if K > 0 { origins[starts[m]] } else { starts[m] }) as U;
        }
    }
}
