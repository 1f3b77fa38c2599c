//! Products that are not written as one `reduce` over one axis.

use cosize::__private::{placeholder, plans};
use cosize::{Segments, kernel};
use cosize_tests::{refused, vector};

use super::*;

#[test]
fn a_sum_of_tuples_has_its_norms_taken_first() {
    #[kernel]
    fn cosine(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            let (both, left, right) = reduce(sum, K, |k| {
                let (a, b) = (a[(m, k)] as f32, b[(n, k)] as f32);
                (a * b, a * a, b * b)
            });
            c[(m, n)] = both / (left * right).sqrt();
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 24];
        let (a, b) = (sixteenths(0, m * k), sixteenths(1, n * k));
        let (left, right, mut c) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]), marked(gpu, &[m, n]));
        let mut launch = |gpu: &Gpu| cosine::launch(gpu, &left, &right, &mut c);
        assert!(assert_tiled(gpu, &mut launch).contains("reduce before a product"));
        launch(gpu)?;
        assert_near(&c, 1e-6, |at| {
            let (a, b) = (row(&a, k, at / n), row(&b, k, at % n));
            dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
        });
        Ok(())
    });
}

#[test]
fn rows_that_look_up_their_expert_or_are_merged_afterwards() {
    #[kernel]
    fn looked_up(x: In<f16, (T, K)>, w: In<f16, (E, N, K)>, runs: Segments<E, T>, y: Out<f32, (T, N)>) {
        for (t, n) in grid(T, N) {
            y[(t, n)] = 1.0 + reduce(sum, K, |k| x[(t, k)] as f32 * w[(runs.of(t), n, k)] as f32);
        }
    }
    #[kernel]
    fn merged(
        x: In<f16, (T, K)>,
        w: In<f16, (E, N, K)>,
        runs: Segments<E, T>,
        token: In<Index<V>, T>,
        y: InOut<f32, (V, N)>,
    ) {
        for (e, n) in grid(E, N) {
            for t in runs[e] {
                y[(token[t], n)].merge(sum, reduce(sum, K, |k| x[(t, k)] as f32 * w[(e, n, k)] as f32));
            }
        }
    }
    on_devices(|gpu| {
        // The last five rows have no expert.
        let (offsets, [t, n, k]) = ([0, 1, 1, 70], [75, 33, 16]);
        let (x, w, runs) =
            (sixteenths(0, t * k), sixteenths(1, 3 * n * k), Segments::new(gpu, &offsets)?.padded_to(t)?);
        let product =
            |token: usize, column: usize| match offsets[1..].partition_point(|&end| end as usize <= token) {
                3 => 0.0,
                expert => dot(row(&x, k, token), row(&w, k, expert * n + column)),
            };
        let (rows, weights, mut y) =
            (upload(gpu, &x, &[t, k]), upload(gpu, &w, &[3, n, k]), marked(gpu, &[t, n]));
        let mut launch = |gpu: &Gpu| looked_up::launch(gpu, &rows, &weights, &runs, &mut y);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        assert_near(&y, 0.0, |at| 1.0 + product(at / n, at % n));

        let (token, mut y) =
            (vector(gpu, &Vec::from_iter((0..t as u32).map(|t| t % 7))), marked(gpu, &[7, n]));
        let mut launch = |gpu: &Gpu| merged::launch(gpu, &rows, &weights, &runs, &token, &mut y);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        assert_near(&y, 0.0, |at| 99.0 + (at / n..t).step_by(7).map(|t| product(t, at % n)).sum::<f64>());
        Ok(())
    });
}

