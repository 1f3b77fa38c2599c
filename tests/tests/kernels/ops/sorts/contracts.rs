//! Special values, errors, and the ways to capture a launch.

use cosize::ops::{self, Order, Side, Sort};
use cosize::{Error, Gpu, Indices, Options, OutOfRange, Result, Segments, Tensor};
use cosize_tests::{adapter, encoder, open, refused, submit, tabulate, vector};

#[test]
fn floats_keep_their_bits_and_denormals_their_order() -> Result<()> {
    let (nan, negative_nan, zero) = (0x7f80_0001, 0xffc1_2345, 0x8000_0000);
    let bits = [negative_nan, 2, 0, 0x7f80_0000, zero, nan, zero | 1, 1, 0, 0xff80_0000];
    let cases = [
        (Order::Ascending, [9, 6, 2, 4, 8, 7, 1, 3, 0, 5]),
        (Order::Descending, [0, 5, 3, 1, 7, 2, 4, 8, 6, 9]),
    ];
    for gpu in [Gpu::cpu(), adapter()] {
        let x = vector(&gpu, &bits.map(f32::from_bits));
        let read = |out: &Tensor<f32>| {
            out.to_vec().map(|floats| floats.into_iter().map(f32::to_bits).collect::<Vec<_>>())
        };
        for (order, expected) in cases {
            let (mut out, expected) = (Tensor::zeros(&gpu, &[10])?, expected.map(|at| bits[at]));
            ops::sort(&gpu, &x, 0, order, &mut out)?;
            assert_eq!(read(&out)?, expected);
            let mut first = Tensor::zeros(&gpu, &[8])?;
            ops::top_k(&gpu, &x, 0, 8, order, &mut first, &mut Tensor::<u32>::zeros(&gpu, &[8])?)?;
            assert_eq!(read(&first)?, expected[..8]);
        }
    }
    Ok(())
}

#[test]
fn items_of_no_group_keep_their_places() -> Result<()> {
    let gpu = Gpu::cpu();
    let ids = vector(&gpu, &[1, 9, 0, 1, 9, 0]);
    let groups = ops::group_by(&gpu, Indices::from(&ids).out_of_range(OutOfRange::Skip), 2)?;
    let (how, mut out) = (Sort::new(Order::Ascending).within(groups.segments()), vector(&gpu, &[0; 6]));
    ops::sort(&gpu, &vector(&gpu, &[6, 5, 4, 3, 2, 1]), 0, how, &mut out)?;
    assert_eq!(out.to_vec()?, [5, 6, 3, 4, 2, 1]);
    Ok(())
}

#[test]
fn empty_tensors_are_legal() -> Result<()> {
    for gpu in [Gpu::cpu(), adapter()] {
        for [rows, items, k] in [[0, 5, 2], [0, 9000, 20], [3, 0, 0], [3, 9000, 0]] {
            let x = Tensor::<f32>::zeros(&gpu, &[rows, items])?;
            let (mut values, mut positions) =
                (Tensor::zeros(&gpu, &[rows, k])?, Tensor::<u32>::zeros(&gpu, &[rows, k])?);
            ops::top_k(&gpu, &x, 1, k, Order::Descending, &mut values, &mut positions)?;
            assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![], vec![]));
        }
        let (none, mut out) = (Segments::new(&gpu, &[0, 0])?, Tensor::<u8>::zeros(&gpu, &[0])?);
        ops::sort(&gpu, &Tensor::zeros(&gpu, &[0])?, 0, Sort::new(Order::Ascending).within(&none), &mut out)?;
        assert!(out.to_vec()?.is_empty());
    }
    Ok(())
}

