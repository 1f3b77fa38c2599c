//! The layout of the copy that stages an operand of a product.

use super::digits::Held::{Threads, Values};
use super::digits::from_digits;
use crate::arena::Id;
use crate::tile::{Dim, Schedule};

/// The neighbours that one access to shared memory gives a thread.
pub const RUN: u32 = 4;

/// A thread's neighbours along a side that has this many operands. Many leave a tile too few steps for vectors along it,
/// so theirs go across the operands.
pub fn run_for(operands: u32) -> u32 {
    if operands >= RUN { 1 } else { RUN }
}

/// An operand, as it lies in memory and as it is read.
pub struct Operand {
    pub side: Option<Id<Dim>>,
    pub depth: Id<Dim>,
    /// Whether its neighbours in memory are along the depth.
    pub is_along_depth: bool,
    /// The elements in its widest access.
    pub vector: u32,
    /// The neighbours along its side that a register tile reads at once. Matrices take lines in either direction.
    pub run: Option<u32>,
}

impl Operand {
    /// In the tile of `whole`, which is in powers of two. Neighbouring threads read neighbouring vectors. For register
    /// tiles a thread also takes a run along the side, and so transposes a block if it must.
    pub fn layout(&self, whole: &Schedule) -> Schedule {
        let dims = [self.side, Some(self.depth)];
        let (threads, extents) =
            (whole.thread_count(), dims.map(|dim| dim.map_or(1, |dim| whole.extent(dim))));
        let each = (extents[0] * extents[1] / threads).max(self.run.map_or(RUN, |_| 1));
        let lead = usize::from(self.is_along_depth || self.side.is_none());
        let mut runs = [self.run.unwrap_or(1).min(each).min(extents[0]), 1];
        if self.run != Some(1) {
            runs[lead] = self.vector.max(RUN).min(each / runs[1 - lead]).min(extents[lead]);
        }
        let along = threads.min(extents[lead] / runs[lead]);
        let beside = (threads / along).min(extents[1 - lead] / runs[1 - lead]);
        // A line of 4 vectors is padded to 5, so the two lines that fill the banks together are 4 apart.
        let apart = if self.run.is_none() && along == 4 && beside >= 8 { 4 } else { 1 };
        let mut digits = runs.map(|run| vec![Values(run)]);
        digits[lead].push(Threads(along, 0));
        digits[1 - lead].extend([
            Threads(apart, 2),
            Threads(beside.min(2), 1),
            Threads(beside / apart / beside.min(2), 3),
        ]);
        let dims = [lead, 1 - lead]
            .into_iter()
            .filter_map(|axis| Some((dims[axis]?, extents[axis], digits[axis].clone())));
        from_digits(&dims.collect::<Vec<_>>(), threads)
    }
}
