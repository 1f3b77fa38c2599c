//! Reductions that use each operand many times: products, convolutions, distances, attention.
//!
//! Nothing is known of them by name. In a *product*, one operand misses a loop that another has, and the other way round.
//! A workgroup then takes a tile of both loops, and stages the operands in shared memory.

mod fields;
mod find;
mod in_order;
mod join;
mod lanes;
mod masks;
mod operands;
mod problem;
mod prologue;
mod ranges;
mod repack;
mod runs;
mod split;
mod tile;
mod written;

use crate::call::Call;
use crate::schedule::Tuning;
use crate::target::Target;
pub use fields::FIELDS;
pub(super) use find::Reuse;
pub use in_order::TILE_IN_ORDER;
pub use lanes::SHARE_LANES;
pub use prologue::PROLOGUE;
pub use repack::REPACK;
pub use runs::BY_SEGMENTS;
pub use split::SPLIT;
pub use tile::TILE;
pub use written::{STAGE_WRITTEN, written_tiles};

/// Why a product does not share its operands through tiles.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Untiled {
    #[error(
        "its pass also has a scan, a sequential loop or a merge, or dozens of loops; give it a kernel of its own"
    )]
    Statements,
    #[error("it is small: tiles need about 8 rows, 32 columns and 16 steps, or 2, 64 and 64")]
    Small,
    #[error("its rows, or its columns, cannot be walked as one loop by the whole kernel")]
    Loops,
    #[error("its ranges differ between rows, and reading the steps between them could meet a bad index")]
    Ranges,
    #[error(
        "each step reads something that varies with both the row and the column, or gathers under an `if` on the other side"
    )]
    BothSides,
    #[error("even the smallest tile takes too much of a thread, or of shared memory")]
    NoRoom,
}

/// `None` unless the pass `call`, whose schedule the planner chose, has a product that is not tiled.
pub fn why_untiled(call: &Call, target: &Target, tuning: &Tuning) -> Option<Untiled> {
    (!call.kernel.has_own_schedules() && call.has_product()).then_some(())?;
    let unscheduled = call.with_body(call.kernel.body.clone());
    Reuse::find(&unscheduled).and_then(|reuse| tile::tiled(reuse, target, tuning)).err()
}
