//! Each dim's share of a tile, and the layouts that the shares add up to.

use cosize_layout::{Layout, Leaf};

use crate::arena::Id;
use crate::call::Call;
use crate::tile::{Dim, Location, Range, Schedule, Statement, nest, walk};

/// From this length, a range from data is worth a tree at every turn. Unlike a segment, it is not cut into pieces.
const LONG_RANGE: u64 = 256;

/// A dim and what it has been given. Its digits, from the least significant, are `run`, `threads` and `repeats`.
#[derive(Clone, Copy)]
pub struct Share {
    pub dim: Id<Dim>,
    pub length: u64,
    /// How many loops walk it inside one workgroup.
    pub serial_loops: u32,
    pub is_ragged: bool,
    /// Whether its items are combined in order, which takes a tree for each run of them.
    pub is_ordered: bool,
    /// Whether threads along it would have to meet at every turn.
    pub prefers_one_thread: bool,
    pub run: u32,
    pub threads: u32,
    pub repeats: u32,
}

impl Share {
    pub fn new(dim: Id<Dim>, length: u64) -> Self {
        let (serial_loops, [is_ragged, is_ordered, prefers_one_thread]) = (0, [false; 3]);
        Self {
            dim,
            length,
            serial_loops,
            is_ragged,
            is_ordered,
            prefers_one_thread,
            run: 1,
            threads: 1,
            repeats: 1,
        }
    }

    /// The steps that what it has so far does not cover.
    pub fn uncovered(&self) -> u64 {
        self.length.div_ceil(u64::from(self.run * self.threads * self.repeats)).max(1)
    }

    /// A power of two up to `most` that the uncovered steps have use for.
    pub fn wants(&self, most: u32) -> u32 {
        self.uncovered().next_power_of_two().min(most.max(1).into()) as u32
    }
}

/// The dims of `call`, with nothing given to them yet.
pub fn shares(call: &Call) -> Vec<Share> {
    let (kernel, parallel) = (&call.kernel, nest(&call.kernel.body).0);
    let mut shares: Vec<Share> = Vec::new();
    walk(&kernel.body, &mut |statement, _| {
        let is_ordered =
            matches!(statement, Statement::Reduce { monoid, .. } if !kernel.monoids[*monoid].commutative);
        // The steps of an iteration are all one thread's.
        for (span, _) in
            statement.blocks().iter().take(usize::from(!matches!(statement, Statement::Iterate(_))))
        {
            let dim = kernel.loops[span.over].dim;
            let position = shares.iter().position(|share| share.dim == dim).unwrap_or_else(|| {
                shares.push(Share::new(dim, 1));
                shares.len() - 1
            });
            let share = &mut shares[position];
            share.length = share.length.max(call.typical_length(span));
            share.serial_loops += u32::from(!parallel.contains(&span.over));
            share.is_ragged |= span.range.bounds().is_some();
            share.is_ordered |= is_ordered || matches!(statement, Statement::Scan(_));
            let is_long = matches!(span.range, Range::Data { .. }) && share.length >= LONG_RANGE;
            share.prefers_one_thread |= is_ordered && share.is_ragged && !is_long;
            share.prefers_one_thread |= call.keeps_to_one_thread(statement);
        }
    });
    shares
}

/// The schedule whose tile has the dims in the order of `tile`, and whose threads are numbered in `order`.
pub fn schedule(tile: &[Share], order: &[Share]) -> Schedule {
    let extent = |share: &Share| share.run * share.threads * share.repeats;
    let (mut threads, mut values) = (Vec::new(), Vec::new());
    for share in order {
        let place: u32 = tile.iter().take_while(|own| own.dim != share.dim).map(extent).product();
        let leaf = |extent: u32, step: u32| Leaf::new(extent.into(), (step * place).into());
        threads.push(leaf(share.threads, share.run));
        values.extend([leaf(share.run, 1), leaf(share.repeats, share.run * share.threads)]);
    }
    let mode = |leaves: Vec<Leaf>| {
        Layout::from_leaves(leaves.into_iter().filter(|leaf| leaf.extent > 1)).expect("a tile is small")
    };
    Schedule {
        tile: tile.iter().filter(|share| extent(share) > 1).map(|share| (share.dim, extent(share))).collect(),
        threads: Layout::from_modes([mode(threads), mode(values)]).expect("a tile is small"),
        location: Location::default(),
    }
}
