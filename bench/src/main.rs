//! Checks and times cosize's kernels. `bench/peers/compare.py` sets the results beside other libraries'.

mod authored;
mod case;
mod catalog;
mod check;
mod data;
mod launch;
mod measure;
mod order;
mod output;
#[cfg(test)]
mod pins;
mod pools;
mod probe;
mod programs;
mod random;
mod reference;
mod reuse;
mod scans;
mod stage;
mod timing;
mod work;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use cosize::{Gpu, Options};

use crate::case::Case;
use crate::check::Checker;
use crate::measure::{Measurement, Trial};
use crate::output::Printer;
use crate::pools::Pools;

/// What `--quick` divides sizes by.
const QUICK_DIVISOR: usize = 1024;

/// Checks every element of each case's result against an f64 reference, and then times it.
///
/// A time is the wall clock for one launch, in the median of seven batches of about 25 ms. `first ms` is generation
/// and driver compile with cosize's caches empty, and `gen ms` is generation alone. `scratch MB` is what the first
/// launch allocates on the device, and `steady B` what later ones do. Full sizes need about 16 GiB on the device.
#[derive(Parser)]
struct Arguments {
    /// Names (13, 8-odd), groups (rows, authored, order, products, layouts, batches, shapes, programs, cliffs, huge,
    /// growth, sparse, random, narrow, skew) or patterns (13-*, *-f16), with commas. The cases that these are held
    /// against run too.
    #[arg(long, value_delimiter = ',')]
    filter: Vec<String>,
    /// Leaves out cases, in the terms of --filter.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
    /// Draws the twenty random shapes.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Small sizes, for any adapter.
    #[arg(long)]
    quick: bool,
    /// Prints one JSON object on a line for each case.
    #[arg(long)]
    json: bool,
    /// Describes the cases, and runs none.
    #[arg(long)]
    list: bool,
    /// Prints the device's own time for each dispatch, on standard error.
    #[arg(long)]
    dispatches: bool,
    /// Prints each launch's layouts and WGSL, on standard error.
    #[arg(long)]
    explain: bool,
}

/// An open adapter, with the inputs on it.
struct Bench {
    gpu: Gpu,
    pools: Pools,
    checker: Checker,
}

impl Bench {
    fn open(cases: &[Case]) -> Result<Self> {
        let gpu = Gpu::with_options(Options::default().require_adapter(true))?;
        let pools = Pools::upload(&gpu, cases).context("uploading the inputs (--quick makes them small)")?;
        let (device, queue) = gpu.device().zip(gpu.queue()).context("the adapter has no device")?;
        Ok(Self { checker: Checker::new(device, queue), gpu, pools })
    }

    fn run(&self, case: &Case, arguments: &Arguments) -> Result<Measurement> {
        let (device, queue) = self.gpu.device().zip(self.gpu.queue()).context("the adapter has no device")?;
        // A handle of its own has no shaders and no scratch from earlier cases.
        let gpu = Gpu::from_wgpu(device.clone(), queue.clone());
        let trial = Trial { gpu: &gpu, case, checker: &self.checker, arguments };
        catch_unwind(AssertUnwindSafe(|| trial.measure(&self.pools))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            Err(anyhow!("panicked: {}", message.or(panic.downcast_ref().copied()).unwrap_or_default()))
        })
    }
}

fn main() -> ExitCode {
    let result = run(&Arguments::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(arguments: &Arguments) -> Result<()> {
    let all = catalog::all(if arguments.quick { QUICK_DIVISOR } else { 1 }, arguments.seed);
    let cases = catalog::select(&all, &arguments.filter, &arguments.skip)?;
    if arguments.list {
        return output::list(&cases, arguments.json);
    }
    let mut bench = Bench::open(&cases)?;
    let mut printer = Printer::new(arguments.json, bench.gpu.to_string())?;
    let mut failed = Vec::new();
    for (position, case) in cases.iter().enumerate() {
        printer.progress(case, position + 1, cases.len());
        let result = bench.run(case, arguments);
        printer.result(case, &result)?;
        if result.is_err() {
            failed.push(case.name.as_str());
            if bench.gpu.wait().is_err() {
                drop(bench);
                bench = Bench::open(&cases[position + 1..])?;
            }
        }
    }
    ensure!(failed.is_empty(), "{} of {} cases failed: {}", failed.len(), cases.len(), failed.join(", "));
    Ok(())
}
