//! Ranges from data, in `reduce`, `scan` and `for`.

use cosize::{Error, Indices, OutOfRange, Segments, Tensor, kernel, monoid};
use cosize_tests::{refused, vector};

use super::*;

/// Composes maps `x * scale + shift`, which does not commute.
#[monoid(identity = (1, 0))]
fn then(a: (u32, u32), b: (u32, u32)) -> (u32, u32) {
    (a.0.wrapping_mul(b.0), a.1.wrapping_mul(b.0).wrapping_add(b.1))
}

pub fn in_order(items: &[u32]) -> u32 {
    items.iter().fold((1, 0), |so_far, &item| then(so_far, (3, item))).1
}

#[kernel]
#[schedule(Shared, tile(n = 4, k = 6), threads = ((3, 2), (2, 2)) : ((8, 1), (2, 4)))]
pub fn windows(x: In<u32, K>, lo: In<u32, N>, hi: In<u32, N>, sums: Out<u32, N>, ordered: Out<u32, N>) {
    for n in grid(N) {
        sums[n] = reduce(sum, lo[n]..hi[n], |k| x[k]);
        ordered[n] = reduce(then, lo[n]..hi[n], |k| (3, x[k])).1;
    }
}

#[test]
fn ranges_may_overlap_be_empty_or_run_backwards() {
    everywhere(|gpu| {
        let (x, lo, hi) = (numbers(90, 1000), numbers(23, 91), &numbers(30, 91)[7..]);
        for schedule in windows::Schedule::ALL {
            let (mut sums, mut ordered) = (Tensor::zeros(gpu, &[23])?, Tensor::zeros(gpu, &[23])?);
            schedule.launch(
                gpu,
                &vector(gpu, &x),
                &vector(gpu, &lo),
                &vector(gpu, hi),
                &mut sums,
                &mut ordered,
            )?;
            let runs =
                lo.iter().zip(hi).map(|(&lo, &hi)| x.get(lo as usize..hi as usize).unwrap_or_default());
            assert_eq!(sums.to_vec()?, Vec::from_iter(runs.clone().map(|run| run.iter().sum::<u32>())));
            assert_eq!(ordered.to_vec()?, Vec::from_iter(runs.map(in_order)));
        }
        Ok(())
    });
}

#[test]
fn a_range_past_its_tensor_or_below_zero_is_an_error() {
    #[kernel]
    fn all_but_last(x: In<u32, K>, lengths: In<u32, N>, y: Out<u32, N>) {
        for n in grid(N) {
            y[n] = if n == 0 { 0 } else { reduce(sum, 0..lengths[n] - 1, |k| x[k]) };
        }
    }
    everywhere(|gpu| {
        let run = |lengths: &[u32]| {
            let mut y = Tensor::zeros(gpu, &[lengths.len()])?;
            all_but_last::launch(gpu, &vector(gpu, &[1, 2, 3]), &vector(gpu, lengths), &mut y)?;
            y.to_vec()
        };
        assert_eq!(run(&[0, 1, 4])?, [0, 0, 6]);
        assert!(matches!(run(&[0, 5]), Err(Error::IndexOutOfRange { index: 3, .. })));
        let error = run(&[0, 0]).unwrap_err().to_string();
        assert!(error.contains("index 4294967295") && error.contains(").len()`"), "{error}");
        Ok(())
    });
}

#[test]
fn a_causal_range_is_reduced_scanned_and_merged_over() {
    #[kernel]
    fn causal(x: In<i32, (S, S)>, sums: Out<i32, S>, running: Out<i32, (S, S)>, columns: InOut<f32, S>) {
        for s in grid(S) {
            sums[s] = reduce(sum, 0..=s, |t| x[(s, t)]);
            for (t, after) in scan(sum, s..S, |t| x[(s, t)]).rev().exclusive() {
                running[(s, t)] = after;
            }
            for t in 0..s + 1 {
                columns[t].merge(sum, x[(s, t)] as f32);
            }
        }
    }
    everywhere(|gpu| {
        for side in [1, 37] {
            let x = Vec::from_iter(numbers(side * side, 50).into_iter().map(|own| own as i32));
            let (mut sums, mut columns) = (Tensor::zeros(gpu, &[side])?, Tensor::zeros(gpu, &[side])?);
            let mut running = Tensor::zeros(gpu, &[side, side])?;
            causal::launch(
                gpu,
                &Tensor::from_slice(gpu, &x, &[side, side])?,
                &mut sums,
                &mut running,
                &mut columns,
            )?;
            let rows = || x.chunks(side).enumerate();
            assert_eq!(sums.to_vec()?, Vec::from_iter(rows().map(|(s, row)| row[..=s].iter().sum::<i32>())));
            let after = rows().flat_map(|(s, row)| {
                (0..side).map(move |t| if t < s { 0 } else { row[t + 1..].iter().sum() })
            });
            assert_eq!(running.to_vec()?, Vec::from_iter(after));
            let below = (0..side).map(|t| rows().skip(t).map(|(_, row)| row[t] as f32).sum::<f32>());
            assert_eq!(columns.to_vec()?, Vec::from_iter(below));
        }
        Ok(())
    });
}

