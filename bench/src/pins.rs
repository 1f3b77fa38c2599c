//! The structure of each row's plan, at its full size on a discrete card's limits, so that speed cannot fall unseen.
//!
//! Time a plan that has changed on a GPU, and then accept it with `cargo insta review`.

use cosize::__private::plans;
use cosize::{Gpu, Result};
use cosize_codegen::plan::{Dispatch, Plan};

use crate::case::Case;
use crate::stage::Stage;
use crate::{catalog, launch};

/// In the terms of `--filter`.
const PINNED: [&str; 6] = ["rows", "authored", "order", "products", "narrow4", "narrow27"];

/// The plans of what is timed. What setting up launches, such as a grouping that is saved, is left out.
fn timed_plans(case: &Case) -> Result<Vec<Plan>> {
    let (gpu, mut timed) = (Gpu::simulate(32)?, None);
    plans(&gpu, |gpu| launch::set_up(&mut Stage::new(gpu, None), case).map(|launch| timed = Some(launch)))?;
    plans(&gpu, timed.expect("setting up succeeded"))
}

fn describe(Dispatch { shader, workgroups, .. }: &Dispatch) -> String {
    let access = |(name, bytes, atomic)| format!("{name} {bytes}{}", if atomic { " atomic" } else { "" });
    format!(
        "{}\n  {}\n  workgroups {} of {} threads, shared bytes {}, barriers {}\n  bytes per access: {}\n",
        shader.label,
        shader.schedule,
        workgroups.iter().product::<u32>(),
        shader.threads(),
        shader.shared_bytes(),
        shader.barriers(),
        shader.accesses().map(access).collect::<Vec<_>>().join(", "),
    )
}

#[test]
fn plans_keep_their_structure() -> anyhow::Result<()> {
    for case in catalog::select(&catalog::all(1, 0), &PINNED.map(String::from), &[])? {
        let plans = timed_plans(&case)?;
        let scratch: u64 = plans.iter().flat_map(|plan| &plan.scratch).map(|bytes| bytes.0).sum();
        let dispatches: Vec<_> = plans.iter().flat_map(|plan| &plan.dispatches).map(describe).collect();
        let summary = format!("dispatches {}, scratch bytes {scratch}", dispatches.len());
        let structure = format!("{}\n{summary}\n\n{}", case.title(), dispatches.concat());
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(case.name, structure);
        });
    }
    Ok(())
}
