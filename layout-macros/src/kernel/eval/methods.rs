//! Methods: those that are one operation of the IR, and the way to the rest.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::{Binary, Native, Unary};
use cosize_codegen::tile::{Bound, Op, Type};
use proc_macro2::Ident;
use syn::ExprMethodCall;

use super::call::Argument;
use super::ranges::Bounds;
use super::{Binding, Evaluator, Hosting, Val, derived};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Kind, Need, Ty};
use crate::kernel::report::{Outcome, all};
use crate::kernel::tree::{Shape, Tree};

const ANY: Need = Need::Meets(Bound::Element);
const FLOAT: Need = Need::Meets(Bound::Float);
const INTEGER: Need = Need::Meets(Bound::Integer);

fn unary(name: &str) -> Option<(Unary, Need)> {
    Some(match name {
        "abs" | "wrapping_abs" => (Unary::Abs, Need::Signed),
        "wrapping_neg" => (Unary::Neg, INTEGER),
        "is_nan" => (Unary::IsNan, ANY),
        "count_ones" => (Unary::CountOnes, INTEGER),
        "leading_zeros" => (Unary::LeadingZeros, INTEGER),
        "trailing_zeros" => (Unary::TrailingZeros, INTEGER),
        "floor" => (Unary::Floor, FLOAT),
        "ceil" => (Unary::Ceil, FLOAT),
        "trunc" => (Unary::Trunc, FLOAT),
        "sqrt" => (Unary::Sqrt, FLOAT),
        "cbrt" => (Unary::Cbrt, FLOAT),
        "exp" => (Unary::Exp, FLOAT),
        "exp2" => (Unary::Exp2, FLOAT),
        "exp_m1" => (Unary::ExpM1, FLOAT),
        "ln" => (Unary::Ln, FLOAT),
        "ln_1p" => (Unary::Ln1p, FLOAT),
        "log2" => (Unary::Log2, FLOAT),
        "log10" => (Unary::Log10, FLOAT),
        "sin" => (Unary::Sin, FLOAT),
        "cos" => (Unary::Cos, FLOAT),
        "sinh" => (Unary::Sinh, FLOAT),
        "cosh" => (Unary::Cosh, FLOAT),
        "tanh" => (Unary::Tanh, FLOAT),
        "erf" => (Unary::Erf, FLOAT),
        "native_sqrt" => (Unary::Native(Native::Sqrt), FLOAT),
        "native_rsqrt" => (Unary::Native(Native::Rsqrt), FLOAT),
        "native_exp" => (Unary::Native(Native::Exp), FLOAT),
        "native_exp2" => (Unary::Native(Native::Exp2), FLOAT),
        "native_ln" => (Unary::Native(Native::Ln), FLOAT),
        "native_log2" => (Unary::Native(Native::Log2), FLOAT),
        "native_sin" => (Unary::Native(Native::Sin), FLOAT),
        "native_cos" => (Unary::Native(Native::Cos), FLOAT),
        "native_tanh" => (Unary::Native(Native::Tanh), FLOAT),
        _ => return None,
    })
}

fn binary(name: &str) -> Option<(Binary, Need)> {
    Some(match name {
        "min" => (Binary::Min, ANY),
        "max" => (Binary::Max, ANY),
        "minimum" => (Binary::Minimum, ANY),
        "maximum" => (Binary::Maximum, ANY),
        "powf" => (Binary::Pow, FLOAT),
        "hypot" => (Binary::Hypot, FLOAT),
        "atan2" => (Binary::Atan2, FLOAT),
        "native_div" => (Binary::NativeDiv, FLOAT),
        "wrapping_add" => (Binary::Add, INTEGER),
        "wrapping_sub" => (Binary::Sub, INTEGER),
        "wrapping_mul" => (Binary::Mul, INTEGER),
        "wrapping_div" => (Binary::Div, INTEGER),
        "wrapping_rem" => (Binary::Rem, INTEGER),
        "wrapping_shl" => (Binary::Shl, INTEGER),
        "wrapping_shr" => (Binary::Shr, INTEGER),
        _ => return None,
    })
}

