//! Copies through shared memory, and statements with schedules of their own.

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::tile::*;

use super::{DIMS, Generator, Kind, Scope};
use crate::schedules;

impl Generator {
    /// A schedule on the dims of `scope`, and on some others. In a staged kernel, threads may share elements.
    pub(super) fn schedule_over(&mut self, scope: &Scope) -> Option<Schedule> {
        let ((factors, thread_factors), is_staged) = (self.tile.as_ref()?, self.kind == Kind::Staged);
        let mut dims: Vec<Id<Dim>> = (0..DIMS).map(Id::new).collect();
        if is_staged {
            let is_walked = |dim| scope.loops.iter().any(|&over| self.kernel.loops[over].dim == dim);
            dims.retain(|&dim| is_walked(dim) || self.rng.bool());
            self.rng.shuffle(&mut dims);
        }
        let factors: Vec<_> = dims.iter().map(|dim| factors[dim.index()].clone()).collect();
        let threads = schedules::thread_value_layout(&mut self.rng, &factors, thread_factors, is_staged);
        let tile = dims.into_iter().zip(factors.iter().map(|own| own.iter().product())).collect();
        Some(Schedule { tile, threads, location: Location::default() })
    }

    /// For half the statements of a staged kernel. It may leave out a dim that the statement walks.
    pub(super) fn own_schedule(&mut self, scope: &Scope) -> Option<Schedule> {
        (self.kind == Kind::Staged && self.rng.bool()).then_some(())?;
        let named = if self.rng.bool() { scope } else { &Scope::default() };
        self.schedule_over(named)
    }

    /// Sends `values`, and adds what arrives to `scope`.
    pub(super) fn copy(
        &mut self,
        values: Vec<Id<Value>>,
        schedule: Schedule,
        scope: &mut Scope,
    ) -> Statement {
        let results: Vec<_> = values.iter().map(|_| self.kernel.value(Op::Result, Dtype::U32)).collect();
        scope.results.retain(|result| !values.contains(result));
        scope.results.extend(&results);
        Statement::Copy(SharedCopy { values, results, schedule, via: None, location: Location::default() })
    }

    /// In a staged kernel, copies of operands that each vary with some of the loops, as those of a product do.
    pub(super) fn operands(&mut self, scope: &mut Scope) -> Vec<Statement> {
        let count = if self.kind == Kind::Staged { self.rng.usize(..3) } else { 0 };
        let copies = (0..count).filter_map(|_| {
            let mut own = Scope { loops: scope.loops.clone(), ..Scope::default() };
            own.loops.retain(|&over| scope.unnamed.contains(&over) || self.rng.u8(..3) > 0);
            let values = (0..self.rng.u8(1..3)).map(|_| self.expression(&own)).collect();
            let schedule = self.schedule_over(&own)?;
            Some(self.copy(values, schedule, scope))
        });
        copies.collect()
    }

    /// A store under another layout than the kernel's.
    pub(super) fn restaged_store(&mut self, scope: &mut Scope) -> Vec<Statement> {
        let Some(to) = self.schedule_over(scope) else { return vec![self.store(scope)] };
        let (value, from) = (self.expression(scope), self.kernel.schedule.clone().unwrap());
        scope.results.clear();
        let (copy, mut store) = (self.copy(vec![value], from, scope), self.store(scope));
        store.reschedule(Some(&to));
        vec![copy, store]
    }
}
