//! The schedule of a kernel whose neighbouring steps read the same elements, as a stencil's and a filter's do.
//!
//! A thread takes a small block of the grid and walks the whole window itself, so what overlaps is loaded once.

use super::share::Share;
use super::traffic::{Traffic, vector_run};
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::{MAX_VALUES, Tuning};
use crate::tile::{Dim, Polynomial, Use, UseKind};

/// The most steps of its own loops that a thread takes alone, even where the grid does not fill the device.
const SHORT_LOOPS: u64 = 256;

/// Shares out the threads and values, and says whether the kernel is of this kind.
pub fn window(
    call: &Call,
    shares: &mut [Share],
    major: &[Traffic],
    mut threads: u32,
    tuning: &Tuning,
) -> bool {
    let sliding = sliding_dims(call, major);
    let steps = |is_serial: bool| {
        let own = shares.iter().filter(|share| (share.serial_loops > 0) == is_serial);
        own.fold(1, |steps: u64, share| steps.saturating_mul(share.length))
    };
    let is_grid = |share: &Share| share.serial_loops == 0;
    if !shares.iter().any(|share| is_grid(share) && sliding.contains(&share.dim))
        || !is_grid(&shares[0])
        || shares.iter().any(|share| share.is_ragged)
        || (steps(true) > SHORT_LOOPS && steps(false) < tuning.busy_threads)
    {
        return false;
    }

    shares[0].run = vector_run(&shares[0], major.iter()).0;
    let loads = major.iter().filter(|own| own.is_load).count().max(1) as u32;
    let mut room = (tuning.window_values / loads).min(MAX_VALUES) / shares[0].run;
    let mut give = |share: &mut Share, wanted: u32| {
        share.run = if wanted <= room { wanted } else { 1 << room.max(1).ilog2() };
        room /= share.run;
    };
    for share in shares[1..].iter_mut().filter(|share| !is_grid(share) && sliding.contains(&share.dim)) {
        let most = tuning.window_taps;
        give(share, if share.length <= most.into() { share.length as u32 } else { most / 2 });
    }
    // Along a dim that does not slide, further rows only put more loads in flight.
    let rows = |slides: bool| {
        shares[1..].iter().position(|share| is_grid(share) && sliding.contains(&share.dim) == slides)
    };
    let across = rows(true).or(rows(false));
    if let Some(share) = across.map(|position| &mut shares[1 + position]) {
        let wanted = share.wants(tuning.window_rows);
        give(share, wanted);
    }

    shares[0].threads = shares[0].wants(tuning.window_lanes.min(threads));
    threads /= shares[0].threads;
    for position in across.map(|position| 1 + position).into_iter().chain(1..shares.len()).chain([0]) {
        let more = if is_grid(&shares[position]) { shares[position].wants(threads) } else { 1 };
        (shares[position].threads, threads) = (shares[position].threads * more, threads / more);
    }
    true
}

/// The dims along which a load comes back to what it, or another, read at a step nearby.
fn sliding_dims(call: &Call, major: &[Traffic]) -> Vec<Id<Dim>> {
    let (kernel, uses) = (&call.kernel, call.kernel.uses());
    let mut seen: Vec<(_, Polynomial)> = Vec::new();
    let mut dims = Vec::new();
    let is_heavy = |usage: &&Use<'_>| {
        major.iter().any(|own| own.is_load && own.is_computed && own.param == usage.access.param)
    };
    for usage in uses.iter().filter(|usage| matches!(usage.kind, UseKind::Load(_))).filter(is_heavy) {
        for (mode, &subscript) in usage.access.subscripts.iter().enumerate() {
            let (place, position) = ((usage.access.param, mode), kernel.position(subscript));
            let moving = position
                .varying()
                .iter()
                .filter_map(|term| Some((term.only_loop(kernel)?, term.coefficient.abs())));
            let moving: Vec<_> = moving.collect();
            let finest = moving.iter().min_by_key(|(_, step)| *step);
            let Some(&(finest, least)) = finest else { continue };
            // One loop's steps must reach another's first, as in `c + t` and not in `4 * c + t` with four of `t`.
            let reach = |over| i128::from(least) * i128::from(call.loop_extent(over));
            let overlaps =
                moving.iter().any(|&(over, step)| over != finest && i128::from(step) < reach(finest));
            let is_shifted = seen.iter().any(|(other, theirs)| {
                let distance = (theirs.offset() - position.offset()).abs();
                *other == place
                    && theirs.varying() == position.varying()
                    && distance != 0
                    && distance % least == 0
                    && distance / least <= 8
            });
            if overlaps || is_shifted {
                dims.extend(moving.iter().map(|&(over, _)| kernel.loops[over].dim));
            }
            if !seen.iter().any(|(other, theirs)| *other == place && *theirs == position) {
                seen.push((place, position));
            }
        }
    }
    dims
}
