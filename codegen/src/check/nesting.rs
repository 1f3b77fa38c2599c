//! Where each statement may stand, and where each value may be used.

use super::{CheckError, Problem, require};
use crate::arena::Id;
use crate::tile::*;

/// The statements, numbered in program order, that may use a value.
#[derive(Clone, Copy)]
struct Life {
    from: usize,
    until: usize,
}

impl Life {
    const NEVER: Self = Self { from: usize::MAX, until: 0 };
    const ALWAYS: Self = Self { from: 0, until: usize::MAX };

    fn meet(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), until: self.until.min(other.until) }
    }
}

type Defined<'s> = (&'s [Id<Value>], usize);

struct Use {
    value: Id<Value>,
    time: usize,
}

struct Walk<'a> {
    kernel: &'a Kernel,
    time: usize,
    lives: Vec<Option<Life>>,
    uses: Vec<Use>,
    dims: Vec<Id<Dim>>,
    errors: Vec<CheckError>,
}

/// Gives the user's mistakes, or fails if the IR is malformed.
pub(super) fn check(kernel: &Kernel) -> Result<Vec<CheckError>, CheckError> {
    let lives = vec![None; kernel.values.len()];
    let mut walk = Walk { kernel, time: 0, lives, uses: Vec::new(), dims: Vec::new(), errors: Vec::new() };
    walk.block(&kernel.body, None)?;

    let mut lives: Vec<Life> = Vec::with_capacity(kernel.values.len());
    for (id, value) in kernel.values.iter() {
        lives.push(match value.op {
            Op::Coordinate(_) | Op::Result | Op::Operand => walk.lives[id.index()].unwrap_or(Life::NEVER),
            ref op => {
                op.operands().iter().map(|operand| lives[operand.index()]).fold(Life::ALWAYS, Life::meet)
            }
        });
    }
    for Use { value, time } in walk.uses {
        let life = lives[value.index()];
        let location = kernel.values[value].location;
        require((life.from..life.until).contains(&time), location, "a value is used outside its loop")?;
    }
    Ok(walk.errors)
}

impl Walk<'_> {
    fn tick(&mut self) -> usize {
        self.time += 1;
        self.time
    }

    fn use_all(&mut self, values: impl IntoIterator<Item = Id<Value>>) {
        let time = self.tick();
        self.uses.extend(values.into_iter().map(|value| Use { value, time }));
    }

    /// Lets the statements from `from` up to now use `values`.
    fn define(&mut self, values: &[Id<Value>], from: usize) -> Result<(), CheckError> {
        let life = Life { from, until: self.tick() };
        let fresh = values.iter().all(|value| self.lives[value.index()].replace(life).is_none());
        require(fresh, Location::default(), "two statements define one result")
    }

    fn inside(
        &mut self,
        span: &Span,
        visit: impl FnOnce(&mut Self) -> Result<(), CheckError>,
    ) -> Result<(), CheckError> {
        let over = &self.kernel.loops[span.over];
        require(!self.dims.contains(&over.dim), over.location, "nested loops share a dim")?;
        self.use_all(span.range.bounds().into_iter().flatten());
        let from = self.tick();
        self.dims.push(over.dim);
        visit(self)?;
        self.dims.pop();
        self.define(&[over.coordinate], from)
    }

    fn sequence(&mut self, monoid: Id<Monoid>, sequence: &Sequence) -> Result<(), CheckError> {
        if self.kernel.monoids[monoid].builtin == Some(Builtin::Last) {
            self.errors.push(Problem::LastOutsideMerge.at(self.kernel.loops[sequence.span.over].location));
        }
        self.block(&sequence.body, Some(&sequence.items))
    }

    /// Visits `body`, inside which `results` are defined.
    fn block_with(&mut self, results: &[Id<Value>], body: &[Statement]) -> Result<(), CheckError> {
        let from = self.tick();
        self.block(body, None)?;
        self.define(results, from)
    }

    /// Visits `body`. That of a sequence has `items`, which are used at its end.
    fn block(&mut self, body: &[Statement], items: Option<&[Id<Value>]>) -> Result<(), CheckError> {
        let defined = self.statements(body, items.is_some())?;
        self.use_all(items.into_iter().flatten().copied());
        defined.into_iter().try_for_each(|(results, from)| self.define(results, from))
    }

    fn iteration(&mut self, iteration: &Iteration, is_in_sequence: bool) -> Result<(), CheckError> {
        let mut defined = vec![(&iteration.state[..], self.tick())];
        for Leg { body, ends, state } in &iteration.legs {
            defined.extend(self.statements(body, is_in_sequence)?);
            self.use_all(ends.iter().chain(state).copied());
        }
        defined.into_iter().try_for_each(|(results, from)| self.define(results, from))
    }

    /// Gives the results that outlast their statements, each with the time from which it can be used.
    fn statements<'s>(
        &mut self,
        body: &'s [Statement],
        is_in_sequence: bool,
    ) -> Result<Vec<Defined<'s>>, CheckError> {
        let mut defined = Vec::new();
        for statement in body {
            let is_let =
                matches!(statement, Statement::Reduce { .. } | Statement::Iterate(_) | Statement::Copy(_));
            if is_in_sequence && !is_let {
                self.errors.push(Problem::WriteInSequence.at(self.kernel.location(statement)));
            }
            match statement {
                Statement::For { span, body } => self.inside(span, |walk| walk.block(body, None))?,
                Statement::Reduce { monoid, parts, .. } => {
                    self.use_all(parts[0].guard);
                    self.inside(&parts[0].span, |walk| walk.sequence(*monoid, &parts[0]))?
                }
                Statement::Scan(scan) => {
                    self.use_all(scan.start.iter().copied());
                    self.inside(&scan.sequence.span, |walk| {
                        walk.sequence(scan.monoid, &scan.sequence)?;
                        walk.block_with(&scan.results, &scan.body)
                    })?
                }
                Statement::Iterate(iteration) => {
                    self.use_all(iteration.initial.iter().copied());
                    self.inside(&iteration.span, |walk| walk.iteration(iteration, is_in_sequence))?
                }
                Statement::Tally(tally) => {
                    self.inside(&tally.span, |walk| walk.block(&[], Some(&statement.operands())))?;
                    self.inside(&tally.rows, |walk| walk.block_with(&tally.results, &tally.body))?
                }
                _ => self.use_all(statement.operands()),
            }
            if is_let {
                defined.push((statement.results(), self.tick()));
            }
        }
        Ok(defined)
    }
}
