//! A layout, evaluated in a shader.

use cosize_layout::{Layout, Leaf};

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

/// The same for leaves that are known, which together have every `index` that matters.
pub fn known_offset<'a>(start: Reg<'a>, index: Reg<'a>, leaves: &[Leaf]) -> Reg<'a> {
    let leaves = leaves.iter().enumerate().map(|(position, leaf)| {
        let extent = (position + 1 < leaves.len()).then(|| index.like(leaf.extent as u32));
        (extent, index.like(leaf.stride as u32).into())
    });
    offset(start.into(), index, leaves).reg()
}

/// The offset of a coordinate for each mode, or of one index for all.
pub fn at<'a>(layout: &Layout, coordinates: &[Reg<'a>]) -> Reg<'a> {
    let zero = coordinates[0].like(0);
    match *coordinates {
        [index] => known_offset(zero, index, layout.coalesce().leaves()),
        _ => layout
            .modes()
            .zip(coordinates)
            .fold(zero, |sum, (mode, &own)| known_offset(sum, own, mode.leaves())),
    }
}

pub fn swizzled((bits, base, shift): (u32, u32, i32), offset: Reg<'_>) -> Reg<'_> {
    let field = (((1_u64 << bits) - 1) << base) as u32;
    match shift.unsigned_abs() {
        32.. => offset,
        distance if shift >= 0 => offset ^ ((offset >> distance) & field),
        distance => offset ^ ((offset & field) << distance),
    }
}
