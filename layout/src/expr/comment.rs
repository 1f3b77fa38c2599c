//! The parts of pasted text that say nothing: comments, and the table that `print_layout` draws.

/// What `//` is: C++ starts a comment with it, and Python divides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slashes {
    Comment,
    Division,
    Either,
}

/// Whether the text names the Python DSL.
pub(super) fn is_python(text: &str) -> bool {
    text.contains("cute.") || text.contains("cutlass.")
}

/// The meaning of a `//` that follows an operand. `line` is what is left of its line.
pub(super) fn slashes(line: &str, in_brackets: bool, is_python: bool) -> Slashes {
    let code = line.split('#').next().unwrap_or_default();
    let is_arithmetic = code.contains(|c: char| c.is_ascii_digit())
        && code.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "()+-*/%".contains(c));
    let closes_a_bracket = code.matches(')').count() > code.matches('(').count();
    match (in_brackets, is_python) {
        (true, _) if is_python || closes_a_bracket => Slashes::Division,
        (_, true) if is_arithmetic || code.split_whitespace().count() == 1 => Slashes::Division,
        _ if is_arithmetic => Slashes::Either,
        _ => Slashes::Comment,
    }
}

/// The text before the table of offsets that ends it, if one does. Such a table is a row of numbers, then a rule.
pub(super) fn without_table(text: &str) -> &str {
    let is_table = |part: &str, marks: &str| {
        part.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || marks.contains(c))
    };
    let head = text.find("+--").and_then(|rule| text[..rule].trim_end().rfind('\n').map(|head| (head, rule)));
    match head {
        Some((head, rule)) if is_table(&text[head..rule], "") && is_table(&text[rule..], "+-|") => {
            &text[..head]
        }
        _ => text,
    }
}
