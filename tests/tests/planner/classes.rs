//! Launches share the plan of their class.

use cosize::__private::{placeholder, simulate_by_class};
use cosize::ops::{self, Attention, Reduction, new};
use cosize::{Gpu, Options, Result, Tensor, f16, kernel};
use cosize_tests::{adapter, open, tabulate};

#[test]
fn every_size_and_offset_of_a_class_is_right_and_writes_only_its_view() -> Result<()> {
    let run = |gpu: &Gpu| {
        let (mut random, mut results) = (fastrand::Rng::with_seed(3), Vec::new());
        let source = tabulate(gpu, &[5, 304], |at| (at * at % 251) as u8);
        let (copies, sums) = (Tensor::<u8>::zeros(gpu, &[5, 304])?, Tensor::<u32>::zeros(gpu, &[304])?);
        for round in 0..120 {
            // Aligned views come first, since those that are not take the vectors from their class.
            let [from, to] =
                [0; 2].map(|_| if round < 60 { 16 * random.usize(..3) } else { random.usize(..40) });
            let (rows, length) = (random.usize(1..=5), random.usize(1..[70, 260][round % 2]));
            let part = |whole: &Tensor<u8>, start| whole.slice(0, ..rows)?.slice(1, start..start + length);
            let x = part(&source, from)?;
            ops::copy(gpu, &x, &mut part(&copies, to)?)?;
            ops::reduce(
                gpu,
                &x,
                &[round % 2],
                Reduction::Sum,
                &mut sums.slice(0, to..to + x.shape()[1 - round % 2])?,
            )?;
            results.push((copies.to_vec()?, sums.to_vec()?));
        }
        Ok::<_, cosize::Error>(results)
    };
    let (found, expected) = (run(&open(Options::default()))?, run(&Gpu::cpu())?);
    assert_eq!(found.iter().zip(&expected).position(|(a, b)| a != b), None);
    Ok(())
}

#[test]
fn floats_round_the_same_way_whatever_came_before() -> Result<()> {
    let sums = |views: &mut dyn Iterator<Item = (usize, usize)>| {
        let (gpu, mut sums) = (open(Options::default()), Vec::new());
        let x = tabulate(&gpu, &[3, 5000], |at| (at as f32).sin() * 1e3);
        for (start, end) in views {
            let sum = new::reduce(&gpu, &x.slice(1, start..end)?, &[1], Reduction::SumOfSquares)?;
            sums.push((start, end, sum.view_as::<u32>()?.to_vec()?));
        }
        sums.sort();
        Ok::<_, cosize::Error>(sums)
    };
    let views = [(0, 48), (0, 1024), (8, 4100), (1, 50), (3, 777), (0, 1)];
    assert_eq!(sums(&mut views.into_iter())?, sums(&mut views.into_iter().rev())?);
    Ok(())
}

#[test]
fn explain_says_when_a_plan_is_shared() -> Result<()> {
    let is_shared = |gpu: &Gpu, length| {
        let account = gpu.explain(|gpu| new::softmax(gpu, &placeholder::<f32>(gpu, &[length, 100])?, 1))?;
        Ok::<_, cosize::Error>(account.contains("calls of about this size share, because it is small"))
    };
    assert!(is_shared(&adapter(), 7)?);
    assert!(!is_shared(&adapter(), 100_000)? && !is_shared(&open(Options::default().exact_plans(true)), 7)?);
    Ok(())
}

#[kernel]
fn gated(x: In<f16, (T, K)>, w: In<f16, (N, K)>, y: Out<f32, (T, N)>) {
    for (t, n) in grid(T, N) {
        let top = reduce(max, K, |k| x[(t, k)] as f32);
        y[(t, n)] = top * reduce(sum, K, |k| x[(t, k)] as f32 * w[(n, k)] as f32);
    }
}

/// Small whole numbers, whose sums are exact in any order.
fn halves(gpu: &Gpu, shape: &[usize]) -> Tensor<f16> {
    tabulate(gpu, shape, |at| f16::from_f32((at * at % 7) as f32 - 3.0))
}

const NEARBY: &str = "calls of nearly this size share";

