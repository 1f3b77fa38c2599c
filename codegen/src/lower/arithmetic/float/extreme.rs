//! `minimum` and `maximum`, in which a NaN wins and -0 is below +0.
//!
//! An f32 becomes a *rank*, a u32 of which the greater wins. In a chain or a tree of them, each value is ranked once.
//! The device's own `min` and `max` are cheaper, but may flush a denormal, so they serve only the results of arithmetic.

use super::format::{is_nan, is_sign_negative};
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Binary, Unary};

/// The rank of the infinity that wins. Those above it are NaNs.
const INFINITE: u32 = 0xff00_0001;
/// What takes the infinity that loses to rank 0, and the NaNs beyond it round to the top.
const SHIFT: u32 = 0x7f80_0001;

pub fn extreme<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    let builder = a.builder();
    if a.dtype() == Dtype::F32 && builder.has_exact_floats() && (a.is_computed() || b.is_computed()) {
        // They drop a NaN, which a sum of magnitudes keeps, and cannot make.
        let [a, b] = [a, b].map(|own| builder.parts_of(own).unwrap_or_else(|| [own, own.unary(Unary::Abs)]));
        let best = a[0].accumulate(if op == Binary::Minimum { Binary::Min } else { Binary::Max }, b[0]);
        let size = a[1].accumulate(Binary::Add, b[1]);
        return builder.made_of(best.unless(is_nan(size), f64::NAN), [best, size]);
    }
    if a.dtype() == Dtype::F32 {
        return from_rank(op, rank(op, a).max(rank(op, b)));
    }
    let (low, high) = if op == Binary::Minimum { (a, b) } else { (b, a) };
    let is_ordered = low.lt(high) | (low.equals(high) & is_sign_negative(low));
    a.or_else(is_ordered, b).unless(is_nan(a) | is_nan(b), f64::NAN)
}

/// Takes a float's bits to an i32 that orders as it does, and back.
fn reflected(bits: Reg<'_>) -> Reg<'_> {
    bits ^ ((bits.bitcast(Dtype::I32) >> 31).word() & 0x7fff_ffff)
}

fn rank(op: Binary, value: Reg<'_>) -> Reg<'_> {
    let earlier = value.condition().and_then(Reg::compared).map(|[_, rank]| rank);
    earlier.filter(|&rank| rank.dtype() == Dtype::U32 && from_rank(op, rank) == value).unwrap_or_else(|| {
        let ordered = reflected(value.word());
        if op == Binary::Maximum { ordered + SHIFT } else { ordered.like(SHIFT - 1) - ordered }
    })
}

fn from_rank(op: Binary, rank: Reg<'_>) -> Reg<'_> {
    let ordered = if op == Binary::Maximum { rank - SHIFT } else { rank.like(SHIFT - 1) - rank };
    reflected(ordered).bitcast(Dtype::F32).unless(rank.gt(INFINITE), f64::NAN)
}
