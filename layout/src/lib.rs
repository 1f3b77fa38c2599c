//! CuTe's layout algebra: exact, checked and `no_std`.
//!
//! A [`Layout`] maps coordinates to offsets. The operations are its methods, and each states its law. None returns
//! a wrong layout or wraps around: what has no answer gives a [`LayoutError`] that says why.
//!
//! ```
//! use cosize_layout::Layout;
//!
//! let matrix: Layout = "(6,20):(20,1)".parse()?;
//! let tiles = matrix.zipped_divide((3, 5))?;
//! assert_eq!(tiles.to_string(), "((3,5),(2,4)):((20,1),(60,5))");
//!
//! // Element (2,4) of tile (1,3) is element (5,19) of the matrix.
//! assert_eq!(tiles.at_coord(((2, 4), (1, 3)))?, matrix.at_coord((5, 19))?);
//! # Ok::<(), cosize_layout::LayoutError>(())
//! ```
//!
//! [`SwizzledLayout`], [`OffsetLayout`], [`ComposedLayout`] and [`CoordLayout`] wrap layouts, and take the same
//! operations through their `map`. [`Access`] counts transactions and bank conflicts. [`expr`] evaluates text.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod analysis;
mod coalesce;
mod complement;
mod compose;
mod composed;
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
mod project;
mod recast;
mod restructure;
mod slice;
mod steps;
mod storage;
mod swizzle;
mod tiler;
mod tuple;

pub use analysis::{Access, BankConflicts, OneToOne, Transactions};
pub use compose::{Clause, CompositionError, FoldStep, Witness, three_way};
pub use composed::{ComposedLayout, Stage};
pub use coords::CoordLayout;
pub use error::{LayoutError, Result};
pub use layout::{Layout, Leaf};
pub use slice::OffsetLayout;
pub use swizzle::{Swizzle, SwizzledLayout};
pub use tiler::{IntoTiler, Tiler, TilingError};
pub use tuple::{IntTuple, Nested, Slice};
