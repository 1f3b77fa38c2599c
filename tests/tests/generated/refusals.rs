//! Which refusals a random kernel has earned. Any other is a failure.

use cosize::PlanError;
use cosize_codegen::tile::{Range, Role, Statement, walk};

use crate::case::Case;

/// The bindings that a pass may need for scratch and status, beside those of the arguments.
const SPARE_BINDINGS: usize = 3;

pub fn is_expected(case: &Case, error: &PlanError) -> bool {
    let kernel = &case.kernel;
    let tensors = kernel.params.iter().filter(|(_, param)| !matches!(param.role, Role::Extent(_))).count();
    let (mut merges_by_segment, mut copies) = (false, false);
    walk(&kernel.body, &mut |statement, spans| {
        let is_ragged = spans
            .iter()
            .any(|span| span.range != Range::Whole || kernel.sequential_loops().contains(span.over));
        merges_by_segment |= is_ragged && matches!(statement, Statement::Merge(_));
        copies |= matches!(statement, Statement::Copy(_));
    });
    match *error {
        PlanError::Limit { resource, limit, .. } if resource.contains("bindings") => {
            tensors + SPARE_BINDINGS > limit as usize
        }
        PlanError::Limit { resource: "threads in a workgroup", needed, .. } => {
            kernel.schedule.as_ref().is_some_and(|own| own.threads.mode(0).unwrap().size() as u64 == needed)
        }
        PlanError::Limit { resource: "bytes of workgroup memory", .. } => copies,
        // Nested modes, gathers and ranges cannot be cut.
        PlanError::AxisTooLong { .. } => kernel.name.starts_with("product"),
        PlanError::Arrangement(_) => merges_by_segment,
        _ => false,
    }
}
