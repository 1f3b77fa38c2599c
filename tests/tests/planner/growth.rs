//! The shaders that a kernel takes while one of its axes grows.

use std::collections::HashSet;

use cosize::__private::{placeholder, plans, simulate_by_class};
use cosize::ops::{self, Attention, Order, Reduction, Scatter, Ties, new};
use cosize::{Element, Gpu, Result, Tensor, f16, kernel};
use cosize_tests::tabulate;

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

#[kernel]
fn append(rows: In<f16, (T, D)>, pos: u32, cache: Out<f16, (S, D)>) {
    for (t, d) in grid(T, D) {
        cache[(pos + t, d)] = rows[(t, d)];
    }
}

#[kernel]
fn prefix_mean(cache: In<f32, (S, D)>, pos: In<u32, ()>, out: Out<f32, D>) {
    for d in grid(D) {
        out[d] = reduce(sum, 0..pos[()] + 1, |s| cache[(s, d)]) / (pos[()] + 1) as f32;
    }
}

#[kernel]
fn causal_softmax(x: In<f32, (H, T, T)>, y: Out<f32, (H, T, T)>) {
    for (h, t) in grid(H, T) {
        let top = reduce(max, 0..t + 1, |s| x[(h, t, s)]);
        let total = reduce(sum, 0..t + 1, |s| (x[(h, t, s)] - top).exp());
        for s in grid(T) {
            y[(h, t, s)] = if s <= t { (x[(h, t, s)] - top).exp() / total } else { 0.0 };
        }
    }
}

#[kernel]
fn rope(x: In<f16, (T, H, D)>, turns: In<f32, (S, P, Fixed<2>)>, pos: u32, y: Out<f16, (T, H, D)>) {
    for (t, h, p) in grid(T, H, P) {
        let ([cos, sin], a, b) = (turns[(pos + t, p)], x[(t, h, p as u32)] as f32, x[(t, h, p + P)] as f32);
        y[(t, h, p as u32)] = (a * cos - b * sin) as f16;
        y[(t, h, p + P)] = (a * sin + b * cos) as f16;
    }
}

#[kernel]
fn smooth(x: In<f32, N>, y: Out<f32, N>) {
    for n in grid(N) {
        y[n] = x[n.max(1) - 1] + x[n] + x[(n + 1).min(N - 1)];
    }
}

#[kernel]
fn linear(x: In<f16, (T, K)>, w: In<f16, (N, K)>, y: Out<f16, (T, N)>) {
    for (t, n) in grid(T, N) {
        y[(t, n)] = reduce(sum, K, |k| x[(t, k)] as f32 * w[(n, k)] as f32) as f16;
    }
}

const LONGEST: usize = 4096;

/// Makes tensors with one length of the axis that grows.
struct Stage<'a> {
    gpu: &'a Gpu,
    length: usize,
    /// Whether each is the start of one with the longest axis, or else a new one.
    is_slice: bool,
}

/// Stands for that length in a shape.
const N: usize = usize::MAX;

impl Stage<'_> {
    fn of<T: Element>(&self, shape: &[usize]) -> Tensor<T> {
        let room = if self.is_slice { LONGEST } else { self.length };
        let whole = Vec::from_iter(shape.iter().map(|&own| if own == N { room } else { own }));
        let growing = (0..shape.len()).filter(|&axis| shape[axis] == N);
        growing
            .fold(placeholder(self.gpu, &whole).unwrap(), |own, axis| own.slice(axis, ..self.length).unwrap())
    }
}

type Launch = fn(&Gpu, &Stage) -> Result<()>;

fn sum(gpu: &Gpu, x: Tensor<f32>, axis: usize) -> Result<()> {
    new::reduce(gpu, &x, &[axis], Reduction::Sum).map(drop)
}

fn attention(gpu: &Gpu, q: Tensor<f16>, k: Tensor<f16>, v: Tensor<f16>) -> Result<()> {
    new::attention(gpu, &q, &k, &v, Attention::default().causal(true)).map(drop)
}

fn scatter_add<T: Element>(
    gpu: &Gpu,
    updates: Tensor<T>,
    ids: Tensor<u32>,
    mut table: Tensor<T>,
) -> Result<()> {
    ops::scatter(gpu, &updates, &ids, 0, Scatter::new(Reduction::Sum), &mut table)
}

/// Those that a kernel takes from 1 to [`LONGEST`]. The lengths have each alignment, on each side of where plans change.
fn shaders(launch: Launch, is_slice: bool) -> Result<usize> {
    let mut lengths = [
        1, 2, 3, 4, 8, 9, 16, 17, 33, 64, 65, 66, 68, 128, 129, 257, 511, 512, 513, 1025, 1026, 1028, 2047,
        2048, 2049, 2050, 2052, LONGEST,
    ]
    .into_iter();
    let plans = plans(&simulate_by_class(), |gpu| {
        lengths.try_for_each(|length| launch(gpu, &Stage { gpu, length, is_slice }))
    })?;
    Ok(plans.iter().flat_map(|plan| &plan.dispatches).map(|own| own.shader.id).collect::<HashSet<_>>().len())
}

