//! CuTe's prints, C++ types and calls, and the Python DSL's calls.

use cosize_layout::{IntTuple, Layout, Nested};
use proptest::prelude::*;

use crate::strategy::{any_layout, config};
use crate::{answer, check_answers, check_errors};

#[track_caller]
fn check_spellings(expected: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert_eq!(answer(text), expected, "{text}"));
}

#[test]
fn tensor_prints() {
    check_spellings(
        "(2,3):(3,1)",
        &[
            "gmem_ptr[16b](0x7f0000000000) o (_2,_3):(_3,_1)",
            "gmem_ptr[16b](BASE + offset) o (2,3):(3,1)",
            "gmem_sparse<2>_ptr[8b](0x10) o (2,3):(3,1)",
            "subptr[4b](0x10.4) o (2,3):(3,1)",
            "tmem_[32b](0x0000.0100) o (2,3):(3,1)",
            "tCrA:\tUMMA::DescriptorIterator o (2,3):(3,1)",
            "mA : ptr[32b](0x10) o (2,3):(3,1):",
            "ptr[32b](0x10) o (2,3):(3,1):\n  1.00e+00 -2.50e-01 nan\n  4.00e+00 5.00e+00 6.00e+00\n",
            "coalesce(counting_iter(_0) o (2,3):(3,1):\r\n 0 1 2\r\n 3 4 5\r\n, (1,1))",
            "(2,3):(3,1)\n      0   1   2\n    +---+---+---+\n 0  | 0 | 1 | 2 |\n    +---+---+---+\n",
            ">?? (2,3):(3,1)",
            "Thread layout: (2,3):(3,1)",
            "tensor<ptr<i1, gmem, align<16>> o (2,3):(3,1)>",
            "tensor<0 o (2,3):(3,1)>",
            "Tensor<0x0000000000000400@generic o (2,3):(3,1)>",
            "tensor(raw_ptr(0x0400: f32, rmem, align<4>) o (2,3):(3,1), data=\n [[ 0.5, ..., -1.0, ],\n [ 2.0, ]])",
            "tensor(raw_ptr(0x0400: f32, rmem, align<4>) o (2,3):(3,1), data=",
        ],
    );
    check_answers(&[
        ("Sw<3,3,3> o M_0|(64&448)=64 o 8:1", "Sw<3,3,3> o 64 o 8:1"),
        ("make_tensor(counting_iterator<int>(42), make_shape(4,5))", "42 o (4,5):(1,4)"),
        ("counting_iter(42) o (4,5):(_1,4)", "42 o (4,5):(1,4)"),
        ("tensor_value<vector<12xf32> o (3, 4)>", "(3,4):(1,3)"),
        ("smem_ptr[16b](0x480) o Sw<3,3,3> o _0 o 512:1", "Sw<3,3,3> o 0 o 512:1"),
        ("raw_ptr(0x480: f16, smem, align<128>, S<3,4,3>) o 512:1", "Sw<3,3,3> o 64 o 512:1"),
        ("(S<3,3,3> o 0 o 512:1)", "Sw<3,3,3> o 0 o 512:1"),
    ]);
}

