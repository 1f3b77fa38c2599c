//! The ops, in a form that allocates its row-major results and returns them.
//!
//! Results have the type of the input, and positions and counts are `u32`. For another type, or to write into a view,
//! use the op of the same name in [`ops`](super). A scatter updates its target, and so has only that form.
//!
//! The memory comes from the device's pool, and goes back there, so a loop of these allocates only at its start.
//!
//! ```
//! use cosize::ops::{Reduction, new};
//! use cosize::{Gpu, Tensor};
//! let gpu = Gpu::new()?;
//! let table = Tensor::from_slice(&gpu, &[1, 2, 3, 4, 5, 6], &[3, 2])?;
//! let rows = new::gather(&gpu, &table, &Tensor::from_slice(&gpu, &[2, 0], &[2])?, 0)?;
//! assert_eq!(new::reduce(&gpu, &rows, &[-1], Reduction::Sum)?.to_vec()?, [11, 3]);
//! # Ok::<(), cosize::Error>(())
//! ```

use super::reshape::spliced;
use super::{Attention, Bag, Gather, Order, Reduction, Runs, Scan, Side, Sort, Ties};
use crate::error::require;
use crate::tensor::AnyTensor;
use crate::{Axis, Element, Float, Gpu, Indices, Number, Result, Segments, Tensor};

/// A tensor for launches that write all of it.
fn blank<T: Element>(gpu: &Gpu, shape: &[usize]) -> Result<Tensor<T>> {
    AnyTensor::result(gpu, T::DTYPE, shape, None).map(Tensor::typed)
}

fn written<T: Element>(
    gpu: &Gpu,
    shape: &[usize],
    write: impl FnOnce(&mut Tensor<T>) -> Result<()>,
) -> Result<Tensor<T>> {
    let mut out = blank(gpu, shape)?;
    write(&mut out).map(|()| out)
}

/// A tensor for an op that leaves the items after the last segment as they are.
fn for_segments<T: Element>(gpu: &Gpu, shape: &[usize], segments: &Segments) -> Result<Tensor<T>> {
    if segments.holds_all { blank(gpu, shape) } else { fill(gpu, T::default(), shape) }
}

/// The shape of `x` with other extents in the place of an axis.
fn replaced(x: &AnyTensor, axis: usize, extents: &[usize]) -> Vec<usize> {
    spliced(&x.shape(), axis..axis + 1, extents)
}

/// The positions of `axes`, and the shape without them.
fn reduced(operation: &'static str, x: &AnyTensor, axes: &[impl Axis]) -> Result<(Vec<usize>, Vec<usize>)> {
    let axes = axes.iter().map(|&axis| x.axis(operation, axis)).collect::<Result<Vec<_>>>()?;
    let kept = x.shape().into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
    let shape = kept.map(|(_, extent)| extent).collect();
    Ok((axes, shape))
}

/// A tensor with `value` in every element.
pub fn fill<T: Element>(gpu: &Gpu, value: T, shape: &[usize]) -> Result<Tensor<T>> {
    written(gpu, shape, |out| super::fill(gpu, value, out))
}

/// A tensor whose elements are their own positions on `axis`.
pub fn iota<T: Number>(gpu: &Gpu, axis: impl Axis, shape: &[usize]) -> Result<Tensor<T>> {
    written(gpu, shape, |out| super::iota(gpu, axis, out))
}

/// A row-major copy of any view.
pub fn copy<T: Element>(gpu: &Gpu, x: &Tensor<T>) -> Result<Tensor<T>> {
    written(gpu, &x.any.shape(), |out| super::copy(gpu, x, out))
}

/// The result of [`ops::cast`](super::cast), as in `new::cast::<f16>(&gpu, &x)`.
pub fn cast<O: Element>(gpu: &Gpu, x: &Tensor<impl Element>) -> Result<Tensor<O>> {
    written(gpu, &x.any.shape(), |out| super::cast(gpu, x, out))
}

/// The result of [`ops::gather`](super::gather()).
pub fn gather<'a, T: Element>(
    gpu: &Gpu,
    data: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Into<Gather<T>>,
) -> Result<Tensor<T>> {
    let (indices, how) = (indices.into(), axis.into());
    let shape = replaced(&data.any, data.any.numbered_axis("gather", how.axis)?, &indices.tensor.shape());
    written(gpu, &shape, |out| super::gather(gpu, data, indices, how, out))
}

/// The result of [`ops::gather_elements`](super::gather_elements).
pub fn gather_elements<'a, T: Element>(
    gpu: &Gpu,
    data: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    axis: impl Into<Gather<T>>,
) -> Result<Tensor<T>> {
    let indices = indices.into();
    written(gpu, &indices.tensor.shape(), |out| super::gather_elements(gpu, data, indices, axis, out))
}

