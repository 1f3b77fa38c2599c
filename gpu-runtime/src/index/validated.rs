//! Positions that were checked on the host, and cannot be written afterwards.

use crate::element::IndexElement;
use crate::error::{Result, invalid, require};
use crate::gpu::Gpu;
use crate::tensor::Tensor;

/// An extent as a kernel holds it.
pub(crate) fn narrow(operation: &'static str, extent: usize) -> Result<u32> {
    u32::try_from(extent)
        .map_err(|_| invalid!(operation, "extent {extent} is past the limit of {}", u32::MAX))
}

fn frozen(gpu: &Gpu, words: &[u32]) -> Result<Tensor<u32>> {
    let tensor = Tensor::from_slice(gpu, words, &[words.len()])?;
    tensor.any.storage.freeze();
    Ok(tensor)
}

/// Offsets that cut an axis of items into runs, like the row offsets of a CSR matrix. A run may be empty.
#[derive(Clone, Debug)]
pub struct Segments {
    pub(crate) offsets: Tensor<u32>,
    pub(crate) items: u32,
    pub(crate) longest: Option<u32>,
    /// Whether it is known that every item is in a run.
    pub(crate) holds_all: bool,
}

impl Segments {
    /// Run `i` is `offsets[i]..offsets[i + 1]`. The offsets start at 0, never fall, and end at the number of items.
    pub fn new<I: IndexElement>(gpu: &Gpu, offsets: &[I]) -> Result<Self> {
        const NAME: &str = "Segments::new";
        require!(!offsets.is_empty(), NAME, "there are no offsets, but even no runs need the first one, 0");
        require!(offsets[0].into() == 0, NAME, "the first offset is {}, not 0", offsets[0]);
        let (mut words, mut items, mut longest) = (Vec::with_capacity(offsets.len()), 0, 0);
        for (position, &offset) in offsets.iter().enumerate() {
            let offset: i64 = offset.into();
            require!(
                offset >= items.into(),
                NAME,
                "offset {position} is {offset}, below the {items} before it"
            );
            let end = u32::try_from(offset).map_err(|_| {
                invalid!(NAME, "offset {position} is {offset}, past the limit of {}", u32::MAX)
            })?;
            (items, longest) = (end, longest.max(end - items));
            words.push(end);
        }
        Ok(Self { offsets: frozen(gpu, &words)?, items, longest: Some(longest), holds_all: true })
    }

    /// The same runs on an axis of this many `items`. Those after the last run are in none.
    pub fn padded_to(&self, items: usize) -> Result<Self> {
        const NAME: &str = "Segments::padded_to";
        require!(
            items >= self.items(),
            NAME,
            "the segments cut {} items, which is more than {items}",
            self.items
        );
        Ok(Self {
            items: narrow(NAME, items)?,
            holds_all: self.holds_all && items == self.items(),
            ..self.clone()
        })
    }

    /// From `offsets` that a launch has been given to write, which it freezes.
    pub(crate) fn computed(offsets: Tensor<u32>, items: u32) -> Self {
        offsets.any.storage.freeze();
        Self { offsets, items, longest: None, holds_all: false }
    }

    /// The number of runs.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The extent of the axis that is cut.
    pub fn items(&self) -> usize {
        self.items as usize
    }

    /// The offsets, one more than there are runs. They can be read, and not written.
    pub fn offsets(&self) -> &Tensor<u32> {
        &self.offsets
    }
}

/// Positions on an axis of which no two are equal, so that a kernel may store through them.
#[derive(Clone, Debug)]
pub struct Distinct {
    pub(crate) positions: Tensor<u32>,
    pub(crate) target: u32,
    /// Whether it is known that no position is absent.
    pub(crate) all_present: bool,
}

impl Distinct {
    /// Checks that each of `indices` is in `-extent..extent`, and that no two are the same position.
    pub fn new<I: IndexElement>(gpu: &Gpu, indices: &[I], extent: usize) -> Result<Self> {
        const NAME: &str = "Distinct::new";
        let target = narrow(NAME, extent)?;
        let mut positions = Vec::with_capacity(indices.len());
        for (item, &index) in indices.iter().enumerate() {
            let (index, extent): (i64, i64) = (index.into(), target.into());
            require!(
                (-extent..extent).contains(&index),
                NAME,
                "index {index} at {item} is out of range for extent {extent}"
            );
            positions.push(index.rem_euclid(extent) as u32);
        }
        let mut sorted: Vec<(u32, usize)> = positions.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        if let Some([(position, first), (_, second)]) = sorted.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(invalid!(NAME, "the indices at {first} and {second} are both position {position}"));
        }
        Ok(Self { positions: frozen(gpu, &positions)?, target, all_present: true })
    }

    /// The extent of the axis that the positions are on.
    pub fn extent(&self) -> usize {
        self.target as usize
    }

    /// The positions, with `u32::MAX` for one that is absent. They can be read, and not written.
    pub fn positions(&self) -> &Tensor<u32> {
        &self.positions
    }
}
