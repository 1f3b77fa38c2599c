//! Every op, on shapes and types that reach every kind of pass. These are compiled, and not run.

use cosize::ops::{self, Bag, Gather, Order, Reduction, Scan, Scatter, Side, Sort, Ties};
use cosize::{Distinct, Element, Gpu, Indices, Number, OutOfRange, Result, Segments, bf16, f16};

use crate::{Cases, PROFILES};

const LONG: usize = 3_000_017;

impl Cases {
    pub fn compiles(&mut self, name: &str, mut launches: impl FnMut(&Gpu) -> Result<()>) -> Result<()> {
        for profile in PROFILES {
            let export = self.gpu.export(profile, &mut launches)?;
            self.push(name, &export, None);
        }
        Ok(())
    }
}

pub fn add(cases: &mut Cases) -> Result<()> {
    any_type::<bool>(cases)?;
    number::<u8>(cases)?;
    number::<i16>(cases)?;
    number::<i32>(cases)?;
    number::<i64>(cases)?;
    number::<f16>(cases)?;
    number::<f32>(cases)?;
    casts::<bf16, u64>(cases)?;
    casts::<f16, i8>(cases)?;
    casts::<i64, f32>(cases)?;
    casts::<u16, bool>(cases)?;
    sorts::<u8>(cases)?;
    sorts::<f32>(cases)?;
    sorts::<f64>(cases)?;
    floats(cases)?;
    indices(cases)?;
    large(cases)
}

fn casts<A: Element, B: Element>(cases: &mut Cases) -> Result<()> {
    let (mut a, mut b) = (cases.zeros::<A>(&[1001]), cases.zeros::<B>(&[1001]));
    cases.compiles(&format!("cast {} and {}", A::DTYPE, B::DTYPE), |gpu| {
        ops::cast(gpu, &a, &mut b)?;
        ops::cast(gpu, &b, &mut a)
    })
}

fn any_type<T: Element>(cases: &mut Cases) -> Result<()> {
    let name = |op: &str| format!("{op} of {}", T::DTYPE);
    let (x, mut y) = (cases.zeros::<T>(&[301, 1027]), cases.zeros::<T>(&[301, 1027]));
    let (long, mut scanned) = (cases.zeros::<T>(&[LONG]), cases.zeros::<T>(&[LONG]));
    let (mut rows, mut columns) = (cases.zeros::<T>(&[301]), cases.zeros::<T>(&[1027]));
    let (mut one, mut few, mut turned) =
        (cases.zeros::<T>(&[]), cases.zeros::<T>(&[10]), cases.zeros::<T>(&[1027, 301]));
    let (ids, long_ids) = (cases.zeros::<i32>(&[301]), cases.zeros::<i64>(&[LONG]));
    let mut places = cases.zeros::<i64>(&[301]);
    let segments = Segments::new(&cases.gpu, &[0, 1, 1, 2, 3, 5, 8, 13, 21, 34, LONG as i64])?;

    cases.compiles(&name("fill"), |gpu| ops::fill(gpu, T::default(), &mut y.step(1, 2)?))?;
    cases.compiles(&name("copy"), |gpu| {
        ops::copy(gpu, &x.flip(1)?, &mut y)?;
        ops::copy(gpu, &x.transpose(), &mut turned)
    })?;
    cases.compiles(&name("gather"), |gpu| ops::gather(gpu, &x, &ids, 0, &mut y))?;
    cases.compiles(&name("reduce"), |gpu| {
        ops::reduce(gpu, &x, &[1], Reduction::Max, &mut rows)?;
        ops::reduce(gpu, &x, &[0], Reduction::Product, &mut columns)?;
        ops::reduce(gpu, &long, &[0], Reduction::Sum, &mut one)
    })?;
    cases.compiles(&name("argmax"), |gpu| ops::argmax(gpu, &x, &[1], Ties::Last, &mut places))?;
    cases.compiles(&name("scan"), |gpu| ops::scan(gpu, &long, 0, Reduction::Sum, &mut scanned))?;
    cases.compiles(&name("scatter"), |gpu| {
        ops::scatter(gpu, &x, &ids, 0, Scatter::ASSIGN, &mut y)?;
        ops::scatter(gpu, &x, &ids, 0, Reduction::Max, &mut y)?;
        ops::scatter(gpu, &long, &long_ids, 0, Reduction::Sum, &mut few)?;
        ops::scatter(gpu, &long, &long_ids, 0, Reduction::Sum, &mut scanned)
    })?;
    cases.compiles(&name("segment_reduce"), |gpu| {
        ops::segment_reduce(gpu, &long, &segments, 0, Reduction::Min, &mut few)
    })
}

