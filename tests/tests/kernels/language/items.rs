//! Monoids, helpers, structs and constants, from another crate and under other names.

use cosize::{Tensor, device, kernel, monoid};
use cosize_tests::device_items::{self as library, Best as Winner, best as winner};

use super::*;

#[test]
fn a_struct_monoid_brings_its_private_helpers() {
    #[kernel]
    fn softmax<T: Float>(x: In<T, (R, C)>, y: Out<T, (R, C)>) {
        for r in grid(R) {
            let s = reduce(library::log_sum_exp, C, |c| library::Lse {
                max: x[(r, c)] as f32,
                ..library::Lse { max: 0.0, sum: 1.0 }
            });
            for c in grid(C) {
                y[(r, c)] = ((x[(r, c)] as f32 - s.max).exp() / s.sum) as T;
            }
        }
    }
    everywhere(|gpu| {
        let (x, mut y) = (floats(5 * 173), Tensor::zeros(gpu, &[5, 173])?);
        softmax::launch(gpu, &Tensor::from_slice(gpu, &x, &[5, 173])?, &mut y)?;
        let expected = x.chunks(173).flat_map(|row| {
            let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
            row.iter().map(move |&x| (f64::from(x).exp() / total) as f32)
        });
        for (found, expected) in y.to_vec()?.into_iter().zip(expected) {
            assert!((found / expected - 1.0).abs() < 2e-5, "{found} is not {expected}");
        }
        Ok(())
    });
}

#[test]
fn plain_items_are_ordinary_rust_too() {
    let one = library::Lse { max: 2.0, sum: 1.0 };
    assert_eq!(library::log_sum_exp(library::EMPTY, one), one);
}

#[test]
fn a_generic_monoid_reduces_and_merges() {
    #[kernel]
    fn argmax<T: Element>(
        x: In<T, E>,
        to: In<Index<N>, E>,
        overall: Out<u32, ()>,
        best: InOut<T, N>,
        arg: InOut<u32, N>,
    ) {
        let Winner { at, .. } = reduce(winner, E, |e| Winner { value: x[e], at: e });
        overall[()] = at;
        for e in grid(E) {
            (best[to[e]], arg[to[e]]).merge(winner, library::Best::<T> { value: x[e], at: e });
        }
    }
    everywhere(|gpu| {
        let infinity = f32::INFINITY;
        let (mut best, mut arg) = (vector(gpu, &[-infinity; 3]), vector(gpu, &[u32::MAX; 3]));
        let (to, mut overall) = (vector(gpu, &[2, 0, 2, 0, 2]), Tensor::zeros(gpu, &[])?);
        argmax::launch(
            gpu,
            &vector(gpu, &[1.0, 5.0, 3.0, 5.0, 2.0]),
            &to,
            &mut overall,
            &mut best,
            &mut arg,
        )?;
        assert_eq!(
            (overall.item()?, best.to_vec()?, arg.to_vec()?),
            (1, vec![5.0, -infinity, 3.0], vec![1, u32::MAX, 2])
        );
        // `T::MIN` is minus infinity for a generic float, so nothing loses to the identity.
        argmax::launch(gpu, &vector(gpu, &[-infinity; 5]), &to, &mut overall, &mut best, &mut arg)?;
        assert_eq!(overall.item()?, 0);
        Ok(())
    });
}

/// The map `x -> x * .0 + .1`.
#[device]
struct Affine(u32, u32);

#[monoid(identity = Affine(1, 0))]
fn then(Affine(a, b): Affine, next: Affine) -> Affine {
    Affine(a.wrapping_mul(next.0), b.wrapping_mul(next.0).wrapping_add(next.1))
}

