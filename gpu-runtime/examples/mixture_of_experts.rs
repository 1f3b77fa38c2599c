//! Mixture-of-experts routing: each token goes to its best `K` experts, as far as their capacity allows.
//!
//! A monoid finds the top k, a scan gives each token its place in an expert's queue, a merge dispatches it, and a
//! gather combines the experts' answers. Earlier tokens come first, and one that finds an expert full goes without it.

#[path = "common/harness.rs"]
mod harness;

use cosize::{Tensor, device, kernel, monoid};
use harness::{compare, noise};

const TOKENS: usize = 501;
const EXPERTS: usize = 11;
const WIDTH: usize = 20;
const CAPACITY: usize = 90;

#[device]
const K: usize = 2;

#[device]
struct Choice {
    logit: f32,
    expert: u32,
}

#[device]
const NOBODY: Choice = Choice { logit: f32::NEG_INFINITY, expert: u32::MAX };

/// Merges two lists that are sorted best first. Of equal logits, the lower expert wins.
#[monoid(commutative, identity = [NOBODY; K])]
fn best(mut kept: [Choice; K], others: [Choice; K]) -> [Choice; K] {
    for mut other in others {
        for j in 0..K {
            if other.logit > kept[j].logit || (other.logit == kept[j].logit && other.expert < kept[j].expert)
            {
                (kept[j], other) = (other, kept[j]);
            }
        }
    }
    kept
}

/// The gates are a softmax over the chosen logits.
#[kernel]
fn route(logits: In<f32, (T, X)>, experts: Out<u32, (T, Fixed<K>)>, gates: Out<f32, (T, Fixed<K>)>) {
    for t in grid(T) {
        let top = reduce(best, X, |x| {
            let mut alone = [NOBODY; K];
            alone[0] = Choice { logit: logits[(t, x)], expert: x };
            alone
        });
        let mut total = 0.0;
        for choice in top {
            total += (choice.logit - top[0].logit).exp();
        }
        for j in 0..K {
            experts[(t, j)] = top[j].expert;
            gates[(t, j)] = (top[j].logit - top[0].logit).exp() / total;
        }
    }
}

/// How many earlier tokens chose each expert.
#[kernel]
fn queue(experts: In<Index<X>, (T, Fixed<K>)>, ahead: Out<u32, (X, T)>) {
    for x in grid(X) {
        for (t, count) in scan(sum, T, |t| {
            let mut chose = false;
            for j in 0..K {
                chose |= experts[(t, j)] == x;
            }
            chose as u32
        })
        .exclusive()
        {
            ahead[(x, t)] = count;
        }
    }
}

#[kernel]
fn dispatch(
    tokens: In<f32, (T, D)>,
    experts: In<Index<X>, (T, Fixed<K>)>,
    ahead: In<u32, (X, T)>,
    inbox: InOut<f32, (X, C, D)>,
) {
    for (t, j, d) in grid(T, K, D) {
        let (expert, place) = (experts[(t, j)], ahead[(experts[(t, j)], t)]);
        if place < C {
            inbox[(expert, place, d)].merge(last, tokens[(t, d)]);
        }
    }
}

/// Stands for each expert's own network.
#[kernel]
fn think(scales: In<f32, (X, D)>, inbox: InOut<f32, (X, C, D)>) {
    for (x, c, d) in grid(X, C, D) {
        inbox[(x, c, d)] = (scales[(x, d)] * inbox[(x, c, d)]).tanh();
    }
}

#[kernel]
fn combine(
    answers: In<f32, (X, C, D)>,
    experts: In<Index<X>, (T, Fixed<K>)>,
    ahead: In<u32, (X, T)>,
    gates: In<f32, (T, Fixed<K>)>,
    out: Out<f32, (T, D)>,
) {
    for (t, d) in grid(T, D) {
        let mut total = 0.0;
        for j in 0..K {
            let (expert, place) = (experts[(t, j)], ahead[(experts[(t, j)], t)]);
            if place < C {
                total += gates[(t, j)] * answers[(expert, place, d)];
            }
        }
        out[(t, d)] = total;
    }
}

/// The layer one token at a time, in f64. Gives its output, and how many choices found their expert full.
fn reference(logits: &[f32], tokens: &[f32], scales: &[f32]) -> (Vec<f64>, usize) {
    let (mut out, mut load) = (vec![0.0; TOKENS * WIDTH], [0; EXPERTS]);
    for (t, logits) in logits.chunks(EXPERTS).enumerate() {
        let mut order: Vec<_> = (0..EXPERTS).collect();
        order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        let weight = |&expert: &usize| f64::from(logits[expert]).exp();
        let total: f64 = order[..K].iter().map(weight).sum();
        for expert in &order[..K] {
            load[*expert] += 1;
            for d in (0..WIDTH).filter(|_| load[*expert] <= CAPACITY) {
                let answer =
                    (f64::from(scales[expert * WIDTH + d]) * f64::from(tokens[t * WIDTH + d])).tanh();
                out[t * WIDTH + d] += weight(expert) / total * answer;
            }
        }
    }
    (out, load.iter().map(|load| load.saturating_sub(CAPACITY)).sum())
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        let (logits, tokens, scales) =
            (noise(TOKENS * EXPERTS, 1), noise(TOKENS * WIDTH, 2), noise(EXPERTS * WIDTH, 3));
        let (mut experts, mut gates) = (Tensor::zeros(gpu, &[TOKENS, K])?, Tensor::zeros(gpu, &[TOKENS, K])?);
        let (mut ahead, mut inbox) =
            (Tensor::zeros(gpu, &[EXPERTS, TOKENS])?, Tensor::zeros(gpu, &[EXPERTS, CAPACITY, WIDTH])?);
        let mut out = Tensor::zeros(gpu, &[TOKENS, WIDTH])?;

        route::launch(gpu, &Tensor::from_slice(gpu, &logits, &[TOKENS, EXPERTS])?, &mut experts, &mut gates)?;
        queue::launch(gpu, &experts, &mut ahead)?;
        dispatch::launch(
            gpu,
            &Tensor::from_slice(gpu, &tokens, &[TOKENS, WIDTH])?,
            &experts,
            &ahead,
            &mut inbox,
        )?;
        think::launch(gpu, &Tensor::from_slice(gpu, &scales, &[EXPERTS, WIDTH])?, &mut inbox)?;
        combine::launch(gpu, &inbox, &experts, &ahead, &gates, &mut out)?;

        let (expected, dropped) = reference(&logits, &tokens, &scales);
        println!("{dropped} of {} choices found their expert full", TOKENS * K);
        compare("output", &out.to_vec()?, &expected, 1e-5)
    })
}
