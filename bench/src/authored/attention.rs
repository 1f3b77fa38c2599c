//! Attention, as a monoid over chunks of keys.

use cosize::{device, f16, kernel, monoid};
use rayon::prelude::*;
use serde_json::json;

use super::Authored;
use super::products::{dot, rows_of};
use crate::data::value;
use crate::reference::Expected;

/// The heads repeat after this many, so that every element can be checked in good time.
const PERIOD: usize = 3;
const WIDTH: usize = 64;
/// The keys in a page.
const PAGE: usize = 16;

#[device]
struct Soft {
    top: f32,
    total: f32,
    mix: f32,
}

#[monoid(commutative, identity = Soft { top: -1e30, total: 0.0, mix: 0.0 })]
fn soft(a: Soft, b: Soft) -> Soft {
    let top = a.top.max(b.top);
    let (x, y) = ((a.top - top).exp(), (b.top - top).exp());
    Soft { top, total: a.total * x + b.total * y, mix: a.mix * x + b.mix * y }
}

#[kernel]
fn attend(
    q: In<f16, (H, S, D)>,
    k: In<f16, (H, T, D)>,
    v: In<f16, (H, T, D)>,
    scale: f32,
    o: Out<f16, (H, S, D)>,
) {
    for (h, s, d) in grid(H, S, D) {
        let score = |t| scale * reduce(sum, D, |e| q[(h, s, e)] as f32 * k[(h, t, e)] as f32);
        let all = reduce(soft, chunks(0..s + 1 + (T - S), 64), |keys| {
            let top = reduce(max, keys, |t| score(t));
            let p = |t| (score(t) - top).exp();
            let mix = reduce(sum, keys, |t| p(t) as f16 as f32 * v[(h, t, d)] as f32);
            Soft { top, total: reduce(sum, keys, |t| p(t)), mix }
        });
        o[(h, s, d)] = (all.mix / all.total) as f16;
    }
}

#[kernel]
fn attend_paged(
    q: In<f16, (B, H, D)>,
    k: In<f16, (P, H, L, D)>,
    v: In<f16, (P, H, L, D)>,
    table: In<Index<P>, (B, J)>,
    len: In<u32, B>,
    scale: f32,
    o: Out<f16, (B, H, D)>,
) {
    for (b, h, d) in grid(B, H, D) {
        let score =
            |t| scale * reduce(sum, D, |e| q[(b, h, e)] as f32 * k[(table[(b, t / L)], h, t % L, e)] as f32);
        let all = reduce(soft, chunks(0..len[b], 64), |keys| {
            let top = reduce(max, keys, |t| score(t));
            let p = |t| (score(t) - top).exp();
            let mix = reduce(sum, keys, |t| p(t) as f16 as f32 * v[(table[(b, t / L)], h, t % L, d)] as f32);
            Soft { top, total: reduce(sum, keys, |t| p(t)), mix }
        });
        o[(b, h, d)] = (all.mix / all.total) as f16;
    }
}

/// An element of the queries (0), the keys (1) or the values (2). The queries are large, so that weights differ.
fn element(tensor: u64, head: usize, row: usize, column: usize) -> f16 {
    let own = value::<f16>(tensor + 3 * (head % PERIOD) as u64, row * WIDTH + column);
    if tensor == 0 { own * f16::from_f32(8.0) } else { own }
}

fn scale() -> f32 {
    (WIDTH as f32).sqrt().recip()
}

/// The output of each of `queries`: a head, a row, and how many of the head's `keys` it sees.
fn outputs(keys: usize, queries: Vec<[usize; 3]>) -> Vec<Vec<f64>> {
    let [k, v] = [1, 2].map(|tensor| {
        rows_of(PERIOD * keys, WIDTH, |row, d| element(tensor, row / keys, row % keys, d).to_f64())
    });
    let output = |[head, row, seen]: [usize; 3]| {
        let q = Vec::from_iter((0..WIDTH).map(|d| element(0, head, row, d).to_f64()));
        let (mut total, mut mix) = (0.0, vec![0.0; WIDTH]);
        for t in (0..seen).map(|t| head % PERIOD * keys + t) {
            let weight = (f64::from(scale()) * dot(&q, &k[t])).exp();
            mix.iter_mut().zip(&v[t]).for_each(|(mix, v)| *mix += weight * v);
            total += weight;
        }
        mix.into_iter().map(|mix| mix / total).collect()
    };
    queries.into_par_iter().map(output).collect()
}

