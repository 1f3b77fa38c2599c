//! What sorting, selecting and searching share: the order of keys, and tensors as rows of bits.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{KeyMasks, KeyOrder, Payload, Sort};

use super::reshape::{Joint, arranged, partition};
use crate::launch::{Arg, Definition};
use crate::tensor::{AnyTensor, merged};
use crate::{Gpu, Result};

/// The direction of a sort. NaN is the greatest value and -0 ties with +0. Ties keep their order in both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least first.
    #[default]
    Ascending,
    /// The greatest first.
    Descending,
}

impl Order {
    /// The arguments from which a kernel works out the ordinals of keys of this type.
    pub(super) fn masks(self, dtype: Dtype) -> [Arg<'static>; 3] {
        let KeyMasks { sign, limit, flip } = KeyOrder { dtype, descending: self == Self::Descending }.masks();
        [sign, limit, flip].map(Arg::scalar)
    }
}

/// The same elements, as unsigned integers. Floats then keep their bits, and no device flushes or lacks them.
pub(super) fn bits(tensor: &AnyTensor) -> AnyTensor {
    AnyTensor { dtype: tensor.dtype.unsigned(), ..tensor.clone() }
}

/// The type that holds the ordinals of keys of this one.
pub(super) fn ordinal_type(key: Dtype) -> Dtype {
    key.unsigned().accumulator()
}

/// Tensors that agree on all axes but `axis`, each as (rows, `axis`). Rows follow the memory of the first.
pub(super) fn rows<const N: usize>(tensors: [&AnyTensor; N], axis: usize) -> Result<[AnyTensor; N]> {
    let parts = tensors.map(|tensor| partition(tensor, &[axis]));
    let rows = Joint::new(parts.each_ref().map(|[rows, _]| &rows[..])).sorted_by(0);
    let mut views = tensors.map(AnyTensor::clone);
    for (t, view) in views.iter_mut().enumerate() {
        *view = arranged(view, [rows.mode(t), merged(&parts[t][1])])?;
    }
    Ok(views)
}

/// One form of the built-in sort, ascending and descending.
pub(super) struct Sorter([Definition; 2]);

/// From keys to sorted keys.
pub(super) static KEYS: Sorter = Sorter::new(true, Payload::Nothing, false);
/// From keys to their positions.
pub(super) static POSITIONS: Sorter = Sorter::new(false, Payload::Position, false);
/// From keys to both.
pub(super) static KEYS_AND_POSITIONS: Sorter = Sorter::new(true, Payload::Position, false);
/// From keys and values to the same, sorted.
pub(super) static PAIRS: Sorter = Sorter::new(true, Payload::Value, false);
/// [`KEYS`] for u32s with a bound.
pub(super) static SMALL_KEYS: Sorter = Sorter::new(true, Payload::Nothing, true);
/// From such keys and values to the sorted values.
pub(super) static BY_SMALL_KEYS: Sorter = Sorter::new(false, Payload::Value, true);
/// From such keys and values to both, sorted.
pub(super) static SMALL_PAIRS: Sorter = Sorter::new(true, Payload::Value, true);

impl Sorter {
    const fn new(writes_keys: bool, payload: Payload, bounded: bool) -> Self {
        let ascending = Sort { writes_keys, payload, descending: false, bounded };
        Self([Definition::sort(ascending), Definition::sort(Sort { descending: true, ..ascending })])
    }

    /// `tensors` are the inputs and then the outputs, as rows. Outputs with shorter rows get the first entries.
    pub fn run(&self, gpu: &Gpu, order: Order, tensors: &[&AnyTensor]) -> Result<()> {
        launch(gpu, &self.0[usize::from(order == Order::Descending)], tensors, &[])
    }

    /// Sorts upwards, where keys past `bound` count as it.
    pub fn run_below(&self, gpu: &Gpu, bound: usize, tensors: &[&AnyTensor]) -> Result<()> {
        self.run_coarsely(gpu, bound, 0, tensors)
    }

    /// The same, by all but the keys' `low_bits`.
    pub fn run_coarsely(
        &self,
        gpu: &Gpu,
        bound: usize,
        low_bits: usize,
        tensors: &[&AnyTensor],
    ) -> Result<()> {
        launch(gpu, &self.0[0], tensors, &[bound, low_bits])
    }
}

fn launch(gpu: &Gpu, sort: &Definition, tensors: &[&AnyTensor], extents: &[usize]) -> Result<()> {
    let args: Vec<_> =
        tensors.iter().copied().map(Arg::any).chain(extents.iter().copied().map(Arg::extent)).collect();
    sort.launch(gpu, &[tensors[0].dtype, tensors[tensors.len() - 1].dtype], &args)
}
