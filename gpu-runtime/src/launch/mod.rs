//! From a kernel and its arguments to work on a device.

mod arguments;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use cosize_codegen::dtype::Dtype;
use cosize_codegen::execute::{reference, simulate};
use cosize_codegen::tile::{Kernel, Sort};

pub use self::arguments::Arg;
pub(crate) use self::arguments::bits;
use crate::device::Verdict;
use crate::element::{Element, Item};
use crate::error::{Error, Result, invalid};
use crate::gpu::{Gpu, Launch, Prepared};
use crate::lock;
use crate::storage::Memory;
use crate::tensor::Tensor;

/// A kernel, as `#[kernel]` hands it over.
pub struct Definition {
    source: Source,
    decoded: OnceLock<Result<(u64, Arc<Kernel>)>>,
}

/// Names the struct of a kernel's parameter, for its launcher.
pub trait Parameter<const POSITION: usize> {
    /// The struct.
    type Struct;
}

/// [`Tensor::scalars`], as a function: rustc then says why `T` is no [`Item`].
pub fn scalars<T: Item, U: Element>(tensor: &Tensor<T>) -> Result<Tensor<U>> {
    tensor.scalars()
}

/// Grouping and sorting are built in, and not written in the language.
#[derive(Clone, Copy)]
enum Source {
    Bytes(&'static [u8]),
    Group,
    Sort(Sort),
}

pub(crate) static GROUP_BY: Definition = Definition { source: Source::Group, decoded: OnceLock::new() };

impl Definition {
    /// The kernel with this serialised form. It is decoded and checked at its first launch.
    pub const fn new(bytes: &'static [u8]) -> Self {
        Self { source: Source::Bytes(bytes), decoded: OnceLock::new() }
    }

    pub(crate) const fn sort(sort: Sort) -> Self {
        Self { source: Source::Sort(sort), decoded: OnceLock::new() }
    }

    fn decoded(&self) -> Result<&(u64, Arc<Kernel>)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let decoded = self.decoded.get_or_init(|| {
            let kernel = match self.source {
                Source::Bytes(bytes) => decode(bytes)?,
                Source::Group => Kernel::group_by(),
                Source::Sort(sort) => sort.kernel(),
            };
            Ok((COUNT.fetch_add(1, Ordering::Relaxed), Arc::new(kernel)))
        });
        decoded.as_ref().map_err(Clone::clone)
    }

    /// Runs the kernel with these type arguments, and one argument for each parameter.
    pub fn launch(&self, gpu: &Gpu, types: &[Dtype], args: &[Arg<'_>]) -> Result<()> {
        let decoded = self.decoded()?;
        let _span = tracing::trace_span!("launch", kernel = decoded.1.name).entered();
        let mut launch = arguments::launch(gpu, decoded, types, args)?;
        if let Some(diversion) = gpu.diversion() {
            return diversion.take(gpu, launch);
        }
        let prepared = gpu.shared.plans.prepare(&gpu.shared, &launch)?;
        match &gpu.shared.queue {
            Some(queue) => queue.launch(launch.job(&prepared.program, prepared.flow)?),
            None => run_on_host(&prepared, &launch, gpu.shared.simulated),
        }
    }
}

fn decode(bytes: &[u8]) -> Result<Kernel> {
    let kernel =
        Kernel::from_bytes(bytes).ok_or_else(|| invalid!("launch", "the kernel's definition is damaged"))?;
    cosize_codegen::check::check(&kernel)
        .map_err(|errors| invalid!("launch", "the kernel `{}` is invalid: {}", kernel.name, errors[0]))?;
    Ok(kernel)
}

pub(crate) fn run_on_host(
    Prepared { program, flow }: &Prepared,
    launch: &Launch,
    simulated: Option<u32>,
) -> Result<()> {
    // Every thread takes the locks in the same order.
    let mut storages: Vec<_> = launch.storages.iter().enumerate().collect();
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
            simulate::run(&program.plan, &launch.scalars, &mut buffers, size).map_err(Error::Hazard)?
        }
        None => reference::run(&flow.call, &launch.scalars, &mut buffers)
            .map_err(|reason| launch.plan_error(reason))?,
    };
    // An index error comes from reading a result, as on a device.
    let _ = flow.apply(&launch.trackers(), Verdict::Ran(bad_index));
    Ok(())
}
