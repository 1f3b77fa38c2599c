//! Expressions: literals, operators, casts, aggregates, and what to write in place of the rest.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::{Binary, Unary};
use cosize_codegen::tile::{Bound, Type};
use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprCast, ExprStruct, ExprUnary, Lit, UnOp};

use super::demands::Demand;
use super::jumps::Landing;
use super::ranges::Bounds;
use super::{Evaluator, Hosting, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Kind, Need, Ty};
use crate::kernel::report::{Outcome, Site, all};
use crate::kernel::syntax::{self, bare, bare_type};
use crate::kernel::tree::{Shape, Tree};

/// A binary operator that evaluates both sides.
#[derive(Clone, Copy)]
pub(super) struct Operator {
    op: Binary,
    symbol: &'static str,
    swapped: bool,
    assigns: bool,
    span: Span,
}

impl Operator {
    fn new(token: &BinOp) -> Option<Self> {
        use Binary::*;
        let (op, symbol) = match token {
            BinOp::Add(_) | BinOp::AddAssign(_) => (Add, "`+`"),
            BinOp::Sub(_) | BinOp::SubAssign(_) => (Sub, "`-`"),
            BinOp::Mul(_) | BinOp::MulAssign(_) => (Mul, "`*`"),
            BinOp::Div(_) | BinOp::DivAssign(_) => (Div, "`/`"),
            BinOp::Rem(_) | BinOp::RemAssign(_) => (Rem, "`%`"),
            BinOp::BitXor(_) | BinOp::BitXorAssign(_) => (Xor, "`^`"),
            BinOp::BitAnd(_) | BinOp::BitAndAssign(_) => (And, "`&`"),
            BinOp::BitOr(_) | BinOp::BitOrAssign(_) => (Or, "`|`"),
            BinOp::Shl(_) | BinOp::ShlAssign(_) => (Shl, "`<<`"),
            BinOp::Shr(_) | BinOp::ShrAssign(_) => (Shr, "`>>`"),
            BinOp::Eq(_) => (Eq, "`==`"),
            BinOp::Ne(_) => (Ne, "`!=`"),
            BinOp::Lt(_) | BinOp::Gt(_) => (Lt, "a comparison"),
            BinOp::Le(_) | BinOp::Ge(_) => (Le, "a comparison"),
            _ => return None,
        };
        let assigns = !op.is_comparison() && token.to_token_stream().to_string().ends_with('=');
        Some(Self {
            op,
            symbol,
            swapped: matches!(token, BinOp::Gt(_) | BinOp::Ge(_)),
            assigns,
            span: token.span(),
        })
    }
}

