//! Why arguments do not fit a kernel.

/// Arguments that a kernel cannot be launched on. Nothing has been written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The number, kinds or types of the arguments are not those of the parameters.
    #[error("expected {expected}, but got {found}")]
    #[non_exhaustive]
    Mismatch {
        /// What the kernel takes.
        expected: String,
        /// What it was given.
        found: String,
    },
    /// A view has another number of axes than its parameter.
    #[error("`{argument}` must have rank {expected}, but its shape is {shape:?}")]
    #[non_exhaustive]
    Rank {
        /// The parameter.
        argument: String,
        /// The parameter's rank.
        expected: usize,
        /// The view's extents.
        shape: Vec<i64>,
    },
    /// Two arguments disagree about an axis, or one disagrees with an extent that the kernel fixes.
    #[error("axis {axis} is {} in {}, but {} in {}", first.1, first.0, second.1, second.0)]
    #[non_exhaustive]
    Extents {
        /// The axis.
        axis: String,
        /// Where it was first seen, and its extent there.
        first: (String, u64),
        /// Where it differs, and its extent there.
        second: (String, u64),
    },
    /// No argument gives the extent of an axis.
    #[error("no argument gives the extent of axis {axis}")]
    #[non_exhaustive]
    UnknownExtent {
        /// The axis.
        axis: String,
    },
    /// An extent that the kernel computes from others is negative, overflows or divides by zero.
    #[error("the extent `{extent}` has no value where {}: {reason}", equations(operands))]
    #[non_exhaustive]
    ComputedExtent {
        /// As the kernel writes it.
        extent: String,
        /// The axes that it is computed from, with their extents.
        operands: Vec<(String, u64)>,
        /// What goes wrong.
        reason: String,
    },
    /// A view does not begin with the layout that the kernel fixes for it.
    #[error("each mode of `{argument}` must begin with its mode of {inner}, but the view is {layout}")]
    #[non_exhaustive]
    InnerLayout {
        /// The parameter.
        argument: String,
        /// What the kernel fixes.
        inner: String,
        /// The view's layout.
        layout: String,
    },
    /// A view reaches outside its buffer.
    #[error("`{argument}`, {view}, reaches outside its buffer of {elements} elements")]
    #[non_exhaustive]
    OutsideBuffer {
        /// The parameter.
        argument: String,
        /// Its layout and offset.
        view: String,
        /// How many elements the buffer holds.
        elements: u64,
    },
    /// Two coordinates of an output may be one element.
    #[error("the output `{argument}` must be one-to-one, but {layout} is {verdict}")]
    #[non_exhaustive]
    NotOneToOne {
        /// The parameter.
        argument: String,
        /// The view's layout.
        layout: String,
        /// A collision, or that the question was not settled.
        verdict: String,
    },
    /// An output may share memory with another argument.
    #[error("the output `{output}` may overlap `{other}`: they are {} and {} of one buffer", views.0, views.1)]
    #[non_exhaustive]
    Overlap {
        /// The parameter that is written.
        output: String,
        /// The other one.
        other: String,
        /// The layout and offset of each.
        views: (String, String),
    },
    /// With these extents and scalars, one step would write an element that another writes or reads.
    #[error("with these arguments {collision}")]
    #[non_exhaustive]
    Race {
        /// The parameter that is written.
        argument: String,
        /// The element and the two steps.
        collision: String,
    },
    /// It could not be proved that no step writes an element that another writes or reads.
    #[error(
        "with these arguments it cannot be proved that the steps which write `{argument}` on line {} keep apart \
         from the others that reach it on line {}; use a merge or a separate tensor", lines.0, lines.1
    )]
    #[non_exhaustive]
    MayRace {
        /// The parameter that is written.
        argument: String,
        /// The line of the store, and that of the other access, which may be the store itself.
        lines: (u32, u32),
    },
}

fn equations(extents: &[(String, u64)]) -> String {
    extents.iter().map(|(axis, extent)| format!("{axis} = {extent}")).collect::<Vec<_>>().join(", ")
}
