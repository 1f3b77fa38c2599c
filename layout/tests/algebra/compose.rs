//! Composition is exact.

use cosize_layout::{Clause, Layout, LayoutError, Leaf, Witness, three_way};
use proptest::prelude::*;

use crate::strategy::{any_layout, config, strided};
use crate::{check_answers, check_errors, layout, oracle};

/// Checks one pair against enumeration, a refusal's witness too, and says whether it composes.
fn check(a: &Layout, b: &Layout) -> bool {
    let after = |index| oracle::at(a.leaves(), oracle::at(b.leaves(), index));
    match (a.compose(b), oracle::composition(a.leaves(), b.leaves())) {
        (Ok(c), Some(offsets)) => {
            assert_eq!(oracle::offsets(&c), offsets, "{a} after {b} gave {c}");
            true
        }
        (Err(LayoutError::Composition(refusal)), None) => {
            assert!(refusal.witness.index() < b.size());
            match refusal.witness {
                Witness::Uneven { index, run, extent, .. } => {
                    assert!(extent % run != 0 && after(index) != run * after(index / run), "{a} after {b}");
                }
                Witness::Carry { index, actual, sum } => {
                    assert!(actual == after(index).into() && actual != sum)
                }
                other => panic!("{a} after {b}: {other:?}"),
            }
            false
        }
        (got, expected) => panic!("{a} after {b} gave {got:?}, but the offsets are {expected:?}"),
    }
}

/// Every flat layout that takes one leaf from each `(extents, strides)`.
fn every(choices: &[(&[i64], &[i64])]) -> Vec<Layout> {
    let mut all = vec![Vec::new()];
    for (extents, strides) in choices {
        let leaves =
            extents.iter().flat_map(|&extent| strides.iter().map(move |&stride| Leaf::new(extent, stride)));
        all = leaves
            .flat_map(|leaf| all.iter().map(move |before| [before.as_slice(), &[leaf]].concat()))
            .collect();
    }
    all.into_iter().map(|leaves| Layout::from_leaves(leaves).unwrap()).collect()
}

#[test]
fn all_small_pairs_agree_with_enumeration() {
    let outers = [
        every(&[(&[2, 3, 4, 5], &[0, 1, 3]), (&[1, 3], &[0, 1, 4, -5])]),
        every(&[(&[2, 3, 4], &[0, 1, 2]), (&[2, 3], &[0, 1, 3, 6]), (&[2], &[0, 2, 3, 5, 7])]),
    ];
    let inners = [
        every(&[(&[1, 2, 3, 4, 5, 6, 8, 9], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 14])]),
        every(&[(&[2, 3, 4], &[0, 1, 2, 3, 5, 6, 7, 9]), (&[2, 3, 6], &[0, 1, 2, 3, 4, 5, 8])]),
    ];
    let (mut accepted, mut refused, mut cancelling) = (0, 0, 0);
    for a in outers.iter().flatten() {
        for b in inners.iter().flatten() {
            if check(a, b) {
                accepted += 1;
                cancelling += usize::from(!a.composes_without_carry(b));
            } else {
                refused += 1;
            }
        }
    }
    println!("{accepted} accepted, of which {cancelling} have carries that cancel, and {refused} refused");
    assert!(accepted + refused >= 200_000 && accepted.min(refused) > 50_000 && cancelling > 500);
}