impl Evaluator<'_> {
    pub fn expr(&mut self, expr: &Expr) -> Outcome<Val> {
        self.deeper(expr, |this| match bare(expr) {
            Expr::Lit(literal) => this.literal(&literal.lit, false, None).map(Tree::Leaf),
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => this.read_expr(bare(expr)),
            Expr::Unary(unary) => this.unary(unary),
            Expr::Binary(binary) => this.binary(binary),
            Expr::Cast(cast) => this.cast(cast),
            Expr::Assign(assign) => this.assign(assign),
            Expr::Block(block) if block.label.is_none() => this.block(&block.block),
            Expr::Block(block) => {
                this.landing(Landing::Block, block.label.as_ref(), |this| this.block(&block.block))
            }
            Expr::If(branch) => this.branch(branch),
            Expr::ForLoop(each) => this.for_loop(each),
            Expr::While(own) => {
                this.while_loop(own.while_token.span.into(), own.label.as_ref(), Some(&own.cond), &own.body)
            }
            Expr::Loop(own) => {
                this.while_loop(own.loop_token.span.into(), own.label.as_ref(), None, &own.body)
            }
            Expr::Break(own) => {
                this.jump("break", own.break_token.span, own.label.as_ref(), own.expr.as_deref())
            }
            Expr::Continue(own) => this.jump("continue", own.continue_token.span, own.label.as_ref(), None),
            Expr::Return(own) => this.jump("return", own.return_token.span, None, own.expr.as_deref()),
            Expr::Match(own) => this.matched(own),
            Expr::Range(range) => {
                // Rust's ranges are not `Copy`.
                this.restrict(Hosting::Nowhere);
                this.range(range).map(Bounds::value)
            }
            Expr::Call(call) => this.call(call),
            Expr::MethodCall(call) => this.method_call(call),
            Expr::Struct(literal) if literal.qself.is_none() => this.struct_literal(literal),
            aggregate @ (Expr::Tuple(_) | Expr::Array(_) | Expr::Repeat(_)) => this.aggregate(aggregate),
            other => {
                let (site, advice) = unsupported(other);
                this.fail(site, advice)
            }
        })
    }

    pub(super) fn scalar(&mut self, expr: &Expr) -> Outcome<Node> {
        let value = self.expr(expr)?;
        self.as_scalar(&value, expr)
    }

    pub(super) fn as_scalar(&mut self, value: &Val, site: &Expr) -> Outcome<Node> {
        match value {
            Tree::Leaf(node) => Ok(*node),
            _ => self.fail(site, format!("expected a scalar, found `{}`", self.describe_value(value))),
        }
    }

    pub(super) fn typed(&mut self, expr: &Expr, ty: Ty) -> Outcome<Node> {
        let node = self.scalar(expr)?;
        self.expect(ty, node, expr).map(|()| node)
    }

    /// The type and value of an integer that must be known at build time.
    pub fn static_integer(&mut self, expr: &Expr, what: &str) -> Outcome<(Ty, i128)> {
        let node = self.scalar(expr)?;
        let ty = self.graph.ty(node);
        self.need(ty, Need::Meets(Bound::Integer), what, expr)?;
        match self.decide(node, expr) {
            Some(value) => Ok((ty, value)),
            None => self.fail(
                expr,
                format!("{what} must be an integer literal, a `#[device] const`, or arithmetic on those"),
            ),
        }
    }

    /// `hint` is the type that the literal is cast to.
    fn literal(&mut self, literal: &Lit, negated: bool, hint: Option<Ty>) -> Outcome<Node> {
        let span = literal.span();
        self.at(span);
        let (digits, kind) = match literal {
            Lit::Bool(truth) => return Ok(self.graph.literal(truth.value)),
            Lit::Byte(byte) => return Ok(self.graph.integer(byte.value().into(), Ty::of(Dtype::U8))),
            Lit::Int(integer) if !integer.suffix().contains('f') => {
                (integer.base10_digits(), Kind::IntegerLiteral)
            }
            Lit::Int(float) => (float.base10_digits(), Kind::FloatLiteral),
            Lit::Float(float) => (float.base10_digits(), Kind::FloatLiteral),
            _ => return self.fail(span, "a kernel's literals are numbers, `true` and `false`"),
        };
        let is_generic = kind == Kind::IntegerLiteral && !self.scope.bounds.is_empty();
        let ty = self.graph.types.fresh(if is_generic { Kind::GenericLiteral } else { kind });
        if literal.suffix().is_empty() {
            self.note_literal(literal, ty);
            hint.map(|hint| self.graph.types.unify(&self.graph.kernel, ty, hint));
        } else {
            let suffix = self.scalar_named(&[literal.suffix().into()], span.into());
            if !suffix.is_some_and(|suffix| self.graph.types.unify(&self.graph.kernel, ty, suffix)) {
                return self.fail(
                    span,
                    format!("`{}` is not a suffix for this literal in a kernel", literal.suffix()),
                );
            }
        }
        if kind == Kind::FloatLiteral {
            let sign = if negated { -1.0 } else { 1.0 };
            let value = digits.parse().unwrap_or(f64::INFINITY) * f64::from(sign);
            self.demand(ty, Demand::HoldsFloat(value), span.into())?;
            return Ok(self.graph.decimal(value, digits.parse().unwrap_or(f32::INFINITY) * sign, ty));
        }
        let value = digits.parse::<i128>().ok().map(|value| if negated { -value } else { value });
        match value.filter(|value| (i64::MIN.into()..=u64::MAX.into()).contains(value)) {
            Some(value) => self.integer(value, ty, span),
            None => self.fail(span, "this literal does not fit in 64 bits"),
        }
    }

    /// An integer that `ty` must be able to hold.
    pub(super) fn integer(&mut self, value: i128, ty: Ty, span: Span) -> Outcome<Node> {
        self.demand(ty, Demand::HoldsInteger(value), span.into())?;
        Ok(self.graph.integer(value, ty))
    }

    fn unary(&mut self, unary: &ExprUnary) -> Outcome<Val> {
        let (op, need, what, span) = match (&unary.op, bare(&unary.expr)) {
            (UnOp::Neg(_), Expr::Lit(literal)) if is_number(&literal.lit) => {
                return self.literal(&literal.lit, true, None).map(Tree::Leaf);
            }
            (UnOp::Neg(token), _) => (Unary::Neg, Need::Signed, "`-`", token.span),
            (UnOp::Not(token), _) => (Unary::Not, Need::Meets(Bound::Bits), "`!`", token.span),
            _ => return self.fail(&unary.op, "a kernel has no references; leave out the `*`"),
        };
        let operand = self.expr(&unary.expr)?;
        self.element_wise(&[(operand, Site::of(&unary.expr))], |this, operands| {
            this.need(this.graph.ty(operands[0]), need, what, span)?;
            this.at(span);
            Ok(this.graph.unary(op, operands[0]))
        })
    }

    fn binary(&mut self, binary: &ExprBinary) -> Outcome<Val> {
        let Some(operator) = Operator::new(&binary.op) else {
            return self.short_circuit(binary).map(Tree::Leaf);
        };
        if operator.assigns {
            return self.update(&binary.left, operator, &binary.right);
        }
        let (left, right) = (self.expr(&binary.left), self.expr(&binary.right));
        self.operate(operator, (&left?, &binary.left), (&right?, &binary.right))
    }

    /// `operator` on two scalars, or on arrays.
    pub(super) fn operate(
        &mut self,
        operator: Operator,
        left: (&Val, &Expr),
        right: (&Val, &Expr),
    ) -> Outcome<Val> {
        if let (&Tree::Leaf(a), &Tree::Leaf(b)) = (left.0, right.0) {
            return self.apply(operator, a, b, right.1).map(Tree::Leaf);
        }
        if operator.op.is_comparison() {
            self.unify(&self.type_of(left.0), right.0, right.1)?;
        }
        let operands = [left, right].map(|(value, site)| (value.clone(), Site::of(site)));
        let each = self.element_wise(&operands, |this, own| this.apply(operator, own[0], own[1], right.1))?;
        // As in Rust, a comparison of arrays is one bool.
        let (joins, of_none) = match operator.op {
            Binary::Eq => (Binary::And, true),
            Binary::Ne => (Binary::Or, false),
            op if op.is_comparison() => {
                return self.fail(
                    operator.span,
                    "arrays are compared with `==` and `!=`; for an order, compare their elements",
                );
            }
            _ => return Ok(each),
        };
        let first = self.graph.literal(of_none);
        Ok(Tree::Leaf(each.leaves().into_iter().fold(first, |all, own| self.graph.binary(joins, all, own))))
    }

    fn apply(&mut self, operator: Operator, left: Node, right: Node, right_site: &Expr) -> Outcome<Node> {
        let Operator { op, symbol, swapped, span, .. } = operator;
        self.at(span);
        let right = if matches!(op, Binary::Shl | Binary::Shr) {
            self.need(self.graph.ty(right), Need::Meets(Bound::Integer), "a shift's count", span)?;
            self.graph.convert(right, Ty::U32)
        } else {
            self.expect(self.graph.ty(left), right, right_site).map(|()| right)?
        };
        // The IR adds and multiplies bools for the sake of generic monoids. Rust does not.
        let bound = if matches!(op, Binary::Add | Binary::Mul) { Bound::Number } else { op.domain() };
        self.need(self.graph.ty(left), Need::Meets(bound), symbol, span)?;
        Ok(if swapped { self.graph.binary(op, right, left) } else { self.graph.binary(op, left, right) })
    }

    fn cast(&mut self, cast: &ExprCast) -> Outcome<Val> {
        if let syn::Type::Array(_) = bare_type(&cast.ty) {
            return self.cast_array(cast);
        }
        let to = self.scalar_type(&cast.ty);
        // As in Rust, `0.1 as f64` is the nearest f64, and `4000000000 as u32` fits.
        let value = match (bare(&cast.expr), to) {
            (Expr::Lit(literal), Ok(to)) => self.literal(&literal.lit, false, Some(to)),
            (Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }), Ok(to)) => match bare(expr) {
                Expr::Lit(literal) if is_number(&literal.lit) => self.literal(&literal.lit, true, Some(to)),
                _ => self.scalar(&cast.expr),
            },
            _ => self.expr(&cast.expr).and_then(|value| match &value {
                Tree::Group(Shape::Array, parts) => {
                    let (ty, length) = (cast.ty.to_token_stream(), parts.len());
                    self.fail(&cast.ty, format!("this casts an array; write `as [{ty}; {length}]`"))
                }
                _ => self.as_scalar(&value, &cast.expr),
            }),
        };
        self.cast_scalar(value?, to?, cast).map(Tree::Leaf)
    }

    /// `value`, which `cast` or a part of it converts.
    pub(super) fn cast_scalar(&mut self, value: Node, to: Ty, cast: &ExprCast) -> Outcome<Node> {
        let from = self.graph.ty(value);
        if matches!(syntax::innermost_type(&cast.ty), syn::Type::Path(path) if path.path.is_ident("usize"))
            && matches!(from, Ty::Known(known) if !matches!(known, Type::Concrete(dtype) if dtype.bits() <= 32))
        {
            let message = "a kernel's `usize` has 32 bits, so this could lose some; a subscript may be any integer, so leave out the cast";
            return self.fail(&cast.ty, message);
        }
        let is_float = matches!(to, Ty::Known(known) if self.graph.kernel.meets(known, Bound::Float));
        if (to == Ty::BOOL && from != Ty::BOOL) || (from == Ty::BOOL && is_float) {
            self.restrict(Hosting::Nowhere);
        }
        self.at(cast.as_token.span);
        Ok(self.cast_to(value, to, cast.as_token.span.into()))
    }

    fn aggregate(&mut self, expr: &Expr) -> Outcome<Val> {
        let (shape, elements, span) = match expr {
            Expr::Tuple(tuple) => (Shape::Tuple, &tuple.elems, tuple.paren_token.span),
            Expr::Array(array) => (Shape::Array, &array.elems, array.bracket_token.span),
            Expr::Repeat(repeat) => {
                let part = self.expr(&repeat.expr).inspect(|part| self.copies(part));
                return self.repeat(part, &repeat.len);
            }
            _ => unreachable!("called on aggregates"),
        };
        let parts = all(elements.iter().map(|element| self.expr(element)))?;
        if let (Shape::Array, Some(first)) = (&shape, parts.first()) {
            let ty = self.type_of(first);
            all(parts.iter().zip(elements).map(|(part, element)| self.unify(&ty, part, element)))?;
        }
        self.group(shape, parts, span.join())
    }

    fn struct_literal(&mut self, literal: &ExprStruct) -> Outcome<Val> {
        let found = self.struct_type(&literal.path);
        let given = all(literal.fields.iter().map(|field| self.expr(&field.expr)));
        let rest = literal.rest.as_ref().map(|rest| self.expr(rest)).transpose();
        let ((definition, ty), given, rest) = (found?, given?, rest?);
        let Tree::Group(shape, types) = &ty else { unreachable!("a struct is a group") };

        let mut parts = vec![None; types.len()];
        all(literal.fields.iter().zip(given).map(|(field, value)| {
            let position = self.field_position(&ty, &field.member)?;
            self.unify(&types[position], &value, &field.expr)?;
            match parts[position].replace(value) {
                Some(_) => self.fail(&field.member, "this field is given twice"),
                None => Ok(()),
            }
        }))?;
        if let Some(rest) = &rest {
            self.unify(&ty, rest, &literal.rest)?;
        }
        let names = definition.field_names();
        let parts = all(parts.into_iter().enumerate().map(|(position, part)| match (part, &rest) {
            (Some(part), _) => Ok(part),
            (None, Some(Tree::Group(_, others))) => Ok(others[position].clone()),
            _ => self.fail(&literal.path, format!("the field `{}` is missing", names[position])),
        }))?;
        Ok(Tree::Group(shape.clone(), parts.into()))
    }
}

fn is_number(literal: &Lit) -> bool {
    matches!(literal, Lit::Int(_) | Lit::Float(_))
}

/// The token to blame, and what to write instead.
pub(super) fn unsupported(expr: &Expr) -> (Span, &'static str) {
    match expr {
        Expr::Let(expr) => {
            (expr.let_token.span, "a kernel has no `if let` or `while let`; write `match`, or a comparison")
        }
        Expr::Closure(expr) => (
            expr.inputs_begin.span,
            "a closure is given a name, as in `let f = |x| ..;`, or is passed to `reduce` or `scan`",
        ),
        Expr::Reference(expr) => {
            (expr.and_token.span, "a kernel has no references; leave out the `&`, and return new values")
        }
        Expr::Macro(expr) => (expr.mac.path.span(), MACROS),
        _ => (
            expr.span(),
            "this is not part of the kernel language; use `let`, `if`, `match`, loops, operators and `#[device]` functions",
        ),
    }
}

pub(super) const MACROS: &str =
    "macros are not expanded in a kernel; write a `#[device] fn`, and to see a value, store it in an output";
