//! No element is written by one step and touched by another.
//!
//! This refuses what no launch could prove, and what collides at any but the smallest extents. Each launch proves the
//! rest, on its own numbers.

use std::collections::HashSet;

use super::{CheckError, Problem};
use crate::arena::Id;
use crate::pass::atomic_element;
use crate::target::Target;
use crate::tile::*;

struct Races<'a> {
    kernel: &'a Kernel,
    places: &'a Places,
    /// It knows no extent that the kernel does not fix, and gives loops over those two steps.
    prover: Prover<'a>,
    /// By loop: how many stores come before it.
    stores_before: Vec<usize>,
}

pub(super) fn check(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    let (mut stores_before, mut count) = (vec![0; kernel.loops.len()], 0);
    walk(&kernel.body, &mut |statement, _| {
        count += usize::from(matches!(statement, Statement::Store { .. }));
        statement.blocks().iter().for_each(|(span, _)| stores_before[span.over.index()] = count);
    });
    let places = &Places::new(kernel);
    let lengths: Vec<_> = kernel.axes.iter().map(|(_, axis)| axis.fixed.unwrap_or(2).into()).collect();
    let prover = Prover::new(kernel, places, &lengths, Given::default());
    let races = Races { kernel, places, prover, stores_before };

    let (mut stores, mut merged) = (Vec::new(), Vec::new());
    // A tensor with a refused write gets no further error.
    let mut refused = HashSet::new();
    walk(&kernel.body, &mut |statement, spans| {
        let (problem, location) = match statement {
            Statement::Store { access, location, .. } => {
                stores.push((access.param, *location));
                (races.store(stores.len() - 1, spans), *location)
            }
            Statement::Merge(merge) => {
                merged.extend(merge.targets.iter().map(|target| (target.param, merge.location)));
                (races.merge(merge, spans), merge.location)
            }
            _ => return,
        };
        if let Some(problem) = problem {
            refused.extend(statement.written().iter().map(|access| access.param));
            errors.push(problem.at(location));
        }
    });
    let uses = if kernel.has_own_schedules() { kernel.uses() } else { Vec::new() };
    let used = kernel.used_by(&kernel.body);
    let loads = used.iter().filter_map(|&value| match &kernel.values[value] {
        Value { op: Op::Load(access), location, .. } => Some((access.param, *location)),
        _ => None,
    });
    for (id, param) in
        kernel.params.iter().filter(|(id, param)| param.role.is_writable() && !refused.contains(id))
    {
        let own = |(param, location)| (param == id).then_some(location);
        let (store, load) = (stores.iter().copied().find_map(own), loads.clone().find_map(own));
        let tensor = || param.name.clone();
        if let Some(Location { line, .. }) = merged.iter().copied().find_map(own) {
            errors
                .extend(store.or(load).map(|at| Problem::MergedElsewhere { tensor: tensor(), line }.at(at)));
        } else if let (Role::Out, Some(location)) = (param.role, load) {
            errors.push(Problem::ReadsOutput { tensor: tensor() }.at(location));
        } else {
            errors.extend(races.conflict(id).or_else(|| races.across_schedules(&uses, id)));
        }
    }
}

