//! What each output element should be, in f64, without cosize.

use anyhow::{Result, bail};
use rayon::prelude::*;

use crate::data::{Input, Output};
use crate::work::{Work, elements};

/// Launches before the check. With two, a scatter that ignores its target's old values fails.
pub const LAUNCHES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub value: f64,
    /// How far off f32 arithmetic may be, before it is rounded to the output's type.
    pub tolerance: f64,
}

/// From a row-major position in the output.
pub type Reference<'a> = Box<dyn Fn(usize) -> Expected + Sync + 'a>;

impl Expected {
    pub fn exactly(value: f64) -> Self {
        Self { value, tolerance: 0.0 }
    }

    /// The terms have mean zero, so a sum and its error grow as their count's root, and lost terms stand out.
    /// Only an `unordered` sum may add them all in one chain, whose error grows as the count.
    fn sum(count: usize, unordered: bool, term: impl Fn(usize) -> f64 + Sync) -> Self {
        let value = match count > 1 << 16 {
            true => (0..count).into_par_iter().map(&term).sum(),
            false => (0..count).map(term).sum(),
        };
        let chain = if unordered { 3e-7 * count as f64 } else { 0.0 };
        Self { value, tolerance: chain.max(1e-4 * (count as f64).sqrt()) }
    }
}

/// The sums of `term(item, column)` over the items that each row is the target of.
pub fn scattered<'a>(
    targets: &[i32],
    [rows, width]: [usize; 2],
    unordered: bool,
    term: impl Fn(usize, usize) -> f64 + Sync + 'a,
) -> Reference<'a> {
    let mut starts = vec![0_u32; rows + 1];
    targets.iter().for_each(|&row| starts[row as usize] += 1);
    (0..rows).for_each(|row| starts[row + 1] += starts[row]);
    let mut items = vec![0; targets.len()];
    for (item, &row) in targets.iter().enumerate().rev() {
        starts[row as usize] -= 1;
        items[starts[row as usize] as usize] = item as u32;
    }
    Box::new(move |position| {
        let (row, column) = (position / width, position % width);
        let items = &items[starts[row] as usize..starts[row + 1] as usize];
        let once = Expected::sum(items.len(), unordered, |k| term(items[k] as usize, column));
        Expected { value: once.value * LAUNCHES as f64, tolerance: once.tolerance * LAUNCHES as f64 }
    })
}

/// The input starts at `offset` in the pool. The work reads through the indices `from`, and writes through `to`.
pub fn of<'a, T: Input>(
    work: &Work,
    offset: usize,
    from: impl AsRef<[i32]> + Sync + 'a,
    to: &[i32],
) -> Reference<'a> {
    let x = move |position: usize| -> f64 { T::at(offset + position).float() };
    match *work {
        Work::Permute { ref shape, ref axes } => {
            let fastest_first = axes.iter().rev().map(|&axis| (shape[axis], elements(&shape[axis + 1..])));
            let digits: Vec<_> = fastest_first.collect();
            Box::new(move |mut position| {
                let mut source = 0;
                for (extent, stride) in &digits {
                    (source, position) = (source + position % extent * stride, position / extent);
                }
                Expected::exactly(x(source))
            })
        }
        Work::Sum { ref shape, axis } => {
            let (length, inner) = (shape[axis], elements(&shape[axis + 1..]));
            Box::new(move |position| {
                let first = position / inner * length * inner + position % inner;
                Expected::sum(length, false, |k| x(first + k * inner))
            })
        }
        Work::Argmax { length } => Box::new(move |_| {
            let greatest = (0..length).into_par_iter().map(x).reduce(|| f64::MIN, f64::max);
            let first = (0..length).into_par_iter().position_first(|position| x(position) == greatest);
            Expected::exactly(first.expect("some element is the greatest") as f64)
        }),
        Work::Gather { width, .. } => Box::new(move |position| {
            Expected::exactly(x(from.as_ref()[position / width] as usize * width + position % width))
        }),
        Work::Bag { width, size, .. } => Box::new(move |position| {
            let (bag, column) = (position / width, position % width);
            Expected::sum(size, false, |k| x(from.as_ref()[bag * size + k] as usize * width + column))
        }),
        Work::Scatter { rows, width, unordered, .. } => {
            scattered(to, [rows, width], unordered, move |item, column| x(item * width + column))
        }
        Work::Propagate { rows, width, .. } => scattered(to, [rows, width], false, move |item, column| {
            x(item) * x(from.as_ref()[item] as usize * width + column)
        }),
        Work::Softmax { rows, width } => {
            let total = |row: usize| (0..width).map(|column| x(row * width + column).exp()).sum();
            let totals: Vec<f64> = (0..rows).into_par_iter().map(total).collect();
            Box::new(move |position| {
                let value = x(position).exp() / totals[position / width];
                Expected { value, tolerance: 1e-5 * value }
            })
        }
        Work::Double { .. } => Box::new(move |position| Expected::exactly(2.0 * x(position))),
    }
}

/// `found` starts at position `start` of the output.
pub fn compare<O: Output>(found: &[O], start: usize, reference: &Reference) -> Result<()> {
    let is_right = |position, found: O| {
        let Expected { value, tolerance } = reference(position);
        let rounding = if tolerance > 0.0 { O::ROUNDING * value.abs() } else { 0.0 };
        (found.float() - value).abs() <= tolerance + rounding
    };
    let wrong = found.par_iter().enumerate().filter(|&(k, &found)| !is_right(start + k, found));
    if let Some(k) = wrong.map(|(k, _)| k).min() {
        let Expected { value, tolerance } = reference(start + k);
        bail!("wrong result: element {} is {}, not {value} within {tolerance:.1e}", start + k, found[k]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_update_a_stray_write_and_nan_are_caught() {
        let work = Work::Scatter { rows: 3, width: 1, count: 3, unordered: false };
        let reference = of::<f32>(&work, 0, [], &[2, 0, 2]);
        let [a, b, c] = [0, 1, 2].map(|position| 2.0 * f32::at(position));
        assert!(compare(&[b, 0.0, a + c], 0, &reference).is_ok());
        for wrong in [[b, 0.0, a], [b, 1e-9, a + c], [f32::NAN, 0.0, a + c]] {
            assert!(compare(&wrong, 0, &reference).is_err(), "{wrong:?}");
        }
    }
}
