//! Small launches share the plan of their class.

use cosize::__private::placeholder;
use cosize::ops::{self, Reduction, new};
use cosize::{Gpu, Options, Result, Tensor};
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
