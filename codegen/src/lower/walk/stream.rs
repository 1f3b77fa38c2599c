//! A loop in which each of a thread's slots takes its turns at its own pace, with its next loads already on their way.
//!
//! A thread waits for a load at the first use of its words. So they are kept as they come, and are unpacked and checked
//! only when their step is visited.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Walk;
use crate::arena::Id;
use crate::lane::{Reg, Variable};
use crate::lower::memory::global::Loads;
use crate::lower::{Lowering, Point};
use crate::tile::{Access, LoopSet, Span, Value};

/// One access of a load, and its words.
#[derive(Clone)]
pub struct Request<'a, Word> {
    pub access: &'a Access,
    pub point: Point,
    pub words: Vec<Word>,
}

pub type Words<'a> = Vec<Request<'a, Reg<'a>>>;
/// Words in variables, which last from one turn to the next.
pub type Kept<'a> = Vec<Request<'a, Id<Variable>>>;

/// The steps of one slot.
pub struct Stream<'a> {
    span: &'a Span,
    pub point: Point,
    pub step: Id<Variable>,
    /// The loads that wait for no other, and the rest.
    loads: [Loads<'a>; 2],
    /// All loads of this turn.
    current: Kept<'a>,
    /// The first kind, for the next turn.
    next: Kept<'a>,
}

impl<'a> Lowering<'a> {
    /// A stream for each slot of `span`, at its first turn, with the loads that `roots` need. The range comes from data,
    /// and is far too short for a step to wrap.
    pub fn open_streams(&mut self, span: &'a Span, roots: &[Id<Value>]) -> Vec<Stream<'a>> {
        let (kernel, builder) = (self.kernel, self.builder);
        let loads = self.loads_by_wait(roots.iter().copied(), LoopSet::of(span.over));
        let points = self.points(LoopSet::of(span.over));
        let open = |point| {
            let dim = kernel.loops[span.over].dim;
            let start = self.thread_coordinate(dim) + self.spread(span.over).offset(self.slot(point, dim));
            let start = if start.known().is_some() { start.opaque() } else { start };
            let step = builder.variable("step", start);
            let mut stream =
                Stream { span, point, step, loads: loads.clone(), current: Vec::new(), next: Vec::new() };
            let first = self.send(&stream, 0, start, Vec::new());
            [stream.current, stream.next] = self.send_ahead(&stream, start, first).map(|own| self.keep(&own));
            stream
        };
        points.into_iter().map(open).collect()
    }

    /// Runs `body` at the stream's step.
    pub fn visit<T>(&mut self, stream: &Stream<'a>, body: impl FnOnce(&mut Self) -> T) -> T {
        self.at_step(stream, self.builder.get(stream.step), self.kept(&stream.current), body)
    }

    /// Moves the stream to its next turn.
    pub fn advance(&mut self, stream: &Stream<'a>) {
        let (builder, step) =
            (self.builder, self.builder.get(stream.step) + self.spread(stream.span.over).extent());
        let requests = self.send_ahead(stream, step, self.kept(&stream.next));
        [&stream.current, &stream.next]
            .into_iter()
            .zip(&requests)
            .for_each(|(kept, new)| self.renew(kept, new));
        builder.set(stream.step, step);
    }

    /// Accesses that share a vector share its variables. So the step of `words` must be no constant, which could make two
    /// addresses one that differ later.
    pub fn keep(&self, words: &Words<'a>) -> Kept<'a> {
        let mut known = FxHashMap::default();
        let keep = |request: &Request<'a, Reg<'a>>| {
            let name = &self.kernel.params[request.access.param].name;
            request.map(|word| *known.entry(word.id()).or_insert_with(|| self.builder.variable(name, word)))
        };
        words.iter().map(keep).collect()
    }

    pub fn kept(&self, kept: &Kept<'a>) -> Words<'a> {
        let mut read = FxHashMap::default();
        let mut get = |variable| *read.entry(variable).or_insert_with(|| self.builder.get(variable));
        kept.iter().map(|request| request.map(&mut get)).collect()
    }

    pub fn renew(&self, kept: &Kept<'a>, words: &Words<'a>) {
        let mut done = FxHashSet::default();
        let pairs = kept.iter().zip(words).flat_map(|(kept, new)| kept.words.iter().zip(&new.words));
        pairs
            .filter(|(variable, _)| done.insert(**variable))
            .for_each(|(&variable, &word)| self.builder.set(variable, word));
    }

    fn at_step<T>(
        &mut self,
        stream: &Stream<'a>,
        step: Reg<'a>,
        arrived: Words<'a>,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.arrived = arrived;
        let result = self.walking(stream.span.over, Walk::Step { range: stream.span.range, step }, body);
        self.arrived.clear();
        result
    }

    /// Given the `first` loads of `step`: all its loads, and the first of the next.
    fn send_ahead(&mut self, stream: &Stream<'a>, step: Reg<'a>, first: Words<'a>) -> [Words<'a>; 2] {
        let next = step + self.spread(stream.span.over).extent();
        [self.send(stream, 1, step, first), self.send(stream, 0, next, Vec::new())]
    }

    /// What has `arrived`, and then the stream's loads of one `kind`.
    fn send(&mut self, stream: &Stream<'a>, kind: usize, step: Reg<'a>, arrived: Words<'a>) -> Words<'a> {
        self.at_step(stream, step, arrived, |lowering| {
            lowering.send_loads(&stream.loads[kind], |lowering, load| {
                lowering.points_from(
                    stream.point,
                    lowering.dependencies.of(load).without(LoopSet::of(stream.span.over)),
                )
            });
            lowering.arrived.clone()
        })
    }

    /// Adds the accesses of each of `loads`, at its `points`, to those that have arrived.
    pub fn send_loads(&mut self, loads: &Loads<'a>, points: impl Fn(&Self, Id<Value>) -> Vec<Point>) {
        for &(load, access) in loads {
            for point in points(self, load) {
                if let (_, 0) = self.vector(access, point) {
                    let place = self.place_of(access, point);
                    let words = self.request(access, point, &place);
                    self.arrived.push(Request { access, point, words });
                }
            }
        }
    }
}

impl<'a, Word: Copy> Request<'a, Word> {
    pub(super) fn map<Other>(&self, convert: impl FnMut(Word) -> Other) -> Request<'a, Other> {
        Request {
            access: self.access,
            point: self.point,
            words: self.words.iter().copied().map(convert).collect(),
        }
    }
}
