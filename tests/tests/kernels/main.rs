//! Kernels, ops and the runtime, on an adapter and on the CPU executor. One binary, because each costs a link.

mod bad_input;
mod faults;
mod language;
mod large;
mod ops;
mod runtime;
mod snapshots;
