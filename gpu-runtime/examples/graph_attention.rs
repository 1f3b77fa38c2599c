//! One head of a graph-attention layer, and its backward pass, checked by finite differences.
//!
//! Each node takes a weighted mean of the features of the nodes with an edge to it. The weights are a softmax, over
//! those edges, of `leaky(h[from] . a[0] + h[to] . a[1])`. Edges are sorted by the node that they go to.

#[path = "common/harness.rs"]
mod harness;

use cosize::{Segments, Tensor, device, kernel, ops};
use harness::{compare, noise};

const NODES: usize = 43;
const FEATURES: usize = 7;

#[device]
const LEAK: f32 = 0.2;

#[device]
fn slope(z: f32) -> f32 {
    if z > 0.0 { 1.0 } else { LEAK }
}

#[device]
fn leaky(z: f32) -> f32 {
    z * slope(z)
}

/// Each node's part in the score of an edge: `part[0]` as its source, and `part[1]` as its target.
#[kernel]
fn project(h: In<f32, (N, F)>, a: In<f32, (Fixed<2>, F)>, part: Out<f32, (Fixed<2>, N)>) {
    for (end, n) in grid(2, N) {
        part[(end, n)] = reduce(sum, F, |f| h[(n, f)] * a[(end, f)]);
    }
}

#[kernel]
fn attend(edges: Segments<N, E>, from: In<Index<N>, E>, part: In<f32, (Fixed<2>, N)>, weight: Out<f32, E>) {
    for n in grid(N) {
        let high = reduce(max, edges[n], |e| leaky(part[(0, from[e])] + part[(1, n)]));
        let total = reduce(sum, edges[n], |e| (leaky(part[(0, from[e])] + part[(1, n)]) - high).exp());
        for e in edges[n] {
            weight[e] = (leaky(part[(0, from[e])] + part[(1, n)]) - high).exp() / total;
        }
    }
}

#[kernel]
fn aggregate(
    edges: Segments<N, E>,
    from: In<Index<N>, E>,
    weight: In<f32, E>,
    h: In<f32, (N, F)>,
    out: Out<f32, (N, F)>,
) {
    for (n, f) in grid(N, F) {
        out[(n, f)] = reduce(sum, edges[n], |e| weight[e] * h[(from[e], f)]);
    }
}

/// Back through the softmax, to the score of each edge before `leaky`.
#[kernel]
fn score_gradients(
    edges: Segments<N, E>,
    from: In<Index<N>, E>,
    part: In<f32, (Fixed<2>, N)>,
    weight: In<f32, E>,
    h: In<f32, (N, F)>,
    out: In<f32, (N, F)>,
    d_out: In<f32, (N, F)>,
    d_score: Out<f32, E>,
) {
    for e in grid(E) {
        let to = edges.of(e);
        let above_mean = reduce(sum, F, |f| d_out[(to, f)] * (h[(from[e], f)] - out[(to, f)]));
        d_score[e] = weight[e] * above_mean * slope(part[(0, from[e])] + part[(1, to)]);
    }
}

/// What flows back to the target of each edge is a segmented sum, and to its source a scatter.
#[kernel]
fn part_gradients(
    edges: Segments<N, E>,
    from: In<Index<N>, E>,
    d_score: In<f32, E>,
    d_source: InOut<f32, N>,
    d_target: Out<f32, N>,
) {
    for n in grid(N) {
        d_target[n] = reduce(sum, edges[n], |e| d_score[e]);
    }
    for e in grid(E) {
        d_source[from[e]].merge(sum, d_score[e]);
    }
}

#[kernel]
fn project_gradients(
    d_part: In<f32, (Fixed<2>, N)>,
    h: In<f32, (N, F)>,
    a: In<f32, (Fixed<2>, F)>,
    d_h: Out<f32, (N, F)>,
    d_a: Out<f32, (Fixed<2>, F)>,
) {
    for (n, f) in grid(N, F) {
        d_h[(n, f)] = d_part[(0, n)] * a[(0, f)] + d_part[(1, n)] * a[(1, f)];
    }
    for (end, f) in grid(2, F) {
        d_a[(end, f)] = reduce(sum, N, |n| d_part[(end, n)] * h[(n, f)]);
    }
}

#[kernel]
fn aggregate_gradients(
    edges: Segments<N, E>,
    from: In<Index<N>, E>,
    weight: In<f32, E>,
    d_out: In<f32, (N, F)>,
    d_h: InOut<f32, (N, F)>,
) {
    for (e, f) in grid(E, F) {
        d_h[(from[e], f)].merge(sum, weight[e] * d_out[(edges.of(e), f)]);
    }
}

