//! An account of a pass, for people.

use cosize_layout::Leaf;

use super::Shader;
use crate::arena::Id;
use crate::lane::Expr;
use crate::pass::{Pass, Spec, TensorClass};
use crate::schedule::{MatrixProduct, Staging};
use crate::target::Target;
use crate::tile::{Kernel, OutOfRange, Param, Role, Schedules, Statement, walk};

/// The schedule as `#[kernel(..)]` takes it.
pub fn schedule(kernel: &Kernel) -> String {
    kernel.describe(kernel.schedule.as_ref().expect("a pass has a schedule"))
}

/// A pass that `is_derived` is not what the user wrote, so its body is shown.
pub fn pass(pass: &Pass, shader: &Shader, target: &Target, is_derived: bool) -> String {
    let mut lines = vec![
        format!("pass {}", shader.label),
        format!("  schedule: {}", shader.schedule),
        format!(
            "  grid: {} workgroups of {} threads, {} bytes shared",
            pass.workgroups,
            shader.program.threads,
            shader.program.shared_bytes()
        ),
    ];
    if is_derived {
        lines.push("  body:".into());
        lines.extend(pass.call.kernel.to_string().lines().map(|line| format!("    {line}")));
    }
    let tensors = pass
        .spec
        .kernel
        .params
        .ids()
        .filter_map(|param| Some((param, pass.spec.tensors[param.index()].as_ref()?)));
    lines.extend(
        tensors.filter(|(_, class)| class.binding.is_some()).map(|(param, class)| tensor(pass, param, class)),
    );
    lines.extend(collectives(pass, shader, target));
    lines.push("  proved: each layout covers its tile; views lie in their bindings".into());
    lines.push(format!("  checked in the kernel: {}", kernel_checks(pass, &pass.spec)));
    let interior = pass.spec.interior.iter().map(|interior| kernel_checks(pass, &interior.spec));
    lines.extend(interior.map(|checks| format!("  checked in tiles that are clear of the edges: {checks}")));
    lines.push(String::new());
    lines.push(shader.wgsl.clone());
    lines.join("\n")
}

fn tensor(pass: &Pass, param: Id<Param>, class: &TensorClass) -> String {
    let (kernel, view) = (&pass.spec.kernel, &pass.call.operand(param).view);
    let Param { name, shape, .. } = &kernel.params[param];
    let mut terms = vec![view.offset.to_string()];
    for ((leaves, _), &axis) in pass.call.leaves(param).iter().zip(shape) {
        let axis = &kernel.axes[axis].name;
        // A fixed axis is named by its extent, which would read as a constant.
        let mut position =
            format!("{}{}", if axis.starts_with(char::is_numeric) { "i" } else { "" }, axis.to_lowercase());
        for (index, &Leaf { extent, stride }) in leaves.iter().enumerate() {
            let digit =
                if index + 1 < leaves.len() { format!("{position} % {extent}") } else { position.clone() };
            match stride {
                0 => {}
                1 => terms.push(digit),
                _ => terms.push(format!("{digit} * {stride}")),
            }
            position += &format!(" / {extent}");
        }
    }
    let dtype = kernel.stored(param);
    let is_atomic = class.binding.is_some_and(|binding| pass.spec.bindings[binding].element.atomic);
    let pages = class.binding.map_or(1, |binding| pass.spec.bindings[binding].pages);
    let how = format!(
        "{}{}",
        if is_atomic { ", atomic" } else { "" },
        if pages > 1 { format!(", in {pages} pages") } else { String::new() }
    );
    let bytes = f64::from(class.width * dtype.bits()) / 8.0;
    format!(
        "  {name}: {dtype} {} at {}; vector width {} ({bytes} bytes{how})",
        view.layout,
        terms.join(" + "),
        class.width
    )
}

