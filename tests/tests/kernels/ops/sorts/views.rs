//! Every type, on random shapes and views.

use cosize::ops::{self, Order, Side, Sort};
use cosize::{Dtype, Gpu, Result, Tensor};
use cosize_tests::{Convert, Value, with_type};
use ndarray::{Axis, Zip};

use super::super::reductions::map_lanes;
use super::super::segments::{runs, shape_and_axis};
use super::super::stage::{Array, Placed, Stage, Values, Written, for_each};
use super::{ORDERS, compare, origins, sort_by_keys};

fn position(at: usize) -> Value {
    Value::Int(at as i128)
}

/// The elements of `x` at `positions` along `axis`.
fn take(x: &Array, positions: &Array, axis: usize) -> Array {
    let mut taken = positions.clone();
    Zip::from(taken.lanes_mut(Axis(axis))).and(x.lanes(Axis(axis))).for_each(|mut taken, lane| {
        taken.map_inplace(|at| *at = lane[at.float() as usize]);
    });
    taken
}

/// Lets `op` write two views.
fn write_both<A: Convert, B: Convert>(
    gpu: &Gpu,
    [first, second]: [&Placed; 2],
    op: impl FnOnce(&mut Tensor<A>, &mut Tensor<B>) -> Result<()>,
) -> [Written; 2] {
    let mut inner = None;
    let outer = first.write(gpu, |first| {
        inner = Some(second.write(gpu, |second| op(first, second)));
        Ok(())
    });
    [outer, inner.expect("it ran")]
}

/// Keys to sort, and where the oracle finds each of them.
struct Case {
    keys: Placed,
    axis: usize,
    order: Order,
    segments: Option<cosize::Segments>,
    positions: Array,
}

impl Case {
    fn new(stage: &mut Stage, dtype: Dtype, has_segments: bool) -> Self {
        let (shape, axis) = shape_and_axis(stage, 500);
        let (keys, order) = (stage.input(dtype, &shape, Values::Special), stage.pick(&ORDERS));
        let (segments, runs) = has_segments.then(|| runs(stage, shape[axis])).unzip();
        let runs = runs.unwrap_or_else(|| std::iter::once(0..shape[axis]).collect());
        let positions = map_lanes(&keys.array(), axis, shape[axis], |lane| {
            let mut positions: Vec<_> = (0..lane.len()).collect();
            runs.iter().for_each(|run| sort_by_keys(&mut positions[run.clone()], lane, order));
            positions.into_iter().map(position).collect()
        });
        Self { keys, axis, order: stage.note("order", order), segments, positions }
    }

    fn how(&self) -> Sort<'_> {
        self.segments.iter().fold(Sort::new(self.order), Sort::within)
    }

    fn sorted(&self, x: &Placed) -> Array {
        take(&x.array(), &self.positions, self.axis)
    }
}

/// Every third type from `first` whole, and one of them within segments too.
fn forms(first: usize) -> impl Iterator<Item = (Dtype, bool)> {
    let whole = Dtype::ALL.into_iter().skip(first).step_by(3).map(|dtype| (dtype, false));
    whole.chain([(Dtype::ALL[12 - 4 * first], true)])
}

#[test]
fn sort() {
    for_each(forms(0), |stage, (dtype, has_segments)| {
        let case = Case::new(stage, dtype, has_segments);
        let (out, gpu) = (stage.output(dtype, case.keys.shape()), &stage.gpu);
        let written = with_type!(dtype, |T| {
            out.write::<T>(gpu, |out| ops::sort(gpu, &case.keys.upload(gpu), case.axis, case.how(), out))
        });
        stage.check(&out, written, &case.sorted(&case.keys), true);
    });
}

#[test]
fn argsort() {
    for_each(forms(1), |stage, (dtype, has_segments)| {
        let case = Case::new(stage, dtype, has_segments);
        let output = stage.pick(&[Dtype::I16, Dtype::U32, Dtype::I64]);
        let (out, gpu) = (stage.output(output, case.keys.shape()), &stage.gpu);
        let written = with_type!(dtype, |T| with_type!(output, Integer, |I| {
            out.write::<I>(gpu, |out| {
                ops::argsort(gpu, &case.keys.upload::<T>(gpu), case.axis, case.how(), out)
            })
        }));
        stage.check(&out, written, &case.positions, true);
    });
}

