//! Views: other layouts of the same memory.

use std::ops::{Bound, Range, RangeBounds};

use cosize_layout::{Layout, Leaf};
use smallvec::SmallVec;

use super::{AnyTensor, Axis, Tensor, merged, row_major};
use crate::element::{Element, Item, ItemType};
use crate::error::{Result, invalid, require};

impl<T: Item> Tensor<T> {
    /// The same bytes as scalars, with one more axis, the last, along those of each element.
    ///
    /// That is how an op takes a tensor of arrays or structs: `[f32; 3]` in the shape `[n]` is `f32` in `[n, 3]`.
    pub fn scalars<U: Element>(&self) -> Result<Tensor<U>> {
        self.any.scalars(U::DTYPE).map(Tensor::typed)
    }

    /// The same bytes as elements of another type. Nothing is converted or copied.
    ///
    /// Where the sizes differ, the last axis grows or shrinks. Its elements must then be neighbours, and each row must
    /// start and end on a whole new element.
    pub fn view_as<U: Item>(&self) -> Result<Tensor<U>> {
        self.any.view_as(ItemType::of::<U>()).map(Tensor::typed)
    }

    /// Any view of the same buffer. Its coordinate zero is `offset` elements after this tensor's.
    pub fn with_layout(&self, offset: i64, layout: Layout) -> Result<Self> {
        self.any.view(offset, layout).map(Self::typed)
    }

    /// The axes in another order: axis `i` of the result is axis `axes[i]`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        self.any.permute(axes).map(Self::typed)
    }

    /// The axes in reverse order.
    pub fn transpose(&self) -> Self {
        let axes: Vec<usize> = (0..self.rank()).rev().collect();
        self.permute(&axes).expect("a reversal is a permutation")
    }

    /// A range of positions on one axis.
    pub fn slice(&self, axis: impl Axis, range: impl RangeBounds<usize>) -> Result<Self> {
        let axis = self.any.axis("slice", axis)?;
        self.any.slice(axis, (range.start_bound().cloned(), range.end_bound().cloned())).map(Self::typed)
    }

    /// Every `step`th position on one axis, from the first.
    pub fn step(&self, axis: impl Axis, step: usize) -> Result<Self> {
        let axis = self.any.axis("step", axis)?;
        self.any.step(axis, step).map(Self::typed)
    }

    /// One axis backwards.
    pub fn flip(&self, axis: impl Axis) -> Result<Self> {
        let axis = self.any.axis("flip", axis)?;
        self.any.flip(axis).map(Self::typed)
    }

    /// One position on an axis, which is dropped.
    pub fn select(&self, axis: impl Axis, position: usize) -> Result<Self> {
        let axis = self.any.axis("select", axis)?;
        self.any.select(axis, position).map(Self::typed)
    }

    /// Repeats axes of extent 1, and adds leading axes, as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        self.any.broadcast(shape).map(Self::typed)
    }

    /// The same elements in the same row-major order, with another shape.
    ///
    /// Axes always merge, into a nested mode if need be. An axis splits only where the algebra finds a layout.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.any.reshape(shape).map(Self::typed)
    }
}

impl AnyTensor {
    /// Puts `mode`, or nothing, in the place of an axis.
    fn replace(&self, axis: usize, shift: i64, mode: Option<Layout>) -> Result<Self> {
        self.with_modes(
            shift,
            self.layout.modes().take(axis).chain(mode).chain(self.layout.modes().skip(axis + 1)),
        )
    }

