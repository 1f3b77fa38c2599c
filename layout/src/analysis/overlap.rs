//! Which coordinates share an offset, and which coordinate has a given one.
//!
//! Both are bounded integer equations, `Σ digit * stride = target`. One search solves them from the largest
//! stride down, trying only the digits that the smaller strides can still make up for. On an ordinary strided
//! view that is one digit for each leaf.

use alloc::boxed::Box;
use core::fmt;

use num_integer::Integer;
use smallvec::SmallVec;

use crate::limits::MAX_ENUMERATION;
use crate::{IntTuple, Layout, LayoutError, Result};

/// Whether all coordinates of a layout have different offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OneToOne {
    /// They do.
    Proved,
    /// Two do not.
    Collision {
        /// One coordinate, nested like the shape.
        first: IntTuple,
        /// A later coordinate.
        second: IntTuple,
        /// The offset of both.
        offset: i64,
    },
    /// A search of [`MAX_ENUMERATION`] steps did not settle it.
    Unknown,
}

impl fmt::Display for OneToOne {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proved => f.write_str("one-to-one"),
            Self::Collision { first, second, offset } => {
                write!(f, "not one-to-one: coordinates {first} and {second} both have offset {offset}")
            }
            Self::Unknown => write!(f, "unknown: not settled in {MAX_ENUMERATION} steps"),
        }
    }
}

/// One leaf, as an unknown of the equation.
#[derive(Clone, Copy)]
struct Term {
    /// The size of the stride.
    stride: i64,
    /// The largest digit.
    top: i64,
    /// What one digit adds to the index. It is negative for a negative stride.
    index_step: i64,
    /// The sum of `top * stride` over the terms before this one.
    reach_below: i64,
    /// The greatest common divisor of the strides before this one, or 0 if there are none.
    gcd_below: i64,
}

/// The leaves of extent above 1, from the smallest stride up.
fn terms(layout: &Layout) -> SmallVec<[Term; 8]> {
    let (mut terms, mut step) = (SmallVec::<[Term; 8]>::new(), 1);
    for leaf in layout.leaves().iter().filter(|leaf| leaf.extent > 1) {
        let index_step = if leaf.stride < 0 { -step } else { step };
        terms.push(Term {
            stride: leaf.stride.abs(),
            top: leaf.extent - 1,
            index_step,
            reach_below: 0,
            gcd_below: 0,
        });
        step *= leaf.extent;
    }
    terms.sort_unstable_by_key(|term| (term.stride, term.index_step));
    let (mut reach, mut gcd) = (0, 0);
    for term in &mut terms {
        (term.reach_below, term.gcd_below) = (reach, gcd);
        (reach, gcd) = (reach + term.top * term.stride, gcd.gcd(&term.stride));
    }
    terms
}

struct Search {
    /// Whether digits are differences of two coordinates, and so may be negative.
    signed: bool,
    steps_left: i64,
    /// The digits of a solution, from the smallest stride up.
    digits: SmallVec<[i64; 8]>,
}

impl Search {
    fn new(signed: bool) -> Self {
        Self { signed, steps_left: MAX_ENUMERATION, digits: SmallVec::new() }
    }

    /// Solves for `terms`, whose strides are positive, with the last digit at least `lowest`.
    fn solve(&mut self, terms: &[Term], target: i128, lowest: i64) -> bool {
        let Some((term, below)) = terms.split_last() else { return target == 0 };
        let (stride, reach) = (i128::from(term.stride), i128::from(term.reach_below));
        let mut digit = Integer::div_ceil(&(target - reach), &stride).max(lowest.into());
        let highest =
            Integer::div_floor(&(target + if self.signed { reach } else { 0 }), &stride).min(term.top.into());
        let mut step = 1;
        if digit < highest && term.gcd_below > 1 {
            // What is left must be a multiple of the smaller strides' divisor.
            let bezout = stride.extended_gcd(&term.gcd_below.into());
            if target % bezout.gcd != 0 {
                return false;
            }
            step = i128::from(term.gcd_below) / bezout.gcd;
            digit += ((target / bezout.gcd) % step * bezout.x - digit).rem_euclid(step);
        }
        let next_lowest = below.last().filter(|_| self.signed).map_or(0, |next| -next.top);
        while digit <= highest {
            self.steps_left -= 1;
            if self.steps_left < 0 {
                return false;
            }
            if self.solve(below, target - digit * stride, next_lowest) {
                self.digits.push(digit as i64);
                return true;
            }
            digit += step;
        }
        false
    }
}

