//! The scatters, and grouping.

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Distinct, Dtype, Indices, Tensor};
use cosize_tests::{Convert, Value, with_type};
use ndarray::{ArrayD, Axis, Dimension};

use super::gathers::{FORMS, Form, Indexing};
use super::oracle::{self, REDUCTIONS, gives, selects};
use super::stage::{Array, Placed, Stage, Values, for_each, pairs};

/// For each element of the table: the coordinates of its updates, in row-major order.
fn arrivals(indexing: &Indexing) -> ArrayD<Vec<Vec<usize>>> {
    let mut arrivals = ArrayD::from_elem(indexing.table.clone(), Vec::new());
    for (at, target) in indexing.sources.indexed_iter() {
        target.iter().for_each(|target| arrivals[&target[..]].push(at.slice().to_vec()));
    }
    arrivals
}

fn scatter_case(
    stage: &mut Stage,
    form: Form,
    dtype: Dtype,
    reduction: Option<Reduction>,
    include_self: bool,
) {
    let (indexing, values) = (Indexing::new(stage, form), reduction.map_or(Values::Special, Values::suiting));
    let updates = stage.input(dtype, indexing.sources.shape(), values);
    let target = stage.target(dtype, &indexing.table, values);
    let options = (stage.one_in(3), form != Form::Tuples && stage.one_in(3));
    let (unordered, saves_groups) = stage.note("unordered, saved groups", options);
    let how = reduction.map_or(Scatter::ASSIGN, Scatter::new).include_self(include_self).unordered(unordered);
    let (gpu, axis) = (&stage.gpu, indexing.axis);
    let run = &mut |indices: Indices| {
        with_type!(dtype, |T| run_scatter::<T>(stage, form, (&updates, &target), &indices, axis, how))
    };
    let written = indexing.indices.with(gpu, &mut |indices| match saves_groups {
        true => run((&ops::group_by(gpu, indices, indexing.table[axis])?).into()),
        false => run(indices),
    });

    let (updates, mut expected) = (updates.array(), target.array());
    expected.zip_mut_with(&arrivals(&indexing), |old, arrivals| {
        let own = (include_self || arrivals.is_empty()).then_some(*old);
        let values: Vec<Value> = own.into_iter().chain(arrivals.iter().map(|at| updates[&at[..]])).collect();
        *old =
            reduction.map_or(values[values.len() - 1], |reduction| oracle::reduce(reduction, &values, dtype));
    });
    stage.check(&target, written, &expected, reduction.is_none_or(selects));
}

fn run_scatter<T: Convert>(
    Stage { gpu, .. }: &Stage,
    form: Form,
    (updates, target): (&Placed, &Placed),
    indices: &Indices,
    axis: usize,
    how: Scatter,
) -> cosize::Result<Vec<Value>> {
    let updates = updates.upload::<T>(gpu);
    target.write(gpu, |target| match form {
        Form::Slices => ops::scatter(gpu, &updates, indices, axis, how, target),
        Form::Elements => ops::scatter_elements(gpu, &updates, indices, axis, how, target),
        Form::Tuples => ops::scatter_nd(gpu, &updates, indices, axis, how, target),
    })
}

fn reductions_and_types() -> impl Iterator<Item = (Reduction, Dtype)> {
    pairs(&REDUCTIONS[..7], &Dtype::ALL).into_iter().filter(|&(reduction, dtype)| gives(reduction, dtype))
}

#[test]
fn assignment() {
    for_each(pairs(&FORMS, &Dtype::ALL), |stage, (form, dtype)| scatter_case(stage, form, dtype, None, true));
}

#[test]
fn reductions() {
    for_each(reductions_and_types().zip(FORMS.into_iter().cycle()), |stage, ((reduction, dtype), form)| {
        scatter_case(stage, form, dtype, Some(reduction), true)
    });
}

#[test]
fn reductions_without_self() {
    for_each(
        reductions_and_types().step_by(2).zip(FORMS.into_iter().cycle()),
        |stage, ((reduction, dtype), form)| scatter_case(stage, form, dtype, Some(reduction), false),
    );
}

