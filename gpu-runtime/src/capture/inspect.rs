//! Plans as data, for tests of their structure.

use std::sync::{Arc, Mutex};

use cosize_codegen::plan::{Plan, Planner};
use cosize_codegen::target::Target;

use crate::element::Element;
use crate::error::Result;
use crate::gpu::{Diversion, Gpu, Launch, Plans};
use crate::lock;
use crate::tensor::{AnyTensor, Tensor};

struct Inspecting {
    plans: Arc<Plans>,
    /// What had the handle before. It may plan in its own way, as a trial of `tune` does.
    outer: Option<Arc<dyn Diversion>>,
    found: Mutex<Vec<Plan>>,
}

impl Diversion for Inspecting {
    fn take(&self, _: &Gpu, launch: Launch) -> Result<()> {
        let plan = self.plans().planner.plan(&launch.call()?).map_err(|reason| launch.plan_error(reason))?;
        lock(&self.found).push(plan);
        Ok(())
    }

    fn plans(&self) -> &Plans {
        self.outer.as_deref().map_or(&self.plans, Diversion::plans)
    }
}

/// The plan of each launch that the closure makes through the handle it is given. None runs.
pub fn plans<T>(gpu: &Gpu, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<Vec<Plan>> {
    let inspecting =
        Inspecting { plans: gpu.shared.plans.clone(), outer: gpu.diversion(), found: Mutex::default() };
    Ok(std::mem::take(&mut lock(&gpu.divert(inspecting, launches)?.found)))
}

/// A row-major tensor with no defined contents. On the handle that [`plans`] gives, it has no memory either.
pub fn placeholder<T: Element>(gpu: &Gpu, shape: &[usize]) -> Result<Tensor<T>> {
    AnyTensor::temporary(gpu, T::DTYPE, shape).map(Tensor::typed)
}

/// The simulator of a discrete device, whose launches share plans as they do on an adapter.
pub fn simulate_by_class() -> Gpu {
    Gpu::with_planner(Planner::by_class(Target::discrete(32)), None, Some(32))
}
