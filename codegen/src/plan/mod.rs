//! From a call to the dispatches that carry it out.

mod cache;
mod dispatch;
mod driver;
mod explain;
mod interface;
mod output;
mod rehearse;

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::call::Call;
pub use crate::error::PlanError;
pub use crate::pass::BufferRange;
use crate::pass::{Pass, Spec};
pub use crate::schedule::Tuning;
use crate::target::Target;
pub use output::{Dispatch, Plan, Shader, Word};
pub use rehearse::rehearse;

/// Plans calls for one target, and keeps the shaders it has generated.
#[derive(Debug)]
pub struct Planner {
    target: Target,
    tuning: Tuning,
    /// Whether a kernel's own schedule is set aside.
    overrules: bool,
    shaders: Mutex<FxHashMap<Spec, Arc<Shader>>>,
}

impl Planner {
    /// A planner with nothing generated yet.
    pub fn new(target: Target) -> Self {
        Self { target, tuning: Tuning::default(), overrules: false, shaders: Mutex::default() }
    }

    /// A planner that chooses every schedule by `tuning`, even for a kernel that has one.
    pub fn trying(target: Target, tuning: Tuning) -> Self {
        Self { tuning, overrules: true, ..Self::new(target) }
    }

    /// What it plans for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The dispatches that carry out `call`.
    pub fn plan(&self, call: &Call) -> Result<Plan, PlanError> {
        Ok(self.run(call)?.0)
    }

    /// An account, for people, of how `call` runs.
    pub fn explain(&self, call: &Call) -> Result<String, PlanError> {
        let (plan, passes) = self.run(call)?;
        if passes.is_empty() {
            return Ok(format!("{}: nothing to do\n", call.kernel.name));
        }
        let accounts =
            passes.iter().zip(&plan.dispatches).map(|(pass, dispatch)| explain::pass(pass, &dispatch.shader));
        Ok(accounts.collect::<Vec<_>>().join("\n"))
    }

    fn run(&self, call: &Call) -> Result<(Plan, Vec<Pass>), PlanError> {
        let mut call = call.clone();
        if self.overrules {
            call.kernel.unschedule();
        }
        let (passes, scratch) = driver::passes(call, &self.target, &self.tuning)?;
        let shaders = self.shaders_for(&passes)?;
        let dispatches = passes.iter().zip(shaders).map(|(pass, shader)| pass.dispatch(shader, &self.target));
        Ok((Plan { scratch, dispatches: dispatches.collect() }, passes))
    }
}
