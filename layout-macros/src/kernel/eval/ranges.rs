//! Ranges as values, and the steps that they stand for.

use cosize_codegen::arena::Id;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::{Axis, Bound, Op, Type};
use syn::{ExprMethodCall, ExprRange, RangeLimits};

use super::{Evaluator, Hosting, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Need, Ty};
use crate::kernel::report::Outcome;
use crate::kernel::tree::{Shape, Tree};

/// `start..end` or `start..=end`, of any integer type.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub start: Node,
    pub end: Node,
    pub inclusive: bool,
    /// The axis that these are positions on. Then they are u32, and in order.
    pub axis: Option<Id<Axis>>,
}

impl Bounds {
    pub fn of(value: &Val) -> Option<Self> {
        let (&Tree::Group(Shape::Range { inclusive, axis }, _), &[start, end]) = (value, &value.leaves()[..])
        else {
            return None;
        };
        Some(Self { start, end, inclusive, axis })
    }

    pub fn value(self) -> Val {
        let Self { start, end, inclusive, axis } = self;
        Tree::Group(Shape::Range { inclusive, axis }, [start, end].map(Tree::Leaf).into())
    }
}

/// The items `first`, `first ± stride` and so on.
#[derive(Clone, Copy)]
pub(super) struct Progression {
    pub is_filled: Node,
    /// The number of the last item, if there is any: a u32, or a u64 unless the items are known to be narrower.
    last: Node,
    first: Node,
    /// A u32, unless it is 1.
    stride: Option<Node>,
    descends: bool,
}

impl Evaluator<'_> {
    pub(super) fn range(&mut self, range: &ExprRange) -> Outcome<Bounds> {
        let (Some(first), Some(last)) = (&range.start, &range.end) else {
            return self.fail(range, "a range needs both ends, as in `0..n`; for no end, write `loop`");
        };
        let (start, end) = (self.scalar(first), self.scalar(last));
        let (start, end) = (start?, end?);
        self.need(self.graph.ty(start), Need::Meets(Bound::Integer), "a range", first)?;
        self.expect(self.graph.ty(start), end, last)?;
        Ok(Bounds { start, end, inclusive: matches!(range.limits, RangeLimits::Closed(_)), axis: None })
    }

    /// Whether a range has any item.
    pub(super) fn is_filled(&mut self, Bounds { start, end, inclusive, .. }: Bounds) -> Node {
        self.graph.binary(if inclusive { Binary::Le } else { Binary::Lt }, start, end)
    }

    pub(super) fn range_method(&mut self, bounds: Bounds, call: &ExprMethodCall) -> Outcome<Node> {
        self.restrict(Hosting::Nowhere);
        self.at(call.method.span());
        match (&*call.method.to_string(), call.args.len()) {
            ("len", 0) if bounds.axis.is_some() => Ok(self.graph.binary(Binary::Sub, bounds.end, bounds.start)),
            ("len", 0) => {
                let items = self.progression(bounds);
                Ok(self.count(items))
            }
            ("is_empty", 0) => {
                let op = if bounds.inclusive { Binary::Lt } else { Binary::Le };
                Ok(self.graph.binary(op, bounds.end, bounds.start))
            }
            _ => self.fail(
                &call.method,
                "a range or a segment has `.len()`, `.is_empty()`, `.start` and `.end`, and in a `for` also `.rev()` \
                 and `.step_by(n)`; to combine its items, write `reduce(sum, range, |k| ..)`",
            ),
        }
    }

    pub(super) fn progression(&mut self, bounds: Bounds) -> Progression {
        let ty = self.graph.ty(bounds.start);
        let is_narrow = matches!(ty, Ty::Known(Type::Concrete(dtype)) if dtype.size() <= 4);
        let holder = if is_narrow { Ty::U32 } else { Ty::of(Dtype::U64) };
        let [start, end] = [bounds.start, bounds.end].map(|bound| self.graph.convert(bound, holder));
        let mut last = self.graph.binary(Binary::Sub, end, start);
        if ty != Ty::U32 {
            last = self.wrapping(last);
        }
        if !bounds.inclusive {
            last = self.with(last, Binary::Sub, 1);
        }
        Progression {
            is_filled: self.is_filled(bounds),
            last,
            first: bounds.start,
            stride: None,
            descends: false,
        }
    }

    /// `items` after `.rev()` or `.step_by(n)`.
    pub(super) fn adapted(&mut self, items: Progression, call: &ExprMethodCall) -> Outcome<Progression> {
        match (&*call.method.to_string(), call.args.len()) {
            ("rev", 0) => {
                Ok(Progression { first: self.item(items, items.last), descends: !items.descends, ..items })
            }
            ("step_by", 1) => {
                let (step, holder) = (self.typed(&call.args[0], Ty::U32)?, self.graph.ty(items.last));
                let divisor = self.graph.convert(step, holder);
                let mut last = self.graph.binary(Binary::Div, items.last, divisor);
                match self.decide(step, &call.args[0]) {
                    Some(0) => return self.fail(&call.args[0], "a step is at least 1"),
                    Some(_) => {}
                    // A step of 0 never reaches the end, which is an error like any other endless loop.
                    None => {
                        let (stays, endless) =
                            (self.with(step, Binary::Eq, 0), self.graph.node(Op::Highest, holder));
                        last = self.graph.select(stays, endless, last);
                    }
                }
                let stride =
                    Some(items.stride.map_or(step, |stride| self.graph.binary(Binary::Mul, stride, step)));
                Ok(Progression { last, stride, ..items })
            }
            _ => self.fail(&call.method, super::unroll::ADAPTERS),
        }
    }

    /// How many `items` there are, as a u32 that saturates.
    pub(super) fn count(&mut self, items: Progression) -> Node {
        let last = self.with(items.last, Binary::Min, u32::MAX - 1);
        let last = self.graph.convert(last, Ty::U32);
        let (count, none) = (self.with(last, Binary::Add, 1), self.graph.literal(0));
        self.graph.select(items.is_filled, count, none)
    }

    /// The item with this `number`.
    pub(super) fn item(&mut self, items: Progression, number: Node) -> Node {
        let ty = self.graph.ty(items.first);
        let mut distance = self.graph.node(Op::Cast(number), ty);
        if let Some(stride) = items.stride {
            let stride = self.graph.convert(stride, ty);
            distance = self.graph.binary(Binary::Mul, distance, stride);
        }
        if !items.descends
            && self.graph.constant(items.first).is_some_and(|first| first.bits() == 0)
            && ty == Ty::U32
        {
            return distance;
        }
        let item =
            self.graph.binary(if items.descends { Binary::Sub } else { Binary::Add }, items.first, distance);
        // It lies between the bounds, though its parts may not.
        if ty == Ty::U32 && self.graph.kernel.is_known_at_launch(items.first, false) {
            item
        } else {
            self.wrapping(item)
        }
    }

    /// `value`, whose overflow is no subscript's.
    pub(super) fn wrapping(&mut self, value: Node) -> Node {
        self.graph.node(Op::Bitcast(value), self.graph.ty(value))
    }

    pub(super) fn with(&mut self, value: Node, op: Binary, constant: u32) -> Node {
        let constant = self.graph.integer(constant.into(), self.graph.ty(value));
        self.graph.binary(op, value, constant)
    }
}
