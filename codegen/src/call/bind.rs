//! Proves that a signature fits a kernel.

use super::{Argument, Call, CallError, Operand, Signature};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::{Axis, Given, Kernel, Op, Param, Role};
use cosize_layout::OneToOne;

impl Call {
    /// Binds the arguments to a kernel that has been checked.
    pub fn new(kernel: &Kernel, signature: &Signature) -> Result<Self, CallError> {
        let mut kernel = specialise(kernel, signature)?;
        let mut extents = unify_extents(&kernel, signature)?;
        let open = super::ranges::open_axes(&kernel);
        compute_extents(&mut kernel, &mut extents)?;
        super::ranges::shorten(&kernel, &open, &mut extents);
        let arguments = || kernel.params.iter().map(|(_, param)| param).zip(&signature.arguments);
        let operands = arguments().map(|(param, argument)| operand(param, argument, signature));
        let operands = operands.collect::<Result<_, _>>()?;
        check_outputs(&arguments().collect::<Vec<_>>())?;
        let pending = super::races::prove(&kernel, &extents)?;
        super::subscripts::spell_out(&mut kernel, &extents);
        Ok(Self {
            kernel,
            extents,
            operands,
            buffers: signature.buffers.to_vec(),
            pending,
            has_class_schedule: false,
            rounding: None,
        })
    }
}

fn mismatch(expected: String, found: impl ToString) -> CallError {
    CallError::Mismatch { expected, found: found.to_string() }
}

/// Fills in the types and index policies, and checks the kind and type of each argument.
fn specialise(kernel: &Kernel, signature: &Signature) -> Result<Kernel, CallError> {
    if signature.types.len() != kernel.generics.len() {
        return Err(mismatch(format!("{} type arguments", kernel.generics.len()), signature.types.len()));
    }
    if signature.arguments.len() != kernel.params.len() {
        return Err(mismatch(format!("{} arguments", kernel.params.len()), signature.arguments.len()));
    }
    let mut kernel = kernel.clone();
    for (id, &dtype) in kernel.generics.ids().zip(&signature.types) {
        let generic = &mut kernel.generics[id];
        if !generic.bound.admits(dtype) {
            return Err(mismatch(format!("`{}: {:?}`", generic.name, generic.bound), dtype));
        }
        generic.dtype = dtype;
    }
    for (id, argument) in kernel.params.ids().zip(&signature.arguments) {
        let stored = kernel.stored(id);
        let param = &mut kernel.params[id];
        match (&mut param.role, argument) {
            (Role::Scalar, Argument::Scalar(dtype))
            | (Role::In | Role::Out | Role::InOut, Argument::Tensor(dtype, _))
                if *dtype == stored => {}
            (Role::Extent(_), Argument::Extent(_)) | (Role::Segments { .. }, Argument::Segments { .. }) => {}
            (Role::Index { distinct, policy, .. }, Argument::Index(index))
                if (index.distinct || !*distinct)
                    && matches!(index.dtype, Dtype::I32 | Dtype::U32 | Dtype::I64) =>
            {
                (*distinct, *policy, param.ty) = (index.distinct, index.policy, index.dtype.into());
            }
            (role, _) => {
                let expected = format!("`{}` to be {role:?} of {stored}", param.name);
                return Err(mismatch(expected, format_args!("{argument:?}")));
            }
        }
    }
    Ok(kernel)
}

/// The extent of each axis so far, with the parameter that gave it unless the kernel fixes it.
struct Extents<'a> {
    kernel: &'a Kernel,
    known: Vec<Option<(u64, Option<&'a Param>)>>,
}

impl<'a> Extents<'a> {
    fn bind(&mut self, axis: Id<Axis>, extent: u64, param: &'a Param) -> Result<(), CallError> {
        let name = || match &self.kernel.axes[axis] {
            Axis { fixed: Some(extent), .. } => format!("Fixed<{extent}>"),
            other => other.name.clone(),
        };
        let (first, source) = *self.known[axis.index()].get_or_insert((extent, Some(param)));
        if first == extent {
            return Ok(());
        }
        let place =
            |param: Option<&Param>| param.map_or("the kernel".into(), |param| format!("`{}`", param.name));
        Err(CallError::Extents {
            axis: name(),
            first: (place(source), first),
            second: (place(Some(param)), extent),
        })
    }

