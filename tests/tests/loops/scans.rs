//! Scans of rows that many workgroups share. Where those may look back, that is one pass.

use cosize::{Gpu, Result, Tensor, kernel, monoid, ops};
use cosize_tests::{adapter, vector};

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
