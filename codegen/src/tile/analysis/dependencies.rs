//! The loops that each value varies with.

use crate::arena::Id;
use crate::tile::*;

/// A set of loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoopSet(u128);

impl LoopSet {
    /// How many loops a kernel may have as it is written. The rest of the bits are for the planner's.
    pub const LIMIT: usize = 96;

    /// The set of one loop.
    pub fn of(over: Id<Loop>) -> Self {
        Self(1 << over.index())
    }

    /// Whether `over` is a member.
    pub fn contains(self, over: Id<Loop>) -> bool {
        self.0 >> over.index() & 1 == 1
    }

    /// Whether there is no member.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members of either set.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The members of both sets.
    pub fn common(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The members that are not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The members, oldest first.
    pub fn iter(self) -> impl Iterator<Item = Id<Loop>> + Clone {
        let rest = std::iter::successors(Some(self.0), |bits| Some(bits & bits.wrapping_sub(1)));
        rest.take_while(|&bits| bits != 0).map(|bits| Id::new(bits.trailing_zeros() as usize))
    }
}

impl FromIterator<Id<Loop>> for LoopSet {
    fn from_iter<I: IntoIterator<Item = Id<Loop>>>(loops: I) -> Self {
        loops.into_iter().map(Self::of).fold(Self::default(), Self::union)
    }
}

/// The loops that each value in use varies with. A coordinate also varies with whatever its range does.
#[derive(Clone, Debug)]
pub struct Dependencies {
    loops: Vec<LoopSet>,
    follows_ranges: bool,
    /// By value: whether it has been derived, and nothing that it is made from has changed since.
    is_current: Vec<bool>,
}

impl Dependencies {
    /// Analyses `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        Self::analyse(kernel, true)
    }

    /// The same, but that a coordinate varies with its own loop alone.
    pub(crate) fn direct(kernel: &Kernel) -> Self {
        Self::analyse(kernel, false)
    }

    fn analyse(kernel: &Kernel, follows_ranges: bool) -> Self {
        let count = kernel.values.len();
        let mut dependencies =
            Self { loops: vec![LoopSet::default(); count], follows_ranges, is_current: vec![false; count] };
        dependencies.block(kernel, &kernel.body);
        dependencies
    }

    /// The loops that `value` varies with.
    pub fn of(&self, value: Id<Value>) -> LoopSet {
        self.loops[value.index()]
    }

    /// The loops that any of `values` varies with.
    pub fn of_all(&self, values: impl IntoIterator<Item = Id<Value>>) -> LoopSet {
        values.into_iter().map(|value| self.of(value)).fold(LoopSet::default(), LoopSet::union)
    }

    /// By field of `monoid`, the loops that a total of `items` varies with, short of those that only the steps do.
    /// Attention's maximum does not vary with the columns of its mix.
    pub fn of_fields(&self, kernel: &Kernel, monoid: Id<Monoid>, items: &[Id<Value>]) -> Vec<LoopSet> {
        let Monoid { left, right, combined, .. } = &kernel.monoids[monoid];
        let field_of =
            |value| left.iter().chain(right).position(|&own| own == value).map(|at| at % left.len());
        let sources =
            |&own: &Id<Value>| Vec::from_iter(kernel.closure([own]).into_iter().filter_map(field_of));
        let mut loops: Vec<_> = items.iter().map(|&item| self.of(item)).collect();
        if loops.iter().all(|own| *own == loops[0]) {
            return loops;
        }
        let sources: Vec<_> = combined.iter().map(sources).collect();
        loop {
            let wider = |(own, sources): (&LoopSet, &Vec<usize>)| {
                sources.iter().fold(*own, |all, &at| all.union(loops[at]))
            };
            let next: Vec<_> = loops.iter().zip(&sources).map(wider).collect();
            if std::mem::replace(&mut loops, next) == loops {
                return loops;
            }
        }
    }

