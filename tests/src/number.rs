//! One representation for the values of every element type.

use cosize::{Element, bf16, f16, i4, u4};

/// A value of any element type, held exactly. A bool is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[allow(missing_docs)]
pub enum Value {
    Int(i128),
    Float(f64),
}

impl Value {
    /// The value, rounded if it is a large integer.
    pub fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Conversions to and from [`Value`], written with Rust's own `as`.
pub trait Convert: Element {
    /// `value as Self`.
    fn from_value(value: Value) -> Self;
    /// The exact value.
    fn value(self) -> Value;
}

macro_rules! primitives {
    ($kind:ident as $wide:ty: $($ty:ty)+) => {$(
        impl Convert for $ty {
            fn from_value(value: Value) -> Self {
                match value {
                    Value::Int(value) => value as Self,
                    Value::Float(value) => value as Self,
                }
            }

            fn value(self) -> Value {
                Value::$kind(<$wide>::from(self))
            }
        }
    )+};
}

/// `value` to the nearest multiple of the unit in the last place of a float type, ties to even.
fn rounded(value: Value, digits: u32, least_exponent: i32) -> f64 {
    let exponent = (value.float().abs().to_bits() >> 52) as i32 - 1023;
    let unit = 2_f64.powi(exponent.clamp(least_exponent, 200) + 1 - digits as i32);
    match value {
        // An f64 does not hold every integer, but the remainder is only compared with a half.
        Value::Int(whole) if unit > 4.0 => {
            let (count, rest) = (whole.div_euclid(unit as i128), whole.rem_euclid(unit as i128));
            let fraction = 0.5 + 0.25 * f64::from((2 * rest).cmp(&(unit as i128)) as i8);
            (count as f64 + fraction).round_ties_even() * unit
        }
        _ => (value.float() / unit).round_ties_even() * unit,
    }
}

macro_rules! halves {
    ($($ty:ty)+) => {$(
        impl Convert for $ty {
            fn from_value(value: Value) -> Self {
                Self::from_f32(rounded(value, Self::MANTISSA_DIGITS, Self::MIN_EXP - 1) as f32)
            }

            fn value(self) -> Value {
                Value::Float(self.into())
            }
        }
    )+};
}

macro_rules! nibbles {
    ($($ty:ident in $byte:ty),+) => {$(
        impl Convert for $ty {
            fn from_value(value: Value) -> Self {
                let byte = match value {
                    Value::Int(value) => (value as $byte) << 4 >> 4,
                    Value::Float(value) => (value as $byte).clamp(Self::MIN.get(), Self::MAX.get()),
                };
                Self::new(byte).expect("it has four bits")
            }

            fn value(self) -> Value {
                Value::Int(self.get().into())
            }
        }
    )+};
}

nibbles!(u4 in u8, i4 in i8);
primitives!(Int as i128: u8 i8 u16 i16 u32 i32 u64 i64);
primitives!(Float as f64: f32 f64);
halves!(f16 bf16);

impl Convert for bool {
    fn from_value(value: Value) -> Self {
        value.float() != 0.0
    }

    fn value(self) -> Value {
        Value::Int(self.into())
    }
}
