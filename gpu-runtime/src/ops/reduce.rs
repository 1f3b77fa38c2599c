//! Ops along whole axes.

use smallvec::SmallVec;

use super::kernels::{extremes, reductions, rows};
use super::reduction::check_positions;
use super::reshape::{Joint, arranged, expect_shape, modes, partition};
use super::{Reduction, Ties};
use crate::error::require;
use crate::launch::{Arg, Definition};
use crate::tensor::AnyTensor;
use crate::{Axis, Dtype, Element, Float, Gpu, Integer, Result, Tensor};

/// The axes that stay, as `x` and `out` lay them out, and those of `x` that go, in row-major order.
fn split(
    operation: &'static str,
    x: &AnyTensor,
    axes: &[usize],
    out: &AnyTensor,
) -> Result<(Joint<2>, Joint<1>)> {
    for (position, &axis) in axes.iter().enumerate() {
        x.extent(operation, axis)?;
        require!(!axes[..position].contains(&axis), operation, "axis {axis} is in {axes:?} twice");
    }
    let [kept, reduced] = partition(x, axes);
    let out_modes = if out.layout.rank() == x.layout.rank() {
        let extents = x
            .shape()
            .into_iter()
            .enumerate()
            .map(|(axis, extent)| if axes.contains(&axis) { 1 } else { extent });
        expect_shape(operation, "out", out, &extents.collect::<Vec<_>>())?;
        let [kept, _] = partition(out, axes);
        kept
    } else {
        expect_shape(
            operation,
            "out",
            out,
            &kept.iter().map(|mode| mode.size() as usize).collect::<Vec<_>>(),
        )?;
        modes(out)
    };
    Ok((Joint::new([&kept, &out_modes]).sorted_by(0), Joint::new([&reduced])))
}

fn launch(
    gpu: &Gpu,
    kernel: &Definition,
    more_types: &[Dtype],
    [x, out]: [&AnyTensor; 2],
    (kept, reduced): (Joint<2>, Joint<1>),
    option: u32,
) -> Result<()> {
    let (x, out) = (arranged(x, [kept.mode(0), reduced.mode(0)])?, arranged(out, [kept.mode(1)])?);
    let types: SmallVec<[Dtype; 4]> = [x.dtype, out.dtype].iter().chain(more_types).copied().collect();
    kernel.launch(gpu, &types, &[Arg::any(&x), Arg::scalar(option), Arg::any(&out)])
}

/// Combines the elements of `x` along `axes`.
///
/// `out` has the other axes, and may keep these with extent 1. Its type may be wider than that of `x`.
pub fn reduce<T: Element, O: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axes: &[usize],
    reduction: Reduction,
    out: &mut Tensor<O>,
) -> Result<()> {
    reduce_any(gpu, &x.any, axes, reduction, &out.any)
}

fn reduce_any(gpu: &Gpu, x: &AnyTensor, axes: &[usize], reduction: Reduction, out: &AnyTensor) -> Result<()> {
    reduction.check("reduce", x.dtype, out.dtype)?;
    let (kept, reduced) = split("reduce", x, axes, out)?;
    launch(
        gpu,
        reductions::kernels(reduction).axis,
        &[],
        [x, out],
        (kept, reduced.sorted_by(0)),
        reduction.correction(),
    )
}

/// The position of the least element along `axes`, counted in row-major order over them. They must not be empty.
///
/// `out` has the other axes, and may keep these with extent 1.
pub fn argmin<T: Element, I: Integer>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axes: &[usize],
    ties: Ties,
    out: &mut Tensor<I>,
) -> Result<()> {
    extreme(gpu, ("argmin", &extremes::argmin::__KERNEL), &x.any, axes, ties, &out.any)
}

/// Like [`argmin`], for the greatest.
pub fn argmax<T: Element, I: Integer>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axes: &[usize],
    ties: Ties,
    out: &mut Tensor<I>,
) -> Result<()> {
    extreme(gpu, ("argmax", &extremes::argmax::__KERNEL), &x.any, axes, ties, &out.any)
}

fn extreme(
    gpu: &Gpu,
    (operation, kernel): (&'static str, &Definition),
    x: &AnyTensor,
    axes: &[usize],
    ties: Ties,
    out: &AnyTensor,
) -> Result<()> {
    let (kept, reduced) = split(operation, x, axes, out)?;
    let count = reduced.mode(0)?.size() as usize;
    require!(count > 0, operation, "axes {axes:?} of shape {:?} hold no element to pick", x.shape());
    check_positions(operation, count, out.dtype)?;
    // Positions of 32 bits are faster, where they will do.
    let is_long = count as u64 > gpu.target().longest_axis.into();
    launch(
        gpu,
        kernel,
        &[if is_long { Dtype::U64 } else { Dtype::U32 }],
        [x, out],
        (kept, reduced),
        ties.mask(),
    )
}

/// Runs a kernel on two tensors of one shape as (rows, `axis`). If `ordered`, the axis keeps its order.
pub(super) fn along(
    gpu: &Gpu,
    kernel: &Definition,
    x: &AnyTensor,
    axis: usize,
    ordered: bool,
    out: &AnyTensor,
) -> Result<()> {
    let ([x_rows, x_axis], [out_rows, out_axis]) = (partition(x, &[axis]), partition(out, &[axis]));
    let rows = Joint::new([&x_rows, &out_rows]).sorted_by(0);
    let row = Joint::new([&x_axis, &out_axis]);
    let row = if ordered { row } else { row.sorted_by(0) };
    let (x, out) = (arranged(x, [rows.mode(0), row.mode(0)])?, arranged(out, [rows.mode(1), row.mode(1)])?);
    kernel.launch(gpu, &[x.dtype, out.dtype], &[Arg::any(&x), Arg::any(&out)])
}

/// `exp(x)` over its sum along `axis`, without overflow. Minus infinity gives 0, and a row of nothing else NaN.
pub fn softmax<T: Float>(gpu: &Gpu, x: &Tensor<T>, axis: impl Axis, out: &mut Tensor<T>) -> Result<()> {
    let axis = x.any.axis("softmax", axis)?;
    x.any.extent("softmax", axis)?;
    expect_shape("softmax", "out", &out.any, &x.any.shape())?;
    along(gpu, &rows::softmax::__KERNEL, &x.any, axis, false, &out.any)
}
