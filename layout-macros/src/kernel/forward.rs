//! Gives a read of an element the value that the kernel has assigned to it. The IR's loads see only what it held before
//! the launch.
//!
//! Which subscripts name one element is known only once they have types and their constants are folded. So evaluation
//! leaves a [`Read`], and here equal subscripts become one value, however they are spelt.

use std::collections::{BTreeSet, HashMap};

use cosize_codegen::arena::Id;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::{Binary, Unary};
use cosize_codegen::tile::*;

use super::eval::axis_of;
use super::graph::Node;

/// A store that has been evaluated.
pub struct Stored {
    pub access: Access,
    pub value: Node,
    pub inside: Option<Id<Loop>>,
}

/// A load that comes after stores to its tensor.
pub struct Read {
    /// It is the old element, until it is resolved.
    pub node: Node,
    pub access: Access,
    /// The stores that it may see, by number, each with the condition under which it has happened.
    pub earlier: Vec<(usize, Option<Node>)>,
}

/// The values that a sum is made of. Sums with the same ones overflow alike, and exist in the same loops.
type Leaves = BTreeSet<Node>;

struct Sharer<'a> {
    kernel: &'a mut Kernel,
    /// For each value that has been seen, the one that stands for it.
    standing: HashMap<Node, Node>,
    by_op: HashMap<(Op, Type), Node>,
    by_sum: HashMap<(Polynomial, Leaves, Type), Node>,
    leaves: HashMap<Node, Leaves>,
}

/// Resolves `reads`, which are in program order, and makes one of all equal subscripts and computed extents.
pub fn resolve(kernel: &mut Kernel, stores: &[Stored], reads: &[Read]) {
    let (standing, by_op, by_sum, leaves) = Default::default();
    let mut sharer = Sharer { kernel, standing, by_op, by_sum, leaves };
    let mut written = Vec::new();
    for read in reads {
        // A store's subscripts may come from an earlier read, so they wait for it.
        let count = read.earlier.last().map_or(0, |&(last, _)| last + 1).max(written.len());
        written.extend(stores[written.len()..count].iter().map(|store| sharer.access(&store.access)));
        let access = sharer.access(&read.access);
        let seen =
            read.earlier.iter().filter(|(at, _)| is_same_element(sharer.kernel, &written[*at], &access));
        let seen: Vec<_> = seen.map(|&(at, holds)| (holds, stores[at].value)).collect();
        forward(sharer.kernel, read.node, &access, &seen);
    }

    for node in sharer.kernel.values.ids() {
        if let Op::Load(access) = sharer.kernel.values[node].op.clone()
            && stores.iter().any(|store| store.access.param == access.param)
        {
            sharer.kernel.values[node].op = Op::Load(sharer.access(&access));
        }
    }
    let mut body = std::mem::take(&mut sharer.kernel.body);
    edit(&mut body, &mut |statement| {
        if let Statement::Store { access, .. } = statement {
            *access = sharer.access(access);
        }
    });
    sharer.kernel.body = body;

    let mut axes = HashMap::new();
    for over in sharer.kernel.loops.ids() {
        let axis = sharer.kernel.loops[over].axis;
        // The axis of a range from data is its own, since a call shortens it.
        let is_open = |extent: &Node| sharer.kernel.values[*extent].op == Op::Literal(Range::ENDLESS.into());
        if let Some(extent) = sharer.kernel.axes[axis].computed.filter(|extent| !is_open(extent)) {
            sharer.kernel.loops[over].axis = *axes.entry(sharer.value(extent)).or_insert(axis);
        }
    }
}

/// Whether two accesses to one tensor, under any guards, name one element.
fn is_same_element(kernel: &Kernel, a: &Access, b: &Access) -> bool {
    a.subscripts.iter().zip(&b.subscripts).all(|(a, b)| {
        match [a, b].map(|own| &kernel.values[own.value].op) {
            _ if a.value == b.value => true,
            [index @ Op::Load(a), Op::Load(b)] => {
                axis_of(kernel, index).is_some() && a.param == b.param && is_same_element(kernel, a, b)
            }
            _ => false,
        }
    })
}

