//! No text makes the evaluator panic, every answer is one line, and every value reads back as itself.

use cosize_layout::expr::{Expr, Function, Value};
use proptest::prelude::*;
use proptest::sample::select;

use crate::strategy::config;

const NUMBERS: &[&str] = &[
    "0",
    "0",
    "1",
    "1",
    "1",
    "2",
    "2",
    "2",
    "3",
    "3",
    "4",
    "4",
    "5",
    "6",
    "8",
    "12",
    "32",
    "63",
    "-1",
    "-2",
    "1023",
    "4294967296",
    "3037000500",
    "4611686018427387904",
    "9223372036854775807",
    "-9223372036854775807",
    "-9223372036854775808",
];

const SCRAPS: &[&str] = &[
    "(",
    ")",
    "<",
    ">",
    ",",
    ":",
    "_",
    "-",
    "+",
    "*",
    "/",
    "%",
    "@",
    " o ",
    "o",
    "Sw",
    "$",
    "0x",
    "1",
    "0",
    " ",
    "\n",
    "\u{0}",
    "é",
    "−",
    "（",
    "１",
    "\u{2028}",
    "ArithTuple",
    "None",
    "_smem_ptr[16b]",
    "ptr<",
    "tensor<",
    ".",
];

fn expression() -> impl Strategy<Value = String> {
    let number = || select(NUMBERS).prop_map(String::from);
    let flat = |stride: fn(&str, usize) -> String| {
        prop::collection::vec((number(), number()), 0..4).prop_map(move |leaves| {
            let strides: Vec<String> =
                leaves.iter().enumerate().map(|(axis, (_, step))| stride(step, axis % 2)).collect();
            let extents: Vec<&str> =
                leaves.iter().map(|(extent, _)| extent.trim_start_matches('-')).collect();
            format!("({}):({})", extents.join(","), strides.join(","))
        })
    };
    let atom = prop_oneof![
        6 => number(),
        6 => flat(|step, _| step.into()),
        1 => flat(|step, axis| format!("{step}@{axis}")),
        1 => Just("_".into()),
        1 => (0..4, 0..4, -5..6).prop_map(|(bits, base, shift)| format!("Sw<{bits},{base},{shift}>")),
    ];
    atom.prop_recursive(3, 12, 3, move |inner| {
        let list = || prop::collection::vec(inner.clone(), 0..4).prop_map(|items| items.join(","));
        let operands = prop::collection::vec(inner.clone(), 4);
        prop_oneof![
            8 => (0..Function::all().len(), operands, 0..2_usize).prop_map(|(function, operands, fewer)| {
                let function = &Function::all()[function];
                let most = function.signature().split(',').count() + usize::from(function.signature().contains(".."));
                let count = most - fewer * usize::from(function.signature().contains(['?', '.']));
                format!("{}({})", function.name(), operands[..count].join(","))
            }),
            1 => ([0..4, 0..60, -4..5], [number(), number()], any::<u64>(), inner.clone()).prop_map(
                |([bits, base, shift], [sparsity, width], address, layout)| {
                    format!("Sw<{bits},{base},{shift}>_smem_sparse<{sparsity}>_ptr[{width}b]({address:#x}) o {layout}")
                }
            ),
            1 => (number(), inner.clone())
                .prop_map(|(width, layout)| format!("tensor<ptr<i{width}, smem, align<16>, S<2,4,3>> o {layout}>")),
            1 => [inner.clone(), inner.clone(), inner.clone(), inner.clone()]
                .prop_map(|[a, b, c, d]| format!("partition({a},thread_value({b},{c}),{d})")),
            1 => list().prop_map(|items| format!("({items})")),
            1 => list().prop_map(|items| format!("<{items}>")),
            1 => (inner.clone(), select(&[" o ", " o ", ":", "*", "+", "/"][..]), inner.clone()).prop_map(|(a, mark, b)| a + mark + &b),
        ]
    })
}

fn check(text: &str) -> Result<(), TestCaseError> {
    match Expr::parse(text).and_then(|expr| expr.evaluate()) {
        Ok(Value::Bool(_) | Value::OneToOne(_) | Value::Steps(_)) => {}
        Ok(value) => prop_assert_eq!(
            value.to_string().parse::<Value>().map(|read| read.to_string()),
            Ok(value.to_string())
        ),
        Err(error) => {
            prop_assert!(text.get(error.span.clone()).is_some());
            prop_assert!(
                !error.to_string().contains(|c: char| c.is_control() || c == '\u{2028}'),
                "not one line"
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(config(4000))]

    #[test]
    fn expressions(text in expression()) {
        check(&text)?;
    }

    #[test]
    fn damaged_expressions(text in expression(), edits in prop::collection::vec((any::<usize>(), 0..3_usize, select(SCRAPS)), 1..4)) {
        let mut characters: Vec<char> = text.chars().collect();
        for (place, removed, scrap) in edits {
            let start = place % (characters.len() + 1);
            characters.splice(start..(start + removed).min(characters.len()), scrap.chars());
        }
        check(&String::from_iter(characters))?;
    }
}
