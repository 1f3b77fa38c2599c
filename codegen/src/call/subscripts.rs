//! Spells out the rules of [`Subscript::reports`] in ordinary values and guards, where a call's extents leave room
//! for them to matter. After this, every executor only compares a subscript with an extent.

use rustc_hash::FxHashMap;

use super::BadIndex;
use super::copied::Copied;
use super::exact::{Exacts, Flag};
use super::ranges::{self, Interval, Known};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Unary};
use crate::tile::*;

struct Checker<'a> {
    kernel: &'a mut Kernel,
    extents: &'a [u64],
    known: &'a [Known],
    exacts: Exacts<'a>,
    /// Whether a value comes from a skipped index, for those that can.
    skipped: FxHashMap<Id<Value>, Id<Value>>,
    /// What has replaced a subscript on an axis. A load and a store of one element must keep the same values.
    replaced: FxHashMap<(Id<Value>, Id<Axis>), Id<Value>>,
}

pub fn spell_out(kernel: &mut Kernel, extents: &[u64]) {
    let (values, mut body) = (kernel.values.ids(), std::mem::take(&mut kernel.body));
    let mut roots = Vec::new();
    for (_, value) in kernel.values.iter() {
        match &value.op {
            Op::Load(access) => roots.extend(computed(access)),
            Op::Position { subscript, .. } | Op::SegmentOf { item: subscript, .. } => roots.push(*subscript),
            _ => {}
        }
    }
    walk(&body, &mut |statement, _| roots.extend(statement.written().iter().flat_map(computed)));

    let mut copied = Copied::new(&body);
    let known = ranges::analyse(kernel, extents, &copied, kernel.values.len());
    let skipped = skipped(kernel, roots, &mut copied);
    let (exacts, replaced) = (Exacts::new(&known, copied), FxHashMap::default());
    let mut checker = Checker { kernel, extents, known: &known, exacts, skipped, replaced };
    values.for_each(|value| checker.value(value));
    edit(&mut body, &mut |statement| match statement {
        Statement::Store { access, .. } => *access = checker.access(access.clone()),
        Statement::Merge(Merge { targets, .. }) => {
            let checked = checker.access(targets[0].clone());
            targets.iter_mut().for_each(|target| *target = Access { param: target.param, ..checked.clone() });
        }
        _ => {}
    });
    edit(&mut body, &mut |statement| {
        if let Statement::Copy(copy) = statement {
            checker.exacts.copied.complete(copy);
        }
    });
    kernel.body = body;
}

fn computed(access: &Access) -> impl Iterator<Item = Id<Value>> {
    access.subscripts.iter().filter(|subscript| subscript.reports).map(|subscript| subscript.value)
}

/// For `roots` and what they are computed from. A comparison ends the trail: it is how a kernel deals with the gap.
fn skipped(
    kernel: &mut Kernel,
    roots: Vec<Id<Value>>,
    copied: &mut Copied,
) -> FxHashMap<Id<Value>, Id<Value>> {
    let mut skipped = FxHashMap::default();
    let sent: Vec<_> =
        kernel.closure(roots.clone()).into_iter().filter_map(|value| copied.sent(value)).collect();
    for value in kernel.closure(sent.into_iter().chain(roots)) {
        let of = |operand: Id<Value>| skipped.get(&operand).copied();
        let flag = match kernel.values[value].op {
            Op::Load(Access { param, .. }) if !matches!(kernel.params[param].role, Role::Index { .. }) => {
                None
            }
            Op::Load(_) | Op::SegmentOf { .. } => {
                let no_index = kernel.literal(NO_INDEX);
                Some(kernel.binary(Binary::Eq, value, no_index))
            }
            _ if kernel.dtype(value) == Dtype::Bool => None,
            Op::Select { condition, then, otherwise } => {
                kernel.select_flag(condition, of(then), of(otherwise))
            }
            Op::Result => copied.received(kernel, value, copied.sent(value).and_then(of)),
            ref op => op.operands().into_iter().fold(None, |flag, operand| kernel.either(flag, of(operand))),
        };
        skipped.extend(flag.map(|flag| (value, flag)));
    }
    skipped
}

