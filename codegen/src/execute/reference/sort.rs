//! The meaning of a [`Sort`], and the entries that its passes move.

use super::memory::Memory;
use crate::arena::Id;
use crate::call::Call;
use crate::scalar::Scalar;
use crate::tile::{Axis, Entries, KeyOrder, Param, Sort};

/// One row of some entries.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub call: &'a Call,
    pub entries: Entries<Id<Param>>,
    /// `None` where the tensors have no axis for it.
    pub number: Option<u32>,
}

impl Row<'_> {
    /// The tensor and the element of an entry's key, and those of its payload.
    fn fields(self, memory: &Memory, item: u32) -> [Option<(Id<Param>, i64)>; 2] {
        [0, 1].map(|field| {
            let param = *self.entries.fields()[field as usize]?;
            let half = matches!(self.entries, Entries::Paired(_)).then_some(field);
            let positions = self.number.into_iter().chain([item]).chain(half).enumerate();
            let steps = positions.map(|(axis, position)| memory.step(param, axis, position.into()));
            Some((param, memory.origin(param) + steps.sum::<i64>()))
        })
    }

    /// The bits of a key and of its payload.
    pub fn read(self, memory: &Memory, item: u32) -> [u64; 2] {
        let bits = |(param, element)| memory.read(param, element).bits();
        self.fields(memory, item).map(|field| field.map_or(item.into(), bits))
    }

    pub fn write(self, memory: &mut Memory, item: u32, entry: [u64; 2]) {
        for (field, bits) in self.fields(memory, item).into_iter().zip(entry) {
            if let Some((param, element)) = field {
                memory.write(param, element, Scalar::from_bits(self.call.kernel.stored(param), bits));
            }
        }
    }

    /// Writes the first `kept` of its `items`, in order of their keys' `ordinal`, to the same row of `to`.
    pub fn sort(
        self,
        memory: &mut Memory,
        to: Entries<Id<Param>>,
        [items, kept]: [Id<Axis>; 2],
        ordinal: impl Fn(u64) -> u64,
    ) {
        let mut entries: Vec<_> = (0..self.call.extent(items)).map(|item| self.read(memory, item)).collect();
        entries.sort_by_cached_key(|&[key, _]| ordinal(key));
        for (place, entry) in (0..self.call.extent(kept)).zip(entries) {
            Self { entries: to, ..self }.write(memory, place, entry);
        }
    }
}

/// The ordinals of keys in `order`, cut to the extent of `bound`.
pub(super) fn ordinals(call: &Call, order: KeyOrder, bound: Option<Id<Axis>>) -> impl Fn(u64) -> u64 {
    let greatest = bound.map_or(u64::MAX, |bound| call.length(bound));
    move |key| order.ordinal(key).min(greatest)
}

pub(super) fn run(call: &Call, sort: Sort, memory: &mut Memory) {
    let ([rows, items, kept], [entries, to]) = (Sort::axes(), sort.entries());
    let ordinal = ordinals(call, sort.order(&call.kernel), sort.bound());
    let low_bits = sort.low_bits().map_or(0, |axis| call.extent(axis));
    for row in (0..call.extent(rows)).take_while(|_| call.extent(kept) > 0) {
        Row { call, entries, number: Some(row) }
            .sort(memory, to, [items, kept], |key| ordinal(key) >> low_bits);
    }
}
