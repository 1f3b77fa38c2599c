//! Scatters of narrow rows into many targets, which are merged in buckets: sizes and skews that reach each branch.

use cosize::ops::{self, Reduction, Scatter};
use cosize::{Dtype, Error, Gpu, Indices, OutOfRange, Tensor, f16, kernel};
use cosize_tests::{adapter, portable, tabulate, vector, with_type};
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
    let tables = tables.chain([
        ([1, 701, 13], 5003),
        ([1, 401, 20], 3001),
        ([3, 307, 10], 2003),
        ([1, 503, 31], 4001),
    ]);
    for (seed, (table, count)) in tables.cycle().take(33).enumerate() {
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

/// The sums of `update(item, column)` by the rows in `picks`, of which those past the table are left out.
fn sums(picks: &[u32], [rows, width]: [usize; 2], update: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    let mut sums = vec![0.0; rows * width];
    for (item, &row) in picks.iter().enumerate().filter(|(_, row)| (**row as usize) < rows) {
        (0..width).for_each(|column| sums[row as usize * width + column] += update(item, column));
    }
    sums
}

/// Adds small whole numbers, whose sums are exact in any order.
fn check_exactly(gpu: &Gpu, picks: &[u32], shape @ [_, width]: [usize; 2]) -> cosize::Result<()> {
    let update = |item: usize, column: usize| ((item + 3 * column) % 7) as f32 - 2.0;
    let updates = tabulate(gpu, &[picks.len(), width], |at| update(at / width, at % width));
    let (indices, mut target) = (vector(gpu, picks), Tensor::zeros(gpu, &shape)?);
    let indices = Indices::from(&indices).out_of_range(OutOfRange::Skip);
    let mut run = |gpu: &Gpu| ops::scatter(gpu, &updates, indices.clone(), 0, Reduction::Sum, &mut target);
    assert!(gpu.explain(&mut run)?.contains(": buckets"), "{shape:?} is not merged in buckets on {gpu}");
    run(gpu)?;
    assert!(target.to_vec()? == sums(picks, shape, update), "{shape:?} on {gpu}");
    Ok(())
}

/// These take the largest tiles of the sort, several waves of buckets, and then small buckets from two passes.
#[test]
fn large_tables() -> cosize::Result<()> {
    let mut stage = Stage::new(adapter(), 7);
    for (shape, count, skew) in [
        ([1_100_003, 1], 1_200_007, Skew::Uniform),
        ([600_011, 3], 1_100_009, Skew::TwoHeavy),
        ([450_001, 13], 300_007, Skew::Uniform),
        ([450_001, 13], 300_007, Skew::TwoHeavy),
    ] {
        check_exactly(&stage.gpu.clone(), &draw(&mut stage, skew, count, shape[0]), shape)?;
    }
    Ok(())
}

/// So many items have no target that one workgroup is left all the others, and runs out of numbers for its rounds.
#[test]
fn a_crowded_bucket_outlasts_a_clearing_of_its_bids() -> cosize::Result<()> {
    let (rows, mut rng) = (5001, fastrand::Rng::with_seed(3));
    let pick = |_| if rng.u32(..70) == 0 { rng.u32(..17) } else { rows };
    check_exactly(&portable(), &(0..9_000_001).map(pick).collect::<Vec<_>>(), [rows as usize, 1])
}

#[test]
fn updates_that_are_gathered_are_checked() -> cosize::Result<()> {
    #[kernel]
    fn propagate(
        x: In<f16, (S, D)>,
        from: In<Index<S>, K>,
        to: In<Index<R>, K>,
        scale: In<f32, K>,
        out: InOut<f32, (R, D)>,
    ) {
        for (k, d) in grid(K, D) {
            out[(to[k], d)].merge(sum, scale[k] * x[(from[k], d)] as f32);
        }
    }
    // One bucket, and several.
    for (gpu, rows) in [(adapter(), 301), (adapter(), 4001), (portable(), 2003), (Gpu::simulate(32)?, 2503)] {
        let (sources, width, count, mut rng) = (97, 5, 3001, fastrand::Rng::with_seed(rows as u64));
        let mut below =
            |extent: usize, count| -> Vec<_> { (0..count).map(|_| rng.u32(..extent as u32)).collect() };
        let (x, mut from, to, scale) =
            (below(9, sources * width), below(sources, count), below(rows, count), below(4, count));
        let expected = sums(&to, [rows, width], |k, d| (scale[k] * x[from[k] as usize * width + d]) as f32);

        let x = tabulate(&gpu, &[sources, width], |at| f16::from_f32(x[at] as f32));
        let (to, scale) = (vector(&gpu, &to), tabulate(&gpu, &[count], |k| scale[k] as f32));
        let run = |from: &[u32]| {
            let (from, mut out) = (vector(&gpu, from), Tensor::zeros(&gpu, &[rows, width])?);
            assert!(propagate::explain(&gpu, &x, &from, &to, &scale, &out)?.contains(": buckets"));
            propagate::launch(&gpu, &x, &from, &to, &scale, &mut out)?;
            out.to_vec()
        };
        assert!(run(&from)? == expected, "{rows} rows on {gpu}");
        from[count - 1] = 1234;
        assert!(
            matches!(run(&from), Err(Error::IndexOutOfRange { index: 1234, extent: 97, .. })),
            "on {gpu}"
        );
    }
    Ok(())
}

/// Subgroups of 32 sort by wider digits, which they rank by ballots.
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
