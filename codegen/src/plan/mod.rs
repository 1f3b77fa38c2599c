//! From a call to the dispatches that carry it out.
//!
//! Most calls are one pass. The others are rewritten, in tile IR, into passes that are planned in their turn.

mod auto;
mod bind;
mod buckets;
mod cut;
mod divide;
mod emit;
mod explain;
mod fission;
mod generate;
mod group;
mod hazards;
mod interface;
mod marks;
mod merge;
mod output;
mod rehearse;
mod rewrite;
mod scatter;
mod scratch;
mod segments;
mod sort;
mod split;
mod survey;
mod tuning;

use std::sync::{Arc, Mutex};

use cosize_layout::Layout;
use rustc_hash::FxHashMap;

use crate::call::{Bytes, Call};
use crate::ir::{Range, Statement, walk};
use crate::lower::atomic_element;
use crate::schedule::Distribution;
use crate::spec::{Method, Spec, nest};
use crate::target::Target;
pub use output::{BufferRange, Dispatch, Plan, PlanError, Shader, Word};
pub use rehearse::rehearse;
pub use tuning::Tuning;

/// The most turns that a thread is left to take, which also bounds the rounding error of a float sum.
const MAX_TURNS: u64 = 2048;
/// The most turns in the loops nested in a reduction or scan that is split.
const MAX_NESTED_TURNS: u64 = 64;

/// Plans calls for one target, and keeps the shaders it has generated.
#[derive(Debug)]
pub struct Planner {
    target: Target,
    tuning: Tuning,
    /// Whether a kernel's own schedule is set aside.
    overrules: bool,
    shaders: Mutex<FxHashMap<Spec, Arc<Shader>>>,
}

impl Planner {
    /// A planner with nothing generated yet.
    pub fn new(target: Target) -> Self {
        Self { target, tuning: Tuning::default(), overrules: false, shaders: Mutex::default() }
    }

    /// A planner that chooses every schedule by `tuning`, even for a kernel that has one.
    pub fn trying(target: Target, tuning: Tuning) -> Self {
        Self { tuning, overrules: true, ..Self::new(target) }
    }

    /// What it plans for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The dispatches that carry out `call`.
    pub fn plan(&self, call: &Call) -> Result<Plan, PlanError> {
        let Planning { mut buffers, dispatches, .. } = self.run(call, None)?;
        Ok(Plan { scratch: buffers.split_off(call.buffers.len()), dispatches })
    }

    /// An account, for people, of how `call` runs.
    pub fn explain(&self, call: &Call) -> Result<String, PlanError> {
        let passes = self.run(call, Some(Vec::new()))?.account.unwrap_or_default();
        Ok(if passes.is_empty() {
            format!("{}: nothing to do\n", call.kernel.name)
        } else {
            passes.join("\n")
        })
    }

    fn run(&self, call: &Call, account: Option<Vec<String>>) -> Result<Planning<'_>, PlanError> {
        let mut planning = Planning {
            planner: self,
            buffers: call.buffers.clone(),
            passes: Vec::new(),
            dispatches: Vec::new(),
            account,
        };
        let mut call = call.clone();
        if self.overrules {
            call.kernel.unschedule();
        }
        planning.call(call)?;
        Ok(planning)
    }
}

/// A plan in the making.
struct Planning<'p> {
    planner: &'p Planner,
    /// The call's, then the scratch.
    buffers: Vec<Bytes>,
    /// Those that follow the dispatches, and have no shaders yet.
    passes: Vec<emit::Pass>,
    dispatches: Vec<Dispatch>,
    /// An account of each pass, if one is wanted.
    account: Option<Vec<String>>,
}

