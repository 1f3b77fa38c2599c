//! All the kernels. A layer takes five, the same for a prompt of `T` tokens as for one.
//!
//! Weights and activations are f16, and sums are f32. Whatever follows a product is done in its kernel. An RMS norm
//! before a product needs no kernel either: its gains are in the weights, and its divisor is the same for a whole row.
//! The `native_` functions are shorter than the exact ones, and far more accurate than f16.

use cosize::{device, kernel, monoid, random};

#[device]
fn inverse_rms(squares: f32, count: u32, epsilon: f32) -> f32 {
    (squares.native_div(count as f32) + epsilon).native_rsqrt()
}

/// Puts a norm's gains into the weights that follow it.
#[kernel]
pub fn absorb(gain: In<f16, K>, w: InOut<f16, (N, K)>) {
    for (n, k) in grid(N, K) {
        w[(n, k)] *= gain[k];
    }
}

/// Queries, keys and values, in that order along `N`, as pairs. The first `turned` pairs are rotated by their position.
/// Keys and values go to the cache, from the row `pos`.
#[kernel]
pub fn project_and_rotate(
    x: In<f16, (T, K)>,
    w: In<f16, (N, Fixed<2>, K)>,
    turns: In<f32, (S, P, Fixed<2>)>,
    pos: In<u32, ()>,
    turned: u32,
    epsilon: f32,
    q: Out<f16, (T, Q, Fixed<2>)>,
    cache: Out<f16, (S, C, Fixed<2>)>,
) {
    for (t, n) in grid(T, N) {
        let scale = inverse_rms(reduce(sum, K, |k| (x[(t, k)] as f32).powi(2)), K, epsilon);
        let dot = |j: u32| scale * reduce(sum, K, |k| x[(t, k)] as f32 * w[(n, j, k)] as f32);
        let (a, b) = (dot(0), dot(1));
        let [cos, sin] = if n < turned { turns[(pos[()] + t, n % P)] } else { [1.0, 0.0] };
        let pair = [a * cos - b * sin, a * sin + b * cos] as [f16; 2];
        if n < Q {
            q[(t, n as u32)] = pair;
        } else {
            cache[(pos[()] + t, n - Q)] = pair;
        }
    }
}

/// A softmax over some keys, which is yet to be divided by its `total`, and the mix of their values.
#[device]
struct Soft {
    top: f32,
    total: f32,
    mix: f32,
}

#[monoid(commutative, identity = Soft { top: -1e30, total: 0.0, mix: 0.0 })]
fn soft(a: Soft, b: Soft) -> Soft {
    let top = a.top.max(b.top);
    let (x, y) = ((a.top - top).native_exp(), (b.top - top).native_exp());
    Soft { top, total: a.total * x + b.total * y, mix: a.mix * x + b.mix * y }
}

/// Causal attention. Each of the `G` heads of keys serves `R` heads of queries.
#[kernel]
pub fn attend(
    q: In<f16, (T, G, R, D)>,
    k: In<f16, (S, G, D)>,
    v: In<f16, (S, G, D)>,
    pos: In<u32, ()>,
    out: Out<f16, (T, G, R, D)>,
) {
    for (t, g, r, d) in grid(T, G, R, D) {
        let scale = (D as f32).native_rsqrt();
        let score = |s| scale * reduce(sum, D, |e| q[(t, g, r, e)] as f32 * k[(s, g, e)] as f32);
        let all = reduce(soft, chunks(0..pos[()] + t + 1, 64), |keys| {
            let top = reduce(max, keys, |s| score(s));
            let odds = |s| (score(s) - top).native_exp();
            let mix = reduce(sum, keys, |s| odds(s) as f16 as f32 * v[(s, g, d)] as f32);
            Soft { top, total: reduce(sum, keys, |s| odds(s)), mix }
        });
        out[(t, g, r, d)] = all.mix.native_div(all.total) as f16;
    }
}

