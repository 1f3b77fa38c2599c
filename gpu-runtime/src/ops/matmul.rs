//! Matrix products.

use super::kernels::products;
use super::reshape::{Joint, arranged, expect_shape, modes};
use crate::error::{invalid, require};
use crate::launch::Arg;
use crate::tensor::{AnyTensor, merged};
use crate::{Gpu, Number, Result, Tensor};

/// The matrix product, as NumPy's `matmul`.
///
/// The last two axes of each tensor are its matrices, and the axes before those broadcast. A vector is a row on the left
/// and a column on the right, and `out` then lacks that axis. Sums are kept in `T::Acc` and round once, and integers wrap.
pub fn matmul<T: Number>(gpu: &Gpu, a: &Tensor<T>, b: &Tensor<T>, out: &mut Tensor<T>) -> Result<()> {
    multiply(gpu, &a.any, &b.any, &out.any)
}

const NAME: &str = "matmul";

/// That of the product.
pub(super) fn shape(a: &AnyTensor, b: &AnyTensor) -> Result<Vec<usize>> {
    let (left, right) = (a.shape(), b.shape());
    require!(
        !left.is_empty() && !right.is_empty(),
        NAME,
        "it takes no scalar, but the shapes are {left:?} and {right:?}"
    );
    let [(first, ours), (second, theirs)] =
        [&left, &right].map(|own| own.split_at(own.len().saturating_sub(2)));
    let (depth, inner) = (ours[ours.len() - 1], theirs[0]);
    require!(
        depth == inner,
        NAME,
        "the shapes {left:?} and {right:?} have the inner extents {depth} and {inner}"
    );
    let batch = broadcast(first, second)
        .ok_or_else(|| invalid!(NAME, "the batch axes of {left:?} and {right:?} do not broadcast"))?;
    Ok([&batch, &ours[..ours.len() - 1], &theirs[1..]].concat())
}

fn multiply(gpu: &Gpu, a: &AnyTensor, b: &AnyTensor, out: &AnyTensor) -> Result<()> {
    let shape = shape(a, b)?;
    expect_shape(NAME, "out", out, &shape)?;
    let [has_rows, has_columns] = [a, b].map(|own| own.layout.rank() > 1);
    let last = shape.len() - usize::from(has_rows) - usize::from(has_columns);
    let is_shared = b.shape().iter().rev().skip(2).all(|&extent| extent == 1);
    let out = with_axis(&with_axis(out, last, has_rows)?, last + 1, has_columns)?;
    let [a, b] = [with_axis(a, 0, has_rows)?, with_axis(b, 1, has_columns)?].map(|own| {
        let own_shape = own.shape();
        own.broadcast(&[&shape[..last], &own_shape[own_shape.len() - 2..]].concat())
    });
    let (a, b) = (a?, b?);
    let all = [&a, &b, &out].map(modes);
    // Matrices that all meet the same one are one tall matrix.
    let outer = if is_shared { 0 } else { last };
    let batch = Joint::new(all.each_ref().map(|own| &own[..outer])).sorted_by(2);
    let rows = Joint::new([&all[0][outer..=last], &all[2][outer..=last]]).sorted_by(1);
    let mode = |tensor: usize, axis: usize| Ok(all[tensor][axis].clone());
    let views = [
        arranged(&a, [batch.mode(0), rows.mode(0), mode(0, last + 1)])?,
        arranged(&b, [batch.mode(1), mode(1, last), mode(1, last + 1)])?,
        arranged(&out, [batch.mode(2), rows.mode(1), mode(2, last + 1)])?,
    ];
    products::matmul::__KERNEL.launch(gpu, &[out.dtype], &views.each_ref().map(Arg::any))
}

/// `tensor` with an axis of one step at `position`, unless that axis `is_there`.
fn with_axis(tensor: &AnyTensor, position: usize, is_there: bool) -> Result<AnyTensor> {
    let mut modes = modes(tensor);
    if !is_there {
        modes.insert(position, merged(&[])?);
    }
    tensor.with_modes(0, modes)
}

/// The shape that both can be repeated to.
fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let extent = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let common = |back| match (extent(a, back), extent(b, back)) {
        (1, extent) | (extent, 1) => Some(extent),
        (a, b) => (a == b).then_some(a),
    };
    (1..=a.len().max(b.len())).rev().map(common).collect()
}