#[kernel]
pub fn running_sums(x: In<u32, K>, runs: Segments<B, K>, y: Out<u32, K>) {
    for b in grid(B) {
        for (k, so_far) in scan(sum, runs[b], |k| x[k]) {
            y[k] = so_far;
        }
    }
}

#[test]
fn a_scan_starts_again_in_each_segment() {
    everywhere(|gpu| {
        let lengths = [3, 0, 300, 1, 0, 17, 64];
        let (x, mut y) = (numbers(385, 100), Tensor::zeros(gpu, &[385])?);
        running_sums::launch(gpu, &vector(gpu, &x), &Segments::new(gpu, &offsets(&lengths))?, &mut y)?;
        let runs = offsets(&lengths);
        let expected =
            runs.windows(2).flat_map(|run| offsets(&x[run[0] as usize..run[1] as usize]).split_off(1));
        assert_eq!(y.to_vec()?, Vec::from_iter(expected));
        Ok(())
    });
}

#[test]
fn a_segment_is_chosen_by_an_index_or_by_any_integer() {
    #[kernel]
    fn chosen(
        x: In<u32, K>,
        runs: Segments<B, K>,
        ids: In<Index<B>, N>,
        shift: i32,
        y: Out<u32, (N, Fixed<2>)>,
    ) {
        for n in grid(N) {
            y[(n, 0)] = reduce(sum, runs[ids[n]], |k| x[k]);
            let other = runs[n as i32 + shift];
            y[(n, 1)] = reduce(max, other, |k| x[k]) + 100 * other.len();
        }
    }
    everywhere(|gpu| {
        let (x, runs) = (vector(gpu, &[1, 2, 3, 4, 5, 6]), Segments::new(gpu, &[0, 2, 2, 5, 6])?);
        let (ids, mut y) = (vector(gpu, &[2, 9, -1]), Tensor::zeros(gpu, &[3, 2])?);
        let ids = || Indices::from(&ids).out_of_range(OutOfRange::Skip);
        for outside in [-1, 2] {
            chosen::launch(gpu, &x, &runs, ids(), outside, &mut y)?;
            assert!(matches!(y.to_vec(), Err(Error::IndexOutOfRange { .. })));
        }
        chosen::launch(gpu, &x, &runs, ids(), 1, &mut y)?;
        assert_eq!(y.to_vec()?, [12, 0, 0, 305, 6, 106]);
        Ok(())
    });
}

#[test]
fn a_range_that_the_extents_give_is_a_grid() -> Result<()> {
    #[kernel]
    fn differences(x: In<i32, N>, y: Out<i32, N>) {
        for n in 1..N {
            y[n] = x[n] - x[n - 1];
        }
    }
    everywhere(|gpu| {
        for (x, expected) in [(&[1, 4, 9][..], &[0, 3, 5][..]), (&[], &[])] {
            let mut y = Tensor::zeros(gpu, &[x.len()])?;
            differences::launch(gpu, &vector(gpu, x), &mut y)?;
            assert_eq!(y.to_vec()?, expected);
        }
        Ok(())
    });
    let gpu = Gpu::simulate(32)?;
    let account =
        differences::explain(&gpu, &Tensor::zeros(&gpu, &[1 << 20])?, &Tensor::zeros(&gpu, &[1 << 20])?)?;
    assert!(
        account.starts_with("differences: 1 dispatch") && account.contains("1024 workgroups"),
        "{account}"
    );
    Ok(())
}

#[test]
fn chunks_cover_an_axis() {
    #[kernel]
    fn maxima(x: In<u32, K>, y: InOut<u32, C>) {
        for part in chunks(K, 4) {
            y[part.start / 4].merge(max, reduce(max, part, |k| x[k]) + 100 * part.len());
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[3])?;
        maxima::launch(gpu, &vector(gpu, &[1, 5, 2, 3, 0, 0, 7, 1, 4, 9]), &mut y)?;
        assert_eq!(y.to_vec()?, [405, 407, 209]);
        Ok(())
    });
}

