//! What the planner hands to the runtime.

use std::sync::Arc;

use crate::arena::Id;
use crate::call::Bytes;
use crate::ir::Param;
use crate::lane::Program;

/// The dispatches of one launch, in order.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Buffers that the launch needs for itself, numbered after the call's. Their old contents do not matter.
    pub scratch: Vec<Bytes>,
    /// None at all, if there is nothing to write.
    pub dispatches: Vec<Dispatch>,
}

/// One run of one shader.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The code.
    pub shader: Arc<Shader>,
    /// What goes in each binding of group 0.
    pub ranges: Vec<BufferRange>,
    /// The contents of the uniform buffer: at most [`Shader::UNIFORM_WORDS`].
    pub uniforms: Vec<Word>,
    /// The size of the dispatch.
    pub workgroups: [u32; 3],
}

/// A part of a buffer, never empty, and within the target's limits on alignment and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferRange {
    /// One of the call's buffers, or after those, one of the plan's.
    pub buffer: usize,
    /// Its first byte.
    pub start: Bytes,
    /// Its length.
    pub size: Bytes,
}

/// Four bytes of a uniform buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    /// Fixed by the call.
    Known(u32),
    /// The low (0) or high (1) half of a scalar argument's [`bits`](crate::scalar::Scalar::bits).
    Scalar(Id<Param>, u32),
    /// The index of the launch's first word in the status buffer.
    Status,
}

impl Word {
    /// Its value, given the bits of the scalar arguments by parameter, and the launch's first status word.
    pub fn value(self, scalars: &[u64], status: u32) -> u32 {
        match self {
            Self::Known(word) => word,
            Self::Scalar(param, half) => (scalars[param.index()] >> (32 * half)) as u32,
            Self::Status => status,
        }
    }
}

/// A compute shader with the entry point `main`.
///
/// Group 0 has the storage buffers. Group 1 has the uniform buffer at binding 0 and, at binding 1, the status
/// buffer: writable storage, zero at first, where a launch reports a [`BadIndex`](crate::call::BadIndex).
#[derive(Debug)]
pub struct Shader {
    /// Different for every shader of a process, to key caches with.
    pub id: u64,
    /// The kernel's name and the pass's job.
    pub label: String,
    /// Its tile and thread-value layout, as `#[kernel(..)]` takes them.
    pub schedule: String,
    /// The source.
    pub wgsl: String,
    /// For each binding of group 0, whether it is `read_write`.
    pub writable: Vec<bool>,
    /// Whether it may write to the status buffer.
    pub reports: bool,
    pub(crate) program: Program,
}

impl Shader {
    /// The most words in a uniform buffer.
    pub const UNIFORM_WORDS: usize = 512;
}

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
}
