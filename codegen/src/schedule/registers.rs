//! The limits on what one thread holds and unrolls. They count each statement over its own loops, not the whole tile.

use super::{Distribution, MAX_UNROLLED, MAX_VALUES, MatrixProduct};
use crate::target::Target;
use crate::tile::*;

/// A statement that asks too much of a thread.
pub struct Excess<'k> {
    pub statement: &'k Statement,
    pub what: &'static str,
    pub count: u64,
    pub limit: u64,
}

/// The first, given the distribution of each of the kernel's [`Schedules`]. Steps on matrices are not a thread's.
pub fn excess<'k>(kernel: &'k Kernel, distributions: &[Distribution], target: &Target) -> Option<Excess<'k>> {
    let whole = |own: &Distribution| own.spreads().iter().map(|(_, spread)| spread.values()).product::<u32>();
    if distributions.iter().all(|own| whole(own) <= MAX_VALUES) {
        return None;
    }
    let (schedules, dependencies, mut found) = (Schedules::of(kernel), Dependencies::new(kernel), None);
    walk(&kernel.body, &mut |statement, spans| {
        let distribution = &distributions[schedules.number(statement)];
        let values = |loops: LoopSet| {
            loops.iter().map(|over| u64::from(distribution.spread(kernel.loops[over].dim).values())).product()
        };
        let results = dependencies.of_all(statement.results().iter().copied());
        let (held, walked) = match statement {
            Statement::Store { .. } | Statement::Merge(_) => {
                (spans.iter().map(|span| span.over).collect(), None)
            }
            _ if let Some(Ok(_)) = MatrixProduct::of(kernel, statement, distributions, target) => {
                (results, None)
            }
            Statement::Reduce { parts, .. } => (results, Some(parts[0].span.over)),
            Statement::Scan(_) | Statement::Iterate(_) | Statement::Copy(_) => (results, None),
            _ => return,
        };
        let limits = [
            ("values held by one thread", values(held), MAX_VALUES),
            ("steps unrolled in one thread", values(held.union(walked.into_iter().collect())), MAX_UNROLLED),
        ];
        let mut excesses = limits.into_iter().map(|(what, count, limit)| Excess {
            statement,
            what,
            count,
            limit: limit.into(),
        });
        found = found.take().or(excesses.find(|own| own.count > own.limit));
    });
    found
}
