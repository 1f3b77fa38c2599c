//! From tokens to an expression.
//!
//! ```text
//! expression = layout ["o" expression] | layout ["o"] pointer "o" expression
//! layout     = shift [":" shift [":" data]]
//! shift      = sum {"<<" sum}
//! sum        = product {("+" | "-") product}
//! product    = step {("*" | "/" | "//" | "%") step}
//! step       = atom {"@" atom}
//! atom       = number ["{}"] | "-" atom | "_" | "(" list ")" | "<" list ">" | pointer
//!            | {namespace} name ["<" list ">"] ["(" list ")"] {postfix}
//! list       = [operand {"," operand} [","]]
//! operand    = [keyword "="] (statement [";"] | "[" list "]")
//! ```

mod name;
mod spelling;
mod statement;
mod tensor;
mod tree;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use spelling::Arguments;
use tensor::swizzled_pointer;
use tree::{MAX_HEIGHT, Parsed, binary, call, leaf, too_deep};

use super::comment::is_python;
use super::lex::{Placed, Token, lex, quoted, syntax_error};
use super::{Expr, ExprError, Node};
use crate::LayoutError;
use crate::limits::MAX_TEXT;

/// The operators, from the loosest to the tightest. `÷` is Python's `//`.
const OPERATORS: &[&[&str]] = &[&["<<"], &["+", "-"], &["*", "/", "÷", "%"], &["@"]];

