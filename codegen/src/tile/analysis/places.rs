//! The accesses to tensors that a kernel assigns, each as a map from the steps of its loops to elements.
//!
//! Loops with one variable, axis, range and direction give each step to the same thread. So the first of them stands
//! for all, and of the values that are computed alike from them, the first does.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ranks::Rank;
use crate::arena::Id;
use crate::tile::*;

/// One term of a subscript: `coefficient * factors * along`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub coefficient: i64,
    pub factors: SmallVec<[Id<Value>; 2]>,
    /// The loop whose coordinate is the last factor.
    pub along: Option<Id<Loop>>,
    /// The loops whose steps decide it. `None` if it comes from a result, on which threads may differ, since nothing
    /// holds a monoid to its laws.
    pub decided_by: Option<LoopSet>,
}

/// A subscript, multiplied out.
#[derive(Clone, Debug)]
pub(super) struct Map {
    pub value: Id<Value>,
    /// Equal for subscripts that have one value wherever both are in range.
    pub identity: (Polynomial, bool),
    pub parts: Vec<Part>,
    /// Whether the parts add up to the position only modulo 2^32.
    pub wraps: bool,
    /// Whether it is more than a coordinate, an index or a constant.
    pub is_computed: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Position {
    Map(Map),
    /// An element of a `Distinct`: two are equal exactly if their own subscripts are.
    Distinct(Id<Param>, Vec<Position>),
}

/// A store, or a load of a tensor that has one.
#[derive(Clone, Debug)]
pub struct Place {
    /// The access itself.
    pub access: Access,
    /// Where it is in the source.
    pub location: Location,
    /// Whether it is a store.
    pub is_store: bool,
    /// The loops that its subscripts vary with.
    pub named: LoopSet,
    /// The first store that has the same element at every step, by its position among the [`Places`].
    pub same_as: Option<usize>,
    /// The loops that it is repeated over, each as the one that stands for it.
    pub(super) steps: LoopSet,
    pub(super) positions: Vec<Position>,
    /// The count that takes the place of its loop's coordinate in those.
    pub(super) rank: Option<Rank>,
}

/// Every [`Place`] of a kernel: the stores in program order, and then the loads.
#[derive(Clone, Debug)]
pub struct Places {
    all: Vec<Place>,
    /// By loop: the one that stands for it.
    standing: Vec<Id<Loop>>,
    /// By loop: the loops over segments whose step its own gives away.
    implied: Vec<LoopSet>,
    /// The loops of iterations.
    sequential: LoopSet,
    /// The loops whose steps go to the same threads at each step of those.
    steady: LoopSet,
}

impl Places {
    /// Analyses a well-formed `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        let implied = vec![LoopSet::default(); kernel.loops.len()];
        let (sequential, steady) = (kernel.sequential_loops(), LoopSet::default());
        let mut places =
            Self { all: Vec::new(), standing: kernel.loops.ids().collect(), implied, sequential, steady };
        let (mut firsts, mut accesses) = (FxHashMap::default(), Vec::new());
        walk(&kernel.body, &mut |statement, spans| {
            for (&Span { over, range }, _) in statement.blocks() {
                let run = match range {
                    Range::Segment { offsets, segment, .. } => Some((offsets, places.standing(segment))),
                    _ => None,
                };
                if matches!(range, Range::Data { .. }) {
                    continue;
                }
                let Loop { axis, dim, reversed, .. } = kernel.loops[over];
                places.standing[over.index()] = *firsts.entry((axis, dim, reversed, run)).or_insert(over);
                if let Some((_, segment)) = run {
                    places.implied[over.index()] = places.with_implied(LoopSet::of(segment));
                }
            }
            if let Statement::Store { access, location, .. } = statement {
                accesses.push((access, *location, Some(spans.iter().map(|span| span.over).collect())));
            }
        });
        let stored: Vec<_> = accesses.iter().map(|(access, ..)| access.param).collect();
        for value in kernel.used_by(&kernel.body) {
            match &kernel.values[value] {
                Value { op: Op::Load(access), location, .. } if stored.contains(&access.param) => {
                    accesses.push((access, *location, None))
                }
                _ => {}
            }
        }

