//! No element is written by one step and touched by another.

use std::collections::HashSet;

use super::{CheckError, Problem};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::*;

/// A subscript, in the terms in which the schedule gives it to a thread.
#[derive(PartialEq, Eq, Hash)]
enum Position {
    Step(Step),
    Constant(i128),
    Distinct(Id<Param>, Vec<Position>),
    Unknown,
}

#[derive(PartialEq, Eq, Hash)]
struct Step {
    dim: Id<Dim>,
    reversed: bool,
    /// The segments whose run this is a step of, and which run.
    run: Option<(Id<Param>, Box<Step>)>,
}

/// An access, and where it is in the source.
type Located<'a> = (&'a Access, Location);

struct Races<'a> {
    kernel: &'a Kernel,
    /// By loop.
    ranges: Vec<Range>,
    /// By loop: how many stores come before it.
    stores_before: Vec<usize>,
}

pub(super) fn check(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    let (mut ranges, mut stores_before) =
        (vec![Range::Whole; kernel.loops.len()], vec![0; kernel.loops.len()]);
    let (mut count, mut has_restage) = (0, false);
    walk(&kernel.body, &mut |statement, _| {
        count += usize::from(matches!(statement, Statement::Store { .. }));
        has_restage |= matches!(statement, Statement::Restage(_));
        for (span, _) in statement.blocks() {
            (ranges[span.over.index()], stores_before[span.over.index()]) = (span.range, count);
        }
    });
    let races = Races { kernel, ranges, stores_before };

    let (mut stores, mut merged) = (Vec::new(), Vec::new());
    // A tensor with a refused write gets no further error.
    let mut refused = HashSet::new();
    walk(&kernel.body, &mut |statement, spans| {
        let (problem, location) = match statement {
            Statement::Store { access, location, .. } => {
                stores.push((access, *location));
                (races.store(access, spans), *location)
            }
            Statement::Merge(merge) => {
                merged.extend(merge.targets.iter().map(|target| (target.param, merge.location)));
                (races.merge(merge), merge.location)
            }
            _ => return,
        };
        if let Some(problem) = problem {
            refused.extend(statement.written().iter().map(|access| access.param));
            errors.push(problem.at(location));
        }
    });
    let uses = if has_restage { kernel.uses() } else { Vec::new() };
    let used = kernel.used_by(&kernel.body);
    let loads = used.iter().filter_map(|&value| match &kernel.values[value] {
        Value { op: Op::Load(access), location, .. } => Some((access, *location)),
        _ => None,
    });
    for (id, param) in
        kernel.params.iter().filter(|(id, param)| param.role.is_writable() && !refused.contains(id))
    {
        let stores: Vec<_> =
            stores.iter().copied().enumerate().filter(|(_, (access, _))| access.param == id).collect();
        let loads: Vec<_> = loads.clone().filter(|(access, _)| access.param == id).collect();
        let tensor = || param.name.clone();
        if let Some((_, merge)) = merged.iter().find(|(target, _)| *target == id) {
            let problem = || Problem::MergedElsewhere { tensor: tensor(), line: merge.line };
            let first = stores.first().map(|(_, store)| store).or(loads.first());
            errors.extend(first.map(|(_, at)| problem().at(*at)));
        } else if let (Role::Out, Some((_, location))) = (param.role, loads.first()) {
            errors.push(Problem::ReadsOutput { tensor: tensor() }.at(*location));
        } else if let Some(error) =
            races.conflict(&stores, &loads).or_else(|| races.across_restages(&uses, id))
        {
            errors.push(error);
        }
    }
}

impl Kernel {
    /// Whether two accesses to one tensor never reach the same element, because they differ in a constant.
    pub fn are_apart(&self, a: &Access, b: &Access) -> bool {
        (0..a.subscripts.len()).any(|axis| {
            match (self.constant_subscript(a, axis), self.constant_subscript(b, axis)) {
                (Some(a), Some(b)) => a != b,
                _ => match (self.distinct_subscript(a, axis), self.distinct_subscript(b, axis)) {
                    (Some(a), Some(b)) => {
                        let constants =
                            |axis| self.constant_subscript(a, axis).zip(self.constant_subscript(b, axis));
                        a.param == b.param
                            && (0..a.subscripts.len()).filter_map(constants).any(|(a, b)| a != b)
                    }
                    _ => false,
                },
            }
        })
    }

    fn constant_subscript(&self, access: &Access, axis: usize) -> Option<i128> {
        match self.values[access.subscripts[axis].value] {
            Value { op: Op::Literal(scalar), ty: Type::Concrete(Dtype::U32), .. } => {
                Some(scalar.cast(Dtype::U32).int())
            }
            _ => None,
        }
    }

    fn distinct_subscript(&self, access: &Access, axis: usize) -> Option<&Access> {
        let Op::Load(index) = &self.values[access.subscripts[axis].value].op else { return None };
        let target = self.params[access.param].shape[axis];
        matches!(self.params[index.param].role, Role::Index { into, distinct: true, .. } if into == target)
            .then_some(index)
    }
}

