//! A kernel together with the arguments of one launch.

mod bad_index;
mod bind;
mod copied;
mod derive;
mod error;
mod exact;
mod overwrites;
mod races;
mod ranges;
mod rounding;
mod signature;
mod subscripts;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

pub use bad_index::{BadIndex, Indexed};
use cosize_layout::Layout;
pub use error::CallError;
pub(crate) use ranges::{open_axes, shorten};
pub(crate) use rounding::Rounding;
pub use signature::{Argument, IndexArgument, Signature};
pub use view::reach;

use crate::arena::Id;
use crate::tile::{Axis, Kernel, NO_INDEX, Param};

/// The buffer of a coordinate tensor, whose elements are their own addresses and are stored nowhere.
pub(crate) const COORDINATES: usize = usize::MAX;

/// A number of bytes. Everything else counts elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

/// Where a tensor's elements lie.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// A position in [`Call::buffers`]. Views of one buffer have the same.
    pub buffer: usize,
    /// The element at coordinate zero.
    pub offset: i64,
    /// One mode for each axis. Within a nested mode the first leaf varies fastest.
    pub layout: Layout,
}

/// The outputs of [`Kernel::group_by`] for an index argument, kept from an earlier launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct SavedGroups {
    pub order: View,
    pub offsets: View,
    pub touched: View,
}

/// What is known of a tensor argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    /// Its elements.
    pub view: View,
    /// For an index: its groups, if they are kept.
    pub groups: Option<Box<SavedGroups>>,
    /// For segments: a length that no run exceeds, if the host knows one.
    pub longest: Option<u32>,
    /// Whether it is known that every item is in a segment.
    pub holds_all: bool,
    /// For an index, in a part of a divided call.
    pub window: Option<Window>,
}

impl From<View> for Operand {
    fn from(view: View) -> Self {
        Self { view, groups: None, longest: None, holds_all: false, window: None }
    }
}

/// Says that the axis of an index is a part of a longer one. Indices are resolved against the whole, and then counted
/// from the start of the part. A bad index belongs to the first part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub origin: u64,
    pub total: u64,
}

impl Window {
    /// What an index that belongs to another part resolves to.
    pub const ELSEWHERE: u32 = NO_INDEX - 1;
}

/// A launch that has passed every check that needs no device: extents agree, each view lies in its buffer, and each
/// output is one-to-one and overlaps no other argument. The values of scalar arguments are not part of it, so each
/// launch has still to pass [`Call::check_scalars`].
#[derive(Clone, Debug)]
pub struct Call {
    /// The kernel, with the launch's types and index policies filled in, and the checks of its subscripts spelt out.
    pub(crate) kernel: Kernel,
    /// By axis.
    pub(crate) extents: Vec<u64>,
    /// By parameter; `None` for scalars and extents.
    pub(crate) operands: Vec<Option<Operand>>,
    /// The size of each buffer, a multiple of 4.
    pub(crate) buffers: Vec<Bytes>,
    pub(crate) pending: Option<Arc<races::Pending>>,
    /// Whether its schedule was chosen for the lengths of its class.
    pub(crate) has_class_schedule: bool,
    /// If it stands in for launches of nearby sizes.
    pub(crate) rounding: Option<Rounding>,
}

impl Call {
    /// The kernel, with the launch's types and index policies filled in.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The extent of `axis`.
    pub fn length(&self, axis: Id<Axis>) -> u64 {
        self.extents[axis.index()]
    }

    /// The extent of an axis that is known to fit one dispatch.
    pub(crate) fn extent(&self, axis: Id<Axis>) -> u32 {
        u32::try_from(self.length(axis)).expect("a longer axis is divided or refused first")
    }

    /// The size of each buffer.
    pub fn buffers(&self) -> &[Bytes] {
        &self.buffers
    }

    pub(crate) fn operand(&self, param: Id<Param>) -> &Operand {
        self.operands[param.index()].as_ref().expect("a tensor parameter has an operand")
    }
}
