//! Checking and timing one case.

use std::time::{Duration, Instant};

use anyhow::Result;
use cosize::{Gpu, Tensor};
use serde::Serialize;

use crate::Arguments;
use crate::case::{Case, Work};
use crate::check::Checker;
use crate::data::Output;
use crate::probe;
use crate::reference::{self, Reference};

/// Long enough that the wait at its end, about 70 µs, is under 0.5% of it. The peers use the same.
const BATCH: Duration = Duration::from_millis(25);
const BATCHES: usize = 7;
/// A launch that takes longer than this is steady enough for fewer batches.
const SLOW_LAUNCH: Duration = Duration::from_millis(100);
const FEWER_BATCHES: usize = 3;

#[derive(Debug, Serialize)]
pub struct Measurement {
    /// For one launch, in the median batch.
    pub ms: f64,
    /// Generation and driver compile of all the case's kernels, with cosize's caches empty.
    pub first_launch_ms: f64,
    pub generation_ms: f64,
    /// What the first launch allocates. None where the backend does not say.
    pub scratch_bytes: Option<u64>,
    /// What launches allocate once the timed ones have run.
    pub steady_bytes: Option<u64>,
}

pub struct Trial<'a> {
    pub gpu: &'a Gpu,
    pub case: &'a Case,
    pub checker: &'a Checker,
    pub arguments: &'a Arguments,
}

type Launch<'a> = &'a mut dyn FnMut(&Gpu) -> cosize::Result<()>;

impl Trial<'_> {
    pub fn measure<O: Output>(
        &self,
        reference: &Reference,
        launch: &dyn Fn(&Gpu, &mut Tensor<O>) -> cosize::Result<()>,
    ) -> Result<Measurement> {
        let out = Tensor::zeros(self.gpu, &self.case.work.output())?;
        let mut target = out.clone();
        self.steps(&mut |gpu| launch(gpu, &mut target), &|| self.checker.check(self.gpu, &out, reference))
    }

    fn steps(&self, launch: Launch, check: &dyn Fn() -> Result<()>) -> Result<Measurement> {
        let Self { gpu, case, arguments, .. } = *self;
        gpu.wait()?;
        let (first_launch, generation) = probe::first_launch(|| gpu.prepare(&mut *launch))?;
        if arguments.explain {
            eprintln!("\n{}:\n{}", case.name, gpu.explain(&mut *launch)?);
        }
        let scratch_bytes = probe::allocated(gpu, || launch(gpu))?;
        (1..reference::LAUNCHES).try_for_each(|_| launch(gpu))?;
        check()?;
        let time = self.time(launch)?;
        let steady_bytes = probe::allocated(gpu, || launch(gpu).and_then(|()| launch(gpu)))?;
        if arguments.dispatches {
            eprintln!("\n{}:\n{}", case.name, gpu.time(&mut *launch)?);
        }
        gpu.wait()?;
        let [ms, first_launch_ms, generation_ms] =
            [time, first_launch, generation].map(|time| time.as_secs_f64() * 1e3);
        Ok(Measurement { ms, first_launch_ms, generation_ms, scratch_bytes, steady_bytes })
    }

    /// The wall-clock time of each of `launches` in a row, until all have run. With a `head_start` the first few are
    /// submitted early, so that the device runs while the host queues the rest, as it does under CUDA.
    fn batch(&self, launch: Launch, launches: u32, head_start: bool) -> Result<Duration> {
        let start = Instant::now();
        for queued in 1..=launches {
            launch(self.gpu)?;
            if head_start && matches!(queued, 1 | 8) {
                self.gpu.submit()?;
            }
        }
        self.gpu.wait()?;
        Ok(start.elapsed() / launches)
    }

    fn time(&self, launch: Launch) -> Result<Duration> {
        let length = if self.arguments.quick { BATCH / 10 } else { BATCH };
        let fixed = match self.case.work {
            Work::Double { launches, .. } => Some(launches as u32),
            _ => None,
        };
        // Finding the length of a batch is also the warm-up.
        let (mut launches, mut each) = (1, Duration::ZERO);
        for _ in 0..3 {
            each = self.batch(launch, launches, fixed.is_none())?;
            launches = fixed.unwrap_or(length.div_duration_f64(each).ceil() as u32);
            if each > SLOW_LAUNCH {
                break;
            }
        }
        let batches = if self.arguments.quick || each > SLOW_LAUNCH { FEWER_BATCHES } else { BATCHES };
        let times = (0..batches).map(|_| self.batch(launch, launches, fixed.is_none()));
        let mut times = times.collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[batches / 2])
    }
}
