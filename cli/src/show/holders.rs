//! Who holds each element of a tile. The work grows with the offsets, not with the indices that share them.

use std::collections::HashMap;

use cosize_layout::ComposedLayout;
use cosize_layout::limits::MAX_ENUMERATION;

use crate::Failure;

/// The indices that have one offset.
#[derive(Clone, Copy)]
pub struct Holders {
    pub count: i64,
    pub first: i64,
}

impl Holders {
    fn and(self, other: Self) -> Self {
        Self { count: self.count + other.count, first: self.first.min(other.first) }
    }
}

/// By distance from the lowest offset.
type Table = HashMap<i64, Holders>;

/// The holders of each offset in `0..elements`, of a layout that is not empty.
pub fn holders(whole: &ComposedLayout, elements: i64) -> Result<Vec<Option<Holders>>, Failure> {
    let layout = &whole.inner().layout;
    // Each leaf is walked upwards from its lowest offset, so what has passed the tile can be dropped.
    let (mut walks, mut lowest_index, mut index_step) = (Vec::new(), 0, 1);
    for leaf in layout.leaves() {
        if leaf.extent > 1 {
            walks.push((
                leaf.extent,
                leaf.stride.abs(),
                if leaf.stride < 0 { -index_step } else { index_step },
            ));
            lowest_index += if leaf.stride < 0 { (leaf.extent - 1) * index_step } else { 0 };
        }
        index_step *= leaf.extent;
    }
    let reach = match whole.to_swizzled() {
        // A swizzle is its own inverse, so it gives the offsets that it takes into the tile.
        Some(whole) => {
            let highest = (0..elements).map(|element| whole.swizzle.apply(element)).max().unwrap_or(0);
            i128::from(highest) + 1 - i128::from(whole.offset) - i128::from(layout.at(lowest_index)?)
        }
        None => i128::MAX,
    };

    let mut table = Table::from([(0, Holders { count: 1, first: lowest_index })]);
    for (extent, stride, index_step) in walks {
        let add = |into: &mut Table, from: &Table, steps: i64| {
            for (distance, holders) in from {
                let moved = Holders { first: holders.first + steps * index_step, ..*holders };
                if i128::from(distance + steps * stride) < reach {
                    into.entry(distance + steps * stride)
                        .and_modify(|old| *old = old.and(moved))
                        .or_insert(moved);
                }
            }
        };
        // The leaf grows to its extent by doubling, one bit of the extent at a time.
        let mut grown = table.clone();
        for bit in (0..extent.ilog2()).rev() {
            let half = grown.clone();
            add(&mut grown, &half, extent >> (bit + 1));
            if extent >> bit & 1 == 1 {
                add(&mut grown, &table, (extent >> bit) - 1);
            }
            if grown.len() as i64 > MAX_ENUMERATION {
                return Err(Failure::Message(format!(
                    "the number of offsets outside the tile is past the limit of {MAX_ENUMERATION}"
                )));
            }
        }
        table = grown;
    }

    let mut tile: Vec<Option<Holders>> = vec![None; elements as usize];
    for holders in table.into_values() {
        if let Some(place) = usize::try_from(whole.at(holders.first)?).ok().and_then(|at| tile.get_mut(at)) {
            *place = Some(place.map_or(holders, |old| old.and(holders)));
        }
    }
    Ok(tile)
}
