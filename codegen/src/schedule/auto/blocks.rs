//! The schedule of a reduction that reads a whole block at each step, of its row and of something that all rows share, as
//! a product of quantised weights with a vector does.
//!
//! Lanes along the blocks would each want other parts of what is shared. So they lie along the rows, and a thread takes as
//! many blocks as make whole vectors.

use num_integer::Integer;

use super::share::Share;
use super::traffic::Traffic;
use crate::call::Call;
use crate::schedule::{Tuning, VECTOR_BYTES};

/// The fewest threads along the rows, and the fewest rows that are worth it.
const LANES: u32 = 8;
const LEAST_ROWS: u64 = 512;
/// The least bytes that a shared block has, and that a thread reads of its row at once.
const BLOCK_BYTES: u64 = 64;

/// Shares out the threads and values, and says whether the kernel is of this kind.
pub fn blocks(call: &Call, shares: &mut [Share], traffic: &[Traffic], threads: u32, tuning: &Tuning) -> bool {
    let found = || {
        let heaviest = traffic.first().filter(|own| own.is_load)?;
        let serial = Vec::from_iter(shares.iter().filter(|share| share.serial_loops > 0));
        let [steps @ Share { is_ragged: false, is_ordered: false, .. }] = serial[..] else { return None };
        let bytes = |own: &Traffic, stride: u64| call.kernel.stored(own.param).bytes_of(stride);
        let block = |own: &Traffic| {
            own.strides.iter().find(|stride| stride.0 == steps.dim).map(|stride| bytes(own, stride.1))
        };
        let shared = traffic.iter().find(|own| own.is_load && block(own) >= Some(BLOCK_BYTES))?;
        let has_rows =
            |share: &&Share| heaviest.dims.contains(&share.dim) && !shared.dims.contains(&share.dim);
        let rows = shares.iter().filter(has_rows).find(|share| share.length >= LEAST_ROWS)?;
        let (own, vector) = (block(heaviest).filter(|&own| own < 4 * BLOCK_BYTES)?, u64::from(VECTOR_BYTES));
        let run = (vector / own.gcd(&vector)).max(BLOCK_BYTES.div_ceil(own).next_power_of_two());
        let is_aligned = heaviest
            .strides
            .iter()
            .all(|&(dim, stride)| dim == steps.dim || bytes(heaviest, stride).is_multiple_of(vector));
        let weight = call.kernel.used_by(&call.kernel.body).len() as u64 * run;
        (is_aligned && steps.length >= run && weight <= 2 * u64::from(tuning.unrolled_values))
            .then_some((rows.dim, steps.dim, run as u32))
    };
    let Some((rows, steps, run)) = found() else { return false };
    shares.sort_by_key(|share| (share.dim != rows, share.dim != steps));
    shares[1].run = run;
    shares[1].threads = shares[1].wants(threads / LANES);
    shares[0].threads = (threads / 2 / shares[1].threads).max(LANES).min(threads);
    true
}
