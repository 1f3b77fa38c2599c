//! Doing something else with the launches of a closure than running them at once.

mod explain;
mod export;
mod record;
mod tune;

pub use export::{Export, Profile};
pub use record::{Recorded, Timing};
