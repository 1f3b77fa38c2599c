//! The exhaustive search for a layout that has given values at given indices.
//!
//! A layout can be cut until every extent is prime, so only lists of primes are tried as shapes. For one shape the
//! values are linear in the strides. Two neighbouring indices give an equation as soon as the leaves so far hold all
//! the digits in which they differ, and a shape is dropped when its equations have no solution in integers.

use alloc::vec::Vec;

use crate::limits::MAX_ENUMERATION;
use crate::{Layout, Leaf};

/// The search has used up its steps, or its numbers have outgrown an `i64`.
pub(super) struct GaveUp;

/// Two neighbouring indices, and how much the value rises from the first to the second.
#[derive(Clone, Copy)]
struct Neighbours {
    indices: [i64; 2],
    rise: i64,
}

/// All strides that meet the equations so far: `strides`, plus any whole multiples of the `free` vectors.
#[derive(Clone, Default)]
struct Solutions {
    strides: Vec<i64>,
    free: Vec<Vec<i64>>,
}

fn dot(a: &[i64], b: &[i64]) -> Result<i64, GaveUp> {
    let sum = a.iter().zip(b).try_fold(0_i64, |sum, (a, b)| sum.checked_add(a.checked_mul(*b)?));
    // Without `i64::MIN`, no quotient overflows.
    sum.filter(|&sum| sum != i64::MIN).ok_or(GaveUp)
}

fn subtract(from: &mut [i64], times: i64, vector: &[i64]) -> Result<(), GaveUp> {
    for (entry, &part) in from.iter_mut().zip(vector) {
        *entry = dot(&[*entry, part], &[1, -times])?;
    }
    Ok(())
}

impl Solutions {
    /// The same solutions, with one more stride that may be anything.
    fn with_new_leaf(&self) -> Self {
        let mut longer = self.clone();
        longer.free.push(alloc::vec![0; self.strides.len()]);
        let new = longer.free.len() - 1;
        longer.free.iter_mut().enumerate().for_each(|(position, free)| free.push((position == new).into()));
        longer.strides.push(0);
        longer
    }

    /// Keeps the solutions with `digits · strides = rise`, and says whether there are any.
    fn require(&mut self, digits: &[i64], rise: i64) -> Result<bool, GaveUp> {
        // Euclid's algorithm on the free vectors leaves one that changes the sum.
        let (mut pivot, mut step) = (Vec::new(), 0);
        for free in &mut self.free {
            let mut change = dot(digits, free)?;
            while change != 0 {
                subtract(&mut pivot, step / change, free)?;
                core::mem::swap(&mut pivot, free);
                (step, change) = (change, step % change);
            }
        }
        self.free.retain(|free| !free.is_empty());
        let excess = dot(&[dot(digits, &self.strides)?, rise], &[1, -1])?;
        if step == 0 || excess % step != 0 {
            return Ok(excess == 0);
        }
        subtract(&mut self.strides, excess / step, &pivot).map(|()| true)
    }
}

struct Search {
    extents: Vec<i64>,
    steps_left: i64,
}

impl Search {
    /// The work on a shape or an equation grows with the leaves, so each of them counts as a step.
    fn step(&mut self) -> Result<(), GaveUp> {
        self.steps_left -= 1 + self.extents.len() as i64;
        if self.steps_left < 0 { Err(GaveUp) } else { Ok(()) }
    }

    /// Adds leaves to those of this `size` until no neighbours are `open`, and gives the strides.
    fn extend(
        &mut self,
        size: i64,
        open: &[Neighbours],
        solutions: &Solutions,
    ) -> Result<Option<Vec<i64>>, GaveUp> {
        let Some(last) = open.last() else { return Ok(Some(solutions.strides.clone())) };
        // A larger extent holds every digit that is left, and leaves of extent 2 can do the same.
        for extent in 2..=(last.indices[1] / size).max(2) {
            self.step()?;
            if (2..=extent.isqrt()).any(|factor| extent % factor == 0) {
                continue;
            }
            let (size, mut solutions) = (size.checked_mul(extent).ok_or(GaveUp)?, solutions.with_new_leaf());
            self.extents.push(extent);
            if let Some(open) = self.settle(size, open, &mut solutions)?
                && let Some(strides) = self.extend(size, &open, &solutions)?
            {
                return Ok(Some(strides));
            }
            self.extents.pop();
        }
        Ok(None)
    }

    /// Requires the rise of all neighbours that differ only below `size`, and gives the others.
    fn settle(
        &mut self,
        size: i64,
        open: &[Neighbours],
        solutions: &mut Solutions,
    ) -> Result<Option<Vec<Neighbours>>, GaveUp> {
        let mut still_open = Vec::new();
        for &neighbours in open {
            self.step()?;
            let [mut low, mut high] = neighbours.indices;
            if low / size != high / size {
                still_open.push(neighbours);
                continue;
            }
            let digit = |extent: &i64| {
                let difference = high % extent - low % extent;
                (low, high) = (low / extent, high / extent);
                difference
            };
            if !solutions.require(&self.extents.iter().map(digit).collect::<Vec<_>>(), neighbours.rise)? {
                return Ok(None);
            }
        }
        Ok(Some(still_open))
    }
}

/// A layout through these `(index, value)` points, or `None` if there is none. The indices rise from `(0, 0)`, and
/// no value is negative.
pub(super) fn through(points: &[(i64, i64)]) -> Result<Option<Layout>, GaveUp> {
    let neighbours =
        |pair: &[(i64, i64)]| Neighbours { indices: [pair[0].0, pair[1].0], rise: pair[1].1 - pair[0].1 };
    let open: Vec<Neighbours> = points.windows(2).map(neighbours).collect();
    let mut search = Search { extents: Vec::new(), steps_left: MAX_ENUMERATION };
    let Some(strides) = search.extend(1, &open, &Solutions::default())? else { return Ok(None) };
    let leaves = search.extents.into_iter().zip(strides).map(|(extent, stride)| Leaf::new(extent, stride));
    Layout::from_leaves(leaves).map(|layout| Some(layout.coalesce())).map_err(|_| GaveUp)
}
