//! Layouts with any chain of swizzles, offsets and layouts after them.

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::fmt;

use crate::limits::{MAX_ENUMERATION, MAX_STAGES};
use crate::slice::add_offsets;
use crate::{IntTuple, Layout, LayoutError, OffsetLayout, Result, Swizzle, SwizzledLayout};

/// One function from offsets to offsets in a [`ComposedLayout`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "a `const` cannot hold a box")]
pub enum Stage {
    /// Swizzles the offset.
    Swizzle(Swizzle),
    /// Adds a constant.
    Offset(i64),
    /// Reads the offset as an index.
    Layout(Layout),
}

/// `stage o .. o offset o layout`: what two swizzles or the inverse of a swizzled layout give, where no
/// [`SwizzledLayout`] is the same function. The other layouts of offsets convert to it.
///
/// Law: composing, dividing or slicing it does so to its innermost layout, under the same stages.
///
/// ```
/// # use cosize_layout::ComposedLayout;
/// let twice: ComposedLayout = "Sw<1,0,1> o Sw<2,1,2> o (4,8):(8,1)".parse()?;
/// let row = twice.map(|layout| layout.slice((3, ..)))?;
/// assert_eq!(row.to_string(), "Sw<1,0,1> o Sw<2,1,2> o 24 o (8):(1)");
/// assert_eq!(row.at(5)?, twice.at_coord((3, 5))?);
/// # Ok::<(), cosize_layout::LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ComposedLayout {
    stages: Cow<'static, [Stage]>,
    inner: OffsetLayout,
}

impl ComposedLayout {
    /// What the macros expand a static composed layout to.
    #[doc(hidden)]
    pub const fn from_static(stages: &'static [Stage], inner: OffsetLayout) -> Self {
        Self { stages: Cow::Borrowed(stages), inner }
    }

    /// The stages as they print: the first is applied last.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// What is applied first. It has the shape of the whole.
    pub fn inner(&self) -> &OffsetLayout {
        &self.inner
    }

    /// The same function as a swizzled layout, if its stages are at most one swizzle.
    pub fn to_swizzled(&self) -> Option<SwizzledLayout> {
        match self.stages() {
            [] => Some(self.inner.clone().into()),
            [Stage::Swizzle(swizzle)] => Some(SwizzledLayout::new(*swizzle, self.inner.clone())),
            _ => None,
        }
    }

    /// The offset of an index.
    pub fn at(&self, index: i64) -> Result<i64> {
        self.apply_stages(self.inner.at(index)?)
    }

    /// The offset of a coordinate.
    pub fn at_coord(&self, coord: impl Into<IntTuple>) -> Result<i64> {
        self.apply_stages(add_offsets(self.inner.offset, self.inner.layout.at_coord(coord)?)?)
    }

    /// What the stages make of an offset of [`ComposedLayout::inner`].
    pub fn apply_stages(&self, offset: i64) -> Result<i64> {
        self.stages.iter().rev().try_fold(offset, |offset, stage| match stage {
            Stage::Swizzle(swizzle) => Ok(swizzle.apply(offset)),
            Stage::Offset(constant) => add_offsets(*constant, offset),
            Stage::Layout(layout) => layout.at(offset),
        })
    }

    /// The length of the range of offsets, which are enumerated.
    pub fn cosize(&self) -> Result<i64> {
        match self.to_swizzled() {
            Some(swizzled) => swizzled.cosize(),
            None => enumerated_cosize(self, self.inner.layout.size(), |index| self.at(index)),
        }
    }

    /// Applies an operation to the innermost layout, under the same stages.
    pub fn map<L: Into<OffsetLayout>>(&self, operation: impl FnOnce(&Layout) -> Result<L>) -> Result<Self> {
        Self::from(self.inner.map(operation)?).then_all(self.stages.iter().rev().cloned())
    }

