//! Scans, and what is built on them: compaction and distinct values.

use std::sync::{Arc, LazyLock};

use cosize::ops::{self, Reduction, Runs};
use cosize::{Element, Segments};
use rayon::prelude::*;
use serde_json::json;

use crate::authored::Authored;
use crate::data::{Output, stream_hash, value};
use crate::reference::Expected;
use crate::work::extents;

/// The running sums of `item` within the runs that `offsets` cut.
fn running_sums<T: Element + Output>(
    item: fn(usize) -> T,
    offsets: &[u32],
) -> impl Fn(usize) -> Expected + use<T> {
    let count = offsets[offsets.len() - 1] as usize;
    let mut sums: Vec<_> = (0..count).into_par_iter().map(|at| item(at).float()).collect();
    for &[start, end] in offsets.array_windows() {
        (start as usize + 1..end as usize).for_each(|at| sums[at] += sums[at - 1]);
    }
    let longest = offsets.array_windows().map(|[start, end]| f64::from(end - start)).fold(0.0, f64::max);
    move |at| Expected {
        value: sums[at],
        tolerance: 100.0 * T::ROUNDING * longest.min(at as f64 + 1.0).sqrt(),
    }
}

pub fn scan<T: Element + Output>(count: usize, item: fn(usize) -> T) -> Authored {
    let work = json!({ "kind": "scan", "count": count, "floats": T::DTYPE.is_float() });
    Authored::new(format!("scan {} {}", extents(&[count]), T::DTYPE), 8 * count, work, move |stage| {
        let mut out =
            stage.output::<T, _>("out", &[count], move || running_sums(item, &[0, count as u32]))?;
        let x = stage.input(&[count], item)?;
        Ok(Box::new(move |gpu| ops::scan(gpu, &x, 0, Reduction::Sum, &mut out)))
    })
}

/// The lengths are uniform, from 1 to twice their `mean`.
pub fn segment_scan(count: usize, mean: usize) -> Authored {
    let title = format!("scan {} within segments of about {mean}", extents(&[count]));
    let work = json!({ "kind": "segment_scan", "count": count, "mean": mean });
    Authored::new(title, 8 * count + 4 * count / mean, work, move |stage| {
        let (item, mut offsets) = (|at| value::<f32>(0, at), vec![0]);
        while let end = offsets[offsets.len() - 1] as usize
            && end < count
        {
            offsets.push(count.min(end + 1 + stream_hash(1, offsets.len()) as usize % (2 * mean - 1)) as u32);
        }
        let (segments, x) = (Segments::new(stage.gpu, &offsets)?, stage.input(&[count], item)?);
        let mut out = stage.output::<f32, _>("out", &[count], move || running_sums(item, &offsets))?;
        Ok(Box::new(move |gpu| ops::segment_scan(gpu, &x, &segments, 0, Reduction::Sum, &mut out)))
    })
}

/// The entries of `list`, and then zeros.
fn listed<T: Output>(list: &[T], at: usize) -> Expected {
    Expected::exactly(list.get(at).map_or(0.0, |entry| entry.float()))
}

/// Keeps a random half of some u32s.
pub fn compact(count: usize) -> Authored {
    let work = json!({ "kind": "compact", "count": count });
    Authored::new(format!("keep half of {} u32", extents(&[count])), 7 * count, work, move |stage| {
        let (item, is_kept) = (|at| stream_hash(0, at) as u32, |at| stream_hash(0, at) >> 63 == 1);
        let kept = move || (0..count).into_par_iter().filter(move |&at| is_kept(at));
        let mut out = stage.output("out", &[count], move || {
            let kept: Vec<_> = kept().map(item).collect();
            move |at| listed(&kept, at)
        })?;
        let mut total =
            stage.output("count", &[], move || move |_| Expected::exactly(kept().count() as f64))?;
        let (x, keep) = (stage.input(&[count], item)?, stage.input(&[count], is_kept)?);
        Ok(Box::new(move |gpu| ops::compact(gpu, &x, &keep, 0, &mut out, &mut total)))
    })
}

/// i64s of all sizes, each of which comes about four times.
pub fn unique(count: usize) -> Authored {
    let title = format!("unique of {} i64, with inverse and counts", extents(&[count]));
    Authored::new(title, 20 * count, json!({ "kind": "unique", "count": count }), move |stage| {
        let key = move |at| stream_hash(1, stream_hash(0, at) as usize % count.div_ceil(4)) as i64;
        let runs = Arc::new(LazyLock::new(move || -> (Vec<i64>, Vec<i64>) {
            let mut sorted: Vec<_> = (0..count).into_par_iter().map(key).collect();
            sorted.par_sort_unstable();
            sorted.chunk_by(i64::eq).map(|run| (run[0], run.len() as i64)).unzip()
        }));
        // They are worked out before the pool's threads ask for them.
        let reference = |expected: fn(&[i64], &[i64], usize, i64) -> Expected| {
            let runs = runs.clone();
            move || {
                LazyLock::force(&runs);
                move |at| expected(&runs.0, &runs.1, at, key(at))
            }
        };
        let mut values =
            stage.output("values", &[count], reference(|values, _, at, _| listed(values, at)))?;
        let mut lengths = stage.output::<i64, _>(
            "lengths",
            &[count],
            reference(|_, lengths, at, _| listed(lengths, at)),
        )?;
        let place = |values: &[i64], _: &[i64], _, key| {
            Expected::exactly(values.partition_point(|&own| own < key) as f64)
        };
        let mut inverse = stage.output::<i64, _>("inverse", &[count], reference(place))?;
        let mut total = stage.output(
            "count",
            &[],
            reference(|values, _, _, _| Expected::exactly(values.len() as f64)),
        )?;
        let x = stage.input(&[count], key)?;
        Ok(Box::new(move |gpu| {
            ops::unique(
                gpu,
                &x,
                Runs::new(&mut values, &mut total).lengths(&mut lengths).inverse(&mut inverse),
            )
        }))
    })
}
