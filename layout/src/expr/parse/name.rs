//! What starts with a name: a call, a C++ type, a tag or a definition, and the members and subscripts after it.

use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::Parser;
use super::spelling::{Arguments, Bindings, SAME, Spelling};
use super::tensor::swizzled_pointer;
use super::tree::{Parsed, binary, call, leaf};
use crate::expr::lex::{Token, quoted, syntax_error};
use crate::expr::pointer::element_bits;
use crate::expr::{Expr, ExprError, Function, Node};

const NAMESPACES: &[&str] = &["cute", "cutlass", "core", "pycute", "std", "GMMA", "UMMA", "SM90"];

/// A name, and what follows it in brackets.
struct Use<'a> {
    name: &'a str,
    is_qualified: bool,
    template: Option<Arguments<'a>>,
    operands: Option<Arguments<'a>>,
    span: Range<usize>,
}

impl<'a> Parser<'a> {
    pub(super) fn named(&mut self) -> Parsed {
        let start = self.span().start;
        let expr = self.name_and_brackets(start)?;
        self.postfixes(expr, start)
    }

    fn name_and_brackets(&mut self, start: usize) -> Parsed {
        while self.take_word("typename") || self.take_word("const") {}
        let first = self.next;
        while matches!(self.peek(), Token::Word(word) | Token::Member(word) if NAMESPACES.contains(&word))
            && matches!(self.ahead(1), Token::Member(_))
        {
            self.next += 1;
        }
        let is_qualified = self.next > first;
        let name = match self.peek() {
            Token::Word(name) => name,
            Token::Member(name) if is_qualified => name,
            _ => return Err(self.expected("a number, a tuple or a function")),
        };
        // In a meaning, a parameter may share its name with a function.
        let is_hidden = match self.ahead(1) {
            Token::Mark('<') => self.ahead(2) != Token::Mark('<'),
            Token::Mark('(') => self.is_meaning,
            _ => false,
        };
        if !is_qualified
            && !is_hidden
            && let Some(defined) = self.defined(name)
        {
            self.next += 1;
            return defined;
        }
        let place = self.span();
        self.next += 1;
        if Function::is_swizzle_prefix(name) && self.peek() == Token::Mark('<') {
            return self.list("swizzle", start, '<', '>');
        }
        if let Some(tensor) = self.tensor_form(name, start) {
            return tensor;
        }
        let spellings = if self.is_meaning { Vec::new() } else { Spelling::all(name, self.is_python) };
        self.spelled(name, is_qualified, start, place, &spellings)
    }

    fn spelled(
        &mut self,
        name: &'a str,
        is_qualified: bool,
        start: usize,
        place: Range<usize>,
        spellings: &[Spelling],
    ) -> Parsed {
        let function = Function::find(name);
        if self.peek() != Token::Mark('(')
            && let Some(bits) = element_bits(name)
        {
            return call("cute_element", vec![leaf(Node::Int(bits), place.clone())], place);
        }
        if spellings.is_empty() && function.is_none() {
            return Err(self.unknown(name, place));
        }
        let has_template =
            self.peek() == Token::Mark('<') && spellings.iter().any(|row| row.template.is_some());
        let template = if has_template { Some(self.arguments('<', '>')?) } else { None };
        let is_whole = |row: &Spelling| row.template.is_some() == has_template && row.parameters.is_none();
        let operands = if spellings.iter().any(is_whole) { None } else { Some(self.arguments('(', ')')?) };
        self.resolve(
            Use { name, is_qualified, template, operands, span: self.since(start) },
            function,
            spellings,
        )
    }

    fn unknown(&self, name: &str, span: Range<usize>) -> ExprError {
        let like = Function::most_like(name).map(|like| format!("; did you mean `{like}`?"));
        let message = match self.peek() {
            Token::Fault(fault) => return self.faults[fault].clone(),
            Token::Mark('(') => format!("unknown function {}{}", quoted(name), like.unwrap_or_default()),
            _ => format!(
                "unknown name {}; write its value, or its definition before the expression",
                quoted(name)
            ),
        };
        syntax_error(span, message)
    }

