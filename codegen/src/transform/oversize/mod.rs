//! Calls that are too large for one dispatch: an axis past 32 bits, more pages than the device has bindings, or a
//! table too large to index quickly.
//!
//! The call is halved along an axis, again and again. How the halves make the whole depends on what the axis is to the kernel:
//!
//! | The axis is | The halves |
//! |---|---|
//! | a grid axis | run one after the other |
//! | reduced | leave their totals in scratch, for a last pass to combine |
//! | indexed from data | each take the indices that fall in them, and then do one of the above |

mod halves;
pub(super) mod hazards;

use super::Rewriter;
use super::{Part, Stage, Strategy, when, with};
use crate::arena::Id;
use crate::call::{Call, Window};
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::scalar::Binary;
use crate::tile::*;
use halves::Cut;
pub(super) use hazards::{Hazard, keep_writes_among};

pub const FAR_INDICES: Strategy = Strategy {
    name: "halve a table that is too large to index quickly",
    because: Some("the device's address translation would thrash"),
    find: |rewriter, part| {
        let halving = is_whole(part).then(|| Halving::find(&part.call, rewriter.far_axes(&part.call)))?;
        with(halving, |rewriter, halving, part| rewriter.halve(halving, part.call))
    },
};

pub const LONG_AXIS: Strategy = Strategy {
    name: "halve an axis that is too long",
    because: Some("one dispatch cannot count that far"),
    find: |rewriter, part| {
        with(
            rewriter.long_axis(&part.call).filter(|_| is_whole(part)),
            |rewriter, axis, Part { call, .. }| {
                let halving =
                    Halving::find(&call, vec![axis]).ok_or_else(|| rewriter.too_long(&call, axis))?;
                rewriter.halve(halving, call)
            },
        )
    },
};

/// Only planning a call shows whether its views fit the bindings. If they do not, [`TOO_MANY_BINDINGS`] takes over.
pub const FITS: Strategy = Strategy {
    name: "try it whole",
    because: None,
    find: |_, part| {
        when(is_whole(part), |rewriter, part| {
            rewriter.then(part.call, part.job);
            Ok(())
        })
    },
};

pub const TOO_MANY_BINDINGS: Strategy = Strategy {
    name: "halve views that take too many bindings",
    because: Some("they are larger than the device's bindings together"),
    find: |rewriter, part| {
        with(Halving::find(&part.call, rewriter.wide_axes(&part.call)), |rewriter, halving, part| {
            rewriter.halve(halving, part.call)
        })
    },
};

fn is_whole(part: &Part) -> bool {
    matches!(part.stage, Stage::Whole)
}

/// How the halves of a cut make the whole.
enum Joining {
    /// With the index whose windows they are, if they are that.
    InTurn(Option<Id<Value>>),
    /// The positions, in the innermost block, of the reductions that span the cut.
    ByTotals(Vec<usize>),
}

/// A way to halve a call.
struct Halving {
    cut: Cut,
    joining: Joining,
    /// What must be removed first.
    hazard: Option<Hazard>,
}

impl Halving {
    /// Along the first of `axes` that can be cut, if any can.
    fn find(call: &Call, axes: Vec<Id<Axis>>) -> Option<Self> {
        axes.into_iter().find_map(|axis| {
            let mut part = call.clone();
            let joining = joining(&mut part, axis)?;
            let hazard = match joining {
                Joining::InTurn(index) => Hazard::of(&call.kernel, Some(axis), index),
                Joining::ByTotals(_) => None,
            };
            hazard.is_none_or(|hazard| hazard.is_removable(call)).then_some(())?;
            Some(Self { cut: Cut::new(part, axis)?, joining, hazard })
        })
    }
}

