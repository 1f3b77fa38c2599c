//! Exact rewrites, applied as expressions are made. They are what turns a layout's constants into short addresses.

use super::*;

/// A register that equals `expr` and is simpler, if one is known.
pub fn simplify(builder: &Builder, expr: Expr, dtype: Dtype) -> Option<Reg<'_>> {
    let reg = |id| Reg::new(builder, id);
    let known = |id| reg(id).known();
    let folded = match expr {
        Expr::Convert(a) | Expr::Bitcast(a) if reg(a).dtype() == dtype => return Some(reg(a)),
        Expr::Convert(a) => known(a)?.cast(dtype),
        Expr::Bitcast(a) => match reg(a).expr() {
            Expr::Bitcast(inner) => return Some(reg(inner).bitcast(dtype)),
            _ => Scalar::from_bits(dtype, known(a)?.bits()),
        },
        Expr::UnpackHalf(a, half) => match (reg(a).expr(), half) {
            (Expr::Binary(op, word, by), 0)
                if reg(word).dtype() == Dtype::U32
                    && let Some(half) = selects_half(op, known(by)) =>
            {
                return Some(builder.pure(Expr::UnpackHalf(word, half), dtype));
            }
            (Expr::Select { .. }, _) if let Some(value) = masked_half(reg(a), half) => return Some(value),
            // A driver may drop a rounding that is undone at once.
            (Expr::PackHalves(..), _) => {
                return Some(builder.pure(Expr::UnpackHalf(reg(a).opaque().id(), half), dtype));
            }
            _ => Scalar::from_bits(Dtype::F16, known(a)?.bits() >> (16 * half)).cast(dtype),
        },
        Expr::PackHalves(a, None) => Scalar::from_bits(dtype, known(a)?.cast(Dtype::F16).bits()),
        Expr::Binary(Binary::Or, a, b)
            if let (Expr::PackHalves(low, None), Expr::Binary(Binary::Shl, b, by)) =
                (reg(a).expr(), reg(b).expr())
                && let Expr::PackHalves(high, None) = reg(b).expr()
                && known(by) == Some(16.into()) =>
        {
            return Some(builder.pure(Expr::PackHalves(low, Some(high)), dtype));
        }
        Expr::Binary(Binary::Or, a, b) if let Some(word) = rejoined(reg(a), reg(b)) => return Some(word),
        Expr::Unary(op, a) => match reg(a).expr() {
            Expr::Unary(Unary::Not, inner) if op == Unary::Not => return Some(reg(inner)),
            _ => known(a)?.unary(op),
        },
        Expr::Fma([a, b, c]) => known(a)?.mul_add(known(b)?, known(c)?),
        Expr::Select { then, otherwise, .. } if then == otherwise => return Some(reg(then)),
        Expr::Select { condition, then, otherwise } => match (known(condition), reg(then).expr()) {
            (Some(holds), _) => return Some(reg(if holds.bits() == 1 { then } else { otherwise })),
            (_, Expr::Select { condition: same, then, .. }) if same == condition => {
                return Some(reg(then).or_else(reg(condition), reg(otherwise)));
            }
            _ => return None,
        },
        Expr::Binary(op, a, b) => match (known(a), known(b)) {
            (Some(a), Some(b)) => a.binary(op, b),
            (_, Some(constant)) if dtype == Dtype::F32 => return shifted_integer(op, reg(a), constant),
            _ if reg(a).dtype().is_float() => return None,
            (Some(_), _) if is_symmetric(op) => return Some(reg(b).binary(op, reg(a))),
            (Some(zero), _)
                if zero.bits() == 0
                    && matches!(op, Binary::Shl | Binary::Shr | Binary::Div | Binary::Rem) =>
            {
                zero
            }
            (_, Some(constant)) => return with_constant(op, reg(a), constant),
            _ if op == Binary::And && dtype == Dtype::Bool && implies(reg(a), reg(b)) => return Some(reg(a)),
            _ if op == Binary::And
                && dtype == Dtype::Bool
                && matches!(reg(b).expr(), Expr::Unary(Unary::Not, denied) if implies(reg(a), reg(denied))) =>
            {
                false.into()
            }
            _ if a == b && matches!(op, Binary::And | Binary::Or | Binary::Min | Binary::Max) => {
                return Some(reg(a));
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(builder.constant(folded))
}

/// Whether each condition that `conclusion` joins with `&` is among the few that `premise` does.
fn implies<'b>(premise: Reg<'b>, conclusion: Reg<'b>) -> bool {
    const MOST: usize = 12;
    let parts = |whole: Reg<'b>| {
        let mut parts: SmallVec<[_; MOST]> = smallvec![whole];
        while parts.len() < MOST
            && let Some((at, [a, b])) = parts.iter().enumerate().find_map(|(at, part)| match part.expr() {
                Expr::Binary(Binary::And, a, b) => Some((at, [a, b].map(|id| Reg::new(whole.builder(), id)))),
                _ => None,
            })
        {
            parts[at] = a;
            parts.push(b);
        }
        parts
    };
    let known = parts(premise);
    parts(conclusion).iter().all(|part| known.contains(part))
}

