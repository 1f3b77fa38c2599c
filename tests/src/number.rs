//! One representation for the values of every element type.

use cosize::{Element, bf16, f16};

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

macro_rules! halves {
    ($($ty:ty)+) => {$(
        impl Convert for $ty {
            fn from_value(value: Value) -> Self {
                Self::from_f32(f32::from_value(value))
            }

            fn value(self) -> Value {
                Value::Float(self.into())
            }
        }
    )+};
}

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
