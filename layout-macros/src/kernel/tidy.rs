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
            Op::Cast(a) if constants[a.index()]?.dtype().size() <= constant.dtype().size() => {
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

/// The values that are used: in their own order, except that operands come first.
pub fn used(kernel: &mut Kernel) -> Vec<Node> {
    let mut roots = Vec::new();
    for_each_root(kernel, &mut |root| roots.push(*root));
    let mut used = kernel.closure(roots);
    used.sort_unstable();
    kernel.closure(used)
}

/// Keeps one of each value that is used.
pub fn compact(kernel: &mut Kernel) {
    let mut values: Arena<Value> = Arena::default();
    let mut shared: HashMap<(Op, Type), Node> = HashMap::new();
    let mut moved = vec![Node::new(0); kernel.values.len()];
    for old in used(kernel) {
        let mut value = kernel.values[old].clone();
        for_each_operand(&mut value.op, &mut |operand| *operand = moved[operand.index()]);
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
    for_each_root(kernel, &mut |root| *root = moved[root.index()]);
}

/// A cast makes these ordinary numbers, so it stays even where it changes no type.
fn is_position(kernel: &Kernel, op: &Op) -> bool {
    super::eval::axis_of(kernel, op).is_some()
}

pub fn for_each_operand(op: &mut Op, visit: &mut dyn FnMut(&mut Node)) {
    match op {
        Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::SegmentOf { item: a, .. } => visit(a),
        Op::Binary(_, a, b) => [a, b].into_iter().for_each(visit),
        Op::MulAdd(operands) => operands.iter_mut().for_each(visit),
        Op::Select { condition, then, otherwise } => [condition, then, otherwise].into_iter().for_each(visit),
        Op::Load(access) => in_access(access, visit),
        Op::Position { subscript, guard, .. } => [subscript].into_iter().chain(guard).for_each(visit),
        _ => {}
    }
}

fn for_each_root(kernel: &mut Kernel, visit: &mut dyn FnMut(&mut Node)) {
    for over in kernel.loops.ids() {
        visit(&mut kernel.loops[over].coordinate);
    }
    for monoid in kernel.monoids.ids() {
        let Monoid { identity, left, right, combined, .. } = &mut kernel.monoids[monoid];
        [identity, left, right, combined].into_iter().flatten().for_each(&mut *visit);
    }
    in_block(&mut kernel.body, visit);
}

fn in_access(access: &mut Access, visit: &mut dyn FnMut(&mut Node)) {
    access
        .subscripts
        .iter_mut()
        .map(|subscript| &mut subscript.value)
        .chain(&mut access.guard)
        .for_each(visit);
}

fn in_loop(span: &mut Span, body: &mut [Statement], visit: &mut dyn FnMut(&mut Node)) {
    if let Range::Segment { start, end, .. } = &mut span.range {
        [start, end].into_iter().for_each(&mut *visit);
    }
    in_block(body, visit);
}

fn in_block(body: &mut [Statement], visit: &mut dyn FnMut(&mut Node)) {
    for statement in body {
        let mut lists = Vec::new();
        match statement {
            Statement::For { span, body } => in_loop(span, body, visit),
            Statement::Reduce { parts, results, .. } => {
                for Sequence { span, body, items } in parts {
                    in_loop(span, body, visit);
                    lists.push(items);
                }
                lists.push(results);
            }
            Statement::Scan(Scan { sequence, start, results, body, .. }) => {
                in_loop(&mut sequence.span, &mut sequence.body, visit);
                in_block(body, visit);
                lists.extend([&mut sequence.items, start, results]);
            }
            Statement::Store { access, value, .. } => {
                in_access(access, visit);
                visit(value);
            }
            Statement::Merge(Merge { targets, items, .. }) => {
                targets.iter_mut().for_each(|target| in_access(target, visit));
                lists.push(items);
            }
            Statement::Restage(Restage { values, results, .. }) => lists.extend([values, results]),
            Statement::Group => {}
        }
        lists.into_iter().flatten().for_each(&mut *visit);
    }
}
