//! What every way of merging shares: the roles of the loops, the keys, and updating the targets with their totals.

use crate::arena::Id;
use crate::call::{COORDINATES, Call, SavedGroups, View};
use crate::dtype::Dtype;
use crate::error::{PlanError, extent};
use crate::pass::SharedBuffer;
use crate::scalar::{Binary, Scalar};
use crate::tile::*;
use crate::transform::sort::Keys;
use crate::transform::{Part, Rewriter};

/// A merge that is alone in its nest.
pub struct Scatter {
    pub call: Call,
    pub merge: Merge,
    pub loops: Vec<Id<Loop>>,
    /// The loops that go straight through to a subscript: every step of them has the same key.
    pub slice: Vec<Id<Loop>>,
    /// The other loops.
    pub items: Vec<Id<Loop>>,
    /// The modes that make up the key.
    pub keyed: Vec<usize>,
}

impl Rewriter<'_> {
    /// Each item's key, as `encode` writes it.
    pub(crate) fn keys(
        &mut self,
        scatter: &Scatter,
        encode: impl FnOnce(&mut Call, Id<Value>) -> Id<Value>,
    ) -> Result<Keys, PlanError> {
        let (mut call, mut shared) = (scatter.call.clone(), SharedBuffer::default());
        let over = call.flatten(&scatter.items)?;
        let shape = call.kernel.axes_of(&[over]);
        let keys = self.scratch.tensor(&mut call, "keys", Dtype::U32, &shape, &mut shared)?;
        let key = key(&mut call, &scatter.merge.targets[0], &scatter.keyed)?;
        let key = encode(&mut call, key);
        let body = vec![store(Access::quiet(keys, [call.kernel.loops[over].coordinate]), key)];
        let making = Some(call.with_body(nested(&[over], body)));
        Ok(Keys { view: call.operand(keys).view.clone(), making, shared })
    }
}

impl Scatter {
    pub fn of(Part { call, .. }: &Part) -> Option<Self> {
        let (loops, [Statement::Merge(merge)]) = nest(&call.kernel.body) else { return None };
        let (kernel, access) = (&call.kernel, &merge.targets[0]);
        let modes = 0..access.subscripts.len();
        let from_data = modes.clone().filter(|&mode| kernel.subscript_loop(access, mode).is_none());
        let deciding = Dependencies::new(kernel)
            .of_all(from_data.map(|mode| access.subscripts[mode].value).chain(access.guard));
        let passes =
            |mode: usize| kernel.subscript_loop(access, mode).filter(|&over| !deciding.contains(over));
        let (slice, items) =
            loops.iter().partition(|&&over| modes.clone().any(|mode| passes(mode) == Some(over)));
        let keyed = modes.clone().filter(|&mode| passes(mode).is_none()).collect();
        Some(Self { call: call.clone(), merge: merge.clone(), loops, slice, items, keyed })
    }

    pub fn target_size(&self) -> u64 {
        self.call.operand(self.merge.targets[0].param).view.layout.size() as u64
    }

    fn key_axes(&self) -> Vec<Id<Axis>> {
        self.keyed
            .iter()
            .map(|&mode| self.call.kernel.params[self.merge.targets[0].param].shape[mode])
            .collect()
    }

    /// How many keys there can be.
    pub fn key_count(&self) -> u64 {
        self.key_axes().iter().fold(1, |count, &axis| count.saturating_mul(self.call.length(axis)))
    }

    /// The target's subscripts, with `key` in place of those that make it up.
    pub fn subscripts_at(&self, kernel: &mut Kernel, key: Id<Value>) -> Vec<Subscript> {
        let mut subscripts = self.merge.targets[0].subscripts.clone();
        for (&mode, value) in self.keyed.iter().zip(kernel.unflatten(&self.key_axes(), key)) {
            subscripts[mode] = Subscript { value, reports: false };
        }
        subscripts
    }

    /// The groups that came with an index argument, if its elements, in order, are this merge's keys.
    pub fn saved_groups(&self) -> Option<&SavedGroups> {
        let (kernel, access) = (&self.call.kernel, &self.merge.targets[0]);
        let (&[mode], None) = (&self.keyed[..], access.guard) else { return None };
        let Op::Load(index) = &kernel.values[access.subscripts[mode].value].op else { return None };
        let walked = (0..index.subscripts.len())
            .map(|mode| kernel.subscript_loop(index, mode).filter(|&over| !kernel.loops[over].reversed));
        let is_whole = index.guard.is_none()
            && !access.subscripts[mode].reports
            && walked.eq(self.items.iter().copied().map(Some));
        self.call.operand(index.param).groups.as_deref().filter(|_| is_whole)
    }
}

