//! Attention, as an op and as its author's kernel.

use cosize::ops::{self, Attention};
use cosize::{Segments, device, kernel, monoid};
use cosize_tests::{refused, vector};

use super::*;

/// Column `column` of the values of `keys`, mixed by the softmax of their scores.
fn mixed<'k>(query: &[f64], keys: impl Iterator<Item = [&'k [f64]; 2]>, column: usize) -> f64 {
    let weighed =
        keys.map(|[key, value]| ((dot(query, key) / (query.len() as f64).sqrt()).exp(), value[column]));
    let (total, mix) =
        weighed.fold((0.0, 0.0), |(total, mix), (weight, value)| (total + weight, mix + weight * value));
    if total == 0.0 { 0.0 } else { mix / total }
}

/// Two heads share one of keys. `window` is 0 where every key is seen. One value is NaN.
pub fn check<T: Convert + cosize::Float>(
    gpu: &Gpu,
    [queries, keys, d, e]: [usize; 4],
    window: usize,
) -> Result<(Tensor<T>, String)> {
    let (q, k, mut v) = (sixteenths(0, 2 * queries * d), sixteenths(1, keys * d), sixteenths(2, keys * e));
    v[(keys - 3) * e + 1] = f64::NAN;
    let options = if window == 0 { Attention::default() } else { Attention::default().window(window) };
    let inputs = [
        upload::<T>(gpu, &q, &[2, queries, d]),
        upload(gpu, &k, &[1, keys, d]),
        upload(gpu, &v, &[1, keys, e]),
    ];
    let mut out = marked(gpu, &[2, queries, e]);
    let mut launch = |gpu: &Gpu| ops::attention(gpu, &inputs[0], &inputs[1], &inputs[2], options, &mut out);
    let account = gpu.explain(&mut launch)?;
    launch(gpu)?;
    assert_near(&out, if T::DTYPE.size() == 2 { 2e-3 } else { 1e-5 }, |at| {
        let end = (keys + at / e % queries + 1).saturating_sub(queries);
        let seen = if window == 0 { 0..keys } else { end.saturating_sub(window)..end };
        mixed(row(&q, d, at / e), seen.map(|t| [row(&k, d, t), row(&v, e, t)]), at % e)
    });
    Ok((out, account))
}

#[test]
fn causal_queries_see_their_own_keys_or_none() {
    on_devices(|gpu| {
        // The first three see no key.
        assert!(check::<f16>(gpu, [70, 67, 16, 8], usize::MAX)?.1.contains("written under"));
        Ok(())
    });
}

#[test]
fn a_window_slides() {
    on_devices(|gpu| {
        assert!(check::<f16>(gpu, [11, 90, 16, 16], 70)?.1.contains("written under"));
        Ok(())
    });
}

#[test]
fn all_keys_and_odd_widths() -> Result<()> {
    assert!(check::<f32>(&adapter(), [21, 130, 19, 35], 0)?.1.contains("written under"));
    check::<f32>(&Gpu::cpu(), [3, 5, 2, 3], 2).map(drop)
}

#[test]
fn wrong_shapes_are_named() {
    let gpu = &Gpu::cpu();
    let attend = |shapes: [&[usize]; 4]| {
        let [q, k, v, mut out] = shapes.map(|shape| marked::<f32>(gpu, shape));
        ops::attention(gpu, &q, &k, &v, Attention::default(), &mut out)
    };
    refused(
        attend([&[3, 2, 4], &[2, 5, 4], &[2, 5, 4], &[3, 2, 4]]),
        &["[3, 2, 4]", "whole number of heads"],
    );
    refused(attend([&[2, 4], &[5, 4], &[6, 3], &[2, 3]]), &["`v` must have shape [5, 3]"]);
    refused(attend([&[4], &[4], &[4], &[4]]), &["at least 2"]);
}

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
fn paged(
    q: In<f16, (S, D)>,
    k: In<f16, (P, L, D)>,
    v: In<f16, (P, L, D)>,
    table: In<Index<P>, J>,
    past: In<u32, ()>,
    o: Out<f32, (S, D)>,
) {
    for (s, d) in grid(S, D) {
        let score =
            |t| reduce(sum, D, |e| q[(s, e)] as f32 * k[(table[t / L], t % L, e)] as f32) / (D as f32).sqrt();
        let all = reduce(soft, chunks(0..past[()] + s + 1, 32), |keys| {
            let top = reduce(max, keys, |t| score(t));
            let p = |t| (score(t) - top).exp();
            let mix = reduce(sum, keys, |t| p(t) as f16 as f32 * v[(table[t / L], t % L, d)] as f32);
            Soft { top, total: reduce(sum, keys, |t| p(t)), mix }
        });
        o[(s, d)] = all.mix / all.total;
    }
}

