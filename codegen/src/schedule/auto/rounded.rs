//! The schedule of a small call, which is chosen for rounded lengths, so that an axis can grow under few shaders.

use cosize_layout::{Layout, Leaf};

use super::share::shares;
use crate::arena::Id;
use crate::call::{COORDINATES, Call, View};
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::{Param, Range, edit_spans};

/// What a length is rounded up to: 1, a row that a few threads cover, or one that takes a workgroup. More steps
/// leave fewer lanes idle, and take more shaders for an axis that grows.
pub const LENGTHS: [u64; 3] = [1, 64, 4096];
/// The turns of one thread. More spare a growing reduction the shaders of a split, and make it wait longer.
pub const MOST_TURNS: u64 = 32;
/// Up to this, a length is likely that of a window or a point, which a schedule covers exactly.
const SHORT: u64 = 16;
/// The share of the lanes that must have work, unless they are few.
const LEAST_BUSY: f64 = 0.75;

pub fn round(length: u64) -> u64 {
    LENGTHS.into_iter().find(|&own| length <= own).unwrap_or(LENGTHS[2])
}

/// Whether these lengths, each with its tile, are small, and leave few lanes idle. A step has `weight`.
pub fn is_cheap(dims: impl Iterator<Item = (u64, u64)>, weight: u64, tuning: &Tuning) -> bool {
    let (steps, lanes) = dims.fold((weight, weight), |(steps, lanes), (length, tile)| {
        (steps.saturating_mul(length), lanes.saturating_mul(length.next_multiple_of(tile)))
    });
    steps <= tuning.class_steps && (lanes <= tuning.class_lanes || steps as f64 >= LEAST_BUSY * lanes as f64)
}

/// Gives a schedule to a small call whose lengths have been rounded.
pub fn choose_rounded(rounded: &mut Call, target: &Target, tuning: &Tuning) {
    // Rounding has added steps that the call does not have.
    super::choose_exactly(rounded, target, &Tuning { short_steps: u64::MAX, ..tuning.clone() });
}

/// Gives a small `call` the schedule of its class. If that would cost too much, its lengths become powers of two instead.
/// A large one only disregards where its minor outputs lie.
pub(super) fn choose(call: &mut Call, target: &Target, tuning: &Tuning) -> Option<()> {
    (tuning.class_steps > 0).then_some(())?;
    if call.work() > tuning.class_steps {
        let is_moved = |&param: &Id<Param>| call.is_minor_output(param) && !call.lies_on_vectors(param);
        let moved = Vec::from_iter(call.tensors_in_use().into_iter().filter(is_moved));
        (!moved.is_empty()).then_some(())?;
        let mut own = stand_in(call, |length| length, |param| moved.contains(&param).then_some(true))?;
        super::choose_exactly(&mut own, target, tuning);
        adopt(call, own);
        return Some(());
    }
    let mut rounded = stand_in(call, round, |_| Some(true))?;
    choose_rounded(&mut rounded, target, tuning);
    let (schedule, shares) = (rounded.kernel.schedule.as_ref()?, shares(call));
    let dims = || shares.iter().map(|share| (share.length, u64::from(schedule.extent(share.dim))));
    let serial = dims().zip(&shares).filter(|(_, share)| share.serial_loops > 0);
    let turns: u64 = serial.map(|((length, tile), _)| length.div_ceil(tile)).product();
    let has_class = is_cheap(dims(), call.weight() * call.store_weight(), tuning) && turns <= MOST_TURNS;
    if !has_class {
        let round = |length: u64| if length <= SHORT { length } else { length.next_power_of_two() };
        rounded = stand_in(call, round, |param| Some(call.is_minor(param) || call.lies_on_vectors(param)))?;
        choose_rounded(&mut rounded, target, tuning);
    }
    adopt(call, rounded);
    call.has_class_schedule = has_class;
    Some(())
}

fn adopt(call: &mut Call, rounded: Call) {
    // A kernel that gains a copy has no range.
    match rounded.kernel.values.len() == call.kernel.values.len() {
        true => call.kernel.schedule = rounded.kernel.schedule,
        false => call.kernel = rounded.kernel,
    }
}

/// `call` with rounded lengths, and views that lie on the widest vectors, on none, or as they did. Those do not go
/// together, so it serves only to choose a schedule.
fn stand_in(
    call: &Call,
    round: impl Fn(u64) -> u64,
    is_aligned: impl Fn(Id<Param>) -> Option<bool>,
) -> Option<Call> {
    let spans = call.all_spans();
    // A chunk is whole tiles of a schedule that is settled.
    spans.iter().all(|span| !matches!(span.range, Range::Chunk { .. })).then_some(())?;
    let mut rounded = call.clone();
    edit_spans(&mut rounded.kernel.body, &mut |span| {
        let usual = call.typical_length(span);
        let usual = if usual == 0 { 0 } else { u32::try_from(round(usual)).unwrap_or(u32::MAX) };
        match &mut span.range {
            Range::Data { typical, .. } => *typical = Some(usual),
            &mut (Range::Segment { start, end, .. } | Range::Between { start, end, .. }) => {
                span.range = Range::Between { start, end, typical: usual.max(1) }
            }
            _ => {}
        }
    });
    for (id, _) in call.kernel.axes.iter().filter(|(_, axis)| axis.fixed.is_none()) {
        rounded.extents[id.index()] = round(call.length(id));
    }
    for param in call.tensors_in_use() {
        let view = &call.operand(param).view;
        let is_plain = view.buffer != COORDINATES && call.kernel.params[param].inner.is_none();
        let Some(is_aligned) = is_aligned(param).filter(|_| is_plain) else { continue };
        let modes = call.leaves(param);
        let (dense, lanes) = (call.dense_modes(param, &modes), call.kernel.stored(param).per_vector().into());
        let aligned = modes.iter().enumerate().map(|(mode, (leaves, _))| {
            Layout::from_leaves(leaves.iter().map(|&leaf| match leaf.stride.unsigned_abs() {
                step if step <= 1 || dense.contains(&mode) => leaf,
                step => Leaf { stride: step.next_multiple_of(lanes) as i64, ..leaf },
            }))
        });
        let layout = Layout::from_modes(aligned.collect::<Result<Vec<_>, _>>().ok()?).ok()?;
        rounded.operands[param.index()].as_mut()?.view =
            View { offset: (!is_aligned).into(), layout, ..*view };
    }
    Some(rounded)
}
