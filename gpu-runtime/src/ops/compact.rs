//! Keeping the items whose flag is set.

use cosize_codegen::dtype::Dtype;

use super::kernels::compaction as kernels;
use super::order::bits;
use super::reduction::check_positions;
use super::reshape::{around, expect_apart, expect_shape, spliced, vector};
use crate::error::require;
use crate::index::narrow;
use crate::launch::Arg;
use crate::tensor::AnyTensor;
use crate::{Axis, Element, Gpu, Integer, Result, Tensor};

/// The bits of which an element that is not zero has any, as an unsigned integer of its size.
fn mask(dtype: Dtype) -> Arg<'static> {
    Arg::bits(dtype.unsigned(), u64::MAX >> (64 - dtype.bits() + u32::from(dtype.is_float())))
}

/// `count`, which has one element, with no axes.
pub(super) fn as_count(operation: &'static str, count: &Tensor<u32>) -> Result<AnyTensor> {
    require!(count.len() == 1, operation, "`count` must have one element, but has shape {:?}", count.shape());
    count.any.reshape(&[])
}

/// Copies the slices of `x` along `axis` whose flag in the vector `keep` is not zero to the start of that axis of `out`,
/// in order, and sets `count` to their number.
///
/// That axis of `out` may have any extent. Its rest is left as it is. If it is too short, reading `out` or `count`
/// is an index error.
pub fn compact<T: Element, F: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    keep: &Tensor<F>,
    axis: impl Axis,
    out: &mut Tensor<T>,
    count: &mut Tensor<u32>,
) -> Result<()> {
    let axis = x.any.axis("compact", axis)?;
    compact_any(gpu, &bits(&x.any), &keep.any, axis, &bits(&out.any), &as_count("compact", count)?)
}

fn compact_any(
    gpu: &Gpu,
    x: &AnyTensor,
    keep: &AnyTensor,
    axis: usize,
    out: &AnyTensor,
    count: &AnyTensor,
) -> Result<()> {
    const NAME: &str = "compact";
    let (items, room) = (x.extent(NAME, axis)?, out.extent(NAME, axis)?);
    narrow(NAME, items)?;
    expect_shape(NAME, "keep", keep, &[items])?;
    expect_shape(NAME, "out", out, &spliced(&x.shape(), axis..axis + 1, &[room]))?;
    let [x, out] = around([x, out].map(|tensor| (tensor, axis..axis + 1)))?;
    if let [1, _, 1] = x.shape()[..] {
        let (flags, x, out) = (bits(keep), vector(&x)?, vector(&out)?);
        let args = [Arg::any(&flags), mask(keep.dtype), Arg::any(&x), Arg::any(&out), Arg::any(count)];
        return kernels::compact::__KERNEL.launch(gpu, &[flags.dtype, x.dtype], &args);
    }
    expect_apart(NAME, &[("x", &x), ("out", &out), ("count", count)])?;
    let kept = AnyTensor::temporary(gpu, Dtype::U32, &[room])?;
    positions(gpu, keep, &kept, count)?;
    kernels::compact_slices::__KERNEL.launch(gpu, &[x.dtype], &[&x, &kept, count, &out].map(Arg::any))
}

fn positions(gpu: &Gpu, x: &AnyTensor, out: &AnyTensor, count: &AnyTensor) -> Result<()> {
    let flags = vector(&bits(x))?;
    let args = [Arg::any(&flags), mask(x.dtype), Arg::any(out), Arg::any(count)];
    kernels::nonzero::__KERNEL.launch(gpu, &[flags.dtype, out.dtype], &args)
}

/// Finds the elements of `x` that are not zero, in row-major order, and sets `count` to their number.
///
/// A vector `out` gets their row-major positions, and one of the shape `[room, rank]` their coordinates. It is filled
/// as in [`compact`].
pub fn nonzero<T: Element, I: Integer>(
    gpu: &Gpu,
    x: &Tensor<T>,
    out: &mut Tensor<I>,
    count: &mut Tensor<u32>,
) -> Result<()> {
    nonzero_any(gpu, &x.any, &out.any, &as_count("nonzero", count)?)
}

fn nonzero_any(gpu: &Gpu, x: &AnyTensor, out: &AnyTensor, count: &AnyTensor) -> Result<()> {
    const NAME: &str = "nonzero";
    let (shape, room) = (x.shape(), out.extent(NAME, 0)?);
    let mut stride = narrow(NAME, x.layout.size() as usize)?;
    if out.layout.rank() == 1 {
        check_positions(NAME, stride as usize, out.dtype)?;
        return positions(gpu, x, out, count);
    }
    expect_shape(NAME, "out", out, &[room, shape.len()])?;
    shape.iter().try_for_each(|&extent| check_positions(NAME, extent, out.dtype))?;
    expect_apart(NAME, &[("x", x), ("out", out), ("count", count)])?;
    let found = AnyTensor::temporary(gpu, Dtype::U32, &[room])?;
    positions(gpu, x, &found, count)?;
    for (axis, &extent) in shape.iter().enumerate() {
        let (extent, column) = (extent as u32, out.select(1, axis)?);
        stride /= extent.max(1);
        let args =
            [Arg::any(&found), Arg::any(count), Arg::scalar(stride), Arg::scalar(extent), Arg::any(&column)];
        kernels::coordinates::__KERNEL.launch(gpu, &[out.dtype], &args)?;
    }
    Ok(())
}
