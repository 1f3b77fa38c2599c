//! The law of each operation on one layout.

use std::collections::BTreeSet;

use cosize_layout::{IntTuple, Layout, LayoutError, Leaf, Nested, Slice, Swizzle, SwizzledLayout};
use proptest::prelude::*;

use crate::oracle::{self, image, is_one_to_one, offsets};
use crate::strategy::{any_layout, config, spaced};
use crate::{check_answers, check_errors};

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn evaluation(a in any_layout(), past in 0..5000_i64) {
        let table = offsets(&a);
        prop_assert!(a.offsets().eq(table.iter().copied()));
        prop_assert_eq!(a.size(), table.len() as i64);
        prop_assert_eq!(a.cosize(), table.iter().max().unwrap() - table.iter().min().unwrap() + 1);
        prop_assert_eq!(a.at(past)?, oracle::at(a.leaves(), past));

        let index = past % a.size();
        let coord = a.coord_of(index)?;
        prop_assert!(coord.is_congruent(&a.shape()));
        prop_assert_eq!((a.index_of(&coord)?, a.at_coord(&coord)?), (index, table[index as usize]));
        let by_mode: IntTuple = a.modes().zip(coord.modes()).map(|(mode, part)| mode.index_of(part).unwrap()).collect();
        prop_assert_eq!(a.at_coord(by_mode)?, table[index as usize]);
    }

    #[test]
    fn shape_and_stride(a in any_layout()) {
        prop_assert_eq!(&Layout::new(a.shape(), a.stride())?, &a);
        prop_assert_eq!(a.rank(), a.shape().modes().len());
        prop_assert_eq!(Layout::from_modes([a.clone()])?.depth(), a.depth() + 1);
    }

    #[test]
    fn compact_constructors(extents in prop::collection::vec(1..6_i64, 0..5), order in prop::collection::vec(0..4_i64, 4)) {
        let size: i64 = extents.iter().product();
        prop_assert_eq!(offsets(&Layout::column_major(&extents)?), Vec::from_iter(0..size));
        let reversed = Layout::row_major(&extents)?.select(&Vec::from_iter((0..extents.len()).rev()))?;
        prop_assert_eq!(offsets(&reversed), Vec::from_iter(0..size));
        let mut modes = Vec::from_iter(0..extents.len());
        modes.sort_by_key(|&mode| order[mode]);
        let ordered = Layout::ordered(&extents[..], &order[..extents.len()])?;
        prop_assert_eq!(offsets(&ordered.select(&modes)?), Vec::from_iter(0..size));
    }

    #[test]
    fn regrouping(a in any_layout(), b in spaced(2, 2, 1), start in 0..4_usize) {
        let start = start % a.rank();
        prop_assert!(a.flatten().depth() <= 1 && a.flatten().leaves() == a.leaves());
        let grouped = a.group(start..a.rank())?;
        prop_assert!(grouped.rank() == start + 1 && grouped.leaves() == a.leaves());
        prop_assert_eq!(a.select(&[start, 0])?, Layout::from_modes([a.mode(start)?, a.mode(0)?])?);
        let sums: Vec<i64> = offsets(&b).into_iter().flat_map(|j| offsets(&a).into_iter().map(move |i| i + j)).collect();
        prop_assert_eq!((offsets(&a.concat(&b)?), a.concat(&b)?.rank()), (sums, a.rank() + b.rank()));
    }

    #[test]
    fn slicing(a in any_layout(), index in 0..2000_i64, keep in any::<u8>()) {
        let (coord, mut bit) = (a.coord_of(index % a.size())?, 0);
        let slice: Slice = coord.map(|&digit| {
            bit += 1;
            (keep >> bit & 1 == 0).then_some(digit)
        });
        let fixed: Vec<Option<i64>> = slice.values().into_iter().copied().collect();
        let matches = |index: &i64| {
            let coord = a.coord_of(*index).unwrap();
            coord.values().into_iter().zip(&fixed).all(|(digit, fixed)| fixed.is_none_or(|fixed| fixed == *digit))
        };
        let expected: Vec<i64> = (0..a.size()).filter(matches).map(|index| oracle::at(a.leaves(), index)).collect();
        let part = a.slice(slice)?;
        prop_assert_eq!(Vec::from_iter(offsets(&part.layout).iter().map(|offset| part.offset + offset)), expected);
    }

    #[test]
    fn coalescing(a in any_layout()) {
        let whole = a.coalesce();
        prop_assert_eq!(offsets(&whole), offsets(&a));
        prop_assert!(whole.depth() <= 1 && whole.leaves().iter().all(|leaf| leaf.extent > 1 || a.size() == 1));
        prop_assert!(whole.leaves().windows(2).all(|pair| pair[0].extent * pair[0].stride != pair[1].stride));
        let by_mode = a.coalesce_by(Nested::from_iter(a.modes().map(|_| 1)))?;
        prop_assert!(by_mode.modes().eq(a.modes().map(|mode| mode.coalesce())));
        prop_assert_eq!(image(&a.filter()), image(&a));
        prop_assert!(a.filter().leaves().iter().all(|leaf| leaf.stride != 0 || leaf.extent == 1));
    }

    #[test]
    fn complement(a in any_layout(), full in spaced(3, 3, 0), bound in 1..300_i64) {
        if let Ok(rest) = a.complement(bound) {
            prop_assert!(offsets(&rest).is_sorted() && is_one_to_one(&a.filter().concat(&rest)?));
        }
        let both = full.concat(&full.complement(bound)?)?;
        prop_assert!(both.size() >= bound && image(&both).into_iter().eq(0..both.size()));
    }

    #[test]
    fn right_inverse(a in any_layout(), compact in spaced(4, 1, 0)) {
        for (offset, index) in (0..).zip(offsets(&a.right_inverse())) {
            prop_assert_eq!(offsets(&a)[index as usize], offset);
        }
        prop_assert_eq!(compact.right_inverse().size(), compact.size());
    }

    #[test]
    fn left_inverse(a in any_layout(), gapped in spaced(4, 3, 0)) {
        if let Ok(inverse) = a.left_inverse() {
            let table = offsets(&a);
            prop_assert!(table.iter().all(|&offset| table[oracle::at(inverse.leaves(), offset) as usize] == offset));
        }
        let inverse = gapped.left_inverse()?;
        prop_assert!(offsets(&gapped).into_iter().map(|offset| oracle::at(inverse.leaves(), offset)).eq(0..gapped.size()));
    }

    #[test]
    fn common_vector(a in spaced(3, 2, 0), b in spaced(3, 1, 0)) {
        let index_of = |layout: &Layout, offset| offsets(layout).iter().position(|&found| found == offset);
        let common = (0..).take_while(|&k| index_of(&a, k).is_some() && index_of(&a, k) == index_of(&b, k)).count();
        prop_assert_eq!(a.max_common_vector(&b), common as i64);
    }

    #[test]
    fn recasting(a in prop_oneof![spaced(3, 2, 0), spaced(3, 1, 0)], factor in 1..5_i64, other in 1..5_i64) {
        let parts = |wide: &Layout, factor: i64| -> BTreeSet<i64> {
            image(wide).into_iter().flat_map(|offset| offset * factor..(offset + 1) * factor).collect()
        };
        if let Ok(wide) = a.upcast(factor) {
            prop_assert_eq!(parts(&wide, factor), image(&a));
        }
        if let Ok(narrow) = a.downcast(factor) {
            prop_assert_eq!(parts(&a, factor), image(&narrow));
            prop_assert_eq!(offsets(&narrow.upcast(factor)?), offsets(&a));
        }
        if let Ok(recast) = a.recast(factor, other) {
            prop_assert_eq!(parts(&a, factor), parts(&recast, other));
        }
    }

    #[test]
    fn swizzles(bits in 0..4_i64, base in 0..4_i64, gap in 0..3_i64, down in any::<bool>(), a in any_layout(), offset in 0..70_i64) {
        let shift = bits + gap;
        let swizzle = Swizzle::new(bits, base, if down { shift } else { -shift })?;
        let by_bits = |offset: i64| (base..base + bits).fold(offset, |result, low| {
            let (from, to) = if down { (low + shift, low) } else { (low, low + shift) };
            result ^ ((offset >> from & 1) << to)
        });
        let swizzled = SwizzledLayout { swizzle, offset, layout: a.clone() };
        let expected: Vec<i64> = offsets(&a).into_iter().map(|at| by_bits(offset + at)).collect();
        prop_assert_eq!(&(0..a.size()).map(|index| swizzled.at(index)).collect::<Result<Vec<_>, _>>()?, &expected);
        prop_assert!(expected.iter().all(|&at| swizzle.apply(swizzle.apply(at)) == at));
        prop_assert_eq!(swizzled.cosize()?, expected.iter().max().unwrap() - expected.iter().min().unwrap() + 1);

        let vectors = swizzled.map(|layout| Layout::from_leaves([Leaf::new(1, 1)])?.concat(layout))?;
        let halves = vectors.recast(2, 1)?;
        prop_assert_eq!(halves.recast(1, 2)?.at(0)?, expected[0]);
        let parts = (0..halves.layout.size()).map(|index| halves.at(index)).collect::<Result<BTreeSet<_>, _>>()?;
        prop_assert_eq!(parts, expected.iter().flat_map(|at| [2 * at, 2 * at + 1]).collect::<BTreeSet<_>>());
    }
}

