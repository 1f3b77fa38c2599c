//! Scratch buffers that no pass needs together become one.

use crate::call::Bytes;
use crate::overlay::slots;
use crate::pass::Pass;
use crate::target::Target;

/// The buffers that hold all of `scratch`, which is numbered from `first`. The `passes` are bound to them instead.
pub fn overlay(passes: &mut [Pass], first: usize, scratch: &[Bytes], target: &Target) -> Vec<Bytes> {
    let mut lifetimes = vec![0..0; scratch.len()];
    for (pass, time) in passes.iter().zip(0..) {
        for own in pass.ranges.iter().filter_map(|range| range.buffer.checked_sub(first)) {
            let lifetime = &mut lifetimes[own];
            *lifetime = if lifetime.end == 0 { time } else { lifetime.start }..time + 1;
        }
    }
    // A larger one is several buffers on the device, and its passes were bound for that.
    let is_whole = |own: usize| scratch[own].0 <= target.buffer_bytes;
    let slots = slots(&lifetimes, |own| scratch[own].0, |a, b| is_whole(a) && is_whole(b));

    let mut homes = vec![0; scratch.len()];
    for (slot, home) in slots.iter().zip(first..) {
        slot.iter().for_each(|&own| homes[own] = home);
    }
    for range in passes.iter_mut().flat_map(|pass| &mut pass.ranges).filter(|range| range.buffer >= first) {
        range.buffer = homes[range.buffer - first];
    }
    slots.iter().map(|slot| scratch[slot[0]]).collect()
}
