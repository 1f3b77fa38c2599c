//! A reduction beside a product, such as the norm of each row. Every tile would compute it again, and under a layout
//! that does not suit it.

use super::find::reductions;
use crate::pass::SharedBuffer;
use crate::tile::*;
use crate::transform::{Part, Rewriter, Strategy, with};

pub const PROLOGUE: Strategy = Strategy {
    name: "reduce before a product",
    because: Some("each of its tiles would repeat that"),
    find: |rewriter, part| {
        with(first(rewriter, part), |rewriter, position, Part { mut call, job, .. }| {
            let (grid, dependencies) = (nest(&call.kernel.body).0, Dependencies::new(&call.kernel));
            let mut reduction = innermost(&mut call.kernel.body).remove(position);
            let Statement::Reduce { results, .. } = &mut reduction else { unreachable!("it is a reduction") };
            let kept =
                Vec::from_iter(grid.into_iter().filter(|&over| dependencies.of(results[0]).contains(over)));
            let (axes, positions) = (call.kernel.axes_of(&kept), call.kernel.coordinates(&kept));
            let saved =
                rewriter.scratch.tuple(&mut call, "saved", results, &axes, &mut SharedBuffer::default())?;

            let mut pass = call.clone();
            let stores = saved.store(&mut pass.kernel, &positions, results);
            for (&result, load) in results.iter().zip(saved.load(&mut call.kernel, &positions)) {
                call.kernel.values[result].op = Op::Cast(load);
            }
            pass.kernel.body = nested(&kept, [vec![reduction], stores].concat());
            rewriter.then(pass, "a part of the kernel");
            rewriter.then(call, job);
            Ok(())
        })
    },
};

/// The position in the grid's body of a reduction that has no product and needs no other result, and that varies with
/// only one side of the products.
fn first(rewriter: &Rewriter<'_>, part @ Part { call, .. }: &Part) -> Option<usize> {
    let (kernel, body) = (&call.kernel, nest(&call.kernel.body).1);
    (body.iter().filter(|own| !own.blocks().is_empty()).count() > 1).then_some(())?;
    let (reuse, grid, dependencies) =
        (rewriter.reuse(part)?, nest(&kernel.body).0, Dependencies::new(kernel));
    let joined = Dependencies::new(&reuse.call.kernel);
    body.iter().zip(nest(&reuse.call.kernel.body).1).position(|(statement, arranged)| {
        let (Statement::Reduce { results, .. }, own) = (statement, std::slice::from_ref(statement)) else {
            return false;
        };
        let inner = reductions(std::slice::from_ref(arranged));
        let is_own = |value| reductions(own).iter().any(|(inner, _)| inner.results().contains(value));
        let varies = |over| joined.of(results[0]).contains(over);
        let kept =
            Vec::from_iter(grid.iter().copied().filter(|&over| dependencies.of(results[0]).contains(over)));
        reuse.products.iter().all(|product| {
            inner.iter().all(|(_, part)| part.span.over != product.depth)
                && !(varies(reuse.rows) && varies(product.columns))
        }) && kernel.used_by(own).iter().all(|value| kernel.values[*value].op != Op::Result || is_own(value))
            && call.steps(&kept) <= call.largest_argument()
    })
}