#[test]
fn empty_and_scalar_layouts() -> Result<(), LayoutError> {
    let scalar = Layout::from_modes([])?;
    assert_eq!((scalar.rank(), scalar.size(), scalar.cosize(), scalar.at(0)?), (0, 1, 1, 0));
    assert_eq!(Layout::row_major(&[])?, scalar);
    check_answers(&[
        ("size((3,0):(1,3))", "0"),
        ("cosize((3,0):(1,3))", "0"),
        ("coalesce((3,0,2):(1,3,7))", "0:0"),
        ("row_major(3,0,2)", "(3,0,2):(2,2,1)"),
        ("zipped_divide((0,10):(10,1), <4,5>)", "((4,5),(0,2)):((10,1),(40,5))"),
        ("one_to_one((3,0):(0,0))", "one-to-one"),
        ("rank(((),3):((),1))", "2"),
    ]);
    check_errors(&[("eval(0:1, 0)", "outside"), ("(4294967296,0,4294967296):(0,0,0)", "overflow")]);
    Ok(())
}

#[test]
fn inverses_beyond_dividing_strides() {
    check_answers(&[
        ("right_inverse((4,3):(1,2))", "(2,3):(1,4)"),
        ("right_inverse((2,5):(1,1))", "5:2"),
        ("left_inverse((2,2):(2,5))", "(2,4):(0,1)"),
        ("left_inverse((2,2):(2,3))", "(2,4):(1,1)"),
    ]);
    check_errors(&[
        ("left_inverse(3:-1)", "negative"),
        ("left_inverse((4,3):(1,2))", "starts inside"),
        ("left_inverse((3,5,7):(1,4,23))", "no layout of another shape would do"),
        ("left_inverse((300,500,700):(1,301,150501))", "undecided"),
    ]);
}

