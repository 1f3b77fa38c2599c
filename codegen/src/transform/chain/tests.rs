use cosize_layout::Layout;

use crate::call::{Argument, Bytes, Call, Signature, View};
use crate::dtype::Dtype;
use crate::execute::simulate;
use crate::plan::Planner;
use crate::target::Target;
use crate::tile::*;

/// The running sums of each row of a matrix.
fn running_sums(dtype: Dtype, shape: [i64; 2]) -> Call {
    let mut kernel = Kernel::default();
    let axes = ["R", "K"].map(|name| kernel.axis(name));
    let [x, out] = [("x", Role::In), ("out", Role::Out)]
        .map(|(name, role)| kernel.param(name, role, dtype, axes.into()));
    let loops = axes.map(|axis| {
        let dim = kernel.dims.push(Dim { name: kernel.axes[axis].name.to_lowercase() });
        kernel.new_loop(axis, dim)
    });
    let (at, monoid) = (kernel.coordinates(&loops), kernel.builtin_monoid(Builtin::Sum, dtype.into()));
    let (item, sum) = (kernel.load(Access::quiet(x, at.clone())), kernel.value(Op::Result, dtype));
    let scan = Scan {
        monoid,
        sequence: Sequence::new(Span::whole(loops[1]), Vec::new(), vec![item]),
        exclusive: false,
        start: kernel.monoids[monoid].identity.clone(),
        results: vec![sum],
        body: vec![store(Access::quiet(out, at), sum)],
        schedule: None,
        links: None,
    };
    kernel.body = nested(&loops[..1], vec![Statement::Scan(scan)]);
    let layout = Layout::row_major(&shape).unwrap();
    let signature = Signature {
        buffers: vec![Bytes(layout.size() as u64 * u64::from(dtype.size())); 2].into(),
        arguments: (0..2)
            .map(|buffer| Argument::Tensor(dtype, View { buffer, offset: 0, layout: layout.clone() }))
            .collect(),
        ..Signature::default()
    };
    Call::new(&kernel, &signature).unwrap()
}

/// Backwards, no workgroup ever gets an answer that it has not worked out itself, or been left by a later one.
#[test]
fn a_scan_has_the_same_bits_whichever_workgroups_run_first() {
    // More tiles than threads, so there are several groups of them.
    let (rows, items) = (2, 35_003);
    let target = Target { threads: 32, patience: Some(2), ..Target::discrete(32) };
    let plan = Planner::new(target).plan(&running_sums(Dtype::F32, [rows, items])).unwrap();
    assert!(plan.dispatches.len() == 2 && plan.dispatches[1].workgroups[0] > 2 * 64);

    let x = Vec::from_iter((0..rows * items).map(|at| (at * at % 1009) as f32 / 1009.0));
    let [forwards, backwards] = [false, true].map(|backwards| {
        let mut bytes = Vec::from_iter(x.iter().flat_map(|item| item.to_le_bytes()));
        let mut out = vec![0xff; bytes.len()];
        assert_eq!(simulate::run_in_order(&plan, &[], &mut [&mut bytes, &mut out], 32, backwards), Ok(None));
        out
    });
    assert!(forwards == backwards);
    for (row, found) in x.chunks(items as usize).zip(forwards.as_chunks().0.chunks(items as usize)) {
        let mut sum = 0.0;
        for (&item, &found) in row.iter().zip(found) {
            sum += f64::from(item);
            assert!((f64::from(f32::from_le_bytes(found)) - sum).abs() <= 1e-6 * sum);
        }
    }
}
