//! The laws of the divides, the products and the helpers built on them.

use cosize_layout::{CoordLayout, Layout, LayoutError, Leaf, Tiler};
use proptest::prelude::*;

use crate::oracle::{self, image, is_one_to_one, offsets};
use crate::strategy::{any_layout, any_tile, config, spaced, strided};
use crate::{answer, check_answers, check_errors};

fn pair(first: Layout, second: Layout) -> Layout {
    Layout::from_modes([first, second]).unwrap()
}

/// Checks the zipped, tiled and flat forms against the logical one, which has two modes in `(first, second)` form.
fn check_groupings(logical: &Layout, [zipped, tiled, flat]: [Layout; 3]) -> Result<(), TestCaseError> {
    let half = |half| Layout::from_modes(logical.modes().map(|mode| mode.mode(half).unwrap()));
    let (first, second) = (half(0)?, half(1)?);
    prop_assert_eq!(zipped, pair(first.clone(), second.clone()));
    prop_assert_eq!(tiled, Layout::from_modes([first.clone(), second.mode(0)?, second.mode(1)?])?);
    prop_assert_eq!(flat, Layout::from_modes(first.modes().chain(second.modes()))?);
    Ok(())
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn divide_keeps_every_element(a in any_layout(), tile in any_tile()) {
        let Ok(rest) = tile.complement(a.size()) else { return Ok(()) };
        let indices = pair(tile.clone(), rest);
        let reached = image(&indices);
        let missed = (0..a.size()).find(|index| !reached.contains(index));
        match (a.logical_divide(&tile), missed, oracle::composition(a.leaves(), indices.leaves())) {
            (Ok(divided), None, Some(expected)) => prop_assert_eq!(offsets(&divided), expected),
            (Err(error), Some(index), _) => prop_assert_eq!(error.root_cause(), &LayoutError::DropsElements { index }),
            (Err(error), None, None) => prop_assert!(matches!(error.root_cause(), LayoutError::Composition(_))),
            other => prop_assert!(false, "{other:?}"),
        }
    }

    #[test]
    fn divides_by_mode(rows in strided(1, -9..=9), columns in strided(1, 0..=9), tiles in [spaced(2, 2, 0), spaced(2, 2, 0)]) {
        let (a, tiler) = (pair(rows.clone(), columns.clone()), Tiler::by_mode(&tiles));
        let logical = a.logical_divide(&tiler)?;
        prop_assert_eq!(&logical, &pair(rows.logical_divide(&tiles[0])?, columns.logical_divide(&tiles[1])?));
        prop_assert_eq!(a.compose_by_mode(&tiler)?, pair(rows.compose(&tiles[0])?, columns.compose(&tiles[1])?));
        check_groupings(&logical, [a.zipped_divide(&tiler)?, a.tiled_divide(&tiler)?, a.flat_divide(&tiler)?])?;

        let nested = pair(a.clone(), rows.clone()).zipped_divide(Tiler::by_mode([&tiler]))?;
        prop_assert_eq!(nested.mode(0)?.mode(0)?, a.zipped_divide(&tiler)?.mode(0)?);
        prop_assert_eq!(nested.mode(1)?, pair(a.zipped_divide(&tiler)?.mode(1)?, rows));
    }

    #[test]
    fn a_shape_cuts_blocks(
        [m, n, down, across] in [1..5_i64, 1..6, 1..4, 1..4],
        [row, column] in [-9..40_i64, -9..40],
    ) {
        let a = Layout::new((m * down, n * across), (row, column))?;
        let expected = oracle::table(&[(m, row), (n, column), (down, m * row), (across, n * column)].map(|(e, s)| Leaf::new(e, s)));
        prop_assert_eq!(&offsets(&a.zipped_divide((m, n))?), &expected);
        prop_assert_eq!(&offsets(&format!("zipped_divide({a}, ({m},{n}))").parse()?), &expected);
        prop_assert_eq!(offsets(&format!("{a} o ({m},{n})").parse()?), &expected[..(m * n) as usize]);
    }

    #[test]
    fn a_shape_is_its_by_mode_tiler(a in any_layout(), b in strided(3, 0..=0)) {
        let shape = b.shape().to_string();
        let tiler = shape.replace('(', "<").replace(')', ">");
        prop_assert_eq!(shape.parse::<Tiler>()?, tiler.parse::<Tiler>()?);
        prop_assert_eq!(a.logical_product(b.shape()), a.logical_product(tiler.parse::<Tiler>()?));
        let mut calls = vec![format!("compose({a}, T)"), format!("local_tile({a}, T, 0)"), format!("flat_divide(({0},{0}), <T,2>)", a.shape())];
        for form in ["logical", "zipped", "tiled", "flat"] {
            calls.extend([format!("{form}_divide({a}, T)"), format!("{form}_product({a}, T)")]);
        }
        for call in calls {
            prop_assert_eq!(answer(&call.replace('T', &shape)), answer(&call.replace('T', &tiler)));
        }
    }

    #[test]
    fn copies_never_meet(a in spaced(3, 2, 2), pattern in spaced(2, 2, 1)) {
        if let Ok(product) = a.logical_product(&pattern) {
            prop_assert!(product.mode(0)? == a && product.mode(1)?.size() == pattern.size() && is_one_to_one(&product));
        }
    }

    #[test]
    fn product_follows_the_pattern(a in spaced(3, 2, 0), pattern in any_tile()) {
        let places = a.complement(a.size() * pattern.cosize())?;
        let copies = a.logical_product(&pattern).and_then(|product| product.mode(1)).ok();
        prop_assert_eq!(copies.map(|copies| offsets(&copies)), oracle::composition(places.leaves(), pattern.leaves()));
    }

    #[test]
    fn products_by_mode(extents in [1..6_i64, 1..6_i64], tiles in [spaced(2, 2, 0), spaced(2, 2, 0)]) {
        let a = Layout::new(extents, (1, 10_000))?;
        let tiler = Tiler::by_mode(&tiles);
        let logical = a.logical_product(&tiler)?;
        prop_assert_eq!(logical.mode(1)?, a.mode(1)?.logical_product(&tiles[1])?);
        check_groupings(&logical, [a.zipped_product(&tiler)?, a.tiled_product(&tiler)?, a.flat_product(&tiler)?])?;
    }

    #[test]
    fn blocked_and_raked(m in 1..5_i64, n in 1..6_i64, p in 1..4_i64, q in 1..5_i64) {
        let (block, pattern) = (Layout::row_major(&[m, n])?, Layout::column_major(&[p, q])?);
        let (blocked, raked) = (block.blocked_product(&pattern)?, block.raked_product(&pattern)?);
        let filled = block.tile_to_shape((m * p, n * q))?;
        for (i, j) in (0..m * p).flat_map(|i| (0..n * q).map(move |j| (i, j))) {
            prop_assert_eq!(blocked.at_coord((i, j))?, i % m * n + j % n + m * n * (i / m + p * (j / n)));
            prop_assert_eq!(raked.at_coord((i, j))?, i / p * n + j / q + m * n * (i % p + p * (j % q)));
            prop_assert_eq!(filled.at_coord((i, j))?, blocked.at_coord((i, j))?);
        }
    }

    #[test]
    fn masked_tiles_cover_a_ragged_matrix_once(rows in 1..12_i64, columns in 1..9_i64, m in 1..6_i64, n in 1..5_i64) {
        let (data, identity) = (Layout::new((rows, columns), (-31, 2))?, CoordLayout::identity((rows, columns))?);
        let (tiler, mut seen) = (Tiler::from_shape((m, n))?, Vec::new());
        for tile in 0..data.zipped_divide(&tiler)?.mode(1)?.size() {
            let (part, mask) = (data.local_tile(&tiler, tile)?, identity.map(|axis| axis.local_tile(&tiler, tile))?);
            for element in 0..m * n {
                let position = mask.at(element)?;
                prop_assert_eq!(part.at(element)?, -31 * position[0] + 2 * position[1]);
                if mask.is_inside(element, &[rows, columns])? {
                    seen.push(position[0] + rows * position[1]);
                }
            }
        }
        seen.sort();
        prop_assert!(seen.into_iter().eq(0..rows * columns));
    }

    #[test]
    fn coordinates_follow_any_tile(extents in prop::collection::vec(2..7_i64, 1..4), tile in any_tile()) {
        let (identity, indices) = (CoordLayout::identity(&extents[..])?, Layout::column_major(&extents)?);
        if let Ok(tiled) = identity.map(|axis| axis.tiled_divide(&tile)) {
            prop_assert!(tiled.axes().iter().all(|axis| axis.layout.shape() == tiled.axes()[0].layout.shape()));
            prop_assert_eq!(&tiled.to_string().parse::<CoordLayout>()?, &tiled);
            for (element, index) in (0..).zip(offsets(&indices.tiled_divide(&tile)?)) {
                prop_assert_eq!(indices.at_coord(&tiled.at(element)?[..])?, index);
            }
        }
    }

    #[test]
    fn threads_share_a_tile(m in 1..5_i64, n in 1..4_i64, p in 1..4_i64, q in 1..6_i64) {
        let (threads, values) = (Layout::row_major(&[m, n])?, Layout::column_major(&[p, q])?);
        let (data, owners) = (Layout::new((m * p, n * q), (100, 1))?, threads.thread_value(&values)?);
        for thread in 0..m * n {
            let (i, j) = (thread / n, thread % n);
            let (block, comb) = (data.partition(&owners, thread)?, data.local_partition(&threads, thread)?);
            for value in 0..p * q {
                prop_assert_eq!(block.at(value)?, 100 * (i * p + value % p) + j * q + value / p);
                prop_assert_eq!(comb.at(value)?, 100 * (i + m * (value % p)) + j + n * (value / p));
            }
        }
    }

    #[test]
    fn a_partition_repeats_its_tile(
        [m, n, p, q] in [1..4_i64, 1..4, 1..4, 1..4],
        [rows, columns, depth] in [1..14_i64, 1..14, 1..3],
        [row, column] in [-9..40_i64, -9..40],
        thread in 0..9_i64,
    ) {
        let (threads, values) = (Layout::row_major(&[m, n])?, Layout::column_major(&[p, q])?);
        let (data, thread) = (Layout::new((rows, columns, depth), (row, column, 1000))?, thread % (m * n));
        let mut expected = Vec::new();
        for layer in 0..depth {
            for left in (0..columns).step_by((n * q) as usize) {
                for top in (0..rows).step_by((m * p) as usize) {
                    let (i, j) = (top + thread / n * p, left + thread % n * q);
                    expected.extend((0..p * q).map(|value| row * (i + value % p) + column * (j + value / p) + 1000 * layer));
                }
            }
        }
        let owners = threads.thread_value(&values)?;
        let share = data.partition_by(&owners, thread, threads.thread_value_tile(&values)?)?;
        prop_assert_eq!(offsets(&share.layout).iter().map(|offset| share.offset + offset).collect::<Vec<_>>(), expected);
        prop_assert_eq!((share.layout.rank(), share.layout.mode(0)?.size()), (4, p * q));
        prop_assert_eq!(answer(&format!("partition({data}, thread_value({threads}, {values}), {thread})")), share.to_string());
        let is_refused = matches!(data.partition(&owners, thread), Err(LayoutError::UnknownTile { .. }));
        prop_assert_eq!(is_refused, rows * columns * depth != m * n * p * q);
    }
}

