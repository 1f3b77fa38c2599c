//! Ops that write each element on its own.

use super::kernels::moves;
use super::reduction::check_positions;
use super::reshape::{Joint, around, arranged, expect_shape, modes};
use crate::launch::Arg;
use crate::tensor::AnyTensor;
use crate::{Axis, Element, Gpu, Number, Result, Tensor};

/// Sets every element of `out` to `value`.
pub fn fill<T: Element>(gpu: &Gpu, value: T, out: &mut Tensor<T>) -> Result<()> {
    fill_any(gpu, Arg::scalar(value), &out.any)
}

pub(super) fn fill_any(gpu: &Gpu, value: Arg, out: &AnyTensor) -> Result<()> {
    let mut rest = Joint::new([&modes(out)]).sorted_by(0);
    let fastest = rest.take_first();
    let out = arranged(out, [rest.mode(0), fastest.mode(0)])?;
    moves::fill::__KERNEL.launch(gpu, &[out.dtype], &[value, Arg::any(&out)])
}

/// Sets every element of `out` to its own position on `axis`. An integer type must hold them all.
pub fn iota<T: Number>(gpu: &Gpu, axis: impl Axis, out: &mut Tensor<T>) -> Result<()> {
    let axis = out.any.axis("iota", axis)?;
    iota_any(gpu, axis, &out.any)
}

pub(super) fn iota_any(gpu: &Gpu, axis: usize, out: &AnyTensor) -> Result<()> {
    check_positions("iota", out.extent("iota", axis)?, out.dtype)?;
    let [out] = around([(out, axis..axis + 1)])?;
    moves::iota::__KERNEL.launch(gpu, &[out.dtype], &[Arg::any(&out)])
}

/// Copies a view to another of the same shape. With a transposed or permuted view, this is a transpose.
pub fn copy<T: Element>(gpu: &Gpu, x: &Tensor<T>, out: &mut Tensor<T>) -> Result<()> {
    copy_any(gpu, &x.any, &out.any)
}

/// Like [`copy`], converting each element as Rust's `as` does. Any non-zero value becomes a true bool.
pub fn cast<T: Element, O: Element>(gpu: &Gpu, x: &Tensor<T>, out: &mut Tensor<O>) -> Result<()> {
    copy_any(gpu, &x.any, &out.any)
}

pub(crate) fn copy_any(gpu: &Gpu, x: &AnyTensor, out: &AnyTensor) -> Result<()> {
    expect_shape("copy", "out", out, &x.shape())?;
    let mut rest = Joint::new([&modes(x), &modes(out)]).sorted_by(1);
    let written = rest.take_first();
    let read = rest.take_fastest(0);
    let view = |tensor, t| arranged(tensor, [rest.mode(t), read.mode(t), written.mode(t)]);
    let (x, out) = (view(x, 0)?, view(out, 1)?);
    let args = [Arg::any(&x), Arg::any(&out)];
    match x.dtype == out.dtype {
        true => moves::copy::__KERNEL.launch(gpu, &[x.dtype], &args),
        false => moves::cast::__KERNEL.launch(gpu, &[x.dtype, out.dtype], &args),
    }
}
