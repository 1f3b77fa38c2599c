//! Why a call has no plan.

/// Why a call cannot run on a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// An axis is too long for one dispatch, and the kernel needs it whole.
    #[error(
        "axis {axis} has extent {extent}, but the limit is {limit}, and this kernel cannot be split along it"
    )]
    #[non_exhaustive]
    AxisTooLong {
        /// Its name in the kernel.
        axis: String,
        /// Its extent.
        extent: u64,
        /// The greatest extent in one dispatch.
        limit: u32,
    },
    /// The views take more bindings than the device has, and the kernel needs them whole.
    #[error(
        "`{tensor}` spans {bytes} bytes, but one binding holds {limit}, the device has too few for the rest, and this kernel cannot be split further"
    )]
    #[non_exhaustive]
    BindingTooLarge {
        /// The argument, or the scratch tensor.
        tensor: String,
        /// From its first byte to its last.
        bytes: u64,
        /// The device's limit.
        limit: u64,
    },
    /// The kernel needs more of something than the device has.
    #[error("the kernel needs {needed} {resource}, but the limit is {limit}")]
    #[non_exhaustive]
    Limit {
        /// What is short.
        resource: &'static str,
        /// How much the kernel needs.
        needed: u64,
        /// How much there is.
        limit: u64,
    },
    /// Two arguments lie in one buffer that is written, and cannot share its one binding.
    #[error(
        "`{first}` and `{second}` lie in one written buffer but need different kinds of binding; give each its own"
    )]
    #[non_exhaustive]
    SharedBuffer {
        /// One argument.
        first: String,
        /// The other.
        second: String,
    },
    /// The kernel's loops are arranged in a way that has no lowering.
    #[error("{0}")]
    Arrangement(&'static str),
    /// The kernel needs a feature that the device was not given.
    #[error("the kernel needs the device feature {feature}")]
    #[non_exhaustive]
    MissingFeature {
        /// Its name in wgpu.
        feature: &'static str,
    },
    /// The planner made a pass that breaks the compiler's own rules: a bug in cosize. Only debug builds look for it.
    #[error("a bug in cosize: the strategy \"{strategy}\" made an invalid pass: {problem}")]
    #[non_exhaustive]
    Internal {
        /// The rewrite at fault.
        strategy: &'static str,
        /// The broken rule, and the pass.
        problem: String,
    },
}

pub fn within(resource: &'static str, needed: u64, limit: u64) -> Result<(), PlanError> {
    if needed <= limit { Ok(()) } else { Err(PlanError::Limit { resource, needed, limit }) }
}

/// `count` as an extent.
pub fn extent(count: u64, resource: &'static str) -> Result<u32, PlanError> {
    u32::try_from(count).map_err(|_| PlanError::Limit { resource, needed: count, limit: u32::MAX.into() })
}
