//! Indices that have been sorted by their target.

use cosize_codegen::dtype::Dtype;
use cosize_layout::Layout;

use super::validated::narrow;
use super::{Distinct, Segments};
use crate::launch::{Arg, GROUP_BY};
use crate::storage::Storage;
use crate::tensor::AnyTensor;
use crate::{Gpu, Result, Tensor};

/// The parts of one buffer start on multiples of this many words, so that each can be bound alone.
const PART_ALIGNMENT: usize = 64;

/// Items grouped by the position that their index names. Passed in the place of those indices, it saves a scatter
/// the work of sorting them.
///
/// With `K` items and `N` positions there are `min(K, N)` groups: those that have items, by rising position, and
/// then empty ones. Items are numbered in the row-major order of the indices.
#[derive(Clone, Debug)]
pub struct Groups {
    keys: Tensor<u32>,
    order: Distinct,
    segments: Segments,
    touched: Distinct,
}

/// Vectors of these lengths, in one buffer if one binding can hold it: a kernel then needs fewer bindings.
fn allocate(gpu: &Gpu, lengths: [usize; 3]) -> Result<[Tensor<u32>; 3]> {
    let words = |length: usize| AnyTensor::dense(Dtype::U32, &[length], |bytes| Storage::result(gpu, bytes));
    let spans = lengths.map(|length| length.next_multiple_of(PART_ALIGNMENT));
    let total: usize = spans.iter().sum();
    let whole = (total as u64 * 4 <= gpu.target().binding_bytes).then(|| words(total)).transpose()?;
    let part = |part: usize| match &whole {
        Some(whole) => {
            whole.view(spans[..part].iter().sum::<usize>() as i64, Layout::new(lengths[part] as i64, 1)?)
        }
        None => words(lengths[part]),
    };
    Ok([part(0)?, part(1)?, part(2)?].map(Tensor::typed))
}

impl Groups {
    /// Groups the keys of this shape, which `resolve` writes: each below `extent`, or `u32::MAX`.
    pub(crate) fn new(
        gpu: &Gpu,
        shape: &[usize],
        extent: usize,
        resolve: impl FnOnce(&AnyTensor) -> Result<()>,
    ) -> Result<Self> {
        let keys =
            Tensor::<u32>::typed(AnyTensor::dense(Dtype::U32, shape, |bytes| Storage::result(gpu, bytes))?);
        let (items, target) = (narrow("group_by", keys.len())?, narrow("group_by", extent)?);
        let flat = keys.reshape(&[keys.len()])?;
        resolve(&keys.any)?;
        let count = keys.len().min(extent);
        let [order, offsets, touched] = allocate(gpu, [keys.len(), count + 1, count])?;
        let tensors = [&flat, &order, &offsets, &touched];
        let [a, b, c, d] = tensors.map(Arg::tensor);
        GROUP_BY.launch(gpu, &[], &[Arg::extent(extent), a, b, c, d])?;
        tensors.iter().for_each(|tensor| tensor.any.storage.freeze());
        Ok(Self {
            keys,
            order: Distinct { positions: order, target: items },
            segments: Segments { offsets, items, longest: None },
            touched: Distinct { positions: touched, target },
        })
    }

    /// Each item's position, in the shape of the indices, or `u32::MAX` where its index was out of range.
    pub fn keys(&self) -> &Tensor<u32> {
        &self.keys
    }

    /// The items, group after group, and in their own order within a group. Those of no group come last.
    pub fn order(&self) -> &Distinct {
        &self.order
    }

    /// Cuts [`Groups::order`] into the groups.
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    /// Each group's position. That of an empty group is absent: reads through it give 0, and writes are skipped.
    pub fn touched(&self) -> &Distinct {
        &self.touched
    }
}
