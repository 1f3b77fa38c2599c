//! The numbers of axes, as users write them.

use super::AnyTensor;
use crate::error::{Result, invalid};

pub(crate) mod sealed {
    pub trait Number: Copy {
        fn number(self) -> i128;
    }
}

/// The number of an axis: a `usize`, or an `i32` or `isize`, where -1 is the last axis.
pub trait Axis: sealed::Number {}

macro_rules! axes {
    ($($ty:ty),+) => {$(
        impl Axis for $ty {}
        impl sealed::Number for $ty {
            fn number(self) -> i128 {
                self as i128
            }
        }
    )+};
}

axes!(usize, isize, i32);

impl AnyTensor {
    /// The position of an axis that this tensor has.
    pub fn axis(&self, operation: &'static str, axis: impl Axis) -> Result<usize> {
        self.numbered_axis(operation, axis.number())
    }

    pub fn numbered_axis(&self, operation: &'static str, number: i128) -> Result<usize> {
        let rank = self.layout.rank() as i128;
        match (-rank..rank).contains(&number) {
            true => Ok(number.rem_euclid(rank) as usize),
            false => Err(invalid!(operation, "there is no axis {number} in shape {:?}", self.shape())),
        }
    }
}
