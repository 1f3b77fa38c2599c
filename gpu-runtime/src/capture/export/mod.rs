//! Describing launches, so that another host can run them.

mod format;

use std::fmt;
use std::sync::{Arc, Mutex};

use cosize_codegen::call::BadIndex;
use cosize_codegen::plan::{Dispatch, Plan, Planner, Word};
use cosize_codegen::target::Target;

use self::format::{Access, Binding, Buffer, Description, Field, Role};
use crate::element::Element;
use crate::error::{Error, Result, invalid, require};
use crate::gpu::{Diversion, Gpu, Launch, Plans, Shared};
use crate::lock;
use crate::storage::{Memory, Storage};
use crate::tensor::Tensor;

/// What [`Gpu::export`] generates code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Profile {
    /// WebGPU's default limits and no optional feature, for any browser and for wgpu. It has no `f64`.
    Portable,
    /// The same, and a browser's feature `subgroups`, of any size. wgpu refuses this WGSL.
    BrowserSubgroups,
}

impl Profile {
    /// Its name in a description, the features that a device needs for it, and its target.
    fn definition(self) -> (&'static str, &'static [&'static str], Target) {
        match self {
            Self::Portable => ("portable", &[], Target::PORTABLE),
            Self::BrowserSubgroups => {
                let target = Target { subgroups: Some((4, 128)), browser: true, ..Target::PORTABLE };
                ("browser-subgroups", &["subgroups"], target)
            }
        }
    }
}

/// The WGSL of some launches, and all that another host needs to run it. [`Gpu::export`] makes one.
pub struct Export {
    description: Description,
    /// The memory behind tensors, with its position among the description's buffers.
    storages: Vec<(Arc<Storage>, usize)>,
    buffer_limit: u64,
    /// The device of that memory, which must not go to another `Gpu` before it.
    _owner: Arc<Shared>,
}

struct Exporting {
    plans: Arc<Plans>,
    export: Mutex<Export>,
}

impl Diversion for Exporting {
    fn take(&self, _: &Gpu, launch: Launch) -> Result<()> {
        let call = launch.call()?;
        if let Some(&scalar) = call.deciding_scalars().first() {
            let (kernel, scalar) = (&launch.kernel.name, &launch.kernel.params[scalar].name);
            return Err(invalid!(
                "export",
                "whether `{kernel}` races depends on the scalar `{scalar}`, which a host may change; \
                 pass it as an `Extent`"
            ));
        }
        let plan = self.plans.planner.plan(&call).map_err(|reason| launch.plan_error(reason))?;
        lock(&self.export).push(&plan, &launch)
    }

    fn plans(&self) -> &Plans {
        &self.plans
    }
}

impl Gpu {
    /// Generates the closure's launches for a profile, whatever this device is, and runs none.
    ///
    /// The result is for these shapes and views, and holds none of the tensors' elements.
    ///
    /// ```
    /// use cosize::{Gpu, Profile, Tensor, ops};
    /// let gpu = Gpu::cpu();
    /// let (x, mut y) = (Tensor::<f32>::zeros(&gpu, &[8, 100])?, Tensor::zeros(&gpu, &[8, 100])?);
    /// let mut export = gpu.export(Profile::Portable, |gpu| ops::softmax(gpu, &x, 1, &mut y))?;
    /// export.name("x", &x)?.name("y", &y)?;
    /// println!("{}", export.to_json());
    /// # Ok::<(), cosize::Error>(())
    /// ```
    pub fn export<T>(&self, profile: Profile, launches: impl FnOnce(&Gpu) -> Result<T>) -> Result<Export> {
        let (name, features, target) = profile.definition();
        let buffer_limit = target.buffer_bytes;
        let empty = || Export {
            description: Description::new(name, features),
            storages: Vec::new(),
            buffer_limit,
            _owner: self.shared.clone(),
        };
        let exporting = Exporting { plans: Plans::new(Planner::new(target)), export: Mutex::new(empty()) };
        Ok(std::mem::replace(&mut lock(&self.divert(exporting, launches)?.export), empty()))
    }
}

impl Export {
    /// Lists a tensor in the description, so that the host can find its buffer by this name.
    pub fn name<T: Element>(&mut self, name: &str, tensor: &Tensor<T>) -> Result<&mut Self> {
        const OPERATION: &str = "Export::name";
        let buffer = self
            .position(&tensor.any.storage)
            .ok_or_else(|| invalid!(OPERATION, "no exported launch uses the memory of {name:?}"))?;
        let tensors = &self.description.tensors;
        require!(tensors.iter().all(|known| known.name != name), OPERATION, "the name {name:?} is taken");
        let described = format::Tensor {
            name: name.into(),
            buffer,
            r#type: T::DTYPE.name(),
            shape: tensor.shape(),
            offset: tensor.offset(),
            layout: tensor.layout().to_string(),
        };
        self.description.add_tensor(described, T::DTYPE);
        Ok(self)
    }

