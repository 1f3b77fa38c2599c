//! Where a tensor lies in workgroup memory.

use cosize_layout::{Layout, Swizzle, SwizzledLayout};
use serde::{Deserialize, Serialize};

use super::{Sequence, SharedCopy, Statement, text};

/// From the coordinates of a tensor in workgroup memory, or its column-major index, to a cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SharedLayout {
    /// To an offset.
    #[serde(with = "text")]
    pub layout: Layout,
    /// The bits, base and shift of the swizzle that follows it. Zero bits leave offsets as they are.
    pub swizzle: (u32, u32, i32),
}

impl From<Layout> for SharedLayout {
    fn from(layout: Layout) -> Self {
        Self { layout, swizzle: (0, 0, 0) }
    }
}

impl SharedLayout {
    fn swizzle(&self) -> Swizzle {
        let (bits, base, shift) = self.swizzle;
        Swizzle::new(bits.into(), base.into(), shift.into()).expect("a checked kernel has valid swizzles")
    }

    /// From (thread, value) of `threads` to a cell, where that is a layout.
    pub(crate) fn after(&self, threads: &Layout) -> Option<SwizzledLayout> {
        Some(SwizzledLayout::new(self.swizzle(), self.layout.compose(threads).ok()?))
    }

    /// From (thread, lane) to an offset, where `threads` gives the first element of each thread's vector.
    pub(crate) fn in_vectors(&self, threads: &Layout, lanes: u32) -> Option<SwizzledLayout> {
        let modes = [self.layout.compose(threads).ok()?, Layout::new(i64::from(lanes), 1).ok()?];
        Some(SwizzledLayout::new(self.swizzle(), Layout::from_modes(modes).ok()?))
    }

    /// One more than the highest cell. A checked layout starts at 0, which no swizzle moves.
    pub(crate) fn cells(&self) -> u32 {
        let cells = SwizzledLayout::new(self.swizzle(), self.layout.clone()).cosize();
        cells.ok().and_then(|cells| cells.try_into().ok()).unwrap_or(u32::MAX)
    }
}

/// The copies that each tile of a loop with this `body` begins with.
pub(crate) fn copies(body: &[Statement]) -> impl Iterator<Item = &SharedCopy> {
    body.iter().filter_map(|own| if let Statement::Copy(copy) = own { Some(copy) } else { None })
}

impl Sequence {
    pub(crate) fn copies(&self) -> impl Iterator<Item = &SharedCopy> {
        copies(&self.body)
    }
}

impl Statement {
    /// Whether it is a reduction with copies, or an iteration that the planner has tiled.
    pub(crate) fn stages_operands(&self) -> bool {
        match self {
            Self::Reduce { parts, .. } => parts[0].copies().next().is_some(),
            Self::Iterate(iteration) => iteration.is_tiled,
            _ => false,
        }
    }
}