fn collectives(pass: &Pass, shader: &Shader, target: &Target) -> Vec<String> {
    let kernel = &pass.spec.kernel;
    let schedules = Schedules::of(kernel);
    let shuffles = shader.program.defines(|register| matches!(register.expr, Expr::Shuffle { .. }));
    let (mut lines, mut operands) = (Vec::new(), Vec::new());
    walk(&kernel.body, &mut |statement, _| match statement {
        Statement::Reduce { monoid, .. } | Statement::Scan(crate::tile::Scan { monoid, .. }) => {
            let dim = kernel.loops[statement.blocks()[0].0.over].dim;
            let distribution = &pass.distributions[schedules.number(statement)];
            let (spread, monoid, dim) =
                (distribution.spread(dim), &kernel.monoids[*monoid].name, &kernel.dims[dim].name);
            let through =
                if shuffles { "shuffles, and shared memory past a subgroup" } else { "shared memory" };
            let across = if spread.threads() > 1 {
                format!(", {} threads through {through}", spread.threads())
            } else {
                String::new()
            };
            let product = MatrixProduct::of(kernel, statement, &pass.distributions, target);
            if let Some(Ok(MatrixProduct { side, operands: own, .. })) = product {
                operands.extend(own.into_iter().flatten());
                let steps = spread.values();
                return lines.push(format!(
                    "  {monoid} along {dim}: {steps} steps on cooperative matrices of {side} x {side}"
                ));
            }
            lines.push(format!("  {monoid} along {dim}: {} values in registers{across}", spread.values()));
            lines.extend(
                product.and_then(Result::err).map(|why| format!("    no cooperative matrices: {why}")),
            );
        }
        Statement::Iterate(iteration) => {
            let (dim, values) =
                (&kernel.dims[kernel.loops[iteration.span.over].dim].name, iteration.state.len());
            lines.push(format!("  in turn along {dim}: {values} values of state"));
        }
        Statement::Copy(copy)
            if let Some(operand) = operands.iter().find(|own| std::ptr::eq(own.copy, copy)) =>
        {
            let (along, pitch) = (&kernel.dims[operand.dims[0]].name, operand.pitch);
            lines.push(format!("  through shared memory: lines along {along}, {pitch} apart"));
            lines.push(format!("    written under {}", kernel.describe(&copy.schedule)));
        }
        Statement::Copy(copy) => {
            let staging = Staging::of(kernel, copy, &pass.distributions);
            let Staging { layout: via, readers, patterns, .. } = &staging;
            let ways =
                |pattern| staging.conflicts(pattern).map_or("unknown".into(), |ways| format!("{ways}-way"));
            let (bits, base, shift) = via.swizzle;
            lines.push(format!(
                "  through shared memory: via = swizzle({bits}, {base}, {shift}, {})",
                via.layout
            ));
            let users = readers.iter().map(|&reader| ("read", schedules.all()[reader]));
            for ((verb, schedule), pattern) in
                [("written", &copy.schedule)].into_iter().chain(users).zip(patterns)
            {
                lines.push(format!("    {verb} under {}", kernel.describe(schedule)));
                lines.push(format!("      bank conflicts: {} (1-way is none)", ways(pattern)));
            }
        }
        _ => {}
    });
    lines
}

/// What one version of the pass checks.
fn kernel_checks(pass: &Pass, spec: &Spec) -> String {
    let kernel = &spec.kernel;
    let mut checks = Vec::new();
    for span in pass.call.all_spans() {
        if u64::from(spec.edges[span.over.index()].multiple)
            != pass.call.tile(span.over, &pass.distributions[0])
        {
            checks.push(format!("the edge of {}", kernel.dims[kernel.loops[span.over].dim].name));
        }
    }
    for usage in kernel.uses() {
        let Param { name, role, shape, .. } = &kernel.params[usage.access.param];
        if let Role::Index { into, policy, .. } = role {
            let outcome = match policy.out_of_range {
                OutOfRange::Error => "an error",
                OutOfRange::Skip => "skipped",
                OutOfRange::Clamp => "clamped",
            };
            checks.push(format!("{name} against {} (else {outcome})", kernel.axes[*into].name));
        }
        let mut subscripts = usage.access.subscripts.iter().zip(shape);
        if subscripts.any(|(own, &axis)| own.reports && !spec.in_range.contains(&(own.value, axis))) {
            checks.push(format!("the computed subscripts of {name}"));
        }
    }
    let combined = kernel.monoids.iter().flat_map(|(_, monoid)| monoid.combined.iter().copied());
    for value in [kernel.used_by(&kernel.body), kernel.closure(combined)].concat() {
        if let crate::tile::Op::Position { array, .. } = kernel.values[value].op {
            checks.push(format!("the computed subscripts of {}", kernel.arrays[array].name));
        }
    }
    checks.sort();
    checks.dedup();
    if checks.is_empty() { "nothing".into() } else { checks.join("; ") }
}
