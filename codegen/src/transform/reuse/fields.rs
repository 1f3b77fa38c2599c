//! A sum of tuples with a product in it, as one sum for each field. Then a norm beside the product can run first, and
//! products of f16s on matrices.

use super::find::{multiplies_halves, reductions};
use crate::arena::Id;
use crate::scalar::Binary;
use crate::tile::*;
use crate::transform::{Part, Rewriter, Strategy, with};

pub const FIELDS: Strategy = Strategy {
    name: "sum each field by itself",
    because: None,
    find: |rewriter, part| {
        with(rewriter.tuple_sum(part), |rewriter, (statement, depth), mut part| {
            let kernel = &mut part.call.kernel;
            let sums = statement.results().iter().enumerate().map(|(field, &result)| {
                let Statement::Reduce { mut parts, .. } = kernel.duplicate(&statement) else {
                    unreachable!("it is a reduction")
                };
                parts[0].items = vec![parts[0].items[field]];
                let monoid = kernel.builtin_monoid(Builtin::Sum, kernel.values[result].ty);
                Statement::Reduce { monoid, parts, results: vec![result], schedule: None }
            });
            let sums = sums.collect();
            kernel.replace_loop(depth, sums);
            rewriter.parts.push(part);
            Ok(())
        })
    },
};

const MOST_FIELDS: usize = 4;

impl Rewriter<'_> {
    /// Such a sum and its loop, unless its fields gain from sharing their operands in registers.
    fn tuple_sum(&self, whole: &Part) -> Option<(Statement, Id<Loop>)> {
        let kernel = &whole.call.kernel;
        let (statement, part) = reductions(&kernel.body).into_iter().find(|&(statement, part)| {
            let Statement::Reduce { monoid, .. } = *statement else { return false };
            let is_sum = |ops: Vec<Binary>| ops.iter().all(|&op| op == Binary::Add);
            if !(2..=MOST_FIELDS).contains(&part.items.len()) || !kernel.by_field(monoid).is_some_and(is_sum)
            {
                return false;
            }
            let (direct, has_matrices) = (Dependencies::direct(kernel), self.target.matrix_side.is_some());
            part.body.is_empty()
                && (part.items.iter().any(|&item| direct.of(item) != direct.of(part.items[0]))
                    || (has_matrices && part.items.iter().all(|&item| multiplies_halves(kernel, item))))
        })?;
        let is_product = self.reuse(whole)?.products.iter().any(|own| own.depth == part.span.over);
        is_product.then(|| (statement.clone(), part.span.over))
    }
}
