//! Every operation and cast, on every type's awkward values.

use cosize::{Dtype, Gpu, Layout};
use cosize_codegen::arena::Id;
use cosize_codegen::scalar::{Binary, Unary};
use cosize_codegen::tile::{Access, Dim, Kernel, Location, Op, Role, Span, Statement, Value as IrValue};
use cosize_tests::{Value, adapter};
use fastrand::Rng;

use crate::case::{Argument, Case, Data};

fn samples(dtype: Dtype) -> Vec<Value> {
    let mut rng = Rng::with_seed(7);
    if !dtype.is_float() {
        let near_powers = [7, 8, 15, 16, 24, 31, 32, 53, 63]
            .into_iter()
            .flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1, -(1 << bit)]);
        let random = (0..16).map(|_| i128::from(rng.i64(..) >> rng.u32(..48)));
        return (-3..=3)
            .chain([33, 65, (1 << 40) + (1 << 16) + 1])
            .chain(near_powers)
            .chain(random)
            .map(Value::Int)
            .collect();
    }
    // Ties and edges of f16, bf16 and each integer type.
    let edges = [
        0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 0.1, 1e-3, 6e-5, 3e-7, 2.98e-8, 9.75, 127.9, 128.0, 255.5, 257.0,
        2049.0, 2051.0,
    ];
    let large =
        [65504.0, 65520.0, 2147483648.0, 4294967296.0, 1e15, 9.223372036854776e18, 2e19, f64::INFINITY];
    let doubles = [1e-300, 1e300, 1e-100, 700.0, 1.0 + 1e-9].into_iter().filter(|_| dtype == Dtype::F64);
    edges
        .into_iter()
        .chain(large)
        .chain(doubles)
        .flat_map(|value| [value, -value])
        .chain([f64::NAN])
        .map(Value::Float)
        .collect()
}

/// A named value, and whether devices may differ from Rust on these operands by more than rounding.
type Probe = (String, Id<IrValue>, fn(f64, f64) -> bool);

fn probes(kernel: &mut Kernel, dtype: Dtype, [a, b]: [Id<IrValue>; 2]) -> Vec<Probe> {
    use {Binary::*, Unary::*};
    let (mut unary, mut binary) = (vec![IsNan], vec![Add, Mul, Min, Max, Minimum, Maximum, Eq, Ne, Lt, Le]);
    if dtype != Dtype::Bool {
        unary.extend([Neg, Abs]);
        binary.extend([Sub, Div, Rem]);
    }
    match dtype.is_float() {
        true => (unary.extend([Floor, Ceil, Trunc, Sqrt, Exp, Ln, Tanh, Sin, Cos]), binary.push(Pow)),
        false => (unary.push(Not), binary.extend([And, Or, Xor])),
    };
    if dtype.is_integer() {
        unary.extend([CountOnes, LeadingZeros, TrailingZeros]);
        binary.extend([Shl, Shr]);
    }
    let never: fn(f64, f64) -> bool = |_, _| false;
    let mut probes: Vec<Probe> =
        Dtype::ALL.map(|to| (format!("as {to}"), kernel.value(Op::Cast(a), to), never)).into();
    for op in unary {
        let value = kernel.value(Op::Unary(op, a), if op == IsNan { Dtype::Bool } else { dtype });
        probes.push((format!("{op:?}"), value, never));
    }
    for op in binary {
        let b = if matches!(op, Shl | Shr) { kernel.convert(b, Dtype::U32) } else { b };
        let is_loose = match op {
            // Rust leaves the sign open. The least samples are zeros in f16.
            Min | Max if dtype == Dtype::F16 => {
                |a: f64, b: f64| [a, b].iter().all(|&own| cosize::f16::from_f64(own).to_f64() == 0.0)
            }
            Min | Max if dtype.is_float() => |a: f64, b: f64| a == 0.0 && b == 0.0,
            _ => never,
        };
        probes.push((format!("{op:?}"), kernel.binary(op, a, b), is_loose));
    }
    probes
}

