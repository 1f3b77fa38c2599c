//! Ranges from data in a kernel that is tiled.
//!
//! A short range becomes a loop of fixed length, with a mask. A range that differs between the rows of a tile becomes the
//! least that holds them all, so that they can share operands, and each row masks the steps that are not its own. A step
//! that no row has is not taken, and loads nothing.

use rustc_hash::FxHashMap;

use super::find::reductions;
use crate::arena::Id;
use crate::call::Call;
use crate::scalar::Binary;
use crate::tile::*;

/// The longest range that becomes a loop of fixed length.
const SHORT: u64 = 256;
/// What any other is taken to be, where that only decides how many turns a thread is expected to take.
const TYPICAL: u32 = 64;

/// Rewrites the ranges of a call's reductions.
pub struct Ranges<'c> {
    call: &'c mut Call,
    /// The rows of one tile.
    rows: Option<Span>,
    /// The loops around that tile.
    outside: LoopSet,
    /// The reductions over its rows, which must run before it.
    pub before: Vec<Statement>,
    /// Each loop that has been replaced, and by which.
    pub replaced: FxHashMap<Id<Loop>, Id<Loop>>,
    found: FxHashMap<(Builtin, Id<Value>), Id<Value>>,
    /// By the start and the end of a chunk.
    reaches: FxHashMap<[Id<Value>; 2], Reach>,
    /// By extent: the axes of the new loops, and those that the ranges lay on.
    fixed_axes: FxHashMap<u32, Id<Axis>>,
    whole_axes: FxHashMap<u64, Id<Axis>>,
    /// Of the kernel as it was, which had this many values.
    dependencies: Dependencies,
    known_values: usize,
}

/// A loop that takes more steps than a row has.
#[derive(Clone, Copy)]
struct Widened {
    over: Id<Loop>,
    /// The row's own range.
    bounds: [Id<Value>; 2],
    is_own: Id<Value>,
}

/// Where the rows of a tile have their chunks.
#[derive(Clone, Copy)]
struct Reach {
    /// The least and the greatest start of a first chunk, unless the rows agree.
    starts: Option<[Id<Value>; 2]>,
    /// The greatest end of a last one.
    end: Id<Value>,
}

impl<'c> Ranges<'c> {
    /// `call` still has the body that is to be rewritten.
    pub fn new(call: &'c mut Call, rows: Option<Span>, outside: LoopSet) -> Self {
        let dependencies = Dependencies::direct(&call.kernel);
        let (replaced, found, reaches, fixed_axes, whole_axes) = Default::default();
        Self {
            known_values: call.kernel.values.len(),
            call,
            rows,
            outside,
            before: Vec::new(),
            replaced,
            found,
            reaches,
            fixed_axes,
            whole_axes,
            dependencies,
        }
    }

    /// `None` if the rows have ranges that cannot be brought together.
    pub fn rewrite(&mut self, body: &mut [Statement]) -> Option<()> {
        self.block(body, &[])
    }

    fn varies(&self, value: Id<Value>) -> bool {
        let (kernel, Some(rows)) = (&self.call.kernel, &self.rows) else { return false };
        let is_source = |own: &Id<Value>| {
            matches!(kernel.values[*own].op, Op::Coordinate(_) | Op::Result)
                && own.index() < self.known_values
        };
        kernel
            .closure([value])
            .into_iter()
            .filter(is_source)
            .any(|own| self.dependencies.of(own).contains(rows.over))
    }

    /// The position that a short range is counted from.
    fn base(&self, start: Id<Value>, end: Id<Value>) -> Id<Value> {
        let kernel = &self.call.kernel;
        let base = kernel.chunk_base(start);
        if kernel.chunk_length(base, kernel.unguarded_end(start, end).0).is_some() { base } else { start }
    }

