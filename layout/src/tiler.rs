//! Tilers, and how an operation is spread over the modes that a tiler names.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

use crate::limits::MAX_ENUMERATION;
use crate::nearby::{nearby, write_suggestion};
use crate::tuple::write_list;
use crate::{IntTuple, Layout, LayoutError, Nested, Result};

/// The right operand of a divide, a product or a by-mode composition. A layout converts to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tiler {
    /// One layout, applied to the left operand as a whole.
    Layout(Layout),
    /// `<a,b>`: a tiler for each of the first modes. Later modes stay as they are.
    ByMode(Cow<'static, [Tiler]>),
    /// `_`: the mode stays as it is.
    Keep,
}

impl Tiler {
    /// A tiler for each mode.
    pub fn by_mode(tilers: impl IntoIterator<Item = impl Into<Tiler>>) -> Self {
        Self::ByMode(tilers.into_iter().map(Into::into).collect())
    }

    /// The tiler that takes a compact block of this shape: `(3,5)` gives `<3:1,5:1>`.
    pub fn from_shape(shape: impl Into<IntTuple>) -> Result<Self> {
        match shape.into() {
            Nested::One(extent) => Layout::new(extent, 1).map(Self::Layout),
            Nested::Tuple(modes) => {
                modes.iter().map(Self::from_shape).collect::<Result<_>>().map(Self::ByMode)
            }
        }
    }

    /// The shape that [`Tiler::from_shape`] makes this tiler of, if there is one.
    pub(crate) fn to_shape(&self) -> Option<IntTuple> {
        match self {
            Self::Layout(layout) => (layout.stride() == 1.into()).then(|| layout.shape()),
            Self::ByMode(tilers) => tilers.iter().map(Self::to_shape).collect(),
            Self::Keep => None,
        }
    }
}

/// What an operation takes as its tiler: a [`Tiler`], a layout, or a shape, which goes by mode.
///
/// ```
/// # use cosize_layout::Layout;
/// let matrix = Layout::row_major(&[8, 8])?;
/// assert_eq!(matrix.compose_by_mode((2, 4))?.to_string(), "(2,4):(8,1)");
/// assert_eq!(matrix.compose_by_mode(Layout::from_shape((2, 4))?)?.to_string(), "(2,4):(8,16)");
/// # Ok::<(), cosize_layout::LayoutError>(())
/// ```
pub trait IntoTiler {
    /// The tiler, unless a shape has a negative extent.
    fn into_tiler(self) -> Result<Tiler>;
}

impl<T: Into<Tiler>> IntoTiler for T {
    fn into_tiler(self) -> Result<Tiler> {
        Ok(self.into())
    }
}

macro_rules! shapes_into_tilers {
    ($([$($generics:tt)*] $shape:ty),+ $(,)?) => {$(
        impl<$($generics)*> IntoTiler for $shape where Self: Into<IntTuple> {
            fn into_tiler(self) -> Result<Tiler> {
                Tiler::from_shape(self)
            }
        }
    )+};
}

shapes_into_tilers! {
    [] i64,
    [] IntTuple,
    [] &IntTuple,
    [A] &[A],
    [A, const N: usize] [A; N],
    [A] (A,),
    [A, B] (A, B),
    [A, B, C] (A, B, C),
    [A, B, C, D] (A, B, C, D),
    [A, B, C, D, E] (A, B, C, D, E),
    [A, B, C, D, E, F] (A, B, C, D, E, F),
}

impl From<Layout> for Tiler {
    fn from(layout: Layout) -> Self {
        Self::Layout(layout)
    }
}

impl From<&Layout> for Tiler {
    fn from(layout: &Layout) -> Self {
        Self::Layout(layout.clone())
    }
}

impl From<&Tiler> for Tiler {
    fn from(tiler: &Tiler) -> Self {
        tiler.clone()
    }
}

impl fmt::Display for Tiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Layout(layout) => layout.fmt(f),
            Self::ByMode(tilers) => write_list(f, ["<", ">"], tilers.iter()),
            Self::Keep => f.write_str("_"),
        }
    }
}

/// An operation that takes a tiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Compose,
    Divide,
    Product,
}

impl Operation {
    fn on_layouts(self, layout: &Layout, tile: &Layout, budget: i64) -> Result<Layout> {
        match self {
            Self::Compose => layout.compose_within(tile, budget),
            Self::Divide => layout.compose_within(&crate::divide::tile_and_rest(layout, tile)?, budget),
            Self::Product => Layout::from_modes([
                layout.clone(),
                crate::product::places(layout, tile)?.compose_within(tile, budget)?,
            ]),
        }
    }

    pub(crate) fn failed(self, layout: &Layout, tile: &Layout, cause: LayoutError) -> LayoutError {
        let (layout, tile) = (layout.clone(), tile.clone());
        LayoutError::Tiling(Box::new(TilingError { operation: self, mode: Vec::new(), layout, tile, cause }))
    }

