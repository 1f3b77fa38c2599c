//! Planning launches, and running none.

use std::sync::{Arc, Mutex};

use cosize_codegen::dtype::Dtype;

use crate::error::Result;
use crate::gpu::{Diversion, Gpu, Launch, Plans};
use crate::launch::{Arg, Definition};
use crate::lock;

struct Explaining {
    plans: Arc<Plans>,
    accounts: Mutex<Vec<String>>,
}

impl Diversion for Explaining {
    fn take(&self, _: &Gpu, launch: Launch) -> Result<()> {
        let account =
            self.plans.planner.explain(&launch.call()?).map_err(|reason| launch.plan_error(reason))?;
        lock(&self.accounts).push(account);
        Ok(())
    }

    fn plans(&self) -> &Plans {
        &self.plans
    }
}

pub(super) struct Preparing(pub Arc<Plans>);

impl Diversion for Preparing {
    fn take(&self, gpu: &Gpu, launch: Launch) -> Result<()> {
        let prepared = self.0.prepare(&gpu.shared, &launch)?;
        // It is known to come again.
        lock(&self.0.launches).put(launch.key, prepared);
        Ok(())
    }

    fn plans(&self) -> &Plans {
        &self.0
    }
}

impl Gpu {
    /// Explains each launch that the closure makes through the handle it is given, and runs none: the layouts,
    /// addresses, vector widths, bank conflicts, checks and WGSL. The CPU executor explains the portable profile.
    pub fn explain<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<String> {
        let explaining = Explaining { plans: self.shared.plans.clone(), accounts: Mutex::default() };
        Ok(lock(&self.divert(explaining, launches)?.accounts).join("\n"))
    }

    /// Compiles the shaders of each launch that the closure makes, and runs none.
    pub fn prepare<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<()> {
        self.divert(Preparing(self.shared.plans.clone()), launches).map(drop)
    }
}

impl Definition {
    /// An account of how the launch would run.
    pub fn explain(&self, gpu: &Gpu, types: &[Dtype], args: &[Arg<'_>]) -> Result<String> {
        gpu.explain(|gpu| self.launch(gpu, types, args))
    }
}
