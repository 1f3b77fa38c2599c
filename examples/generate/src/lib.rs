//! A Llama model on cosize. Start with `kernels.rs`, and then see how `model.rs` launches them.

mod config;
mod generator;
mod kernels;
mod model;
#[doc(hidden)]
pub mod reference;

pub use config::Config;
pub use generator::{Generator, Sampling};
pub use model::Llama;
