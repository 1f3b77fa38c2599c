//! CuTe's layout algebra: exact, checked and `no_std`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod analysis;
mod coalesce;
mod complement;
mod compose;
mod construct;
mod divide;
mod error;
mod evaluate;
mod layout;
pub mod limits;
mod nearby;
mod product;
mod restructure;
mod storage;
mod tiler;
mod tuple;

pub use analysis::OneToOne;
pub use compose::{Clause, CompositionError, FoldStep, Witness, three_way};
pub use error::{LayoutError, Result};
pub use layout::{Layout, Leaf};
pub use tiler::{Tiler, TilingError};
pub use tuple::{IntTuple, Nested, Slice};
