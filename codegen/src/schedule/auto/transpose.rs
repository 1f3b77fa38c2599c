//! The schedule of a kernel that reads along one dim and writes along another.

use super::share::{Share, schedule};
use super::traffic::{Traffic, vector_run};
use crate::call::Call;
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::{Location, Op, Restage, Statement, innermost, nest};

/// Gives each side a layout of its own, and says whether the kernel is of this kind.
pub fn transpose(
    call: &mut Call,
    shares: &[Share],
    major: &[Traffic],
    threads: u32,
    target: &Target,
    tuning: &Tuning,
) -> bool {
    let body = nest(&call.kernel.body, usize::MAX).1;
    let written = major.iter().filter(|own| own.is_store).find_map(|own| own.unit);
    let read =
        major.iter().filter(|own| own.movable.is_some() && own.unit != written).find_map(|own| own.unit);
    let (Some(written), Some(read), true) =
        (written, read, body.iter().all(|statement| matches!(statement, Statement::Store { .. })))
    else {
        return false;
    };
    let moved: Vec<_> = major.iter().filter(|own| own.unit == Some(read) && own.movable.is_some()).collect();

    let mut tile = shares.to_vec();
    tile.sort_by_key(|share| (share.dim != read, share.dim != written));
    let runs = [0, 1].map(|side| vector_run(&tile[side], major.iter()).0);
    // Shared memory would move narrow elements one by one, so each thread turns a block of its own.
    if runs.iter().all(|&run| run > 4) && runs[0] * runs[1] <= 64 {
        (tile[0].run, tile[1].run) = (runs[0], runs[1]);
        tile.swap(0, 1);
        tile[0].threads = tile[0].wants(tuning.block_lanes);
        let mut left = threads / tile[0].threads;
        for position in [1, 0].into_iter().chain(2..tile.len()) {
            let more = tile[position].wants(left);
            tile[position].threads *= more;
            left /= more;
        }
        call.kernel.schedule = Some(schedule(&tile, &tile));
        return true;
    }
    // A word, or an f64, for each element; and both kinds may be needed.
    let widest = moved.iter().map(|own| own.element_bytes).max().unwrap_or(4);
    let room =
        tuning.transpose_tile.min(1 << (target.shared_bytes / if widest == 8 { 12 } else { 4 }).ilog2());
    let mut left = room;
    for (position, most) in [(0, room.isqrt())]
        .into_iter()
        .chain([1, 0].into_iter().chain(2..tile.len()).map(|position| (position, room)))
    {
        let more = tile[position].wants(1 << most.min(left).ilog2());
        tile[position].repeats *= more;
        left /= more;
    }
    let threads = threads.min(room / left).max(room / left / crate::schedule::MAX_VALUES);
    let side = |lead: usize, is_store: bool| {
        let mut order = tile.clone();
        order.swap(0, lead);
        let whole = Share { repeats: 1, ..order[0] };
        order[0].run = vector_run(&whole, major.iter().filter(|own| own.is_store == is_store))
            .0
            .min(room / left / threads)
            .min(order[0].repeats);
        let mut threads = threads;
        for share in &mut order {
            share.threads = threads.min(share.repeats / share.run);
            share.repeats /= share.run * share.threads;
            threads /= share.threads;
        }
        schedule(&tile, &order)
    };
    let (reading, writing) = (side(0, false), side(1, true));

    let kernel = &mut call.kernel;
    let results: Vec<_> = moved.iter().filter_map(|own| own.movable).collect();
    let values = results.iter().map(|&result| {
        let load = kernel.values[result].clone();
        kernel.values[result].op = Op::Result;
        kernel.values.push(load)
    });
    let restage = Restage {
        values: values.collect(),
        results,
        to: writing.threads,
        via: None,
        location: Location::default(),
    };
    innermost(&mut kernel.body).insert(0, Statement::Restage(restage));
    kernel.schedule = Some(reading);
    true
}
