//! The list of cases, and choosing from it.

use anyhow::{Result, ensure};

use crate::authored::{images, loops, meshes, particles, transformers};
use crate::case::{Case, Dtype, Goal, Task};
use crate::programs::llama::{self, Sizes};
use crate::work::{Distribution, Work};
use crate::{data, order, programs, random, reuse, scans};

/// For each row from 1, the most that our time may be of the fastest peer's.
const TARGETS: [f64; 18] = [
    1.06, 1.06, 1.06, 1.06, 1.06, 1.06, 1.06, 1.06, 1.06, 1.06, 1.06, 0.92, 0.55, 1.0, 0.35, 0.35, 1.06, 0.75,
];

/// A smaller extent that is as well aligned, so that only the size changes.
fn shrunk(extent: usize, divisor: usize) -> usize {
    let extent = (extent / divisor).max(1);
    if extent < 8 { extent } else { extent / 8 * 8 }
}

fn row(number: usize, divisor: usize) -> Work {
    let n = |log2: u32| shrunk(1 << log2, divisor);
    match number {
        1 => Work::Permute { shape: vec![n(28)], axes: vec![0] },
        2 => Work::Sum { shape: vec![n(28)], axis: 0 },
        3 => Work::Sum { shape: vec![n(22), 64], axis: 1 },
        4 => Work::Sum { shape: vec![n(26), 4], axis: 1 },
        5 => Work::Sum { shape: vec![n(14), 16384], axis: 0 },
        6 => Work::Sum { shape: vec![n(22), 64], axis: 0 },
        7 => Work::Argmax { length: n(28) },
        8 => Work::Permute { shape: vec![n(14), 16384], axes: vec![1, 0] },
        9 => Work::Permute { shape: vec![n(8), 64, 128, 128], axes: vec![0, 2, 3, 1] },
        10 => Work::Gather { rows: n(20), width: 128, count: n(21) },
        11 => Work::Gather { rows: n(26), width: 1, count: n(26) },
        12 => Work::Bag { rows: n(20), width: 128, bags: n(16), size: 32 },
        13 => Work::Scatter { rows: n(18), width: 128, count: n(21), unordered: false },
        14 => Work::Propagate { sources: n(20), rows: n(18), width: 128, count: n(21) },
        15 | 16 => Work::Scatter { rows: 256, width: 1, count: n(26), unordered: number == 15 },
        17 => Work::Softmax { rows: n(16), width: 4096 },
        _ => Work::Double { length: 256, launches: 1000 },
    }
}

fn with_odd_extents(mut work: Work) -> Work {
    match &mut work {
        Work::Permute { shape, .. } => shape.iter_mut().for_each(|extent| *extent -= 1),
        Work::Sum { shape, axis } => shape[*axis] -= 1,
        Work::Gather { width, .. } | Work::Scatter { width, .. } => *width -= 1,
        _ => unreachable!("only sums, permutes, gathers and scatters have odd forms"),
    }
    work
}

/// Scatters of narrow rows into a table that fits the cache, where atomics are at their best, and into one that does not.
fn narrow(width: usize, divisor: usize) -> Vec<Case> {
    let (name, count) = (format!("narrow{width}"), shrunk(100_000_000 / width, divisor));
    let case = |name: String, repeats: usize, goal| {
        Case::new(
            name,
            "narrow",
            Task::Op(Work::Scatter { rows: count / repeats, width, count, unordered: false }),
            goal,
        )
    };
    let eager = Goal::Eager { at_most: 1.3 };
    let mut cases = vec![case(name.clone(), 32, eager.clone()), case(format!("{name}-large"), 4, eager)];
    if matches!(width, 8 | 27) {
        for (suffix, indices) in [("zipf", Distribution::Zipf), ("sorted", Distribution::Sorted)] {
            let goal = Goal::Time { of: name.clone(), at_most: 2.0 };
            cases.push(Case { indices, ..case(format!("{name}-{suffix}"), 32, goal) });
        }
    }
    cases
}

/// Kernels as their authors write them, each with the most that our time may be of the fastest peer's.
fn authored(divisor: usize) -> impl Iterator<Item = Case> {
    let (rows, side) = (|rows| shrunk(rows, divisor), |side| shrunk(side, divisor.isqrt()));
    let cells = 64 >> (divisor.ilog2() / 3);
    let table = [
        ("A1", 1.05, transformers::add_and_norm(rows(16384), 4096)),
        ("A2", 1.1, transformers::rotary_embedding(rows(16384), 32, 64)),
        ("A3", 1.0, transformers::loss_and_gradient(rows(8192), 50257)),
        ("A4", 1.25, images::box_filter(side(8192))),
        ("A5", 1.0, images::separable_blur(side(4096), 9)),
        ("A6", 1.2, meshes::normals(side(2048), meshes::Order::Any)),
        ("A7", 1.5, meshes::normals(side(2048), meshes::Order::SavedGroups)),
        ("L1", 1.2, particles::density(cells, 0)),
        ("L2", 1.3, particles::density(cells, 512)),
        ("L3", 1.15, loops::escape_times(side(4096), 1000)),
        ("L4", 1.25, loops::state_space(8, side(2048), side(1536))),
    ];
    table.into_iter().map(|(name, target, authored)| {
        Case::new(name, "authored", Task::Authored(authored), Goal::Peers { at_most: Some(target) })
    })
}

