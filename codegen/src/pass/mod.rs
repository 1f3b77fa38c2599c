//! A pass: a call that one dispatch carries out, with its bindings and its [`Spec`].

mod bindings;
mod latitude;
mod scratch;
mod spec;
mod vectors;

use crate::arena::Id;
use crate::call::Call;
use crate::error::{PlanError, within};
use crate::schedule::{Distribution, Excess, Interior, excess};
use crate::target::Target;
use crate::tile::{Loop, Range, edit_spans, nest};
pub use bindings::{BufferRange, atomic_element};
pub use latitude::Latitude;
pub use scratch::{Scratch, ScratchTuple, SharedBuffer};
pub use spec::*;

/// llvmpipe silently ends a thread's loops after 65,535 turns in all, and watchdogs end long threads elsewhere.
pub const TURN_LIMIT: u64 = 60_000;

/// The turns that a loop may take in the place of code that is written out.
pub const MOST_ROLLED: u32 = 16;

pub fn grid_side(target: &Target) -> u64 {
    target.workgroups_per_axis.min(65_535).into()
}

impl Pass {
    /// Binds a call that has a schedule. One with no steps needs no pass.
    pub fn new(
        mut call: Call,
        job: &'static str,
        latitude: Latitude,
        target: &Target,
        scratch: &mut Scratch,
    ) -> Result<Option<Self>, PlanError> {
        let spares_checks = latitude < Latitude::Small;
        let distributions = call.distributions();
        loosen_chunks(&mut call, &distributions[0]);
        let (distribution, (loops, body)) = (&distributions[0], nest(&call.kernel.body));
        let workgroups = call.workgroups(&loops, distribution);
        if workgroups == 0 {
            return Ok(None);
        }
        within("threads in a workgroup", distribution.threads().into(), target.threads.into())?;
        if let Some(Excess { what, count, limit, .. }) = excess(&call.kernel, &distributions, target) {
            within(what, count, limit)?;
        }
        let turns = call.sure_turns(body, distribution);
        within("turns of one thread's loops", turns, TURN_LIMIT)?;
        let may_roll = call.kernel.stages_operands() && turns * u64::from(MOST_ROLLED + 1) <= TURN_LIMIT;
        within("workgroups", workgroups, grid_side(target).pow(2))?;

        // An extent of one is a class of its own: it folds away divisions and tests.
        for axis in call.kernel.axes.ids().filter(|axis| call.extents[axis.index()] == 1) {
            if latitude == Latitude::Exact
                || call.kernel.params.iter().any(|(_, own)| own.shape.contains(&axis))
            {
                call.kernel.axes[axis].fixed = Some(1);
            }
        }
        let mut interior =
            (spares_checks && call.kernel.primitive().is_none()).then(|| Interior::of(&call)).flatten();
        let mut in_range = Vec::new();
        if let Some(whole) = interior.take_if(|interior| interior.bounds.is_empty()) {
            (call, in_range) = (whole.call, whole.in_range);
        }
        // Where operands are reused their checks cost little, and a second version would double a long shader.
        let interior = interior.filter(|_| !call.kernel.stages_operands()).and_then(|mut interior| {
            let bounds = interior_tiles(&mut call, &interior, &loops, distribution)?;
            (interior.call.kernel.axes, interior.call.extents) =
                (call.kernel.axes.clone(), call.extents.clone());
            Some((interior, bounds))
        });
        let versions: Vec<_> =
            [&call].into_iter().chain(interior.iter().map(|(interior, _)| &interior.call)).collect();
        let bound = bindings::bind(&versions, &distributions, latitude, target, scratch)?;
        let spec_of = |version: usize, mut in_range: Vec<_>| {
            let (call, mut kernel) = (versions[version], versions[version].kernel.clone());
            in_range.extend(spares_checks.then(|| call.divided_subscripts()).into_iter().flatten());
            if latitude > Latitude::Exact {
                latitude::forget_guesses(&mut kernel.body);
            }
            let (tensors, bindings) = (bound.tensors[version].clone(), bound.bindings.clone());
            let edges = latitude.edges(call, &distributions);
            Spec { kernel, job, edges, tensors, bindings, in_range, may_roll, interior: None }
        };
        let mut spec = spec_of(0, in_range);
        spec.interior = interior.as_ref().map(|(interior, bounds)| {
            let mut spec = spec_of(1, interior.in_range.clone());
            for &(over, _) in bounds {
                spec.edges[over.index()].multiple = call.tile(over, distribution) as u32;
            }
            Box::new(InteriorTiles { spec, bounds: bounds.clone() })
        });
        Ok(Some(Self { call, spec, latitude, distributions, ranges: bound.ranges, workgroups }))
    }
}

/// A pass that has been bound.
pub struct Pass {
    pub call: Call,
    pub spec: Spec,
    pub latitude: Latitude,
    /// Of each of its [`Schedules`](crate::tile::Schedules).
    pub distributions: Vec<Distribution>,
    pub ranges: Vec<BufferRange>,
    pub workgroups: u64,
}

/// Lowering walks a chunk in whole tiles. One that was cut before its schedule was chosen may be none, and becomes a range.
fn loosen_chunks(call: &mut Call, distribution: &Distribution) {
    let mut body = std::mem::take(&mut call.kernel.body);
    edit_spans(&mut body, &mut |span| {
        if let Range::Chunk { length, .. } = span.range
            && !call.length(length).is_multiple_of(call.tile(span.over, distribution))
        {
            let [start, end] = call.kernel.bounds_of(span);
            span.range = Range::Data { start, end, typical: Some(call.extent(length)) };
        }
    });
    call.kernel.body = body;
}

/// The bounds of the tiles that lie wholly in `interior`, as new axes of `call`, if those are half of all.
fn interior_tiles(
    call: &mut Call,
    interior: &Interior,
    grid: &[Id<Loop>],
    distribution: &Distribution,
) -> Option<Vec<TileBounds>> {
    // With this many tiles along a loop, its ragged one may as well count as an edge.
    const MANY_TILES: u64 = 8;
    let (mut bounds, mut share) = (Vec::new(), 1.0);
    for &over in grid {
        let (extent, tile) = (call.loop_extent(over), call.tile(over, distribution));
        let trimmed = interior.bounds.iter().find(|(own, _)| *own == over).map(|(_, steps)| steps.clone());
        let is_ragged = extent > MANY_TILES * tile && !extent.is_multiple_of(tile);
        if let Some(steps) = trimmed.or(is_ragged.then_some(0..extent)) {
            let first = steps.start.next_multiple_of(tile);
            let length = (steps.end / tile * tile).checked_sub(first)?;
            share *= length as f64 / extent as f64;
            bounds.push((over, [("first", first), ("steps", length)]));
        }
    }
    let add = |(over, numbers): (Id<Loop>, [(&str, u64); 2])| {
        let dim = call.kernel.dims[call.kernel.loops[over].dim].name.clone();
        (over, numbers.map(|(what, number)| call.add_axis(&format!("{dim}_interior_{what}"), number as u32)))
    };
    (share >= 0.5).then(|| bounds.into_iter().map(add).collect())
}
