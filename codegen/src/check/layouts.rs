//! Axes have extents, and every layout fits what it lays out.

use cosize_layout::{Layout, OneToOne};

use super::{CheckError, Problem};
use crate::schedule::Distribution;
use crate::tile::*;

/// The width of an offset into shared memory. No device has that many elements of it.
const STAGING_BITS: u32 = 20;

pub(super) fn check(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    axes(kernel, errors);
    errors.extend(kernel.params.iter().filter_map(|(_, param)| Some(inner(param).err()?.at(param.location))));
    schedule(kernel, errors);
}

pub(super) fn schedule(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    let mut restages = Vec::new();
    walk(&kernel.body, &mut |statement, _| {
        if let Statement::Restage(restage) = statement {
            restages.push(restage);
        }
    });
    let Some(schedule) = &kernel.schedule else {
        return errors
            .extend(restages.iter().map(|restage| Problem::RestageNeedsSchedule.at(restage.location)));
    };
    match Distribution::new(&schedule.tile, &schedule.threads) {
        Err(error) => errors.push(Problem::Schedule(error).at(schedule.location)),
        Ok(first) => {
            let refusal = |it: &&Restage| Some(restage(schedule, &first, it).err()?.at(it.location));
            errors.extend(restages.iter().filter_map(refusal));
        }
    }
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

fn one_to_one(what: &'static str, layout: &Layout) -> Checked {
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

fn restage(schedule: &Schedule, first: &Distribution, restage: &Restage) -> Checked {
    let second = Distribution::new(&schedule.tile, &restage.to).map_err(Problem::Schedule)?;
    if second.threads() != first.threads() {
        let [threads, to] = [first, &second].map(|distribution| distribution.threads().into());
        return Err(Problem::RestageChangesThreads { threads, to }.into());
    }
    let Some(Staging { layout, swizzle: (bits, base, shift) }) = &restage.via else { return Ok(()) };
    let tile = schedule.tile.iter().map(|&(_, extent)| u64::from(extent)).product();
    if u64::try_from(layout.size()) != Ok(tile) {
        return Err(Problem::StagingSize { size: layout.size(), tile }.into());
    }
    if let Some(offset) = layout.offsets().find(|offset| !(0..1 << STAGING_BITS).contains(offset)) {
        return Err(Problem::StagingOffset { offset, limit: 1 << STAGING_BITS }.into());
    }
    // The two bit fields do not overlap, so the swizzle is its own inverse.
    let reach = [*bits, *base, shift.unsigned_abs()].into_iter().map(u64::from).sum::<u64>();
    if shift.unsigned_abs() < *bits || reach > STAGING_BITS.into() {
        return Err(Problem::SwizzleTooWide { bits: STAGING_BITS }.into());
    }
    one_to_one("`via`", layout)
}