#[test]
fn aligned_chunks_are_cut_at_the_multiples_of_their_length() {
    #[kernel]
    fn cuts(ends: In<u32, (N, Fixed<2>)>, y: Out<u32, (N, Fixed<3>)>) {
        for n in grid(N) {
            let [start, end] = ends[n];
            let (count, squares, total) = reduce(sum, aligned_chunks(start..end, 4), |part| {
                (1, part.len() * part.len(), reduce(sum, part, |k| k % 100))
            });
            y[n] = [count, squares, total];
        }
    }
    everywhere(|gpu| {
        let ends = [[0, 0], [5, 5], [9, 2], [0, 8], [1, 3], [3, 14], [4, 9], [u32::MAX - 6, u32::MAX]];
        let mut y = Tensor::zeros(gpu, &[ends.len(), 3])?;
        cuts::launch(gpu, &Tensor::from_slice(gpu, ends.as_flattened(), &[ends.len(), 2])?, &mut y)?;
        let expected = ends.map(|[start, end]| {
            let all = Vec::from_iter(start..end);
            let lengths = || all.chunk_by(|a, b| a / 4 == b / 4).map(|part| part.len() as u32);
            [
                lengths().count() as u32,
                lengths().map(|own| own * own).sum(),
                all.iter().map(|k| k % 100).sum(),
            ]
        });
        assert_eq!(y.to_vec()?, expected.as_flattened());
        Ok(())
    });
}

#[test]
fn a_range_that_runs_off_an_axis_is_an_error_only_where_it_is_taken() {
    #[kernel]
    fn sums(x: In<u32, K>, ends: In<u32, (N, Fixed<3>)>, y: Out<u32, N>) {
        for n in grid(N) {
            let [start, end, repeats] = ends[n];
            y[n] =
                reduce(sum, 0..repeats, |_| if start != 1 { reduce(sum, start..end, |k| x[k]) } else { 100 });
        }
    }
    everywhere(|gpu| {
        let sums = |ends: &[[u32; 3]]| {
            let mut y = Tensor::zeros(gpu, &[ends.len()])?;
            let ends = Tensor::from_slice(gpu, ends.as_flattened(), &[ends.len(), 3])?;
            sums::launch(gpu, &vector(gpu, &[1, 2, 4, 8, 16]), &ends, &mut y)?;
            y.to_vec()
        };
        assert_eq!(sums(&[[2, 5, 2], [9, 9, 1], [9, 7, 1], [1, 9, 1], [0, 9, 0]])?, [56, 0, 0, 100, 0]);
        for (range, first) in [([3, 6, 1], 5), ([8, 9, 1], 8)] {
            let error = sums(&[[0, 5, 1], range]).unwrap_err();
            assert!(
                matches!(error, cosize::Error::IndexOutOfRange { index, extent: 5, .. } if index == first),
                "{error}"
            );
        }
        Ok(())
    });
}

#[test]
fn an_ordered_merge_needs_a_bound_only_on_the_end_of_its_range() {
    #[kernel]
    fn paint(lo: In<u32, N>, hi: In<u32, N>, y: InOut<f32, K>) {
        for n in grid(N) {
            for k in lo[n]..hi[n].min(K) {
                y[k].merge(last, n as f32 + 1.0);
            }
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[6])?;
        paint::launch(gpu, &vector(gpu, &[1, 4, 2, 90]), &vector(gpu, &[5, 99, 3, 99]), &mut y)?;
        assert_eq!(y.to_vec()?, [0.0, 1.0, 3.0, 1.0, 2.0, 2.0]);
        Ok(())
    });
}

#[test]
fn the_bounds_of_an_inner_range_report_no_index_outside_the_outer_range() {
    #[kernel]
    fn paint(lo: In<u32, N>, hi: In<u32, N>, of: In<Index<E>, J>, ends: In<u32, E>, y: InOut<u32, K>) {
        for n in grid(N) {
            for j in lo[n]..hi[n].min(J) {
                for k in 0..ends[of[j]].min(K) {
                    y[k].merge(last, j as u32 + 1);
                }
            }
        }
    }
    everywhere(|gpu| {
        let (of, ends) = (vector(gpu, &[44_u32, 0, 1, 55]), vector(gpu, &[3_u32, 1]));
        let (lo, mut y) = (vector(gpu, &[1_u32]), vector(gpu, &[9_u32; 5]));
        paint::launch(gpu, &lo, &vector(gpu, &[3_u32]), &of, &ends, &mut y)?;
        assert_eq!(y.to_vec()?, [3, 2, 2, 9, 9]);
        paint::launch(gpu, &lo, &vector(gpu, &[4_u32]), &of, &ends, &mut y)?;
        refused(y.to_vec(), &["of", "55"]);
        Ok(())
    });
}