        let roots = accesses.iter().flat_map(|(access, ..)| &access.subscripts).map(|own| own.value);
        let reader = Reader::new(kernel, &places, roots);
        let (mut all, ranks) = (Vec::<Place>::new(), Rank::all(kernel));
        for (access, location, enclosing) in accesses {
            let mut named = LoopSet::default();
            let mut positions = reader.positions(access, &mut named);
            let rank = ranks
                .iter()
                .copied()
                .find(|&rank| rank.guards(kernel, access) && reader.by_rank(rank, &mut positions));
            let (is_store, steps) = (enclosing.is_some(), places.all_standing(enclosing.unwrap_or(named)));
            let mut place = Place {
                access: access.clone(),
                location,
                is_store,
                named,
                same_as: None,
                steps,
                positions,
                rank,
            };
            let mut firsts = all.iter().enumerate().filter(|(at, first)| first.same_as == Some(*at));
            let found = firsts.find(|(_, first)| place.is_same_as(first));
            place.same_as = found.map(|(at, _)| at).or(is_store.then_some(all.len()));
            all.push(place);
        }
        let is_steady = |&over: &Id<Loop>| {
            !reader.dependencies.of(kernel.loops[over].coordinate).iter().any(|own| sequential.contains(own))
        };
        // Under several schedules, the steps of one loop go to several threads.
        let is_asked = !sequential.is_empty() && !kernel.has_own_schedules();
        let steady = if is_asked { kernel.loops.ids().filter(is_steady).collect() } else { steady };
        Self { all, steady, ..places }
    }

    /// Whether two stores whose steps agree on `agreed` are made in turn, by one thread, and nothing reads between them.
    pub(super) fn are_in_turn(&self, [a, b]: [&Place; 2], agreed: LoopSet) -> bool {
        let parallel = a.steps.without(self.sequential);
        a.steps.union(b.steps) != parallel
            && b.steps.without(self.sequential) == parallel
            && parallel.without(agreed).union(parallel.without(self.steady)).is_empty()
            && self.all.iter().all(|other| other.is_store || other.access.param != a.access.param)
    }

    /// The stores in program order, and then the loads.
    pub fn all(&self) -> &[Place] {
        &self.all
    }

    /// What must be proved, as pairs of positions, the later one first. A store that is paired with itself must be
    /// one-to-one. The two of any other pair must share no element.
    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        let is_first = |at: usize| self.all[at].same_as == Some(at);
        let own = (0..self.all.len()).filter(|&at| self.all[at].is_store).map(|at| [at, at]);
        let others = (0..self.all.len()).filter(move |&at| is_first(at) || self.all[at].same_as.is_none());
        own.chain(others.flat_map(move |later| {
            let is_alike = move |&at: &usize| self.all[at].access.param == self.all[later].access.param;
            (0..later).filter(move |&at| is_first(at)).filter(is_alike).map(move |at| [later, at])
        }))
    }

    fn standing(&self, over: Id<Loop>) -> Id<Loop> {
        self.standing[over.index()]
    }

    fn all_standing(&self, loops: LoopSet) -> LoopSet {
        loops.iter().map(|over| self.standing(over)).collect()
    }

    /// The loops over segments that the items of `loops` give away.
    pub(super) fn implied(&self, loops: LoopSet) -> LoopSet {
        loops.iter().map(|over| self.implied[over.index()]).fold(LoopSet::default(), LoopSet::union)
    }

    pub(super) fn with_implied(&self, loops: LoopSet) -> LoopSet {
        loops.union(self.implied(loops))
    }
}

impl Place {
    fn is_same_as(&self, store: &Self) -> bool {
        // Inside the store's own loops, lowering knows an element by the very values of its subscripts.
        let is_inside = store.named.without(self.named).is_empty();
        let is_same = |pair: Option<[&Map; 2]>| {
            pair.is_some_and(|[a, b]| {
                a.identity == b.identity
                    && (a.value == b.value || !is_inside || !(a.is_computed || b.is_computed))
            })
        };
        (self.access.param, self.rank) == (store.access.param, store.rank)
            && paired(&self.positions, &store.positions).into_iter().all(|(_, pair)| is_same(pair))
    }
}

/// The subscripts that are equal if two accesses reach one element, each pair with the axis that it decides.
/// `None` where an element of a `Distinct` meets anything else.
pub(super) fn paired<'a>(a: &'a [Position], b: &'a [Position]) -> Vec<(usize, Option<[&'a Map; 2]>)> {
    let mut pairs = Vec::new();
    for (axis, pair) in a.iter().zip(b).enumerate() {
        match pair {
            (Position::Map(a), Position::Map(b)) => pairs.push((axis, Some([a, b]))),
            (Position::Distinct(ours, a), Position::Distinct(theirs, b)) if ours == theirs => {
                pairs.extend(paired(a, b).into_iter().map(|(_, pair)| (axis, pair)))
            }
            _ => pairs.push((axis, None)),
        }
    }
    pairs
}

struct Reader<'a> {
    kernel: &'a Kernel,
    places: &'a Places,
    dependencies: Dependencies,
    /// The kernel's values, with each operand replaced by the value that stands for it.
    merged: Kernel,
    /// By value: the one that stands for it, and whether it comes from a result.
    standing: Vec<(Id<Value>, bool)>,
}

