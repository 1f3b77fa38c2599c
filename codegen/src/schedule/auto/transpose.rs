//! The schedule of a kernel that reads along one dim and writes along another.

use super::share::{Share, schedule};
use super::traffic::{Traffic, vector_run};
use crate::call::Call;
use crate::schedule::{Shared, Tuning};
use crate::target::Target;
use crate::tile::{Location, Op, SharedCopy, Statement, innermost, nest};

/// Gives each side a layout of its own, and says whether the kernel is of this kind.
pub fn transpose(
    call: &mut Call,
    shares: &[Share],
    major: &[Traffic],
    threads: u32,
    target: &Target,
    tuning: &Tuning,
) -> bool {
    let body = nest(&call.kernel.body).1;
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
    // The registers pass one after another, so the tile needs room for one of each kind.
    let fields: Vec<_> = moved.iter().filter_map(|own| Some(call.kernel.dtype(own.movable?))).collect();
    let fits =
        |&room: &u32| Shared::bytes([&Shared::least_exchange(room, &fields)]) <= target.shared_bytes.into();
    let room = (0..=tuning.transpose_tile.ilog2()).map(|bits| 1 << bits).rfind(fits).unwrap_or(1);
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
    let (values, location) = (values.collect(), Location::default());
    let copy = SharedCopy { values, results, schedule: reading.clone(), via: None, location };
    let body = innermost(&mut kernel.body);
    body.iter_mut().for_each(|store| store.reschedule(Some(&writing)));
    body.insert(0, Statement::Copy(copy));
    kernel.schedule = Some(reading);
    true
}
