//! Coordinate layouts, which map an index to a position on each axis. Edge masks come from them.

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::fmt;

use crate::layout::flat_part;
use crate::limits::MAX_AXES;
use crate::steps::{self, Steps};
use crate::{IntTuple, Layout, LayoutError, Leaf, Nested, OffsetLayout, Result};

/// A layout whose values are coordinates: one layout for each axis, all of one shape. In its printed form the
/// stride `3@1` is three steps along axis 1. Axes may nest, and `3@1@0` is then three steps along axis 1 of axis 0.
///
/// Law: tile the identity as the data is tiled, and it gives each element's coordinate in the data, also where
/// a tile overhangs.
///
/// ```
/// # use cosize_layout::{CoordLayout, Tiler};
/// let tiler = Tiler::from_shape((4, 3))?;
/// let corner = CoordLayout::identity((5, 7))?.map(|axis| axis.local_tile(&tiler, (1, 2)))?;
/// assert_eq!(corner.to_string(), "ArithTuple(4,6) o (4,3):(1@0,1@1)");
/// assert_eq!(corner.at((1, 0))?, [5, 6]);
/// assert!(corner.is_inside((0, 0), &[5, 7])? && !corner.is_inside((1, 0), &[5, 7])?);
/// # Ok::<(), cosize_layout::LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CoordLayout {
    axes: Cow<'static, [OffsetLayout]>,
    /// A 0 for each axis.
    nesting: IntTuple,
}

impl CoordLayout {
    /// Maps each coordinate of `shape` to itself, with one axis for each top-level mode.
    pub fn identity(shape: impl Into<IntTuple>) -> Result<Self> {
        let whole = Layout::from_shape(shape)?;
        let mut start = 0;
        Self::from_axes(whole.modes().map(|mode| {
            let own = start..start + mode.leaves().len();
            start = own.end;
            whole.without_strides()?.packed(own).map(OffsetLayout::from)
        }))
    }

    /// Maps each coordinate of `shape` to itself, with one axis for each leaf: CuTe's `make_identity_layout`.
    ///
    /// Law: [`CoordLayout::position`] is [`Layout::coord_of`].
    ///
    /// ```
    /// # use cosize_layout::CoordLayout;
    /// let identity = CoordLayout::nested_identity(((2, 3), 4))?;
    /// assert_eq!(identity.to_string(), "((2,3),4):((1@0@0,1@1@0),1@1)");
    /// assert_eq!(identity.position(11)?, ((1, 2), 1).into());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn nested_identity(shape: impl Into<IntTuple>) -> Result<Self> {
        let whole = Layout::from_shape(shape)?.without_strides()?;
        let axes = (0..whole.leaves().len()).map(|leaf| whole.packed([leaf]).map(OffsetLayout::from));
        Self::from_axes(axes)?.nested_like(&whole.shape().modes().iter().collect())
    }

    /// `origin o shape:strides`. The axes are all that the origin or a stride has.
    pub(crate) fn from_steps(
        origin: &IntTuple,
        shape: &IntTuple,
        strides: &Nested<IntTuple>,
    ) -> Result<Self> {
        let mut nesting = origin.map(|_| 0);
        for stride in strides.values() {
            nesting = steps::add(&nesting, &stride.map(|_| 0))?;
        }
        let by_axis = |steps: &IntTuple| -> Result<Vec<i64>> {
            Ok(steps::add(&nesting, steps)?.values().into_iter().copied().collect())
        };
        let leaves = strides.values().into_iter().map(by_axis).collect::<Result<Vec<_>>>()?;
        let axes = by_axis(origin)?.into_iter().enumerate().map(|(axis, offset)| {
            let stride = strides.filled(leaves.iter().map(|steps| steps[axis]));
            Ok(OffsetLayout { offset, layout: Layout::new(shape, stride)? })
        });
        Self::from_axes(axes)?.nested_like(&nesting)
    }

    /// What the macros expand a static coordinate layout to. The axes must have one shape, and `nesting` a 0 for each.
    #[doc(hidden)]
    pub const fn from_static(axes: &'static [OffsetLayout], nesting: IntTuple) -> Self {
        assert!(!axes.is_empty());
        Self { axes: Cow::Borrowed(axes), nesting }
    }

    fn from_axes(axes: impl IntoIterator<Item = Result<OffsetLayout>>) -> Result<Self> {
        let axes = axes.into_iter().take(MAX_AXES + 1).collect::<Result<Vec<_>>>()?;
        if axes.len() > MAX_AXES {
            return Err(LayoutError::TOO_MANY_AXES);
        }
        if axes.is_empty() {
            return Err(LayoutError::invalid("the number of axes", 0, "at least 1"));
        }
        let layouts = with_common_shape(axes.iter().map(|axis| axis.layout.clone()).collect())?;
        Ok(Self {
            nesting: axes.iter().map(|_| 0).collect(),
            axes: axes
                .iter()
                .zip(layouts)
                .map(|(axis, layout)| OffsetLayout { offset: axis.offset, layout })
                .collect(),
        })
    }

    /// The same axes, in the places of the numbers of a tuple.
    fn nested_like(self, tuple: &IntTuple) -> Result<Self> {
        if steps::has_empty_tuple(tuple) {
            return Err(LayoutError::invalid("the number of axes in a tuple", 0, "at least 1"));
        }
        Ok(Self { nesting: tuple.map(|_| 0), ..self })
    }

    /// The position of index 0, nested as the axes are.
    pub fn origin(&self) -> IntTuple {
        self.nesting.filled(self.axes.iter().map(|axis| axis.offset))
    }

    /// [`CoordLayout::at`], nested as the axes are.
    pub fn position(&self, coord: impl Into<IntTuple>) -> Result<IntTuple> {
        Ok(self.nesting.filled(self.at(coord)?))
    }

    /// For each leaf, the steps along each axis.
    pub(crate) fn strides(&self) -> Nested<IntTuple> {
        let mut leaf = 0;
        self.axes[0].layout.shape().map(|_| {
            leaf += 1;
            self.nesting.filled(self.axes.iter().map(|axis| axis.layout.leaves()[leaf - 1].stride))
        })
    }

    /// The position on each axis, as a layout. There is at least one axis, and nested ones come from left to right.
    pub fn axes(&self) -> &[OffsetLayout] {
        &self.axes
    }

    /// The position on each axis of an index or a coordinate.
    pub fn at(&self, coord: impl Into<IntTuple>) -> Result<Vec<i64>> {
        let coord = coord.into();
        self.axes
            .iter()
            .map(|axis| crate::slice::add_offsets(axis.offset, axis.layout.at_coord(&coord)?))
            .collect()
    }

    /// The edge mask: whether the position lies in `0..extent` on every axis.
    pub fn is_inside(&self, coord: impl Into<IntTuple>, extents: &[i64]) -> Result<bool> {
        let position = self.at(coord)?;
        if position.len() != extents.len() {
            return Err(LayoutError::incompatible(
                "position",
                &IntTuple::from(&position[..]),
                extents.into(),
            ));
        }
        Ok(position.iter().zip(extents).all(|(position, &extent)| (0..extent).contains(position)))
    }

    /// Applies an operation to every axis: a composition, a divide, a slice or a regrouping. The operation must
    /// choose indices by the shape alone, which the complement, the inverses and the products do not.
    pub fn map<L: Into<OffsetLayout>>(&self, operation: impl Fn(&Layout) -> Result<L>) -> Result<Self> {
        Self::from_axes(self.axes.iter().map(|axis| axis.map(&operation)))?.nested_like(&self.nesting)
    }
}

