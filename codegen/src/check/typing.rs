//! Every operation is defined for every type that its generics may stand for.

use super::{CheckError, require};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
use crate::tile::*;

const BOOL: Type = Type::Concrete(Dtype::Bool);
const U32: Type = Type::Concrete(Dtype::U32);

impl Unary {
    /// The types that the operand may have.
    pub fn domain(self) -> Bound {
        match self {
            Self::Abs | Self::IsNan => Bound::Element,
            Self::Neg => Bound::Number,
            Self::Not => Bound::Bits,
            Self::CountOnes | Self::LeadingZeros | Self::TrailingZeros => Bound::Integer,
            _ => Bound::Float,
        }
    }
}

impl Binary {
    /// The types that the first operand may have.
    pub fn domain(self) -> Bound {
        match self {
            Self::Sub | Self::Div | Self::Rem => Bound::Number,
            Self::Pow | Self::Hypot | Self::Atan2 | Self::NativeDiv => Bound::Float,
            Self::And | Self::Or | Self::Xor => Bound::Bits,
            Self::Shl | Self::Shr => Bound::Integer,
            _ => Bound::Element,
        }
    }
}

impl Kernel {
    /// Whether every type that `ty` may stand for meets `bound`.
    pub fn meets(&self, ty: Type, bound: Bound) -> bool {
        match ty {
            Type::Concrete(dtype) => bound.admits(dtype),
            // A type and its accumulator meet the same bounds.
            Type::Generic(generic) | Type::Accumulator(generic) | Type::WideTotal(generic) => Dtype::ALL
                .into_iter()
                .all(|dtype| !self.generics[generic].bound.admits(dtype) || bound.admits(dtype)),
        }
    }
}

pub(super) fn check(kernel: &Kernel) -> Result<(), CheckError> {
    let types = Types(kernel);
    for (_, param) in kernel.params.iter() {
        let fits = match param.role {
            Role::Index { .. } => matches!(param.ty, Type::Concrete(Dtype::U32 | Dtype::I32 | Dtype::I64)),
            Role::Segments { .. } | Role::Extent(_) => param.ty == U32,
            _ => true,
        };
        require(fits, param.location, "a parameter's type does not suit its role")?;
    }
    for (_, value) in kernel.values.iter() {
        require(types.value(value), value.location, "an operation is not defined for its types")?;
    }
    let whole = Location::default();
    require(kernel.monoids.iter().all(|(_, monoid)| types.monoid(monoid)), whole, "a monoid is ill-formed")?;
    let mut typed = true;
    walk(&kernel.body, &mut |statement, _| typed &= types.statement(statement));
    require(typed, whole, "a statement's values do not have its types")
}

struct Types<'a>(&'a Kernel);