impl Checker<'_> {
    fn value(&mut self, value: Id<Value>) {
        self.kernel.values[value].op = match self.kernel.values[value].op {
            Op::Load(ref access) => Op::Load(self.access(access.clone())),
            Op::Position { array, subscript, guard } => {
                let (known, skipped) = (self.known[subscript.index()], self.skipped(subscript));
                let length = self.kernel.arrays[array].length;
                if !known.may_overflow() && known.held.is_within(Interval::new(0, i128::from(length) - 1)) {
                    let position = self.kernel.convert(subscript, Dtype::U32);
                    Op::Cast(self.unless(skipped, position, NO_INDEX.into()))
                } else {
                    let subscript = self.unwrapped(subscript, length.into());
                    Op::Position { array, subscript, guard: self.guarded(guard, skipped) }
                }
            }
            Op::SegmentOf { offsets, item } => {
                let may_overflow = self.known[item.index()].may_overflow();
                let exact = may_overflow.then(|| self.exacts.of(self.kernel, item));
                let overflows = exact.and_then(|exact| exact.misses(self.kernel, Dtype::U32));
                let is_absent = self.kernel.either(self.skipped(item), overflows);
                Op::SegmentOf { offsets, item: self.unless(is_absent, item, NO_INDEX.into()) }
            }
            _ => return,
        };
    }

    fn access(&mut self, mut access: Access) -> Access {
        let (shape, mut skipped) = (self.kernel.params[access.param].shape.clone(), None);
        for (subscript, axis) in access.subscripts.iter_mut().zip(shape).filter(|(own, _)| own.reports) {
            skipped = self.kernel.either(skipped, self.skipped(subscript.value));
            let key = (subscript.value, axis);
            let known = self.replaced.get(&key).copied();
            subscript.value =
                known.unwrap_or_else(|| self.unwrapped(key.0, self.extents[axis.index()].into()));
            self.replaced.insert(key, subscript.value);
        }
        Access { guard: self.guarded(access.guard, skipped), ..access }
    }

    fn skipped(&self, value: Id<Value>) -> Flag {
        self.skipped.get(&value).copied()
    }

    /// `guard && !skipped`.
    fn guarded(&mut self, guard: Option<Id<Value>>, skipped: Flag) -> Option<Id<Value>> {
        let Some(skipped) = skipped else { return guard };
        let is_there = self.kernel.value(Op::Unary(Unary::Not, skipped), Dtype::Bool);
        self.kernel.both(guard, is_there)
    }

    fn unless(&mut self, flag: Flag, value: Id<Value>, instead: i128) -> Id<Value> {
        let Some(flag) = flag else { return value };
        let instead = self.kernel.integer(self.kernel.dtype(value), instead);
        self.kernel.select(flag, instead, value)
    }

    /// A value that is `subscript` unless that overflows, and is then outside `0..extent`.
    fn unwrapped(&mut self, subscript: Id<Value>, extent: i128) -> Id<Value> {
        let (known, dtype) = (self.known[subscript.index()], self.kernel.dtype(subscript));
        let (modulus, reach) = (1 << dtype.bits(), extent.min(Interval::of(dtype).high + 1));
        // What wraps by a little, as `n - 1` does at 0, is out of range as it stands.
        let is_harmless =
            !known.may_be_lost && known.exact.is_within(Interval::new(reach - modulus, modulus - 1));
        if is_harmless || !known.may_overflow() {
            return subscript;
        }
        let exact = self.exacts.of(self.kernel, subscript);
        let overflows = exact.misses(self.kernel, if reach < extent { dtype } else { exact.holder() });
        let wide = self.kernel.convert(exact.low, exact.holder());
        self.unless(overflows, wide, BadIndex::OVERFLOW)
    }
}
