//! The interval that each integer of a call lies in, given the call's extents.
//!
//! An index counts as a position on its axis, because what is computed from a skipped one is skipped too.

use super::copied::Copied;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Unary};
use crate::tile::{Axis, Kernel, Op, Range, Role, Value, walk};

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    const UNBOUNDED: Self = Self { low: -i128::MAX, high: i128::MAX };

    /// Ends far past 64 bits are forgotten, so that one which has saturated is never taken for exact.
    pub fn new(low: i128, high: i128) -> Self {
        if low.unsigned_abs().max(high.unsigned_abs()) >> 100 == 0 {
            Self { low, high }
        } else {
            Self::UNBOUNDED
        }
    }

    /// Every value of a type.
    pub fn of(dtype: Dtype) -> Self {
        match dtype {
            _ if dtype.is_float() => Self::UNBOUNDED,
            Dtype::Bool => Self { low: 0, high: 1 },
            _ if dtype.is_signed() => {
                Self { low: -1 << (dtype.bits() - 1), high: (1 << (dtype.bits() - 1)) - 1 }
            }
            _ => Self { low: 0, high: (1 << dtype.bits()) - 1 },
        }
    }

    pub fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn fits(self, dtype: Dtype) -> bool {
        self.is_within(Self::of(dtype))
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What holds the sum, difference or product of a member of each.
    pub fn apply(self, op: Binary, other: Self) -> Self {
        let apply = match op {
            Binary::Add => i128::saturating_add,
            Binary::Sub => i128::saturating_sub,
            _ => i128::saturating_mul,
        };
        let corner = |a, b| Self::point(apply(a, b));
        let side = |a| corner(a, other.low).hull(corner(a, other.high));
        side(self.low).hull(side(self.high))
    }

    /// The factors that shifting a `dtype` left by these counts multiplies it by.
    pub fn factors(self, dtype: Dtype) -> Self {
        let counts = self.as_counts(dtype);
        Self::new(1 << counts.low, 1 << counts.high)
    }

    /// These counts of a shift, modulo the width.
    fn as_counts(self, dtype: Dtype) -> Self {
        let all = Self::new(0, i128::from(dtype.bits()) - 1);
        if self.is_within(all) { self } else { all }
    }

    /// These values, wrapped into a type.
    fn wrapped(self, dtype: Dtype) -> Self {
        if self.fits(dtype) { self } else { Self::of(dtype) }
    }
}

/// What is known of one value.
#[derive(Clone, Copy)]
pub struct Known {
    /// What the kernel computes.
    pub held: Interval,
    /// What it would, if the outermost sums and products did not wrap.
    pub exact: Interval,
    /// Whether a shift's count, a cast's operand or a copied value among those may be too large, which `exact` does not show.
    pub may_be_lost: bool,
}

impl Known {
    fn term(held: Interval) -> Self {
        Self { held, exact: held, may_be_lost: false }
    }

    pub fn may_overflow(self) -> bool {
        self.may_be_lost || self.exact != self.held
    }
}

/// What is known of each of the first `count` values, by position.
pub fn analyse(kernel: &Kernel, extents: &[u64], copied: &Copied, count: usize) -> Vec<Known> {
    let mut all: Vec<Known> = Vec::with_capacity(count);
    for id in kernel.values.ids().take(count) {
        let sent = copied.sent(id).and_then(|sent| all.get(sent.index()));
        let known = match kernel.dtype(id) {
            _ if let Some(sent) = sent => {
                Known { may_be_lost: sent.may_overflow(), ..Known::term(sent.held) }
            }
            dtype if dtype.is_integer() => arithmetic(kernel, id, &all).unwrap_or_else(|| {
                Known::term(term(kernel, extents, id, &all).unwrap_or(Interval::of(dtype)))
            }),
            dtype => Known::term(Interval::of(dtype)),
        };
        all.push(known);
    }
    all
}

/// The computed axes that ranges from data lie on, each with the end of its range, outer ones first.
pub fn open_axes(kernel: &Kernel) -> Vec<(Id<Axis>, Id<Value>)> {
    let mut open = Vec::new();
    walk(&kernel.body, &mut |statement, _| {
        for (span, _) in statement.blocks().iter().take(1) {
            let axis = kernel.loops[span.over].axis;
            if let (Range::Data { start, end, .. }, Some(_)) = (span.range, kernel.axes[axis].computed)
                && kernel.loops.iter().all(|(over, other)| over == span.over || other.axis != axis)
            {
                open.push((axis, kernel.unguarded_end(start, end).0));
            }
        }
    });
    open
}

