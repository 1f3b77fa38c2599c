//! Turning a pass into a dispatch: its [`Spec`], the shader for that, and the numbers that the shader is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use num_integer::Integer;

use super::{BufferRange, Dispatch, PlanError, Planner, Planning, Shader, Word, auto, explain};
use crate::call::{Bytes, Call};
use crate::ir::{Range, Statement, walk};
use crate::lane::Space;
use crate::schedule::Distribution;
use crate::spec::{Edge, Method, Spec, Uniform, nest};
use crate::{lower, wgsl};

/// llvmpipe silently ends a thread's loops after 65,535 turns in all, and watchdogs end long threads elsewhere.
pub const TURN_LIMIT: u64 = 60_000;
/// How many shaders a planner keeps.
const KEPT_SHADERS: usize = 1024;

fn within(resource: &'static str, needed: u64, limit: u64) -> Result<(), PlanError> {
    if needed <= limit { Ok(()) } else { Err(PlanError::Limit { resource, needed, limit }) }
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
        let per_axis = u64::from(target.workgroups_per_axis);
        within("threads in a workgroup", distribution.threads().into(), target.threads.into())?;
        within("turns of one thread's loops", call.turns(body, &distribution), TURN_LIMIT)?;
        within("workgroups", workgroups, per_axis.min(65_535).pow(2))?;
        let rows = workgroups.div_ceil(per_axis.min(65_535));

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
        let shader = self.planner.shader(&spec, &distribution)?;
        let pass =
            Pass { call: &call, spec: &spec, distribution: &distribution, ranges: &bound.ranges, workgroups };
        let uniforms = shader.program.uniforms.iter().flat_map(|&(uniform, _)| pass.words(uniform)).collect();
        if let Some(account) = &mut self.account {
            account.push(explain::pass(&pass, &shader));
        }
        let workgroups = [workgroups.div_ceil(rows) as u32, rows as u32, 1];
        self.dispatches.push(Dispatch {
            shader,
            ranges: pass.pages(target.page_bytes()),
            uniforms,
            workgroups,
        });
        Ok(())
    }
}

/// A pass that has been bound.
pub struct Pass<'p> {
    pub call: &'p Call,
    pub spec: &'p Spec,
    pub distribution: &'p Distribution,
    pub ranges: &'p [BufferRange],
    pub workgroups: u64,
}

impl Pass<'_> {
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
        let call = self.call;
        let window = |param| call.operand(param).window.expect("the class says that it has a window");
        let number = match uniform {
            Uniform::Scalar(param, half) => return vec![Word::Scalar(param, half)],
            Uniform::Double(param) => return vec![Word::Scalar(param, 0), Word::Scalar(param, 1)],
            Uniform::Status => return vec![Word::Status],
            Uniform::Zero => 0,
            Uniform::Extent(axis) => call.extent(axis).into(),
            Uniform::Tiles(over) => call.workgroups(&[over], self.distribution) as i64,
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

impl Planner {
    fn shader(&self, spec: &Spec, distribution: &Distribution) -> Result<Arc<Shader>, PlanError> {
        static GENERATED: AtomicU64 = AtomicU64::new(0);
        let shaders = || self.shaders.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(shader) = shaders().get(spec) {
            return Ok(shader.clone());
        }

        let program = lower::lower(spec, distribution.clone(), &self.target);
        let reports = program.arrays.iter().any(|(_, array)| array.space == Space::Status);
        let uniform_bytes: u32 = program.uniforms.iter().map(|(uniform, _)| uniform.dtype().size()).sum();
        within("bytes of workgroup memory", program.shared_bytes(), self.target.shared_bytes.into())?;
        within(
            "bytes of extents, strides and scalars",
            uniform_bytes.into(),
            4 * Shader::UNIFORM_WORDS as u64,
        )?;
        if program.uses_f64() && !self.target.f64 {
            return Err(PlanError::MissingFeature { feature: "SHADER_F64" });
        }

        let label = if spec.job.is_empty() {
            spec.kernel.name.clone()
        } else {
            format!("{}: {}", spec.kernel.name, spec.job)
        };
        let schedule = explain::schedule(&spec.kernel);
        let shader = Arc::new(Shader {
            id: GENERATED.fetch_add(1, Ordering::Relaxed),
            wgsl: wgsl::print(&program, &[&label, &schedule], &self.target),
            label,
            schedule,
            writable: spec
                .bindings
                .iter()
                .flat_map(|binding| vec![binding.writable; binding.pages as usize])
                .collect(),
            reports,
            program,
        });
        let mut shaders = shaders();
        if shaders.len() >= KEPT_SHADERS {
            shaders.clear();
        }
        Ok(shaders.entry(spec.clone()).or_insert(shader).clone())
    }
}