impl Evaluator<'_> {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Outcome<Val> {
        self.not_constant();
        if let Some(turbofish) = &call.turbofish {
            return self.fail(turbofish, "a kernel's methods take no type arguments; convert with `as`");
        }
        if call.method == "merge" || call.method == "merge_unordered" {
            return self.merge(call).map(|()| Tree::unit());
        }
        if let Some(Binding::Tensor(param)) = self.binding(&call.receiver) {
            return self.tensor_method(param, call).map(Tree::Leaf);
        }
        let receiver = self.expr(&call.receiver);
        if let Ok(Tree::Group(Shape::Array, parts)) = &receiver {
            return self.array_method(parts, call);
        }
        // A closure would only add an error of its own.
        let arguments = if call.method == "map" { Ok(Vec::new()) } else { self.arguments(&call.args) };
        match receiver? {
            Tree::Leaf(receiver) => self.method(&call.method, receiver, &arguments?),
            range if let Some(bounds) = Bounds::of(&range) => self.range_method(bounds, call).map(Tree::Leaf),
            other => {
                let (ty, name) = (self.describe_value(&other), &call.method);
                self.fail(
                    name,
                    format!("`{ty}` has no method `{name}` in a kernel; write a loop or a `#[device] fn`"),
                )
            }
        }
    }

    /// A method of a scalar.
    pub(super) fn method(&mut self, name: &Ident, receiver: Node, arguments: &[Argument]) -> Outcome<Val> {
        if name != "sin_cos" {
            return self.method_as_term(name, receiver, arguments).map(Tree::Leaf);
        }
        self.expect_count(0, arguments.len(), name)?;
        self.need(self.graph.ty(receiver), FLOAT, "`sin_cos`", name.span())?;
        let parts = ["sin", "cos"].map(|part| self.method(&Ident::new(part, name.span()), receiver, &[]));
        Ok(Tree::Group(Shape::Tuple, all(parts)?.into()))
    }

    pub(super) fn scalar_method(
        &mut self,
        ident: &Ident,
        receiver: Node,
        arguments: &[Argument],
    ) -> Outcome<Node> {
        let (name, span, ty) = (ident.to_string(), ident.span(), self.graph.ty(receiver));
        let is_float = match ty {
            Ty::Known(known) => self.graph.kernel.meets(known, Bound::Float),
            Ty::Open(_) => self.graph.types.kind(ty) == Some(Kind::FloatLiteral),
        };
        let unstable = matches!(&*name, "minimum" | "maximum" | "erf") || name.starts_with("native_");
        if unstable
            || matches!(ty, Ty::Open(_))
            || (name == "is_nan" && !is_float)
            || (name == "wrapping_abs" && is_float)
        {
            self.restrict(Hosting::Nowhere);
        }
        let what = format!("`{name}`");
        self.at(span);
        if let Some((op, need)) = unary(&name) {
            self.expect_count(0, arguments.len(), ident)?;
            self.need(ty, need, what, span)?;
            let result = self.graph.unary(op, receiver);
            return Ok(if op.domain() == Bound::Integer {
                self.graph.convert(result, Ty::U32)
            } else {
                result
            });
        }
        if let Some((op, need)) = binary(&name) {
            let other = self.only_argument(
                ident,
                arguments,
                if op.domain() == Bound::Integer { Ty::U32 } else { ty },
            )?;
            self.need(ty, need, what, span)?;
            return Ok(self.graph.binary(op, receiver, other));
        }
        match &*name {
            "to_bits" => {
                self.expect_count(0, arguments.len(), ident)?;
                let bits = self.bits_type(ty, ident)?;
                return Ok(self.graph.node(Op::Bitcast(receiver), bits));
            }
            "pow" | "powi" => {
                let (need, exponent) =
                    if name == "pow" { (INTEGER, Ty::U32) } else { (FLOAT, Ty::of(Dtype::I32)) };
                let exponent = self.only_argument(ident, arguments, exponent)?;
                self.need(ty, need, what, span)?;
                // Many products of floats lose digits, and a negative power may overflow on the way.
                let by_products = |exponent: &i128| name == "pow" || (0..64).contains(exponent);
                if let Some(exponent) = self.decide(exponent, span).filter(by_products) {
                    return Ok(self.power(receiver, exponent, ident));
                }
            }
            "mul_add" => {
                self.expect_count(2, arguments.len(), ident)?;
                let factor = self.only_argument(ident, &arguments[..1], ty)?;
                let addend = self.only_argument(ident, &arguments[1..], ty)?;
                self.need(ty, FLOAT, what, span)?;
                return Ok(self.graph.node(Op::MulAdd([receiver, factor, addend]), ty));
            }
            "div_ceil" | "is_power_of_two" => self.need(ty, Need::Unsigned, what, span)?,
            "signum" => self.need(ty, Need::Signed, what, span)?,
            "abs_diff" | "unsigned_abs" => return self.distance(ident, receiver, arguments),
            _ => {}
        }
        self.derived_method(ident, is_float, receiver, arguments)
    }

    fn only_argument(&mut self, name: &Ident, arguments: &[Argument], ty: Ty) -> Outcome<Node> {
        self.expect_count(1, arguments.len(), name)?;
        let (value, site) = &arguments[0];
        self.unify(&Tree::Leaf(ty), value, *site)?;
        Ok(value.leaves()[0])
    }

    /// By repeated squaring, in the accumulator's type.
    fn power(&mut self, base: Node, exponent: i128, name: &Ident) -> Node {
        let ty = self.graph.ty(base);
        let wide = self.accumulator(ty, name.span().into());
        let mut square = self.graph.convert(base, wide);
        let mut product = None;
        for bit in 0..i128::BITS - exponent.leading_zeros() {
            if exponent >> bit & 1 == 1 {
                product =
                    Some(product.map_or(square, |product| self.graph.binary(Binary::Mul, product, square)));
            }
            square = self.graph.binary(Binary::Mul, square, square);
        }
        let product = product.unwrap_or_else(|| self.graph.integer(1, wide));
        self.graph.convert(product, ty)
    }

    /// `abs_diff` and `unsigned_abs`, whose results have the unsigned type of the same size.
    fn distance(&mut self, name: &Ident, a: Node, arguments: &[Argument]) -> Outcome<Node> {
        let ty = self.graph.ty(a);
        let b = if name == "abs_diff" {
            self.only_argument(name, arguments, ty)?
        } else {
            self.expect_count(0, arguments.len(), name)?;
            self.need(ty, Need::Signed, format_args!("`{name}`"), name.span())?;
            self.graph.integer(0, ty)
        };
        let unsigned = match self.graph.types.force(ty) {
            Type::Concrete(dtype) if dtype.is_integer() => dtype.unsigned(),
            _ => {
                return self.fail(
                    name,
                    format!("`{name}` is for integers that are not generic; write `a.max(b) - a.min(b)`"),
                );
            }
        };
        let [high, low] = [Binary::Max, Binary::Min].map(|op| self.graph.binary(op, a, b));
        let difference = self.graph.binary(Binary::Sub, high, low);
        Ok(self.graph.convert(difference, Ty::of(unsigned)))
    }

    fn derived_method(
        &mut self,
        name: &Ident,
        is_float: bool,
        receiver: Node,
        arguments: &[Argument],
    ) -> Outcome<Node> {
        let Some(function) = derived::method(name, is_float) else {
            let advice = match &*name.to_string() {
                "into" | "to_f32" | "to_f64" | "cast" | "try_into" => "convert with `as`",
                "iter" | "into_iter" => {
                    "an array has `map`, `sum` and `dot`, and `for item in array` walks it"
                }
                "clone" => "every value is copied",
                _ => "write it as a `#[device] fn` from the methods that it has",
            };
            return self.fail(name, format!("the kernel language has no method `{name}`; {advice}"));
        };
        self.expect_count(function.sig.inputs.len() - 1, arguments.len(), name)?;
        let arguments = [&[(Tree::Leaf(receiver), name.span().into())], arguments].concat();
        let mut scope = self.generic_scope(&function.sig.generics, &[], name)?;
        (scope.built_in, scope.uses) = (true, Some(Default::default()));
        let hosting = self.hosting;
        let result = self.inside(scope, |this| this.run_function(&function, arguments));
        self.hosting = hosting;
        Ok(result?.leaves()[0])
    }
}