impl Races<'_> {
    /// What is wrong with the store that has this number.
    fn store(&self, number: usize, spans: &[&Span]) -> Option<Problem> {
        let (kernel, place) = (self.kernel, &self.places.all()[number]);
        let param = &kernel.params[place.access.param];
        let tensor = param.name.clone();
        if !param.role.is_writable() {
            return Some(Problem::WritesInput { tensor });
        }
        let Err(unproved) = self.places.can_be_proved(kernel, [number; 2]) else {
            let advice =
                "give each step its own element, or write a `.merge(..)`, with `last` for assignment";
            return self.collision([number; 2], advice);
        };
        let sequential = kernel.sequential_loops();
        if !sequential.is_empty() && unproved.loops.without(sequential).is_empty() && self.is_loaded(place) {
            return Some(Problem::ReadInTurn { tensor });
        }
        let mut parallel = spans.iter().map(|span| span.over).filter(|&over| !sequential.contains(over));
        let missed = parallel.find(|&over| !place.named.contains(over));
        Some(match (missed, unproved.axis) {
            (None, Some(at)) => {
                let axis = kernel.axes[param.shape[at]].name.clone();
                match kernel.values[place.access.subscripts[at].value].op {
                    Op::Load(_) | Op::SegmentOf { .. } => Problem::IndicesMayRepeat { tensor, axis },
                    _ => Problem::NotAffine { tensor, axis },
                }
            }
            // A subscript may name a loop and yet not vary with it, as `n - n` does.
            _ => {
                let repeating = unproved.loops.without(sequential).iter().chain(unproved.loops.iter()).next();
                let over = missed.or(repeating).expect("only a loop repeats a store");
                Problem::LoopNotNamed { tensor, step: kernel.dims[kernel.loops[over].dim].name.clone() }
            }
        })
    }

    fn is_loaded(&self, place: &Place) -> bool {
        self.places.all().iter().any(|other| !other.is_store && other.access.param == place.access.param)
    }

    fn collision(&self, pair: [usize; 2], advice: &'static str) -> Option<Problem> {
        let Verdict::Collision(collision) = self.prover.judge(pair) else { return None };
        Some(Problem::Collides { collision: collision.describe(self.kernel, self.places, pair), advice })
    }

    fn merge(&self, merge: &Merge, spans: &[&Span]) -> Option<Problem> {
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
        let (monoid, sequential) = (&self.kernel.monoids[merge.monoid], self.kernel.sequential_loops());
        // What a type parameter stands for, and what the device has, is the launch's to judge.
        let is_concrete = matches!(params[first.param].ty, Type::Concrete(_));
        if spans.iter().any(|span| sequential.contains(span.over))
            && (is_concrete || monoid.builtin.is_none())
            && atomic_element(self.kernel, merge, &Target::discrete(32)).is_none()
        {
            return Some(Problem::MergeInTurn);
        }
        // Any update may win an unordered assignment.
        let needs_order = !monoid.commutative && monoid.builtin != Some(Builtin::Last);
        (merge.unordered && needs_order)
            .then(|| Problem::UnorderedNeedsCommutative { monoid: monoid.name.clone() })
    }

    /// The first access to one tensor that may meet a store from another step or an earlier loop.
    fn conflict(&self, param: Id<Param>) -> Option<CheckError> {
        let (places, tensor) = (self.places.all(), || self.kernel.params[param].name.clone());
        // A load gives the old contents, which are gone in a loop that starts after the store.
        let starts_after = |load: &Place, store: usize| {
            !load.is_store && load.named.iter().any(|over| self.stores_before[over.index()] > store)
        };
        let mut pairs = self.places.pairs().filter(|[a, b]| a != b && places[*a].access.param == param);
        let met = pairs.find_map(|pair @ [later, store]| {
            let problem = match self.places.can_be_proved(self.kernel, pair) {
                Ok(()) if self.kernel.stores_in_turn(param) => self.collision(
                    pair,
                    "give each step its own elements, and carry what the next one needs in a `let mut`",
                )?,
                Ok(()) => {
                    self.collision(pair, "give each step its own elements, use a separate tensor, or for a recurrence write a `scan`")?
                }
                Err(_) => Problem::Conflict { tensor: tensor(), line: places[store].location.line },
            };
            let has_ended = !places[store].named.without(places[later].named).is_empty();
            let reads_back = has_ended && starts_after(&places[later], store);
            Some(
                if reads_back { Problem::ReadsBack { tensor: tensor() } } else { problem }
                    .at(places[later].location),
            )
        });
        met.or_else(|| {
            let mut own = places.iter().filter(|place| place.access.param == param);
            let load = own.find(|place| place.same_as.is_some_and(|store| starts_after(place, store)))?;
            Some(Problem::ReadsBack { tensor: tensor() }.at(load.location))
        })
    }

    /// Equal subscripts name one thread only under one schedule.
    fn across_schedules(&self, uses: &[Use<'_>], param: Id<Param>) -> Option<CheckError> {
        let uses: Vec<_> = uses.iter().filter(|usage| usage.access.param == param).collect();
        let element =
            |usage: &&Use<'_>| self.places.all().iter().find(|own| own.access == *usage.access)?.same_as;
        let elements: Vec<_> = uses.iter().map(element).collect();
        let meet = |a: usize, b: usize| {
            uses[a].schedule != uses[b].schedule
                && [a, b].iter().any(|&at| matches!(uses[at].kind, UseKind::Store))
                && elements[a] == elements[b]
        };
        uses.iter().enumerate().find_map(|(position, later)| {
            let line = uses[(0..position).find(|&earlier| meet(earlier, position))?].location.line;
            let tensor = self.kernel.params[param].name.clone();
            Some(Problem::ConflictAcrossSchedules { tensor, line }.at(later.location))
        })
    }
}
