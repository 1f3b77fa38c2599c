//! Text as people paste it, and text that is refused.

use cosize_layout::expr::Function;
use cosize_layout::limits::{MAX_AXES, MAX_DEPTH, MAX_MODES, MAX_TEXT};
use cosize_layout::{Layout, Leaf};
use proptest::prelude::*;

use crate::strategy::{any_layout, config};
use crate::{answer, check_answers, check_errors};

#[test]
fn spellings_of_one_layout() {
    for text in [
        "(_4,_8):(_1,_4)",
        "(4, 8):(1, 4)",
        " ( 4 ,\t8 , )\r\n: (1 , 4)\r\n",
        "\u{feff}(4,\u{a0}8)\u{200b}:(1,4)",
        "（4，8）：（1，4）",
        "(4,8)∶(1,4)",
        "(4,8)",
        "(_4,_8)",
        "(2*2, 0x8):((3-2)*1, 12/3)",
        "(_4{}, _8{})",
        "Layout((4, 8), (1, 4))",
        "Layout((4, 8), stride=(1, 4))",
        "make_layout(4:1, 8:4)",
        "composition((4,8), (4,8))",
        "32:1 ∘ (4,8):(1,4)",
    ] {
        assert_eq!(answer(text), "(4,8):(1,4)", "{text}");
    }
}

#[test]
fn spellings_of_one_swizzle() {
    for text in [
        "Sw<3,3,3> o _0 o (8,64):(64,1)",
        "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)",
        "Sw<3,3,3>o_0o(8,64):(64,1)",
        "Sw < 3, 3, 3 >  o  0  o  (8, 64) : (64, 1)",
        "S<3,3,3> o 0 o (8,64):(64,1)",
        "Swizzle(3, 3, 3) o (8, 64):(64, 1)",
        "composition(Swizzle<3,3,3>, row_major(8, 64))",
        "swizzle(3, 3, 3, (8,64):(64,1))",
    ] {
        assert_eq!(answer(text), "Sw<3,3,3> o 0 o (8,64):(64,1)", "{text}");
    }
}

#[test]
fn other_forms() {
    check_answers(&[
        ("(4,):(1,)", "(4):(1)"),
        ("8", "8:1"),
        ("(_4,_2):(_-1,−4)", "(4,2):(-1,-4)"),
        ("compose((8,6), (_2:_1,_3:_2))", "(2,3):(1,16)"),
        ("compose((8,6), ⟨2:1, 3:2⟩)", "(2,3):(1,16)"),
        ("complement(_4:_1, _24)", "6:4"),
        ("eval((4,8):(8,1), (_2,_3))", "19"),
        ("eval(Sw<3,3,3> o _0 o (8,64):(64,1), (1,0))", "72"),
        ("slice((4,8), (None, 2))", "8 o (4):(1)"),
        ("2*4 o 4:1", "8 o 4:1"),
        ("Sw<3,3,3> o size((2,4)) o 64:1", "Sw<3,3,3> o 8 o 64:1"),
        ("compose(8, 4:2)", "4:2"),
        ("compose(8:2, slice((4,2), (_,0)))", "(4):(2)"),
        ("ArithTuple(_0,_0) o (4,8):(_1@0,_1@1)", "(4,8):(1@0,1@1)"),
        ("1:-9223372036854775808", "1:-9223372036854775808"),
    ]);
}

#[test]
fn errors_name_the_cause() {
    check_errors(&[
        ("(4,8):(1,(4,2))", "mismatched nesting"),
        ("(4):1", "mismatched nesting"),
        ("(4,8:(1,4)", "mismatched nesting"),
        ("(4,8)):(1,4)", "mismatched nesting"),
        ("(4,-8):(1,4)", "extent -8 is negative"),
        ("size((4,-8))", "extent -8 is negative"),
        ("9223372036854775808:1", "overflow"),
        ("99999999999999999999999:1", "overflow"),
        ("3:9223372036854775807", "overflow"),
        ("eval(2:4611686018427387904, 2)", "overflow"),
        ("1/0", "divisor"),
        ("(4,?):(1,4)", "run-time number"),
        ("[4,8]:[1,4]", "round brackets"),
        ("eval(Sw<3,3,3>, 64, 2)", "expected a number, found the tuple (64,2)"),
        ("4.0:1", "not a whole number"),
        ("(4,,8)", "syntax"),
        ("", "syntax"),
        ("$0", "syntax"),
        ("Compose(4:1, 2:1)", "did you mean `compose`?"),
        ("size(4:1, 2:1)", "`size(layout)`"),
    ]);
}

#[test]
fn limits_hold_exactly() {
    let nested = |depth: usize| format!("{}2{}", "(".repeat(depth), ")".repeat(depth));
    let wide = |leaves: usize| format!("({})", "1,".repeat(leaves));
    let long = |length: usize| format!("2:1{}", " ".repeat(length - 3));
    assert_eq!(answer(&format!("depth({})", nested(MAX_DEPTH))), MAX_DEPTH.to_string());
    assert_eq!(answer(&format!("rank({})", wide(MAX_MODES - 1))), (MAX_MODES - 1).to_string());
    assert_eq!(answer(&long(MAX_TEXT)), "2:1");
    check_errors(&[
        (&nested(MAX_DEPTH + 1), "depth of nesting is past the limit of 64"),
        (&nested(30_000), "depth of nesting"),
        (&"size(".repeat(10_000), "depth of nesting"),
        (&"-".repeat(60_000), "depth of nesting"),
        (&"1+".repeat(30_000), "depth of nesting"),
        (&"1:1 o ".repeat(10_000), "depth of nesting"),
        (&"tensor<".repeat(9_000), "depth of nesting"),
        (&"ptr<i8,align<(".repeat(4_000), "depth of nesting"),
        (&"Sw<1,1,1>_ptr[8b] o ".repeat(3_000), "depth of nesting"),
        (&wide(MAX_MODES), "number of modes is past the limit of 1024"),
        (&format!("identity{}", wide(MAX_AXES + 1)), "number of axes is past the limit of 64"),
        (&format!("2:1@{MAX_AXES}"), "number of axes"),
        (&long(MAX_TEXT + 1), "length of the text"),
    ]);
    assert!(Layout::from_leaves(std::iter::repeat(Leaf::new(1, 0))).is_err());
}

#[test]
fn the_manual_lists_every_function() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/algebra.md")).unwrap();
    for function in Function::all() {
        assert!(manual.contains(&format!("`{}`", function.signature())), "{function:?}");
    }
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn printing_and_reading_agree(a in any_layout()) {
        let text = a.to_string();
        prop_assert_eq!(&text.parse::<Layout>()?, &a);
        prop_assert_eq!(&text.replace(',', ", ").replace(')', ",)").parse::<Layout>()?, &a);
        prop_assert_eq!(&text.replace('(', "(_").replace(',', ",_").replace("_(", "(").parse::<Layout>()?, &a);
    }
}