/// The same functions, cut so that all have one shape. Axes coalesce differently, and so compose differently.
fn with_common_shape(layouts: Vec<Layout>) -> Result<Vec<Layout>> {
    let shape = layouts[0].shape();
    let Some(other) = layouts.iter().find(|layout| layout.shape() != shape) else { return Ok(layouts) };
    let mismatch = || LayoutError::NoCommonShape { first: shape.clone(), second: other.shape() };
    if layouts.iter().any(|layout| layout.size() != layouts[0].size()) {
        return Err(mismatch());
    }

    // Leading modes of equal size keep their nesting.
    let mut rests: Vec<Vec<Layout>> = layouts.iter().map(|layout| layout.modes().collect()).collect();
    let mut done = alloc::vec![Vec::new(); layouts.len()];
    while let Some(size) = rests[0].first().map(Layout::size)
        && rests.iter().all(|rest| rest.first().is_some_and(|mode| mode.size() == size))
    {
        let modes = with_common_shape(rests.iter_mut().map(|rest| rest.remove(0)).collect())?;
        done.iter_mut().zip(modes).for_each(|(done, mode)| done.push(mode));
    }

    // What remains is cut wherever any axis has a cut.
    let rests = rests.into_iter().map(Layout::from_modes).collect::<Result<Vec<_>>>()?;
    let mut cuts = alloc::vec![1];
    for rest in &rests {
        cuts.extend(rest.leaves().iter().scan(1, |product, leaf| {
            *product *= leaf.extent;
            Some(*product)
        }));
    }
    cuts.sort_unstable();
    cuts.dedup();
    if cuts.windows(2).any(|pair| pair[1].checked_rem(pair[0]) != Some(0)) {
        return Err(mismatch());
    }
    let pieces = cuts.windows(2).map(|pair| flat_part(&[Leaf::new(pair[1] / pair[0], pair[0])]));
    let pieces = Layout::from_modes(pieces)?;
    done.into_iter()
        .zip(rests)
        .map(|(done, rest)| Layout::from_modes(done)?.concat(&rest.compose(&pieces)?))
        .collect()
}

impl fmt::Display for CoordLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unused = |axis: &OffsetLayout| axis.layout.leaves().iter().all(|leaf| leaf.stride == 0);
        // The origin also says how many axes there are.
        if self.axes.iter().any(|axis| axis.offset != 0 || unused(axis)) {
            write!(f, "ArithTuple{} o ", self.origin())?;
        }
        write!(f, "{}:{}", self.axes[0].layout.shape(), Steps(&self.strides()))
    }
}