#[test]
fn a_monoid_that_does_not_commute_keeps_its_order() {
    #[kernel]
    fn hash(
        x: In<i32, (M, N)>,
        whole: Out<u32, ()>,
        running: Out<u32, (M, N)>,
        a: InOut<u32, 2>,
        b: InOut<u32, 2>,
    ) {
        whole[()] = reduce(then, (M, N), |(m, n)| Affine(31, x[(m, n)] as u32)).1;
        for m in grid(M) {
            for (n, Affine(_, hash)) in scan(then, N, |n| Affine(31, x[(m, n)] as u32)) {
                running[(m, n)] = hash;
            }
        }
        for (m, n) in grid(M, N) {
            (a[x[(m, n)] & 1], b[x[(m, n)] & 1]).merge(then, Affine(31, x[(m, n)] as u32));
        }
    }
    let hash = |x: &mut dyn Iterator<Item = &i32>| {
        x.fold(0_u32, |hash, &x| hash.wrapping_mul(31).wrapping_add(x as u32))
    };
    everywhere(|gpu| {
        let x = integers(3 * 211);
        let (mut whole, mut running) = (Tensor::zeros(gpu, &[])?, Tensor::zeros(gpu, &[3, 211])?);
        let (mut a, mut b) = (vector(gpu, &[1, 1]), vector(gpu, &[0, 0]));
        hash::launch(
            gpu,
            &Tensor::from_slice(gpu, &x, &[3, 211])?,
            &mut whole,
            &mut running,
            &mut a,
            &mut b,
        )?;
        assert_eq!(whole.item()?, hash(&mut x.iter()));
        let prefixes = x.chunks(211).flat_map(|row| (1..=211).map(|end| hash(&mut row[..end].iter())));
        assert_eq!(running.to_vec()?, prefixes.collect::<Vec<_>>());
        assert_eq!(b.to_vec()?, [0, 1].map(|parity| hash(&mut x.iter().filter(|&&x| x & 1 == parity))));
        Ok(())
    });
}

#[device]
const K: usize = 3;

#[device]
fn insert<T: Number>(mut top: [T; K], mut item: T) -> [T; K] {
    for j in 0..K {
        (top[j], item) = (top[j].max(item), top[j].min(item));
    }
    top
}

#[monoid(commutative, identity = [T::MIN; K])]
fn largest<T: Number>(mut a: [T; K], b: [T; K]) -> [T; K] {
    for item in b {
        a = insert(a, item);
    }
    a
}

#[test]
fn an_array_monoid_finds_the_top_k() {
    #[kernel]
    fn top<T: Number>(x: In<T, (R, C)>, y: Out<T, (R, Fixed<K>)>) {
        for r in grid(R) {
            let top = reduce(largest, C, |c| insert([T::MIN; K], x[(r, c)]));
            for j in grid(K) {
                y[(r, j)] = top[j];
            }
        }
    }
    everywhere(|gpu| {
        let (mut x, mut y) = (integers(9 * 41), Tensor::zeros(gpu, &[9, K])?);
        top::launch(gpu, &Tensor::from_slice(gpu, &x, &[9, 41])?, &mut y)?;
        x.chunks_mut(41).for_each(|row| row.sort_by_key(|&x| -x));
        assert_eq!(y.to_vec()?, x.chunks(41).flat_map(|row| &row[..K]).copied().collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_generic_helper_works_at_each_type_it_admits() {
    #[device]
    fn fold<T: Number>(x: T) -> T {
        let mut total = 0;
        for j in 1..3 {
            total += (-x).abs() * j as T / 4;
        }
        total.min(T::MAX)
    }

    #[kernel]
    fn three(x: In<i32, N>, signed: Out<i32, N>, unsigned: Out<u8, N>, float: Out<f32, N>) {
        for n in grid(N) {
            (signed[n], unsigned[n], float[n]) = (fold(x[n]), fold(x[n] as u8), fold::<f32>(x[n] as f32));
        }
    }
    everywhere(|gpu| {
        let (mut signed, mut unsigned, mut float) =
            (Tensor::zeros(gpu, &[2])?, Tensor::zeros(gpu, &[2])?, Tensor::zeros(gpu, &[2])?);
        three::launch(gpu, &vector(gpu, &[-7, 1]), &mut signed, &mut unsigned, &mut float)?;
        assert_eq!(
            (signed.to_vec()?, unsigned.to_vec()?, float.to_vec()?),
            (vec![4, 0], vec![4, 126], vec![5.25, 0.75])
        );
        Ok(())
    });
}

#[test]
fn a_constant_is_an_extent() {
    #[device]
    const TAPS: u32 = 4;

    #[kernel]
    fn windows(x: In<i32, N>, long: Out<i32, M>, short: Out<i32, M>) {
        for m in grid(M) {
            long[m] = reduce(sum, TAPS, |j| x[m + j]);
            short[m] = reduce(sum, { K }, |j| x[m + j]);
        }
    }
    everywhere(|gpu| {
        let (mut long, mut short) = (Tensor::zeros(gpu, &[2])?, Tensor::zeros(gpu, &[2])?);
        windows::launch(gpu, &vector(gpu, &[1, 2, 4, 8, 16]), &mut long, &mut short)?;
        assert_eq!((long.to_vec()?, short.to_vec()?), (vec![15, 30], vec![7, 14]));
        Ok(())
    });
}
