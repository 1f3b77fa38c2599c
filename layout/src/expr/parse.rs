//! From tokens to an expression.
//!
//! ```text
//! expression = layout ["o" expression] | layout ["o"] pointer "o" expression | ptr "o" expression
//! ptr        = "ptr" "<" element {"," name ["<" number ">"]} "," atom ">"
//! layout     = sum [":" sum]
//! sum        = product {("+" | "-") product}
//! product    = step {("*" | "/" | "%") step}
//! step       = atom ["@" atom]
//! atom       = number | "-" atom | "_" | "(" list ")" | "<" list ">" | name "(" list ")" | "Sw" "<" list ">"
//!            | "tensor" "<" expression ">"
//! list       = [expression {"," expression} [","]]
//! ```

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::lex::{Token, lex, quoted, syntax_error};
use super::pointer::{Pointer, without_swizzle};
use super::{Expr, ExprError, Function, Node};
use crate::LayoutError;
use crate::limits::{MAX_DEPTH, MAX_TEXT};

/// Leaves room for calls around a layout that is itself at the limit.
const MAX_HEIGHT: usize = 2 * MAX_DEPTH;

type Parsed = Result<Expr, ExprError>;

pub(super) fn parse(text: &str) -> Parsed {
    if text.len() > MAX_TEXT {
        let error = LayoutError::limit("the length of the text in bytes", MAX_TEXT as i64);
        return Err(ExprError::new(0..0, error));
    }
    let mut parser = Parser { text, tokens: lex(text)?, next: 0, depth: 0 };
    let expr = parser.expression()?;
    match parser.peek() {
        Token::End => Ok(expr),
        Token::Mark(mark @ (')' | '>')) => {
            Err(syntax_error(parser.span(), format!("mismatched nesting: this `{mark}` closes nothing")))
        }
        _ => Err(parser.expected("the end of the expression")),
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    next: usize,
    depth: usize,
}

fn too_deep(span: Range<usize>) -> ExprError {
    ExprError::new(span, LayoutError::TOO_DEEP)
}

fn call(name: &str, operands: Vec<Expr>, span: Range<usize>) -> Parsed {
    let function = Function::find(name).expect("the parser names only functions that exist");
    let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
    if height > MAX_HEIGHT {
        return Err(too_deep(span));
    }
    match function.check_arity(operands.len()) {
        Ok(()) => Ok(Expr { node: Node::Call(function, operands), span, height }),
        Err(error) => Err(ExprError::new(span, error)),
    }
}

fn binary(name: &str, left: Expr, right: Expr) -> Parsed {
    let span = left.span.start..right.span.end;
    call(name, vec![left, right], span)
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn span(&self) -> Range<usize> {
        self.tokens[self.next].1.clone()
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: usize) -> Range<usize> {
        start..self.tokens[self.next - 1].1.end
    }

    fn take(&mut self, mark: char) -> bool {
        let found = self.peek() == Token::Mark(mark);
        self.next += usize::from(found);
        found
    }

    fn require(&mut self, mark: char) -> Result<(), ExprError> {
        if self.take(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn expected(&self, what: &str) -> ExprError {
        let found =
            if self.peek() == Token::End { "the end".into() } else { quoted(&self.text[self.span()]) };
        syntax_error(self.span(), format!("expected {what}, found {found}"))
    }

    /// Bounds the recursion of the parser itself.
    fn nested(&mut self, rule: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let expr = if self.depth > MAX_HEIGHT { Err(too_deep(self.span())) } else { rule(self) };
        self.depth -= 1;
        expr
    }

    fn expression(&mut self) -> Parsed {
        if self.peek() == Token::Word("ptr") {
            return self.python_pointer();
        }
        let is_origin = self.peek() == Token::Word("ArithTuple");
        let mut left = self.sum()?;
        if self.take(':') {
            left = binary(":", left, self.sum()?)?;
        }
        let goes_on = self.take('∘');
        if let Token::Pointer(pointer) = self.peek() {
            let span = self.span();
            self.next += 1;
            return self.after_pointer(left.span.start, left, pointer, span);
        }
        if !goes_on {
            return Ok(left);
        }
        binary(if is_origin { "offset" } else { "∘" }, left, self.nested(Self::expression)?)
    }

    /// `ptr<f16, smem, align<1024>, S<3,4,3>> o layout`.
    fn python_pointer(&mut self) -> Parsed {
        let start = self.span().start;
        self.next += 1;
        self.require('<')?;
        let pointer =
            if let Token::Word(element) = self.peek() { Pointer::to_element(element) } else { None };
        let pointer =
            pointer.ok_or_else(|| self.expected("an element type of known width, such as `f16`"))?;
        let element = self.span();
        self.next += 1;
        while self.take(',') {
            match self.peek() {
                Token::Word(word) if Function::is_swizzle_prefix(word) => {
                    let swizzle = self.atom()?;
                    self.require('>')?;
                    return self.after_pointer(start, swizzle, pointer, element);
                }
                // The memory space and the alignment move no element.
                Token::Word(_) => self.next += 1,
                _ => return Err(self.expected("a memory space, an alignment or a swizzle")),
            }
            if self.take('<') {
                self.atom()?;
                self.require('>')?;
            }
        }
        self.require('>')?;
        Err(without_swizzle(self.since(start)))
    }

    /// The `o layout` after a swizzle and its pointer, which is at `span`.
    fn after_pointer(&mut self, start: usize, swizzle: Expr, pointer: Pointer, span: Range<usize>) -> Parsed {
        if !self.take('∘') {
            return Err(self.expected("`o` and a layout after the pointer"));
        }
        let mut operands = vec![swizzle];
        operands.extend(pointer.numbers().map(|n| Expr {
            node: Node::Int(n),
            span: span.clone(),
            height: 0,
        }));
        operands.push(self.nested(Self::expression)?);
        call("[]", operands, self.since(start))
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&["+", "-"], |parser| {
            parser.chain(&["*", "/", "%"], |parser| parser.chain(&["@"], Self::atom))
        })
    }

    /// Operands joined by operators of one precedence, from left to right.
    fn chain(&mut self, operators: &[&str], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) =
            operators.iter().find(|operator| operator.chars().all(|mark| self.take(mark)))
        {
            left = binary(operator, left, operand(self)?)?;
        }
        Ok(left)
    }

    fn atom(&mut self) -> Parsed {
        let (token, start) = (self.peek(), self.span().start);
        let node = match token {
            Token::Number(_) | Token::Mark('-') => return self.signed(),
            Token::Mark('(') => return self.list("()", start, '(', ')'),
            Token::Mark('<') => return self.list("<>", start, '<', '>'),
            Token::Mark('_') | Token::Word("None") => Node::Keep,
            Token::Word(word) => return self.named(word),
            Token::Input(input) => Node::Input(input),
            Token::Pointer(_) => return Err(without_swizzle(self.span())),
            Token::Mark(_) | Token::End => return Err(self.expected("a number, a tuple or a function")),
        };
        self.next += 1;
        Ok(Expr { node, span: self.since(start), height: 0 })
    }

    fn signed(&mut self) -> Parsed {
        let start = self.span().start;
        let sign = if self.take('-') { -1 } else { 1 };
        let Token::Number(size) = self.peek() else {
            let zero = Expr { node: Node::Int(0), span: self.since(start), height: 0 };
            return binary("-", zero, self.nested(Self::atom)?);
        };
        self.next += 1;
        let (value, span) = (sign * i128::from(size), self.since(start));
        match value.try_into() {
            Ok(value) => Ok(Expr { node: Node::Int(value), span, height: 0 }),
            Err(_) => Err(ExprError::new(span, LayoutError::overflow(value))),
        }
    }

    fn named(&mut self, word: &str) -> Parsed {
        let span = self.span();
        self.next += 1;
        if Function::is_swizzle_prefix(word) && self.peek() == Token::Mark('<') {
            return self.list("swizzle", span.start, '<', '>');
        }
        if word == "tensor" && self.take('<') {
            let inside = self.nested(Self::expression)?;
            return self.require('>').map(|()| inside);
        }
        match Function::find(word) {
            Some(function) => self.list(function.name(), span.start, '(', ')'),
            None => {
                let hint = Function::most_like(word)
                    .map_or_else(Default::default, |like| format!("; did you mean `{like}`?"));
                Err(syntax_error(span, format!("unknown function {}{hint}", quoted(word))))
            }
        }
    }

    fn list(&mut self, name: &str, start: usize, open: char, close: char) -> Parsed {
        let opening = self.span();
        self.require(open)?;
        let mut operands = Vec::new();
        while !self.take(close) {
            if matches!(self.peek(), Token::End | Token::Mark(')' | '>')) {
                return Err(syntax_error(
                    opening,
                    format!("mismatched nesting: this `{open}` has no `{close}`"),
                ));
            }
            operands.push(self.nested(Self::expression)?);
            if !self.take(',') && !matches!(self.peek(), Token::End | Token::Mark(')' | '>')) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        call(name, operands, self.since(start))
    }
}