    fn block(&mut self, body: &mut [Statement], around: &[Widened]) -> Option<()> {
        for statement in body {
            let mut inside = around.to_vec();
            let bounds = statement.blocks().first().and_then(|(span, _)| span.range.bounds());
            if let Some([start, end]) = bounds {
                let varies = self.varies(start) || self.varies(end);
                // An inner range would be walked at the steps that are masked too.
                let is_innermost = reductions(statement.blocks()[0].1)
                    .iter()
                    .all(|(_, part)| part.span.range.bounds().is_none());
                let longest =
                    self.call.most_past(start, end).filter(|&longest| longest <= SHORT && is_innermost);
                let kernel = &self.call.kernel;
                let is_chunk = kernel.chunk_length(start, kernel.unguarded_end(start, end).0).is_some();
                self.call.rely_on_extents(
                    longest.is_some() && !is_chunk && self.call.holds_rounded_extent([start, end]),
                );
                match (&*statement, longest) {
                    (Statement::Reduce { .. }, Some(longest))
                        if !varies || (!around.is_empty() && !self.varies(self.base(start, end))) =>
                    {
                        self.fix(statement, longest as u32, around)?
                    }
                    (Statement::Reduce { .. }, Some(longest)) if !around.is_empty() => {
                        self.widen_chunk(statement, longest as u32, around)?
                    }
                    (Statement::Reduce { .. }, _) if varies && around.is_empty() => {
                        inside.push(self.widen(statement)?)
                    }
                    _ if varies || !around.is_empty() => return None,
                    _ => {}
                }
            }
            statement.blocks_mut().into_iter().try_for_each(|block| self.block(block, &inside))?;
        }
        Some(())
    }

    /// The least or the greatest `value` in the rows for which `bounds` has a step.
    fn over_rows(
        &mut self,
        builtin: Builtin,
        value: Id<Value>,
        [start, end]: [Id<Value>; 2],
    ) -> Option<Id<Value>> {
        if let Some(&known) = self.found.get(&(builtin, value)) {
            return Some(known);
        }
        let (kernel, rows) = (&mut self.call.kernel, self.rows.clone()?);
        let is_ready = |own: Id<Value>| match kernel.values[own].op {
            Op::Coordinate(over) => over == rows.over || self.outside.contains(over),
            ref op => *op != Op::Result,
        };
        kernel.closure([value, start, end]).into_iter().all(is_ready).then_some(())?;
        let monoid = kernel.builtin_monoid(builtin, kernel.values[value].ty);
        let (has_step, none) = (kernel.binary(Binary::Lt, start, end), kernel.monoids[monoid].identity[0]);
        let (item, Loop { axis, dim, .. }) =
            (kernel.select(has_step, value, none), kernel.loops[rows.over].clone());
        let over = kernel.new_loop(axis, dim);
        let item = kernel.at_step(item, rows.over, kernel.loops[over].coordinate);
        let (statement, results) =
            kernel.reduction(monoid, Sequence::new(Span { over, ..rows }, Vec::new(), vec![item]));
        self.before.push(statement);
        Some(*self.found.entry((builtin, value)).or_insert(results[0]))
    }

    /// The values inside `statement` that vary with its loop.
    fn stepping(&self, statement: &Statement) -> Vec<Id<Value>> {
        let (kernel, mut found) = (&self.call.kernel, Vec::new());
        let coordinate = kernel.loops[statement.blocks()[0].0.over].coordinate;
        for value in kernel.used_by(std::slice::from_ref(statement)) {
            let is_moved = kernel.values[value]
                .op
                .operands()
                .iter()
                .any(|own| *own == coordinate || found.contains(own));
            found.extend(is_moved.then_some(value));
        }
        found
    }

    /// Gives the reduction `statement` the identity wherever `is_own` is false, and keeps what a row reads for itself
    /// from reporting there. Gives the loads that the rows share.
    fn mask(&mut self, statement: &mut Statement, is_own: Id<Value>) -> Vec<Id<Value>> {
        let (needed, mut shared) = (self.call.kernel.closure([is_own]), Vec::new());
        for value in self.stepping(statement).into_iter().filter(|value| !needed.contains(value)) {
            let is_of_row = self.varies(value);
            match self.call.kernel.values[value].op {
                Op::Load(_) | Op::Position { .. } if !is_of_row => shared.push(value),
                _ if self.call.kernel.may_report(value) => self.call.kernel.guard_by(value, is_own),
                _ => {}
            }
        }
        let (Statement::Reduce { monoid, parts, .. }, kernel) = (statement, &mut self.call.kernel) else {
            unreachable!("it is a reduction")
        };
        for (item, identity) in parts[0].items.iter_mut().zip(kernel.monoids[*monoid].identity.clone()) {
            *item = kernel.select(is_own, *item, identity);
        }
        shared
    }

