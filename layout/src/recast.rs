//! The same memory, counted in wider or narrower elements.

use alloc::format;
use alloc::string::String;

use num_integer::Integer;

use crate::layout::{Leaves, flat_part};
use crate::slice::add_offsets;
use crate::{Layout, LayoutError, Leaf, OffsetLayout, Result};

/// Smaller factors are tried for a hint only below this.
const MAX_SUGGESTED: i64 = 256;

fn check_positive(what: &'static str, value: i64) -> Result<()> {
    if value > 0 { Ok(()) } else { Err(LayoutError::invalid(what, value, "at least 1")) }
}

/// The factors to go down by and then up by, between two element widths.
pub(crate) fn recast_factors(from: i64, to: i64) -> Result<(i64, i64)> {
    check_positive("an element's width", from.min(to))?;
    Ok((from / from.gcd(&to), to / from.gcd(&to)))
}

impl Layout {
    /// The layout of elements `factor` times as wide. It is an error unless the layout consists of whole wide
    /// elements. Along a negative stride, offset 0 is the last part of its wide element.
    ///
    /// Law: offset `w` of the result stands for the offsets `w * factor..(w + 1) * factor` of `self`.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let floats = Layout::new((5, 12), (20, 1))?;
    /// assert_eq!(floats.upcast(4)?.to_string(), "(5,3):(5,1)");
    /// assert_eq!(floats.upcast(4)?.downcast(4)?, floats);
    /// assert!(floats.upcast(8).is_err());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn upcast(&self, factor: i64) -> Result<Layout> {
        check_positive("the factor", factor)?;
        self.widen(factor).map_err(|reason| {
            let works = |&smaller: &i64| factor % smaller == 0 && self.widen(smaller).is_ok();
            let hint = (2..factor.min(MAX_SUGGESTED))
                .rfind(works)
                .map(|smaller| format!("; a factor of {smaller} would work"));
            self.cannot_recast(factor, reason + &hint.unwrap_or_default())
        })
    }

    /// The upcast, or what is in its way.
    fn widen(&self, factor: i64) -> Result<Layout, String> {
        let mut inside = Leaves::new();
        let wide = self.replace_leaves(|_, leaf @ Leaf { extent, stride }, wide| {
            if stride % factor == 0 {
                wide.leaf(Leaf::new(extent, stride / factor));
            } else if extent <= 1 {
                wide.leaf(Leaf::new(extent, stride.signum()));
            } else {
                let taken = extent.min(factor / stride.abs());
                if factor % stride != 0 || extent % taken != 0 {
                    return Err(format!("mode {leaf} would split a wide element"));
                }
                inside.push(Leaf::new(taken, stride));
                wide.leaf(Leaf::new(extent / taken, stride.signum()));
            }
            Ok(())
        })?;
        let inside = flat_part(&inside);
        if self.size() > 0 && !(inside.size() == factor && inside.is_contiguous()) {
            return Err(format!("inside a wide element it has {inside}, not {factor}:1"));
        }
        Ok(wide.finish_part())
    }

    /// The layout of elements `factor` times as narrow. The first leaf of stride 1 or -1 takes the new elements.
    /// If that stride is -1, offset 0 is the last part of its wide element.
    ///
    /// Law: offset `w` of `self` stands for the offsets `w * factor..(w + 1) * factor` of the result.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let vectors = Layout::new((5, 3), (5, 1))?;
    /// assert_eq!(vectors.downcast(4)?.to_string(), "(5,12):(20,1)");
    /// assert_eq!(vectors.downcast(4)?.upcast(4)?, vectors);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn downcast(&self, factor: i64) -> Result<Layout> {
        check_positive("the factor", factor)?;
        let unit = self.leaves().iter().enumerate().filter(|(_, leaf)| leaf.stride.unsigned_abs() == 1);
        let unit = unit.min_by_key(|(_, leaf)| leaf.extent == 1).map(|(position, _)| position);
        if unit.is_none() && factor > 1 {
            return Err(
                self.cannot_recast(factor, "no mode has stride 1; concatenate `1:1` to give it one".into())
            );
        }
        let scale = |value: i64| {
            value.checked_mul(factor).ok_or_else(|| LayoutError::overflow(format_args!("{value} * {factor}")))
        };
        self.map_leaves(|position, Leaf { extent, stride }| {
            Ok(if unit == Some(position) {
                Leaf::new(scale(extent)?, stride)
            } else {
                Leaf::new(extent, scale(stride)?)
            })
        })
    }

    /// The layout of the same memory when the width of an element changes `from` one value `to` another, both in
    /// the same unit.
    ///
    /// Law: it is a downcast to the greatest common width, then an upcast.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// let pixels = Layout::new((4, 5), (1, 8))?;
    /// assert_eq!(pixels.recast(24, 32)?.to_string(), "(3,5):(1,6)");
    /// assert_eq!(pixels.recast(24, 32)?, pixels.downcast(3)?.upcast(4)?);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn recast(&self, from: i64, to: i64) -> Result<Layout> {
        let (down, up) = recast_factors(from, to)?;
        self.downcast(down)?.upcast(up)
    }

    fn cannot_recast(&self, factor: i64, reason: String) -> LayoutError {
        LayoutError::Recast { layout: self.clone().into(), factor, reason }
    }
}

impl OffsetLayout {
    /// [`Layout::recast`], with the offset counted in the new elements. The lowest offset must start one.
    ///
    /// Law: both cover the same memory, along negative strides too.
    ///
    /// ```
    /// # use cosize_layout::OffsetLayout;
    /// let backwards: OffsetLayout = "11 o 8:-1".parse()?;
    /// assert_eq!(backwards.recast(1, 4)?.to_string(), "2 o 2:-1");
    /// assert_eq!(backwards.recast(1, 4)?.recast(4, 1)?, backwards);
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn recast(&self, from: i64, to: i64) -> Result<Self> {
        let (down, up) = recast_factors(from, to)?;
        let layout = self.layout.recast(from, to)?;
        let lowest = add_offsets(self.offset, lowest_offset(&self.layout))?;
        let (start, rest) = (i128::from(lowest) * i128::from(down)).div_rem(&up.into());
        if rest != 0 {
            return Err(LayoutError::invalid("the lowest offset", lowest, "a whole number of new elements"));
        }
        let offset = start - i128::from(lowest_offset(&layout));
        let offset =
            offset.try_into().map_err(|_| LayoutError::overflow(format_args!("the offset {offset}")))?;
        Ok(Self { offset, layout })
    }
}

/// It is smaller in magnitude than the cosize.
fn lowest_offset(layout: &Layout) -> i64 {
    layout
        .leaves()
        .iter()
        .filter(|leaf| leaf.moves())
        .map(|leaf| (leaf.extent - 1) * leaf.stride.min(0))
        .sum()
}
