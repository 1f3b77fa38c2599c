//! Kernels that move elements and combine nothing.

use crate::kernel;

#[kernel]
pub fn fill<U: Element>(value: U, out: Out<U, (M, N)>) {
    for (m, n) in grid(M, N) {
        out[(m, n)] = value;
    }
}

#[kernel]
pub fn iota<U: Number>(out: Out<U, (O, K, I)>) {
    for (o, k, i) in grid(O, K, I) {
        out[(o, k, i)] = k as U;
    }
}

#[kernel]
pub fn copy<T: Element>(x: In<T, (R, M, N)>, out: Out<T, (R, M, N)>) {
    for (r, m, n) in grid(R, M, N) {
        out[(r, m, n)] = x[(r, m, n)];
    }
}

#[kernel]
pub fn cast<T: Element, U: Element>(x: In<T, (R, M, N)>, out: Out<U, (R, M, N)>) {
    for (r, m, n) in grid(R, M, N) {
        out[(r, m, n)] = x[(r, m, n)] as U;
    }
}

#[kernel]
pub fn gather<T: Element>(data: In<T, (O, N, I)>, indices: In<Index<N>, K>, out: Out<T, (O, K, I)>) {
    for (o, k, i) in grid(O, K, I) {
        out[(o, k, i)] = data[(o, indices[k], i)];
    }
}

#[kernel]
pub fn gather_elements<T: Element>(
    data: In<T, (O, N, I)>,
    indices: In<Index<N>, (O, K, I)>,
    out: Out<T, (O, K, I)>,
) {
    for (o, k, i) in grid(O, K, I) {
        out[(o, k, i)] = data[(o, indices[(o, k, i)], i)];
    }
}

#[kernel]
pub fn gather_or_fill<T: Element>(
    data: In<T, (O, N, I)>,
    indices: In<Index<N>, (O, K, I)>,
    fill: T,
    out: Out<T, (O, K, I)>,
) {
    for (o, k, i) in grid(O, K, I) {
        let position = indices[(o, k, i)];
        let found = data[(o, position, i)];
        out[(o, k, i)] = if position == NO_INDEX { fill } else { found };
    }
}