/// Each weight is rounded to f16.
fn mixed(value: f64, seen: usize) -> Expected {
    Expected { value, tolerance: 2e-3 / (seen as f64).sqrt().min(8.0) }
}

pub fn causal(heads: usize, queries: usize, keys: usize) -> Authored {
    let title = format!("causal attention, f16, {heads} heads x {queries} x {keys} x {WIDTH}");
    let work =
        json!({ "kind": "attention", "heads": heads, "queries": queries, "keys": keys, "width": WIDTH });
    Authored::new(title, 4 * heads * (queries + keys) * WIDTH, work, move |stage| {
        let seen = move |row: usize| row % queries + 1 + keys - queries;
        let mut o = stage.output("o", &[heads, queries, WIDTH], move || {
            let rows = outputs(
                keys,
                (0..PERIOD * queries).map(|row| [row / queries, row % queries, seen(row)]).collect(),
            );
            move |at| mixed(rows[at / WIDTH % rows.len()][at % WIDTH], seen(at / WIDTH))
        })?;
        let input = |tensor, rows| {
            stage.input(&[heads, rows, WIDTH], |at| {
                element(tensor, at / WIDTH / rows, at / WIDTH % rows, at % WIDTH)
            })
        };
        let (q, k, v) = (input(0, queries)?, input(1, keys)?, input(2, keys)?);
        Ok(Box::new(move |gpu| attend::launch(gpu, &q, &k, &v, scale(), &mut o)))
    })
}

/// The lengths are spread evenly from half of `most` to all of it, and the pages are shuffled.
pub fn paged(batch: usize, heads: usize, most: usize) -> Authored {
    let (each, lengths) =
        (most / PAGE, Vec::from_iter((0..batch).map(|b| (most - b * 37 % batch * most / 2 / batch) as u32)));
    let title = format!(
        "attention of one query through a page table, f16, {batch} x {heads} heads x {} to {most} x {WIDTH}",
        most / 2
    );
    let work = json!({ "kind": "paged_attention", "lengths": lengths, "heads": heads, "page": PAGE, "width": WIDTH });
    let bytes = 4 * heads * WIDTH * lengths.iter().sum::<u32>() as usize;
    Authored::new(title, bytes, work, move |stage| {
        let queries =
            Vec::from_iter((0..batch * heads).map(|head| [head, head, lengths[head / heads] as usize]));
        let mut o = stage.output("o", &[batch, heads, WIDTH], move || {
            let rows = outputs(most, queries.clone());
            move |at| mixed(rows[at / WIDTH][at % WIDTH], queries[at / WIDTH][2])
        })?;
        // Where each page belongs in the table.
        let mut places = Vec::from_iter(0..batch * each);
        fastrand::Rng::with_seed(0).shuffle(&mut places);
        let mut table = vec![0; places.len()];
        places.iter().zip(0..).for_each(|(&place, page)| table[place] = page);
        let cache = |tensor| {
            stage.input(&[places.len(), heads, PAGE, WIDTH], |at| {
                let (row, place) = (at / WIDTH, places[at / WIDTH / PAGE / heads]);
                element(
                    tensor,
                    place / each * heads + row / PAGE % heads,
                    place % each * PAGE + row % PAGE,
                    at % WIDTH,
                )
            })
        };
        let q = stage.input(&[batch, heads, WIDTH], |at| element(0, at / WIDTH, at / WIDTH, at % WIDTH))?;
        let (k, v, table) = (cache(1)?, cache(2)?, stage.upload::<u32>(&[batch, each], || table)?);
        let len = stage.upload(&[batch], || lengths.clone())?;
        Ok(Box::new(move |gpu| attend_paged::launch(gpu, &q, &k, &v, &table, &len, scale(), &mut o)))
    })
}
