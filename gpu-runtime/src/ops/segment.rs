//! Ops along the runs of a [`Segments`].

use super::kernels::{bags, reductions, rows};
use super::reduction::check_positions;
use super::reshape::{around, expect_shape, spliced, vector};
use super::{Reduction, Scan};
use crate::error::{invalid, require};
use crate::launch::Arg;
use crate::tensor::AnyTensor;
use crate::{Axis, Element, Float, Gpu, Indices, Integer, Number, Result, Segments, Tensor};

/// `x` and `out` as (outer, axis, inner), where the axis of `out` has this extent.
fn arrange(
    operation: &'static str,
    x: &AnyTensor,
    segments: &Segments,
    axis: usize,
    (out, extent): (&AnyTensor, usize),
) -> Result<[AnyTensor; 2]> {
    let (found, items) = (x.extent(operation, axis)?, segments.items());
    require!(
        found == items,
        operation,
        "the segments cut {items} items, but axis {axis} of `x` has extent {found}"
    );
    expect_shape(operation, "out", out, &spliced(&x.shape(), axis..axis + 1, &[extent]))?;
    around([x, out].map(|tensor| (tensor, axis..axis + 1)))
}

/// Combines each run of `axis`. There, `out` has one position for each run. Its type may be wider.
pub fn segment_reduce<T: Element, O: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    segments: &Segments,
    axis: impl Axis,
    reduction: Reduction,
    out: &mut Tensor<O>,
) -> Result<()> {
    let axis = x.any.axis("segment_reduce", axis)?;
    reduction.check("segment_reduce", T::DTYPE, O::DTYPE)?;
    let [x, out] = arrange("segment_reduce", &x.any, segments, axis, (&out.any, segments.count()))?;
    let args = [Arg::any(&x), Arg::segments(segments), Arg::scalar(reduction.correction()), Arg::any(&out)];
    reductions::kernels(reduction).segments.launch(gpu, &[T::DTYPE, O::DTYPE], &args)
}

/// [`softmax`](super::softmax) within each run of `axis`. An item in no run is left as it is.
pub fn segment_softmax<T: Float>(
    gpu: &Gpu,
    x: &Tensor<T>,
    segments: &Segments,
    axis: impl Axis,
    out: &mut Tensor<T>,
) -> Result<()> {
    let axis = x.any.axis("segment_softmax", axis)?;
    let [x, out] = arrange("segment_softmax", &x.any, segments, axis, (&out.any, segments.items()))?;
    rows::segment_softmax::__KERNEL.launch(
        gpu,
        &[T::DTYPE],
        &[Arg::any(&x), Arg::segments(segments), Arg::any(&out)],
    )
}

/// [`scan`](super::scan) within each run of `axis`. An item in no run is left as it is.
pub fn segment_scan<T: Element, O: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    segments: &Segments,
    axis: impl Axis,
    how: impl Into<Scan>,
    out: &mut Tensor<O>,
) -> Result<()> {
    let axis = x.any.axis("segment_scan", axis)?;
    let how: Scan = how.into();
    let kernel = how.kernels("segment_scan", T::DTYPE, O::DTYPE)?.segments[usize::from(how.reverse)];
    let [x, out] = arrange("segment_scan", &x.any, segments, axis, (&out.any, segments.items()))?;
    kernel.launch(gpu, &[T::DTYPE, O::DTYPE], &[Arg::any(&x), Arg::segments(segments), Arg::any(&out)])
}

/// Sets each element of the vector `out` to the number of the run that holds that item.
/// An item in no run gets -1 or the greatest unsigned value.
pub fn segment_ids<I: Integer>(gpu: &Gpu, segments: &Segments, out: &mut Tensor<I>) -> Result<()> {
    // The mark for "no run" must be no run's number.
    let marks = usize::from(!segments.holds_all && !I::DTYPE.is_signed());
    check_positions("segment_ids", segments.count() + marks, I::DTYPE)?;
    expect_shape("segment_ids", "out", &out.any, &[segments.items()])?;
    rows::segment_ids::__KERNEL.launch(gpu, &[I::DTYPE], &[Arg::segments(segments), Arg::tensor(out)])
}

/// How [`embedding_bag`] pools rows. A bare [`Reduction`] stands for [`Bag::new`] of it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Bag<'a, O: Number> {
    reduction: Reduction,
    weights: Option<&'a Tensor<O>>,
}

impl<'a, O: Number> Bag<'a, O> {
    /// Pools by `Sum`, `Mean`, `Min` or `Max`.
    pub fn new(reduction: Reduction) -> Self {
        Self { reduction, weights: None }
    }

    /// Sums the rows, each times its weight. The weights have the shape of the indices.
    pub fn weighted(weights: &'a Tensor<O>) -> Self {
        Self { reduction: Reduction::Sum, weights: Some(weights) }
    }
}

impl<O: Number> From<Reduction> for Bag<'_, O> {
    fn from(reduction: Reduction) -> Self {
        Self::new(reduction)
    }
}

/// Gathers rows of `table` and pools each run of them, in one kernel: `out[b]` combines `table[indices[k]]` over
/// the `k` of bag `b`.
///
/// `bags` cuts the indices in row-major order. An index that is skipped, such as padding, is no part of its bag.
pub fn embedding_bag<'a, T: Number, O: Number>(
    gpu: &Gpu,
    table: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    bags: &Segments,
    how: impl Into<Bag<'a, O>>,
    out: &mut Tensor<O>,
) -> Result<()> {
    let Bag { reduction, weights } = how.into();
    pool(gpu, &table.any, &indices.into(), bags, (reduction, weights.map(|weights| &weights.any)), &out.any)
}

fn pool(
    gpu: &Gpu,
    table: &AnyTensor,
    indices: &Indices,
    bags: &Segments,
    (reduction, weights): (Reduction, Option<&AnyTensor>),
    out: &AnyTensor,
) -> Result<()> {
    const NAME: &str = "embedding_bag";
    let kernel = bags::kernel(reduction, weights.is_some())
        .ok_or_else(|| invalid!(NAME, "bags are pooled by Sum, Mean, Min or Max, but not {reduction:?}"))?;
    reduction.check(NAME, table.dtype, out.dtype)?;
    table.extent(NAME, 0)?;
    expect_shape(NAME, "out", out, &spliced(&table.shape(), 0..1, &[bags.count()]))?;
    weights.map_or(Ok(()), |weights| expect_shape(NAME, "weights", weights, &indices.tensor.shape()))?;

    let [table, out] = around([table, out].map(|tensor| (tensor, 0..1)))?.map(|tensor| tensor.select(0, 0));
    let (table, out) = (table?, out?);
    let (indices, weights) = (indices.viewed(vector(&indices.tensor)?), weights.map(vector).transpose()?);
    let inputs = [Arg::any(&table), Arg::indices(&indices), Arg::segments(bags)];
    let args: Vec<Arg> =
        inputs.into_iter().chain(weights.as_ref().map(Arg::any)).chain([Arg::any(&out)]).collect();
    kernel.launch(gpu, &[table.dtype, out.dtype], &args)
}
