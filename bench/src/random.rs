//! Shapes that nobody tuned for.

use fastrand::Rng;

use crate::work::{Work, elements};

const COUNT: usize = 20;
/// The elements of the largest tensor: from a little over 256 MiB of f32, since extents round down, to 1 GiB.
const ELEMENTS: [f64; 2] = [1.1 * (1 << 26) as f64, (1 << 28) as f64];

pub fn log_uniform(rng: &mut Rng, [low, high]: [f64; 2]) -> f64 {
    low * (high / low).powf(rng.f64())
}

/// Half the time any whole number, and else a multiple of 4, as real extents often are.
pub fn extent(rng: &mut Rng, about: f64) -> usize {
    let extent = (about as usize).max(2);
    if rng.bool() && extent >= 4 { extent / 4 * 4 } else { extent }
}

/// Two to four extents whose product is just under `total`.
fn shape(rng: &mut Rng, total: f64) -> Vec<usize> {
    let mut weights: Vec<f64> = (0..rng.u32(2..=4)).map(|_| 0.05 + rng.f64()).collect();
    weights.sort_by(f64::total_cmp);
    let sum: f64 = weights.iter().sum();
    let smaller = &weights[..weights.len() - 1];
    let mut shape: Vec<usize> = smaller.iter().map(|weight| extent(rng, total.powf(weight / sum))).collect();
    shape.push(extent(rng, total / elements(&shape) as f64));
    rng.shuffle(&mut shape);
    shape
}

fn work(rng: &mut Rng, kind: usize, total: f64) -> Work {
    if kind < 2 {
        let shape = shape(rng, total);
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if kind == 0 {
            return Work::Sum { axis: rng.u32(0..axes.len() as u32) as usize, shape };
        }
        while axes.is_sorted() {
            rng.shuffle(&mut axes);
        }
        return Work::Permute { shape, axes };
    }
    let about = log_uniform(rng, [4.0, 2048.0]);
    let width = extent(rng, about);
    let count = total as usize / width;
    let rows = ((count as f64 / log_uniform(rng, [1.0, 64.0])) as usize).max(1);
    match kind {
        2 => Work::Gather { rows, width, count },
        _ => Work::Scatter { rows, width, count, unordered: false },
    }
}

/// Sums, permutes, row gathers and row scatters in turn, with sizes divided by `divisor`.
pub fn shapes(divisor: usize, seed: u64) -> impl Iterator<Item = Work> {
    let mut rng = Rng::with_seed(seed);
    (0..COUNT).map(move |number| {
        let total = log_uniform(&mut rng, ELEMENTS) / divisor as f64;
        work(&mut rng, number % 4, total)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{Case, Goal, Task};

    #[test]
    fn shapes_move_256_mib_and_fit_a_binding() {
        for work in (0..500).flat_map(|seed| shapes(1, seed)) {
            assert!(elements(&work.input()).max(elements(&work.output())) <= 1 << 28, "{work:?}");
            let case = Case::new("", "", Task::Op(work.clone()), Goal::Baseline);
            assert!(case.bytes() >= 256 << 20, "{work:?}");
        }
    }
}
