//! Kernels that search sorted rows, and that turn a sort of whole rows into one within segments.
//!
//! They take keys as unsigned integers `T` with the same bits, and compare them by ordinals of the type `W`.

use crate::{device, kernel};

/// [`KeyOrder::ordinal`](cosize_codegen::tile::KeyOrder::ordinal), from its masks.
#[device]
pub fn ordinal<W: Integer>(bits: W, sign: W, limit: W, flip: W) -> W {
    let magnitude = bits & !sign;
    let signed = if magnitude == bits { sign + magnitude } else { sign - magnitude };
    flip ^ if magnitude > limit { sign + limit + 1 } else { signed }
}

/// The ordinals that the first steps of a search can meet, step by step, so that they lie in few cache lines. Node `b`
/// is followed by node `2 * b` or the one after it. `B` is a power of two below `N`.
#[kernel]
pub fn search_tree<T: Integer, W: Integer>(
    sorted: In<T, (R, N)>,
    sign: u64,
    limit: u64,
    flip: u64,
    tree: Out<W, (R, B)>,
) {
    for (r, b) in grid(R, B) {
        // The bits of `b` after its first are the outcomes so far.
        let next = (b.wrapping_mul(2) | 1).wrapping_shl(b.leading_zeros()) >> N.leading_zeros();
        let key = sorted[(r, next.clamp(1, N) - 1)];
        tree[(r, b)] = ordinal(key as W, sign as W, limit as W, flip as W);
    }
}

/// Finds each position bit by bit. `tree` is that of [`search_tree`], or is empty.
#[kernel]
pub fn search_sorted<T: Integer, W: Integer, U: Integer>(
    sorted: In<T, (R, N)>,
    sign: u64,
    limit: u64,
    flip: u64,
    tree: In<W, (R, B)>,
    values: In<T, (R, M)>,
    right: bool,
    out: Out<U, (R, M)>,
) {
    for (r, m) in grid(R, M) {
        let wanted = ordinal(values[(r, m)] as W, sign as W, limit as W, flip as W);
        let is_before = |key: W| key < wanted || (right && key == wanted);
        let below_tree = N.leading_zeros() + B.max(1).ilog2();
        let (mut passed, mut node) = (0_u32, 1_u32);
        for zeros in N.leading_zeros()..below_tree {
            let next = passed | 1 << (31 - zeros);
            let passes = is_before(tree[(r, node)]) && next <= N;
            (passed, node) = (if passes { next } else { passed }, 2 * node + passes as u32);
        }
        for zeros in below_tree..32 {
            let next = passed | 1 << (31 - zeros);
            if next <= N {
                let key = sorted[(r, next.wrapping_sub(1))];
                if is_before(ordinal(key as W, sign as W, limit as W, flip as W)) {
                    passed = next;
                }
            }
        }
        out[(r, m)] = passed as U;
    }
}

#[kernel]
pub fn owners(items: In<u32, (R, K)>, segments: Segments<S, K>, owners: Out<u32, (R, K)>) {
    for (r, k) in grid(R, K) {
        owners[(r, k)] = segments.of(items[(r, k)]);
    }
}

#[kernel]
pub fn arrange_keys<T: Integer, U: Integer>(
    origins: In<u32, (R, K)>,
    segments: Segments<S, K>,
    x: In<T, (R, K)>,
    out: Out<U, (R, K)>,
) {
    for (r, k) in grid(R, K) {
        let origin = if segments.of(k) == NO_INDEX { k as u32 } else { origins[(r, k)] };
        out[(r, k)] = x[(r, origin)] as U;
    }
}

/// It takes `x` only so that an output which overlaps it is refused.
#[kernel]
pub fn arrange_positions<T: Integer, U: Integer>(
    origins: In<u32, (R, K)>,
    segments: Segments<S, K>,
    x: In<T, (R, K)>,
    out: Out<U, (R, K)>,
) {
    for (r, k) in grid(R, K) {
        out[(r, k)] = (if segments.of(k) == NO_INDEX { k as u32 } else { origins[(r, k)] }) as U;
    }
}

#[kernel]
pub fn arrange_pairs<T: Integer, U: Integer>(
    origins: In<u32, (R, K)>,
    segments: Segments<S, K>,
    keys: In<T, (R, K)>,
    values: In<U, (R, K)>,
    sorted_keys: Out<T, (R, K)>,
    sorted_values: Out<U, (R, K)>,
) {
    for (r, k) in grid(R, K) {
        let origin = if segments.of(k) == NO_INDEX { k as u32 } else { origins[(r, k)] };
        sorted_keys[(r, k)] = keys[(r, origin)];
        sorted_values[(r, k)] = values[(r, origin)];
    }
}
