//! Handles whose launches go somewhere else than to the device.

use std::sync::{Arc, Mutex};

use cosize_codegen::target::Target;

use super::{Gpu, Launch, Plans};
use crate::device::Promise;
use crate::error::Result;
use crate::lock;

/// What becomes of the launches of a closure.
pub(crate) trait Diversion: Send + Sync {
    /// Takes a launch in the place of the device.
    fn take(&self, gpu: &Gpu, launch: Launch) -> Result<()>;

    /// What plans the launches.
    fn plans(&self) -> &Plans;

    fn fate(&self) -> Fate {
        Fate::Dropped
    }

    /// The promise that the launches run.
    fn promise(&self, _: &Gpu) -> Result<Arc<Promise>> {
        Ok(Arc::default())
    }
}

/// When diverted launches run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// Never, so their results need no memory.
    Dropped,
    /// With an encoder. Nothing is submitted meanwhile.
    Recorded,
    /// Each time that their capture is run.
    Captured,
}

/// Holds a diversion for as long as its closure runs.
pub(super) type Slot = Mutex<Option<Arc<dyn Diversion>>>;

/// Empties a slot, so that a clone of the handle that outlives the closure launches like any other.
struct Ending(Arc<Slot>);

impl Drop for Ending {
    fn drop(&mut self) {
        let diversion = lock(&self.0).take();
        drop(diversion);
    }
}

impl Gpu {
    pub(crate) fn diversion(&self) -> Option<Arc<dyn Diversion>> {
        lock(self.slot.as_ref()?).clone()
    }

    /// Runs `launches` with a handle whose launches go to `diversion`.
    pub(crate) fn divert<D: Diversion + 'static, T>(
        &self,
        diversion: D,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Arc<D>> {
        let diversion = Arc::new(diversion);
        let slot = Ending(Arc::new(Mutex::new(Some(diversion.clone()))));
        launches(&Gpu { shared: self.shared.clone(), slot: Some(slot.0.clone()) })?;
        Ok(diversion)
    }

    /// What the launches of this handle are planned for.
    pub(crate) fn target(&self) -> Target {
        self.diversion().as_deref().map_or(&*self.shared.plans, Diversion::plans).planner.target().clone()
    }
}
