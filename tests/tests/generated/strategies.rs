//! Compares each call that a strategy rewrote with the calls that it made, so that a failure names the strategy.

use cosize_codegen::call::Call;
use cosize_codegen::plan::{Derivation, Outcome, Plan, Planner};
use cosize_codegen::target::Target;
use cosize_codegen::tile::Kernel;

use crate::Failure;
use crate::case::Case;
use crate::host::Host;

/// What scratch holds before it is written.
const STALE: u8 = 0xa5;

struct Replay {
    plan: Plan,
    subgroup_size: u32,
    host: Host,
}

pub fn keep_the_meaning(target: Target, case: &Case) -> Result<(), Failure> {
    let ((call, mut host), subgroup_size) = (Host::bind(case), target.subgroups.map_or(1, |sizes| sizes.0));
    let (plan, derivation) = Planner::new(target).derive(&call).map_err(Failure::Refused)?;
    host.buffers.extend(plan.scratch.iter().map(|bytes| vec![STALE; bytes.0 as usize]));
    Replay { plan, subgroup_size, host }.run(&derivation).map_err(Failure::Wrong)
}

impl Replay {
    fn run(&mut self, Derivation { call, is_tile_ir, buffers, outcome }: &Derivation) -> Result<(), String> {
        match outcome {
            Outcome::Empty => {}
            Outcome::Dispatched(_) if *is_tile_ir => self.host.interpret(call),
            // The reference cannot run it, so its lane IR stands in.
            Outcome::Dispatched(position) => {
                let dispatch = self.plan.dispatches[*position].clone();
                let (shader, plan) =
                    (dispatch.shader.clone(), Plan { scratch: Vec::new(), dispatches: vec![dispatch] });
                let ran = self.host.simulate(&plan, self.subgroup_size);
                ran.map_err(|hazard| format!("{hazard}, in\n{}", shader.lane_ir()))?;
            }
            // Most steps only choose a schedule, which the reference would take as long to ignore.
            Outcome::Rewritten { parts, .. } if matches!(&parts[..], [only] if is_same(&only.call, call)) => {
                self.run(&parts[0])?
            }
            Outcome::Rewritten { strategy, parts, .. } => {
                let earlier = self.host.bad_index.take();
                let mut expected = self.host.clone();
                expected.interpret(call);
                parts.iter().try_for_each(|part| self.run(part))?;
                if let Some(how) = self.host.difference(&expected, *buffers) {
                    let made: Vec<_> = parts.iter().map(|part| part.call.kernel().to_string()).collect();
                    return Err(format!(
                        "after \"{strategy}\" {how}:\n{}\nbecame\n{}",
                        call.kernel(),
                        made.join("\nand\n")
                    ));
                }
                self.host.bad_index = earlier.or(self.host.bad_index);
            }
        }
        Ok(())
    }
}

fn is_same(a: &Call, b: &Call) -> bool {
    let [a, b] = [a, b].map(|call| Kernel { schedule: None, ..call.kernel().clone() });
    a == b
}
