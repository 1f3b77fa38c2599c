//! Constants that shape the IR before their types are known, and the proof that they were right.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::Scalar;
use cosize_codegen::tile::Kernel;

use super::Evaluator;
use crate::kernel::graph::Node;
use crate::kernel::report::{Report, Site};
use crate::kernel::tidy;

/// What was assumed of a value in choosing a branch, an element or a bound.
pub(super) struct Decision {
    node: Node,
    assumed: Assumed,
    site: Site,
}

#[derive(Clone, Copy)]
enum Assumed {
    Equals(i128),
    /// That if it is one, it has not overflowed. The text ends the error.
    Fits(&'static str),
}

impl Evaluator<'_> {
    /// The value of an integer or bool that is known now, on which the shape of the IR is about to depend.
    pub(super) fn decide(&mut self, node: Node, site: impl Into<Site>) -> Option<i128> {
        let value = self.graph.constant(node).filter(|constant| !constant.dtype().is_float())?.int();
        self.decisions.push(Decision { node, assumed: Assumed::Equals(value), site: site.into() });
        Some(value)
    }

    /// The same for a subscript, which must not have wrapped on the way.
    pub(super) fn decide_subscript(&mut self, node: Node, site: impl Into<Site>) -> Option<i128> {
        let site = site.into();
        let value = self.decide(node, site)?;
        let assumed = Assumed::Fits("for a subscript to wrap, write `wrapping_add` or the like");
        self.decisions.push(Decision { node, assumed, site });
        Some(value)
    }

    /// Notes that no arithmetic so far may overflow.
    pub fn forbid_overflow(&mut self) {
        let assumed = Assumed::Fits("a kernel's `usize` has 32 bits, so write `u64`");
        let decisions = self.graph.kernel.values.iter().map(|(node, value)| Decision {
            node,
            assumed,
            site: self.report.site(value.location),
        });
        self.decisions.extend(decisions);
    }
}

/// Reports each decision that does not hold in the typed `kernel`, for every type that its generics admit.
pub(super) fn verify(
    kernel: &Kernel,
    constants: &[Option<Scalar>],
    decisions: &[Decision],
    report: &mut Report,
) {
    let (settled, unsettled): (Vec<_>, Vec<_>) =
        decisions.iter().partition(|decision| constants[decision.node.index()].is_some());
    let mut check = |decisions: &[&Decision], constants: &[Option<Scalar>]| {
        let overflows = tidy::overflows(kernel, constants);
        for decision in decisions {
            let at = decision.node.index();
            constants[at].inspect(|&held| decision.hold_to(held, overflows[at], report));
        }
    };
    check(&settled, constants);
    for dtype in Dtype::ALL.into_iter().filter(|_| !unsettled.is_empty()) {
        check(&unsettled, &tidy::constants(kernel, Some(dtype)));
    }
}

impl Decision {
    fn hold_to(&self, held: Scalar, overflow: Option<i128>, report: &mut Report) {
        let message = match (self.assumed, overflow) {
            (Assumed::Equals(value), _) if Scalar::from_int(held.dtype(), value) == held => return,
            (Assumed::Equals(_), _) => {
                "this constant has another value in a type that it is later given; give its literals a suffix"
                    .into()
            }
            (Assumed::Fits(_), None) => return,
            (Assumed::Fits(advice), Some(exact)) => {
                format!("this is {exact}, which overflows `{}`; {advice}", held.dtype())
            }
        };
        report.error(self.site, message);
    }
}
