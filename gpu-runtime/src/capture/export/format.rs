//! The JSON of an export. `docs/interop.md` says what each field means.

use cosize_codegen::dtype::Dtype;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Description {
    /// The least that a host must follow so as not to go wrong. A new field alone does not change it.
    version: u32,
    profile: &'static str,
    features: &'static [&'static str],
    pub tensors: Vec<Tensor>,
    pub buffers: Vec<Buffer>,
    pub dispatches: Vec<Dispatch>,
    pub shaders: Vec<String>,
}

impl Description {
    pub fn new(profile: &'static str, features: &'static [&'static str]) -> Self {
        Self { version: 1, profile, features, ..Self::default() }
    }

    pub fn add_tensor(&mut self, tensor: Tensor, dtype: Dtype) {
        if dtype.bits() == 4 {
            self.version = self.version.max(2);
        }
        self.tensors.push(tensor);
    }
}

#[derive(Serialize)]
pub struct Tensor {
    pub name: String,
    pub buffer: usize,
    pub r#type: &'static str,
    pub shape: Vec<usize>,
    pub offset: usize,
    pub layout: String,
}

#[derive(Serialize)]
pub struct Buffer {
    pub label: String,
    pub bytes: u64,
    #[serde(flatten)]
    pub role: Role,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "kebab-case")]
pub enum Role {
    Tensor,
    Scratch,
    Uniforms { fields: Vec<Field> },
    Status,
}

#[derive(Serialize)]
pub struct Field {
    pub name: String,
    pub value: u32,
    pub argument: bool,
}

#[derive(Serialize)]
pub struct Dispatch {
    pub label: String,
    pub shader: usize,
    pub workgroups: [u32; 3],
    pub bindings: Vec<Binding>,
}

#[derive(Serialize)]
pub struct Binding {
    pub group: u32,
    pub binding: usize,
    pub name: String,
    pub r#type: Access,
    pub buffer: usize,
    pub offset: u64,
    pub size: u64,
}

/// WebGPU's `GPUBufferBindingType`.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnlyStorage,
    Storage,
    Uniform,
}
