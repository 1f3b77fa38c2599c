//! Kernels of other kinds get the tiles of a matrix product.

use cosize::{Segments, kernel};
use cosize_tests::{refused, vector};

use super::*;

#[kernel]
fn plain(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| a[(m, k)] * b[(n, k)]);
    }
}

#[kernel]
fn min_plus(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(min, K, |k| a[(m, k)] + b[(n, k)]);
    }
}

#[kernel]
fn distances(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| (a[(m, k)] - b[(n, k)]).powi(2)).sqrt();
    }
}

#[test]
fn any_monoid_and_any_expression() {
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 21];
        let (a, b) = (sixteenths(0, m * k), sixteenths(1, n * k));
        let (left, right, mut c) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]), marked(gpu, &[m, n]));
        let pairs = |at: usize| row(&a, k, at / n).iter().zip(row(&b, k, at % n));
        min_plus::launch(gpu, &left, &right, &mut c)?;
        assert_near(&c, 0.0, |at| pairs(at).map(|(a, b)| a + b).fold(f64::MAX, f64::min));
        distances::launch(gpu, &left, &right, &mut c)?;
        assert_near(&c, 1e-6, |at| pairs(at).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt());
        Ok(())
    });
}

#[test]
fn a_nan_wins_a_least_sum_and_zeros_keep_their_order() {
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 21];
        let (mut a, mut b) = (vec![0.0; m * k], vec![0.0; n * k]);
        // Row 0 has a NaN. Row 1 and column 1 have a -0 at one step, and row 2 and column 2 opposite infinities.
        (a[3], a[k + 5], b[k + 5], a[2 * k + 20], b[2 * k + 20]) =
            (f64::NAN, -0.0, -0.0, f64::INFINITY, -f64::INFINITY);
        let mut c = marked::<f32>(gpu, &[m, n]);
        min_plus::launch(gpu, &upload(gpu, &a, &[m, k]), &upload(gpu, &b, &[n, k]), &mut c)?;
        for (at, own) in c.to_vec()?.into_iter().enumerate() {
            let wanted = match (at / n, at % n) {
                (0, _) | (2, 2) => f32::NAN,
                (_, 2) => f32::NEG_INFINITY,
                (1, 1) => -0.0,
                _ => 0.0,
            };
            assert!(own.to_bits() == wanted.to_bits() || (own.is_nan() && wanted.is_nan()), "{own} at {at}");
        }
        Ok(())
    });
}

#[test]
fn their_plans_have_the_tiles_of_a_product() -> Result<()> {
    let gpu = &Gpu::simulate(32)?;
    let schedules = [plain::launch, min_plus::launch, distances::launch].map(|launch| {
        let plans = cosize::__private::plans(gpu, |gpu| {
            let matrix = || cosize::__private::placeholder(gpu, &[4096, 4096]);
            launch(gpu, &matrix()?, &matrix()?, &mut matrix()?)
        });
        let shader = &plans.unwrap()[0].dispatches[0].shader;
        (shader.schedule.clone(), shader.shared_bytes())
    });
    assert!(schedules[0].0.starts_with("tile(n = 128, m = 64, k = 16)"), "{schedules:?}");
    assert!(schedules.iter().all(|own| *own == schedules[0]), "{schedules:?}");
    Ok(())
}

#[test]
fn a_gather_and_a_norm_before_two_products_of_one_operand() {
    #[kernel]
    fn gated(
        table: In<f16, (V, K)>,
        ids: In<Index<V>, M>,
        gate: In<f16, (N, K)>,
        up: In<i8, (N, K)>,
        y: InOut<f32, (M, N)>,
    ) {
        for m in grid(M) {
            let top = reduce(max, K, |k| table[(ids[m], k)]);
            for n in grid(N) {
                let x = |k| (table[(ids[m], k)] - top) as f32;
                let g = reduce(sum, K, |k| x(k) * gate[(n, k)] as f32);
                y[(m, n)] += g.max(0.0) * reduce(sum, K, |k| x(k) * up[(n, k)] as f32);
            }
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [18, 35, 40];
        let (table, gate) = (sixteenths(0, 7 * k), sixteenths(1, n * k));
        let up = Vec::from_iter(sixteenths(2, n * k).iter().map(|own| own * 16.0));
        let mut ids = Vec::from_iter((0..m as u32).map(|m| m * m % 7));
        let (rows, weights, mut y) = (
            upload(gpu, &table, &[7, k]),
            (upload(gpu, &gate, &[n, k]), upload(gpu, &up, &[n, k])),
            marked(gpu, &[m, n]),
        );
        gated::launch(gpu, &rows, &vector(gpu, &ids), &weights.0, &weights.1, &mut y)?;
        assert_near(&y, 1e-3, |at| {
            let x = row(&table, k, ids[at / n] as usize);
            let x = Vec::from_iter(x.iter().map(|own| own - x.iter().copied().fold(f64::MIN, f64::max)));
            99.0 + dot(&x, row(&gate, k, at % n)).max(0.0) * dot(&x, row(&up, k, at % n))
        });
        ids[11] = 7;
        let mut launch =
            |gpu: &Gpu| gated::launch(gpu, &rows, &vector(gpu, &ids), &weights.0, &weights.1, &mut y);
        assert!(assert_tiled(gpu, &mut launch).contains("reduce before a product"));
        refused(launch(gpu).and_then(|()| y.to_vec()), &["ids", "7"]);
        Ok(())
    });
}

