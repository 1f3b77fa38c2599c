//! Which memory a view touches.

use std::fmt;
use std::ops::Range;

use cosize_layout::{Layout, LayoutError, Leaf};

use super::View;
use crate::dtype::Dtype;

/// From the lowest element of `layout` at `offset` to one past the highest. An empty layout gives `0..0`.
pub fn reach(offset: i64, layout: &Layout) -> Range<i128> {
    if layout.size() == 0 {
        return 0..0;
    }
    // The cosize bounds this sum, and it fits an i64.
    let below: i64 = layout.leaves().iter().map(|leaf| (leaf.extent - 1) * leaf.stride.min(0)).sum();
    let lowest = i128::from(offset) + i128::from(below);
    lowest..lowest + i128::from(layout.cosize())
}

/// Takes `wanted` off the front of coalesced `leaves`, if they begin with it.
fn peel(leaves: &mut Vec<Leaf>, wanted: Leaf) -> Option<()> {
    if wanted.extent == 1 {
        return Some(());
    }
    let first = *leaves.first()?;
    if first.stride != wanted.stride || first.extent.checked_rem(wanted.extent)? != 0 {
        return None;
    }
    match first.extent / wanted.extent {
        1 => drop(leaves.remove(0)),
        rest => leaves[0] = Leaf::new(rest, first.stride * wanted.extent),
    }
    Some(())
}

impl View {
    /// Its reach, where an element takes `size` units.
    fn units(&self, size: u32) -> Range<i128> {
        let (elements, size) = (reach(self.offset, &self.layout), i128::from(size));
        elements.start * size..elements.end * size
    }

    /// Whether every element lies in a buffer of this many.
    pub(crate) fn fits(&self, elements: u64) -> bool {
        let reach = reach(self.offset, &self.layout);
        reach.start >= 0 && reach.end <= elements.into()
    }

    /// Whether it is proved that no bit is in both views, each of which fits its buffer.
    pub fn is_disjoint(&self, dtype: Dtype, other: &View, other_dtype: Dtype) -> bool {
        let unit = dtype.bits().min(other_dtype.bits()).min(8);
        let (ours, theirs) = (self.units(dtype.bits() / unit), other.units(other_dtype.bits() / unit));
        if self.buffer != other.buffer || ours.end <= theirs.start || theirs.end <= ours.start {
            return true;
        }
        // Walk up from our first unit and down from their last. They meet if the steps can add up to the distance.
        let mut steps: Vec<Leaf> = Vec::new();
        for (view, dtype) in [(self, dtype), (other, other_dtype)] {
            let size = i64::from(dtype.bits() / unit);
            let leaves = view.layout.leaves().iter().filter(|leaf| leaf.extent > 1 && leaf.stride != 0);
            let leaves = leaves.map(|leaf| Leaf::new(leaf.extent, leaf.stride.abs() * size));
            for leaf in leaves.chain([Leaf::new(size, 1)]) {
                match steps.iter_mut().find(|step| step.stride == leaf.stride) {
                    Some(step) => step.extent += leaf.extent - 1,
                    None => steps.push(leaf),
                }
            }
        }
        let distance = (theirs.end - 1 - ours.start) as i64;
        let meeting = Layout::from_leaves(steps).and_then(|steps| steps.locate(distance));
        matches!(meeting, Err(LayoutError::NoSuchOffset { .. }))
    }

    /// The same view, with the leaves of each mode of `inner` at the start of that mode.
    pub(super) fn factored(&self, inner: &Layout) -> Option<View> {
        let prefixes = if self.layout.rank() == 1 { vec![inner.clone()] } else { inner.modes().collect() };
        let mut modes = Vec::new();
        for (axis, mode) in self.layout.modes().enumerate() {
            let prefix = prefixes.get(axis)?.leaves();
            let mut rest = mode.coalesce().leaves().to_vec();
            rest.retain(|leaf| leaf.extent != 1);
            prefix.iter().try_for_each(|&leaf| peel(&mut rest, leaf))?;
            modes.push(Layout::from_leaves(prefix.iter().copied().chain(rest)).ok()?);
        }
        Some(View { layout: Layout::from_modes(modes).ok()?, ..*self })
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at offset {}", self.layout, self.offset)
    }
}
