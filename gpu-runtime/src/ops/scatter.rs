//! Writing through indices.

use super::indexing::{Indexed, Operands};
use super::kernels::{extremes, merges};
use super::keys::{group, group_keys, linearise};
use super::reduction::check_positions;
use super::reshape::column;
use super::{Reduction, Ties};
use crate::error::invalid;
use crate::launch::{Arg, Definition};
use crate::tensor::AnyTensor;
use crate::{Axis, Element, Gpu, Indices, Integer, Result, Tensor};

/// How a scatter combines updates with their target. A bare [`Reduction`] stands for [`Scatter::new`] of it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scatter {
    reduction: Option<Reduction>,
    include_self: bool,
    unordered: bool,
}

impl Scatter {
    /// Replaces the target. Where an index repeats, its last update in row-major order wins, as a whole slice.
    pub const ASSIGN: Self = Self { reduction: None, include_self: true, unordered: false };

    /// Combines by `Sum`, `Product`, `Min`, `Max`, `And`, `Or` or `Mean`, with the same bits on every run.
    pub fn new(reduction: Reduction) -> Self {
        Self { reduction: Some(reduction), ..Self::ASSIGN }
    }

    /// Whether the old value of a target that gets updates counts as one more. It does by default.
    pub fn include_self(self, include_self: bool) -> Self {
        Self { include_self, ..self }
    }

    /// Lets a float sum or product take its updates in any order, so that its rounding may differ between runs.
    pub fn unordered(self, unordered: bool) -> Self {
        Self { unordered, ..self }
    }

    fn run<'a>(
        self,
        gpu: &Gpu,
        operands: Operands<'a>,
        arrange: &dyn Fn(Operands<'a>) -> Result<Indexed<'a>>,
    ) -> Result<()> {
        let (operation, dtype) = (operands.operation, operands.table.dtype);
        let kernels = merges::kernels(self.reduction, self.unordered).ok_or_else(|| {
            let reduction = self.reduction.unwrap_or(Reduction::Sum);
            invalid!(
                operation,
                "a scatter takes Sum, Product, Min, Max, And, Or or Mean, but not {reduction:?}"
            )
        })?;
        self.reduction.map_or(Ok(()), |reduction| reduction.check(operation, dtype, dtype))?;
        let indexed = arrange(operands)?;
        let kernel = match kernels {
            merges::Kernels::Mean => {
                return grouped(
                    gpu,
                    &merges::scatter_mean::__KERNEL,
                    indexed,
                    Some(Arg::scalar(self.include_self)),
                );
            }
            merges::Kernels::Merge { replacing: Some(kernel), .. } if !self.include_self => {
                return grouped(gpu, kernel, indexed, None);
            }
            merges::Kernels::Merge { elements, .. } if indexed.is_elementwise() => elements,
            _ if self.reduction.is_none() && indexed.indices.distinct => &merges::scatter_distinct::__KERNEL,
            merges::Kernels::Merge { slices, .. } => slices,
        };
        kernel.launch(
            gpu,
            &[dtype],
            &[Arg::any(&indexed.items), Arg::indices(&indexed.indices), Arg::any(&indexed.table)],
        )
    }
}

impl From<Reduction> for Scatter {
    fn from(reduction: Reduction) -> Self {
        Self::new(reduction)
    }
}

/// Runs a kernel that reduces each group of updates, and stores the result through the group's target.
fn grouped(gpu: &Gpu, kernel: &Definition, mut indexed: Indexed, option: Option<Arg>) -> Result<()> {
    let groups = if indexed.is_elementwise() {
        let (shape, extent) = (indexed.items.shape(), indexed.extent());
        for tensor in [&mut indexed.table, &mut indexed.items] {
            *tensor = column(tensor)?;
        }
        group_keys(gpu, &shape, indexed.extent(), |keys| linearise(gpu, &indexed.indices, extent, keys))?
    } else {
        group(gpu, &indexed.indices, indexed.extent())?
    };
    let (updates, target) = (&indexed.items, &indexed.table);
    let by_group =
        [Arg::distinct(groups.order()), Arg::segments(groups.segments()), Arg::distinct(groups.touched())];
    let args: Vec<Arg> =
        [Arg::any(updates)].into_iter().chain(by_group).chain(option).chain([Arg::any(target)]).collect();
    kernel.launch(gpu, &[updates.dtype, target.dtype], &args)
}