/// The result of [`ops::gather_nd`](super::gather_nd).
pub fn gather_nd<'a, T: Element>(
    gpu: &Gpu,
    data: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    batch: impl Into<Gather<T>>,
) -> Result<Tensor<T>> {
    let (indices, how) = (indices.into(), batch.into());
    let (mut shape, own) = (indices.tensor.shape(), data.any.shape());
    let indexed = how.batch()?.saturating_add(shape.pop().unwrap_or(0));
    shape.extend_from_slice(own.get(indexed..).unwrap_or_default());
    written(gpu, &shape, |out| super::gather_nd(gpu, data, indices, how, out))
}

/// The result of [`ops::reduce`](super::reduce()), without the `axes`.
pub fn reduce<T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axes: &[impl Axis],
    reduction: Reduction,
) -> Result<Tensor<T>> {
    let (axes, shape) = reduced("reduce", &x.any, axes)?;
    written(gpu, &shape, |out| super::reduce(gpu, x, &axes, reduction, out))
}

/// The result of [`ops::argmin`](super::argmin), without the `axes`.
pub fn argmin<T: Element>(gpu: &Gpu, x: &Tensor<T>, axes: &[impl Axis], ties: Ties) -> Result<Tensor<u32>> {
    let (axes, shape) = reduced("argmin", &x.any, axes)?;
    written(gpu, &shape, |out| super::argmin(gpu, x, &axes, ties, out))
}

/// The result of [`ops::argmax`](super::argmax), without the `axes`.
pub fn argmax<T: Element>(gpu: &Gpu, x: &Tensor<T>, axes: &[impl Axis], ties: Ties) -> Result<Tensor<u32>> {
    let (axes, shape) = reduced("argmax", &x.any, axes)?;
    written(gpu, &shape, |out| super::argmax(gpu, x, &axes, ties, out))
}

/// The result of [`ops::scan`](super::scan()).
pub fn scan<T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    how: impl Into<Scan>,
) -> Result<Tensor<T>> {
    written(gpu, &x.any.shape(), |out| super::scan(gpu, x, axis, how, out))
}

/// The result of [`ops::softmax`](super::softmax).
pub fn softmax<T: Float>(gpu: &Gpu, x: &Tensor<T>, axis: impl Axis) -> Result<Tensor<T>> {
    written(gpu, &x.any.shape(), |out| super::softmax(gpu, x, axis, out))
}

/// The result of [`ops::segment_reduce`](super::segment_reduce).
pub fn segment_reduce<T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    segments: &Segments,
    axis: impl Axis,
    reduction: Reduction,
) -> Result<Tensor<T>> {
    let shape = replaced(&x.any, x.any.axis("segment_reduce", axis)?, &[segments.count()]);
    written(gpu, &shape, |out| super::segment_reduce(gpu, x, segments, axis, reduction, out))
}

/// The result of [`ops::segment_scan`](super::segment_scan). Items in no segment give 0.
pub fn segment_scan<T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    segments: &Segments,
    axis: impl Axis,
    how: impl Into<Scan>,
) -> Result<Tensor<T>> {
    let mut out = for_segments(gpu, &x.any.shape(), segments)?;
    super::segment_scan(gpu, x, segments, axis, how, &mut out).map(|()| out)
}

/// The result of [`ops::segment_softmax`](super::segment_softmax). Items in no segment give 0.
pub fn segment_softmax<T: Float>(
    gpu: &Gpu,
    x: &Tensor<T>,
    segments: &Segments,
    axis: impl Axis,
) -> Result<Tensor<T>> {
    let mut out = for_segments(gpu, &x.any.shape(), segments)?;
    super::segment_softmax(gpu, x, segments, axis, &mut out).map(|()| out)
}

/// The result of [`ops::segment_ids`](super::segment_ids).
pub fn segment_ids(gpu: &Gpu, segments: &Segments) -> Result<Tensor<u32>> {
    written(gpu, &[segments.items()], |out| super::segment_ids(gpu, segments, out))
}

/// The result of [`ops::embedding_bag`](super::embedding_bag).
pub fn embedding_bag<'a, T: Number>(
    gpu: &Gpu,
    table: &Tensor<T>,
    indices: impl Into<Indices<'a>>,
    bags: &Segments,
    how: impl Into<Bag<'a, T>>,
) -> Result<Tensor<T>> {
    let shape = replaced(&table.any, table.any.axis("embedding_bag", 0)?, &[bags.count()]);
    written(gpu, &shape, |out| super::embedding_bag(gpu, table, indices, bags, how, out))
}

/// The result of [`ops::sort`](super::sort()).
pub fn sort<'a, T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    how: impl Into<Sort<'a>>,
) -> Result<Tensor<T>> {
    written(gpu, &x.any.shape(), |out| super::sort(gpu, x, axis, how, out))
}

