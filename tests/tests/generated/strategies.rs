//! Compares each call that a strategy rewrote with the calls that it made, so that a failure names the strategy.

use cosize_codegen::call::Call;
use cosize_codegen::plan::{Derivation, Outcome, Planner};
use cosize_codegen::target::Target;
use cosize_codegen::tile::Kernel;

use crate::Failure;
use crate::case::Case;
use crate::host::Host;

/// What scratch holds before it is written.
const STALE: u8 = 0xa5;

pub fn keep_the_meaning(target: Target, case: &Case) -> Result<(), Failure> {
    let (call, mut host) = Host::bind(case);
    let (derivation, scratch) = Planner::new(target).derive(&call).map_err(Failure::Refused)?;
    host.buffers.extend(scratch.iter().map(|bytes| vec![STALE; bytes.0 as usize]));
    host.replay(&derivation).map_err(Failure::Wrong)
}

impl Host {
    fn replay(&mut self, Derivation { call, buffers, outcome }: &Derivation) -> Result<(), String> {
        match outcome {
            Outcome::Empty => {}
            Outcome::Dispatched(_) => self.interpret(call),
            // Most steps only choose a schedule, which the reference would take as long to ignore.
            Outcome::Rewritten { parts, .. } if matches!(&parts[..], [only] if is_same(&only.call, call)) => {
                self.replay(&parts[0])?
            }
            Outcome::Rewritten { strategy, parts, .. } => {
                let earlier = self.bad_index.take();
                let mut expected = self.clone();
                expected.interpret(call);
                parts.iter().try_for_each(|part| self.replay(part))?;
                if let Some(how) = self.difference(&expected, *buffers) {
                    let made: Vec<_> = parts.iter().map(|part| part.call.kernel().to_string()).collect();
                    return Err(format!(
                        "after \"{strategy}\" {how}:\n{}\nbecame\n{}",
                        call.kernel(),
                        made.join("\nand\n")
                    ));
                }
                self.bad_index = earlier.or(self.bad_index);
            }
        }
        Ok(())
    }
}

fn is_same(a: &Call, b: &Call) -> bool {
    let [a, b] = [a, b].map(|call| Kernel { schedule: None, ..call.kernel().clone() });
    a == b
}
