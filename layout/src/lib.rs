//! CuTe's layout algebra: exact, checked and `no_std`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod analysis;
mod coalesce;
mod complement;
mod compose;
mod construct;
mod coords;
mod divide;
mod error;
mod evaluate;
pub mod expr;
mod inverse;
mod layout;
pub mod limits;
mod nearby;
mod partition;
mod product;
mod recast;
mod restructure;
mod slice;
mod storage;
mod swizzle;
mod tiler;
mod tuple;

pub use analysis::{Access, BankConflicts, OneToOne, Transactions};
pub use compose::{Clause, CompositionError, FoldStep, Witness, three_way};
pub use coords::CoordLayout;
pub use error::{LayoutError, Result};
pub use layout::{Layout, Leaf};
pub use slice::OffsetLayout;
pub use swizzle::{Swizzle, SwizzledLayout};
pub use tiler::{Tiler, TilingError};
pub use tuple::{IntTuple, Nested, Slice};
