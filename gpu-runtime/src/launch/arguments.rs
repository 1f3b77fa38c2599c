//! A launch's arguments, split into what its plan depends on and what it does not.

use std::sync::Arc;

use cosize_codegen::arena::Id;
use cosize_codegen::call::{Argument, Bytes, IndexArgument, SavedGroups, Signature, View};
use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Kernel, Param};
use smallvec::SmallVec;

use crate::device::Promises;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Key, Launch};
use crate::index::{Distinct, Indices, Segments};
use crate::tensor::{AnyTensor, Tensor};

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

    pub(crate) fn bits(dtype: Dtype, bits: u64) -> Self {
        Self(Kind::Scalar(dtype, bits))
    }

    pub fn scalar<T: Element>(value: T) -> Self {
        Self(Kind::Scalar(T::DTYPE, bits(value)))
    }
}

/// A scalar, as a launch holds it.
pub(crate) fn bits<T: Element>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    u64::from_le_bytes(bytes) & u64::MAX >> (64 - T::DTYPE.bits())
}

/// The launch of a kernel, whose number is `id`, on these arguments.
pub(super) fn launch<'a>(
    gpu: &Gpu,
    (id, kernel): &'a (u64, Arc<Kernel>),
    types: &[Dtype],
    args: &[Arg<'a>],
) -> Result<Launch<'a>> {
    let signature = Signature { types: SmallVec::from_slice(types), ..Signature::default() };
    let key = Key { kernel: *id, signature, permutations: Vec::new() };
    let launch = Launch {
        kernel,
        key,
        storages: SmallVec::new(),
        scalars: SmallVec::new(),
        promises: Promises::default(),
    };
    let mut binder = Binder { gpu, launch };
    let mut arguments = Vec::with_capacity(args.len());
    for (param, arg) in args.iter().enumerate() {
        arguments.push(binder.add(Id::new(param), arg.0)?);
    }
    let mut launch = binder.launch;
    launch.key.signature.arguments = arguments;
    launch.key.signature.buffers = launch.storages.iter().map(|storage| Bytes(storage.capacity)).collect();
    Ok(launch)
}

struct Binder<'a, 'g> {
    gpu: &'g Gpu,
    launch: Launch<'a>,
}

impl<'a> Binder<'a, '_> {
    fn add(&mut self, param: Id<Param>, kind: Kind<'a>) -> Result<Argument> {
        self.launch.scalars.push(if let Kind::Scalar(_, bits) = kind { bits } else { 0 });
        Ok(match kind {
            Kind::Scalar(dtype, _) => Argument::Scalar(dtype),
            Kind::Extent(extent) => Argument::Extent(extent as u64),
            Kind::Tensor(tensor) => Argument::Tensor(tensor.dtype, self.view(param, tensor)?),
            Kind::Indices(indices) => self.index(param, &indices.tensor, indices)?,
            Kind::Distinct(distinct) => self.index(param, &distinct.positions.any, &distinct.into())?,
            Kind::Segments(Segments { offsets, items, longest, holds_all }) => Argument::Segments {
                view: self.trusted(param, &offsets.any)?,
                items: *items,
                longest: *longest,
                holds_all: *holds_all,
            },
        })
    }

    fn index(&mut self, param: Id<Param>, tensor: &'a AnyTensor, indices: &Indices<'a>) -> Result<Argument> {
        let view = if indices.distinct { self.trusted(param, tensor)? } else { self.view(param, tensor)? };
        if indices.distinct
            && indices.all_present
            && indices.target.map(i64::from) == Some(view.layout.size())
        {
            self.launch.key.permutations.push(param);
        }
        let groups = match indices.groups {
            Some(groups) => Some(Box::new(SavedGroups {
                order: self.trusted(param, &groups.order().positions.any)?,
                offsets: self.trusted(param, &groups.segments().offsets.any)?,
                touched: self.trusted(param, &groups.touched().positions.any)?,
            })),
            None => None,
        };
        let Indices { policy, target, distinct, .. } = *indices;
        Ok(Argument::Index(IndexArgument { dtype: tensor.dtype, view, policy, target, distinct, groups }))
    }

    /// A view whose contents the shaders rely on.
    fn trusted(&mut self, param: Id<Param>, tensor: &'a AnyTensor) -> Result<View> {
        tensor.storage.promise.iter().for_each(|promise| self.launch.promises.need(promise));
        self.view(param, tensor)
    }

    fn view(&mut self, param: Id<Param>, tensor: &'a AnyTensor) -> Result<View> {
        let Launch { kernel, storages, promises, .. } = &mut self.launch;
        // One argument too many is refused with the rest of the signature.
        if param.index() < kernel.params.len() {
            let Param { name, role, .. } = &kernel.params[param];
            if !Arc::ptr_eq(&tensor.owner, &self.gpu.shared) {
                return Err(Error::WrongDevice { kernel: kernel.name.clone(), argument: name.clone() });
            }
            if role.is_writable() && tensor.storage.is_frozen() {
                return Err(Error::ReadOnly {
                    what: format!("the output `{name}` of kernel `{}`", kernel.name),
                });
            }
            if role.is_writable() && promises.keeps.is_none() {
                promises.keeps.clone_from(&tensor.storage.promise);
            }
        }
        let buffer = storages.iter().position(|known| known.is(&tensor.storage)).unwrap_or_else(|| {
            storages.push(&tensor.storage);
            storages.len() - 1
        });
        Ok(View { buffer, offset: tensor.offset, layout: tensor.layout.clone() })
    }
}
