//! Ops along runs.

use std::ops::Range;

use cosize::ops::{self, Bag, Reduction, Scan};
use cosize::{Dtype, Error, Segments, Tensor};
use cosize_tests::{Value, executors, refused, vector, with_type};

use super::oracle::{self, REDUCTIONS, gives, round, selects};
use super::reductions::{FLOATS, map_lanes};
use super::stage::{Array, Stage, Values, for_each, pairs};

/// Cuts `items` into runs, of which some are empty and one may hold most.
pub fn runs(stage: &mut Stage, items: usize) -> (Segments, Vec<Range<usize>>) {
    let (cuts, reach) = (stage.pick(&[0, 1, 5, 40]), stage.pick(&[items, items / 8]));
    let mut offsets: Vec<u32> =
        (0..cuts).map(|_| stage.rng.u32(0..=reach as u32)).chain([0, items as u32]).collect();
    offsets.sort_unstable();
    let offsets = stage.note("offsets", offsets);
    let ranges = offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).collect();
    (Segments::new(&stage.gpu, &offsets).unwrap(), ranges)
}

pub fn shape_and_axis(stage: &mut Stage, budget: usize) -> (Vec<usize>, usize) {
    let shape = stage.shape(1, budget);
    let longest = (0..shape.len()).max_by_key(|&axis| shape[axis]).unwrap();
    let axis = if stage.one_in(4) { stage.rng.usize(..shape.len()) } else { longest };
    (shape, stage.note("axis", axis))
}

#[test]
fn segment_reduce() {
    let items =
        pairs(&REDUCTIONS, &Dtype::ALL).into_iter().filter(|&(reduction, dtype)| gives(reduction, dtype));
    for_each(items.step_by(3), |stage, (reduction, dtype)| {
        let budget = if stage.one_in(8) && reduction != Reduction::Product { 20_000 } else { 2000 };
        let (shape, axis) = shape_and_axis(stage, budget);
        let ((segments, runs), x) =
            (runs(stage, shape[axis]), stage.input(dtype, &shape, Values::suiting(reduction)));
        let expected = map_lanes(&x.array(), axis, runs.len(), |lane| {
            runs.iter().map(|run| oracle::reduce(reduction, &lane[run.clone()], dtype)).collect()
        });
        let (out, gpu) = (stage.output(dtype, expected.shape()), &stage.gpu);
        let written = with_type!(dtype, |T| {
            out.write::<T>(gpu, |out| {
                ops::segment_reduce(gpu, &x.upload::<T>(gpu), &segments, axis, reduction, out)
            })
        });
        stage.check(&out, written, &expected, selects(reduction));
    });
}

#[test]
fn segment_softmax() {
    for_each(pairs(&FLOATS, &[300, 3000, 30_000]), |stage, (dtype, budget)| {
        let (shape, axis) = shape_and_axis(stage, budget);
        let ((segments, runs), x) = (runs(stage, shape[axis]), stage.input(dtype, &shape, Values::Plain));
        let (out, gpu) = (stage.output(dtype, &shape), &stage.gpu);
        let written = with_type!(dtype, Float, |T| {
            out.write::<T>(gpu, |out| ops::segment_softmax(gpu, &x.upload(gpu), &segments, axis, out))
        });
        let softmax =
            |lane: &[Value]| runs.iter().flat_map(|run| oracle::softmax(&lane[run.clone()])).collect();
        stage.check(&out, written, &map_lanes(&x.array(), axis, shape[axis], softmax), false);
    });
}

#[test]
fn segment_ids() {
    for_each(Dtype::ALL.into_iter().filter(|dtype| dtype.is_integer()), |stage, dtype| {
        let shape = stage.extents(1, 5000);
        let ((segments, runs), out, gpu) = (runs(stage, shape[0]), stage.output(dtype, &shape), &stage.gpu);
        let written =
            with_type!(dtype, Integer, |T| out.write::<T>(gpu, |out| ops::segment_ids(gpu, &segments, out)));
        let ids = (0..).zip(runs).flat_map(|(id, run)| run.map(move |_| Value::Int(id)));
        stage.check(&out, written, &Array::from_shape_vec(shape, ids.collect()).unwrap(), true);
    });
}

#[test]
fn embedding_bag() {
    let poolings =
        [None, Some(Reduction::Sum), Some(Reduction::Mean), Some(Reduction::Min), Some(Reduction::Max)];
    let types = [Dtype::F16, Dtype::Bf16, Dtype::F32, Dtype::F64, Dtype::I8, Dtype::U32];
    let items = pairs(&poolings, &types)
        .into_iter()
        .filter(|&(pooling, dtype)| pooling.is_none_or(|how| gives(how, dtype)));
    for_each(items, |stage, (pooling, dtype)| {
        let (rows, rank) = (stage.rng.usize(1..50), stage.pick(&[0, 1, 1, 2]));
        let shape = [vec![rows], stage.extents(rank, 130)].concat();
        let items = stage.extents(1, 600);
        let (table, indices) = (stage.input(dtype, &shape, Values::Plain), stage.indices(&items, rows));
        let ((bags, runs), weights) = (runs(stage, items[0]), stage.input(dtype, &items, Values::Factors));

        let (positions, factors) = (indices.placed.array(), weights.array());
        let term =
            |lane: &[Value], item: usize| match (lane[indices.resolve(positions[item], rows)?], pooling) {
                (value, Some(_)) => Some(value),
                (value, None) => {
                    Some(oracle::reduce(Reduction::Product, &[value, round(dtype, factors[item])], dtype))
                }
            };
        let expected = map_lanes(&table.array(), 0, runs.len(), |lane| {
            let terms =
                |run: &Range<usize>| run.clone().filter_map(|item| term(lane, item)).collect::<Vec<_>>();
            runs.iter()
                .map(|run| oracle::reduce(pooling.unwrap_or(Reduction::Sum), &terms(run), dtype))
                .collect()
        });
        let (out, gpu) = (stage.output(dtype, expected.shape()), &stage.gpu);
        let written = with_type!(dtype, Number, |T| {
            let (table, weights) = (table.upload::<T>(gpu), weights.upload::<T>(gpu));
            let how = pooling.map_or(Bag::weighted(&weights), Bag::new);
            out.write(gpu, |out| {
                indices.with(gpu, &mut |indices| ops::embedding_bag(gpu, &table, indices, &bags, how, out))
            })
        });
        stage.check(&out, written, &expected, false);
    });
}

