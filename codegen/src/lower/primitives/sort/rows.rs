//! The one pass that sorts short rows: every digit in turn, without leaving the workgroup.
//!
//! Keys carry a tag that says where in the tile they were, and payloads are fetched by it at the end. Where a tile has
//! several rows, the tag's row supplies the last digits, which bring each row together again.

use super::{Entry, Spot};
use crate::arena::Id;
use crate::lane::{Reg, Variable};
use crate::lower::collective::rebuild;
use crate::lower::{Lowering, Number};
use crate::tile::{Axis, Entries, Param, Radix};

/// The bits of a tag that hold the item. The row within the tile is above them.
const ITEM_BITS: u32 = 16;

/// A field of each of the thread's entries, which the loop over digits carries.
struct Carried<'a> {
    like: Vec<Number<'a>>,
    words: Vec<Id<Variable>>,
}

impl<'a> Lowering<'a> {
    fn across_rounds(&self, name: &str, fields: Vec<Number<'a>>) -> Carried<'a> {
        let words = fields.iter().flat_map(|field| field.registers());
        Carried { words: words.map(|word| self.builder.variable(name, word)).collect(), like: fields }
    }

    fn current(&self, carried: &Carried<'a>) -> Vec<Number<'a>> {
        rebuild(&carried.like, carried.words.iter().map(|&word| self.builder.get(word)))
    }

    pub(super) fn sort_rows(
        &self,
        pass: Radix,
        to: Entries<Id<Param>>,
        count: Id<Axis>,
        packed: Option<[Id<Axis>; 2]>,
    ) {
        let (builder, tile, locals) = (self.builder, pass.tile, self.own_keys(pass.tile));
        let (items, key_digits) = (self.extent(pass.items), self.extent(count));
        let [together, row_digits] =
            packed.map_or([1, 0].map(|known| items.like(known)), |axes| axes.map(|axis| self.extent(axis)));
        let first = self.number * together;
        let rows = pass
            .rows
            .filter(|_| packed.is_some())
            .map_or(together, |rows| together.min(self.extent(rows) - first));
        let spot = |&local: &Reg<'a>| {
            let row = if packed.is_some() { local / items } else { local.like(0) };
            let spot = Spot { row: first + row, item: local - row * items, exists: local.lt(rows * items) };
            (spot, Number::from(row << ITEM_BITS | spot.item))
        };
        let (spots, tags): (Vec<_>, Vec<_>) = locals.iter().map(spot).unzip();
        let keys =
            self.across_rounds("key", spots.iter().map(|&spot| self.read_entry(pass, spot).key).collect());
        let tags = self.across_rounds("tag", tags);

        builder.repeat("pass", key_digits + row_digits, |number| {
            let (bits, fields) = (tile.radix.ilog2(), [&keys, &tags].map(|own| self.current(own)));
            let digit = |((&key, tag), spot): ((_, &Number<'a>), &Spot<'a>)| {
                let is_of_key = if packed.is_some() { number.lt(key_digits) } else { builder.constant(true) };
                let of_key = self.digit_of(pass, key, (number * bits).or_else(is_of_key, 0));
                let of_row = tag.reg() >> ((number - key_digits).unless(is_of_key, 0) * bits + ITEM_BITS);
                of_key.or_else(is_of_key, of_row % tile.radix).or_else(spot.exists, tile.radix - 1)
            };
            let digits: Vec<_> = fields[0].iter().zip(&fields[1]).zip(&spots).map(digit).collect();
            let (places, _) = self.places_by(tile, &digits, |_, _| {});
            let needs_tags = packed.is_some() || to.fields()[1].is_some();
            for (carried, field) in [&keys, &tags].into_iter().zip(fields).take(1 + usize::from(needs_tags)) {
                let words =
                    self.permute(tile, &field, &places, &locals).into_iter().flat_map(Number::registers);
                carried.words.iter().zip(words).for_each(|(&variable, word)| builder.set(variable, word));
            }
        });

        let entry = |((key, tag), &spot): ((_, Number<'a>), &Spot<'a>)| {
            let origin = Spot { item: tag.reg() % (1 << ITEM_BITS), ..spot };
            Entry { key, payload: self.read_entry(pass, origin).payload }
        };
        let entries: Vec<_> =
            self.current(&keys).into_iter().zip(self.current(&tags)).zip(&spots).map(entry).collect();
        spots.into_iter().zip(entries).for_each(|(spot, entry)| self.write_entry(pass, to, spot, entry));
    }
}
