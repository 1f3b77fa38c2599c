//! Arrays and structs as values, parameters and elements, on each executor, against plain Rust.

mod arrays;
mod nibbles;
mod random;
mod structs;
mod tables;
