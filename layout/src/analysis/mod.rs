//! Questions about a layout's offsets.

mod memory;
mod overlap;

pub use memory::{Access, BankConflicts, Transactions};
pub use overlap::OneToOne;
