//! Stores through affine subscripts.

use cosize::{Distinct, Error, Indices, OutOfRange, Segments, Tensor, kernel};
use cosize_tests::tabulate;

use super::*;

/// What an element holds if nothing has been stored to it.
const UNTOUCHED: i32 = -1000;

fn untouched(gpu: &Gpu, shape: &[usize]) -> Tensor<i32> {
    tabulate(gpu, shape, |_| UNTOUCHED)
}

/// `size` elements, with each value at its position.
fn placed(size: usize, values: impl IntoIterator<Item = (usize, i32)>) -> Vec<i32> {
    let mut all = vec![UNTOUCHED; size];
    values.into_iter().for_each(|(at, value)| all[at] = value);
    all
}

#[test]
fn rows_are_appended_at_an_offset() {
    #[kernel]
    fn by_scalar(k: In<i32, (T, D)>, pos: u32, cache: Out<i32, (S, D)>) {
        for (t, d) in grid(T, D) {
            cache[(pos + t, d)] = k[(t, d)];
        }
    }
    #[kernel]
    fn by_tensor(k: In<i32, (T, D)>, pos: In<i32, ()>, cache: Out<i32, (S, D)>) {
        for (t, d) in grid(T, D) {
            if t % 2 == 0 {
                cache[(pos[()] as u32 + t, d)] = k[(t, d)];
            } else {
                cache[(t + pos[()] as u32, d)] = k[(t, d)];
            }
        }
    }
    #[kernel]
    fn and_advance(k: In<i32, (T, D)>, pos: InOut<u32, ()>, cache: Out<i32, (S, D)>) {
        let start = pos[()];
        pos[()] += T;
        for (t, d) in grid(T, D) {
            cache[(start + t, d)] = k[(t, d)];
        }
    }
    with_simulator(|gpu| {
        for (rows, width, pos) in [(5, 7, 3), (1, 64, 40), (37, 12, 0), (0, 4, 2)] {
            let data = integers(rows * width);
            let k = Tensor::from_slice(gpu, &data, &[rows, width])?;
            let mut caches = [(); 3].map(|()| untouched(gpu, &[41, width]));
            let mut counter = Tensor::from_slice(gpu, &[pos as u32], &[])?;
            by_scalar::launch(gpu, &k, pos as u32, &mut caches[0])?;
            by_tensor::launch(gpu, &k, &Tensor::from_slice(gpu, &[pos as i32], &[])?, &mut caches[1])?;
            and_advance::launch(gpu, &k, &mut counter, &mut caches[2])?;
            for cache in caches {
                assert_eq!(cache.to_vec()?, placed(41 * width, (pos * width..).zip(data.iter().copied())));
            }
            assert_eq!(counter.to_vec()?, [(pos + rows) as u32]);
        }
        let (k, cache) = (untouched(gpu, &[300, 64]), untouched(gpu, &[400, 64]));
        assert_eq!(by_scalar::explain(gpu, &k, 9, &cache)?.matches("@compute").count(), 1);
        Ok(())
    });
}

#[test]
fn data_may_place_what_other_subscripts_tell_apart() {
    #[kernel]
    fn append(k: In<i32, (B, T)>, pos: In<u32, B>, cache: Out<i32, (B, S)>) {
        for (b, t) in grid(B, T) {
            cache[(b, pos[b] + t)] = k[(b, t)];
        }
    }
    #[kernel]
    fn bump(class: In<Index<C>, N>, y: InOut<i32, (N, C)>, after: Out<i32, N>) {
        for n in grid(N) {
            y[(n, class[n] + 1)] += 5;
            after[n] = y[(n, 1 + class[n])];
        }
    }
    with_simulator(|gpu| {
        let (data, pos) = (integers(15), [4, 0, 2]);
        let mut cache = untouched(gpu, &[3, 9]);
        append::launch(gpu, &Tensor::from_slice(gpu, &data, &[3, 5])?, &vector(gpu, &pos), &mut cache)?;
        assert_eq!(
            cache.to_vec()?,
            placed(27, (0..15).map(|i| (i / 5 * 9 + pos[i / 5] as usize + i % 5, data[i])))
        );

        let (mut y, mut after) = (tabulate(gpu, &[3, 3], |i| i as i32), untouched(gpu, &[3]));
        let class = vector(gpu, &[1, 7, 0]);
        bump::launch(gpu, Indices::from(&class).out_of_range(OutOfRange::Skip), &mut y, &mut after)?;
        assert_eq!((y.to_vec()?, after.to_vec()?), (vec![0, 1, 7, 3, 4, 5, 6, 12, 8], vec![7, 0, 12]));
        Ok(())
    });
}

