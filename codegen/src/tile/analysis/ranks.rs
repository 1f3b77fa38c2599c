//! Running counts of flags. Among the steps whose flag holds no two have the same count, so there it serves as a
//! coordinate, and a compaction is a plain store.

use super::conditions::conjuncts;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::*;

/// A scan that sums a bool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rank {
    pub over: Id<Loop>,
    count: Id<Value>,
    flag: Id<Value>,
}

impl Rank {
    /// Those of `kernel`. One within segments would not tell them apart, as its loop's coordinate does.
    pub fn all(kernel: &Kernel) -> Vec<Self> {
        let mut all = Vec::new();
        walk(&kernel.body, &mut |statement, _| {
            if let Statement::Scan(Scan { monoid, sequence: Sequence { span, items, .. }, results, .. }) =
                statement
                && kernel.monoids[*monoid].builtin == Some(Builtin::Sum)
                && is_wide_integer(kernel, results[0])
                && !matches!(span.range, Range::Segment { .. })
                && let Some(flag) = counted(kernel, uncast(kernel, items[0]))
            {
                all.push(Self { over: span.over, count: results[0], flag });
            }
        });
        all
    }

    /// Whether `value` is the count.
    pub fn is(self, kernel: &Kernel, value: Id<Value>) -> bool {
        uncast(kernel, value) == self.count
    }

    /// Whether `access` happens only where the flag holds.
    pub fn guards(self, kernel: &Kernel, access: &Access) -> bool {
        let known = conjuncts(kernel, access.guard);
        conjuncts(kernel, [self.flag]).iter().all(|own| known.contains(own))
    }
}

fn is_wide_integer(kernel: &Kernel, value: Id<Value>) -> bool {
    matches!(kernel.values[value].ty, Type::Concrete(dtype) if dtype.is_integer() && dtype.size() >= 4)
}

/// `value` before the casts that keep 32 bits of it.
fn uncast(kernel: &Kernel, mut value: Id<Value>) -> Id<Value> {
    while let Op::Cast(inner) = kernel.values[value].op
        && is_wide_integer(kernel, value)
        && is_wide_integer(kernel, inner)
    {
        value = inner;
    }
    value
}

/// The bool that `item` is 1 for. Elsewhere it is 0.
fn counted(kernel: &Kernel, item: Id<Value>) -> Option<Id<Value>> {
    let is =
        |value: Id<Value>, number| matches!(kernel.values[value].op, Op::Literal(own) if own.int() == number);
    match kernel.values[item].op {
        Op::Cast(flag) if kernel.values[flag].ty == Dtype::Bool.into() => Some(flag),
        Op::Select { condition, then, otherwise } if is(then, 1) && is(otherwise, 0) => Some(condition),
        _ => None,
    }
}
