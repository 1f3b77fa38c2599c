//! From Rust tokens to the text of a layout expression. Names and run-time values become `$0`, `$1` and so on.

use std::ops::Range;

use cosize_layout::expr::Function;
use cosize_layout::limits::MAX_DEPTH;
use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use syn::Path;

/// What a `$n` stands for.
#[derive(Clone)]
pub(super) enum Input {
    /// Something that `layouts!` or another macro has defined.
    Name(Path),
    /// A Rust expression, and whether it must be an integer.
    RunTime(TokenStream, bool),
}

/// What is expected where a term stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Layout,
    Integer,
    /// An integer or a tuple of them.
    Numbers,
}

#[derive(Clone, Default)]
pub(super) struct Source {
    pub(super) text: String,
    pub(super) inputs: Vec<Input>,
    /// The tokens behind each stretch of the text: the first and the last.
    origins: Vec<(Range<usize>, [Span; 2])>,
    allows_run_time: bool,
    depth: usize,
}

fn is_punct(token: Option<&TokenTree>, marks: &str) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if marks.contains(punct.as_char()))
}

/// Whether the token at `position` is a `:` that is not half of a `::`.
fn is_lone_colon(tokens: &[TokenTree], position: usize) -> bool {
    let starts_pair = |at: usize| {
        matches!(&tokens[at], TokenTree::Punct(punct) if punct.as_char() == ':' && punct.spacing() == Spacing::Joint)
            && is_punct(tokens.get(at + 1), ":")
    };
    is_punct(tokens.get(position), ":")
        && !starts_pair(position)
        && !position.checked_sub(1).is_some_and(starts_pair)
}

fn trees(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

fn is_swizzle(term: &[TokenTree]) -> bool {
    matches!(term, [TokenTree::Ident(word)] if Function::is_swizzle_prefix(&word.to_string()))
}

/// `_`, `None`, and C++'s `_4`.
fn is_notation(word: &Ident) -> bool {
    word == "None"
        || word.to_string().strip_prefix('_').is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit()))
}

fn as_call(tokens: &[TokenTree]) -> Option<(&Ident, &Group)> {
    match tokens {
        [TokenTree::Ident(name), TokenTree::Group(group)] if group.delimiter() == Delimiter::Parenthesis => {
            Some((name, group))
        }
        _ => None,
    }
}

/// Whether this is a call of the algebra. A misspelt one still is, if Rust could not read its operands.
fn is_algebra_call(tokens: &[TokenTree]) -> bool {
    as_call(tokens).is_some_and(|(name, group)| {
        let operands = trees(group.stream());
        Function::find(&name.to_string()).is_some()
            || (0..operands.len()).any(|at| is_lone_colon(&operands, at))
    })
}

/// Splits at `,`, `:`, `o` and the brackets of tilers. Each term comes with the separator after it.
fn terms(tokens: &[TokenTree]) -> Vec<(&[TokenTree], Option<&TokenTree>)> {
    let (mut terms, mut start, mut tilers, mut generics) = (Vec::new(), 0, 0, 0);
    for (position, token) in tokens.iter().enumerate() {
        let (term, before) = (&tokens[start..position], tokens[..position].last());
        let separates = match token {
            TokenTree::Ident(word) if word == "o" => {
                if term.is_empty() {
                    is_punct(before, ">")
                } else {
                    !matches!(before, Some(TokenTree::Punct(_)))
                }
            }
            TokenTree::Punct(punct) => match punct.as_char() {
                '<' if term.is_empty() || is_swizzle(term) => {
                    tilers += 1;
                    true
                }
                '<' => {
                    generics += usize::from(generics > 0 || is_punct(before, ":"));
                    false
                }
                '>' if generics > 0 => {
                    generics -= 1;
                    false
                }
                '>' if tilers > 0 => {
                    tilers -= 1;
                    true
                }
                ',' => generics == 0,
                _ => is_lone_colon(tokens, position),
            },
            _ => false,
        };
        if separates {
            terms.push((term, Some(token)));
            start = position + 1;
        }
    }
    terms.push((&tokens[start..], None));
    terms
}

