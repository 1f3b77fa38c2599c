//! CuTe's layout algebra.