#[test]
fn channels_that_come_last_keep_their_vectors_across_the_taps() {
    #[kernel]
    fn convolve(x: In<f16, (H, W, C)>, f: In<f16, (O, I, J, C)>, y: Out<f32, (H, W, O)>) {
        for (h, w, o) in grid(H, W, O) {
            y[(h, w, o)] = reduce(sum, (I, J, C), |(i, j, c)| {
                let (a, b) = (h + i - 1, w + j - 1);
                if a < H && b < W { x[(a, b, c)] as f32 * f[(o, i, j, c)] as f32 } else { 0.0 }
            });
        }
    }
    on_devices(|gpu| {
        let [height, width, channels, outputs] = [5, 7, 48, 9];
        let (x, f) = (sixteenths(0, height * width * channels), sixteenths(1, outputs * 6 * channels));
        let (image, filters) =
            (upload(gpu, &x, &[height, width, channels]), upload(gpu, &f, &[outputs, 3, 2, channels]));
        let mut y = marked(gpu, &[height, width, outputs]);
        let mut launch = |gpu: &Gpu| convolve::launch(gpu, &image, &filters, &mut y);
        let account = assert_tiled(gpu, &mut launch);
        assert!(account.contains("bytes)"), "{account}");
        launch(gpu)?;
        assert_near(&y, 0.0, |at| {
            let tap = |tap: usize| {
                let [a, b] = [at / outputs / width + tap / 2, at / outputs % width + tap % 2]
                    .map(|own| own.wrapping_sub(1));
                (a < height && b < width)
                    .then(|| dot(row(&x, channels, a * width + b), row(&f, channels, at % outputs * 6 + tap)))
            };
            (0..6).filter_map(tap).sum()
        });
        Ok(())
    });
}

#[test]
fn narrow_channels_that_come_first_are_moved_last_and_back() -> Result<()> {
    #[kernel]
    fn convolve(x: In<f16, (C, H, W)>, f: In<f16, (O, C, I, J)>, y: Out<f16, (O, H, W)>) {
        for (o, h, w) in grid(O, H, W) {
            y[(o, h, w)] = reduce(sum, (C, I, J), |(c, i, j)| {
                let (a, b) = (h + i - 1, w + j - 1);
                if a < H && b < W { x[(c, a, b)] as f32 * f[(o, c, i, j)] as f32 } else { 0.0 }
            }) as f16;
        }
    }
    let (gpu, [height, width, channels, outputs]) = (&adapter(), [61, 67, 48, 59]);
    let (x, f) = (sixteenths(0, channels * height * width), sixteenths(1, outputs * channels * 6));
    let (image, filters) =
        (upload(gpu, &x, &[channels, height, width]), upload(gpu, &f, &[outputs, channels, 3, 2]));
    let mut y = marked(gpu, &[outputs, height, width]);
    let account = assert_tiled(gpu, |gpu| convolve::launch(gpu, &image, &filters, &mut y));
    assert!(account.contains("4 dispatches") && account.contains(": copy back"), "{account}");
    convolve::launch(gpu, &image, &filters, &mut y)?;
    assert_near(&y, 0.0, |at| {
        let term = |k: usize| {
            let [a, b] = [at / width % height + k % 6 / 2, at % width + k % 2].map(|own| own.wrapping_sub(1));
            (a < height && b < width)
                .then(|| x[(k / 6 * height + a) * width + b] * f[at / width / height * channels * 6 + k])
        };
        (0..channels * 6).filter_map(term).sum()
    });
    Ok(())
}

#[test]
fn many_gathered_rows_pass_a_matrix_that_stays_in_registers() -> Result<()> {
    #[kernel]
    fn project(table: In<f16, (V, K)>, ids: In<Index<V>, M>, w: In<f16, (N, K)>, y: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            y[(m, n)] = reduce(sum, K, |k| table[(ids[m], k)] as f32 * w[(n, k)] as f32);
        }
    }
    let (gpu, [m, n, k]) = (&adapter(), [(1 << 18) + 77, 9, 24]);
    let (table, w) = (sixteenths(0, 11 * k), sixteenths(1, n * k));
    let (operands, mut y) =
        ((upload(gpu, &table, &[11, k]), upload(gpu, &w, &[n, k])), marked::<f32>(gpu, &[m, n]));
    let mut ids = Vec::from_iter((0..m as u32).map(|m| m / 3 % 11));
    project::launch(gpu, &operands.0, &vector(gpu, &ids), &operands.1, &mut y)?;
    let products = Vec::from_iter((0..11 * n).map(|at| dot(row(&table, k, at / n), row(&w, k, at % n))));
    assert_near(&y, 0.0, |at| products[ids[at / n] as usize * n + at % n]);
    ids[m / 2] = 11;
    project::launch(gpu, &operands.0, &vector(gpu, &ids), &operands.1, &mut y)?;
    refused(y.to_vec(), &["ids", "11"]);

    let plans = plans(&Gpu::simulate(32)?, |gpu| {
        let ids = placeholder::<u32>(gpu, &[m])?;
        project::launch(
            gpu,
            &placeholder(gpu, &[11, k])?,
            &ids,
            &placeholder(gpu, &[n, k])?,
            &mut placeholder(gpu, &[m, n])?,
        )
    })?;
    assert_eq!(plans[0].dispatches[0].workgroups[0] as usize, m.div_ceil(5 * 128), "each walks five tiles");
    Ok(())
}

