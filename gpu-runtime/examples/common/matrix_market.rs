//! Sparse matrices from Matrix Market files.

use std::error::Error;
use std::path::Path;

use nalgebra_sparse::io::{MatrixMarketScalar, load_coo_from_matrix_market_str};

/// A sparse matrix, with both halves of a symmetric one.
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    /// Row, column and value, counted from 0, in the order of the file. A pattern's values are 1.
    pub entries: Vec<(u32, u32, f64)>,
}

impl Matrix {
    /// Reads a pattern, integer or real matrix. An error names the file.
    pub fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let matrix = std::fs::read_to_string(path).map_err(Box::from).and_then(|text| Self::parse(&text));
        matrix.map_err(|error| format!("{}: {error}", path.display()).into())
    }

    pub fn parse(text: &str) -> Result<Self, Box<dyn Error>> {
        let lines = text.trim_start_matches('\u{feff}').trim().lines();
        let mut lines: Vec<String> =
            lines.map(|line| line.split_whitespace().map(respelt).collect::<Vec<_>>().join(" ")).collect();
        // The format allows blank lines among the comments, and the reader does not.
        let preamble = lines.iter_mut().take_while(|line| line.is_empty() || line.starts_with('%'));
        preamble.filter(|line| line.is_empty()).for_each(|line| line.push('%'));
        let text = &lines.join("\n");
        match text.split_whitespace().nth(3).map(str::to_lowercase).as_deref() {
            Some("pattern") => load(text, |()| 1.0),
            Some("integer") => load(text, |value: i64| value as f64),
            _ => load(text, |value: f64| value),
        }
    }
}

/// The reader knows one spelling of infinity and one of NaN, and programs write several.
fn respelt(word: &str) -> &str {
    match word.parse() {
        Ok(f64::INFINITY) => "inf",
        Ok(f64::NEG_INFINITY) => "-inf",
        Ok(number) if number.is_nan() => "NaN",
        _ => word,
    }
}

fn load<T: MatrixMarketScalar + Copy>(text: &str, value: fn(T) -> f64) -> Result<Matrix, Box<dyn Error>> {
    let matrix = load_coo_from_matrix_market_str::<T>(text)?;
    let (rows, columns) = (matrix.nrows(), matrix.ncols());
    if u32::try_from(rows.max(columns)).is_err() {
        return Err(format!("the matrix is {rows} x {columns}, but an extent is at most {}", u32::MAX).into());
    }
    let entries =
        matrix.triplet_iter().map(|(row, column, &stored)| (row as u32, column as u32, value(stored)));
    Ok(Matrix { rows, columns, entries: entries.collect() })
}
