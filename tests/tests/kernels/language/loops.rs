//! Grids, reductions, segments and scans.

use cosize::{Segments, Tensor, f16, kernel};

use super::*;

#[test]
fn coordinates_and_extents_are_values() {
    #[kernel]
    fn number(y: Out<u32, (A, B, C)>, scale: u32) {
        for (a, b) in grid(A, B) {
            for c in grid(C) {
                y[(a, b, c)] = ((a * B + b) * C + c) * scale + A;
            }
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[3, 7, 11])?;
        number::launch(gpu, &mut y, 10)?;
        assert_eq!(y.to_vec()?, (0..231).map(|i| i * 10 + 3).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn every_builtin_monoid_reduces() {
    #[kernel]
    fn all(x: In<i32, (R, C)>, y: Out<i32, (R, Fixed<6>)>) {
        for r in grid(R) {
            y[(r, 0)] = reduce(sum, C, |c| x[(r, c)]);
            y[(r, 1)] = reduce(product, C, |c| x[(r, c)] | 1);
            y[(r, 2)] = reduce(min, C, |c| x[(r, c)]);
            y[(r, 3)] = reduce(max, C, |c| x[(r, c)]);
            y[(r, 4)] = reduce(and, C, |c| x[(r, c)] | 5);
            y[(r, 5)] = reduce(or, C, |c| x[(r, c)] & 9);
        }
    }
    everywhere(|gpu| {
        for columns in [0, 1, 3, 301] {
            let (x, mut y) = (integers(7 * columns), Tensor::zeros(gpu, &[7, 6])?);
            all::launch(gpu, &Tensor::from_slice(gpu, &x, &[7, columns])?, &mut y)?;
            let expected = (0..7).flat_map(|r| {
                x[r * columns..][..columns].iter().fold(
                    [0, 1, i32::MAX, i32::MIN, -1, 0],
                    |[a, b, c, d, e, f], &x| {
                        [a + x, b.wrapping_mul(x | 1), c.min(x), d.max(x), e & (x | 5), f | (x & 9)]
                    },
                )
            });
            assert_eq!(y.to_vec()?, expected.collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[kernel]
fn total<T: Element>(x: In<T, (M, N)>, narrow: Out<T, ()>, wide: Out<T::Acc, ()>) {
    (narrow[()], wide[()]) = reduce(sum, (M, N), |(m, n)| (x[(m, n)], x[(m, n)] as T::Acc));
}

#[test]
fn sums_run_in_the_accumulator() {
    fn check<T: Element>(gpu: &Gpu, item: T, expected: (T, T::Acc)) -> Result<()> {
        let (mut narrow, mut wide) = (Tensor::zeros(gpu, &[])?, Tensor::zeros(gpu, &[])?);
        total::launch(gpu, &Tensor::from_slice(gpu, &[item; 4096], &[2, 2048])?, &mut narrow, &mut wide)?;
        assert_eq!((narrow.item()?, wide.item()?), expected);
        Ok(())
    }
    everywhere(|gpu| {
        check(gpu, f16::ONE, (f16::from_f32(4096.0), 4096.0))?;
        check(gpu, 3_u8, (0, 12_288))?;
        check(gpu, true, (true, true))
    });
}

#[test]
fn reductions_nest_and_feed_later_loops() {
    #[kernel]
    fn centre(x: InOut<f32, (R, C)>, spread: Out<f32, R>, top: In<f32, (C, K)>) {
        for r in grid(R) {
            let high = reduce(max, C, |c| x[(r, c)]);
            spread[r] = reduce(sum, C, |c| (high - x[(r, c)]) * reduce(max, K, |c2| top[(c, c2)]));
            for c in grid(C) {
                x[(r, c)] -= high;
            }
        }
    }
    everywhere(|gpu| {
        let (data, top) = (floats(5 * 43), floats(43 * 3));
        let (mut x, mut spread) = (Tensor::from_slice(gpu, &data, &[5, 43])?, Tensor::zeros(gpu, &[5])?);
        centre::launch(gpu, &mut x, &mut spread, &Tensor::from_slice(gpu, &top, &[43, 3])?)?;
        let high = |row: &[f32]| row.iter().copied().fold(f32::MIN, f32::max);
        let centred: Vec<_> =
            data.chunks(43).flat_map(|row| row.iter().map(move |x| x - high(row))).collect();
        let weigh = |row: &[f32]| row.iter().zip(top.chunks(3)).map(|(x, top)| -x * high(top)).sum();
        assert_eq!(spread.to_vec()?, centred.chunks(43).map(weigh).collect::<Vec<f32>>());
        assert_eq!(x.to_vec()?, centred);
        Ok(())
    });
}

#[test]
fn a_loop_variable_may_shadow_another() {
    #[kernel]
    fn rank(x: In<i32, N>, y: Out<u32, N>) {
        for n in grid(N) {
            let own = x[n];
            y[n] = if own > 0 { reduce(sum, N, |n| if x[n] < own { 1 } else { 0 }) } else { 0 };
        }
    }
    everywhere(|gpu| {
        let (x, mut y) = (integers(53), Tensor::zeros(gpu, &[53])?);
        rank::launch(gpu, &vector(gpu, &x), &mut y)?;
        let below = |&own: &i32| x.iter().filter(|&&other| own > 0 && other < own).count() as u32;
        assert_eq!(y.to_vec()?, x.iter().map(below).collect::<Vec<_>>());
        Ok(())
    });
}

const OFFSETS: [u32; 7] = [0, 0, 3, 4, 4, 141, 150];

fn runs() -> impl Iterator<Item = std::ops::Range<usize>> {
    OFFSETS.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
}

#[test]
fn segments_are_reduced_and_walked() {
    #[kernel]
    fn share(x: In<i32, K>, bags: Segments<B, K>, totals: Out<i32, B>, y: Out<i32, K>) {
        for b in grid(B) {
            let bag = bags[b];
            let total = reduce(sum, bag, |k| x[k]);
            totals[b] = if bag.is_empty() { -1 } else { total };
            for k in bag {
                y[k] = total * (k - bag.start) as i32 + bag.len() as i32;
            }
        }
    }
    everywhere(|gpu| {
        let x = integers(150);
        let (mut totals, mut y) = (Tensor::zeros(gpu, &[6])?, Tensor::zeros(gpu, &[150])?);
        share::launch(gpu, &vector(gpu, &x), &Segments::new(gpu, &OFFSETS)?, &mut totals, &mut y)?;
        let sums: Vec<(i32, i32)> = runs().map(|run| (run.len() as i32, x[run].iter().sum())).collect();
        assert_eq!(
            totals.to_vec()?,
            sums.iter().map(|&(len, sum)| if len == 0 { -1 } else { sum }).collect::<Vec<_>>()
        );
        assert_eq!(
            y.to_vec()?,
            sums.iter().flat_map(|&(len, sum)| (0..len).map(move |at| sum * at + len)).collect::<Vec<_>>()
        );
        Ok(())
    });
}

#[test]
fn an_item_finds_its_segment() {
    #[kernel]
    fn owner(bags: Segments<B, K>, label: In<u32, B>, y: Out<u32, K>, next: Out<u32, K>) {
        for k in grid(K) {
            y[k] = label[bags.of(k)];
            next[k] = bags[bags.of(k + 1)].end;
        }
    }
    everywhere(|gpu| {
        let (mut y, mut next) = (Tensor::zeros(gpu, &[150])?, Tensor::zeros(gpu, &[150])?);
        owner::launch(
            gpu,
            &Segments::new(gpu, &OFFSETS)?,
            &vector(gpu, &[10, 11, 12, 13, 14, 15]),
            &mut y,
            &mut next,
        )?;
        assert_eq!(
            y.to_vec()?,
            runs().zip(10..).flat_map(|(run, label)| run.map(move |_| label)).collect::<Vec<_>>()
        );
        let ends = runs().flat_map(|run| run.clone().map(move |_| run.end as u32));
        assert_eq!(next.to_vec()?, ends.skip(1).chain([0]).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn scans_run_both_ways_with_and_without_the_own_item() {
    #[kernel]
    fn scans(x: In<i32, (R, C)>, y: Out<i32, (Fixed<4>, R, C)>) {
        for r in grid(R) {
            for (c, total) in scan(sum, C, |c| x[(r, c)]) {
                y[(0, r, c)] = total;
            }
            for (c, total) in scan(sum, C, |c| x[(r, c)]).exclusive() {
                y[(1, r, c)] = total;
            }
            for (c, high) in scan(max, C, |c| x[(r, c)]).rev() {
                y[(2, r, c)] = high;
            }
            for (c, total) in scan(sum, C, |c| x[(r, c)]).rev().exclusive() {
                y[(3, r, c)] = total;
            }
        }
    }
    everywhere(|gpu| {
        let (x, mut y) = (integers(3 * 277), Tensor::zeros(gpu, &[4, 3, 277])?);
        scans::launch(gpu, &Tensor::from_slice(gpu, &x, &[3, 277])?, &mut y)?;
        let kinds: [fn(&[i32], usize) -> i32; 4] = [
            |row, c| row[..=c].iter().sum(),
            |row, c| row[..c].iter().sum(),
            |row, c| row[c..].iter().copied().fold(i32::MIN, i32::max),
            |row, c| row[c + 1..].iter().sum(),
        ];
        let expected = kinds
            .iter()
            .flat_map(|kind| x.chunks(277).flat_map(move |row| (0..277).map(move |c| kind(row, c))));
        assert_eq!(y.to_vec()?, expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_scan_compacts_through_a_merge() {
    #[kernel]
    fn positives(x: In<i32, N>, kept: InOut<i32, M>) {
        for (n, before) in scan(sum, N, |n| (x[n] > 0) as u32).exclusive() {
            if x[n] > 0 {
                kept[before].merge(last, x[n]);
            }
        }
    }
    everywhere(|gpu| {
        let x = integers(333);
        let expected: Vec<_> = x.iter().copied().filter(|&x| x > 0).collect();
        let mut kept = Tensor::zeros(gpu, &[expected.len()])?;
        positives::launch(gpu, &vector(gpu, &x), &mut kept)?;
        assert_eq!(kept.to_vec()?, expected);
        Ok(())
    });
}

/// Each element is read by many steps and then written by one, so every read must come first.
#[test]
fn loads_in_earlier_loops_see_the_old_contents() {
    #[kernel]
    fn take_and_clear(x: InOut<i32, (R, C)>, scale: InOut<i32, R>, z: Out<i32, (R, J)>, all: Out<i32, J>) {
        for j in grid(J) {
            all[j] = reduce(sum, (R, C), |(r, c)| x[(r, c)]) + j as i32;
        }
        for r in grid(R) {
            for j in grid(J) {
                z[(r, j)] = scale[r] * reduce(sum, C, |c| x[(r, c)] ^ j as i32);
            }
            for c in grid(C) {
                x[(r, c)] = 0;
            }
            scale[r] = 0;
        }
    }
    everywhere(|gpu| {
        let (data, mut scale) = (integers(3 * 70), vector(gpu, &[2, 3, 4]));
        let (mut x, mut z) = (Tensor::from_slice(gpu, &data, &[3, 70])?, Tensor::zeros(gpu, &[3, 3001])?);
        let mut all = Tensor::zeros(gpu, &[3001])?;
        take_and_clear::launch(gpu, &mut x, &mut scale, &mut z, &mut all)?;
        let rows = data.chunks(70).zip(2..);
        let expected = rows
            .flat_map(|(row, scale)| (0..3001).map(move |j| scale * row.iter().map(|x| x ^ j).sum::<i32>()));
        assert!(z.to_vec()?.into_iter().eq(expected));
        assert!(all.to_vec()?.into_iter().eq((0..3001).map(|j| data.iter().sum::<i32>() + j)));
        assert_eq!((x.to_vec()?, scale.to_vec()?), (vec![0; 210], vec![0; 3]));
        Ok(())
    });
}

#[test]
fn a_scan_runs_in_place() {
    #[kernel]
    fn accumulate(x: InOut<i32, N>) {
        for (n, total) in scan(sum, N, |n| x[n]).exclusive() {
            x[n] = total - x[n];
        }
    }
    everywhere(|gpu| {
        let data = integers(70_001);
        let mut x = vector(gpu, &data);
        accumulate::launch(gpu, &mut x)?;
        let expected = data.iter().scan(0, |total, x| Some(std::mem::replace(total, *total + x) - x));
        assert!(x.to_vec()?.into_iter().eq(expected));
        Ok(())
    });
}
