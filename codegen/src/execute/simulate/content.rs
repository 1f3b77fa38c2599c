//! Values of which some bits may come from unwritten memory.
//!
//! Narrow elements share a word with padding that nothing writes, so it takes single bits to tell a use of the one
//! from a use of the other.

use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar};

/// What a thread has in a register.
#[derive(Clone, Copy)]
pub struct Content {
    pub value: Scalar,
    /// The bits of `value` that a device might have otherwise.
    pub unknown: u64,
    /// The line that read the unknown bits.
    pub read_at: u32,
}

impl From<Scalar> for Content {
    fn from(value: Scalar) -> Self {
        Self { value, unknown: 0, read_at: 0 }
    }
}

impl Content {
    pub fn unknown(dtype: Dtype, read_at: u32) -> Self {
        Self {
            value: Scalar::from_bits(dtype, 0),
            unknown: Scalar::from_bits(dtype, u64::MAX).bits(),
            read_at,
        }
    }

    /// The value if all of it is known, or else the line that read the rest.
    pub fn known(self) -> Result<Scalar, u32> {
        if self.unknown == 0 { Ok(self.value) } else { Err(self.read_at) }
    }

    /// Applies `op`, in which any bit may affect every other.
    pub fn mixed(self, op: impl Fn(Scalar) -> Scalar) -> Self {
        let value = op(self.value);
        self.known().map_or_else(|read_at| Self::unknown(value.dtype(), read_at), |_| value.into())
    }

    /// Applies `op`, which only moves, repeats or drops bits.
    fn moved(self, op: impl Fn(Scalar) -> Scalar) -> Self {
        let unknown = match self.unknown {
            0 => 0,
            unknown => op(Scalar::from_bits(self.value.dtype(), unknown)).bits(),
        };
        Self { value: op(self.value), unknown, ..self }
    }

    pub fn bitcast(self, to: Dtype) -> Self {
        self.moved(|value| Scalar::from_bits(to, value.bits()))
    }

    pub fn cast(self, to: Dtype) -> Self {
        let cast = |value: Scalar| value.cast(to);
        if self.value.dtype().is_float() || to.is_float() { self.mixed(cast) } else { self.moved(cast) }
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        let (value, either) = (self.value.binary(op, other.value), self.unknown | other.unknown);
        let read_at = if self.unknown == 0 { other.read_at } else { self.read_at };
        let (a, b) = (self.value.bits(), other.value.bits());
        let unknown = match op {
            _ if either == 0 => 0,
            Binary::And => either & (a | self.unknown) & (b | other.unknown),
            Binary::Or => either & (!a | self.unknown) & (!b | other.unknown),
            Binary::Xor => either,
            Binary::Shl | Binary::Shr if other.unknown == 0 => {
                return self.moved(|value| value.binary(op, other.value));
            }
            _ => return Self::unknown(value.dtype(), read_at),
        };
        Self { value, unknown, read_at }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// A content with about four unknown bits, and every value that it may stand for.
    fn draw(rng: &mut Rng, dtype: Dtype) -> (Content, Vec<Scalar>) {
        let unknown = if rng.u8(..4) == 0 { 0 } else { rng.u8(..) };
        let value = Scalar::from_bits(dtype, rng.u64(..));
        let possible = (0..=u8::MAX).filter(|flipped| flipped & !unknown == 0);
        let possible = possible.map(|flipped| Scalar::from_bits(dtype, value.bits() ^ u64::from(flipped)));
        (Content { value, unknown: unknown.into(), read_at: 1 }, possible.collect())
    }

    /// The bits in which some of `results` differ from `content`.
    fn varying(content: Content, results: impl Iterator<Item = Scalar>) -> u64 {
        results.fold(0, |bits, result| bits | (result.bits() ^ content.value.bits()))
    }

    #[test]
    fn bits_that_can_vary_are_unknown_and_packing_loses_no_others() {
        use Binary::*;
        let mut rng = Rng::with_seed(1);
        for dtype in [Dtype::U8, Dtype::I8].repeat(100) {
            let (a, all_a) = draw(&mut rng, dtype);
            for op in [And, Or, Xor, Shl, Shr, Add, Mul, Min, Lt] {
                let (b, all_b) = draw(&mut rng, dtype);
                let result = a.binary(op, b);
                let varying =
                    varying(result, all_a.iter().flat_map(|a| all_b.iter().map(|&b| a.binary(op, b))));
                assert_eq!(varying & !result.unknown, 0, "{op:?}");
                if matches!(op, And | Or | Xor) || (matches!(op, Shl | Shr) && b.unknown == 0) {
                    assert_eq!(varying, result.unknown, "{op:?}");
                }
            }
            for to in Dtype::ALL {
                let result = a.cast(to);
                let varying = varying(result, all_a.iter().map(|a| a.cast(to)));
                assert_eq!(varying & !result.unknown, 0, "{dtype:?} as {to:?}");
                assert!(!to.is_integer() || varying == result.unknown, "{dtype:?} as {to:?}");
            }
        }
    }
}
