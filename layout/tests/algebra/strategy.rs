//! Seeded random layouts, with odd and unequal extents.

use std::ops::RangeInclusive;

use cosize_layout::{Layout, Leaf};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// `PROPTEST_CASES` asks for a longer run.
pub fn config(cases: u32) -> ProptestConfig {
    let cases =
        if std::env::var_os("PROPTEST_CASES").is_some() { ProptestConfig::default().cases } else { cases };
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Nests the leaves in one of several ways.
fn nest(leaves: Vec<Leaf>, choice: usize) -> Layout {
    let flat = Layout::from_leaves(leaves).unwrap();
    let start = choice % flat.rank();
    if choice < 12 { flat } else { flat.group(start..(start + 2).min(flat.rank())).unwrap() }
}

/// Any strides in the range, so leaves often overlap.
pub fn strided(most_leaves: usize, strides: RangeInclusive<i64>) -> impl Strategy<Value = Layout> {
    let leaf = (1..=6_i64, strides).prop_map(|(extent, stride)| Leaf::new(extent, stride));
    (prop::collection::vec(leaf, 1..=most_leaves), 0..24_usize)
        .prop_map(|(leaves, choice)| nest(leaves, choice))
}

/// One-to-one, in any order of modes. Each stride is the span below it times up to `spread`, plus up to `padding`.
pub fn spaced(most_leaves: usize, spread: i64, padding: i64) -> impl Strategy<Value = Layout> {
    let leaves =
        prop::collection::vec((1..=5_i64, 1..=spread, 0..=padding), 1..=most_leaves).prop_map(|parts| {
            let mut span = 1;
            let place = |(extent, factor, padding)| {
                let leaf = Leaf::new(extent, span * factor + padding);
                span = leaf.extent * leaf.stride;
                leaf
            };
            parts.into_iter().map(place).collect::<Vec<_>>()
        });
    (leaves.prop_shuffle(), 0..24_usize).prop_map(|(leaves, choice)| nest(leaves, choice))
}

/// Every kind, with zero and negative strides.
pub fn any_layout() -> impl Strategy<Value = Layout> {
    prop_oneof![strided(4, -9..=20), strided(4, 0..=6), spaced(4, 1, 0), spaced(4, 2, 1)]
}

pub fn any_tile() -> impl Strategy<Value = Layout> {
    prop_oneof![strided(2, 0..=9), spaced(2, 2, 0), spaced(2, 2, 1)]
}
