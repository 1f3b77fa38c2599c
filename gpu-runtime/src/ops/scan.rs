//! Running reductions.

use super::Reduction;
use super::kernels::scans::{self, Scans};
use super::reduce::along;
use super::reshape::expect_shape;
use crate::error::invalid;
use crate::tensor::AnyTensor;
use crate::{Axis, Dtype, Element, Gpu, Result, Tensor};

/// How to scan. A bare [`Reduction`] stands for [`Scan::new`] of it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scan {
    reduction: Reduction,
    exclusive: bool,
    pub(super) reverse: bool,
}

impl Scan {
    /// An inclusive, forward scan by `Sum`, `Product`, `Min`, `Max`, `And`, `Or` or `LogSumExp`.
    pub fn new(reduction: Reduction) -> Self {
        Self { reduction, exclusive: false, reverse: false }
    }

    /// Leaves each element out of its own result.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Starts from the end of the axis, or of each run.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    pub(super) fn kernels(self, operation: &'static str, input: Dtype, output: Dtype) -> Result<Scans> {
        let Self { reduction, exclusive, .. } = self;
        let kernels = scans::kernels(reduction, exclusive).ok_or_else(|| {
            invalid!(
                operation,
                "a scan takes Sum, Product, Min, Max, And, Or or LogSumExp, but not {reduction:?}"
            )
        })?;
        reduction.check(operation, input, output).map(|()| kernels)
    }

    fn run(self, gpu: &Gpu, x: &AnyTensor, axis: usize, out: &AnyTensor) -> Result<()> {
        let kernel = self.kernels("scan", x.dtype, out.dtype)?.axis;
        x.extent("scan", axis)?;
        expect_shape("scan", "out", out, &x.shape())?;
        let directed = |tensor: &AnyTensor| if self.reverse { tensor.flip(axis) } else { Ok(tensor.clone()) };
        along(gpu, kernel, &directed(x)?, axis, true, &directed(out)?)
    }
}

impl From<Reduction> for Scan {
    fn from(reduction: Reduction) -> Self {
        Self::new(reduction)
    }
}

/// Sets each element of `out` to the reduction of `x` up to there along `axis`. Its type may be wider.
pub fn scan<T: Element, O: Element>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    how: impl Into<Scan>,
    out: &mut Tensor<O>,
) -> Result<()> {
    let axis = x.any.axis("scan", axis)?;
    how.into().run(gpu, &x.any, axis, &out.any)
}
