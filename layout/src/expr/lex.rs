//! From text, as people paste it, to tokens.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::ExprError;
use super::comment::{Slashes, is_python, slashes, without_table};
use super::pointer::Pointer;
use crate::LayoutError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A number without its sign, which is why it has room for 2^63.
    Number(u64),
    Word(&'a str),
    /// `.word` or `::word`.
    Member(&'a str),
    Input(usize),
    Pointer(Pointer),
    Mark(char),
    /// Text that is no token, with the number of its error. The data of a tensor is full of it.
    Fault(usize),
    End,
}

pub(super) struct Placed<'a> {
    pub(super) token: Token<'a>,
    pub(super) span: Range<usize>,
    pub(super) starts_line: bool,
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
        '\u{2212}' | '\u{2010}'..='\u{2014}' => '-',
        '⟨' | '〈' | '‹' | '\u{2329}' => '<',
        '⟩' | '〉' | '›' | '\u{232a}' => '>',
        '×' => '*',
        '∶' => ':',
        '◦' | '○' => '∘',
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - 0xfee0) as u8),
        // Quotes around the text, and the mark that continues a line.
        '`' | '"' | '“' | '”' | '‘' | '’' | '\\' => ' ',
        // The byte-order mark and the zero-width characters.
        '\u{feff}' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' => ' ',
        _ => character,
    }
}

fn number(text: &str, span: &Range<usize>) -> Result<u64, ExprError> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']).replace('_', "");
    let parsed = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|error| match error.kind() {
        core::num::IntErrorKind::PosOverflow => {
            ExprError::new(span.clone(), LayoutError::overflow(quoted(text)))
        }
        _ => syntax_error(span.clone(), format!("{} is not a whole number", quoted(text))),
    })
}

fn in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn unexpected(text: &str, span: Range<usize>) -> ExprError {
    let hint = match text[span.clone()].chars().map(plain).next() {
        Some('?') => "; it stands for a run-time number, so put the number in its place",
        Some('[') => "; a pointer gives the bits of its element, as in `smem_ptr[16b]`",
        Some('\u{fffd}') => "; the input is not UTF-8",
        _ => "",
    };
    let message = format!("unexpected character {}{hint}", quoted(&text[span.clone()]));
    syntax_error(span, message)
}

/// A token or an error, or neither for a space or a comment, and where it ends.
type Lexed<'a> = (Result<Option<Token<'a>>, ExprError>, usize);

struct Lexer<'a> {
    text: &'a str,
    is_python: bool,
    tokens: Vec<Placed<'a>>,
    /// Round brackets that are open.
    depth: usize,
    /// The end of the last line on which `//` was found to divide.
    divides_until: usize,
}

/// The tokens, ending in [`Token::End`], and the error of each [`Token::Fault`].
pub(super) fn lex(text: &str) -> (Vec<Placed<'_>>, Vec<ExprError>) {
    let text = without_table(text);
    let mut lexer =
        Lexer { text, is_python: is_python(text), tokens: Vec::new(), depth: 0, divides_until: 0 };
    let (mut faults, mut start, mut starts_line) = (Vec::new(), 0, false);
    while let Some(first) = text[start..].chars().next() {
        let (token, end) = lexer.token(first, start, starts_line);
        let token = token.unwrap_or_else(|error| {
            faults.push(error);
            Some(Token::Fault(faults.len() - 1))
        });
        if let Some(token) = token {
            lexer.depth = (lexer.depth + usize::from(token == Token::Mark('(')))
                .saturating_sub(usize::from(token == Token::Mark(')')));
            lexer.tokens.push(Placed { token, span: start..end, starts_line });
        }
        starts_line = token.is_none() && (starts_line || text[start..end].contains(LINE_ENDS));
        start = end;
    }
    let end = lexer.tokens.last().map_or(0, |last| last.span.end);
    lexer.tokens.push(Placed { token: Token::End, span: end..end, starts_line: false });
    (lexer.tokens, faults)
}

const LINE_ENDS: [char; 3] = ['\n', '\r', '\u{2028}'];

impl<'a> Lexer<'a> {
    /// The end of the run of such characters from `start`.
    fn run(&self, start: usize, more: impl Fn(char) -> bool) -> usize {
        self.text[start..].find(|c| !more(c)).map_or(self.text.len(), |length| start + length)
    }

    fn line_end(&self, start: usize) -> usize {
        self.run(start, |c| !LINE_ENDS.contains(&c))
    }

