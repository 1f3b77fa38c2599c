//! What the calls of a class have in common, and calls that stand in for all of them.

use cosize_layout::{Layout, Leaf};
use smallvec::SmallVec;

use crate::arena::Id;
use crate::call::{Bytes, Call, View};
use crate::schedule::VECTOR_BYTES;
use crate::schedule::auto::rounded::round;
use crate::target::Target;
use crate::tile::{Axis, Kernel, Param, Role};

/// The bytes in each buffer of a stand-in, and in a binding that it is planned for. Those of a member are bound whole too.
pub const ROOM: u64 = 1 << 62;

/// A call's extents and views, without most of their numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    /// By axis: its rounded extent, or what the kernel fixes.
    pub lengths: SmallVec<[u64; 8]>,
    /// Of each tensor in turn.
    buffers: SmallVec<[usize; 8]>,
    /// Of each mode of each tensor in turn.
    strides: SmallVec<[Stride; 16]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stride {
    /// A shader is built for it.
    Known(i64),
    /// A shader is told it. This many of the view's strides are shorter.
    After(u8),
}

/// A bit for each parameter whose offset and told strides are whole vectors.
pub type Aligned = u128;

/// The elements in the widest access to a tensor.
fn lanes(kernel: &Kernel, param: Id<Param>) -> i64 {
    kernel.stored(param).per_vector().into()
}

impl Form {
    /// None unless each view has one leaf for each axis, and lies in a buffer that can be bound whole.
    pub fn of(call: &Call, target: &Target) -> Option<(Self, Aligned)> {
        let kernel = &call.kernel;
        let is_bound_whole = |&Bytes(size): &Bytes| {
            size <= target.binding_bytes.min(target.buffer_bytes) && size.is_multiple_of(VECTOR_BYTES.into())
        };
        (call.buffers.iter().all(is_bound_whole) && !kernel.is_built_in()).then_some(())?;
        let length = |((_, axis), &extent): ((_, &Axis), _)| match axis.fixed {
            _ if !(1..=target.longest_axis.into()).contains(&extent) => None,
            Some(_) => Some(extent),
            None => Some(round(extent)),
        };
        let lengths = kernel.axes.iter().zip(&call.extents).map(length).collect::<Option<_>>()?;
        let (mut form, mut aligned) =
            (Self { lengths, buffers: SmallVec::new(), strides: SmallVec::new() }, 0);
        for ((id, param), operand) in kernel.params.iter().zip(&call.operands) {
            let Some(operand) = operand else { continue };
            let modes = call.leaves(id);
            let is_plain = modes.iter().all(|(leaves, _)| leaves.len() == 1)
                && param.inner.is_none()
                && operand.groups.is_none()
                && !matches!(param.role, Role::Segments { .. });
            is_plain.then_some(())?;
            let stride = |mode: usize| match modes[mode].0[0] {
                Leaf { extent: 1, .. } => 0,
                leaf => leaf.stride,
            };
            let (dense, mut multiples) = (call.dense_modes(id, &modes), operand.view.offset);
            for mode in 0..modes.len() {
                form.strides.push(if matches!(stride(mode), 0 | 1) || dense.contains(&mode) {
                    Stride::Known(stride(mode))
                } else {
                    multiples |= stride(mode);
                    let is_shorter =
                        |other: &usize| stride(*other).unsigned_abs() < stride(mode).unsigned_abs();
                    Stride::After((0..modes.len()).filter(is_shorter).count() as u8)
                });
            }
            form.buffers.push(operand.view.buffer);
            aligned |= Aligned::from(multiples % lanes(kernel, id) == 0).checked_shl(id.index() as u32)?;
        }
        Some((form, aligned))
    }

    /// `call`, which has this form, with other extents and views that are only as regular as the form says. Its buffers
    /// have [`ROOM`]. It serves only to plan with, so its views may overlap.
    pub fn stand_in(&self, call: &Call, extents: Vec<u64>, aligned: Aligned) -> Option<Call> {
        let mut call = Call { extents, buffers: vec![Bytes(ROOM); call.buffers.len()], ..call.clone() };
        let mut strides = &self.strides[..];
        for ((id, param), operand) in call.kernel.params.iter().zip(&mut call.operands) {
            let Some(operand) = operand else { continue };
            let (own, odd) =
                (strides.split_off(..param.shape.len())?, i64::from(aligned >> id.index() & 1 == 0));
            let mut leaves: Vec<_> =
                param.shape.iter().map(|axis| Leaf::new(call.extents[axis.index()] as i64, 0)).collect();
            let mut order = Vec::from_iter(0..own.len());
            order.sort_by_key(|&mode| if let Stride::After(count) = own[mode] { Some(count) } else { None });
            let mut reach = 1_i64;
            for mode in order {
                leaves[mode].stride = match own[mode] {
                    Stride::Known(stride) => stride,
                    // A gap keeps it from being dense.
                    Stride::After(_) => {
                        let lanes = lanes(&call.kernel, id);
                        (reach / lanes + 1).checked_mul(lanes)?.checked_add(odd)?
                    }
                };
                reach = reach.max(leaves[mode].stride.checked_mul(leaves[mode].extent)?);
            }
            (reach < ROOM as i64 / 16).then_some(())?;
            let modes = leaves.into_iter().map(|leaf| Layout::from_leaves([leaf]));
            let layout = Layout::from_modes(modes.collect::<Result<Vec<_>, _>>().ok()?).ok()?;
            operand.view = View { offset: odd, layout, ..operand.view };
        }
        Some(call)
    }
}
