//! Swizzles, and layouts that end in one.

use core::fmt;

use crate::composed::enumerated_cosize;
use crate::recast::recast_factors;
use crate::{IntTuple, Layout, LayoutError, OffsetLayout, OneToOne, Result};

/// CuTe's `Swizzle<bits, base, shift>`: one field of an offset's bits is XORed into another.
///
/// ```text
///              <-- shift -->
///   offset   ..YYY.........ZZZ....      each field is `bits` wide,
///   result   ..YYY.........AAA....      the lowest `base` bits stay, and AAA = ZZZ ^ YYY
/// ```
///
/// With a negative shift the lower field is XORed into the higher.
///
/// Law: a swizzle is its own inverse.
///
/// ```
/// # use cosize_layout::Swizzle;
/// let swizzle = Swizzle::new(2, 1, 3)?;
/// assert_eq!(swizzle.apply(0b11_0_01_1), 0b11_0_10_1);
/// assert!((0..200).all(|offset| swizzle.apply(swizzle.apply(offset)) == offset));
/// # Ok::<(), cosize_layout::LayoutError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle {
    bits: u32,
    base: u32,
    shift: i32,
}

impl Swizzle {
    /// The swizzle that changes nothing.
    pub const IDENTITY: Self = Self { bits: 0, base: 0, shift: 0 };

    /// A swizzle whose two fields do not overlap and lie below the sign bit.
    pub fn new(bits: i64, base: i64, shift: i64) -> Result<Self> {
        if bits.min(base) < 0 {
            return Err(LayoutError::invalid("a swizzle's bits or base", bits.min(base), "at least 0"));
        }
        let top = bits.saturating_add(base).saturating_add(shift.saturating_abs());
        if top > 63 {
            return Err(LayoutError::invalid("a swizzle's bits + base + |shift|", top, "at most 63"));
        }
        if shift.abs() < bits {
            let expected = "at least its bits in size, or the two fields overlap";
            return Err(LayoutError::invalid("a swizzle's shift", shift, expected));
        }
        Ok(Self::from_static(bits as u32, base as u32, shift as i32))
    }

    /// What the macros expand a static swizzle to. It runs at build time, where its panic is a build error.
    #[doc(hidden)]
    pub const fn from_static(bits: u32, base: u32, shift: i32) -> Self {
        assert!(
            shift.unsigned_abs() >= bits && bits as u64 + base as u64 + shift.unsigned_abs() as u64 <= 63
        );
        Self { bits, base, shift }
    }

    /// The width of each field.
    pub const fn bits(self) -> u32 {
        self.bits
    }

    /// How many low bits stay as they are.
    pub const fn base(self) -> u32 {
        self.base
    }

    /// How far the field that is read lies above the field that changes.
    pub const fn shift(self) -> i32 {
        self.shift
    }

    /// The swizzled offset.
    pub const fn apply(self, offset: i64) -> i64 {
        let low_field = (((1_u64 << self.bits) - 1) << self.base) as i64;
        if self.shift >= 0 {
            offset ^ ((offset >> self.shift) & low_field)
        } else {
            offset ^ ((offset & low_field) << -self.shift)
        }
    }

    /// The swizzle of the same bits of the address, when the width of an element changes `from` one value `to`
    /// another. Their ratio must be a power of two, and the swizzle must not split a wide element.
    ///
    /// Law: `recast(from, to).apply(i) * to = apply(i * to / from) * from`, where the division is exact.
    ///
    /// ```
    /// # use cosize_layout::Swizzle;
    /// let on_bytes = Swizzle::new(3, 4, 3)?;
    /// let on_halves = on_bytes.recast(8, 16)?;
    /// assert_eq!(on_halves.to_string(), "Sw<3,3,3>");
    /// assert!((0..999).all(|half| on_halves.apply(half) * 2 == on_bytes.apply(half * 2)));
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn recast(self, from: i64, to: i64) -> Result<Self> {
        let (down, up) = recast_factors(from, to)?;
        let Self { bits, base, shift } = self;
        if bits == 0 {
            return Ok(self);
        }
        if down.count_ones() != 1 || up.count_ones() != 1 || up.ilog2() > base {
            let expected = "the old width times a power of two, of at most the swizzle's base";
            return Err(LayoutError::invalid("the new width", to, expected));
        }
        Self::new(bits.into(), (base + down.ilog2() - up.ilog2()).into(), shift.into())
    }

