//! Ops along whole axes.

use cosize::ops::{self, Reduction, Scan, Ties};
use cosize::{Dtype, Gpu};
use cosize_tests::{Convert, Value, with_type};
use ndarray::Axis;

use super::oracle::{self, REDUCTIONS, gives, selects};
use super::stage::{Array, Placed, Stage, Values, Written, for_each, pairs};

/// A random set of axes in a random order, and the shape of the output, which may keep them.
fn axes(stage: &mut Stage, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let mut axes: Vec<usize> = (0..shape.len()).filter(|_| !stage.one_in(3)).collect();
    stage.rng.shuffle(&mut axes);
    let kept = stage.rng.bool().then_some(1);
    let out = (0..shape.len())
        .filter_map(|axis| if axes.contains(&axis) { kept } else { Some(shape[axis]) })
        .collect();
    (stage.note("axes", axes), out)
}

/// Applies `combine` to the elements along `axes`, in row-major order.
fn fold(x: &Array, axes: &[usize], shape: &[usize], combine: impl Fn(&[Value]) -> Value) -> Array {
    let mut order: Vec<usize> = (0..x.ndim()).collect();
    order.sort_by_key(|axis| axes.contains(axis));
    let length: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
    let values: Vec<Value> = x.view().permuted_axes(order).iter().copied().collect();
    let results = (0..shape.iter().product()).map(|row: usize| combine(&values[row * length..][..length]));
    Array::from_shape_vec(shape, results.collect()).unwrap()
}

/// Replaces each lane along `axis` by what `transform` makes of it.
pub fn map_lanes(x: &Array, axis: usize, extent: usize, transform: impl Fn(&[Value]) -> Vec<Value>) -> Array {
    let shape = [&x.shape()[..axis], &[extent], &x.shape()[axis + 1..]].concat();
    let mut result = Array::from_elem(shape, Value::Int(0));
    for (mut to, from) in result.lanes_mut(Axis(axis)).into_iter().zip(x.lanes(Axis(axis))) {
        to.iter_mut().zip(transform(&from.to_vec())).for_each(|(to, value)| *to = value);
    }
    result
}

fn reduce_case(
    stage: &mut Stage,
    reduction: Reduction,
    [from, to]: [Dtype; 2],
    budget: usize,
    run: fn(&Gpu, [&Placed; 2], &[usize], Reduction) -> Written,
) {
    let shape = stage.shape(0, budget);
    let (axes, out_shape) = axes(stage, &shape);
    let (x, out) = (stage.input(from, &shape, Values::suiting(reduction)), stage.output(to, &out_shape));
    let expected = fold(&x.array(), &axes, &out_shape, |values| oracle::reduce(reduction, values, to));
    stage.check(&out, run(&stage.gpu, [&x, &out], &axes, reduction), &expected, selects(reduction));
}

fn run_reduce<T: Convert, O: Convert>(
    gpu: &Gpu,
    [x, out]: [&Placed; 2],
    axes: &[usize],
    reduction: Reduction,
) -> Written {
    out.write::<O>(gpu, |out| ops::reduce(gpu, &x.upload::<T>(gpu), axes, reduction, out))
}

#[test]
fn reduce() {
    let items =
        pairs(&REDUCTIONS, &Dtype::ALL).into_iter().filter(|&(reduction, dtype)| gives(reduction, dtype));
    for_each(items, |stage, (reduction, dtype)| {
        let budget = if stage.one_in(8) && reduction != Reduction::Product { 60_000 } else { 3000 };
        reduce_case(stage, reduction, [dtype; 2], budget, with_type!(dtype, |T| run_reduce::<T, T>))
    });
}

#[test]
fn reduce_into_wider_types() {
    fn case<T: Convert, O: Convert>(stage: &mut Stage, reduction: Reduction) {
        reduce_case(stage, reduction, [T::DTYPE, O::DTYPE], 3000, run_reduce::<T, O>);
    }
    for_each([Reduction::Sum, Reduction::Max, Reduction::SumOfSquares], |stage, reduction| {
        case::<bool, u32>(stage, reduction);
        case::<i8, i32>(stage, reduction);
        case::<u32, u64>(stage, reduction);
        case::<i32, i64>(stage, reduction);
        case::<cosize::f16, f32>(stage, reduction);
    });
    for_each([Reduction::Mean, Reduction::VARIANCE], |stage, reduction| {
        case::<u8, f32>(stage, reduction);
        case::<f32, f64>(stage, reduction);
    });
    for_each([Reduction::All, Reduction::Any], case::<f32, bool>);
}

