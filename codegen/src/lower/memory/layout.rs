//! A layout, evaluated in a shader.

use crate::lane::Reg;
use crate::lower::Number;
use crate::scalar::Binary;

/// `start` plus the offset of `index`, given the extent and the stride of each leaf. The last leaf's extent is not
/// needed. The sum has the type of `start`, and wraps.
pub fn offset<'a>(
    start: Number<'a>,
    mut index: Reg<'a>,
    leaves: impl Iterator<Item = (Option<Reg<'a>>, Number<'a>)>,
) -> Number<'a> {
    leaves.fold(start, |sum, (extent, stride)| {
        let mut digit = index;
        if let Some(extent) = extent {
            index = digit / extent;
            digit = if extent.known().is_some() { digit % extent } else { digit - index * extent };
        }
        sum.binary(Binary::Add, Number::from(digit).cast(sum.dtype).binary(Binary::Mul, stride))
    })
}
