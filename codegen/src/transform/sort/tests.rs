use cosize_layout::Layout;

use crate::call::{Argument, Bytes, Call, Signature, View};
use crate::dtype::Dtype;
use crate::execute::{reference, simulate};
use crate::plan::{Derivation, Outcome, Planner};
use crate::target::Target;
use crate::tile::{Payload, Role, Sort};

/// The call on dense tensors, each with a buffer of bytes that have no short period.
fn bind(sort: Sort, types: [Dtype; 2], extents: [i64; 3]) -> (Call, Vec<Vec<u8>>) {
    let (mut kernel, mut signature) =
        (sort.kernel(), Signature { types: types[..].into(), ..Signature::default() });
    kernel.generics.ids().zip(types).for_each(|(generic, dtype)| kernel.generics[generic].dtype = dtype);
    for (param, own) in kernel.params.iter() {
        if let Role::Extent(_) = own.role {
            signature.arguments.push(Argument::Extent(if own.name == "bound" {
                3 << 29
            } else {
                extents[0] as u64 % 7
            }));
            continue;
        }
        let shape: Vec<_> = own.shape.iter().map(|axis| extents[axis.index()]).collect();
        let (dtype, layout) = (kernel.stored(param), Layout::row_major(&shape).unwrap());
        signature.buffers.push(Bytes((layout.size() as u64 * u64::from(dtype.size())).next_multiple_of(4)));
        signature.arguments.push(Argument::Tensor(dtype, View { buffer: param.index(), offset: 0, layout }));
    }
    let bytes = |size: &Bytes| {
        (0..size.0).map(|at| (at.pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
    };
    (Call::new(&kernel, &signature).unwrap(), signature.buffers.iter().map(bytes).collect())
}

fn run(call: &Call, buffers: &mut [Vec<u8>]) {
    let mut buffers: Vec<_> = buffers.iter_mut().map(Vec::as_mut_slice).collect();
    assert!(reference::run(call, &[], &mut buffers).unwrap().is_none());
}

fn run_passes(derivation: &Derivation, buffers: &mut [Vec<u8>]) {
    match &derivation.outcome {
        Outcome::Rewritten { parts, .. } => parts.iter().for_each(|part| run_passes(part, buffers)),
        Outcome::Dispatched(_) => run(&derivation.call, buffers),
        Outcome::Empty => {}
    }
}

#[test]
fn the_passes_of_a_sort_mean_what_it_does() {
    let sort = |writes_keys, payload, descending, bounded| Sort { writes_keys, payload, descending, bounded };
    let forms = [
        (sort(true, Payload::Nothing, false, false), [Dtype::I8; 2]),
        (sort(false, Payload::Position, true, false), [Dtype::F16, Dtype::I64]),
        (sort(true, Payload::Value, false, false), [Dtype::F64, Dtype::U8]),
        (sort(false, Payload::Value, false, true), [Dtype::U32; 2]),
    ];
    for (sort, types) in forms {
        for (extents, target) in [
            ([7, 33, 30], Target::PORTABLE),
            ([2, 2101, 2000], Target::PORTABLE),
            ([2, 4101, 4000], Target::discrete(32)),
        ] {
            let (call, mut expected) = bind(sort, types, extents);
            let (derivation, scratch) = Planner::new(target).derive(&call).unwrap();
            let scratch = scratch.iter().map(|size| vec![0xa5; size.0 as usize]);
            let mut found: Vec<_> = expected.iter().cloned().chain(scratch).collect();
            run(&call, &mut expected);
            run_passes(&derivation, &mut found);
            assert!(found[..expected.len()] == expected, "{sort:?} of {types:?}, {extents:?}");
        }
    }
}

/// Backwards, each tile has to count all those before it.
#[test]
fn tiles_that_look_back_need_no_other_to_run() {
    let sort = Sort { writes_keys: true, payload: Payload::Position, descending: false, bounded: false };
    let (call, given) = bind(sort, [Dtype::I16, Dtype::U32], [2, 4099, 4099]);
    let plan = Planner::new(Target { patience: Some(1), ..Target::discrete(32) }).plan(&call).unwrap();
    assert_eq!(plan.dispatches.len(), 4);
    let (mut expected, mut found) = (given.clone(), given);
    run(&call, &mut expected);
    let mut buffers: Vec<_> = found.iter_mut().map(Vec::as_mut_slice).collect();
    assert_eq!(simulate::run_in_order(&plan, &[], &mut buffers, 32, true), Ok(None));
    assert!(found == expected);
}