#[test]
fn stores_interleave() {
    #[kernel]
    fn pairs<T: Element>(a: In<T, N>, b: In<T, N>, y: Out<T, M>) {
        for n in grid(N) {
            y[2 * n] = a[n];
            y[2 * n + 1] = b[n];
        }
    }
    #[kernel]
    fn fours(x: In<i32, N>, unrolled: Out<i32, M>, looped: Out<i32, M>) {
        for n in grid(N) {
            for j in 0..4 {
                unrolled[4 * n + j] = x[n] + j as i32;
            }
            for j in grid(4) {
                looped[(n << 2) + j] = x[n] + j as i32;
            }
        }
    }
    fn check<T: Element + PartialEq>(gpu: &Gpu, count: usize, of: impl Fn(usize) -> T) -> Result<()> {
        let [a, b] = [0, 1].map(|side| tabulate(gpu, &[count], |n| of(2 * n + side)));
        let mut y = Tensor::zeros(gpu, &[2 * count])?;
        pairs::launch(gpu, &a, &b, &mut y)?;
        assert!(y.to_vec()? == Vec::from_iter((0..2 * count).map(of)));
        Ok(())
    }
    with_simulator(|gpu| {
        for count in [1, 37, 1030] {
            check(gpu, count, |i| i as f32)?;
            check(gpu, count, |i| i as u8)?;
            let (x, [mut unrolled, mut looped]) =
                (integers(count), [(); 2].map(|()| untouched(gpu, &[4 * count + 1])));
            fours::launch(gpu, &vector(gpu, &x), &mut unrolled, &mut looped)?;
            let expected = placed(4 * count + 1, (0..4 * count).map(|i| (i, x[i / 4] + i as i32 % 4)));
            assert_eq!([unrolled.to_vec()?, looped.to_vec()?], [expected.clone(), expected]);
        }
        Ok(())
    });
}

#[test]
fn an_image_is_pasted_mirrored_pitched_and_skewed() {
    /// Checks a store of `x[(r, c)]`, given the scalars `a` and `b`, into 40 rows of 50 or into one of 2,000.
    macro_rules! stores {
        ($shape:tt = $extents:expr, |$r:ident, $c:ident, $width:ident, $a:ident, $b:ident| $subscripts:expr, $at:expr) => {{
            #[kernel]
            fn put(x: In<i32, (R, $width)>, $a: u32, $b: i32, y: Out<i32, $shape>) {
                for ($r, $c) in grid(R, $width) {
                    y[$subscripts] = x[($r, $c)];
                }
            }
            with_simulator(|gpu| {
                for (rows, width) in [(13, 7), (3, 20), (1, 1)] {
                    let (data, mut y) = (integers(rows * width), untouched(gpu, &$extents));
                    put::launch(gpu, &Tensor::from_slice(gpu, &data, &[rows, width])?, 23, -2, &mut y)?;
                    let at: fn(usize, usize, usize) -> usize = $at;
                    let expected =
                        placed(2000, (0..rows * width).map(|i| (at(i / width, i % width, width), data[i])));
                    assert_eq!(y.to_vec()?, expected, "{}", stringify!($subscripts));
                }
                Ok(())
            });
        }};
    }
    stores!((H, W) = [40, 50], |r, c, C, a, b| (a + r, c as i32 - b), |r, c, _| (23 + r) * 50 + c + 2);
    stores!((H, W) = [40, 50], |r, c, C, a, b| (c as u32, r as u32), |r, c, _| c * 50 + r);
    stores!((H, W) = [40, 50], |r, c, C, a, b| (r + c, a + r - c), |r, c, _| (r + c) * 50 + 23 + r - c);
    stores!(N = [2000], |r, c, C, a, b| r * C + (C - 1 - c), |r, c, width| r * width + width - 1 - c);
    stores!(N = [2000], |r, c, C, a, b| r * a + c, |r, c, _| r * 23 + c);
    stores!(N = [2000], |r, c, C, a, b| (r * C + c) as i64 * b as i64 + 500, |r, c, width| 500
        - 2 * (r * width + c));
}

