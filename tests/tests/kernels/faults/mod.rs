//! The kinds of fault that other GPU libraries have had, each on every executor.

mod addresses;
mod cuts;
mod floats;
mod updates;

use cosize::ops::{self, Reduction, Scatter};
use cosize::{Element, Gpu, Result, Tensor};
use cosize_tests::vector;

fn scattered<T: Element>(
    gpu: &Gpu,
    old: &[T],
    updates: &[T],
    indices: &[i32],
    how: impl Into<Scatter>,
) -> Result<Vec<T>> {
    let mut target = vector(gpu, old);
    ops::scatter(gpu, &vector(gpu, updates), &vector(gpu, indices), 0, how, &mut target)?;
    target.to_vec()
}

fn reduced<T: Element>(gpu: &Gpu, x: &Tensor<T>, reduction: Reduction) -> Result<T> {
    let mut out = Tensor::zeros(gpu, &[])?;
    ops::reduce(gpu, x, &(0..x.rank()).collect::<Vec<_>>(), reduction, &mut out)?;
    out.item()
}
