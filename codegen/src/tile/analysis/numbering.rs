//! Which values are equal, though they were written twice. A closure that holds a reduction is inlined at each call.

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::*;

/// For each value in use, the first that is computed alike. Loops are alike if they take the same steps on one dim.
pub struct Numbering {
    firsts: Vec<Option<Id<Value>>>,
    known: FxHashMap<(Making, Dtype), Id<Value>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Making {
    Op(Op),
    Step { axis: Id<Axis>, dim: Id<Dim>, reversed: bool, range: Range },
    Total { monoid: Builtin, from: Vec<Id<Value>>, field: usize },
}

impl Numbering {
    /// Analyses `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        let mut numbering = Self { firsts: vec![None; kernel.values.len()], known: FxHashMap::default() };
        numbering.block(kernel, &kernel.body);
        numbering
    }

    /// The first value that is like `value`.
    pub fn first(&self, value: Id<Value>) -> Id<Value> {
        self.firsts[value.index()].unwrap_or(value)
    }

    fn define(&mut self, kernel: &Kernel, value: Id<Value>, making: Making) {
        self.firsts[value.index()] = Some(*self.known.entry((making, kernel.dtype(value))).or_insert(value));
    }

    fn derive(&mut self, kernel: &Kernel, roots: impl IntoIterator<Item = Id<Value>>) {
        for value in kernel.closure(roots) {
            let mut op = kernel.values[value].op.clone();
            if self.firsts[value.index()].is_none() && op != Op::Result {
                op.edit_operands(&mut |operand| *operand = self.first(*operand));
                self.define(kernel, value, Making::Op(op));
            }
        }
    }

    fn block(&mut self, kernel: &Kernel, body: &[Statement]) {
        for statement in body {
            for (&Span { over, mut range }, block) in statement.blocks() {
                let Loop { axis, dim, coordinate, reversed, .. } = kernel.loops[over];
                self.derive(kernel, range.bounds().into_iter().flatten());
                range.edit_bounds(&mut |bound| *bound = self.first(*bound));
                self.define(kernel, coordinate, Making::Step { axis, dim, reversed, range });
                self.block(kernel, block);
            }
            self.derive(kernel, statement.operands());
            match statement {
                Statement::Copy(SharedCopy { values, results, .. }) => {
                    for (result, &value) in results.iter().zip(values) {
                        self.firsts[result.index()] = Some(self.first(value));
                    }
                }
                Statement::Reduce { monoid, parts, results, .. }
                    if let (Some(monoid), [part]) = (kernel.monoids[*monoid].builtin, &parts[..]) =>
                {
                    let from =
                        [kernel.loops[part.span.over].coordinate].into_iter().chain(statement.operands());
                    let from: Vec<_> = from.map(|own| self.first(own)).collect();
                    for (field, &result) in results.iter().enumerate() {
                        self.define(kernel, result, Making::Total { monoid, from: from.clone(), field });
                    }
                }
                _ => {}
            }
        }
    }
}
