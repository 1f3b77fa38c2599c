//! Rust's `as` between any two element types.

use super::wide::Wide;
use super::{Number, float, is_half, is_wide, lane_type};
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Binary, Scalar, Unary};

const TWO_TO_32: f64 = 4_294_967_296.0;

impl<'b> Number<'b> {
    pub fn cast(self, to: Dtype) -> Self {
        let (from, a) = (self.dtype, self.low);
        match (from, to) {
            _ if from == to => self,
            (Dtype::F16, Dtype::F32) => a.unpack_half().into(),
            (Dtype::Bf16, Dtype::F32) => (a << 16).bitcast(to).into(),
            (Dtype::F32, Dtype::F16) => Self { dtype: to, low: round_to_f16(a), high: None },
            (Dtype::F32, Dtype::Bf16) => Self { dtype: to, low: round_to_bf16(a), high: None },
            (Dtype::F64, _) if is_half(to) => Self::from(to_odd(a)).cast(to),
            // Past 24 bits an f16 is infinite anyway.
            (_, Dtype::Bf16) if from.is_integer() && from.size() >= 4 => {
                Self::from(wide_to_float(Wide::of(self), from.is_signed(), to)).cast(to)
            }
            _ if is_half(from) || is_half(to) => self.cast(Dtype::F32).cast(to),
            // As bits, so that a device that flushes the smallest floats to zero does not make them false.
            (Dtype::F32, Dtype::Bool) => (a.word() << 1).differs(0).into(),
            (_, Dtype::Bool) => self.binary(Binary::Ne, self.like(0)),
            _ if from.is_float() && to.is_float() => a.convert(to).into(),
            _ if from.is_float() => saturate(a, to),
            _ if is_wide(from) && to.is_float() => wide_to_float(Wide::of(self), from.is_signed(), to).into(),
            (Dtype::Bool, _) if to.is_float() => {
                let one = a.builder().constant(Scalar::from_int(to, 1));
                one.or_else(a, 0).into()
            }
            _ if to.is_float() => a.convert(to).into(),
            _ => Wide::of(self).number(to),
        }
    }
}

/// An f64 as an f32 whose last bit is set if anything was dropped, so that a second rounding gives what one alone would.
fn to_odd(value: Reg<'_>) -> Reg<'_> {
    let near = value.convert(Dtype::F32);
    let [kept, whole] = [near.convert(Dtype::F64), value].map(|own| own.unary(Unary::Abs));
    ((near.word() - kept.gt(whole).word()) | (kept.gt(whole) | kept.lt(whole)).word()).bitcast(Dtype::F32)
}

/// Rounds to the nearest f16, ties to even. WGSL leaves the rounding of its own conversions to the driver.
fn round_to_f16(value: Reg<'_>) -> Reg<'_> {
    if value.builder().has_exact_floats() {
        return value.pack_half();
    }
    let magnitude = value.word() & 0x7fff_ffff;
    let exponent = magnitude >> 23;
    // Below 2^-14 the result has no hidden bit, and loses one more bit for each step down.
    let is_tiny = exponent.lt(113);
    let digits = ((magnitude & 0x7f_ffff) | 0x80_0000).or_else(is_tiny, magnitude - (112 << 23));
    let dropped = (exponent.like(126) - exponent).min(31).or_else(is_tiny, 13);
    let rounded = round_off(digits, dropped).min(0x7c00).unless(float::is_nan(value), 0x7e00);
    rounded | ((value.word() >> 16) & 0x8000)
}

fn round_to_bf16(value: Reg<'_>) -> Reg<'_> {
    let bits = value.word();
    round_off(bits, bits.like(16)).unless(float::is_nan(value), (bits >> 16) | 0x40)
}

/// `digits >> dropped`, to nearest, ties to even.
fn round_off<'b>(digits: Reg<'b>, dropped: Reg<'b>) -> Reg<'b> {
    let nearly_half = (digits.like(1) << (dropped - 1)) - 1;
    (digits + nearly_half + ((digits >> dropped) & 1)) >> dropped
}

/// A float as an integer type that it fits, without its fraction.
pub fn truncate(value: Reg<'_>, to: Dtype) -> Number<'_> {
    if !is_wide(to) {
        return Number { dtype: to, low: value.convert(lane_type(to)), high: None };
    }
    let magnitude = value.unary(Unary::Abs);
    let high = (magnitude * TWO_TO_32.recip()).unary(Unary::Floor);
    let [low, high] = [magnitude - high * TWO_TO_32, high].map(|part| part.convert(Dtype::U32));
    Wide { low, high }.negated_if(value.lt(0)).number(to)
}

fn saturate(value: Reg<'_>, to: Dtype) -> Number<'_> {
    let (lowest, highest, fitting) = (Scalar::lowest(to), Scalar::highest(to), truncate(value, to));
    let constant = |scalar| Number::constant(value.builder(), scalar);
    // Both bounds are zero or a power of two, so they are exact in any float.
    let bounded = constant(lowest).or_else(value.le(lowest.float()), fitting);
    let bounded = constant(highest).or_else(value.ge((highest.int() + 1) as f64), bounded);
    bounded.like(0).or_else(float::is_nan(value), bounded)
}

/// Gives an f32 for bf16, which is exact but for a last bit like that of [`to_odd`].
fn wide_to_float(value: Wide<'_>, signed: bool, to: Dtype) -> Reg<'_> {
    let negative = value.is_negative(signed);
    let value = value.negated_if(negative);
    let magnitude = if to == Dtype::F64 {
        value.high.convert(to) * TWO_TO_32 + value.low.convert(to)
    } else {
        // The top bits, with the last one set if any below it was, round as the whole number would.
        let kept: u32 = if to == Dtype::F32 { 32 } else { 24 };
        let dropped = (value.low.like(64) - value.count_bits(Unary::LeadingZeros)).max(kept) - kept;
        let inexact = value.count_bits(Unary::TrailingZeros).lt(dropped);
        let top = (value.shr(dropped, false).low | inexact.word()).convert(Dtype::F32);
        top * ((dropped + 127) << 23).bitcast(Dtype::F32)
    };
    magnitude.unless(negative, -magnitude)
}