impl<'a> Reader<'a> {
    fn new(kernel: &'a Kernel, places: &'a Places, roots: impl IntoIterator<Item = Id<Value>>) -> Self {
        let (mut merged, mut firsts) = (kernel.clone(), FxHashMap::default());
        let mut standing: Vec<_> = kernel.values.ids().map(|value| (value, false)).collect();
        for value in kernel.closure(roots) {
            let Value { op, ty, .. } = &mut merged.values[value];
            let is_result = *op == Op::Result || op.operands().iter().any(|own| standing[own.index()].1);
            op.edit_operands(&mut |operand| *operand = standing[operand.index()].0);
            let first = match *op {
                Op::Coordinate(over) => kernel.loops[places.standing(over)].coordinate,
                Op::Result => value,
                _ => *firsts.entry((op.clone(), *ty)).or_insert(value),
            };
            standing[value.index()] = (first, is_result);
        }
        Self { kernel, places, dependencies: Dependencies::new(kernel), merged, standing }
    }

    /// Reads the subscripts, and adds to `named` the loops that they vary with.
    fn positions(&self, access: &Access, named: &mut LoopSet) -> Vec<Position> {
        let params = &self.kernel.params;
        let position = |(&subscript, &axis): (&Subscript, &Id<Axis>)| match &self.kernel.values
            [subscript.value]
            .op
        {
            Op::Load(index) if matches!(params[index.param].role, Role::Index { into, distinct: true, .. } if into == axis) => {
                Position::Distinct(index.param, self.positions(index, named))
            }
            _ => {
                *named = named.union(self.dependencies.of(subscript.value));
                Position::Map(self.map(subscript))
            }
        };
        access.subscripts.iter().zip(&params[access.param].shape).map(position).collect()
    }

    /// Makes the count of `rank` a coordinate, if `positions` have it, and vary with its loop in no other way.
    fn by_rank(&self, rank: Rank, positions: &mut [Position]) -> bool {
        let is_count = |part: &Part| matches!(part.factors[..], [only] if part.along.is_none() && rank.is(self.kernel, only));
        let is_apart = |part: &Part| {
            let loops = self.dependencies.of_all(part.factors.iter().copied());
            !self
                .places
                .all_standing(loops)
                .iter()
                .chain(part.along)
                .any(|own| own == self.places.standing(rank.over))
        };
        let maps =
            positions.iter_mut().map(|own| if let Position::Map(map) = own { Some(map) } else { None });
        let Some(maps) = maps.collect::<Option<Vec<_>>>() else { return false };
        let mut parts: Vec<_> = maps.into_iter().flat_map(|map| &mut map.parts).collect();
        parts.retain(|part| !is_apart(part));
        let fits = !parts.is_empty() && parts.iter().all(|part| is_count(part));
        for part in parts.into_iter().filter(|_| fits) {
            let over = self.places.standing(rank.over);
            (part.factors, part.along, part.decided_by) =
                (SmallVec::new(), Some(over), Some(LoopSet::of(over)));
        }
        fits
    }

    fn map(&self, Subscript { value, reports }: Subscript) -> Map {
        let [exact, low] = [Reading::True, Reading::Low]
            .map(|reading| Polynomial::of(&self.merged, self.standing[value.index()].0, reading));
        let is_computed =
            !matches!(self.kernel.values[value].op, Op::Coordinate(_) | Op::Literal(_) | Op::Load(_));
        let [exact_parts, low_parts] =
            [&exact, &low].map(|sum| Vec::from_iter(sum.terms().iter().map(|term| self.part(term))));
        let along = |parts: &[Part]| parts.iter().filter_map(|part| part.along).collect::<LoopSet>();
        // Only a subscript that reports is held to its true value. And a cast such as `n as i32`, or a wrapping method,
        // hides a coordinate from that, but not from the low bits.
        let is_unchecked = is_computed && !reports;
        let wraps = is_unchecked || !along(&low_parts).without(along(&exact_parts)).is_empty();
        let parts = if wraps { low_parts } else { exact_parts };
        Map { value, identity: (exact, is_unchecked), parts, wraps, is_computed }
    }

    fn part(&self, term: &Term) -> Part {
        let mut factors = term.factors.clone();
        let loops = self.places.all_standing(self.dependencies.of_all(factors.iter().copied()));
        let decided_by = factors.iter().all(|factor| !self.standing[factor.index()].1).then_some(loops);
        let coordinate =
            factors.iter().enumerate().find_map(|(at, &factor)| match self.kernel.values[factor].op {
                Op::Coordinate(over) => Some((at, over)),
                _ => None,
            });
        let along = coordinate.map(|(at, over)| (factors.remove(at), over).1);
        Part { coefficient: term.coefficient, factors, along, decided_by }
    }
}