/// How many tokens there are before the first comma outside any tiler.
pub(super) fn length_to_comma(tokens: &[TokenTree]) -> usize {
    let (mut length, mut tilers) = (0, 0);
    for (term, separator) in terms(tokens) {
        length += term.len();
        tilers += i32::from(is_punct(separator, "<")) - i32::from(is_punct(separator, ">"));
        if separator.is_none() || (tilers == 0 && is_punct(separator, ",")) {
            break;
        }
        length += 1;
    }
    length
}

impl Source {
    pub(super) fn new(tokens: TokenStream, allows_run_time: bool) -> syn::Result<Self> {
        let mut source = Self { allows_run_time, ..Self::default() };
        source.sequence(&trees(tokens), |_| Place::Layout)?;
        Ok(source)
    }

    /// An error on the tokens behind a range of the text.
    pub(super) fn error(&self, range: &Range<usize>, message: impl std::fmt::Display) -> syn::Error {
        let first = self.origins.iter().find(|(text, _)| text.end > range.start).or(self.origins.last());
        let last = self.origins.iter().rfind(|(text, _)| text.start < range.end).or(first);
        let (Some((_, [first, _])), Some((_, [_, last]))) = (first, last) else {
            return syn::Error::new(Span::call_site(), message);
        };
        crate::error_between(*first, *last, message)
    }

    fn write(&mut self, text: &str, spans: [Span; 2]) {
        // Spaces keep tokens apart, but C++'s `_-1` is one number.
        if !self.text.ends_with('_') {
            self.text.push(' ');
        }
        self.origins.push((self.text.len()..self.text.len() + text.len(), spans));
        self.text.push_str(text);
    }

    fn write_token(&mut self, token: &TokenTree) {
        let text = match syn::parse2::<syn::LitInt>(token.clone().into()) {
            Ok(number) => number.base10_digits().to_owned(),
            Err(_) => token.to_string(),
        };
        self.write(&text, [token.span(); 2]);
    }

    fn write_input(&mut self, input: Input, tokens: &[TokenTree]) {
        self.write(&format!("${}", self.inputs.len()), [tokens[0].span(), tokens[tokens.len() - 1].span()]);
        self.inputs.push(input);
    }

    /// Terms and their separators. `place` says what each operand between commas is.
    fn sequence(&mut self, tokens: &[TokenTree], place: impl Fn(usize) -> Place) -> syn::Result<()> {
        let (mut operand, mut before, mut brackets) = (0, None, Vec::new());
        for (term, after) in terms(tokens) {
            let beside_colon = is_punct(before, ":") || is_punct(after, ":");
            if is_swizzle(term) && is_punct(after, "<") {
                self.write_token(&term[0]);
            } else {
                self.term(
                    term,
                    if beside_colon {
                        Place::Integer
                    } else {
                        brackets.last().copied().unwrap_or(place(operand))
                    },
                )?;
            }
            if is_punct(after, "<") {
                brackets.push(if term.is_empty() { Place::Layout } else { Place::Integer });
            } else if is_punct(after, ">") {
                brackets.pop();
            }
            operand += usize::from(brackets.is_empty() && is_punct(after, ","));
            after.into_iter().for_each(|separator| self.write_token(separator));
            before = after;
        }
        Ok(())
    }

    fn brackets(&mut self, group: &Group, place: impl Fn(usize) -> Place) -> syn::Result<()> {
        self.depth += 1;
        self.write("(", [group.span_open(); 2]);
        // The parser refuses this depth, so what lies deeper need not be read.
        if self.depth <= 4 * MAX_DEPTH {
            self.sequence(&trees(group.stream()), place)?;
        }
        self.write(")", [group.span_close(); 2]);
        self.depth -= 1;
        Ok(())
    }

