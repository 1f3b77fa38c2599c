//! The float types, and numbers that try them.

use cosize::{Dtype, Float};
use cosize_tests::{Convert, Value};
use fastrand::Rng;

#[derive(Clone, Copy)]
pub struct Format {
    /// The bits of a mantissa, with the hidden one.
    pub digits: i32,
    /// The exponent of the greatest number.
    pub top: i32,
    pub round: fn(f64) -> f64,
}

pub fn two_to(exponent: i32) -> f64 {
    2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
}

impl Format {
    pub fn of<T: Float + Convert>() -> Self {
        let (digits, top) = match T::DTYPE {
            Dtype::F16 => (11, 15),
            Dtype::Bf16 => (8, 127),
            Dtype::F32 => (24, 127),
            _ => (53, 1023),
        };
        Self { digits, top, round: |x| T::from_value(Value::Float(x)).value().float() }
    }

    pub fn least_normal(self) -> f64 {
        two_to(1 - self.top)
    }

    pub fn greatest(self) -> f64 {
        (2.0 - two_to(1 - self.digits)) * two_to(self.top)
    }

    /// The distance between neighbours at `x`.
    pub fn unit(self, x: f64) -> f64 {
        let exponent = (x.abs().to_bits() >> 52) as i32 - 1023;
        two_to(exponent.max(1 - self.top) + 1 - self.digits)
    }

    pub fn edges(self) -> Vec<f64> {
        let (least, greatest) = (self.least_normal(), self.greatest());
        let magnitudes = [0.0, 0.5, 1.0, 2.0, 3.0, least, least / 4.0, greatest, f64::INFINITY];
        magnitudes.into_iter().flat_map(|x| [x, -x]).chain([f64::NAN]).collect()
    }

    /// A number of either sign, with this many random bits and an exponent in the range.
    pub fn draw(rng: &mut Rng, digits: i32, exponents: std::ops::RangeInclusive<i32>) -> f64 {
        let mantissa = (rng.u64(..) | 1 << 63) >> (64 - digits);
        let sign = if rng.bool() { 1.0 } else { -1.0 };
        sign * mantissa as f64 * two_to(1 - digits) * two_to(rng.i32(exponents))
    }

    /// A normal number with this many random bits, and any exponent.
    pub fn anywhere(self, rng: &mut Rng, digits: i32) -> f64 {
        Self::draw(rng, digits, 1 - self.top..=self.top)
    }

    /// Any number, with many where functions are hard: at their zeros and poles, and where they overflow.
    pub fn awkward(self, rng: &mut Rng) -> f64 {
        let (digits, overflow) = (self.digits, self.greatest().ln());
        let near = |rng: &mut Rng, x: f64| x * (1.0 + Self::draw(rng, digits, -digits - 1..=-2));
        (self.round)(match rng.u8(..10) {
            0..3 => self.anywhere(rng, digits),
            3..6 => Self::draw(rng, digits, -5..=7),
            6 => f64::from(rng.i32(-70..=70)),
            7 => Self::draw(rng, digits, 0..=40).round() * std::f64::consts::FRAC_PI_2,
            _ => {
                let marks = [1.0, overflow, overflow + 2_f64.ln(), f64::from(self.top + 1)];
                let mark = marks[rng.usize(..4)] * if rng.bool() { 1.0 } else { -1.0 };
                near(rng, mark)
            }
        })
    }
}

pub fn is_identical(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}
