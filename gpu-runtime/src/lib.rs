//! Gather, scatter and reduce kernels for wgpu, written in layouts.
