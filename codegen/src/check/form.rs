//! Sizes and handles: after this pass, indexing the IR cannot panic and walking it ends.

use super::{CheckError, MAX_PARAMS, MAX_RANK, MAX_STATEMENTS, MAX_VALUES, Problem, require};
use crate::arena::{Arena, Id};
use crate::dtype::Dtype;
use crate::tile::*;

type Checked = Result<(), CheckError>;

const DANGLING: &str = "a handle is out of range";

/// Who made a kernel. The planner has ranges of its own, and may reverse any loop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    User,
    Planner,
}

pub(super) fn check(kernel: &Kernel) -> Checked {
    let whole = Location::default();
    within("parameters", kernel.params.len(), MAX_PARAMS, whole)?;
    within("axes", kernel.axes.len(), MAX_PARAMS * MAX_RANK, whole)?;
    within("loops", kernel.loops.len(), LoopSet::LIMIT, whole)?;
    within("values", kernel.values.len(), MAX_VALUES, whole)?;
    within("arrays", kernel.arrays.len(), MAX_VALUES, whole)?;
    within("monoids", kernel.monoids.len(), MAX_STATEMENTS, whole)?;
    kernel
        .params
        .iter()
        .try_for_each(|(_, param)| within("axes", param.shape.len(), MAX_RANK, param.location))?;
    within("loops and writes", structure(kernel, Author::User)?, MAX_STATEMENTS, whole)
}

/// Checks all but the sizes, and counts the statements.
pub(super) fn structure(kernel: &Kernel, author: Author) -> Result<usize, CheckError> {
    let whole = Location::default();
    let admitted = kernel.generics.iter().all(|(_, generic)| generic.bound.admits(generic.dtype));
    require(admitted, whole, "a type does not meet its parameter's bound")?;

    kernel.params.iter().try_for_each(|(_, param)| parameter(kernel, param))?;
    for (id, over) in kernel.loops.iter() {
        let exists = has(&kernel.axes, [over.axis])
            && has(&kernel.dims, [over.dim])
            && has(&kernel.values, [over.coordinate]);
        require(exists, over.location, DANGLING)?;
        let own = kernel.values[over.coordinate].op == Op::Coordinate(id);
        require(own, over.location, "a loop's coordinate is not its own")?;
    }
    kernel.values.ids().try_for_each(|id| value(kernel, id))?;
    kernel.axes.ids().try_for_each(|id| axis(kernel, id))?;
    for (_, monoid) in kernel.monoids.iter() {
        let tuples = [&monoid.identity, &monoid.left, &monoid.right, &monoid.combined];
        require(has(&kernel.values, tuples.into_iter().flatten().copied()), whole, DANGLING)?;
    }
    kernel.schedule.iter().try_for_each(|own| schedule(kernel, own))?;
    let mut walk = Walk {
        kernel,
        is_derived: author == Author::Planner,
        entered: LoopSet::default(),
        has_budget: false,
        statements: 0,
    };
    walk.block(&kernel.body)?;
    Ok(walk.statements)
}

fn within(what: &'static str, count: usize, limit: usize, location: Location) -> Checked {
    if count <= limit { Ok(()) } else { Err(Problem::TooMany { what, count, limit }.at(location)) }
}

fn has<T>(arena: &Arena<T>, ids: impl IntoIterator<Item = Id<T>>) -> bool {
    ids.into_iter().all(|id| id.index() < arena.len())
}

fn has_type(kernel: &Kernel, ty: Type) -> bool {
    match ty {
        Type::Concrete(_) => true,
        Type::Generic(generic) | Type::Accumulator(generic) | Type::WideTotal(generic) => {
            has(&kernel.generics, [generic])
        }
    }
}

fn schedule(kernel: &Kernel, Schedule { tile, location, .. }: &Schedule) -> Checked {
    require(has(&kernel.dims, tile.iter().map(|(dim, _)| *dim)), *location, DANGLING)?;
    let is_new = |position: usize| tile[..position].iter().all(|earlier| earlier.0 != tile[position].0);
    require((0..tile.len()).all(is_new), *location, "a tile has one dim twice")
}

fn parameter(kernel: &Kernel, param: &Param) -> Checked {
    let (axes, rank) = match param.role {
        Role::Scalar => (vec![], Some(0)),
        Role::Extent(axis) => (vec![axis], Some(0)),
        Role::In | Role::Out | Role::InOut => (vec![], None),
        Role::Index { into, .. } => (vec![into], None),
        Role::Segments { count, items } => (vec![count, items], Some(1)),
    };
    let exists = has(&kernel.axes, axes.into_iter().chain(param.shape.iter().copied()));
    require(exists && has_type(kernel, param.ty), param.location, DANGLING)?;
    let shaped = rank.is_none_or(|rank| rank == param.shape.len() && param.inner.is_none());
    require(shaped, param.location, "a parameter's shape does not suit its role")
}

