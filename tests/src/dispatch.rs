//! From an element type as a value to the type itself.

/// Evaluates an expression with `$T` standing for the type that a [`Dtype`](cosize::Dtype) names.
/// After `Number`, `Float` or `Integer`, it panics on any other type.
#[macro_export]
macro_rules! with_type {
    ($dtype:expr, |$T:ident| $body:expr) => {
        $crate::with_type!(@ $dtype, $T, $body, [Bool bool], $crate::with_type!($dtype, Number, |$T| $body))
    };
    ($dtype:expr, Number, |$T:ident| $body:expr) => {
        match $dtype.is_float() {
            true => $crate::with_type!($dtype, Float, |$T| $body),
            false => $crate::with_type!($dtype, Integer, |$T| $body),
        }
    };
    ($dtype:expr, Float, |$T:ident| $body:expr) => {
        $crate::with_type!(@ $dtype, $T, $body, [F16 cosize::f16, Bf16 cosize::bf16, F32 f32, F64 f64], panic!("not a float"))
    };
    ($dtype:expr, Integer, |$T:ident| $body:expr) => {
        $crate::with_type!(
            @ $dtype, $T, $body, [U4 cosize::u4, I4 cosize::i4, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64], panic!("not an integer")
        )
    };
    (@ $dtype:expr, $T:ident, $body:expr, [$($variant:ident $ty:ty),+], $otherwise:expr) => {
        match $dtype {
            $(cosize::Dtype::$variant => {
                type $T = $ty;
                $body
            })+
            _ => $otherwise,
        }
    };
}
