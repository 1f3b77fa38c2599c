//! The kernel's values while it is being built: shared where equal, and typed as far as is known.

use std::collections::{HashMap, HashSet};

use cosize_codegen::arena::Id;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::{Binary, Scalar, Unary};
use cosize_codegen::tile::{Kernel, Location, Op, Type, Value};

use super::infer::{Inference, Kind, Ty};

/// A scalar of the kernel.
pub type Node = Id<Value>;

#[derive(Default)]
pub struct Graph {
    pub kernel: Kernel,
    pub types: Inference,
    /// Where new values come from.
    pub here: Location,
    /// The values whose type in `kernel` is a placeholder.
    open: HashMap<Node, Ty>,
    shared: HashMap<(Op, Ty), Node>,
    /// While an integer's type is open, it is computed as an i64.
    constants: HashMap<Node, Scalar>,
    /// The literals whose nearest f32 is not that of their nearest f64.
    singles: Vec<(Node, f32)>,
}

impl Graph {
    pub fn ty(&self, node: Node) -> Ty {
        self.open.get(&node).map_or(Ty::Known(self.kernel.values[node].ty), |&ty| self.types.resolve(ty))
    }

    pub fn op(&self, node: Node) -> &Op {
        &self.kernel.values[node].op
    }

    pub fn set_type(&mut self, node: Node, ty: Ty) {
        match self.types.resolve(ty) {
            Ty::Known(known) => self.kernel.values[node].ty = known,
            open => drop(self.open.insert(node, open)),
        }
    }

    /// A value that equals no other.
    pub fn unique(&mut self, op: Op, ty: Ty) -> Node {
        let node = self.kernel.value(op, Dtype::U32);
        self.kernel.values[node].location = self.here;
        self.set_type(node, ty);
        node
    }

    pub fn find(&self, op: Op, ty: Ty) -> Option<Node> {
        self.shared.get(&(op, self.types.resolve(ty))).copied()
    }

    pub fn node(&mut self, op: Op, ty: Ty) -> Node {
        if let Some(node) = self.find(op.clone(), ty) {
            return node;
        }
        let node = self.unique(op.clone(), ty);
        let constant =
            self.working_type(node).and_then(|dtype| fold(&op, dtype, |operand| self.constant(operand)));
        self.constants.extend(constant.map(|constant| (node, constant)));
        self.shared.insert((op, self.types.resolve(ty)), node);
        node
    }

    fn working_type(&self, node: Node) -> Option<Dtype> {
        match self.ty(node) {
            Ty::Known(Type::Concrete(dtype)) => Some(dtype),
            ty => matches!(self.types.kind(ty), Some(Kind::IntegerLiteral | Kind::GenericLiteral))
                .then_some(Dtype::I64),
        }
    }

    /// The value of `node`, if it is known at build time.
    pub fn constant(&self, node: Node) -> Option<Scalar> {
        let constant = match (self.op(node), self.working_type(node)) {
            // A float literal may have been given its type since it was made.
            (&Op::Literal(scalar), Some(_)) => scalar,
            _ => *self.constants.get(&node)?,
        };
        // A static loop's variable stays constant when it turns out to have a generic type.
        Some(self.working_type(node).map_or(constant, |dtype| constant.cast(dtype)))
    }

    pub fn literal(&mut self, scalar: impl Into<Scalar>) -> Node {
        let scalar = scalar.into();
        self.node(Op::Literal(scalar), Ty::of(scalar.dtype()))
    }

    /// `value as ty`.
    pub fn integer(&mut self, value: i128, ty: Ty) -> Node {
        let dtype = match self.types.resolve(ty) {
            Ty::Known(Type::Concrete(dtype)) => dtype,
            _ if value > i64::MAX.into() => Dtype::U64,
            _ => Dtype::I64,
        };
        self.node(Op::Literal(Scalar::from_int(dtype, value)), ty)
    }

    /// `value as ty`.
    pub fn float(&mut self, value: f64, ty: Ty) -> Node {
        self.node(Op::Literal(Scalar::from_float(Dtype::F64, value)), ty)
    }

