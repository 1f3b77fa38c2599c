//! The class of a call that is not small, or that takes several passes or tiles of a product.
//!
//! Its plan is made for a stand-in whose sizes are rounded up a little, and serves all that round to them, at any offset.
//! Where the planner would gain from the exact sizes, as it does in a stencil, the class has no plan.

use std::sync::{Arc, Mutex, PoisonError};

use cosize_layout::{Layout, Leaf};
use smallvec::SmallVec;

use crate::arena::Id;
use crate::call::{Bytes, Call, Rounding, View};
use crate::pass::Pass;
use crate::plan::dispatch::dispatches;
use crate::plan::driver::{self, Passes};
use crate::plan::{Derivation, Dispatch, Outcome, Planner, Shader};
use crate::schedule::{VECTOR_BYTES, unit_mode};
use crate::target::Target;
use crate::tile::{Loop, nest};
use crate::transform::why_untiled;

/// Extents and strides up to this are not rounded, and neither are multiples of it.
const SHORT: u64 = 64;
/// Nor are multiples of this along a row of neighbours.
const ROW_BLOCK: u64 = 16;
/// Rounding adds less than two in this many steps, half that along a row, and less than `WIDEST`: a plan that suits,
/// against more classes.
const CLOSENESS: u64 = 8;
const WIDEST: u64 = 1024;

/// The numbers of a stand-in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sizes {
    /// By axis: its extent, and if that is rounded the first axis that was as long.
    extents: SmallVec<[(u64, Option<usize>); 8]>,
    /// Of each tensor in turn: its buffer and its offset.
    places: SmallVec<[(usize, i64); 8]>,
    /// Of each of their modes in turn, and whether the shader is built for it.
    strides: SmallVec<[(i64, bool); 16]>,
}

/// `None` if `extent` stays. Along a row it keeps its power of two, for the sake of vectors, and otherwise it becomes odd.
fn round(extent: u64, is_row: bool) -> Option<u64> {
    let width = ((extent.next_power_of_two() / CLOSENESS) >> u32::from(is_row)).min(WIDEST);
    let stays = extent <= SHORT || extent.is_multiple_of(width.min(if is_row { ROW_BLOCK } else { SHORT }));
    (!stays).then(|| extent.next_multiple_of(width) - if is_row { 1 << extent.trailing_zeros() } else { 1 })
}

impl Sizes {
    /// `call` has a [`Form`](super::form::Form).
    pub fn of(call: &Call) -> Self {
        let (kernel, mut rows) = (&call.kernel, SmallVec::<[u64; 8]>::new());
        let mut sizes = Self { extents: SmallVec::new(), places: SmallVec::new(), strides: SmallVec::new() };
        for ((id, param), operand) in kernel.params.iter().zip(&call.operands) {
            let Some(operand) = operand else { continue };
            let (modes, lanes) = (call.leaves(id), i64::from(kernel.stored(id).per_vector()));
            // Only how far it is from whole vectors, and how long it is beside others, makes a difference.
            let misfit = |number: i64| (1 << (number | lanes).trailing_zeros()) % lanes;
            let dense = call.dense_modes(id, &modes);
            sizes.places.push((operand.view.buffer, misfit(operand.view.offset)));
            sizes.strides.extend(modes.iter().enumerate().map(|(mode, (leaves, _))| match leaves[0] {
                Leaf { extent: 1, .. } => (0, false),
                Leaf { stride, .. } if dense.contains(&mode) || stride.unsigned_abs() <= SHORT => {
                    (stride, dense.contains(&mode))
                }
                Leaf { stride, .. } => (
                    ((stride.unsigned_abs() / lanes as u64).next_power_of_two() as i64 * lanes
                        + misfit(stride)),
                    false,
                ),
            }));
            rows.extend(unit_mode(&modes).map(|mode| call.length(param.shape[mode])));
        }
        sizes.extents.extend(kernel.axes.iter().zip(&call.extents).map(|((_, axis), &extent)| {
            let rounded = round(extent, rows.contains(&extent)).filter(|_| axis.fixed.is_none());
            (rounded.unwrap_or(extent), rounded.and(call.extents.iter().position(|&own| own == extent)))
        }));
        sizes
    }

    /// `call` with these numbers, in buffers that are as large as a binding. Its views may overlap.
    fn stand_in(&self, call: &Call, target: &Target) -> Option<Call> {
        let room =
            target.binding_bytes.min(target.buffer_bytes) / u64::from(VECTOR_BYTES) * u64::from(VECTOR_BYTES);
        let axes = call.kernel.axes.ids().filter(|axis| self.extents[axis.index()].1.is_some()).collect();
        let mut own = Call {
            extents: self.extents.iter().map(|own| own.0).collect(),
            buffers: vec![Bytes(room); call.buffers.len()],
            rounding: Some(Rounding { axes, ..Rounding::default() }),
            ..call.clone()
        };
        let (mut places, mut strides) = (self.places.iter(), self.strides.iter());
        for ((id, param), operand) in own.kernel.params.iter().zip(&mut own.operands) {
            let Some(operand) = operand else { continue };
            let modes = param.shape.iter().zip(&mut strides).map(|(axis, &(stride, _))| {
                Layout::from_leaves([Leaf::new(own.extents[axis.index()] as i64, stride)])
            });
            let layout = Layout::from_modes(modes.collect::<Result<Vec<_>, _>>().ok()?).ok()?;
            let &(buffer, offset) = places.next()?;
            operand.view = View { buffer, offset, layout };
            operand.view.fits(call.kernel.stored(id).count_in(room)).then_some(())?;
        }
        // Rounding may have made two extents equal, or a stride dense.
        let is_apart = |a: &(u64, _)| self.extents.iter().all(|b| a.0 != b.0 || a == b);
        let is_sound = self.extents.iter().all(|own| is_apart(own) && own.0 <= target.longest_axis.into());
        (is_sound && Self::of(&own) == *self).then_some(own)
    }
}

