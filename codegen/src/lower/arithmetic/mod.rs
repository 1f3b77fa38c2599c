//! The element types, on the five that a lane has. Every operation agrees with [`crate::scalar`].

mod cast;
mod float;
mod wide;

use crate::dtype::Dtype;
use crate::lane::{Builder, Reg};
use crate::scalar::{Binary, Scalar, Unary};
use wide::Wide;

/// A value of any element type, in registers.
///
/// Narrow integers are extended to 32 bits. f16 and bf16 stay as their 16 bits, so that moving them changes nothing.
/// A 64-bit integer is two u32, as it is in most hardware anyway.
#[derive(Clone, Copy, PartialEq)]
pub struct Number<'b> {
    pub dtype: Dtype,
    low: Reg<'b>,
    high: Option<Reg<'b>>,
}

/// The type of the registers that hold a `dtype`.
fn lane_type(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::Bool | Dtype::F32 | Dtype::F64 => dtype,
        Dtype::I4 | Dtype::I8 | Dtype::I16 | Dtype::I32 => Dtype::I32,
        _ => Dtype::U32,
    }
}

fn is_wide(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::I64 | Dtype::U64)
}

fn is_half(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::F16 | Dtype::Bf16)
}

impl<'b> From<Reg<'b>> for Number<'b> {
    fn from(low: Reg<'b>) -> Self {
        Self { dtype: low.dtype(), low, high: None }
    }
}

impl<'b> Number<'b> {
    pub fn constant(builder: &'b Builder, value: Scalar) -> Self {
        let dtype = value.dtype();
        let word = |bits: u64| builder.constant(bits as u32);
        match dtype {
            Dtype::Bool | Dtype::F64 => builder.constant(value).into(),
            _ => Self::from_stored(dtype, word(value.bits()), Some(word(value.bits() >> 32))),
        }
    }

    /// From the stored form: an f64, or one or two words. A narrow type takes the low bits of its word.
    pub fn from_stored(dtype: Dtype, low: Reg<'b>, high: Option<Reg<'b>>) -> Self {
        let spare = 32_u32.saturating_sub(dtype.bits());
        let low = match dtype {
            Dtype::F64 => low,
            Dtype::I4 | Dtype::I8 | Dtype::I16 => (low << spare).bitcast(Dtype::I32) >> spare,
            _ => (low.word() & (u32::MAX >> spare)).read_as(lane_type(dtype)),
        };
        Self { dtype, low, high: high.filter(|_| is_wide(dtype)) }
    }

