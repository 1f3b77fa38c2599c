//! Compact layouts of a shape.

use alloc::vec::Vec;

use crate::layout::{Builder, Leaves};
use crate::{IntTuple, Layout, LayoutError, Leaf, Nested, Result};

impl Layout {
    /// The compact layout whose first mode has stride 1. It is a tuple of one mode for each extent.
    ///
    /// Law: `at(i) = i`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::column_major(&[3, 5])?;
    /// assert_eq!(layout.to_string(), "(3,5):(1,3)");
    /// assert!(layout.offsets().eq(0..15));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn column_major(extents: &[i64]) -> Result<Self> {
        unstrided(extents)?.packed(0..extents.len())
    }

    /// The compact layout whose last mode has stride 1. It is a tuple of one mode for each extent.
    ///
    /// Law: each stride is the product of the extents after it.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// assert_eq!(Layout::row_major(&[3, 5, 2])?.to_string(), "(3,5,2):(10,2,1)");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn row_major(extents: &[i64]) -> Result<Self> {
        unstrided(extents)?.packed((0..extents.len()).rev())
    }

    /// The column-major layout of a nested shape, which is what a shape with no stride means.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// assert_eq!(Layout::from_shape((3, (5, 2)))?.to_string(), "(3,(5,2)):(1,(3,15))");
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn from_shape(shape: impl Into<IntTuple>) -> Result<Self> {
        Self::ordered(shape, 0)
    }

    /// The compact layout whose strides grow with `order`. One number may stand for a whole nested mode, and
    /// equal numbers go from left to right.
    ///
    /// Law: it takes each offset below its size once.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::ordered((3, (5, 2), 7), (2, 0, 1))?;
    /// assert_eq!(layout.to_string(), "(3,(5,2),7):(70,(1,5),10)");
    /// assert_eq!(layout.cosize(), layout.size());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn ordered(shape: impl Into<IntTuple>, order: impl Into<IntTuple>) -> Result<Self> {
        let (shape, order) = (shape.into(), order.into());
        let mut keys = Vec::new();
        if !spread(&order, &shape, &mut keys) {
            return Err(LayoutError::incompatible("order", &order, shape));
        }
        let mut positions: Vec<usize> = (0..keys.len()).collect();
        positions.sort_by_key(|&position| keys[position]);
        let zeros = shape.map(|_| 0);
        Self::new(shape, zeros)?.packed(positions)
    }

    /// The compact layout of a nested shape whose last leaf has stride 1.
    pub(crate) fn row_major_of(shape: IntTuple) -> Result<Self> {
        let layout = Self::from_shape(shape)?;
        layout.packed((0..layout.leaves().len()).rev())
    }

    /// This shape, with compact strides that grow along the given leaves.
    pub(crate) fn packed(&self, order: impl IntoIterator<Item = usize>) -> Result<Self> {
        let (mut leaves, mut stride) = (Leaves::from_slice(self.leaves()), 1);
        for position in order {
            leaves[position].stride = stride;
            stride *= leaves[position].extent.max(1);
        }
        self.map_leaves(|position, _| Ok(leaves[position]))
    }
}

fn unstrided(extents: &[i64]) -> Result<Layout> {
    let mut builder = Builder::default();
    builder.tuple(extents.iter().map(|&extent| Leaf::new(extent, 0)));
    builder.finish()
}

/// Gives each leaf of `shape` the number of `order` that covers it. False if their nestings disagree.
fn spread(order: &IntTuple, shape: &IntTuple, keys: &mut Vec<i64>) -> bool {
    match order {
        Nested::One(key) => {
            keys.extend(shape.values().iter().map(|_| key));
            true
        }
        Nested::Tuple(modes) => {
            modes.len() == shape.modes().len()
                && modes.iter().zip(shape.modes()).all(|(order, shape)| spread(order, shape, keys))
        }
    }
}
