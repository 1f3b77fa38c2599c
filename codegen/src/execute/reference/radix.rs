//! The meaning of a [`Radix`].

use super::memory::Memory;
use super::sort::{Row, ordinals};
use crate::arena::Id;
use crate::call::Call;
use crate::tile::{Digits, Link, Param, Radix, SortTile};

pub(super) fn run(call: &Call, pass: &Radix, memory: &mut Memory) {
    let ordinal = ordinals(call, pass.order, pass.targets);
    for number in 0..pass.rows.map_or(1, |rows| call.extent(rows)) {
        let row = Row { call, entries: pass.from, number: pass.rows.map(|_| number) };
        match (pass.digits, pass.to) {
            (Digits::One { starts, shift }, _) => {
                let digit = |key| (ordinal(key) >> call.extent(shift)) as u32 % pass.tile.radix;
                by_digit(pass, row, starts, digit, memory);
            }
            (Digits::Each { starts, count, shift, .. }, _) => {
                for own in 0..count {
                    let shift = call.extent(shift) + own * pass.tile.radix.ilog2();
                    let digit = |key| (ordinal(key) >> shift) as u32 % pass.tile.radix;
                    find_starts(pass, row, (starts, number * count + own), digit, memory);
                }
            }
            (Digits::Chained { starts, links, shift, state }, _) => {
                let digit = |key| (ordinal(key) >> call.extent(shift)) as u32 % pass.tile.radix;
                chained(pass, row, [starts, links], call.extent(state), digit, memory);
            }
            (Digits::All { .. }, Some(to)) => {
                row.sort(memory, to, [pass.items, pass.kept(&call.kernel, to)], &ordinal)
            }
            (Digits::All { .. }, None) => unreachable!("whole rows have no starts to find"),
        }
    }
}

fn by_digit(pass: &Radix, row: Row, starts: Id<Param>, digit: impl Fn(u64) -> u32, memory: &mut Memory) {
    let (count, keys, radix) = (row.call.extent(pass.items), pass.tile.keys(), pass.tile.radix);
    let at = |digit: u32, tile: u32| [digit / SortTile::BUNCH, tile, digit % SortTile::BUNCH];
    let tiles = count.div_ceil(keys);
    let first = row.number.unwrap_or(0) * tiles;
    for tile in 0..tiles {
        let entries: Vec<_> =
            (tile * keys..count).take(keys as usize).map(|item| row.read(memory, item)).collect();
        let mut seen = vec![0; radix as usize];
        let Some(to) = pass.to else {
            entries.iter().for_each(|&[key, _]| seen[digit(key) as usize] += 1);
            (0..radix).fold(0, |start, digit| {
                memory.set_word(starts, &at(digit, first + tile), start);
                start + seen[digit as usize]
            });
            continue;
        };
        for entry in entries {
            // The keys below a digit in the row's first `tiles`.
            let below = |digit: u32, tiles: u32| {
                let sum =
                    |end: u32| end.checked_sub(1).map_or(0, |last| memory.word(starts, &at(digit, last)));
                if digit == radix { tiles * keys } else { sum(first + tiles).wrapping_sub(sum(first)) }
            };
            let digit = digit(entry[0]);
            let place =
                below(digit, tiles) + (below(digit + 1, tile) - below(digit, tile)) + seen[digit as usize];
            seen[digit as usize] += 1;
            if place < row.call.extent(pass.kept(&row.call.kernel, to)) {
                Row { entries: to, ..row }.write(memory, place, entry);
            }
        }
    }
}

fn find_starts(
    pass: &Radix,
    row: Row,
    (starts, line): (Id<Param>, u32),
    digit: impl Fn(u64) -> u32,
    memory: &mut Memory,
) {
    let mut seen = vec![0; pass.tile.radix as usize];
    (0..row.call.extent(pass.items)).for_each(|item| seen[digit(row.read(memory, item)[0]) as usize] += 1);
    (0..).zip(seen).fold(0, |start, (digit, count)| {
        memory.set_word(starts, &[line, digit], memory.word(starts, &[line, digit]).wrapping_add(start));
        start + count
    });
}

fn chained(
    pass: &Radix,
    row: Row,
    [starts, links]: [Id<Param>; 2],
    state: u32,
    digit: impl Fn(u64) -> u32,
    memory: &mut Memory,
) {
    let (count, keys, number) = (row.call.extent(pass.items), pass.tile.keys(), row.number.unwrap_or(0));
    let (to, tiles) = (pass.to.expect("a chain moves keys"), count.div_ceil(keys));
    let mut seen = vec![0; pass.tile.radix as usize];
    for tile in 0..tiles {
        for item in (tile * keys..count).take(keys as usize) {
            let entry = row.read(memory, item);
            let digit = digit(entry[0]);
            let place = memory.word(starts, &[number, digit]) + seen[digit as usize];
            seen[digit as usize] += 1;
            if place < row.call.extent(pass.kept(&row.call.kernel, to)) {
                Row { entries: to, ..row }.write(memory, place, entry);
            }
        }
        for (digit, &seen) in (0..).zip(&seen) {
            memory.set_word(links, &[number * tiles + tile, digit], (state + Link::ALL) << Link::BITS | seen);
        }
    }
}
