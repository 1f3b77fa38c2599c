//! The kernels behind the ops. They leave their schedules to the planner.
//!
//! `T` is the type that is read and `U` the one that is written. An op picks a kernel from values that it has at run
//! time, so it launches the definition itself, and no typed launcher is compiled for each pair of types.

// The typed launchers go unused.
#![allow(dead_code)]

pub mod bags;
pub mod compaction;
pub mod extremes;
pub mod keys;
pub mod merges;
mod monoids;
pub mod moves;
pub mod order;
pub mod products;
pub mod reductions;
pub mod rows;
pub mod runs;
pub mod scans;
pub mod selection;
