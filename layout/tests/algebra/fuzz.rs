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
    "::",
    "cute::",
    "cute.",
    "{}",
    "{",
    "[",
    "]",
    ";",
    "=",
    "//",
    "/*",
    "#",
    "<<",
    "@0",
    "using a = ",
    "typedef ",
    "template ",
    "a: ",
    ">>>",
    ">??",
    "\n+--",
    ":\n",
    ".shape",
    "raw_ptr(",
    "tmem_[32b](",
    ", data=",
    "?",
    "_m",
    "M_0|(1&2)=",
];

/// CuTe's spellings, with `§` for any expression.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "Int<§>{}", "cutlass.Int32(§)", "ceil_div(§, §)", "cute.size(§ // §)", "§ << §", "Shape<§,§>", "Step<§,X,§>{}",
    "make_coord(§,_)", "Tile<§,§>", "E<§,§>{}", "ScaledBasis<§,§>", "§@§@§", "(3,2):(§@1@0,1@§)", "(§,§) o (2,3):(1@0@1,1@0)",
    "Layout<§>", "cute::Layout<§, §>{}", "Layout<§,LayoutRight>{}(§)", "cute.make_layout(§, stride=§)",
    "make_ordered_layout(§, order=§)", "make_identity_layout(§)", "cute.make_identity_tensor(§)[§]",
    "ComposedLayout<Swizzle<2,1,3>, §, §>", "ComposedLayout<§, smem_ptr_flag_bits<§>, §>", "composition(§, §)",
    "composition(§, §, §)", "Sw<1,0,2> o Sw<2,1,-2> o §", "Sw<2,0,2> o § o §", "right_inverse(Sw<2,0,2> o §)",
    "left_inverse(Sw<1,1,-2> o §)", "make_tensor(§, §)", "make_tensor(make_inttuple_iter(§,§), §, §)",
    "make_tensor(make_gmem_ptr(p), §)", "gmem_ptr[16b](0x10) o §", "counting_iter(§) o §", "ArithTuple(§,§) o §",
    "tensor<§ o §>", "Tensor<0x10@gmem o §>", "tensor(raw_ptr(0x10: f16, smem, S<1,4,3>) o §, data=\n[[0.5, ], ])",
    "a: ptr[8b](0x1) o 2:1:\n 1.5 -2\n", "size<§>(§)", "cute.size(§, mode=[§])", "get<§,§>(§)", "select<§,§>(§)",
    "take<§,§>(§)", "cute.group_modes(§, §)", "cute.flatten(§)", "filter_zeros(§)", "product_each(§)",
    "append<§>(§, §)", "prepend(§, §)", "dice(§, §)",
    "cute.slice_(§, §)", "crd2idx(§, §, §)", "idx2crd(§, §)", "decltype(§).shape[§]", "upcast<§>(§)",
    "tile_to_shape(GMMA::Layout_K_SW64_Atom<half_t>{}, §, LayoutRight{})", "local_tile(§, §, §, proj=(1,None))",
    "local_partition(§, §, §, Step<X,_1>{})", "using A = §; // a\n", "a = §\nb = (a, §)  # b\ncompose(a, b)", "/* a */ §;",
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
        1 => (0..4, 0..4).prop_map(|(a, b)| format!("({a},{b})")),
        6 => flat(|step, _| step.into()),
        1 => flat(|step, axis| format!("{step}@{axis}")),
        1 => Just("_".into()),
        1 => (0..4, 0..4, -5..6).prop_map(|(bits, base, shift)| format!("Sw<{bits},{base},{shift}>")),
    ];
    atom.prop_recursive(3, 12, 3, move |inner| {
        let list = || prop::collection::vec(inner.clone(), 0..4).prop_map(|items| items.join(","));
        let operands = prop::collection::vec(inner.clone(), 4);
        prop_oneof![
            10 => (select(FORMS), operands.clone()).prop_map(|(form, operands)| {
                operands.iter().fold(form.to_owned(), |text, operand| text.replacen('§', operand, 1))
            }),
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
