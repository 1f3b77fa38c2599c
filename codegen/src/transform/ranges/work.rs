//! The kernel's skeleton: what counts the steps of its ranges without taking them.

use super::{is_uneven, uneven_spans};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::Binary;
use crate::tile::*;

/// Statements that write nothing, and the f32 that they lead to.
pub struct Work {
    pub body: Vec<Statement>,
    pub steps: Id<Value>,
}

/// About how many steps of uneven ranges `block` takes. A range of more than `most` counts only its own. One that is
/// inside a sequential loop, or that depends on a scan or on another range, is left out. So is a short one that is
/// neither inside nor around another.
pub fn work(kernel: &mut Kernel, block: &[Statement], most: u32) -> Option<Work> {
    Skeleton { kernel, most, known: Vec::new(), is_in_range: false }.block(block)
}

/// A shorter range would leave most of a workgroup idle.
const LEAST_SHARED: u32 = 64;

struct Skeleton<'k> {
    kernel: &'k mut Kernel,
    most: u32,
    /// The results of the statements that are kept.
    known: Vec<Id<Value>>,
    is_in_range: bool,
}

impl Skeleton<'_> {
    fn block<'s>(&mut self, block: impl IntoIterator<Item = &'s Statement>) -> Option<Work> {
        let (mut body, mut terms) = (Vec::new(), Vec::new());
        for statement in block {
            let alone = std::slice::from_ref(statement);
            if !uneven_spans(alone).is_empty() {
                terms.extend(self.measure(statement, &mut body));
            } else if !statement.writes() && self.can_run(statement) {
                self.known.extend(statement.results());
                body.push(statement.clone());
            }
        }
        let steps = terms.into_iter().reduce(|a, b| self.kernel.binary(Binary::Add, a, b))?;
        for position in (0..body.len()).rev() {
            let used = [self.kernel.used_by(&body[position + 1..]), self.kernel.closure([steps])].concat();
            if !body[position].results().iter().any(|result| used.contains(result)) {
                body.remove(position);
            }
        }
        Some(Work { body, steps })
    }

    /// Whether each result that `statement` uses is known, or its own.
    fn can_run(&self, statement: &Statement) -> bool {
        let (alone, mut own) = (std::slice::from_ref(statement), Vec::new());
        walk(alone, &mut |inner, _| {
            own.extend(inner.results());
            if let Statement::Iterate(iteration) = inner {
                own.extend(&iteration.state);
            }
        });
        self.are_known(self.kernel.used_by(alone).into_iter().filter(|value| !own.contains(value)))
    }

    fn are_known(&self, values: impl IntoIterator<Item = Id<Value>>) -> bool {
        values
            .into_iter()
            .all(|value| self.kernel.values[value].op != Op::Result || self.known.contains(&value))
    }

    /// The steps of `statement`. What they need is added to `body`.
    fn measure(&mut self, statement: &Statement, body: &mut Vec<Statement>) -> Option<Id<Value>> {
        let blocks = statement.blocks();
        let mut span = blocks[0].0.clone();
        let bounds = self.kernel.closure(span.range.bounds().into_iter().flatten());
        (!matches!(statement, Statement::Iterate(_)) && self.are_known(bounds)).then_some(())?;
        let was_in_range = self.is_in_range;
        self.is_in_range |= is_uneven(statement, &span);
        let inner = self.block(blocks.iter().flat_map(|(_, block)| *block));
        self.is_in_range = was_in_range;
        let least = if was_in_range || inner.is_some() { 0 } else { LEAST_SHARED };

        let mut own = None;
        if let (true, Range::Data { start, end, .. }) = (is_uneven(statement, &span), &mut span.range) {
            (own, *end) = self.kernel.build(|build| {
                let length = build.value(*end) - build.value(*start).min(*end);
                (
                    Some(length.lt(least).select(0, length).cast(Dtype::F32).id),
                    length.le(self.most).select(*end, *start).id,
                )
            });
        }
        let inner = inner.map(|Work { body: inside, steps }| {
            let sum = self.kernel.builtin_monoid(Builtin::Sum, Dtype::F32.into());
            let (reduction, results) = self.kernel.reduction(sum, Sequence::new(span, inside, vec![steps]));
            body.push(reduction);
            results[0]
        });
        own.into_iter().chain(inner).reduce(|a, b| self.kernel.binary(Binary::Add, a, b))
    }
}
