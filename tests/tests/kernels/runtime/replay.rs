//! Captures: launches that are bound once and run many times.

use cosize::ops::{self, Reduction, new};
use cosize::{Error, Gpu, Options, Result, Tensor, device, kernel};
use cosize_tests::{
    adapter, doom_batch, encoder, everywhere, executors, open, refused, submit, tabulate, vector,
};

#[device]
struct Line {
    slope: i32,
    offset: i32,
}

#[kernel]
fn append(x: In<i32, D>, pos: u32, line: Line, cache: Out<i32, (S, D)>) {
    for d in grid(D) {
        cache[(pos, d)] = line.slope * x[d] + line.offset;
    }
}

#[test]
fn each_run_takes_the_scalars_and_contents_of_its_moment() {
    everywhere(|gpu| {
        let (mut x, mut cache) = (vector(gpu, &[0; 2]), Tensor::zeros(gpu, &[3, 2])?);
        let mut sums = None;
        let mut step = gpu.capture(|gpu| {
            append::launch(gpu, &x, 0, Line { slope: 1, offset: 100 }, &mut cache)?;
            new::reduce(gpu, &cache, &[0], Reduction::Sum).map(|own| sums = Some(own))
        })?;
        let sums = sums.unwrap();
        assert_eq!((cache.to_vec()?, sums.to_vec()), (vec![0; 6], Err(Error::NotComputed)));
        for pos in 0..3 {
            x.write(&[pos, 10 * pos])?;
            step.set("pos", pos as u32)?.set("append::line.slope", pos)?.run(gpu)?;
        }
        assert_eq!((cache.to_vec()?, sums.to_vec()?), (vec![100, 100, 101, 110, 104, 140], vec![305, 350]));
        Ok(())
    });
}

#[test]
fn a_scalar_is_set_by_its_name_and_type_or_not_at_all() -> Result<()> {
    let gpu = Gpu::cpu();
    let (mut a, mut b, mut c) = (vector(&gpu, &[0]), vector(&gpu, &[0]), vector(&gpu, &[0.0_f32]));
    let mut fills = gpu.capture(|gpu| {
        ops::fill(gpu, 1, &mut a)?;
        ops::fill(gpu, 2, &mut b)?;
        ops::fill(gpu, 3.0, &mut c)
    })?;
    refused(fills.set("value", 9).map(drop), &["`fill::value` is f32", "9 is i32"]);
    refused(fills.set("copy::value", 9).map(drop), &["\"copy::value\"", "fill::value"]);
    refused(fills.set_in(3, "value", 9).map(drop), &["no launch 3"]);
    refused(fills.run(&Gpu::cpu()), &["another device"]);
    fills.set_in(1, "value", 7)?.run(&gpu)?;
    assert_eq!((a.item()?, b.item()?, c.item()?), (1, 7, 3.0));
    Ok(())
}

#[kernel]
fn spread(pitch: u32, _rows: Extent<R>, _columns: Extent<C>, y: Out<u32, N>) {
    for (r, c) in grid(R, C) {
        y[r * pitch + c] = r;
    }
}

#[test]
fn a_scalar_that_makes_a_launch_race_refuses_the_whole_run() -> Result<()> {
    for gpu in executors() {
        let mut y = vector(&gpu, &[5; 5]);
        let mut both = gpu.capture(|gpu| {
            ops::fill(gpu, 9, &mut y)?;
            spread::launch(gpu, 2, 2, 2, &mut y)
        })?;
        refused(both.set("pitch", 1_u32)?.run(&gpu), &["would race"]);
        assert_eq!(y.to_vec()?, [5; 5]);
        both.set("pitch", 3_u32)?.run(&gpu)?;
        assert_eq!(y.to_vec()?, [0, 0, 9, 1, 1]);
    }
    Ok(())
}

#[test]
fn each_run_has_its_own_index_errors() {
    everywhere(|gpu| {
        let (table, mut ids, mut out) = (vector(gpu, &[10, 20]), vector(gpu, &[0]), vector(gpu, &[0]));
        let history = Tensor::zeros(gpu, &[6, 1])?;
        let look_up = gpu.capture(|gpu| ops::gather(gpu, &table, &ids, 0, &mut out))?;
        for (run, id) in [0, 5, 1, 7, 7, 0].into_iter().enumerate() {
            ids.write(&[id])?;
            look_up.run(gpu)?;
            ops::copy(gpu, &out, &mut history.select(0, run)?)?;
        }
        let found = |run| history.select(0, run)?.item();
        assert_eq!([found(0)?, found(2)?, found(5)?], [10, 20, 10]);
        refused(found(1), &["index 5"]);
        refused(found(4), &["index 7"]);
        Ok(())
    });
}

#[test]
fn scratch_and_groups_are_the_captures_own() -> Result<()> {
    let gpu = adapter();
    let ids = |round: usize| (0..3000).map(|at| (at * (round + 1) % 700) as i32).collect::<Vec<_>>();
    let (mut keys, ones) = (vector(&gpu, &ids(0)), tabulate(&gpu, &[3000], |_| 1.0_f32));
    let (mut counts, mut kept) = (Tensor::zeros(&gpu, &[700])?, None);
    let count = gpu.capture(|gpu| {
        let groups = kept.insert(ops::group_by(gpu, &keys, 700)?);
        ops::fill(gpu, 0.0, &mut counts)?;
        ops::scatter(gpu, &ones, &*groups, 0, Reduction::Sum, &mut counts)
    })?;
    let (groups, mut twice) = (kept.unwrap(), counts.clone());
    let mut again = || ops::scatter(&gpu, &ones, &groups, 0, Reduction::Sum, &mut twice);
    assert_eq!(again(), Err(Error::NotComputed));
    for round in 0..3 {
        keys.write(&ids(round))?;
        count.run(&gpu)?;
        // These take scratch of the same sizes from the pool.
        ops::group_by(&gpu, &keys.flip(0)?, 700)?;
        again()?;
        let mut expected = vec![0.0; 700];
        ids(round).into_iter().for_each(|id| expected[id as usize] += 2.0);
        assert_eq!(counts.to_vec()?, expected);
    }
    refused(gpu.time(|gpu| count.run(gpu)), &["`Groups`", "`time`"]);
    Ok(())
}

#[test]
fn a_long_capture_runs_in_order_anywhere_and_survives_a_refusal() -> Result<()> {
    let gpu = open(Options::default());
    let (one, first) = (vector(&gpu, &[1]), vector(&gpu, &[0]));
    let mut total = vector(&gpu, &[0]);
    let add = gpu.capture(|gpu| ops::scatter(gpu, &one, &first, 0, Reduction::Sum, &mut total))?;
    let many = gpu.capture(|gpu| (0..300).try_for_each(|_| add.run(gpu)))?;
    many.run(&gpu)?;
    assert_eq!(gpu.time(|gpu| many.run(gpu))?.dispatches.len(), 300);
    let mut commands = encoder(&gpu);
    gpu.record(&mut commands, |gpu| many.run(gpu))?;
    assert_eq!(total.item()?, 600);
    submit(&gpu, commands);
    assert_eq!(total.item()?, 900);

    doom_batch(&gpu)?;
    add.run(&gpu)?;
    assert!(matches!(total.item(), Err(Error::Wgpu { .. })));
    total.write(&[0])?;
    many.run(&gpu)?;
    drop((many, add));
    assert_eq!(total.item()?, 300);
    Ok(())
}
