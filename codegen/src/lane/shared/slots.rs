//! Arrays of one element type whose lifetimes do not meet share a slot.

use std::ops::Range;

use crate::lane::Element;
use crate::overlay::{Slot, slots};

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

    pub fn slots(all: &[Self]) -> Vec<Slot> {
        let lifetimes: Vec<_> = all.iter().map(|own| own.lifetime.clone()).collect();
        slots(&lifetimes, |own| all[own].length.into(), |a, b| all[a].element == all[b].element)
    }

    /// The workgroup memory that they `all` take.
    pub fn total_bytes(all: &[Self]) -> u64 {
        Self::slots(all).iter().map(|slot| all[slot[0]].bytes()).sum()
    }
}