    /// Arithmetic of the algebra, or else one Rust expression.
    fn term(&mut self, tokens: &[TokenTree], place: Place) -> syn::Result<()> {
        let is_operator = |token: &TokenTree| is_punct(Some(token), "+-*/%@");
        if let [TokenTree::Group(group)] = tokens
            && group.delimiter() == Delimiter::None
        {
            return self.term(&trees(group.stream()), place);
        }
        if !tokens.iter().any(is_operator) {
            return self.factor(tokens, place);
        }
        let is_plain = |factor: &[TokenTree]| match factor {
            [] | [TokenTree::Literal(_)] => true,
            [TokenTree::Ident(word)] => is_notation(word),
            [TokenTree::Group(group)] => {
                matches!(group.delimiter(), Delimiter::Parenthesis | Delimiter::None)
            }
            _ => false,
        };
        let factors = || tokens.split(is_operator);
        if self.allows_run_time
            && !factors().all(is_plain)
            && !factors().any(is_algebra_call)
            && self.run_time(tokens, place)
        {
            return Ok(());
        }
        let mut operators = tokens.iter().filter(|token| is_operator(token));
        for factor in factors() {
            self.factor(factor, Place::Integer)?;
            operators.next().into_iter().for_each(|operator| self.write_token(operator));
        }
        Ok(())
    }

    fn factor(&mut self, tokens: &[TokenTree], place: Place) -> syn::Result<()> {
        match tokens {
            [] => {}
            [token @ TokenTree::Literal(_)] => self.write_token(token),
            [token @ TokenTree::Ident(word)] if is_notation(word) => self.write_token(token),
            [TokenTree::Group(group)]
                if matches!(group.delimiter(), Delimiter::Parenthesis | Delimiter::None) =>
            {
                self.brackets(group, |_| Place::Integer)?;
            }
            _ if let Some((name, group)) =
                as_call(tokens).filter(|_| !self.allows_run_time || is_algebra_call(tokens)) =>
            {
                let function = Function::find(&name.to_string());
                let takes_layout = |operand| function.is_none_or(|function| function.takes_layout(operand));
                self.write_token(&tokens[0]);
                self.brackets(
                    group,
                    |operand| if takes_layout(operand) { Place::Layout } else { Place::Numbers },
                )?;
            }
            _ if let Some(path) = self.as_name(tokens, place) => self.write_input(Input::Name(path), tokens),
            _ if self.allows_run_time && self.run_time(tokens, place) => {}
            _ if syn::parse2::<syn::Expr>(stream(tokens)).is_ok() => {
                let message = "this must be known at build time: write numbers, functions of the algebra and \
                               names from `layouts!`, or use `layout!`, which takes run-time values";
                return Err(syn::Error::new_spanned(stream(tokens), message));
            }
            // The parser says what is wrong with it.
            _ => tokens.iter().for_each(|token| self.write_token(token)),
        }
        Ok(())
    }

    /// Beside run-time values, a name is an upper-case path that stands where a layout does.
    fn as_name(&self, tokens: &[TokenTree], place: Place) -> Option<Path> {
        let path = syn::parse::Parser::parse2(Path::parse_mod_style, stream(tokens)).ok()?;
        let mut words = path.segments.iter().rev().map(|segment| segment.ident.to_string());
        let is_constant = !words.next()?.contains(char::is_lowercase);
        let in_a_type = words.any(|word| word.starts_with(char::is_uppercase));
        (!self.allows_run_time || (place == Place::Layout && is_constant && !in_a_type)).then_some(path)
    }

    /// Takes the tokens as a run-time value, if they are a Rust expression.
    fn run_time(&mut self, tokens: &[TokenTree], place: Place) -> bool {
        let unwrapped = match tokens {
            // Without its braces a variable is borrowed, not moved.
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::Brace => Some(group.stream()),
            _ => None,
        };
        let mut readings = unwrapped.into_iter().chain([stream(tokens)]);
        let found = readings.find(|reading| syn::parse2::<syn::Expr>(reading.clone()).is_ok());
        found.map(|expr| self.write_input(Input::RunTime(expr, place == Place::Integer), tokens)).is_some()
    }
}
