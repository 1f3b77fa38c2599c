//! Collecting launches for an encoder: the user's, or one that times them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::device::{Drive, Promise, Ticket};
use crate::error::{Error, Result};
use crate::gpu::{Diversion, Fate, Gpu, Launch, Plans, Prepared, Shared};
use crate::storage::Recording;

struct Collecting {
    plans: Arc<Plans>,
    recording: Recording,
}

impl Diversion for Collecting {
    fn take(&self, gpu: &Gpu, mut launch: Launch) -> Result<()> {
        let Prepared { program, flow } = self.plans.prepare(&gpu.shared, &launch)?;
        let storages = launch.storages.clone();
        let pooled = storages.iter().filter_map(|storage| storage.lease());
        self.recording.push(gpu.adapter("record")?, launch.job(&program, flow)?, pooled)
    }

    fn plans(&self) -> &Plans {
        &self.plans
    }

    fn fate(&self) -> Fate {
        Fate::Recorded
    }

    fn promise(&self, gpu: &Gpu) -> Result<Arc<Promise>> {
        self.recording.promise(gpu.adapter("record")?)
    }
}

impl Gpu {
    fn collect<T>(
        &self,
        plans: &Arc<Plans>,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Arc<Collecting>> {
        self.divert(Collecting { plans: plans.clone(), recording: Recording::new() }, launches)
    }

    /// Records the closure's launches into `encoder`. They run when you submit it, and never before.
    ///
    /// This waits only if memory runs out, and never submits what it records. Earlier launches that are still
    /// in their batch are submitted, as by [`Gpu::submit`]: they come first, and run even if you drop the encoder.
    /// Without any, nothing is submitted. If the closure fails, nothing is recorded.
    pub fn record<T>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Recorded> {
        let queue = self.adapter("record")?;
        let ticket = queue.record(&self.collect(&self.shared.plans, launches)?.recording, encoder)?;
        Ok(Recorded { ticket, owner: self.shared.clone() })
    }

    /// Runs the closure's launches once it has returned, waits for them, and gives the device's time for each
    /// dispatch. The device needs the feature `TIMESTAMP_QUERY`.
    pub fn time<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<Timing> {
        self.shared.may_block("time", "time_async")?;
        self.time_with(&self.shared.plans, launches)
    }

    /// [`Gpu::time`] without blocking, under any executor.
    pub async fn time_async<T>(&self, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<Timing> {
        self.measure(&self.shared.plans, launches, Drive::Background).await
    }

    pub(super) fn time_with<T>(
        &self,
        plans: &Arc<Plans>,
        launches: impl FnOnce(&Gpu) -> Result<T>,
    ) -> Result<Timing> {
        pollster::block_on(self.measure(plans, launches, Drive::Blocking))
    }

    async fn measure<T>(
        &self,
        plans: &Arc<Plans>,
        launches: impl FnOnce(&Gpu) -> Result<T>,
        drive: Drive,
    ) -> Result<Timing> {
        let queue = self.adapter("time")?;
        if !queue.device.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::MissingFeature { feature: "TIMESTAMP_QUERY" });
        }
        let stamps = queue.time(&self.collect(plans, launches)?.recording, drive).await?;
        let period = f64::from(queue.device.queue.get_timestamp_period());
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
    ticket: Ticket,
    owner: Arc<Shared>,
}

impl Recorded {
    /// Blocks until the launches have run, and gives the first index error among them.
    /// Before the encoder is submitted it gives [`Error::NotSubmitted`], and if the queue refused it, [`Error::Wgpu`].
    pub fn wait(&self) -> Result<()> {
        self.owner.may_block("wait", "wait_async")?;
        pollster::block_on(self.settle(Drive::Blocking))
    }

    /// [`Recorded::wait`] without blocking, under any executor.
    pub async fn wait_async(&self) -> Result<()> {
        self.settle(Drive::Background).await
    }

    async fn settle(&self, drive: Drive) -> Result<()> {
        self.owner.queue.as_ref().expect("only a device records").finish(&self.ticket, drive).await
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
