//! Checking and timing one case.

use anyhow::Result;
use cosize::Gpu;
use serde::Serialize;

use crate::Arguments;
use crate::case::{Case, Task};
use crate::check::Checker;
use crate::pools::Pools;
use crate::programs::Program;
use crate::stage::{Launch, Stage};
use crate::work::Work;
use crate::{launch, probe, reference, timing};

#[derive(Debug, Serialize)]
pub struct Measurement {
    /// For one launch, in the median batch.
    pub ms: f64,
    /// Generation and driver compile of all the case's kernels, with cosize's caches empty. A program has none.
    pub first_launch_ms: Option<f64>,
    pub generation_ms: Option<f64>,
    /// Whether it uses cooperative matrices, which take longer to compile.
    pub on_matrices: bool,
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

impl Trial<'_> {
    pub fn measure(&self, pools: &Pools) -> Result<Measurement> {
        let Self { gpu, case, checker, arguments } = *self;
        if let Task::Program(program) = &case.task {
            return self.measure_program(program);
        }
        let mut stage = Stage::new(gpu, Some(pools));
        let launch = &mut launch::set_up(&mut stage, case)?;
        gpu.wait()?;
        let (first_launch, generation) = probe::first_launch(|| gpu.prepare(&mut *launch))?;
        let account = gpu.explain(&mut *launch)?;
        if arguments.explain {
            eprintln!("\n{}:\n{account}", case.name);
        }
        let on_matrices = account.contains("steps on cooperative matrices");
        let scratch_bytes = probe::allocated(gpu, || launch(gpu))?;
        (1..reference::LAUNCHES).try_for_each(|_| launch(gpu))?;
        stage.check(checker)?;
        let fixed_launches = case.op().and_then(Work::fixed_launches);
        let head_start = fixed_launches.is_none();
        let time =
            timing::median(fixed_launches, arguments.quick, |count| self.batch(launch, count, head_start))?;
        let steady_bytes = probe::allocated(gpu, || launch(gpu).and_then(|()| launch(gpu)))?;
        if arguments.dispatches {
            eprintln!("\n{}:\n{}", case.name, gpu.time(&mut *launch)?);
        }
        gpu.wait()?;
        let [ms, first_launch_ms, generation_ms] =
            [time, first_launch, generation].map(|time| time.as_secs_f64() * 1e3);
        let (first_launch_ms, generation_ms) = (Some(first_launch_ms), Some(generation_ms));
        Ok(Measurement { ms, first_launch_ms, generation_ms, on_matrices, scratch_bytes, steady_bytes })
    }

    fn measure_program(&self, program: &Program) -> Result<Measurement> {
        let (gpu, mut run) = (self.gpu, (program.set_up)(self.gpu, self.arguments)?);
        let time = timing::median(None, self.arguments.quick, |count| {
            (0..count).try_for_each(|_| run(gpu))?;
            Ok(gpu.wait()?)
        })?;
        let ms = time.as_secs_f64() * 1e3 / f64::from(program.repeats);
        Ok(Measurement {
            ms,
            first_launch_ms: None,
            generation_ms: None,
            on_matrices: false,
            scratch_bytes: None,
            steady_bytes: None,
        })
    }

    /// Runs `launches` in a row. With a `head_start` the first few are submitted early, so that the device runs
    /// while the host queues the rest, as it does under CUDA.
    fn batch(&self, launch: &mut Launch, launches: u32, head_start: bool) -> Result<()> {
        for queued in 1..=launches {
            launch(self.gpu)?;
            if head_start && matches!(queued, 1 | 8) {
                self.gpu.submit()?;
            }
        }
        Ok(self.gpu.wait()?)
    }
}
