//! Turns kernels and layouts into WGSL.
//!
//! This crate serves `cosize` and its macros, which pin its exact version: its items are not a stable API.

pub mod arena;
pub mod call;
pub mod check;
pub mod dtype;
mod error;
pub mod execute;
mod lane;
mod lower;
mod overlay;
mod pass;
pub mod plan;
pub mod scalar;
pub mod schedule;
pub mod target;
pub mod threads;
pub mod tile;
mod transform;
mod wgsl;