#[test]
fn halves_are_rotated_in_place() {
    #[kernel]
    fn rotate<T: Number>(q: InOut<T, (R, D)>, turn: In<T, (R, P)>) {
        for (r, p) in grid(R, P) {
            let (low, high) = (q[(r, p as u32)], q[(r, p + P)]);
            q[(r, p as u32)] = low * turn[(r, p)] - high;
            q[(r, p + P)] = high * turn[(r, p)] + low;
        }
    }
    with_simulator(|gpu| {
        for (rows, half) in [(3, 5), (33, 64), (1, 1)] {
            let (data, turns) = (integers(rows * 2 * half), integers(rows * half));
            let expected = (0..data.len()).map(|i| {
                let turned = data[i] * turns[i / (2 * half) * half + i % half];
                if i / half % 2 == 0 { turned - data[i + half] } else { turned + data[i - half] }
            });
            let mut q = Tensor::from_slice(gpu, &data, &[rows, 2 * half])?;
            rotate::launch(gpu, &mut q, &Tensor::from_slice(gpu, &turns, &[rows, half])?)?;
            assert_eq!(q.to_vec()?, Vec::from_iter(expected.clone()));
            let mut narrow = tabulate(gpu, &[rows, 2 * half], |i| data[i] as i16);
            rotate::launch(gpu, &mut narrow, &tabulate(gpu, &[rows, half], |i| turns[i] as i16))?;
            assert_eq!(narrow.to_vec()?, Vec::from_iter(expected.map(|value| value as i16)));
        }
        Ok(())
    });
}

#[test]
fn a_read_sees_a_store_however_it_is_spelt() {
    #[kernel]
    fn spellings(y: InOut<i32, M>, start: u32, before: Out<i32, N>, after: Out<i32, N>) {
        for n in grid(N) {
            let old = y[start + n + n + 1];
            if n % 3 > 0 {
                y[2 * n + 1 + start] = y[start + 2 * n] * 100;
            }
            y[1 + start + (n << 1)] += 1;
            (before[n], after[n]) = (old, y[(n + 1) * 2 + start - 4 / 4]);
        }
    }
    #[kernel]
    fn late_constant(y: Out<i32, 2>) {
        y[1] = 7;
        y[0] = y[(2.0 * 0.5) as u32] + 1;
    }
    with_simulator(|gpu| {
        let mut pair = untouched(gpu, &[2]);
        late_constant::launch(gpu, &mut pair)?;
        assert_eq!(pair.to_vec()?, [8, 7]);

        let data = integers(81);
        let (mut y, [mut before, mut after]) = (vector(gpu, &data), [(); 2].map(|()| untouched(gpu, &[39])));
        spellings::launch(gpu, &mut y, 3, &mut before, &mut after)?;
        let new = |n: usize| 1 + if n.is_multiple_of(3) { data[2 * n + 4] } else { data[2 * n + 3] * 100 };
        let mut expected = data.clone();
        (0..39).for_each(|n| expected[2 * n + 4] = new(n));
        assert_eq!(y.to_vec()?, expected);
        assert_eq!(before.to_vec()?, Vec::from_iter((0..39).map(|n| data[2 * n + 4])));
        assert_eq!(after.to_vec()?, Vec::from_iter((0..39).map(new)));
        Ok(())
    });
}

