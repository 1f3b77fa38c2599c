//! The opening of an explanation: the dispatches of a launch, why each exists, and what is known of them.

use super::driver::{Passes, Settings};
use super::{Derivation, Outcome};
use crate::pass::Pass;
use crate::tile::Statement;
use crate::transform::{IN_SLABS, why_untiled};

pub fn summary(planned: &Passes, settings: &Settings) -> String {
    let Passes { passes, scratch, derivation, setback, .. } = planned;
    let kernel = &derivation.call.kernel;
    let scratch = match scratch.iter().map(|bytes| bytes.0).sum::<u64>() {
        0 => "no scratch".into(),
        bytes => format!("{bytes} bytes of scratch"),
    };
    let mut lines =
        vec![format!("{}: {}, {scratch}", kernel.name, count(passes.len() as u64, "dispatch", "es"))];
    steps(planned, settings, derivation, 1, &mut lines);
    lines.extend(
        setback.iter().map(|error| format!("  this is a second choice of plan, since in the first {error}")),
    );

    let races = if kernel.is_built_in() { "" } else { "no two steps assign to one element; " };
    lines.push(format!(
        "  proved of the kernel: {races}extents agree; views lie in their buffers; outputs overlap nothing"
    ));
    if passes.len() > 1 {
        lines.push(
            "  not proved: that the passes made from it are free of races, which `Gpu::simulate` tests"
                .into(),
        );
    }
    lines.join("\n") + "\n"
}

/// How many of `parts` are described. Of many slabs, the first stands for all.
fn shown(strategy: &str, parts: &[Derivation]) -> usize {
    if strategy == IN_SLABS && parts.len() > 3 { 1 } else { parts.len() }
}

/// The positions of the dispatches that the summary lists.
pub fn listed(derivation: &Derivation) -> Vec<usize> {
    match &derivation.outcome {
        Outcome::Rewritten { strategy, parts, .. } => {
            parts[..shown(strategy, parts)].iter().flat_map(listed).collect()
        }
        Outcome::Dispatched(position) => vec![*position],
        Outcome::Empty => Vec::new(),
    }
}

fn count(number: u64, noun: &str, plural: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

fn steps(
    planned: &Passes,
    settings: &Settings,
    derivation: &Derivation,
    depth: usize,
    lines: &mut Vec<String>,
) {
    let indent = "  ".repeat(depth);
    match &derivation.outcome {
        Outcome::Rewritten { strategy, because, parts } => {
            lines.extend(because.map(|because| format!("{indent}{strategy}, because {because}:")));
            let (shown, alike) = parts.split_at(shown(strategy, parts));
            shown.iter().for_each(|part| {
                steps(planned, settings, part, depth + usize::from(because.is_some()), lines)
            });
            let more = || format!("{indent}  and so on, for {} more", count(alike.len() as u64, "slab", "s"));
            lines.extend((!alike.is_empty()).then(more));
        }
        Outcome::Dispatched(position) => {
            let pass = &planned.passes[*position];
            let job = if pass.spec.job.is_empty() { "the kernel" } else { pass.spec.job };
            lines.push(format!(
                "{indent}{}. {job}: {}",
                position + 1,
                count(pass.workgroups, "workgroup", "s")
            ));
            lines.extend(departure(planned, pass).map(|why| format!("{indent}   {why}")));
            let is_chosen = planned.derivation.call.kernel.schedule.is_none();
            let untiled =
                is_chosen.then(|| why_untiled(&pass.call, &settings.target, &settings.tuning)).flatten();
            lines.extend(untiled.map(|why| format!("{indent}   its product is not tiled, because {why}")));
        }
        Outcome::Empty => {}
    }
}

/// How and why `pass` does not follow the kernel's written schedule, if it does not.
fn departure(planned: &Passes, pass: &Pass) -> Option<String> {
    let (written, own) = (&planned.derivation.call.kernel, &pass.call.kernel);
    if written.schedule.as_ref()? == own.schedule.as_ref()? && own.primitive().is_none() {
        let loses_copies = written.has_own_schedules()
            && !planned.passes.iter().any(|pass| pass.call.kernel.has_own_schedules());
        return loses_copies
            .then(|| "without `#[stage]` and `#[restage]`, because the kernel was taken apart".into());
    }
    let dims = pass.call.all_spans().into_iter().map(|span| own.loops[span.over].dim);
    let added = dims.into_iter().find(|dim| dim.index() >= written.dims.len() || own.name != written.name);
    let why = match (own.primitive(), added) {
        (Some(Statement::Radix(_)), _) => "a sort has a tile of its own",
        (Some(_), _) => "its table in shared memory decides the tile",
        (_, Some(_)) => "its loops are the planner's, and not the kernel's",
        _ if planned.setback.is_some() => "the plan that followed it was refused",
        _ => "it only prepares data for a later pass",
    };
    Some(format!("not under the written schedule, because {why}"))
}