#[test]
fn argmin_and_argmax() {
    for_each(pairs(&Dtype::ALL, &[false, true]), |stage, (dtype, greatest)| {
        let budget = stage.pick(&[100, 3000, 60_000]);
        let shape: Vec<usize> = stage.shape(0, budget).into_iter().map(|extent| extent.max(1)).collect();
        let ((axes, out_shape), ties) = (axes(stage, &shape), stage.pick(&[Ties::First, Ties::Last]));
        let values = stage.pick(&[Values::Plain, Values::Special]);
        let (x, out, gpu) =
            (stage.input(dtype, &shape, values), stage.output(Dtype::I64, &out_shape), &stage.gpu);
        let written = out.write::<i64>(gpu, |out| {
            with_type!(dtype, |T| match greatest {
                true => ops::argmax(gpu, &x.upload::<T>(gpu), &axes, ties, out),
                false => ops::argmin(gpu, &x.upload::<T>(gpu), &axes, ties, out),
            })
        });
        let place = |values: &[Value]| Value::Int(oracle::extreme(values, greatest, ties) as i128);
        stage.check(&out, written, &fold(&x.array(), &axes, &out_shape, place), true);
    });
}

#[test]
fn scan() {
    let reductions = [&REDUCTIONS[..6], &[Reduction::LogSumExp]].concat();
    let items =
        pairs(&reductions, &Dtype::ALL).into_iter().filter(|&(reduction, dtype)| gives(reduction, dtype));
    for_each(items, |stage, (reduction, dtype)| {
        let budget = if stage.one_in(5) && reduction != Reduction::Product { 40_000 } else { 2000 };
        let shape = stage.shape(1, budget);
        let options = (stage.rng.usize(..shape.len()), stage.rng.bool(), stage.rng.bool());
        let (axis, exclusive, reverse) = stage.note("axis, exclusive, reverse", options);
        let how = Scan::new(reduction).exclusive(exclusive).reverse(reverse);
        let (x, out) = (stage.input(dtype, &shape, Values::suiting(reduction)), stage.output(dtype, &shape));
        let gpu = &stage.gpu;
        let written = with_type!(dtype, |T| out.write::<T>(gpu, |out| ops::scan(
            gpu,
            &x.upload::<T>(gpu),
            axis,
            how,
            out
        )));
        let expected = map_lanes(&x.array(), axis, shape[axis], |lane| {
            let (mut total, mut results) = (oracle::reduce(reduction, &[], dtype), lane.to_vec());
            for step in 0..lane.len() {
                let (at, before) = (if reverse { lane.len() - 1 - step } else { step }, total);
                total = oracle::reduce(reduction, &[total, lane[at]], dtype);
                results[at] = if exclusive { before } else { total };
            }
            results
        });
        stage.check(&out, written, &expected, selects(reduction));
    });
}

pub const FLOATS: [Dtype; 4] = [Dtype::F16, Dtype::Bf16, Dtype::F32, Dtype::F64];

#[test]
fn softmax() {
    for_each(pairs(&FLOATS, &[100, 3000, 3000, 60_000]), |stage, (dtype, budget)| {
        let shape = stage.shape(1, budget);
        let (axis, values) =
            (stage.rng.usize(..shape.len()), if budget == 100 { Values::Special } else { Values::Plain });
        stage.note("axis", axis);
        let (x, out, gpu) = (stage.input(dtype, &shape, values), stage.output(dtype, &shape), &stage.gpu);
        let written = with_type!(dtype, Float, |T| out.write::<T>(gpu, |out| ops::softmax(
            gpu,
            &x.upload(gpu),
            axis,
            out
        )));
        stage.check(&out, written, &map_lanes(&x.array(), axis, shape[axis], oracle::softmax), false);
    });
}