#[test]
fn segment_scan() {
    use Reduction::*;
    let items = pairs(&[Sum, Product, Min, Max, And, Or, LogSumExp], &Dtype::ALL).into_iter();
    for_each(
        items.filter(|&(reduction, dtype)| gives(reduction, dtype)).step_by(2),
        |stage, (reduction, dtype)| {
            let (shape, axis) = shape_and_axis(stage, 600);
            let (padding, exclusive, reverse) =
                (stage.pick(&[0, shape[axis] / 4]), stage.one_in(2), stage.one_in(2));
            let (segments, runs) = runs(stage, shape[axis] - padding);
            let (x, out) =
                (stage.input(dtype, &shape, Values::suiting(reduction)), stage.output(dtype, &shape));
            let mut expected = map_lanes(&x.array(), axis, shape[axis], |lane| {
                let total = |run: &Range<usize>, at: usize| {
                    let own = usize::from(!exclusive);
                    oracle::reduce(
                        reduction,
                        &lane[if reverse { at + 1 - own..run.end } else { run.start..at + own }],
                        dtype,
                    )
                };
                let totals = runs.iter().flat_map(|run| run.clone().map(|at| total(run, at)));
                totals.chain(vec![Value::Int(0); padding]).collect()
            });
            let (tail, along) = ((shape[axis] - padding..).into(), ndarray::Axis(axis));
            expected.slice_axis_mut(along, tail).assign(&out.array().slice_axis(along, tail));
            let how = stage.note("how", Scan::new(reduction).exclusive(exclusive).reverse(reverse));
            let (gpu, segments) = (&stage.gpu, segments.padded_to(shape[axis]).unwrap());
            let written = with_type!(dtype, |T| {
                out.write::<T>(gpu, |out| {
                    ops::segment_scan(gpu, &x.upload::<T>(gpu), &segments, axis, how, out)
                })
            });
            stage.check(&out, written, &expected, selects(reduction));
        },
    );
}

#[test]
fn padding_is_in_no_segment_and_keeps_its_errors() -> cosize::Result<()> {
    for gpu in executors() {
        let segments = Segments::new(&gpu, &[0, 2, 3])?.padded_to(5)?;
        let (x, mut sums, mut ids) =
            (vector(&gpu, &[1, 2, 4, 8, 16]), vector(&gpu, &[0; 2]), vector(&gpu, &[0; 5]));
        ops::segment_reduce(&gpu, &x, &segments, 0, Reduction::Sum, &mut sums)?;
        ops::segment_ids(&gpu, &segments, &mut ids)?;
        assert_eq!((sums.to_vec()?, ids.to_vec()?), (vec![3, 4], vec![0, 0, 1, -1, -1]));
        ops::gather(&gpu, &x, &vector(&gpu, &[0, 0, 0, 0, 9]), 0, &mut ids)?;
        ops::segment_scan(&gpu, &x, &segments, 0, Reduction::Sum, &mut ids)?;
        assert!(ids.check().is_err());
        refused(segments.padded_to(4), &["5 items", "4"]);
    }
    Ok(())
}

#[test]
fn every_key_gets_a_segment_on_the_device() -> cosize::Result<()> {
    for (gpu, (items, keys)) in
        executors().iter().flat_map(|gpu| [(0, 3), (5, 0), (9, 40), (700, 64)].map(|sizes| (gpu, sizes)))
    {
        let ids = Vec::from_iter((0..items).map(|item: u32| item * item % 71));
        let all = vector(gpu, &ids);
        let skipping = cosize::Indices::from(&all).out_of_range(cosize::OutOfRange::Skip);
        let segments = ops::group_by(gpu, skipping, keys as usize)?.segments_by_key(gpu)?;
        let expected =
            Vec::from_iter((0..=keys).map(|key| ids.iter().filter(|&&id| id < key).count() as u32));
        assert_eq!((segments.offsets().to_vec()?, segments.items()), (expected, ids.len()));
    }
    Ok(())
}

#[test]
fn lengths_become_segments_on_the_device() -> cosize::Result<()> {
    for gpu in executors() {
        let x = vector(&gpu, &[1, 2, 4, 8, 16]);
        let sums = |lengths: &[i64]| {
            let (segments, mut sums) = (
                Segments::from_lengths(&gpu, &vector(&gpu, lengths), 5)?,
                Tensor::<i32>::zeros(&gpu, &[lengths.len()])?,
            );
            ops::segment_reduce(&gpu, &x, &segments, 0, Reduction::Sum, &mut sums)?;
            sums.to_vec()
        };
        assert_eq!(
            [sums(&[2, 0, 3])?, sums(&[0, 1, 2])?, sums(&[])?],
            [vec![3, 0, 28], vec![0, 1, 6], vec![]]
        );
        for lengths in [[3, 3], [-1, 2], [1 << 32, 1]] {
            assert!(matches!(sums(&lengths), Err(Error::IndexOutOfRange { .. })), "{lengths:?}");
        }
    }
    Ok(())
}
