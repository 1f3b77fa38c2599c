//! What `layout!` and `layouts!` accept, with no warning.
#![deny(warnings)]

use cosize::layout::expr::{Function, Value};
use cosize::layout::{CoordLayout, IntTuple, LayoutError, OffsetLayout, OneToOne, SwizzledLayout, Tiler};
use cosize::{Layout, layout, layouts};

mod tiles {
    cosize::layouts! {
        /// Thirty-two.
        pub SIDE = 32;
        pub TILE = (SIDE, SIDE / 4) : (SIDE / 4, 1);
        pub STAGE = swizzle(5, 0, 5, (32, 32) : (32, 1));
        pub(crate) BLOCK = <4, 2 : 2>;
        pub SHAPE = (3, 5);
        pub EARLY = coalesce(LATE);
        LATE = (2, 3) : (1, 2);
        #[cfg(any())]
        pub CHOSEN = 1 : 1;
        #[cfg(all())]
        pub CHOSEN = 2 : 1;
    }

    pub mod inner {
        cosize::layouts! {
            pub SIDE = 32;
            pub TILE = zipped_divide(super::TILE, super::BLOCK);
        }
    }
}

use tiles::TILE as RENAMED;

/// The macro and the library read the same text.
macro_rules! same_as_text {
    ($([$($expression:tt)+])+) => {{
        $(assert_eq!(Value::from(layout!($($expression)+)), stringify!($($expression)+).parse().unwrap());)+
        [$(stringify!($($expression)+)),+]
    }};
}

#[test]
fn compositions_that_exist() {
    const TRUNCATED: Layout = layout!(compose((4, 2, 8) : (3, 12, 97), 3 : 3));
    assert_eq!(TRUNCATED, layout!(3 : 9));
    assert_eq!(layout!(compose((8, 8) : (8, 1), 2 : 3)), layout!(2 : 24));
    assert_eq!(layout!(compose((8, 8) : (8, 1), 3 : 3)), layout!(3 : 24));
    assert_eq!(layout!(compose((2, 2, 2) : (2, 1, 5), 3 : 3)), layout!(3 : 3));
}

#[test]
fn every_function() {
    let used = same_as_text! {
        [eval((3,(2,3)):(3,(12,1)), (1,5))] [coord_of((3,5), 7)] [index_of((3,5), (1,2))] [locate((3,5):(5,1), 7)]
        [size((3,5))] [cosize((3,5):(6,-1))] [rank((3,5))] [depth((3,(5,2)))] [shape(3:2)] [stride((3,5))]
        [make_layout(3:1, (2,2):(3,9))] [column_major(3, 5)] [row_major((3,5))] [ordered((3,5,2), (1,2,0))]
        [identity((3,5))] [swizzle(2,0,-3)] [offset(7, 3:1)] [mode((3,(5,2)), 1, 0)] [select((3,5,2), 2, 0)]
        [group((3,5,2), 0, 2)] [flatten((3,(5,2)))] [concat((3,5), 2:15)] [slice((3,(5,2)), (_,(1,_)))]
        [coalesce((3,(5,2)), (1,1))] [filter((3,5):(0,1))] [compose((12,8):(8,1), <3:4, _>)] [complement(3:2, 30)]
        [right_inverse((3,5):(5,1))] [left_inverse((3,5):(1,4))] [logical_divide((6,20), <3, <5:2>>)]
        [zipped_divide(identity(6,20), <3,5>)] [tiled_divide((6,20), <3,5>)] [flat_divide((6,20), (3:1,5:1))]
        [logical_product(3:2, 4:1)] [zipped_product((2,5), <3,4>)] [tiled_product((2,5), (3,4))]
        [flat_product((2,5), (3,4))] [blocked_product((2,5), (3,4))] [raked_product((2,5), (3,4))]
        [tile_to_shape(Sw<1,0,1> o (2,2), (4,6))] [local_tile((6,20), <3,5>, (1,2))]
        [local_partition((6,20), (3,5), 7)] [thread_value((3,2), (1,5))] [partition((3,10), (6,5), 3)]
        [upcast((12,5), 4)] [downcast((3,5), 4)] [recast((4,5), 24, 32)] [max_common_vector((6,5), (6,5):(1,9))]
        [one_to_one((4,3):(2,3))] [is_contiguous((3,5))] [transactions(32:2, 4)] [bank_conflicts(32:2)]
        [find_swizzle(<(32,32):(32,1), (32,32)>)]
        [tile_to_shape((2,2), (4,6), (1,0))] [local_tile((8,6), (4,5,2), (1,3,_), (1,_,1))]
        [local_partition((8,6), (4,2), 5, (_,1))] [make_identity_layout(((2,3),4))] [((1,2),3) o (2,3):(1@1@0,1@1)]
        [Sw<1,0,1> o Sw<1,0,2> o 16:1] [left_inverse(Sw<2,0,2> o 8 o (3,4):(4,1))]
    };
    for function in Function::all() {
        assert!(used.iter().any(|text| text.starts_with(function.name())), "{function:?} is not tried");
    }
}

#[test]
fn pasted_text() {
    assert_eq!(layout!((_4,_8):(_1,_-4)), layout!((4, 8) : (1, -4)));
    assert_eq!(layout!((4,):(1,)).to_string(), "(4):(1)");
    assert_eq!(layout!((4, 8)), layout!((4, 8) : (1, 4)));
    assert_eq!(layout!(composition(8 : 2, 4 : 1)), layout!(4 : 2));
    assert_eq!(layout!(Sw<3,3,3> o _0 o (8,64):(64,1)), layout!(swizzle(3, 3, 3, row_major(8, 64))));
    assert_eq!(layout!((0x10, 1_000usize) : (1, (2 + 2) * 4)), layout!((16, 1000) : (1, 16)));
    assert_eq!(layout!((3, 5) : (1@0, 1@1)), layout!(identity(3, 5)));
}

