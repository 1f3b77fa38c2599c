//! A copy in a loop asks for the next turn's words while this turn's are in use.
//!
//! Only the loads are made early. Their checks, and all that is computed from them, wait for their own turn.

use rustc_hash::FxHashMap;

use super::global::Loads;
use crate::arena::Id;
use crate::lane::{Reg, Variable};
use crate::lower::walk::stream::Request;
use crate::lower::walk::{Turn, Walk};
use crate::lower::{Lowering, Point};
use crate::tile::{Loop, LoopSet, Op, SharedCopy, Statement};

/// Loads that have yet to be sent for the next turn.
pub struct Prefetch<'a> {
    turn: Turn<'a>,
    schedule: usize,
    /// Those around the copy, which may have ended by then.
    walks: Vec<Option<Walk<'a>>>,
    loads: Loads<'a>,
    /// For each word that they give.
    variables: Vec<Id<Variable>>,
}

impl<'a> Lowering<'a> {
    /// Lets the loads of `copy` find their words in `arrived`, if it runs once in each turn of a loop.
    pub(super) fn receive(&mut self, copy: &'a SharedCopy) -> Option<Prefetch<'a>> {
        let (kernel, builder) = (self.kernel, self.builder);
        let turn = self.turn.filter(|turn| turn.depth + 1 == builder.depth())?;
        let (loads, first, variables) = builder.at_depth(turn.depth, || {
            let mut loads = self.loads_by_wait(copy.values.iter().copied(), LoopSet::of(turn.over)).concat();
            loads.retain(|&(load, access)| {
                let is_ready =
                    |own| kernel.values[own].op != Op::Result || self.known(own, Point(0)).is_some();
                self.class(access.param).binding.is_some_and(|own| !self.spec.bindings[own].writable)
                    && kernel.closure([load]).into_iter().all(is_ready)
            });
            let first = self.requests_at(turn, turn.first, &loads);
            // Accesses that share a vector share its variables.
            let (mut variables, mut known) = (Vec::new(), FxHashMap::default());
            for Request { access, words, .. } in &first {
                let name = &kernel.params[access.param].name;
                variables.extend(
                    words
                        .iter()
                        .map(|word| *known.entry(word.id()).or_insert_with(|| builder.variable(name, *word))),
                );
            }
            (loads, first, variables)
        });
        let (mut read, mut rest) = (FxHashMap::default(), variables.iter());
        for request in first {
            let words = rest.by_ref().take(request.words.len());
            let words = words.map(|&own| *read.entry(own).or_insert_with(|| builder.get(own))).collect();
            self.arrived.push(Request { words, ..request });
        }
        Some(Prefetch { turn, schedule: self.schedule, walks: self.walks.clone(), loads, variables })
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

    /// The loop of the last reduction in `body` that stages operands, and is no repeat of an earlier one.
    fn last_product(&self, body: &[Statement]) -> Option<Id<Loop>> {
        let is_new = |result| self.numbering.as_ref().is_none_or(|own| own.first(result) == result);
        body.iter().rev().find_map(|statement| match statement {
            Statement::Reduce { parts, results, .. } if parts[0].copies().next().is_some() => {
                is_new(results[0]).then_some(parts[0].span.over)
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
        for Prefetch { turn, schedule, walks, loads, variables } in prefetches {
            let running = std::mem::replace(&mut self.walks, walks);
            // The last turn asks for its own words again, which are sure to exist.
            let next = turn.first + (turn.number + 1).min(turn.count - 1) * self.spread(turn.over).extent();
            let requests = self.under(schedule, |lowering| lowering.requests_at(turn, next, &loads));
            self.walks = running;
            let words = requests.iter().flat_map(|request| &request.words);
            for (at, (&variable, &word)) in variables.iter().zip(words).enumerate() {
                if !variables[..at].contains(&variable) {
                    self.builder.set(variable, word);
                }
            }
        }
    }

    /// The accesses of `loads` in the tile of the loop that begins at `origin`.
    fn requests_at(
        &mut self,
        Turn { over, range, .. }: Turn<'a>,
        origin: Reg<'a>,
        loads: &Loads<'a>,
    ) -> Vec<Request<'a, Reg<'a>>> {
        let (walk, dependencies) = (self.walks[over.index()], &self.dependencies);
        // What is computed here has reported nothing, so none of it may be found later, even if no turn changes it.
        let current = self.computed.clone();
        self.computed.retain(|(value, ..), _| !dependencies.of(*value).contains(over));
        self.report.is_muted = true;
        let requests = self.walking(over, Walk::Tile { range, origin }, |lowering| {
            let points = |lowering: &Self, load| lowering.points(lowering.dependencies.of(load));
            lowering.send_loads(loads, points);
            std::mem::take(&mut lowering.arrived)
        });
        (self.report.is_muted, self.walks[over.index()], self.computed) = (false, walk, current);
        requests
    }
}