#[test]
fn known_pairs() {
    check_answers(&[
        ("compose((4,2,8):(3,12,97), 3:3)", "3:9"),
        ("compose((8,8):(8,1), 2:3)", "2:24"),
        ("compose((8,8):(8,1), 3:3)", "3:24"),
        ("compose((2,2):(2,1), 2:3)", "2:3"),
        ("compose((2,2,2):(2,1,5), 3:3)", "3:3"),
        ("compose(2:65536, 2:65536)", "2:4294967296"),
        ("compose((4,3,1):(3,1,0), (24):(1))", "((4,3,2)):((3,1,0))"),
        ("compose((2,3):(5,10), 4:-2)", "4:-10"),
        ("compose((3,5):(5,1), (0,3):(3,1))", "(0,3):(1,5)"),
        ("compose((3,5):(5,1), ():())", "():()"),
    ]);
    check_errors(&[
        ("compose((4,2,8):(3,12,97), 4:3)", "no layout is"),
        ("compose((8,8):(8,1), 4:3)", "3:3 in place of 4:3 would work"),
        ("compose((4,2,8):(3,15,97), 3:3)", "stride 3 and extent 4 do not divide one another"),
        ("compose((4,6,8):(2,3,5), 6:3)", "0, 6, 7, 8, 9, 15"),
        ("compose((6,2):(1,7), (2,3):(3,2))", "at index 5 the offset is 8, but a layout would give 7"),
        ("compose((3,5):(5,1), 2:-1)", "index 1 maps to -1"),
        ("compose(2:4294967296, 2:4294967296)", "overflow"),
        ("compose(2:3074457345618258603, 4:1)", "overflow"),
        ("compose(0:1, 2:1)", "size 0"),
    ]);
}

#[test]
fn huge_pairs_are_decided_without_enumeration() {
    check_answers(&[
        ("compose((1000003,999983):(999983,1), (999983,1000003):(1000003,1))", "(999983,1000003):(1,999983)"),
        // The carries cancel, with a short period.
        ("compose((3,4,2):(0,1,3), 1000000000001:8)", "1000000000001:2"),
    ]);
    check_errors(&[
        ("compose((1000003,7):(7,1), 1000000000000:1)", "no layout is"),
        ("compose((6000000,2):(1,7), (2,3000000):(3,2))", "no-carry rule"),
    ]);
}

#[test]
fn cancelling_carries_past_the_limit_are_undecided() {
    let pair = |p: i64| {
        layout(&format!("({p},{},2):(0,1,{p})", p + 1)).compose(&layout(&format!("{p}:{}", p * p - 1)))
    };
    assert_eq!(pair(1001), Ok(layout("1001:1000")));
    assert!(matches!(pair(2_000_001), Err(LayoutError::Undecided { .. })));
}

#[test]
fn the_predicate_names_the_first_clause_that_holds() {
    for (shape, stride, extent) in
        (1..9).flat_map(|n| (0..20).flat_map(move |e| (1..13).map(move |s| (n, e, s))))
    {
        let skips = (0..=stride).any(|k| k * extent == stride);
        let divides = (1..=extent).any(|k| k * stride == extent);
        let stays = (0..shape).all(|i| i * stride < extent);
        let clauses = [(skips, Clause::Skips), (divides, Clause::Divides), (stays, Clause::Truncates)];
        assert_eq!(
            three_way(shape, stride, extent),
            clauses.iter().find(|(holds, _)| *holds).map(|(_, clause)| *clause)
        );
    }
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn nested_pairs_agree_with_enumeration(a in any_layout(), b in strided(3, 0..=24)) {
        if check(&a, &b) && b.depth() > 0 {
            prop_assert!(a.compose(&b)?.modes().map(|mode| mode.size()).eq(b.modes().map(|mode| mode.size())));
        }
    }

    #[test]
    fn one_leaf_that_the_predicate_admits_composes(a in any_layout(), b in strided(1, 0..=24)) {
        if a.fold_steps(&b).iter().all(|step| step.is_admitted()) {
            prop_assert!(oracle::composition(a.leaves(), b.leaves()).is_some());
        }
    }

    #[test]
    fn suggestions_work(a in any_layout(), b in strided(2, 0..=12)) {
        if let Err(LayoutError::Composition(refusal)) = a.compose(&b) && let Some(nearby) = refusal.nearby() {
            prop_assert!(oracle::composition(a.leaves(), nearby.leaves()).is_some());
        }
    }
}
