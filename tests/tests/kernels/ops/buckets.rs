//! Scatters of narrow rows into many targets, which are merged in buckets: sizes and skews that reach each branch.

use cosize::ops::{self, Reduction, Scatter};
use cosize::{Dtype, Gpu, Indices, OutOfRange, Tensor};
use cosize_tests::{adapter, portable, with_type};
use ndarray::Axis;

use super::oracle::{self, selects};
use super::stage::{Stage, Values};

#[derive(Clone, Copy, Debug)]
enum Skew {
    Uniform,
    Sorted,
    /// All on the last row.
    Equal,
    /// Two heavy rows, far apart, among uniform ones.
    TwoHeavy,
    /// As many rows as each has items in a tile, which takes the most rounds.
    Few,
    /// Most have no target.
    Skipped,
}

const SKEWS: [Skew; 6] = [Skew::Uniform, Skew::Sorted, Skew::Equal, Skew::TwoHeavy, Skew::Few, Skew::Skipped];

fn draw(stage: &mut Stage, skew: Skew, count: usize, rows: usize) -> Vec<u32> {
    let index = |item: usize| match (skew, stage.rng.u32(..5)) {
        (Skew::Sorted, _) => item * rows / count,
        (Skew::Equal, _) | (Skew::TwoHeavy, 0 | 1) => rows - 1,
        (Skew::TwoHeavy, 2 | 3) => 1,
        (Skew::Few, _) => stage.rng.usize(..23),
        (Skew::Skipped, 1..) => rows + stage.rng.usize(..3),
        _ => stage.rng.usize(..rows),
    };
    (0..count).map(index).map(|index| index as u32).collect()
}

/// `count` updates into axis 1 of `table`.
fn check(
    stage: &mut Stage,
    (dtype, reduction): (Dtype, Reduction),
    table: [usize; 3],
    count: usize,
    skew: Skew,
) {
    stage.note("case", (dtype, reduction, table, count, skew));
    let (values, picks) = (Values::suiting(reduction), draw(stage, skew, count, table[1]));
    let updates = stage.input(dtype, &[table[0], count, table[2]], values);
    let (target, gpu) = (stage.target(dtype, &table, values), &stage.gpu);
    let indices = Tensor::from_slice(gpu, &picks, &[count]).unwrap();
    let indices = Indices::from(&indices).out_of_range(OutOfRange::Skip);
    let written = with_type!(dtype, |T| target.write::<T>(gpu, |target| {
        let updates = updates.upload::<T>(gpu);
        let mut run =
            |gpu: &Gpu| ops::scatter(gpu, &updates, indices.clone(), 1, Scatter::new(reduction), target);
        assert!(gpu.explain(&mut run)?.contains(": buckets"), "{table:?} is not merged in buckets on {gpu}");
        run(gpu)
    }));

    let (updates, mut expected) = (updates.array(), target.array());
    let mut arrivals = expected.map(|&old| vec![old]);
    for (&row, slice) in
        picks.iter().zip(updates.axis_iter(Axis(1))).filter(|(row, _)| (**row as usize) < table[1])
    {
        arrivals
            .index_axis_mut(Axis(1), row as usize)
            .zip_mut_with(&slice, |arrived, &new| arrived.push(new));
    }
    expected.zip_mut_with(&arrivals, |old, values| *old = oracle::reduce(reduction, values, dtype));
    stage.check(&target, written, &expected, selects(reduction));
}

#[test]
fn every_skew_and_width_on_the_adapter() {
    let kinds = [
        (Dtype::F32, Reduction::Sum),
        (Dtype::F16, Reduction::Sum),
        (Dtype::I64, Reduction::Sum),
        (Dtype::Bf16, Reduction::Max),
        (Dtype::U8, Reduction::Product),
    ];
    let tables =
        [([1, 1001, 1], 30_011), ([1, 70_001, 1], 90_001), ([1, 2003, 7], 9001), ([2, 1301, 4], 9001)];
    let tables =
        tables.into_iter().chain([([1, 907, 8], 3001), ([1, 3001, 6], 1501), ([2, 5003, 1], 40_009)]);
    for (seed, (table, count)) in tables.cycle().take(21).enumerate() {
        let gpu = if seed % 2 == 0 { adapter() } else { portable() };
        let (kind, skew) = (kinds[seed % kinds.len()], SKEWS[seed % SKEWS.len()]);
        check(&mut Stage::new(gpu, seed as u64), kind, table, count, skew);
    }
}

#[test]
fn no_race_on_the_simulator() {
    for (seed, skew) in SKEWS.into_iter().enumerate() {
        let (size, dtype, table, count) = [
            (32, Dtype::F32, [1, 1701, 8], 3301),
            (1, Dtype::F32, [1, 1103, 3], 5003),
            (8, Dtype::F64, [1, 401, 2], 4001),
        ][(seed + seed / 3) % 3];
        let mut stage = Stage::new(Gpu::simulate(size).unwrap(), seed as u64);
        check(&mut stage, (dtype, Reduction::Sum), table, count, skew);
    }
}

/// Subgroups of 32 sort by wider digits, with several for each thread.
#[test]
fn wide_digits_sort_stably() -> cosize::Result<()> {
    let (gpu, mut rng) = (Gpu::simulate(32)?, fastrand::Rng::with_seed(5));
    for extent in [400, 1000, 200_000] {
        let keys: Vec<u32> = (0..9001).map(|_| rng.u32(..extent) & !2).collect();
        let groups = ops::group_by(&gpu, &Tensor::from_slice(&gpu, &keys, &[keys.len()])?, extent as usize)?;
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        order.sort_by_key(|&item| keys[item as usize]);
        assert!(groups.order().positions().to_vec()? == order, "keys below {extent}");
    }
    Ok(())
}
