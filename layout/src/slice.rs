//! Slices: parts of a layout that start at an offset.

use alloc::vec::Vec;
use core::fmt;

use crate::{Layout, LayoutError, Nested, Result, Slice};

/// A layout whose offsets all have a constant added. It prints as `offset o layout`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OffsetLayout {
    /// The offset of index 0.
    pub offset: i64,
    /// The offsets from there.
    pub layout: Layout,
}

impl OffsetLayout {
    /// The offset of an index, with the constant added.
    pub fn at(&self, index: i64) -> Result<i64> {
        add_offsets(self.offset, self.layout.at(index)?)
    }

    /// Applies an operation to the layout. The offset of a slice is added to this one.
    pub fn map<L: Into<OffsetLayout>>(&self, operation: impl FnOnce(&Layout) -> Result<L>) -> Result<Self> {
        let OffsetLayout { offset, layout } = operation(&self.layout)?.into();
        Ok(Self { offset: add_offsets(self.offset, offset)?, layout })
    }
}

pub(crate) fn add_offsets(first: i64, second: i64) -> Result<i64> {
    first
        .checked_add(second)
        .ok_or_else(|| LayoutError::overflow(format_args!("the offset {first} + {second}")))
}

impl From<&Layout> for OffsetLayout {
    fn from(layout: &Layout) -> Self {
        layout.clone().into()
    }
}

impl From<Layout> for OffsetLayout {
    fn from(layout: Layout) -> Self {
        Self { offset: 0, layout }
    }
}

impl fmt::Display for OffsetLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} o {}", self.offset, self.layout)
    }
}

impl Layout {
    /// Fixes some modes at a coordinate inside them, and keeps the others as a tuple.
    ///
    /// Law: the slice at a coordinate of the kept modes is the layout at the whole coordinate.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, (2, 5)), (1, (15, 3)))?;
    /// let slice = layout.slice((.., (1, ..)))?;
    /// assert_eq!(slice.to_string(), "15 o (3,5):(1,3)");
    /// assert_eq!(slice.offset + slice.layout.at_coord((2, 4))?, layout.at_coord((2, (1, 4)))?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn slice(&self, slice: impl Into<Slice>) -> Result<OffsetLayout> {
        let slice = slice.into();
        if slice == Nested::One(None) {
            return Ok(self.clone().into());
        }
        let (mut offset, mut kept) = (0, Vec::new());
        self.visit(&slice, "slice", &mut |mode, part| {
            match *part {
                Some(index) => offset += mode.check_index(index).and_then(|()| mode.at(index))?,
                None => kept.push(mode.clone()),
            }
            Ok(())
        })?;
        Ok(OffsetLayout { offset, layout: Layout::from_modes(kept)? })
    }
}