/// Shortens each of the `open` axes to what the end of its range can be.
pub fn shorten(kernel: &Kernel, open: &[(Id<Axis>, Id<Value>)], extents: &mut [u64]) {
    let Some(last) = open.iter().map(|(_, end)| end.index()).max() else { return };
    let (copied, mut has_changed) = (Copied::new(&kernel.body), true);
    // A range may end where the coordinate of an outer one is.
    while std::mem::take(&mut has_changed) {
        let known = analyse(kernel, extents, &copied, last + 1);
        for &(axis, end) in open {
            let most = extents[axis.index()].min(known[end.index()].held.high as u64);
            has_changed |= std::mem::replace(&mut extents[axis.index()], most) != most;
        }
    }
}

/// The types that may hold the operand of a cast without that counting as overflow: its own, and the target if the
/// bits stay the same. `None` for a cast that drops bits, which is a mask.
pub fn cast_holders(from: Dtype, to: Dtype) -> Option<[Dtype; 2]> {
    (from.is_integer() && from.bits() <= to.bits())
        .then_some([from, if from.bits() == to.bits() { to } else { from }])
}

/// For the operations that a subscript's overflow is followed through.
fn arithmetic(kernel: &Kernel, id: Id<Value>, all: &[Known]) -> Option<Known> {
    let (dtype, of) = (kernel.dtype(id), |value: Id<Value>| all[value.index()]);
    let (exact, may_be_lost) = match kernel.values[id].op {
        Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), a, b) => {
            (of(a).exact.apply(op, of(b).exact), of(a).may_be_lost || of(b).may_be_lost)
        }
        Op::Binary(Binary::Shl, a, count) => (
            of(a).exact.apply(Binary::Mul, of(count).held.factors(dtype)),
            of(a).may_be_lost || of(count).held.high >= dtype.bits().into(),
        ),
        Op::Unary(Unary::Neg, a) => (Interval::point(0).apply(Binary::Sub, of(a).exact), of(a).may_be_lost),
        Op::Select { then, otherwise, .. } => {
            (of(then).exact.hull(of(otherwise).exact), of(then).may_be_lost || of(otherwise).may_be_lost)
        }
        Op::Cast(a) if kernel.dtype(a) == dtype => (of(a).exact, of(a).may_be_lost),
        Op::Cast(a) if of(a).may_overflow() => {
            let [_, holder] = cast_holders(kernel.dtype(a), dtype)?;
            let fits = of(a).exact.fits(holder);
            (if fits { of(a).exact } else { of(a).held.wrapped(dtype) }, of(a).may_be_lost || !fits)
        }
        _ => return None,
    };
    Some(Known { held: exact.wrapped(dtype), exact, may_be_lost })
}

/// For any other operation, if more is known than its type.
fn term(kernel: &Kernel, extents: &[u64], id: Id<Value>, all: &[Known]) -> Option<Interval> {
    let (dtype, held) = (kernel.dtype(id), |value: Id<Value>| all[value.index()].held);
    let positions = |axis: Id<_>| Interval::new(0, extents[axis.index()].saturating_sub(1).into());
    Some(match kernel.values[id].op {
        Op::Literal(scalar) => Interval::point(scalar.cast(dtype).int()),
        Op::Extent(axis) => Interval::point(extents[axis.index()].into()),
        Op::Coordinate(over) => positions(kernel.loops[over].axis),
        Op::Load(crate::tile::Access { param, .. }) => match kernel.params[param].role {
            Role::Index { into, .. } => positions(into),
            _ => return None,
        },
        Op::SegmentOf { offsets, .. } => positions(kernel.params[offsets].shape[0]),
        Op::Cast(a) | Op::Bitcast(a) => held(a).wrapped(dtype),
        Op::Unary(Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros, _) => {
            Interval::new(0, dtype.bits().into())
        }
        Op::Binary(op, a, b) => binary(op, held(a), held(b), dtype)?,
        _ => return None,
    })
}

fn binary(op: Binary, a: Interval, b: Interval, dtype: Dtype) -> Option<Interval> {
    Some(match op {
        Binary::Min | Binary::Minimum => Interval::new(a.low.min(b.low), a.high.min(b.high)),
        Binary::Max | Binary::Maximum => Interval::new(a.low.max(b.low), a.high.max(b.high)),
        Binary::And => Interval::new(0, [a, b].iter().filter(|own| own.low >= 0).map(|own| own.high).min()?),
        Binary::Or | Binary::Xor if a.low >= 0 && b.low >= 0 => {
            Interval::new(0, (a.high.max(b.high) as u128 + 1).next_power_of_two() as i128 - 1)
        }
        Binary::Div if b.low >= 0 => Interval::new(a.low.min(0) / b.low.max(1), a.high.max(0) / b.low.max(1)),
        Binary::Rem => {
            let most = (b.high.max(-b.low) - 1).max(0);
            Interval::new(a.low.clamp(-most, 0), a.high.clamp(0, most))
        }
        Binary::Shr => {
            let least = b.as_counts(dtype).low;
            Interval::new(a.low.min(0) >> least, a.high.max(0) >> least)
        }
        _ => return None,
    })
}