#[test]
fn an_axis_that_grows_takes_at_most_four_shaders() -> Result<()> {
    let kernels: &[(&str, Launch)] = &[
        ("sum", |gpu, s| sum(gpu, s.of(&[N]), 0)),
        ("sum rows", |gpu, s| sum(gpu, s.of(&[N, 768]), 1)),
        ("sum along", |gpu, s| sum(gpu, s.of(&[512, N]), 1)),
        ("sum down", |gpu, s| sum(gpu, s.of(&[N, 768]), 0)),
        ("argmax", |gpu, s| new::argmax(gpu, &s.of::<f32>(&[8, N]), &[1], Ties::First).map(drop)),
        ("scan", |gpu, s| new::scan(gpu, &s.of::<f32>(&[N]), 0, Reduction::Sum).map(drop)),
        ("softmax", |gpu, s| new::softmax(gpu, &s.of::<f32>(&[9, N]), 1).map(drop)),
        ("softmax many", |gpu, s| new::softmax(gpu, &s.of::<f32>(&[1024, N]), 1).map(drop)),
        ("softmax words", |gpu, s| new::softmax(gpu, &s.of::<f32>(&[N, 32000]), 1).map(drop)),
        ("norm", |gpu, s| norm::launch(gpu, &s.of(&[N, 576]), &s.of(&[576]), &mut s.of(&[N, 576]))),
        ("norm wide", |gpu, s| norm::launch(gpu, &s.of(&[N, 4096]), &s.of(&[4096]), &mut s.of(&[N, 4096]))),
        ("cast", |gpu, s| new::cast::<f16>(gpu, &s.of::<f32>(&[N, 576])).map(drop)),
        ("cast wide", |gpu, s| new::cast::<f16>(gpu, &s.of::<f32>(&[N, 4096])).map(drop)),
        ("transpose", |gpu, s| new::copy(gpu, &s.of::<f32>(&[N, 576]).permute(&[1, 0])?).map(drop)),
        ("smooth", |gpu, s| smooth::launch(gpu, &s.of(&[N]), &mut s.of(&[N]))),
        ("rope", |gpu, s| {
            rope::launch(gpu, &s.of(&[N, 9, 64]), &s.of(&[8192, 32, 2]), 0, &mut s.of(&[N, 9, 64]))
        }),
        ("gather", |gpu, s| new::gather(gpu, &s.of::<f16>(&[999, 576]), &s.of::<u32>(&[N]), 0).map(drop)),
        ("gather wide", |gpu, s| {
            new::gather(gpu, &s.of::<f16>(&[999, 4096]), &s.of::<u32>(&[N]), 0).map(drop)
        }),
        ("append", |gpu, s| append::launch(gpu, &s.of(&[N, 192]), 0, &mut s.of(&[8192, 192]))),
        ("append copy", |gpu, s| {
            ops::copy(gpu, &s.of::<f16>(&[3, 64]), &mut s.of(&[3, N, 64]).select(1, s.length - 1)?)
        }),
        ("prefix mean", |gpu, s| prefix_mean::launch(gpu, &s.of(&[N, 64]), &s.of(&[]), &mut s.of(&[64]))),
        ("scores", |gpu, s| scores::launch(gpu, &s.of(&[9, 64]), &s.of(&[9, N, 64]), &mut s.of(&[9, N]))),
        ("scores wide", |gpu, s| {
            scores::launch(gpu, &s.of(&[32, 128]), &s.of(&[32, N, 128]), &mut s.of(&[32, N]))
        }),
        ("mix", |gpu, s| mix::launch(gpu, &s.of(&[9, N]), &s.of(&[9, N, 64]), &mut s.of(&[9, 64]))),
        ("scatter ints", |gpu, s| scatter_add::<u32>(gpu, s.of(&[N]), s.of(&[N]), s.of(&[1000]))),
        ("sort", |gpu, s| new::sort(gpu, &s.of::<f32>(&[N]), 0, Order::Descending).map(drop)),
        ("top k rows", |gpu, s| new::top_k(gpu, &s.of::<f32>(&[N, 64]), 1, 8, Order::Descending).map(drop)),
    ];
    let mut counts = Vec::new();
    for &(name, launch) in kernels {
        counts.push((name, [shaders(launch, false)?, shaders(launch, true)?]));
    }
    counts.retain(|(_, counts)| counts.iter().any(|count| !(1..=4).contains(count)));
    assert_eq!(counts, []);
    Ok(())
}

#[test]
fn so_does_attention() -> Result<()> {
    let kernels: &[(&str, Launch)] = &[
        ("attention one", |gpu, s| attention(gpu, s.of(&[8, 1, 64]), s.of(&[8, N, 64]), s.of(&[8, N, 64]))),
        ("attention grouped", |gpu, s| {
            attention(gpu, s.of(&[32, 1, 64]), s.of(&[8, N, 64]), s.of(&[8, N, 64]))
        }),
        ("attention prompt", |gpu, s| {
            attention(gpu, s.of(&[8, N, 64]), s.of(&[8, N, 64]), s.of(&[8, N, 64]))
        }),
    ];
    for &(name, launch) in kernels {
        let count = shaders(launch, true)?;
        assert!((1..=4).contains(&count), "{name} takes {count}");
    }
    Ok(())
}

