//! A register together with its builder, so that lane arithmetic reads as arithmetic.

use std::ops;

use super::*;
use crate::scalar::Native;

#[derive(Clone, Copy)]
pub struct Reg<'b> {
    builder: &'b Builder,
    id: Id<Register>,
}

impl PartialEq for Reg<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A register, or a literal that takes the type of the register it meets.
pub trait Operand<'b> {
    fn beside(self, other: Reg<'b>) -> Reg<'b>;
}

impl<'b> Operand<'b> for Reg<'b> {
    fn beside(self, _: Reg<'b>) -> Reg<'b> {
        self
    }
}

impl<'b> Operand<'b> for u32 {
    fn beside(self, other: Reg<'b>) -> Reg<'b> {
        other.builder.constant(Scalar::from_int(other.dtype(), self.into()))
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Reg<'b>) -> Reg<'b> {
        other.builder.constant(Scalar::from_float(other.dtype(), self))
    }
}

impl<'b> Reg<'b> {
    pub(super) fn new(builder: &'b Builder, id: Id<Register>) -> Self {
        Self { builder, id }
    }

    pub fn id(self) -> Id<Register> {
        self.id
    }

    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub(super) fn expr(self) -> Expr {
        self.builder.register(self.id).0
    }

    pub fn dtype(self) -> Dtype {
        self.builder.register(self.id).1
    }

    /// The value, if it is a constant.
    pub fn known(self) -> Option<Scalar> {
        if let Expr::Constant(value) = self.expr() { Some(value) } else { None }
    }

    /// The two sides, if this says which is less.
    pub fn compared(self) -> Option<[Self; 2]> {
        let Expr::Binary(Binary::Lt | Binary::Le, a, b) = self.expr() else { return None };
        Some([a, b].map(|side| Self::new(self.builder, side)))
    }

    /// What chooses it, if it is a select.
    pub fn condition(self) -> Option<Self> {
        let Expr::Select { condition, .. } = self.expr() else { return None };
        Some(Self::new(self.builder, condition))
    }

    /// The two factors, if this is a product.
    pub fn factors(self) -> Option<[Self; 2]> {
        let Expr::Binary(Binary::Mul, a, b) = self.expr() else { return None };
        Some([a, b].map(|side| Self::new(self.builder, side)))
    }

    /// Whether it is the result of arithmetic, or a choice between that and constants.
    pub fn is_computed(self) -> bool {
        let of = |id| Self::new(self.builder, id);
        match self.expr() {
            Expr::Binary(..) | Expr::Fma(_) => true,
            Expr::Opaque(inner) => of(inner).is_computed(),
            Expr::Select { then, otherwise, .. } if of(then).known().is_some() => of(otherwise).is_computed(),
            Expr::Select { then, otherwise, .. } => of(otherwise).known().is_some() && of(then).is_computed(),
            _ => false,
        }
    }

    /// Whether the block that defined it is still open.
    pub fn is_visible(self) -> bool {
        self.builder.is_visible(self.id)
    }

    /// Gives it a name in the shader, unless it has one.
    pub fn named(self, name: &str) -> Self {
        self.builder.suggest_name(self.id, name);
        self
    }

    /// `value` in this register's type.
    pub fn like(self, value: impl Operand<'b>) -> Self {
        value.beside(self)
    }

    pub fn unary(self, op: Unary) -> Self {
        self.builder.pure(Expr::Unary(op, guard::unary(op, self).id), self.dtype())
    }

    pub fn native(self, function: Native) -> Self {
        self.unary(Unary::Native(function))
    }

    pub fn fma(self, factor: impl Operand<'b>, addend: impl Operand<'b>) -> Self {
        self.builder.pure(Expr::Fma([self, self.like(factor), self.like(addend)].map(Self::id)), self.dtype())
    }

    /// A copy in the open block. What is made of it cannot be hoisted out of that.
    pub fn copied(self, name: &str) -> Self {
        self.builder.get(self.builder.variable(name, self))
    }

    pub fn opaque(self) -> Self {
        self.builder.pure(Expr::Opaque(self.id), self.dtype())
    }

    pub fn binary(self, op: Binary, other: impl Operand<'b>) -> Self {
        let is_shift = matches!(op, Binary::Shl | Binary::Shr);
        let other = other.beside(if is_shift { self.builder.constant(0) } else { self });
        debug_assert!(
            is_shift || self.dtype() == other.dtype(),
            "{op:?} of {} and {}",
            self.dtype(),
            other.dtype()
        );
        if self.dtype().is_float() { guard::binary(op, self, other) } else { self.accumulate(op, other) }
    }

    /// [`Self::binary`] with no guard, for floats that may be regrouped. They begin as [`Self::terms`].
    pub fn accumulate(self, op: Binary, other: Self) -> Self {
        if op == Binary::Add && self.dtype().is_float() && self != other {
            for (product, addend) in [(other, self), (self, other)] {
                if let Some([a, b]) = product.whole_product() {
                    return a.fma(b, addend);
                }
            }
        }
        let dtype = if op.is_comparison() { Dtype::Bool } else { self.dtype() };
        self.builder.pure(Expr::Binary(op, self.id, other.id), dtype)
    }

    pub fn equals(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Eq, other)
    }

    pub fn differs(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Ne, other)
    }

    pub fn lt(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Lt, other)
    }

    pub fn le(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Le, other)
    }

    pub fn gt(self, other: impl Operand<'b>) -> Self {
        self.like(other).lt(self)
    }

    pub fn ge(self, other: impl Operand<'b>) -> Self {
        self.like(other).le(self)
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Max, other)
    }

    /// This value where `condition` holds, and `otherwise` elsewhere.
    pub fn or_else(self, condition: Self, otherwise: impl Operand<'b>) -> Self {
        let expr =
            Expr::Select { condition: condition.id, then: self.id, otherwise: self.like(otherwise).id };
        self.builder.pure(expr, self.dtype())
    }

    /// This value, but `instead` where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Operand<'b>) -> Self {
        self.like(instead).or_else(condition, self)
    }

    pub fn convert(self, to: Dtype) -> Self {
        self.builder.pure(Expr::Convert(guard::converted(self).id), to)
    }

    pub fn bitcast(self, to: Dtype) -> Self {
        self.builder.pure(Expr::Bitcast(self.id), to)
    }

    /// The bits of a 32-bit value, or a bool as 0 or 1.
    pub fn word(self) -> Self {
        if self.dtype() == Dtype::Bool { self.convert(Dtype::U32) } else { self.bitcast(Dtype::U32) }
    }

    /// The inverse of [`Self::word`].
    pub fn read_as(self, dtype: Dtype) -> Self {
        if dtype == Dtype::Bool { self.differs(0) } else { self.bitcast(dtype) }
    }

    pub fn unpack_half(self) -> Self {
        self.builder.pure(Expr::UnpackHalf(self.id, 0), Dtype::F32)
    }

    pub fn pack_half(self) -> Self {
        self.builder.pure(Expr::PackHalves(self.id, None), Dtype::U32)
    }

    /// Rounds up, without overflow.
    pub fn div_ceil(self, divisor: u32) -> Self {
        self / divisor + (self % divisor).differs(0).word()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Reg<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl ops::Not for Reg<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

impl ops::Neg for Reg<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.dtype().is_float() { self.unary(Unary::Neg) } else { self.like(0) - self }
    }
}