fn operands<'a>(
    operation: &'static str,
    updates: &'a AnyTensor,
    indices: Indices<'a>,
    target: &'a AnyTensor,
) -> Operands<'a> {
    Operands { operation, table: target, indices, items: updates, items_name: "updates" }
}

/// The reverse of [`gather`](super::gather()), in place: `updates[o, k, i]` goes to `target[o, indices[k], i]`.
pub fn scatter<'a, T: Element>(
    gpu: &Gpu,
    updates: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Axis,
    how: impl Into<Scatter>,
    target: &mut Tensor<T>,
) -> Result<()> {
    let axis = target.any.axis("scatter", axis)?;
    how.into().run(gpu, operands("scatter", &updates.any, indices.into(), &target.any), &|operands| {
        operands.slices(axis)
    })
}

/// The reverse of [`gather_elements`](super::gather_elements), in place: `updates[o, k, i]` goes to
/// `target[o, indices[o, k, i], i]`.
pub fn scatter_elements<'a, T: Element>(
    gpu: &Gpu,
    updates: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Axis,
    how: impl Into<Scatter>,
    target: &mut Tensor<T>,
) -> Result<()> {
    let axis = target.any.axis("scatter_elements", axis)?;
    let operands = operands("scatter_elements", &updates.any, indices.into(), &target.any);
    how.into().run(gpu, operands, &|operands| operands.elements(gpu, axis))
}

/// The reverse of [`gather_nd`](super::gather_nd), in place: `updates[b, k, i]` goes to
/// `target[b, indices[b, k, 0], indices[b, k, 1], .., i]`.
pub fn scatter_nd<'a, T: Element>(
    gpu: &Gpu,
    updates: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    batch: usize,
    how: impl Into<Scatter>,
    target: &mut Tensor<T>,
) -> Result<()> {
    let operands = operands("scatter_nd", &updates.any, indices.into(), &target.any);
    how.into().run(gpu, operands, &|operands| operands.tuples(gpu, batch))
}

/// Sets `target[o, n, i]` to the `k` with the least `updates[o, k, i]` among those with `indices[k] == n`.
/// `k` counts the indices in row-major order. A target that no index names keeps its value.
pub fn scatter_argmin<'a, T: Element, I: Integer>(
    gpu: &Gpu,
    updates: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Axis,
    ties: Ties,
    target: &mut Tensor<I>,
) -> Result<()> {
    let axis = target.any.axis("scatter_argmin", axis)?;
    let operands = operands("scatter_argmin", &updates.any, indices.into(), &target.any);
    scatter_extreme(gpu, &extremes::scatter_argmin::__KERNEL, operands, axis, ties)
}

/// Like [`scatter_argmin`], for the greatest.
pub fn scatter_argmax<'a, T: Element, I: Integer>(
    gpu: &Gpu,
    updates: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Axis,
    ties: Ties,
    target: &mut Tensor<I>,
) -> Result<()> {
    let axis = target.any.axis("scatter_argmax", axis)?;
    let operands = operands("scatter_argmax", &updates.any, indices.into(), &target.any);
    scatter_extreme(gpu, &extremes::scatter_argmax::__KERNEL, operands, axis, ties)
}

fn scatter_extreme(
    gpu: &Gpu,
    kernel: &Definition,
    operands: Operands,
    axis: usize,
    ties: Ties,
) -> Result<()> {
    check_positions(
        operands.operation,
        operands.indices.tensor.layout.size() as usize,
        operands.table.dtype,
    )?;
    grouped(gpu, kernel, operands.slices(axis)?, Some(Arg::scalar(ties.mask())))
}