impl Planning<'_> {
    fn pass(&mut self, call: Call, job: &'static str) -> Result<(), PlanError> {
        self.try_whole(call, job)?.map_or(Ok(()), |call| self.fission(call))
    }

    /// Plans what fission has left, which cannot be taken further apart.
    fn piece(&mut self, call: Call) -> Result<(), PlanError> {
        match self.try_whole(call, "one part")? {
            Some(call) if !self.merges_are_atomic(&call) => Err(PlanError::Arrangement(
                "only integer and bool merges can run under two loops over one segment",
            )),
            Some(call) => self.emit(call, "one part", Method::Tiles, usize::MAX),
            None => Ok(()),
        }
    }

    /// Plans `call`, or hands it back if it must be taken apart first.
    fn try_whole(&mut self, mut call: Call, job: &'static str) -> Result<Option<Call>, PlanError> {
        let (loops, body) = nest(&call.kernel.body, usize::MAX);
        match body {
            _ if body.is_empty() || call.steps(&loops) == 0 => return Ok(None),
            [Statement::Group] => return self.group_by(call).map(|()| None),
            [Statement::Merge(merge)] => {
                return self.merge(call.clone(), loops, merge.clone()).map(|()| None);
            }
            _ if !self.merges_are_atomic(&call) => return Ok(Some(call)),
            _ => {}
        }

        let tuning = &self.planner.tuning;
        if call.kernel.schedule.is_none() {
            auto::choose(&mut call, &self.planner.target, tuning);
        }
        let (distribution, body) = (distribution(&call), nest(&call.kernel.body, usize::MAX).1);
        let (turns, workgroups) = (call.turns(body, &distribution), call.workgroups(&loops, &distribution));
        let is_long = |span: &crate::ir::Span| {
            matches!(span.range, Range::Segment { .. }) && call.greatest_length(span) > self.longest_unsplit()
        };
        let long_segments = call.all_spans().iter().filter(|span| is_long(span)).count();
        let wants_split =
            turns > MAX_TURNS || (turns >= tuning.split_turns && 2 * workgroups <= tuning.split_workgroups);
        // Fission reads the data more often, so the device must be nearly idle to be worth it.
        let wants_fission = long_segments > 0
            || turns > MAX_TURNS
            || (turns >= 4 * tuning.split_turns && 32 * workgroups <= tuning.split_workgroups);

        let mut serial = body.iter().enumerate().filter(|(_, statement)| !statement.blocks().is_empty());
        let is_shallow = |statement: &Statement| {
            statement.blocks().iter().all(|(_, block)| call.turns(block, &distribution) <= MAX_NESTED_TURNS)
        };
        let only = serial.next().filter(|(_, statement)| serial.next().is_none() && is_shallow(statement));
        let span = only.map(|(_, statement)| statement.blocks()[0].0);
        let is_whole = span.is_some_and(|span| span.range == Range::Whole) && long_segments == 0;
        let is_one_segment = span.is_some_and(is_long) && long_segments == 1;
        match only {
            Some((position, Statement::Reduce { .. })) if is_one_segment => {
                self.split_segments(call, position)?
            }
            Some((position, Statement::Reduce { .. })) if is_whole && wants_split => {
                self.split_reduction(call, position, &distribution)?
            }
            Some((_, Statement::Scan(scan))) if is_whole && wants_split && body.len() == 1 => {
                let scan = scan.clone();
                self.split_scan(call, scan, &distribution)?
            }
            _ if wants_fission => return Ok(Some(call)),
            _ => self.emit(call, job, Method::Tiles, usize::MAX)?,
        }
        Ok(None)
    }

    /// Whether every merge can run where it stands. Two merges into one tensor cannot: they have an order.
    fn merges_are_atomic(&self, call: &Call) -> bool {
        let (mut targets, mut all) = (Vec::new(), true);
        walk(&call.kernel.body, &mut |statement, _| {
            if let Statement::Merge(merge) = statement {
                all &= atomic_element(&call.kernel, merge, &self.planner.target).is_some()
                    && !targets.contains(&merge.targets[0].param);
                targets.push(merge.targets[0].param);
            }
        });
        all
    }
}

/// How `layout` distributes the tile of a scheduled pass.
fn distribute(call: &Call, layout: &Layout) -> Distribution {
    let schedule = call.kernel.schedule.as_ref().expect("the pass has a schedule");
    Distribution::new(&schedule.tile, layout).expect("checked and chosen layouts cover their tiles")
}

fn distribution(call: &Call) -> Distribution {
    distribute(call, &call.kernel.schedule.as_ref().expect("the pass has a schedule").threads)
}