pub struct Class {
    /// With the numbers of whichever member was last.
    passes: Mutex<Vec<Pass>>,
    shaders: Vec<Arc<Shader>>,
    scratch: Vec<Bytes>,
}

impl Planner {
    fn plan_stand_in(&self, call: &Call, sizes: &Sizes) -> Option<Passes> {
        let planned = driver::passes(&sizes.stand_in(call, self.target())?, &self.settings).ok()?;
        // Only the true extents may show that a subscript is in range, which a tile needs.
        let loses_tiles = |pass: &Pass| {
            why_untiled(&pass.call, self.target(), &self.settings.tuning)
                .is_some_and(|why| why.may_follow_extents())
        };
        planned.passes.iter().all(|pass| serves_nearby_sizes(pass) && !loses_tiles(pass)).then_some(planned)
    }

    pub(super) fn nearby_class(&self, call: &Call, sizes: &Sizes) -> Option<Class> {
        let Passes { mut passes, scratch, .. } = self.plan_stand_in(call, sizes)?;
        let shaders = self.shaders_for(&mut passes).ok()?;
        Some(Class { passes: Mutex::new(passes), shaders, scratch })
    }

    /// Those of `member`, with their derivation, which a class has no room for.
    pub(super) fn nearby_passes(&self, member: &Call) -> Passes {
        let mut planned = self.plan_stand_in(member, &Sizes::of(member)).expect("its class has a plan");
        planned.passes.iter_mut().for_each(|pass| fill(pass, member));
        let is_rounded = planned.derivation.call.extents != member.extents;
        let outcome = Outcome::Rewritten {
            strategy: "take the plan that calls of nearly this size share",
            because: is_rounded.then_some("a new size then only fills in numbers"),
            parts: vec![planned.derivation],
        };
        Passes {
            derivation: Derivation { call: member.clone(), buffers: member.buffers.len(), outcome },
            ..planned
        }
    }
}

impl Class {
    /// The scratch and the dispatches of `member`.
    pub fn plan(&self, member: &Call, target: &Target) -> (Vec<Bytes>, Vec<Dispatch>) {
        let mut passes = self.passes.lock().unwrap_or_else(PoisonError::into_inner);
        passes.iter_mut().for_each(|pass| fill(pass, member));
        (self.scratch.clone(), dispatches(&passes, &self.shaders, target))
    }
}

/// Whether `pass` is right for every extent that its rounded ones stand for.
fn serves_nearby_sizes(Pass { call, spec, .. }: &Pass) -> bool {
    let Some(Rounding { axes, is_relied_on: false, .. }) = &call.rounding else { return false };
    let has_open_edge = |(over, own): (Id<Loop>, &Loop)| {
        let multiple = spec.edges[over.index()].multiple;
        !call.is_rounded(own.axis) || multiple == 0 || multiple.is_power_of_two()
    };
    let subscripts = || call.kernel.uses().into_iter().flat_map(|usage| &usage.access.subscripts);
    // A subscript's lane in a vector, and whether it needs a check, are worked out from the extents.
    let is_unproved = || {
        spec.interior.is_none()
            && spec.in_range.is_empty()
            && !call.holds_rounded_extent(subscripts().map(|own| own.value))
    };
    spec.bindings.iter().all(|binding| binding.pages == 1)
        && call.kernel.loops.iter().all(has_open_edge)
        && (axes.is_empty() || is_unproved())
}

/// Gives a stand-in's pass the numbers of `member`. Scratch keeps the stand-in's strides.
fn fill(Pass { call, distributions, ranges, workgroups, .. }: &mut Pass, member: &Call) {
    call.extents[..member.extents.len()].copy_from_slice(&member.extents);
    for &(count, whole, length) in call.rounding.iter().flat_map(|own| &own.chunks) {
        call.extents[count.index()] = call.extents[whole.index()].div_ceil(length);
    }
    call.operands[..member.operands.len()].clone_from_slice(&member.operands);
    // Whole buffers, so that all offsets share a bind group too.
    for range in ranges.iter_mut().filter(|range| range.buffer < member.buffers.len()) {
        (range.start, range.size) = (Bytes(0), member.buffers[range.buffer]);
    }
    *workgroups = call.workgroups(&nest(&call.kernel.body).0, &distributions[0]);
}
