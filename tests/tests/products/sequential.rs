//! Products that are written as sequential loops.

use cosize::kernel;

use super::*;

#[test]
fn a_sequential_sum_is_tiled_and_keeps_its_order() {
    #[kernel]
    fn looped(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            let mut total = 0.0;
            for k in 0..K {
                total += a[(m, k)] as f32 * b[(n, k)] as f32;
            }
            c[(m, n)] = total;
        }
    }
    on_devices(|gpu| {
        // Each product is exact, and most sums are not.
        let [m, n, k] = [19, 37, 45];
        let [a, b] = [m, n].map(|rows| {
            let scaled = |(at, own): (usize, f64)| own * f64::from(1 << (at * 7 % 13));
            Vec::from_iter(sixteenths(rows as u64, rows * k).into_iter().enumerate().map(scaled))
        });
        let (left, right, mut c) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]), marked(gpu, &[m, n]));
        let mut launch = |gpu: &Gpu| looped::launch(gpu, &left, &right, &mut c);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        let terms =
            |at: usize| row(&a, k, at / n).iter().zip(row(&b, k, at % n)).map(|(a, b)| (a * b) as f32);
        assert!((0..m * n).any(|at| terms(at).sum::<f32>() != terms(at).rev().sum::<f32>()));
        assert_near(&c, 0.0, |at| terms(at).sum::<f32>().into());
        Ok(())
    });
}

/// `c` has what each loop starts from.
#[kernel]
fn fused(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: InOut<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        let mut total = c[(m, n)];
        for k in 0..K {
            total = a[(m, k)].mul_add(b[(n, k)], total);
        }
        c[(m, n)] = total;
    }
}

#[test]
fn a_total_starts_from_a_tensor_and_rounds_once_in_each_step() {
    on_devices(|gpu| {
        let mut rng = fastrand::Rng::with_seed(0);
        for [m, n, k] in [[19, 37, 45], [33, 9, 32]] {
            let [a, b, start] = [m * k, n * k, m * n]
                .map(|count| Vec::from_iter((0..count).map(|_| f64::from(rng.f32() - 0.5))));
            let (left, right) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]));
            let mut c = upload(gpu, &start, &[m, n]);
            assert_tiled(gpu, |gpu| fused::launch(gpu, &left, &right, &mut c));
            fused::launch(gpu, &left, &right, &mut c)?;
            assert_near(&c, 0.0, |at| {
                let terms = row(&a, k, at / n).iter().zip(row(&b, k, at % n));
                terms.fold(start[at] as f32, |total, (&a, &b)| (a as f32).mul_add(b as f32, total)).into()
            });
        }
        Ok(())
    });
}

#[test]
fn the_steps_past_a_ragged_depth_leave_even_a_negative_zero() {
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 21];
        let (a, b) = (upload(gpu, &vec![0.0; m * k], &[m, k]), upload(gpu, &vec![-1.0; n * k], &[n, k]));
        let mut c = upload(gpu, &vec![-0.0; m * n], &[m, n]);
        fused::launch(gpu, &a, &b, &mut c)?;
        assert!(c.to_vec()?.iter().all(|own| own.to_bits() == (-0.0_f32).to_bits()));
        Ok(())
    });
}

#[test]
fn a_state_of_several_values_finds_the_first_of_the_least_sums() {
    #[kernel]
    fn shortest(a: In<f32, (M, K)>, b: In<f32, (N, K)>, length: Out<f32, (M, N)>, via: Out<u32, (M, N)>) {
        for (m, n) in grid(M, N) {
            let (mut best, mut at) = (f32::INFINITY, 0);
            for k in 0..K {
                let own = a[(m, k)] + b[(n, k)];
                if own < best {
                    (best, at) = (own, k);
                }
            }
            (length[(m, n)], via[(m, n)]) = (best, at);
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 45];
        // All are positive, so that a step past the edge would win.
        let [a, b] =
            [m, n].map(|rows| Vec::from_iter(sixteenths(rows as u64, rows * k).iter().map(|own| own + 2.0)));
        let (left, right) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]));
        let (mut length, mut via) = (marked(gpu, &[m, n]), marked(gpu, &[m, n]));
        let mut launch = |gpu: &Gpu| shortest::launch(gpu, &left, &right, &mut length, &mut via);
        assert_tiled(gpu, &mut launch);
        launch(gpu)?;
        let least = |at: usize| {
            let sums = row(&a, k, at / n).iter().zip(row(&b, k, at % n)).map(|(a, b)| a + b);
            sums.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
        };
        assert_near(&length, 0.0, |at| least(at).1);
        assert_near(&via, 0.0, |at| least(at).0 as f64);
        Ok(())
    });
}

