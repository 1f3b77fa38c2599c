//! The calculator, run as a user runs it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};

fn start(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cosize"));
    command.args(arguments).env("NO_COLOR", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn run(arguments: &[&str], input: &[u8]) -> Output {
    let mut child = start(arguments);
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[track_caller]
fn printed(arguments: &[&str]) -> String {
    let output = run(arguments, b"");
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout).into()
}

#[track_caller]
fn complaint(arguments: &[&str]) -> String {
    let output = run(arguments, b"");
    assert_eq!(output.status.code(), Some(1));
    text(&output.stderr).into()
}

fn docs(file: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_line_gets_one_line() {
    let mut input = b"\xef\xbb\xbf(_4,_8):(_1,_4)\r\n\r\ncompose((8,8):(8,1), 4:3)\n(4,\xff)\n".to_vec();
    input.extend([b'('; 300_000]);
    input.extend(b"\nsize((3, 5))");
    let output = run(&["eval"], &input);
    let starts = [
        "(4,8):(1,4)",
        "",
        "error: no layout is",
        "error: syntax: unexpected",
        "error: the length of the text",
        "15",
    ];
    let lines: Vec<&str> = text(&output.stdout).lines().collect();
    assert!(output.status.success() && lines.len() == starts.len() && lines[1].is_empty(), "{lines:?}");
    assert!(lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)), "{lines:?}");
}

#[test]
fn an_answer_comes_before_the_next_line() {
    let mut child = start(&["eval"]);
    let (mut input, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    writeln!(input, "size((3,5))").unwrap();
    assert_eq!(answers.next().unwrap().unwrap(), "15");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_error_points_at_its_operand() {
    let text = "size(compose((8,8):(8,1), 4:3))";
    assert!(complaint(&["eval", text]).ends_with(&format!("1 | {text}\n  | {}^^^\n", " ".repeat(26))));
    assert!(run(&["eval", text], b"").stdout.starts_with(b"error: no layout is"));
    assert!(complaint(&["eval", "-4:1"]).contains("extent -4 is negative"));
    assert!(complaint(&["eval", "（4，，8）"]).contains("column 4"));
    assert!(complaint(&["explain", ""]).contains("syntax"));
}

#[test]
fn explanations_give_the_reasons() {
    for (expression, reason) in [
        ("compose((8,8):(8,1), 3:3)", "clause (c), the walk (to 6) ends inside extent 8"),
        ("compose((2,2,2):(2,1,5), 3:3)", "they cancel at every point"),
        ("zipped_divide((7,20), <3,5>)", "they overhang: they reach index 8, and the size is 7"),
        ("zipped_divide((6,20), (3,5))", "mode 1: 20:6 with 5:1"),
        ("blocked_product((2,5), (3,4))", "complement((2,5):(1,2), 120) = 12:10"),
        ("partition((8,6), thread_value((2,3), (2,1)), 1)", "(4,3)) = ((4,3),(2,2)):((1,8),(4,24))"),
        ("compose((4,1):(1,7), 8:1)", "its last leaf 1:7 stays"),
        ("coalesce((3,1,5))", "5:3 continues the leaf before it: 15:1"),
        ("eval((4,8):(8,1), 14)", "the coordinate is (2,3): 2*8 + 3*1"),
        ("(4,3):(2,3)", "coordinates (3,0) and (0,2) both have offset 6"),
    ] {
        assert!(printed(&["explain", expression]).contains(reason), "{expression}");
    }
    assert!(!printed(&["explain", "raked_product((2,5), (3,4))"]).contains("mode 0"));
    assert!(
        text(&run(&["explain", "logical_divide(8:1, (2,2):(1,3))"], b"").stdout)
            .contains("none of them is 2")
    );
}

#[test]
fn pictures_mark_what_is_wrong() {
    let owners = printed(&["show", "(2,3):(1,1)", "--tile", "(2,3)"]);
    assert!(owners.contains("| T0V0  T1V1*    -*|"), "{owners}");
    assert!(owners.ends_with("elements that no thread holds: 2\nelements held more than once: 2\n"));
    assert!(printed(&["show", "32:32", "--banks"]).contains("Sw<5,0,5> removes all conflicts"));
    assert!(printed(&["show", "identity(2,3)"]).contains("| (1,0)  (1,1)  (1,2) |"));
}

#[test]
fn any_number_of_threads_may_share_a_tile() {
    let shared = printed(&["show", "(1000000007,(2,3)):(0,(1,2))", "--tile", "2x3"]);
    assert!(shared.contains("| T0V1* T0V3* T0V5*|"), "{shared}");
    assert!(
        shared
            .ends_with("1000000007 threads x 6 values on a tile of 2 x 3\nelements held more than once: 6\n")
    );
    let overhanging = printed(&["show", "(1000000,1000000):(1,1)", "--tile", "1x3"]);
    assert!(overhanging.ends_with("values outside the tile: 999999999994\n"), "{overhanging}");
}

#[test]
fn holders_are_those_that_enumeration_finds() {
    for text in [
        "(3,(5,2)):(2,(1,0))",
        "9 o (7,3):(-1,-2)",
        "Sw<1,0,-2> o -1 o (6,5):(0,1)",
        "Sw<1,0,1> o Sw<1,0,2> o (3,7)",
    ] {
        let whole: cosize_layout::ComposedLayout = text.parse().unwrap();
        let (size, threads) = (whole.inner().layout.size(), whole.inner().layout.mode(0).unwrap().size());
        let cell =
            |element| match (0..size).filter(|&index| whole.at(index) == Ok(element)).collect::<Vec<_>>()[..]
            {
                [] => "-*".to_owned(),
                [first, ref more @ ..] => {
                    format!("T{}V{}{}", first % threads, first / threads, "*".repeat(more.len().min(1)))
                }
            };
        let picture = printed(&["show", text, "--tile", "1x7"]);
        let row = picture.split('|').nth(1).unwrap();
        assert_eq!(
            row.split_whitespace().collect::<Vec<_>>(),
            (0..7).map(cell).collect::<Vec<_>>(),
            "{text}"
        );
    }
}

#[test]
fn what_cannot_be_drawn_is_refused() {
    assert!(complaint(&["show", "(1000000,1000000)"]).contains("past the limit of 65536"));
    assert!(complaint(&["show", "(0,3)"]).contains("empty"));
    assert!(text(&run(&["show", "4:1", "--tile", "8 by 4"], b"").stderr).contains("such as 8x16"));
    assert!(complaint(&["show", "<2,3>"]).contains("expected a layout"));
    assert!(complaint(&["show", "4:1", "--svg", env!("CARGO_TARGET_TMPDIR")]).contains("cannot write"));
}

/// Runs each `$ cosize` line of the manual. What follows it must be its output, and its picture must be in `img/`.
#[test]
fn the_manual_is_current() {
    let manual = docs("calculator.md") + &docs("pasting.md") + &docs("tutorial.md") + &docs("products.md");
    let sessions: Vec<&str> = manual.split("\n$ cosize ").skip(1).collect();
    assert!(sessions.len() >= 8);
    for session in sessions {
        let (command, expected) = session.split("\n```").next().unwrap().split_once('\n').unwrap();
        let pieces = command.split('\'').enumerate();
        let mut arguments: Vec<&str> = pieces
            .flat_map(|(n, piece)| if n % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() })
            .collect();
        let scratch = concat!(env!("CARGO_TARGET_TMPDIR"), "/picture.svg");
        let picture = arguments
            .last_mut()
            .filter(|last| last.ends_with(".svg"))
            .map(|last| std::mem::replace(last, scratch));

        let output = run(&arguments, b"");
        assert_eq!(
            format!("{}{}", text(&output.stdout), text(&output.stderr)).trim_end(),
            expected.trim_end()
        );
        if let Some(picture) = picture {
            assert!(std::fs::read_to_string(scratch).unwrap() == docs(picture), "{picture} is out of date");
        }
    }
}
