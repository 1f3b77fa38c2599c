//! What a call needs before its halves can run one after the other and give the answer of the whole.

use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::scalar::Binary;
use crate::tile::*;
use crate::transform::Rewriter;

/// A way in which the second half would see the first.
#[derive(Clone, Copy)]
pub enum Hazard {
    /// Two merges reach one element from both halves, which would interleave them.
    MergeOrder,
    /// Both halves merge into an element of this tensor, which would round it twice from the monoid's wider type.
    Rounding(Id<Param>, Dtype),
    /// The index that chooses a step's window is computed from this tensor, which the step writes.
    MovingIndex(Id<Param>),
}

impl Hazard {
    /// One of a cut that parts the tensors on `axis`, and is into the windows of `index` if there is one.
    pub fn of(kernel: &Kernel, axis: Option<Id<Axis>>, index: Option<Id<Value>>) -> Option<Self> {
        let (mut merged, mut rounded, mut stored) = (Vec::new(), None, Vec::new());
        let mut repeats = false;
        walk(&kernel.body, &mut |statement, _| match statement {
            Statement::Store { access, .. } => stored.push(access.param),
            Statement::Merge(merge) => {
                for (&Access { param, .. }, &item) in merge.targets.iter().zip(&merge.items) {
                    if axis.is_none_or(|axis| !kernel.params[param].shape.contains(&axis)) {
                        repeats |= merged.contains(&param);
                        merged.push(param);
                        let (own, wide) = (kernel.stored(param), kernel.dtype(item));
                        if own.is_float() && wide.is_float() && own.size() < wide.size() {
                            rounded = Some(Self::Rounding(param, wide));
                        }
                    }
                }
            }
            _ => {}
        });
        let mut sources = kernel.closure(index);
        if sources.iter().any(|&value| kernel.values[value].op == Op::Result) {
            sources = kernel.used_by(&kernel.body);
        }
        let moving = sources.into_iter().find_map(|value| match kernel.values[value].op {
            Op::Load(Access { param, .. }) if stored.contains(&param) => Some(Self::MovingIndex(param)),
            _ => None,
        });
        repeats.then_some(Self::MergeOrder).or(rounded).or(moving)
    }

    /// Whether the scratch that removes it can be had.
    pub fn is_removable(self, call: &Call) -> bool {
        match self {
            Self::MergeOrder => true,
            Self::Rounding(param, _) | Self::MovingIndex(param) => {
                call.row_major(&call.kernel.params[param].shape).is_ok()
            }
        }
    }
}

impl Rewriter<'_> {
    /// Calls that do what `call` does, one after another, and do not have `hazard`.
    pub(crate) fn without(&mut self, hazard: Hazard, mut call: Call) -> Result<Vec<Call>, PlanError> {
        Ok(match hazard {
            Hazard::MergeOrder => one_merge_at_a_time(&call),
            Hazard::MovingIndex(param) => vec![self.snapshot(&mut call, param)?, call],
            Hazard::Rounding(param, dtype) => {
                let shape = call.kernel.params[param].shape.clone();
                let wide = self.scratch.tensor(
                    &mut call,
                    "unrounded",
                    dtype,
                    &shape,
                    &mut SharedBuffer::default(),
                )?;
                let (widening, narrowing) = (copy(&call, param, wide, false), copy(&call, wide, param, true));
                edit(&mut call.kernel.body, &mut |statement| {
                    if let Statement::Merge(merge) = statement {
                        let own = merge.targets.iter_mut().filter(|target| target.param == param);
                        own.for_each(|target| target.param = wide);
                    }
                });
                vec![widening, call, narrowing]
            }
        })
    }

    /// Makes `call` load `param` from a copy. Gives the call that makes the copy.
    pub(crate) fn snapshot(&mut self, call: &mut Call, param: Id<Param>) -> Result<Call, PlanError> {
        let (dtype, shape) = (call.kernel.stored(param), call.kernel.params[param].shape.clone());
        let before = self.scratch.tensor(call, "before", dtype, &shape, &mut SharedBuffer::default())?;
        for value in call.kernel.values.ids() {
            if let Op::Load(access) = &mut call.kernel.values[value].op
                && access.param == param
            {
                access.param = before;
            }
        }
        Ok(copy(call, param, before, false))
    }
}

/// Each merge by itself, and then the stores, which until then leave all that is loaded as it was.
fn one_merge_at_a_time(call: &Call) -> Vec<Call> {
    let mut merges = Vec::new();
    walk(&call.kernel.body, &mut |statement, _| {
        merges.extend(matches!(statement, Statement::Merge(_)).then_some(merges.len()));
    });
    let only = |chosen: Option<usize>| {
        let (mut part, mut numbers) = (call.clone(), 0..);
        keep_writes(&mut part.kernel.body, &mut |write| match write {
            Statement::Merge(_) => numbers.next() == chosen,
            _ => chosen.is_none(),
        });
        part
    };
    merges.into_iter().map(Some).chain([None]).map(only).collect()
}

/// Drops the writes that are not wanted, which it asks in program order, and the blocks that are left with none.
fn keep_writes(body: &mut Vec<Statement>, is_wanted: &mut impl FnMut(&Statement) -> bool) {
    if !keep_writes_among(body, is_wanted) {
        body.clear();
    }
}

/// Says whether any is left.
pub fn keep_writes_among(body: &mut Vec<Statement>, is_wanted: &mut impl FnMut(&Statement) -> bool) -> bool {
    let mut writes = false;
    body.retain_mut(|statement| {
        let kept = match statement {
            Statement::For { body, .. } | Statement::Scan(Scan { body, .. }) => {
                keep_writes(body, is_wanted);
                !body.is_empty()
            }
            // It stays for its results, and keeps the statements that those need.
            Statement::Iterate(Iteration { legs, .. }) => {
                legs.iter_mut().for_each(|leg| _ = keep_writes_among(&mut leg.body, is_wanted));
                writes |= statement.writes();
                return true;
            }
            Statement::Store { .. } | Statement::Merge(_) => is_wanted(statement),
            _ => return true,
        };
        writes |= kept;
        kept
    });
    writes
}

/// Casts each element of `from` into `to`. If `only_changes`, an element whose value is there already keeps its bits.
pub fn copy(call: &Call, from: Id<Param>, to: Id<Param>, only_changes: bool) -> Call {
    let mut call = call.with_body(Vec::new());
    let shape = call.kernel.params[from].shape.clone();
    let loops: Vec<_> = shape.into_iter().map(|axis| call.add_loop("i", axis)).collect();
    let kernel = &mut call.kernel;
    let [source, mut target] = [from, to].map(|param| Access::quiet(param, kernel.coordinates(&loops)));
    let value = kernel.load(source);
    if only_changes {
        let old = kernel.load(target.clone());
        let [old, new] = [old, value].map(|own| {
            let single = kernel.convert(own, Dtype::F32);
            kernel.value(Op::Bitcast(single), Dtype::U32)
        });
        target.guard = Some(kernel.binary(Binary::Ne, old, new));
    }
    let value = kernel.convert(value, kernel.params[to].ty);
    kernel.body = nested(&loops, vec![store(target, value)]);
    call
}
