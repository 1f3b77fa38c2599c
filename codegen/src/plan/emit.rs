//! Settling a pass: its [`Spec`], its bindings, and the numbers that its shader is told.

use std::sync::Arc;

use num_integer::Integer;

use super::{BufferRange, Dispatch, PlanError, Planning, Shader, Word, auto};
use crate::call::{Bytes, Call};
use crate::ir::{Range, Statement, walk};
use crate::schedule::Distribution;
use crate::spec::{Edge, Method, Spec, Uniform, nest};
use crate::target::Target;

/// llvmpipe silently ends a thread's loops after 65,535 turns in all, and watchdogs end long threads elsewhere.
pub const TURN_LIMIT: u64 = 60_000;

pub fn within(resource: &'static str, needed: u64, limit: u64) -> Result<(), PlanError> {
    if needed <= limit { Ok(()) } else { Err(PlanError::Limit { resource, needed, limit }) }
}

fn grid_side(target: &Target) -> u64 {
    target.workgroups_per_axis.min(65_535).into()
}

impl Planning<'_> {
    /// Adds `call` to the plan as it stands, with at most `parallel` of its loops spread over workgroups.
    pub(super) fn emit(
        &mut self,
        mut call: Call,
        job: &'static str,
        method: Method,
        parallel: usize,
    ) -> Result<(), PlanError> {
        let target = &self.planner.target;
        if call.kernel.schedule.is_none() {
            auto::choose(&mut call, target, &self.planner.tuning);
        }
        let distribution = super::distribution(&call);
        let (loops, body) = nest(&call.kernel.body, parallel);
        let workgroups = call.workgroups(&loops, &distribution);
        if workgroups == 0 {
            return Ok(());
        }
        within("threads in a workgroup", distribution.threads().into(), target.threads.into())?;
        within("turns of one thread's loops", call.turns(body, &distribution), TURN_LIMIT)?;
        within("workgroups", workgroups, grid_side(target).pow(2))?;

        let bound = self.bind(&call, method, &distribution)?;
        let edges = edges(&call, &distribution);
        let (tensors, bindings) = (bound.tensors, bound.bindings);
        let mut kernel = call.kernel.clone();
        // An extent of one is a class of its own: it folds away divisions and tests.
        kernel
            .axes
            .ids()
            .filter(|&axis| call.length(axis) == 1)
            .for_each(|axis| kernel.axes[axis].fixed = Some(1));
        let spec = Spec { kernel, job, method, parallel: loops.len(), edges, tensors, bindings };
        self.passes.push(Pass { call, spec, distribution, ranges: bound.ranges, workgroups });
        Ok(())
    }
}

/// A pass that has been bound.
pub struct Pass {
    pub call: Call,
    pub spec: Spec,
    pub distribution: Distribution,
    pub ranges: Vec<BufferRange>,
    pub workgroups: u64,
}

impl Pass {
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

    fn words(&self, uniform: Uniform) -> Vec<Word> {
        let call = &self.call;
        let window = |param| call.operand(param).window.expect("the class says that it has a window");
        let number = match uniform {
            Uniform::Scalar(param, half) => return vec![Word::Scalar(param, half)],
            Uniform::Double(param) => return vec![Word::Scalar(param, 0), Word::Scalar(param, 1)],
            Uniform::Status => return vec![Word::Status],
            Uniform::Zero => 0,
            Uniform::Extent(axis) => call.extent(axis).into(),
            Uniform::Tiles(over) => call.workgroups(&[over], &self.distribution) as i64,
            Uniform::Workgroups => self.workgroups as i64,
            Uniform::LeafExtent { param, mode, leaf } => call.leaves(param)[mode].0[leaf].extent,
            Uniform::LeafStride { param, mode, leaf, half } => {
                call.leaves(param)[mode].0[leaf].stride >> (32 * half)
            }
            Uniform::WindowOrigin(param, half) => (window(param).origin >> (32 * half)) as i64,
            Uniform::WindowTotal(param, half) => (window(param).total >> (32 * half)) as i64,
            Uniform::Offset(param, half) => {
                let binding = self.spec.tensors[param.index()].as_ref().and_then(|class| class.binding);
                let start = binding.map_or(0, |binding| self.ranges[binding].start.0);
                (call.operand(param).view.offset
                    - (start / u64::from(call.kernel.stored(param).size())) as i64)
                    >> (32 * half)
            }
        };
        // Address arithmetic wraps, which is how a negative stride works.
        vec![Word::Known(number as u32)]
    }
}

fn edges(call: &Call, distribution: &Distribution) -> Vec<Edge> {
    let mut layouts = vec![distribution.clone()];
    walk(&call.kernel.body, &mut |statement, _| {
        if let Statement::Restage(restage) = statement {
            layouts.push(super::distribute(call, &restage.to));
        }
    });
    let mut edges = vec![Edge::default(); call.kernel.loops.len()];
    for span in call.all_spans().into_iter().filter(|span| span.range.bounds().is_none()) {
        let (extent, tile) = (call.loop_extent(span.over) as u32, call.tile(span.over, distribution) as u32);
        let runs = layouts
            .iter()
            .fold(1, |runs, layout| layout.spread(call.kernel.loops[span.over].dim).run().lcm(&runs));
        edges[span.over.index()] = Edge {
            multiple: match extent {
                // Nothing is inside an empty axis, and only a mask keeps its loads inside the loop that never turns.
                0 => 0,
                _ if extent.is_multiple_of(tile) => tile,
                _ => extent.gcd(&runs),
            },
            single_tile: span.range == Range::Whole && (1..=tile).contains(&extent),
        };
    }
    edges
}