    /// A float literal, from its nearest f64 and its nearest f32.
    pub fn decimal(&mut self, double: f64, single: f32, ty: Ty) -> Node {
        if double as f32 == single {
            return self.float(double, ty);
        }
        let node = self.unique(Op::Literal(Scalar::from_float(Dtype::F64, double)), ty);
        self.singles.push((node, single));
        node
    }

    /// The floats that nothing has given a type.
    pub fn untyped_floats(&self) -> HashSet<Node> {
        let is_untyped = |&node: &Node| self.types.kind(self.ty(node)) == Some(Kind::FloatLiteral);
        self.open.keys().copied().filter(is_untyped).collect()
    }

    pub fn unary(&mut self, op: Unary, a: Node) -> Node {
        self.node(Op::Unary(op, a), if op == Unary::IsNan { Ty::BOOL } else { self.ty(a) })
    }

    pub fn binary(&mut self, op: Binary, a: Node, b: Node) -> Node {
        self.node(Op::Binary(op, a, b), if op.is_comparison() { Ty::BOOL } else { self.ty(a) })
    }

    pub fn select(&mut self, condition: Node, then: Node, otherwise: Node) -> Node {
        if then == otherwise {
            return then;
        }
        self.node(Op::Select { condition, then, otherwise }, self.ty(then))
    }

    /// `node` itself, if it has the type.
    pub fn convert(&mut self, node: Node, ty: Ty) -> Node {
        if self.ty(node) == self.types.resolve(ty) { node } else { self.node(Op::Cast(node), ty) }
    }

    /// Both conditions, where an absent one holds.
    pub fn and(&mut self, first: Option<Node>, second: Node) -> Node {
        first.map_or(second, |first| self.binary(Binary::And, first, second))
    }

    /// Whether `roots` are computed from a value that `is_wanted`. None of those is older than `oldest`.
    pub fn reaches(
        &self,
        roots: impl Iterator<Item = Node>,
        oldest: Node,
        is_wanted: impl Fn(Node) -> bool,
    ) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(roots), HashSet::new());
        while let Some(node) = pending.pop() {
            if is_wanted(node) {
                return true;
            }
            if node > oldest && seen.insert(node) {
                pending.extend(self.op(node).operands());
            }
        }
        false
    }

    /// The kernel, with a type for every value.
    pub fn into_kernel(mut self) -> Kernel {
        for (&node, &ty) in &self.open {
            self.kernel.values[node].ty = self.types.force(ty);
        }
        for (node, single) in self.singles {
            if self.kernel.values[node].ty == Dtype::F32.into() {
                self.kernel.values[node].op = Op::Literal(Scalar::from_float(Dtype::F32, single.into()));
            }
        }
        self.kernel
    }
}

/// The value of `op`, of type `dtype`, if its operands are constants for which it is defined.
pub fn fold(op: &Op, dtype: Dtype, constant: impl Fn(Node) -> Option<Scalar>) -> Option<Scalar> {
    let folded = match *op {
        Op::Literal(scalar) => scalar,
        Op::Lowest => Scalar::lowest(dtype),
        Op::Highest => Scalar::highest(dtype),
        Op::Cast(a) => constant(a)?,
        Op::Bitcast(a) => Scalar::from_bits(dtype, constant(a)?.bits()),
        Op::Unary(op, a) => constant(a).filter(|a| op.domain().admits(a.dtype()))?.unary(op),
        Op::Binary(op, a, b) => {
            constant(a).filter(|a| op.domain().admits(a.dtype()))?.binary(op, constant(b)?)
        }
        Op::MulAdd([a, b, c]) => {
            constant(a).filter(|a| a.dtype().is_float())?.mul_add(constant(b)?, constant(c)?)
        }
        Op::Select { condition, then, otherwise } => {
            constant(if constant(condition)?.bits() != 0 { then } else { otherwise })?
        }
        _ => return None,
    };
    Some(folded.cast(dtype))
}

/// Whether a subscript's overflow is followed through `op`.
pub fn is_arithmetic(op: &Op) -> bool {
    use Binary::*;
    matches!(
        op,
        Op::Binary(Add | Sub | Mul | Shl, ..) | Op::Unary(Unary::Neg, _) | Op::Select { .. } | Op::Cast(_)
    )
}
