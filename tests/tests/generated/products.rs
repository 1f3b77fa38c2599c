//! Random products, which the planner tiles, splits and repacks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use cosize_codegen::plan::{Derivation, Outcome, Planner};
use cosize_codegen::target::Target;
use cosize_tests::adapter;

use crate::case::Case;
use crate::host::Host;
use crate::random::{self, Kind};
use crate::{Failure, agrees_on, agrees_under, search_among, strategies};

const TILE: &str = "stage the operands of products";
const IN_ORDER: &str = "stage the operands of a sequential loop";
const SPLIT: &str = "share a product's steps among workgroups";
const REPACK: &str = "repack a product's tensor";
const PROLOGUE: &str = "reduce before a product";
const LANES: &str = "share lanes with an inner reduction";
const MATRICES: &str = "steps on cooperative matrices";

/// Devices with and without cooperative matrices, and with lowered limits.
fn target(seed: u64) -> Target {
    let (small, large) = (Target::discrete(8), Target::discrete(32));
    match seed % 7 {
        0 => small,
        1 => large,
        2 => Target { subgroups: Some((4, 16)), matrix_side: None, workgroups_per_axis: 64, ..large },
        3 => Target { bindings: 32, f64: true, ..Target::PORTABLE },
        4 => Target { threads: 128, shared_bytes: 8 << 10, ..small },
        5 => Target { binding_bytes: 1 << 14, buffer_bytes: 1 << 15, bindings: 1 << 10, ..small },
        _ => Target { longest_axis: 300, ..small },
    }
}

/// The strategies that plan `case`, and whether it runs on matrices.
fn methods(target: Target, case: &Case) -> Vec<&'static str> {
    fn names(derivation: &Derivation) -> Vec<&'static str> {
        let Outcome::Rewritten { strategy, parts, .. } = &derivation.outcome else { return Vec::new() };
        parts.iter().flat_map(names).chain([*strategy]).collect()
    }
    let (planner, call) = (Planner::new(target), Host::bind(case).0);
    let mut all = planner.derive(&call).map_or(Vec::new(), |own| names(&own.0));
    if all.contains(&TILE) && planner.explain(&call).is_ok_and(|account| account.contains(MATRICES)) {
        all.push(MATRICES);
    }
    all
}

/// About half of all random products are tiled, so this is the first of a few that is, or else the last.
fn product(seed: u64, target: &Target) -> Case {
    let is_tall = target.longest_axis < u32::MAX;
    let (kind, wanted) = if is_tall {
        (Kind::TallProduct, &[REPACK][..])
    } else {
        (Kind::Product, &[TILE, IN_ORDER, LANES][..])
    };
    let is_reused = |case: &Case| methods(target.clone(), case).iter().any(|own| wanted.contains(own));
    let mut cases = (0..4).map(|attempt| random::case(4 * seed + attempt, kind));
    cases.by_ref().take(3).find(is_reused).or_else(|| cases.next()).expect("there is a last")
}

/// Checks each strategy against the reference, and each plan on the simulator. The `wanted` methods must be reached.
fn try_seeds(seeds: Range<u64>, wanted: &[&str]) {
    let (counts, tried) = (RefCell::new(BTreeMap::<&str, usize>::new()), std::cell::Cell::new(0));
    let attempt = |seed, case: &Case| -> Result<(), Failure> {
        tried.set(tried.get() + 1);
        let used = std::collections::BTreeSet::from_iter(methods(target(seed), case));
        used.into_iter().for_each(|name| *counts.borrow_mut().entry(name).or_default() += 1);
        strategies::keep_the_meaning(target(seed), case)?;
        agrees_under(&Planner::new(target(seed)), case)
    };
    search_among(seeds, |seed| product(seed, &target(seed)), attempt);
    let (counts, tried) = (counts.into_inner(), tried.get());
    println!("of {tried} kernels: {counts:#?}");
    assert!(2 * counts.get(TILE).unwrap_or(&0) >= tried, "too few are tiled");
    assert!(wanted.iter().all(|name| counts.contains_key(name)), "not all of {wanted:?} are reached");
}

#[test]
fn random_products_keep_their_meaning_in_each_strategy_and_on_the_simulator() {
    try_seeds(0..21, &[SPLIT, REPACK, PROLOGUE, MATRICES]);
}

#[test]
fn random_products_on_the_adapter() {
    search_among(100..103, |seed| product(seed, &Target::discrete(8)), |_, case| agrees_on(&adapter(), case));
}

#[test]
fn random_products_under_the_plans_of_their_classes() {
    let (planner, shared) = (Planner::by_class(Target::discrete(8)), std::cell::Cell::new(0));
    let attempt = |_, case: &Case| {
        if !planner.shares_plan(&Host::bind(case).0) {
            return Ok(());
        }
        shared.set(shared.get() + 1);
        agrees_under(&planner, case)
    };
    search_among(300..450, |seed| random::case(seed, Kind::Product), attempt);
    assert!(shared.get() >= 3, "only {} products have a class", shared.get());
}