    /// Whether steps between the rows' ranges can be read. They lie below a step that is, so a subscript that is just
    /// the coordinate is in range there too.
    fn may_read_gaps(&self, shared: &[Id<Value>], start: Id<Value>, over: Id<Loop>) -> bool {
        let kernel = &self.call.kernel;
        let is_safe = |&value: &Id<Value>| match &kernel.values[value].op {
            Op::Load(access) if !matches!(kernel.params[access.param].role, Role::Index { .. }) => {
                access.subscripts.iter().all(|own| {
                    !own.reports
                        || kernel.cast_coordinate(own.value) == Some(over)
                        || !kernel.closure([own.value]).contains(&kernel.loops[over].coordinate)
                })
            }
            _ => false,
        };
        // Ranges that data places could lie far apart.
        let is_placed =
            |&value: &Id<Value>| matches!(kernel.values[value].op, Op::Load(_)) && self.varies(value);
        shared.iter().all(is_safe) && !kernel.closure([start]).iter().any(is_placed)
    }

    fn set_range(statement: &mut Statement, span: Span) {
        let Statement::Reduce { parts, .. } = statement else { unreachable!("it is a reduction") };
        parts[0].span = span;
    }

    /// Has `statement` take every step of any row.
    fn widen(&mut self, statement: &mut Statement) -> Option<Widened> {
        let Span { over, range } = statement.blocks()[0].0.clone();
        let bounds @ [start, end] = range.bounds()?;
        let first = if self.varies(start) { self.over_rows(Builtin::Min, start, bounds)? } else { start };
        let last = self.over_rows(Builtin::Max, end, bounds)?;
        let is_own = self.call.kernel.build(|build| {
            let step = build.coordinate(over);
            if first == start { step.lt(end).id } else { (build.value(start).le(step) & step.lt(end)).id }
        });
        let shared = self.mask(statement, is_own);
        (first == start || self.may_read_gaps(&shared, start, over)).then_some(())?;
        Self::set_range(
            statement,
            Span { over, range: Range::Data { start: first, end: last, typical: None } },
        );
        Some(Widened { over, bounds, is_own })
    }

    /// For a range that is chunk number `outer` of each row's, in chunks of this `length`.
    fn reach(&mut self, [start, end]: [Id<Value>; 2], length: u32, outer: Widened) -> Option<Reach> {
        let (kernel, [from, count]) = (&self.call.kernel, outer.bounds);
        let end = kernel.unguarded_end(start, end).0;
        if let Some(&known) = self.reaches.get(&[start, end]) {
            return Some(known);
        }
        let position = Polynomial::of(kernel, self.base(start, end), Reading::Low);
        let moves = |value: Id<Value>| kernel.closure([value]).contains(&kernel.loops[outer.over].coordinate);
        let mut moving = position.varying().iter().filter(|term| term.factors.iter().any(|&own| moves(own)));
        let is_chunk = matches!((moving.next(), moving.next()), (Some(term), None) if term.only_loop(kernel) == Some(outer.over) && term.coefficient == length.into())
            && (kernel.is_zero(from) || !self.varies(self.base(start, end)))
            && kernel.closure([start, end]).iter().all(|&own| !kernel.may_report(own) || !moves(own));
        is_chunk.then_some(())?;

        let last = self.call.kernel.with(count, Binary::Sub, 1);
        let [first, last] = [(start, from), (end, last)]
            .map(|(bound, step)| self.call.kernel.at_step(bound, outer.over, step));
        let starts = match self.varies(start) {
            true => Some([
                self.over_rows(Builtin::Min, first, outer.bounds)?,
                self.over_rows(Builtin::Max, first, outer.bounds)?,
            ]),
            false => None,
        };
        let reach = Reach { starts, end: self.over_rows(Builtin::Max, last, outer.bounds)? };
        Some(*self.reaches.entry([start, end]).or_insert(reach))
    }

