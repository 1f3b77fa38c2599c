//! Choosing a schedule, as layouts, from the views.
//!
//! The *lead* dim is the one along which most bytes are neighbours. It gets the vectors and the first threads, so that
//! a subgroup's accesses join up. The other threads go where there is work to spread, and a thread's other values go
//! where they put more loads in flight.

use cosize_layout::{Layout, Leaf};

use super::survey::{Kind, Use};
use super::tuning::Tuning;
use crate::arena::Id;
use crate::call::Call;
use crate::ir::{Dependencies, Dim, Location, Op, Restage, Role, Schedule, Statement, Value, walk};
use crate::spec::nest;
use crate::target::Target;

/// An access that moves under this fraction of the heaviest one's bytes does not get a say in the vector width.
const MINOR_SHARE: u64 = 8;
/// The bytes that memory serves to neighbouring threads at once.
const LINE_BYTES: u32 = 128;

/// The usual number of threads whose accesses are served together.
const SUBGROUP: u32 = 32;

/// A dim and what it has been given. Its digits, from the least significant, are `run`, `threads` and `repeats`.
#[derive(Clone, Copy)]
struct Share {
    dim: Id<Dim>,
    length: u64,
    /// How many loops walk it inside one workgroup.
    serial_loops: u32,
    is_ragged: bool,
    /// Whether threads along it would have to meet at every turn.
    prefers_one_thread: bool,
    run: u32,
    threads: u32,
    repeats: u32,
}

impl Share {
    fn new(dim: Id<Dim>, length: u64) -> Self {
        let (serial_loops, is_ragged, prefers_one_thread) = (0, false, false);
        Self { dim, length, serial_loops, is_ragged, prefers_one_thread, run: 1, threads: 1, repeats: 1 }
    }

    /// The steps that what it has so far does not cover.
    fn uncovered(&self) -> u64 {
        self.length.div_ceil(u64::from(self.run * self.threads * self.repeats)).max(1)
    }

    /// A power of two up to `most` that the uncovered steps have use for.
    fn wants(&self, most: u32) -> u32 {
        self.uncovered().next_power_of_two().min(most.max(1).into()) as u32
    }
}

/// An access, as the choice of schedule sees it.
struct Traffic {
    bytes: u64,
    element_bytes: u32,
    unit: Option<Id<Dim>>,
    widest: u32,
    is_load: bool,
    is_store: bool,
    /// For a load whose address comes from another, how many times over it should be in flight: once, or twice where
    /// half the indices are for another window.
    awaited: u32,
    /// The value, if it is a load that any thread could make just as well.
    movable: Option<Id<Value>>,
    strides: Vec<(Id<Dim>, u64)>,
}

/// Gives `call` a schedule. A transposing kernel also gets a restage.
pub fn choose(call: &mut Call, target: &Target, tuning: &Tuning) {
    let mut shares = shares(call);
    let traffic = traffic(call, &shares);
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
    let threads = if has_short_segments { tuning.segment_threads } else { tuning.threads }
        .min(1 << target.threads.ilog2());

    if !transpose(call, &shares, major, threads, target, tuning) {
        if !shares.is_empty() {
            let weight = call.kernel.used_by(&call.kernel.body).len() as u32;
            allot(&mut shares, &traffic, major, (threads, 1 << target.threads.ilog2()), weight, tuning);
        }
        call.kernel.schedule = Some(schedule(&shares, &shares));
    }
}

/// The schedule of a tile of rows that are scattered: one row's `width` columns lie across neighbouring threads, with
/// no idle thread between rows. `call` is the kernel that reads them, and `rows` a dim that it does not have yet.
pub fn scattered_rows(
    call: &Call,
    rows: Id<Dim>,
    columns: Option<(Id<Dim>, u32)>,
    target: &Target,
    tuning: &Tuning,
) -> Schedule {
    let shares = shares(call);
    let traffic = traffic(call, &shares);
    let mut tile = Vec::from_iter(columns.map(|(dim, width)| {
        let mut share = Share::new(dim, width.into());
        share.run = vector_run(&share, traffic.iter().filter(|own| own.is_load)).0;
        share.repeats = if share.run == 1 { tuning.bucket_scalars.min(width) } else { 1 };
        share.threads = share.uncovered() as u32;
        share
    }));
    let (across, values) = tile.first().map_or((1, 1), |share| (share.threads, share.run * share.repeats));
    let weight = call.kernel.used_by(&call.kernel.body).len() as u32 * values;
    let threads = 1 << ((tuning.bucket_threads * 3 / 2).min(target.threads) / across).max(1).ilog2();
    let repeats = tuning.bucket_items.min(tuning.unrolled_values / weight).max(1);
    tile.push(Share { threads, repeats, ..Share::new(rows, 1) });
    schedule(&tile, &tile)
}

