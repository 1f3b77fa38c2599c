//! Pointers as CuTe prints them. A swizzle on a pointer acts on its address in bytes, not on an offset in elements.

use super::lex::syntax_error;
use super::operands::Operands;
use super::{ExprError, Value};
use crate::{LayoutError, OffsetLayout, Result, Swizzle, SwizzledLayout};

const BYTE: i64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    /// The width of a stored element.
    pub(super) bits: i64,
    /// How many offsets share a stored element.
    pub(super) sparsity: i64,
    /// Where the text of its address starts and ends, if it has one.
    pub(super) address: Option<(usize, usize)>,
}

/// The number that the text starts with, and the rest.
fn leading_number(text: &str) -> Option<(i64, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

/// The number between two marks at the start of the text, and the rest.
fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<(i64, &'a str)> {
    let (number, rest) = leading_number(text.trim_start().strip_prefix(open)?.trim_start())?;
    Some((number, rest.trim_start().strip_prefix(close)?))
}

/// The byte and the bit. A placeholder, such as `unset` or `...`, stands for an aligned address.
pub(super) fn read_address(text: &str) -> Option<(i64, i64)> {
    let (byte, bit) = text.split_once('.').unwrap_or((text, "0"));
    // On Windows, `%p` prints 16 digits and no prefix.
    let unprefixed = Some(byte).filter(|byte| byte.len() == 16 && byte.starts_with('0'));
    match byte.strip_prefix("0x").or(unprefixed) {
        Some(hex) => {
            Some((u64::from_str_radix(hex, 16).ok()?.try_into().ok()?, bit.parse::<u8>().ok()?.into()))
        }
        None => {
            let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
            (is_name && !text.starts_with(|c: char| c.is_ascii_digit())).then_some((0, 0))
        }
    }
}

/// The width of an element type of C++, of the Python DSL or of its prints: `half_t`, `BFloat16`, `f8E4M3FN`.
pub(super) fn element_bits(name: &str) -> Option<i64> {
    #[rustfmt::skip]
    const NAMED: &[(&str, i64)] = &[
        ("char", 8), ("short", 16), ("int", 32), ("unsigned", 32), ("size_t", 64), ("float", 32), ("double", 64),
        ("half", 16), ("half_t", 16), ("__half", 16), ("__nv_bfloat16", 16), ("uint1b_t", 1),
        ("float_e4m3_t", 8), ("float_e5m2_t", 8), ("float_ue4m3_t", 8), ("float_ue8m0_t", 8),
        ("float_e2m3_t", 6), ("float_e3m2_t", 6), ("float_e2m1_t", 4),
    ];
    #[rustfmt::skip]
    const KINDS: &[&str] = &[
        "f", "bf", "tf", "i", "si", "ui", "u", "int", "uint", "bfloat", "tfloat", "Int", "Uint", "Float", "BFloat", "TFloat",
    ];
    let numbered = |kind: &&str| {
        let (bits, rest) = leading_number(name.strip_prefix(kind)?)?;
        // The name does not say whether a boolean is stored in a bit or in a byte.
        (bits > 1 && (matches!(rest, "" | "_t" | "b_t") || rest.starts_with('E'))).then_some(bits)
    };
    NAMED
        .iter()
        .find(|(known, _)| *known == name)
        .map(|&(_, bits)| bits)
        .or_else(|| KINDS.iter().find_map(numbered))
}

impl Pointer {
    /// The pointer that C++ prints, if one starts here, and where it ends. The `_` that joins it to a swizzle is a
    /// part of it.
    pub(super) fn lex(text: &str, start: usize) -> Option<Result<(Self, usize), ExprError>> {
        let (pointer, rest) = Self::without_address(&text[start..])?;
        let end = |rest: &str| text.len() - rest.len();
        let Some(inside) = rest.trim_start().strip_prefix('(') else { return Some(Ok((pointer, end(rest)))) };
        // glibc prints a null pointer in brackets of its own.
        let inside = inside.strip_prefix("(nil)").unwrap_or(inside);
        let Some((_, after)) = inside.split_once(')') else {
            let opening = end(rest.trim_start());
            return Some(Err(syntax_error(
                opening..opening + 1,
                "mismatched nesting: this `(` has no `)`".into(),
            )));
        };
        Some(Ok((Self { address: Some((end(inside), end(after) - 1)), ..pointer }, end(after))))
    }

    fn without_address<'a>(text: &'a str) -> Option<(Self, &'a str)> {
        let text = text.strip_prefix('_').unwrap_or(text);
        if let Some((bits, rest)) = enclosed(text, "tmem_[", "b]") {
            return Some((Self { bits, sparsity: 1, address: None }, rest));
        }
        let without_space = |text: &'a str| {
            ["smem_", "gmem_", "rmem_"].iter().find_map(|space| text.strip_prefix(space)).unwrap_or(text)
        };
        let text = without_space(text);
        let (sparsity, text) = enclosed(text, "sparse<", ">_").unwrap_or((1, text));
        let text = without_space(text);
        let text = text.strip_prefix("sub").unwrap_or(text).strip_prefix("ptr")?;
        let spellings = [("[", "b]"), ("_", "b"), ("_flag_bits<", ">")];
        let (bits, rest) = spellings.iter().find_map(|(open, close)| enclosed(text, open, close))?;
        Some((Self { bits, sparsity, address: None }, rest))
    }
}

fn is_power_of_two(number: i64) -> bool {
    u64::try_from(number).is_ok_and(u64::is_power_of_two)
}

/// `swizzle o pointer o layout`, in elements. Offsets count from the last address where the swizzle's pattern starts.
pub(super) fn swizzled(operands: &Operands) -> Result<Value> {
    let (on_bytes, layout): (Swizzle, OffsetLayout) = (operands.get(0)?, operands.get(5)?);
    let [bits, sparsity, address, bit]: [i64; 4] =
        [operands.get(1)?, operands.get(2)?, operands.get(3)?, operands.get(4)?];
    if !is_power_of_two(sparsity) {
        return Err(LayoutError::invalid("a pointer's sparsity", sparsity, "a power of two"));
    }
    if on_bytes.bits() == 0 {
        return Ok(SwizzledLayout::new(on_bytes, layout).into());
    }
    if !is_power_of_two(bits) || bits.ilog2() > on_bytes.base() + BYTE.ilog2() {
        let expected = "a power of two, and no more than the swizzle keeps together: 8 * 2^base";
        return Err(LayoutError::invalid(
            "the width in bits of a swizzled pointer's element",
            bits,
            expected,
        ));
    }
    let swizzle = on_bytes.recast(BYTE, bits)?.recast(sparsity, 1)?;

    let period = on_bytes.period();
    let start = i128::from(address) % period * i128::from(BYTE) + i128::from(bit);
    if start % i128::from(bits) != 0 {
        return Err(LayoutError::invalid("a pointer's address", address, "the start of an element"));
    }
    let offset = (start / i128::from(bits) * i128::from(sparsity)).try_into();
    let offset =
        offset.map_err(|_| LayoutError::overflow(format_args!("the offset of address {address}")))?;
    let offset = crate::slice::add_offsets(offset, layout.offset)?;
    Ok(SwizzledLayout { swizzle, offset, layout: layout.layout }.into())
}
