//! Sorts, selections and searches. Positions are i64, as PyTorch's are, unless it has a faster way.

use std::sync::{Arc, LazyLock};

use cosize::Element;
use cosize::ops::{self, Order, Side};
use rayon::prelude::*;
use serde_json::json;

use crate::authored::Authored;
use crate::data::{Output, value};
use crate::reference::{Expected, Reference};
use crate::work::extents;

/// Positions that are worked out once, when the first output is checked.
fn origins(find: impl FnOnce() -> Vec<u32> + Send + 'static) -> impl Fn(usize) -> usize + Clone + Sync {
    let origins = Arc::new(LazyLock::new(find));
    move |at| origins[at] as usize
}

/// A reference that `expected` gives exactly. It is called once first, so that no thread of the pool waits for
/// [`origins`], which needs the pool.
fn exactly(expected: impl Fn(usize) -> f64 + Sync + 'static) -> impl FnOnce() -> Reference<'static> {
    move || {
        expected(0);
        Box::new(move |at| Expected::exactly(expected(at)))
    }
}

/// The `key` of each position, with that position as a u32.
pub fn sort_pairs<K: Element + Output + Ord>(count: usize, key: fn(usize) -> K) -> Authored {
    let title = format!("sort {} {} keys with u32 values", extents(&[count]), K::DTYPE);
    let work = json!({ "kind": "sort_pairs", "count": count, "key_bytes": size_of::<K>() });
    Authored::new(title, 2 * count * (size_of::<K>() + 4), work, move |stage| {
        let origin = origins(move || {
            let mut entries: Vec<_> = (0..count).into_par_iter().map(|at| (key(at), at as u32)).collect();
            entries.par_sort_unstable();
            entries.into_iter().map(|(_, at)| at).collect()
        });
        let found = origin.clone();
        let mut sorted_keys =
            stage.output("sorted_keys", &[count], exactly(move |at| key(found(at)).float()))?;
        let mut sorted_values =
            stage.output("sorted_values", &[count], exactly(move |at| origin(at) as f64))?;
        let (keys, values) = (stage.input(&[count], key)?, stage.input(&[count], |at| at as u32)?);
        Ok(Box::new(move |gpu| {
            ops::sort_pairs(gpu, &keys, &values, 0, Order::Ascending, &mut sorted_keys, &mut sorted_values)
        }))
    })
}

/// The `k` greatest f32s of each row in order, and their positions. With all of them, it is a sort.
pub fn top_k(rows: usize, width: usize, k: usize) -> Authored {
    let (title, work) = match extents(&[rows, width]) {
        shape if k == width => {
            (format!("sort rows, {shape}"), json!({ "kind": "sort_rows", "rows": rows, "width": width }))
        }
        shape => (
            format!("top {k} of rows, {shape}"),
            json!({ "kind": "top_k", "rows": rows, "width": width, "k": k }),
        ),
    };
    Authored::new(title, rows * (4 * width + 12 * k), work, move |stage| {
        let key = |at| value::<f32>(0, at);
        let origin = origins(move || {
            let first = |row| {
                let mut entries: Vec<_> = (0..width).map(|at| (key(row * width + at), at as u32)).collect();
                let order = |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
                entries.select_nth_unstable_by(k - 1, order);
                entries[..k].sort_unstable_by(order);
                entries.into_iter().take(k).map(|(_, at)| at)
            };
            (0..rows).into_par_iter().flat_map_iter(first).collect()
        });
        let found = origin.clone();
        let mut values =
            stage.output("values", &[rows, k], exactly(move |at| key(at / k * width + found(at)).into()))?;
        let mut positions =
            stage.output::<i64, _>("positions", &[rows, k], exactly(move |at| origin(at) as f64))?;
        let x = stage.input(&[rows, width], key)?;
        Ok(Box::new(move |gpu| ops::top_k(gpu, &x, 1, k, Order::Descending, &mut values, &mut positions)))
    })
}

/// Random f32s in a table that is distributed as they are.
pub fn search(count: usize, length: usize) -> Authored {
    let title = format!("search {} values in {}", extents(&[count]), extents(&[length]));
    let work = json!({ "kind": "search", "count": count, "length": length });
    let table = move || {
        let mut table: Vec<f32> = (0..length).map(|at| value(1, at)).collect();
        table.sort_unstable_by(f32::total_cmp);
        table
    };
    Authored::new(title, 4 * (length + 2 * count), work, move |stage| {
        let mut out = stage.output::<u32, _>("out", &[count], move || {
            let table = table();
            move |at| {
                let wanted = value::<f32>(0, at);
                Expected::exactly(table.partition_point(|&key| key < wanted) as f64)
            }
        })?;
        let (sorted, values) =
            (stage.upload(&[length], table)?, stage.input(&[count], |at| value::<f32>(0, at))?);
        Ok(Box::new(move |gpu| ops::search_sorted(gpu, &sorted, &values, Side::Left, &mut out)))
    })
}
