//! Ops whose results have a count that stays on the device.

use cosize::ops::{self, Order, Runs};
use cosize::{Dtype, Error, Tensor};
use cosize_tests::{Convert, Value, executors, refused, vector, with_type};
use ndarray::{Axis, Dimension};

use super::segments::shape_and_axis;
use super::sorts::{compare, origins};
use super::stage::{Array, Placed, Stage, Values, for_each, pairs};

fn number(at: usize) -> Value {
    Value::Int(at as i128)
}

/// What `out` holds once `entries` are at the start of its `axis`.
fn filled(out: &Placed, axis: usize, entries: &Array) -> Array {
    let mut expected = out.array();
    expected.slice_axis_mut(Axis(axis), (..entries.shape()[axis]).into()).assign(entries);
    expected
}

fn list(entries: impl IntoIterator<Item = Value>) -> Array {
    ndarray::Array1::from_iter(entries).into_dyn()
}

#[test]
fn compact() {
    for_each(pairs(&Dtype::ALL, &[false, true]), |stage, (dtype, is_vector)| {
        let (mut shape, axis) =
            if is_vector { (stage.extents(1, 20_000), 0) } else { shape_and_axis(stage, 2000) };
        let (x, keep) = (
            stage.input(dtype, &shape, Values::Special),
            stage.input(Dtype::Bool, &[shape[axis]], Values::Plain),
        );
        let kept = Vec::from_iter((0..shape[axis]).filter(|&at| keep.array()[at] != Value::Int(0)));
        shape[axis] = kept.len() + stage.pick(&[0, 3]);
        let (out, gpu) = (stage.output(dtype, &shape), &stage.gpu);
        let mut count = vector(gpu, &[77]);
        let written = with_type!(dtype, |T| {
            out.write::<T>(gpu, |out| {
                ops::compact(gpu, &x.upload(gpu), &keep.upload::<bool>(gpu), axis, out, &mut count)
            })
        });
        stage.check(&out, written, &filled(&out, axis, &x.array().select(Axis(axis), &kept)), true);
        assert_eq!(count.item().unwrap() as usize, kept.len());
    });
}

#[test]
fn nonzero() {
    for_each(pairs(&Dtype::ALL, &[false, true]), |stage, (dtype, is_flat)| {
        let shape = stage.shape(0, 3000);
        let x = stage.input(dtype, &shape, Values::Special);
        let array = x.array();
        let found =
            Vec::from_iter(array.indexed_iter().enumerate().filter(|(_, (_, value))| value.float() != 0.0));
        let entries = match is_flat {
            true => list(found.iter().map(|(position, _)| number(*position))),
            false => Array::from_shape_fn(vec![found.len(), shape.len()], |at| {
                number(found[at[0]].1.0.slice()[at[1]])
            }),
        };
        let room = [&[found.len() + stage.pick(&[0, 3])], &entries.shape()[1..]].concat();
        let (out, gpu) = (stage.output(Dtype::I16, &room), &stage.gpu);
        let mut count = vector(gpu, &[77]);
        let written = with_type!(dtype, |T| out.write::<i16>(gpu, |out| ops::nonzero(
            gpu,
            &x.upload::<T>(gpu),
            out,
            &mut count
        )));
        stage.check(&out, written, &filled(&out, 0, &entries), true);
        assert_eq!(count.item().unwrap() as usize, found.len());
    });
}

fn check_runs<T: Convert>(stage: &mut Stage, sorts: bool) {
    let shape = stage.shape(0, 3000);
    let x = stage.input(T::DTYPE, &shape, Values::Special);
    let keys = Vec::from_iter(x.array());
    let order = if sorts { origins(&keys, Order::Ascending) } else { (0..keys.len()).collect() };
    let runs = Vec::from_iter(order.chunk_by(|&a, &b| compare(keys[a], keys[b]).is_eq()));
    let mut numbers = vec![0; keys.len()];
    (0..).zip(&runs).for_each(|(run, members)| members.iter().for_each(|&member| numbers[member] = run));

    let room = runs.len() + stage.pick(&[0, 3]);
    let (values, gpu) = (stage.output(T::DTYPE, &[room]), &stage.gpu);
    let (mut firsts, mut lengths) = (vector(gpu, &vec![0_i64; room]), vector(gpu, &vec![0_u16; room]));
    let (mut inverse, mut count) = (Tensor::<u32>::zeros(gpu, &shape).unwrap(), vector(gpu, &[77]));
    let op = if sorts { ops::unique::<T> } else { ops::runs::<T> };
    let written = values.write::<T>(gpu, |values| {
        op(
            gpu,
            &x.upload(gpu),
            Runs::new(values, &mut count).firsts(&mut firsts).lengths(&mut lengths).inverse(&mut inverse),
        )
    });
    stage.check(&values, written, &filled(&values, 0, &list(runs.iter().map(|run| keys[run[0]]))), true);
    let each = |of: fn(&[usize]) -> usize| {
        Vec::from_iter((0..room).map(|run| runs.get(run).map_or(0, |run| of(run))))
    };
    assert_eq!(
        Vec::from_iter(firsts.to_vec().unwrap().into_iter().map(|own| own as usize)),
        each(|run| run[0])
    );
    assert_eq!(Vec::from_iter(lengths.to_vec().unwrap().into_iter().map(usize::from)), each(<[_]>::len));
    assert_eq!((inverse.to_vec().unwrap(), count.item().unwrap() as usize), (numbers, runs.len()));
}