#[test]
fn types_and_calls() {
    check_spellings(
        "(4,8):(8,1)",
        &[
            "Layout<Shape <_4,_8>,\n       Stride<_8,_1>>",
            "cute::Layout<cute::tuple<cute::_4, cute::C<8>>, cute::LayoutRight>{}",
            "const ::cute::Layout<Shape<Int<(1 << 2)>, constant<int, 8>>, GenRowMajor>()",
            "decltype(make_layout(make_shape((2 + 2), Int<8u>{}), make_stride(_8{}, _1())))",
            "make_ordered_layout(Shape<_4,_8>{}, Step<_1,_0>{})",
            "make_tensor(make_gmem_ptr<float>(a + f(1, 2)), make_shape(4, 8), LayoutRight{})",
            "Layout<Shape<Int<sizeof(float)>, Int<128 / sizeof_bits<half_t>::value>>, Stride<_8,_1>>",
            "cute.make_layout(stride=(8, 1), shape=(4, 64 // 8), loc=None)",
            "cute.make_ordered_layout((cutlass.Int32(4), 128 // cutlass.Float16.width), order=(1, 0))",
            "cute.coalesce(cute.make_layout(((2, 2), 8), stride=((8, 16), 1)), target_profile=(1, 1))",
            "cute.select(cute.make_layout((8, 4), stride=None), mode=[1, 0])",
            "cute.recast_layout(32, 16, (4,16):(16,1))",
            "recast_layout<half_t, float>((4,16):(16,1))",
        ],
    );
    check_answers(&[
        ("cute.make_layout((4), stride=(1))", "4:1"),
        ("cute.make_layout((4,), stride=(1,))", "(4):(1)"),
        ("cute.flatten((4):(1))", "(4):(1)"),
        ("size<1,0>((4,(8,2)))", "8"),
        ("cute.size((4,(8,2)), mode=[1])", "16"),
        ("get<1>(make_shape(4, 8))", "8"),
        ("cute.group_modes((4, 8, 2), 1)", "(4,(8,2))"),
        ("cute.make_layout((4, 8)).shape[1]", "8"),
        ("take<1,3>((2,3,5):(1,2,6))", "(3,5):(2,6)"),
        ("append<4>(Layout<Shape<_2,_3>>{})", "(2,3,1,1):(1,2,0,0)"),
        ("prepend(2:1, (3,5):(2,6))", "((3,5),2):((2,6),1)"),
        ("dice(Step<_1,X,_1>{}, make_shape(2,3,5))", "(2,5)"),
        ("cute.dice((2,3,5):(1,2,6), (None,1,1))", "(3,5):(2,6)"),
        ("crd2idx(make_coord(1,2), make_shape(4,8), make_stride(8,1))", "10"),
        ("idx2crd(13, make_shape(4,8))", "(1,3)"),
        ("Layout<_4,_m1>{},", "4:-1"),
        ("make_tensor<float>(Shape<_4,_8>{}).size()", "32"),
        ("make_tensor<half_t>(Shape<_4,_8>{}, LayoutRight{})(1,_)", "8 o (8):(1)"),
        ("ceil_div(9, 4)", "3"),
        ("product_each(make_shape(make_shape(2,3), 5))", "(6,5)"),
        ("cute.filter_zeros((4,(8,2)):(0,(1,0)))", "(1,(8,1)):(0,(1,0))"),
        ("cute.size(-7 // 2 + 8)", "4"),
        ("Layout<Shape<_4,_8>>{}(1, 2)", "9"),
        ("slice(make_coord(_, 2), (4,8):(1,4))", "(4):(1)"),
        ("cute.slice_((4,8):(1,4), (None, 2))", "(4):(1)"),
        ("cute.slice_(tensor<ptr<f32, gmem> o (4,8):(1,4)>, (None, 2))", "8 o (4):(1)"),
        ("composition((8,(8,3),2), Tile<_2, Tile<Layout<_4,_2>>>{})", "(2,(4)):(1,(16))"),
        ("cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 8, 512:1)", "Sw<3,3,3> o 8 o 512:1"),
        (
            "upcast<16>(ComposedLayout<Swizzle<3,4,3>, smem_ptr_flag, Layout<_8192>>{})",
            "Sw<3,3,3> o 0 o 512:1",
        ),
        ("GMMA::Layout_K_SW128_Atom<cutlass::half_t>{}", "Sw<3,3,3> o 0 o (8,64):(64,1)"),
        ("UMMA::Layout_MN_SW32_Atom<float>{}", "Sw<1,2,3> o 0 o (8,8):(1,8)"),
    ]);
}

#[test]
fn statements_and_comments() {
    check_spellings(
        "(4,8):(1,4)",
        &[
            "using ALayout = Layout<Shape<_4,_8>>;",
            "flatten(using ALayout = Layout<Shape<_4,_8>>;)",
            "typedef Layout<Shape<_4,_8>> A;",
            "template <class T>\nstatic constexpr auto a = make_layout(make_shape(4, 8));; // (M,N)",
            "// (T4,V8)\r\nLayout<Shape<_4,  // rows\r\n _8 /* columns */>>  // 32",
            "make_layout(make_shape(4, 8)) // 32 elements (all of them)",
            "constexpr int M = 4; using S = Shape<Int<M>, Int<M << 1>>; Layout a = Layout<S>{};",
            ">>> m = 8 // 2\n>>> cute.make_layout((m, 8))  # (4,8):(1,4)",
            "layout = cute.make_layout( \\\n  (4, 8))\nprint(layout)",
            "`Layout‹Shape‹_4，_8››｛｝`；",
        ],
    );
}

