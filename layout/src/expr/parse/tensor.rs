//! Tensors as CuTe prints them: an iterator, `o`, a layout, and maybe the data. What is read is the layout, with the
//! iterator's swizzle or origin.
//!
//! Until it meets its layout, a pointer is the call `cute_pointer(bits, sparsity, address, bit, swizzle?)`. A `_` in it
//! marks text that could not be read, which matters only under a swizzle.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::Parser;
use super::tree::{Parsed, call, leaf};
use crate::expr::lex::{Token, quoted, syntax_error};
use crate::expr::pointer::{Pointer, element_bits, read_address};
use crate::expr::{Expr, ExprError, Function, Node};

/// Whether a printed tensor or swizzled layout can start with this word.
pub(super) fn starts_a_print(word: &str) -> bool {
    Function::is_swizzle_prefix(word)
        || ["tensor", "Tensor", "ptr", "raw_ptr", "counting_iter", "ArithTuple", "GMMA", "UMMA"]
            .contains(&word)
}

fn number(value: Option<i64>, span: &Range<usize>) -> Expr {
    leaf(value.map_or(Node::Keep, Node::Int), span.clone())
}

/// A pointer of which nothing is known.
pub(super) fn some_pointer(span: Range<usize>) -> Parsed {
    call("cute_pointer", [None, Some(1), Some(0), Some(0)].map(|n| number(n, &span)).into(), span)
}

/// The pointer, under a swizzle of its address.
pub(super) fn swizzled_pointer(swizzle: Expr, pointer: &Expr, span: Range<usize>) -> Parsed {
    match pointer.operands_of("cute_pointer") {
        Some(numbers @ [_, _, _, _]) => call("cute_pointer", [numbers, &[swizzle]].concat(), span),
        _ => Err(syntax_error(pointer.span.clone(), "a pointer can have only one swizzle".into())),
    }
}

impl Expr {
    pub(super) fn is_iterator(&self) -> bool {
        self.operands_of("cute_pointer").or(self.operands_of("cute_origin")).is_some()
    }

    /// Whether this is a tensor whose pointer was left out, or a part of one.
    pub(super) fn is_tensor(&self) -> bool {
        match &self.node {
            Node::Call(function, operands) => match function.name() {
                "cute_tensor" => true,
                "offset" | "∘" if matches!(operands[0].node, Node::Int(_)) => operands[1].is_tensor(),
                "shape" | "stride" => false,
                _ => operands.first().is_some_and(Self::is_tensor),
            },
            _ => false,
        }
    }
}

