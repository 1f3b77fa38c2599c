//! The algebra through its public API, against plain enumeration.

mod allocation;
mod analysis;
mod compose;
mod composed;
mod fuzz;
mod laws;
mod notation;
mod oracle;
mod partial;
mod pasted;
mod pointers;
mod projections;
mod strategy;
mod tiling;

use cosize_layout::Layout;
use cosize_layout::expr::Expr;

fn layout(text: &str) -> Layout {
    text.parse().unwrap()
}

/// The line that the calculator answers with.
fn answer(text: &str) -> String {
    Expr::parse(text)
        .and_then(|expr| expr.evaluate())
        .map_or_else(|error| format!("error: {error}"), |v| v.to_string())
}

#[track_caller]
fn check_answers(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(answer(text), *expected, "{text}");
    }
}

#[track_caller]
fn check_errors(cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        let answer = answer(text);
        assert!(answer.starts_with("error") && answer.contains(cause), "{text:.200} gave {answer:.400}");
    }
}
