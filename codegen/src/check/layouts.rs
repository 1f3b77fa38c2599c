//! Axes have extents, and the layout of a parameter fits it.

use cosize_layout::{Layout, OneToOne};

use super::{CheckError, Problem};
use crate::tile::*;

pub(super) fn check(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    axes(kernel, errors);
    errors.extend(kernel.params.iter().filter_map(|(_, param)| Some(inner(param).err()?.at(param.location))));
}

fn axes(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    for (id, axis) in kernel.axes.iter().filter(|(_, axis)| axis.fixed.is_none() && axis.computed.is_none()) {
        let binds = |param: &Param| match param.role {
            Role::Extent(axis) | Role::Index { into: axis, distinct: true, .. } if axis == id => true,
            Role::Segments { count, items } if count == id || items == id => true,
            _ => param.shape.contains(&id),
        };
        let mentions = |param: &&Param| matches!(param.role, Role::Index { into, .. } if into == id);
        let mut params = kernel.params.iter().map(|(_, param)| param);
        if !kernel.params.iter().any(|(_, param)| binds(param)) {
            let location = params.find(mentions).map(|param| param.location).unwrap_or_default();
            errors.push(Problem::UnboundAxis { axis: axis.name.clone() }.at(location));
        }
    }
}

type Checked = Result<(), Box<Problem>>;

pub(super) fn one_to_one(what: &'static str, layout: &Layout) -> Checked {
    match layout.one_to_one() {
        OneToOne::Proved => Ok(()),
        found => Err(Problem::NotOneToOne { what, layout: layout.clone(), found }.into()),
    }
}

fn inner(param: &Param) -> Checked {
    let Some(layout) = &param.inner else { return Ok(()) };
    let (modes, rank) = (layout.rank(), param.shape.len());
    if modes != rank {
        return Err(
            Problem::InnerRank { tensor: param.name.clone(), layout: layout.clone(), modes, rank }.into()
        );
    }
    if param.role.is_writable() { one_to_one("the layout of an output", layout) } else { Ok(()) }
}