    fn bind_argument(&mut self, param: &'a Param, argument: &Argument) -> Result<(), CallError> {
        if let Some((_, view)) = argument.view() {
            let shape: Vec<i64> = view.layout.modes().map(|mode| mode.size()).collect();
            if shape.len() != param.shape.len() {
                return Err(CallError::Rank {
                    argument: param.name.clone(),
                    expected: param.shape.len(),
                    shape,
                });
            }
            for (&axis, extent) in param.shape.iter().zip(shape) {
                self.bind(axis, extent as u64, param)?;
            }
        }
        match (param.role, argument) {
            (Role::Extent(axis), Argument::Extent(extent)) => self.bind(axis, *extent, param),
            (Role::Index { into, .. }, Argument::Index(index)) => {
                index.target.map_or(Ok(()), |target| self.bind(into, target.into(), param))
            }
            (Role::Segments { count, items }, Argument::Segments { view, items: total, .. }) => {
                self.bind(count, (view.layout.size() - 1) as u64, param)?;
                self.bind(items, (*total).into(), param)
            }
            _ => Ok(()),
        }
    }
}

fn unify_extents(kernel: &Kernel, signature: &Signature) -> Result<Vec<u64>, CallError> {
    let known = kernel.axes.iter().map(|(_, axis)| Some((axis.fixed?.into(), None))).collect();
    let mut extents = Extents { kernel, known };
    for ((_, param), argument) in kernel.params.iter().zip(&signature.arguments) {
        extents.bind_argument(param, argument)?;
    }
    let axes = kernel.axes.iter().zip(extents.known);
    axes.map(|((_, axis), known)| match known {
        Some((extent, _)) => Ok(extent),
        None if axis.computed.is_some() => Ok(0),
        None => Err(CallError::UnknownExtent { axis: axis.name.clone() }),
    })
    .collect()
}

/// Fills in the extents that are computed from the others.
fn compute_extents(kernel: &mut Kernel, extents: &mut [u64]) -> Result<(), CallError> {
    for axis in kernel.axes.ids() {
        let Some(value) = kernel.axes[axis].computed.take() else { continue };
        let extent =
            kernel.evaluate(value, Given { extents: Some(extents), scalars: None }).map_err(|reason| {
                let operands =
                    kernel.closure([value]).into_iter().filter_map(|value| match kernel.values[value].op {
                        Op::Extent(axis) => Some((kernel.axes[axis].name.clone(), extents[axis.index()])),
                        _ => None,
                    });
                let (extent, reason) = (kernel.axes[axis].name.clone(), reason.to_string());
                CallError::ComputedExtent { extent, operands: operands.collect(), reason }
            })?;
        extents[axis.index()] = extent as u64;
    }
    Ok(())
}

fn operand(param: &Param, argument: &Argument, signature: &Signature) -> Result<Option<Operand>, CallError> {
    let Some((_, view)) = argument.view() else { return Ok(None) };
    for (dtype, view) in argument.views() {
        let elements = signature.buffers.get(view.buffer).map_or(0, |bytes| dtype.count_in(bytes.0));
        if !view.fits(elements) {
            return Err(CallError::OutsideBuffer {
                argument: param.name.clone(),
                view: view.to_string(),
                elements,
            });
        }
    }
    let view = match &param.inner {
        Some(inner) if view.layout.size() > 0 => {
            view.factored(inner).ok_or_else(|| CallError::InnerLayout {
                argument: param.name.clone(),
                inner: inner.to_string(),
                layout: view.layout.to_string(),
            })?
        }
        _ => view.clone(),
    };
    Ok(Some(match argument {
        Argument::Index(index) => Operand { groups: index.groups.clone(), ..view.into() },
        &Argument::Segments { longest, holds_all, .. } => Operand { longest, holds_all, ..view.into() },
        _ => view.into(),
    }))
}

fn check_outputs(arguments: &[(&Param, &Argument)]) -> Result<(), CallError> {
    for (position, (param, argument)) in arguments.iter().enumerate() {
        let Some((dtype, view)) = argument.view().filter(|_| param.role.is_writable()) else { continue };
        match view.layout.one_to_one() {
            OneToOne::Proved => {}
            verdict => {
                return Err(CallError::NotOneToOne {
                    argument: param.name.clone(),
                    layout: view.layout.to_string(),
                    verdict: verdict.to_string(),
                });
            }
        }
        for (other, argument) in arguments[..position].iter().chain(&arguments[position + 1..]) {
            let mut theirs = argument.views();
            if let Some((_, theirs)) = theirs.find(|(ty, theirs)| !view.is_disjoint(dtype, theirs, *ty)) {
                return Err(CallError::Overlap {
                    output: param.name.clone(),
                    other: other.name.clone(),
                    views: (view.to_string(), theirs.to_string()),
                });
            }
        }
    }
    Ok(())
}
