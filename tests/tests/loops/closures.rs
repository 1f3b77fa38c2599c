//! Closures with names.

use cosize::{Tensor, device, kernel, monoid};
use cosize_tests::vector;

use super::*;

#[test]
fn a_closure_reads_tensors_and_sees_the_variables_where_it_was_written() {
    #[kernel]
    fn smooth(x: In<i32, N>, y: Out<i32, N>) {
        for n in grid(N) {
            let weight = 2;
            let at = |offset: i32| {
                let place = n as i32 + offset;
                if place < 0 || place >= N as i32 {
                    return -1;
                }
                weight * x[place]
            };
            let weight = 100;
            let around = |reach| reduce(sum, -reach..=reach, at);
            y[n] = around(1) + weight * at(2);
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[4])?;
        smooth::launch(gpu, &vector(gpu, &[1, 2, 3, 4]), &mut y)?;
        assert_eq!(y.to_vec()?, [605, 812, -82, -87]);
        Ok(())
    });
}

#[device]
struct Soft {
    top: f32,
    total: f32,
    mix: f32,
}

#[monoid(commutative, identity = Soft { top: f32::MIN, total: 0.0, mix: 0.0 })]
fn soft(a: Soft, b: Soft) -> Soft {
    let top = a.top.max(b.top);
    let (left, right) = ((a.top - top).exp(), (b.top - top).exp());
    Soft { top, total: a.total * left + b.total * right, mix: a.mix * left + b.mix * right }
}

#[test]
fn causal_attention_is_a_monoid_over_chunks() {
    #[kernel]
    fn attend(q: In<f32, (S, D)>, k: In<f32, (S, D)>, v: In<f32, (S, D)>, o: Out<f32, (S, D)>) {
        for (s, d) in grid(S, D) {
            let score = |t| reduce(sum, D, |e| q[(s, e)] * k[(t, e)]);
            let all = reduce(soft, chunks(0..s + 1, 8), |keys| {
                let top = reduce(max, keys, score);
                let p = |t| (score(t) - top).exp();
                Soft { top, total: reduce(sum, keys, p), mix: reduce(sum, keys, |t| p(t) * v[(t, d)]) }
            });
            o[(s, d)] = all.mix / all.total;
        }
    }
    everywhere(|gpu| {
        let all = Vec::from_iter(numbers(3 * 19 * 3, 17).into_iter().map(|own| own as f32 / 8.0 - 1.0));
        let [q, k, v] = [0, 1, 2].map(|part| &all[part * 57..][..57]);
        let [tq, tk, tv] = [q, k, v].map(|own| Tensor::from_slice(gpu, own, &[19, 3]));
        let mut o = Tensor::zeros(gpu, &[19, 3])?;
        attend::launch(gpu, &tq?, &tk?, &tv?, &mut o)?;
        for (at, actual) in o.to_vec()?.into_iter().enumerate() {
            let (s, d) = (at / 3, at % 3);
            let weight = |t: usize| (0..3).map(|e| f64::from(q[s * 3 + e] * k[t * 3 + e])).sum::<f64>().exp();
            let mix: f64 = (0..=s).map(|t| weight(t) * f64::from(v[t * 3 + d])).sum();
            assert!((f64::from(actual) - mix / (0..=s).map(weight).sum::<f64>()).abs() < 1e-5, "({s}, {d})");
        }
        Ok(())
    });
}