/// The layer in f64. `inputs` is `h`, then `a`.
fn reference(sources: &[Vec<u32>], inputs: &[f64]) -> Vec<f64> {
    let row = |at: usize| &inputs[at * FEATURES..][..FEATURES];
    let dot = |a: usize, b: usize| row(a).iter().zip(row(b)).map(|(a, b)| a * b).sum::<f64>();
    let mut out = vec![0.0; NODES * FEATURES];
    for (to, sources) in sources.iter().enumerate() {
        let scores = sources.iter().map(|&from| dot(from as usize, NODES) + dot(to, NODES + 1));
        let weights: Vec<_> = scores.map(|z| z.max(f64::from(LEAK) * z).exp()).collect();
        let total: f64 = weights.iter().sum();
        for (&from, weight) in sources.iter().zip(weights) {
            for (f, feature) in row(from as usize).iter().enumerate() {
                out[to * FEATURES + f] += weight / total * feature;
            }
        }
    }
    out
}

/// The gradient of `out . d_out` with respect to each input, by central differences.
fn finite_differences(sources: &[Vec<u32>], inputs: &[f64], d_out: &[f32]) -> Vec<f64> {
    const STEP: f64 = 1e-6;
    let loss = |at: usize, change: f64| {
        let mut inputs = inputs.to_vec();
        inputs[at] += change;
        reference(sources, &inputs).iter().zip(d_out).map(|(out, &d)| out * f64::from(d)).sum::<f64>()
    };
    (0..inputs.len()).map(|at| (loss(at, STEP) - loss(at, -STEP)) / (2.0 * STEP)).collect()
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        // Some nodes have no edge, and one has many.
        let degree = |node: usize| if node == 5 { 150 } else { node % 6 };
        let any_node = |draw: &f32| (draw.abs() * (NODES - 1) as f32) as u32;
        let sources: Vec<Vec<_>> =
            (0..NODES).map(|node| noise(degree(node), node as u64).iter().map(any_node).collect()).collect();
        let offsets: Vec<_> = (0..=NODES).map(|node| (0..node).map(degree).sum::<usize>() as u32).collect();
        let (inputs, upstream) = (noise((NODES + 2) * FEATURES, 100), noise(NODES * FEATURES, 101));

        let edges = Segments::new(gpu, &offsets)?;
        let from = Tensor::from_slice(gpu, &sources.concat(), &[edges.items()])?;
        let packed = Tensor::from_slice(gpu, &inputs, &[NODES + 2, FEATURES])?;
        let (h, a) = (packed.slice(0, ..NODES)?, packed.slice(0, NODES..)?);
        let zeros = |shape: &[usize]| Tensor::<f32>::zeros(gpu, shape);

        let (mut part, mut weight, mut out) =
            (zeros(&[2, NODES])?, zeros(&[edges.items()])?, zeros(&[NODES, FEATURES])?);
        project::launch(gpu, &h, &a, &mut part)?;
        attend::launch(gpu, &edges, &from, &part, &mut weight)?;
        aggregate::launch(gpu, &edges, &from, &weight, &h, &mut out)?;

        // Both scatters go to the edges' sources, so those are sorted once.
        let by_source = ops::group_by(gpu, &from, NODES)?;
        let d_out = Tensor::from_slice(gpu, &upstream, &[NODES, FEATURES])?;
        let (mut d_score, d_part) = (zeros(&[edges.items()])?, zeros(&[2, NODES])?);
        let (mut d_h, mut d_a) = (zeros(&[NODES, FEATURES])?, zeros(&[2, FEATURES])?);
        score_gradients::launch(gpu, &edges, &from, &part, &weight, &h, &out, &d_out, &mut d_score)?;
        part_gradients::launch(
            gpu,
            &edges,
            &by_source,
            &d_score,
            &mut d_part.select(0, 0)?,
            &mut d_part.select(0, 1)?,
        )?;
        project_gradients::launch(gpu, &d_part, &h, &a, &mut d_h, &mut d_a)?;
        aggregate_gradients::launch(gpu, &edges, &by_source, &weight, &d_out, &mut d_h)?;

        let inputs: Vec<_> = inputs.into_iter().map(f64::from).collect();
        compare("forward", &out.to_vec()?, &reference(&sources, &inputs), 1e-5)?;
        let gradients = [d_h.to_vec()?, d_a.to_vec()?].concat();
        compare("backward", &gradients, &finite_differences(&sources, &inputs, &upstream), 1e-4)
    })
}
