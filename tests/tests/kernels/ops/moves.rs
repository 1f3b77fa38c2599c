//! fill, iota, copy, cast, and reading views back.

use cosize::{Dtype, ops};
use cosize_tests::{Convert, Value, with_type};

use super::stage::{Array, Values, for_each, pairs};

#[test]
fn fill() {
    for_each(Dtype::ALL, |stage, dtype| {
        let (shape, value) = (stage.shape(0, 5000), stage.value(dtype, Values::Special));
        let (out, gpu) = (stage.output(dtype, &shape), &stage.gpu);
        let written = with_type!(dtype, |T| out.write(gpu, |out| ops::fill(gpu, T::from_value(value), out)));
        stage.check(&out, written, &Array::from_elem(shape, value), true);
    });
}

#[test]
fn iota() {
    for_each(Dtype::ALL.into_iter().skip(1), |stage, dtype| {
        let shape = stage.shape(1, if dtype.size() == 1 { 128 } else { 5000 });
        let axis = stage.rng.usize(..shape.len());
        let (out, gpu) = (stage.output(dtype, &shape), &stage.gpu);
        let written = with_type!(dtype, Number, |T| out.write::<T>(gpu, |out| ops::iota(gpu, axis, out)));
        stage.check(&out, written, &Array::from_shape_fn(shape, |at| Value::Int(at[axis] as i128)), true);
    });
}

#[test]
fn copy_and_read_back() {
    for_each(pairs(&Dtype::ALL, &[300, 5000, 20_000]), |stage, (dtype, budget)| {
        let shape = stage.shape(0, budget);
        let (x, out, gpu) =
            (stage.input(dtype, &shape, Values::Special), stage.output(dtype, &shape), &stage.gpu);
        with_type!(dtype, |T| {
            let view = x.upload::<T>(gpu);
            let read = view.to_vec().unwrap().into_iter().map(T::value).collect();
            let written = out.write(gpu, |out| ops::copy(gpu, &view, out));
            stage.check(&out, written.clone(), &x.array(), true);
            stage.check(&out, written, &Array::from_shape_vec(shape, read).unwrap(), true);
        });
    });
}

#[test]
fn cast() {
    for_each(pairs(&Dtype::ALL, &[0, 1, 2]), |stage, (dtype, route)| {
        let shape = stage.shape(0, 2000);
        let (from, to) = [(dtype, Dtype::I16), (Dtype::F32, dtype), (Dtype::I64, dtype)][route];
        let (x, out, gpu) =
            (stage.input(from, &shape, Values::Special), stage.output(to, &shape), &stage.gpu);
        let written = with_type!(dtype, |T| match route {
            0 => out.write::<i16>(gpu, |out| ops::cast(gpu, &x.upload::<T>(gpu), out)),
            1 => out.write::<T>(gpu, |out| ops::cast(gpu, &x.upload::<f32>(gpu), out)),
            _ => out.write::<T>(gpu, |out| ops::cast(gpu, &x.upload::<i64>(gpu), out)),
        });
        stage.check(&out, written, &x.array(), false);
    });
}