impl Races<'_> {
    fn step(&self, over: Id<Loop>) -> Step {
        let run = match self.ranges[over.index()] {
            Range::Segment { offsets, segment, .. } => Some((offsets, Box::new(self.step(segment)))),
            _ => None,
        };
        Step { dim: self.kernel.loops[over].dim, reversed: self.kernel.loops[over].reversed, run }
    }

    /// Classifies a subscript, and adds to `named` the loops whose step it determines.
    fn position(&self, access: &Access, axis: usize, named: &mut LoopSet) -> Position {
        let Some(index) = self.kernel.distinct_subscript(access, axis) else {
            return self.direct_position(access, axis, named);
        };
        let inner: Vec<_> =
            (0..index.subscripts.len()).map(|axis| self.direct_position(index, axis, named)).collect();
        if inner.contains(&Position::Unknown) {
            Position::Unknown
        } else {
            Position::Distinct(index.param, inner)
        }
    }

    fn direct_position(&self, access: &Access, axis: usize, named: &mut LoopSet) -> Position {
        let Some(over) = self.kernel.subscript_loop(access, axis) else {
            return self
                .kernel
                .constant_subscript(access, axis)
                .map_or(Position::Unknown, Position::Constant);
        };
        let outwards = std::iter::successors(Some(over), |over| match self.ranges[over.index()] {
            Range::Segment { segment, .. } => Some(segment),
            _ => None,
        });
        *named = named.union(outwards.collect());
        Position::Step(self.step(over))
    }

    fn positions(&self, access: &Access, named: &mut LoopSet) -> Vec<Position> {
        (0..access.subscripts.len()).map(|axis| self.position(access, axis, named)).collect()
    }

    fn store(&self, access: &Access, spans: &[&Span]) -> Option<Problem> {
        let kernel = self.kernel;
        let param = &kernel.params[access.param];
        let tensor = param.name.clone();
        if !param.role.is_writable() {
            return Some(Problem::WritesInput { tensor });
        }
        let mut named = LoopSet::default();
        if let Some(axis) =
            self.positions(access, &mut named).iter().position(|found| *found == Position::Unknown)
        {
            return Some(Problem::IndicesMayRepeat {
                tensor,
                axis: kernel.axes[param.shape[axis]].name.clone(),
            });
        }
        let missed = spans.iter().find(|span| !named.contains(span.over))?;
        Some(Problem::LoopNotNamed { tensor, step: kernel.dims[kernel.loops[missed.over].dim].name.clone() })
    }

    fn merge(&self, merge: &Merge) -> Option<Problem> {
        let params = &self.kernel.params;
        let first = &merge.targets[0];
        for (position, target) in merge.targets.iter().enumerate() {
            let tensor = params[target.param].name.clone();
            if params[target.param].role != Role::InOut {
                return Some(Problem::MergeNeedsInOut { tensor });
            }
            let alike = params[target.param].shape == params[first.param].shape
                && (&target.subscripts, target.guard) == (&first.subscripts, first.guard);
            if !alike || merge.targets[..position].iter().any(|earlier| earlier.param == target.param) {
                return Some(Problem::MergeTargetsDiffer);
            }
        }
        let monoid = &self.kernel.monoids[merge.monoid];
        // Any update may win an unordered assignment.
        let needs_order = !monoid.commutative && monoid.builtin != Some(Builtin::Last);
        (merge.unordered && needs_order)
            .then(|| Problem::UnorderedNeedsCommutative { monoid: monoid.name.clone() })
    }

    /// The first access to one tensor that may meet a store from another step or an earlier loop.
    /// Each store comes with its number among all those of the kernel.
    fn conflict(&self, stores: &[(usize, Located)], loads: &[Located]) -> Option<CheckError> {
        let mut written: Vec<(Vec<Position>, usize, Located)> = Vec::new();
        let stores = stores.iter().map(|&(number, store)| (Some(number), store));
        for (number, (access, location)) in stores.chain(loads.iter().map(|&load| (None, load))) {
            let tensor = || self.kernel.params[access.param].name.clone();
            let mut named = LoopSet::default();
            let positions = self.positions(access, &mut named);
            if let Some((_, store, _)) = written.iter().find(|(theirs, ..)| *theirs == positions) {
                // A load gives the old contents, which are gone in a loop that starts after the store.
                if number.is_none() && named.iter().any(|over| self.stores_before[over.index()] > *store) {
                    return Some(Problem::ReadsBack { tensor: tensor() }.at(location));
                }
            } else if let Some((.., (_, other))) =
                written.iter().find(|(.., (store, _))| !self.kernel.are_apart(store, access))
            {
                return Some(Problem::Conflict { tensor: tensor(), line: other.line }.at(location));
            } else {
                written.extend(number.map(|number| (positions, number, (access, location))));
            }
        }
        None
    }

    /// Equal subscripts name one thread only while one layout is in force.
    fn across_restages(&self, uses: &[Use<'_>], param: Id<Param>) -> Option<CheckError> {
        let uses: Vec<_> = uses.iter().filter(|usage| usage.access.param == param).collect();
        let meet = |a: &Use<'_>, b: &Use<'_>| {
            a.restaged != b.restaged
                && [a, b].iter().any(|usage| matches!(usage.kind, UseKind::Store))
                && !self.kernel.are_apart(a.access, b.access)
        };
        uses.iter().enumerate().find_map(|(position, later)| {
            let line = uses[..position].iter().find(|earlier| meet(earlier, later))?.location.line;
            let tensor = self.kernel.params[param].name.clone();
            Some(Problem::ConflictAcrossRestage { tensor, line }.at(later.location))
        })
    }
}