    fn token(&mut self, first: char, start: usize, starts_line: bool) -> Lexed<'a> {
        let (text, after) = (self.text, start + first.len_utf8());
        let rest = &text[after..];
        let member = text[start..].strip_prefix("::").or(text[start..].strip_prefix('.'));
        let (token, end) = match plain(first) {
            space if space.is_whitespace() => return (Ok(None), after),
            '#' => return (Ok(None), self.line_end(after)),
            '/' if rest.starts_with('/') => return self.slashes(start..after + 1, starts_line),
            '/' if let Some(comment) = rest.strip_prefix('*') => {
                return match comment.find("*/") {
                    Some(length) => (Ok(None), after + length + 3),
                    None => (Err(syntax_error(start..after + 1, "this `/*` has no `*/`".into())), text.len()),
                };
            }
            _ if let Some(pointer) = Pointer::lex(text, start) => match pointer {
                Ok((pointer, end)) => (Token::Pointer(pointer), end),
                Err(error) => return (Err(error), text.len()),
            },
            // C++ marks static numbers: `_4`, `_-1`.
            '_' if rest.starts_with(|c: char| c.is_ascii_digit() || plain(c) == '-') => {
                return (Ok(None), after);
            }
            // `_m1` is -1.
            '_' if rest
                .strip_prefix('m')
                .is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit())) =>
            {
                (Token::Mark('-'), after + 1)
            }
            // A sliced swizzled layout prints which bits of its offset are static, as in `M_0|(64&448)=64`.
            'M' if let Some(bits) = rest.strip_prefix('_')
                && let end = self.run(after + 1, |c| c.is_ascii_digit() || "|(&)".contains(c))
                && bits.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with("|(")
                && text[..end].ends_with(')')
                && text[end..].starts_with('=') =>
            {
                return (Ok(None), end + 1);
            }
            // `o` may touch both sides: `Sw<3,3,3>o_0o(8,64):(64,1)`.
            'o' if !rest.trim_start_matches('_').starts_with(|c: char| c.is_ascii_alphabetic())
                || rest.starts_with("Sw")
                || rest.starts_with("smem_") =>
            {
                (Token::Mark('∘'), after)
            }
            '_' if !rest.starts_with(in_word) => (Token::Mark('_'), after),
            '0'..='9' if first.is_ascii() => {
                let end = self.run(after, |c| (in_word(c) && c != 'o') || c == '.');
                return (
                    number(&text[start..end], &(start..end)).map(|value| Some(Token::Number(value))),
                    end,
                );
            }
            'a'..='z' | 'A'..='Z' | '_' if first.is_ascii() => {
                let end = self.run(after, in_word);
                (Token::Word(&text[start..end]), end)
            }
            _ if let Some(name) = member.filter(|name| name.starts_with(in_word)) => {
                let from = text.len() - name.len();
                let end = self.run(from, in_word);
                match &text[from..end] {
                    // `cute::_4` is a number and `cute::_` a mark, in any namespace.
                    name if name.starts_with('_') && name[1..].chars().all(|c| c.is_ascii_digit()) => {
                        while let Some(Token::Word("cute" | "cutlass") | Token::Member("cute")) =
                            self.tokens.last().map(|last| last.token)
                        {
                            self.tokens.pop();
                        }
                        return (Ok(None), from);
                    }
                    name => (Token::Member(name), end),
                }
            }
            '$' if let end = self.run(after, |c| c.is_ascii_digit())
                && let Ok(input) = text[after..end].parse() =>
            {
                (Token::Input(input), end)
            }
            '[' if text[..start].ends_with("ptr") => return (Err(unexpected(text, start..after)), after),
            mark if "()<>[]{},:;=&@+-*/%∘".contains(mark) => (Token::Mark(mark), after),
            _ => return (Err(unexpected(text, start..after)), after),
        };
        (Ok(Some(token)), end)
    }

    fn slashes(&mut self, span: Range<usize>, starts_line: bool) -> Lexed<'a> {
        let last = self.tokens.last().filter(|_| !starts_line).map(|last| last.token);
        let follows_operand = matches!(
            last,
            Some(Token::Number(_) | Token::Word(_) | Token::Member(_) | Token::Mark(')' | ']'))
        );
        if !follows_operand {
            return (Ok(None), self.line_end(span.end));
        }
        if span.start >= self.divides_until {
            let end = self.line_end(span.end);
            match slashes(&self.text[span.end..end], self.depth > 0, self.is_python) {
                Slashes::Comment => return (Ok(None), end),
                Slashes::Either => {
                    let message =
                        "this `//` may start a comment or divide; leave the comment out, or write `/`";
                    return (Err(syntax_error(span, message.into())), end);
                }
                Slashes::Division => self.divides_until = end,
            }
        }
        (Ok(Some(Token::Mark('÷'))), span.end)
    }
}
