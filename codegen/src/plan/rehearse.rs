//! Generating a kernel once at build time, on made-up views, so that what cannot be lowered is a build error.

use super::Planner;
use crate::call::{Bytes, Call, Operand, View, open_axes, shorten};
use crate::error::PlanError;
use crate::target::Target;
use crate::tile::{Kernel, Range, Role};

/// Plans a checked `kernel`. If `portable`, it must keep within WebGPU's default limits.
pub fn rehearse(kernel: &Kernel, portable: bool) -> Result<(), PlanError> {
    let roomy = Target {
        bindings: u32::MAX,
        shared_bytes: 1 << 20,
        threads: 1024,
        float_atomics: true,
        f64: true,
        ..Target::PORTABLE
    };
    let target = Target {
        binding_bytes: u64::MAX,
        buffer_bytes: u64::MAX,
        ..if portable { Target::PORTABLE } else { roomy }
    };
    // Small extents make the least code. Portability also depends on the passes that large ones need, which have more bindings.
    let rank =
        kernel.params.iter().map(|(_, param)| param.shape.len()).max().unwrap_or(0).max(kernel.dims.len());
    let extent = if portable { 1 << (30 / rank.max(3)) } else { 1 };
    let mut extents: Vec<u64> =
        kernel.axes.iter().map(|(_, axis)| axis.fixed.unwrap_or(extent).into()).collect();
    for (_, param) in kernel.params.iter() {
        if let Role::Segments { count, .. } = param.role {
            extents[param.shape[0].index()] = extents[count.index()] + 1;
        }
    }

    let open = open_axes(kernel);
    open.iter().for_each(|(axis, _)| extents[axis.index()] = Range::ENDLESS.into());
    shorten(kernel, &open, &mut extents);

    let mut call = Call { kernel: kernel.clone(), extents, ..Call::named("") };
    kernel.axes.ids().for_each(|axis| call.kernel.axes[axis].computed = None);
    for (_, param) in kernel.params.iter() {
        // Fixed extents too large for any buffer are the launch's to refuse.
        let Ok(layout) = call.row_major(&param.shape) else { return Ok(()) };
        let is_tensor = !matches!(param.role, Role::Scalar | Role::Extent(_));
        call.operands
            .push(is_tensor.then(|| Operand::from(View { buffer: call.buffers.len(), offset: 0, layout })));
        call.buffers.push(Bytes(1 << 40));
    }
    let mut planner = Planner::new(target);
    // Macros are built with debug assertions, and every `cargo check` would pay for it.
    planner.settings.verifies = false;
    planner.plan(&call).map(drop)
}
