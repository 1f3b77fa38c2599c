//! Doing something else with the launches of a closure than running them at once.

mod explain;
mod export;
mod inspect;
mod record;
mod replay;
mod tune;

pub use export::{Export, Profile};
pub use inspect::{placeholder, plans, simulate_by_class};
pub use record::{Recorded, Timing};
pub use replay::Capture;