fn number<T: Number>(cases: &mut Cases) -> Result<()> {
    any_type::<T>(cases)?;
    let (mut table, mut pooled) = (cases.zeros::<T>(&[100, 64]), cases.zeros::<T>(&[3, 64]));
    let (ids, weights) = (cases.zeros::<u32>(&[40]), cases.zeros::<T>(&[40]));
    let bags = Segments::new(&cases.gpu, &[0, 7, 7, 40])?;
    cases.compiles(&format!("iota and embedding_bag of {}", T::DTYPE), |gpu| {
        ops::iota(gpu, 1, &mut table)?;
        ops::embedding_bag(gpu, &table, &ids, &bags, Bag::weighted(&weights), &mut pooled)
    })
}

/// Keys are moved as bits, so even f64 needs no feature.
fn sorts<T: Element>(cases: &mut Cases) -> Result<()> {
    for [rows, items] in [[301, 37], [3, 50_021]] {
        let (x, mut y) = (cases.zeros::<T>(&[rows, items]), cases.zeros::<T>(&[rows, items]));
        let (mut places, runs) =
            (cases.zeros::<i64>(&[rows, items]), Segments::new(&cases.gpu, &[0, 30, items as i64])?);
        cases.compiles(&format!("sorts of {rows} x {items} {}", T::DTYPE), |gpu| {
            ops::sort(gpu, &x, 1, Order::Descending, &mut y)?;
            ops::argsort(gpu, &x, 1, Sort::new(Order::Ascending).within(&runs), &mut places)?;
            ops::top_k(gpu, &x, 1, 5, Order::Descending, &mut y.slice(1, ..5)?, &mut places.slice(1, ..5)?)?;
            ops::search_sorted(gpu, &y, &x, Side::Right, &mut places)
        })?;
        let (mut count, mut values) = (cases.zeros::<u32>(&[]), y.reshape(&[rows * items])?);
        cases.compiles(&format!("counted ops of {rows} x {items} {}", T::DTYPE), |gpu| {
            ops::compact(gpu, &x, &x.select(0, 0)?, 1, &mut y, &mut count)?;
            ops::compact(gpu, &x.select(0, 0)?, &x.select(0, 1)?, 0, &mut values, &mut count)?;
            ops::unique(gpu, &x, ops::Runs::new(&mut values, &mut count).inverse(&mut places))?;
            ops::segment_scan(
                gpu,
                &places.clone(),
                &runs,
                1,
                Reduction::Sum,
                &mut cosize::Tensor::<i64>::zeros(gpu, &[rows, items])?,
            )
        })?;
    }
    Ok(())
}

/// Each reduction has a kernel of its own.
fn floats(cases: &mut Cases) -> Result<()> {
    use Reduction::*;
    let (x, mut y) = (cases.zeros::<f32>(&[37, 1000]), cases.zeros::<f32>(&[37, 1000]));
    let (bits, mut folded) = (cases.zeros::<u32>(&[37, 1000]), cases.zeros::<u32>(&[37, 1000]));
    let (long, mut out) = (cases.zeros::<f32>(&[LONG]), cases.zeros::<f32>(&[LONG]));
    let (rows, ids) = (cases.zeros::<f32>(&[37]), cases.zeros::<i32>(&[37]));
    let (runs, mut pooled) = (Segments::new(&cases.gpu, &[0, 30, 37])?, cases.zeros::<f32>(&[2, 1000]));
    let long_runs = Segments::new(&cases.gpu, &[0, 30, LONG as i64])?;

    for reduction in
        [Sum, Product, Min, Max, Mean, All, Any, L1, L2, SumOfSquares, LogSumExp, Reduction::VARIANCE]
    {
        cases.compiles(&format!("{reduction:?}"), |gpu| {
            ops::reduce(gpu, &x, &[1], reduction, &mut rows.clone())?;
            ops::segment_reduce(gpu, &x, &runs, 0, reduction, &mut pooled)?;
            if matches!(reduction, Sum | Product | Min | Max | LogSumExp) {
                ops::scan(gpu, &x, 1, Scan::new(reduction).exclusive(true).reverse(true), &mut y)?;
            }
            if matches!(reduction, Sum | Product | Min | Max | Mean) {
                ops::scatter(gpu, &x, &ids, 0, Scatter::new(reduction).include_self(false), &mut y)?;
            }
            if matches!(reduction, Sum | Min | Max | Mean) {
                ops::embedding_bag(gpu, &x, &ids, &runs, reduction, &mut pooled)?;
            }
            Ok(())
        })?;
    }
    for reduction in [And, Or] {
        cases.compiles(&format!("{reduction:?}"), |gpu| {
            ops::reduce(gpu, &bits, &[1], reduction, &mut folded.select(1, 0)?)?;
            ops::scan(gpu, &bits, 0, reduction, &mut folded)?;
            ops::scatter(gpu, &bits, &ids, 0, reduction, &mut folded)
        })?;
    }
    cases.compiles("unordered scatter", |gpu| {
        ops::scatter(gpu, &x, &ids, 0, Scatter::new(Sum).unordered(true), &mut y)
    })?;
    cases.compiles("argmin", |gpu| ops::argmin(gpu, &long, &[0], Ties::First, &mut ids.select(0, 0)?))?;
    cases.compiles("softmax", |gpu| {
        ops::softmax(gpu, &x, 1, &mut y)?;
        ops::softmax(gpu, &x, 0, &mut y)?;
        ops::softmax(gpu, &long, 0, &mut out)
    })?;
    cases.compiles("segment_softmax", |gpu| {
        ops::segment_softmax(gpu, &x, &runs, 0, &mut y)?;
        ops::segment_softmax(gpu, &long, &long_runs, 0, &mut out)
    })
}

