//! Choosing a schedule, as layouts, from the views.
//!
//! The *lead* dim is the one along which most bytes are neighbours. It gets the vectors and the first threads, so that
//! a subgroup's accesses join up. The other threads go where there is work to spread, and a thread's other values go
//! where they put more loads in flight.

mod allot;
mod blocks;
pub mod copies;
pub mod digits;
pub mod rounded;
mod sequential;
mod share;
mod size;
pub mod tiles;
mod traffic;
mod transpose;
mod window;

use super::Tuning;
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::Interior;
use crate::target::Target;
use crate::tile::{Dim, Schedule};
use allot::allot;
use blocks::blocks;
use share::{Share, schedule, shares};
use traffic::{Traffic, traffic, vector_run};
use transpose::transpose;
use window::window;

/// An access that moves under this fraction of the heaviest one's bytes does not get a say in the vector width.
const MINOR_SHARE: u64 = 8;

/// Gives `call` a schedule. A transposing kernel also gets a copy through shared memory.
pub fn choose(call: &mut Call, target: &Target, tuning: &Tuning) {
    call.has_class_schedule = false;
    if rounded::choose(call, target, tuning).is_none() {
        choose_exactly(call, target, tuning);
    }
}

fn choose_exactly(call: &mut Call, target: &Target, tuning: &Tuning) {
    let interior = Interior::of(call).map(|interior| interior.call);
    let mut shares = shares(call);
    let mut traffic = traffic(interior.as_ref().unwrap_or(call), &shares);
    let diverging = sequential::diverging_dims(&call.kernel);
    sequential::restrain(&call.kernel, &diverging, &mut shares, &mut traffic);
    let kept = if diverging.is_empty() { keep_short_dims(&mut shares, &traffic) } else { Vec::new() };
    let unit_bytes = |dim| {
        traffic.iter().filter(|own| own.unit == Some(dim)).fold(0, |sum, own| own.bytes.saturating_add(sum))
    };
    let stride = |dim| {
        traffic
            .iter()
            .find_map(|own| own.strides.iter().find(|(own, _)| *own == dim))
            .map_or(u64::MAX, |found| found.1)
    };
    shares.reverse();
    shares.sort_by_key(|share| stride(share.dim));
    let heaviest = traffic.first().map_or(0, |first| first.bytes);
    if let Some(lead) = (0..shares.len()).rev().max_by_key(|&position| unit_bytes(shares[position].dim)) {
        shares[..=lead].rotate_right(1);
    }
    let major = &traffic[..traffic.partition_point(|own| own.bytes >= heaviest / MINOR_SHARE)];
    let has_short_segments =
        shares.iter().any(|share| share.is_ragged && share.length < tuning.segment_piece.into());
    let usual = if has_short_segments { tuning.segment_threads } else { tuning.threads };
    let threads =
        sequential::threads(call, &shares, tuning).unwrap_or(usual).min(1 << target.threads.ilog2());

    if !kept.is_empty() || !transpose(call, &shares, major, threads, target, tuning) {
        let usual = interior.as_ref().unwrap_or(call);
        let is_plain = kept.is_empty() && diverging.is_empty();
        let is_special = |shares: &mut [Share]| {
            window(usual, shares, major, threads, tuning) || blocks(usual, shares, &traffic, threads, tuning)
        };
        if !shares.is_empty() && (!is_plain || !is_special(&mut shares)) {
            let copies: u32 = kept.iter().map(|share| share.run).product();
            let weight = usual.kernel.used_by(&usual.kernel.body).len() as u32 * copies * pages(call, target);
            // An item then has loads enough of its own, and threads that share a short segment would mostly idle.
            for share in shares.iter_mut().filter(|share| share.is_ragged && !kept.is_empty()) {
                share.prefers_one_thread |= share.length <= 2 * u64::from(tuning.segment_unroll);
            }
            allot(&mut shares, &traffic, major, (threads, 1 << target.threads.ilog2()), weight, tuning);
        }
        for share in shares.iter_mut().filter(|share| diverging.contains(&share.dim)) {
            (share.run, share.repeats) = (1, 1);
        }
        shares.splice(..0, kept);
        call.kernel.schedule = Some(schedule(&shares, &shares));
    }
}

/// The most pages that a view takes. Each access to it is a branch to every one of them.
fn pages(call: &Call, target: &Target) -> u32 {
    let bytes = |param| call.kernel.stored(param).bytes_of(call.operand(param).view.layout.cosize() as u64);
    let largest = call.tensors_in_use().into_iter().map(bytes).max().unwrap_or(0);
    (largest / target.page_bytes()).clamp(1, 16) as u32
}

/// Takes out the short dims that most loads do not vary with, such as the corners of a triangle whose normal is shared.
/// Each stays whole in one thread, since threads along it would all repeat those loads.
fn keep_short_dims(shares: &mut Vec<Share>, traffic: &[Traffic]) -> Vec<Share> {
    const LONGEST: u64 = 4;
    const LEAST_LOADS: usize = 4;
    let mut room = LONGEST * LONGEST;
    let is_kept = |share: &mut Share| {
        let loads = traffic.iter().filter(|own| own.is_load && !own.dims.is_empty());
        let (varying, shared): (Vec<_>, Vec<_>) = loads.partition(|own| own.dims.contains(&share.dim));
        let is_short = (2..=LONGEST.min(room)).contains(&share.length) && !share.is_ragged;
        let is_kept = is_short && shared.len() >= LEAST_LOADS.max(2 * varying.len());
        if is_kept {
            (share.run, room) = (share.length as u32, room / share.length);
        }
        is_kept
    };
    shares.extract_if(.., is_kept).collect()
}

/// How a tile of scattered rows is held.
pub struct Rows {
    pub dim: Id<Dim>,
    /// The dim along a row, and its extent.
    pub columns: Option<(Id<Dim>, u32)>,
    /// The most threads.
    pub threads: u32,
    /// How many rows are wanted side by side, and how many in all. Both are powers of two.
    pub abreast: u32,
    pub in_flight: u32,
    /// The most rows for one thread.
    pub most_streams: u32,
}

/// The schedule of a tile of rows that are scattered. A row lies across neighbouring threads, with
/// no idle thread between rows. `call` is the kernel that reads them, and has no loop over `rows` yet.
pub fn scattered_rows(call: &Call, rows: Rows, tuning: &Tuning) -> Schedule {
    let shares = shares(call);
    let traffic = traffic(call, &shares);
    let mut tile = Vec::from_iter(rows.columns.map(|(dim, width)| {
        let mut share = Share::new(dim, width.into());
        share.run = vector_run(&share, traffic.iter().filter(|own| own.is_load)).0;
        share.repeats = (share.uncovered() as u32).div_ceil(tuning.bucket_across);
        share.threads = share.uncovered() as u32;
        share
    }));
    let (across, values) = tile.first().map_or((1, 1), |share| (share.threads, share.run * share.repeats));
    let weight = call.kernel.used_by(&call.kernel.body).len() as u32 * values;
    let affordable = 1 << (tuning.unrolled_values / weight).max(1).ilog2();
    let threads = rows.abreast.min(1 << (rows.threads / across).max(1).ilog2());
    let repeats = (rows.in_flight / threads).clamp(2, rows.most_streams).min(affordable);
    tile.push(Share { threads, repeats, ..Share::new(rows.dim, 1) });
    schedule(&tile, &tile)
}
