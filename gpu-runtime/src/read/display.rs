//! Printing tensors.

use std::fmt;

use cosize_layout::Layout;

use crate::element::Element;
use crate::error::Result;
use crate::tensor::{AnyTensor, Tensor};

/// A tensor with more elements than this shows only both ends of its long axes.
const SHOWN_WHOLE: usize = 1000;
/// The positions that are shown at each end.
const ENDS: i64 = 3;

/// Reads the elements back and prints them in rows, as NumPy does. A precision such as `{:.3}` applies to floats.
impl<T: Element> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |value: &T| match f.precision().filter(|_| T::DTYPE.is_float()) {
            Some(precision) => format!("{value:.precision$}"),
            None => value.to_string(),
        };
        let mut cells = Vec::new();
        let mut read = |part| Self::typed(part).to_vec().map(|values| cells.extend(values.iter().map(cell)));
        let abridged = self.len() > SHOWN_WHOLE;
        match if abridged { ends(self.any.clone(), &mut read) } else { read(self.any.clone()) } {
            Ok(()) if cells.is_empty() => f.write_str("[]"),
            Ok(()) => {
                let width = cells.iter().map(String::len).max().unwrap_or(0);
                Table { width, abridged }.write(f, &cells, &self.shape(), 1)
            }
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// Reads both ends of each axis, in row-major order.
fn ends(tensor: AnyTensor, read: &mut dyn FnMut(AnyTensor) -> Result<()>) -> Result<()> {
    let shown = |mode: &Layout| match mode.size() {
        extent if extent > 2 * ENDS => Layout::new((ENDS, 2), (1, extent - ENDS)),
        extent => Layout::new(extent, 1),
    };
    match tensor.layout.modes().map(|mode| mode.compose(&shown(&mode)?)).collect::<Result<Vec<_>, _>>() {
        Ok(modes) => read(tensor.with_modes(0, modes)?),
        // The ends of a nested mode may be no layout.
        Err(_) => shown(&tensor.layout.mode(0)?)?
            .offsets()
            .try_for_each(|position| ends(tensor.select(0, position as usize)?, read)),
    }
}

struct Table {
    width: usize,
    abridged: bool,
}

impl Table {
    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        cells: &[String],
        shape: &[usize],
        depth: usize,
    ) -> fmt::Result {
        let Some((&extent, inner)) = shape.split_first() else {
            return write!(f, "{:>1$}", cells[0], self.width);
        };
        let has_gap = self.abridged && extent > 2 * ENDS as usize;
        let separator = match inner.len() {
            0 => ", ".to_string(),
            lines => format!(",{}{}", "\n".repeat(lines), " ".repeat(depth)),
        };
        f.write_str("[")?;
        let shown = if has_gap { 2 * ENDS as usize } else { extent };
        for (position, cells) in cells.chunks(cells.len() / shown).enumerate() {
            if position > 0 {
                f.write_str(&separator)?;
            }
            if has_gap && position == ENDS as usize {
                write!(f, "...{separator}")?;
            }
            self.write(f, cells, inner, depth + 1)?;
        }
        f.write_str("]")
    }
}