fn axis(kernel: &Kernel, id: Id<Axis>) -> Checked {
    let (Axis { fixed, computed: Some(extent), .. }, whole) = (&kernel.axes[id], Location::default()) else {
        return Ok(());
    };
    require(has(&kernel.values, [*extent]), whole, DANGLING)?;
    let is_given = |value: Id<Value>| match kernel.values[value].op {
        Op::Extent(other) => kernel.axes[other].computed.is_none(),
        _ => true,
    };
    let is_free = |param: &Param| match param.role {
        Role::Extent(own) | Role::Index { into: own, .. } if own == id => false,
        Role::Segments { count, items } if count == id || items == id => false,
        _ => !param.shape.contains(&id),
    };
    let is_sound = fixed.is_none()
        && kernel.values[*extent].ty == Dtype::U32.into()
        && kernel.is_known_at_launch(*extent, false)
        && kernel.closure([*extent]).into_iter().all(is_given)
        && kernel.params.iter().all(|(_, param)| is_free(param));
    require(is_sound, whole, "an extent is not computed from those of the arguments alone")
}

fn access(kernel: &Kernel, access: &Access, location: Location) -> Checked {
    require(has(&kernel.params, [access.param]), location, DANGLING)?;
    let param = &kernel.params[access.param];
    let is_tensor = !matches!(param.role, Role::Scalar | Role::Extent(_));
    let fits = is_tensor && param.shape.len() == access.subscripts.len();
    require(fits, location, "an access does not have one subscript for each axis of a tensor")
}

fn value(kernel: &Kernel, id: Id<Value>) -> Checked {
    let Value { ref op, ty, location, .. } = kernel.values[id];
    require(op.operands().iter().all(|&operand| operand < id), location, "a value comes before its operand")?;
    let exists = match *op {
        Op::Argument(param) | Op::SegmentOf { offsets: param, .. } => has(&kernel.params, [param]),
        Op::Position { array, .. } => has(&kernel.arrays, [array]),
        Op::Extent(axis) => has(&kernel.axes, [axis]),
        Op::Coordinate(over) => has(&kernel.loops, [over]) && kernel.loops[over].coordinate == id,
        Op::Load(ref load) => access(kernel, load, location).map(|()| true)?,
        _ => true,
    };
    require(exists && has_type(kernel, ty), location, DANGLING)
}

struct Walk<'a> {
    kernel: &'a Kernel,
    is_derived: bool,
    entered: LoopSet,
    /// Whether this is inside an iteration.
    has_budget: bool,
    statements: usize,
}