fn is_close(name: &str, dtype: Dtype, actual: Value, expected: Value) -> bool {
    let (Value::Float(actual), Value::Float(expected)) = (actual, expected) else {
        return actual == expected;
    };
    let is_rounded = ["Div", "Sqrt", "Exp", "Ln", "Tanh", "Sin", "Cos", "Pow"].contains(&name);
    let (relative, absolute) = match dtype {
        Dtype::F64 => (1e-13, 1e-305),
        Dtype::F32 => (1e-5, 1e-37),
        _ => (1e-2, 1e-4),
    };
    // Rounding may fall on either side of overflow.
    let overflows = |a: f64, b: f64| {
        dtype == Dtype::F32
            && a.is_infinite()
            && ((b * (1.0 + relative)) as f32).to_bits() == (a as f32).to_bits()
    };
    actual.to_bits() == expected.to_bits()
        || (is_rounded && (overflows(actual, expected) || overflows(expected, actual)))
        || (actual.is_nan() && expected.is_nan())
        || (is_rounded
            && expected.is_finite()
            && (actual - expected).abs() <= absolute + relative * expected.abs())
}

fn agrees(gpu: &Gpu, dtype: Dtype) -> Vec<String> {
    let samples = samples(dtype);
    let pairs: Vec<_> = samples.iter().flat_map(|&a| samples.iter().map(move |&b| [a, b])).collect();
    let data = |dtype, elements| Data {
        dtype,
        elements,
        offset: 0,
        layout: Layout::row_major(&[pairs.len() as i64]).unwrap(),
    };
    let mut kernel = Kernel { name: "scalars".into(), ..Kernel::default() };
    let (axis, dim) = (kernel.axis("N"), kernel.dims.push(Dim { name: "n".into() }));
    let over = kernel.new_loop(axis, dim);
    let at = |kernel: &mut Kernel, name, role, dtype| {
        Access::quiet(kernel.param(name, role, dtype, vec![axis]), [kernel.loops[over].coordinate])
    };
    let operands =
        ["a", "b"].map(|name| at(&mut kernel, name, Role::In, dtype)).map(|access| kernel.load(access));

    let mut failures = Vec::new();
    for probes in probes(&mut kernel, dtype, operands).chunks(12) {
        let mut kernel = kernel.clone();
        let mut arguments = Vec::from(
            [0, 1].map(|side| Argument::Input(data(dtype, pairs.iter().map(|pair| pair[side]).collect()))),
        );
        let body = probes.iter().map(|&(_, value, _)| {
            let dtype = kernel.dtype(value);
            arguments.push(Argument::Output(data(dtype, vec![Value::Int(1); pairs.len()])));
            Statement::Store {
                access: at(&mut kernel, "out", Role::Out, dtype),
                value,
                location: Location::default(),
                schedule: None,
            }
        });
        kernel.body = vec![Statement::For { span: Span::whole(over), body: body.collect() }];
        let case = Case::new(&kernel, arguments);
        let outputs = case.run(gpu).unwrap().into_iter().zip(case.run(&Gpu::cpu()).unwrap());
        for ((name, _, is_loose), (actual, expected)) in probes.iter().zip(outputs) {
            let mut results = pairs.iter().zip(actual.into_iter().zip(expected));
            let wrong = results.find(|([a, b], (actual, expected))| {
                !is_loose(a.float(), b.float()) && !is_close(name, dtype, *actual, *expected)
            });
            failures.extend(wrong.map(|(pair, (actual, expected))| {
                format!("{dtype} {name} {pair:?}: {actual:?}, not {expected:?}")
            }));
        }
    }
    failures
}

fn all_types_agree(gpu: &Gpu) {
    let failures: Vec<_> = Dtype::ALL.into_iter().flat_map(|dtype| agrees(gpu, dtype)).collect();
    assert!(failures.is_empty(), "on {gpu}:\n{}", failures.join("\n"));
}

#[test]
fn on_the_simulator() {
    all_types_agree(&Gpu::simulate(32).unwrap());
}

#[test]
fn on_the_adapter() {
    all_types_agree(&adapter());
}
