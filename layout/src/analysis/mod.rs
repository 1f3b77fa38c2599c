//! Questions about a layout's offsets.

mod overlap;

pub use overlap::OneToOne;