#[test]
fn affine_stores_follow_reductions_and_scans_of_any_length() {
    #[kernel]
    fn centre(x: InOut<i32, N>, _rows: Extent<R>, _columns: Extent<C>) {
        for r in grid(R) {
            let top = reduce(max, C, |c| x[r * C + c]);
            for c in grid(C) {
                x[c + C * r] -= top;
            }
        }
    }
    #[kernel]
    fn offsets(lengths: In<i32, N>, y: Out<i32, M>) {
        y[0] = 0;
        for (n, total) in scan(sum, N, |n| lengths[n]) {
            y[n + 1] = total;
        }
    }
    with_simulator(|gpu| {
        for (rows, width) in [(5, 33), (2, 20_001)] {
            let data = integers(rows * width);
            let (mut x, mut y) = (vector(gpu, &data), untouched(gpu, &[data.len() + 1]));
            offsets::launch(gpu, &x, &mut y)?;
            let totals =
                data.iter().scan(0, |total, item| Some(std::mem::replace(total, *total + item) + item));
            assert!(y.to_vec()? == Vec::from_iter([0].into_iter().chain(totals)));
            centre::launch(gpu, &mut x, rows, width)?;
            let centred = data.chunks(width).flat_map(|row| {
                let top = row.iter().max().unwrap();
                row.iter().map(move |item| item - top)
            });
            assert!(x.to_vec()? == Vec::from_iter(centred));
        }
        Ok(())
    });
}

#[test]
fn affine_stores_mix_with_segments_distinct_indices_merges_and_restages() {
    #[kernel]
    fn ragged(bags: Segments<B, K>, to: In<Distinct<V>, L>, y: InOut<f32, V>, sums: InOut<f32, B>) {
        for b in grid(B) {
            for k in bags[b] {
                y[to[2 * k]] += y[to[2 * k + 1]];
                sums[b].merge(sum, y[to[k * 2]]);
            }
        }
    }
    #[kernel(tile(m = 8, n = 8), threads = (16, 4) : (4, 1))]
    fn turn(x: In<i32, (M, N)>, top: u32, y: Out<i32, (H, W)>) {
        for (m, n) in grid(M, N) {
            #[restage(to = (16, 4) : (1, 16))]
            let value = x[(m, n)];
            y[(top + n, M - 1 - m)] = value;
        }
    }
    with_simulator(|gpu| {
        let bags = Segments::new(gpu, &[0_u32, 2, 2, 3])?;
        let to = Distinct::new(gpu, &[5_u32, 0, 3, 1, 2, 6], 7)?;
        let (mut y, mut sums) = (tabulate(gpu, &[7], |i| i as f32 + 1.0), Tensor::zeros(gpu, &[3])?);
        ragged::launch(gpu, &bags, &to, &mut y, &mut sums)?;
        assert_eq!(
            (y.to_vec()?, sums.to_vec()?),
            (vec![1.0, 2.0, 10.0, 6.0, 5.0, 7.0, 7.0], vec![13.0, 0.0, 10.0])
        );

        let (data, mut y) = (integers(11 * 19), untouched(gpu, &[22, 12]));
        turn::launch(gpu, &Tensor::from_slice(gpu, &data, &[11, 19])?, 2, &mut y)?;
        assert_eq!(
            y.to_vec()?,
            placed(22 * 12, (0..11 * 19).map(|i| ((2 + i % 19) * 12 + 10 - i / 19, data[i])))
        );
        Ok(())
    });
}

#[test]
fn a_store_out_of_range_is_an_error_by_its_true_value() {
    #[kernel]
    fn spread(x: In<i32, N>, start: u32, stride: u32, y: Out<i32, M>) {
        for n in grid(N) {
            y[start + n * stride] = x[n];
        }
    }
    with_simulator(|gpu| {
        for (start, stride, bad) in [(7, 1, 8), (0, 1 << 31, 1 << 31), (1, u32::MAX, 1 << 32)] {
            let mut y = untouched(gpu, &[8]);
            spread::launch(gpu, &vector(gpu, &[1, 2]), start, stride, &mut y)?;
            assert!(matches!(y.to_vec(), Err(Error::IndexOutOfRange { index, .. }) if index == bad));
            // The error lasts until every element has been replaced.
            spread::launch(gpu, &vector(gpu, &[1, 2, 3, 4]), 0, 2, &mut y)?;
            assert!(y.to_vec().is_err());
            spread::launch(gpu, &vector(gpu, &integers(8)), 0, 1, &mut y)?;
            assert_eq!(y.to_vec()?, integers(8));
        }
        Ok(())
    });
}