fn indices(cases: &mut Cases) -> Result<()> {
    let (x, mut y) = (cases.zeros::<f32>(&[50, 33]), cases.zeros::<f32>(&[50, 33]));
    let (each, pairs, ids) =
        (cases.zeros::<i64>(&[50, 33]), cases.zeros::<i32>(&[50, 2]), cases.zeros::<u32>(&[50]));
    let (mut picked, mut places) = (cases.zeros::<f32>(&[50]), cases.zeros::<i32>(&[50, 33]));
    let distinct = Distinct::new(&cases.gpu, &(0..50).rev().collect::<Vec<i32>>(), 50)?;
    let runs = Segments::new(&cases.gpu, &[0, 30, 50])?;

    cases.compiles("gather_elements", |gpu| {
        ops::gather_elements(gpu, &x, Indices::from(&each).out_of_range(OutOfRange::Clamp), 1, &mut y)?;
        ops::gather_elements(gpu, &x, &each, Gather::new(0).fill(f32::NAN), &mut y)
    })?;
    cases.compiles("gather_nd", |gpu| ops::gather_nd(gpu, &x, &pairs, 0, &mut picked))?;
    cases.compiles("scatter_elements", |gpu| {
        let skipped = Indices::from(&each).out_of_range(OutOfRange::Skip);
        ops::scatter_elements(gpu, &x, skipped, 1, Reduction::Sum, &mut y)
    })?;
    cases.compiles("scatter_nd", |gpu| ops::scatter_nd(gpu, &picked, &pairs, 0, Reduction::Mean, &mut y))?;
    cases.compiles("scatter_argmin and scatter_argmax", |gpu| {
        ops::scatter_argmin(gpu, &x, &ids, 0, Ties::First, &mut places)?;
        ops::scatter_argmax(gpu, &x, &ids, 0, Ties::Last, &mut places)
    })?;
    cases.compiles("distinct scatter", |gpu| ops::scatter(gpu, &x, &distinct, 0, Scatter::ASSIGN, &mut y))?;
    cases.compiles("segment_ids", |gpu| ops::segment_ids(gpu, &runs, &mut ids.clone()))?;
    cases.compiles("group_by", |gpu| {
        let groups = ops::group_by(gpu, &ids, 50)?;
        ops::scatter(gpu, &x, &groups, 0, Reduction::Sum, &mut y)?;
        groups.ranks(gpu).map(drop)
    })
}

/// A table that no one binding holds. The host never touches its pages.
fn large(cases: &mut Cases) -> Result<()> {
    let (mut table, ids) = (cases.zeros::<i32>(&[3 << 20, 16]), cases.zeros::<i32>(&[100]));
    let mut rows = cases.zeros::<i32>(&[100, 16]);
    cases.compiles("a table in several bindings", |gpu| {
        ops::gather(gpu, &table, &ids, 0, &mut rows)?;
        ops::scatter(gpu, &rows, &ids, 0, Reduction::Sum, &mut table)
    })
}