impl Parser<'_> {
    /// `iterator o layout`. Anything but a pointer is an origin.
    pub(super) fn tensor(&self, iterator: &Expr, layout: Expr, span: Range<usize>) -> Parsed {
        let Some(pointer) = iterator.operands_of("cute_pointer") else {
            let origin = iterator.operands_of("cute_origin").map_or(iterator, |origin| &origin[0]);
            return match origin.node {
                Node::Int(0) => call("cute_tensor", vec![layout], span),
                _ => call("offset", vec![origin.clone(), layout], span),
            };
        };
        let [bits, sparsity, address, bit, swizzle] = pointer else {
            return call("cute_tensor", vec![layout], span);
        };
        let text = |part: &Expr| quoted(self.text.get(part.span.clone()).unwrap_or_default());
        let (part, message) = match (&bits.node, &address.node) {
            (Node::Keep, _) => (
                bits,
                format!("expected an element type of known width, such as `f16`, found {}", text(bits)),
            ),
            (_, Node::Keep) => {
                (address, format!("{} is not an address, such as `0x7f00` or `unset`", text(address)))
            }
            _ => {
                let operands = [swizzle, bits, sparsity, address, bit].into_iter().cloned();
                return call("[]", operands.chain([layout]).collect(), span);
            }
        };
        Err(syntax_error(part.span.clone(), message))
    }

    /// The pointer that C++ prints, which is the next token.
    pub(super) fn printed_pointer(&mut self, pointer: Pointer) -> Parsed {
        let span = self.span();
        self.next += 1;
        let place = pointer.address.map_or(span.clone(), |(start, end)| start..end);
        let address = pointer.address.map_or(Some((0, 0)), |_| read_address(self.text[place.clone()].trim()));
        let operands = vec![
            number(Some(pointer.bits), &span),
            number(Some(pointer.sparsity), &span),
            number(address.map(|(byte, _)| byte), &place),
            number(address.map(|(_, bit)| bit), &place),
        ];
        call("cute_pointer", operands, span)
    }

    /// The forms that start with this word, which has been taken.
    pub(super) fn tensor_form(&mut self, word: &str, start: usize) -> Option<Parsed> {
        Some(match (word, self.peek()) {
            ("ptr", Token::Mark('<')) => self.python_pointer(start, '>'),
            ("raw_ptr", Token::Mark('(')) => self.python_pointer(start, ')'),
            ("tensor", Token::Mark('(')) => self.python_tensor(start, ')'),
            ("tensor" | "Tensor" | "tensor_value", Token::Mark('<')) => self.python_tensor(start, '>'),
            ("vector", Token::Mark('<')) => {
                self.next = self.after_brackets(self.next);
                some_pointer(self.since(start))
            }
            ("make_gmem_ptr" | "make_smem_ptr" | "make_rmem_ptr" | "make_tmem_ptr", _) => {
                self.made_pointer(start)
            }
            ("DescriptorIterator" | "nullptr", _) => some_pointer(self.since(start)),
            _ => return None,
        })
    }

    /// `make_smem_ptr<T>(address)`, whatever the address is.
    fn made_pointer(&mut self, start: usize) -> Parsed {
        if self.peek() == Token::Mark('<') {
            self.next = self.after_brackets(self.next);
        }
        self.require('(')?;
        self.skip_operand();
        if self.peek() == Token::Mark(',') {
            let message =
                "a swizzle on this pointer needs the width of its element; paste what `print` gives";
            return Err(syntax_error(self.span(), message.into()));
        }
        self.require(')')?;
        some_pointer(self.since(start))
    }

    /// `ptr<f16, smem, align<1024>, S<3,4,3>>`, or `raw_ptr(0x400: f16, smem, align<1024>)`.
    fn python_pointer(&mut self, start: usize, close: char) -> Parsed {
        self.next += 1;
        let mut address = number(Some(0), &self.span());
        if close == ')' {
            address = number(self.take_address(), &self.span_before());
            self.require(':')?;
        }
        let element = self.span();
        let bits = if let Token::Word(name) = self.peek() { element_bits(name) } else { None };
        self.skip_operand();
        let mut operands: Vec<Expr> =
            vec![number(bits, &element), number(Some(1), &element), address, number(Some(0), &element)];
        while self.take(',') {
            match self.peek() {
                Token::Word(word) if Function::is_swizzle_prefix(word) && operands.len() == 4 => {
                    operands.push(self.nested(Self::atom)?);
                }
                // The memory space and the alignment move no element.
                Token::Word("generic" | "gmem" | "smem" | "dsmem" | "rmem" | "tmem" | "cmem") => {
                    self.next += 1
                }
                Token::Word("align") => {
                    self.next += 1;
                    self.require('<')?;
                    self.nested(Self::atom)?;
                    self.require('>')?;
                }
                _ => return Err(self.expected("a memory space, an alignment or a swizzle")),
            }
        }
        self.require(close)?;
        call("cute_pointer", operands, self.since(start))
    }

    fn take_address(&mut self) -> Option<i64> {
        let token = self.peek();
        self.next += usize::from(token != Token::End);
        if let Token::Number(address) = token { address.try_into().ok() } else { None }
    }

    /// `tensor<iterator o layout>`, `Tensor<0x400@gmem o layout>`, or `tensor(iterator o layout, data=..)`.
    fn python_tensor(&mut self, start: usize, close: char) -> Parsed {
        self.next += 1;
        let iterator = if let (Token::Mark('@'), Token::Word(_)) = (self.ahead(1), self.ahead(2)) {
            self.next += 3;
            some_pointer(self.since(start))?
        } else {
            self.nested(Self::atom)?
        };
        if !self.take('∘') {
            return Err(self.expected("`o` and a layout"));
        }
        let layout = self.nested(Self::expression)?;
        if close == ')' && self.take(',') {
            if !self.take_word("data") {
                return Err(self.expected("`data=`"));
            }
            // The data may be cut short.
            while !matches!(self.peek(), Token::End | Token::Mark(')')) {
                self.next = self.after_brackets(self.next);
            }
            self.take(')');
        } else {
            self.require(close)?;
        }
        self.tensor(&iterator, layout, self.since(start))
    }

    /// The `:` that `print_tensor` puts after a layout, and the rows below it.
    pub(super) fn skip_data(&mut self) -> Result<(), ExprError> {
        if !self.take(':') || !self.starts_line() {
            return Ok(());
        }
        loop {
            match self.peek() {
                Token::Number(_)
                | Token::Fault(_)
                | Token::Mark('-' | '+' | '=' | '(')
                | Token::Word("nan" | "inf") => {
                    self.next = self.after_brackets(self.next);
                }
                Token::Mark(':' | '∘') => return Err(self.expected("the rows of the tensor")),
                _ => return Ok(()),
            }
        }
    }

    /// Goes to the next comma or closing bracket that is outside any brackets.
    fn skip_operand(&mut self) {
        while !matches!(self.peek(), Token::End | Token::Mark(',' | ')' | '>' | ']')) {
            self.next = self.after_brackets(self.next);
        }
    }
}