#[test]
fn nested_axes_and_origins() {
    check_answers(&[
        ("(0,0) o (8,4):(1@0,1@1)", "(8,4):(1@0,1@1)"),
        ("eval(tensor<(3,7) o (8,4):(1@1,1@0)>, (1,2))", "(5,8)"),
        ("tensor<(3,7) o (1):(0)>", "ArithTuple(3,7) o (1):(0)"),
        ("eval((2,3,4,7):(2@1@0,1@1,5@1,1@0@0), (1,2,3,6))", "((6,2),17)"),
        ("ArithTuple((1,_0),5) o (2,3):(_1@1@0,_1@1)", "ArithTuple((1,0),5) o (2,3):(1@1@0,1@1)"),
        ("(3,7) o (1,2):(0,0)", "ArithTuple(3,7) o (1,2):(0,0)"),
        ("ArithTuple(3) o (2,2):(1@0,1@1)", "ArithTuple(3,0) o (2,2):(1@0,1@1)"),
        ("ArithTuple(0,(1)) o (2,3):(1@0@1,1@0)", "ArithTuple(0,(1)) o (2,3):(1@0@1,1@0)"),
        ("(0,5) o 2:1@1@0", "ArithTuple((0,0),5) o 2:1@1@0"),
        ("make_layout(make_shape(4,5), make_stride(E<0>{}, 5 * E<1,0>{}))", "(4,5):(1@0,5@0@1)"),
        ("cute.make_identity_tensor(((2,3),4))[11]", "((1,2),1)"),
        ("make_identity_layout(8)", "8:1"),
        ("make_tensor(make_inttuple_iter(3,7), make_shape(4,5), make_stride(E<1>{},E<0>{}))(2,3)", "(6,9)"),
    ]);
}

#[test]
fn what_has_no_answer_says_why() {
    let doubling = (0..40).fold("a = 1;".to_owned(), |text, _| text + "a = (a, a);");
    check_errors(&[
        ("Layout<Shape<Int<N>,_8>>", "unknown name `N`"),
        ("M:1", "unknown name `M`"),
        ("M: size(4:1)", "unknown name `M`"),
        ("using CLayout = SM80_16x8_Row;", "its definition"),
        ("tensor<ptr<f32, gmem> o (?,?{div=8}):(?,1)>", "run-time number"),
        ("cute.make_layout((4, 8), strides=(1, 4))", "with `strides`, do not fit"),
        ("cute.make_layout((4, 8), shape=(1, 4))", "do not fit"),
        ("Layout<_1,_2,_3>", "`Layout<shape, stride>`"),
        ("Layout<Shape<int,int>>", "a type is no value"),
        ("Layout<Shape<_2,_2>, Stride<LayoutLeft,_1>>", "the whole stride"),
        ("make_tensor(make_smem_ptr(p, Swizzle<3,4,3>{}), 8)", "width of its element"),
        ("Sw<3,4,3> o 0 o tensor<ptr<f16, smem> o 8:1>", "bytes or on its offsets"),
        ("size(8:1) // 2", "may start a comment or divide"),
        ("8:1 /* open", "has no `*/`"),
        ("8:1\n4:2", "expected the end"),
        ("ptr[8b](0x0) o 2:1:\n 1 2\nptr[8b](0x0) o 3:1", "expected the end"),
        ("make_ordered_layout((2,3), (0,0))", "no number twice"),
        ("(2,2):(1@0,1@0@0)", "mismatched nesting"),
        ("(1,0) o 2:1@1@0", "mismatched nesting"),
        ("Int<1 << 63>", "a shift is 63"),
        ("append<1>((2,3):(1,2))", "at least the rank"),
        ("append<9223372036854775807>(2:1)", "number of modes"),
        (&doubling, "terms that names stand for"),
        (&"1<<1+1*1@Shape<".repeat(3_000), "depth of nesting"),
        (&"Shape<".repeat(10_000), "depth of nesting"),
        (&"cute.size(a=[".repeat(5_000), "depth of nesting"),
        (&format!("Layout<_1>{}", ".shape".repeat(10_000)), "depth of nesting"),
    ]);
}

/// A tuple between brackets of its own at each level.
fn written(tuple: &IntTuple, [open, close]: [&str; 2], number: fn(i64) -> String) -> String {
    match tuple {
        Nested::One(value) => number(*value),
        Nested::Tuple(modes) => {
            let modes: Vec<String> = modes.iter().map(|mode| written(mode, [open, close], number)).collect();
            format!("{open}{}{close}", modes.join(", "))
        }
    }
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn every_spelling_reads_back(a in any_layout()) {
        let halves = |brackets, number| [a.shape(), a.stride()].map(|half| written(&half, brackets, number));
        let [shape, stride] = halves(["Shape<", ">"], |n| format!("Int<{n}>"));
        let as_type = format!("using A = Layout<{shape}, // shape\n {stride}>;");
        let [shape, stride] = halves(["cute::make_shape(", ")"], |n| format!("({n})"));
        let as_call = format!("auto a = cute::make_layout({shape}, {stride});");
        let [shape, stride] = halves(["(", ",)"], |n| n.to_string());
        let in_python = format!("a = cute.make_layout({shape}, stride={stride})  # {a}");
        for text in [as_type, as_call, in_python, format!("a: ptr[8b](0x10) o {a}:")] {
            prop_assert_eq!(&text.parse::<Layout>()?, &a, "{}", text);
        }
    }
}