/// A product, added to the residual stream.
#[kernel]
pub fn project_and_add(h: In<f16, (T, K)>, w: In<f16, (N, K)>, x: InOut<f16, (T, N)>) {
    for (t, n) in grid(T, N) {
        x[(t, n)] = (x[(t, n)] as f32 + reduce(sum, K, |k| h[(t, k)] as f32 * w[(n, k)] as f32)) as f16;
    }
}

/// The hidden layer: SwiGLU of two products.
#[kernel]
pub fn project_and_gate(
    x: In<f16, (T, K)>,
    gate: In<f16, (N, K)>,
    up: In<f16, (N, K)>,
    epsilon: f32,
    h: Out<f16, (T, N)>,
) {
    for (t, n) in grid(T, N) {
        let scale = inverse_rms(reduce(sum, K, |k| (x[(t, k)] as f32).powi(2)), K, epsilon);
        let g = scale * reduce(sum, K, |k| x[(t, k)] as f32 * gate[(n, k)] as f32);
        let u = scale * reduce(sum, K, |k| x[(t, k)] as f32 * up[(n, k)] as f32);
        h[(t, n)] = (g * (1.0 + (-g).min(80.0).native_exp()).native_recip() * u) as f16;
    }
}

/// The last norm keeps its gains, since the weights that follow may be the embedding too.
#[kernel]
pub fn normalise(x: In<f16, K>, gain: In<f16, K>, epsilon: f32, y: Out<f16, K>) {
    let scale = inverse_rms(reduce(sum, K, |k| (x[k] as f32).powi(2)), K, epsilon);
    for k in grid(K) {
        y[k] = (x[k] as f32 * scale * gain[k] as f32) as f16;
    }
}

#[kernel]
pub fn score_words(x: In<f16, K>, w: In<f16, (V, K)>, logits: Out<f32, V>) {
    for v in grid(V) {
        logits[v] = reduce(sum, K, |k| x[k] as f32 * w[(v, k)] as f32);
    }
}

#[kernel]
pub fn advance(tokens: u32, pos: InOut<u32, ()>) {
    pos[()] += tokens;
}

/// What is chosen where the logits are not finite.
#[device]
pub const NO_TOKEN: u32 = u32::MAX;

#[device]
struct Best {
    logit: f32,
    word: u32,
}

#[monoid(commutative, identity = Best { logit: f32::NEG_INFINITY, word: NO_TOKEN })]
fn best(a: Best, b: Best) -> Best {
    if b.logit > a.logit || (b.logit == a.logit && b.word < a.word) { b } else { a }
}

#[kernel]
pub fn choose_best(logits: In<f32, V>, token: Out<u32, ()>) {
    let top = reduce(best, V, |v| Best { logit: logits[v], word: v });
    token[()] = if top.logit.is_finite() { top.word } else { NO_TOKEN };
}

/// The running total of the odds of the likeliest words, whose `logits` fall.
#[kernel]
pub fn accumulate_odds(logits: In<f32, K>, temperature: f32, totals: Out<f32, K>) {
    for (k, total) in scan(sum, K, |k| ((logits[k] - logits[0]) / temperature).exp()) {
        totals[k] = total;
    }
}

/// Draws from the fewest of those words that have `top_p` of the odds. Each position has its own random number.
#[kernel]
pub fn draw(
    totals: In<f32, K>,
    words: In<u32, K>,
    top_p: f32,
    seed: u64,
    pos: In<u32, ()>,
    token: Out<u32, ()>,
) {
    let reaching = |odds: f32| reduce(min, K, |k| if totals[k] >= odds { k } else { K - 1 });
    let (all, share) = (totals[K - 1], random::uniform(random::bits(seed, pos[()] as u64)[0]));
    let word = words[reaching(share * totals[reaching(top_p * all)])];
    token[()] = if all.is_finite() { word } else { NO_TOKEN };
}
