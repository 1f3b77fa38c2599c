//! A launch's arguments, split into what its plan depends on and what it does not.

use std::sync::Arc;

use cosize_codegen::arena::Id;
use cosize_codegen::call::{Argument, Bytes, IndexArgument, SavedGroups, Signature, View};
use cosize_codegen::dtype::Dtype;
use cosize_codegen::ir::{Kernel, Param, Role};
use smallvec::SmallVec;

use super::Prepared;
use crate::faults::{Source, Sources};
use crate::storage::Storage;
use crate::tensor::AnyTensor;
use crate::{Distinct, Element, Error, Gpu, Indices, Result, Segments, Tensor, lock};

/// The argument for one parameter of a kernel.
#[derive(Clone, Copy)]
pub struct Arg<'a>(Kind<'a>);

#[derive(Clone, Copy)]
enum Kind<'a> {
    Scalar(Dtype, u64),
    Extent(usize),
    Tensor(&'a AnyTensor),
    Indices(&'a Indices<'a>),
    Distinct(&'a Distinct),
    Segments(&'a Segments),
}

#[allow(missing_docs)]
impl<'a> Arg<'a> {
    pub fn tensor<T: Element>(tensor: &'a Tensor<T>) -> Self {
        Self::any(&tensor.any)
    }

    pub(crate) fn any(tensor: &'a AnyTensor) -> Self {
        Self(Kind::Tensor(tensor))
    }

    pub fn indices(indices: &'a Indices<'_>) -> Self {
        Self(Kind::Indices(indices))
    }

    pub fn distinct(distinct: &'a Distinct) -> Self {
        Self(Kind::Distinct(distinct))
    }

    pub fn segments(segments: &'a Segments) -> Self {
        Self(Kind::Segments(segments))
    }

    pub fn extent(extent: usize) -> Self {
        Self(Kind::Extent(extent))
    }

    pub fn scalar<T: Element>(value: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self(Kind::Scalar(T::DTYPE, u64::from_le_bytes(bytes)))
    }
}

/// What a signature leaves out.
#[derive(Default)]
pub(crate) struct Arguments<'a> {
    /// By buffer.
    pub storages: SmallVec<[&'a Arc<Storage>; 8]>,
    /// By parameter: the bits of a scalar.
    pub scalars: SmallVec<[u64; 8]>,
    /// Each view, with its parameter.
    pub tensors: SmallVec<[(Id<Param>, &'a AnyTensor); 8]>,
}

impl<'a> Arguments<'a> {
    pub fn new(gpu: &Gpu, kernel: &Kernel, types: &[Dtype], args: &[Arg<'a>]) -> Result<(Signature, Self)> {
        let mut this = Self::default();
        let arguments = args.iter().enumerate().map(|(param, arg)| this.add(Id::new(param), arg.0)).collect();
        for &(param, tensor) in this.tensors.iter().filter(|(param, _)| param.index() < kernel.params.len()) {
            let Param { name, role, .. } = &kernel.params[param];
            if !Arc::ptr_eq(&tensor.storage.owner, &gpu.shared) {
                return Err(Error::WrongDevice { kernel: kernel.name.clone(), argument: name.clone() });
            }
            if role.is_writable() && tensor.storage.is_frozen() {
                return Err(Error::ReadOnly {
                    what: format!("the output `{name}` of kernel `{}`", kernel.name),
                });
            }
        }
        let buffers = this.storages.iter().map(|storage| Bytes(storage.capacity)).collect();
        Ok((Signature { types: SmallVec::from_slice(types), arguments, buffers }, this))
    }

    fn add(&mut self, param: Id<Param>, kind: Kind<'a>) -> Argument {
        self.scalars.push(if let Kind::Scalar(_, bits) = kind { bits } else { 0 });
        match kind {
            Kind::Scalar(dtype, _) => Argument::Scalar(dtype),
            Kind::Extent(extent) => Argument::Extent(extent as u64),
            Kind::Tensor(tensor) => Argument::Tensor(tensor.dtype, self.view(param, tensor)),
            Kind::Indices(indices) => self.index(param, &indices.tensor, indices),
            Kind::Distinct(distinct) => self.index(param, &distinct.positions.any, &distinct.into()),
            Kind::Segments(Segments { offsets, items, longest }) => {
                Argument::Segments { view: self.view(param, &offsets.any), items: *items, longest: *longest }
            }
        }
    }

    fn index(&mut self, param: Id<Param>, tensor: &'a AnyTensor, indices: &Indices<'a>) -> Argument {
        Argument::Index(IndexArgument {
            dtype: tensor.dtype,
            view: self.view(param, tensor),
            policy: indices.policy,
            target: indices.target,
            distinct: indices.distinct,
            groups: indices.groups.map(|groups| {
                Box::new(SavedGroups {
                    order: self.view(param, &groups.order().positions.any),
                    offsets: self.view(param, &groups.segments().offsets.any),
                    touched: self.view(param, &groups.touched().positions.any),
                })
            }),
        })
    }

    fn view(&mut self, param: Id<Param>, tensor: &'a AnyTensor) -> View {
        self.tensors.push((param, tensor));
        let buffer = self.storages.iter().position(|known| known.is(&tensor.storage)).unwrap_or_else(|| {
            self.storages.push(&tensor.storage);
            self.storages.len() - 1
        });
        View { buffer, offset: tensor.offset, layout: tensor.layout.clone() }
    }

    /// Makes the outputs depend on all that the inputs do, and on the launch itself.
    pub fn pass_faults(&self, prepared: &Prepared, own: &[Source]) {
        let role = |param| prepared.call.kernel().params[param].role;
        let mut sources = Sources::default();
        for (_, tensor) in self.tensors.iter().filter(|(param, _)| role(*param) != Role::Out) {
            tensor.add_sources(&mut sources);
        }
        own.iter().for_each(|source| sources.add(source));
        for (param, tensor) in self.tensors.iter().filter(|(param, _)| role(*param).is_writable()) {
            if let Some(region) = tensor.region() {
                lock(&tensor.storage.faults).write(&region, prepared.overwritten[param.index()], &sources);
            }
        }
    }
}