fn shares(call: &Call) -> Vec<Share> {
    let (kernel, parallel) = (&call.kernel, nest(&call.kernel.body, usize::MAX).0);
    let mut shares: Vec<Share> = Vec::new();
    walk(&kernel.body, &mut |statement, _| {
        let is_ordered =
            matches!(statement, Statement::Reduce { monoid, .. } if !kernel.monoids[*monoid].commutative);
        for (span, _) in statement.blocks().iter().take(1) {
            let dim = kernel.loops[span.over].dim;
            let position = shares.iter().position(|share| share.dim == dim).unwrap_or_else(|| {
                shares.push(Share::new(dim, 1));
                shares.len() - 1
            });
            let share = &mut shares[position];
            share.length = share.length.max(call.typical_length(span));
            share.serial_loops += u32::from(!parallel.contains(&span.over));
            share.is_ragged |= span.range.bounds().is_some();
            share.prefers_one_thread |= is_ordered && share.is_ragged;
        }
    });
    shares
}

/// The accesses, heaviest first.
fn traffic(call: &Call, shares: &[Share]) -> Vec<Traffic> {
    let (kernel, dependencies) = (&call.kernel, Dependencies::new(&call.kernel));
    let length = |dim| shares.iter().find(|share| share.dim == dim).map_or(1, |share| share.length);
    let describe = |usage: &Use<'_>| {
        let (access, dim) = (usage.access, |over| kernel.loops[over].dim);
        let element_bytes = kernel.stored(access.param).size();
        let is_plain = access.guard.is_none()
            && kernel.params[access.param].role == Role::In
            && (0..access.subscripts.len()).all(|mode| kernel.subscript_loop(access, mode).is_some());
        Traffic {
            bytes: usage
                .loops
                .iter()
                .fold(element_bytes.into(), |bytes: u64, over| bytes.saturating_mul(length(dim(over)))),
            element_bytes,
            unit: call.unit_loop(usage).map(|(over, _)| dim(over)),
            widest: call.widest(usage, &dependencies),
            awaited: access.subscripts.iter().fold(0, |most, own| {
                match (usage.kind, &kernel.values[own.value].op) {
                    (Kind::Load(_), Op::Load(index)) => {
                        most.max(1 + u32::from(call.operand(index.param).window.is_some()))
                    }
                    _ => most,
                }
            }),
            is_load: matches!(usage.kind, Kind::Load(_)),
            is_store: matches!(usage.kind, Kind::Store),
            movable: if let (Kind::Load(value), true) = (usage.kind, is_plain) { Some(value) } else { None },
            strides: usage
                .loops
                .iter()
                .filter_map(|over| Some((dim(over), call.step(access, over)?.1.unsigned_abs())))
                .collect(),
        }
    };
    let mut traffic: Vec<_> = call.uses().iter().map(describe).collect();
    traffic.sort_by_key(|own| std::cmp::Reverse(own.bytes));
    traffic
}

/// The neighbours that a thread should hold on `dim`, and the size of the largest element that runs along it.
fn vector_run<'t>(share: &Share, traffic: impl Iterator<Item = &'t Traffic>) -> (u32, u32) {
    let along: Vec<_> = traffic.filter(|own| own.unit == Some(share.dim)).collect();
    // An access narrower than the run leaves gaps between the threads, so the narrowest decides.
    let common = along.iter().map(|own| own.widest).min().unwrap_or(1);
    let run = common.max(whole_word(share, along.iter().copied()));
    (share.wants(run), along.iter().map(|own| own.element_bytes).max().unwrap_or(4))
}

/// The neighbours on `dim` that spare its narrow stores their atomics.
fn whole_word<'t>(share: &Share, traffic: impl Iterator<Item = &'t Traffic>) -> u32 {
    let stores = traffic.filter(|own| own.is_store && own.unit == Some(share.dim));
    stores
        .map(|own| (4 / own.element_bytes, own.widest))
        .filter(|(word, widest)| word <= widest)
        .fold(1, |most, (word, _)| most.max(word))
}