    /// The one swizzle that is `self` after `inner`, if there is one. [`ComposedLayout`](crate::ComposedLayout) holds
    /// any two.
    ///
    /// Law: `C.apply(i) = self.apply(inner.apply(i))`.
    ///
    /// ```
    /// # use cosize_layout::Swizzle;
    /// let (a, b) = (Swizzle::new(1, 4, 3)?, Swizzle::new(2, 5, 3)?);
    /// assert_eq!(a.compose(b), Some(Swizzle::new(3, 4, 3)?));
    /// assert_eq!(a.compose(a), Some(Swizzle::IDENTITY));
    /// assert_eq!(a.compose(Swizzle::new(1, 0, 1)?), None);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn compose(self, inner: Self) -> Option<Self> {
        // Swizzles are linear over XOR, so single bits decide.
        let (bits, both) = (|| (0..63).map(|bit| 1_i64 << bit), |offset| self.apply(inner.apply(offset)));
        let read = bits().filter(|&bit| both(bit) != bit).fold(0, |field, bit| field | bit);
        let written = bits().fold(0, |field, bit| field | (both(bit) ^ bit));
        if read == 0 {
            return Some(Self::IDENTITY);
        }
        Self::between(read.count_ones(), read.trailing_zeros(), written.trailing_zeros())
            .filter(|one| bits().all(|bit| one.apply(bit) == both(bit)))
    }

    /// The swizzle `S` with `S(layout(i)) = layout(self(i))` below the layout's size, if the layout only moves the two
    /// fields to other bits.
    pub(crate) fn moved_past(self, layout: &Layout) -> Option<Self> {
        let period = i64::try_from(self.period()).ok().filter(|period| layout.size() % period == 0)?;
        let (field, gap) = (1 << self.bits, 1 << (self.shift.unsigned_abs() - self.bits));
        let cuts = Layout::column_major(&[1 << self.base, field, gap, field, layout.size() / period]).ok()?;
        let parts = layout.compose(&cuts).ok()?;
        let place = |position: usize| {
            let stride = match parts.mode(position).ok()?.coalesce().leaves() {
                [leaf] if leaf.stride > 0 && leaf.stride.count_ones() == 1 => i128::from(leaf.stride),
                _ => return None,
            };
            // Every other leaf steps over the field, or stays below it.
            let mut below = 0;
            for (_, part) in parts.modes().enumerate().filter(|&(other, _)| other != position) {
                for leaf in part.leaves().iter().filter(|leaf| leaf.moves()) {
                    if i128::from(leaf.stride) % (stride << self.bits) != 0 {
                        below += i128::from(leaf.extent - 1) * i128::from(u64::try_from(leaf.stride).ok()?);
                    }
                }
            }
            (below < stride).then(|| stride.ilog2())
        };
        let (read, written) = if self.shift > 0 { (3, 1) } else { (1, 3) };
        Self::between(self.bits, place(read)?, place(written)?)
    }

    /// The swizzle whose fields start at these bits.
    fn between(bits: u32, read: u32, written: u32) -> Option<Self> {
        Self::new(bits.into(), read.min(written).into(), i64::from(read) - i64::from(written)).ok()
    }

    /// It keeps each offset in its aligned block of this size.
    pub(crate) fn block(self) -> i128 {
        1 << (self.base + self.bits + self.shift.min(0).unsigned_abs())
    }

    /// Its pattern repeats after this many offsets.
    pub(crate) fn period(self) -> i128 {
        1 << (self.base + self.bits + self.shift.unsigned_abs())
    }
}

impl fmt::Display for Swizzle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sw<{},{},{}>", self.bits, self.base, self.shift)
    }
}

