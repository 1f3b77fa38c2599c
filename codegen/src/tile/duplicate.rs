//! Second copies of values and statements.

use rustc_hash::FxHashMap;

use super::*;

impl Kernel {
    /// Adds to `copies` a copy of each of `values` that is computed from one which has one. Operands come first.
    fn copy_dependants(&mut self, values: Vec<Id<Value>>, copies: &mut FxHashMap<Id<Value>, Id<Value>>) {
        for value in values {
            let mut copy = self.values[value].clone();
            copy.op.edit_operands(&mut |operand| *operand = copies.get(operand).copied().unwrap_or(*operand));
            if copy.op != self.values[value].op {
                copies.entry(value).or_insert_with(|| self.values.push(copy));
            }
        }
    }

    /// What `value` is where the coordinate of `over` is `step`.
    pub(crate) fn at_step(&mut self, value: Id<Value>, over: Id<Loop>, step: Id<Value>) -> Id<Value> {
        let mut copies = FxHashMap::from_iter([(self.loops[over].coordinate, step)]);
        self.copy_dependants(self.closure([value]), &mut copies);
        copies.get(&value).copied().unwrap_or(value)
    }

    /// `statement` with loops, dims and results of its own.
    pub(crate) fn duplicate(&mut self, statement: &Statement) -> Statement {
        let (mut body, mut copies) = ([statement.clone()], FxHashMap::default());
        edit_spans(&mut body, &mut |span| {
            let Loop { axis, dim, coordinate, .. } = self.loops[span.over];
            let dim = self.dims.push(self.dims[dim].clone());
            span.over = self.new_loop(axis, dim);
            copies.insert(coordinate, self.loops[span.over].coordinate);
        });
        walk(&body, &mut |own, _| {
            copies.extend(own.results().iter().copied().zip(self.results_like(own.results())))
        });
        self.copy_dependants(self.used_by(&body), &mut copies);
        edit(&mut body, &mut |own| {
            own.edit_values(&mut |value| *value = copies.get(value).copied().unwrap_or(*value))
        });
        let [copy] = body;
        copy
    }
}
