//! A schedule, put together from the digits of each dim.

use cosize_layout::{Layout, Leaf};

use crate::arena::Id;
use crate::tile::{Dim, Location, Schedule};

/// The extent of a digit, and who tells its units apart.
#[derive(Clone, Copy)]
pub enum Held {
    Values(u32),
    /// With its rank among the digits of the thread's number, the lowest fastest.
    Threads(u32, u32),
}

impl Held {
    fn extent(self) -> u32 {
        let (Self::Values(extent) | Self::Threads(extent, _)) = self;
        extent
    }
}

/// Each dim has its extent and its low digits, least significant first. What those leave of it is a thread's own, and
/// the threads that are left over share their elements.
pub fn from_digits(dims: &[(Id<Dim>, u32, Vec<Held>)], threads: u32) -> Schedule {
    let (mut of_threads, mut values, mut place) = (Vec::new(), Vec::new(), 1_i64);
    for (_, extent, digits) in dims {
        let rest = extent / digits.iter().map(|digit| digit.extent()).product::<u32>();
        for digit in digits.iter().copied().chain([Held::Values(rest)]).filter(|digit| digit.extent() > 1) {
            let leaf = Leaf::new(digit.extent().into(), place);
            match digit {
                Held::Values(_) => values.push(leaf),
                Held::Threads(_, rank) => of_threads.push((rank, leaf)),
            }
            place *= leaf.extent;
        }
    }
    of_threads.sort_by_key(|&(rank, _)| rank);
    let mut of_threads: Vec<_> = of_threads.into_iter().map(|(_, leaf)| leaf).collect();
    let spare = i64::from(threads) / of_threads.iter().map(|leaf| leaf.extent).product::<i64>();
    of_threads.extend((spare > 1).then_some(Leaf::new(spare, 0)));
    let modes = [of_threads, values].map(|leaves| Layout::from_leaves(leaves).expect("a tile is small"));
    Schedule {
        tile: dims.iter().filter(|own| own.1 > 1).map(|own| (own.0, own.1)).collect(),
        threads: Layout::from_modes(modes).expect("a tile is small"),
        location: Location::default(),
    }
}
