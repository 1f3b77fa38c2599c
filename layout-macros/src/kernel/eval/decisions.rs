//! Constants that shape the IR before their types are known, and the proof that they were right.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::ir::{Kernel, Op, Type, Value};
use cosize_codegen::scalar::Scalar;

use super::Evaluator;
use crate::kernel::graph::Node;
use crate::kernel::report::{Report, Site};
use crate::kernel::tidy;

/// What was assumed of a value in choosing a branch, an element or a bound.
pub(super) struct Decision {
    node: Node,
    /// Without one, that it is no constant.
    value: Option<i128>,
    site: Site,
}

impl Evaluator<'_> {
    /// The value of an integer or bool that is known now, on which the shape of the IR is about to depend.
    pub(super) fn decide(&mut self, node: Node, site: impl Into<Site>) -> Option<i128> {
        let value = self.graph.constant(node).filter(|constant| !constant.dtype().is_float())?.int();
        self.decisions.push(Decision { node, value: Some(value), site: site.into() });
        Some(value)
    }

    /// Notes that the shape of the IR depends on `node` being a run-time value.
    pub(super) fn assume_varying(&mut self, node: Node, site: Site) {
        self.decisions.push(Decision { node, value: None, site });
    }
}

/// Reports each decision that does not hold in the finished `kernel`, for every type that its generics admit.
pub(super) fn verify(kernel: &Kernel, decisions: &[Decision], report: &mut Report) {
    let literal = |node: Node| match kernel.values[node] {
        Value { op: Op::Literal(scalar), ty: Type::Concrete(_), .. } => Some(scalar),
        _ => None,
    };
    let mut unsettled = Vec::new();
    for decision in decisions {
        match (decision.value, literal(decision.node)) {
            (Some(_), None) => unsettled.push(decision),
            (_, Some(exact)) => decision.hold_to(exact, report),
            (None, None) => {}
        }
    }
    for dtype in Dtype::ALL.into_iter().filter(|_| !unsettled.is_empty()) {
        let constants = tidy::constants(kernel, Some(dtype));
        for decision in &unsettled {
            constants[decision.node.index()].inspect(|&exact| decision.hold_to(exact, report));
        }
    }
}

impl Decision {
    fn hold_to(&self, exact: Scalar, report: &mut Report) {
        let message = match self.value {
            Some(value) if Scalar::from_int(exact.dtype(), value) == exact => return,
            Some(_) => {
                "this constant has another value in a type that it is later given; give its literals a suffix"
            }
            None => {
                "this subscript is a constant, but the type of its float literals is not known yet; give them a suffix"
            }
        };
        report.error(self.site, message);
    }
}
