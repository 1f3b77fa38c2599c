//! The last pass over a built kernel, once every type is known: fold constants, share equals, drop the unused.

use std::collections::HashMap;

use cosize_codegen::arena::Arena;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::{Binary, Scalar, Unary};
use cosize_codegen::tile::*;

use super::graph::{Node, fold};

/// Each value's constant, by position. Every generic that admits the `sample` type stands for it.
pub fn constants(kernel: &Kernel, sample: Option<Dtype>) -> Vec<Option<Scalar>> {
    let sampled = |generic| sample.filter(|&dtype| kernel.generics[generic].bound.admits(dtype));
    let mut constants: Vec<Option<Scalar>> = Vec::with_capacity(kernel.values.len());
    for (_, value) in kernel.values.iter() {
        let dtype = match value.ty {
            Type::Concrete(dtype) => Some(dtype),
            Type::Generic(generic) => sampled(generic),
            Type::Accumulator(generic) => sampled(generic).map(Dtype::accumulator),
            Type::WideTotal(generic) => sampled(generic).map(Dtype::wide_total),
        };
        constants.push(dtype.and_then(|dtype| fold(&value.op, dtype, |operand| constants[operand.index()])));
    }
    constants
}

/// For each of the integer `constants` whose outermost sums and products overflow, what they truly come to, as far as
/// an i128 holds that.
pub fn overflows(kernel: &Kernel, constants: &[Option<Scalar>]) -> Vec<Option<i128>> {
    let mut overflows: Vec<Option<i128>> = Vec::with_capacity(constants.len());
    for ((_, value), constant) in kernel.values.iter().zip(constants) {
        let of = |node: Node| overflows[node.index()].or(constants[node.index()].map(Scalar::int));
        let exact = |constant: Scalar| match value.op {
            Op::Binary(Binary::Add, a, b) => Some(of(a)?.saturating_add(of(b)?)),
            Op::Binary(Binary::Sub, a, b) => Some(of(a)?.saturating_sub(of(b)?)),
            Op::Binary(Binary::Mul, a, b) => Some(of(a)?.saturating_mul(of(b)?)),
            Op::Binary(Binary::Shl, a, b) => {
                Some(of(a)?.saturating_mul(1 << constants[b.index()]?.int().min(126)))
            }
            Op::Unary(Unary::Neg, a) => Some(of(a)?.saturating_neg()),
            Op::Select { condition, then, otherwise } => {
                of(if of(condition)? != 0 { then } else { otherwise })
            }
            Op::Cast(a) if constants[a.index()]?.dtype().bits() <= constant.dtype().bits() => {
                overflows[a.index()]
            }
            _ => None,
        };
        let integer = constant.filter(|constant| constant.dtype().is_integer());
        overflows.push(integer.and_then(|constant| exact(constant).filter(|&exact| exact != constant.int())));
    }
    overflows
}

/// Turns arithmetic on constants into literals. What overflows is left for lowering to fold, because a subscript such
/// as `n + (0 - 1)` is judged by its true value.
pub fn fold_constants(kernel: &mut Kernel, constants: &[Option<Scalar>]) {
    for ((node, constant), overflow) in kernel.values.ids().zip(constants).zip(overflows(kernel, constants)) {
        if let (&Some(constant), None) = (constant, overflow) {
            kernel.values[node].op = Op::Literal(constant);
        }
    }
}

/// Keeps one of each value that is used.
pub fn compact(kernel: &mut Kernel) {
    let mut values: Arena<Value> = Arena::default();
    let mut shared: HashMap<(Op, Type), Node> = HashMap::new();
    let mut moved = vec![Node::new(0); kernel.values.len()];
    for old in kernel.used() {
        let mut value = kernel.values[old].clone();
        value.op.edit_operands(&mut |operand| *operand = moved[operand.index()]);
        let name = value.name.clone();
        let new = match value.op {
            Op::Operand | Op::Result => values.push(value),
            Op::Cast(inner) if values[inner].ty == value.ty && !is_position(kernel, &values[inner].op) => {
                inner
            }
            _ => *shared.entry((value.op.clone(), value.ty)).or_insert_with(|| values.push(value)),
        };
        values[new].name = values[new].name.take().or(name);
        moved[old.index()] = new;
    }
    kernel.values = values;
    kernel.edit_roots(&mut |root| *root = moved[root.index()]);
}

/// A cast makes these ordinary numbers, so it stays even where it changes no type.
fn is_position(kernel: &Kernel, op: &Op) -> bool {
    super::eval::axis_of(kernel, op).is_some()
}
