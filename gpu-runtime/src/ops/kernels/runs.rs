//! Kernels that find the runs of equal neighbours, with keys as in [`order`](super::order).

use super::order::ordinal;
use crate::kernel;

#[kernel]
pub fn runs<T: Integer, W: Integer>(
    x: In<T, K>,
    sign: u64,
    limit: u64,
    flip: u64,
    values: Out<T, M>,
    starts: Out<u32, M>,
    count: Out<u32, ()>,
) {
    let key = |k: u32| ordinal(x[k] as W, sign as W, limit as W, flip as W);
    let is_first = |k| k == 0 || key(k - 1) != key(k);
    count[()] = reduce(sum, K, |k| is_first(k) as u32);
    for (k, before) in scan(sum, K, |k| is_first(k) as u32).exclusive() {
        if is_first(k) {
            (values[before], starts[before]) = (x[k], k);
        }
    }
}

#[kernel]
pub fn run_numbers<T: Integer, W: Integer, U: Integer>(
    x: In<T, K>,
    sign: u64,
    limit: u64,
    flip: u64,
    inverse: Out<U, K>,
) {
    let key = |k: u32| ordinal(x[k] as W, sign as W, limit as W, flip as W);
    for (k, number) in scan(sum, K, |k| (k > 0 && key(k - 1) != key(k)) as u32) {
        inverse[k] = number as U;
    }
}

#[kernel]
pub fn sorted_run_numbers<T: Integer, W: Integer, U: Integer>(
    x: In<T, K>,
    sign: u64,
    limit: u64,
    flip: u64,
    inverse: Out<U, K>,
    origins: In<Distinct<K>, K>,
) {
    let key = |k: u32| ordinal(x[k] as W, sign as W, limit as W, flip as W);
    for (k, number) in scan(sum, K, |k| (k > 0 && key(k - 1) != key(k)) as u32) {
        inverse[origins[k]] = number as U;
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
