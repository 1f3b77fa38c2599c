//! A written schedule is followed, and decides the bits.

use cosize::{Gpu, Result, Segments, Tensor, kernel};
use cosize_tests::{adapter, vector};

use super::whole;

/// Zeros that take no memory.
fn zeros<T: cosize::Element>(gpu: &Gpu, shape: &[usize]) -> Result<Tensor<T>> {
    Tensor::zeros(gpu, &[1])?.broadcast(shape)
}

#[kernel(tile(r = 2, c = 8), threads = (8, 2) : (2, 1))]
fn row_sums(x: In<f32, (R, C)>, y: Out<f32, R>) {
    for r in grid(R) {
        y[r] = reduce(sum, C, |c| x[(r, c)]);
    }
}

#[kernel(tile(r = 2, c = 8), threads = (8, 2) : (2, 1))]
fn shares(x: In<f32, (R, C)>, y: Out<f32, (R, C)>) {
    for r in grid(R) {
        let total = reduce(sum, C, |c| x[(r, c)]);
        for (c, so_far) in scan(sum, C, |c| x[(r, c)]) {
            y[(r, c)] = so_far - total;
        }
    }
}

#[test]
fn under_a_written_schedule_a_row_has_the_same_bits_in_any_batch() -> Result<()> {
    let gpu = adapter();
    for (columns, batch) in [(200, 5000), (600, 300), (5000, 100)] {
        let row: Vec<_> = (0..columns).map(|at| (at as f32).sin() * 1e3 + 0.1).collect();
        let [alone, among_others] = [1, batch].map(|rows| -> Result<_> {
            let x = Tensor::from_slice(&gpu, &row, &[1, columns])?.broadcast(&[rows, columns])?;
            let (mut sums, mut scanned) =
                (Tensor::zeros(&gpu, &[rows])?, Tensor::zeros(&gpu, &[rows, columns])?);
            let mut both =
                |gpu: &Gpu| row_sums::launch(gpu, &x, &mut sums).and(shares::launch(gpu, &x, &mut scanned));
            let account = gpu.explain(&mut both)?;
            let mut schedules = account.lines().filter(|line| line.starts_with("  schedule:"));
            assert!(schedules.all(|line| line.contains("tile(r = 2, c = 8)")), "{account}");
            both(&gpu)?;
            Ok((sums.to_vec()?[rows - 1], scanned.slice(0, rows - 1..)?.to_vec()?))
        });
        assert!(alone? == among_others?, "{columns} columns");
    }
    Ok(())
}

#[kernel(tile(b = 2, k = 24), threads = ((8, 2), 3) : ((2, 1), 16))]
fn segment_sums(x: In<f32, K>, runs: Segments<B, K>, y: Out<f32, B>) {
    for b in grid(B) {
        y[b] = reduce(sum, runs[b], |k| x[k]);
    }
}

#[test]
fn under_a_written_schedule_a_segment_has_the_same_bits_among_any_others() -> Result<()> {
    let gpu = adapter();
    for length in [700, 1025, 9001, 300_000] {
        let own: Vec<_> = (0..length).map(|at| (at as f32).sin() * 1e3 + 0.1).collect();
        let sums = [(0, 0), (77, 5), (1031, 270_000)].map(|(before, after)| -> Result<_> {
            let x = vector(&gpu, &[vec![1.0; before], own.clone(), vec![1.0; after]].concat());
            let ends = [0, before, before + length, before + length + after].map(|end| end as u32);
            let mut y = Tensor::zeros(&gpu, &[3])?;
            segment_sums::launch(&gpu, &x, &Segments::new(&gpu, &ends)?, &mut y)?;
            let y = y.to_vec()?;
            assert_eq!([y[0], y[2]], [before as f32, after as f32]);
            Ok(y[1])
        });
        let sums = sums.into_iter().collect::<Result<Vec<_>>>()?;
        let exact: f64 = own.iter().copied().map(f64::from).sum();
        assert!((f64::from(sums[0]) - exact).abs() < 1.0, "{} is not {exact}", sums[0]);
        assert_eq!(sums, [sums[0]; 3], "{length} items");
    }
    Ok(())
}

