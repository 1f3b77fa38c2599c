//! The schedule of a kernel that has one layout throughout.

use rustc_hash::FxHashSet;

use super::share::Share;
use super::traffic::{Traffic, vector_run, whole_word};
use crate::schedule::{MAX_VALUES, Tuning};

/// The bytes that memory serves to neighbouring threads at once.
const LINE_BYTES: u32 = 128;

/// The usual number of threads whose accesses are served together.
const SUBGROUP: u32 = 32;

/// Shares out a workgroup's threads, of which it usually has and may have `limits`, and each thread's values.
pub fn allot(
    shares: &mut [Share],
    traffic: &[Traffic],
    major: &[Traffic],
    limits: (u32, u32),
    weight: u32,
    tuning: &Tuning,
) {
    let has_loops = shares.iter().any(|share| share.serial_loops > 0);
    let has_segments = shares.iter().any(|share| share.is_ragged);
    let (run, element_bits) = vector_run(&shares[0], major.iter());
    shares[0].run = run.max(whole_word(&shares[0], traffic.iter()));
    let access_bytes = (shares[0].run * element_bits).div_ceil(8);
    let streaming =
        major.iter().map(|own| own.awaited * tuning.gathering_bytes).fold(tuning.streaming_bytes, u32::max);
    let wanted = if has_loops { tuning.bytes_in_flight } else { streaming } / access_bytes;
    let affordable = (tuning.unrolled_values / (weight.max(1) * shares[0].run)).max(1);
    let mut accesses = 1 << wanted.min(tuning.accesses_in_flight).min(affordable).max(1).ilog2();
    let parallel = shares.iter().filter(|share| share.serial_loops == 0);
    let rows = parallel.fold(1, |threads: u64, share| threads.saturating_mul(share.uncovered()));
    let is_starved = rows < tuning.busy_threads;
    let steps = shares.iter().fold(1, |steps: u64, share| steps.saturating_mul(share.length));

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
        let is_narrow = traffic.iter().any(|own| own.is_store && own.widest * own.element_bits < 32);
        if !is_narrow
            && steps <= tuning.exact_row.min(limits.0).into()
            && steps.next_multiple_of(lead.threads.into()) > steps + steps / 8
        {
            lead.threads = steps as u32;
        }
    } else {
        if steps <= tuning.short_steps && lead.uncovered() > u64::from(2 * SUBGROUP) && !has_segments {
            accesses = (accesses / 2).max(1);
        }
        // A row that several loops walk is read once, if one tile covers it.
        let is_walked_again = lead.serial_loops > 1 && !lead.is_ragged;
        let mut resident = tuning.resident_accesses.min(affordable);
        // A longer one takes a whole core: its registers may hold the row, or else the cache holds the few in flight.
        let is_long =
            is_walked_again && rows >= tuning.cores && lead.uncovered() > u64::from(resident * limits.1);
        if is_long {
            let tensors: FxHashSet<_> = major.iter().filter(|own| own.is_load).map(|own| own.param).collect();
            let words = access_bytes.div_ceil(4) * tensors.len().max(1) as u32;
            resident = (tuning.resident_words / words)
                .min(MAX_VALUES / 4 / lead.run)
                .min(2 * affordable)
                .max(resident);
        }
        let stays = is_walked_again && lead.uncovered() <= u64::from(resident * limits.1);
        let needed = lead.uncovered().div_ceil(resident.into()).next_power_of_two() as u32;
        let most = match (stays, is_long) {
            (_, true) => limits.1,
            (true, _) => limits.0.max(needed),
            _ => limits.0,
        };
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
    let row_bytes = lead.length.saturating_mul(element_bits.into()).div_ceil(8);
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
    for share in others.iter_mut().filter(|share| share.is_ordered && !share.is_ragged) {
        (share.run, share.repeats) = (share.run * share.repeats, 1);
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