/// The row-major position that the subscripts `modes` of `access` name, or [`NO_INDEX`] if it does not happen.
/// The tensor is replaced by its coordinate tensor, so the subscripts are checked and reported as they would have been.
pub fn key(call: &mut Call, access: &Access, modes: &[usize]) -> Result<Id<Value>, PlanError> {
    let shape: Vec<_> = modes.iter().map(|&mode| call.kernel.params[access.param].shape[mode]).collect();
    let layout = call.row_major(&shape)?;
    extent(layout.size() as u64 + 1, "targets of one merge")?;
    // Counted from one, because a load that does not happen gives zero.
    call.operands[access.param.index()] = Some(View { buffer: COORDINATES, offset: 1, layout }.into());
    let param = &mut call.kernel.params[access.param];
    (param.role, param.ty, param.shape, param.inner) = (Role::In, Dtype::U32.into(), shape, None);
    let from_one = call.kernel.load(Access {
        subscripts: modes.iter().map(|&mode| access.subscripts[mode]).collect(),
        ..access.clone()
    });
    Ok(call.kernel.with(from_one, Binary::Sub, 1))
}

/// Makes a float sum start from -0, its true identity, so that a total of +0 shows that there were updates.
pub fn mark_untouched(kernel: &mut Kernel, monoid: Id<Monoid>) {
    let identity = kernel.monoids[monoid].identity[0];
    if kernel.monoids[monoid].builtin == Some(Builtin::Sum) && kernel.dtype(identity).is_float() {
        let minus_zero = Op::Literal(Scalar::from_float(Dtype::F32, -0.0));
        kernel.monoids[monoid].identity[0] = kernel.value(minus_zero, kernel.values[identity].ty);
    }
}

/// Reduces `sequence` into the targets at `subscripts`. Where the total is the identity, they keep their very bits.
pub fn fold_into_targets(
    kernel: &mut Kernel,
    merge: &Merge,
    sequence: Sequence,
    subscripts: &[Subscript],
) -> Vec<Statement> {
    let (reduction, totals) = kernel.reduction(merge.monoid, sequence);
    let changes = is_not_identity(kernel, merge.monoid, &totals);
    [vec![reduction], update_targets(kernel, merge, subscripts, &totals, changes)].concat()
}

/// Whether `totals` differ from the monoid's identity in any bit.
pub fn is_not_identity(kernel: &mut Kernel, monoid: Id<Monoid>, totals: &[Id<Value>]) -> Id<Value> {
    let mut changes = kernel.literal(false);
    for (&total, identity) in totals.iter().zip(kernel.monoids[monoid].identity.clone()) {
        let mut pairs = vec![[total, identity]];
        if kernel.dtype(total).is_float() {
            pairs.push([total, identity].map(|value| {
                let single = kernel.convert(value, Dtype::F32);
                kernel.value(Op::Bitcast(single), Dtype::U32)
            }));
        }
        for [a, b] in pairs {
            let differs = kernel.binary(Binary::Ne, a, b);
            changes = kernel.binary(Binary::Or, changes, differs);
        }
    }
    changes
}

/// Stores each target's old element combined with `totals`, where `guard` holds.
pub fn update_targets(
    kernel: &mut Kernel,
    merge: &Merge,
    subscripts: &[Subscript],
    totals: &[Id<Value>],
    guard: Id<Value>,
) -> Vec<Statement> {
    let at = |target: &Access, guard| Access { param: target.param, subscripts: subscripts.to_vec(), guard };
    let olds = merge.targets.iter().zip(totals).map(|(target, &total)| {
        let old = kernel.load(at(target, None));
        kernel.convert(old, kernel.values[total].ty)
    });
    let olds: Vec<_> = olds.collect();
    let stores =
        merge.targets.iter().zip(kernel.combine(merge.monoid, &olds, totals, guard)).map(|(target, new)| {
            let value = kernel.convert(new, kernel.params[target.param].ty);
            Statement::Store {
                access: at(target, Some(guard)),
                value,
                location: merge.location,
                schedule: None,
            }
        });
    stores.collect()
}