impl Rewriter<'_> {
    /// The axes that indices reach too far along. Only reads count: a merge visits its targets in order once it has
    /// grouped them.
    fn far_axes(&self, call: &Call) -> Vec<Id<Axis>> {
        let far = self.tuning.indexed_bytes;
        if call.buffers.iter().all(|size| size.0 <= far) {
            return Vec::new();
        }
        let is_read = |axis: &Id<Axis>| {
            let on_axis =
                call.tensors_in_use().into_iter().filter(|&param| !call.modes_on(param, *axis).is_empty());
            on_axis.map(|param| call.kernel.params[param].role).all(|role| role == Role::In)
        };
        let is_walked = |axis| call.all_spans().iter().any(|span| call.kernel.loops[span.over].axis == axis);
        call.axes_by_reach(far).into_iter().filter(|&axis| !is_walked(axis)).filter(is_read).collect()
    }

    fn wide_axes(&self, call: &Call) -> Vec<Id<Axis>> {
        call.axes_by_reach(self.target.page_bytes() / 8)
    }

    fn long_axis(&self, call: &Call) -> Option<Id<Axis>> {
        // The last position but one marks an index in another window.
        let is_windowed = call.operands.iter().flatten().any(|operand| operand.window.is_some());
        let longest = u64::from(self.target.longest_axis - u32::from(is_windowed));
        call.kernel.axes.ids().find(|&axis| call.length(axis) > longest && call.needs(axis))
    }

    fn too_long(&self, call: &Call, axis: Id<Axis>) -> PlanError {
        let (name, limit) = (call.kernel.axes[axis].name.clone(), self.target.longest_axis);
        PlanError::AxisTooLong { axis: name, extent: call.length(axis), limit }
    }

    /// The error for an axis of `call` that is too long, if it has one.
    pub fn oversize_error(&self, call: &Call) -> Option<PlanError> {
        self.long_axis(call).map(|axis| self.too_long(call, axis))
    }

    fn halve(&mut self, Halving { cut, joining, hazard }: Halving, call: Call) -> Result<(), PlanError> {
        let calls = match (hazard, joining) {
            (Some(hazard), _) => self.without(hazard, call)?,
            (None, Joining::InTurn(_)) => [false, true].map(|half| cut.half(cut.call.clone(), half)).into(),
            (None, Joining::ByTotals(reductions)) => return self.by_totals(&cut, &reductions),
        };
        calls.into_iter().for_each(|call| self.whole(call));
        Ok(())
    }

    fn by_totals(&mut self, cut: &Cut, reductions: &[usize]) -> Result<(), PlanError> {
        let mut call = cut.call.clone();
        let (loops, halves) = (nest(&call.kernel.body).0, call.add_axis("halves", 2));
        let half = call.add_loop("half", halves);
        let named = [&[half], &loops[..]].concat();
        let mut shared = SharedBuffer::default();
        for &position in reductions {
            let block = innermost(&mut call.kernel.body)[..=position].to_vec();
            let Statement::Reduce { monoid, parts, results, schedule } = block[position].clone() else {
                unreachable!("these are the positions of reductions")
            };
            let shape = call.kernel.axes_of(&named);
            let saved = self.scratch.tuple(&mut call, "halves", &results, &shape, &mut shared)?;
            let mut positions = call.kernel.coordinates(&named);
            let totals =
                Sequence::new(Span::whole(half), Vec::new(), saved.load(&mut call.kernel, &positions));
            for is_second in [false, true] {
                let mut part = call.clone();
                let kernel = &mut part.kernel;
                positions[0] = kernel.literal(u32::from(is_second));
                let body = kernel.reduction_alone(&block, parts[0].clone(), |kernel, totals| {
                    saved.store(kernel, &positions, totals)
                });
                kernel.body = nested(&loops, body);
                self.whole(cut.half(part, is_second));
            }
            innermost(&mut call.kernel.body)[position] =
                Statement::Reduce { monoid, parts: vec![totals], results, schedule };
        }
        call.kernel.unschedule();
        self.whole(call);
        Ok(())
    }
}

impl Call {
    /// Whether the kernel walks `axis`, has a tensor on it, or reads an extent that no u32 holds.
    fn needs(&self, axis: Id<Axis>) -> bool {
        let kernel = &self.kernel;
        let is_on = |param: Id<Param>| {
            !self.modes_on(param, axis).is_empty()
                || matches!(kernel.params[param].role, Role::Index { into, .. } if into == axis)
        };
        kernel.body == [Statement::Group]
            || self
                .all_spans()
                .iter()
                .any(|span| kernel.loops[span.over].axis == axis && span.range.bounds().is_none())
            || self.tensors_in_use().into_iter().any(is_on)
            || (self.length(axis) > u32::MAX.into()
                && kernel
                    .used_by(&kernel.body)
                    .into_iter()
                    .any(|value| kernel.values[value].op == Op::Extent(axis)))
    }

    /// The axes along which some tensor spans at least `least` bytes, the farthest first.
    fn axes_by_reach(&self, least: u64) -> Vec<Id<Axis>> {
        let tensors = self.tensors_in_use();
        let reach = |axis| {
            let modes = tensors
                .iter()
                .flat_map(|&param| self.modes_on(param, axis).into_iter().map(move |mode| (param, mode)));
            let bytes = modes.map(|(param, mode)| {
                let elements =
                    self.operand(param).view.layout.mode(mode).map_or(0, |mode| mode.cosize() as u64);
                self.kernel.stored(param).bytes_of(elements)
            });
            bytes.max().unwrap_or(0)
        };
        let mut axes: Vec<_> = self
            .kernel
            .axes
            .ids()
            .map(|axis| (reach(axis), axis))
            .filter(|&(bytes, _)| bytes >= least)
            .collect();
        axes.sort_by_key(|&(bytes, _)| std::cmp::Reverse(bytes));
        axes.into_iter().map(|(_, axis)| axis).collect()
    }
}

