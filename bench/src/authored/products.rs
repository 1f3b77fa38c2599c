//! Matrix products, alone and with work before and after them.

use std::any::type_name;

use cosize::{Element, Float, Result, Segments, Tensor, f16, kernel};
use rayon::prelude::*;
use serde_json::json;

use super::Authored;
use crate::data::{Input, index, value};
use crate::reference::Expected;
use crate::stage::Stage;

/// The rows of a left operand repeat after this many, so that every element can be checked in good time. It is a prime,
/// so a row that is taken from the wrong tile differs.
pub const PERIOD: usize = 251;

/// The rows of a matrix, in f64.
pub fn rows_of(count: usize, width: usize, at: impl Fn(usize, usize) -> f64 + Sync) -> Vec<Vec<f64>> {
    (0..count).into_par_iter().map(|row| (0..width).map(|column| at(row, column)).collect()).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The terms have mean zero, so a sum and its error grow as the root of their count.
pub fn sum_of(terms: usize, value: f64) -> Expected {
    Expected { value, tolerance: 2e-5 * (terms as f64).sqrt() }
}

fn left<T: Input>(depth: usize) -> impl Fn(usize, usize) -> T + Copy + Sync {
    move |row, k| value(0, row % PERIOD * depth + k)
}

/// By column.
fn right<T: Input>(depth: usize) -> impl Fn(usize, usize) -> T + Copy + Sync {
    move |column, k| value(1, column * depth + k)
}

/// The product of [`left`] and [`right`], at a row and a column.
fn product_of<T: Input>([rows, columns, depth]: [usize; 3]) -> impl Fn(usize, usize) -> f64 + Sync {
    let a = rows_of(rows.min(PERIOD), depth, |row, k| left::<T>(depth)(row, k).float());
    let b = rows_of(columns, depth, |column, k| right::<T>(depth)(column, k).float());
    let table = rows_of(columns, a.len(), |column, row| dot(&a[row], &b[column]));
    move |row, column| table[column][row % PERIOD]
}

/// A matrix that is stored by rows, or else by columns.
fn matrix<T: Element + Send>(
    stage: &Stage,
    [rows, columns]: [usize; 2],
    by_rows: bool,
    at: impl Fn(usize, usize) -> T + Sync,
) -> Result<Tensor<T>> {
    match by_rows {
        true => stage.input(&[rows, columns], |position| at(position / columns, position % columns)),
        false => {
            Ok(stage.input(&[columns, rows], |position| at(position % rows, position / rows))?.transpose())
        }
    }
}

#[kernel]
fn matmul<T: Float>(a: In<T, (M, K)>, b: In<T, (K, N)>, c: Out<T, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| a[(m, k)] as f32 * b[(k, n)] as f32) as T;
    }
}

/// `transposed` says which operands are stored by columns.
pub fn product<T: Input + Float>(shape @ [m, n, k]: [usize; 3], transposed: [bool; 2]) -> Authored {
    let dtype = type_name::<T>().rsplit(':').next().expect("a type has a name");
    let order = transposed.map(|own| if own { 'T' } else { 'N' });
    let title = format!("{dtype} product, {m} x {n} x {k}, {}", String::from_iter(order));
    let work =
        json!({ "kind": "matmul", "shape": shape, "half": size_of::<T>() == 2, "transposed": transposed });
    Authored::new(title, size_of::<T>() * (m * k + k * n + m * n), work, move |stage| {
        let mut c = stage.output::<T, _>("c", &[m, n], move || {
            let product = product_of::<T>(shape);
            move |at| sum_of(k, product(at / n, at % n))
        })?;
        let a = matrix(stage, [m, k], !transposed[0], left::<T>(k))?;
        let b = matrix(stage, [n, k], transposed[1], right::<T>(k))?.transpose();
        Ok(Box::new(move |gpu| matmul::launch(gpu, &a, &b, &mut c)))
    })
}

#[kernel]
fn linear_gelu(x: In<f16, (M, K)>, w: In<f16, (N, K)>, bias: In<f16, N>, y: Out<f16, (M, N)>) {
    for (m, n) in grid(M, N) {
        let u = reduce(sum, K, |k| x[(m, k)] as f32 * w[(n, k)] as f32) + bias[n] as f32;
        y[(m, n)] = (0.5 * u * (1.0 + (0.797_884_6 * (u + 0.044715 * u * u * u)).tanh())) as f16;
    }
}

