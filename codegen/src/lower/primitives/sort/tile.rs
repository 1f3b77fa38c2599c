//! A tile of a long row, on its way from memory to memory.

use super::{Entry, Spot};
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::Lowering;
use crate::lower::memory::shared::SharedTensor;
use crate::tile::{Axis, Entries, Param, Radix, SortTile};

/// A workgroup's part of a row.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub row: Reg<'a>,
    /// The first workgroup that has a part of the row, and how many do.
    pub first: Reg<'a>,
    pub count: Reg<'a>,
    /// Its first item.
    pub origin: Reg<'a>,
}

impl<'a> Lowering<'a> {
    /// That of this workgroup, where each has `length` items.
    pub(super) fn own_stretch(&self, pass: Radix, length: Reg<'a>) -> Stretch<'a> {
        let count = (self.extent(pass.items) - 1) / length + 1;
        let row = if pass.rows.is_some() { (self.number / count).named("row") } else { count.like(0) };
        Stretch { row, first: row * count, count, origin: (self.number - row * count) * length }
    }

    /// The entry at `local` from the origin of `stretch`.
    pub(super) fn spot_in(
        &self,
        pass: Radix,
        Stretch { row, origin, .. }: Stretch<'a>,
        local: Reg<'a>,
    ) -> Spot<'a> {
        Spot { row, item: origin + local, exists: local.lt(self.extent(pass.items) - origin) }
    }

    /// The entry at `spot`, and its digit.
    pub(super) fn read_digit(&self, pass: Radix, spot: Spot<'a>, shift: Reg<'a>) -> (Entry<'a>, Reg<'a>) {
        let entry = self.read_entry(pass, spot);
        (entry, self.digit_of(pass, entry.key, shift).or_else(spot.exists, pass.tile.radix - 1))
    }

    /// The thread's entries in the tile that begins `stretch`, and their digits.
    pub(super) fn read_tile(
        &self,
        pass: Radix,
        stretch: Stretch<'a>,
        shift: Id<Axis>,
    ) -> (Vec<Entry<'a>>, Vec<Reg<'a>>) {
        let read = |local| self.read_digit(pass, self.spot_in(pass, stretch, local), self.extent(shift));
        self.own_keys(pass.tile).into_iter().map(read).unzip()
    }

    /// Where in the sorted tile the entries are that the thread writes.
    fn written_keys(&self, tile: SortTile) -> Vec<Reg<'a>> {
        (0..tile.rounds).map(|round| self.workgroup.thread + round * tile.threads).collect()
    }

    /// Moves `entries` to their `places` in shared memory, so that neighbouring threads write neighbouring words.
    pub(super) fn sort_tile(
        &self,
        tile: SortTile,
        to: Entries<Id<Param>>,
        entries: &[Entry<'a>],
        places: &[Reg<'a>],
    ) -> Vec<Entry<'a>> {
        let (keys, mut payloads): (Vec<_>, Vec<_>) = entries.iter().map(|own| (own.key, own.payload)).unzip();
        let keys = self.permute(tile, &keys, places, &self.written_keys(tile));
        if to.fields()[1].is_some() {
            payloads = self.permute(tile, &payloads, places, &self.written_keys(tile));
        }
        keys.into_iter().zip(payloads).map(|(key, payload)| Entry { key, payload }).collect()
    }

    /// Writes what [`Self::sort_tile`] gave. For each digit, `shifts` has what takes a place in the tile to one in `to`.
    pub(super) fn write_tile(
        &self,
        pass: Radix,
        (to, stretch): (Entries<Id<Param>>, Stretch<'a>),
        shift: Id<Axis>,
        entries: Vec<Entry<'a>>,
        shifts: &SharedTensor<'a>,
    ) {
        let shifts: Vec<_> =
            entries.iter().map(|own| shifts.word(self.digit_of(pass, own.key, self.extent(shift)))).collect();
        for ((local, entry), shift) in self.written_keys(pass.tile).into_iter().zip(entries).zip(shifts) {
            let spot =
                Spot { item: (local + shift).named("destination"), ..self.spot_in(pass, stretch, local) };
            self.write_entry(pass, to, spot, entry);
        }
    }
}
