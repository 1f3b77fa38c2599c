//! Floats that nothing gives a type. They are f64, as in Rust, but many devices have none.
//!
//! Such a float is made of literals alone, and ends in a cast or a comparison. So it is nearly always a constant or
//! a choice of constants, and the cast or comparison is done here, to each of those.

use std::collections::{HashMap, HashSet};

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Kernel, Op, Type, Value};

use super::graph::{Node, fold};
use super::report::Report;

/// How many values may be made for each untyped one, and how many more. Past that, the choices cost more than f64.
const GROWTH: (usize, usize) = (8, 64);

struct Spreader<'a> {
    kernel: &'a mut Kernel,
    made: HashMap<(Op, Type), Node>,
    room: usize,
}

/// Takes the `untyped` values out of a kernel whose constants are folded. One that stays is an error, unless the
/// kernel needs f64 anyway.
pub fn remove(kernel: &mut Kernel, untyped: &HashSet<Node>, report: &mut Report) {
    if untyped.is_empty() {
        return;
    }
    let used = kernel.used();
    let mut spreader = Spreader { kernel, made: HashMap::new(), room: untyped.len() * GROWTH.0 + GROWTH.1 };
    // For an untyped value, the same as a constant or a choice of constants.
    let mut choices = HashMap::new();
    for node in used {
        let Value { mut op, ty, location, .. } = spreader.kernel.values[node].clone();
        if !untyped.contains(&node) && !op.operands().iter().any(|operand| untyped.contains(operand)) {
            continue;
        }
        let mut is_known = true;
        op.edit_operands(&mut |operand| match choices.get(operand) {
            Some(&choice) => *operand = choice,
            None => is_known &= !untyped.contains(operand),
        });
        match is_known.then(|| spreader.spread(op, ty)).flatten() {
            Some(choice) if untyped.contains(&node) => drop(choices.insert(node, choice)),
            Some(choice) => {
                spreader.kernel.values[choice].location = location;
                spreader.kernel.values[node].op = spreader.kernel.values[choice].op.clone();
            }
            None => {}
        }
    }

    let doubles = kernel.used().into_iter().filter(|&node| kernel.values[node].ty == Dtype::F64.into());
    let (left, typed): (Vec<_>, Vec<_>) = doubles.partition(|node| untyped.contains(node));
    if let (Some(&first), []) = (left.first(), &typed[..]) {
        let message = "nothing gives this float a type, so it is an `f64`, which many devices lack; \
                       write a suffix, as in `1.0_f32` or `1.0_f64`";
        report.error(report.site(kernel.values[first].location), message);
    }
}

impl Spreader<'_> {
    /// `op` as a constant or a choice of constants, if its operands are those.
    fn spread(&mut self, op: Op, ty: Type) -> Option<Node> {
        if let Some(&known) = self.made.get(&(op.clone(), ty)) {
            return Some(known);
        }
        self.room = self.room.checked_sub(1)?;
        let values = &self.kernel.values;
        let literal = |node: Node| match values[node] {
            Value { op: Op::Literal(scalar), ty: Type::Concrete(_), .. } => Some(scalar),
            _ => None,
        };
        let choice = op.operands().into_iter().find_map(|operand| match values[operand].op {
            Op::Select { condition, then, otherwise } => Some((operand, condition, [then, otherwise])),
            _ => None,
        });
        let spread = match (&op, choice, ty) {
            (Op::Select { .. }, ..) => op.clone(),
            (_, Some((operand, condition, sides)), _) => {
                let [then, otherwise] = sides.map(|side| {
                    let mut op = op.clone();
                    op.edit_operands(&mut |own| *own = if *own == operand { side } else { *own });
                    self.spread(op, ty)
                });
                Op::Select { condition, then: then?, otherwise: otherwise? }
            }
            (_, None, Type::Concrete(dtype)) => Op::Literal(fold(&op, dtype, literal)?),
            (&Op::Cast(operand), None, _) => Op::Literal(literal(operand)?),
            _ => return None,
        };
        let node = *self.made.entry((spread.clone(), ty)).or_insert_with(|| self.kernel.value(spread, ty));
        self.made.insert((op, ty), node);
        Some(node)
    }
}
