//! From a call to the dispatches that carry it out.

mod cache;
mod class;
mod derivation;
mod dispatch;
mod driver;
mod explain;
mod interface;
mod output;
mod rehearse;
mod scratch;
mod summary;

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::call::{Bytes, Call};
pub use crate::error::PlanError;
pub use crate::pass::BufferRange;
use crate::pass::Spec;
pub use crate::schedule::Tuning;
use crate::schedule::auto;
use crate::target::Target;
use crate::tile::nest;
use crate::transform::written_tiles;
pub use derivation::{Derivation, Outcome};
use driver::{Passes, Settings};
pub use output::{Dispatch, Plan, Shader, Word};
pub use rehearse::rehearse;

/// Plans calls for one target, and keeps the shaders it has generated.
pub struct Planner {
    settings: Settings,
    /// What chooses a schedule that stands in for each kernel's own.
    trial: Option<Tuning>,
    /// None if each call gets a plan of its own.
    classes: Option<class::Classes>,
    shaders: Mutex<FxHashMap<Spec, Arc<Shader>>>,
}

impl Planner {
    /// A planner with nothing generated yet.
    pub fn new(target: Target) -> Self {
        let settings = Settings { target, tuning: Tuning::default(), verifies: cfg!(debug_assertions) };
        Self { settings, trial: None, classes: None, shaders: Mutex::default() }
    }

    /// A planner that gives most calls the plan of their class, so that a new size costs little and seldom compiles.
    pub fn by_class(target: Target) -> Self {
        let mut planner = Self { classes: Some(Default::default()), ..Self::new(target) };
        planner.settings.tuning = Tuning::by_class();
        planner
    }

    /// A planner that chooses a schedule for each kernel by `tuning`, and plans as if the kernel were written with it.
    pub fn trying(target: Target, tuning: Tuning) -> Self {
        Self { trial: Some(tuning), ..Self::new(target) }
    }

    /// One that plans as this does, with nothing generated yet.
    pub fn like(&self) -> Self {
        let classes = self.classes.as_ref().map(|_| Default::default());
        Self {
            settings: self.settings.clone(),
            trial: self.trial.clone(),
            classes,
            shaders: Mutex::default(),
        }
    }

    /// What it plans for.
    pub fn target(&self) -> &Target {
        &self.settings.target
    }

    /// Whether `call` takes the plan of its class.
    pub fn shares_plan(&self, call: &Call) -> bool {
        self.member(call).is_some()
    }

    /// The dispatches that carry out `call`.
    pub fn plan(&self, call: &Call) -> Result<Plan, PlanError> {
        match self.member(call) {
            Some(member) => Ok(member.plan(self)),
            None => Ok(self.run(call)?.0),
        }
    }

    /// Every call on the way to them, and the scratch buffers that those name, before any are overlaid.
    pub fn derive(&self, call: &Call) -> Result<(Derivation, Vec<Bytes>), PlanError> {
        self.run(call).map(|(_, planned)| (planned.derivation, planned.named))
    }

    /// An account, for people, of how `call` runs.
    pub fn explain(&self, call: &Call) -> Result<String, PlanError> {
        let (plan, planned) = self.run(call)?;
        if planned.passes.is_empty() {
            return Ok(format!("{}: nothing to do\n", call.kernel.name));
        }
        let mut accounts = vec![summary::summary(&planned, &self.settings)];
        for position in summary::listed(&planned.derivation) {
            let (pass, dispatch) = (&planned.passes[position], &plan.dispatches[position]);
            accounts.push(explain::pass(pass, &dispatch.shader, self.target(), planned.passes.len() > 1));
        }
        Ok(accounts.join("\n"))
    }

    /// The attribute that gives the kernel of `call` the plan that this planner makes, with its name in a comment.
    pub fn attribute(&self, call: &Call) -> String {
        let kernel = &self.on_trial(call).unwrap_or_else(|| call.clone()).kernel;
        let schedule = kernel.schedule.as_ref().map(|_| format!("({})", explain::schedule(kernel)));
        format!("#[kernel{}] // {}", schedule.unwrap_or_default(), kernel.name)
    }

    /// `call` under the schedule on trial, if an attribute could give it one. A statement's own schedule is tied
    /// to the kernel's.
    fn on_trial(&self, call: &Call) -> Option<Call> {
        let (tuning, kernel) = (self.trial.as_ref()?, &call.kernel);
        let is_ordinary = !kernel.is_built_in()
            && call.steps(&nest(&kernel.body).0) > 0
            && call.extents.iter().all(|&extent| extent <= u32::MAX.into());
        (is_ordinary && !kernel.has_own_schedules()).then(|| {
            let (mut chosen, mut call) = (call.clone(), call.clone());
            auto::choose(&mut chosen, self.target(), tuning);
            call.kernel.schedule = written_tiles(&call, self.target(), tuning).or(chosen.kernel.schedule);
            call
        })
    }

    fn run(&self, call: &Call) -> Result<(Plan, Passes), PlanError> {
        let mut planned = match self.member(call) {
            Some(member) => member.passes(self),
            None => driver::passes(self.on_trial(call).as_ref().unwrap_or(call), &self.settings)?,
        };
        let shaders = self.shaders_for(&mut planned.passes)?;
        let dispatches = dispatch::dispatches(&planned.passes, &shaders, self.target());
        Ok((Plan { scratch: planned.scratch.clone(), dispatches, is_shared: false }, planned))
    }
}