    /// Our own function if the call is written as ours, and otherwise the first of CuTe's spellings that fits.
    fn resolve(
        &self,
        mut used: Use<'a>,
        function: Option<&'static Function>,
        spellings: &[Spelling],
    ) -> Parsed {
        // It is a print, in which `(4)` is a tuple.
        if let ("ArithTuple", Some(origin)) = (used.name, &used.operands)
            && origin.iter().all(|(keyword, _)| keyword.is_none())
        {
            let origin =
                call("()", origin.iter().map(|(_, axis)| axis.clone()).collect(), used.span.clone())?;
            return call("cute_origin", vec![origin], used.span);
        }
        let is_ours = |(keyword, operand): &(Option<&str>, Expr)| {
            keyword.is_none()
                && operand
                    .operands_of("cute_LayoutLeft")
                    .or(operand.operands_of("cute_LayoutRight"))
                    .is_none()
        };
        if let (Some(function), None, Some(operands)) = (function, &used.template, &used.operands)
            && !used.is_qualified
            && operands.iter().all(is_ours)
            && (function.check_arity(operands.len()).is_ok()
                || !matches!(used.name, "composition" | "group_modes"))
        {
            let operands = used.operands.into_iter().flatten().map(|(_, operand)| operand).collect();
            return self.make(function.name(), operands, used.span);
        }

        for arguments in [&mut used.template, &mut used.operands].into_iter().flatten() {
            // `stride=None` is Python's way to leave an operand out.
            let given = arguments
                .drain(..)
                .filter(|(keyword, expr)| keyword.is_none() || !matches!(expr.node, Node::Keep));
            *arguments = given.map(|(keyword, expr)| (keyword, expr.into_code())).collect();
        }
        let own = function.map(|function| Spelling::new(function.call_form(), SAME));
        let rows = || spellings.iter().chain(&own);
        let Some((row, bindings)) =
            rows().find_map(|row| Some((row, row.bind(used.template.as_ref(), used.operands.as_ref())?)))
        else {
            return Err(no_fit(&used, rows()));
        };
        match function {
            Some(function) if row.meaning == SAME => self.make(
                function.name(),
                bindings.into_iter().flat_map(|(_, operands)| operands).collect(),
                used.span,
            ),
            _ => self.mean(row.meaning, bindings, used.span),
        }
    }

    /// Reads the meaning of a spelling, with its operands for names. All that it adds is placed at `span`.
    fn mean(&self, meaning: &'static str, bindings: Bindings, span: Range<usize>) -> Parsed {
        let mut parser = Parser { text: self.text, is_meaning: true, ..Parser::new(meaning) };
        parser.tokens.iter_mut().for_each(|token| token.span = span.clone());
        for (parameter, mut operands) in bindings {
            let (name, expr) = match parameter.strip_suffix("..") {
                Some(name) => (name, call("()", operands, span.clone())?),
                None => (parameter, operands.remove(0)),
            };
            parser.definitions.insert(name, expr);
        }
        parser.expression()
    }