#[test]
fn bad_arguments_are_refused_before_anything_is_written() -> Result<()> {
    let (gpu, up) = (Gpu::cpu(), Order::Ascending);
    let ones = |shape: &[usize]| tabulate(&gpu, shape, |_| 1);
    let (x, mut out) = (Tensor::<i32>::zeros(&gpu, &[2, 256])?, ones(&[2, 256]));
    let mut bytes = Tensor::<i8>::zeros(&gpu, &[2, 256])?;

    refused(ops::sort(&gpu, &x, 2, up, &mut out), &["sort", "no axis 2", "[2, 256]"]);
    refused(ops::sort(&gpu, &x.transpose(), 0, up, &mut out), &["`out`", "[256, 2]", "[2, 256]"]);
    refused(ops::sort(&gpu, &out.clone(), 1, up, &mut out), &["`keys`", "`sorted_keys`"]);
    refused(ops::sort(&gpu, &x, 1, up, &mut out.slice(0, ..1)?.broadcast(&[2, 256])?), &["`sorted_keys`"]);
    refused(ops::argsort(&gpu, &x, 1, up, &mut bytes), &["argsort", "256", "i8"]);
    refused(ops::sort_pairs(&gpu, &x, &ones(&[2]), 1, up, &mut out, &mut ones(&[2])), &["`values`", "[2]"]);
    refused(
        ops::sort_pairs(&gpu, &x, &x, 1, up, &mut out.clone(), &mut out),
        &["`sorted_keys`", "`sorted_values`"],
    );
    let (short, whole) = (Segments::new(&gpu, &[0, 7])?, Segments::new(&gpu, &[0, 7, 256])?);
    refused(ops::sort(&gpu, &x, 1, Sort::new(up).within(&short), &mut out), &["7 items", "256"]);
    refused(ops::argsort(&gpu, &out.clone(), 1, Sort::new(up).within(&whole), &mut out), &["`x`", "`out`"]);

    refused(ops::top_k(&gpu, &x, 1, 257, up, &mut out, &mut ones(&[2, 257])), &["k is 257", "256"]);
    refused(ops::top_k(&gpu, &x, 1, 3, up, &mut out, &mut ones(&[2, 3])), &["`values`", "[2, 3]"]);
    refused(ops::top_k(&gpu, &x, 1, 256, up, &mut out, &mut ones(&[2, 3])), &["`positions`", "[2, 3]"]);
    refused(ops::top_k(&gpu, &x, 1, 256, up, &mut out, &mut bytes), &["top_k", "256", "i8"]);

    let left = Side::Left;
    refused(ops::search_sorted(&gpu, &ones(&[]), &x, left, &mut out), &["no axis 0"]);
    refused(ops::search_sorted(&gpu, &ones(&[3, 5]), &x, left, &mut out), &["[3, 5]", "[2, 256]"]);
    refused(ops::search_sorted(&gpu, &ones(&[5]), &ones(&[2]), left, &mut out), &["`out`", "[2]"]);
    refused(ops::search_sorted(&gpu, &ones(&[128]), &x, left, &mut bytes), &["search_sorted", "i8"]);
    assert_eq!(out.to_vec()?, [1; 512]);
    Ok(())
}

#[test]
fn an_axis_past_the_limit_is_refused() -> Result<()> {
    let gpu = open(Options::default().binding_limit(1024));
    let (x, mut out) = (Tensor::<u8>::zeros(&gpu, &[5000])?, Tensor::zeros(&gpu, &[5000])?);
    refused(ops::sort(&gpu, &x, 0, Order::Ascending, &mut out), &["5000", "limit"]);
    Ok(())
}

#[test]
fn index_errors_pass_through_a_sort_and_are_cleared_by_the_next() -> Result<()> {
    for gpu in [Gpu::cpu(), adapter()] {
        let (good, mut bad, mut out) =
            (vector(&gpu, &[2.0_f32, 1.0]), vector(&gpu, &[0.0; 2]), vector(&gpu, &[0.0; 2]));
        ops::gather(&gpu, &good, &vector(&gpu, &[0, 5]), 0, &mut bad)?;
        ops::sort(&gpu, &bad, 0, Order::Ascending, &mut out)?;
        assert!(matches!(out.to_vec(), Err(Error::IndexOutOfRange { .. })));
        ops::sort(&gpu, &good, 0, Order::Ascending, &mut out)?;
        assert_eq!(out.to_vec()?, [1.0, 2.0]);
    }
    Ok(())
}

#[test]
fn a_recorded_selection_runs_when_it_is_submitted() -> Result<()> {
    let (gpu, items) = (adapter(), 20_011);
    let x = tabulate(&gpu, &[3, items], |at| (at % items) as f32);
    let (mut values, mut positions) = (Tensor::zeros(&gpu, &[3, 50])?, Tensor::<u32>::zeros(&gpu, &[3, 50])?);
    let mut encoder = encoder(&gpu);
    gpu.record(&mut encoder, |gpu| {
        ops::top_k(gpu, &x, 1, 50, Order::Descending, &mut values, &mut positions)
    })?;
    assert_eq!(positions.to_vec()?, [0; 150]);
    submit(&gpu, encoder);
    assert_eq!(positions.to_vec()?, (0..150).map(|at| items as u32 - 1 - at % 50).collect::<Vec<_>>());
    Ok(())
}