/// How halves of `axis` can be joined, if they can. An indexed axis makes the kernel skip what is in the other half.
fn joining(call: &mut Call, axis: Id<Axis>) -> Option<Joining> {
    let kernel = &call.kernel;
    let (loops, body) = nest(&kernel.body);
    let walking: Vec<_> =
        call.all_spans().into_iter().filter(|span| kernel.loops[span.over].axis == axis).collect();
    let is_index = |value: &Id<Value>| matches!(&kernel.values[*value].op, Op::Load(load) if matches!(kernel.params[load.param].role, Role::Index { into, .. } if into == axis));
    let indices: Vec<_> = kernel.used_by(&kernel.body).into_iter().filter(is_index).collect();
    match (&walking[..], &indices[..]) {
        ([span], []) if loops.contains(&span.over) => {
            // An ordered merge keeps its order if the cut is of its outermost loop, or parts its targets.
            let is_outermost =
                loops.iter().find(|&&over| call.length(kernel.loops[over].axis) > 1) == Some(&span.over);
            (is_outermost || merges_commute_along(kernel, axis)).then_some(Joining::InTurn(None))
        }
        (_, []) if walking.iter().all(|span| span.range == Range::Whole) => {
            let is_along =
                |statement: &Statement| statement.blocks().iter().any(|(span, _)| walking.contains(span));
            let reductions = separable(kernel, body, is_along)?;
            (reductions.len() == walking.len()).then_some(Joining::ByTotals(reductions))
        }
        ([], &[index]) => window(call, axis, index),
        _ => None,
    }
}

fn merges_commute_along(kernel: &Kernel, axis: Id<Axis>) -> bool {
    let mut all = true;
    walk(&kernel.body, &mut |statement, _| {
        if let Statement::Merge(merge) = statement {
            all &= kernel.monoids[merge.monoid].commutative
                || kernel.params[merge.targets[0].param].shape.contains(&axis);
        }
    });
    all
}

/// The positions of the statements that are `affected`, if they are reductions that need no result from outside them.
fn separable(
    kernel: &Kernel,
    body: &[Statement],
    affected: impl Fn(&Statement) -> bool,
) -> Option<Vec<usize>> {
    let stands_alone = |statement: &Statement| {
        let used = kernel.used_by(std::slice::from_ref(statement));
        matches!(statement, Statement::Reduce { .. })
            && body.iter().flat_map(Statement::results).all(|result| !used.contains(result))
    };
    (0..body.len())
        .filter(|&position| affected(&body[position]))
        .map(|position| stands_alone(&body[position]).then_some(position))
        .collect()
}

/// Makes the kernel leave out the steps at which `index` is in another window of `axis`.
fn window(call: &mut Call, axis: Id<Axis>, index: Id<Value>) -> Option<Joining> {
    let kernel = &mut call.kernel;
    // A position counts from the start of its window, so it may be tested and used as a subscript, but it is no number.
    for value in kernel.used_by(&kernel.body) {
        if let Op::Binary(Binary::Lt, tested, extent) = kernel.values[value].op
            && tested == index
            && kernel.values[extent].op == Op::Extent(axis)
        {
            kernel.values[value].op = Op::Binary(Binary::Ne, index, kernel.literal(NO_INDEX));
        }
    }
    let is_mark = |value: Id<Value>| matches!(kernel.values[value].op, Op::Literal(mark) if mark.int() >= Window::ELSEWHERE.into());
    let misses_axis = |access: &Access| {
        access
            .subscripts
            .iter()
            .zip(&kernel.params[access.param].shape)
            .any(|(subscript, &own)| subscript.value == index && own != axis)
    };
    let mut is_number =
        kernel.used_by(&kernel.body).into_iter().any(|value| match &kernel.values[value].op {
            Op::Load(access) => misses_axis(access),
            &Op::Binary(op, a, b) if op.is_comparison() && a == index => !is_mark(b),
            op => op.operands().contains(&index),
        });
    walk(&kernel.body, &mut |statement, _| {
        let as_subscript =
            statement.written().iter().flat_map(Access::operands).filter(|&value| value == index).count();
        is_number |= statement.written().iter().any(misses_axis)
            || statement.operands().iter().filter(|&&value| value == index).count() > as_subscript;
    });
    if is_number {
        return None;
    }

    let (loops, body) = nest(&kernel.body);
    if Dependencies::new(kernel).of(index).without(loops.into_iter().collect()).is_empty() {
        merges_commute_along(kernel, axis).then_some(())?;
        let is_here = kernel.with(index, Binary::Ne, Window::ELSEWHERE);
        let mut body = std::mem::take(&mut kernel.body);
        kernel.restrict(&mut body, is_here);
        kernel.body = body;
        return Some(Joining::InTurn(Some(index)));
    }

    let reductions = separable(kernel, body, |statement| {
        kernel.used_by(std::slice::from_ref(statement)).contains(&index)
    })?;
    let is_here = kernel.with(index, Binary::Ne, Window::ELSEWHERE);
    let mut body = std::mem::take(&mut kernel.body);
    for &position in &reductions {
        let Statement::Reduce { monoid, parts, .. } = &mut innermost(&mut body)[position] else {
            unreachable!("it is separable")
        };
        let Monoid { commutative, identity, .. } = kernel.monoids[*monoid].clone();
        (commutative && parts[0].body.is_empty()).then_some(())?;
        parts[0]
            .items
            .iter_mut()
            .zip(identity)
            .for_each(|(item, identity)| *item = kernel.select(is_here, *item, identity));
    }
    kernel.body = body;
    Some(Joining::ByTotals(reductions))
}
