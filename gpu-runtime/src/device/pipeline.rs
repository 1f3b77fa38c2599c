//! Compiling shaders.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard};

use cosize_codegen::plan::{Plan, Shader};
use cosize_codegen::target::Target;
use lru::LruCache;
use wgpu::BufferBindingType;

use super::scope::scoped;
use super::seal::Seal;
use super::{Device, LateError};
use crate::error::{Error, Result};
use crate::lock;

/// More saves compiling again, and takes driver memory.
const REMEMBERED_PIPELINES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// A plan, and on a device its compiled shaders.
#[derive(Default)]
pub(crate) struct Program {
    pub plan: Plan,
    /// By dispatch.
    pub(super) pipelines: Vec<Pipeline>,
}

impl Program {
    /// Whether it can meet a bad index.
    pub(super) fn reports(&self) -> bool {
        self.plan.dispatches.iter().any(|dispatch| dispatch.shader.reports)
    }
}

impl From<Plan> for Program {
    fn from(plan: Plan) -> Self {
        Self { plan, pipelines: Vec::new() }
    }
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    /// Of group 0.
    pub layout: wgpu::BindGroupLayout,
    pub late: LateError,
}

pub(super) struct Pipelines {
    by_shader: Mutex<LruCache<u64, Pipeline>>,
    checks: wgpu::ShaderRuntimeChecks,
    /// The subgroup sizes that shaders are generated for.
    subgroups: Option<(u32, u32)>,
    /// Where a pass may be cut short without a word, and on request.
    pub seal: Option<Seal>,
}

impl Pipelines {
    pub fn new(device: &wgpu::Device, target: &Target, injected_checks: bool) -> Self {
        let is_metal = device.adapter_info().backend == wgpu::Backend::Metal;
        let mut checks = wgpu::ShaderRuntimeChecks::all(injected_checks);
        // Launches go on after a pass that Metal killed, and may trust offsets that it did not write.
        checks.bounds_checks |= is_metal;
        Self {
            by_shader: Mutex::new(LruCache::new(REMEMBERED_PIPELINES)),
            checks,
            subgroups: target.subgroups,
            seal: (is_metal || injected_checks).then(|| Seal::new(device)),
        }
    }
}

/// On DirectX 12, all devices of an instance share one compiler, which is not thread-safe.
fn compiler_turn(device: &wgpu::Device) -> Option<MutexGuard<'static, ()>> {
    static COMPILER: Mutex<()> = Mutex::new(());
    (device.adapter_info().backend == wgpu::Backend::Dx12).then(|| lock(&COMPILER))
}

fn compute_pipeline(
    device: &wgpu::Device,
    label: &str,
    module: &wgpu::ShaderModule,
    bind_group_layouts: &[Option<&wgpu::BindGroupLayout>],
) -> wgpu::ComputePipeline {
    let label = Some(label);
    let groups = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts,
        immediate_size: 0,
    });
    let _turn = compiler_turn(device);
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&groups),
        module,
        entry_point: Some("main"),
        // Generated code writes shared memory before it reads it.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    })
}

/// A pipeline of the runtime's own. If it fails, so does every batch that uses it.
pub(super) fn small_pipeline(
    device: &wgpu::Device,
    label: &str,
    wgsl: &str,
    groups: &[Option<&wgpu::BindGroupLayout>],
) -> wgpu::ComputePipeline {
    let source =
        wgpu::ShaderModuleDescriptor { label: Some(label), source: wgpu::ShaderSource::Wgsl(wgsl.into()) };
    let compile = || compute_pipeline(device, label, &device.create_shader_module(source), groups);
    scoped(device, label, compile).0
}

/// The subgroup size that the device gives a shader, where wgpu tells. Another shader may get another.
pub(crate) fn subgroup_size(device: &wgpu::Device) -> Option<u32> {
    let probe = || small_pipeline(device, "cosize probe", "@compute @workgroup_size(64) fn main() {}", &[]);
    device
        .features()
        .contains(wgpu::Features::COMPUTE_PIPELINE_SUBGROUP_SIZE)
        .then(probe)?
        .get_subgroup_size()
}

