//! Checking and timing one case.

use anyhow::Result;
use cosize::{Element, Gpu, Tensor};
use serde::Serialize;

use crate::Arguments;
use crate::case::Case;
use crate::check::Checker;
use crate::data::Output;
use crate::reference::{self, Reference};
use crate::{probe, timing};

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
    pub fn measure<O: Output + Element>(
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
        let head_start = case.work.fixed_launches().is_none();
        let time =
            timing::median(&case.work, arguments.quick, |count| self.batch(launch, count, head_start))?;
        let steady_bytes = probe::allocated(gpu, || launch(gpu).and_then(|()| launch(gpu)))?;
        if arguments.dispatches {
            eprintln!("\n{}:\n{}", case.name, gpu.time(&mut *launch)?);
        }
        gpu.wait()?;
        let [ms, first_launch_ms, generation_ms] =
            [time, first_launch, generation].map(|time| time.as_secs_f64() * 1e3);
        Ok(Measurement { ms, first_launch_ms, generation_ms, scratch_bytes, steady_bytes })
    }

    /// Runs `launches` in a row. With a `head_start` the first few are submitted early, so that the device runs
    /// while the host queues the rest, as it does under CUDA.
    fn batch(&self, launch: Launch, launches: u32, head_start: bool) -> Result<()> {
        for queued in 1..=launches {
            launch(self.gpu)?;
            if head_start && matches!(queued, 1 | 8) {
                self.gpu.submit()?;
            }
        }
        Ok(self.gpu.wait()?)
    }
}
