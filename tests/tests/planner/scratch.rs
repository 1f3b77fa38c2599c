//! Scratch does not grow with a product of axes that no argument has.

use cosize::{Gpu, Options, Result, Segments, Tensor, f16, kernel};
use cosize_tests::{adapter, open, vector};

use super::{nearest, whole};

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

#[kernel]
fn pair_histogram<T: Float>(a: In<f32, (M, D)>, b: In<f32, (N, D)>, counts: InOut<T, B>) {
    for (m, n) in grid(M, N) {
        let dot = reduce(sum, D, |d| a[(m, d)] * b[(n, d)]);
        counts[(dot.abs() as u32 * 37 + n % 3) % B].merge(sum, 1.0);
    }
}

/// Two merges into one tensor, in an order that matters, over one axis twice.
#[kernel]
fn last_pair(a: In<f32, (M, D)>, winners: InOut<u32, (D, B)>) {
    for (d, m, n) in grid(D, M, M) {
        let slot = ((a[(m, d)] - a[(n, d)]).abs() as u32 + m * n) % B;
        winners[(d, slot)].merge(last, m * M + n);
        if m < 3 {
            winners[(d, slot / 2)].merge(last, n);
        }
    }
}

#[test]
fn a_sorted_merge_of_all_pairs_has_bounded_scratch() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    for m in [8192, 32768] {
        let (a, counts) = (Tensor::zeros(&gpu, &[m, 4])?, Tensor::<f32>::zeros(&gpu, &[100_000])?);
        let winners = Tensor::zeros(&gpu, &[4, 100_000])?;
        for account in
            [pair_histogram::explain(&gpu, &a, &a, &counts)?, last_pair::explain(&gpu, &a, &winners)?]
        {
            assert!(scratch_bytes(&account) <= 32 << 24, "{}", account.lines().next().unwrap());
        }
    }
    Ok(())
}

#[test]
fn slabs_give_the_answer_of_the_whole() -> Result<()> {
    let small = open(Options::default().binding_limit(1 << 18));
    let run = |gpu: &Gpu| -> Result<_> {
        let (a, b) = (whole(gpu, [151, 3])?, whole(gpu, [197, 3])?);
        // Each slab adds less than half a place to these, and all of them more.
        let mut halves = vector(gpu, &[f16::from_f32(32768.0); 1001]);
        let (mut singles, mut winners) =
            (Tensor::<f32>::zeros(gpu, &[1001])?, Tensor::zeros(gpu, &[3, 1001])?);
        let accounts = [
            pair_histogram::explain(gpu, &a, &b, &singles)?,
            pair_histogram::explain(gpu, &a, &b, &halves)?,
            last_pair::explain(gpu, &a, &winners)?,
        ];
        pair_histogram::launch(gpu, &a, &b, &mut singles)?;
        pair_histogram::launch(gpu, &a, &b, &mut halves)?;
        last_pair::launch(gpu, &a, &mut winners)?;
        Ok((accounts, (singles.to_vec()?, halves.to_vec()?, winners.to_vec()?)))
    };
    let (accounts, actual) = run(&small)?;
    assert!(accounts.iter().all(|account| account.contains("run it in slabs")));
    assert_eq!(actual, run(&Gpu::cpu())?.1);
    Ok(())
}

#[kernel]
fn by_label(a: In<f32, M>, b: In<f32, N>, label: In<Index<C>, N>, y: InOut<f32, (M, C)>) {
    for (m, n) in grid(M, N) {
        y[(m, label[n])].merge(sum, a[m] * b[n]);
    }
}

#[kernel]
fn by_segment(a: In<f32, M>, b: In<f32, N>, runs: Segments<C, N>, y: Out<f32, (M, C)>) {
    for (c, m) in grid(C, M) {
        y[(m, c)] = reduce(sum, runs[c], |n| a[m] * b[n]);
    }
}

#[kernel(tile(m = 64), threads = (64, 1) : (1, 0))]
fn distances(a: In<f32, M>, b: In<f32, N>, y: Out<f32, M>) {
    for m in grid(M) {
        y[m] = reduce(sum, N, |n| (a[m] - b[n]).abs());
    }
}

#[kernel]
fn few_bins(a: In<f32, M>, b: In<f32, N>, y: InOut<f32, Fixed<16>>) {
    for (m, n) in grid(M, N) {
        y[(a[m] - b[n]) as u32].merge(sum, 1.0);
    }
}

#[test]
fn the_totals_of_split_loops_are_bounded_too() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    for size in [80_000, 400_000] {
        let (a, y) = (Tensor::zeros(&gpu, &[size])?, Tensor::zeros(&gpu, &[size, 2])?);
        let (label, runs) =
            (Tensor::<u32>::zeros(&gpu, &[size])?, Segments::new(&gpu, &[0, 5, size as u32])?);
        let (rows, out) = (Tensor::zeros(&gpu, &[size, 16])?, Tensor::zeros(&gpu, &[size])?);
        let accounts = [
            by_label::explain(&gpu, &a, &a, &label, &y)?,
            by_segment::explain(&gpu, &a, &a, &runs, &y)?,
            distances::explain(&gpu, &a, &a, &out)?,
            nearest::explain(&gpu, &rows, &rows, &out)?,
            few_bins::explain(&gpu, &a, &a, &Tensor::zeros(&gpu, &[16])?)?,
        ];
        for account in accounts {
            let summary = account.split_once("\n\n").unwrap().0;
            assert!(scratch_bytes(&account) <= 32 << 20 && summary.lines().count() < 40, "{summary}");
        }
    }
    Ok(())
}

#[test]
fn slabs_of_totals_give_the_answer_of_the_whole() -> Result<()> {
    let small = open(Options::default().binding_limit(1 << 15));
    let run = |gpu: &Gpu| -> Result<_> {
        let (a, b) = (whole(gpu, [701, 1])?.reshape(&[701])?, whole(gpu, [2500, 1])?.reshape(&[2500])?);
        let (runs, mut sums) = (Segments::new(gpu, &[0, 5, 2500])?, Tensor::zeros(gpu, &[701, 2])?);
        by_segment::launch(gpu, &a, &b, &runs, &mut sums)?;
        Ok((by_segment::explain(gpu, &a, &b, &runs, &sums)?, sums.to_vec()?))
    };
    let (account, actual) = run(&small)?;
    assert!(account.contains("run it in slabs"), "{account}");
    assert_eq!(actual, run(&Gpu::cpu())?.1);
    Ok(())
}