#[test]
fn ragged_runs_as_rows_and_as_the_depth() {
    #[kernel]
    fn experts(x: In<f16, (T, K)>, w: In<f16, (E, N, K)>, tokens: Segments<E, T>, y: Out<f32, (T, N)>) {
        for (e, n) in grid(E, N) {
            for t in tokens[e] {
                y[(t, n)] = reduce(sum, K, |k| x[(t, k)] as f32 * w[(e, n, k)] as f32);
            }
        }
    }
    #[kernel]
    fn gradient(x: In<f16, (T, K)>, dy: In<f16, (T, N)>, tokens: Segments<E, T>, dw: Out<f32, (E, N, K)>) {
        for (e, n, k) in grid(E, N, K) {
            dw[(e, n, k)] = reduce(sum, tokens[e], |t| dy[(t, n)] as f32 * x[(t, k)] as f32);
        }
    }
    on_devices(|gpu| {
        let (offsets, [t, n, k]) = ([0, 1, 1, 70, 75], [75, 33, 16]);
        let (x, w, dy, runs) = (
            sixteenths(0, t * k),
            sixteenths(1, 4 * n * k),
            sixteenths(2, t * n),
            Segments::new(gpu, &offsets)?,
        );
        let (rows, weights, mut y) =
            (upload(gpu, &x, &[t, k]), upload(gpu, &w, &[4, n, k]), marked(gpu, &[t, n]));
        let mut launch = |gpu: &Gpu| experts::launch(gpu, &rows, &weights, &runs, &mut y);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        let expert = |token: usize| offsets[1..].partition_point(|&end| end as usize <= token);
        assert_near(&y, 0.0, |at| dot(row(&x, k, at / n), row(&w, k, expert(at / n) * n + at % n)));

        let (errors, mut dw) = (upload(gpu, &dy, &[t, n]), marked(gpu, &[4, n, k]));
        let mut launch = |gpu: &Gpu| gradient::launch(gpu, &rows, &errors, &runs, &mut dw);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        assert_near(&dw, 0.0, |at| {
            (0..t)
                .filter(|&t| expert(t) == at / k / n)
                .map(|t| dy[t * n + at / k % n] * x[t * k + at % k])
                .sum()
        });
        Ok(())
    });
}

#[test]
fn columns_that_are_reduced_in_their_turn() {
    #[kernel]
    fn best_match(a: In<f16, (M, K)>, b: In<f16, (N, K)>, best: Out<f32, M>) {
        for m in grid(M) {
            best[m] = reduce(max, N, |n| reduce(sum, K, |k| a[(m, k)] as f32 * b[(n, k)] as f32));
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [9, 530, 17];
        let (a, b) = (sixteenths(0, m * k), sixteenths(1, n * k));
        let (left, right, mut best) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]), marked(gpu, &[m]));
        let mut launch = |gpu: &Gpu| best_match::launch(gpu, &left, &right, &mut best);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        assert_near(&best, 0.0, |at| {
            b.chunks(k).map(|own| dot(row(&a, k, at), own)).fold(f64::MIN, f64::max)
        });
        Ok(())
    });
}

#[test]
fn blocks_of_quantised_weights_are_read_as_they_lie_in_a_file() -> Result<()> {
    #[cosize::device]
    #[repr(C)]
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    struct Q8 {
        scale: f16,
        quanta: [i8; 32],
    }
    #[kernel]
    fn matvec(w: In<Q8, (N, B)>, x: In<f32, (B, Fixed<32>)>, y: Out<f32, N>) {
        for n in grid(N) {
            y[n] = reduce(sum, B, |b| w[(n, b)].scale as f32 * (w[(n, b)].quanta as [f32; 32]).dot(x[b]));
        }
    }
    let (gpu, [rows, blocks]) = (&adapter(), [515, 24]);
    let (x, quanta) = (sixteenths(0, blocks * 32), sixteenths(1, rows * blocks * 32));
    let scale = |block: usize| (block % 3 + 1) as f64;
    let block = |at| Q8 {
        scale: f16::from_f64(scale(at)),
        quanta: std::array::from_fn(|j| (16.0 * quanta[32 * at + j]) as i8),
    };
    let (w, vector, mut y) =
        (tabulate(gpu, &[rows, blocks], block), upload(gpu, &x, &[blocks, 32]), marked(gpu, &[rows]));
    matvec::launch(gpu, &w, &vector, &mut y)?;
    assert_near(&y, 0.0, |n| {
        (0..blocks)
            .map(|b| 16.0 * scale(n * blocks + b) * dot(row(&quanta, 32, n * blocks + b), row(&x, 32, b)))
            .sum()
    });
    let account = matvec::explain(gpu, &w, &vector, &y)?;
    assert!(
        account.contains("tile(n = 16, b = 64)") && account.contains("vector width 16 (16 bytes)"),
        "{account}"
    );
    Ok(())
}
