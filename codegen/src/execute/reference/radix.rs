//! The meaning of a [`Radix`].

use super::memory::Memory;
use crate::call::Call;
use crate::tile::{Entries, Radix, SortTile};

pub(super) fn run(call: &Call, pass: &Radix, memory: &mut Memory) {
    let (count, keys, radix) = (call.extent(pass.items), pass.tile.keys(), pass.tile.radix);
    let entry = |memory: &Memory, item: u32| match pass.from {
        Entries::Keys(keys) => [memory.word(keys, &[item]), item],
        Entries::Paired(pairs) => [0, 1].map(|half| memory.word(pairs, &[item, half])),
        Entries::Apart { keys, order } => [keys, order].map(|words| memory.word(words, &[item])),
    };
    let digit = |key: u32| (key.min(call.extent(pass.targets)) >> call.extent(pass.shift)) % radix;
    let at = |digit: u32, tile: u32| [digit / SortTile::BUNCH, tile, digit % SortTile::BUNCH];
    let tiles = count.div_ceil(keys);
    for tile in 0..tiles {
        let entries: Vec<_> =
            (tile * keys..count).take(keys as usize).map(|item| entry(memory, item)).collect();
        let mut seen = vec![0; radix as usize];
        let Some(to) = pass.to else {
            entries.iter().for_each(|&[key, _]| seen[digit(key) as usize] += 1);
            (0..radix).fold(0, |start, digit| {
                memory.set_word(pass.starts, &at(digit, tile), start);
                start + seen[digit as usize]
            });
            continue;
        };
        for [key, origin] in entries {
            let below_in_earlier_tiles = |digit: u32| match tile {
                _ if digit == radix => tile * keys,
                0 => 0,
                _ => memory.word(pass.starts, &at(digit, tile - 1)),
            };
            let digit = digit(key);
            let equal_before = below_in_earlier_tiles(digit + 1) - below_in_earlier_tiles(digit);
            let place = memory.word(pass.starts, &at(digit, tiles - 1)) + equal_before + seen[digit as usize];
            seen[digit as usize] += 1;
            match to {
                Entries::Keys(keys) => memory.set_word(keys, &[place], key),
                Entries::Paired(pairs) => {
                    memory.set_word(pairs, &[place, 0], key);
                    memory.set_word(pairs, &[place, 1], origin);
                }
                Entries::Apart { keys, order } => {
                    memory.set_word(keys, &[place], key);
                    memory.set_word(order, &[place], origin);
                }
            }
        }
    }
}