#[test]
fn through_distinct_indices() {
    let items = Dtype::ALL.into_iter().zip([None, None, Some(Reduction::Sum)].into_iter().cycle());
    for_each(items, |stage, (dtype, reduction)| {
        let shape = stage.shape(1, 3000);
        let axis = stage.rng.usize(..shape.len());
        let mut positions: Vec<u32> = (0..shape[axis] as u32).collect();
        stage.rng.shuffle(&mut positions);
        positions.truncate(shape[axis] - shape[axis] / 3);
        let updates_shape = [&shape[..axis], &[positions.len()], &shape[axis + 1..]].concat();
        let updates = stage.input(dtype, &updates_shape, Values::Plain);
        let target = stage.target(dtype, &shape, Values::Plain);
        let distinct = Distinct::new(&stage.gpu, &positions, shape[axis]).unwrap();
        let (indices, how) = (Indices::from(&distinct), reduction.map_or(Scatter::ASSIGN, Scatter::new));
        let written = with_type!(dtype, |T| run_scatter::<T>(
            stage,
            Form::Slices,
            (&updates, &target),
            &indices,
            axis,
            how
        ));

        let mut expected = target.array();
        for (&position, slice) in positions.iter().zip(updates.array().axis_iter(Axis(axis))) {
            expected.index_axis_mut(Axis(axis), position as usize).zip_mut_with(&slice, |old, &new| {
                *old = reduction.map_or(new, |reduction| oracle::reduce(reduction, &[*old, new], dtype));
            });
        }
        stage.check(&target, written, &expected, false);
    });
}

#[test]
fn argmin_and_argmax() {
    let options = pairs(&[false, true], &[Ties::First, Ties::Last]);
    for_each(Dtype::ALL.into_iter().zip(options.into_iter().cycle()), |stage, (dtype, (greatest, ties))| {
        let indexing = Indexing::new(stage, Form::Slices);
        let updates = stage.input(dtype, indexing.sources.shape(), Values::Special);
        let (target, gpu, axis) = (stage.output(Dtype::I32, &indexing.table), &stage.gpu, indexing.axis);
        let written = target.write::<i32>(gpu, |target| {
            indexing.indices.with(gpu, &mut |indices| {
                with_type!(dtype, |T| match greatest {
                    true => ops::scatter_argmax(gpu, &updates.upload::<T>(gpu), indices, axis, ties, target),
                    false => ops::scatter_argmin(gpu, &updates.upload::<T>(gpu), indices, axis, ties, target),
                })
            })
        });

        let (updates, mut expected): (Array, Array) = (updates.array(), target.array());
        expected.zip_mut_with(&arrivals(&indexing), |old, arrivals| {
            let values: Vec<Value> = arrivals.iter().map(|at| updates[&at[..]]).collect();
            if !values.is_empty() {
                let winner = arrivals[oracle::extreme(&values, greatest, ties)][axis..].iter();
                let item = winner
                    .zip(indexing.indices.placed.shape())
                    .fold(0, |item, (at, extent)| item * extent + at);
                *old = Value::Int(item as i128);
            }
        });
        stage.check(&target, written, &expected, true);
    });
}

#[test]
fn group_by() {
    for_each(pairs(&[0, 1, 7, 300, 70_000, u32::MAX as usize], &[40, 30_000]), |stage, (extent, budget)| {
        let shape = stage.shape(0, budget);
        let (indices, gpu) = (stage.indices(&shape, extent.min(i32::MAX as usize)), &stage.gpu);
        let groups = indices.with(gpu, &mut |indices| ops::group_by(gpu, indices, extent)).unwrap();

        let resolve = |&index| indices.resolve(index, extent).map_or(u32::MAX, |key| key as u32);
        let keys: Vec<u32> = indices.placed.array().iter().map(resolve).collect();
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        order.sort_by_key(|&item| keys[item as usize]);
        let (mut offsets, mut touched, mut ranks) = (vec![0], Vec::new(), vec![u32::MAX; keys.len()]);
        let key = |item: u32| keys[item as usize];
        for group in order.chunk_by(|&a, &b| key(a) == key(b)).filter(|group| key(group[0]) != u32::MAX) {
            touched.push(key(group[0]));
            offsets.push(offsets[offsets.len() - 1] + group.len() as u32);
            (0..).zip(group).for_each(|(rank, &item)| ranks[item as usize] = rank);
        }
        touched.resize(keys.len().min(extent), u32::MAX);
        offsets.resize(touched.len() + 1, offsets[offsets.len() - 1]);

        let check = |name: &str, found: &Tensor<u32>, wanted: &[u32]| {
            assert!(found.to_vec().unwrap() == wanted, "{name} of {shape:?} into {extent} on {gpu}");
        };
        check("keys", groups.keys(), &keys);
        check("order", groups.order().positions(), &order);
        check("offsets", groups.segments().offsets(), &offsets);
        check("touched", groups.touched().positions(), &touched);
        check("ranks", &groups.ranks(gpu).unwrap(), &ranks);
    });
}
