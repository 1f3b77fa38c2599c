//! The record of how a call became dispatches.

use crate::call::Call;

/// A call, and what was done with it.
#[derive(Clone, Debug)]
pub struct Derivation {
    /// The launch itself, or a call that a strategy made.
    pub call: Call,
    /// How many buffers there were before it was rewritten. Later ones are private to its parts.
    pub buffers: usize,
    /// What became of it.
    pub outcome: Outcome,
}

/// What became of a call.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Other calls do its work.
    Rewritten {
        /// The name of the strategy.
        strategy: &'static str,
        /// Why that applied, unless it is one that any launch meets.
        because: Option<&'static str>,
        /// The calls, in the order in which they run.
        parts: Vec<Derivation>,
    },
    /// It is the dispatch at this position of the plan.
    Dispatched(usize),
    /// It has no workgroups.
    Empty,
}