impl Layout {
    /// Whether all coordinates have different offsets. It takes one sort of the leaves for any view that was cut,
    /// permuted or flipped from a compact layout.
    ///
    /// ```
    /// # use cosize_layout::{Layout, OneToOne};
    /// assert_eq!(Layout::new((3, 2), (2, 3))?.one_to_one(), OneToOne::Proved);
    /// assert_eq!(
    ///     Layout::new((4, 3), (2, 3))?.one_to_one().to_string(),
    ///     "not one-to-one: coordinates (3,0) and (0,2) both have offset 6"
    /// );
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn one_to_one(&self) -> OneToOne {
        if self.size() == 0 {
            return OneToOne::Proved;
        }
        let (terms, mut search) = (terms(self), Search::new(true));
        for (position, term) in terms.iter().enumerate() {
            if term.stride == 0 {
                return self.collision(&terms, &[1]);
            }
            // Two coordinates differ, and this is the largest stride at which they do.
            if term.stride <= term.reach_below && search.solve(&terms[..=position], 0, 1) {
                return self.collision(&terms, &search.digits);
            }
        }
        if search.steps_left < 0 { OneToOne::Unknown } else { OneToOne::Proved }
    }

    /// Splits differences of digits into two coordinates.
    fn collision(&self, terms: &[Term], differences: &[i64]) -> OneToOne {
        let steps = || terms.iter().zip(differences).map(|(term, difference)| term.index_step * difference);
        let ahead: i64 = steps().filter(|step| *step > 0).sum();
        let behind: i64 = -steps().filter(|step| *step < 0).sum::<i64>();
        match (self.coord_of(ahead.min(behind)), self.coord_of(ahead.max(behind)), self.at(ahead)) {
            (Ok(first), Ok(second), Ok(offset)) => OneToOne::Collision { first, second, offset },
            _ => unreachable!("each digit is below its extent"),
        }
    }

    /// A coordinate that has this offset, nested like the shape.
    ///
    /// Law: `at_coord(locate(offset)) = offset`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let layout = Layout::new((3, 5), (-7, 1))?;
    /// let coord = layout.locate(-11)?;
    /// assert_eq!(coord.to_string(), "(2,3)");
    /// assert_eq!(layout.at_coord(&coord)?, -11);
    /// assert!(layout.locate(5).is_err());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn locate(&self, offset: i64) -> Result<IntTuple> {
        let (mut terms, mut search) = (terms(self), Search::new(false));
        terms.retain(|term| term.stride != 0);
        // Count from the coordinate with the lowest offset.
        let backwards = || terms.iter().filter(|term| term.index_step < 0);
        let lowest: i64 = backwards().map(|term| -term.top * term.stride).sum();
        let start: i64 = backwards().map(|term| -term.top * term.index_step).sum();
        if self.size() > 0 && search.solve(&terms, i128::from(offset) - i128::from(lowest), 0) {
            let steps = terms.iter().zip(&search.digits).map(|(term, digit)| term.index_step * digit);
            self.coord_of(start + steps.sum::<i64>())
        } else if search.steps_left < 0 {
            Err(LayoutError::limit("the search for a coordinate", MAX_ENUMERATION))
        } else {
            Err(LayoutError::NoSuchOffset { layout: Box::new(self.clone()), offset })
        }
    }

    /// Whether the offsets fill one range, each once, in any order.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// assert!(Layout::new((3, 5), (5, -1))?.is_contiguous());
    /// assert!(!Layout::new((3, 5), (6, 1))?.is_contiguous());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn is_contiguous(&self) -> bool {
        self.size() == 0 || terms(self).iter().all(|term| term.stride == term.reach_below + 1)
    }
}