/// Shares out a workgroup's threads, of which it usually has and may have `limits`, and each thread's values.
fn allot(
    shares: &mut [Share],
    traffic: &[Traffic],
    major: &[Traffic],
    limits: (u32, u32),
    weight: u32,
    tuning: &Tuning,
) {
    let has_loops = shares.iter().any(|share| share.serial_loops > 0);
    let has_segments = shares.iter().any(|share| share.is_ragged);
    let (run, element_bytes) = vector_run(&shares[0], major.iter());
    shares[0].run = run.max(whole_word(&shares[0], traffic.iter()));
    let access_bytes = shares[0].run * element_bytes;
    let streaming =
        major.iter().map(|own| own.awaited * tuning.gathering_bytes).fold(tuning.streaming_bytes, u32::max);
    let wanted = if has_loops { tuning.bytes_in_flight } else { streaming } / access_bytes;
    let affordable = (tuning.unrolled_values / (weight.max(1) * shares[0].run)).max(1);
    let mut accesses = 1 << wanted.min(tuning.accesses_in_flight).min(affordable).max(1).ilog2();
    let parallel = shares.iter().filter(|share| share.serial_loops == 0);
    let is_starved = parallel.fold(1, |threads: u64, share| threads.saturating_mul(share.uncovered()))
        < tuning.busy_threads;

    let (lead, others) = shares.split_first_mut().expect("there is a lead dim");
    if lead.serial_loops == 0 && has_segments {
        // More segments for a thread would multiply its loops, but more columns share each item's index.
        let unroll = tuning.segment_unroll.min(affordable);
        let unrolled: u32 =
            others.iter().filter(|share| share.serial_loops > 0).map(|share| share.wants(unroll)).product();
        let wanted =
            (tuning.bytes_in_flight / access_bytes).min(affordable).min(2 * tuning.accesses_in_flight);
        let (steps, repeats) = (lead.uncovered(), u64::from((wanted / unrolled).max(1)));
        let most = tuning.column_threads.min(limits.0);
        let per_tile = steps.div_ceil(steps.div_ceil(u64::from(most) * repeats));
        let least = lead.wants((tuning.segment_row_bytes / access_bytes).min(most));
        lead.threads = (per_tile.div_ceil(repeats).next_power_of_two() as u32).max(least);
        lead.repeats = (per_tile as u32).div_ceil(lead.threads);
    } else if lead.serial_loops == 0 {
        let most = if has_loops { tuning.column_threads.min(limits.0) } else { limits.0 };
        let steps = lead.uncovered();
        lead.threads = snug_threads(lead, most);
        // Stores of less than a word are joined across a subgroup, and those must be full.
        let is_narrow = traffic.iter().any(|own| own.is_store && own.widest * own.element_bytes < 4);
        if !is_narrow
            && steps <= tuning.exact_row.min(limits.0).into()
            && steps.next_multiple_of(lead.threads.into()) > steps + steps / 8
        {
            lead.threads = steps as u32;
        }
    } else {
        // A row that several loops walk is read once, if one tile covers it.
        let resident = tuning.resident_accesses.min(affordable);
        let stays =
            lead.serial_loops > 1 && !lead.is_ragged && lead.uncovered() <= u64::from(resident * limits.1);
        let needed = lead.uncovered().div_ceil(resident.into()).next_power_of_two() as u32;
        let most = if stays { limits.0.max(needed) } else { limits.0 };
        let least = lead.wants((tuning.row_bytes / access_bytes).min(most).min(SUBGROUP));
        lead.threads =
            if lead.prefers_one_thread { 1 } else { (lead.wants(u32::MAX) / accesses).clamp(least, most) };
        lead.repeats =
            lead.uncovered().min(if stays { resident.max(accesses) } else { accesses }.into()) as u32;
        accesses = (accesses / lead.repeats.next_power_of_two()).max(1);
    }

    // Only the first of the others can have a narrow store's run: more would multiply the points.
    if let Some(share) = others.iter_mut().find(|share| whole_word(share, traffic.iter()) > 1) {
        share.run = whole_word(share, traffic.iter());
        accesses = (accesses / share.run).max(1);
    }
    let mut threads: u32 = 1 << ((limits.0 * 3 / 2).min(limits.1) / lead.threads).max(1).ilog2();
    // Rows shorter than a line are joined along the next dim. Where the store's is not the load's, it gets a line's worth.
    let row_bytes = lead.length.saturating_mul(element_bytes.into());
    let store = major.iter().find(|own| own.is_store && !has_loops && row_bytes < LINE_BYTES.into());
    let next = store.and_then(|store| {
        store.strides.iter().filter(|(dim, _)| *dim != lead.dim).min_by_key(|(_, stride)| *stride)
    });
    if let Some(position) = next
        .and_then(|(dim, _)| others.iter().position(|share| share.dim == *dim))
        .filter(|&position| position > 0)
    {
        others[..=position].rotate_right(1);
        others[0].threads = others[0].wants(
            (LINE_BYTES / row_bytes as u32).next_power_of_two().min(threads.isqrt().next_power_of_two()),
        );
        threads /= others[0].threads;
        others[1].threads = others[1].wants(threads);
        threads /= others[1].threads;
    }
    for serial in [is_starved, !is_starved] {
        for share in
            others.iter_mut().filter(|share| (share.serial_loops > 0) == serial && !share.prefers_one_thread)
        {
            let spare =
                if serial { 1 << (share.uncovered() / u64::from(accesses)).max(1).ilog2() } else { u64::MAX };
            let more = share.wants(spare.min(threads.into()) as u32);
            (share.threads, threads) = (share.threads * more, threads / more);
        }
    }
    if lead.serial_loops == 0 {
        lead.threads *= lead.wants(threads);
    }

    let mut repeat = |share: &mut Share| {
        share.repeats =
            share.wants(if share.is_ragged { tuning.segment_unroll.min(affordable) } else { accesses });
        accesses = (accesses / share.repeats).max(1);
    };
    others.iter_mut().filter(|share| share.serial_loops > 0).for_each(&mut repeat);
    if !has_segments {
        [&mut *lead]
            .into_iter()
            .chain(others.iter_mut())
            .filter(|share| share.serial_loops == 0)
            .for_each(repeat);
    }
    // Where each row fills a line, a thread may as well take neighbouring rows, and store their results as a vector.
    if lead.threads * lead.repeats * access_bytes >= LINE_BYTES {
        for share in others {
            let store = traffic.iter().find(|own| own.is_store && own.unit == Some(share.dim));
            let joined = store.map_or(1, |store| (store.widest / share.run).clamp(1, share.repeats));
            (share.run, share.repeats) = (share.run * joined, share.repeats / joined);
        }
    }
}