    fn view_as(&self, item: ItemType) -> Result<Self> {
        let [from, to] = [self.item_type(), item].map(|item| i128::from(item.bits()));
        if from == to {
            return Ok(Self { dtype: item.dtype, units: item.units, ..self.clone() });
        }
        let refuse = |why| {
            let (layout, offset, from, to) =
                (&self.layout, self.offset, self.item_type().bytes(), item.bytes());
            invalid!(
                "view_as",
                "{layout} at offset {offset} cannot go from elements of {from} bytes to {to}: {why}"
            )
        };
        let scaled = |count: i64| {
            let bits = i128::from(count) * from;
            (i64::try_from(bits / to).ok().filter(|_| bits % to == 0))
                .ok_or_else(|| refuse(format!("{count} of those are no whole number of these")))
        };
        let mut modes: Vec<_> = self.layout.modes().collect();
        let row = modes.pop().ok_or_else(|| refuse("it has no axis".into()))?;
        let is_empty = self.layout.size() == 0;
        if !is_empty && row.size() > 1 && row.coalesce().leaves() != [Leaf::new(row.size(), 1)] {
            return Err(refuse("the elements of its last axis are not neighbours, so copy it first".into()));
        }
        let leaf = |leaf: &Leaf| {
            Ok(Leaf::new(leaf.extent, if leaf.extent > 1 && !is_empty { scaled(leaf.stride)? } else { 0 }))
        };
        for mode in &mut modes {
            *mode = Layout::from_leaves(mode.leaves().iter().map(leaf).collect::<Result<Vec<_>>>()?)?;
        }
        modes.push(Layout::new(scaled(row.size())?, 1)?);
        let (offset, layout) = (scaled(self.offset)?.into(), Layout::from_modes(modes)?);
        Self::new("view_as", &self.owner, self.storage.clone(), item, offset, layout)
    }

    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.layout.rank();
        require!(
            axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis)),
            "permute",
            "{axes:?} is not a permutation of the {rank} axes of shape {:?}",
            self.shape()
        );
        self.view(0, self.layout.select(axes)?)
    }

    pub fn slice(&self, axis: usize, (start, end): (Bound<usize>, Bound<usize>)) -> Result<Self> {
        let extent = self.mode("slice", axis)?.size() as u128;
        let start = match start {
            Bound::Included(start) => start as u128,
            Bound::Excluded(start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match end {
            Bound::Included(end) => end as u128 + 1,
            Bound::Excluded(end) => end as u128,
            Bound::Unbounded => extent,
        };
        require!(
            start <= end && end <= extent,
            "slice",
            "{start}..{end} is not inside axis {axis} of extent {extent}"
        );
        self.take("slice", axis, start as i64..end as i64, 1)
    }

    fn step(&self, axis: usize, step: usize) -> Result<Self> {
        require!(step > 0, "step", "the step on axis {axis} is 0");
        let extent = self.mode("step", axis)?.size();
        self.take("step", axis, 0..extent, step.min(extent.max(1) as usize) as i64)
    }

    /// Every `step`th position of a range inside an axis.
    fn take(&self, operation: &'static str, axis: usize, range: Range<i64>, step: i64) -> Result<Self> {
        let mode = self.mode(operation, axis)?;
        let count = ((range.end - range.start) as u64).div_ceil(step as u64) as i64;
        if count == 0 {
            return self.replace(axis, 0, Some(Layout::new(0, 0)?));
        }
        // If the walk composes together with the jump to its start, then the offsets of the two add up.
        let taken = mode.compose(&Layout::new((count, 2), (step, range.start))?).map_err(|error| {
            invalid!(
                operation,
                "positions {range:?} by {step} of the nested mode {mode} are no layout ({error})"
            )
        })?;
        self.replace(axis, mode.at(range.start)?, Some(taken.mode(0)?))
    }

    pub fn flip(&self, axis: usize) -> Result<Self> {
        let mode = self.mode("flip", axis)?;
        let last = if mode.size() == 0 { 0 } else { mode.at(mode.size() - 1)? };
        let backwards = mode.leaves().iter().map(|leaf| Leaf::new(leaf.extent, leaf.stride.wrapping_neg()));
        self.replace(axis, last, Some(Layout::from_leaves(backwards)?))
    }

    pub fn select(&self, axis: usize, position: usize) -> Result<Self> {
        let mode = self.mode("select", axis)?;
        let extent = mode.size() as usize;
        require!(
            position < extent,
            "select",
            "position {position} is not inside axis {axis} of extent {extent}"
        );
        self.replace(axis, mode.at(position as i64)?, None)
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let own = self.shape();
        let fits = own.iter().rev().zip(shape.iter().rev()).all(|(own, wanted)| own == wanted || *own == 1);
        require!(
            fits && own.len() <= shape.len(),
            "broadcast",
            "shape {own:?} does not broadcast to {shape:?}"
        );
        let kept = std::iter::repeat_n(None, shape.len() - own.len()).chain(self.layout.modes().map(Some));
        let wanted = row_major(shape)?;
        let modes = wanted.leaves().iter().zip(kept).map(|(leaf, mode)| match mode {
            Some(mode) if mode.size() == leaf.extent => Ok(mode),
            _ => Layout::from_leaves([Leaf::new(leaf.extent, 0)]),
        });
        self.with_modes(0, modes.collect::<Result<Vec<_>, _>>()?)
    }

    /// From the row-major index to the offset.
    pub fn flat(&self) -> Result<Layout> {
        merged(&self.layout.modes().collect::<SmallVec<[_; 4]>>())
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let wanted = row_major(shape)?;
        require!(
            wanted.size() == self.layout.size(),
            "reshape",
            "shape {:?} has {} elements, but {shape:?} has {}",
            self.shape(),
            self.layout.size(),
            wanted.size()
        );
        if wanted.size() <= 1 {
            return self.view(0, wanted);
        }
        let layout = self.flat()?.compose(&wanted).map_err(|error| {
            invalid!("reshape", "{} has no view of shape {shape:?}, so copy it first ({error})", self.layout)
        })?;
        self.view(0, layout)
    }
}
