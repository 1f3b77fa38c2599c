//! The macros of cosize. Use them through the `cosize` crate.
