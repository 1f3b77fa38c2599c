//! What can go wrong.

use cosize_codegen::call::CallError;
use cosize_codegen::execute::simulate::Hazard;
use cosize_codegen::plan::PlanError;
use cosize_layout::LayoutError;

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. After any error but [`Error::DeviceLost`], the device and its tensors still work.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The algebra has no layout for what was asked.
    #[error(transparent)]
    Layout(Box<LayoutError>),
    /// A shape, an axis, a range or some host data does not fit the operation.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The function that refused.
        operation: &'static str,
        /// What is wrong, with the values.
        reason: String,
    },
    /// The arguments do not fit the kernel.
    #[error("kernel `{kernel}`: {reason}")]
    #[non_exhaustive]
    Call {
        /// The kernel's name.
        kernel: String,
        /// What does not fit.
        reason: Box<CallError>,
    },
    /// The device cannot run the kernel on these arguments.
    #[error("kernel `{kernel}`: {reason}")]
    #[non_exhaustive]
    Plan {
        /// The kernel's name.
        kernel: String,
        /// What the device lacks.
        reason: PlanError,
    },
    /// A launch that this data came from met an index outside its axis.
    #[error("kernel `{kernel}`: {} is out of range for extent {extent}, in `{argument}`", bad_index(*index))]
    #[non_exhaustive]
    IndexOutOfRange {
        /// The kernel's name.
        kernel: String,
        /// The argument that held the index, or the tensor or array that a computed index was applied to.
        argument: String,
        /// One of the bad indices. `i64::MAX` also stands for a subscript that overflowed, where no value would explain it.
        index: i128,
        /// The extent of the axis.
        extent: u64,
    },
    /// A launch that this data came from had a loop that did not end in time.
    #[error("kernel `{kernel}`: {}", too_many_turns(*line, *budget))]
    #[non_exhaustive]
    TooManyTurns {
        /// The kernel's name.
        kernel: String,
        /// The line of the loop that ran out of its budget. None if the device ended the loops first.
        line: Option<u32>,
        /// That budget.
        budget: Option<u32>,
    },
    /// [`Gpu::simulate`](crate::Gpu::simulate) saw the generated code do what it never should.
    #[error(transparent)]
    Hazard(Hazard),
    /// A tensor belongs to another [`Gpu`](crate::Gpu).
    #[error("kernel `{kernel}`: `{argument}` belongs to another device")]
    #[non_exhaustive]
    WrongDevice {
        /// The kernel's name.
        kernel: String,
        /// The parameter.
        argument: String,
    },
    /// Something would write to validated indices or offsets.
    #[error("{what} is part of a `Segments`, `Distinct` or `Groups`, which cannot be written; copy it first")]
    #[non_exhaustive]
    ReadOnly {
        /// The tensor.
        what: String,
    },
    /// A value was used whose launches have not run. It was made inside [`Gpu::explain`](crate::Gpu::explain),
    /// [`Gpu::export`](crate::Gpu::export) or [`Gpu::prepare`](crate::Gpu::prepare), or by work that was not
    /// submitted first, or was refused.
    #[error(
        "a value was not computed: it was made inside `explain`, `export` or `prepare`, or by work that has not run"
    )]
    NotComputed,
    /// The encoder of a recording has not been submitted.
    #[error("the encoder that this was recorded into has not been submitted")]
    NotSubmitted,
    /// A wrapped buffer cannot be bound as storage.
    #[error("a wrapped buffer needs the usage STORAGE, but this one has {usage:?}")]
    #[non_exhaustive]
    BufferUsage {
        /// The usages that it has.
        usage: wgpu::BufferUsages,
    },
    /// A tensor is larger than the device allows.
    #[error("a tensor of {bytes} bytes is too large: the limit of this device is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The size asked for.
        bytes: u128,
        /// The most that is allowed.
        limit: u64,
    },
    /// The device or the host has no memory left.
    #[error("out of memory while {doing}")]
    #[non_exhaustive]
    OutOfMemory {
        /// What needed it.
        doing: String,
    },
    /// The device is gone, with all of its tensors.
    #[error("the device was lost")]
    DeviceLost,
    /// There is no adapter, or this is the CPU executor and one is needed.
    #[error("no GPU adapter: {reason}")]
    #[non_exhaustive]
    NoAdapter {
        /// Why, and what to do about it.
        reason: String,
    },
    /// A call that waits for the device was made in a browser.
    #[error("`{call}` blocks, which a browser does not allow; await `{instead}` instead")]
    #[non_exhaustive]
    WouldBlock {
        /// The function that refused.
        call: &'static str,
        /// The one that works there.
        instead: &'static str,
    },
    /// The device was not given a feature.
    #[error("the device lacks the feature {feature}")]
    #[non_exhaustive]
    MissingFeature {
        /// Its name in wgpu.
        feature: &'static str,
    },
    /// wgpu refused something, such as a buffer that was destroyed or is another device's.
    #[error("wgpu failed while {doing}: {message}")]
    #[non_exhaustive]
    Wgpu {
        /// What it refused.
        doing: String,
        /// Its own words.
        message: String,
    },
}

// `fn main() -> Result<()>` and `unwrap` print this, and the message says all that the fields do.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl From<LayoutError> for Error {
    fn from(error: LayoutError) -> Self {
        Self::Layout(Box::new(error))
    }
}

/// An [`Error::InvalidArgument`] of an operation, with a formatted reason.
macro_rules! invalid {
    ($operation:expr, $($reason:tt)+) => {
        $crate::Error::InvalidArgument { operation: $operation, reason: format!($($reason)+) }
    };
}

/// Returns [`invalid!`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::invalid!($($error)+));
        }
    };
}

pub(crate) use {invalid, require};

fn too_many_turns(line: Option<u32>, budget: Option<u32>) -> String {
    match line.zip(budget) {
        Some((line, budget)) => format!(
            "the loop on line {line} ran out of its budget of {budget} turns; if it does end, raise that with \
             `#[budget(..)]` below `#[kernel]`"
        ),
        None => "the device cut a thread's loops short, as llvmpipe does after 65,535 turns in all; \
                 end them sooner, or spread them over several launches"
            .into(),
    }
}

fn bad_index(index: i128) -> String {
    match index {
        cosize_codegen::call::BadIndex::OVERFLOW => format!("index {index} (or one that overflowed)"),
        _ => format!("index {index}"),
    }
}
