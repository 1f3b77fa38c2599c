//! What is refused at build time is refused for all run-time values.

use cosize_layout::expr::{Expr, Staged, Value, runtime};
use proptest::prelude::*;

use crate::answer;
use crate::strategy::{any_layout, any_tile, config};

/// Replaces the numbers that `hidden` picks by run-time inputs. Any value in their places must then do.
fn hide(text: &str, mut hidden: u64) -> String {
    let mut result = String::new();
    for piece in text.split_inclusive(['(', ')', ',', ':', '<', '>']) {
        let (word, mark) = piece.split_at(piece.len() - 1);
        let is_number = word.parse::<i64>().is_ok();
        result += if is_number && hidden.is_multiple_of(5) { "$0" } else { word };
        result += mark;
        hidden /= if is_number { 5 } else { 1 };
    }
    result
}

/// What the expansion of `layout!` computes, when every run-time value is 3.
fn run(staged: &Staged) -> Value {
    match staged {
        Staged::Known(value) => value.clone(),
        Staged::Input(..) => 3.into(),
        Staged::Call(function, operands) => {
            let operand = |position| Ok(run(&operands[position]));
            match operands.len() {
                2 => runtime::call(function.name(), [0, 1].map(operand)).unwrap(),
                _ => runtime::call(function.name(), [0, 1, 2, 3].map(operand)).unwrap(),
            }
        }
    }
}

#[test]
fn run_time_numbers_give_the_same_value_and_type() {
    for text in [
        "($0,8):(1@0,1@1)",
        "(2,8):($0@0,1@0+$0@1)",
        "$0*2 o 4:1",
        "Sw<1,0,1> o $1 o 4:1",
        "8:2 o $0:1",
        "zipped_divide((6,8), ($0,2))",
        "partition((12,4), thread_value((2,2), (3,1)), $0)",
        "partition((12,4), thread_value((2,2), ($0,1)), 1)",
    ] {
        let inputs = [Staged::Input(0, true), Staged::Input(1, false)];
        let staged = Expr::parse(text).unwrap().stage(&inputs).unwrap();
        let expected: Value = text.replace("$0", "3").replace("$1", "3").parse().unwrap();
        assert_eq!((staged.kind(), run(&staged)), (expected.kind(), expected), "{text}");
    }
}

#[test]
fn a_bad_tile_of_a_run_time_layout_is_blamed() {
    for text in [
        "flat_divide($0, (4,3):(1,2))",
        "local_tile($0, (4,3):(1,2), 0)",
        "partition($0, (2,2), 0, (4,3):(1,2))",
    ] {
        let error = Expr::parse(text).unwrap().stage(&[Staged::Input(0, false)]).unwrap_err();
        assert_eq!(&text[error.span], "(4,3):(1,2)");
    }
}

#[test]
fn a_run_time_shape_is_checked_by_mode() {
    let stage = |text| Expr::parse(text).unwrap().stage(&[Staged::Input(0, true), Staged::Input(1, false)]);
    let text = "zipped_divide(($0,(3,$0)):($0,(1,5)), ($0,2))";
    assert_eq!(&text[stage(text).unwrap_err().span], "2");
    // The modes overlap one another, which matters only to a tiler that is one layout.
    assert!(stage("logical_product((4,3):(1,2), $1)").is_ok());
    assert!(stage("logical_product((4,3):(1,2), ($0,2))").is_ok());
    assert!(stage("logical_product((4,3):(1,2), $0)").is_err());
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn build_errors_are_never_false(
        a in any_layout(),
        b in any_tile(),
        hidden in any::<u64>(),
        call in prop::sample::select(&[
            "compose(A,B)", "compose(A,<B>)", "compose(row_major(S),B)", "compose(S,<B,B>)", "logical_divide(A,B)",
            "zipped_divide(A,<B,2>)", "local_tile(A,<B>,(0,))", "blocked_product(A,B)", "complement(A,60)",
            "partition(A,make_layout(B,B),0)", "mode(A,1,0)", "eval(A,(0,1))", "tile_to_shape(B,S)", "slice(A,(_,0))",
            "compose(A,S)", "compose(A,(2,3))", "zipped_divide(A,(3,2))", "logical_divide(A,(2,))", "flat_product(A,(2,3))",
            "logical_product(A,(_,2))", "logical_product(A,shape(B))", "raked_product(A,(2,3))",
            "partition(A,(2,1),1,<B>)", "partition(A,(2,2),0,(2,2))", "partition(A,thread_value(2,2),1)",
        ][..]),
    ) {
        let text = call.replace('A', &a.to_string()).replace('B', &b.to_string()).replace('S', &a.shape().to_string());
        let partial = hide(&text, hidden);
        if let Err(error) = Expr::parse(&partial)?.stage(&[Staged::Input(0, true)]) {
            prop_assert!(answer(&text).starts_with("error"), "{partial} gave {error}, but {text} is valid");
        }
    }
}