/// Whether a layout of three leaves, with small strides, maps each offset back to its index.
fn has_small_left_inverse(table: &[i64]) -> bool {
    let leaves = |extents: std::ops::Range<i64>| {
        Vec::from_iter(extents.flat_map(|extent| (-3..=6).map(move |stride| Leaf::new(extent, stride))))
    };
    let (bounded, last) = (leaves(2..8), leaves(1..2));
    let undoes =
        |inverse: [Leaf; 3]| table.iter().zip(0..).all(|(&at, index)| oracle::at(&inverse, at) == index);
    bounded.iter().any(|&a| bounded.iter().any(|&b| last.iter().any(|&c| undoes([a, b, c]))))
}

#[test]
fn small_one_to_one_layouts_get_a_left_inverse_or_a_proof() -> Result<(), LayoutError> {
    let (mut found, mut refused) = (0, 0);
    for shape in [(2, 2), (2, 3), (3, 3), (4, 2), (3, 5)] {
        for stride in (1..10).flat_map(|first| (1..10).map(move |second| (first, second))) {
            let a = Layout::new(shape, stride)?;
            match a.left_inverse() {
                _ if !is_one_to_one(&a) => {}
                Ok(inverse) => {
                    assert!(
                        offsets(&a).iter().map(|&at| oracle::at(inverse.leaves(), at)).eq(0..a.size()),
                        "{a}"
                    );
                    found += 1;
                }
                Err(error) => {
                    assert!(error.to_string().ends_with("no layout of another shape would do"), "{error}");
                    assert!(!has_small_left_inverse(&offsets(&a)), "{a}");
                    refused += 1;
                }
            }
        }
    }
    assert!(found > 200 && refused > 10, "{found} and {refused}");
    Ok(())
}

#[test]
fn recasting_never_splits_an_element() {
    check_answers(&[
        ("upcast(((2,6),5):((1,2),24), 4)", "((1,3),5):((1,1),6)"),
        ("upcast((8,3):(-1,0), 4)", "(2,3):(-1,0)"),
        ("upcast(7 o 8:-1, 4)", "1 o 2:-1"),
        ("downcast(1 o 2:-1, 4)", "7 o 8:-1"),
        ("recast(9 o (4,3):(-1,8), 2, 1)", "19 o (8,3):(-1,16)"),
        ("upcast(Sw<3,4,3> o 32 o (8,128):(128,1), 16)", "Sw<3,0,3> o 2 o (8,8):(8,1)"),
    ]);
    check_errors(&[
        ("upcast(6:1, 4)", "would split a wide element; a factor of 2 would work"),
        ("upcast(4:2, 4)", "inside a wide element"),
        ("upcast((4,3):(1,6), 4)", "would split"),
        ("upcast(Sw<3,1,3> o 64:1, 4)", "base"),
        ("upcast(3 o 8:1, 4)", "the lowest offset is 3"),
        ("upcast(8 o 8:-1, 4)", "the lowest offset is 1"),
        ("downcast(4611686018427387904 o 2:1, 4)", "overflow"),
        ("upcast(8:1, 0)", "at least 1"),
    ]);
}
