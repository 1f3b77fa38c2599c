//! Integers that the host can work out at launch, from extents and scalar arguments.

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
use crate::tile::*;

/// What is known of a launch.
#[derive(Clone, Copy, Default)]
pub struct Given<'a> {
    /// By axis. Without them, only those that the kernel fixes are known.
    pub extents: Option<&'a [u64]>,
    /// By parameter: the bits of a scalar.
    pub scalars: Option<&'a [u64]>,
}

/// Why an integer has no value on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum NoValue {
    #[error("it is not known at launch")]
    Unknown,
    #[error("it divides by zero")]
    DividesByZero,
    #[error("it reaches {0}, which `{1}` does not hold")]
    Overflow(i128, Dtype),
}

/// What the kernel computes, and what it would if nothing wrapped.
type Both = (Scalar, Result<i128, NoValue>);

impl Kernel {
    /// Whether `value` is integer arithmetic on constants, extents and, if `scalars`, scalar arguments. Floats are left
    /// out, because a device may round them otherwise than the host.
    pub fn is_known_at_launch(&self, value: Id<Value>, scalars: bool) -> bool {
        self.closure([value]).into_iter().all(|value| {
            !self.dtype(value).is_float()
                && match self.values[value].op {
                    Op::Argument(_) => scalars,
                    Op::Literal(_) | Op::Lowest | Op::Highest | Op::Extent(_) => true,
                    Op::Unary(..) | Op::Binary(..) | Op::Select { .. } | Op::Cast(_) | Op::Bitcast(_) => true,
                    _ => false,
                }
        })
    }

    /// What the kernel computes for `root`, unless that has overflowed on the way. Sums and products are judged by
    /// their true value, and only comparisons and the wrapping methods may wrap.
    pub fn evaluate(&self, root: Id<Value>, given: Given<'_>) -> Result<i128, NoValue> {
        let mut all = FxHashMap::default();
        for value in self.closure([root]) {
            let both = self.evaluate_one(value, given, |operand| all[&operand]).ok_or(NoValue::Unknown)?;
            all.insert(value, both);
        }
        match self.values[root].op {
            // An axis may be longer than a u32 holds.
            Op::Extent(_) => all[&root].1,
            _ => fitting(all[&root]),
        }
    }

    fn evaluate_one(
        &self,
        value: Id<Value>,
        given: Given<'_>,
        of: impl Fn(Id<Value>) -> Both,
    ) -> Option<Both> {
        let (op, dtype) =
            (&self.values[value].op, Some(self.dtype(value)).filter(|dtype| !dtype.is_float())?);
        let held = match *op {
            Op::Literal(scalar) => scalar.cast(dtype),
            Op::Lowest => Scalar::lowest(dtype),
            Op::Highest => Scalar::highest(dtype),
            Op::Argument(param) => Scalar::from_bits(dtype, *given.scalars?.get(param.index())?),
            Op::Extent(axis) => {
                let fixed = self.axes[axis].fixed.map(u64::from);
                let extent = fixed.or_else(|| Some(given.extents?[axis.index()]))?.into();
                return Some((Scalar::from_int(dtype, extent), Ok(extent)));
            }
            Op::Select { condition, then, otherwise } => {
                return Some(of(if of(condition).0.bits() != 0 { then } else { otherwise }));
            }
            Op::Cast(a) if self.dtype(a) == dtype => return Some(of(a)),
            Op::Cast(a) => of(a).0.cast(dtype),
            Op::Bitcast(a) => Scalar::from_bits(dtype, of(a).0.bits()),
            Op::Unary(op, a) => of(a).0.unary(op),
            Op::Binary(op, a, b) => of(a).0.binary(op, of(b).0),
            _ => return None,
        };
        // Far past 64 bits a value is given up, so that one which has saturated is never taken for exact.
        let bounded = |exact: i128| match exact.unsigned_abs() >> 100 {
            0 => Ok(exact),
            _ => Err(NoValue::Overflow(exact, dtype)),
        };
        let exact = || match *op {
            _ if dtype == Dtype::Bool => Ok(held.int()),
            Op::Bitcast(_) => Ok(held.int()),
            Op::Binary(Binary::Add, a, b) => bounded(of(a).1? + of(b).1?),
            Op::Binary(Binary::Sub, a, b) => bounded(of(a).1? - of(b).1?),
            Op::Binary(Binary::Mul, a, b) => bounded(of(a).1?.saturating_mul(of(b).1?)),
            Op::Binary(Binary::Shl, a, count) if fitting(of(count))? < dtype.bits().into() => {
                bounded(of(a).1?.saturating_mul(1 << of(count).0.int()))
            }
            Op::Binary(Binary::Shl, _, count) => {
                Err(NoValue::Overflow(1 << of(count).0.int().min(126), dtype))
            }
            Op::Unary(Unary::Neg, a) => Ok(-of(a).1?),
            Op::Binary(Binary::Div | Binary::Rem, _, b) if of(b).1 == Ok(0) => Err(NoValue::DividesByZero),
            _ => op.operands().into_iter().try_for_each(|a| fitting(of(a)).map(drop)).map(|()| held.int()),
        };
        Some((held, exact()))
    }
}

fn fitting((held, exact): Both) -> Result<i128, NoValue> {
    let exact = exact?;
    if exact == held.int() { Ok(exact) } else { Err(NoValue::Overflow(exact, held.dtype())) }
}