    fn derive(&mut self, kernel: &Kernel, roots: impl IntoIterator<Item = Id<Value>> + Clone) -> LoopSet {
        let Self { loops, is_current, .. } = self;
        kernel.visit_unseen(roots.clone(), is_current, |value| {
            let operands = kernel.values[value].op.operands();
            loops[value.index()] =
                operands.iter().fold(loops[value.index()], |all, own| all.union(loops[own.index()]));
        });
        self.of_all(roots)
    }

    fn enter(&mut self, kernel: &Kernel, span: &Span) -> LoopSet {
        let outer = match span.range {
            Range::Chunk { chunk, .. } => LoopSet::of(chunk),
            range => self.derive(kernel, range.bounds().into_iter().flatten()),
        };
        let outer = if self.follows_ranges { outer } else { LoopSet::default() };
        let coordinate = kernel.loops[span.over].coordinate;
        self.define(&[coordinate], self.of(coordinate).union(outer).union(LoopSet::of(span.over)));
        self.of(coordinate)
    }

    fn sequence(&mut self, kernel: &Kernel, sequence: &Sequence) -> LoopSet {
        let steps = self.enter(kernel, &sequence.span);
        self.block(kernel, &sequence.body);
        self.derive(kernel, sequence.items.iter().chain(&sequence.guard).copied()).union(steps)
    }

    fn define(&mut self, results: &[Id<Value>], loops: LoopSet) {
        for result in results {
            if std::mem::replace(&mut self.loops[result.index()], loops) != loops
                && self.is_current[result.index()]
            {
                self.is_current.fill(false);
            }
        }
    }

    /// The state varies with all that any of it is made from, and the coordinate with all that ends the loop.
    fn iteration(&mut self, kernel: &Kernel, iteration: &Iteration) {
        let Iteration { span, state, initial, legs, results, .. } = iteration;
        let mut steps = self.enter(kernel, span);
        let mut loops = steps
            .union(self.derive(kernel, initial.iter().copied()))
            .union(self.of_all(state.iter().copied()));
        loop {
            self.define(&[kernel.loops[span.over].coordinate], steps);
            self.define(state, loops);
            legs.iter().for_each(|leg| self.block(kernel, &leg.body));
            let before = (steps, loops);
            steps = steps.union(self.derive(kernel, iteration.exits()));
            loops = loops
                .union(steps)
                .union(self.derive(kernel, legs.iter().flat_map(|leg| leg.state.iter().copied())));
            if (steps, loops) == before {
                return self.define(results, loops.without(LoopSet::of(span.over)));
            }
        }
    }

    fn block(&mut self, kernel: &Kernel, body: &[Statement]) {
        for statement in body {
            match statement {
                Statement::For { span, body } => {
                    self.enter(kernel, span);
                    self.block(kernel, body);
                }
                Statement::Reduce { parts, results, .. } => {
                    let loops = parts
                        .iter()
                        .map(|part| self.sequence(kernel, part).without(LoopSet::of(part.span.over)));
                    let loops = loops.fold(LoopSet::default(), LoopSet::union);
                    self.define(results, loops);
                }
                Statement::Scan(scan) => {
                    let start = self.derive(kernel, scan.start.iter().copied());
                    let loops = self.sequence(kernel, &scan.sequence).union(start);
                    self.define(&scan.results, loops);
                    self.block(kernel, &scan.body);
                }
                Statement::Iterate(iteration) => self.iteration(kernel, iteration),
                Statement::Tally(tally) => {
                    let steps = self.enter(kernel, &tally.span);
                    let loops = self.derive(kernel, statement.operands()).union(steps);
                    let loops =
                        loops.without(LoopSet::of(tally.span.over)).union(self.enter(kernel, &tally.rows));
                    self.define(&tally.results, loops);
                    self.block(kernel, &tally.body);
                }
                _ => {
                    let loops = self.derive(kernel, statement.operands());
                    self.define(statement.results(), loops);
                }
            }
        }
    }
}
