//! Staging the operands of a product: all that can be computed from its rows alone, or from its columns alone.

use rustc_hash::FxHashMap;

use super::find::{Product, Reuse, narrow};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::schedule::VECTOR_BYTES;
use crate::schedule::auto::copies::{Operand, run_for};
use crate::tile::*;

impl Reuse {
    /// Adds the copies to `part`, which is that of `product`, in the tile of `whole`. Operands that come from totals are
    /// copied under the layout that those are `held` in, and others as they lie in memory. `None` if it loads something
    /// for each row and column.
    pub fn stage(
        &mut self,
        product: Product,
        part: &mut Sequence,
        whole: &Schedule,
        held: Option<&Schedule>,
        has_matrices: bool,
    ) -> Option<()> {
        let (kernel, sides) = (&self.call.kernel, [self.rows, product.columns]);
        let (dependencies, run) = (&Dependencies::new(kernel), run_for(self.most_operands()));
        let is_masked =
            |&item: &Id<Value>| matches!(kernel.values[kernel.uncast(item)].op, Op::Select { .. });
        let on_matrices = has_matrices && self.is_of_halves(&product) && !part.items.iter().any(is_masked);
        let on = |value: Id<Value>| sides.map(|side| dependencies.of(value).contains(side));
        let mut values = kernel.closure(part.items.iter().copied());
        values.retain(|&value| dependencies.of(value).contains(product.depth));
        let (mut fetched, mut joint) = (Vec::new(), Vec::new());
        for value in values {
            let op = &kernel.values[value].op;
            let is_source = matches!(op, Op::Load(_) | Op::Result);
            match on(value) {
                [true, true] if is_source => return None,
                [true, true] => joint.push(value),
                _ if is_source || op.operands().iter().any(|own| fetched.contains(own)) => {
                    fetched.push(value)
                }
                _ => {}
            }
        }
        let used =
            joint.iter().flat_map(|&own| kernel.values[own].op.operands()).chain(part.items.iter().copied());
        let used = Vec::from_iter(used);
        fetched.retain(|own| used.contains(own));

        let mut staged = FxHashMap::default();
        for (side, wanted) in
            [(Some(sides[0]), [true, false]), (Some(sides[1]), [false, true]), (None, [false; 2])]
        {
            let operands = Vec::from_iter(fetched.iter().copied().filter(|&own| on(own) == wanted));
            // One access to shared memory moves up to four words of an element.
            for group in operands.chunks(if on_matrices { 1 } else { 4 }) {
                let is_total = |&own: &Id<Value>| self.call.kernel.values[own].op == Op::Result && on(own)[0];
                let held =
                    held.filter(|_| self.call.kernel.closure(group.iter().copied()).iter().any(is_total));
                let operand = Operand {
                    run: (!on_matrices).then_some(run),
                    ..self.operand(group, side, product.depth, dependencies)
                };
                let schedule = held.cloned().unwrap_or_else(|| operand.layout(whole));
                let kernel = &mut self.call.kernel;
                let values =
                    Vec::from_iter(group.iter().map(
                        |&own| match narrow(kernel, own).filter(|_| on_matrices) {
                            Some(narrow) if kernel.dtype(narrow) == Dtype::F16 => narrow,
                            Some(_) => kernel.convert(own, Dtype::F16),
                            None => own,
                        },
                    ));
                let results = kernel.results_like(&values);
                for (&operand, &result) in group.iter().zip(&results) {
                    staged.insert(operand, kernel.convert(result, kernel.values[operand].ty));
                }
                let location = kernel.values[group[0]].location;
                part.body.push(Statement::Copy(SharedCopy {
                    values,
                    results,
                    schedule,
                    via: None,
                    location,
                }));
            }
        }
        let mut replace = |value: &mut Id<Value>| *value = staged.get(value).copied().unwrap_or(*value);
        joint.into_iter().for_each(|value| self.call.kernel.values[value].op.edit_operands(&mut replace));
        part.items.iter_mut().for_each(replace);
        Some(())
    }

    /// How `values`, which are staged together, lie in memory.
    fn operand(
        &self,
        values: &[Id<Value>],
        side: Option<Id<Loop>>,
        depth: Id<Loop>,
        dependencies: &Dependencies,
    ) -> Operand {
        let (call, kernel) = (&self.call, &self.call.kernel);
        let loads = kernel.closure(values.iter().copied()).into_iter().filter_map(|own| {
            match &kernel.values[own].op {
                Op::Load(access) if dependencies.of(own).contains(depth) => Some(access),
                _ => None,
            }
        });
        let heaviest = loads.max_by_key(|access| call.operand(access.param).view.layout.size());
        let stride =
            |over: Option<Id<Loop>>| call.least_stride(heaviest?, over?, dependencies).filter(|&own| own > 0);
        Operand {
            side: side.map(|over| kernel.loops[over].dim),
            depth: kernel.loops[depth].dim,
            is_along_depth: stride(Some(depth)).unwrap_or(u64::MAX) < stride(side).unwrap_or(u64::MAX),
            vector: heaviest.map_or(1, |access| VECTOR_BYTES / kernel.stored(access.param).size()),
            run: None,
        }
    }
}
