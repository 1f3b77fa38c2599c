//! Ops along runs.

use std::ops::Range;

use cosize::ops::{self, Bag, Reduction};
use cosize::{Dtype, Segments};
use cosize_tests::{Value, with_type};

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
