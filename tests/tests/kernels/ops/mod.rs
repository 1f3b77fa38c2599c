//! Every op, on random shapes and views, against an oracle written on `ndarray`.
//!
//! `COSIZE_SEED` chooses other cases, and `COSIZE_ROUNDS` repeats each test with that many seeds.

mod gathers;
mod moves;
mod oracle;
mod reductions;
mod scatters;
mod segments;
mod stage;