/// The word whose low half is `low`, and whose high half has been taken out and put back as `high`.
fn rejoined<'b>(low: Reg<'b>, high: Reg<'b>) -> Option<Reg<'b>> {
    let under = |value: Reg<'b>, (wanted, constant): (Binary, u32)| {
        let Expr::Binary(op, a, b) = value.expr() else { return None };
        let [a, b] = [a, b].map(|id| Reg::new(value.builder(), id));
        (op == wanted && b.known() == Some(constant.into())).then_some(a)
    };
    let word = under(low, (Binary::And, 0xffff))?;
    let steps = [(Binary::Shl, 16), (Binary::And, 0xffff), (Binary::Shr, 16)];
    steps.into_iter().try_fold(high, under).filter(|&own| own == word)
}

/// The half of a word that `op` with this constant leaves in the low half.
fn selects_half(op: Binary, constant: Option<Scalar>) -> Option<u32> {
    match (op, constant.filter(|constant| constant.dtype() == Dtype::U32)?.bits()) {
        (Binary::And, 0xffff) => Some(0),
        (Binary::Shr, 16) => Some(1),
        _ => None,
    }
}

/// A half of `word`, where that is a choice of zero. The whole word is masked, once for both halves, and with a zero that a
/// driver cannot see, so a product with it needs no guard.
fn masked_half(mut word: Reg<'_>, mut half: u32) -> Option<Reg<'_>> {
    let (builder, mut mask) = (word.builder(), None);
    let reg = |id| Reg::new(builder, id);
    loop {
        match word.expr() {
            Expr::Select { condition, then, otherwise } if reg(otherwise).known() == Some(0.into()) => {
                (word, mask) = (reg(then), Some(mask.map_or(reg(condition), |outer| reg(condition) & outer)));
            }
            Expr::Binary(op, whole, by)
                if half == 0
                    && let Some(own) = selects_half(op, reg(by).known()) =>
            {
                (word, half) = (reg(whole), own);
            }
            _ => break,
        }
    }
    let kept = word.or_else(mask?, builder.constant(0).opaque());
    Some(builder.pure(Expr::UnpackHalf(kept.id(), half), Dtype::F32))
}

/// A small integer as an f32, plus or minus a whole `constant`, as in `nibble as f32 - 8.0`. Summed as integers it is as
/// exact, and a product with it needs no guard.
fn shifted_integer(op: Binary, a: Reg<'_>, constant: Scalar) -> Option<Reg<'_>> {
    const SMALL: u32 = 1 << (f32::MANTISSA_DIGITS - 1);
    let (Expr::Convert(integer), Binary::Add | Binary::Sub) = (a.expr(), op) else { return None };
    let (integer, by) = (Reg::new(a.builder(), integer), constant.float());
    let is_exact = integer.possible() < SMALL && by.fract() == 0.0 && by.abs() < SMALL.into();
    is_exact.then(|| integer.binary(op, by as i32 as u32).bitcast(Dtype::I32).convert(Dtype::F32))
}

fn is_symmetric(op: Binary) -> bool {
    use Binary::*;
    matches!(op, Add | Mul | And | Or | Xor | Eq | Ne)
}

fn with_constant(op: Binary, a: Reg<'_>, constant: Scalar) -> Option<Reg<'_>> {
    use Binary::*;
    let (builder, value) = (a.builder(), constant.bits() as u32);
    let all_ones = Scalar::from_int(constant.dtype(), -1) == constant;
    let unsigned = a.dtype() == Dtype::U32;
    Some(match op {
        Add | Sub | Or | Xor | Shl | Shr if value == 0 => a,
        Sub if unsigned => a + value.wrapping_neg(),
        Mul | Div if value == 1 => a,
        And if all_ones => a,
        Mul | And if value == 0 => a.like(0),
        Or if all_ones => builder.constant(constant),
        Rem if value == 1 => a.like(0),
        Lt if unsigned && value == 0 => builder.constant(false),
        Div if unsigned && value.is_power_of_two() => a >> value.ilog2(),
        Rem if unsigned && value.is_power_of_two() => a & (value - 1),
        _ if unsigned && let Some(simpler) = bits::with_constant(op, a, value) => simpler,
        Add | And => match a.expr() {
            Expr::Binary(same, inner, first) if same == op => {
                let both = Reg::new(builder, first).known()?.binary(op, constant);
                Reg::new(builder, inner).binary(op, builder.constant(both))
            }
            _ => return None,
        },
        _ => return None,
    })
}