#[kernel(tile(k = 96), threads = (32, 3) : (1, 32))]
fn tally<T: Number>(x: In<T, K>, at: In<Index<N>, K>, y: InOut<T, N>) {
    for k in grid(K) {
        y[at[k]].merge(sum, x[k]);
    }
}

#[kernel(tile(r = 2, c = 8), threads = (8, 2) : (2, 1))]
fn add_rows(x: In<f32, (R, C)>, y: InOut<f32, R>) {
    for (r, c) in grid(R, C) {
        y[r].merge(sum, x[(r, c)]);
    }
}

#[test]
fn a_merge_follows_its_written_schedule_or_says_why_not() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let at = zeros::<i32>(&gpu, &[100_000])?;
    let counts = tally::explain(&gpu, &zeros::<u32>(&gpu, &[100_000])?, &at, &Tensor::zeros(&gpu, &[16])?)?;
    assert!(
        counts.starts_with("tally: 1 dispatch,") && counts.contains("schedule: tile(k = 96)"),
        "{counts}"
    );

    let rows = add_rows::explain(&gpu, &zeros(&gpu, &[50, 70])?, &Tensor::zeros(&gpu, &[50])?)?;
    assert!(
        rows.starts_with("add_rows: 1 dispatch,") && rows.contains("schedule: tile(r = 2, c = 8)"),
        "{rows}"
    );

    let sums = tally::explain(&gpu, &zeros::<f32>(&gpu, &[100_000])?, &at, &Tensor::zeros(&gpu, &[16])?)?;
    for why in ["its table in shared memory decides the tile", "its loops are the planner's"] {
        assert!(sums.contains(&format!("not under the written schedule, because {why}")), "{sums}");
    }
    Ok(())
}

#[kernel]
fn total(x: In<f32, N>, y: Out<f32, ()>) {
    y[()] = reduce(sum, N, |n| x[n]);
}

#[test]
fn tune_gives_one_attribute_for_a_kernel_of_several_passes() -> Result<()> {
    let gpu = adapter();
    let (x, mut y) = (Tensor::zeros(&gpu, &[1 << 17])?, Tensor::zeros(&gpu, &[])?);
    assert!(total::explain(&gpu, &x, &y)?.starts_with("total: 2 dispatches"));
    let report = gpu.tune(|gpu| total::launch(gpu, &x, &mut y))?;
    assert!(report.contains("as it is now\n    #[kernel] // total\n"), "{report}");
    for entry in report.split("\n\n").filter(|entry| !entry.contains("as it is now")) {
        let attributes: Vec<_> = entry.lines().skip(1).collect();
        assert!(matches!(attributes[..], [only] if only.starts_with("    #[kernel(tile(n = ")), "{report}");
    }
    Ok(())
}

#[kernel(tile(c = 4), threads = (4, 1) : (1, 0))]
fn sums_from_the_end(x: In<f32, (R, C)>, y: Out<f32, (R, C)>, rows: InOut<f32, R>) {
    for r in grid(R) {
        rows[r].merge(sum, 1.0);
        for (c, after) in scan(sum, C, |c| x[(r, c)]).rev() {
            y[(r, c)] = after + x[(r, (c + 4).min(C - 1))];
        }
    }
}

#[test]
fn a_reversed_scan_that_is_taken_apart_keeps_its_edges() -> Result<()> {
    let [actual, expected] = [Gpu::simulate(32)?, Gpu::cpu()].map(|gpu| {
        let (mut y, mut rows) = (Tensor::zeros(&gpu, &[3, 64])?, Tensor::zeros(&gpu, &[3])?);
        sums_from_the_end::launch(&gpu, &whole(&gpu, [3, 64])?, &mut y, &mut rows)?;
        y.to_vec()
    });
    assert_eq!(actual?, expected?);
    Ok(())
}
