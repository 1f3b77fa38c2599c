//! The layout calculator.

fn main() {}
