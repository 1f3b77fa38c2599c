//! Arrays that are never needed together take turns in one piece of memory.

use std::cmp::Reverse;
use std::ops::Range;

/// Arrays, by position, that take turns. The first is the largest.
pub type Slot = Vec<usize>;

/// Slots for arrays with these `lifetimes`. The largest choose first, so no slot has to grow.
pub fn slots(
    lifetimes: &[Range<u32>],
    size: impl Fn(usize) -> u64,
    are_alike: impl Fn(usize, usize) -> bool,
) -> Vec<Slot> {
    let mut order: Vec<_> = (0..lifetimes.len()).collect();
    order.sort_by_key(|&own| Reverse(size(own)));
    let mut slots = Vec::<Slot>::new();
    for own in order {
        let leaves_room = |&other: &usize| {
            let (a, b) = (&lifetimes[own], &lifetimes[other]);
            (a.end <= b.start || b.end <= a.start) && are_alike(own, other)
        };
        match slots.iter_mut().find(|slot| slot.iter().rev().all(leaves_room)) {
            Some(slot) => slot.push(own),
            None => slots.push(vec![own]),
        }
    }
    slots
}
