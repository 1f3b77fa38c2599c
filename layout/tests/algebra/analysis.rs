//! Collisions, contiguity, transactions and bank conflicts.

use std::collections::{BTreeMap, BTreeSet};

use cosize_layout::{Access, Layout, LayoutError, Leaf, OneToOne, SwizzledLayout};
use proptest::prelude::*;

use crate::oracle::{image, is_one_to_one, offsets};
use crate::strategy::{any_layout, config, strided};
use crate::{check_answers, check_errors, layout};

/// The bytes of each group of `together` threads, in each scalar access.
fn touched(threads: &Layout, values: &Layout, element_bytes: i64, together: usize) -> Vec<BTreeSet<i64>> {
    let bytes = |offset: i64| offset * element_bytes..(offset + 1) * element_bytes;
    let threads = offsets(threads);
    let access = |value| {
        threads.chunks(together).map(move |group| group.iter().flat_map(|at| bytes(at + value)).collect())
    };
    offsets(values).into_iter().flat_map(access).collect()
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn one_to_one(a in prop_oneof![any_layout(), strided(4, -60..=60)]) {
        match a.one_to_one() {
            OneToOne::Proved => prop_assert!(is_one_to_one(&a)),
            OneToOne::Collision { first, second, offset } => {
                let (table, first, second) = (offsets(&a), a.index_of(first)?, a.index_of(second)?);
                prop_assert!(first < second && table[first as usize] == offset && table[second as usize] == offset);
            }
            OneToOne::Unknown => prop_assert!(false, "small layouts are settled"),
        }
        prop_assert_eq!(a.is_contiguous(), is_one_to_one(&a) && a.cosize() == a.size());
    }

    #[test]
    fn locate(a in any_layout(), offset in -30..90_i64) {
        prop_assert_eq!(a.locate(offset).and_then(|coord| a.at_coord(coord)).ok(), image(&a).get(&offset).copied());
    }
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn memory(threads in strided(3, -8..=64), values in strided(1, 0..=33), element_bytes in prop::sample::select(&[1, 2, 4, 8, 16][..])) {
        let (access, both) = (Access::new(element_bytes), Layout::from_modes([threads.clone(), values.clone()])?);
        let sectors = |bytes: &BTreeSet<i64>| BTreeSet::from_iter(bytes.iter().map(|byte| byte.div_euclid(32))).len() as i64;
        let sectors: Vec<i64> = touched(&threads, &values, element_bytes, 32).iter().map(sectors).collect();
        let found = access.transactions(&both)?;
        prop_assert_eq!((found.worst, found.total), (*sectors.iter().max().unwrap(), sectors.iter().sum()));

        let ways = |bytes: &BTreeSet<i64>| {
            let mut banks: BTreeMap<i64, BTreeSet<i64>> = BTreeMap::new();
            for word in bytes.iter().map(|byte| byte.div_euclid(4)) {
                banks.entry(word.rem_euclid(32)).or_default().insert(word);
            }
            banks.values().map(|words| words.len() as i64).max().unwrap()
        };
        let phase = (128 / element_bytes).min(32) as usize;
        let ways = touched(&threads, &values, element_bytes, phase).iter().map(ways).max().unwrap();
        prop_assert_eq!(access.bank_conflicts(&both)?.ways, ways);

        let swizzle = access.find_swizzle([&both])?;
        let row = |offset: i64| (offset * element_bytes).div_euclid(128);
        prop_assert!(offsets(&both).into_iter().all(|offset| row(swizzle.apply(offset)) == row(offset)));
        prop_assert!(access.bank_conflicts(SwizzledLayout::new(swizzle, both))?.ways <= ways);
    }
}

#[test]
fn huge_views_are_settled() {
    assert_eq!(layout("(1000003,999983,4097):(-4099,4099012300,1)").one_to_one(), OneToOne::Proved);
    assert_eq!(layout("(999983,1000000000):(1000003,999983)").one_to_one(), OneToOne::Proved);
    assert!(matches!(
        layout("(999984,1000000000):(1000003,999983)").one_to_one(),
        OneToOne::Collision { .. }
    ));
}

#[test]
fn a_hard_subset_sum_is_unknown() {
    let strides = std::iter::successors(Some(1_u64), |x| {
        Some(x.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    let hard = Layout::from_leaves(strides.skip(1).take(28).map(|x| Leaf::new(2, (x >> 7) as i64))).unwrap();
    assert_eq!(hard.one_to_one(), OneToOne::Unknown);
    assert!(matches!(
        hard.locate(hard.cosize() / 2),
        Err(LayoutError::Limit { .. } | LayoutError::NoSuchOffset { .. })
    ));
}

#[test]
fn known_access_patterns() {
    check_answers(&[
        ("bank_conflicts(32:0)", "1"),
        ("bank_conflicts(32:2)", "2"),
        ("bank_conflicts(32:32)", "32"),
        ("bank_conflicts(32:33)", "1"),
        ("bank_conflicts(32:32, 4, 1, 8)", "8"),
        ("bank_conflicts((32,4):(4,1), 4, 4)", "1"),
        ("bank_conflicts((8,64):(64,1), 2, 8)", "8"),
        ("find_swizzle((8,64):(64,1), 2, 8)", "Sw<3,3,3>"),
        ("find_swizzle(32:32)", "Sw<5,0,5>"),
        ("find_swizzle(32:1)", "Sw<0,0,0>"),
        ("bank_conflicts(find_swizzle(32:32) o 32:32)", "1"),
        ("transactions(32:1)", "4"),
        ("transactions(1 o 32:1)", "5"),
        ("transactions(32:8)", "32"),
        ("is_contiguous(Sw<2,0,2> o 16:1)", "true"),
        ("is_contiguous(Sw<2,0,2> o 13:1)", "false"),
    ]);
    check_errors(&[
        ("bank_conflicts((32,4):(5,1), 4, 4)", "thread 1 cannot access 4 values"),
        ("transactions(32:1, 0)", "from 1 to 1024"),
        ("bank_conflicts(854106:1, 621)", "limit of 4194304"),
        ("bank_conflicts(2097152:1)", "limit of 1048576"),
    ]);
}