#[test]
fn convolutions_with_constant_and_with_run_time_taps() {
    macro_rules! convolution {
        ($name:ident, $side:expr) => {
            #[kernel]
            fn $name(
                x: In<f32, (C, H, W)>,
                f: In<f32, (O, C, T, T)>,
                bias: In<f32, O>,
                y: Out<f32, (O, H, W)>,
            ) {
                for (o, h, w) in grid(O, H, W) {
                    let mut total = bias[o];
                    for c in 0..C {
                        for i in 0..$side {
                            for j in 0..$side {
                                let (a, b) = (h + i - 1, w + j - 1);
                                if a < H && b < W {
                                    total += x[(c, a, b)] * f[(o, c, i, j)];
                                }
                            }
                        }
                    }
                    y[(o, h, w)] = total;
                }
            }
        };
    }
    convolution!(constant, 3);
    convolution!(run_time, T);
    on_devices(|gpu| {
        let [channels, height, width, filters] = [5, 5, 7, 9];
        let (x, bias) = (sixteenths(0, channels * height * width), sixteenths(1, filters));
        let mut f = sixteenths(2, filters * channels * 9);
        // A tap that falls outside the image adds nothing.
        f[0] = f64::INFINITY;
        let (image, biases) = (upload(gpu, &x, &[channels, height, width]), upload(gpu, &bias, &[filters]));
        let taps = upload(gpu, &f, &[filters, channels, 3, 3]);
        for convolve in [constant::launch, run_time::launch] {
            let mut y = marked(gpu, &[filters, height, width]);
            assert_tiled(gpu, |gpu| convolve(gpu, &image, &taps, &biases, &mut y));
            convolve(gpu, &image, &taps, &biases, &mut y)?;
            assert_near(&y, 0.0, |at| {
                let (o, h, w) = (at / width / height, at / width % height, at % width);
                let terms = (0..channels * 9).filter_map(|tap| {
                    let a = (h + tap / 3 % 3).checked_sub(1).filter(|&a| a < height)?;
                    let b = (w + tap % 3).checked_sub(1).filter(|&b| b < width)?;
                    Some(x[(tap / 9 * height + a) * width + b] * f[o * channels * 9 + tap])
                });
                bias[o] + terms.sum::<f64>()
            });
        }
        Ok(())
    });
}

#[test]
fn a_loop_past_its_budget_is_an_error_with_or_without_tiles() {
    #[kernel]
    #[budget(40)]
    fn short(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            let mut total = 0.0;
            for k in 0..K {
                total += a[(m, k)] * b[(n, k)];
            }
            c[(m, n)] = total;
        }
    }
    on_devices(|gpu| {
        for k in [40, 41] {
            let (a, mut c) = (marked(gpu, &[32, k]), marked(gpu, &[32, 32]));
            short::launch(gpu, &a, &a, &mut c)?;
            assert_eq!(matches!(c.check(), Err(cosize::Error::TooManyTurns { .. })), k > 40);
        }
        Ok(())
    });
}

#[test]
fn steps_may_be_skipped_and_a_second_loop_may_be_empty() {
    #[kernel]
    fn adapted(a: In<f32, (M, K)>, b: In<f32, (N, K)>, extra: In<f32, (N, R)>, c: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            let mut total = 0.0;
            for k in 0..K {
                if a[(m, k)] <= 0.0 {
                    continue;
                }
                total += a[(m, k)] * b[(n, k)];
            }
            for r in 0..R {
                total += extra[(n, r)];
            }
            c[(m, n)] = total;
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 21];
        let (a, b, extra) = (sixteenths(0, m * k), sixteenths(1, n * k), sixteenths(2, n * 3));
        let (left, right) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]));
        let positive = Vec::from_iter(a.iter().map(|own| own.max(0.0)));
        for rank in [0, 3] {
            let (added, mut c) = (upload(gpu, &extra, &[n, rank]), marked(gpu, &[m, n]));
            assert_tiled(gpu, |gpu| adapted::launch(gpu, &left, &right, &added, &mut c));
            adapted::launch(gpu, &left, &right, &added, &mut c)?;
            assert_near(&c, 0.0, |at| {
                dot(row(&positive, k, at / n), row(&b, k, at % n))
                    + row(&extra, rank, at % n).iter().sum::<f64>()
            });
        }
        Ok(())
    });
}
