//! PageRank, on the "is a kind of" graph of WordNet's nouns or on a Matrix Market file.
//!
//! ```sh
//! cargo run --release --example pagerank [-- FILE.mtx]
//! ```
//!
//! Each entry `i j` of the file that is not zero is an edge from node `i` to node `j`, whatever its size. A node
//! without edges of its own spreads its rank evenly. The WordNet graph is under the licence in `data/WORDNET_LICENSE.txt`.

#[path = "common/matrix_market.rs"]
mod matrix_market;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use cosize::{Gpu, Tensor, kernel, ops};
use matrix_market::Matrix;

const DAMPING: f32 = 0.85;
/// It stops once a step moves less rank than this, in all.
const TOLERANCE: f32 = 1e-7;
/// Each step shrinks the error by the damping, so after this many only rounding is left.
const MOST_STEPS: usize = 120;
/// Reading the change back waits for the device, so it is done only this often.
const STEPS_PER_CHECK: usize = 10;

#[kernel]
fn count_edges(from: In<Index<N>, E>, degree: InOut<u32, N>) {
    for e in grid(E) {
        degree[from[e]].merge(sum, 1);
    }
}

/// The rank of the nodes that have no edge to pass it along.
#[kernel]
fn stranded_rank(rank: In<f32, N>, degree: In<u32, N>, stranded: Out<f32, ()>) {
    stranded[()] = reduce(sum, N, |n| if degree[n] == 0 { rank[n] } else { 0.0 });
}

/// What every node gets, whatever its edges.
#[kernel]
fn teleport(stranded: In<f32, ()>, damping: f32, next: Out<f32, N>) {
    for n in grid(N) {
        next[n] = (1.0 - damping + damping * stranded[()]) / N as f32;
    }
}

/// Gathers, scales and scatters in one kernel. The sum into each node has the same bits on every run.
#[kernel]
fn propagate(
    rank: In<f32, N>,
    degree: In<u32, N>,
    from: In<Index<N>, E>,
    to: In<Index<N>, E>,
    damping: f32,
    next: InOut<f32, N>,
) {
    for e in grid(E) {
        next[to[e]].merge(sum, damping * rank[from[e]] / degree[from[e]] as f32);
    }
}

#[kernel]
fn distance(a: In<f32, N>, b: In<f32, N>, total: Out<f32, ()>) {
    total[()] = reduce(sum, N, |n| (a[n] - b[n]).abs());
}

/// Where each edge starts, and where it ends. A zero is no edge, though an `array` file lists every one.
fn edges(graph: &Matrix) -> (Vec<u32>, Vec<u32>) {
    graph.entries.iter().filter(|&&(.., value)| value != 0.0).map(|&(from, to, _)| (from, to)).unzip()
}

/// The rank of each node, and the number of steps that it took.
fn pagerank(gpu: &Gpu, graph: &Matrix) -> cosize::Result<(Vec<f32>, usize)> {
    let (from, to) = edges(graph);
    let (nodes, edges) = (graph.rows, from.len());
    let from = Tensor::from_slice(gpu, &from, &[edges])?;
    // Sorted by their target once, for all the steps.
    let to = ops::group_by(gpu, &Tensor::from_slice(gpu, &to, &[edges])?, nodes)?;
    let mut degree = Tensor::zeros(gpu, &[nodes])?;
    count_edges::launch(gpu, &from, &mut degree)?;

    let (mut rank, mut next) = (Tensor::zeros(gpu, &[nodes])?, Tensor::zeros(gpu, &[nodes])?);
    let (mut stranded, mut change) = (Tensor::zeros(gpu, &[])?, Tensor::zeros(gpu, &[])?);
    ops::fill(gpu, 1.0 / nodes as f32, &mut rank)?;
    let mut steps = 0;
    loop {
        for _ in 0..STEPS_PER_CHECK {
            stranded_rank::launch(gpu, &rank, &degree, &mut stranded)?;
            teleport::launch(gpu, &stranded, DAMPING, &mut next)?;
            propagate::launch(gpu, &rank, &degree, &from, &to, DAMPING, &mut next)?;
            std::mem::swap(&mut rank, &mut next);
        }
        steps += STEPS_PER_CHECK;
        distance::launch(gpu, &rank, &next, &mut change)?;
        if change.item()? < TOLERANCE || steps >= MOST_STEPS {
            return Ok((rank.to_vec()?, steps));
        }
    }
}