fn random_word(at: usize) -> u32 {
    data::stream_hash(0, at) as u32
}

/// The sort of O4 on fewer keys, and on keys in the orders that some sorts find hard.
fn other_sorts(divisor: usize) -> [Case; 5] {
    let sort =
        |divisor, key: fn(usize) -> u32| Task::Authored(order::sort_pairs(shrunk(1 << 26, divisor), key));
    let hard = |name, key| {
        Case::new(name, "skew", sort(divisor, key), Goal::Time { of: "O4".into(), at_most: 1.25 })
    };
    let tenth = sort(10 * divisor, random_word);
    [
        Case::new("O4-tenth", "growth", tenth, Goal::Linear { of: "O4".into(), within: 1.5 }),
        hard("O4-sorted", |at| at as u32),
        hard("O4-reversed", |at| !(at as u32)),
        hard("O4-constant", |_| 7),
        hard("O4-few", |at| random_word(at) % 3 * 0x0101_0101),
    ]
}

/// Scans, sorts, selections and searches, likewise.
fn ordering(divisor: usize) -> impl Iterator<Item = Case> {
    let (n, side) = (|log2: u32| shrunk(1 << log2, divisor), |side| shrunk(side, divisor.isqrt()));
    let table = [
        ("O1", 1.15, scans::scan(n(28), |at| data::stream_hash(0, at) as u32 % 16)),
        ("O1-f32", 1.15, scans::scan(n(28), |at| data::value::<f32>(0, at))),
        ("O2", 1.0, scans::segment_scan(n(26), 128)),
        ("O3", 1.3, scans::compact(n(28))),
        ("O4", 1.3, order::sort_pairs(n(26), random_word)),
        ("O5", 1.2, order::sort_pairs(n(20), random_word)),
        ("O6", 1.3, order::sort_pairs(n(24), |at| data::stream_hash(0, at))),
        ("O7", 0.8, order::top_k(n(16), 1024, 1024)),
        ("O8", 0.3, order::top_k(side(2048), side(1 << 17), 50)),
        ("O9", 0.6, order::top_k(1, 1 << 17, 50)),
        ("O10", 0.15, order::top_k(n(20), 64, 8)),
        ("O11", 0.8, scans::unique(n(24))),
        ("O12", 1.0, order::search(n(26), n(20))),
    ];
    table.into_iter().map(|(name, target, authored)| {
        Case::new(name, "order", Task::Authored(authored), Goal::Peers { at_most: Some(target) })
    })
}

/// Whole programs, and what their hosts spend time on.
fn whole_programs(divisor: usize) -> impl Iterator<Item = Case> {
    let (n, side) = (|log2: u32| shrunk(1 << log2, divisor), |side| shrunk(side, divisor.isqrt()));
    let [small, large] = if divisor == 1 { [Sizes::SMALL, Sizes::LARGE] } else { [Sizes::TINY; 2] };
    let table = [
        ("R1", Goal::Peers { at_most: Some(1.4) }, llama::decode(small, side(512))),
        ("R2", Goal::Peers { at_most: Some(1.0) }, llama::decode(large, side(512))),
        ("R3", Goal::Milliseconds { at_most: 4.0 }, llama::prompt(small, side(512))),
        ("R4", Goal::Milliseconds { at_most: 10.0 }, llama::prompt(large, side(512))),
        ("R5", Goal::Eager { at_most: 1.0 }, programs::new_tensor(n(24))),
        ("R6", Goal::Milliseconds { at_most: 0.02 }, programs::sum_of_new_size(side(4096))),
        ("R6-attention", Goal::Baseline, programs::attention_of_new_length(side(4096))),
        ("R7-bare", Goal::Baseline, programs::bare_sum(1024)),
        ("R7", Goal::Time { of: "R7-bare".into(), at_most: 1.15 }, programs::sum_read_back(1024)),
        ("R8", Goal::Eager { at_most: 1.0 }, programs::upload(n(28))),
    ];
    table.into_iter().map(|(name, goal, program)| Case::new(name, "programs", Task::Program(program), goal))
}

