//! Loops, coordinates and edge masks: the axes divided by the tile, and composed with the thread-value layout.

mod ahead;
mod deal;
mod iterate;
mod ranges;
pub mod state;
pub mod stream;

use num_integer::Integer;

use super::memory::address::Position;
use super::{Lowering, Point};
use crate::arena::Id;
use crate::lane::{Reg, Uniform};
use crate::schedule::Spread;
use crate::tile::{Dim, Loop, LoopSet, Range, Span, Value};

/// A loop that is running.
#[derive(Clone, Copy)]
pub enum Walk<'a> {
    /// At the tile that begins at `origin`: on the axis, or for a range from data, in that range.
    Tile { range: Range, origin: Reg<'a> },
    /// At one step of a range from data, whatever the slot.
    Step { range: Range, step: Reg<'a> },
}

/// The turn that a loop over tiles is at.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub over: Id<Loop>,
    pub range: Range,
    /// That of the block around the loop.
    pub depth: usize,
    /// Where the first tile begins.
    pub first: Reg<'a>,
    pub number: Reg<'a>,
    pub count: Reg<'a>,
}

/// A step of an iteration, or of a range from data.
pub enum Turning<'a> {
    /// One point decides its end, so the step exists. This `true` is made inside it, and keeps loads from leaving it.
    Alone(Reg<'a>),
    /// Whether each point that decides its end has yet to end.
    Each(Vec<(Point, Reg<'a>)>),
}

impl<'a> Lowering<'a> {
    pub fn spread(&self, over: Id<Loop>) -> &'a Spread {
        self.distribution().spread(self.kernel.loops[over].dim)
    }

    pub fn running(&self) -> LoopSet {
        self.kernel.loops.ids().filter(|over| self.walks[over.index()].is_some()).collect()
    }

    /// Whether every thread is sure to be here: no running loop is an iteration, or takes its length from data.
    pub fn is_converged(&self) -> bool {
        self.turning.is_empty()
            && self
                .walks
                .iter()
                .flatten()
                .all(|walk| matches!(walk, Walk::Tile { range, .. } if range.bounds().is_none()))
    }

    /// What one slot on `dim` adds to a point.
    pub fn place(&self, dim: Id<Dim>) -> u32 {
        let before = self.distribution().spreads().iter().take_while(|(own, _)| *own != dim);
        before.map(|(_, spread)| spread.extent()).product()
    }

    pub fn slot(&self, point: Point, dim: Id<Dim>) -> u32 {
        point.0 / self.place(dim) % self.distribution().spread(dim).extent()
    }

    /// `point`, moved to `slot` on the dim of `over`.
    pub fn moved(&self, point: Point, over: Id<Loop>, slot: u32) -> Point {
        let dim = self.kernel.loops[over].dim;
        Point(point.0 - self.slot(point, dim) * self.place(dim) + slot * self.place(dim))
    }

    /// `point`, with slot 0 on the dims of all other loops.
    pub fn project(&self, point: Point, loops: LoopSet) -> Point {
        let dims = loops.iter().map(|over| self.kernel.loops[over].dim);
        Point(dims.map(|dim| self.slot(point, dim) * self.place(dim)).sum())
    }

    /// Every point that `loops` tell apart.
    pub fn points(&self, loops: LoopSet) -> Vec<Point> {
        self.points_from(Point(0), loops)
    }

    /// `point` at every slot of each of `loops`.
    pub fn points_from(&self, point: Point, loops: LoopSet) -> Vec<Point> {
        loops.iter().fold(vec![point], |points, over| self.along(&points, over))
    }

    /// Each of `points` at each slot of `over`, the slot fastest.
    pub fn along(&self, points: &[Point], over: Id<Loop>) -> Vec<Point> {
        let slots = 0..self.spread(over).values();
        points
            .iter()
            .flat_map(|&point| slots.clone().map(move |slot| self.moved(point, over, slot)))
            .collect()
    }

    /// What the thread's number adds to the coordinate on `dim`.
    pub fn thread_coordinate(&self, dim: Id<Dim>) -> Reg<'a> {
        let sum = self.workgroup.coordinate(&self.distribution().spread(dim).digits);
        let sum = self.shift.filter(|own| own.0 == dim).map_or(sum, |(_, offset)| sum + offset);
        sum.named(&format!("{}_thread", self.kernel.dims[dim].name))
    }

    /// The ways in which threads differ that are at the same step of `loops`.
    pub fn sharing(&self, loops: LoopSet) -> impl Iterator<Item = &'a Spread> {
        let kernel = self.kernel;
        self.distribution().sharing(move |dim| loops.iter().any(|over| kernel.loops[over].dim == dim))
    }

    /// Whether this thread is the one that writes, of those at its step of `loops`.
    pub fn elected(&self, loops: LoopSet) -> Reg<'a> {
        let firsts = self.sharing(loops).map(|spread| self.workgroup.coordinate(&spread.digits).equals(0));
        firsts.fold(self.builder.constant(true), |all, first| all & first).named("elected")
    }

    /// Gives each of `loops` the tile that workgroup `number` has, the last loop fastest.
    pub fn enter_parallel(&mut self, loops: &[Id<Loop>], mut number: Reg<'a>) {
        let is_tiled = |over: &Id<Loop>| !self.spec.edges[over.index()].single_tile;
        for (position, over) in loops.iter().enumerate().rev() {
            let name = &self.kernel.dims[self.kernel.loops[*over].dim].name;
            let tile = match (is_tiled(over), loops[..position].iter().any(is_tiled)) {
                (false, _) => number.like(0),
                (true, false) => number,
                (true, true) => {
                    let tiles = self.builder.uniform(Uniform::Tiles(*over), || format!("{name}_tiles"));
                    let rest = number / tiles;
                    std::mem::replace(&mut number, rest) - rest * tiles
                }
            };
            let origin = (tile * self.spread(*over).extent()).named(&format!("{name}_origin"));
            self.walks[over.index()] = Some(Walk::Tile { range: Range::Whole, origin });
        }
    }

    /// Runs `body` for each tile of `span`, if `guard` holds at any point. If `together`, every thread takes as many
    /// turns as the busiest.
    pub fn run_loop(
        &mut self,
        span: &Span,
        guard: Option<Id<Value>>,
        together: bool,
        body: impl FnOnce(&mut Self),
    ) {
        let name = &self.kernel.dims[self.kernel.loops[span.over].dim].name;
        let is_wanted = guard.map_or(self.builder.constant(true), |guard| self.holds_anywhere(guard));
        // A guard may differ between threads, so they agree on the turns only after it.
        let agrees_later = together && is_wanted.known().is_none();
        let turns = self.turns(span, together && !agrees_later).or_else(is_wanted, 0);
        let turns = if agrees_later { self.workgroup.greatest(turns) } else { turns };
        self.check_range(span);
        let is_alone = !together && self.has_one_step_a_turn(span);
        let (turns, first) = (turns.named(&format!("{name}_tiles")), self.first_origin(span));
        let (outer, depth, converged) = (self.turn, self.builder.depth(), self.converged);
        let is_agreed = together || (span.range == Range::Whole && is_wanted.known().is_some());
        self.builder.repeat(&format!("{name}_tile"), turns, |turn| {
            if self.builder.depth() > depth {
                self.converged += usize::from(is_agreed && converged == depth);
                self.turn = Some(Turn {
                    over: span.over,
                    range: span.range,
                    depth,
                    first,
                    number: turn,
                    count: turns,
                });
            }
            let origin = (first + turn * self.spread(span.over).extent()).named(&format!("{name}_origin"));
            if is_alone {
                self.turning.insert(span.over, Turning::Alone(self.builder.constant(true).copied("turning")));
            }
            self.walking(span.over, Walk::Tile { range: span.range, origin }, |lowering| {
                body(lowering);
                lowering.send_deferred(span.over);
            });
            self.turning.remove(&span.over);
        });
        (self.turn, self.converged) = (outer, converged);
    }

    pub fn holds_anywhere(&mut self, condition: Id<Value>) -> Reg<'a> {
        self.prepare([condition]);
        let points = self.points(self.dependencies.of(condition));
        points
            .into_iter()
            .fold(self.builder.constant(false), |any, point| any | self.value(condition, point).reg())
    }

    /// Where the first tile of `span` begins.
    fn first_origin(&mut self, span: &Span) -> Reg<'a> {
        match span.range {
            Range::Chunk { chunk, length } => {
                // The length is whole tiles, which the builder cannot know otherwise.
                let tiles = self.extent(length) / self.spread(span.over).extent();
                self.coordinate(chunk, Point(0)) * tiles * self.spread(span.over).extent()
            }
            _ => self.builder.constant(0),
        }
    }

    /// The tiles of `span`.
    pub fn turns(&mut self, span: &Span, together: bool) -> Reg<'a> {
        let (tile, extent) =
            (self.spread(span.over).extent(), self.extent(self.kernel.loops[span.over].axis));
        match span.range {
            Range::Whole if self.spec.edges[span.over.index()].single_tile => self.builder.constant(1),
            Range::Whole => extent.div_ceil(tile),
            Range::Chunk { length, .. } => {
                (extent - self.first_origin(span)).min(self.extent(length)).div_ceil(tile)
            }
            Range::Segment { start, end, .. }
            | Range::Data { start, end, .. }
            | Range::Between { start, end, .. } => {
                self.prepare([start, end]);
                let points = self.points(self.dependencies.of_all([start, end]));
                let lengths = points.into_iter().map(|point| self.run(span, point).1).collect::<Vec<_>>();
                let turns = lengths.into_iter().reduce(Reg::max).expect("there is a point").div_ceil(tile);
                let mut loops = self.dependencies.of_all([start, end]).iter();
                match together {
                    true if loops.any(|over| self.spread(over).threads() > 1) => {
                        self.workgroup.greatest(turns)
                    }
                    true if !self.builder.is_uniform(turns) => self.workgroup.uniform(turns),
                    _ => turns,
                }
            }
        }
    }

    /// Runs `body` with the loop `over` at `walk`.
    pub fn walking<T>(&mut self, over: Id<Loop>, walk: Walk<'a>, body: impl FnOnce(&mut Self) -> T) -> T {
        self.walks[over.index()] = Some(walk);
        let result = body(self);
        self.walks[over.index()] = None;
        self.computed.retain(|(value, ..), _| !self.dependencies.of(*value).contains(over));
        result
    }

    /// Runs `body` as if each slot of the running loop `over` were this much further along its dim.
    pub fn shifted<T>(
        &mut self,
        over: Id<Loop>,
        shift: (Id<Dim>, Reg<'a>),
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (known, arrived) = (self.computed.clone(), std::mem::take(&mut self.arrived));
        self.computed.retain(|(value, ..), _| !self.dependencies.of(*value).contains(over));
        self.shift = Some(shift);
        let result = body(self);
        (self.computed, self.arrived, self.shift) = (known, arrived, None);
        result
    }

    fn walk(&self, over: Id<Loop>) -> Walk<'a> {
        self.walks[over.index()].expect("a value is used inside the loops that it depends on")
    }

    /// Where the tile of a running loop over a whole axis begins.
    pub fn origin(&self, over: Id<Loop>) -> Reg<'a> {
        let Walk::Tile { origin, .. } = self.walk(over) else {
            unreachable!("only a range from data is stepped")
        };
        origin
    }

    pub fn coordinate(&mut self, over: Id<Loop>, point: Point) -> Reg<'a> {
        self.split_coordinate(over, point).whole()
    }

    /// The coordinate of the thread's first slot, and what the slot of `point` adds.
    pub fn split_coordinate(&mut self, over: Id<Loop>, point: Point) -> Position<'a> {
        let Loop { axis, dim, reversed, .. } = self.kernel.loops[over];
        let (range, origin) = match self.walk(over) {
            Walk::Tile { range, origin } => (range, origin),
            Walk::Step { range, step } => return (step + self.run(&Span { over, range }, point).0).into(),
        };
        let base = origin + self.thread_coordinate(dim);
        let run = range.bounds().map(|_| self.run(&Span { over, range }, point));
        let offset = self.spread(over).offset(self.slot(point, dim));
        if reversed {
            let end = run.map_or_else(|| self.extent(axis), |(start, length)| start + length);
            return Position { base: end - 1 - base, offset: offset.wrapping_neg() };
        }
        Position { base: run.map_or(base, |(start, _)| base + start), offset }
    }

    /// What the first coordinate of each of a thread's runs along a running loop is a multiple of.
    pub fn granule(&self, over: Id<Loop>) -> u32 {
        let is_aligned = matches!(self.walk(over), Walk::Tile { range, .. } if range.bounds().is_none());
        if is_aligned && !self.kernel.loops[over].reversed { self.spread(over).run() } else { 1 }
    }

    /// Whether `point` is inside the range of `over`. No sum is compared, because a sum could wrap.
    pub fn is_inside(&mut self, over: Id<Loop>, point: Point) -> Reg<'a> {
        if let Some(&Turning::Alone(exists)) = self.turning.get(&over) {
            return exists;
        }
        let Loop { axis, dim, .. } = self.kernel.loops[over];
        let (range, origin) = match self.walk(over) {
            Walk::Tile { range, origin } => (range, origin),
            Walk::Step { range, step } => return step.lt(self.run(&Span { over, range }, point).1),
        };
        let (spread, multiple) = (self.spread(over), self.spec.edges[over.index()].multiple);
        let mut offset = spread.offset(self.slot(point, dim));
        let remaining = if range.bounds().is_some() {
            self.run(&Span { over, range }, point).1.max(origin) - origin
        } else if multiple == spread.extent() {
            return self.builder.constant(true);
        } else {
            offset -= offset % multiple.gcd(&spread.run());
            self.extent(axis) - origin
        };
        let name = &self.kernel.dims[dim].name;
        (self.thread_coordinate(dim) + offset)
            .lt(remaining.named(&format!("{name}_left")))
            .named(&format!("{name}_inside"))
    }

    /// Whether `point` is inside the ranges of all of `loops`. Unlike a mask, it holds for a whole step.
    pub fn is_within(&mut self, loops: LoopSet, point: Point) -> Reg<'a> {
        loops.iter().fold(self.builder.constant(true), |mask, over| mask & self.is_inside(over, point))
    }

    /// Whether `over` has yet to end at `point`, if it is an iteration.
    pub fn is_live(&self, over: Id<Loop>, point: Point) -> Reg<'a> {
        let Some(Turning::Each(live)) = self.turning.get(&over) else { return self.builder.constant(true) };
        let own = self.project(point, self.dependencies.of(self.kernel.loops[over].coordinate));
        live.iter().find(|(at, _)| *at == own).expect("each point has a flag").1
    }

    /// Whether `point` is at a step of each of `loops`.
    pub fn mask(&mut self, loops: LoopSet, point: Point) -> Reg<'a> {
        let is_within = self.is_within(loops, point);
        loops.iter().fold(is_within, |mask, over| mask & self.is_live(over, point))
    }
}