fn wordnet() -> Result<Matrix, Box<dyn Error>> {
    Matrix::parse(include_str!("data/wordnet_noun_hypernyms.mtx"))
}

/// The five best nodes, counted from 1, with their ranks.
fn top_five(ranks: &[f32]) -> Vec<(usize, f32)> {
    let mut nodes: Vec<(usize, f32)> = (1..).zip(ranks.iter().copied()).collect();
    nodes.sort_by(|a, b| b.1.total_cmp(&a.1));
    nodes.truncate(5);
    nodes
}

fn run() -> Result<(), Box<dyn Error>> {
    let graph = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => wordnet()?,
        [path] if path != "-h" && path != "--help" => Matrix::read(path.as_ref())?,
        _ => return Err("usage: pagerank [FILE.mtx]".into()),
    };
    if graph.rows != graph.columns {
        return Err(format!(
            "a graph's matrix is square, but this one is {} x {}",
            graph.rows, graph.columns
        )
        .into());
    }
    let gpu = Gpu::new()?;
    println!("adapter: {gpu}");
    println!("graph: {} nodes, {} edges", graph.rows, edges(&graph).0.len());
    let start = Instant::now();
    let (ranks, steps) = pagerank(&gpu, &graph)?;
    println!("time: {:.1?} for {steps} steps, with upload and shader compilation", start.elapsed());
    for (node, rank) in top_five(&ranks) {
        println!("node {node:>7}  rank {rank:.8}");
    }
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter() -> Gpu {
        Gpu::with_options(cosize::Options::default().require_adapter(true)).unwrap()
    }

    #[test]
    fn wordnet_has_the_ranks_that_networkx_gives() {
        let expected =
            [(1, 0.054_830_1), (3, 0.032_434), (2, 0.032_050_51), (5, 0.022_512_47), (6, 0.021_321_73)];
        let (ranks, _) = pagerank(&adapter(), &wordnet().unwrap()).unwrap();
        for ((node, rank), (expected_node, expected_rank)) in top_five(&ranks).into_iter().zip(expected) {
            assert!(
                node == expected_node && (rank - expected_rank).abs() < 1e-6,
                "node {node} has rank {rank}"
            );
        }
    }

    #[test]
    fn a_path_has_the_same_ranks_however_it_is_written() {
        let files = [
            "%%MatrixMarket matrix coordinate pattern general\n3 3 4\n1 2\n2 1\n2 3\n3 2\n",
            "%%MatrixMarket matrix coordinate pattern symmetric\r\n% a path\r\n3 3 2\r\n2 1\r\n3 2",
            "\u{feff}%%MatrixMarket matrix coordinate Integer symmetric\n\n3 3 2\n2\t1\t7\n 3 2 -1 \n\n",
            "%%MatrixMarket matrix\u{a0}coordinate  real skew-symmetric\n3 3 2\n2 1 .5\n3 2 1E3\n",
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 4\n2 1 1\n3 1 0\n3 2 1\n3 3 -0.0\n",
            "%%MatrixMarket matrix array integer general\n3 3\n0\n1\n0\n1\n0\n1\n0\n1\n0\n",
            "%%MatrixMarket matrix array real symmetric\n3 3\n0\n2.5\n0\n0\n1\n0\n",
        ];
        for file in files {
            let (ranks, _) = pagerank(&Gpu::cpu(), &Matrix::parse(file).unwrap()).unwrap();
            let expected = [19.0 / 74.0, 36.0 / 74.0, 19.0 / 74.0];
            assert!(ranks.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{ranks:?} from {file:?}");
        }
    }

    #[test]
    fn a_matrix_of_zeros_has_even_ranks() {
        let graph = Matrix::parse("%%MatrixMarket matrix array real general\n2 2\n0\n0\n0\n0\n").unwrap();
        let (ranks, _) = pagerank(&adapter(), &graph).unwrap();
        assert!(
            edges(&graph).0.is_empty() && ranks.iter().all(|rank| (rank - 0.5).abs() < 1e-6),
            "{ranks:?}"
        );
    }

    #[test]
    fn damaged_files_are_refused() {
        for body in ["", "2 2 2\n1 2\n", "2 2 1\n1 3\n", "2 2 1\n0 1\n", "2 2 1\n1 x\n", "5000000000 1 0\n"] {
            let file = format!("%%MatrixMarket matrix coordinate pattern general\n{body}");
            assert!(Matrix::parse(&file).is_err(), "{body:?}");
        }
    }
}
