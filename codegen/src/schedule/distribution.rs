//! A thread-value layout, taken apart by axis of the tile.

use cosize_layout::{Layout, Leaf};

use crate::arena::Id;
use crate::tile::{Dim, Schedule};

/// The most threads that a schedule may have. No device offers more.
pub const MAX_THREADS: u32 = 1024;
/// The most elements that one thread may hold of a statement: of a store, of a copy, or of a reduction's results.
pub const MAX_VALUES: u32 = 256;
/// The most steps that one thread may take in one tile of a statement, as m × n × k in a product. Each is unrolled.
pub const MAX_UNROLLED: u32 = 4096;
/// The most elements in a tile, so that its points can be numbered.
const MAX_TILE: u32 = 1 << 30;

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

    /// With each run of digits that count as one made one.
    fn coalesced(&self) -> Vec<Digit> {
        let mut digits = self.digits.clone();
        digits.dedup_by(|next, first| {
            let continues = next.thread_stride == first.thread_stride.map(|stride| stride * first.extent);
            first.extent *= if continues { next.extent } else { 1 };
            continues
        });
        digits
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

/// Which thread holds which element of a tile, proved to cover it once, but for threads that share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Distribution {
    spreads: Vec<(Id<Dim>, Spread)>,
    /// The digits of the thread's number that move no coordinate.
    replicas: Spread,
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
        for (what, count, limit) in
            [("threads", threads.size(), MAX_THREADS), ("elements in its tile", size, MAX_TILE)]
        {
            if !(1..=limit.into()).contains(&count) {
                return Err(ScheduleError::Limit { what, count: count as u64, limit });
            }
        }
        check_cover(layout, threads, &extents, size)?;
        let spreads = tile.iter().enumerate().map(|(position, &(dim, _))| {
            let uneven = || ScheduleError::Uneven { layout: Box::new(layout.clone()), tile: extents.clone() };
            Ok((dim, project(&extents, position, threads, values).ok_or_else(uneven)?))
        });
        let (mut replicas, mut before) = (Spread::default(), 1);
        for leaf in threads.coalesce().leaves() {
            let extent = leaf.extent as u32;
            if leaf.stride == 0 && extent > 1 {
                replicas.digits.push(Digit { extent, step: replicas.extent(), thread_stride: Some(before) });
            }
            before *= extent;
        }
        Ok(Self { spreads: spreads.collect::<Result<_, _>>()?, replicas })
    }

    /// That of a statement's `schedule`, on all the dims of the kernel's `tile`.
    pub fn within(tile: &[(Id<Dim>, u32)], schedule: &Schedule) -> Result<Self, ScheduleError> {
        let own = Self::new(&schedule.tile, &schedule.threads)?;
        let spread = |&(dim, extent): &(Id<Dim>, u32)| match own.spread(dim) {
            spread if spread.extent() == extent => (dim, spread.clone()),
            _ => (dim, Spread { digits: vec![Digit { extent, step: 1, thread_stride: None }] }),
        };
        Ok(Self { spreads: tile.iter().map(spread).collect(), replicas: own.replicas.clone() })
    }

    /// The threads in a workgroup.
    pub fn threads(&self) -> u32 {
        self.spreads.iter().map(|(_, spread)| spread.threads()).product::<u32>() * self.replicas.extent()
    }

    pub(crate) fn spreads(&self) -> &[(Id<Dim>, Spread)] {
        &self.spreads
    }

    /// The ways in which threads differ that are at the same coordinates on the dims that are `walked`.
    pub(crate) fn sharing(&self, walked: impl Fn(Id<Dim>) -> bool) -> impl Iterator<Item = &Spread> {
        let others = self.spreads.iter().filter(move |(dim, _)| !walked(*dim)).map(|(_, spread)| spread);
        others.chain([&self.replicas]).filter(|spread| spread.threads() > 1)
    }

    /// Whether each thread has the same coordinates on `dims` in both, in the same order.
    pub(crate) fn agrees_with(&self, other: &Self, mut dims: impl Iterator<Item = Id<Dim>>) -> bool {
        dims.all(|dim| self.spread(dim).coalesced() == other.spread(dim).coalesced())
    }

    /// From (thread, value) to the column-major index in `tile`, at coordinate 0 on the dims that are not `walked`.
    pub(crate) fn onto(&self, tile: &[(Id<Dim>, u32)], walked: impl Fn(Id<Dim>) -> bool) -> Layout {
        let (mut digits, mut place) = (Vec::new(), 1);
        for &(dim, extent) in tile {
            let own = self.spread(dim).digits.iter().filter(|_| walked(dim));
            digits.extend(own.map(|digit| Digit { step: digit.step * place, ..*digit }));
            place *= extent;
        }
        let values = digits.iter().filter(|digit| digit.thread_stride.is_none());
        let values = values.map(|digit| Leaf::new(digit.extent.into(), digit.step.into())).collect();
        let modes = [thread_leaves(&digits, self.threads()), values].map(Layout::from_leaves);
        Layout::from_modes(modes.map(|mode| mode.expect("a tile is small"))).expect("a tile is small")
    }

    pub(crate) fn spread(&self, dim: Id<Dim>) -> &Spread {
        static ONE_STEP: Spread = Spread { digits: Vec::new() };
        self.spreads.iter().find(|(own, _)| *own == dim).map_or(&ONE_STEP, |(_, spread)| spread)
    }
}

