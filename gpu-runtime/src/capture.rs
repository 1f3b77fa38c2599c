//! Doing something else with the launches of a closure than running them.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cosize_codegen::target::Target;

use crate::device::{Batches, Drive};
use crate::faults::Source;
use crate::gpu::{Plans, Shared};
use crate::{Error, Export, Gpu, Result, lock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Explain,
    Export,
    Prepare,
    Record,
    Time,
}

/// What has come of a closure's launches so far.
pub(crate) enum Capture {
    Explain(Vec<String>),
    Export(Export),
    Prepare,
    Collect(Purpose, Batches),
}

/// Where a closure's launches go, and what plans them.
pub(crate) struct Diversion {
    pub capture: Capture,
    pub plans: Arc<Plans>,
}

impl Gpu {
    fn diverted<T>(&self, ask: impl FnOnce(&Diversion) -> T) -> Option<T> {
        lock(self.diversion.as_ref()?).as_ref().map(ask)
    }

    /// What the launches of this handle are for, unless they simply run.
    pub(crate) fn purpose(&self) -> Option<Purpose> {
        self.diverted(|diversion| match diversion.capture {
            Capture::Explain(_) => Purpose::Explain,
            Capture::Export(_) => Purpose::Export,
            Capture::Prepare => Purpose::Prepare,
            Capture::Collect(purpose, _) => purpose,
        })
    }

    /// What the launches of this handle are planned for.
    pub(crate) fn target(&self) -> Target {
        let target = |plans: &Plans| plans.planner.target().clone();
        self.diverted(|diversion| target(&diversion.plans)).unwrap_or_else(|| target(&self.shared.plans))
    }

    pub(crate) fn captured<T>(
        &self,
        capture: Capture,
        plans: &Arc<Plans>,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Capture> {
        let slot = Arc::new(Mutex::new(Some(Diversion { capture, plans: plans.clone() })));
        let result = launches(&Gpu { shared: self.shared.clone(), diversion: Some(slot.clone()) });
        // A clone of the handle that outlives the closure launches like any other.
        let diversion = lock(&slot).take().expect("only this function empties the slot");
        result.map(|_| diversion.capture)
    }

    fn collected<T>(
        &self,
        purpose: Purpose,
        plans: &Arc<Plans>,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Batches> {
        match self.captured(Capture::Collect(purpose, Batches::captured()), plans, launches)? {
            Capture::Collect(_, batches) => Ok(batches),
            _ => unreachable!("a capture keeps its kind"),
        }
    }

    /// Explains each launch that the closure makes through the handle it is given, and runs none: the layouts,
    /// addresses, vector widths, bank conflicts, checks and WGSL. The CPU executor explains the portable profile.
    pub fn explain<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<String> {
        match self.captured(Capture::Explain(Vec::new()), &self.shared.plans, launches)? {
            Capture::Explain(accounts) => Ok(accounts.join("\n")),
            _ => unreachable!("a capture keeps its kind"),
        }
    }

    /// Compiles the shaders of each launch that the closure makes, and runs none.
    pub fn prepare<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<()> {
        self.captured(Capture::Prepare, &self.shared.plans, launches).map(drop)
    }

    /// Records the closure's launches into `encoder`. They run when you submit it, and never before.
    ///
    /// This never waits, and never submits what it records. Earlier launches that are still in their batch are
    /// submitted, as by [`Gpu::submit`]: they come first, and run even if you drop the encoder. Without any, nothing
    /// is submitted. If the closure fails, nothing is recorded.
    pub fn record<T>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Recorded> {
        let device = self.adapter("record")?;
        let sources =
            device.record(self.collected(Purpose::Record, &self.shared.plans, launches)?, encoder)?;
        Ok(Recorded { owner: self.shared.clone(), sources })
    }

    /// Runs the closure's launches once it has returned, waits for them, and gives the device's time for each
    /// dispatch. The device needs the feature `TIMESTAMP_QUERY`.
    pub fn time<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<Timing> {
        self.time_with(&self.shared.plans, launches)
    }

    pub(crate) fn time_with<T>(
        &self,
        plans: &Arc<Plans>,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Timing> {
        let device = self.adapter("time")?;
        if !device.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::MissingFeature { feature: "TIMESTAMP_QUERY" });
        }
        let stamps = pollster::block_on(device.time(self.collected(Purpose::Time, plans, launches)?))?;
        let period = f64::from(device.queue.get_timestamp_period());
        let between =
            |start: u64, end: u64| Duration::from_secs_f64(end.saturating_sub(start) as f64 * period / 1e9);
        let ends = stamps.first().zip(stamps.last());
        Ok(Timing {
            total: ends.map_or(Duration::ZERO, |((_, [start, _]), (_, [_, end]))| between(*start, *end)),
            dispatches: stamps
                .into_iter()
                .map(|(label, [start, end])| (label, between(start, end)))
                .collect(),
        })
    }
}

/// Launches that were recorded into an encoder. It can be dropped at any time.
pub struct Recorded {
    owner: Arc<Shared>,
    sources: Vec<Source>,
}

impl Recorded {
    /// Blocks until the launches have run, and gives the first index error among them.
    /// Before the encoder is submitted it gives [`Error::NotSubmitted`].
    pub fn wait(&self) -> Result<()> {
        pollster::block_on(self.settle(Drive::Blocking))
    }

    /// [`Recorded::wait`] without blocking, under any executor.
    pub async fn wait_async(&self) -> Result<()> {
        self.settle(Drive::Background).await
    }

    async fn settle(&self, drive: Drive) -> Result<()> {
        let device = self.owner.device.as_ref().expect("only a device records");
        match device.settle(&self.sources, drive).await? {
            true => Ok(()),
            false => Err(Error::NotSubmitted),
        }
    }
}

impl fmt::Debug for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorded").finish_non_exhaustive()
    }
}

/// How long launches took, by the device's own clock.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The label and the time of each dispatch, in order.
    pub dispatches: Vec<(String, Duration)>,
    /// From the start of the first dispatch to the end of the last.
    pub total: Duration,
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dispatches.iter().try_for_each(|(label, time)| writeln!(f, "{time:>12.3?}  {label}"))?;
        write!(f, "{:>12.3?}  in all", self.total)
    }
}