/// The result of [`ops::argsort`](super::argsort).
pub fn argsort<'a, T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    how: impl Into<Sort<'a>>,
) -> Result<Tensor<u32>> {
    written(gpu, &x.any.shape(), |out| super::argsort(gpu, x, axis, how, out))
}

/// The keys and the values of [`ops::sort_pairs`](super::sort_pairs).
pub fn sort_pairs<'a, T: Element, V: Element>(
    gpu: &Gpu,
    keys: &Tensor<T>,
    values: &Tensor<V>,
    axis: impl Axis,
    how: impl Into<Sort<'a>>,
) -> Result<(Tensor<T>, Tensor<V>)> {
    let mut out = (blank(gpu, &keys.any.shape())?, blank(gpu, &keys.any.shape())?);
    super::sort_pairs(gpu, keys, values, axis, how, &mut out.0, &mut out.1).map(|()| out)
}

/// The values and the positions of [`ops::top_k`](super::top_k()).
pub fn top_k<T: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    k: usize,
    order: Order,
) -> Result<(Tensor<T>, Tensor<u32>)> {
    let axis = x.any.axis("top_k", axis)?;
    let extent = x.any.extent("top_k", axis)?;
    require!(k <= extent, "top_k", "k is {k}, but axis {axis} has extent {extent}");
    let shape = replaced(&x.any, axis, &[k]);
    let mut out = (blank(gpu, &shape)?, blank(gpu, &shape)?);
    super::top_k(gpu, x, axis, k, order, &mut out.0, &mut out.1).map(|()| out)
}

/// The result of [`ops::search_sorted`](super::search_sorted).
pub fn search_sorted<T: Element>(
    gpu: &Gpu,
    sorted: &Tensor<T>,
    values: &Tensor<T>,
    side: Side,
) -> Result<Tensor<u32>> {
    written(gpu, &values.any.shape(), |out| super::search_sorted(gpu, sorted, values, side, out))
}

/// Room for entries, which is zero after the last, and their count.
fn counted<T: Element>(
    gpu: &Gpu,
    shape: &[usize],
    write: impl FnOnce(&mut Tensor<T>, &mut Tensor<u32>) -> Result<()>,
) -> Result<(Tensor<T>, Tensor<u32>)> {
    let mut out = (fill(gpu, T::default(), shape)?, blank(gpu, &[])?);
    write(&mut out.0, &mut out.1).map(|()| out)
}

/// The slices that [`ops::compact`](super::compact()) keeps and then zeros, in the shape of `x`, and their count.
pub fn compact<T: Element, F: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    keep: &Tensor<F>,
    axis: impl Axis,
) -> Result<(Tensor<T>, Tensor<u32>)> {
    counted(gpu, &x.any.shape(), |out, count| super::compact(gpu, x, keep, axis, out, count))
}

/// The row-major positions of [`ops::nonzero`](super::nonzero) and then zeros, in a vector, and their count.
pub fn nonzero<T: Element>(gpu: &Gpu, x: &Tensor<T>) -> Result<(Tensor<u32>, Tensor<u32>)> {
    counted(gpu, &[x.len()], |out, count| super::nonzero(gpu, x, out, count))
}

/// The values of [`ops::runs`](super::runs()) and then zeros, in a vector, and their count.
pub fn runs<T: Element>(gpu: &Gpu, x: &Tensor<T>) -> Result<(Tensor<T>, Tensor<u32>)> {
    counted(gpu, &[x.len()], |values, count| super::runs(gpu, x, Runs::new(values, count)))
}

/// The values of [`ops::unique`](super::unique) and then zeros, in a vector, and their count.
pub fn unique<T: Element>(gpu: &Gpu, x: &Tensor<T>) -> Result<(Tensor<T>, Tensor<u32>)> {
    counted(gpu, &[x.len()], |values, count| super::unique(gpu, x, Runs::new(values, count)))
}

/// The matrix product.
pub fn matmul<T: Number>(gpu: &Gpu, a: &Tensor<T>, b: &Tensor<T>) -> Result<Tensor<T>> {
    written(gpu, &super::matmul::shape(&a.any, &b.any)?, |out| super::matmul(gpu, a, b, out))
}

/// The values, mixed for each query.
pub fn attention<T: Float>(
    gpu: &Gpu,
    q: &Tensor<T>,
    k: &Tensor<T>,
    v: &Tensor<T>,
    attention: Attention,
) -> Result<Tensor<T>> {
    let mut shape = q.shape();
    shape.pop();
    shape.extend(v.shape().last());
    written(gpu, &shape, |out| super::attention(gpu, q, k, v, attention, out))
}
