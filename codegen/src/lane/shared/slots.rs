//! Arrays of one element type whose lifetimes do not meet share a slot.

use std::ops::Range;

use crate::lane::Element;

/// An array that needs room for a time.
#[derive(Clone, Debug)]
pub struct Demand {
    pub element: Element,
    pub length: u32,
    pub lifetime: Range<u32>,
}

impl Demand {
    /// WebGPU rounds each array up to 16 bytes.
    pub fn bytes(&self) -> u64 {
        (u64::from(self.length) * u64::from(self.element.bytes())).next_multiple_of(16)
    }
}

/// Demands, by position, that take turns in one array.
pub struct Slot {
    pub users: Vec<usize>,
    pub largest: usize,
}

pub struct Slots(pub Vec<Slot>);

impl Slots {
    /// The longest arrays choose first, so no slot has to grow.
    pub fn of(demands: &[Demand]) -> Self {
        let mut order: Vec<_> = (0..demands.len()).collect();
        order.sort_by_key(|&own| std::cmp::Reverse(demands[own].length));
        let mut slots = Vec::<Slot>::new();
        for own in order {
            let Demand { element, lifetime, .. } = &demands[own];
            let leaves_room = |&other: &usize| {
                let other = &demands[other];
                other.element == *element
                    && (other.lifetime.end <= lifetime.start || lifetime.end <= other.lifetime.start)
            };
            match slots.iter_mut().find(|slot| slot.users.iter().all(leaves_room)) {
                Some(slot) => slot.users.push(own),
                None => slots.push(Slot { users: vec![own], largest: own }),
            }
        }
        Self(slots)
    }

    /// The workgroup memory that `demands` take.
    pub fn bytes(demands: &[Demand]) -> u64 {
        Self::of(demands).0.iter().map(|slot| demands[slot.largest].bytes()).sum()
    }
}