    /// A call, unless how its operands are written decides what it is.
    pub(super) fn make(&self, name: &str, mut operands: Vec<Expr>, span: Range<usize>) -> Parsed {
        match (name, &operands[..]) {
            ("cute_int", [Expr { node: Node::Int(value), .. }]) => Ok(leaf(Node::Int(*value), span)),
            ("cute_bits", [element]) => match element.operands_of("cute_element") {
                Some([bits]) => Ok(Expr { span, ..bits.clone() }),
                _ => Err(syntax_error(
                    element.span.clone(),
                    "expected an element type, such as `half_t`".into(),
                )),
            },
            ("cute_view", [iterator, layout]) => self.tensor(iterator, layout.clone(), span),
            // Strides that are all 0 do not show that they are along axes.
            ("∘", [origin, layout])
                if origin.operands_of("()").is_some()
                    && origin.is_numbers(|_| true)
                    && layout
                        .operands_of(":")
                        .is_some_and(|halves| halves[1].is_numbers(|stride| stride == 0)) =>
            {
                call("offset", operands, span)
            }
            ("cute_composed", [outer, middle, inner]) if middle.is_iterator() => {
                self.tensor(&swizzled_pointer(outer.clone(), middle, span.clone())?, inner.clone(), span)
            }
            ("cute_composed", [outer, offset, inner]) => self.make(
                "compose",
                vec![outer.clone(), binary("offset", offset.clone(), inner.clone())?],
                span,
            ),
            ("compose" | "composition" | "∘", [swizzle, tensor])
                if swizzle.operands_of("swizzle").is_some() && tensor.is_tensor() =>
            {
                let message = "a swizzle may act on this tensor's bytes or on its offsets; a pointer is read only right \
                               after its swizzle, as in `Sw<3,4,3> o smem_ptr[16b](unset) o 64:1`";
                Err(syntax_error(tensor.span.clone(), message.into()))
            }
            // C++ puts the coordinate first.
            ("slice", [coord, layout]) if coord.keeps_a_mode() && !layout.keeps_a_mode() => {
                operands.reverse();
                self.make("cute_slice", operands, span)
            }
            // The slice of a tensor moves its pointer.
            ("cute_slice", [tensor, _]) if tensor.is_tensor() => call("slice", operands, span),
            _ => call(name, operands, span),
        }
    }

    /// `{}`, `::value`, `.shape`, and a coordinate in `(..)` or `[..]`.
    fn postfixes(&mut self, mut expr: Expr, start: usize) -> Parsed {
        loop {
            expr = match (self.peek(), self.ahead(1)) {
                (Token::Mark('{'), Token::Mark('}')) | (Token::Mark('('), Token::Mark(')')) => {
                    self.next += 2;
                    expr
                }
                (Token::Member("value"), _) => {
                    self.next += 1;
                    expr
                }
                (Token::Member(member @ ("shape" | "stride" | "size" | "width")), _) => {
                    self.next += 1;
                    self.make(
                        if member == "width" { "cute_bits" } else { member },
                        vec![expr],
                        self.since(start),
                    )?
                }
                (Token::Mark(open @ ('(' | '[')), _) if !self.starts_line() => {
                    let coord = self
                        .list("()", self.span().start, open, if open == '(' { ')' } else { ']' })?
                        .into_code();
                    // `.shape[0]` is a mode.
                    let is_tuple =
                        ["shape", "stride", "()"].iter().any(|name| expr.operands_of(name).is_some());
                    let name = if is_tuple {
                        "cute_get"
                    } else if coord.keeps_a_mode() {
                        "cute_slice"
                    } else {
                        "eval"
                    };
                    self.make(name, vec![expr, coord], self.since(start))?
                }
                _ => return Ok(expr),
            };
        }
    }
}

fn no_fit<'a>(used: &Use, rows: impl Iterator<Item = &'a Spelling>) -> ExprError {
    let form = |row: &Spelling| {
        let template = row.template.map(|list| format!("<{list}>")).unwrap_or_default();
        let parameters = row.parameters.map(|list| format!("({list})")).unwrap_or_default();
        format!("`{}{template}{parameters}`", used.name)
    };
    let forms: Vec<String> = rows.map(form).collect();
    let keywords: Vec<String> =
        used.operands.iter().flatten().filter_map(|(keyword, _)| keyword.map(quoted)).collect();
    let with =
        if keywords.is_empty() { String::new() } else { format!(", with {},", keywords.join(" and ")) };
    syntax_error(used.span.clone(), format!("these operands{with} do not fit {}", forms.join(" or ")))
}