    /// Applies the operation to each mode that the tiler names, and keeps the modes in their places.
    pub(crate) fn logical(self, layout: &Layout, tiler: &Tiler) -> Result<Layout> {
        match tiler {
            Tiler::Keep => Ok(layout.clone()),
            Tiler::Layout(tile) => self
                .on_layouts(layout, tile, MAX_ENUMERATION)
                .map_err(|cause| self.failed(layout, tile, cause)),
            Tiler::ByMode(tilers) if tilers.len() > layout.rank() => {
                Err(LayoutError::incompatible("tiler", tiler, layout.shape()))
            }
            Tiler::ByMode(tilers) => {
                Layout::try_from_modes(layout.modes().enumerate().map(|(position, mode)| {
                    self.logical(&mode, tilers.get(position).unwrap_or(&Tiler::Keep))
                        .map_err(|error| error.in_mode(position))
                }))
            }
        }
    }

    /// The first and the second halves of a divide or a product, each gathered from all modes.
    pub(crate) fn halves(self, layout: &Layout, tiler: &Tiler) -> Result<[Layout; 2]> {
        unzip(&self.logical(layout, tiler)?, tiler)
    }
}

fn unzip(logical: &Layout, tiler: &Tiler) -> Result<[Layout; 2]> {
    match tiler {
        Tiler::Keep => Ok([Layout::from_leaves([])?, logical.clone()]),
        Tiler::Layout(_) => Ok([logical.mode(0)?, logical.mode(1)?]),
        Tiler::ByMode(tilers) => {
            let mut modes = logical.modes();
            let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
            for (tiler, mode) in tilers.iter().zip(&mut modes) {
                let [first, second] = unzip(&mode, tiler)?;
                firsts.push(first);
                seconds.push(second);
            }
            Ok([Layout::from_modes(firsts)?, Layout::from_modes(seconds.into_iter().chain(modes))?])
        }
    }
}

/// `(first, second modes..)`.
pub(crate) fn tiled([first, second]: [Layout; 2]) -> Result<Layout> {
    Layout::from_modes([first].into_iter().chain(second.modes()))
}

/// `(first modes.., second modes..)`.
pub(crate) fn flat([first, second]: [Layout; 2]) -> Result<Layout> {
    first.concat(&second)
}

impl Layout {
    /// Composes each mode with its part of a tiler. Modes that the tiler does not name stay as they are.
    ///
    /// Law: mode `k` of the result is `compose(mode k, tiler k)`.
    ///
    /// ```
    /// # use cosize_layout::{Layout, Tiler};
    /// let a = Layout::new((12, (4, 8)), (59, (13, 1)))?;
    /// let (rows, columns) = (Layout::new(3, 4)?, Layout::new(8, 2)?);
    /// let block = a.compose_by_mode(Tiler::by_mode([&rows, &columns]))?;
    /// assert_eq!(block.to_string(), "(3,(2,4)):(236,(26,1))");
    /// assert_eq!(block.mode(1)?, a.mode(1)?.compose(&columns)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn compose_by_mode(&self, tiler: impl IntoTiler) -> Result<Layout> {
        match tiler.into_tiler()? {
            Tiler::Layout(inner) => self.compose(&inner),
            tiler => Operation::Compose.logical(self, &tiler),
        }
    }
}

/// Where a divide, a product or a by-mode composition failed, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TilingError {
    pub(crate) operation: Operation,
    /// The path to the mode at fault. It is empty when the tiler is one layout.
    pub mode: Vec<usize>,
    /// That mode of the left operand.
    pub layout: Layout,
    /// That mode of the tiler.
    pub tile: Layout,
    /// The error of the step that failed.
    pub cause: LayoutError,
}

impl TilingError {
    /// A tile that works and differs from this one in a single number.
    pub fn nearby(&self) -> Option<Layout> {
        nearby(&self.layout, &self.tile, |tile, budget| {
            self.operation.on_layouts(&self.layout, tile, budget).is_ok()
        })
    }
}

impl fmt::Display for TilingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.mode.is_empty() {
            write_list(f, ["in mode <", ">, "], &self.mode)?;
        }
        match self.operation {
            Operation::Compose => {}
            Operation::Divide => write!(f, "cannot divide {} by {}: ", self.layout, self.tile)?,
            Operation::Product => write!(f, "cannot repeat {} by {}: ", self.layout, self.tile)?,
        }
        match &self.cause {
            LayoutError::Composition(refusal) => refusal.write_reason(f)?,
            cause => cause.fmt(f)?,
        }
        write_suggestion(f, self.nearby(), &self.tile)
    }
}

impl core::error::Error for TilingError {}