    /// The stored form: an f64, or one or two words. A narrow type is zero-extended.
    pub fn stored(self) -> impl Iterator<Item = Reg<'b>> {
        self.registers().map(move |register| match self.dtype {
            Dtype::F64 => register,
            Dtype::I4 | Dtype::I8 | Dtype::I16 => register.word() & (u32::MAX >> (32 - self.dtype.bits())),
            _ => register.word(),
        })
    }

    /// The register of a bool, u32, i32, f32 or f64.
    pub fn reg(self) -> Reg<'b> {
        self.low
    }

    pub fn registers(self) -> impl Iterator<Item = Reg<'b>> {
        std::iter::once(self.low).chain(self.high)
    }

    /// The same type, with each register replaced.
    pub fn map(self, mut replace: impl FnMut(Reg<'b>) -> Reg<'b>) -> Self {
        Self { dtype: self.dtype, low: replace(self.low), high: self.high.map(replace) }
    }

    /// This value where `condition` holds, and `otherwise` elsewhere.
    pub fn or_else(self, condition: Reg<'b>, otherwise: Self) -> Self {
        let high = self.high.zip(otherwise.high).map(|(own, other)| own.or_else(condition, other));
        Self { dtype: self.dtype, low: self.low.or_else(condition, otherwise.low), high }
    }

    /// [`Self::or_else`] on the user's condition. Drivers turn a choice between two floats that were just compared
    /// into their own `min` or `max`, which drop a NaN; testing for one keeps them from it.
    pub fn select(self, condition: Reg<'b>, otherwise: Self) -> Self {
        let is_chosen =
            |compared: &[Reg<'b>; 2]| compared.contains(&self.low) || compared.contains(&otherwise.low);
        let compared =
            condition.compared().filter(|compared| self.low.dtype().is_float() && is_chosen(compared));
        self.or_else(
            compared.into_iter().flatten().fold(condition, |holds, side| holds & !float::is_nan(side)),
            otherwise,
        )
    }

    /// An integer in this value's type.
    pub fn like(self, value: i128) -> Self {
        Self::constant(self.low.builder(), Scalar::from_int(self.dtype, value))
    }

    pub fn bitcast(self, to: Dtype) -> Self {
        let mut stored = self.stored();
        Self::from_stored(to, stored.next().expect("a number has a register"), stored.next())
    }

    /// Cuts the result of 32-bit arithmetic down to this value's type.
    fn wrapped(self, result: Reg<'b>) -> Self {
        Self::from_stored(self.dtype, result.word(), None)
    }

    pub fn unary(self, op: Unary) -> Self {
        let (dtype, a) = (self.dtype, self.low);
        match op {
            _ if dtype.is_float()
                && !is_half(dtype)
                && let Some(known) = a.known() =>
            {
                a.builder().constant(known.unary(op)).into()
            }
            Unary::Neg if is_half(dtype) => self.wrapped(a ^ 0x8000),
            Unary::Abs if is_half(dtype) => self.wrapped(a & 0x7fff),
            Unary::IsNan if is_half(dtype) => self.cast(Dtype::F32).unary(op),
            _ if is_half(dtype) => self.cast(Dtype::F32).unary(op).cast(dtype),
            _ if dtype.is_float() => float::unary(op, a).into(),
            Unary::IsNan => a.builder().constant(false).into(),
            Unary::Not if dtype == Dtype::Bool => (!a).into(),
            Unary::Not => self.binary(Binary::Xor, self.like(-1)),
            Unary::Neg => self.like(0).binary(Binary::Sub, self),
            Unary::Abs if !dtype.is_signed() => self,
            Unary::Abs => self.unary(Unary::Neg).or_else(self.binary(Binary::Lt, self.like(0)).low, self),
            _ if is_wide(dtype) => Self::from(Wide::of(self).count_bits(op)).cast(dtype),
            _ => {
                let count = self.stored().next().expect("a number has a register").unary(op);
                self.wrapped(match op {
                    Unary::LeadingZeros => count - (32 - dtype.bits()),
                    Unary::TrailingZeros => count.min(dtype.bits()),
                    _ => count,
                })
            }
        }
    }

    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let [a, b, c] = [self, factor, addend].map(|operand| operand.cast(self.dtype.accumulator()).low);
        Self::from(float::mul_add(a, b, c)).cast(self.dtype)
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        let (dtype, a, b) = (self.dtype, self.low, other.low);
        if is_half(dtype) {
            let result = self.cast(Dtype::F32).binary(op, other.cast(Dtype::F32));
            return if op.is_comparison() { result } else { result.cast(dtype) };
        }
        match op {
            _ if dtype.is_float() => match a.known().zip(b.known()) {
                Some((x, y)) => a.builder().constant(x.binary(op, y)).into(),
                None => float::binary(op, a, b).into(),
            },
            _ if dtype == Dtype::Bool => logic(op, a, b).into(),
            _ if is_wide(dtype) => wide::binary(op, self, other),
            _ if op.is_comparison() => a.binary(op, b).into(),
            Binary::Min | Binary::Minimum => Self { low: a.min(b), ..self },
            Binary::Max | Binary::Maximum => Self { low: a.max(b), ..self },
            Binary::Shl | Binary::Shr => self.wrapped(a.binary(op, b & (dtype.bits() - 1))),
            Binary::Div | Binary::Rem => self.wrapped(divide(op, a, b)),
            // Unsigned, because only there is overflow defined on every backend.
            _ => self.wrapped(a.word().binary(op, b.word())),
        }
    }
}

fn logic<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    match op {
        Binary::Add | Binary::Or | Binary::Max | Binary::Maximum => a | b,
        Binary::Mul | Binary::And | Binary::Min | Binary::Minimum => a & b,
        Binary::Sub | Binary::Xor | Binary::Ne => a ^ b,
        Binary::Eq => !(a ^ b),
        Binary::Lt => !a & b,
        Binary::Le => !a | b,
        _ => unreachable!("checked kernels have no {op:?} on bools"),
    }
}

/// The quotient or remainder of 32-bit integers. Dividing by one in place of zero gives what both must be.
fn divide<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    if a.dtype() == Dtype::U32 {
        return a.binary(op, b.max(1));
    }
    // Drivers disagree on negative operands, so divide the magnitudes.
    let magnitude = |x: Reg<'b>| x.word().unless(x.lt(0), -x.word());
    let result = divide(op, magnitude(a), magnitude(b));
    result.unless(if op == Binary::Div { a.lt(0) ^ b.lt(0) } else { a.lt(0) }, -result)
}
