//! The values of expressions, and the conversions between them.

use alloc::format;
use core::fmt;

use crate::steps::Steps;
use crate::{
    ComposedLayout, CoordLayout, IntTuple, Layout, LayoutError, Nested, OffsetLayout, OneToOne, Result,
    Slice, Swizzle, SwizzledLayout, Tiler,
};

/// What an expression gives. `TryFrom` converts it as an operand is converted: a shape to its column-major layout
/// or to a by-mode tiler, and a layout to a tiler, a layout with an offset or a swizzled layout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A number or a tuple of numbers.
    Tuple(IntTuple),
    /// `_`, or a tuple that holds one.
    Slice(Slice),
    /// The strides of a coordinate layout: for each leaf, the steps along each axis.
    Steps(Nested<IntTuple>),
    /// A layout.
    Layout(Layout),
    /// A layout with an offset.
    Offset(OffsetLayout),
    /// A swizzle.
    Swizzle(Swizzle),
    /// A swizzled layout.
    Swizzled(SwizzledLayout),
    /// A layout with more after it than an offset and one swizzle.
    Composed(ComposedLayout),
    /// A coordinate layout.
    Coords(CoordLayout),
    /// A by-mode tiler.
    Tiler(Tiler),
    /// A yes or no.
    Bool(bool),
    /// The answer of `one_to_one`.
    OneToOne(OneToOne),
}

/// The Rust type that a macro gives to a value that is known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Int,
    Tuple,
    Steps,
    Layout,
    Offset,
    Swizzle,
    Swizzled,
    Composed,
    Coords,
    Tiler,
    Bool,
    OneToOne,
}

impl Value {
    /// The Rust type that a macro gives it.
    #[doc(hidden)]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Tuple(Nested::One(_)) => Kind::Int,
            Self::Tuple(_) | Self::Slice(_) => Kind::Tuple,
            Self::Steps(_) => Kind::Steps,
            Self::Layout(_) => Kind::Layout,
            Self::Offset(_) => Kind::Offset,
            Self::Swizzle(_) => Kind::Swizzle,
            Self::Swizzled(_) => Kind::Swizzled,
            Self::Composed(_) => Kind::Composed,
            Self::Coords(_) => Kind::Coords,
            Self::Tiler(_) => Kind::Tiler,
            Self::Bool(_) => Kind::Bool,
            Self::OneToOne(_) => Kind::OneToOne,
        }
    }

    /// A composed layout as the plainest kind of value that holds it.
    pub(super) fn plainest(composed: ComposedLayout) -> Self {
        match composed.to_swizzled() {
            None => composed.into(),
            Some(swizzled) if !composed.stages().is_empty() => swizzled.into(),
            Some(SwizzledLayout { offset: 0, layout, .. }) => layout.into(),
            Some(_) => composed.inner().clone().into(),
        }
    }

    /// The error for this value where something else is `expected`.
    pub(super) fn unexpected(&self, expected: &'static str) -> LayoutError {
        let kind = match self.kind() {
            Kind::Int => "number",
            Kind::Tuple => "tuple",
            Kind::Steps => "coordinate stride",
            Kind::Layout => "layout",
            Kind::Offset => "layout with an offset",
            Kind::Swizzle => "swizzle",
            Kind::Swizzled => "swizzled layout",
            Kind::Composed => "composed layout",
            Kind::Coords => "coordinate layout",
            Kind::Tiler => "tiler",
            Kind::Bool | Kind::OneToOne => "answer",
        };
        LayoutError::WrongOperand { position: 0, expected, found: format!("the {kind} {self}") }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tuple(value) => value.fmt(f),
            Self::Slice(value) => value.fmt(f),
            Self::Steps(value) => Steps(value).fmt(f),
            Self::Layout(value) => value.fmt(f),
            Self::Offset(value) => value.fmt(f),
            Self::Swizzle(value) => value.fmt(f),
            Self::Swizzled(value) => value.fmt(f),
            Self::Composed(value) => value.fmt(f),
            Self::Coords(value) => value.fmt(f),
            Self::Tiler(value) => value.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::OneToOne(value) => value.fmt(f),
        }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Tuple(value.into())
    }
}

/// For each type: its own variant, what an error calls it, and the other values that convert to it.
macro_rules! conversions {
    ($($type:ty, $variant:ident, $expected:literal { $($pattern:pat => $converted:expr,)* })+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl TryFrom<Value> for $type {
            type Error = LayoutError;

            fn try_from(value: Value) -> Result<Self> {
                match value {
                    Value::$variant(value) => Ok(value),
                    $($pattern => $converted,)*
                    other => Err(other.unexpected($expected)),
                }
            }
        }
    )+};
}

conversions! {
    IntTuple, Tuple, "a number or a tuple of numbers" {}
    Slice, Slice, "a coordinate, with `_` for each mode to keep" {
        Value::Tuple(coord) => Ok(coord.map(|&index| Some(index))),
    }
    Layout, Layout, "a layout" {
        Value::Tuple(shape) => Layout::from_shape(shape),
        Value::Offset(OffsetLayout { offset: 0, layout }) => Ok(layout),
    }
    OffsetLayout, Offset, "a layout" {
        value @ (Value::Tuple(_) | Value::Layout(_)) => Layout::try_from(value).map(Into::into),
    }
    Swizzle, Swizzle, "a swizzle" {}
    SwizzledLayout, Swizzled, "a layout" {
        value @ (Value::Tuple(_) | Value::Layout(_) | Value::Offset(_)) => OffsetLayout::try_from(value).map(Into::into),
    }
    ComposedLayout, Composed, "a layout" {
        value @ (Value::Tuple(_) | Value::Layout(_) | Value::Offset(_) | Value::Swizzled(_)) => {
            SwizzledLayout::try_from(value).map(Into::into)
        },
    }
    CoordLayout, Coords, "a coordinate layout" {}
    Tiler, Tiler, "a layout or a tiler" {
        Value::Layout(layout) | Value::Offset(OffsetLayout { offset: 0, layout }) => Ok(layout.into()),
        Value::Tuple(shape) => Tiler::from_shape(shape),
        Value::Slice(slice) => tiler_of(&slice),
    }
    bool, Bool, "true or false" {}
    OneToOne, OneToOne, "the answer of `one_to_one`" {}
}

/// [`Tiler::from_shape`], where `_` leaves a mode alone.
fn tiler_of(slice: &Slice) -> Result<Tiler> {
    match slice {
        Nested::One(None) => Ok(Tiler::Keep),
        Nested::One(Some(extent)) => Tiler::from_shape(*extent),
        Nested::Tuple(modes) => modes.iter().map(tiler_of).collect::<Result<_>>().map(Tiler::ByMode),
    }
}

impl TryFrom<Value> for i64 {
    type Error = LayoutError;

    /// Brackets around a number are grouping here, as in `(2 + 3) * 4`.
    fn try_from(value: Value) -> Result<Self> {
        match &value {
            Value::Tuple(tuple) if let [&number] = tuple.values()[..] => Ok(number),
            _ => Err(value.unexpected("a number")),
        }
    }
}
