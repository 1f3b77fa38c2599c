//! Each schedule covers its tile, and the schedules of one kernel fit together.

use super::layouts::one_to_one;
use super::{CheckError, Problem};
use crate::arena::Id;
use crate::schedule::{Distribution, Excess, excess};
use crate::target::Target;
use crate::tile::*;

/// The width of an offset into shared memory. No device has that many elements of it.
const SHARED_BITS: u32 = 20;

type Checked<T = ()> = Result<T, Box<Problem>>;

pub(super) fn check(kernel: &Kernel, errors: &mut Vec<CheckError>) {
    let Some(distributions) = fit_together(kernel, errors) else { return };
    errors.extend(excess(kernel, &distributions, &Target::PORTABLE).map(
        |Excess { statement, what, count, limit }| {
            let schedule = statement.schedule().or(kernel.schedule.as_ref()).expect("it has a distribution");
            let line = kernel.location(statement).line;
            Problem::TooMuchForAThread { what, count, limit, line }.at(schedule.location)
        },
    ));
}

/// All but the limits on a thread. Gives the distribution of each of the [`Schedules`], if they all have one.
pub(super) fn fit_together(kernel: &Kernel, errors: &mut Vec<CheckError>) -> Option<Vec<Distribution>> {
    let mut copies = Vec::new();
    walk(&kernel.body, &mut |statement, _| {
        if let Statement::Copy(copy) = statement {
            copies.push(copy);
        }
    });
    let Some(whole) = &kernel.schedule else {
        errors.extend(copies.iter().map(|copy| Problem::CopyNeedsSchedule.at(copy.location)));
        if copies.is_empty() && kernel.has_own_schedules() {
            errors.push(Problem::Malformed("only a statement has a schedule").at(Location::default()));
        }
        return None;
    };
    let threads = match Distribution::new(&whole.tile, &whole.threads) {
        Ok(distribution) => distribution.threads(),
        Err(error) => {
            errors.push(Problem::Schedule(error).at(whole.location));
            return None;
        }
    };
    let schedules = Schedules::of(kernel);
    let distribute = |own: &&Schedule| {
        distribution(kernel, whole, threads, own)
            .map_err(|problem| errors.push(problem.at(own.location)))
            .ok()
    };
    let distributions: Vec<_> = schedules.all().iter().map(distribute).collect();
    if distributions.len() == 1 && copies.is_empty() {
        return distributions.into_iter().collect();
    }

    let dependencies = Dependencies::new(kernel);
    for copy in copies {
        let checked = within_its_tile(kernel, whole, copy, &dependencies).and_then(|()| via(copy));
        errors.extend(checked.err().map(|problem| problem.at(copy.location)));
    }
    let distributions: Vec<_> = distributions.into_iter().collect::<Option<_>>()?;
    results_stay(kernel, &schedules, &distributions, &dependencies, errors);
    Some(distributions)
}

fn distribution(kernel: &Kernel, whole: &Schedule, threads: u32, own: &Schedule) -> Checked<Distribution> {
    if let Some(&(dim, extent)) = own.tile.iter().find(|&&(dim, extent)| whole.extent(dim) != extent) {
        let axis = kernel.dims[dim].name.clone();
        return Err(Problem::TilesDiffer { axis, extent, other: whole.extent(dim) }.into());
    }
    let distribution = Distribution::within(&whole.tile, own).map_err(Problem::Schedule)?;
    match distribution.threads() {
        own if own == threads => Ok(distribution),
        own => Err(Problem::ThreadsDiffer { own, threads }.into()),
    }
}

fn within_its_tile(
    kernel: &Kernel,
    whole: &Schedule,
    copy: &SharedCopy,
    dependencies: &Dependencies,
) -> Checked {
    let mut dims = dependencies.of_all(copy.values.iter().copied()).iter().map(|over| kernel.loops[over].dim);
    match dims.find(|&dim| copy.schedule.extent(dim) == 1 && whole.extent(dim) > 1) {
        Some(dim) => {
            Err(Problem::OutsideItsTile { axis: kernel.dims[dim].name.clone(), extent: whole.extent(dim) }
                .into())
        }
        None => Ok(()),
    }
}

fn via(copy: &SharedCopy) -> Checked {
    let tile =
        copy.schedule.tile.iter().fold(1, |size: u64, &(_, extent)| size.saturating_mul(extent.into()));
    let limit = 1 << SHARED_BITS;
    if tile > limit as u64 {
        return Err(Problem::TooMany {
            what: "elements in shared memory",
            count: tile as usize,
            limit: limit as usize,
        }
        .into());
    }
    let Some(SharedLayout { layout, swizzle: (bits, base, shift) }) = &copy.via else { return Ok(()) };
    if u64::try_from(layout.size()) != Ok(tile) {
        return Err(Problem::StagingSize { size: layout.size(), tile }.into());
    }
    if let Some(offset) = layout.offsets().find(|offset| !(0..limit).contains(offset)) {
        return Err(Problem::StagingOffset { offset, limit }.into());
    }
    // The two bit fields do not overlap, so the swizzle is its own inverse.
    let reach = [*bits, *base, shift.unsigned_abs()].into_iter().map(u64::from).sum::<u64>();
    if shift.unsigned_abs() < *bits || reach > SHARED_BITS.into() {
        return Err(Problem::SwizzleTooWide { bits: SHARED_BITS }.into());
    }
    one_to_one("`via`", layout)
}

/// The result of a reduction or scan is used only by threads that hold it.
fn results_stay(
    kernel: &Kernel,
    schedules: &Schedules<'_>,
    distributions: &[Distribution],
    dependencies: &Dependencies,
    errors: &mut Vec<CheckError>,
) {
    let mut makers = vec![None; kernel.values.len()];
    walk(&kernel.body, &mut |statement, _| {
        if let Statement::Reduce { results, .. } | Statement::Scan(Scan { results, .. }) = statement {
            results.iter().for_each(|result| makers[result.index()] = Some(statement));
        } else if let Statement::Iterate(Iteration { span, state, results, legs, .. }) = statement {
            // Only the threads of its own layout know whether it has ended.
            let coordinate = (legs.len() > 1).then_some(&kernel.loops[span.over].coordinate);
            state
                .iter()
                .chain(results)
                .chain(coordinate)
                .for_each(|own| makers[own.index()] = Some(statement));
        }
    });
    walk(&kernel.body, &mut |statement, spans| {
        let user = &distributions[schedules.number(statement)];
        let is_elsewhere = |value: Id<Value>| {
            let maker = makers[value.index()]?;
            let mut dims = dependencies.of(value).iter().map(|over| kernel.loops[over].dim);
            let dim = dims
                .find(|&dim| !user.agrees_with(&distributions[schedules.number(maker)], [dim].into_iter()))?;
            Some(Problem::ResultElsewhere {
                axis: kernel.dims[dim].name.clone(),
                line: kernel.location(maker).line,
            })
        };
        // A statement's masks are made from the bounds of the ranges around it.
        let steps = spans.iter().flat_map(|span| {
            span.range.bounds().into_iter().flatten().chain([kernel.loops[span.over].coordinate])
        });
        let problem =
            kernel.closure(statement.operands().into_iter().chain(steps)).into_iter().find_map(is_elsewhere);
        errors.extend(problem.map(|problem| problem.at(kernel.location(statement))));
    });
}
