//! Planning launches, and remembering the plans.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use cosize_codegen::arena::Id;
use cosize_codegen::call::{Call, CallError, Signature};
use cosize_codegen::plan::{PlanError, Planner};
use cosize_codegen::tile::{Kernel, Param};
use lru::LruCache;
use smallvec::SmallVec;

use super::Shared;
use crate::device::{Job, Program, Promises};
use crate::error::{Error, Result};
use crate::faults::{Event, Flow, Tracker};
use crate::lock;
use crate::storage::Storage;

/// How many different launches are remembered. Each holds a copy of its kernel.
const REMEMBERED_LAUNCHES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// All that the plan of a launch depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Different for every kernel of a process.
    pub kernel: u64,
    pub signature: Signature,
    /// The index arguments that hold every position of their axis.
    pub permutations: Vec<Id<Param>>,
}

/// A kernel and its arguments.
pub(crate) struct Launch<'a> {
    pub kernel: &'a Arc<Kernel>,
    pub key: Key,
    /// By buffer.
    pub storages: SmallVec<[&'a Arc<Storage>; 8]>,
    /// By parameter: the bits of a scalar.
    pub scalars: SmallVec<[u64; 8]>,
    pub promises: Promises,
}

impl Launch<'_> {
    pub fn call(&self) -> Result<Call> {
        let call = Call::new(self.kernel, &self.key.signature).map_err(|reason| self.call_error(reason))?;
        self.check_scalars(&call).map(|()| call)
    }

    /// The values of scalars are no part of a key, so each launch must pass this.
    pub fn check_scalars(&self, call: &Call) -> Result<()> {
        call.check_scalars(&self.scalars).map_err(|reason| self.call_error(reason))
    }

    fn call_error(&self, reason: CallError) -> Error {
        Error::Call { kernel: self.kernel.name.clone(), reason: reason.into() }
    }

    pub fn plan_error(&self, reason: PlanError) -> Error {
        Error::Plan { kernel: self.kernel.name.clone(), reason }
    }

    /// By buffer.
    pub fn trackers(&self) -> SmallVec<[Arc<Tracker>; 6]> {
        self.storages.iter().map(|storage| storage.tracker.clone()).collect()
    }

    /// What a device is given. It takes the promises.
    pub fn job<'a>(&'a mut self, program: &'a Arc<Program>, flow: Arc<Flow>) -> Result<Job<'a, Event>> {
        let buffers = self.storages.iter().map(|storage| storage.allocation().ok_or(Error::NotComputed));
        let replaced = flow.replaced.clone();
        let (buffers, effect) = (buffers.collect::<Result<_>>()?, Event::Launch(flow, self.trackers()));
        Ok(Job {
            program,
            buffers,
            replaced,
            scalars: &self.scalars,
            promises: std::mem::take(&mut self.promises),
            effect,
        })
    }
}

/// All that is kept of a launch, so that the next one like it only has to be enqueued.
#[derive(Clone)]
pub(crate) struct Prepared {
    /// Empty on the CPU executor.
    pub program: Arc<Program>,
    pub flow: Arc<Flow>,
}

/// A planner, and the launches that it has planned.
pub(crate) struct Plans {
    pub planner: Planner,
    pub launches: Mutex<LruCache<Key, Prepared>>,
    /// The hashes of recent launches that took the plan of a class. Those are remembered only when they come again, since
    /// the sizes of an axis that grows never do.
    seen: Mutex<LruCache<u64, ()>>,
}

impl Plans {
    pub fn new(planner: Planner) -> Arc<Self> {
        let (launches, seen) = (LruCache::new(REMEMBERED_LAUNCHES), LruCache::new(REMEMBERED_LAUNCHES));
        Arc::new(Self { planner, launches: Mutex::new(launches), seen: Mutex::new(seen) })
    }

    pub fn prepare(&self, shared: &Shared, launch: &Launch) -> Result<Prepared> {
        let known = lock(&self.launches).get(&launch.key).cloned();
        if let Some(prepared) = known {
            return launch.check_scalars(&prepared.flow.call).map(|()| prepared);
        }
        let _span = tracing::debug_span!("plan", kernel = launch.kernel.name).entered();
        let call = launch.call()?;
        let plan = || self.planner.plan(&call).map_err(|reason| launch.plan_error(reason));
        let program = match (&shared.queue, shared.simulated) {
            (Some(queue), _) => queue.device.program(plan()?)?,
            (None, Some(_)) => plan()?.into(),
            (None, None) => Program::default(),
        };
        let flow = Flow::new(call, &launch.key.signature, &launch.key.permutations);
        let prepared = Prepared { program: Arc::new(program), flow: Arc::new(flow) };
        let hash = || BuildHasherDefault::<DefaultHasher>::new().hash_one(&launch.key);
        let is_new = || lock(&self.seen).put(hash(), ()).is_none();
        if !(prepared.program.plan.is_shared && is_new()) {
            lock(&self.launches).put(launch.key.clone(), prepared.clone());
        }
        Ok(prepared)
    }
}
