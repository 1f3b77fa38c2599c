//! Polynomials that stand for a function on a short range.

use std::f64::consts::PI;

use crate::lane::Reg;

/// The sum of `coefficient(n) * x^n` for `n` below `terms`.
pub fn series(x: Reg<'_>, terms: usize, coefficient: impl Fn(usize) -> f64) -> Reg<'_> {
    (0..terms - 1).rev().fold(x.like(coefficient(terms - 1)), |sum, n| sum.fma(x, coefficient(n)))
}

pub fn inverse_factorial(n: usize) -> f64 {
    (1..=n).map(|factor| factor as f64).product::<f64>().recip()
}

/// The polynomial that meets `function` at Chebyshev's points of a range, which is close to the best of its length.
pub fn fitted(x: Reg<'_>, terms: usize, [start, end]: [f64; 2], function: impl Fn(f64) -> f64) -> Reg<'_> {
    let (middle, radius) = ((start + end) / 2.0, (end - start) / 2.0);
    let cosine = |degree: usize, point: usize| {
        libm::cos(PI * (degree * (2 * point + 1) % (4 * terms)) as f64 / (2 * terms) as f64)
    };
    let samples: Vec<_> = (0..terms).map(|point| function(middle + radius * cosine(1, point))).collect();
    // Each Chebyshev polynomial in powers of x, with the one before it. The one before the first equals the second.
    let (mut current, mut previous, mut sum) = (vec![0.0; terms], vec![0.0; terms], vec![0.0; terms]);
    (current[0], previous[1]) = (1.0, 1.0);
    for degree in 0..terms {
        let overlap: f64 = samples.iter().enumerate().map(|(point, y)| y * cosine(degree, point)).sum();
        let weight = overlap * if degree == 0 { 1.0 } else { 2.0 } / terms as f64;
        for power in 0..terms {
            sum[power] += weight * current[power];
            previous[power] =
                power.checked_sub(1).map_or(0.0, |lower| 2.0 * current[lower]) - previous[power];
        }
        std::mem::swap(&mut current, &mut previous);
    }
    series(x.fma(radius.recip(), -middle / radius), terms, |power| sum[power])
}
