//! 64-bit integers as pairs of u32.

use super::Number;
use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::{Binary, Unary};

#[derive(Clone, Copy)]
pub struct Wide<'b> {
    pub low: Reg<'b>,
    pub high: Reg<'b>,
}

pub fn binary<'b>(op: Binary, a: Number<'b>, b: Number<'b>) -> Number<'b> {
    let signed = a.dtype.is_signed();
    let (x, y) = (Wide::of(a), Wide::of(b));
    let result = match op {
        Binary::Eq => return x.equals(y).into(),
        Binary::Ne => return (!x.equals(y)).into(),
        Binary::Lt => return x.lt(y, signed).into(),
        Binary::Le => return (!y.lt(x, signed)).into(),
        Binary::Min | Binary::Minimum => x.or_else(x.lt(y, signed), y),
        Binary::Max | Binary::Maximum => y.or_else(x.lt(y, signed), x),
        Binary::Add => x.add(y),
        Binary::Sub => x.sub(y),
        Binary::Mul => x.mul(y),
        Binary::Shl => x.shl(b.low & 63),
        Binary::Shr => x.shr(b.low & 63, signed),
        Binary::Div | Binary::Rem => {
            let [x_negative, y_negative] = [x, y].map(|value| value.is_negative(signed));
            let (quotient, remainder) = x.negated_if(x_negative).divide(y.negated_if(y_negative));
            match op {
                Binary::Div => quotient.negated_if(x_negative ^ y_negative),
                _ => remainder.negated_if(x_negative),
            }
        }
        _ => Wide { low: x.low.binary(op, y.low), high: x.high.binary(op, y.high) },
    };
    result.number(a.dtype)
}

impl<'b> Wide<'b> {
    /// Any integer or bool, extended by its sign.
    pub fn of(number: Number<'b>) -> Self {
        let low = number.low.word();
        let extension = || if number.dtype.is_signed() { (number.low >> 31).word() } else { low.like(0) };
        Self { low, high: number.high.unwrap_or_else(extension) }
    }

    pub fn small(low: Reg<'b>) -> Self {
        Self { low, high: low.like(0) }
    }

    pub fn number(self, dtype: Dtype) -> Number<'b> {
        Number::from_stored(dtype, self.low, Some(self.high))
    }

    fn or_else(self, condition: Reg<'b>, other: Self) -> Self {
        Self { low: self.low.or_else(condition, other.low), high: self.high.or_else(condition, other.high) }
    }

    fn equals(self, other: Self) -> Reg<'b> {
        self.low.equals(other.low) & self.high.equals(other.high)
    }

    fn lt(self, other: Self, signed: bool) -> Reg<'b> {
        let [a, b] = [self.high, other.high].map(|high| if signed { high.bitcast(Dtype::I32) } else { high });
        a.lt(b) | (a.equals(b) & self.low.lt(other.low))
    }

    pub fn is_negative(self, signed: bool) -> Reg<'b> {
        self.high.bitcast(Dtype::I32).lt(0) & self.high.builder().constant(signed)
    }

    pub fn negated_if(self, condition: Reg<'b>) -> Self {
        Self::small(self.low.like(0)).sub(self).or_else(condition, self)
    }

    pub fn add(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { low, high: self.high + other.high + low.lt(self.low).word() }
    }

    fn sub(self, other: Self) -> Self {
        Self { low: self.low - other.low, high: self.high - other.high - self.low.lt(other.low).word() }
    }

    pub fn mul(self, other: Self) -> Self {
        let ([a0, a1], [b0, b1]) = (halves(self.low), halves(other.low));
        let middle = a1 * b0 + ((a0 * b0) >> 16);
        let carried = a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xffff)) >> 16);
        Self { low: self.low * other.low, high: carried + self.low * other.high + self.high * other.low }
    }

    /// `count` is below 64.
    pub fn shl(self, count: Reg<'b>) -> Self {
        let within = count & 31;
        let low = self.low << within;
        // Two shifts, because one of 32 is not defined.
        let high = (self.high << within) | ((self.low >> 1) >> (within ^ 31));
        Self { low, high }.or_else(count.lt(32), Self { low: low.like(0), high: low })
    }

    /// `count` is below 64.
    pub fn shr(self, count: Reg<'b>, signed: bool) -> Self {
        let within = count & 31;
        let top = if signed { self.high.bitcast(Dtype::I32) } else { self.high };
        let (high, fill) = ((top >> within).word(), ((top >> 31) >> 1).word());
        let low = (self.low >> within) | ((self.high << 1) << (within ^ 31));
        Self { low, high }.or_else(count.lt(32), Self { low: high, high: fill })
    }

    pub fn count_bits(self, op: Unary) -> Reg<'b> {
        let (low, high) = (self.low.unary(op), self.high.unary(op));
        match op {
            Unary::LeadingZeros => high + low.or_else(self.high.equals(0), 0),
            Unary::TrailingZeros => low + high.or_else(self.low.equals(0), 0),
            _ => low + high,
        }
    }

    /// The unsigned quotient and remainder, with no loop. A divisor of zero counts as one.
    fn divide(self, divisor: Self) -> (Self, Self) {
        let is_small = divisor.high.equals(0);
        let divisor = Self { low: divisor.low.unless(is_small & divisor.low.equals(0), 1), ..divisor };
        let small = divisor.low.max(1);
        // A large divisor is cut to its top 32 bits. The estimate that gives, less one, is short by at most one.
        let shift = divisor.high.unary(Unary::LeadingZeros) & 31;
        let halved = self.shr(shift.like(1), false);
        let dividend = Self { low: self.low, high: self.high % small }.or_else(is_small, halved);
        let digit = dividend.divide_narrowing(small.or_else(is_small, divisor.shl(shift).high));
        let estimate = Self::small((digit >> (shift ^ 31)).max(1) - 1);
        let is_short = !self.sub(estimate.mul(divisor)).lt(divisor, false);
        let quotient = Self { low: digit, high: self.high / small }
            .or_else(is_small, estimate.add(Self::small(is_short.word())));
        (quotient, self.sub(quotient.mul(divisor)))
    }

    /// Long division in 16-bit digits, for a quotient that fits 32 bits: `high < divisor`.
    fn divide_narrowing(self, divisor: Reg<'b>) -> Reg<'b> {
        let shift = divisor.unary(Unary::LeadingZeros) & 31;
        let (dividend, divisor) = (self.shl(shift), divisor << shift);
        let [divisor_low, divisor_high] = halves(divisor);
        let (mut rest, mut quotient) = (dividend.high, divisor.like(0));
        for next in halves(dividend.low).into_iter().rev() {
            // With the divisor's top bit set, a guess from the leading digits is at most two too large.
            let mut digit = rest / divisor_high.max(1);
            for _ in 0..2 {
                let left = rest - digit * divisor_high;
                let too_large =
                    digit.gt(0xffff) | (left.le(0xffff) & (digit * divisor_low).gt((left << 16) | next));
                digit = digit - too_large.word();
            }
            rest = ((rest << 16) | next) - digit * divisor;
            quotient = (quotient << 16) | digit;
        }
        quotient
    }
}

fn halves(word: Reg<'_>) -> [Reg<'_>; 2] {
    [word & 0xffff, word >> 16]
}
