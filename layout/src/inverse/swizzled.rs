//! The inverses of swizzled layouts: undo the swizzles, then the offset, then the layout.

use alloc::string::ToString;
use alloc::vec::Vec;

use crate::{ComposedLayout, Layout, LayoutError, OffsetLayout, Result, Stage, Swizzle, SwizzledLayout};

impl SwizzledLayout {
    /// [`ComposedLayout::right_inverse`].
    pub fn right_inverse(&self) -> Result<ComposedLayout> {
        ComposedLayout::from(self).right_inverse()
    }

    /// [`ComposedLayout::left_inverse`].
    pub fn left_inverse(&self) -> Result<ComposedLayout> {
        ComposedLayout::from(self).left_inverse()
    }
}

impl ComposedLayout {
    /// The indices of the offsets 0, 1, 2 and so on, as far as [`Layout::right_inverse`] knows them. Every stage must
    /// be a swizzle, and the offset at most 0.
    ///
    /// Law: `A(R(i)) = i` for `i < size(R)`.
    ///
    /// ```
    /// # use cosize_layout::SwizzledLayout;
    /// let a: SwizzledLayout = "Sw<3,3,3> o (8,64):(64,1)".parse()?;
    /// let inverse = a.right_inverse()?;
    /// assert_eq!(inverse.to_string(), "Sw<3,0,-6> o 0 o (64,8):(8,1)");
    /// assert!((0..512).all(|i| inverse.at(i).and_then(|index| a.at(index)) == Ok(i)));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn right_inverse(&self) -> Result<Self> {
        let (swizzles, OffsetLayout { offset, layout }) = (self.swizzles()?, self.inner());
        if *offset > 0 {
            let expected = "at most 0 for a right inverse, which starts at offset 0; `left_inverse` takes it";
            return Err(LayoutError::invalid("the offset under a swizzle", *offset, expected));
        }
        let inverse = layout.right_inverse();
        self.undone_by(lowest_from(&swizzles, (offset + inverse.size()).max(0)), inverse)
    }

    /// An index for each offset, wherever [`Layout::left_inverse`] finds one. Every stage must be a swizzle, and the
    /// offset at least 0.
    ///
    /// Law: `A(L(A(i))) = A(i)` and `L(A(i)) < size(A)`.
    ///
    /// ```
    /// # use cosize_layout::SwizzledLayout;
    /// let a: SwizzledLayout = "Sw<2,0,2> o 8 o (3,4):(4,1)".parse()?;
    /// let inverse = a.left_inverse()?;
    /// assert_eq!(inverse.to_string(), "(4,3):(3,1) o -8 o Sw<2,0,2> o 0 o 20:1");
    /// assert!((0..12).all(|i| a.at(i).and_then(|offset| inverse.at(offset)) == Ok(i)));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn left_inverse(&self) -> Result<Self> {
        let (swizzles, OffsetLayout { offset, layout }) = (self.swizzles()?, self.inner());
        if *offset < 0 {
            let expected = "at least 0 for a left inverse, since no index is negative";
            return Err(LayoutError::invalid("the offset under a swizzle", *offset, expected));
        }
        let inverse = layout.left_inverse()?;
        let block = swizzles.iter().map(|swizzle| swizzle.block()).max().unwrap_or(1);
        let end = i128::from(*offset) + i128::from(inverse.size().max(layout.cosize()));
        let size = ((end + block - 1) / block * block).try_into();
        let size =
            size.map_err(|_| LayoutError::overflow(format_args!("the size of the inverse of {self}")))?;
        self.undone_by(size, inverse)
    }

    fn swizzles(&self) -> Result<Vec<Swizzle>> {
        let swizzle = |stage: &Stage| match stage {
            Stage::Swizzle(swizzle) => Ok(*swizzle),
            _ => Err(LayoutError::WrongOperand {
                position: 0,
                expected: "a layout with only swizzles after it",
                found: self.to_string(),
            }),
        };
        self.stages().iter().map(swizzle).collect()
    }

    /// The inverse on `0..size`, given that of the innermost layout. Each swizzle is its own inverse.
    fn undone_by(&self, size: i64, inverse: Layout) -> Result<Self> {
        let offset = self.inner().offset;
        let back = offset.checked_neg().ok_or_else(|| LayoutError::overflow(format_args!("-({offset})")))?;
        let domain = if size == inverse.size() { inverse.shape() } else { size.into() };
        let stages = self.stages().iter().cloned().chain([Stage::Offset(back), Stage::Layout(inverse)]);
        Self::from(Layout::from_shape(domain)?).then_all(stages)
    }
}

/// The lowest number that the swizzles make of any offset from `start` up.
///
/// Those offsets form aligned blocks of growing size. Swizzles are linear over XOR, so the lowest in a block comes from
/// clearing the leading bit of each vector in a basis of the block's low bits.
fn lowest_from(swizzles: &[Swizzle], start: i64) -> i64 {
    let apply = |offset| swizzles.iter().rev().fold(offset, |offset, swizzle| swizzle.apply(offset));
    let reduce =
        |value: i64, basis: &[i64]| basis.iter().fold(value, |value, vector| value.min(value ^ vector));
    let (mut basis, mut lowest, mut block) = (Vec::new(), apply(start), Some(start));
    while let Some(first) = block.filter(|_| lowest > 0) {
        while basis.len() < first.trailing_zeros() as usize {
            basis.push(reduce(apply(1 << basis.len()), &basis));
        }
        lowest = lowest.min(reduce(apply(first), &basis));
        block = first.checked_add(1 << basis.len());
    }
    lowest
}