    /// The source of each different shader, in the order of first use.
    pub fn wgsl(&self) -> impl Iterator<Item = &str> {
        self.description.shaders.iter().map(String::as_str)
    }

    /// The whole description, in the format of `docs/interop.md`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.description).expect("a description is plain data")
    }

    fn position(&self, storage: &Storage) -> Option<usize> {
        self.storages.iter().find(|(known, _)| known.is(storage)).map(|&(_, position)| position)
    }

    fn add_buffer(&mut self, label: String, bytes: u64, role: Role) -> usize {
        self.description.buffers.push(Buffer { label, bytes, role });
        self.description.buffers.len() - 1
    }

    /// Adds all of a launch, or on an error none of it.
    fn push(&mut self, plan: &Plan, launch: &Launch) -> Result<()> {
        let (kernel, arguments) = (launch.kernel, &launch.key.signature.arguments);
        let sizes = launch.storages.iter().map(|storage| storage.capacity);
        let largest = sizes.chain(plan.scratch.iter().map(|bytes| bytes.0)).max().unwrap_or(0);
        if largest > self.buffer_limit {
            return Err(Error::TooLarge { bytes: largest.into(), limit: self.buffer_limit });
        }
        let mut fresh = Vec::new();
        let storages = launch.storages.iter().copied().enumerate();
        for (buffer, storage) in storages.filter(|(_, storage)| self.position(storage).is_none()) {
            let ((_, param), argument) = (kernel.params.iter().zip(arguments))
                .find(|(_, argument)| argument.views().any(|(_, view)| view.buffer == buffer))
                .expect("each storage came from an argument");
            let is_empty = argument.views().all(|(_, view)| view.layout.size() == 0);
            let role = match storage.memory {
                Memory::Absent if param.role.is_writable() || is_empty => Role::Scratch,
                Memory::Absent => return Err(Error::NotComputed),
                _ => Role::Tensor,
            };
            fresh.push((storage, format!("{}.{}", kernel.name, param.name), role));
        }
        for (storage, label, role) in fresh {
            let position = self.add_buffer(label, storage.capacity, role);
            self.storages.push((storage.clone(), position));
        }

        let mut buffers: Vec<_> =
            launch.storages.iter().filter_map(|storage| self.position(storage)).collect();
        for bytes in &plan.scratch {
            buffers.push(self.add_buffer(kernel.name.clone(), bytes.0, Role::Scratch));
        }
        plan.dispatches.iter().for_each(|dispatch| self.add_dispatch(dispatch, &buffers, &launch.scalars));
        Ok(())
    }

    fn add_dispatch(&mut self, dispatch: &Dispatch, buffers: &[usize], scalars: &[u64]) {
        let shader = &dispatch.shader;
        let tensors = dispatch.ranges.iter().zip(&shader.writable).zip(shader.binding_names()).enumerate();
        let mut bindings: Vec<_> = tensors
            .map(|(binding, ((range, &writable), name))| Binding {
                group: 0,
                binding,
                name: name.into(),
                r#type: if writable { Access::Storage } else { Access::ReadOnlyStorage },
                buffer: buffers[range.buffer],
                offset: range.start.0,
                size: range.size.0,
            })
            .collect();
        let mut bind_own = |binding, name: &str, r#type, size, role| {
            let buffer = self.add_buffer(shader.label.clone(), size, role);
            bindings.push(Binding { group: 1, binding, name: name.into(), r#type, buffer, offset: 0, size });
        };
        if !dispatch.uniforms.is_empty() {
            let size = (4 * dispatch.uniforms.len() as u64).next_multiple_of(16);
            bind_own(
                0,
                "launch",
                Access::Uniform,
                size,
                Role::Uniforms { fields: fields(dispatch, scalars) },
            );
        }
        if shader.reports {
            bind_own(1, "status", Access::Storage, 4 * BadIndex::WORDS as u64, Role::Status);
        }

        let Description { shaders, dispatches, .. } = &mut self.description;
        let position = shaders.iter().position(|known| *known == shader.wgsl).unwrap_or_else(|| {
            shaders.push(shader.wgsl.clone());
            shaders.len() - 1
        });
        let (label, workgroups) = (shader.label.clone(), dispatch.workgroups);
        dispatches.push(format::Dispatch { label, shader: position, workgroups, bindings });
    }
}

/// No profile has f64, so each field is one word.
fn fields(dispatch: &Dispatch, scalars: &[u64]) -> Vec<Field> {
    let fields = dispatch.shader.uniform_names().zip(&dispatch.uniforms);
    let field = |(name, word): (&str, &Word)| Field {
        name: name.into(),
        value: word.value(scalars, 0),
        argument: matches!(word, Word::Scalar(..)),
    };
    fields.map(field).collect()
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<_> = self.description.dispatches.iter().map(|dispatch| &dispatch.label).collect();
        f.debug_struct("Export").field("dispatches", &labels).finish_non_exhaustive()
    }
}