#[test]
fn nearby_sizes_and_offsets_of_a_product_are_right_and_write_only_their_view() -> Result<()> {
    // Rows, columns and depth in turn. The last two are split.
    let shapes = [
        [131, 40, 24],
        [158, 40, 24],
        [129, 40, 24],
        [9, 141, 24],
        [9, 137, 24],
        [4, 64, 1256],
        [4, 64, 1160],
    ];
    let run = |gpu: &Gpu, expects_class: bool| {
        let (x, w, y) =
            (halves(gpu, &[170, 1280]), halves(gpu, &[150, 1280]), Tensor::<f32>::zeros(gpu, &[170, 144])?);
        let mut results = Vec::new();
        for (first, [rows, columns, depth]) in shapes.into_iter().enumerate() {
            let part = |whole: &Tensor<f16>, count| whole.slice(0, first..first + count)?.slice(1, ..depth);
            let (x, w, mut out) =
                (part(&x, rows)?, part(&w, columns)?, y.slice(0, first..first + rows)?.slice(1, ..columns)?);
            assert!(
                !expects_class || gated::explain(gpu, &x, &w, &out)?.contains(NEARBY),
                "{rows} x {columns} x {depth}"
            );
            gated::launch(gpu, &x, &w, &mut out)?;
            results.push(y.to_vec()?);
        }
        Ok::<_, cosize::Error>(results)
    };
    let expected = run(&Gpu::cpu(), false)?;
    for gpu in [adapter(), simulate_by_class()] {
        assert_eq!(run(&gpu, true)?.iter().zip(&expected).position(|(a, b)| a != b), None, "on {gpu}");
    }
    Ok(())
}

#[test]
fn a_split_sum_takes_as_many_chunks_as_each_size_has() -> Result<()> {
    let gpu = &simulate_by_class();
    let x = tabulate(gpu, &[5000, 64], |at| (at * at % 11) as u32);
    // They share a plan, and lie on both sides of a chunk's end.
    for rows in [4097, 4300, 4999] {
        let sum = |gpu: &Gpu| new::reduce(gpu, &x.slice(0, ..rows)?, &[0], Reduction::Sum);
        let account = gpu.explain(sum)?;
        assert!(account.contains(NEARBY) && account.contains("totals of chunks"), "{account}");
        let column =
            |column: usize| (0..rows).map(|row| ((64 * row + column).pow(2) % 11) as u32).sum::<u32>();
        assert_eq!(sum(gpu)?.to_vec()?, Vec::from_iter((0..64).map(column)));
    }
    Ok(())
}

#[test]
fn attention_over_a_growing_cache_sees_only_the_keys_so_far() -> Result<()> {
    let run = |gpu: &Gpu, expects_class: bool| {
        let eighths = |shape: &[usize]| tabulate(gpu, shape, |at| (at * at % 13) as f32 / 8.0 - 0.7);
        let (q, cache, mut results) = (eighths(&[2, 1, 16]), eighths(&[2, 2, 2, 160, 16]), Vec::new());
        for (layer, keys) in [(0, 129), (1, 129), (0, 150), (1, 131)] {
            let part = |which| cache.select(0, layer)?.select(0, which)?.slice(1, ..keys);
            let attend =
                |gpu: &Gpu| new::attention(gpu, &q, &part(0)?, &part(1)?, Attention::default().causal(true));
            assert!(!expects_class || gpu.explain(attend)?.contains(NEARBY));
            results.extend(attend(gpu)?.to_vec()?);
        }
        Ok::<_, cosize::Error>(results)
    };
    let (found, expected) = (run(&adapter(), true)?, run(&Gpu::cpu(), false)?);
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}\n{expected:?}");
    Ok(())
}

#[test]
fn a_large_stencil_keeps_its_exact_sizes() -> Result<()> {
    #[kernel]
    fn differences(x: In<f32, N>, y: Out<f32, N>) {
        for n in grid(N) {
            y[n] = x[n] - x[n.max(1) - 1];
        }
    }
    let account = simulate_by_class().explain(|gpu| {
        differences::launch(gpu, &placeholder(gpu, &[9_000_001])?, &mut placeholder(gpu, &[9_000_001])?)
    })?;
    assert!(!account.contains(NEARBY) && account.contains("clear of the edges"), "{account}");
    Ok(())
}
