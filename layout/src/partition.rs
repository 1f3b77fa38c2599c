//! The usual ways to hand out a layout: one tile, one thread's share, and the layouts for doing so.

use alloc::vec::Vec;

use crate::tiler::{Operation, tiled};
use crate::{IntTuple, IntoTiler, Layout, LayoutError, Nested, OffsetLayout, Result, Slice, Tiler};

impl Layout {
    /// The tile at a coordinate of the grid of tiles. Grid modes that `tile` keeps, or does not reach, follow the
    /// tile's own modes.
    ///
    /// Law: it is the slice of [`Layout::zipped_divide`] that fixes the rest mode.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let matrix = Layout::row_major(&[6, 20])?;
    /// let tile = matrix.local_tile((3, 5), (1, 2))?;
    /// assert_eq!(tile.to_string(), "70 o (3,5):(20,1)");
    /// assert_eq!(tile.offset, matrix.at_coord((1 * 3, 2 * 5))?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn local_tile(&self, tiler: impl IntoTiler, tile: impl Into<Slice>) -> Result<OffsetLayout> {
        let (tiler, mut tile) = (tiler.into_tiler()?, tile.into());
        let [inside, grid] = Operation::Divide.halves(self, &tiler)?;
        if let Tiler::Layout(tiler) = tiler
            && tile.modes().len() > grid.rank()
        {
            return Err(LayoutError::NotByMode { tiler: tiler.into(), grid: grid.shape(), tile });
        }
        if let Nested::Tuple(modes) = &mut tile {
            let rank = grid.rank().max(modes.len());
            modes.to_mut().resize(rank, Nested::One(None));
        }
        let OffsetLayout { offset, layout } = grid.slice(tile)?;
        Ok(OffsetLayout { offset, layout: inside.concat(&layout)? })
    }

    /// One thread's share, when a block of threads is laid over the layout again and again. `threads` maps a place
    /// in that block to a thread's number.
    ///
    /// Law: the shares of all threads hold each element once, if the block divides the shape.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (matrix, threads) = (Layout::row_major(&[6, 20])?, Layout::row_major(&[3, 5])?);
    /// let share = matrix.local_partition(&threads, 7)?;
    /// assert_eq!(share.to_string(), "22 o (2,4):(60,5)");
    /// assert_eq!(share.offset, matrix.at_coord(threads.locate(7)?)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn local_partition(&self, threads: &Layout, thread: i64) -> Result<OffsetLayout> {
        self.share_at(threads, threads.index_of(threads.locate(thread)?)?)
    }

    /// The element at index `place` of each block that has the shape of `threads`.
    pub(crate) fn share_at(&self, threads: &Layout, place: i64) -> Result<OffsetLayout> {
        let block = if threads.is_leaf() { threads.size().into() } else { mode_sizes(threads) };
        let [inside, grid] = Operation::Divide.halves(self, &Tiler::from_shape(block)?)?;
        Ok(OffsetLayout { offset: inside.at(place)?, layout: grid })
    }

    /// One thread's values of a layout that is one tile: `thread_value` maps `(thread, value)` to an index of `self`,
    /// and must span them all. [`Layout::partition_by`] takes a layout of several tiles.
    ///
    /// Law: value `v` is at `self(thread_value(thread, v))`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (tile, owners) = (Layout::row_major(&[3, 10])?, Layout::new(((2, 3), 5), ((15, 1), 3))?);
    /// let values = tile.partition(&owners, 3)?;
    /// assert_eq!(values.to_string(), "15 o 5:1");
    /// assert_eq!(values.at(4)?, tile.at(owners.at_coord((3, 4))?)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn partition(&self, thread_value: &Layout, thread: i64) -> Result<OffsetLayout> {
        if tile_span(thread_value)? != self.size() {
            return Err(LayoutError::UnknownTile {
                thread_value: thread_value.clone().into(),
                shape: self.shape(),
            });
        }
        self.values_of(thread_value, thread)
    }

    /// One thread's values in every tile, as `(values, rest modes..)`: CuTe's `partition_S`. `thread_value` maps
    /// `(thread, value)` to an index in the tile that `tiler` cuts. The last tile may overhang.
    ///
    /// Law: value `v` of tile `r` is at `zipped_divide(self, tiler)(thread_value(thread, v), r)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (threads, values) = (Layout::from_shape((16, 16))?, Layout::from_shape((8, 1))?);
    /// let (owners, tile) = (threads.thread_value(&values)?, threads.thread_value_tile(&values)?);
    /// let matrix = Layout::from_shape((256, 16))?;
    /// let share = matrix.partition_by(&owners, 17, &tile)?;
    /// assert_eq!((share.offset, share.layout.shape()), (264, (8, 2, 1).into()));
    /// assert_eq!(share.at(8 + 3)?, matrix.zipped_divide(&tile)?.at_coord((owners.at_coord((17, 3))?, 1))?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn partition_by(
        &self,
        thread_value: &Layout,
        thread: i64,
        tiler: impl IntoTiler,
    ) -> Result<OffsetLayout> {
        let span = tile_span(thread_value)?;
        let [tile, rest] = Operation::Divide.halves(self, &tiler.into_tiler()?)?;
        if span > tile.size() {
            return Err(LayoutError::OutsideTile {
                thread_value: thread_value.clone().into(),
                shape: tile.shape(),
            });
        }
        tile.values_of(thread_value, thread)?.map(|values| tiled([values.clone(), rest]))
    }

    fn values_of(&self, thread_value: &Layout, thread: i64) -> Result<OffsetLayout> {
        self.compose(thread_value)?.slice((thread, ..))?.map(|values| values.mode(0))
    }

    /// The map from `(thread, value)` to a column-major index in the tile, when threads are placed by `self` and each
    /// holds a block placed by `values`. Both must take each number below their size once.
    ///
    /// Law: it undoes `raked_product(self, values)`, whose mode sizes are the tile's.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (threads, values) = (Layout::row_major(&[3, 2])?, Layout::row_major(&[1, 5])?);
    /// let owners = threads.thread_value(&values)?;
    /// assert_eq!(owners.to_string(), "((2,3),5):((15,1),3)");
    /// assert!(threads.raked_product(&values)?.compose(&owners)?.offsets().eq(0..30));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn thread_value(&self, values: &Layout) -> Result<Layout> {
        for layout in [self, values] {
            let numbered = layout.right_inverse().size();
            if numbered < layout.size() {
                return Err(LayoutError::NoSuchOffset { layout: layout.clone().into(), offset: numbered });
            }
        }
        self.raked_product(values)?
            .right_inverse()
            .compose(&Layout::column_major(&[self.size(), values.size()])?)
    }

    /// The shape of the tile that [`Layout::thread_value`] covers, which its result does not record.
    ///
    /// Law: each extent is the size of that mode of `raked_product(self, values)`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let (threads, values) = (Layout::row_major(&[3, 2])?, Layout::row_major(&[1, 5])?);
    /// assert_eq!(threads.thread_value_tile(&values)?, (3, 10).into());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn thread_value_tile(&self, values: &Layout) -> Result<IntTuple> {
        self.raked_product(values).map(|tile| mode_sizes(&tile))
    }

    /// Repeats a block, column-major, until each mode has the size of that mode of `shape`.
    ///
    /// Law: it is the [`Layout::blocked_product`] with the number of blocks in each mode.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let block = Layout::row_major(&[2, 5])?;
    /// let whole = block.tile_to_shape((6, 10))?;
    /// assert_eq!(whole.to_string(), "((2,3),(5,2)):((5,10),(1,30))");
    /// assert!(whole.offsets().eq(block.blocked_product(&Layout::column_major(&[3, 2])?)?.offsets()));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn tile_to_shape(&self, shape: impl Into<IntTuple>) -> Result<Layout> {
        self.tile_to_shape_ordered(shape, 0)
    }

    /// [`Layout::tile_to_shape`], with the blocks laid out first along the mode that has the lowest number in `order`.
    ///
    /// Law: it is the [`Layout::blocked_product`] with [`Layout::ordered`] of the number of blocks in each mode.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let block = Layout::row_major(&[2, 5])?;
    /// let whole = block.tile_to_shape_ordered((6, 10), (1, 0))?;
    /// assert_eq!(whole.to_string(), "((2,3),(5,2)):((5,20),(1,10))");
    /// assert_eq!(whole, block.blocked_product(&Layout::ordered((3, 2), (1, 0))?)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn tile_to_shape_ordered(
        &self,
        shape: impl Into<IntTuple>,
        order: impl Into<IntTuple>,
    ) -> Result<Layout> {
        let target = Layout::from_shape(shape)?;
        if target.rank() < self.rank() {
            return Err(LayoutError::incompatible("target", &target.shape(), self.shape()));
        }
        let block_sizes = self.modes().map(|mode| mode.size()).chain(core::iter::repeat(1));
        let counts =
            target.modes().zip(block_sizes).map(|(mode, block)| match mode.size().checked_rem(block) {
                Some(0) => Ok(mode.size() / block),
                _ => Err(LayoutError::invalid("a block's extent", block, "a divisor of the target's extent")),
            });
        let counts = counts.collect::<Result<Vec<i64>>>()?;
        self.blocked_product(&Layout::ordered(&counts[..], order)?)
    }
}

/// How many indices of a tile a thread-value layout spans.
fn tile_span(thread_value: &Layout) -> Result<i64> {
    if thread_value.rank() != 2 {
        return Err(LayoutError::invalid(
            "the rank of a thread-value layout",
            thread_value.rank() as i64,
            "2",
        ));
    }
    match thread_value.leaves().iter().find(|leaf| leaf.moves() && leaf.stride < 0) {
        Some(leaf) => {
            Err(LayoutError::invalid("a stride of a thread-value layout", leaf.stride, "at least 0"))
        }
        None => Ok(thread_value.cosize()),
    }
}

pub(crate) fn mode_sizes(layout: &Layout) -> IntTuple {
    layout.modes().map(|mode| mode.size()).collect()
}
