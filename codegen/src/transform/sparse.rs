//! Reducing an array of which each item has one element, as a histogram's has. That is a merge into the array.

use super::{Part, Rewriter, Strategy, with};
use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::scalar::{Binary, Unary};
use crate::schedule::MANY_ROWS;
use crate::tile::tables::{Element, Update};
use crate::tile::*;

pub const AS_MERGE: Strategy = Strategy {
    name: "merge into the array of a reduction",
    because: Some("each item has one of its elements"),
    find: |_, part| {
        with(Sparse::of(&part.call), |rewriter, sparse, part| rewriter.merge_sparse(sparse, part))
    },
};

struct Sparse {
    /// Of the reduction, in the nest.
    position: usize,
    /// The loops that it varies with.
    rows: Vec<Id<Loop>>,
    builtin: Builtin,
    update: Update,
}

impl Sparse {
    /// The first such reduction that needs no other statement. With many rows, each is left to a thread.
    fn of(call: &Call) -> Option<Self> {
        let (kernel, (loops, block)) = (&call.kernel, nest(&call.kernel.body));
        block.iter().enumerate().filter(|_| kernel.schedule.is_none()).find_map(|(position, statement)| {
            let Statement::Reduce { monoid, parts, results, .. } = statement else { return None };
            let [Sequence { span: Span { range: Range::Whole, .. }, items, .. }] = &parts[..] else {
                return None;
            };
            let (op, update) = kernel.as_sparse(*monoid, items)?;
            let builtin = match op {
                Binary::Add => Builtin::Sum,
                Binary::Minimum => Builtin::Min,
                Binary::Maximum => Builtin::Max,
                Binary::Or => Builtin::Or,
                _ => return None,
            };
            let varying = Dependencies::new(kernel).of(results[0]);
            let rows = Vec::from_iter(loops.iter().copied().filter(|&over| varying.contains(over)));
            let stands_alone =
                kernel.closure(statement.operands()).iter().all(|&own| kernel.values[own].op != Op::Result);
            (stands_alone && kernel.dtype(results[0]).size() >= 4 && call.steps(&rows) < MANY_ROWS)
                .then_some(Self { position, rows, builtin, update })
        })
    }
}

impl Rewriter<'_> {
    fn merge_sparse(&mut self, sparse: Sparse, Part { mut call, job, stage }: Part) -> Result<(), PlanError> {
        let Sparse { position, rows, builtin, update } = sparse;
        let Statement::Reduce { monoid, mut parts, results, .. } =
            innermost(&mut call.kernel.body).remove(position)
        else {
            unreachable!("it is a reduction")
        };
        let (Sequence { span, guard, .. }, dtype) = (parts.remove(0), call.kernel.dtype(results[0]));
        let elements = call.add_axis("elements", results.len() as u32);
        call.kernel.axes[elements].fixed = Some(results.len() as u32);
        let (element, shape) =
            (call.add_loop("element", elements), [call.kernel.axes_of(&rows), vec![elements]].concat());
        let array = self.scratch.tensor(&mut call, "array", dtype, &shape, &mut SharedBuffer::default())?;
        let row = call.kernel.coordinates(&rows);
        let at = |position| Access::quiet(array, row.iter().copied().chain([position]));

        let start = store(at(call.kernel.loops[element].coordinate), call.kernel.monoids[monoid].identity[0]);
        self.then(
            call.with_body(nested(&[&rows[..], &[element]].concat(), vec![start])),
            "an array of identities",
        );

        let mut merging = call.with_body(Vec::new());
        let kernel = &mut merging.kernel;
        let guard = update.conditions.iter().fold(guard, |guard, &(condition, holds)| {
            let own =
                if holds { condition } else { kernel.value(Op::Unary(Unary::Not, condition), Dtype::Bool) };
            kernel.both(guard, own)
        });
        let position = match update.at {
            Element::Fixed(position) => kernel.literal(position),
            Element::At(position) => position,
        };
        let merge = Merge {
            monoid: kernel.builtin_monoid(builtin, dtype.into()),
            targets: vec![Access { guard, ..at(position) }],
            items: vec![update.value],
            unordered: false,
            location: kernel.loops[span.over].location,
            schedule: None,
        };
        kernel.body = nested(&[&rows[..], &[span.over]].concat(), vec![Statement::Merge(merge)]);
        self.then(merging, "");

        for (position, result) in (0_u32..).zip(results) {
            let position = call.kernel.literal(position);
            call.kernel.values[result].op = Op::Cast(call.kernel.load(at(position)));
        }
        self.parts.push(Part { call, job, stage });
        Ok(())
    }
}