    /// Gives `statement` a loop of fixed length. Its range has at most `longest` steps, from a base that the rows share.
    fn fix(&mut self, statement: &mut Statement, longest: u32, around: &[Widened]) -> Option<()> {
        let Span { over, range } = statement.blocks()[0].0.clone();
        let (bounds @ [start, end], length) = (range.bounds()?, longest.next_power_of_two());
        let base = self.base(start, end);
        let is_shared = !self.varies(start) && !self.varies(end);
        let reach =
            around.last().filter(|_| !is_shared).and_then(|&outer| self.reach(bounds, longest, outer));
        let axis =
            *self.fixed_axes.entry(length).or_insert_with(|| self.call.add_axis(&length.to_string(), length));
        // Each loop over a chunk has an axis of its own, which would hide that their masks are equal.
        let whole = self.call.kernel.loops[over].axis;
        let whole = *self.whole_axes.entry(self.call.length(whole)).or_insert(whole);
        let kernel = &mut self.call.kernel;
        kernel.axes[axis].fixed = Some(length);
        let Loop { dim, coordinate, .. } = kernel.loops[over];
        let fixed = kernel.new_loop(axis, dim);
        // A row that has no such chunk takes an empty one, so that each step has one test.
        let own_end = around.iter().fold(end, |end, outer| kernel.select(outer.is_own, end, base));
        let mut between = |start: Id<Value>, end: Id<Value>| {
            kernel.build(|build| {
                let step = build.coordinate(fixed);
                let is_before = step.lt(build.value(end).min(build.extent(whole)).max(base) - base);
                if start == base {
                    is_before
                } else {
                    is_before & (build.value(start).max(base) - base).le(step)
                }
                .id
            })
        };
        let needed = reach.map(|reach| [reach.starts.map_or(start, |[least, _]| least), reach.end]);
        let is_needed = needed.or(is_shared.then_some(bounds)).map(|[start, end]| between(start, end));
        let is_own = between(start, own_end);

        let shared = self.mask(statement, is_own);
        (!self.varies(start) || self.may_read_gaps(&shared, start, over)).then_some(())?;
        let kernel = &mut self.call.kernel;
        match is_needed {
            Some(is_needed) => shared.into_iter().for_each(|load| kernel.guard_by(load, is_needed)),
            None => shared.into_iter().all(|load| !kernel.may_report(load)).then_some(())?,
        }
        let step = kernel.binary(Binary::Add, base, kernel.loops[fixed].coordinate);
        kernel.values[coordinate].op = Op::Bitcast(step);
        Self::set_range(statement, Span::whole(fixed));
        self.replaced.insert(over, fixed);
        Some(())
    }

    /// Has `statement` take every step of any row's chunk, where their starts differ, as in a sliding window.
    fn widen_chunk(&mut self, statement: &mut Statement, length: u32, around: &[Widened]) -> Option<()> {
        let (Span { over, range }, outer) = (statement.blocks()[0].0.clone(), *around.last()?);
        let bounds @ [start, end] = range.bounds()?;
        let Reach { starts, end: most } = self.reach(bounds, length, outer)?;
        let [least, greatest] = starts?;
        let [is_own, first, last] = self.call.kernel.build(|build| {
            let (step, first) = (build.coordinate(over), build.coordinate(outer.over) * length + least);
            let spread = (build.value(greatest) - least).min(u32::MAX - length);
            [
                build.value(start).le(step) & step.lt(end),
                first,
                first + (build.value(most) - first).min(spread + length),
            ]
            .map(|own| own.id)
        });
        let is_own =
            around.iter().fold(is_own, |all, outer| self.call.kernel.binary(Binary::And, all, outer.is_own));
        let shared = self.mask(statement, is_own);
        self.may_read_gaps(&shared, start, over).then_some(())?;
        Self::set_range(
            statement,
            Span { over, range: Range::Data { start: first, end: last, typical: None } },
        );
        Some(())
    }
}

/// Whether the range of a reduction varies with `rows`.
pub fn follow_rows(kernel: &Kernel, rows: Id<Loop>) -> bool {
    let dependencies = Dependencies::new(kernel);
    reductions(&kernel.body)
        .iter()
        .any(|(_, part)| dependencies.of_all(part.span.range.bounds().into_iter().flatten()).contains(rows))
}

/// Marks every range from data in `body` as provided for.
pub fn settle(body: &mut [Statement]) {
    edit_spans(body, &mut |span| {
        if let Range::Segment { start, end, .. } | Range::Data { start, end, typical: None } = span.range {
            span.range = Range::Data { start, end, typical: Some(TYPICAL) };
        }
    });
}
