//! Makes the nodes of an expression.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::LayoutError;
use crate::expr::{Expr, ExprError, Function, Node};
use crate::limits::MAX_DEPTH;

/// Leaves room for calls around a layout that is itself at the limit.
pub(super) const MAX_HEIGHT: usize = 2 * MAX_DEPTH;

pub(super) type Parsed = Result<Expr, ExprError>;

pub(super) fn too_deep(span: Range<usize>) -> ExprError {
    ExprError::new(span, LayoutError::TOO_DEEP)
}

pub(super) fn leaf(node: Node, span: Range<usize>) -> Expr {
    Expr { node, span, height: 0, may_be_group: false }
}

pub(super) fn call(name: &str, operands: Vec<Expr>, span: Range<usize>) -> Parsed {
    let function = Function::find(name).expect("the parser names only functions that exist");
    let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
    if height > MAX_HEIGHT {
        return Err(too_deep(span));
    }
    match function.check_arity(operands.len()) {
        Ok(()) => Ok(Expr { height, ..leaf(Node::Call(function, operands), span) }),
        Err(error) => Err(ExprError::new(span, error)),
    }
}

pub(super) fn binary(name: &str, left: Expr, right: Expr) -> Parsed {
    let span = left.span.start.min(right.span.start)..right.span.end.max(left.span.end);
    call(name, vec![left, right], span)
}

impl Expr {
    /// The operands, if this is a call of that function.
    pub(super) fn operands_of(&self, name: &str) -> Option<&[Expr]> {
        match &self.node {
            Node::Call(function, operands) if function.name() == name => Some(operands),
            _ => None,
        }
    }

    pub(super) fn count_nodes(&self) -> usize {
        match &self.node {
            Node::Call(_, operands) => 1 + operands.iter().map(Self::count_nodes).sum::<usize>(),
            _ => 1,
        }
    }

    /// Whether this is only such numbers, in any tuples.
    pub(super) fn is_numbers(&self, test: fn(i64) -> bool) -> bool {
        matches!(self.node, Node::Int(number) if test(number))
            || self.operands_of("()").is_some_and(|modes| modes.iter().all(|mode| mode.is_numbers(test)))
    }

    /// Whether this is `_`, or a tuple that holds one.
    pub(super) fn keeps_a_mode(&self) -> bool {
        matches!(self.node, Node::Keep)
            || self.operands_of("()").is_some_and(|modes| modes.iter().any(Self::keeps_a_mode))
    }

    /// As C++ and Python read it: `(4)` is `4`, though in a printed layout it is a tuple.
    pub(super) fn into_code(mut self) -> Self {
        if let Node::Call(function, modes) = &mut self.node
            && function.name() == "()"
        {
            *modes = modes.drain(..).map(Self::into_code).collect();
            if self.may_be_group {
                return modes.remove(0);
            }
        }
        self
    }
}
