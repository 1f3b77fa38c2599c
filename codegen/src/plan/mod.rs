//! From a call to the dispatches that carry it out.

mod output;

pub use output::{BufferRange, Dispatch, Plan, PlanError, Shader, Word};

use crate::call::Call;
use crate::target::Target;

/// Plans calls for one target, and keeps the shaders it has generated.
#[derive(Debug)]
pub struct Planner {
    target: Target,
}

impl Planner {
    /// A planner with nothing generated yet.
    pub fn new(target: Target) -> Self {
        Self { target }
    }

    /// What it plans for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The dispatches that carry out `call`.
    pub fn plan(&self, _call: &Call) -> Result<Plan, PlanError> {
        Err(PlanError::MissingFeature { feature: "lowering" })
    }

    /// An account, for people, of how `call` runs.
    pub fn explain(&self, _call: &Call) -> Result<String, PlanError> {
        Err(PlanError::MissingFeature { feature: "lowering" })
    }
}