#[test]
fn partitions() {
    check_answers(&[
        ("partition((256,16), thread_value((16,16),(8,1)), 17)", "264 o (8,2,1):(1,128,0)"),
        ("partition((256,16), (256,8):(8,1), 17, (128,16))", "264 o (8,2,1):(1,128,0)"),
        ("partition((128,16), (256,8):(8,1), 17)", "136 o 8:1"),
        // As large as the tile, but of another shape.
        ("partition((256,8), thread_value((16,16),(8,1)), 17)", "264 o (8,2,1):(1,128,0)"),
        ("partition((8,3), thread_value(2,2), 1)", "2 o (2,2,3):(1,4,8)"),
        ("partition((8,3), thread_value(2,2), 1, 4)", "2 o (2,6):(1,4)"),
        ("partition(16:1, (2,2):(2,1), 1, <4:2>)", "4 o (2,(2,2)):(2,(1,8))"),
        ("partition(8:1, ((2,2),2):((0,2),1), 3, 4)", "2 o (2,2):(1,4)"),
        ("partition(Sw<1,0,2> o (8,2), thread_value((2,1),(2,1)), 1)", "Sw<1,0,2> o 2 o (2,2,2):(1,4,8)"),
        ("eval(partition(identity(256,16), thread_value((16,16),(8,1)), 17), 9)", "(137,1)"),
    ]);
    check_errors(&[
        (
            "partition((256,16), (256,8):(8,1), 17)",
            "spans 2048 indices, so its tile is not the whole shape (256,16)",
        ),
        ("partition((64,16), (256,8):(8,1), 17)", "name the tile"),
        ("partition((256,16), (256,8):(8,1), 17, (64,16))", "more than a tile of shape (64,16) has"),
        ("partition(4096:1, thread_value((16,16),(8,1)), 17)", "does not fit the modes of shape 4096"),
        ("partition((256,16), thread_value((16,16),(8,1)), 256)", "index 256 is outside"),
        ("partition(4:1, (2,2):(-1,2), 0)", "a stride of a thread-value layout is -1"),
        ("partition(4:1, 4:1, 0, 4)", "the rank of a thread-value layout is 1"),
    ]);
}

