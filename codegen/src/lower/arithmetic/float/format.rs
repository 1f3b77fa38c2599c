//! Signs, exponents and mantissas. An f32 has bits to read. An f64 has none, so it is scaled and compared.

use crate::dtype::Dtype;
use crate::lane::Reg;
use crate::scalar::Unary;

/// `single` for an f32, and `double` for an f64.
pub fn by_width<T>(x: Reg<'_>, single: T, double: T) -> T {
    if x.dtype() == Dtype::F32 { single } else { double }
}

/// The bits of a mantissa, with the hidden one.
pub fn digits(x: Reg<'_>) -> i32 {
    by_width(x, f32::MANTISSA_DIGITS, f64::MANTISSA_DIGITS) as i32
}

/// The exponent of the greatest float. The least normal one has one minus this.
pub fn top_exponent(x: Reg<'_>) -> i32 {
    by_width(x, f32::MAX_EXP, f64::MAX_EXP) - 1
}

pub fn two_to(exponent: i32) -> f64 {
    libm::scalbn(1.0, exponent)
}

pub fn abs(x: Reg<'_>) -> Reg<'_> {
    x.unary(Unary::Abs)
}

/// A whole number that is nearest, or next to it where `x` is close to a half.
pub fn nearest(x: Reg<'_>) -> Reg<'_> {
    (x + 0.5).unary(Unary::Floor)
}

/// The bits of the value as an f32. That keeps an f64's sign and whether it is NaN.
fn single_bits(x: Reg<'_>) -> Reg<'_> {
    x.convert(Dtype::F32).word()
}

/// Compilers fold `x != x`, so this looks at the bits.
pub fn is_nan(x: Reg<'_>) -> Reg<'_> {
    (single_bits(x) & 0x7fff_ffff).gt(0x7f80_0000)
}

pub fn is_sign_negative(x: Reg<'_>) -> Reg<'_> {
    single_bits(x).ge(0x8000_0000)
}

/// Whether `x` is finite, and of at least the magnitude `least`.
pub fn is_finite_from(x: Reg<'_>, least: f64) -> Reg<'_> {
    if x.dtype() == Dtype::F64 {
        return abs(x).ge(least) & abs(x).le(f64::MAX) & !is_nan(x);
    }
    let least = (least as f32).to_bits() << 1;
    ((x.word() << 1) - least).lt(0xff00_0000 - least)
}

pub fn negate(x: Reg<'_>) -> Reg<'_> {
    if x.dtype() == Dtype::F32 { (x.sign_kept().word() ^ 0x8000_0000).bitcast(Dtype::F32) } else { -x }
}

/// `x`, negated if `sign` has its sign bit set.
pub fn times_sign<'b>(x: Reg<'b>, sign: Reg<'b>) -> Reg<'b> {
    match x.dtype() {
        Dtype::F32 => (x.word() ^ (sign.word() & 0x8000_0000)).bitcast(Dtype::F32),
        _ => x.unless(is_sign_negative(sign), -x),
    }
}

/// The magnitude of a float, as `mantissa * 2^exponent`.
#[derive(Clone, Copy)]
pub struct Parts<'b> {
    /// From 1 up to 2.
    pub mantissa: Reg<'b>,
    /// An i32.
    pub exponent: Reg<'b>,
    /// Whether it is finite and, to this device, not zero. Otherwise the other two mean nothing.
    pub is_regular: Reg<'b>,
}

impl<'b> Parts<'b> {
    pub fn of(x: Reg<'b>) -> Self {
        if x.dtype() == Dtype::F64 {
            let exponent = x.builder().call("exponent", [x], |[x]| double_exponent(abs(x)));
            let mantissa = scale(abs(x), -exponent);
            let is_regular = is_finite_from(mantissa, 1.0);
            return Self { mantissa: mantissa.or_else(is_regular, 1), exponent, is_regular };
        }
        let is_tiny = abs(x).lt(f64::from(f32::MIN_POSITIVE));
        let normal = x.unless(is_tiny, x * two_to(24));
        let field = ((normal.word() >> 23) & 0xff).bitcast(Dtype::I32);
        Self {
            mantissa: ((normal.word() & 0x7f_ffff) | 0x3f80_0000).bitcast(Dtype::F32),
            exponent: field - field.like(127).unless(is_tiny, 127 + 24),
            is_regular: is_finite_from(normal, f32::MIN_POSITIVE.into()),
        }
    }

    /// `x`, whose parts these are, with its sign and its kind but no exponent.
    pub fn tamed(self, x: Reg<'b>) -> Reg<'b> {
        times_sign(self.mantissa, x).or_else(self.is_regular, x)
    }
}

fn double_exponent(mut x: Reg<'_>) -> Reg<'_> {
    // Scale into the range of f32, whose exponent can be read.
    let zero = x.builder().constant(0).bitcast(Dtype::I32);
    let mut exponent = zero;
    for step in [512, 256, 256, 128, 64] {
        let (large, small) = (x.gt(two_to(step)), x.lt(two_to(-step)));
        x = x * x.like(1).unless(large, two_to(-step)).unless(small, two_to(step));
        exponent = exponent + zero.unless(large, f64::from(step)).unless(small, f64::from(-step));
    }
    let last = (single_bits(x) >> 23).bitcast(Dtype::I32) - 127;
    // Rounding to f32 may have reached the next power.
    exponent + last.unless(x.lt(single_power(last).convert(Dtype::F64)), last - 1)
}

/// 2^n as an f32, for an i32 that its exponent can hold.
fn single_power(n: Reg<'_>) -> Reg<'_> {
    ((n + 127) << 23).bitcast(Dtype::F32)
}

/// `x * 2^n`, for any i32 `n`. It rounds only where the result is denormal.
pub fn scale<'b>(x: Reg<'b>, n: Reg<'b>) -> Reg<'b> {
    x.builder().call("scale", [x, n], |[x, n]| {
        let power = |n: Reg<'b>| match x.dtype() {
            Dtype::F32 => single_power(n),
            _ => {
                let [coarse, fine] = [n >> 4, n & 15].map(|n| single_power(n).convert(Dtype::F64));
                let root = (0..3).fold(coarse, |power, _| power * power);
                root * fine * root
            }
        };
        // In two halves, since 2^n may itself be out of range.
        let top = f64::from(top_exponent(x));
        let n = n.max(2.0 - 2.0 * top).min(2.0 * top);
        x * power(n >> 1) * power(n - (n >> 1))
    })
}
