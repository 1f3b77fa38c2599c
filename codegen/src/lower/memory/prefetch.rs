//! A copy in a loop asks for the next turn's words while this turn's are in use.
//!
//! Only the loads are made early. Their checks, and all that is computed from them, wait for their own turn. An index that
//! a load waits for is asked for a turn earlier still.

use super::global::Loads;
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::walk::stream::{Kept, Words};
use crate::lower::walk::{Turn, Walk};
use crate::lower::{Lowering, Point};
use crate::tile::{Loop, LoopSet, Op, SharedCopy, Statement};

/// Loads that have yet to be sent for the next turn.
pub struct Prefetch<'a> {
    turn: Turn<'a>,
    schedule: usize,
    /// Those around the copy, which may have ended by then.
    walks: Vec<Option<Walk<'a>>>,
    /// Those that wait for no other, and the rest.
    loads: [Loads<'a>; 2],
    current: Kept<'a>,
    /// The first kind for the next turn, if there is a second.
    next: Kept<'a>,
}

impl<'a> Lowering<'a> {
    /// Lets the loads of `copy` find their words in `arrived`, if it runs once in each turn of a loop.
    pub(super) fn receive(&mut self, copy: &'a SharedCopy) -> Option<Prefetch<'a>> {
        let (kernel, builder) = (self.kernel, self.builder);
        let turn = self.turn.filter(|turn| turn.depth + 1 == builder.depth())?;
        let (loads, [current, next]) = builder.at_depth(turn.depth, || {
            let mut loads = self.loads_by_wait(copy.values.iter().copied(), LoopSet::of(turn.over));
            for kind in &mut loads {
                kind.retain(|&(load, access)| {
                    let is_ready =
                        |own| kernel.values[own].op != Op::Result || self.known(own, Point(0)).is_some();
                    self.class(access.param).binding.is_some_and(|own| !self.spec.bindings[own].writable)
                        && kernel.closure([load]).into_iter().all(is_ready)
                });
            }
            let requests = self.requests_from(turn, builder.constant(0_u32).opaque(), &loads, Vec::new());
            (loads, requests.map(|own| self.keep(&own)))
        });
        self.arrived.extend(self.kept(&current));
        Some(Prefetch { turn, schedule: self.schedule, walks: self.walks.clone(), loads, current, next })
    }

    /// Sends the `prefetches` of the product over `depth`. Those for a turn of an outer loop wait for its last product,
    /// since a thread that waits for one load waits for those that it sent later too.
    pub fn prefetch_in(&mut self, depth: Id<Loop>, prefetches: &mut Vec<Prefetch<'a>>) {
        if prefetches.is_empty() {
            return;
        }
        let over = prefetches[0].turn.over;
        self.deferred.append(prefetches);
        if over == depth || self.last_product(&self.kernel.body) == Some(depth) {
            self.send_deferred(over);
        }
    }

    /// The loop of the last product in `body` that stages operands, and is no repeat of an earlier one.
    fn last_product(&self, body: &[Statement]) -> Option<Id<Loop>> {
        let is_new = |result| self.numbering.as_ref().is_none_or(|own| own.first(result) == result);
        body.iter().rev().find_map(|statement| match statement {
            _ if statement.stages_operands() => {
                is_new(statement.results()[0]).then(|| statement.blocks()[0].0.over)
            }
            _ => statement.blocks().into_iter().rev().find_map(|(_, block)| self.last_product(block)),
        })
    }

    /// Sends what has waited for this turn of `over` to go on.
    pub fn send_deferred(&mut self, over: Id<Loop>) {
        let due = Vec::from_iter(self.deferred.extract_if(.., |own| own.turn.over == over));
        self.prefetch(due);
    }

    pub fn prefetch(&mut self, prefetches: impl IntoIterator<Item = Prefetch<'a>>) {
        for Prefetch { turn, schedule, walks, loads, current, next } in prefetches {
            let (running, indices) = (std::mem::replace(&mut self.walks, walks), self.kept(&next));
            let passed = Vec::from_iter(indices.iter().flat_map(|own| &own.words).map(|own| own.id()));
            let mut requests = self
                .under(schedule, |lowering| lowering.requests_from(turn, turn.number + 1, &loads, indices));
            self.walks = running;
            // A driver that only renames an index moves its successor into place instead, and so waits for that load.
            for word in
                requests[0].iter_mut().flat_map(|own| &mut own.words).filter(|own| passed.contains(&own.id()))
            {
                *word = word.opaque();
            }
            [current, next].iter().zip(&requests).for_each(|(kept, new)| self.renew(kept, new));
        }
    }

    /// All the accesses of turn `number`, some of which have `arrived`, and those of the next that others wait for.
    fn requests_from(
        &mut self,
        turn: Turn<'a>,
        number: Reg<'a>,
        loads: &[Loads<'a>; 2],
        arrived: Words<'a>,
    ) -> [Words<'a>; 2] {
        let (last, tile) = (turn.count.max(1) - 1, self.spread(turn.over).extent());
        // A turn past the last asks for the words of that again, which are sure to exist.
        let origin = |number: Reg<'a>| turn.first + number.min(last) * tile;
        let awaited = if loads[1].is_empty() { &loads[1] } else { &loads[0] };
        [
            self.requests_at(turn, origin(number), &loads.concat(), arrived),
            self.requests_at(turn, origin(number + 1), awaited, Vec::new()),
        ]
    }

    /// The accesses of `loads` in the tile of the loop that begins at `origin`.
    fn requests_at(
        &mut self,
        Turn { over, range, .. }: Turn<'a>,
        origin: Reg<'a>,
        loads: &Loads<'a>,
        arrived: Words<'a>,
    ) -> Words<'a> {
        if loads.is_empty() {
            return Vec::new();
        }
        let given = arrived.len();
        self.arrived = arrived;
        let (walk, dependencies) = (self.walks[over.index()], &self.dependencies);
        // What is computed here has reported nothing, so none of it may be found later, even if no turn changes it.
        let current = self.computed.clone();
        self.computed.retain(|(value, ..), _| !dependencies.of(*value).contains(over));
        self.report.is_muted = true;
        let requests = self.walking(over, Walk::Tile { range, origin }, |lowering| {
            let points = |lowering: &Self, load| lowering.points(lowering.dependencies.of(load));
            lowering.send_loads(loads, points);
            std::mem::take(&mut lowering.arrived).split_off(given)
        });
        (self.report.is_muted, self.walks[over.index()], self.computed) = (false, walk, current);
        requests
    }
}
