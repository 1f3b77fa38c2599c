//! Loops whose extents are computed from others.

use cosize::{Tensor, kernel};
use cosize_tests::tabulate;

use super::*;

#[test]
fn a_grid_takes_a_part_of_an_axis() {
    #[kernel]
    fn reverse(x: InOut<i32, (R, D)>) {
        let half = D / 2;
        for (r, d) in grid(R, half) {
            let (low, high) = (x[(r, d)], x[(r, D - 1 - d)]);
            x[(r, d)] = high;
            x[(r, D - 1 - d)] = low;
        }
    }
    #[kernel]
    fn by_fours(x: In<i32, N>, y: Out<i32, M>) {
        for n in grid(N.div_ceil(4)) {
            y[n] = reduce(sum, 4, |j| if 4 * n + j < N { x[4 * n + j] } else { 0 });
        }
    }
    with_simulator(|gpu| {
        for (rows, width) in [(3, 7), (5, 130), (2, 1)] {
            let data = integers(rows * width);
            let mut x = Tensor::from_slice(gpu, &data, &[rows, width])?;
            reverse::launch(gpu, &mut x)?;
            assert_eq!(
                x.to_vec()?,
                Vec::from_iter(data.chunks(width).flat_map(|row| row.iter().rev().copied()))
            );
            let mut y = Tensor::zeros(gpu, &[data.len().div_ceil(4)])?;
            by_fours::launch(gpu, &vector(gpu, &data), &mut y)?;
            assert_eq!(y.to_vec()?, Vec::from_iter(data.chunks(4).map(|four| four.iter().sum::<i32>())));
        }
        Ok(())
    });
}

#[test]
fn reductions_and_scans_take_computed_extents() {
    #[kernel]
    fn tail(x: InOut<i32, N>, suffixes: Out<i32, N>, y: In<i32, N>) {
        let top = reduce(max, N - 1, |n| x[n + 1]);
        for n in grid(N - 1) {
            x[n + 1] -= top;
        }
        for (m, total) in scan(sum, N / 2, |m| y[2 * m]).rev() {
            suffixes[m] = total;
        }
    }
    with_simulator(|gpu| {
        for count in [1, 2, 301] {
            let data = integers(count);
            let (mut x, mut suffixes) = (vector(gpu, &data), Tensor::zeros(gpu, &[count])?);
            tail::launch(gpu, &mut x, &mut suffixes, &vector(gpu, &data))?;
            let lowered = data[1..].iter().map(|item| item - data[1..].iter().max().unwrap());
            assert_eq!(x.to_vec()?, Vec::from_iter([data[0]].into_iter().chain(lowered)));
            let suffix = |m| (m..count / 2).map(|m| data[2 * m]).sum::<i32>();
            assert_eq!(suffixes.to_vec()?, Vec::from_iter((0..count).map(suffix)));
        }
        Ok(())
    });
}

#[test]
fn an_extent_is_judged_by_its_true_value() {
    /// The steps of a loop over this extent.
    macro_rules! steps {
        (|$a:ident, $b:ident| $extent:expr) => {{
            #[kernel]
            fn count(_a: Extent<$a>, _b: Extent<$b>, y: Out<u32, ()>) {
                y[()] = reduce(sum, $extent, |_| 1);
            }
            |gpu: &Gpu, a, b| {
                let mut y = tabulate(gpu, &[], |_| 99);
                count::launch(gpu, a, b, &mut y).and_then(|()| Ok(y.to_vec()?[0]))
            }
        }};
    }
    with_simulator(|gpu| {
        let valid = steps!(|H, K| H - K + 1);
        assert_eq!([valid(gpu, 9, 3)?, valid(gpu, 2, 3)?], [7, 0]);
        refused(valid(gpu, 1, 3), &["H = 1, K = 3", "reaches -1"]);
        let strided = steps!(|H, K| (H - 3) / K + 1);
        assert_eq!(strided(gpu, 10, 2)?, 4);
        refused(strided(gpu, 1, 2), &["reaches -2"]);
        refused(strided(gpu, 9, 0), &["K = 0", "divides by zero"]);
        refused(steps!(|H, K| H * K)(gpu, 1 << 16, 1 << 16), &["reaches 4294967296"]);
        let clipped = steps!(|H, K| H.saturating_sub(K).min(5));
        assert_eq!([clipped(gpu, 1, 3)?, clipped(gpu, 7, 3)?, clipped(gpu, 70, 3)?], [0, 4, 5]);
        Ok(())
    });
}