#[test]
fn a_step_may_name_its_block_and_its_place_in_that() {
    #[kernel]
    fn scaled(
        x: In<f16, (M, K)>,
        w: In<i8, (N, B, Fixed<32>)>,
        scales: In<f16, (N, B)>,
        y: Out<f32, (M, N)>,
    ) {
        for (m, n) in grid(M, N) {
            let weight = |k| w[(n, k / 32, k % 32)] as f16 * scales[(n, k / 32)];
            y[(m, n)] = reduce(sum, K, |k| x[(m, k)] as f32 * weight(k) as f32);
        }
    }
    on_devices(|gpu| {
        let [n, blocks] = [35, 3];
        let (w, scales) = (
            Vec::from_iter(sixteenths(1, n * blocks * 32).iter().map(|own| own * 16.0)),
            sixteenths(2, n * blocks),
        );
        let weights = (upload(gpu, &w, &[n, blocks, 32]), upload(gpu, &scales, &[n, blocks]));
        // The last depth runs off the blocks.
        for [m, k] in [[1, 88], [9, 88], [9, 104]] {
            let (x, mut y) = (sixteenths(0, m * k), marked(gpu, &[m, n]));
            scaled::launch(gpu, &upload(gpu, &x, &[m, k]), &weights.0, &weights.1, &mut y)?;
            if k > blocks * 32 {
                refused(y.to_vec(), &["index 3", "`w`"]);
                continue;
            }
            let term = |at: usize, own: usize| {
                x[at / n * k + own] * w[at % n * blocks * 32 + own] * scales[at % n * blocks + own / 32]
            };
            assert_near(&y, 0.0, |at| (0..k).map(|own| term(at, own)).sum());
        }
        Ok(())
    });
}

#[test]
fn columns_that_follow_the_row_leave_the_rest_as_it_was() {
    #[kernel]
    fn lower(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: InOut<f32, (M, N)>) {
        for m in grid(M) {
            for n in 0..m + 1 {
                c[(m, n)] = reduce(sum, K, |k| a[(m, k)] as f32 * b[(n, k)] as f32);
            }
        }
    }
    #[kernel]
    fn upper(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: InOut<f32, (M, N)>) {
        for m in grid(M) {
            for n in m + 1..N {
                c[(m, n)] = reduce(sum, K, |k| a[(m, k)] as f32 * b[(n, k)] as f32);
            }
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [35, 41, 19];
        let (a, b) = (sixteenths(0, m * k), sixteenths(1, n * k));
        let (left, right) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]));
        for (multiply, is_lower) in [lower::launch, upper::launch].into_iter().zip([true, false]) {
            let mut c = marked(gpu, &[m, n]);
            assert_tiled(gpu, |gpu| multiply(gpu, &left, &right, &mut c));
            multiply(gpu, &left, &right, &mut c)?;
            assert_near(&c, 0.0, |at| match (at % n <= at / n) == is_lower {
                true => dot(row(&a, k, at / n), row(&b, k, at % n)),
                false => 99.0,
            });
        }
        // A class of sizes would round these rows to more than the columns.
        let [a, b] = [67, 68].map(|rows| marked(gpu, &[rows, k]));
        let mut c = marked(gpu, &[67, 68]);
        assert_tiled(gpu, |gpu| lower::launch(gpu, &a, &b, &mut c));
        // The last rows now run off the columns.
        let mut c = marked(gpu, &[n, m]);
        lower::launch(gpu, &right, &left, &mut c)?;
        assert!(matches!(c.check(), Err(cosize::Error::IndexOutOfRange { extent: 35, .. })));
        Ok(())
    });
}
