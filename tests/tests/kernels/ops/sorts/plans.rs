//! What the plans cost, without running them.

use cosize::__private::placeholder;
use cosize::ops::{self, Order, Sort};
use cosize::{Gpu, Result, Segments, Tensor};

/// The dispatches and the bytes of scratch of all the launches, from the first line of each one's explanation.
fn cost(gpu: &Gpu, launches: impl FnOnce(&Gpu) -> Result<()>) -> Result<[u64; 2]> {
    let mut total = [0; 2];
    for line in gpu.explain(launches)?.to_string().lines().filter(|line| line.ends_with(" scratch")) {
        let numbers = line.split(' ').filter_map(|word| word.parse::<u64>().ok());
        total.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number);
    }
    Ok(total)
}

/// Of `top_k` on u64s, which is a whole sort where `k` is `items`.
fn cost_of_first(gpu: &Gpu, [rows, items, k]: [usize; 3]) -> Result<[u64; 2]> {
    let x = placeholder::<u64>(gpu, &[rows, items])?;
    let (mut values, mut positions) = (placeholder(gpu, &[rows, k])?, placeholder::<u32>(gpu, &[rows, k])?);
    cost(gpu, |gpu| ops::top_k(gpu, &x, 1, k, Order::Descending, &mut values, &mut positions))
}

#[test]
fn a_sort_takes_few_dispatches_and_linear_scratch() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    for [rows, items] in [[1, 100_003], [1, 1_000_003], [1, 10_000_019], [1, 100_000_007], [1001, 10_007]] {
        let [dispatches, scratch] = cost_of_first(&gpu, [rows, items, items])?;
        // Links are cleared, all digits are counted, and the keys are moved by each of 8.
        assert_eq!(dispatches, 10, "for {rows} x {items}");
        // Two copies of the entries, and the counts.
        let keys = (rows * items) as u64;
        assert!((24 * keys..27 * keys).contains(&scratch), "{scratch} bytes for {rows} x {items}");
    }
    // Where tiles cannot look back, each digit takes a count, a move and a scan of up to three passes.
    let [dispatches, scratch] = cost_of_first(&Gpu::simulate(1)?, [1, 1_000_003, 1_000_003])?;
    assert!((24..=40).contains(&dispatches) && scratch < 27_000_000, "{dispatches} and {scratch}");
    Ok(())
}

#[test]
fn short_rows_take_one_dispatch_and_no_scratch() -> Result<()> {
    for gpu in [Gpu::simulate(32)?, Gpu::cpu()] {
        for sizes in [[1, 2048, 2048], [5000, 1000, 1000], [100_000, 3, 3], [100_000, 64, 8]] {
            assert_eq!(cost_of_first(&gpu, sizes)?, [1, 0], "{sizes:?} on {gpu}");
        }
    }
    Ok(())
}

#[test]
fn a_small_k_sorts_no_long_row() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    for items in [100_003, 1_000_003, 10_000_019, 100_000_007] {
        let [dispatches, scratch] = cost_of_first(&gpu, [1, items, 50])?;
        assert!(
            (1..=16).contains(&dispatches) && scratch < items as u64 / 8,
            "{dispatches} and {scratch} for {items}"
        );
    }
    Ok(())
}

#[test]
fn the_lengths_of_segments_make_no_difference() -> Result<()> {
    let (gpu, items) = (Gpu::simulate(32)?, 1_000_000);
    let (x, mut out): (Tensor<f32>, _) = (placeholder(&gpu, &[items])?, placeholder(&gpu, &[items])?);
    let mut cost_with = |step: usize| {
        let offsets: Vec<_> = (0..1000).map(|run| run * step).chain([items]).map(|at| at as u32).collect();
        let segments = Segments::new(&gpu, &offsets)?;
        cost(&gpu, |gpu| ops::sort(gpu, &x, 0, Sort::new(Order::Ascending).within(&segments), &mut out))
    };
    let (even, skewed) = (cost_with(1000)?, cost_with(1)?);
    assert!(even == skewed && even[0] > 0, "{even:?} and {skewed:?}");
    Ok(())
}
