//! A term that a condition leaves out adds nothing, whatever its factors hold.

use cosize::kernel;

use super::*;

#[kernel]
fn unrolled(x: In<f32, (C, H, W)>, f: In<f32, (O, C, Fixed<3>, Fixed<3>)>, y: Out<f32, (O, H, W)>) {
    for (o, h, w) in grid(O, H, W) {
        y[(o, h, w)] = reduce(sum, C, |c| {
            let mut s = 0.0;
            for i in 0..3 {
                for j in 0..3 {
                    let (a, b) = (h + i - 1, w + j - 1);
                    if a < H && b < W {
                        s += x[(c, a, b)] * f[(o, c, i, j)];
                    }
                }
            }
            s
        });
    }
}

#[kernel]
fn nested(x: In<f32, (C, H, W)>, f: In<f32, (O, C, I, J)>, y: Out<f32, (O, H, W)>) {
    for (o, h, w) in grid(O, H, W) {
        y[(o, h, w)] = reduce(sum, (C, I, J), |(c, i, j)| {
            let (a, b) = (h + i - 1, w + j - 1);
            if a < H && b < W { x[(c, a, b)] * f[(o, c, i, j)] } else { 0.0 }
        });
    }
}

#[test]
fn a_convolution_does_not_multiply_its_padding() {
    on_devices(|gpu| {
        let [outputs, channels, height, width] = [10, 3, 5, 7];
        let (x, mut f) = (sixteenths(0, channels * height * width), sixteenths(1, outputs * channels * 9));
        f[4 * channels * 9] = f64::INFINITY;
        let (image, filters) =
            (upload(gpu, &x, &[channels, height, width]), upload(gpu, &f, &[outputs, channels, 3, 3]));
        for launch in [unrolled::launch, nested::launch] {
            let mut y = marked(gpu, &[outputs, height, width]);
            assert_tiled(gpu, |gpu| launch(gpu, &image, &filters, &mut y));
            launch(gpu, &image, &filters, &mut y)?;
            assert_near(&y, 0.0, |at| {
                let term = |k: usize| {
                    let [a, b] =
                        [at / width % height + k % 9 / 3, at % width + k % 3].map(|own| own.wrapping_sub(1));
                    (a < height && b < width).then(|| {
                        x[(k / 9 * height + a) * width + b] * f[at / width / height * channels * 9 + k]
                    })
                };
                (0..channels * 9).filter_map(term).sum()
            });
        }
        Ok(())
    });
}

#[kernel]
fn by_range(a: In<f16, (M, K)>, b: In<f16, (K, N)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, 0..m + 1, |k| a[(m, k)] as f32 * b[(k, n)] as f32);
    }
}

#[kernel]
fn by_condition(a: In<f16, (M, K)>, b: In<f16, (K, N)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| if k <= m { a[(m, k)] as f32 * b[(k, n)] as f32 } else { 0.0 });
    }
}

#[kernel]
fn by_clipped_range(a: In<f16, (M, K)>, b: In<f16, (K, N)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, 0..(m + 1).min(K), |k| a[(m, k)] as f32 * b[(k, n)] as f32);
    }
}

#[test]
fn a_triangular_product_ignores_the_other_triangle_and_later_rows() {
    on_devices(|gpu| {
        let [m, n] = [45, 16];
        let (mut a, mut b) = (sixteenths(0, m * m), sixteenths(1, m * n));
        (a[2 * m + 9], b[20 * n + 3]) = (f64::NAN, f64::NAN);
        let (left, right) = (upload(gpu, &a, &[m, m]), upload(gpu, &b, &[m, n]));
        for launch in [by_range::launch, by_clipped_range::launch, by_condition::launch] {
            let mut c = marked(gpu, &[m, n]);
            assert_tiled(gpu, |gpu| launch(gpu, &left, &right, &mut c));
            launch(gpu, &left, &right, &mut c)?;
            assert_near(&c, 0.0, |at| (0..=at / n).map(|k| a[at / n * m + k] * b[k * n + at % n]).sum());
        }
        Ok(())
    });
}

#[test]
fn rows_may_end_at_a_count_on_the_device() {
    #[kernel]
    fn guarded(x: In<f16, (M, K)>, w: In<f16, (N, B)>, count: In<u32, ()>, y: InOut<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            if m < count[()] {
                y[(m, n)] = reduce(sum, K, |k| x[(m, k)] as f32 * w[(n, k / 8)] as f32);
            }
        }
    }
    #[kernel]
    fn ranged(x: In<f16, (M, K)>, w: In<f16, (N, B)>, count: In<u32, ()>, y: InOut<f32, (M, N)>) {
        for m in 0..count[()] {
            for n in grid(N) {
                y[(m, n)] = reduce(sum, K, |k| x[(m, k)] as f32 * w[(n, k / 8)] as f32);
            }
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [21, 133, 24];
        let (x, w, count) =
            (sixteenths(0, m * k), sixteenths(1, n * 3), Tensor::from_slice(gpu, &[13], &[])?);
        let (left, right) = (upload(gpu, &x, &[m, k]), upload(gpu, &w, &[n, 3]));
        for launch in [guarded::launch, ranged::launch] {
            let mut y = marked(gpu, &[m, n]);
            let account = assert_tiled(gpu, |gpu| launch(gpu, &left, &right, &count, &mut y));
            assert!(
                !account.contains("for (var n_tile"),
                "the columns are shared among workgroups: {account}"
            );
            launch(gpu, &left, &right, &count, &mut y)?;
            let total = |at: usize| (0..k).map(|own| x[at / n * k + own] * w[at % n * 3 + own / 8]).sum();
            assert_near(&y, 0.0, |at| if at / n < 13 { total(at) } else { 99.0 });
        }
        Ok(())
    });
}

#[test]
fn a_product_of_bools_may_short_circuit() {
    #[kernel]
    fn paths(a: In<bool, (M, K)>, b: In<bool, (K, N)>, c: Out<bool, (M, N)>) {
        for (m, n) in grid(M, N) {
            c[(m, n)] = reduce(or, K, |k| a[(m, k)] && b[(k, n)]);
        }
    }
    on_devices(|gpu| {
        let [m, n, k] = [19, 37, 21];
        let [a, b] = [m * k, k * n]
            .map(|count| Vec::from_iter(sixteenths(count as u64, count).iter().map(|own| *own > 0.6)));
        let (left, right) = (Tensor::from_slice(gpu, &a, &[m, k])?, Tensor::from_slice(gpu, &b, &[k, n])?);
        let mut c = Tensor::zeros(gpu, &[m, n])?;
        assert_tiled(gpu, |gpu| paths::launch(gpu, &left, &right, &mut c));
        paths::launch(gpu, &left, &right, &mut c)?;
        let expected = (0..m * n).map(|at| (0..k).any(|own| a[at / n * k + own] && b[own * n + at % n]));
        assert_eq!(c.to_vec()?, Vec::from_iter(expected));
        Ok(())
    });
}
