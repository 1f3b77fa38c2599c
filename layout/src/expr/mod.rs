//! The expression language of the calculator and the macros.
//!
//! ```
//! # use cosize_layout::expr::Expr;
//! let value = Expr::parse("coalesce(composition((_4,_8):(_8,_1), (2, 2):(1, 2)))")?.evaluate()?;
//! assert_eq!(value.to_string(), "4:8");
//!
//! let text = "size(compose((4,6,8):(2,3,5), 6:3))";
//! let error = Expr::parse(text)?.evaluate().unwrap_err();
//! assert_eq!(&text[error.span], "6:3");
//! # Ok::<(), cosize_layout::expr::ExprError>(())
//! ```

mod bodies;
mod comment;
mod foreign;
mod functions;
mod lex;
mod operands;
mod parse;
mod partial;
mod pointer;
#[doc(hidden)]
pub mod runtime;
mod stage;
mod syntax;
mod value;

use alloc::vec::Vec;
use core::ops::Range;
use core::str::FromStr;

pub use functions::Function;
#[doc(hidden)]
pub use stage::Staged;
#[doc(hidden)]
pub use value::Kind;
pub use value::Value;

use crate::{
    ComposedLayout, CoordLayout, IntTuple, Layout, LayoutError, OffsetLayout, Slice, Swizzle, SwizzledLayout,
    Tiler,
};

/// An error, and the part of the text that is at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct ExprError {
    /// A range of bytes of the text.
    pub span: Range<usize>,
    /// What is wrong there.
    pub error: LayoutError,
    /// Whether the error shows made-up numbers in the place of run-time ones.
    #[doc(hidden)]
    pub is_sampled: bool,
}

impl ExprError {
    fn new(span: Range<usize>, error: LayoutError) -> Self {
        Self { span, error, is_sampled: false }
    }
}

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expr {
    node: Node,
    span: Range<usize>,
    /// The longest path to a leaf of the tree, which bounds every recursion over it.
    height: usize,
    /// Whether it is one term in round brackets with no comma, which only a printed layout takes for a tuple.
    may_be_group: bool,
}

/// Tuples, tilers, `shape:stride` and the operators are all calls.
#[derive(Clone, Debug)]
enum Node {
    Int(i64),
    Keep,
    /// `$n`: a value that a macro supplies.
    Input(usize),
    Call(&'static Function, Vec<Expr>),
}

/// One call of a named function during an evaluation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// The function.
    pub function: &'static Function,
    /// Its operands.
    pub operands: &'a [Value],
    /// What it gave.
    pub result: Result<&'a Value, &'a LayoutError>,
}

impl Expr {
    /// Reads CuTe's notation as C++ and Python print and spell it, and calls of the [`Function`]s.
    pub fn parse(text: &str) -> Result<Self, ExprError> {
        parse::parse(text)
    }

    /// The value. An expression that is only a shape gives its column-major layout.
    pub fn evaluate(&self) -> Result<Value, ExprError> {
        self.trace(|_| {})
    }

    /// [`Expr::evaluate`], which also reports each call of a named function, innermost first.
    pub fn trace(&self, mut observe: impl FnMut(Step<'_>)) -> Result<Value, ExprError> {
        self.complete(self.stage_node(&[], &mut observe)?).map(without_inputs)
    }

    fn error(&self, error: LayoutError) -> ExprError {
        ExprError::new(self.span.clone(), error)
    }
}

fn without_inputs(staged: Staged) -> Value {
    staged.known().expect("with no inputs, every value is known")
}

impl FromStr for Value {
    type Err = LayoutError;

    /// Evaluates any [`Expr`]. A number or a tuple stays one, so this reads back what a value prints.
    fn from_str(text: &str) -> Result<Self, LayoutError> {
        Expr::parse(text)
            .and_then(|expr| expr.stage(&[]))
            .map(without_inputs)
            .map_err(|located| located.error)
    }
}

macro_rules! from_str {
    ($($type:ty),+) => {$(
        impl FromStr for $type {
            type Err = LayoutError;

            /// Evaluates any [`Expr`] of this kind.
            fn from_str(text: &str) -> Result<Self, LayoutError> {
                text.parse::<Value>()?.try_into()
            }
        }
    )+};
}

from_str!(Layout, OffsetLayout, Swizzle, SwizzledLayout, ComposedLayout, CoordLayout, Tiler, IntTuple, Slice);
