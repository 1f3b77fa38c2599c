//! Turns kernels and layouts into WGSL.
//!
//! This crate serves `cosize` and its macros, which pin its exact version: its items are not a stable API.

pub mod arena;
pub mod call;
pub mod check;
pub mod dtype;
pub mod ir;
mod lane;
mod lower;
pub mod plan;
pub mod reference;
pub mod scalar;
pub mod schedule;
pub mod simulate;
mod spec;
pub mod target;
pub mod threads;
mod wgsl;