/// Every case, with sizes divided by `divisor`. Those that could stall a device come last.
pub fn all(divisor: usize, seed: u64) -> Vec<Case> {
    let variant = |number, suffix, group, goal| {
        Case::new(format!("{number}-{suffix}"), group, Task::Op(row(number, divisor)), goal)
    };
    let mut cases = Vec::new();
    for (number, target) in (1..).zip(TARGETS) {
        let goal = Goal::Peers { at_most: Some(target) };
        cases.push(Case::new(number.to_string(), "rows", Task::Op(row(number, divisor)), goal));
        if number == 13 {
            let mut case = variant(number, "unordered", "rows", Goal::Peers { at_most: None });
            if let Task::Op(Work::Scatter { unordered, .. }) = &mut case.task {
                *unordered = true;
            }
            cases.push(case);
        }
    }
    cases.extend(authored(divisor).chain(ordering(divisor)).chain(reuse::cases(divisor, seed)));
    cases.extend(whole_programs(divisor));
    for number in [3, 8, 10, 13] {
        let cliff = |suffix, at_least| {
            variant(number, suffix, "cliffs", Goal::Bandwidth { of: number.to_string(), at_least })
        };
        cases.push(Case { task: Task::Op(with_odd_extents(row(number, divisor))), ..cliff("odd", 0.7) });
        cases.push(Case { offset: 1, ..cliff("offset", 0.7) });
        cases.push(Case { dtype: Dtype::F16, ..cliff("f16", 0.85) });
    }
    // 12 GiB, which is several buffers on any device.
    let work = Work::Gather { rows: shrunk(3 << 23, divisor), width: 128, count: shrunk(1 << 21, divisor) };
    cases.push(Case::new(
        "10-huge",
        "huge",
        Task::Op(work),
        Goal::Bandwidth { of: "10".into(), at_least: 0.5 },
    ));
    for number in 1..=17 {
        let goal = Goal::Linear { of: number.to_string(), within: 1.5 };
        cases.push(Case {
            task: Task::Op(row(number, 10 * divisor)),
            ..variant(number, "tenth", "growth", goal)
        });
    }
    let sparse = |name, rows, goal| {
        let (rows, count) = (shrunk(rows, divisor), shrunk(10_000, divisor));
        Case::new(name, "sparse", Task::Op(Work::Scatter { rows, width: 32, count, unordered: false }), goal)
    };
    cases.push(sparse("sparse-small", 100_000, Goal::Baseline));
    cases.push(sparse("sparse-large", 10_000_000, Goal::Time { of: "sparse-small".into(), at_most: 2.0 }));
    for (number, work) in (1..).zip(random::shapes(divisor, seed)) {
        cases.push(Case::new(
            format!("random-{number}"),
            "random",
            Task::Op(work),
            Goal::Eager { at_most: 1.3 },
        ));
    }
    cases.extend([4, 8, 12, 16, 27].into_iter().flat_map(|width| narrow(width, divisor)));
    cases.extend(other_sorts(divisor));
    for (suffix, indices) in [("zipf", Distribution::Zipf), ("equal", Distribution::Equal)] {
        for number in 12..=16 {
            let goal = Goal::Time { of: number.to_string(), at_most: 2.0 };
            cases.push(Case { indices, ..variant(number, suffix, "skew", goal) });
        }
    }
    cases
}

fn matches(case: &Case, term: &str) -> bool {
    match term.split_once('*') {
        Some((start, end)) => case.name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => term == case.name || term == case.group,
    }
}

/// The cases that match a term of `filter` (all, if it has none) with their baselines, less those that match `skip`.
pub fn select(cases: &[Case], filter: &[String], skip: &[String]) -> Result<Vec<Case>> {
    for term in filter.iter().chain(skip) {
        let known = cases.iter().any(|case| matches(case, term.trim()));
        ensure!(known, "{term:?} is no case's name or group; --list prints them");
    }
    let any = |case: &Case, terms: &[String]| terms.iter().any(|term| matches(case, term.trim()));
    let wanted: Vec<_> = cases.iter().filter(|case| filter.is_empty() || any(case, filter)).collect();
    let needed =
        |name: &str| wanted.iter().any(|case| case.name == name || case.goal.baseline() == Some(name));
    Ok(cases.iter().filter(|case| needed(&case.name) && !any(case, skip)).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(filter: &[&str], skip: &[&str]) -> Result<Vec<String>> {
        let owned = |terms: &[&str]| terms.iter().map(|term| term.to_string()).collect::<Vec<_>>();
        Ok(select(&all(1, 0), &owned(filter), &owned(skip))?.into_iter().map(|case| case.name).collect())
    }

    #[test]
    fn filters_bring_baselines_and_refuse_unknown_terms() -> Result<()> {
        assert_eq!(names(&["1", " 8-odd"], &[])?, ["1", "8", "8-odd"]);
        assert_eq!(names(&["3-*"], &["3", "*-f16", "growth"])?, ["3-odd", "3-offset"]);
        assert_eq!(names(&["1*1"], &[])?, ["11"]);
        assert!(names(&["19"], &[]).unwrap_err().to_string().contains("\"19\""));
        Ok(())
    }
}