#[test]
fn holes_do_not_make_copies_overlap() {
    check_answers(&[
        ("logical_product((2,2,2):(1,3,11), 2:1)", "((2,2,2),2):((1,3,11),22)"),
        ("logical_product((3,2,2):(1,5,29), 4:1)", "((3,2,2),(2,2)):((1,5,29),(10,58))"),
    ]);
}

#[test]
fn tilers() {
    check_answers(&[
        ("compose((6,20,3), <_, 5:2>)", "(6,5,3):(1,12,120)"),
        ("logical_divide((6,20), (_, 5))", "(6,(5,4)):(1,(6,30))"),
        ("zipped_divide(Sw<2,0,2> o (6,20), <3,5>)", "Sw<2,0,2> o 0 o ((3,5),(2,4)):((1,6),(3,30))"),
        ("local_tile((6,20,7), <3,5>, (1,_))", "3 o (3,5,4,7):(1,6,30,120)"),
        ("blocked_product(3:2, 4:1)", "((3,(2,2))):((2,(1,6)))"),
        ("blocked_product(3:1, (2,5))", "((3,2),(1,5)):((1,3),(0,6))"),
        ("compose(identity(3,5), 2:4)", "2:1@0+1@1"),
    ]);
    check_errors(&[
        ("logical_divide(8:1, (2,2):(1,3))", "would drop elements"),
        ("logical_divide(8:1, 4:-1)", "at least 0"),
        ("logical_divide(8:1, 0:1)", "size 0"),
        ("zipped_divide((8,(7,(3,5))):(1,(99,(9,40))), <2,<7,2>>)", "in mode <1,1>"),
        ("logical_divide(8:1, <2,2>)", "tiler <2:1,2:1> does not fit"),
        ("logical_product(4294967296:1, 4294967296:1)", "overflow"),
        ("logical_product(identity(3,5), 2:1)", "expected a layout of offsets"),
        ("tile_to_shape((2,5), (6,11))", "divisor"),
        ("thread_value((3,2):(1,4), (2,2))", "has offset 3"),
        ("local_tile((8,8), 16:1, (1,1))", "write a by-mode tiler"),
        ("local_tile((6,20), <3,5>, (2,0))", "outside"),
    ]);
    assert_eq!(Tiler::from_shape(3), Ok(Layout::from_leaves([Leaf::new(3, 1)]).unwrap().into()));
}

