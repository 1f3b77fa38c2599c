//! A bad index is reported wherever a tile reads it, however many turns the depth takes.

use cosize::{Segments, kernel};
use cosize_tests::{refused, vector};

use super::*;

#[kernel]
fn rows(a: In<f16, (T, K)>, b: In<f16, (T, K)>, ids: In<Index<T>, N>, c: Out<f32, (N, T)>) {
    for (n, t) in grid(N, T) {
        c[(n, t)] = reduce(sum, K, |k| a[(ids[n], k)] as f32 * b[(t, k)] as f32);
    }
}

#[kernel]
fn columns(a: In<f16, (T, K)>, b: In<f16, (T, K)>, ids: In<u32, N>, c: Out<f32, (T, N)>) {
    for (t, n) in grid(T, N) {
        c[(t, n)] = reduce(min, K, |k| a[(t, k)] as f32 + b[(ids[n], k)] as f32);
    }
}

#[kernel]
fn ragged(
    a: In<f16, (T, K)>,
    b: In<f16, (T, K)>,
    ids: In<Index<T>, N>,
    runs: Segments<E, N>,
    c: Out<f32, (N, T)>,
) {
    for (e, t) in grid(E, T) {
        for n in runs[e] {
            c[(n, t)] = reduce(sum, K, |k| a[(ids[n], k)] as f32 * b[(t, k)] as f32);
        }
    }
}

#[kernel]
fn depth(a: In<f16, (T, K)>, b: In<f16, (T, K)>, ids: In<Index<T>, N>, c: Out<f32, (K, K)>) {
    for (i, j) in grid(K, K) {
        c[(i, j)] = reduce(sum, N, |n| a[(ids[n], i)] as f32 * b[(n % T, j)] as f32);
    }
}

#[test]
fn a_gather_of_rows_columns_or_steps_reports_each_position() {
    on_devices(|gpu| {
        let [t, n, k] = [33, 37, 70];
        let (a, runs) = (&upload(gpu, &sixteenths(0, t * k), &[t, k]), &Segments::new(gpu, &[0, 9, n as _])?);
        let launch = |gpu: &Gpu, which, ids: &Tensor<u32>, c: &mut Tensor<f32>| match which {
            0 => rows::launch(gpu, a, a, ids, c),
            1 => columns::launch(gpu, a, a, ids, c),
            2 => ragged::launch(gpu, a, a, ids, runs, c),
            _ => depth::launch(gpu, a, a, ids, c),
        };
        for (which, shape) in [[n, t], [t, n], [n, t], [k, k]].into_iter().enumerate() {
            let (good, mut c) = (Vec::from_iter((0..n).map(|n| (n * n % t) as u32)), marked(gpu, &shape));
            assert_tiled(gpu, |gpu| launch(gpu, which, &vector(gpu, &good), &mut c));
            launch(gpu, which, &vector(gpu, &good), &mut c)?;
            c.to_vec()?;
            for at in [0, 20, n - 1] {
                let (mut ids, mut c) = (good.clone(), marked(gpu, &shape));
                ids[at] = 99;
                refused(
                    launch(gpu, which, &vector(gpu, &ids), &mut c).and_then(|()| c.to_vec()),
                    &["99", "33"],
                );
            }
        }
        Ok(())
    });
}
