//! Products and attention.

use crate::{Float, device, kernel, monoid};

#[kernel]
pub fn matmul<T: Number>(a: In<T, (B, M, K)>, b: In<T, (B, K, N)>, out: Out<T, (B, M, N)>) {
    for (i, m, n) in grid(B, M, N) {
        out[(i, m, n)] = reduce(sum, K, |k| a[(i, m, k)] as T::Acc * b[(i, k, n)] as T::Acc) as T;
    }
}

/// Values that are mixed by their keys' weights, each the exponential of its score less `top`.
#[device]
struct Mix<T: Float> {
    top: T,
    weight: T,
    value: T,
}

#[monoid(commutative, identity = Mix { top: T::MIN, weight: 0.0, value: 0.0 })]
fn mix<T: Float>(a: Mix<T>, b: Mix<T>) -> Mix<T> {
    let top = a.top.max(b.top);
    let x = if a.top == top { 1.0 } else { (a.top - top).exp() };
    let y = if b.top == top { 1.0 } else { (b.top - top).exp() };
    Mix { top, weight: a.weight * x + b.weight * y, value: a.value * x + b.value * y }
}

/// `$chunks` has the keys that query `$s` sees. Each of the `G` heads of keys serves `R` heads of queries.
macro_rules! attention {
    ($name:ident, |$s:ident, $window:ident| $chunks:expr) => {
        #[kernel]
        pub fn $name<T: Float>(
            q: In<T, (G, R, S, D)>,
            k: In<T, (G, K, D)>,
            v: In<T, (G, K, E)>,
            scale: T::Acc,
            $window: u32,
            out: Out<T, (G, R, S, E)>,
        ) {
            for (g, r, $s, e) in grid(G, R, S, E) {
                let score =
                    |t| scale * reduce(sum, D, |d| q[(g, r, $s, d)] as T::Acc * k[(g, t, d)] as T::Acc);
                let all = reduce(mix, $chunks, |keys| {
                    let top = reduce(max, keys, score);
                    // Where every score is minus infinity, every weight is 0.
                    let shift = if top == T::Acc::MIN { 0.0 } else { top };
                    let weight = |t| (score(t) - shift).exp();
                    let value = reduce(sum, keys, |t| weight(t) as T as T::Acc * v[(g, t, e)] as T::Acc);
                    Mix { top, weight: reduce(sum, keys, weight), value }
                });
                out[(g, r, $s, e)] = if all.weight == 0.0 { 0.0 } else { (all.value / all.weight) as T };
            }
        }
    };
}

attention!(attention, |s, _window| chunks(K, 64));
attention!(causal_attention, |s, _window| chunks(0..K.saturating_sub(S - 1 - s), 64));
attention!(windowed_attention, |s, window| aligned_chunks(
    K.saturating_sub(S - 1 - s).saturating_sub(window)..K.saturating_sub(S - 1 - s),
    64
));
