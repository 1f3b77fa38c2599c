//! What surrounds an expression in source code and in a program's output.
//!
//! ```text
//! text      = statement {(";" | line break) statement} [";"]
//! statement = [prompt] ["template" "<" .. ">"] ({word} name "=" expression | "typedef" expression name | [label ":"] expression)
//! ```

use alloc::format;

use super::Parser;
use super::tree::Parsed;
use crate::LayoutError;
use crate::expr::lex::{Token, syntax_error};
use crate::expr::{Expr, ExprError};
use crate::limits::MAX_TEXT;

impl<'a> Parser<'a> {
    /// The last statement, with the names that the others define.
    pub(super) fn statements(&mut self) -> Parsed {
        loop {
            let (name, expr) = self.statement()?;
            // The text may be cut from a list of operands.
            self.next += usize::from((self.peek(), self.ahead(1)) == (Token::Mark(','), Token::End));
            let is_ended = self.take_semicolons() || self.starts_line();
            match (self.peek(), name) {
                (Token::End, _) => return Ok(expr),
                (Token::Mark(mark @ (')' | '>')), _) if !self.at_prompt() => {
                    return Err(syntax_error(
                        self.span(),
                        format!("mismatched nesting: this `{mark}` closes nothing"),
                    ));
                }
                (_, Some(name)) if is_ended => self.definitions.insert(name, expr),
                _ => return Err(self.expected("the end of the expression")),
            };
        }
    }

    pub(super) fn take_semicolons(&mut self) -> bool {
        let start = self.next;
        while self.take(';') {}
        self.next > start
    }

    /// An expression, and the name that it is given.
    pub(super) fn statement(&mut self) -> Result<(Option<&'a str>, Expr), ExprError> {
        let name = self.heading();
        let is_typedef = self.take_word("typedef");
        let expr = self.nested(Self::expression)?;
        match self.peek() {
            Token::Word(name) if is_typedef => {
                self.next += 1;
                Ok((Some(name), expr))
            }
            _ => Ok((name, expr)),
        }
    }

    /// Skips what comes before the expression of a statement, and gives the name that it declares.
    fn heading(&mut self) -> Option<&'a str> {
        if self.at_prompt() {
            self.next += 3;
        }
        if self.take_word("template") {
            self.next = self.after_brackets(self.next);
        }
        self.take_word("return");
        let Token::Word(first) = self.peek() else { return None };
        let in_heading =
            |token: &Token| matches!(token, Token::Word(_) | Token::Member(_) | Token::Mark('&'));
        let length = (0..).take_while(|&ahead| in_heading(&self.ahead(ahead))).count();
        let name = match (self.ahead(length - 1), self.ahead(length)) {
            (Token::Word(name), Token::Mark('=')) => Some(name),
            (_, Token::Mark(':')) if !self.definitions.contains_key(first) && self.is_print(length + 1) => {
                None
            }
            _ => return None,
        };
        self.next += length + 1;
        name
    }

    /// Python's prompt, or the mark that the DSL's notebooks put before a line of output.
    fn at_prompt(&self) -> bool {
        [">>>", ">??"].iter().any(|prompt| self.text[self.span().start..].starts_with(prompt))
    }

    /// Whether a whole printed layout starts this far ahead, so that `word:` before it is a label and not a shape.
    fn is_print(&self, ahead: usize) -> bool {
        let after = self.token(self.after_brackets(self.next + ahead));
        match self.ahead(ahead) {
            Token::Pointer(_) => true,
            Token::Word(word) => super::tensor::starts_a_print(word),
            Token::Number(_) => self.ahead(ahead + 1) == Token::Mark(':'),
            Token::Mark('(') => matches!(after, Token::Mark(':' | '∘')),
            _ => false,
        }
    }

    /// A copy of what a name stands for.
    pub(super) fn defined(&mut self, name: &str) -> Option<Parsed> {
        let definition = self.definitions.get(name)?;
        if self.is_meaning {
            return Some(Ok(definition.clone()));
        }
        // Names that use names could double the expression with each statement.
        self.copied += definition.count_nodes();
        Some(if self.copied > MAX_TEXT {
            let error = LayoutError::limit("the number of terms that names stand for", MAX_TEXT as i64);
            Err(ExprError::new(self.span(), error))
        } else {
            Ok(Expr { span: self.span(), ..definition.clone() }.into_code())
        })
    }
}
