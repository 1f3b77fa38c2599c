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
mod triangle;
mod untiled;
mod written;

pub use fields::FIELDS;
pub(super) use find::Reuse;
pub use in_order::TILE_IN_ORDER;
pub use lanes::SHARE_LANES;
pub use prologue::PROLOGUE;
pub use repack::REPACK;
pub use runs::BY_SEGMENTS;
pub use split::SPLIT;
pub use tile::TILE;
pub use triangle::AS_RECTANGLE;
pub use untiled::why_untiled;
pub use written::{STAGE_WRITTEN, written_tiles};
