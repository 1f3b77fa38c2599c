//! Timing other schedules than the one a launch would get.

use std::time::Duration;

use cosize_codegen::plan::{Planner, Tuning};

use super::explain::Preparing;
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Plans};
use crate::lock;

/// How often each candidate is timed. The best time counts.
const TIMINGS: usize = 5;

impl Gpu {
    /// Times the closure's launches as they are, and under a range of other schedules. The report begins with the
    /// fastest, as attributes to paste on the kernels. Each was timed as if it were written there. A launch under a
    /// named schedule gets a `#[schedule]` attribute of that name.
    ///
    /// The closure runs many times, so give it tensors that can take that. The device needs `TIMESTAMP_QUERY`.
    pub fn tune<T>(&self, mut launches: impl FnMut(&Gpu) -> Result<T>) -> Result<String> {
        self.shared.may_block("tune", "time_async")?;
        let target = self.shared.plans.planner.target();
        let trials = Tuning::candidates().map(|tuning| Planner::trying(target.clone(), tuning));
        let mut results: Vec<(Duration, String)> = Vec::new();
        for planner in [self.shared.plans.planner.like()].into_iter().chain(trials) {
            let trial = Plans::new(planner);
            match self.divert(Preparing(trial.clone()), &mut launches).map(drop) {
                Err(Error::Plan { .. }) if !results.is_empty() => continue,
                prepared => prepared?,
            }
            let schedules = trial.schedules();
            if results.iter().all(|(_, known)| *known != schedules) {
                let times = (0..TIMINGS).map(|_| Ok(self.time_with(&trial, &mut launches)?.total));
                results.push((
                    times.collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or_default(),
                    schedules,
                ));
            }
        }
        let present = results[0].1.clone();
        results.sort();
        let entries = results.iter().map(|(time, schedules)| {
            format!("{time:.3?}{}\n{schedules}", if *schedules == present { ", as it is now" } else { "" })
        });
        Ok(entries.collect::<Vec<_>>().join("\n"))
    }
}

impl Plans {
    /// The attribute of each kernel that has been planned, oldest launch first.
    fn schedules(&self) -> String {
        let launches = lock(&self.launches);
        let calls = launches.iter().rev().map(|(_, prepared)| &prepared.flow.call);
        calls.map(|call| format!("    {}\n", as_written(self.planner.attribute(call)))).collect()
    }
}

/// Turns `#[kernel(OPTIONS)] // f[Name]` into `#[schedule(Name, OPTIONS)] // f`. The planner knows of one schedule
/// for a kernel, and `#[kernel]` labels the others so.
fn as_written(attribute: String) -> String {
    let named = || {
        let (options, label) = attribute.strip_prefix("#[kernel")?.rsplit_once("] // ")?;
        let (kernel, name) = label.strip_suffix(']')?.split_once('[')?;
        let rest = options.strip_prefix('(').map_or(")".into(), |options| format!(", {options}"));
        Some(format!("#[schedule({name}{rest}] // {kernel}"))
    };
    named().unwrap_or(attribute)
}
