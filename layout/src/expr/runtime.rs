//! What `layout!` expands to when some of its values are known only at run time.

use alloc::vec::Vec;

pub use alloc::borrow::Cow;

use super::{Function, Value};
use crate::layout::Leaves;
use crate::{
    ComposedLayout, CoordLayout, IntTuple, Layout, LayoutError, Leaf, OffsetLayout, Result, Slice, Swizzle,
    SwizzledLayout, Tiler,
};

/// A run-time extent, stride or other number.
#[diagnostic::on_unimplemented(
    message = "an extent or a stride must be an integer, not `{Self}`",
    label = "not an integer"
)]
pub trait Integer {
    /// The value, unless it overflows.
    fn to_i64(&self) -> Result<i64>;
}

/// A run-time operand of a function.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand in `layout!`",
    label = "not a layout, a tiler, a swizzle, an integer or a list of integers"
)]
pub trait Operand {
    /// The value, unless it overflows.
    fn to_value(&self) -> Result<Value>;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl Integer for $type {
            fn to_i64(&self) -> Result<i64> {
                i64::try_from(*self).map_err(|_| LayoutError::overflow(self))
            }
        }

        #[diagnostic::do_not_recommend]
        impl Operand for $type {
            fn to_value(&self) -> Result<Value> {
                self.to_i64().map(Value::from)
            }
        }
    )+};
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

macro_rules! operands {
    ($($type:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl Operand for $type {
            fn to_value(&self) -> Result<Value> {
                Ok(self.clone().into())
            }
        }
    )+};
}

operands!(Layout, OffsetLayout, Swizzle, SwizzledLayout, ComposedLayout, CoordLayout, Tiler, IntTuple, Slice);

#[diagnostic::do_not_recommend]
impl<T: Integer + ?Sized> Integer for &T {
    fn to_i64(&self) -> Result<i64> {
        T::to_i64(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Operand + ?Sized> Operand for &T {
    fn to_value(&self) -> Result<Value> {
        T::to_value(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Operand for [T] {
    fn to_value(&self) -> Result<Value> {
        self.iter().map(T::to_i64).collect::<Result<IntTuple>>().map(Value::from)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer, const N: usize> Operand for [T; N] {
    fn to_value(&self) -> Result<Value> {
        self[..].to_value()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Operand for Vec<T> {
    fn to_value(&self) -> Result<Value> {
        self[..].to_value()
    }
}

/// `shape:stride`, without a heap allocation up to eight leaves.
pub fn literal<const N: usize>(
    nesting: &[u8],
    extents: [Result<i64>; N],
    strides: [Result<i64>; N],
) -> Result<Layout> {
    let leaves = extents.into_iter().zip(strides).map(|(extent, stride)| Ok(Leaf::new(extent?, stride?)));
    Layout::from_parts(nesting, leaves.collect::<Result<Leaves>>()?)
}

/// Calls a function of the table. The macro has checked its name and the number of operands.
pub fn call<const N: usize>(name: &str, operands: [Result<Value>; N]) -> Result<Value> {
    let operands = operands.into_iter().collect::<Result<Vec<_>>>()?;
    Function::find(name).expect("the macro names only functions that exist").call(&operands)
}

/// The value as the type that the macro worked out for it.
pub fn finish<T: TryFrom<Value, Error = LayoutError>>(value: Result<Value>) -> Result<T> {
    value?.try_into()
}

/// A value, for a call.
pub fn value<T: Into<Value>>(value: Result<T>) -> Result<Value> {
    value.map(Into::into)
}