impl Types<'_> {
    fn of(&self, value: Id<Value>) -> Type {
        self.0.values[value].ty
    }

    fn alike(&self, a: &[Id<Value>], b: &[Id<Value>]) -> bool {
        a.iter().map(|&value| self.of(value)).eq(b.iter().map(|&value| self.of(value)))
    }

    fn access(&self, access: &Access) -> bool {
        let positions = access.subscripts.iter().all(|subscript| match subscript.reports {
            true => self.0.meets(self.of(subscript.value), Bound::Integer),
            false => self.of(subscript.value) == U32,
        });
        positions && access.guard.is_none_or(|guard| self.of(guard) == BOOL)
    }

    fn value(&self, value: &Value) -> bool {
        let (kernel, ty) = (self.0, value.ty);
        match value.op {
            Op::Literal(scalar) => scalar == Scalar::from_bits(scalar.dtype(), scalar.bits()),
            Op::Lowest | Op::Highest | Op::Cast(_) | Op::Operand | Op::Result => true,
            Op::Argument(param) => kernel.params[param].role == Role::Scalar && kernel.params[param].ty == ty,
            Op::Extent(_) | Op::Coordinate(_) => ty == U32,
            Op::Unary(op, a) => {
                kernel.meets(self.of(a), op.domain())
                    && ty == if op == Unary::IsNan { BOOL } else { self.of(a) }
            }
            Op::Binary(op, a, b) => {
                kernel.meets(self.of(a), op.domain())
                    && self.of(b) == if matches!(op, Binary::Shl | Binary::Shr) { U32 } else { self.of(a) }
                    && ty == if op.is_comparison() { BOOL } else { self.of(a) }
            }
            Op::MulAdd(operands) => {
                kernel.meets(ty, Bound::Float) && operands.iter().all(|&operand| self.of(operand) == ty)
            }
            Op::Select { condition, then, otherwise } => {
                self.of(condition) == BOOL && self.of(then) == ty && self.of(otherwise) == ty
            }
            Op::Bitcast(a) if self.of(a) == ty => true,
            Op::Position { subscript, guard, .. } => {
                kernel.meets(self.of(subscript), Bound::Integer)
                    && guard.is_none_or(|guard| self.of(guard) == BOOL)
                    && ty == U32
            }
            Op::Bitcast(a) => match (self.of(a), ty) {
                (Type::Concrete(from), Type::Concrete(to)) => {
                    from.bits() == to.bits()
                        && [from, to].iter().all(|dtype| !matches!(dtype, Dtype::F64 | Dtype::Bool))
                }
                _ => false,
            },
            Op::Load(ref access) => {
                let param = &kernel.params[access.param];
                self.access(access)
                    && ty == if matches!(param.role, Role::Index { .. }) { U32 } else { param.ty }
            }
            Op::SegmentOf { offsets, item } => {
                matches!(kernel.params[offsets].role, Role::Segments { .. })
                    && self.of(item) == U32
                    && ty == U32
            }
        }
    }

    fn monoid(&self, monoid: &Monoid) -> bool {
        let Monoid { identity, left, right, combined, .. } = monoid;
        let mut operands = [&left[..], right].concat();
        operands.sort_unstable();
        let made_of = |roots: &[Id<Value>], operands: &[Id<Value>]| {
            self.0.closure(roots.iter().copied()).into_iter().all(|value| match self.0.values[value].op {
                Op::Operand => operands.binary_search(&value).is_ok(),
                Op::Literal(_) | Op::Lowest | Op::Highest | Op::Cast(_) | Op::Bitcast(_) => true,
                Op::Unary(..) | Op::Binary(..) | Op::MulAdd(_) => true,
                Op::Select { .. } | Op::Position { .. } => true,
                _ => false,
            })
        };
        !identity.is_empty()
            && (monoid.builtin.is_none() || identity.len() == 1)
            && [left, right, combined].iter().all(|tuple| self.alike(identity, tuple))
            && operands.is_sorted_by(|a, b| a < b)
            && operands.iter().all(|&operand| self.0.values[operand].op == Op::Operand)
            && made_of(identity, &[])
            && made_of(combined, &operands)
    }

    fn statement(&self, statement: &Statement) -> bool {
        let fields =
            |monoid: Id<Monoid>, tuple: &[Id<Value>]| self.alike(&self.0.monoids[monoid].identity, tuple);
        let typed = match statement {
            Statement::Reduce { monoid, parts, results, .. } => {
                fields(*monoid, &parts[0].items)
                    && fields(*monoid, results)
                    && parts[0].guard.is_none_or(|guard| self.0.values[guard].ty == Dtype::Bool.into())
            }
            Statement::Scan(scan) => [&scan.sequence.items, &scan.start, &scan.results]
                .iter()
                .all(|tuple| fields(scan.monoid, tuple)),
            Statement::Iterate(iteration @ Iteration { state, initial, legs, results, .. }) => {
                let mut tuples = [initial, results].into_iter().chain(legs.iter().map(|leg| &leg.state));
                tuples.all(|tuple| self.alike(state, tuple))
                    && iteration.exits().all(|ends| self.of(ends) == BOOL)
                    && state.iter().all(|&field| self.0.values[field].op == Op::Result)
            }
            Statement::Store { access, value, .. } => self.of(*value) == self.0.params[access.param].ty,
            Statement::Merge(merge) => {
                fields(merge.monoid, &merge.items) && merge.targets.len() == merge.items.len()
            }
            Statement::Copy(copy) => !copy.values.is_empty() && self.alike(&copy.values, &copy.results),
            Statement::Tally(tally) => {
                fields(tally.monoid, &tally.items)
                    && fields(tally.monoid, &tally.results)
                    && self.of(tally.key) == U32
                    && self.0.monoids[tally.monoid].commutative
            }
            Statement::Radix(pass) => {
                pass.made.is_none_or(|key| self.of(key) == U32)
                    && pass.tensors().iter().all(|&(param, ..)| self.0.stored(param).is_integer())
            }
            Statement::For { .. } | Statement::Group | Statement::Sort(_) => true,
        };
        let mut bounds = statement.blocks().into_iter().filter_map(|(span, _)| span.range.bounds()).flatten();
        typed
            && bounds.all(|bound| self.of(bound) == U32)
            && statement.written().iter().all(|access| self.access(access))
            && statement.results().iter().all(|&result| self.0.values[result].op == Op::Result)
    }
}