#[test]
fn shapes_as_tilers() {
    check_answers(&[
        ("zipped_divide((8,8):(8,1), (2,4))", "((2,4),(4,2)):((8,1),(16,4))"),
        ("logical_divide((6,(4,10)), (_3,(_2,_5)))", "((3,2),((2,2),(5,2))):((1,3),((6,12),(24,120)))"),
        ("logical_divide((6,20):(20,1), (3,))", "((3,2),20):((20,60),1)"),
        ("logical_product((2,5):(5,1), (3,4))", "((2,3),(5,4)):((5,1),(1,5))"),
        ("local_tile((8,8), (4,4), (1,1))", "36 o (4,4):(1,8)"),
        ("local_tile(identity(5,7), (4,3), (1,2))", "ArithTuple(4,6) o (4,3):(1@0,1@1)"),
        ("compose(Sw<2,0,2> o (6,20), shape((3,5):(0,0)))", "Sw<2,0,2> o 0 o (3,5):(1,6)"),
        // A number is one layout, and so is a shape where no tiler can stand.
        ("logical_divide((6,20), 12)", "(12,10):(1,12)"),
        ("compose((8,8):(8,1), column_major(2,4))", "(2,4):(8,16)"),
        ("Sw<1,0,1> o (2,4)", "Sw<1,0,1> o 0 o (2,4):(1,2)"),
        ("raked_product((2,5), (3,4))", "((3,2),(4,5)):((10,1),(30,2))"),
        ("find_swizzle(<(32,32):(32,1), (32,32)>)", "Sw<5,0,5>"),
    ]);
    check_errors(&[
        ("compose(32:1, (4,8))", "tiler <4:1,8:1> does not fit the modes of shape 32"),
        ("zipped_divide((8,8), (2,-4))", "extent -4 is negative"),
        ("find_swizzle(<32:1, <32:2, 4>>)", "a flat list of layouts"),
    ]);

    let (a, extents) = (crate::layout("(6,20):(20,1)"), vec![3, 5]);
    let expected = a.flat_divide(Tiler::from_shape((3, 5)).unwrap());
    assert_eq!([a.flat_divide((3, 5)), a.flat_divide([3, 5])], [expected.clone(), expected.clone()]);
    assert_eq!(a.flat_divide(&extents[..]), expected);
    assert_eq!(a.flat_divide(3), a.flat_divide(crate::layout("3:1")));
    assert_eq!(a.flat_divide((3, -5)), Err(LayoutError::NegativeExtent { extent: -5 }));
}