pub fn linear_layer(shape @ [m, n, k]: [usize; 3]) -> Authored {
    let title = format!("linear, bias and GELU, f16, {m} x {n} x {k}");
    Authored::new(
        title,
        2 * (m * k + k * n + m * n),
        json!({ "kind": "linear_gelu", "shape": shape }),
        move |stage| {
            let bias = |column| value::<f16>(2, column);
            let mut y = stage.output("y", &[m, n], move || {
                let product = product_of::<f16>(shape);
                move |at| {
                    let u = product(at / n, at % n) + bias(at % n).to_f64();
                    sum_of(k, 0.5 * u * (1.0 + (0.797_884_6 * (u + 0.044715 * u.powi(3))).tanh()))
                }
            })?;
            let (x, w) = (matrix(stage, [m, k], true, left(k))?, matrix(stage, [n, k], true, right(k))?);
            let bias = stage.input(&[n], bias)?;
            Ok(Box::new(move |gpu| linear_gelu::launch(gpu, &x, &w, &bias, &mut y)))
        },
    )
}

#[kernel]
fn gathered(table: In<f16, (V, K)>, ids: In<Index<V>, M>, w: In<f16, (N, K)>, y: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        y[(m, n)] = reduce(sum, K, |k| table[(ids[m], k)] as f32 * w[(n, k)] as f32);
    }
}

/// The table has as many rows as are gathered.
pub fn gathered_product(shape @ [m, n, k]: [usize; 3]) -> Authored {
    let title = format!("gather {m} rows of {k}, times {k} x {n}, f16 to f32");
    Authored::new(
        title,
        m * (2 * k + 4 + 4 * n),
        json!({ "kind": "gathered_product", "shape": shape }),
        move |stage| {
            let id = move |row| index(2, row, m);
            let mut y = stage.output("y", &[m, n], move || {
                let product = product_of::<f16>(shape);
                move |at| sum_of(k, product(id(at / n) as usize, at % n))
            })?;
            let (table, w) = (matrix(stage, [m, k], true, left(k))?, matrix(stage, [n, k], true, right(k))?);
            let ids = stage.input(&[m], id)?;
            Ok(Box::new(move |gpu| gathered::launch(gpu, &table, &ids, &w, &mut y)))
        },
    )
}

#[kernel]
fn moe(x: In<f16, (T, K)>, w: In<f16, (E, N, K)>, tokens: Segments<E, T>, y: Out<f16, (T, N)>) {
    for (e, n) in grid(E, N) {
        for t in tokens[e] {
            y[(t, n)] = reduce(sum, K, |k| x[(t, k)] as f32 * w[(e, n, k)] as f32) as f16;
        }
    }
}

pub fn experts(count: usize, [tokens, n, k]: [usize; 3]) -> Authored {
    let mut offsets =
        Vec::from_iter((1..count).map(|cut| index(3, cut, tokens) as u32).chain([0, tokens as u32]));
    offsets.sort_unstable();
    let title = format!("{count} experts on ragged runs of {tokens} tokens, {k} to {n}, f16");
    let work = json!({ "kind": "experts", "offsets": offsets, "width": n, "depth": k });
    Authored::new(title, 2 * (tokens * (k + n) + count * n * k), work, move |stage| {
        let ends = offsets[1..].to_vec();
        let mut y = stage.output("y", &[tokens, n], move || {
            let product = product_of::<f16>([tokens, count * n, k]);
            move |at| {
                sum_of(k, product(at / n, ends.partition_point(|&end| end as usize <= at / n) * n + at % n))
            }
        })?;
        let (x, runs) = (matrix(stage, [tokens, k], true, left(k))?, Segments::new(stage.gpu, &offsets)?);
        let w = matrix(stage, [count * n, k], true, right(k))?.reshape(&[count, n, k])?;
        Ok(Box::new(move |gpu| moe::launch(gpu, &x, &w, &runs, &mut y)))
    })
}
