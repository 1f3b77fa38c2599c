//! From text, as people paste it, to tokens.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use super::ExprError;
use super::pointer::Pointer;
use crate::LayoutError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A number without its sign, which is why it has room for 2^63.
    Number(u64),
    Word(&'a str),
    Input(usize),
    Pointer(Pointer),
    Mark(char),
    End,
}

pub(super) fn syntax_error(span: Range<usize>, message: String) -> ExprError {
    ExprError::new(span, LayoutError::Syntax { message })
}

/// A short piece of the text, safe to print on one line.
pub(super) fn quoted(text: &str) -> String {
    const SHOWN: usize = 40;
    let start: String = text.chars().take(SHOWN).collect();
    format!("`{}{}`", start.escape_debug(), if start.len() < text.len() { "..." } else { "" })
}

/// The ASCII mark for the ones that papers, slides and other keyboards use.
fn plain(character: char) -> char {
    match character {
        '\u{2212}' | '\u{2010}'..='\u{2013}' => '-',
        '⟨' | '〈' => '<',
        '⟩' | '〉' => '>',
        '×' => '*',
        '∶' => ':',
        '◦' | '○' => '∘',
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - 0xfee0) as u8),
        // The byte-order mark and the zero-width characters.
        '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' => ' ',
        _ => character,
    }
}

fn number(text: &str, span: &Range<usize>) -> Result<u64, ExprError> {
    let digits = text.replace('_', "");
    let parsed = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|error| match error.kind() {
        core::num::IntErrorKind::PosOverflow => {
            ExprError::new(span.clone(), LayoutError::overflow(quoted(text)))
        }
        _ => syntax_error(span.clone(), format!("{} is not a whole number", quoted(text))),
    })
}

/// The tokens and their spans, ending in [`Token::End`].
pub(super) fn lex(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, ExprError> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let after = start + first.len_utf8();
        let rest = &text[after..];
        let run = |more: fn(char) -> bool| after + rest.find(|c| !more(c)).unwrap_or(rest.len());
        let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (token, end) = match plain(first) {
            space if space.is_whitespace() => (None, after),
            _ if let Some((pointer, end)) = Pointer::lex(text, start)? => {
                (Some(Token::Pointer(pointer)), end)
            }
            // C++ marks static numbers: `_4`, `_-1`.
            '_' if rest.starts_with(|c: char| c.is_ascii_digit() || plain(c) == '-') => (None, after),
            // `o` may touch both sides: `Sw<3,3,3>o_0o(8,64):(64,1)`.
            'o' if !rest.starts_with(|c: char| c.is_ascii_alphabetic())
                || rest.starts_with("Sw")
                || rest.starts_with("smem_") =>
            {
                (Some(Token::Mark('∘')), after)
            }
            '_' if !rest.starts_with(in_word) => (Some(Token::Mark('_')), after),
            '0'..='9' if first.is_ascii() => {
                let end = run(|c| (c.is_ascii_alphanumeric() && c != 'o') || c == '_' || c == '.');
                (Some(Token::Number(number(&text[start..end], &(start..end))?)), end)
            }
            'a'..='z' | 'A'..='Z' | '_' if first.is_ascii() => {
                let end = run(in_word);
                (Some(Token::Word(&text[start..end])), end)
            }
            '$' if let Ok(input) = text[after..run(|c| c.is_ascii_digit())].parse() => {
                (Some(Token::Input(input)), run(|c| c.is_ascii_digit()))
            }
            mark if "()<>,:@+-*/%∘".contains(mark) => (Some(Token::Mark(mark)), after),
            other => {
                let hint = match other {
                    '?' => "; it stands for a run-time number, so put the number in its place",
                    '[' if text[..start].ends_with("ptr") => {
                        "; a pointer gives the bits of its element, as in `smem_ptr[16b]`"
                    }
                    '{' if rest.starts_with('}') => "; leave out C++'s `{}`",
                    '=' => "; operands are given in order, without names",
                    '[' | ']' | '{' | '}' => "; tuples are written with round brackets",
                    '\u{fffd}' => "; the input is not UTF-8",
                    _ => "",
                };
                return Err(syntax_error(
                    start..after,
                    format!("unexpected character {}{hint}", quoted(&first.to_string())),
                ));
            }
        };
        tokens.extend(token.map(|token| (token, start..end)));
        start = end;
    }
    let end = tokens.last().map_or(0, |(_, span)| span.end);
    tokens.push((Token::End, end..end));
    Ok(tokens)
}