/// Makes `node` the last value of `seen` whose condition holds, or else leaves it the old element.
fn forward(kernel: &mut Kernel, node: Node, access: &Access, seen: &[(Option<Node>, Node)]) {
    let Value { op: Op::Cast(mut value), ty, location, .. } = kernel.values[node] else { return };
    let first = kernel.values.len();
    for &(holds, stored) in seen {
        value = holds.map_or(stored, |holds| kernel.select(holds, stored, value));
    }
    // A store that is out of range is skipped, so reading it back gives 0.
    for at in (0..access.subscripts.len()).filter(|_| !seen.is_empty()) {
        if let Some(position) = position(kernel, access, at) {
            let extent = kernel.value(Op::Extent(kernel.params[access.param].shape[at]), Dtype::U32);
            let (inside, zero) =
                (kernel.binary(Binary::Lt, position, extent), kernel.value(Op::Literal(0.into()), ty));
            value = kernel.select(inside, value, zero);
        }
    }
    kernel.values.ids().skip(first).for_each(|made| kernel.values[made].location = location);
    kernel.values[node].op = Op::Cast(value);
}

/// A subscript as a u32, if it can be out of range without that being an error.
fn position(kernel: &mut Kernel, access: &Access, at: usize) -> Option<Node> {
    let Subscript { value, reports } = access.subscripts[at];
    let is_index = |node: Node| match &kernel.values[node].op {
        Op::Coordinate(_) => false,
        op => axis_of(kernel, op).is_some(),
    };
    if !reports {
        return is_index(value).then_some(value);
    }
    kernel.closure([value]).into_iter().any(is_index).then(|| {
        let array = kernel
            .arrays
            .push(LocalArray { name: kernel.params[access.param].name.clone(), length: NO_INDEX });
        kernel.value(Op::Position { array, subscript: value, guard: access.guard }, Dtype::U32)
    })
}

impl Sharer<'_> {
    fn access(&mut self, access: &Access) -> Access {
        let mut access = access.clone();
        for at in 0..access.subscripts.len() {
            let axis = self.kernel.params[access.param].shape[at];
            let Subscript { value, reports } = access.subscripts[at];
            let value = self.value(value);
            access.subscripts[at] = match axis_of(self.kernel, &self.kernel.values[value].op) {
                Some(own) if own == axis => Subscript { value, reports: false },
                // A cast keeps a position on another axis an ordinary number.
                Some(_) if reports => {
                    let cast = || self.kernel.value(Op::Cast(value), Dtype::U32);
                    Subscript {
                        value: *self.by_op.entry((Op::Cast(value), Dtype::U32.into())).or_insert_with(cast),
                        reports,
                    }
                }
                _ => Subscript { value, reports },
            };
        }
        access
    }

    /// The value that stands for all that equal `root`.
    fn value(&mut self, root: Node) -> Node {
        if !self.standing.contains_key(&root) {
            for node in self.kernel.closure([root]) {
                if !self.standing.contains_key(&node) {
                    let first = self.first_like(node);
                    self.standing.insert(node, first);
                }
            }
        }
        self.standing[&root]
    }

    /// Its operands have been seen.
    fn first_like(&mut self, node: Node) -> Node {
        let Value { mut op, ty, .. } = self.kernel.values[node].clone();
        match &mut op {
            Op::Load(load) => {
                *load = Access { guard: load.guard.map(|guard| self.standing[&guard]), ..self.access(load) };
                // A guard would make an offset such as `start[()]` vary with the loops of its condition.
                let is_data = matches!(self.kernel.params[load.param].role, Role::In | Role::InOut);
                load.guard.take_if(|_| is_data && load.subscripts.iter().all(|own| !own.reports));
            }
            op => op.edit_operands(&mut |operand| *operand = self.standing[operand]),
        }
        self.kernel.values[node].op = op.clone();
        let first = match op {
            Op::Cast(inner) if self.kernel.values[inner].ty == ty => return inner,
            Op::Operand | Op::Result => node,
            _ => *self.by_op.entry((op.clone(), ty)).or_insert(node),
        };
        if first != node {
            return self.standing[&first];
        }
        let leaves: Leaves = match op {
            _ if !matches!(ty, Type::Concrete(dtype) if dtype.is_integer()) => return node,
            Op::Literal(_) | Op::Extent(_) | Op::Argument(_) => Leaves::new(),
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl, ..)
            | Op::Unary(Unary::Neg, _) => op
                .operands()
                .iter()
                .filter_map(|operand| self.leaves.get(operand))
                .flatten()
                .copied()
                .collect(),
            _ => Leaves::from([node]),
        };
        self.leaves.insert(node, leaves.clone());
        let first = *self
            .by_sum
            .entry((Polynomial::of(self.kernel, node, Reading::True), leaves, ty))
            .or_insert(node);
        // A constant stays one, even after a sum such as `N - N`.
        if matches!(op, Op::Literal(_)) { node } else { first }
    }
}
