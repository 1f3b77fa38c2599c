//! What every scalar operation means. The CPU executors run this, and the shaders must agree with it.

use std::cmp::Ordering;
use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::dtype::Dtype;

/// An operation on one value. The result has the operand's type, except where a bool is stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Unary {
    /// Any number; integers wrap.
    Neg,
    /// Any type; integers wrap.
    Abs,
    /// Integers and bool.
    Not,
    /// Any type; gives a bool.
    IsNan,
    // Integers.
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    // Floats.
    Floor,
    Ceil,
    Trunc,
    Sqrt,
    Cbrt,
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Sinh,
    Cosh,
    Tanh,
    Erf,
    Native(Native),
}

/// A float function that is as accurate as the device makes it. The CPU executor's are accurate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Native {
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Ln,
    Log2,
    Sin,
    Cos,
    Tanh,
}

impl Native {
    /// The accurate function that it stands for. `Rsqrt` has none.
    pub fn accurate(self) -> Option<Unary> {
        Some(match self {
            Self::Rsqrt => return None,
            Self::Sqrt => Unary::Sqrt,
            Self::Exp => Unary::Exp,
            Self::Exp2 => Unary::Exp2,
            Self::Ln => Unary::Ln,
            Self::Log2 => Unary::Log2,
            Self::Sin => Unary::Sin,
            Self::Cos => Unary::Cos,
            Self::Tanh => Unary::Tanh,
        })
    }
}

/// An operation on two values of one type. Comparisons give a bool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Binary {
    /// Or, on bools.
    Add,
    Sub,
    /// And, on bools.
    Mul,
    /// An integer divided by zero is itself.
    Div,
    /// Takes the dividend's sign. An integer remainder by zero is 0.
    Rem,
    // Floats.
    Pow,
    Hypot,
    /// The angle of the point (second, first).
    Atan2,
    /// The device's own quotient.
    NativeDiv,
    /// Rust's `min`: a NaN loses.
    Min,
    /// Rust's `max`: a NaN loses.
    Max,
    /// A NaN wins, and -0 is below +0.
    Minimum,
    /// A NaN wins, and -0 is below +0.
    Maximum,
    // Integers and bool.
    And,
    Or,
    Xor,
    /// Integers. The count alone is a u32, taken modulo the width.
    Shl,
    /// Like `Shl`; arithmetic on signed types.
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
}

impl Binary {
    /// Whether the result is a bool whatever the operands are.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }
}

/// One value of any element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    dtype: Dtype,
    bits: u64,
}

