//! What a pass's shader is handed: its bindings, and the numbers in its uniform buffer.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{BufferRange, Dispatch, Shader, Word};
use crate::arena::Id;
use crate::call::{Bytes, Call};
use crate::lane::Uniform;
use crate::pass::{Pass, Spec, grid_side};
use crate::schedule::Distribution;
use crate::target::Target;
use crate::tile::Param;

/// A call, and how a shader that is right for it is run.
pub struct Numbers<'a> {
    pub call: &'a Call,
    pub spec: &'a Spec,
    pub distribution: &'a Distribution,
    pub ranges: &'a [BufferRange],
    pub workgroups: u64,
}

/// Each of `passes` with its one of `shaders`.
pub fn dispatches(passes: &[Pass], shaders: &[Arc<Shader>], target: &Target) -> Vec<Dispatch> {
    let dispatch =
        |(Pass { call, spec, distributions, ranges, workgroups, .. }, shader): (&Pass, &Arc<Shader>)| {
            Numbers { call, spec, distribution: &distributions[0], ranges, workgroups: *workgroups }
                .dispatch(shader.clone(), target)
        };
    passes.iter().zip(shaders).map(dispatch).collect()
}

impl Numbers<'_> {
    pub fn dispatch(&self, shader: Arc<Shader>, target: &Target) -> Dispatch {
        let rows = self.workgroups.div_ceil(grid_side(target));
        Dispatch {
            ranges: self.pages(target.page_bytes()),
            uniforms: shader.program.uniforms.iter().flat_map(|&(uniform, _)| self.words(uniform)).collect(),
            workgroups: [self.workgroups.div_ceil(rows) as u32, rows as u32, 1],
            shader,
        }
    }

    /// What goes in each of the shader's bindings.
    fn pages(&self, page: u64) -> Vec<BufferRange> {
        let pages = self.ranges.iter().zip(&self.spec.bindings).flat_map(|(&range, binding)| {
            let size = if binding.pages == 1 { range.size.0 } else { page };
            let starts = (0..binding.pages).map(move |number| u64::from(number) * size);
            starts.map(move |start| BufferRange {
                start: Bytes(range.start.0 + start),
                size: Bytes(size.min(range.size.0 - start)),
                ..range
            })
        });
        pages.collect()
    }

    fn words(&self, uniform: Uniform) -> SmallVec<[Word; 2]> {
        let call = self.call;
        let window = |param| call.operand(param).window.expect("the class says that it has a window");
        // In elements of the tensor.
        let bound = |param: Id<Param>| {
            let binding = self.spec.tensors[param.index()].as_ref().and_then(|class| class.binding);
            let bytes =
                binding.map_or([0; 2], |binding| [self.ranges[binding].start.0, self.ranges[binding].size.0]);
            bytes.map(|bytes| call.kernel.stored(param).count_in(bytes))
        };
        let number = match uniform {
            Uniform::Scalar(param, half) => return smallvec![Word::Scalar(param, half)],
            Uniform::Double(param) => return smallvec![Word::Scalar(param, 0), Word::Scalar(param, 1)],
            Uniform::Status => return smallvec![Word::Status],
            Uniform::Zero => 0,
            Uniform::Extent(axis) => call.extent(axis).into(),
            Uniform::Tiles(over) => call.workgroups(&[over], self.distribution) as i64,
            Uniform::Workgroups => self.workgroups as i64,
            Uniform::LeafExtent { param, mode, leaf } => call.mode_leaves(param, mode).0[leaf].extent,
            Uniform::LeafStride { param, mode, leaf, half } => {
                call.mode_leaves(param, mode).0[leaf].stride >> (32 * half)
            }
            Uniform::WindowOrigin(param, half) => (window(param).origin >> (32 * half)) as i64,
            Uniform::WindowTotal(param, half) => (window(param).total >> (32 * half)) as i64,
            Uniform::Length(param) => bound(param)[1].min(u32::MAX.into()) as i64,
            Uniform::Offset(param, half) => {
                (call.operand(param).view.offset - bound(param)[0] as i64) >> (32 * half)
            }
        };
        // Address arithmetic wraps, which is how a negative stride works.
        smallvec![Word::Known(number as u32)]
    }
}
