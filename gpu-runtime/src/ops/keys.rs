//! Turning indices into checked u32 positions, and grouping by them.

use cosize_codegen::dtype::Dtype;
use cosize_layout::Layout;

use super::copy::{fill_any, iota_any};
use super::kernels::keys;
use super::reshape::{arranged, column, modes, spliced, vector};
use crate::launch::Arg;
use crate::storage::Storage;
use crate::tensor::{AnyTensor, merged};
use crate::{Gpu, Groups, Indices, Result, Tensor};

/// Sorts items by the position, on an axis of this `extent`, that their index names. The sort is stable, and its
/// cost follows the number of indices.
///
/// An item whose index is out of range belongs to no group. Unless the policy skips it, that is also an error,
/// which comes back from whatever is computed with the groups.
pub fn group_by<'a>(gpu: &Gpu, indices: impl Into<Indices<'a>>, extent: usize) -> Result<Groups> {
    group(gpu, &indices.into(), extent)
}

pub(super) fn group(gpu: &Gpu, indices: &Indices, extent: usize) -> Result<Groups> {
    if let Some(groups) = indices.groups.filter(|groups| groups.touched().extent() == extent) {
        return Ok(groups.clone());
    }
    Groups::new(gpu, &indices.tensor.shape(), extent, |keys| {
        linearise(gpu, &indices.viewed(column(&indices.tensor)?), extent, &column(keys)?)
    })
}

/// For indices (outer, items, inner) on the middle axis of (outer, `extent`, inner): the row-major position in that.
pub(super) fn linearise(gpu: &Gpu, indices: &Indices, extent: usize, keys: &AnyTensor) -> Result<()> {
    keys::resolve_indices::__KERNEL.launch(
        gpu,
        &[],
        &[Arg::indices(indices), Arg::extent(extent), Arg::any(keys)],
    )
}

/// For tuples along the last axis of `indices`: their row-major positions in `shape`, as a vector.
/// The first `batch` axes of both are shared, and the tuples index the rest of `shape`.
pub(super) fn linearise_tuples(
    gpu: &Gpu,
    indices: &Indices,
    shape: &[usize],
    batch: usize,
) -> Result<AnyTensor> {
    let component = |position| indices.tensor.select(indices.tensor.layout.rank() - 1, position);
    let first = component(0)?;
    let first_modes = modes(&first);
    let first =
        arranged(&first, [merged(&first_modes[..batch]), merged(&first_modes[batch..]), merged(&[])])?;
    let keys = AnyTensor::dense(Dtype::U32, &first.shape(), |bytes| Storage::temporary(gpu, bytes))?;
    linearise(gpu, &indices.viewed(first), shape[batch], &keys)?;
    let keys = vector(&keys)?;
    for (position, &extent) in shape[batch..].iter().enumerate().skip(1) {
        append_axis(gpu, &indices.viewed(component(position)?), extent, &keys)?;
    }
    Ok(keys)
}

/// For indices that each replace their own coordinate on `axis`: the row-major positions in `shape`, as a vector.
pub(super) fn linearise_elements(
    gpu: &Gpu,
    indices: &Indices,
    shape: &[usize],
    axis: usize,
) -> Result<AnyTensor> {
    let words = |shape: &[usize]| AnyTensor::dense(Dtype::U32, shape, |bytes| Storage::temporary(gpu, bytes));
    let own = indices.tensor.shape();
    let keys = vector(&words(&own)?)?;
    fill_any(gpu, Arg::scalar(0_u32), &keys)?;
    for (other, &extent) in shape.iter().enumerate() {
        if other == axis {
            append_axis(gpu, indices, extent, &keys)?;
        } else {
            let coordinates = words(&spliced(&vec![1; own.len()], other..other + 1, &[own[other]]))?;
            iota_any(gpu, other, &coordinates)?;
            append_axis(gpu, &(&Tensor::<u32>::typed(coordinates.broadcast(&own)?)).into(), extent, &keys)?;
        }
    }
    Ok(keys)
}

/// Gives the vector `keys` one more axis of this `extent`, the fastest, where each is at its index.
fn append_axis(gpu: &Gpu, indices: &Indices, extent: usize, keys: &AnyTensor) -> Result<()> {
    let indices = indices.viewed(vector(&indices.tensor)?);
    let args = [Arg::indices(&indices), Arg::extent(extent), Arg::any(keys)];
    keys::resolve_next_indices::__KERNEL.launch(gpu, &[], &args)
}

impl Groups {
    /// Each item's place within its group, in the shape of the indices, or `u32::MAX` for an item of no group.
    /// The result can be read, and not written.
    pub fn ranks(&self, gpu: &Gpu) -> Result<Tensor<u32>> {
        let ranks = AnyTensor::dense(Dtype::U32, &self.keys().shape(), |bytes| Storage::result(gpu, bytes))?;
        let (segments, flat) = (self.segments(), ranks.view(0, Layout::new(ranks.layout.size(), 1)?)?);
        let args = [Arg::distinct(self.order()), Arg::segments(segments), Arg::any(&flat)];
        keys::ranks::__KERNEL.launch(gpu, &[], &args)?;
        ranks.storage.freeze();
        Ok(Tensor::typed(ranks))
    }
}