impl Scalar {
    /// The value whose stored form is the low bits of `bits`. Any non-zero byte is a true bool.
    pub fn from_bits(dtype: Dtype, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - dtype.bits()));
        Self { dtype, bits: if dtype == Dtype::Bool { u64::from(bits != 0) } else { bits } }
    }

    /// `value as dtype`.
    pub fn from_int(dtype: Dtype, value: i128) -> Self {
        match dtype {
            Dtype::Bool => (value != 0).into(),
            Dtype::F64 => Self::from_float(dtype, value as f64),
            Dtype::F32 => Self::from_float(dtype, f64::from(value as f32)),
            Dtype::F16 | Dtype::Bf16 => {
                let near = value as f32;
                Self::from_float(dtype, to_odd(near, (near as i128).abs().partial_cmp(&value.abs())).into())
            }
            _ => Self::from_bits(dtype, value as u64),
        }
    }

    /// `value as dtype`.
    pub fn from_float(dtype: Dtype, value: f64) -> Self {
        let odd = || to_odd(value as f32, f64::from(value as f32).abs().partial_cmp(&value.abs()));
        let bits = match dtype {
            Dtype::Bool => u64::from(value != 0.0),
            Dtype::F16 => f16::from_f32(odd()).to_bits().into(),
            Dtype::Bf16 => bf16::from_f32(odd()).to_bits().into(),
            Dtype::F32 => (value as f32).to_bits().into(),
            Dtype::F64 => value.to_bits(),
            _ => (value as i128).clamp(Self::lowest(dtype).int(), Self::highest(dtype).int()) as u64,
        };
        Self::from_bits(dtype, bits)
    }

    /// The identity of max: minus infinity, the least integer, or false.
    pub fn lowest(dtype: Dtype) -> Self {
        if dtype.is_float() {
            return Self::from_float(dtype, f64::NEG_INFINITY);
        }
        Self::from_bits(dtype, u64::from(dtype.is_signed()) << (dtype.bits() - 1))
    }

    /// The identity of min: infinity, the greatest integer, or true.
    pub fn highest(dtype: Dtype) -> Self {
        if dtype.is_float() {
            return Self::from_float(dtype, f64::INFINITY);
        }
        Self::from_bits(dtype, !Self::lowest(dtype).bits)
    }

    /// The value's type.
    pub fn dtype(self) -> Dtype {
        self.dtype
    }

    /// The stored form, zero-extended.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or bool.
    pub fn int(self) -> i128 {
        let spare = 64 - self.dtype.bits();
        if self.dtype.is_signed() { ((self.bits << spare) as i64 >> spare).into() } else { self.bits.into() }
    }

    /// The value as an f64: exact for floats.
    pub fn float(self) -> f64 {
        match self.dtype {
            Dtype::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Dtype::Bf16 => bf16::from_bits(self.bits as u16).to_f64(),
            Dtype::F32 => f32::from_bits(self.bits as u32).into(),
            Dtype::F64 => f64::from_bits(self.bits),
            _ => self.int() as f64,
        }
    }

    /// Rust's `as`, and `!= 0` for a cast to bool.
    pub fn cast(self, to: Dtype) -> Self {
        match self.dtype {
            from if from == to => self,
            from if from.is_float() => Self::from_float(to, self.float()),
            _ => Self::from_int(to, self.int()),
        }
    }

    /// Applies `op`, which must be defined for this type.
    pub fn unary(self, op: Unary) -> Self {
        let dtype = self.dtype;
        let int = |value: i128| Self::from_int(dtype, value);
        let float = |f: fn(f64) -> f64| Self::from_float(dtype, f(self.float()));
        let sign = 1 << (dtype.bits() - 1);
        match op {
            Unary::Neg if dtype.is_float() => Self::from_bits(dtype, self.bits ^ sign),
            Unary::Abs if dtype.is_float() => Self::from_bits(dtype, self.bits & !sign),
            Unary::Neg => int(-self.int()),
            Unary::Abs => int(self.int().abs()),
            Unary::Not if dtype == Dtype::Bool => (self.bits == 0).into(),
            Unary::Not => int(!self.int()),
            Unary::IsNan => self.float().is_nan().into(),
            Unary::CountOnes => int(self.bits.count_ones().into()),
            Unary::LeadingZeros => int((self.bits.leading_zeros() + dtype.bits() - 64).into()),
            Unary::TrailingZeros => int(self.bits.trailing_zeros().min(dtype.bits()).into()),
            Unary::Floor => float(f64::floor),
            Unary::Ceil => float(f64::ceil),
            Unary::Trunc => float(f64::trunc),
            Unary::Sqrt => float(f64::sqrt),
            Unary::Cbrt => float(libm::cbrt),
            Unary::Exp => float(libm::exp),
            Unary::Exp2 => float(libm::exp2),
            Unary::ExpM1 => float(libm::expm1),
            Unary::Ln => float(libm::log),
            Unary::Ln1p => float(libm::log1p),
            Unary::Log2 => float(libm::log2),
            Unary::Log10 => float(libm::log10),
            Unary::Sin => float(libm::sin),
            Unary::Cos => float(libm::cos),
            Unary::Sinh => float(libm::sinh),
            Unary::Cosh => float(libm::cosh),
            Unary::Tanh => float(libm::tanh),
            Unary::Erf => float(libm::erf),
            Unary::Native(native) => {
                native.accurate().map_or_else(|| float(|x| x.sqrt().recip()), |op| self.unary(op))
            }
        }
    }

    /// `self * factor + addend` on floats, with the product unrounded.
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let [a, b, c] = [self, factor, addend].map(Self::float);
        let is_single = self.dtype == Dtype::F32;
        let sum = if is_single { (a as f32).mul_add(b as f32, c as f32).into() } else { a.mul_add(b, c) };
        Self::from_float(self.dtype, sum)
    }

    /// Applies `op`, which must be defined for this type.
    pub fn binary(self, op: Binary, other: Self) -> Self {
        let dtype = self.dtype;
        if op.is_comparison() {
            let order = match dtype.is_float() {
                true => self.float().partial_cmp(&other.float()),
                false => Some(self.int().cmp(&other.int())),
            };
            return Self::from(match op {
                Binary::Eq => order == Some(Ordering::Equal),
                Binary::Ne => order != Some(Ordering::Equal),
                Binary::Lt => order == Some(Ordering::Less),
                _ => order.is_some_and(Ordering::is_le),
            });
        }
        match dtype.is_float() {
            true => Self::from_float(dtype, float_binary(op, self.float(), other.float())),
            false => Self::from_int(dtype, int_binary(op, self.int(), other.int(), dtype.bits())),
        }
    }
}

/// A value rounded to odd, from the f32 that is `near` it and how their magnitudes compare. The last bit then
/// remembers what was dropped, so a second rounding gives what one alone would.
fn to_odd(near: f32, magnitude: Option<Ordering>) -> f32 {
    match magnitude {
        Some(Ordering::Less) => f32::from_bits(near.to_bits() | 1),
        Some(Ordering::Greater) => f32::from_bits((near.to_bits() - 1) | 1),
        _ => near,
    }
}

fn float_binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div | Binary::NativeDiv => a / b,
        Binary::Rem => a % b,
        Binary::Pow => libm::pow(a, b),
        Binary::Hypot => libm::hypot(a, b),
        Binary::Atan2 => libm::atan2(a, b),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Minimum | Binary::Maximum if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Minimum => std::cmp::min_by(a, b, f64::total_cmp),
        Binary::Maximum => std::cmp::max_by(a, b, f64::total_cmp),
        _ => unreachable!("checked kernels have no {op:?} on floats"),
    }
}

fn int_binary(op: Binary, a: i128, b: i128, width: u32) -> i128 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div => a.checked_div(b).unwrap_or(a),
        Binary::Rem => a.checked_rem(b).unwrap_or(0),
        Binary::Min | Binary::Minimum => a.min(b),
        Binary::Max | Binary::Maximum => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << (b as u32 % width),
        Binary::Shr => a >> (b as u32 % width),
        _ => unreachable!("checked kernels have no {op:?} on integers"),
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self { dtype: Dtype::Bool, bits: value.into() }
    }
}

impl From<u32> for Scalar {
    fn from(value: u32) -> Self {
        Self { dtype: Dtype::U32, bits: value.into() }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Dtype::Bool => (self.bits != 0).fmt(f),
            Dtype::F64 => self.float().fmt(f),
            dtype if dtype.is_float() => (self.float() as f32).fmt(f),
            _ => self.int().fmt(f),
        }
    }
}
