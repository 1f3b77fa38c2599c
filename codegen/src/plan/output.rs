//! What the planner hands to the runtime.

use std::sync::Arc;

use crate::arena::Id;
use crate::call::Bytes;
use crate::lane::Program;
use crate::pass::BufferRange;
use crate::tile::Param;

/// The dispatches of one launch, in order.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Buffers that the launch needs for itself, numbered after the call's. Their old contents do not matter.
    pub scratch: Vec<Bytes>,
    /// None at all, if there is nothing to write.
    pub dispatches: Vec<Dispatch>,
    /// Whether it is that of a class, and so quick to make again.
    pub is_shared: bool,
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

    /// The program that the WGSL was printed from.
    pub fn lane_ir(&self) -> String {
        self.program.to_string()
    }
}
