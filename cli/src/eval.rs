//! `cosize eval`.

use std::io::{self, BufRead, Read, Write};

use cosize_layout::expr::{Expr, Value};
use cosize_layout::limits::MAX_TEXT;

use crate::Failure;

pub fn evaluate(text: &str) -> Result<Value, Failure> {
    Expr::parse(text)
        .and_then(|expr| expr.evaluate())
        .map_err(|error| Failure::Expression(text.into(), error))
}

/// Answers each line with one line, as soon as it is read. The answer to a blank line is a blank line.
pub fn answer_lines(mut input: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    // Enough to see that a line is too long, without holding all of it.
    let enough = (MAX_TEXT + "\r\n".len()) as u64;
    let mut line = Vec::new();
    while input.by_ref().take(enough).read_until(b'\n', &mut line)? > 0 {
        if line.len() as u64 == enough && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let text = String::from_utf8_lossy(&line);
        let text = text.lines().next().unwrap_or_default();
        match evaluate(text) {
            Ok(value) => writeln!(out, "{value}")?,
            Err(_) if text.len() <= MAX_TEXT && text.trim_start_matches('\u{feff}').trim().is_empty() => {
                writeln!(out)?
            }
            Err(failure) => writeln!(out, "error: {failure}")?,
        }
        out.flush()?;
        line.clear();
    }
    Ok(())
}