    /// `self` after `inner`.
    ///
    /// Law: `C(i) = self(inner(i))` for `i < size(inner)`.
    ///
    /// ```
    /// # use cosize_layout::ComposedLayout;
    /// let (a, b): (ComposedLayout, ComposedLayout) = ("Sw<1,0,1> o 99:3".parse()?, "Sw<2,0,2> o 16:1".parse()?);
    /// let both = a.compose(&b)?;
    /// assert!((0..16).all(|i| both.at(i) == b.at(i).and_then(|index| a.at(index))));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn compose(&self, inner: &Self) -> Result<Self> {
        let first = [Stage::Layout(self.inner.layout.clone()), Stage::Offset(self.inner.offset)];
        inner.clone().then_all(first.into_iter().chain(self.stages.iter().rev().cloned()))
    }

    /// One more stage, applied last. Stages merge where that is exact.
    ///
    /// Law: `C(i) = stage(self(i))` for `i < size(self)`.
    ///
    /// ```
    /// # use cosize_layout::{ComposedLayout, Layout, Stage};
    /// let swizzled: ComposedLayout = "Sw<2,0,2> o 16:1".parse()?;
    /// let transposed = swizzled.then(Stage::Layout(Layout::row_major(&[4, 4])?))?;
    /// assert_eq!(transposed.to_string(), "Sw<2,0,-2> o 0 o (4,4):(4,1)");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn then(mut self, stage: Stage) -> Result<Self> {
        let merged = match (&stage, self.stages()) {
            (Stage::Offset(0), _) => return Ok(self),
            (Stage::Swizzle(swizzle), _) if swizzle.bits() == 0 => return Ok(self),
            (Stage::Offset(offset), []) => {
                self.inner.offset = add_offsets(*offset, self.inner.offset)?;
                return Ok(self);
            }
            (Stage::Layout(outer), []) if self.inner.offset == 0 => {
                return outer.compose(&self.inner.layout).map(Self::from);
            }
            (Stage::Layout(outer), [Stage::Swizzle(swizzle)])
                if self.stays_below(outer.size())
                    && let Some(moved) = swizzle.moved_past(outer)
                    && let Ok(layout) = outer.compose(&self.inner.layout) =>
            {
                return Ok(SwizzledLayout::new(moved, layout).into());
            }
            (Stage::Offset(outer), [Stage::Offset(inner), ..]) => {
                Some(Stage::Offset(add_offsets(*outer, *inner)?))
            }
            (Stage::Swizzle(outer), [Stage::Swizzle(inner), ..]) => outer.compose(*inner).map(Stage::Swizzle),
            _ => None,
        };
        if let Some(merged) = merged {
            self.stages.to_mut().remove(0);
            return self.then(merged);
        }
        if self.stages.len() == MAX_STAGES {
            return Err(LayoutError::limit("the number of stages of a composed layout", MAX_STAGES as i64));
        }
        self.stages.to_mut().insert(0, stage);
        Ok(self)
    }

    pub(crate) fn then_all(self, stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        stages.into_iter().try_fold(self, Self::then)
    }

    /// Whether the innermost layout starts at offset 0, and goes up to less than the bound.
    fn stays_below(&self, bound: i64) -> bool {
        let OffsetLayout { offset, layout } = &self.inner;
        *offset == 0
            && layout.cosize() <= bound
            && !layout.leaves().iter().any(|leaf| leaf.moves() && leaf.stride < 0)
    }
}

/// The length of the range of `at` on `0..size`.
pub(crate) fn enumerated_cosize(
    whole: &dyn fmt::Display,
    size: i64,
    at: impl Fn(i64) -> Result<i64>,
) -> Result<i64> {
    if size > MAX_ENUMERATION {
        return Err(LayoutError::limit("the size of a swizzled layout to enumerate", MAX_ENUMERATION));
    }
    let (mut lowest, mut highest) = (i64::MAX, i64::MIN);
    for index in 0..size {
        let offset = at(index)?;
        (lowest, highest) = (lowest.min(offset), highest.max(offset));
    }
    let cosize = (i128::from(highest) - i128::from(lowest) + 1).max(0);
    cosize.try_into().map_err(|_| LayoutError::overflow(format_args!("the cosize of {whole}")))
}

impl<L: Into<SwizzledLayout>> From<L> for ComposedLayout {
    fn from(layout: L) -> Self {
        let SwizzledLayout { swizzle, offset, layout } = layout.into();
        let stages = Vec::from_iter((swizzle.bits() > 0).then_some(Stage::Swizzle(swizzle)));
        Self { stages: stages.into(), inner: OffsetLayout { offset, layout } }
    }
}

impl fmt::Display for ComposedLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for stage in self.stages() {
            match stage {
                Stage::Swizzle(swizzle) => write!(f, "{swizzle} o ")?,
                Stage::Offset(offset) => write!(f, "{offset} o ")?,
                Stage::Layout(layout) => write!(f, "{layout} o ")?,
            }
        }
        self.inner.fmt(f)
    }
}
