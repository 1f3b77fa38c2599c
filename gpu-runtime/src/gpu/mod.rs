//! The handle that everything runs through.

mod diversion;
mod options;
mod plans;

use std::fmt;
use std::sync::Arc;

use cosize_codegen::plan::Planner;
use cosize_codegen::target::Target;

pub(crate) use self::diversion::{Diversion, Fate};
pub use self::options::Options;
use self::options::{HOW_TO_GET_A_DRIVER, HOW_TO_GET_WEBGPU};
pub(crate) use self::plans::{Key, Launch, Plans, Prepared};
use crate::device::{Device, IN_BROWSER};
use crate::error::{Error, Result, require};
use crate::faults::SharedBuffers;
use crate::storage::Queue;

/// A device that runs kernels: a wgpu adapter, or the CPU executor. Clones share it, across threads too.
///
/// Launches run in order, and wait only when they are far ahead of the device. They are submitted in batches: when
/// a batch is full, when tensors that were dropped add up, when a tensor is read back, and on [`Gpu::submit`].
#[derive(Clone)]
pub struct Gpu {
    pub(crate) shared: Arc<Shared>,
    /// What becomes of launches instead, for as long as the closure that was given this handle runs.
    slot: Option<Arc<diversion::Slot>>,
}

pub(crate) struct Shared {
    pub plans: Arc<Plans>,
    pub buffers: Arc<SharedBuffers>,
    /// None for the CPU executor.
    pub queue: Option<Queue>,
    /// The subgroup size, if the CPU runs the generated code and not the body.
    pub simulated: Option<u32>,
}

impl Shared {
    /// Refuses `call` where it would wait for a browser's device.
    pub fn may_block(&self, call: &'static str, instead: &'static str) -> Result<()> {
        if self.queue.is_some() { may_block(call, instead) } else { Ok(()) }
    }
}

fn may_block(call: &'static str, instead: &'static str) -> Result<()> {
    if IN_BROWSER { Err(Error::WouldBlock { call, instead }) } else { Ok(()) }
}

impl Gpu {
    /// Opens the best adapter, or the one that `WGPU_ADAPTER_NAME`, `WGPU_BACKEND` and `WGPU_POWER_PREF` choose.
    ///
    /// Where there is none it gives the CPU executor, and says so on standard error.
    ///
    /// When the last clone and tensor are dropped, the buffers are freed, and the wgpu device stays open for the next
    /// `Gpu` with the same options.
    pub fn new() -> Result<Self> {
        may_block("Gpu::new", "Gpu::new_async")?;
        Self::with_options(Options::default())
    }

    /// [`Gpu::new`] without blocking. In a browser, which shows no standard error, having no adapter is an error.
    pub async fn new_async() -> Result<Self> {
        Self::with_options_async(Options::default()).await
    }

    /// Like [`Gpu::new`], with options.
    pub fn with_options(options: Options) -> Result<Self> {
        may_block("Gpu::with_options", "Gpu::with_options_async")?;
        pollster::block_on(Self::with_options_async(options))
    }

    /// Like [`Gpu::new_async`], with options.
    pub async fn with_options_async(options: Options) -> Result<Self> {
        match options.open().await? {
            Some(loan) => {
                let (device, queue) = loan.handles();
                let target = options.lower(options::target(&device));
                let mut device = Device::new(device, queue, &target, options.injected_checks);
                device.claim(loan);
                let planner =
                    if options.exact_plans { Planner::new(target) } else { Planner::by_class(target) };
                Ok(Self::with_planner(planner, Some(device), None))
            }
            None if IN_BROWSER => Err(Error::NoAdapter { reason: HOW_TO_GET_WEBGPU.into() }),
            None if options.require_adapter => Err(Error::NoAdapter { reason: HOW_TO_GET_A_DRIVER.into() }),
            None => {
                eprintln!(
                    "cosize: no GPU adapter, so kernels run on the slow CPU executor; {HOW_TO_GET_A_DRIVER}"
                );
                Ok(Self::cpu())
            }
        }
    }

