//! Casts round once, also next to a tie, and two in a row are not merged.

use cosize::{Dtype, Gpu, Result, Tensor, bf16, f16, kernel};
use cosize_tests::{Convert, Value, vector, with_type};
use fastrand::Rng;

use crate::samples::{Format, is_identical, two_to};
use crate::{devices, sample_count};

#[kernel]
fn there_and_back<T: Element, U: Element>(x: In<T, N>, there: Out<U, N>, back: Out<T, N>) {
    for n in grid(N) {
        there[n] = x[n] as U;
        back[n] = x[n] as U as T;
    }
}

/// A tie between two neighbours of some float type, or a number a little to either side of one.
fn near_tie(rng: &mut Rng, from: Dtype) -> Value {
    let digits = [8, 11, 24, 53][rng.usize(..4)];
    let tie = i128::from((rng.u64(..) | 1 << 63) >> (63 - digits) | 1) * if rng.bool() { 1 } else { -1 };
    let shift = rng.i32(0..=(from.bits() as i32 - digits).max(0));
    let whole = (tie << shift) + rng.i128(-1..=1);
    let reach = [17, 17, 66, 130, 1023][rng.usize(..5)];
    match from.is_float() {
        true => Value::Float(whole as f64 * two_to(-digits - shift) * two_to(rng.i32(-reach - 8..=reach))),
        false => Value::Int(whole),
    }
}

fn agrees<T: Convert>(found: T, expected: T, operand: Value) -> bool {
    let is_denormal = |x: f64| x != 0.0 && x.abs() < f32::MIN_POSITIVE.into();
    let is_flushed = is_denormal(operand.float()) && found.value().float() == 0.0;
    is_flushed
        || match (found.value(), expected.value()) {
            (Value::Float(found), Value::Float(expected)) => is_identical(found, expected),
            (found, expected) => found == expected,
        }
}

fn check<T: Convert, U: Convert>(device: &str, gpu: &Gpu) -> Result<()> {
    let mut rng = Rng::with_seed(14);
    let edges = Format::of::<f32>().edges().into_iter().chain([65_519.999_99]).map(Value::Float);
    let ties = (0..sample_count(gpu) / 4).map(|_| near_tie(&mut rng, T::DTYPE));
    let x: Vec<_> = edges.chain(ties).map(T::from_value).collect();
    let (mut there, mut back) = (Tensor::<U>::zeros(gpu, &[x.len()])?, Tensor::zeros(gpu, &[x.len()])?);
    there_and_back::launch(gpu, &vector(gpu, &x), &mut there, &mut back)?;
    for (x, (there, back)) in x.iter().map(|x| x.value()).zip(there.to_vec()?.into_iter().zip(back.to_vec()?))
    {
        assert!(
            agrees(there, U::from_value(x), x) && agrees(back, T::from_value(there.value()), there.value()),
            "{device}: {} {x:?} as {} is {:?}, and back {:?}",
            T::DTYPE,
            U::DTYPE,
            there.value(),
            back.value()
        );
    }
    Ok(())
}

#[test]
fn every_cast_to_or_from_a_float_rounds_once() -> Result<()> {
    for (device, gpu) in devices() {
        for other in Dtype::ALL {
            with_type!(other, |T| {
                let from = [check::<T, f16>, check::<T, bf16>, check::<T, f32>, check::<T, f64>];
                let to = [check::<f16, T>, check::<bf16, T>, check::<f32, T>, check::<f64, T>];
                let to = to.into_iter().filter(|_| !other.is_float());
                from.into_iter().chain(to).try_for_each(|check| check(device, &gpu))?
            });
        }
    }
    Ok(())
}

#[test]
fn half_width_arithmetic_rounds_at_each_step() -> Result<()> {
    #[kernel]
    fn steps<T: Float>(x: In<f32, N>, y: Out<T, N>) {
        for n in grid(N) {
            let third = (x[n] * 0.333) as T;
            y[n] = (third * 3.0 + 2048.0) - 2048.0 + third;
        }
    }
    fn check<T: Convert + cosize::Float>(device: &str, gpu: &Gpu) -> Result<()> {
        let (mut rng, round) = (Rng::with_seed(17), Format::of::<T>().round);
        let x: Vec<_> = (0..1024).map(|_| Format::draw(&mut rng, 24, -16..=12) as f32).collect();
        let mut y = Tensor::<T>::zeros(gpu, &[x.len()])?;
        steps::launch(gpu, &vector(gpu, &x), &mut y)?;
        for (x, found) in x.into_iter().zip(y.to_vec()?) {
            let third = round((x * 0.333).into());
            let expected = round(round(round(round(third * 3.0) + 2048.0) - 2048.0) + third);
            assert_eq!(found.value().float(), expected, "{device}: {x} in {}", T::DTYPE);
        }
        Ok(())
    }
    devices()
        .try_for_each(|(device, gpu)| check::<f16>(device, &gpu).and_then(|()| check::<bf16>(device, &gpu)))
}

#[test]
fn the_oracle_itself_rounds_once() {
    assert_eq!(f16::from_value(Value::Float(65_519.999_99)), f16::MAX);
    assert_eq!(bf16::from_value(Value::Int((257 << 32) + 1)).to_f64(), (258_u64 << 32) as f64);
}