#[test]
fn sort_pairs() {
    fn run<T: Convert, V: Convert>(stage: &mut Stage, case: &Case) {
        let values = stage.input(V::DTYPE, case.keys.shape(), Values::Special);
        let (outs, gpu) = ([T::DTYPE, V::DTYPE].map(|dtype| stage.output(dtype, values.shape())), &stage.gpu);
        let written = write_both::<T, V>(gpu, outs.each_ref(), |sorted_keys, sorted_values| {
            let (keys, values) = (case.keys.upload(gpu), values.upload(gpu));
            ops::sort_pairs(gpu, &keys, &values, case.axis, case.how(), sorted_keys, sorted_values)
        });
        for ((out, written), input) in outs.iter().zip(written).zip([&case.keys, &values]) {
            stage.check(out, written, &case.sorted(input), true);
        }
    }
    for_each(forms(2).zip(0..), |stage, ((dtype, has_segments), number)| {
        let case = Case::new(stage, dtype, has_segments);
        with_type!(dtype, |T| match number % 4 {
            0 => run::<T, f64>(stage, &case),
            1 => run::<T, bool>(stage, &case),
            2 => run::<T, cosize::f16>(stage, &case),
            _ => run::<T, i32>(stage, &case),
        });
    });
}

#[test]
fn top_k() {
    let ways = [(200, 8), (500, 500), (9000, 20)].into_iter().cycle();
    for_each(Dtype::ALL.into_iter().step_by(2).zip(ways), |stage, (dtype, (longest, most))| {
        let (mut shape, axis) = shape_and_axis(stage, 6);
        shape[axis] = stage.rng.usize(longest / 2..longest);
        let (k, order) = (stage.rng.usize(1..=most.min(shape[axis])), stage.pick(&ORDERS));
        stage.note("k and order", (k, order));
        let x = stage.input(dtype, &shape, Values::Special);
        let first = |lane: &[Value]| origins(lane, order).into_iter().take(k).map(position).collect();
        let positions = map_lanes(&x.array(), axis, k, first);
        let (outs, gpu) =
            ([dtype, Dtype::I64].map(|dtype| stage.output(dtype, positions.shape())), &stage.gpu);
        let [values, found] = with_type!(dtype, |T| {
            write_both::<T, i64>(gpu, outs.each_ref(), |values, positions| {
                ops::top_k(gpu, &x.upload(gpu), axis, k, order, values, positions)
            })
        });
        stage.check(&outs[1], found, &positions, true);
        stage.check(&outs[0], values, &take(&x.array(), &positions, axis), true);
    });
}

#[test]
fn search_sorted() {
    for_each(Dtype::ALL, |stage, dtype| {
        let (shape, side) = (stage.shape(1, 300), stage.pick(&[Side::Left, Side::Right]));
        let (last, extent) = (shape.len() - 1, stage.pick(&[0, 1, 2, 37, 64, 255]));
        let table_shape = [if stage.one_in(2) { &shape[..last] } else { &[] }, &[extent]].concat();
        let (table, values) =
            (stage.input(dtype, &table_shape, Values::Special), stage.input(dtype, &shape, Values::Special));
        // Stored falling, so that a flipped view rises.
        let axis = table_shape.len() - 1;
        let falling = map_lanes(&table.array(), axis, extent, |lane| {
            origins(lane, Order::Descending).into_iter().map(|at| lane[at]).collect()
        });
        let mut expected = values.array();
        let tables = falling.broadcast([&shape[..last], &[extent]].concat()).unwrap();
        Zip::from(expected.lanes_mut(Axis(last))).and(tables.lanes(Axis(last))).for_each(
            |mut lane, table| {
                let precedes = |key, value| {
                    compare(key, value).is_lt() || (side == Side::Right && compare(key, value).is_eq())
                };
                lane.map_inplace(|value| {
                    *value = position(table.iter().filter(|&&key| precedes(key, *value)).count())
                });
            },
        );
        let output = stage.pick(&[Dtype::U8, Dtype::I32, Dtype::I64]);
        let (out, gpu) = (stage.output(output, &shape), &stage.gpu);
        let written = with_type!(dtype, |T| {
            let table: Vec<_> = falling.iter().map(|&key| T::from_value(key)).collect();
            let table = Tensor::from_slice(gpu, &table, &table_shape).unwrap().flip(axis).unwrap();
            let values = values.upload(gpu);
            with_type!(output, Integer, |I| out
                .write::<I>(gpu, |out| ops::search_sorted(gpu, &table, &values, side, out)))
        });
        stage.check(&out, written, &expected, true);
    });
}
