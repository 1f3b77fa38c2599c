//! Scans of rows that many workgroups share, which is one pass where those may look back, and of rows in one thread.

use cosize::{Gpu, Result, Tensor, kernel, monoid, ops};
use cosize_tests::{adapter, everywhere, vector};

use super::numbers;

/// Maps of the form `a * x + b`, applied one after the other.
#[monoid(identity = (1, 0))]
fn then(f: (u32, u32), g: (u32, u32)) -> (u32, u32) {
    (f.0.wrapping_mul(g.0), f.1.wrapping_mul(g.0).wrapping_add(g.1))
}

#[kernel]
fn recur(x: In<u32, (R, K)>, y: Out<u32, (R, K)>) {
    for r in grid(R) {
        for (k, map) in scan(then, K, |k| (2 * x[(r, k)] + 1, x[(r, k)])).exclusive().rev() {
            y[(r, k)] = map.1 ^ x[(r, k)];
        }
    }
}

#[test]
fn a_long_scan_keeps_the_order_of_its_items() -> Result<()> {
    // The longer has more tiles than a workgroup has threads.
    for (gpu, shape) in [(Gpu::simulate(32)?, [1, 70_001]), (adapter(), [2, 1_100_003])] {
        let (x, mut y) = (numbers(shape[0] * shape[1], 1000), Tensor::zeros(&gpu, &shape)?);
        let items = Tensor::from_slice(&gpu, &x, &shape)?;
        let plan = recur::explain(&gpu, &items, &y)?;
        assert!(gpu.device().is_some() || plan.contains("look back"), "{plan}");
        recur::launch(&gpu, &items, &mut y)?;
        for (row, found) in x.chunks(shape[1]).zip(y.to_vec()?.chunks(shape[1])) {
            let mut state = 0_u32;
            for (&item, &found) in row.iter().zip(found).rev() {
                assert_eq!(found, state ^ item, "on {gpu}");
                state = state.wrapping_mul(2 * item + 1).wrapping_add(item);
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a real GPU, whose workgroups finish in another order each time"]
fn a_long_scan_rounds_alike_on_every_run() -> Result<()> {
    let (gpu, count) = (adapter(), 20_000_003);
    let x = vector(&gpu, &Vec::from_iter((0..count).map(|at| (at % 1009) as f32 / 1009.0 - 0.49)));
    let (mut y, mut first) = (Tensor::<f32>::zeros(&gpu, &[count])?, None);
    for _ in 0..10 {
        ops::scan(&gpu, &x, 0, ops::Reduction::Sum, &mut y)?;
        let found = y.to_vec()?;
        assert!(*first.get_or_insert_with(|| found.clone()) == found);
    }
    Ok(())
}

#[test]
fn threads_that_scan_alone_may_take_different_turns_around_that() {
    #[kernel(tile(r = 4), threads = (4, 1):(1, 0))]
    fn repeated(x: In<u32, (R, K)>, counts: In<u32, R>, y: Out<u32, (R, J, K)>) {
        for r in grid(R) {
            for j in grid(0..counts[r].min(J)) {
                for (k, total) in scan(sum, 0..(counts[r] + j).min(K), |k| x[(r, k)]) {
                    y[(r, j, k)] = total;
                }
            }
        }
    }
    everywhere(|gpu| {
        let (x, counts, mut y) = (numbers(3 * 5, 100), [2, 0, 3], Tensor::zeros(gpu, &[3, 3, 5])?);
        repeated::launch(gpu, &Tensor::from_slice(gpu, &x, &[3, 5])?, &vector(gpu, &counts), &mut y)?;
        let expected = |at: usize| {
            let ([r, j, k], count) = ([at / 15, at / 5 % 3, at % 5], counts[at / 15] as usize);
            if j < count && k < count + j { x[5 * r..][..=k].iter().sum() } else { 0 }
        };
        assert_eq!(y.to_vec()?, Vec::from_iter((0..45).map(expected)));
        Ok(())
    });
}
