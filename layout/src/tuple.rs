//! Nested tuples: shapes, strides, coordinates, profiles and slices.

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::fmt;

/// A value, or a tuple of such trees. Tuples are borrowed only so that a `const` can hold one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Nested<T: Clone + 'static> {
    /// A bare value, such as `4`.
    One(T),
    /// A tuple, such as `(4,(2,3))`. `(4)` is a tuple of one mode and differs from `4`.
    Tuple(Cow<'static, [Nested<T>]>),
}

/// A shape, a stride, a coordinate or a profile. Integers, arrays and Rust tuples convert to it.
///
/// ```
/// # use cosize_layout::IntTuple;
/// assert_eq!(IntTuple::from((4, [2, 3])).to_string(), "(4,(2,3))");
/// ```
pub type IntTuple = Nested<i64>;

/// A coordinate in which `None` keeps a whole mode, as CuTe's `_` does. `..` converts to it.
///
/// ```
/// # use cosize_layout::Slice;
/// assert_eq!(Slice::from((.., (1, ..))).to_string(), "(_,(1,_))");
/// ```
pub type Slice = Nested<Option<i64>>;

impl<T: Clone> Nested<T> {
    /// The values, from left to right.
    pub fn values(&self) -> Vec<&T> {
        match self {
            Self::One(value) => alloc::vec![value],
            Self::Tuple(modes) => modes.iter().flat_map(Self::values).collect(),
        }
    }

    /// The top-level modes. A bare value is its own only mode.
    pub fn modes(&self) -> &[Self] {
        match self {
            Self::One(_) => core::slice::from_ref(self),
            Self::Tuple(modes) => modes,
        }
    }

    /// The same nesting around other values, made from left to right.
    pub fn map<U: Clone>(&self, mut convert: impl FnMut(&T) -> U) -> Nested<U> {
        self.map_with(&mut convert)
    }

    fn map_with<U: Clone>(&self, convert: &mut impl FnMut(&T) -> U) -> Nested<U> {
        match self {
            Self::One(value) => Nested::One(convert(value)),
            Self::Tuple(modes) => Nested::Tuple(modes.iter().map(|mode| mode.map_with(convert)).collect()),
        }
    }

    /// The same nesting around these numbers, of which there is one for each value.
    pub(crate) fn filled(&self, numbers: impl IntoIterator<Item = i64>) -> IntTuple {
        let mut numbers = numbers.into_iter();
        self.map(|_| numbers.next().expect("there is a number for each value"))
    }

    /// Whether both have the same nesting.
    pub fn is_congruent<U: Clone>(&self, other: &Nested<U>) -> bool {
        match (self, other) {
            (Self::One(_), Nested::One(_)) => true,
            (Self::Tuple(ours), Nested::Tuple(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs.iter()).all(|(a, b)| a.is_congruent(b))
            }
            _ => false,
        }
    }
}

/// Writes `items` between two brackets, with commas.
pub(crate) fn write_list<T: fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
) -> fmt::Result {
    f.write_str(open)?;
    for (position, item) in items.into_iter().enumerate() {
        write!(f, "{}{item}", if position == 0 { "" } else { "," })?;
    }
    f.write_str(close)
}

impl fmt::Display for IntTuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(value) => write!(f, "{value}"),
            Self::Tuple(modes) => write_list(f, ["(", ")"], modes.iter()),
        }
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(Some(value)) => write!(f, "{value}"),
            Self::One(None) => f.write_str("_"),
            Self::Tuple(modes) => write_list(f, ["(", ")"], modes.iter()),
        }
    }
}

impl From<i64> for IntTuple {
    fn from(value: i64) -> Self {
        Self::One(value)
    }
}

impl From<i64> for Slice {
    fn from(value: i64) -> Self {
        Self::One(Some(value))
    }
}

impl From<core::ops::RangeFull> for Slice {
    fn from(_: core::ops::RangeFull) -> Self {
        Self::One(None)
    }
}

impl<T: Clone> From<&Nested<T>> for Nested<T> {
    fn from(tuple: &Self) -> Self {
        tuple.clone()
    }
}

impl<T: Clone, M: Into<Nested<T>>> FromIterator<M> for Nested<T> {
    fn from_iter<I: IntoIterator<Item = M>>(modes: I) -> Self {
        Self::Tuple(modes.into_iter().map(Into::into).collect())
    }
}

impl<T: Clone, M: Into<Nested<T>>, const N: usize> From<[M; N]> for Nested<T> {
    fn from(modes: [M; N]) -> Self {
        modes.into_iter().collect()
    }
}

impl<T: Clone, M: Into<Nested<T>> + Clone> From<&[M]> for Nested<T> {
    fn from(modes: &[M]) -> Self {
        modes.iter().cloned().collect()
    }
}

macro_rules! from_rust_tuples {
    ($(($($mode:ident $position:tt),+))+) => {$(
        impl<T: Clone, $($mode: Into<Nested<T>>),+> From<($($mode,)+)> for Nested<T> {
            fn from(modes: ($($mode,)+)) -> Self {
                Self::Tuple(alloc::vec![$(modes.$position.into()),+].into())
            }
        }
    )+};
}

from_rust_tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
