//! Every op, on random shapes and views, against an oracle written on `ndarray`.
//!
//! `COSIZE_SEED` chooses other cases, and `COSIZE_ROUNDS` repeats each test with that many seeds.
//! `COSIZE_SIMULATE` gives a subgroup size, and puts the simulator in the place of the adapter.

mod buckets;
mod compaction;
mod gathers;
mod moves;
mod oracle;
mod reductions;
mod returning;
mod scatters;
mod segments;
mod sorts;
mod stage;
