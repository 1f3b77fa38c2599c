//! One swizzle after another, and the inverses of swizzled layouts.

use cosize_layout::{ComposedLayout, Layout, Leaf, Stage, Swizzle, SwizzledLayout};
use proptest::prelude::*;

use crate::oracle::{at, offsets};
use crate::strategy::{config, spaced, strided};
use crate::{check_answers, check_errors};

fn swizzle() -> impl Strategy<Value = Swizzle> {
    (0..3_i64, 0..3_i64, 0..3_i64, prop::sample::select(&[1, 1, -1][..]))
        .prop_map(|(bits, base, gap, sign)| Swizzle::new(bits, base, sign * (bits + gap)).unwrap())
}

/// Bit by bit.
fn swizzled(swizzle: Swizzle, offset: i64) -> i64 {
    let (low, high) = (swizzle.base(), swizzle.base() + swizzle.shift().unsigned_abs());
    let (read, written) = if swizzle.shift() < 0 { (low, high) } else { (high, low) };
    (0..swizzle.bits()).fold(offset, |moved, k| moved ^ (offset >> (read + k) & 1) << (written + k))
}

/// Mostly layouts that only move bits, since a swizzle passes through those.
fn layout() -> impl Strategy<Value = Layout> {
    let order = Just(vec![0, 1, 2]).prop_shuffle();
    let of_bits = ([1..4_u32, 1..4, 0..3], order)
        .prop_map(|(logs, order)| Layout::ordered(logs.map(|log| 1_i64 << log), &order[..]).unwrap());
    let near_bits = prop::collection::vec((1..4_u32, 0..7_u32, -1..=1_i64), 1..4).prop_map(|leaves| {
        Layout::from_leaves(
            leaves.into_iter().map(|(extent, stride, more)| Leaf::new(1 << extent, (1 << stride) + more)),
        )
        .unwrap()
    });
    prop_oneof![3 => of_bits, 2 => near_bits, 1 => spaced(3, 2, 0), 1 => strided(3, 0..=9)]
}

/// The layout, and its offsets.
fn under(swizzles: &[Swizzle], offset: i64, layout: &Layout) -> (ComposedLayout, Vec<i64>) {
    let text: String = swizzles.iter().map(|swizzle| format!("{swizzle} o ")).collect();
    let finish = |start| swizzles.iter().rfold(offset + start, |offset, &swizzle| swizzled(swizzle, offset));
    (format!("{text}{offset} o {layout}").parse().unwrap(), offsets(layout).into_iter().map(finish).collect())
}

#[test]
fn the_plainest_form_is_given() {
    check_answers(&[
        ("composition(Swizzle<1,4,3>{}, Swizzle<2,5,3>{})", "Sw<3,4,3>"),
        ("Sw<1,0,3> o 0 o Sw<1,1,3> o 0 o 64:1", "Sw<2,0,3> o 0 o 64:1"),
        ("Sw<2,0,3> o Sw<2,0,3> o 64:1", "64:1"),
        ("Sw<1,0,1> o Sw<1,0,2>", "Sw<1,0,1> o Sw<1,0,2> o 0 o 8:1"),
        ("compose(compose(Sw<1,0,1>, Sw<1,0,2>), 64:2)", "Sw<1,0,1> o Sw<1,0,2> o 0 o 64:2"),
        ("Sw<1,0,1> o 3 o Sw<1,0,2> o 8:1", "Sw<1,0,1> o 3 o Sw<1,0,2> o 0 o 8:1"),
        ("compose((8,8):(8,1), Sw<2,0,3>)", "Sw<2,0,-3> o 0 o (8,8):(8,1)"),
        ("left_inverse(Sw<3,3,3>)", "Sw<3,3,3>"),
        ("right_inverse(Sw<0,4,3> o (4,8):(8,1))", "(8,4):(4,1)"),
        ("right_inverse(Sw<2,0,2> o (3,4):(4,1))", "(4,3):(3,1) o Sw<2,0,2> o 0 o (4,3):(1,4)"),
        ("size(right_inverse(Sw<2,0,2> o 6:1))", "6"),
        ("size(right_inverse(Sw<2,0,2> o 5:1))", "4"),
    ]);
    check_errors(&[
        ("right_inverse(Sw<2,0,2> o 8 o 8:1)", "`left_inverse` takes it"),
        ("left_inverse(Sw<2,0,2> o -8 o 8:1)", "no index is negative"),
        ("left_inverse(right_inverse(Sw<2,0,2> o (3,4):(4,1)))", "only swizzles after it"),
        ("bank_conflicts(Sw<1,0,1> o Sw<1,0,2> o 32:1)", "the composed layout"),
        (&format!("{}8:1", "Sw<1,0,1> o Sw<1,0,2> o ".repeat(17)), "number of stages"),
    ]);
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn two_swizzles_merge_when_one_would_do(a in swizzle(), b in swizzle()) {
        let is_both = |one: Swizzle| (0..256).all(|i| swizzled(one, i) == swizzled(a, swizzled(b, i)));
        match a.compose(b) {
            Some(one) => prop_assert!(is_both(one)),
            None => {
                let all = (0..5).flat_map(|bits| (0..6).flat_map(move |base| (-7..8).map(move |shift| Swizzle::new(bits, base, shift))));
                prop_assert!(!all.flatten().any(is_both));
            }
        }
    }

    #[test]
    fn stages_apply_in_turn(
        swizzles in prop::collection::vec(swizzle(), 1..3),
        offset in prop_oneof![3 => Just(0), 1 => 0..20_i64],
        (outer, inner) in (layout(), layout()),
        (last, added) in (swizzle(), -9..9_i64),
    ) {
        for inner in [inner, Layout::new(outer.size(), 1)?] {
            let (b, table) = under(&swizzles, offset, &inner);
            let span = table.iter().max().unwrap() - table.iter().min().unwrap() + 1;
            prop_assert_eq!(b.cosize()?, span);
            let a = ComposedLayout::from(SwizzledLayout { swizzle: last, offset: added, layout: outer.clone() });
            let Ok(both) = a.compose(&b) else {
                prop_assert!(b.stages().is_empty() && outer.compose(&inner).is_err());
                continue;
            };
            let one_more = b.clone().then(Stage::Swizzle(last))?;
            for (index, &offset) in (0..).zip(&table) {
                prop_assert_eq!(one_more.at(index)?, swizzled(last, offset));
                prop_assert_eq!(both.at(index)?, swizzled(last, added + at(outer.leaves(), offset)), "{}", both);
            }
        }
    }

    #[test]
    fn inverses_undo(swizzles in prop::collection::vec(swizzle(), 1..3), offset in prop_oneof![Just(0), 0..20_i64], layout in layout()) {
        let (a, table) = under(&swizzles, -offset, &layout);
        let right = a.right_inverse()?;
        let size = right.inner().layout.size();
        for offset in 0..size {
            prop_assert_eq!(table[right.at(offset)? as usize], offset, "{}", right);
        }
        // It stops only where the layout's own inverse does.
        let next = swizzles.iter().fold(size, |offset, &swizzle| swizzled(swizzle, offset));
        prop_assert!(next + offset >= layout.right_inverse().size());

        let (a, table) = under(&swizzles, offset, &layout);
        prop_assert_eq!(a.left_inverse().is_ok(), layout.left_inverse().is_ok());
        let Ok(left) = a.left_inverse() else { return Ok(()) };
        for &offset in &table {
            prop_assert!(offset < left.inner().layout.size());
            prop_assert_eq!(table[left.at(offset)? as usize], offset, "{}", left);
        }
    }
}
