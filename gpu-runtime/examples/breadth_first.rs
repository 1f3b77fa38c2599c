//! Breadth-first search by frontiers, from "entity" through the "is a kind of" graph of WordNet's nouns.
//!
//! Each level expands only its frontier. The frontier and its size stay on the device, and the host reads back only
//! whether the search is done. The graph is under the licence in `data/WORDNET_LICENSE.txt`.

#[expect(dead_code, reason = "this example needs no noise")]
#[path = "common/harness.rs"]
mod harness;
#[expect(dead_code, reason = "this example reads no file")]
#[path = "common/matrix_market.rs"]
mod matrix_market;

use std::collections::VecDeque;

use cosize::{Gpu, Segments, Tensor, kernel, ops};
use harness::{Outcome, compare};
use matrix_market::Matrix;

/// The first noun of WordNet.
const ENTITY: usize = 0;
const UNREACHED: u32 = u32::MAX;
/// Reading the count back waits for the device, so it is done only this often. An empty frontier changes nothing.
const LEVELS_PER_CHECK: u32 = 4;

/// A node that was reached before keeps its smaller depth.
#[kernel]
fn expand(
    frontier: In<Index<N>, F>,
    count: In<u32, ()>,
    edges: Segments<N, E>,
    to: In<Index<N>, E>,
    level: u32,
    depth: InOut<u32, N>,
) {
    for f in 0..count[()] {
        for e in edges[frontier[f]] {
            depth[to[e]].merge(min, level + 1);
        }
    }
}

#[kernel]
fn flag_level(depth: In<u32, N>, level: u32, flags: Out<bool, N>) {
    for n in grid(N) {
        flags[n] = depth[n] == level;
    }
}

#[kernel]
fn count_levels(depth: In<u32, N>, sizes: InOut<u32, L>) {
    for n in grid(N) {
        if depth[n] < L {
            sizes[depth[n]].merge(sum, 1);
        }
    }
}

/// Each node's neighbours, with every edge taken in both directions.
fn neighbours(graph: &Matrix) -> Vec<Vec<u32>> {
    let mut lists = vec![Vec::new(); graph.rows];
    for &(from, to, _) in &graph.entries {
        lists[from as usize].push(to);
        lists[to as usize].push(from);
    }
    lists
}

/// The depth of each node, and the number of nodes at each depth.
fn search(gpu: &Gpu, lists: &[Vec<u32>], source: usize) -> cosize::Result<(Vec<u32>, Vec<u32>)> {
    let (nodes, to) = (lists.len(), lists.concat());
    let lengths: Vec<_> = lists.iter().map(|list| list.len() as u32).collect();
    let edges = Segments::from_lengths(gpu, &Tensor::from_slice(gpu, &lengths, &[nodes])?, to.len())?;
    let to = Tensor::from_slice(gpu, &to, &[to.len()])?;

    let mut depth = Tensor::zeros(gpu, &[nodes])?;
    ops::fill(gpu, UNREACHED, &mut depth)?;
    ops::fill(gpu, 0, &mut depth.select(0, source)?)?;
    let (mut flags, mut frontier) = (Tensor::zeros(gpu, &[nodes])?, Tensor::<u32>::zeros(gpu, &[nodes])?);
    let mut count = Tensor::zeros(gpu, &[])?;
    let mut level = 0;
    loop {
        flag_level::launch(gpu, &depth, level, &mut flags)?;
        ops::nonzero(gpu, &flags, &mut frontier, &mut count)?;
        if level % LEVELS_PER_CHECK == 0 && count.item()? == 0 {
            break;
        }
        expand::launch(gpu, &frontier, &count, &edges, &to, level, &mut depth)?;
        level += 1;
    }

    let mut sizes = Tensor::zeros(gpu, &[level as usize])?;
    count_levels::launch(gpu, &depth, &mut sizes)?;
    Ok((depth.to_vec()?, sizes.to_vec()?.into_iter().take_while(|&size| size > 0).collect()))
}

fn search_with_a_queue(lists: &[Vec<u32>], source: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut depth, mut sizes) = (vec![UNREACHED; lists.len()], Vec::new());
    let mut queue = VecDeque::from([(source, 0)]);
    while let Some((node, level)) = queue.pop_front() {
        if depth[node] == UNREACHED {
            depth[node] = level as u32;
            sizes.resize(level + 1, 0.0);
            sizes[level] += 1.0;
            queue.extend(lists[node].iter().map(|&next| (next as usize, level + 1)));
        }
    }
    (depth.into_iter().map(f64::from).collect(), sizes)
}

fn search_and_check(gpu: &Gpu, lists: &[Vec<u32>], source: usize) -> Outcome {
    let (depth, sizes) = search(gpu, lists, source)?;
    for (level, size) in sizes.iter().enumerate() {
        println!("depth {level:>2}: {size:>6}");
    }
    let (expected_depth, expected_sizes) = search_with_a_queue(lists, source);
    compare("depths", &depth, &expected_depth, 0.0)?;
    compare("nodes at each depth", &sizes, &expected_sizes, 0.0)
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        let graph = Matrix::parse(include_str!("data/wordnet_noun_hypernyms.mtx"))?;
        println!("graph: {} nodes, {} edges", graph.rows, graph.entries.len());
        search_and_check(gpu, &neighbours(&graph), ENTITY)
    })
}

#[test]
fn a_graph_may_be_in_pieces() -> Outcome {
    let lists = [vec![1, 2], vec![0, 2], vec![0, 1, 3], vec![2], vec![5], vec![4], vec![]];
    (0..lists.len()).try_for_each(|source| search_and_check(&Gpu::cpu(), &lists, source))
}
