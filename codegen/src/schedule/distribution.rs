//! A thread-value layout, taken apart by axis of the tile.

use cosize_layout::{Layout, Leaf};

use crate::arena::Id;
use crate::tile::Dim;

/// The most threads that a schedule may have. No device offers more.
pub const MAX_THREADS: u32 = 1024;
/// The most values that a schedule may give one thread. Each is unrolled.
pub const MAX_VALUES: u32 = 256;

/// One digit of a coordinate in the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digit {
    pub extent: u32,
    /// What one unit of it adds to the coordinate.
    pub step: u32,
    /// What one unit of it adds to the thread's number, or `None` if it counts a thread's own values.
    pub thread_stride: Option<u32>,
}

/// How one axis of the tile is spread over threads and values: its digits, least significant first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub digits: Vec<Digit>,
}

impl Spread {
    pub fn extent(&self) -> u32 {
        self.digits.iter().map(|digit| digit.extent).product()
    }

    pub fn threads(&self) -> u32 {
        self.digits.iter().filter(|digit| digit.thread_stride.is_some()).map(|digit| digit.extent).product()
    }

    pub fn values(&self) -> u32 {
        self.extent() / self.threads()
    }

    /// Only the digits of the thread's number.
    pub fn of_threads(&self) -> Self {
        Self { digits: self.digits.iter().filter(|digit| digit.thread_stride.is_some()).copied().collect() }
    }

    /// How many neighbouring coordinates a thread holds.
    pub fn run(&self) -> u32 {
        self.digits
            .iter()
            .take_while(|digit| digit.thread_stride.is_none())
            .map(|digit| digit.extent)
            .product()
    }

    /// What a thread's value number `slot` adds to the coordinate. It rises with `slot`.
    pub fn offset(&self, mut slot: u32) -> u32 {
        let own = self.digits.iter().filter(|digit| digit.thread_stride.is_none());
        own.map(|digit| {
            let unit = slot % digit.extent;
            slot /= digit.extent;
            unit * digit.step
        })
        .sum()
    }
}

/// Which thread holds which element of a tile, proved to cover it exactly once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Distribution {
    spreads: Vec<(Id<Dim>, Spread)>,
}

/// Why a layout cannot distribute a tile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ScheduleError {
    #[error("a thread-value layout has two modes, (threads, values), but {layout} has {}", layout.rank())]
    Rank { layout: Box<Layout> },
    #[error("a schedule has 1 to {limit} {what}, but this one has {count}")]
    Limit { what: &'static str, count: u64, limit: u32 },
    #[error("(thread, value) {holder:?} maps to index {index}, outside the tile's {size} elements")]
    Outside { holder: (i64, i64), index: i64, size: i64 },
    #[error("tile element {element:?} is held twice, by (thread, value) {first:?} and {second:?}")]
    Doubled { element: Vec<i64>, first: (i64, i64), second: (i64, i64) },
    #[error("no thread holds tile element {element:?}: the layout covers {covered} of {size} elements")]
    Missed { element: Vec<i64>, covered: i64, size: i64 },
    #[error("the modes of {layout} run across the edges of the {tile:?} tile; cut them where its axes end")]
    Uneven { layout: Box<Layout>, tile: Vec<i64> },
}

impl Distribution {
    /// Takes apart `layout`, which maps (thread, value) to the column-major index in `tile`.
    pub fn new(tile: &[(Id<Dim>, u32)], layout: &Layout) -> Result<Self, ScheduleError> {
        let [threads, values] = &layout.modes().collect::<Vec<_>>()[..] else {
            return Err(ScheduleError::Rank { layout: Box::new(layout.clone()) });
        };
        let extents: Vec<i64> = tile.iter().map(|&(_, extent)| extent.into()).collect();
        let size = extents.iter().fold(1_i64, |size, &extent| size.saturating_mul(extent));
        for (what, count, limit) in [
            ("threads", threads.size(), MAX_THREADS),
            ("values for each thread", values.size(), MAX_VALUES),
            ("elements in its tile", size, MAX_THREADS * MAX_VALUES),
        ] {
            if !(1..=limit.into()).contains(&count) {
                return Err(ScheduleError::Limit { what, count: count as u64, limit });
            }
        }
        check_cover(layout, threads.size(), &extents, size)?;
        let spreads = tile.iter().enumerate().map(|(position, &(dim, _))| {
            let uneven = || ScheduleError::Uneven { layout: Box::new(layout.clone()), tile: extents.clone() };
            Ok((dim, project(&extents, position, threads, values).ok_or_else(uneven)?))
        });
        Ok(Self { spreads: spreads.collect::<Result<_, _>>()? })
    }

