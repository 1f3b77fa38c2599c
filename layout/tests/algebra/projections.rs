//! Orders, `Step` projections and nested axes, against index arithmetic.

use cosize_layout::{CoordLayout, Layout, OffsetLayout, Slice};
use proptest::prelude::*;

use crate::check_errors;
use crate::oracle::offsets;
use crate::strategy::{any_layout, config};

fn order() -> impl Strategy<Value = Vec<i64>> {
    Just(vec![0, 1, 2]).prop_shuffle()
}

/// The product of the extents that come earlier in the order.
fn stride(extents: [i64; 3], order: &[i64], mode: usize) -> i64 {
    (0..3).filter(|&other| order[other] < order[mode]).map(|other| extents[other]).product()
}

#[test]
fn what_does_not_fit_is_refused() {
    check_errors(&[
        ("local_tile((8,6), (4,5,2), (1,3,_), (1,_))", "a number or `_` for each mode"),
        ("local_partition((8,6), (4,2), 1, (1,_,1))", "a number or `_` for each mode"),
        ("tile_to_shape((2,2), (4,4), (0,1,2))", "order (0,1,2) does not fit"),
        ("tile_to_shape((2,2), (4,4), (1,1))", "no number twice"),
    ]);
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn blocks_follow_the_order(m in 1..4_i64, n in 1..4_i64, counts in [1..4_i64, 1..4, 1..4], order in order()) {
        let [p, q, r] = counts;
        let whole = Layout::row_major(&[m, n])?.tile_to_shape_ordered((m * p, n * q, r), &order[..])?;
        for (index, offset) in (0..).zip(offsets(&whole)) {
            let (i, j, k) = (index % (m * p), index / (m * p) % (n * q), index / (m * p * n * q));
            let block: i64 = [i / m, j / n, k].iter().enumerate().map(|(mode, at)| at * stride(counts, &order, mode)).sum();
            prop_assert_eq!(offset, i % m * n + j % n + m * n * block);
        }
    }

    #[test]
    fn projections_leave_a_mode_out(extents in [1..4_i64, 1..5, 1..4], order in order(), dropped in 0..3_usize, thread in 0..36_i64) {
        let step: Slice = (0..3).map(|mode| if mode == dropped { Slice::from(..) } else { 1.into() }).collect();
        let [a, b] = [[1, 2], [0, 2], [0, 1]][dropped];
        let (threads, [m, n]) = (Layout::ordered(extents, &order[..])?, [extents[a], extents[b]]);
        let strides = [a, b].map(|mode| stride(extents, &order, mode));
        prop_assert_eq!(threads.project(&step)?, Layout::new([m, n], strides)?);

        let thread = thread % threads.size();
        let place = [0, 1, 2].map(|mode| thread / stride(extents, &order, mode) % extents[mode]);
        let matrix = Layout::new((3 * m, 4 * n), (100, 1))?;
        let share = matrix.local_partition_projected(&threads, thread, &step)?;
        prop_assert_eq!(share.layout.size(), 12);
        for index in 0..12 {
            prop_assert_eq!(share.at(index)?, 100 * (place[a] + index % 3 * m) + place[b] + index / 3 * n);
        }

        let [i, j, k] = place.map(|index| index % 3);
        let tile: OffsetLayout = format!("local_tile({matrix}, {}, ({i},{j},{k}), {step})", threads.shape()).parse()?;
        prop_assert_eq!(tile.layout.size(), m * n);
        for index in 0..m * n {
            prop_assert_eq!(tile.at(index)?, 100 * (place[a] % 3 * m + index % m) + place[b] % 3 * n + index / m);
        }
    }

    #[test]
    fn the_nested_identity_gives_digits(a in any_layout()) {
        let shape = Layout::from_modes([a.clone(), Layout::new(2, 0)?])?;
        let identity = CoordLayout::nested_identity(shape.shape())?;
        prop_assert_eq!(&identity.to_string().parse::<CoordLayout>()?, &identity);
        for index in 0..shape.size().min(200) {
            let mut rest = index;
            let digits = shape.shape().map(|extent| {
                let digit = rest % extent;
                rest /= extent;
                digit
            });
            prop_assert_eq!(identity.position(index)?, digits);
        }
    }
}
