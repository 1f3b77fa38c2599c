//! Kernels that keep the items whose flag is set. A flag is unsigned, and is set if it has any bit of `mask`.

use crate::kernel;

#[kernel]
pub fn compact<F: Integer, T: Integer>(
    keep: In<F, K>,
    mask: F,
    x: In<T, K>,
    out: Out<T, M>,
    count: Out<u32, ()>,
) {
    let is_kept = |k| keep[k] & mask != 0;
    count[()] = reduce(sum, K, |k| is_kept(k) as u32);
    for (k, before) in scan(sum, K, |k| is_kept(k) as u32).exclusive() {
        if is_kept(k) {
            out[before] = x[k];
        }
    }
}

#[kernel]
pub fn nonzero<F: Integer, U: Integer>(x: In<F, K>, mask: F, out: Out<U, M>, count: Out<u32, ()>) {
    let is_kept = |k| x[k] & mask != 0;
    count[()] = reduce(sum, K, |k| is_kept(k) as u32);
    for (k, before) in scan(sum, K, |k| is_kept(k) as u32).exclusive() {
        if is_kept(k) {
            out[before] = k as U;
        }
    }
}

#[kernel]
pub fn compact_slices<T: Integer>(
    x: In<T, (O, K, I)>,
    kept: In<u32, M>,
    count: In<u32, ()>,
    out: Out<T, (O, M, I)>,
) {
    for (o, m, i) in grid(O, M, I) {
        if m < count[()] {
            out[(o, m, i)] = x[(o, kept[m], i)];
        }
    }
}

/// The coordinate of each row-major position on an axis with this `stride` and `extent`.
#[kernel]
pub fn coordinates<U: Integer>(
    positions: In<u32, M>,
    count: In<u32, ()>,
    stride: u32,
    extent: u32,
    out: Out<U, M>,
) {
    for m in grid(M) {
        if m < count[()] {
            out[m] = (positions[m] / stride % extent) as U;
        }
    }
}