    /// The CPU executor. It gives every kernel its meaning, on one thread, and is not meant to be fast.
    pub fn cpu() -> Self {
        Self::with_planner(Planner::new(Target { f64: true, ..Target::PORTABLE }), None, None)
    }

    /// A CPU executor that runs the generated code, every thread of it, as a device with subgroups of this size would.
    ///
    /// A launch on it fails with [`Error::Hazard`] at a race, an address out of range, a use of unwritten memory or a
    /// divergent barrier. The size is a power of two up to 128; 1 stands for the portable profile.
    pub fn simulate(subgroup_size: u32) -> Result<Self> {
        let is_valid = subgroup_size.is_power_of_two() && subgroup_size <= 128;
        require!(is_valid, "simulate", "the subgroup size {subgroup_size} is not a power of two up to 128");
        let target = if subgroup_size == 1 { Target::PORTABLE } else { Target::discrete(subgroup_size) };
        Ok(Self::with_planner(Planner::new(Target { f64: true, ..target }), None, Some(subgroup_size)))
    }

    /// Runs on a device that you opened, with only the features and limits that you gave it.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let target = options::target(&device);
        let device = Device::new(device, queue, &target, false);
        Self::with_planner(Planner::by_class(target), Some(device), None)
    }

    pub(crate) fn with_planner(planner: Planner, device: Option<Device>, simulated: Option<u32>) -> Self {
        let (plans, queue) = (Plans::new(planner), device.map(Queue::new));
        Self::of(Arc::new(Shared { plans, buffers: Arc::default(), queue, simulated }))
    }

    /// A handle whose launches simply run.
    pub(crate) fn of(shared: Arc<Shared>) -> Self {
        Self { shared, slot: None }
    }

    /// The wgpu device, unless this is the CPU executor.
    pub fn device(&self) -> Option<&wgpu::Device> {
        self.shared.queue.as_ref().map(|queue| &queue.device.raw)
    }

    /// The wgpu queue, unless this is the CPU executor.
    pub fn queue(&self) -> Option<&wgpu::Queue> {
        self.shared.queue.as_ref().map(|queue| &queue.device.queue)
    }

    /// Submits the launches so far. Call it before you give the queue work of your own on the same buffers.
    ///
    /// It fails if the queue has refused launches, and no call has said so yet.
    pub fn submit(&self) -> Result<()> {
        self.shared.queue.as_ref().map_or(Ok(()), Queue::submit)
    }

    /// Like [`Gpu::submit`], and blocks until the launches have run. Index errors come from reading tensors back,
    /// and from [`Tensor::check`](crate::Tensor::check).
    pub fn wait(&self) -> Result<()> {
        self.shared.may_block("wait", "wait_async")?;
        self.shared.queue.as_ref().map_or(Ok(()), Queue::drain)
    }

    /// [`Gpu::wait`] without blocking, under any executor.
    pub async fn wait_async(&self) -> Result<()> {
        match &self.shared.queue {
            Some(queue) => queue.drain_async().await,
            None => Ok(()),
        }
    }

    /// The device, for something that the CPU executor cannot do.
    pub(crate) fn adapter(&self, operation: &str) -> Result<&Queue> {
        let reason = || format!("`{operation}` needs one, but this is the CPU executor");
        self.shared.queue.as_ref().ok_or_else(|| Error::NoAdapter { reason: reason() })
    }
}

/// Names the adapter and its backend.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device().map(wgpu::Device::adapter_info) {
            Some(info) if info.name.is_empty() => write!(f, "unnamed adapter ({:?})", info.backend),
            Some(info) => write!(f, "{} ({:?})", info.name, info.backend),
            None => match self.shared.simulated {
                Some(size) => write!(f, "simulator (subgroup size {size})"),
                None => f.write_str("CPU executor"),
            },
        }
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({self})")
    }
}
