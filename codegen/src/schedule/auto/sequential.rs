//! Where a thread takes its own number of turns, it holds one point: a second would wait for the first to end.

use super::share::Share;
use super::traffic::Traffic;
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::Tuning;
use crate::tile::*;

/// A loop inside a sequential one is left to one thread up to this length, to spare a tree at every turn.
const SHORT_LOOP: u64 = 32;

/// The fewest threads in a workgroup: a subgroup.
const LEAST_THREADS: u64 = 32;

/// The dims that a sequential loop or a range from data varies with.
pub fn diverging_dims(kernel: &Kernel) -> Vec<Id<Dim>> {
    let mut roots = Vec::new();
    walk(&kernel.body, &mut |statement, _| match (statement, statement.blocks().first()) {
        (Statement::Iterate(own), _) => {
            roots.extend(own.results.iter().copied().chain([kernel.loops[own.span.over].coordinate]))
        }
        (_, Some(&(&Span { range: Range::Data { start, end, .. }, .. }, _))) => roots.extend([start, end]),
        _ => {}
    });
    if roots.is_empty() {
        return Vec::new();
    }
    Dependencies::new(kernel).of_all(roots).iter().map(|over| kernel.loops[over].dim).collect()
}

/// Keeps vectors off the `diverging` dims, and threads off the short loops inside sequential ones.
pub fn restrain(kernel: &Kernel, diverging: &[Id<Dim>], shares: &mut [Share], traffic: &mut [Traffic]) {
    for own in traffic.iter_mut().filter(|own| own.unit.is_some_and(|dim| diverging.contains(&dim))) {
        own.widest = 1;
    }
    let sequential = kernel.sequential_loops();
    walk(&kernel.body, &mut |statement, spans| {
        for (span, _) in
            statement.blocks().iter().filter(|_| spans.iter().any(|own| sequential.contains(own.over)))
        {
            for share in shares.iter_mut().filter(|share| share.dim == kernel.loops[span.over].dim) {
                share.prefers_one_thread |= share.length <= SHORT_LOOP;
            }
        }
    });
}

/// The threads of a workgroup, if only its grid has any: few enough that each core gets some.
pub fn threads(call: &Call, shares: &[Share], tuning: &Tuning) -> Option<u32> {
    let is_grid = shares.iter().all(|share| share.serial_loops == 0 || share.prefers_one_thread);
    let each = call.steps(&nest(&call.kernel.body).0) / (2 * tuning.cores);
    (is_grid && !call.kernel.iterations().is_empty())
        .then(|| 1 << each.clamp(LEAST_THREADS, tuning.segment_threads.into()).ilog2())
}
