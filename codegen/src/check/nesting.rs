//! Where each statement may stand, and where each value may be used.

use super::{CheckError, Problem, require};
use crate::arena::Id;
use crate::tile::*;

/// The statements, numbered in program order, that may use a value.
#[derive(Clone, Copy)]
struct Life {
    from: usize,
    until: usize,
    /// Whether it comes from a reduction or scan, and so lies with the threads of the first layout.
    collective: bool,
}

impl Life {
    const NEVER: Self = Self { from: usize::MAX, until: 0, collective: false };
    const ALWAYS: Self = Self { from: 0, until: usize::MAX, collective: false };

    fn meet(self, other: Self) -> Self {
        let collective = self.collective || other.collective;
        Self { from: self.from.max(other.from), until: self.until.min(other.until), collective }
    }
}

struct Use {
    value: Id<Value>,
    time: usize,
    /// The statement, if it follows a restage.
    restaged: Option<Location>,
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Kernel,
    For,
    Scan,
    /// The closure of a reduction or scan, or any block inside one.
    Sequence,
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
    walk.block(&kernel.body, Block::Kernel)?;

    let mut lives: Vec<Life> = Vec::with_capacity(kernel.values.len());
    for (id, value) in kernel.values.iter() {
        lives.push(match value.op {
            Op::Coordinate(_) | Op::Result | Op::Operand => walk.lives[id.index()].unwrap_or(Life::NEVER),
            ref op => {
                op.operands().iter().map(|operand| lives[operand.index()]).fold(Life::ALWAYS, Life::meet)
            }
        });
    }
    for Use { value, time, restaged } in walk.uses {
        let life = lives[value.index()];
        let location = kernel.values[value].location;
        require((life.from..life.until).contains(&time), location, "a value is used outside its loop")?;
        walk.errors
            .extend(restaged.filter(|_| life.collective).map(|at| Problem::ResultAcrossRestage.at(at)));
    }
    Ok(walk.errors)
}

impl Walk<'_> {
    fn tick(&mut self) -> usize {
        self.time += 1;
        self.time
    }

    fn use_all(&mut self, values: impl IntoIterator<Item = Id<Value>>, restaged: Option<Location>) {
        let time = self.tick();
        self.uses.extend(values.into_iter().map(|value| Use { value, time, restaged }));
    }

    /// Lets the statements from `from` up to now use `values`.
    fn define(&mut self, values: &[Id<Value>], from: usize, collective: bool) -> Result<(), CheckError> {
        let life = Life { from, until: self.tick(), collective };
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
        self.use_all(span.range.bounds().into_iter().flatten(), None);
        let from = self.tick();
        self.dims.push(over.dim);
        visit(self)?;
        self.dims.pop();
        self.define(&[over.coordinate], from, false)
    }

    fn sequence(&mut self, monoid: Id<Monoid>, sequence: &Sequence) -> Result<(), CheckError> {
        if self.kernel.monoids[monoid].builtin == Some(Builtin::Last) {
            self.errors.push(Problem::LastOutsideMerge.at(self.kernel.loops[sequence.span.over].location));
        }
        self.block_then(&sequence.body, Block::Sequence, &sequence.items)
    }

    fn block(&mut self, body: &[Statement], block: Block) -> Result<(), CheckError> {
        self.block_then(body, block, &[])
    }

    /// Visits `body`, at whose end `items` are used.
    fn block_then(
        &mut self,
        body: &[Statement],
        block: Block,
        items: &[Id<Value>],
    ) -> Result<(), CheckError> {
        let mut restaged = false;
        let mut defined = Vec::new();
        for statement in body {
            let location = self.location(statement);
            let writes = !statement.written().is_empty();
            let is_restage = matches!(statement, Statement::Restage(_));
            let is_reduce = matches!(statement, Statement::Reduce { .. });
            let problem = match block {
                Block::Kernel | Block::Scan | Block::Sequence if is_restage => {
                    Some(Problem::RestageOutsideFor)
                }
                Block::Sequence if !is_reduce => Some(Problem::WriteInSequence),
                _ => (restaged && !writes).then_some(Problem::LoopAfterRestage),
            };
            self.errors.extend(problem.map(|problem| problem.at(location)));
            match statement {
                Statement::For { span, body } => self.inside(span, |walk| walk.block(body, Block::For))?,
                Statement::Reduce { monoid, parts, .. } => {
                    self.inside(&parts[0].span, |walk| walk.sequence(*monoid, &parts[0]))?
                }
                Statement::Scan(scan) => {
                    self.use_all(scan.start.iter().copied(), None);
                    self.inside(&scan.sequence.span, |walk| {
                        walk.sequence(scan.monoid, &scan.sequence)?;
                        let from = walk.tick();
                        walk.block(&scan.body, Block::Scan)?;
                        walk.define(&scan.results, from, true)
                    })?
                }
                _ => self.use_all(statement.operands(), (restaged && writes).then_some(location)),
            }
            if is_reduce || is_restage {
                // A reduction after a restage has been reported already.
                defined.push((statement.results(), self.tick(), is_reduce && !restaged));
            }
            restaged |= is_restage && block == Block::For;
        }
        self.use_all(items.iter().copied(), None);
        defined.into_iter().try_for_each(|(results, from, collective)| self.define(results, from, collective))
    }

    fn location(&self, statement: &Statement) -> Location {
        match statement {
            Statement::Store { location, .. }
            | Statement::Merge(Merge { location, .. })
            | Statement::Restage(Restage { location, .. }) => *location,
            _ => statement
                .blocks()
                .first()
                .map(|(span, _)| self.kernel.loops[span.over].location)
                .unwrap_or_default(),
        }
    }
}