/// `swizzle o offset o layout`: the function `i -> swizzle(offset + layout(i))`. A layout or a slice converts to
/// it, with [`Swizzle::IDENTITY`].
///
/// Law: composing, dividing or slicing it does so to its layout, under the same swizzle.
///
/// ```
/// # use cosize_layout::{Layout, Swizzle, SwizzledLayout};
/// let stage = SwizzledLayout::new(Swizzle::new(3, 0, 3)?, Layout::row_major(&[8, 8])?);
/// let row = stage.map(|layout| layout.slice((5, ..)))?;
/// assert_eq!(row.to_string(), "Sw<3,0,3> o 40 o (8):(1)");
/// assert_eq!(row.at(3)?, stage.at_coord((5, 3))?);
/// # Ok::<(), cosize_layout::LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SwizzledLayout {
    /// Applied last.
    pub swizzle: Swizzle,
    /// Added before the swizzle.
    pub offset: i64,
    /// Applied first.
    pub layout: Layout,
}

impl SwizzledLayout {
    /// `swizzle` after a layout or a slice.
    pub fn new(swizzle: Swizzle, layout: impl Into<OffsetLayout>) -> Self {
        let OffsetLayout { offset, layout } = layout.into();
        Self { swizzle, offset, layout }
    }

    /// The swizzled offset of an index.
    pub fn at(&self, index: i64) -> Result<i64> {
        self.finish(self.layout.at(index)?)
    }

    /// The swizzled offset of a coordinate.
    pub fn at_coord(&self, coord: impl Into<IntTuple>) -> Result<i64> {
        self.finish(self.layout.at_coord(coord)?)
    }

    /// Applies an operation to the layout, under the same swizzle. The offset of a slice is added to this one.
    pub fn map<L: Into<OffsetLayout>>(&self, operation: impl FnOnce(&Layout) -> Result<L>) -> Result<Self> {
        Ok(Self::new(self.swizzle, self.unswizzled().map(operation)?))
    }

    /// The length of the range of swizzled offsets, which can exceed the layout's own. Unless the swizzle only
    /// permutes that range, the offsets are enumerated.
    pub fn cosize(&self) -> Result<i64> {
        let Self { swizzle, offset, layout } = self;
        let block = swizzle.block();
        let whole_blocks = [*offset, layout.size()].iter().all(|&value| i128::from(value) % block == 0);
        if swizzle.bits == 0 || (whole_blocks && layout.right_inverse().size() == layout.size()) {
            return Ok(layout.cosize());
        }
        enumerated_cosize(self, layout.size(), |index| self.at(index))
    }

    /// [`Layout::one_to_one`], with the swizzled offset of a collision. A swizzle neither makes nor removes one.
    pub fn one_to_one(&self) -> OneToOne {
        let mut answer = self.layout.one_to_one();
        if let OneToOne::Collision { offset, .. } = &mut answer {
            *offset = self.finish(*offset).unwrap_or(*offset);
        }
        answer
    }

    /// [`Layout::is_contiguous`], of the swizzled offsets.
    pub fn is_contiguous(&self) -> Result<bool> {
        Ok(self.cosize()? == self.layout.size()
            && (self.layout.is_contiguous() || self.layout.one_to_one() == OneToOne::Proved))
    }

    /// [`OffsetLayout::recast`] under [`Swizzle::recast`].
    pub fn recast(&self, from: i64, to: i64) -> Result<Self> {
        let layout = self.unswizzled().recast(from, to)?;
        Ok(Self::new(self.swizzle.recast(from, to)?, layout))
    }

    fn unswizzled(&self) -> OffsetLayout {
        OffsetLayout { offset: self.offset, layout: self.layout.clone() }
    }

    fn finish(&self, offset: i64) -> Result<i64> {
        crate::slice::add_offsets(self.offset, offset).map(|offset| self.swizzle.apply(offset))
    }
}

impl<L: Into<OffsetLayout>> From<L> for SwizzledLayout {
    fn from(layout: L) -> Self {
        Self::new(Swizzle::IDENTITY, layout)
    }
}

impl From<&SwizzledLayout> for SwizzledLayout {
    fn from(layout: &Self) -> Self {
        layout.clone()
    }
}

impl fmt::Display for SwizzledLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} o {} o {}", self.swizzle, self.offset, self.layout)
    }
}
