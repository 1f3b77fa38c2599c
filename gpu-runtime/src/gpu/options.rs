//! Choosing an adapter, and what to ask of it.

use std::sync::LazyLock;

use cosize_codegen::target::Target;
use wgpu::{CooperativeScalarType, Features};

use crate::device::{Loan, subgroup_size};
use crate::error::{Error, Result, require};

pub(super) const HOW_TO_GET_A_DRIVER: &str = "install your GPU's Vulkan, Metal or DirectX 12 driver, or a software \
    one (on Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1)";

pub(super) const HOW_TO_GET_WEBGPU: &str = "this browser offers no WebGPU to the page, which must come from HTTPS \
    or localhost; `Gpu::cpu()` runs without it";

/// The smallest binding limit that can be asked for.
const LEAST_BINDING_LIMIT: u64 = 1 << 10;

/// What cooperative matrices of f16 take.
const MATRICES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16);

/// Some drivers crash when threads make instances at once.
static INSTANCE: LazyLock<wgpu::Instance> =
    LazyLock::new(|| wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env()));

/// How [`Gpu::with_options`](crate::Gpu::with_options) opens a device. Everything is off by default.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) require_adapter: bool,
    portable: bool,
    no_subgroups: bool,
    no_matrices: bool,
    binding_limit: Option<u64>,
    pub(super) injected_checks: bool,
    pub(super) exact_plans: bool,
}

impl Options {
    /// Fails where there is no adapter, and does not fall back on the CPU executor.
    pub fn require_adapter(self, require_adapter: bool) -> Self {
        Self { require_adapter, ..self }
    }

    /// Keeps to WebGPU's default limits, and uses no optional feature but f64.
    pub fn portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }

    /// Uses no subgroup operations.
    pub fn no_subgroups(self, no_subgroups: bool) -> Self {
        Self { no_subgroups, ..self }
    }

    /// Uses no cooperative matrices (tensor cores). Products of f16 then run in registers, as those of f32 do.
    pub fn no_cooperative_matrices(self, no_matrices: bool) -> Self {
        Self { no_matrices, ..self }
    }

    /// Lowers the size of one storage binding, to test what large tensors do with small ones. At least 1,024.
    /// A buffer then holds twice as many bytes, and one dispatch walks twice as many steps of an axis.
    pub fn binding_limit(self, bytes: u64) -> Self {
        Self { binding_limit: Some(bytes), ..self }
    }

    /// Keeps the bounds, loop and division checks that wgpu adds to shaders, which generated code does not need.
    /// It also checks that each compute pass ran to its end, as is always done on Metal.
    pub fn injected_checks(self, injected_checks: bool) -> Self {
        Self { injected_checks, ..self }
    }

    /// Plans small launches for their exact sizes, as large ones are. That leaves fewer lanes idle, which counts on a
    /// software driver, but each new size is planned again, and may compile.
    pub fn exact_plans(self, exact_plans: bool) -> Self {
        Self { exact_plans, ..self }
    }

    /// `target`, with the limits that go with a lowered binding limit.
    pub(super) fn lower(&self, target: Target) -> Target {
        let twice = self.binding_limit.map_or(u64::MAX, |_| 2 * target.binding_bytes);
        let longest_axis = u32::try_from(twice).unwrap_or(u32::MAX);
        Target { buffer_bytes: target.buffer_bytes.min(twice), longest_axis, ..target }
    }

    /// Opens the adapter that wgpu's environment variables choose, if there is any.
    pub(super) async fn open(&self) -> Result<Option<Loan>> {
        let limit = self.binding_limit.unwrap_or(u64::MAX);
        require!(
            limit >= LEAST_BINDING_LIMIT,
            "binding_limit",
            "{limit} is below {LEAST_BINDING_LIMIT} bytes"
        );
        let Some(adapter) = adapter().await? else { return Ok(None) };

        let mut features = Features::SHADER_F64;
        if !self.portable {
            features |= Features::SHADER_FLOAT32_ATOMIC | Features::TIMESTAMP_QUERY;
            features.set(Features::SUBGROUP | Features::COMPUTE_PIPELINE_SUBGROUP_SIZE, !self.no_subgroups);
            features
                .set(MATRICES, !self.no_subgroups && !self.no_matrices && matrix_side(&adapter).is_some());
        }
        #[allow(unsafe_code)]
        // SAFETY: this only lets the device have cooperative matrices, whose uses wgpu does not check in full. Generated
        // code takes a shape and types that the adapter lists. Every thread of a workgroup reaches each use, and those of
        // a subgroup agree on its address. Each block lies inside an array in workgroup memory, with its lines at
        // multiples of 16 bytes. Every array there is such a multiple, so it is aligned wherever the driver puts it. A
        // barrier stands between a write and any other access. The simulator checks all that.
        // naga marks no access as available or visible under Vulkan's memory model, so that a barrier orders them rests
        // on drivers treating workgroup memory as coherent, which the tests try on each adapter that they run on.
        let experimental = || unsafe { wgpu::ExperimentalFeatures::enabled() };
        let mut limits = if self.portable { wgpu::Limits::defaults() } else { adapter.limits() };
        limits.max_storage_buffer_binding_size = limits.max_storage_buffer_binding_size.min(limit & !15);
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("cosize"),
            required_features: features & adapter.features(),
            required_limits: limits,
            experimental_features: if features.contains(MATRICES) {
                experimental()
            } else {
                Default::default()
            },
            ..Default::default()
        };
        Loan::new(&adapter, &descriptor).await.map(Some)
    }
}