pub(super) fn parse(text: &str) -> Parsed {
    if text.len() > MAX_TEXT {
        let error = LayoutError::limit("the length of the text in bytes", MAX_TEXT as i64);
        return Err(ExprError::new(0..0, error));
    }
    Parser::new(text).statements()
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Placed<'a>>,
    faults: Vec<ExprError>,
    next: usize,
    depth: usize,
    is_python: bool,
    /// Whether this reads what one of CuTe's spellings means, and not the user's text.
    is_meaning: bool,
    definitions: BTreeMap<&'a str, Expr>,
    /// How many nodes have been copied from the definitions.
    copied: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        let ((tokens, faults), is_python, definitions) = (lex(text), is_python(text), BTreeMap::new());
        Self { text, tokens, faults, next: 0, depth: 0, is_python, is_meaning: false, definitions, copied: 0 }
    }

    fn token(&self, position: usize) -> Token<'a> {
        self.tokens.get(position).map_or(Token::End, |placed| placed.token)
    }

    fn ahead(&self, count: usize) -> Token<'a> {
        self.token(self.next + count)
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn starts_line(&self) -> bool {
        self.tokens[self.next].starts_line
    }

    fn span(&self) -> Range<usize> {
        self.tokens[self.next].span.clone()
    }

    /// The span of the last token taken.
    fn span_before(&self) -> Range<usize> {
        self.tokens[self.next - 1].span.clone()
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: usize) -> Range<usize> {
        start..self.span_before().end
    }

    /// The position after a token, or after the brackets that it opens. It does not pass the end.
    fn after_brackets(&self, mut position: usize) -> usize {
        let mut open = 0_usize;
        loop {
            match self.token(position) {
                Token::End => return position,
                Token::Mark('(' | '<' | '[' | '{') => open += 1,
                Token::Mark(')' | '>' | ']' | '}') => open = open.saturating_sub(1),
                _ => {}
            }
            position += 1;
            if open == 0 {
                return position;
            }
        }
    }

    fn take(&mut self, mark: char) -> bool {
        let found = self.peek() == Token::Mark(mark);
        self.next += usize::from(found);
        found
    }

    /// Takes all these marks, or none.
    fn take_all(&mut self, marks: &str) -> bool {
        let found = marks.chars().enumerate().all(|(ahead, mark)| self.ahead(ahead) == Token::Mark(mark));
        self.next += if found { marks.chars().count() } else { 0 };
        found
    }

    fn take_word(&mut self, word: &str) -> bool {
        let found = self.peek() == Token::Word(word);
        self.next += usize::from(found);
        found
    }

    fn require(&mut self, mark: char) -> Result<(), ExprError> {
        if self.take(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn expected(&self, what: &str) -> ExprError {
        let found = match self.peek() {
            Token::Fault(fault) => return self.faults[fault].clone(),
            Token::End => "the end".into(),
            Token::Mark('[' | '{') => {
                format!("{}; tuples are written with round brackets", quoted(&self.text[self.span()]))
            }
            _ => quoted(&self.text[self.span()]),
        };
        syntax_error(self.span(), format!("expected {what}, found {found}"))
    }

    /// Bounds the recursion of the parser itself.
    fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let expr = if self.depth > MAX_HEIGHT { Err(too_deep(self.span())) } else { rule(self) };
        self.depth -= 1;
        expr
    }

    fn expression(&mut self) -> Parsed {
        let start = self.span().start;
        let mut left = self.chain(0)?;
        if self.take(':') {
            left = binary(":", left, self.chain(0)?)?;
            self.skip_data()?;
        }
        self.composition(left, start)
    }

    /// What follows the first layout of an expression.
    fn composition(&mut self, mut left: Expr, start: usize) -> Parsed {
        let mut goes_on = self.take('∘');
        if let Token::Pointer(pointer) = self.peek()
            && (goes_on || !self.starts_line())
        {
            let pointer = self.printed_pointer(pointer)?;
            left = swizzled_pointer(left, &pointer, self.since(start))?;
            goes_on = self.take('∘');
        }
        if !goes_on {
            return Ok(left);
        }
        let right = self.nested(Self::expression)?;
        if left.is_iterator() {
            return self.tensor(&left, right, self.since(start));
        }
        self.make("∘", vec![left, right], self.since(start))
    }

    /// Operands joined by the operators from this level on. Those of one level go from left to right.
    fn chain(&mut self, lowest: usize) -> Parsed {
        let mut left = self.atom()?;
        while let Some((level, operator)) = self.take_operator(lowest) {
            left = binary(operator, left, self.nested(|parser| parser.chain(level + 1))?)?;
        }
        Ok(left)
    }

    fn take_operator(&mut self, lowest: usize) -> Option<(usize, &'static str)> {
        let levels = OPERATORS.iter().enumerate().skip(lowest);
        levels
            .flat_map(|(level, operators)| operators.iter().map(move |&operator| (level, operator)))
            .find(|(_, operator)| self.take_all(operator))
    }

    fn atom(&mut self) -> Parsed {
        let (token, start) = (self.peek(), self.span().start);
        let node = match token {
            Token::Number(_) | Token::Mark('-') => return self.signed(),
            Token::Mark('(') => return self.list("()", start, '(', ')'),
            Token::Mark('<') => return self.list("<>", start, '<', '>'),
            Token::Mark('_') | Token::Word("None") => Node::Keep,
            Token::Word(_) | Token::Member(_) => return self.named(),
            Token::Input(input) => Node::Input(input),
            Token::Pointer(pointer) => return self.printed_pointer(pointer),
            Token::Mark(_) | Token::Fault(_) | Token::End => {
                return Err(self.expected("a number, a tuple or a function"));
            }
        };
        self.next += 1;
        Ok(leaf(node, self.since(start)))
    }

    fn signed(&mut self) -> Parsed {
        let start = self.span().start;
        let sign = if self.take('-') { -1 } else { 1 };
        let Token::Number(size) = self.peek() else {
            let zero = leaf(Node::Int(0), self.since(start));
            return binary("-", zero, self.nested(Self::atom)?);
        };
        self.next += 1;
        // C++ makes a value of the type `_4`.
        let _ = self.take_all("{}") || self.take_all("()");
        let (value, span) = (sign * i128::from(size), self.since(start));
        match value.try_into() {
            Ok(value) => Ok(leaf(Node::Int(value), span)),
            Err(_) => Err(ExprError::new(span, LayoutError::overflow(value))),
        }
    }

    /// A call of `name` with the operands between two brackets, which take no keywords.
    fn list(&mut self, name: &str, start: usize, open: char, close: char) -> Parsed {
        let operands = self.bracketed(open, close, |parser| parser.nested(Self::expression))?;
        let may_be_group =
            name == "()" && operands.len() == 1 && self.token(self.next - 2) != Token::Mark(',');
        Ok(Expr { may_be_group, ..call(name, operands, self.since(start))? })
    }

    /// The operands of a type or a call.
    fn arguments(&mut self, open: char, close: char) -> Result<Arguments<'a>, ExprError> {
        self.bracketed(open, close, |parser| {
            let keyword = match (parser.peek(), parser.ahead(1)) {
                (Token::Word(keyword), Token::Mark('=')) => Some(keyword),
                _ => None,
            };
            parser.next += if keyword.is_some() { 2 } else { 0 };
            let operand = if parser.peek() == Token::Mark('[') {
                Expr { may_be_group: false, ..parser.list("()", parser.span().start, '[', ']')? }
            } else {
                parser.statement()?.1
            };
            parser.take_semicolons();
            Ok((keyword, operand))
        })
    }

    fn bracketed<T>(
        &mut self,
        open: char,
        close: char,
        item: fn(&mut Self) -> Result<T, ExprError>,
    ) -> Result<Vec<T>, ExprError> {
        let opening = self.span();
        self.require(open)?;
        let at_an_end = |parser: &Self| matches!(parser.peek(), Token::End | Token::Mark(')' | '>' | ']'));
        let mut items = Vec::new();
        while !self.take(close) {
            if at_an_end(self) {
                return Err(syntax_error(
                    opening,
                    format!("mismatched nesting: this `{open}` has no `{close}`"),
                ));
            }
            items.push(item(self)?);
            if !self.take(',') && !at_an_end(self) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }
}
