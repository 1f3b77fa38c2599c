//! Projections: CuTe's `Step<_1, X, _1>`, which lets the operands of a product share one tiler and one thread layout.

use alloc::vec::Vec;
use core::fmt::Display;

use crate::{Layout, LayoutError, Nested, OffsetLayout, Result, Slice, Tiler};

/// The modes of `whole` at which `step` has a number, in one flat list.
fn kept<T: Clone + Display>(whole: &T, step: &Slice, modes: fn(&T) -> Vec<T>) -> Result<Vec<T>> {
    let steps = match step {
        Nested::One(step) => return Ok(step.iter().map(|_| whole.clone()).collect()),
        Nested::Tuple(steps) => steps,
    };
    let parts = modes(whole);
    if parts.len() != steps.len() {
        return Err(LayoutError::WrongOperand {
            position: 3,
            expected: "a projection with a number or `_` for each mode",
            found: alloc::format!("{step} for {whole}"),
        });
    }
    let lists = parts.iter().zip(steps.iter()).map(|(part, step)| kept(part, step, modes));
    Ok(lists.collect::<Result<Vec<_>>>()?.concat())
}

/// [`kept`] as a tuple. A bare number keeps `whole` as it is.
fn project<T: Clone + Display>(
    whole: &T,
    step: Slice,
    modes: fn(&T) -> Vec<T>,
    tuple: fn(Vec<T>) -> Result<T>,
) -> Result<T> {
    if matches!(step, Nested::One(Some(_))) { Ok(whole.clone()) } else { tuple(kept(whole, &step, modes)?) }
}

impl Slice {
    /// [`Layout::project`], of a coordinate.
    pub fn project(&self, step: impl Into<Slice>) -> Result<Slice> {
        project(self, step.into(), |coord| coord.modes().to_vec(), |modes| Ok(modes.into_iter().collect()))
    }
}

impl Tiler {
    /// [`Layout::project`], of a tiler. With the same projection of a coordinate, it makes CuTe's `local_tile` of four
    /// operands.
    ///
    /// ```
    /// # use cosize_layout::{Layout, Slice, Tiler};
    /// let (tiler, tile, step) = (Tiler::from_shape((4, 5, 2))?, Slice::from((1, 3, ..)), (1, .., 1));
    /// let a = Layout::column_major(&[8, 6])?.local_tile(tiler.project(step)?, tile.project(step)?)?;
    /// assert_eq!(a.to_string(), "4 o (4,2,3):(1,8,16)");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn project(&self, step: impl Into<Slice>) -> Result<Tiler> {
        let modes = |tiler: &Tiler| match tiler {
            Tiler::ByMode(modes) => modes.to_vec(),
            Tiler::Layout(layout) => layout.modes().map(Tiler::Layout).collect(),
            Tiler::Keep => alloc::vec![Tiler::Keep],
        };
        match self {
            Self::Layout(layout) => layout.project(step).map(Self::Layout),
            _ => project(self, step.into(), modes, |modes| Ok(Tiler::by_mode(modes))),
        }
    }
}

impl Layout {
    /// The modes at which `step` has a number, without those at which it has `_`: CuTe's `dice`.
    ///
    /// Law: it has the modes that [`Layout::slice`] fixes.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::column_major(&[3, 5, 2])?;
    /// assert_eq!(layout.project((1, .., 1))?, layout.slice((.., 0, ..))?.layout);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn project(&self, step: impl Into<Slice>) -> Result<Layout> {
        project(self, step.into(), |layout| layout.modes().collect(), Layout::from_modes)
    }

    /// [`Layout::local_partition`] among the modes of `threads` that `step` keeps. Threads that differ only in the
    /// other modes get the same share.
    ///
    /// Law: it is the share of the projected coordinate of `thread`, in a block of the projected shape.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (a, threads) = (Layout::column_major(&[8, 6])?, Layout::column_major(&[4, 2])?);
    /// let share = a.local_partition_projected(&threads, 5, (.., 1))?;
    /// assert_eq!(share.to_string(), "1 o (4,6):(2,8)");
    /// assert_eq!(share, a.local_partition_projected(&threads, 6, (.., 1))?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn local_partition_projected(
        &self,
        threads: &Layout,
        thread: i64,
        step: impl Into<Slice>,
    ) -> Result<OffsetLayout> {
        let step = step.into();
        let block = threads.project(&step)?;
        let place = threads.locate(thread)?.map(|&index| Some(index)).project(step)?;
        self.share_at(&block, block.index_of(place.map(|index| index.unwrap_or(0)))?)
    }
}
