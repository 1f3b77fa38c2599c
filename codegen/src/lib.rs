//! Turns kernels and layouts into WGSL.