/// The layout from the number of one of `threads` to what that adds to a coordinate with these `digits`.
pub(crate) fn thread_leaves(digits: &[Digit], threads: u32) -> Vec<Leaf> {
    let mut digits: Vec<_> = digits.iter().filter_map(|own| Some((own.thread_stride?, own))).collect();
    digits.sort_by_key(|&(stride, _)| stride);
    let (mut leaves, mut reach) = (Vec::new(), 1);
    for (stride, &Digit { extent, step, .. }) in digits {
        leaves.extend([(stride / reach, 0), (extent, step)]);
        reach = stride * extent;
    }
    leaves.push((threads / reach, 0));
    leaves.retain(|&(extent, _)| extent > 1);
    leaves.into_iter().map(|(extent, step)| Leaf::new(extent.into(), step.into())).collect()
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

/// A layout covers `0..size` once exactly when its leaves, sorted by stride, are the digits of a number. Those of the
/// `threads` that have stride 0 do not count.
fn check_cover(layout: &Layout, threads: &Layout, extents: &[i64], size: i64) -> Result<(), ScheduleError> {
    // Each leaf, with what one unit of it adds to the layout's own index.
    let (mut leaves, mut unit) = (Vec::new(), 1);
    for (position, &leaf) in layout.leaves().iter().enumerate() {
        let is_shared = leaf.stride == 0 && position < threads.leaves().len();
        leaves.extend((leaf.extent != 1 && !is_shared).then_some((leaf, unit)));
        unit *= leaf.extent;
    }
    leaves.sort_by_key(|(leaf, _)| leaf.stride);

    let holder = |at: i64| (at % threads.size(), at / threads.size());
    let element = |index: i64| {
        extents
            .iter()
            .scan(index, |rest, &extent| Some(std::mem::replace(rest, *rest / extent) % extent))
            .collect()
    };
    let covered = leaves.iter().map(|(leaf, _)| leaf.extent).product();
    if covered == 0 {
        return Err(ScheduleError::Missed { element: element(0), covered, size });
    }
    for is_low in [true, false] {
        let moving = leaves.iter().filter(|(leaf, _)| (leaf.stride < 0) == is_low);
        let at = moving.map(|(leaf, unit)| (leaf.extent - 1) * unit).sum();
        let index = layout.at(at).expect("an index below the size has an offset");
        if !(0..size).contains(&index) {
            return Err(ScheduleError::Outside { holder: holder(at), index, size });
        }
    }
    let mut reach = 1;
    for (position, &(Leaf { extent, stride }, unit)) in leaves.iter().enumerate() {
        if stride < reach {
            let digits =
                leaves[..position].iter().map(|(leaf, unit)| stride / leaf.stride % leaf.extent * unit);
            let other: i64 = digits.sum();
            let [first, second] = [other.min(unit), other.max(unit)].map(holder);
            return Err(ScheduleError::Doubled { element: element(stride), first, second });
        }
        if stride > reach {
            break;
        }
        reach *= extent;
    }
    if reach == size { Ok(()) } else { Err(ScheduleError::Missed { element: element(reach), covered, size }) }
}
