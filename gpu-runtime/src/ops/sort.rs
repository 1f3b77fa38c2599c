//! Stable sorts along an axis, whole or within segments.

use cosize_codegen::dtype::Dtype;

use super::kernels::order as kernels;
use super::order::{BY_SMALL_KEYS, KEYS, Order, PAIRS, POSITIONS, Sorter, bits, rows};
use super::reduction::check_positions;
use super::reshape::expect_shape;
use crate::error::require;
use crate::launch::{Arg, Definition};
use crate::tensor::AnyTensor;
use crate::{Axis, Element, Gpu, Integer, Result, Segments, Tensor};

/// How to sort. A bare [`Order`] stands for [`Sort::new`] of it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sort<'a> {
    order: Order,
    segments: Option<&'a Segments>,
}

impl From<Order> for Sort<'_> {
    fn from(order: Order) -> Self {
        Self::new(order)
    }
}

impl<'a> Sort<'a> {
    /// Sorts the whole axis.
    pub fn new(order: Order) -> Self {
        Self { order, segments: None }
    }

    /// Sorts each run of the axis by itself. Positions still count from the start of the axis.
    /// An item in no run keeps its place.
    pub fn within(self, segments: &'a Segments) -> Self {
        Self { segments: Some(segments), ..self }
    }

    /// Runs `whole`, or within segments `arrange`, on the inputs and then the outputs, which have one shape.
    fn run<const N: usize>(
        self,
        gpu: &Gpu,
        (operation, whole, arrange): (&'static str, &Sorter, &Definition),
        tensors: [(&str, &AnyTensor); N],
        axis: usize,
    ) -> Result<()> {
        let (name, keys) = tensors[0];
        let extent = keys.extent(operation, axis)?;
        tensors.iter().try_for_each(|(name, tensor)| expect_shape(operation, name, tensor, &keys.shape()))?;
        let tensors = rows(tensors.map(|(_, tensor)| tensor), axis)?;
        let Some(segments) = self.segments else { return whole.run(gpu, self.order, &tensors.each_ref()) };
        let items = segments.items();
        require!(
            extent == items,
            operation,
            "the segments cut {items} items, but axis {axis} of `{name}` has extent {extent}"
        );

        let origins = origins_within(gpu, &tensors[0], self.order, segments)?;
        let tensors = tensors.each_ref().map(bits);
        let args: Vec<_> = [Arg::any(&origins), Arg::segments(segments)]
            .into_iter()
            .chain(tensors.iter().map(Arg::any))
            .collect();
        arrange.launch(gpu, &[tensors[0].dtype, tensors[N - 1].dtype], &args)
    }
}

/// Where each entry of the rows of `keys`, sorted within `segments`, comes from. A sort of whole rows is followed by
/// one by segment, so the cost does not depend on the segments' lengths.
fn origins_within(gpu: &Gpu, keys: &AnyTensor, order: Order, segments: &Segments) -> Result<AnyTensor> {
    let words = || AnyTensor::temporary(gpu, Dtype::U32, &keys.shape());
    let (by_key, owners, origins) = (words()?, words()?, words()?);
    POSITIONS.run(gpu, order, &[keys, &by_key])?;
    kernels::owners::__KERNEL.launch(
        gpu,
        &[],
        &[Arg::any(&by_key), Arg::segments(segments), Arg::any(&owners)],
    )?;
    BY_SMALL_KEYS.run_below(gpu, segments.count(), &[&owners, &by_key, &origins])?;
    Ok(origins)
}

/// Sorts `x` along `axis`, stably. The elements keep their bits.
pub fn sort<'a, T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    how: impl Into<Sort<'a>>,
    out: &mut Tensor<T>,
) -> Result<()> {
    let axis = x.any.axis("sort", axis)?;
    let kernels = ("sort", &KEYS, &kernels::arrange_keys::__KERNEL);
    how.into().run(gpu, kernels, [("x", &x.any), ("out", &out.any)], axis)
}

/// The position on `axis` that each element of [`sort`]'s result has in `x`. The type of `out` must hold them all.
pub fn argsort<'a, T: Element, I: Integer>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    how: impl Into<Sort<'a>>,
    out: &mut Tensor<I>,
) -> Result<()> {
    let axis = x.any.axis("argsort", axis)?;
    check_positions("argsort", x.any.extent("argsort", axis)?, I::DTYPE)?;
    let kernels = ("argsort", &POSITIONS, &kernels::arrange_positions::__KERNEL);
    how.into().run(gpu, kernels, [("x", &x.any), ("out", &out.any)], axis)
}

/// Sorts `keys` as [`sort`] does, and moves each of `values`, which has the same shape, with its key.
pub fn sort_pairs<'a, T: Element, V: Element>(
    gpu: &Gpu,
    keys: &Tensor<T>,
    values: &Tensor<V>,
    axis: impl Axis,
    how: impl Into<Sort<'a>>,
    sorted_keys: &mut Tensor<T>,
    sorted_values: &mut Tensor<V>,
) -> Result<()> {
    let axis = keys.any.axis("sort_pairs", axis)?;
    let tensors = [
        ("keys", &keys.any),
        ("values", &values.any),
        ("sorted_keys", &sorted_keys.any),
        ("sorted_values", &sorted_values.any),
    ];
    how.into().run(gpu, ("sort_pairs", &PAIRS, &kernels::arrange_pairs::__KERNEL), tensors, axis)
}