async fn adapter() -> Result<Option<wgpu::Adapter>> {
    let Ok(wanted) = std::env::var("WGPU_ADAPTER_NAME") else {
        let power_preference =
            wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        return Ok(INSTANCE.request_adapter(&options).await.ok());
    };
    // wgpu's own helper for this variable panics when nothing matches.
    let mut adapters = INSTANCE.enumerate_adapters(wgpu::Backends::all()).await;
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    match names.iter().position(|name| name.to_lowercase().contains(&wanted.trim().to_lowercase())) {
        Some(position) => Ok(Some(adapters.swap_remove(position))),
        None => Err(Error::NoAdapter {
            reason: format!("WGPU_ADAPTER_NAME is {wanted:?}, but the adapters are {names:?}"),
        }),
    }
}

/// That of the largest square matrices that `adapter` multiplies from f16 into f32.
fn matrix_side(adapter: &wgpu::Adapter) -> Option<u32> {
    let shapes = adapter.cooperative_matrix_properties();
    let is_listed = |side: &u32| {
        shapes.iter().any(|own| {
            [own.m_size, own.n_size, own.k_size] == [*side; 3]
                && (own.ab_type, own.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                && !own.saturating_accumulation
        })
    };
    [16, 8].into_iter().find(is_listed).filter(|_| adapter.features().contains(MATRICES))
}

/// The same for a device that may use them. It does not know its adapter, so that is looked for.
fn matrices(device: &wgpu::Device) -> Option<u32> {
    let (info, (least, greatest)) = (device.adapter_info(), subgroups(device)?);
    (device.features().contains(MATRICES) && least == greatest).then_some(())?;
    let adapters = pollster::block_on(INSTANCE.enumerate_adapters(info.backend.into()));
    matrix_side(adapters.iter().find(|adapter| adapter.get_info() == info)?)
}

/// The least and the greatest subgroup size, if generated code may use subgroups.
fn subgroups(device: &wgpu::Device) -> Option<(u32, u32)> {
    let info = device.adapter_info();
    // In a browser `subgroup_id` is a language feature of its own, which wgpu does not report.
    if !device.features().contains(Features::SUBGROUP) || info.backend == wgpu::Backend::BrowserWebGpu {
        return None;
    }
    // wgpu says 4 to 64 for all of Metal. Apple's own GPUs have one size, and each pipeline is checked against it.
    let is_apple = info.backend == wgpu::Backend::Metal && info.name.starts_with("Apple");
    let size = is_apple.then(|| subgroup_size(device)).flatten();
    Some(size.map_or((info.subgroup_min_size, info.subgroup_max_size), |size| (size, size)))
}

/// What generated code may use of `device`: only what the device was given.
pub(super) fn target(device: &wgpu::Device) -> Target {
    const NVIDIA: u32 = 0x10de;
    let (limits, features, info) = (device.limits(), device.features(), device.adapter_info());
    let is_nvidia_vulkan = info.vendor == NVIDIA && info.backend == wgpu::Backend::Vulkan;
    Target {
        // A u32 must number the elements of a binding, which may have 4 bits.
        binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min((1 << 31) - 4),
        buffer_bytes: limits.max_buffer_size / 4 * 4,
        longest_axis: u32::MAX,
        binding_alignment: limits.min_storage_buffer_offset_alignment.into(),
        // The second limit counts the uniform buffer too.
        bindings: (limits.max_storage_buffers_per_shader_stage)
            .min(limits.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(1)),
        shared_bytes: limits.max_compute_workgroup_storage_size,
        threads: limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x),
        workgroups_per_axis: limits.max_compute_workgroups_per_dimension,
        subgroups: subgroups(device),
        matrix_side: matrices(device),
        float_atomics: features.contains(Features::SHADER_FLOAT32_ATOMIC),
        exact_floats: is_nvidia_vulkan,
        patience: is_nvidia_vulkan.then_some(Target::PATIENCE),
        f64: features.contains(Features::SHADER_F64),
        browser: info.backend == wgpu::Backend::BrowserWebGpu,
    }
}
