//! From indices and coordinates to offsets, and between indices and coordinates.

use alloc::boxed::Box;
use alloc::string::ToString;

use crate::{IntTuple, Layout, LayoutError, Leaf, Nested, Result};

/// The offset of an index that is not negative, with the last leaf unbounded. No inner extent may be 0.
///
/// The digits sum to at most the index, so the result is below 2^126.
pub(crate) fn offset_of(leaves: &[Leaf], mut index: i64) -> i128 {
    let Some((last, inner)) = leaves.split_last() else { return 0 };
    let mut offset = 0;
    for leaf in inner {
        offset += i128::from(index % leaf.extent) * i128::from(leaf.stride);
        index /= leaf.extent;
    }
    offset + i128::from(index) * i128::from(last.stride)
}

impl Layout {
    /// The offset of an index. Past the size the last leaf is unbounded, even when its extent is 1.
    ///
    /// Law: the sum of each leaf's coordinate times its stride, where the first leaf varies fastest.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((4, 8), (8, 1))?;
    /// assert_eq!(layout.at(14)?, 2 * 8 + 3 * 1);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn at(&self, index: i64) -> Result<i64> {
        if index < 0 || self.size() == 0 {
            return Err(self.out_of_range(index));
        }
        i64::try_from(offset_of(self.leaves(), index))
            .map_err(|_| LayoutError::overflow(format_args!("the offset of index {index} in {self}")))
    }

    /// The offset of a coordinate. One index may stand for any nested mode, and is unbounded as in [`Layout::at`].
    ///
    /// Law: every way to write a coordinate gives the same offset.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, (2, 3)), (3, (12, 1)))?;
    /// assert_eq!(layout.at_coord((1, (1, 2)))?, 17);
    /// assert_eq!(layout.at_coord((1, 5))?, 17);
    /// assert_eq!(layout.at_coord(16)?, 17);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn at_coord(&self, coord: impl Into<IntTuple>) -> Result<i64> {
        let coord = coord.into();
        let mut offset = 0_i128;
        self.visit(&coord, "coordinate", &mut |mode, &index| {
            mode.at(index).map(|at| offset += i128::from(at))
        })?;
        i64::try_from(offset)
            .map_err(|_| LayoutError::overflow(format_args!("the offset of {coord} in {self}")))
    }

    /// The offsets of the indices `0..size`, in order.
    pub fn offsets(&self) -> impl Iterator<Item = i64> {
        // Each is smaller in magnitude than the cosize.
        (0..self.size()).map(|index| offset_of(self.leaves(), index) as i64)
    }

    /// The coordinate of an index below the size, nested like the shape.
    ///
    /// Law: `index_of(coord_of(i)) = i` and `at_coord(coord_of(i)) = at(i)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, (2, 3)), (3, (12, 1)))?;
    /// let coord = layout.coord_of(16)?;
    /// assert_eq!(coord.to_string(), "(1,(1,2))");
    /// assert_eq!(layout.index_of(&coord)?, 16);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn coord_of(&self, index: i64) -> Result<IntTuple> {
        self.check_index(index)?;
        let mut rest = index;
        Ok(self.shape().map(|extent| {
            let digit = rest % extent;
            rest /= extent;
            digit
        }))
    }

    /// The index of a coordinate inside the shape. It undoes [`Layout::coord_of`].
    pub fn index_of(&self, coord: impl Into<IntTuple>) -> Result<i64> {
        let (mut index, mut scale) = (0, 1);
        self.visit(&coord.into(), "coordinate", &mut |mode, &digit| {
            mode.check_index(digit)?;
            index += digit * scale;
            scale *= mode.size();
            Ok(())
        })?;
        Ok(index)
    }

    /// Calls `each` with every value of `tuple` and the mode that it stands for.
    pub(crate) fn visit<T: Clone>(
        &self,
        tuple: &Nested<T>,
        role: &'static str,
        each: &mut impl FnMut(&Layout, &T) -> Result<()>,
    ) -> Result<()>
    where
        Nested<T>: ToString,
    {
        match tuple {
            Nested::One(value) => each(self, value),
            Nested::Tuple(parts) if parts.len() == self.rank() => {
                self.modes().zip(parts.iter()).try_for_each(|(mode, part)| mode.visit(part, role, each))
            }
            Nested::Tuple(_) => Err(LayoutError::incompatible(role, tuple, self.shape())),
        }
    }

    pub(crate) fn check_index(&self, index: i64) -> Result<()> {
        if (0..self.size()).contains(&index) { Ok(()) } else { Err(self.out_of_range(index)) }
    }

    pub(crate) fn out_of_range(&self, index: i64) -> LayoutError {
        LayoutError::IndexOutOfRange { layout: Box::new(self.clone()), index }
    }
}
