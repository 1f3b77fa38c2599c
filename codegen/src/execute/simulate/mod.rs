//! Runs a plan's lane IR on the CPU, every thread of it, and reports what a GPU would get away with.
//!
//! A workgroup's threads take each instruction in turn. Races are found from which accesses a barrier separates,
//! so they are found whatever order that gives.

mod content;
mod matrices;
mod memory;
#[cfg(test)]
mod tests;
mod workgroup;

use crate::call::BadIndex;
use crate::plan::{Dispatch, Plan};
use crate::scalar::Scalar;
use memory::Memory;

/// Something that a shader must never do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in `{pass}`, line {line}, workgroup {workgroup}, thread {thread}: {kind}")]
#[non_exhaustive]
pub struct Hazard {
    /// The kernel's name and the pass's job.
    pub pass: String,
    /// The line of the kernel's source, or 0 in code that the planner added.
    pub line: u32,
    /// The workgroup's number.
    pub workgroup: u32,
    /// The thread's number in it.
    pub thread: u32,
    /// What happened.
    pub kind: HazardKind,
}

/// What a [`Hazard`] is. Arrays are named after the tensors in them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum HazardKind {
    #[error("a race on element {index} of `{array}` with another thread's access at line {other_line}")]
    #[non_exhaustive]
    Race { array: String, index: u32, other_line: u32 },
    #[error("element {index} of `{array}` is out of range: it has {length}")]
    #[non_exhaustive]
    OutOfRange { array: String, index: u32, length: usize },
    #[error("a value is used that line {read_at} read from memory that nothing had written")]
    #[non_exhaustive]
    Uninitialised { read_at: u32 },
    #[error("a barrier or subgroup operation is not reached by every thread that it involves")]
    Divergent,
}

/// Runs `plan` on the call's `buffers`, with subgroups of `subgroup_size`.
/// `scalars` holds the bits of each scalar argument, by parameter.
pub fn run(
    plan: &Plan,
    scalars: &[u64],
    buffers: &mut [&mut [u8]],
    subgroup_size: u32,
) -> Result<Option<BadIndex>, Hazard> {
    run_in_order(plan, scalars, buffers, subgroup_size, false)
}

/// The same, with the workgroups of each dispatch taken from the first, or `backwards`.
pub(crate) fn run_in_order(
    plan: &Plan,
    scalars: &[u64],
    buffers: &mut [&mut [u8]],
    subgroup_size: u32,
    backwards: bool,
) -> Result<Option<BadIndex>, Hazard> {
    let callers = buffers.iter().map(|bytes| Memory::holding(bytes));
    let mut memories: Vec<_> =
        callers.chain(plan.scratch.iter().map(|size| Memory::unwritten(size.0 as usize / 4))).collect();
    let mut status = Memory::holding(&[0; 4 * BadIndex::WORDS]);
    for dispatch in &plan.dispatches {
        let uniforms = uniforms(dispatch, scalars);
        memories.iter_mut().chain([&mut status]).for_each(Memory::forget_accesses);
        let count: u32 = dispatch.workgroups.iter().product();
        for number in (0..count).map(|turn| if backwards { count - 1 - turn } else { turn }) {
            workgroup::run(dispatch, &uniforms, &mut memories, &mut status, number, subgroup_size)?;
        }
    }
    for (memory, bytes) in memories.iter().zip(buffers) {
        memory
            .words()
            .zip(bytes.chunks_exact_mut(4))
            .for_each(|(word, bytes)| bytes.copy_from_slice(&word.to_le_bytes()));
    }
    let report: Vec<_> = status.words().collect();
    Ok(BadIndex::decode(report.try_into().expect("the status has that many words")))
}

/// The value of each field of the uniform buffer.
fn uniforms(dispatch: &Dispatch, scalars: &[u64]) -> Vec<Scalar> {
    let mut words = dispatch.uniforms.iter().map(|word| u64::from(word.value(scalars, 0)));
    let fields = dispatch.shader.program.uniforms.iter().map(|(uniform, _)| {
        let dtype = uniform.dtype();
        Scalar::from_bits(
            dtype,
            (0..dtype.size() / 4).zip(&mut words).map(|(half, word)| word << (32 * half)).sum(),
        )
    });
    fields.collect()
}
