//! Small launches share the plan of their class.

use std::collections::HashSet;

use cosize::__private::{placeholder, plans};
use cosize::ops::{self, Reduction, new};
use cosize::{Element, Gpu, Options, Result, Tensor, f16, kernel};
use cosize_tests::{adapter, open, tabulate};

#[kernel]
fn scores(q: In<f16, (H, D)>, k: In<f16, (H, T, D)>, out: Out<f32, (H, T)>) {
    for (h, t) in grid(H, T) {
        out[(h, t)] = reduce(sum, D, |d| q[(h, d)] as f32 * k[(h, t, d)] as f32);
    }
}

#[kernel]
fn mix(p: In<f32, (H, T)>, v: In<f16, (H, T, D)>, out: Out<f16, (H, D)>) {
    for (h, d) in grid(H, D) {
        out[(h, d)] = reduce(sum, T, |t| p[(h, t)] * v[(h, t, d)] as f32) as f16;
    }
}

#[kernel]
fn norm(x: In<f16, (T, K)>, gain: In<f16, K>, y: Out<f16, (T, K)>) {
    for t in grid(T) {
        let squares = reduce(sum, K, |k| (x[(t, k)] as f32).powi(2));
        for k in grid(K) {
            y[(t, k)] = (x[(t, k)] as f32 * gain[k] as f32 / squares.sqrt()) as f16;
        }
    }
}

const LONGEST: usize = 4096;

/// A tensor of this shape: a new one, or the start of one whose `axis` is the longest.
fn sized<T: Element>(gpu: &Gpu, shape: &[usize], axis: usize, is_slice: bool) -> Result<Tensor<T>> {
    let mut whole = shape.to_vec();
    whole[axis] = if is_slice { LONGEST } else { shape[axis] };
    placeholder(gpu, &whole)?.slice(axis, ..shape[axis])
}

#[test]
fn an_axis_that_grows_takes_at_most_four_shaders() -> Result<()> {
    type Launch = fn(&Gpu, usize, bool) -> Result<()>;
    let kernels: [(&str, Launch); 7] = [
        ("sum", |gpu, n, of| {
            new::reduce(gpu, &sized::<f32>(gpu, &[n], 0, of)?, &[0], Reduction::Sum).map(drop)
        }),
        ("scan", |gpu, n, of| new::scan(gpu, &sized::<f32>(gpu, &[n], 0, of)?, 0, Reduction::Sum).map(drop)),
        ("softmax", |gpu, t, of| new::softmax(gpu, &sized::<f32>(gpu, &[9, t], 1, of)?, 1).map(drop)),
        ("gather", |gpu, t, of| {
            new::gather(gpu, &placeholder::<f16>(gpu, &[999, 576])?, &sized::<u32>(gpu, &[t], 0, of)?, 0)
                .map(drop)
        }),
        ("scores", |gpu, t, of| {
            let (q, k) = (placeholder(gpu, &[9, 64])?, sized(gpu, &[9, t, 64], 1, of)?);
            scores::launch(gpu, &q, &k, &mut sized(gpu, &[9, t], 1, of)?)
        }),
        ("mix", |gpu, t, of| {
            let (p, v) = (sized(gpu, &[9, t], 1, of)?, sized(gpu, &[9, t, 64], 1, of)?);
            mix::launch(gpu, &p, &v, &mut placeholder(gpu, &[9, 64])?)
        }),
        ("norm", |gpu, t, of| {
            let x = sized(gpu, &[t, 576], 0, of)?;
            norm::launch(gpu, &x, &placeholder(gpu, &[576])?, &mut sized(gpu, &[t, 576], 0, of)?)
        }),
    ];
    let mut counts = Vec::new();
    for ((name, launch), is_slice) in kernels.into_iter().flat_map(|own| [(own, false), (own, true)]) {
        let (gpu, mut sizes) = (open(Options::default()), (1..140).chain((140..=LONGEST).step_by(43)));
        let plans = plans(&gpu, |gpu| sizes.try_for_each(|size| launch(gpu, size, is_slice)))?;
        let shaders: HashSet<_> =
            plans.iter().flat_map(|plan| &plan.dispatches).map(|own| own.shader.id).collect();
        counts.push((name, is_slice, shaders.len()));
    }
    assert!(counts.iter().all(|(.., count)| *count <= 4), "{counts:?}");
    Ok(())
}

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