    /// The threads in a workgroup.
    pub fn threads(&self) -> u32 {
        self.spreads.iter().map(|(_, spread)| spread.threads()).product()
    }

    pub(crate) fn spreads(&self) -> &[(Id<Dim>, Spread)] {
        &self.spreads
    }

    pub(crate) fn spread(&self, dim: Id<Dim>) -> &Spread {
        static ONE_STEP: Spread = Spread { digits: Vec::new() };
        self.spreads.iter().find(|(own, _)| *own == dim).map_or(&ONE_STEP, |(_, spread)| spread)
    }

    pub(crate) fn size(&self) -> u32 {
        self.spreads.iter().map(|(_, spread)| spread.extent()).product()
    }
}

/// The coordinate on one axis of the tile, as digits: that axis's coordinate layout composed with each mode.
fn project(extents: &[i64], position: usize, threads: &Layout, values: &Layout) -> Option<Spread> {
    let leaves =
        extents.iter().enumerate().map(|(axis, &extent)| Leaf::new(extent, (axis == position).into()));
    let coordinate = Layout::from_leaves(leaves).ok()?;
    let mut digits = Vec::new();
    for (mode, of_threads) in [(threads, true), (values, false)] {
        let mut before = 1;
        for leaf in coordinate.compose(&mode.coalesce()).ok()?.leaves() {
            let extent = leaf.extent as u32;
            if extent > 1 && leaf.stride != 0 {
                let step = u32::try_from(leaf.stride).ok()?;
                digits.push(Digit { extent, step, thread_stride: of_threads.then_some(before) });
            }
            before *= extent;
        }
    }
    digits.sort_by_key(|digit| digit.step);
    let reach =
        digits.iter().try_fold(1, |reach, digit| (digit.step == reach).then(|| reach * digit.extent))?;
    (i64::from(reach) == extents[position]).then_some(Spread { digits })
}

fn check_cover(layout: &Layout, threads: i64, extents: &[i64], size: i64) -> Result<(), ScheduleError> {
    // A layout covers 0..size once exactly when its leaves, sorted by stride, are the digits of a number.
    let mut leaves: Vec<_> = layout.leaves().iter().filter(|leaf| leaf.extent > 1).collect();
    leaves.sort_by_key(|leaf| leaf.stride);
    if leaves.iter().try_fold(1, |reach, leaf| (leaf.stride == reach).then(|| reach * leaf.extent))
        == Some(size)
    {
        return Ok(());
    }

    let holder = |at: i64| (at % threads, at / threads);
    let element = |mut index: i64| {
        let coordinates = extents.iter().map(|&extent| {
            let coordinate = index % extent;
            index /= extent;
            coordinate
        });
        coordinates.collect()
    };
    let mut holders = vec![None; size as usize];
    for at in 0..layout.size() {
        let index = layout.at(at).expect("an index below the size has an offset");
        let Some(place) = usize::try_from(index).ok().and_then(|index| holders.get_mut(index)) else {
            return Err(ScheduleError::Outside { holder: holder(at), index, size });
        };
        if let Some(first) = place.replace(holder(at)) {
            return Err(ScheduleError::Doubled { element: element(index), first, second: holder(at) });
        }
    }
    match holders.iter().position(Option::is_none) {
        Some(index) => {
            Err(ScheduleError::Missed { element: element(index as i64), covered: layout.size(), size })
        }
        None => Ok(()),
    }
}
