//! The ops that return their results, and axes that count from the end.

use cosize::ops::{self, Gather, Order, Reduction, Side, Ties, new};
use cosize::{Element, Gpu, Result, Segments, Tensor};
use cosize_tests::{adapter, refused, vector};

#[track_caller]
fn is<T: Element>(tensor: Tensor<T>, shape: &[usize], elements: &[T]) {
    assert_eq!((&tensor.shape()[..], &tensor.to_vec().unwrap()[..]), (shape, elements));
}

fn each_op(gpu: &Gpu) -> Result<()> {
    let (x, ids) = (Tensor::from_slice(gpu, &[3, 0, 3, 5, 9, 1], &[2, 3])?, vector(gpu, &[1, 0]));
    is(new::fill(gpu, 7_u8, &[1, 2])?, &[1, 2], &[7, 7]);
    is(new::iota(gpu, -2, &[2, 2])?, &[2, 2], &[0, 0, 1, 1]);
    is(new::copy(gpu, &x.transpose())?, &[3, 2], &[3, 5, 0, 9, 3, 1]);
    is(new::cast(gpu, &ids)?, &[2], &[true, false]);
    is(new::gather(gpu, &x, &ids, -1)?, &[2, 2], &[0, 3, 9, 5]);
    is(new::gather(gpu, &x, &vector(gpu, &[4]), Gather::new(-2).fill(8))?, &[1, 3], &[8; 3]);
    is(new::gather_elements(gpu, &x, &ids.reshape(&[2, 1])?, -1)?, &[2, 1], &[0, 5]);
    is(new::gather_nd(gpu, &x, &ids, 0)?, &[], &[5]);
    is(new::gather_nd(gpu, &x, &ids.slice(0, ..1)?, 0)?, &[3], &[5, 9, 1]);
    is(new::gather_nd(gpu, &x, &ids.reshape(&[2, 1])?, 1)?, &[2], &[0, 5]);
    is(new::reduce(gpu, &x, &[-1], Reduction::Sum)?, &[2], &[6, 15]);
    is(new::argmin(gpu, &x, &[0, -1], Ties::First)?, &[], &[1]);
    is(new::argmax(gpu, &x, &[-1], Ties::Last)?, &[2], &[2, 1]);
    is(new::scan(gpu, &x, -1, Reduction::Sum)?, &[2, 3], &[3, 3, 6, 5, 14, 15]);
    is(new::softmax(gpu, &new::fill(gpu, 3.0_f32, &[1, 2])?, -1)?, &[1, 2], &[0.5; 2]);

    let runs = Segments::new(gpu, &[0, 2])?.padded_to(3)?;
    is(new::segment_reduce(gpu, &x, &runs, -1, Reduction::Max)?, &[2, 1], &[3, 9]);
    is(new::segment_scan(gpu, &x, &runs, -1, Reduction::Sum)?, &[2, 3], &[3, 3, 0, 5, 14, 0]);
    is(new::segment_softmax(gpu, &vector(gpu, &[1.0_f32; 3]), &runs, -1)?, &[3], &[0.5, 0.5, 0.0]);
    is(new::segment_ids(gpu, &runs)?, &[3], &[0, 0, u32::MAX]);
    is(
        new::embedding_bag(gpu, &x, &ids, &Segments::new(gpu, &[0, 2])?, Reduction::Sum)?,
        &[1, 3],
        &[8, 9, 4],
    );

    let sorted = new::sort(gpu, &x, -1, Order::Ascending)?;
    is(new::search_sorted(gpu, &sorted, &x, Side::Left)?, &[2, 3], &[1, 0, 1, 1, 2, 0]);
    is(new::argsort(gpu, &x, -1, Order::Descending)?, &[2, 3], &[0, 2, 1, 1, 0, 2]);
    is(new::sort_pairs(gpu, &ids, &vector(gpu, &[5_u8, 6]), -1, Order::Ascending)?.1, &[2], &[6, 5]);
    let (values, positions) = new::top_k(gpu, &x, -1, 1, Order::Descending)?;
    is(values, &[2, 1], &[3, 9]);
    is(positions, &[2, 1], &[0, 1]);
    for ((entries, count), shape, elements, expected) in [
        (new::compact(gpu, &x, &ids, -2)?, &[2, 3][..], [3, 0, 3, 0, 0, 0], 1),
        (new::runs(gpu, &sorted)?, &[6], [0, 3, 1, 5, 9, 0], 5),
        (new::unique(gpu, &x)?, &[6], [0, 1, 3, 5, 9, 0], 5),
    ] {
        is(entries, shape, &elements);
        is(count, &[], &[expected]);
    }
    is(new::nonzero(gpu, &x)?.0, &[6], &[0, 2, 3, 4, 5, 0]);
    is(new::reduce(gpu, &x.slice(-1, ..0)?, &[-1], Reduction::Sum)?, &[2], &[0, 0]);
    Ok(())
}

#[test]
fn every_op_returns_its_result() -> Result<()> {
    // The second time, every result has memory that another has left.
    [Gpu::cpu(), adapter(), adapter()].iter().try_for_each(each_op)
}

#[test]
fn an_axis_counts_from_either_end_and_no_further() -> Result<()> {
    let gpu = Gpu::cpu();
    let mut x = Tensor::from_slice(&gpu, &[1, 2, 3, 4, 5, 6], &[2, 3])?;
    is(x.flip(-1)?.step(-1_isize, 2)?.select(-2, 1)?, &[2], &[6, 4]);
    let (updates, ids) = (new::fill(&gpu, 10, &[2, 1])?, vector(&gpu, &[2]));
    ops::scatter(&gpu, &updates, &ids, -1, Reduction::Sum, &mut x)?;
    is(x.clone(), &[2, 3], &[1, 2, 13, 4, 5, 16]);
    refused(x.flip(-3), &["no axis -3 in shape [2, 3]"]);
    refused(new::reduce(&gpu, &x, &[1, -1], Reduction::Sum), &["twice"]);
    refused(new::gather_nd(&gpu, &x, &ids, -1), &["-1 batch axes"]);
    refused(new::top_k(&gpu, &x, -1, usize::MAX, Order::Ascending), &["extent 3"]);
    Ok(())
}