#[test]
fn and_a_product_whose_depth_is_not_split() -> Result<()> {
    fn layer<const COLUMNS: usize, const DEPTH: usize>(gpu: &Gpu, s: &Stage) -> Result<()> {
        linear::launch(gpu, &s.of(&[N, DEPTH]), &s.of(&[COLUMNS, DEPTH]), &mut s.of(&[N, COLUMNS]))
    }
    let kernels: [Launch; 5] =
        [layer::<1536, 576>, layer::<576, 1536>, layer::<2048, 2048>, layer::<8192, 2048>, |gpu, s| {
            new::matmul(gpu, &s.of::<f32>(&[N, 256]), &s.of(&[256, 256])).map(drop)
        }];
    let counts = kernels.into_iter().map(|launch| shaders(launch, false)).collect::<Result<Vec<_>>>()?;
    assert!(counts.iter().all(|count| (1..=4).contains(count)), "{counts:?}");
    Ok(())
}

/// The manual lists these kinds, each with its bound here.
#[test]
fn other_kernels_take_a_bounded_number() -> Result<()> {
    let kernels: &[(&str, usize, Launch)] = &[
        ("scan down", 5, |gpu, s| new::scan(gpu, &s.of::<f32>(&[N, 64]), 0, Reduction::Sum).map(drop)),
        ("mix wide", 7, |gpu, s| {
            mix::launch(gpu, &s.of(&[32, N]), &s.of(&[32, N, 128]), &mut s.of(&[32, 128]))
        }),
        ("scatter bins", 5, |gpu, s| scatter_add::<f32>(gpu, s.of(&[N]), s.of(&[N]), s.of(&[16]))),
        ("scatter floats", 25, |gpu, s| scatter_add::<f32>(gpu, s.of(&[N]), s.of(&[N]), s.of(&[1000]))),
        ("scatter rows", 35, |gpu, s| scatter_add::<f32>(gpu, s.of(&[N, 64]), s.of(&[N]), s.of(&[1000, 64]))),
        ("top k", 7, |gpu, s| {
            new::top_k(gpu, &s.of::<f32>(&[4, N]), 1, s.length.min(8), Order::Descending).map(drop)
        }),
        ("linear deep", 6, |gpu, s| {
            linear::launch(gpu, &s.of(&[N, 4096]), &s.of(&[4096, 4096]), &mut s.of(&[N, 4096]))
        }),
        ("matmul f32", 7, |gpu, s| {
            new::matmul(gpu, &s.of::<f32>(&[N, 2048]), &s.of(&[2048, 2048])).map(drop)
        }),
        ("matmul depth", 16, |gpu, s| new::matmul(gpu, &s.of::<f32>(&[64, N]), &s.of(&[N, 64])).map(drop)),
        ("softmax square", 30, |gpu, s| new::softmax(gpu, &s.of::<f32>(&[9, N, N]), 2).map(drop)),
        ("causal softmax", 18, |gpu, s| {
            causal_softmax::launch(gpu, &s.of(&[9, N, N]), &mut s.of(&[9, N, N]))
        }),
    ];
    let mut counts = Vec::new();
    for &(name, most, launch) in kernels {
        counts.push((name, most, shaders(launch, false)?));
    }
    assert!(counts.iter().all(|(_, most, count)| count <= most), "{counts:?}");
    Ok(())
}

#[test]
fn a_shader_that_other_sizes_made_gives_the_right_result() -> Result<()> {
    // Small whole numbers, whose sums are exact in any order.
    let run = |gpu: &Gpu, n: usize| {
        let whole = |shape: &[usize]| tabulate(gpu, shape, |at| (at * at % 5) as f32 - 2.0);
        let halves = |shape: &[usize]| tabulate(gpu, shape, |at| f16::from_f32((at * at % 3) as f32 - 1.0));
        let [mut smoothed, mut table] = [Tensor::zeros(gpu, &[n])?, whole(&[7, 4])];
        smooth::launch(gpu, &whole(&[n]), &mut smoothed)?;
        let ids = tabulate(gpu, &[n], |at| (at * at % 7) as u32);
        ops::scatter(gpu, &whole(&[n, 4]), &ids, 0, Reduction::Sum, &mut table)?;
        let mut product = Tensor::zeros(gpu, &[n, 32])?;
        linear::launch(gpu, &halves(&[n, 16]), &halves(&[32, 16]), &mut product)?;
        let turned = new::copy(gpu, &halves(&[n, 6]).transpose())?;
        let narrow = [product.to_vec()?, turned.to_vec()?];
        Ok::<_, cosize::Error>(([smoothed.to_vec()?, table.to_vec()?], narrow))
    };
    // The second order has whole tiles and vectors before any ragged size.
    for lengths in [[17, 18, 24, 64, 65, 72], [64, 24, 128, 40, 19, 20]] {
        let gpu = simulate_by_class();
        for length in lengths {
            assert_eq!(run(&gpu, length)?, run(&Gpu::cpu(), length)?, "at {length}");
        }
    }
    Ok(())
}
