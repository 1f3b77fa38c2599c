//! Which bits of a u32 may be set. That is how a thread's neighbours along `k` come to share `k / 32`, and its loads.

use super::*;

/// The bits that may be set in `expr`, given those of its operands. Of a constant, those are its value.
pub fn possible(expr: Expr, of: impl Fn(Id<Register>) -> (u32, bool)) -> u32 {
    let up_to = |most: u64| u32::try_from(most).map_or(u32::MAX, |most| low_bits(32 - most.leading_zeros()));
    match expr {
        Expr::Constant(value) => value.bits() as u32,
        Expr::Select { then, otherwise, .. } => of(then).0 | of(otherwise).0,
        Expr::Binary(op, a, b) => {
            let [(a, _), (b, is_constant)] = [a, b].map(of);
            match op {
                Binary::And => a & b,
                Binary::Or | Binary::Xor => a | b,
                Binary::Add if a & b == 0 => a | b,
                Binary::Add => up_to(u64::from(a) + u64::from(b)) & !low_bits((a | b).trailing_zeros()),
                Binary::Sub => !low_bits((a | b).trailing_zeros()),
                Binary::Mul => {
                    up_to(u64::from(a) * u64::from(b)) & !low_bits(a.trailing_zeros() + b.trailing_zeros())
                }
                Binary::Shl if is_constant && b < 32 => a << b,
                Binary::Shr if is_constant && b < 32 => a >> b,
                _ => u32::MAX,
            }
        }
        _ => u32::MAX,
    }
}

fn low_bits(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
}

/// A simpler form of `a op constant`, on u32s, that follows from the bits which `a` may have.
pub fn with_constant(op: Binary, a: Reg<'_>, constant: u32) -> Option<Reg<'_>> {
    let (base, offset) = a.split();
    // The part of the offset that cannot carry out of some number of low bits, up to `most`.
    let settled = |most: u32| {
        let fits =
            |mask: &u32| u64::from(base.possible() & mask) + u64::from(offset & mask) <= (*mask).into();
        (1..=most).rev().map(low_bits).find(fits).map(|mask| offset & mask).filter(|&part| part != 0)
    };
    match op {
        Binary::Div | Binary::Rem if constant == 0 => None,
        Binary::Ne if constant & !a.possible() != 0 => Some(a.builder().constant(true)),
        Binary::Lt if a.possible() < constant => Some(a.builder().constant(true)),
        Binary::And if base.possible() & low_bits(32 - constant.leading_zeros()) == 0 => {
            Some(a.like(offset & constant))
        }
        Binary::And if constant == low_bits(constant.count_ones()) => {
            settled(constant.count_ones()).map(|part| ((base + (offset - part)) & constant) + part)
        }
        Binary::Shr if constant < 32 => settled(constant).map(|part| (base + (offset - part)) >> constant),
        Binary::Div => settled(constant.trailing_zeros()).map(|part| (base + (offset - part)) / constant),
        Binary::Rem => {
            settled(constant.trailing_zeros()).map(|part| (base + (offset - part)) % constant + part)
        }
        _ => None,
    }
}

impl Reg<'_> {
    /// A u32 as a register plus a constant.
    pub fn split(self) -> (Self, u32) {
        let reg = |id| Reg::new(self.builder(), id);
        match self.expr() {
            Expr::Constant(value) => (self.like(0), value.bits() as u32),
            Expr::Binary(Binary::Add, a, b) if let Some(value) = reg(b).known() => {
                (reg(a), value.bits() as u32)
            }
            _ => (self, 0),
        }
    }

    pub(super) fn possible(self) -> u32 {
        self.builder().possible_bits(self.id())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds a random expression of `x`, and works its value out beside it.
    fn random<'b>(rng: &mut fastrand::Rng, x: (Reg<'b>, u32), depth: u32) -> (Reg<'b>, u32) {
        if depth == 0 {
            return x;
        }
        let (a, value) = random(rng, x, depth - 1);
        let constants =
            [rng.u32(..9), rng.u32(..64), 1 << rng.u32(..32), low_bits(rng.u32(..7)), !rng.u32(..9)];
        let constant = rng.choice(constants).unwrap();
        let (b, other) =
            if rng.u8(..4) == 0 { random(rng, x, depth / 2) } else { (a.like(constant), constant) };
        let count = rng.u32(..7);
        let divisor = rng.u32(1..7) << count;
        match rng.u8(..12) {
            0 | 1 => (a + b, value.wrapping_add(other)),
            2 => (a * b, value.wrapping_mul(other)),
            3 => (a & b, value & other),
            4 => (a ^ b, value ^ other),
            5 => (a << count, value << count),
            6 => (a >> count, value >> count),
            7 => (a - b, value.wrapping_sub(other)),
            8 => (a / divisor, value / divisor),
            9 => (a % divisor, value % divisor),
            10 => (a.or_else(a.differs(b), 1), if value == other { 1 } else { value }),
            _ => (a.or_else(a.lt(b), b), value.min(other)),
        }
    }

    fn evaluate(reg: Reg<'_>, x: u32) -> Scalar {
        let of = |id| evaluate(Reg::new(reg.builder(), id), x);
        match reg.expr() {
            Expr::Constant(value) => value,
            Expr::Binary(op, a, b) => of(a).binary(op, of(b)),
            Expr::Select { condition, then, otherwise } => {
                of(if of(condition).bits() == 1 { then } else { otherwise })
            }
            _ => x.into(),
        }
    }

    #[test]
    fn simpler_forms_have_the_same_values() {
        let (builder, rng) = (Builder::new(false), &mut fastrand::Rng::with_seed(0));
        let unknown = builder.constant(1).opaque();
        for _ in 0..20_000 {
            let x = rng.u32(..) >> rng.u32(..32);
            let (reg, value) = random(rng, (unknown, x), 6);
            assert_eq!((evaluate(reg, x), value & !reg.possible()), (value.into(), 0));
        }
    }

    #[test]
    fn neighbours_share_a_quotient_and_know_their_remainders() {
        let builder = Builder::new(false);
        let first = builder.constant(1).opaque() * 16;
        assert!((first + 15) / 32 == first / 32 && (first + 16) / 32 != first / 32);
        assert!((first + 5) % 32 == first % 32 + 5);
        assert_eq!(((first + 21) % 16).known(), Some(5.into()));
    }
}
