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

#[kernel]
pub fn search_sorted<T: Integer, W: Integer, U: Integer>(
    sorted: In<T, (R, N)>,
    values: In<T, (R, M)>,
    sign: u64,
    limit: u64,
    flip: u64,
    right: bool,
    out: Out<U, (R, M)>,
) {
    for (r, m) in grid(R, M) {
        let wanted = ordinal(values[(r, m)] as W, sign as W, limit as W, flip as W);
        let mut passed = 0_u32;
        for zeros in N.leading_zeros()..32 {
            let next = passed | 1 << (31 - zeros);
            if next <= N {
                let key = ordinal(sorted[(r, next.wrapping_sub(1))] as W, sign as W, limit as W, flip as W);
                if key < wanted || (right && key == wanted) {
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
