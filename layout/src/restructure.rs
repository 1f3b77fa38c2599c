//! Other groupings and orders of the same leaves.

use core::ops::Range;

use crate::layout::Builder;
use crate::{Layout, LayoutError, Result};

impl Layout {
    /// The same leaves in one tuple. A bare leaf stays bare.
    ///
    /// Law: the offsets stay.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, (2, 5)), (1, (15, 3)))?;
    /// assert_eq!(layout.flatten().to_string(), "(3,2,5):(1,15,3)");
    /// assert!(layout.flatten().offsets().eq(layout.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn flatten(&self) -> Layout {
        if self.is_leaf() {
            return self.clone();
        }
        let mut builder = Builder::default();
        builder.tuple(self.leaves().iter().copied());
        builder.finish_part()
    }

    /// Makes one mode of a range of modes.
    ///
    /// Law: the offsets stay.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, 2, 5), (1, 15, 3))?;
    /// assert_eq!(layout.group(1..3)?.to_string(), "(3,(2,5)):(1,(15,3))");
    /// assert!(layout.group(1..3)?.offsets().eq(layout.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn group(&self, modes: Range<usize>) -> Result<Layout> {
        if modes.is_empty() {
            let end = modes.end.try_into().unwrap_or(i64::MAX);
            return Err(LayoutError::invalid("the end of a group", end, "above its start"));
        }
        let group = Layout::try_from_modes(modes.clone().map(|mode| self.mode(mode)))?;
        Layout::from_modes(self.modes().take(modes.start).chain([group]).chain(self.modes().skip(modes.end)))
    }

    /// The tuple of the given modes, in the given order.
    ///
    /// Law: mode `k` of the result is mode `modes[k]`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, 2, 5), (1, 15, 3))?;
    /// assert_eq!(layout.select(&[2, 0])?.to_string(), "(5,3):(3,1)");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn select(&self, modes: &[usize]) -> Result<Layout> {
        Layout::try_from_modes(modes.iter().map(|&mode| self.mode(mode)))
    }

    /// The modes of `self`, then the modes of `other`. [`Layout::from_modes`] keeps each operand as one mode.
    ///
    /// Law: `concat(A, B)(i + size(A) * j) = A(i) + B(j)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, b) = (Layout::new((3, 2), (1, 15))?, Layout::new(5, 3)?);
    /// let both = a.concat(&b)?;
    /// assert_eq!(both.to_string(), "(3,2,5):(1,15,3)");
    /// assert_eq!(both.at(4 + 6 * 2)?, a.at(4)? + b.at(2)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn concat(&self, other: &Layout) -> Result<Layout> {
        Layout::from_modes(self.modes().chain(other.modes()))
    }
}
