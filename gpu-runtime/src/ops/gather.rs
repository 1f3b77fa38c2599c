//! Reading through indices.

use super::indexing::{Indexed, Operands};
use super::kernels::moves;
use crate::error::invalid;
use crate::launch::Arg;
use crate::{Axis, Element, Gpu, Indices, OutOfRange, Result, Tensor};

/// How to gather. A bare number stands for [`Gather::new`] of it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Gather<T> {
    pub(super) axis: i128,
    fill: Option<T>,
}

impl<T: Element> Gather<T> {
    /// Indexes `axis`. The tuples of [`gather_nd`] index the axes from there on, and those before are batch axes.
    pub fn new(axis: impl Axis) -> Self {
        Self { axis: axis.number(), fill: None }
    }

    /// Gives `value`, and no error, where an index is out of range.
    pub fn fill(self, value: T) -> Self {
        Self { fill: Some(value), ..self }
    }

    /// For [`gather_nd`], where it is a count.
    pub(super) fn batch(self) -> Result<usize> {
        usize::try_from(self.axis)
            .map_err(|_| invalid!("gather_nd", "there cannot be {} batch axes", self.axis))
    }

    fn run<'a>(
        self,
        gpu: &Gpu,
        operation: &'static str,
        (data, mut indices, out): (&'a Tensor<T>, Indices<'a>, &'a Tensor<T>),
        arrange: impl FnOnce(Operands<'a>) -> Result<Indexed<'a>>,
    ) -> Result<()> {
        if self.fill.is_some() {
            indices = indices.out_of_range(OutOfRange::Skip);
        }
        let operands = Operands { operation, table: &data.any, indices, items: &out.any, items_name: "out" };
        launch(gpu, &arrange(operands)?, self.fill.map(Arg::scalar))
    }
}

impl<T: Element, A: Axis> From<A> for Gather<T> {
    fn from(axis: A) -> Self {
        Self::new(axis)
    }
}

fn launch(gpu: &Gpu, indexed: &Indexed, fill: Option<Arg>) -> Result<()> {
    let (types, data, out) = ([indexed.table.dtype], Arg::any(&indexed.table), Arg::any(&indexed.items));
    let Some(fill) = fill else {
        let kernel = if indexed.is_elementwise() {
            &moves::gather_elements::__KERNEL
        } else {
            &moves::gather::__KERNEL
        };
        return kernel.launch(gpu, &types, &[data, Arg::indices(&indexed.indices), out]);
    };
    moves::gather_or_fill::__KERNEL.launch(
        gpu,
        &types,
        &[data, Arg::indices(&indexed.elementwise_indices()?), fill, out],
    )
}

/// Takes whole slices: `out[o, k, i] = data[o, indices[k], i]`.
///
/// `out` has the shape of `data`, with the shape of `indices` in the place of the axis.
pub fn gather<'a, T: Element>(
    gpu: &Gpu,
    data: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Into<Gather<T>>,
    out: &mut Tensor<T>,
) -> Result<()> {
    let how = axis.into();
    let axis = data.any.numbered_axis("gather", how.axis)?;
    how.run(gpu, "gather", (data, indices.into(), out), |operands| operands.slices(axis))
}

/// Takes single elements: `out[o, k, i] = data[o, indices[o, k, i], i]`.
///
/// `indices` has the rank of `data` and the shape of `out`. On the other axes it may be shorter than `data`.
pub fn gather_elements<'a, T: Element>(
    gpu: &Gpu,
    data: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Into<Gather<T>>,
    out: &mut Tensor<T>,
) -> Result<()> {
    let how = axis.into();
    let axis = data.any.numbered_axis("gather_elements", how.axis)?;
    how.run(gpu, "gather_elements", (data, indices.into(), out), |operands| operands.elements(gpu, axis))
}

/// Takes slices by tuples of indices: `out[b, k, i] = data[b, indices[b, k, 0], indices[b, k, 1], .., i]`.
///
/// `b` stands for the first `batch` axes, which `data` and `indices` share. It may be 0.
pub fn gather_nd<'a, T: Element>(
    gpu: &Gpu,
    data: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    batch: impl Into<Gather<T>>,
    out: &mut Tensor<T>,
) -> Result<()> {
    let how = batch.into();
    how.run(gpu, "gather_nd", (data, indices.into(), out), |operands| operands.tuples(gpu, how.batch()?))
}
