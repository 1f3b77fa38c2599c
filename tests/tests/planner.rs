//! What the planner promises of a plan: its scratch, its account of itself, and a written schedule.

use cosize::{Gpu, Result, Tensor, kernel};
use cosize_tests::adapter;

#[kernel]
fn nearest(a: In<f32, (M, D)>, b: In<f32, (N, D)>, y: Out<f32, M>) {
    for m in grid(M) {
        let own = reduce(sum, D, |d| a[(m, d)] * a[(m, d)]);
        y[m] = own + reduce(min, N, |n| reduce(sum, D, |d| b[(n, d)] * (b[(n, d)] - 2.0 * a[(m, d)])));
    }
}

#[kernel]
fn spread(a: In<f32, (M, D)>, b: In<f32, (N, D)>, y: Out<f32, M>) {
    for m in grid(M) {
        let own = reduce(sum, D, |d| a[(m, d)]);
        y[m] = reduce(max, N, |n| reduce(sum, D, |d| a[(m, d)] * b[(n, d)]) - own)
            - reduce(min, N, |n| reduce(max, D, |d| a[(m, d)] - b[(n, d)]));
    }
}

#[kernel]
fn attraction(a: In<f32, (M, D)>, b: In<f32, (N, D)>, y: InOut<f32, M>) {
    for (m, n) in grid(M, N) {
        y[m].merge(sum, reduce(sum, D, |d| a[(m, d)] * b[(n, d)]).abs());
    }
}

#[kernel]
fn highest_balance(a: In<f32, (M, D)>, b: In<f32, (N, D)>, y: InOut<i32, M>) {
    for m in grid(M) {
        for (n, balance) in scan(sum, N, |n| reduce(sum, D, |d| a[(m, d)] * b[(n, d)])) {
            y[m].merge(max, balance as i32 + n as i32);
        }
        y[m].merge(sum, 1);
    }
}

/// Small whole numbers, whose sums are exact in any order.
fn whole(gpu: &Gpu, shape: [usize; 2]) -> Result<Tensor<f32>> {
    let elements: Vec<_> = (0..shape[0] * shape[1]).map(|at| (at * at % 7) as f32 - 2.0).collect();
    Tensor::from_slice(gpu, &elements, &shape)
}

/// Zeros that take no memory.
fn zeros<T: cosize::Element>(gpu: &Gpu, shape: &[usize]) -> Result<Tensor<T>> {
    Tensor::zeros(gpu, &[1])?.broadcast(shape)
}

fn scratch_bytes(account: &str) -> usize {
    let scratch = account.lines().next().unwrap().split_once(", ").unwrap().1;
    if scratch == "no scratch" {
        0
    } else {
        scratch.strip_suffix(" bytes of scratch").unwrap().parse().unwrap()
    }
}

/// For each kernel of all pairs, a test of its scratch and of its answers.
macro_rules! all_pairs {
    ($($kernel:ident)+) => {$(
        #[test]
        fn $kernel() -> Result<()> {
            let gpu = Gpu::simulate(32)?;
            for (m, n) in [(4096, 16384), (4096, 32768), (32768, 32768), (65536, 65536)] {
                let (a, b) = (Tensor::zeros(&gpu, &[m, 128])?, Tensor::zeros(&gpu, &[n, 128])?);
                let account = super::$kernel::explain(&gpu, &a, &b, &Tensor::zeros(&gpu, &[m])?)?;
                assert!(scratch_bytes(&account) <= 4 * 128 * m, "{m} x {n}: {account}");
            }
            let [actual, expected] = [adapter(), Gpu::cpu()].map(|gpu| {
                let mut y = Tensor::zeros(&gpu, &[9])?;
                super::$kernel::launch(&gpu, &whole(&gpu, [9, 4])?, &whole(&gpu, [20_000, 4])?, &mut y)?;
                y.to_vec()
            });
            assert_eq!(actual?, expected?);
            Ok(())
        }
    )+};
}

mod scratch_is_no_product_of_axes {
    use super::{Gpu, Result, Tensor, adapter, scratch_bytes, whole};

    all_pairs!(nearest spread attraction highest_balance);
}

#[test]
fn the_architecture_page_quotes_a_real_plan() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let (a, b) = (Tensor::zeros(&gpu, &[256, 128])?, Tensor::zeros(&gpu, &[65536, 128])?);
    let account = nearest::explain(&gpu, &a, &b, &Tensor::zeros(&gpu, &[256])?)?;
    let page = include_str!("../../docs/architecture.md");
    let quotes: Vec<_> =
        page.split("```explain\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    assert!(!quotes.is_empty(), "{account}");
    for quote in quotes {
        assert!(unindented(&account).contains(&unindented(quote)), "{quote}\nis not in\n{account}");
    }
    Ok(())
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
    for why in ["its table in shared memory decides the tile", "it loops over `bin`"] {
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
