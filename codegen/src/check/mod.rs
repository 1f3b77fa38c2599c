//! The rules that a kernel must meet before it is planned or run.
//!
//! The macro applies them to what it built, and the runtime to the bytes it is handed.

mod derived;
mod error;
mod form;
mod layouts;
mod nesting;
mod races;
mod schedules;
#[cfg(test)]
mod tests;
mod typing;

use crate::tile::{Kernel, Location};
pub(crate) use derived::verify;
pub use error::{CheckError, Problem};

/// The most axes that a tensor parameter has.
const MAX_RANK: usize = 16;

/// The most parameters that a kernel has.
const MAX_PARAMS: usize = 128;

/// The most scalar values in a kernel, once helpers are inlined and static loops unrolled.
const MAX_VALUES: usize = 1 << 15;

/// The most loops and writes in a kernel, once static loops are unrolled.
const MAX_STATEMENTS: usize = 1024;

/// Refuses a kernel that is malformed, that may race, or whose layouts do not fit it.
pub fn check(kernel: &Kernel) -> Result<(), Vec<CheckError>> {
    if matches!(kernel.body[..], [crate::tile::Statement::Group]) && *kernel == Kernel::group_by() {
        return Ok(());
    }
    // Each of these relies on those before it. The rest are independent, so they report together.
    form::check(kernel).and_then(|()| typing::check(kernel)).map_err(|error| vec![error])?;
    let mut errors = nesting::check(kernel).map_err(|error| vec![error])?;
    races::check(kernel, &mut errors);
    layouts::check(kernel, &mut errors);
    schedules::check(kernel, &mut errors);
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// Holds IR to a rule that the front end never breaks.
fn require(holds: bool, location: Location, rule: &'static str) -> Result<(), CheckError> {
    if holds { Ok(()) } else { Err(Problem::Malformed(rule).at(location)) }
}

/// The distribution of each of the schedules of a kernel that the planner is trying out, if they fit together.
pub(crate) fn schedules_fit(kernel: &Kernel) -> Option<Vec<crate::schedule::Distribution>> {
    let mut errors = Vec::new();
    schedules::fit_together(kernel, &mut errors).filter(|_| errors.is_empty())
}
