//! Launches that are planned and bound once, and run many times.

use std::fmt;
use std::sync::{Arc, Mutex};

use cosize_codegen::call::Argument;
use cosize_codegen::tile::Kernel;
use smallvec::SmallVec;

use crate::device::{BoundJob, HeldScratch, Promise, Promises};
use crate::element::Element;
use crate::error::{Result, invalid, require};
use crate::faults::Event;
use crate::gpu::{Diversion, Fate, Gpu, Key, Launch, Plans, Prepared, Shared};
use crate::launch::{bits, run_on_host};
use crate::lock;
use crate::storage::Storage;

/// Launches that can be run again and again, without planning or binding. [`Gpu::capture`] makes one.
///
/// It keeps their tensors and their scratch alive.
pub struct Capture {
    launches: Vec<Captured>,
    /// For the `Groups` and `Segments` that the launches make.
    promise: Arc<Promise>,
    _scratch: Arc<HeldScratch>,
    /// It is the last field, so that a device outlives its buffers.
    owner: Arc<Shared>,
}

/// A [`Launch`] that owns its arguments.
struct Captured {
    kernel: Arc<Kernel>,
    key: Key,
    storages: Vec<Arc<Storage>>,
    scalars: SmallVec<[u64; 8]>,
    promises: Promises,
    prepared: Prepared,
    /// None on the CPU executor.
    job: Option<BoundJob<Event>>,
}

impl Captured {
    fn launch(&self) -> Launch<'_> {
        Launch {
            kernel: &self.kernel,
            key: self.key.clone(),
            storages: self.storages.iter().collect(),
            scalars: self.scalars.clone(),
            promises: self.promises.clone(),
        }
    }

    /// The position and the name of each scalar parameter.
    fn scalar_names(&self) -> impl Iterator<Item = (usize, &str)> {
        let params = self.kernel.params.iter().zip(&self.key.signature.arguments);
        params
            .filter(|(_, argument)| matches!(argument, Argument::Scalar(_)))
            .map(|((id, param), _)| (id.index(), param.name.as_str()))
    }
}

struct Capturing {
    plans: Arc<Plans>,
    /// None once they have been taken.
    launches: Mutex<Option<Vec<Captured>>>,
    promise: Arc<Promise>,
    scratch: Arc<HeldScratch>,
}

impl Diversion for Capturing {
    fn take(&self, gpu: &Gpu, mut launch: Launch) -> Result<()> {
        let (prepared, promises) = (self.plans.prepare(&gpu.shared, &launch)?, launch.promises.clone());
        let job = match &gpu.shared.queue {
            Some(queue) => {
                Some(queue.bind(launch.job(&prepared.program, prepared.flow.clone())?, &self.scratch)?)
            }
            None => None,
        };
        let Launch { kernel, key, storages, scalars, .. } = launch;
        let (kernel, storages) = (kernel.clone(), storages.into_iter().cloned().collect());
        let mut launches = lock(&self.launches);
        let launches =
            launches.as_mut().ok_or_else(|| invalid!("capture", "its closure returned during a launch"))?;
        launches.push(Captured { kernel, key, storages, scalars, promises, prepared, job });
        Ok(())
    }

    fn plans(&self) -> &Plans {
        &self.plans
    }

    fn fate(&self) -> Fate {
        Fate::Captured
    }

    fn promise(&self, _: &Gpu) -> Result<Arc<Promise>> {
        Ok(self.promise.clone())
    }
}

impl Gpu {
    /// Plans, compiles and binds the closure's launches, and runs none until [`Capture::run`].
    ///
    /// The views are fixed. The contents of the tensors and the values of scalar arguments are not.
    ///
    /// ```
    /// use cosize::{Gpu, Tensor, ops};
    /// let gpu = Gpu::new()?;
    /// let mut x = Tensor::<i32>::zeros(&gpu, &[2])?;
    /// let mut fill = gpu.capture(|gpu| ops::fill(gpu, 0, &mut x))?;
    /// for value in 1..4 {
    ///     fill.set("value", value)?.run(&gpu)?;
    ///     assert_eq!(x.to_vec()?, [value; 2]);
    /// }
    /// # Ok::<(), cosize::Error>(())
    /// ```
    pub fn capture<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<Capture> {
        let capturing = Capturing {
            plans: self.shared.plans.clone(),
            launches: Mutex::new(Some(Vec::new())),
            promise: Arc::new(Promise::dormant()),
            scratch: Arc::default(),
        };
        let Capturing { launches, promise, scratch, .. } = &*self.divert(capturing, launches)?;
        let launches = lock(launches).take().unwrap_or_default();
        Ok(Capture {
            launches,
            promise: promise.clone(),
            _scratch: scratch.clone(),
            owner: self.shared.clone(),
        })
    }
}