impl Walk<'_> {
    fn block(&mut self, body: &[Statement]) -> Checked {
        self.statements += body.len();
        body.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Checked {
        let (kernel, whole) = (self.kernel, Location::default());
        let values = statement.operands().into_iter().chain(statement.results().iter().copied());
        require(has(&kernel.values, values), whole, DANGLING)?;
        statement.written().iter().try_for_each(|written| access(kernel, written, whole))?;
        statement.schedule().map_or(Ok(()), |own| schedule(kernel, own))?;
        let (monoid, span) = match statement {
            Statement::For { span, .. } => (None, Some(span)),
            Statement::Reduce { monoid, parts, .. } => {
                require(parts.len() == 1, whole, "a reduction does not have one part")?;
                (Some(*monoid), Some(&parts[0].span))
            }
            Statement::Scan(Scan { monoid, sequence: Sequence { span, .. }, links, .. }) => {
                let is_linked = |Links { tile, words }| {
                    matches!(span.range, Range::Chunk { chunk, .. } if chunk == tile)
                        && nest(&kernel.body).0.last() == Some(&tile)
                        && has(&kernel.params, [words])
                };
                require(links.is_none_or(is_linked), whole, "the links of a scan are ill-formed")?;
                (Some(*monoid), Some(span))
            }
            Statement::Iterate(iteration) => {
                self.iteration(iteration)?;
                (None, Some(&iteration.span))
            }
            Statement::Merge(merge) => (Some(merge.monoid), None),
            Statement::Store { .. } | Statement::Copy(_) => (None, None),
            Statement::Tally(tally) => {
                self.primitive(statement)?;
                let is_alone = nest(&kernel.body).1.len() == 1;
                let suits = matches!(tally.totals, Totals::Table(_)) == tally.span.range.bounds().is_some();
                require(
                    is_alone && suits && tally.rows.range == Range::Whole,
                    whole,
                    "a tally is ill-formed",
                )?;
                self.enter(&tally.rows)?;
                (Some(tally.monoid), Some(&tally.span))
            }
            Statement::Radix(pass) => {
                self.primitive(statement)?;
                let exists = has(&kernel.params, pass.tensors().iter().map(|own| own.0))
                    && has(&kernel.axes, pass.axes());
                require(exists && nest(&kernel.body).0.len() == 1, whole, "a pass of a sort is ill-formed")?;
                (None, None)
            }
            Statement::Sort(_) => return require(false, whole, "a sort is part of another kernel"),
            Statement::Group => return require(false, whole, "a grouping is part of another kernel"),
        };
        require(has(&kernel.monoids, monoid), whole, DANGLING)?;
        if let Some(span) = span {
            self.enter(span)?;
            let may_reverse =
                self.is_derived || matches!(statement, Statement::Scan(_) | Statement::Iterate(_));
            require(
                may_reverse || !kernel.loops[span.over].reversed,
                whole,
                "a loop in no order is reversed",
            )?;
        }
        let outer = self.has_budget;
        self.has_budget |= matches!(statement, Statement::Iterate(_));
        statement.blocks().into_iter().try_for_each(|(_, block)| self.block(block))?;
        self.has_budget = outer;
        Ok(())
    }

    fn iteration(&self, iteration: &Iteration) -> Checked {
        let (kernel, Iteration { span, state, legs, budget, is_tiled, .. }) = (self.kernel, iteration);
        let whole = Location::default();
        require(
            has(&kernel.values, state.iter().copied()) && has(&kernel.loops, [span.over]),
            whole,
            DANGLING,
        )?;
        let dim = kernel.loops[span.over].dim;
        let takes_one_step = || {
            kernel.loops.iter().all(|(id, other)| id == span.over || other.dim != dim)
                && kernel.schedule.as_ref().is_none_or(|schedule| schedule.extent(dim) == 1)
        };
        let is_sound = legs.last().is_some_and(|last| last.ends.is_none())
            && iteration.exits().count() + 1 == legs.len()
            && (self.is_derived || legs.len() == 1 || span.range != Range::Whole)
            && budget.map_or(self.has_budget, |budget| budget <= Iteration::MOST_BUDGET)
            && if *is_tiled {
                self.is_derived && legs.len() == 1 && span.range == Range::Whole
            } else {
                takes_one_step()
            };
        require(is_sound, whole, "a sequential loop is ill-formed")
    }

    fn primitive(&self, statement: &Statement) -> Checked {
        let is_last = self.kernel.primitive().is_some_and(|own| std::ptr::eq(own, statement));
        require(
            self.is_derived && is_last,
            Location::default(),
            "a statement of the planner's is out of place",
        )
    }

    /// Each loop runs in one place, which also bounds the depth of this walk.
    fn enter(&mut self, span: &Span) -> Checked {
        let kernel = self.kernel;
        require(has(&kernel.loops, [span.over]), Location::default(), DANGLING)?;
        let location = kernel.loops[span.over].location;
        require(!self.entered.contains(span.over), location, "two statements run one loop")?;
        self.entered = self.entered.union(LoopSet::of(span.over));
        match span.range {
            Range::Whole | Range::Data { typical: None, .. } => Ok(()),
            Range::Segment { offsets, segment, start, end } => {
                require(has(&kernel.params, [offsets]) && has(&kernel.loops, [segment]), location, DANGLING)?;
                let role =
                    Role::Segments { count: kernel.loops[segment].axis, items: kernel.loops[span.over].axis };
                let first = kernel.loops[segment].coordinate;
                let is_one = |value: Id<Value>| kernel.values[value].op == Op::Literal(1.into());
                let is_next = |value: Id<Value>| matches!(kernel.values[value].op, Op::Binary(crate::scalar::Binary::Add, a, b) if a == first && is_one(b));
                let position = |bound: Id<Value>| match &kernel.values[bound].op {
                    Op::Load(load) if load.param == offsets && load.guard.is_none() => {
                        load.subscripts.first().map(|subscript| subscript.value)
                    }
                    _ => None,
                };
                let is_run = position(start) == Some(first) && position(end).is_some_and(is_next);
                require(
                    kernel.params[offsets].role == role && is_run,
                    location,
                    "a range is not a run of its segments",
                )
            }
            Range::Chunk { chunk, length } if self.is_derived => {
                let is_inside = has(&kernel.loops, [chunk]) && self.entered.contains(chunk);
                require(is_inside && has(&kernel.axes, [length]), location, "a chunk has no loop over chunks")
            }
            _ => require(self.is_derived, location, "a range is one that only the planner makes"),
        }
    }
}
