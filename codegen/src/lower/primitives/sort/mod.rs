//! The passes of a stable radix sort, and the entries that they read and write.
//!
//! A tile is filled up with the greatest digit, which sorts after every real key and is never written, so ranking needs
//! no masks.

mod chain;
mod digit;
mod rank;
mod rows;
mod tile;

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::lower::{Lowering, Number};
use crate::scalar::Binary;
use crate::tile::{Digits, Entries, KeyMasks, Param, Radix};

/// Where an entry is.
#[derive(Clone, Copy)]
struct Spot<'a> {
    row: Reg<'a>,
    item: Reg<'a>,
    exists: Reg<'a>,
}

impl<'a> Spot<'a> {
    fn positions(self, pass: Radix, is_pair: bool) -> Vec<Reg<'a>> {
        let row = pass.rows.map(|_| self.row);
        row.into_iter().chain([self.item]).chain(is_pair.then(|| self.item.like(0))).collect()
    }
}

/// A key's bits, and its payload's.
#[derive(Clone, Copy)]
struct Entry<'a> {
    key: Number<'a>,
    payload: Number<'a>,
}

impl<'a> Lowering<'a> {
    pub fn radix(&mut self, pass: Radix) {
        match (pass.digits, pass.to) {
            (Digits::One { starts, shift }, None) => self.count_digits(pass, starts, shift),
            (Digits::One { starts, shift }, Some(to)) => self.move_by_digit(pass, to, starts, shift),
            (Digits::Each { starts, count, shift, tiles }, _) => {
                self.count_each_digit(pass, starts, count, [shift, tiles])
            }
            (Digits::Chained { starts, links, shift, state }, Some(to)) => {
                self.move_in_chain(pass, to, [starts, links], [shift, state])
            }
            (Digits::All { count, packed }, Some(to)) => self.sort_rows(pass, to, count, packed),
            (Digits::Chained { .. } | Digits::All { .. }, None) => {
                unreachable!("these have no starts to find")
            }
        }
    }

    /// [`KeyOrder::ordinal`](crate::tile::KeyOrder::ordinal), as a u32 or a u64.
    fn ordinal(&self, pass: Radix, key: Number<'a>) -> Number<'a> {
        let (KeyMasks { sign, limit, flip }, key) = (pass.order.masks(), key.cast(key.dtype.accumulator()));
        let number = |bits: u64| key.like(bits.into());
        let plain = match pass.order.dtype {
            Dtype::Bool => key.binary(Binary::Min, number(1)),
            float if float.is_float() => {
                let magnitude = key.binary(Binary::And, number(sign - 1));
                let [below, above] = [Binary::Sub, Binary::Or].map(|op| number(sign).binary(op, magnitude));
                let signed = above.or_else(key.binary(Binary::Eq, magnitude).reg(), below);
                number(sign + limit + 1).or_else(number(limit).binary(Binary::Lt, magnitude).reg(), signed)
            }
            _ => key,
        };
        let ordinal = plain.binary(Binary::Xor, number(flip));
        pass.targets.map_or(ordinal, |targets| ordinal.reg().min(self.extent(targets)).into())
    }

    /// The digit of `key` that has `shift` bits below it.
    fn digit_of(&self, pass: Radix, key: Number<'a>, shift: Reg<'a>) -> Reg<'a> {
        let shifted = match self.ordinal(pass, key) {
            word if word.dtype == Dtype::U32 => word.reg() >> shift,
            wide => wide.binary(Binary::Shr, shift.into()).reg(),
        };
        (shifted & (pass.tile.radix - 1)).named("digit")
    }

    fn read_entry(&self, pass: Radix, spot: Spot<'a>) -> Entry<'a> {
        let positions = spot.positions(pass, matches!(pass.from, Entries::Paired(_)));
        let element = |param: Id<Param>| {
            let words = self.read_words(param, &positions, spot.exists);
            let address = self.address(param, positions.iter().map(|&own| own.into()));
            let low = self.shift_in_word(param, address).map_or(words[0], |shift| words[0] >> shift);
            Number::from_stored(self.kernel.stored(param), low, words.get(1).copied())
        };
        let (key, payload) = match pass.from {
            Entries::Keys(keys) => (element(keys), spot.item.into()),
            Entries::Apart { keys, order } => (element(keys), element(order)),
            Entries::Paired(pairs) => {
                let pair = self.read_words(pairs, &positions, spot.exists);
                (pair[0].into(), pair[1].into())
            }
            Entries::Order(_) => unreachable!("payloads alone cannot be sorted"),
        };
        Entry { key: key.map(|word| word.named("key")), payload }
    }

    /// Writes the fields that `to` has, if its rows reach that far.
    fn write_entry(&self, pass: Radix, to: Entries<Id<Param>>, spot: Spot<'a>, entry: Entry<'a>) {
        let happens = spot.exists & spot.item.lt(self.extent(pass.kept(self.kernel, to)));
        let positions = spot.positions(pass, matches!(to, Entries::Paired(_)));
        let write = |param, fields: &[Number<'a>]| {
            let fields: Vec<_> = fields.iter().map(|field| field.cast(self.kernel.stored(param))).collect();
            self.write_at(param, &positions, happens, &fields);
        };
        match to {
            Entries::Keys(keys) => write(keys, &[entry.key]),
            Entries::Order(order) => write(order, &[entry.payload]),
            Entries::Paired(pairs) => write(pairs, &[entry.key, entry.payload]),
            Entries::Apart { keys, order } => {
                write(keys, &[entry.key]);
                write(order, &[entry.payload]);
            }
        }
    }
}
