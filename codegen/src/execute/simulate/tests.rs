//! The simulator must notice each safeguard of the lowering being taken away.

use std::sync::Arc;

use cosize_layout::Layout;

use super::*;
use crate::arena::Id;
use crate::call::{Bytes, Call, View};
use crate::dtype::Dtype;
use crate::lane::{Expr, Instruction, Program, Register, Variable};
use crate::plan::Planner;
use crate::target::Target;
use crate::tile::{Access, Builtin, Dim, Kernel, Location, Merge, Role, Sequence, Span, Statement};

const ITEMS: u32 = 1001;
const SLOTS: u32 = 500;
const WRITE_LINE: u32 = 12;

/// `out[x[k]] += 1`, or else `out[0] = sum(x)`, for `x[k] = k % 7`.
fn plan(scatters: bool) -> Plan {
    let mut kernel = Kernel { name: "probe".into(), ..Kernel::default() };
    let (items, slots, dim) =
        (kernel.axis("K"), kernel.axis("N"), kernel.dims.push(Dim { name: "k".into() }));
    let (x, out) = (
        kernel.param("x", Role::In, Dtype::U32, vec![items]),
        kernel.param("out", Role::InOut, Dtype::U32, vec![slots]),
    );
    let (over, monoid) =
        (kernel.new_loop(items, dim), kernel.builtin_monoid(Builtin::Sum, Dtype::U32.into()));
    let (item, location) = (
        kernel.load(Access::quiet(x, [kernel.loops[over].coordinate])),
        Location { token: 0, line: WRITE_LINE },
    );
    kernel.body = if scatters {
        let merge = Merge {
            monoid,
            targets: vec![Access::quiet(out, [item])],
            items: vec![kernel.literal(1)],
            unordered: false,
            schedule: None,
            location,
        };
        vec![Statement::For { span: Span::whole(over), body: vec![Statement::Merge(merge)] }]
    } else {
        let (parts, value) = (
            vec![Sequence::new(Span::whole(over), Vec::new(), vec![item])],
            kernel.value(crate::tile::Op::Result, Dtype::U32),
        );
        vec![
            Statement::Reduce { monoid, parts, results: vec![value], schedule: None },
            Statement::Store {
                access: Access::quiet(out, [kernel.literal(0)]),
                value,
                location,
                schedule: None,
            },
        ]
    };
    let operand = |buffer, length: u32| {
        Some(View { buffer, offset: 0, layout: Layout::row_major(&[length.into()]).unwrap() }.into())
    };
    let (operands, buffers) = (
        vec![operand(0, ITEMS), operand(1, SLOTS)],
        [ITEMS, SLOTS].map(|words| Bytes(4 * u64::from(words))).into(),
    );
    Planner::new(Target::PORTABLE)
        .plan(&Call {
            kernel,
            extents: vec![ITEMS.into(), SLOTS.into()],
            operands,
            buffers,
            ..Call::named("")
        })
        .unwrap()
}

/// The first word of `out` after a run with the program changed.
fn run_changed(scatters: bool, change: impl FnOnce(&mut Program)) -> Result<u32, Hazard> {
    let mut plan = plan(scatters);
    change(&mut Arc::get_mut(&mut plan.dispatches[0].shader).unwrap().program);
    let (mut x, mut out): (Vec<_>, _) =
        ((0..ITEMS).flat_map(|k| (k % 7).to_le_bytes()).collect(), [0; 4 * SLOTS as usize]);
    run(&plan, &[0, 0], &mut [&mut x, &mut out], 1)?;
    Ok(u32::from_le_bytes(out.as_chunks().0[0]))
}

fn barriers(program: &Program) -> Vec<usize> {
    (0..program.body.len())
        .filter(|&position| matches!(program.body[position], Instruction::Barrier { .. }))
        .collect()
}

fn edge_masks(program: &Program) -> Vec<Id<Register>> {
    program
        .registers
        .iter()
        .filter(|(_, register)| register.name.as_deref() == Some("k_inside"))
        .map(|(id, _)| id)
        .collect()
}

#[test]
fn the_unchanged_programs_are_clean() {
    assert_eq!(run_changed(false, |_| {}), Ok((0..ITEMS).map(|k| k % 7).sum()));
    assert_eq!(run_changed(true, |_| {}), Ok(ITEMS.div_ceil(7)));
}

#[test]
fn a_removed_barrier_is_a_race() {
    let count = barriers(&plan(false).dispatches[0].shader.program).len();
    assert!(count >= 3);
    for removed in 0..count {
        let hazard =
            run_changed(false, |program| drop(program.body.remove(barriers(program)[removed]))).unwrap_err();
        assert!(matches!(hazard.kind, HazardKind::Race { .. }), "{hazard}");
    }
}

#[test]
fn an_edge_mask_that_is_removed_or_unknown_is_out_of_range() {
    for is_removed in [true, false] {
        let hazard = run_changed(false, |program| {
            let unset = program.variables.push(Variable { name: "unset".into(), dtype: Dtype::Bool });
            let mask = if is_removed { Expr::Constant(true.into()) } else { Expr::Get(unset) };
            edge_masks(program).into_iter().for_each(|id| program.registers[id].expr = mask);
        });
        assert!(
            matches!(hazard.unwrap_err().kind, HazardKind::OutOfRange { array, index: ITEMS.., .. } if array == "x")
        );
    }
}

#[test]
fn a_scatter_that_is_not_atomic_is_a_race_on_its_line() {
    let hazard = run_changed(true, |program| {
        program.arrays.ids().for_each(|array| program.arrays[array].element.atomic = false)
    })
    .unwrap_err();
    assert!(
        matches!(&hazard.kind, HazardKind::Race { array, other_line: WRITE_LINE, .. } if array == "out"),
        "{hazard}"
    );
    assert_eq!(hazard.line, WRITE_LINE);
}

#[test]
fn a_removed_store_is_an_uninitialised_read() {
    let hazard = run_changed(false, |program| {
        let first =
            program.body.iter().position(|instruction| matches!(instruction, Instruction::Store { .. }));
        program.body.remove(first.unwrap());
    });
    assert!(matches!(
        hazard.unwrap_err(),
        Hazard { kind: HazardKind::Uninitialised { .. }, line: WRITE_LINE, .. }
    ));
}

#[test]
fn a_barrier_under_an_edge_mask_is_divergent() {
    let hazard = run_changed(false, |program| {
        let (condition, last) = (*edge_masks(program).last().unwrap(), *barriers(program).last().unwrap());
        program.body[last] =
            Instruction::If { condition, body: vec![Instruction::Barrier { storage: false }] };
    });
    assert_eq!(hazard.unwrap_err().kind, HazardKind::Divergent);
}
