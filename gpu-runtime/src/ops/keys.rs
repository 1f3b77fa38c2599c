//! Turning indices into checked u32 positions, and grouping by them.

use cosize_codegen::dtype::Dtype;
use cosize_layout::Layout;

use super::copy::{fill_any, iota_any};
use super::kernels::keys;
use super::reshape::{arranged, column, modes, spliced, vector};
use crate::index::narrow;
use crate::launch::{Arg, GROUP_BY};
use crate::tensor::{AnyTensor, merged};
use crate::{Gpu, Groups, Indices, Integer, Result, Segments, Tensor};

/// The parts of one buffer start on multiples of this many words, so that each can be bound alone.
const PART_ALIGNMENT: usize = 64;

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
    group_keys(gpu, &indices.tensor.shape(), extent, |keys| {
        linearise(gpu, &indices.viewed(column(&indices.tensor)?), extent, &column(keys)?)
    })
}

/// Groups the keys of this shape, which `resolve` writes: each below `extent`, or `u32::MAX`.
pub(super) fn group_keys(
    gpu: &Gpu,
    shape: &[usize],
    extent: usize,
    resolve: impl FnOnce(&AnyTensor) -> Result<()>,
) -> Result<Groups> {
    let promise = gpu.promise()?;
    let words = |shape: &[usize]| AnyTensor::result(gpu, Dtype::U32, shape, Some(&promise));
    let keys = Tensor::<u32>::typed(words(shape)?);
    let (items, target) = (narrow("group_by", keys.len())?, narrow("group_by", extent)?);
    let flat = keys.reshape(&[keys.len()])?;
    resolve(&keys.any)?;

    // In one buffer if one binding can hold them: a kernel then needs fewer bindings.
    let count = keys.len().min(extent);
    let lengths = [keys.len(), count + 1, count];
    let spans = lengths.map(|length| length.next_multiple_of(PART_ALIGNMENT));
    let total: usize = spans.iter().sum();
    let whole = (total as u64 * 4 <= gpu.target().binding_bytes).then(|| words(&[total])).transpose()?;
    let part = |part: usize| match &whole {
        Some(whole) => {
            whole.view(spans[..part].iter().sum::<usize>() as i64, Layout::new(lengths[part] as i64, 1)?)
        }
        None => words(&[lengths[part]]),
    };
    let parts = [part(0)?, part(1)?, part(2)?].map(Tensor::typed);
    let [order, offsets, touched] = parts.each_ref().map(Arg::tensor);
    GROUP_BY.launch(gpu, &[], &[Arg::extent(extent), Arg::tensor(&flat), order, offsets, touched])?;
    Ok(Groups::new(keys, parts, items, target))
}

/// For indices (outer, items, inner) on the middle axis of (outer, `extent`, inner): the row-major position in that.
pub(super) fn linearise(gpu: &Gpu, indices: &Indices, extent: usize, keys: &AnyTensor) -> Result<()> {
    // It relies on nothing, so it runs whatever the indices hold, and the keys are always fit to be sorted.
    let indices = Indices { distinct: false, groups: None, ..indices.into() };
    keys::resolve_indices::__KERNEL.launch(
        gpu,
        &[],
        &[Arg::indices(&indices), Arg::extent(extent), Arg::any(keys)],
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
    let keys = AnyTensor::temporary(gpu, Dtype::U32, &first.shape())?;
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
    let words = |shape: &[usize]| AnyTensor::temporary(gpu, Dtype::U32, shape);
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
        let ranks = AnyTensor::result(gpu, Dtype::U32, &self.keys().shape(), None)?;
        let (segments, flat) = (self.segments(), ranks.view(0, Layout::new(ranks.layout.size(), 1)?)?);
        let args = [Arg::distinct(self.order()), Arg::segments(segments), Arg::any(&flat)];
        keys::ranks::__KERNEL.launch(gpu, &[], &args)?;
        ranks.storage.freeze();
        Ok(Tensor::typed(ranks))
    }

    /// Cuts [`Groups::order`] into one run for every position, empty or not, so that a key subscripts its own run.
    pub fn segments_by_key(&self, gpu: &Gpu) -> Result<Segments> {
        let (groups, touched) = (self.segments(), self.touched());
        offsets(gpu, "segments_by_key", touched.extent(), groups.items, |offsets| {
            let args = [Arg::tensor(touched.positions()), Arg::segments(groups), Arg::any(offsets)];
            keys::offsets_by_key::__KERNEL.launch(gpu, &[], &args)
        })
    }
}

impl Segments {
    /// Runs with these `lengths`, in row-major order, from the start of an axis of this many `items`. Nothing is read back.
    ///
    /// Items after the last run are in none. A negative length, or a total past `items`, is an index error in
    /// `items`, which comes back from whatever is computed with the segments.
    pub fn from_lengths<I: Integer>(gpu: &Gpu, lengths: &Tensor<I>, items: usize) -> Result<Self> {
        const NAME: &str = "Segments::from_lengths";
        let ends = narrow(NAME, items.saturating_add(1))?;
        let zeros = AnyTensor::temporary(gpu, Dtype::U32, &[1])?;
        fill_any(gpu, Arg::scalar(0_u32), &zeros)?;
        let (lengths, zeros) = (vector(&lengths.any)?, zeros.broadcast(&[items + 1])?);
        offsets(gpu, NAME, lengths.shape()[0], ends - 1, |offsets| {
            let args = [&lengths, &zeros, offsets].map(Arg::any);
            keys::offsets_of_lengths::__KERNEL.launch(gpu, &[I::DTYPE], &args)
        })
    }
}

/// The `count` segments whose offsets `write` computes.
fn offsets(
    gpu: &Gpu,
    operation: &'static str,
    count: usize,
    items: u32,
    write: impl FnOnce(&AnyTensor) -> Result<()>,
) -> Result<Segments> {
    narrow(operation, count.saturating_add(1))?;
    let offsets = AnyTensor::result(gpu, Dtype::U32, &[count + 1], Some(&gpu.promise()?))?;
    write(&offsets)?;
    Ok(Segments::computed(Tensor::typed(offsets), items))
}
