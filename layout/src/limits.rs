//! The stated limits. Input past one of them is refused quickly, with an error that names it.

/// The deepest nesting of a layout, a tuple, a tiler or an expression.
pub const MAX_DEPTH: usize = 64;

/// The most modes in one layout, counting leaves and tuples at every level.
pub const MAX_MODES: usize = 1024;

/// The most axes of a coordinate layout.
pub const MAX_AXES: usize = 64;

/// The most points that one question enumerates. Past it the answer is "undecided", "unknown" or a refusal.
pub const MAX_ENUMERATION: i64 = 1 << 20;

/// The longest expression, in bytes.
pub const MAX_TEXT: usize = 1 << 16;

/// The most swizzles, offsets and layouts after the innermost layout of a composed one.
pub const MAX_STAGES: usize = 32;