/// The most threads, up to `most`, that leave under an eighth of the lanes idle past the edge, or else a subgroup's worth.
fn snug_threads(share: &Share, most: u32) -> u32 {
    let steps = share.uncovered();
    let mut threads = share.wants(most);
    while threads > SUBGROUP && steps.next_multiple_of(threads.into()) > steps + steps / 8 {
        threads /= 2;
    }
    threads
}

/// If the kernel reads along one dim and writes along another, gives each side a layout of its own.
fn transpose(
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
    super::rewrite::innermost(&mut kernel.body).insert(0, Statement::Restage(restage));
    kernel.schedule = Some(reading);
    true
}

/// The schedule whose tile has the dims in the order of `tile`, and whose threads are numbered in `order`.
fn schedule(tile: &[Share], order: &[Share]) -> Schedule {
    let extent = |share: &Share| share.run * share.threads * share.repeats;
    let (mut threads, mut values) = (Vec::new(), Vec::new());
    for share in order {
        let place: u32 = tile.iter().take_while(|own| own.dim != share.dim).map(extent).product();
        let leaf = |extent: u32, step: u32| Leaf::new(extent.into(), (step * place).into());
        threads.push(leaf(share.threads, share.run));
        values.extend([leaf(share.run, 1), leaf(share.repeats, share.run * share.threads)]);
    }
    let mode = |leaves: Vec<Leaf>| {
        Layout::from_leaves(leaves.into_iter().filter(|leaf| leaf.extent > 1)).expect("a tile is small")
    };
    Schedule {
        tile: tile.iter().filter(|share| extent(share) > 1).map(|share| (share.dim, extent(share))).collect(),
        threads: Layout::from_modes([mode(threads), mode(values)]).expect("a tile is small"),
        location: Location::default(),
    }
}
