//! Pointers as CuTe prints them. A swizzle on a pointer acts on its address in bytes, not on an offset in elements.

use alloc::format;
use core::ops::Range;

use super::lex::{quoted, syntax_error};
use super::operands::Operands;
use super::{ExprError, Value};
use crate::{LayoutError, OffsetLayout, Result, Swizzle, SwizzledLayout};

const BYTE: i64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    /// The width of a stored element.
    bits: i64,
    /// How many offsets share a stored element.
    sparsity: i64,
    /// In bytes. One that is not given is 0.
    address: i64,
    /// Where an element narrower than a byte starts in it.
    bit: i64,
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
fn read_address(text: &str) -> Option<(i64, i64)> {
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

impl Pointer {
    /// The Python DSL names the element: `f16`, `bf16`, `i8`, `f8E4M3FN`.
    pub(super) fn to_element(name: &str) -> Option<Self> {
        let width =
            ["f", "bf", "tf", "i", "si", "ui", "u"].iter().find_map(|kind| name.strip_prefix(kind))?;
        // The name does not say whether a boolean is stored in a bit or in a byte.
        let (bits, _) = leading_number(width).filter(|&(bits, _)| bits > 1)?;
        Some(Self { bits, sparsity: 1, address: 0, bit: 0 })
    }

    /// The pointer that C++ prints, if one starts here, and where it ends. The `_` that joins it to a swizzle is a
    /// part of it.
    pub(super) fn lex(text: &str, start: usize) -> Result<Option<(Self, usize)>, ExprError> {
        let Some((pointer, rest)) = Self::without_address(&text[start..]) else { return Ok(None) };
        let end = |rest: &str| text.len() - rest.len();
        let Some(inside) = rest.trim_start().strip_prefix('(') else { return Ok(Some((pointer, end(rest)))) };
        // glibc prints a null pointer in brackets of its own.
        let inside = inside.strip_prefix("(nil)").unwrap_or(inside);
        let Some((address, after)) = inside.split_once(')') else {
            let opening = end(rest.trim_start());
            return Err(syntax_error(opening..opening + 1, "mismatched nesting: this `(` has no `)`".into()));
        };
        let Some((byte, bit)) = read_address(address.trim()) else {
            let message = format!("{} is not an address, such as `0x7f00` or `unset`", quoted(address));
            return Err(syntax_error(end(inside)..end(after) - 1, message));
        };
        Ok(Some((Self { address: byte, bit, ..pointer }, end(after))))
    }

    fn without_address(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix('_').unwrap_or(text);
        let (sparsity, text) = enclosed(text, "smem_sparse<", ">_").unwrap_or((1, text));
        let spaces = ["smem_", "gmem_", "rmem_"];
        let text = spaces.iter().find_map(|space| text.strip_prefix(space)).unwrap_or(text);
        let text = text.strip_prefix("sub").unwrap_or(text).strip_prefix("ptr")?;
        let spellings = [("[", "b]"), ("_", "b"), ("_flag_bits<", ">")];
        let (bits, rest) = spellings.iter().find_map(|(open, close)| enclosed(text, open, close))?;
        Some((Self { bits, sparsity, address: 0, bit: 0 }, rest))
    }

    /// Its operands in [`swizzled`].
    pub(super) fn numbers(self) -> [i64; 4] {
        [self.bits, self.sparsity, self.address, self.bit]
    }
}

pub(super) fn without_swizzle(span: Range<usize>) -> ExprError {
    let message = "a pointer is read only right after its swizzle, as in `Sw<3,4,3> o smem_ptr[16b](unset) o 64:1`; \
                   leave out one that has no swizzle before it";
    syntax_error(span, message.into())
}

/// `swizzle o pointer o layout`, in elements. Offsets count from the last address where the swizzle's pattern starts.
pub(super) fn swizzled(operands: &Operands) -> Result<Value> {
    let (on_bytes, layout): (Swizzle, OffsetLayout) = (operands.get(0)?, operands.get(5)?);
    let [bits, sparsity, address, bit]: [i64; 4] =
        [operands.get(1)?, operands.get(2)?, operands.get(3)?, operands.get(4)?];
    if sparsity.count_ones() != 1 {
        return Err(LayoutError::invalid("a pointer's sparsity", sparsity, "a power of two"));
    }
    if on_bytes.bits() == 0 {
        return Ok(SwizzledLayout::new(on_bytes, layout).into());
    }
    if bits.count_ones() != 1 || bits.ilog2() > on_bytes.base() + BYTE.ilog2() {
        let expected = "a power of two, and no more than the swizzle keeps together: 8 * 2^base";
        return Err(LayoutError::invalid(
            "the width in bits of a swizzled pointer's element",
            bits,
            expected,
        ));
    }
    let swizzle = on_bytes.recast(BYTE, bits)?.recast(sparsity, 1)?;

    let period = 1_i128 << (on_bytes.base() + on_bytes.bits() + on_bytes.shift().unsigned_abs());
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
