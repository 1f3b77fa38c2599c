//! A sparse matrix times a vector: a gather, a product and a segmented sum in one kernel.
//!
//! ```sh
//! cargo run --release --example spmv [-- FILE.mtx]
//! ```
//!
//! It prints the start and the sum of `A * ones`. Without a file, the matrix is random, with rows of very unequal length.

#[path = "common/harness.rs"]
mod harness;
#[path = "common/matrix_market.rs"]
mod matrix_market;

use cosize::{Gpu, Segments, Tensor, kernel};
use harness::{Outcome, compare, noise};
use matrix_market::Matrix;

#[kernel]
fn multiply(
    rows: Segments<R, K>,
    columns: In<Index<C>, K>,
    values: In<f32, K>,
    x: In<f32, C>,
    y: Out<f32, R>,
) {
    for r in grid(R) {
        y[r] = reduce(sum, rows[r], |k| values[k] * x[columns[k]]);
    }
}

fn random_matrix() -> Matrix {
    let (rows, columns, count) = (1009, 773, 20_000);
    let draws = noise(3 * count, 1);
    let entries = draws.chunks(3).map(|draw| {
        let row = draw[0].abs().powi(6) * (rows - 1) as f32;
        (row as u32, (draw[1].abs() * (columns - 1) as f32) as u32, draw[2].into())
    });
    Matrix { rows, columns, entries: entries.collect() }
}

/// A matrix on the device, in compressed rows.
struct Csr {
    rows: Segments,
    columns: Tensor<u32>,
    values: Tensor<f32>,
}

impl Csr {
    fn new(gpu: &Gpu, matrix: &Matrix) -> Outcome<Self> {
        let mut entries = matrix.entries.clone();
        entries.sort_by_key(|&(row, column, _)| (row, column));
        let before = |row| entries.partition_point(|entry| (entry.0 as usize) < row) as i64;
        let offsets: Vec<_> = (0..=matrix.rows).map(before).collect();
        let (columns, values): (Vec<_>, Vec<_>) =
            entries.iter().map(|&(_, column, value)| (column, value as f32)).unzip();
        Ok(Self {
            rows: Segments::new(gpu, &offsets)?,
            columns: Tensor::from_slice(gpu, &columns, &[entries.len()])?,
            values: Tensor::from_slice(gpu, &values, &[entries.len()])?,
        })
    }

    fn times(&self, gpu: &Gpu, x: &[f32]) -> Outcome<Vec<f32>> {
        let (x, mut y) = (Tensor::from_slice(gpu, x, &[x.len()])?, Tensor::zeros(gpu, &[self.rows.count()])?);
        multiply::launch(gpu, &self.rows, &self.columns, &self.values, &x, &mut y)?;
        Ok(y.to_vec()?)
    }
}

/// A row's terms may cancel, so its error is measured against the sum of the sizes of the finite ones.
fn check(what: &str, matrix: &Matrix, x: &[f32], y: &[f32]) -> Outcome {
    let (mut expected, mut sizes) = (vec![0.0; matrix.rows], vec![f64::MIN_POSITIVE; matrix.rows]);
    for &(row, column, value) in &matrix.entries {
        // As on the device, a value past the range of f32 is an infinity.
        let term = f64::from(value as f32) * f64::from(x[column as usize]);
        expected[row as usize] += term;
        sizes[row as usize] += if term.is_finite() { term.abs() } else { 0.0 };
    }
    // So is a sum.
    let expected = expected.into_iter().map(|y| if (y as f32).is_finite() { y } else { f64::from(y as f32) });
    let found: Vec<_> = y.iter().zip(&sizes).map(|(&y, size)| f64::from(y) / size).collect();
    let expected: Vec<_> = expected.zip(&sizes).map(|(y, size)| y / size).collect();
    compare(what, &found, &expected, 1e-5)
}

fn multiply_and_check(gpu: &Gpu, matrix: &Matrix) -> Outcome<Vec<f32>> {
    println!("A is {} x {}, with {} entries", matrix.rows, matrix.columns, matrix.entries.len());
    let csr = Csr::new(gpu, matrix)?;

    let ones = vec![1.0; matrix.columns];
    let y = csr.times(gpu, &ones)?;
    let total: f64 = y.iter().copied().map(f64::from).sum();
    println!("A * ones starts {:?} and sums to {total:.4}", &y[..y.len().min(3)]);
    check("A * ones", matrix, &ones, &y)?;

    // Ones would hide a wrong column.
    let x = noise(matrix.columns, 2);
    check("A * x", matrix, &x, &csr.times(gpu, &x)?).map(|()| y)
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        // In a test, the arguments are the test runner's.
        let matrix = match &std::env::args_os().skip(1).filter(|_| !cfg!(test)).collect::<Vec<_>>()[..] {
            [] => random_matrix(),
            [path] => Matrix::read(path.as_ref())?,
            _ => return Err("usage: spmv [FILE.mtx]".into()),
        };
        multiply_and_check(gpu, &matrix).map(drop)
    })
}

#[test]
fn a_matrix_may_hold_infinities() -> Outcome {
    let entries = "1 1 inf\n1 2 1\n2 1 -Infinity\n3 1 1e39\n4 1 +INF\n4 2 -inf\n5 2 2.5\n6 1 NaN";
    let matrix = Matrix::parse(&format!("%%MatrixMarket matrix coordinate real general\n6 2 8\n{entries}"))?;
    let gpu = Gpu::with_options(cosize::Options::default().require_adapter(true))?;
    assert_eq!(format!("{:?}", multiply_and_check(&gpu, &matrix)?), "[inf, -inf, inf, NaN, 2.5, NaN]");
    Ok(())
}