impl Capture {
    /// Queues all the launches, or on an error none. They then behave as if each had just been made.
    ///
    /// `gpu` is the device of the capture. With the handle of a closure, as that of [`Gpu::record`] or
    /// [`Gpu::time`], the launches go where any other would.
    pub fn run(&self, gpu: &Gpu) -> Result<()> {
        require!(Arc::ptr_eq(&gpu.shared, &self.owner), "Capture::run", "it was captured on another device");
        let _span = tracing::trace_span!("replay", launches = self.launches.len()).entered();
        for own in self.launches.iter().filter(|own| !own.prepared.flow.call.deciding_scalars().is_empty()) {
            own.launch().check_scalars(&own.prepared.flow.call)?;
        }
        let mut launches = self.launches.iter();
        match (gpu.diversion(), &self.owner.queue) {
            (Some(diversion), _) => {
                require!(
                    diversion.fate() == Fate::Dropped
                        || launches.clone().all(|own| own.promises.keeps.is_none()),
                    "Capture::run",
                    "a capture that makes `Groups` or `Segments` cannot run inside `record`, `time` or `capture`; \
                     make its launches there instead"
                );
                launches.try_for_each(|own| diversion.take(gpu, own.launch()))
            }
            (None, Some(queue)) => {
                let jobs = launches.filter_map(|own| Some((own.job.as_ref()?, &own.scalars[..])));
                queue.replay(jobs, &self.promise)
            }
            (None, None) => {
                launches.try_for_each(|own| run_on_host(&own.prepared, &own.launch(), self.owner.simulated))
            }
        }
    }

    /// Gives a new value, for later runs, to every scalar argument of this name: `"pos"` in all kernels, or
    /// `"append::pos"` in one. The fields and elements of a parameter are named as [`Capture`]'s `Debug` lists them.
    pub fn set<T: Element>(&mut self, name: &str, value: T) -> Result<&mut Self> {
        assign(&mut self.launches, name, value).map(|()| self)
    }

    /// Like [`Capture::set`], in one launch only. They count from 0, and an op may make several.
    pub fn set_in<T: Element>(&mut self, launch: usize, name: &str, value: T) -> Result<&mut Self> {
        let count = self.launches.len();
        require!(launch < count, "Capture::set_in", "there is no launch {launch} among {count}");
        assign(&mut self.launches[launch..=launch], name, value).map(|()| self)
    }
}

/// Sets all the scalars of this name, or on an error none.
fn assign<T: Element>(launches: &mut [Captured], name: &str, value: T) -> Result<()> {
    let (kernel, param) =
        name.rsplit_once("::").map_or((None, name), |(kernel, param)| (Some(kernel), param));
    let find = |own: &Captured| {
        // A named schedule follows the kernel's name, in brackets.
        let is_meant = kernel.is_none_or(|kernel| own.kernel.name.split('[').next() == Some(kernel));
        own.scalar_names().find(|(_, own)| is_meant && *own == param).map(|(position, _)| position)
    };
    let mut is_known = false;
    for (own, position) in launches.iter().filter_map(|own| Some((own, find(own)?))) {
        if let Argument::Scalar(dtype) = own.key.signature.arguments[position] {
            let (kernel, given) = (&own.kernel.name, T::DTYPE);
            require!(
                dtype == given,
                "Capture::set",
                "`{kernel}::{param}` is {dtype}, but {value} is {given}"
            );
        }
        is_known = true;
    }
    if !is_known {
        let names =
            launches.iter().flat_map(|own| own.scalar_names().map(|(_, name)| (&own.kernel.name, name)));
        let names: std::collections::BTreeSet<_> =
            names.map(|(kernel, name)| format!("{kernel}::{name}")).collect();
        return Err(invalid!("Capture::set", "no scalar argument is called {name:?}; there are {names:?}"));
    }
    for own in launches {
        find(own).into_iter().for_each(|position| own.scalars[position] = bits(value));
    }
    Ok(())
}

/// Lists each launch, with the names of its scalar arguments.
impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |own: &Captured| {
            let names: Vec<_> = own.scalar_names().map(|(_, name)| name).collect();
            format!("{}({})", own.kernel.name, names.join(", "))
        };
        f.debug_tuple("Capture").field(&self.launches.iter().map(describe).collect::<Vec<_>>()).finish()
    }
}