#[test]
fn a_page_table_is_read_only_as_far_as_a_query_sees() {
    on_devices(|gpu| {
        for queries in [1, 12] {
            // The keys end with the fifth page. One query's lanes share out the look-ups.
            let (pages, [length, d]) = ([4_u32, 0, 3, 1, 2, 77], [7, if queries == 1 { 32 } else { 16 }]);
            let (q, k, v) =
                (sixteenths(0, queries * d), sixteenths(1, 5 * length * d), sixteenths(2, 5 * length * d));
            let inputs = [
                upload(gpu, &q, &[queries, d]),
                upload(gpu, &k, &[5, length, d]),
                upload(gpu, &v, &[5, length, d]),
            ];
            let (past, table) = (5 * length - queries, vector(gpu, &pages));
            let attend = |gpu: &Gpu, past: usize| {
                let (past, mut o) =
                    (Tensor::from_slice(gpu, &[past as u32], &[])?, marked::<f32>(gpu, &[queries, d]));
                paged::launch(gpu, &inputs[0], &inputs[1], &inputs[2], &table, &past, &mut o).map(|()| o)
            };
            let account = gpu.explain(|gpu| attend(gpu, past).map(drop))?;
            assert_eq!(account.contains("written under"), queries > 1, "{account}");
            assert_near(&attend(gpu, past)?, 1e-3, |at| {
                let places = (0..=past + at / d).map(|t| pages[t / length] as usize * length + t % length);
                mixed(row(&q, d, at / d), places.map(|place| [row(&k, d, place), row(&v, d, place)]), at % d)
            });
            refused(attend(gpu, past + 1).and_then(|o| o.to_vec()), &["table", "77"]);
        }
        Ok(())
    });
}

#[test]
fn packed_sequences_are_causal_each_within_itself() {
    #[kernel]
    fn packed(
        q: In<f16, (S, D)>,
        k: In<f16, (S, D)>,
        v: In<f16, (S, D)>,
        runs: Segments<B, S>,
        o: Out<f32, (S, D)>,
    ) {
        for b in grid(B) {
            for s in runs[b] {
                for d in grid(D) {
                    let score = |t| 0.25 * reduce(sum, D, |e| q[(s, e)] as f32 * k[(t, e)] as f32);
                    let all = reduce(soft, chunks(runs[b].start..s + 1, 32), |keys| {
                        let top = reduce(max, keys, score);
                        let p = |t| (score(t) - top).exp();
                        let mix = reduce(sum, keys, |t| p(t) as f16 as f32 * v[(t, d)] as f32);
                        Soft { top, total: reduce(sum, keys, p), mix }
                    });
                    o[(s, d)] = all.mix / all.total;
                }
            }
        }
    }
    let check = |gpu: &Gpu, tokens: usize| {
        let (d, first) = (16, 6);
        let [q, k, v] = [0, 1, 2].map(|seed| sixteenths(seed, tokens * d));
        let [queries, keys, values] = [&q, &k, &v].map(|own| upload(gpu, own, &[tokens, d]));
        let (runs, mut o) =
            (Segments::new(gpu, &[0, first as _, first as _, tokens as _])?, marked(gpu, &[tokens, d]));
        let account = packed::explain(gpu, &queries, &keys, &values, &runs, &o)?.to_string();
        packed::launch(gpu, &queries, &keys, &values, &runs, &mut o)?;
        assert_near(&o, 2e-3, |at| {
            let seen = if at / d < first { 0 } else { first }..=at / d;
            mixed(row(&q, d, at / d), seen.map(|t| [row(&k, d, t), row(&v, d, t)]), at % d)
        });
        Ok(account.contains("written under"))
    };
    on_devices(|gpu| check(gpu, 45).map(|is_tiled| assert!(is_tiled)));
    assert!(!check(&adapter(), 9).unwrap(), "so few rows gain nothing from tiles");
}