fn layout(
    device: &wgpu::Device,
    types: impl IntoIterator<Item = BufferBindingType>,
) -> wgpu::BindGroupLayout {
    let entries = (0..).zip(types).map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: ty == BufferBindingType::Uniform,
            min_binding_size: None,
        },
        count: None,
    });
    let entries: Vec<_> = entries.collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: Some("cosize"),
        entries: &entries,
    })
}

/// Group 0: the tensors.
pub(super) fn storage_layout(device: &wgpu::Device, writable: &[bool]) -> wgpu::BindGroupLayout {
    layout(device, writable.iter().map(|writable| BufferBindingType::Storage { read_only: !writable }))
}

/// Group 1: the uniforms, and the status words if the shader `reports`. wgpu puts a barrier between any two dispatches
/// that may write one buffer, so only those without the status words can overlap.
pub(super) fn frame_layout(device: &wgpu::Device, reports: bool) -> wgpu::BindGroupLayout {
    let status = reports.then_some(BufferBindingType::Storage { read_only: false });
    layout(device, [BufferBindingType::Uniform].into_iter().chain(status))
}

impl Device {
    /// Makes a pipeline for each dispatch. Where there are threads, new shaders are compiled side by side.
    pub fn program(&self, plan: Plan) -> Result<Program> {
        let shaders = || plan.dispatches.iter().map(|dispatch| &*dispatch.shader);
        let mut new: Vec<_> =
            shaders().filter(|shader| !lock(&self.pipelines.by_shader).contains(&shader.id)).collect();
        new.sort_by_key(|shader| std::cmp::Reverse((shader.wgsl.len(), shader.id)));
        new.dedup_by_key(|shader| shader.id);
        let _span = (!new.is_empty()).then(|| tracing::debug_span!("compile", shaders = new.len()).entered());
        // A failure comes again below, where it is reported.
        #[cfg(not(target_family = "wasm"))]
        cosize_codegen::threads::side_by_side(new, |shader| _ = self.pipeline(shader));
        let pipelines = shaders().map(|shader| self.pipeline(shader)).collect::<Result<_>>()?;
        Ok(Program { plan, pipelines })
    }

    fn pipeline(&self, shader: &Shader) -> Result<Pipeline> {
        if let Some(pipeline) = lock(&self.pipelines.by_shader).get(&shader.id) {
            return Ok(pipeline.clone());
        }
        let (late, doing) = (LateError::default(), format!("compiling {}", shader.label));
        let (raw, layout) = self.guarded(&late, &doing, || self.compile(shader))?;
        if let Some((size, (least, most))) = raw.get_subgroup_size().zip(self.pipelines.subgroups)
            && !(least..=most).contains(&size)
        {
            let message =
                format!("its subgroups have {size} threads, not {least} to {most}; use `no_subgroups`");
            return Err(Error::Wgpu { doing, message });
        }
        let pipeline = Pipeline { raw, layout, late };
        lock(&self.pipelines.by_shader).put(shader.id, pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, shader: &Shader) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
        let label = Some(shader.label.as_str());
        let source = wgpu::ShaderModuleDescriptor {
            label,
            source: wgpu::ShaderSource::Wgsl(shader.wgsl.as_str().into()),
        };
        #[allow(unsafe_code)]
        // SAFETY: without its checks, wgpu needs a shader whose accesses are in bounds, whose loops end, and which
        // never divides an integer by zero or overflows in dividing. Every `Shader` comes from the planner, which
        // takes only a checked kernel and a `Call`. A `Call` proves that each view lies in its buffer. The planner
        // masks every coordinate and tests every index from data against the extents of those views, bounds each
        // loop by an extent, and guards each division. A plan is run only on arguments with the signature that it
        // was made for, with its own ranges and uniforms. Its dispatches run all or none, and none runs before the
        // contents that it trusts have been computed (see `Promise`). Metal and browsers, where the host learns too
        // late of work that did not run, keep their bounds checks.
        let module = unsafe { self.raw.create_shader_module_trusted(source, self.pipelines.checks) };
        let layout = storage_layout(&self.raw, &shader.writable);
        let groups = [Some(&layout), Some(&frame_layout(&self.raw, shader.reports))];
        (compute_pipeline(&self.raw, &shader.label, &module, &groups), layout)
    }
}