#[test]
fn constants_of_every_kind() {
    const LONG: Layout = layout!((2, 2, 2, 2, 2, 2, 2, 2, 2, 3));
    static STAGE: SwizzledLayout = layout!(compose(tiles::STAGE, <4, 4>));
    const ROW: OffsetLayout = layout!(slice(RENAMED, (2, _)));
    const MASK: CoordLayout = layout!(local_tile(identity(5, 7), <4, 3>, (1, 2)));
    const TILER: Tiler = layout!(<tiles::BLOCK, 3>);
    const SHAPE: IntTuple = layout!(shape(RENAMED));
    const PROOF: OneToOne = layout!(one_to_one(RENAMED));
    let buffer = [0_u8; layout!(cosize(RENAMED)) as usize];
    assert_eq!((LONG.size(), buffer.len(), PROOF), (1536, 256, OneToOne::Proved));
    assert_eq!(
        format!("{STAGE}; {ROW}; {MASK}; {TILER}; {SHAPE}"),
        "Sw<5,0,5> o 0 o (4,4):(32,1); 16 o (8):(1); ArithTuple(4,6) o (4,3):(1@0,1@1); <<4:1,2:2>,3:1>; (32,8)"
    );
}

#[test]
fn names() {
    layouts! {
        LOCAL = mode(tiles::inner::TILE, 0);
        MASK = identity(tiles::SHAPE);
    }
    assert_eq!(RENAMED, layout!((32, 8) : (8, 1)));
    assert_eq!(LOCAL, layout!((4, 2) : (8, 2)));
    assert_eq!(layout!(compose(crate::tiles::TILE, LOCAL)), RENAMED.compose(&LOCAL).unwrap());
    assert_eq!((tiles::SIDE, tiles::inner::SIDE), (32, 32));
    assert_eq!((tiles::SHAPE, layout!(tiles::SHAPE)), (layout!((3, 5) : (1, 3)), layout!((3, 5) : (1, 3))));
    assert_eq!((tiles::EARLY, layout!(tiles::CHOSEN)), (layout!(6 : 1), layout!(2 : 1)));
    assert_eq!(MASK.axes().len(), 2);

    use cosize_tests::named_layouts::{self, TILES as FROM_ANOTHER_CRATE};
    assert_eq!(layout!(mode(FROM_ANOTHER_CRATE, 0)), layout!((3, 5) : (20, 1)));
    assert_eq!(layout!(size(named_layouts::TILES)), 120);
}

#[test]
#[rustfmt::skip]
fn run_time_values() -> Result<(), LayoutError> {
    const WIDTH: usize = 5;
    const PLAIN: Layout = layout!((3, 5) : (5, 1));
    let (rows, pitch, dims, o) = (3_u32, 7_i64, vec![3_usize, 5], 2);
    assert_eq!(layout!((rows, WIDTH) : (pitch, 1))?, layout!((3, 5) : (7, 1)));
    assert_eq!(layout!((dims[0], dims.len() + 1) : (-pitch, 1 << o))?, layout!((3, 3) : (-7, 4)));
    assert_eq!(layout!((size_of::<u32>(), (o + 1) * 2) : (o, rows as i64 * 4))?, layout!((4, 6) : (2, 12)));
    assert_eq!(layout!((rows, 5))?, layout!((3, 5)));
    assert_eq!(layout!(row_major(dims))?, PLAIN);
    assert_eq!(layout!(coalesce({ PLAIN }))?, PLAIN);
    assert_eq!(layout!(complement(3 : 2, WIDTH * 6))?, layout!((2, 5) : (1, 6)));
    assert_eq!(layout!(compose((4, 2, rows) : (3, 12, 97), 3 : 3))?, layout!(3 : 9));

    let matrix = layout!((rows * 2, 20) : (20, 1))?;
    assert_eq!(layout!(zipped_divide(matrix, <rows, 5>))?, layout!(((3, 5), (2, 4)) : ((20, 1), (60, 5))));
    assert_eq!(layout!(local_tile(&matrix, <3, 5>, (1, o)))?, layout!(70 o (3, 5) : (20, 1)));
    assert_eq!(layout!(size(matrix) / o + size(RENAMED))?, 316);
    assert_eq!(layout!(Sw<1, 0, o> o (rows, 8))?, layout!(swizzle(1, 0, 2, (3, 8))));
    assert_eq!(layout!(eval(identity(rows, 5), 7))?, IntTuple::from((1, 2)));

    // Only the run-time stride decides whether the two modes coalesce.
    let after = |stride: i64| layout!(compose((4, rows) : (1, stride), 6 : 1));
    assert_eq!(after(4)?, layout!(6 : 1));
    assert!(matches!(after(5), Err(LayoutError::Composition(_))));
    assert!(matches!(layout!(-pitch : 1), Err(LayoutError::NegativeExtent { extent: -7 })));
    assert!(matches!(layout!(u64::MAX : 1), Err(LayoutError::Overflow { .. })));

    macro_rules! square {
        ($side:expr) => {
            layout!(($side, 2 * $side) : (1, $side))
        };
    }
    assert_eq!(square!(1 + 2), layout!((3, 6) : (1, 3)));
    assert_eq!(square!(o + 1)?, layout!((3, 6) : (1, 3)));
    Ok(())
}