#[test]
fn runs_and_unique() {
    for_each(pairs(&[false, true], &Dtype::ALL), |stage, (sorts, dtype)| {
        with_type!(dtype, |T| check_runs::<T>(stage, sorts))
    });
}

#[test]
fn long_vectors_are_shared_among_workgroups() -> cosize::Result<()> {
    let (gpu, items) = (cosize_tests::adapter(), 1_500_003);
    let keys = Vec::from_iter((0..items as u32).map(|at| at / 3 * 7));
    let (x, mut out, mut count) = (vector(&gpu, &keys), Tensor::zeros(&gpu, &[items])?, vector(&gpu, &[0]));
    let keep = vector(&gpu, &Vec::from_iter((0..items).map(|at| at % 3 == 1)));
    let expected = Vec::from_iter(keys.iter().copied().step_by(3));
    ops::compact(&gpu, &x, &keep, 0, &mut out, &mut count)?;
    assert!(out.slice(0, ..count.item()? as usize)?.to_vec()? == expected);
    ops::fill(&gpu, 0, &mut out)?;
    ops::runs(&gpu, &x, Runs::new(&mut out, &mut count))?;
    assert!(out.slice(0, ..count.item()? as usize)?.to_vec()? == expected);
    Ok(())
}

/// It is too large for the cache, so it is written window by window.
#[test]
fn a_long_inverse_of_distinct_values() -> cosize::Result<()> {
    let (gpu, items) = (cosize_tests::adapter(), (1 << 22) + 77_u32);
    let keys = Vec::from_iter((0..items).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8 & !1));
    let (mut values, mut count) = (Tensor::zeros(&gpu, &[128])?, vector(&gpu, &[0]));
    let mut inverse = Tensor::<i64>::zeros(&gpu, &[keys.len()])?;
    ops::unique(&gpu, &vector(&gpu, &keys), Runs::new(&mut values, &mut count).inverse(&mut inverse))?;
    assert!(inverse.to_vec()?.into_iter().eq(keys.into_iter().map(|key| i64::from(key / 2))));
    Ok(())
}

#[test]
fn more_items_than_room_is_an_error() -> cosize::Result<()> {
    for gpu in executors() {
        let (x, rows) = (vector(&gpu, &[3, 1, 2, 1]), Tensor::from_slice(&gpu, &[1; 8], &[4, 2])?);
        type Op<'a> = &'a dyn Fn(&mut Tensor<i32>, &mut Tensor<u32>) -> cosize::Result<()>;
        let ops: [(&[usize], Op); 6] = [
            (&[2], &|out, count| ops::compact(&gpu, &x, &x, 0, out, count)),
            (&[2, 2], &|out, count| ops::compact(&gpu, &rows, &x, 0, out, count)),
            (&[2], &|out, count| ops::nonzero(&gpu, &x, out, count)),
            (&[2, 2], &|out, count| ops::nonzero(&gpu, &rows, out, count)),
            (&[2], &|out, count| ops::runs(&gpu, &x, Runs::new(out, count))),
            (&[2], &|out, count| ops::unique(&gpu, &x, Runs::new(out, count))),
        ];
        for (shape, op) in ops {
            let (mut out, mut count) = (Tensor::zeros(&gpu, shape)?, Tensor::zeros(&gpu, &[])?);
            op(&mut out, &mut count)?;
            assert!(matches!(out.check(), Err(Error::IndexOutOfRange { extent: 2, .. })));
            assert!(matches!(count.check(), Err(Error::IndexOutOfRange { extent: 2, .. })));
        }
    }
    Ok(())
}

#[test]
fn outputs_that_do_not_fit_are_refused() {
    let gpu = cosize::Gpu::cpu();
    let (x, mut out, mut count) = (vector(&gpu, &[0_u32; 300]), vector(&gpu, &[0; 300]), vector(&gpu, &[0]));
    refused(
        ops::compact(&gpu, &x, &vector(&gpu, &[true]), 0, &mut out, &mut count),
        &["`keep`", "[300]", "[1]"],
    );
    refused(ops::nonzero(&gpu, &x, &mut out, &mut vector(&gpu, &[0, 0])), &["`count`", "[2]"]);
    refused(ops::nonzero(&gpu, &x, &mut vector(&gpu, &[0_u8]), &mut count), &["300", "u8"]);
    let mut same = out.clone();
    refused(
        ops::unique(&gpu, &x, Runs::new(&mut out, &mut count).firsts(&mut same)),
        &["`firsts`", "`values`"],
    );
}
