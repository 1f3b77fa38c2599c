//! From a kernel and its arguments to work on a device.

mod arguments;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use cosize_codegen::call::{BadIndex, Call, Signature};
use cosize_codegen::dtype::Dtype;
use cosize_codegen::ir::Kernel;
use cosize_codegen::plan::{Plan, PlanError};
use cosize_codegen::{reference, simulate};

pub use self::arguments::Arg;
pub(crate) use self::arguments::Arguments;
use crate::capture::{Capture, Diversion};
use crate::device::Pipeline;
use crate::error::invalid;
use crate::faults::Source;
use crate::gpu::Plans;
use crate::storage::Memory;
use crate::{Error, Gpu, Result, lock};

/// A definition's number, and the arguments.
pub(crate) type Key = (u64, Signature);

/// A kernel, as `#[kernel]` hands it over.
pub struct Definition {
    /// None for the grouping kernel, which is not written in the language.
    bytes: Option<&'static [u8]>,
    decoded: OnceLock<Result<(u64, Kernel)>>,
}

/// All that is kept of a launch, so that the next one like it only has to be enqueued.
pub(crate) struct Prepared {
    pub call: Call,
    /// By parameter: whether what it held before makes no difference.
    pub overwritten: Vec<bool>,
    /// Empty on the CPU executor.
    pub plan: Plan,
    /// By dispatch.
    pub pipelines: Vec<Pipeline>,
}

impl Prepared {
    /// The error for an index that this launch reported.
    pub fn index_error(&self, bad: BadIndex) -> Error {
        let (kernel, (argument, extent)) = (self.call.kernel().name.clone(), bad.of.describe(&self.call));
        Error::IndexOutOfRange { kernel, argument: argument.into(), index: bad.index, extent }
    }
}

pub(crate) static GROUP_BY: Definition = Definition { bytes: None, decoded: OnceLock::new() };

impl Definition {
    /// The kernel with this serialised form. It is decoded and checked at its first launch.
    pub const fn new(bytes: &'static [u8]) -> Self {
        Self { bytes: Some(bytes), decoded: OnceLock::new() }
    }

    fn decoded(&self) -> Result<&(u64, Kernel)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let decoded = self.decoded.get_or_init(|| {
            let kernel = self.bytes.map_or_else(|| Ok(Kernel::group_by()), decode)?;
            Ok((COUNT.fetch_add(1, Ordering::Relaxed), kernel))
        });
        decoded.as_ref().map_err(Clone::clone)
    }

    /// Runs the kernel with these type arguments, and one argument for each parameter.
    pub fn launch(&self, gpu: &Gpu, types: &[Dtype], args: &[Arg<'_>]) -> Result<()> {
        let (id, kernel) = self.decoded()?;
        let _span = tracing::trace_span!("launch", kernel = kernel.name).entered();
        let (signature, arguments) = Arguments::new(gpu, kernel, types, args)?;
        let key = (*id, signature);
        let mut diversion = gpu.diversion.as_deref().map(lock);
        let (capture, plans) = match diversion.as_deref_mut() {
            Some(Some(Diversion { capture, plans })) => (Some(capture), &**plans),
            _ => (None, &*gpu.shared.plans),
        };
        match (capture, &gpu.shared.device) {
            (Some(Capture::Explain(text)), _) => {
                let account = plans.planner.explain(&bind(kernel, &key.1)?);
                text.push(account.map_err(|reason| plan_error(kernel, reason))?);
                Ok(())
            }
            (Some(Capture::Export(export)), _) => {
                let plan = plans.planner.plan(&bind(kernel, &key.1)?);
                export.push(kernel, &plan.map_err(|reason| plan_error(kernel, reason))?, &arguments)
            }
            (Some(Capture::Prepare), _) => prepare(gpu, plans, kernel, key).map(drop),
            (Some(Capture::Collect(_, batches)), Some(device)) => {
                batches.push(device, &prepare(gpu, plans, kernel, key)?, &arguments)
            }
            (_, Some(device)) => device.launch(&prepare(gpu, plans, kernel, key)?, &arguments),
            (_, None) => run_on_host(&*prepare(gpu, plans, kernel, key)?, &arguments, gpu.shared.simulated),
        }
    }

    /// An account of how the launch would run.
    pub fn explain(&self, gpu: &Gpu, types: &[Dtype], args: &[Arg<'_>]) -> Result<String> {
        gpu.explain(|gpu| self.launch(gpu, types, args))
    }
}

fn decode(bytes: &[u8]) -> Result<Kernel> {
    let kernel =
        Kernel::from_bytes(bytes).ok_or_else(|| invalid!("launch", "the kernel's definition is damaged"))?;
    cosize_codegen::check::check(&kernel)
        .map_err(|errors| invalid!("launch", "the kernel `{}` is invalid: {}", kernel.name, errors[0]))?;
    Ok(kernel)
}

fn bind(kernel: &Kernel, signature: &Signature) -> Result<Call> {
    Call::new(kernel, signature)
        .map_err(|reason| Error::Call { kernel: kernel.name.clone(), reason: reason.into() })
}

fn plan_error(kernel: &Kernel, reason: PlanError) -> Error {
    Error::Plan { kernel: kernel.name.clone(), reason }
}

fn prepare(gpu: &Gpu, plans: &Plans, kernel: &Kernel, key: Key) -> Result<Arc<Prepared>> {
    if let Some(prepared) = lock(&plans.launches).get(&key) {
        return Ok(prepared.clone());
    }
    let _span = tracing::debug_span!("plan", kernel = kernel.name).entered();
    let call = bind(kernel, &key.1)?;
    let overwritten = kernel.params.ids().map(|param| call.overwrites(param)).collect();
    let mut prepared = Prepared { call, overwritten, plan: Plan::default(), pipelines: Vec::new() };
    if gpu.shared.device.is_some() || gpu.shared.simulated.is_some() {
        prepared.plan = plans.planner.plan(&prepared.call).map_err(|reason| plan_error(kernel, reason))?;
    }
    if let Some(device) = &gpu.shared.device {
        prepared.pipelines = device.pipelines(&prepared.plan)?;
    }
    let prepared = Arc::new(prepared);
    lock(&plans.launches).put(key, prepared.clone());
    Ok(prepared)
}

fn run_on_host(prepared: &Prepared, arguments: &Arguments, simulated: Option<u32>) -> Result<()> {
    // Every thread takes the locks in the same order.
    let mut storages: Vec<_> = arguments.storages.iter().enumerate().collect();
    storages.sort_by_key(|(_, storage)| Arc::as_ptr(storage));
    let mut guards = Vec::new();
    for (position, storage) in storages {
        let Memory::Host(bytes) = &storage.memory else { return Err(Error::NotComputed) };
        guards.push((position, lock(bytes)));
    }
    guards.sort_by_key(|(position, _)| *position);
    let mut buffers: Vec<&mut [u8]> = guards.iter_mut().map(|(_, bytes)| &mut bytes[..]).collect();
    let bad_index = match simulated {
        Some(size) => {
            simulate::run(&prepared.plan, &arguments.scalars, &mut buffers, size).map_err(Error::Hazard)?
        }
        None => reference::run(&prepared.call, &arguments.scalars, &mut buffers)
            .map_err(|reason| plan_error(prepared.call.kernel(), reason))?,
    };
    arguments
        .pass_faults(prepared, bad_index.map(|bad| Source::failed(prepared.index_error(bad))).as_slice());
    Ok(())
}
