//! Loops that take no step. Left in a shader, what they load would be hoisted out of them, and could report a bad index.

use super::{Strategy, when};
use crate::call::Call;
use crate::tile::*;

pub const NO_STEPS: Strategy = Strategy {
    name: "no steps",
    because: None,
    find: |_, part| {
        let (loops, body) = nest(&part.call.kernel.body);
        when(body.is_empty() || part.call.steps(&loops) == 0, |_, _| Ok(()))
    },
};

pub const EMPTY_LOOPS: Strategy = Strategy {
    name: "leave out the loops over empty axes",
    because: None,
    find: |_, part| {
        when(part.call.kernel.has(|own| part.call.is_empty_loop(own)), |rewriter, mut part| {
            let mut body = std::mem::take(&mut part.call.kernel.body);
            part.call.drop_empty_loops(&mut body);
            part.call.kernel.body = body;
            rewriter.parts.push(part);
            Ok(())
        })
    },
};

impl Call {
    fn is_empty_loop(&self, statement: &Statement) -> bool {
        let is_empty = |span: &Span| span.range == Range::Whole && self.loop_extent(span.over) == 0;
        matches!(
            statement,
            Statement::For { .. } | Statement::Reduce { .. } | Statement::Scan(_) | Statement::Iterate(_)
        ) && statement.blocks().iter().all(|own| is_empty(own.0))
    }

    fn drop_empty_loops(&mut self, body: &mut Vec<Statement>) {
        for statement in Vec::from_iter(body.extract_if(.., |own| self.is_empty_loop(own))) {
            let values = match &statement {
                Statement::Reduce { monoid, .. } => self.kernel.monoids[*monoid].identity.clone(),
                Statement::Iterate(iteration) => iteration.initial.clone(),
                _ => Vec::new(),
            };
            for (&result, value) in statement.results().iter().zip(values) {
                self.kernel.values[result].op = Op::Cast(value);
            }
        }
        body.iter_mut().flat_map(Statement::blocks_mut).for_each(|block| self.drop_empty_loops(block));
    }
}
