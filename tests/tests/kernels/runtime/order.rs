//! Errors and groups follow what ran, whenever it was recorded.

use cosize::ops::{self, Reduction};
use cosize::{Error, Gpu, Groups, Layout, Result, Tensor, kernel, wgpu};
use cosize_tests::{buffer, doom_batch, encoder, own_device, refused, submit, submit_refused, vector};

/// A device that no other test launches on, since these depend on what shares a batch.
fn alone() -> Gpu {
    own_device(wgpu::Limits::default()).0
}

fn spoil(gpu: &Gpu, out: &mut Tensor<i32>) -> Result<()> {
    ops::gather(gpu, &vector(gpu, &[4, 5]), &vector(gpu, &vec![9; out.len()]), 0, out)
}

#[test]
fn a_recording_takes_its_place_when_it_is_submitted() -> Result<()> {
    let gpu = alone();
    let [mut input, mut copied, mut output] = [0; 3].map(|_| vector(&gpu, &[1, 1]));
    let mut commands = encoder(&gpu);
    gpu.record(&mut commands, |gpu| ops::copy(gpu, &input, &mut copied).and(spoil(gpu, &mut output)))?;
    spoil(&gpu, &mut input)?;
    ops::fill(&gpu, 2, &mut output)?;
    assert_eq!((copied.to_vec()?, output.to_vec()?), (vec![1, 1], vec![2, 2]));
    submit(&gpu, commands);
    refused(copied.to_vec(), &["index 9"]);
    refused(output.to_vec(), &["index 9"]);
    Ok(())
}

#[test]
fn a_recorded_overwrite_clears_an_error_only_by_running() -> Result<()> {
    let gpu = alone();
    let (mut out, mut commands) = (vector(&gpu, &[1, 1]), encoder(&gpu));
    spoil(&gpu, &mut out)?;
    let mut view = out.clone();
    let mut fill = |gpu: &Gpu| ops::fill(gpu, 3, &mut view);
    refused(gpu.record(&mut commands, |gpu| fill(gpu).and(Err::<(), _>(Error::NotComputed))), &[]);
    gpu.record(&mut encoder(&gpu), &mut fill)?;
    gpu.record(&mut commands, &mut fill)?;
    refused(out.to_vec(), &["index 9"]);
    submit(&gpu, commands);
    assert_eq!(out.to_vec()?, [3, 3]);
    Ok(())
}

#[test]
fn a_refused_recording_fails_its_outputs_until_it_is_run_again() -> Result<()> {
    let gpu = alone();
    let (mut out, mut other) = (vector(&gpu, &[1, 1]), vector(&gpu, &[1]));
    // This leaves an index error in the buffers that the next batch gets.
    spoil(&gpu, &mut other)?;
    gpu.wait()?;
    let [mut first, mut second] = [0; 2].map(|_| encoder(&gpu));
    let lost = gpu
        .record(&mut first, |gpu| ops::gather(gpu, &vector(gpu, &[6]), &vector(gpu, &[0, 0]), 0, &mut out))?;
    let again = gpu.record(&mut second, |gpu| ops::fill(gpu, 7, &mut out))?;
    submit_refused(&gpu, first);
    refused(lost.wait(), &["refused"]);
    refused(out.to_vec(), &["refused"]);
    submit(&gpu, second);
    assert_eq!((again.wait(), out.to_vec()), (Ok(()), Ok(vec![7, 7])));
    Ok(())
}

#[test]
fn a_recording_does_not_clear_the_error_of_a_batch_that_is_refused_after_it() -> Result<()> {
    let gpu = alone();
    let (mut out, mut commands) = (vector(&gpu, &[1]), encoder(&gpu));
    gpu.record(&mut commands, |gpu| ops::fill(gpu, 2, &mut out))?;
    submit(&gpu, commands);
    ops::fill(&gpu, 3, &mut out)?;
    doom_batch(&gpu)?;
    refused(out.item(), &["destroyed"]);
    Ok(())
}

#[test]
fn wait_reports_a_batch_that_was_refused_when_it_filled_up() -> Result<()> {
    let gpu = alone();
    let mut out = vector(&gpu, &[0]);
    doom_batch(&gpu)?;
    (0..300).try_for_each(|value| ops::fill(&gpu, value, &mut out))?;
    assert_eq!(out.item()?, 299);
    refused(gpu.wait(), &["destroyed"]);
    gpu.wait()
}

#[test]
fn every_wrap_of_a_buffer_has_its_errors() -> Result<()> {
    let gpu = alone();
    let (theirs, mut ours) = (buffer(&gpu, 4), vector(&gpu, &[1, 1]));
    let wrap = |buffer: &_, offset| Tensor::<i32>::wrap(&gpu, buffer, offset, Layout::new(2, 1)?);
    spoil(&gpu, &mut wrap(&theirs, 0)?)?;
    spoil(&gpu, &mut ours)?;
    gpu.wait()?;
    refused(wrap(&theirs, 1)?.check(), &["index 9"]);
    refused(pollster::block_on(wrap(ours.buffer()?, 0)?.check_async()), &["index 9"]);
    wrap(&theirs, 2)?.check()?;

    ops::fill(&gpu, 2, &mut wrap(ours.buffer()?, 0)?)?;
    ours.check()?;
    gpu.queue().unwrap().write_buffer(&theirs, 0, &[0; 8]);
    wrap(&theirs, 0)?.clear_error()?;
    assert_eq!(wrap(&theirs, 0)?.to_vec()?, [0, 0]);
    Ok(())
}

#[kernel]
fn bump(at: In<Distinct<N>, K>, counts: InOut<i32, N>) {
    for k in grid(K) {
        counts[at[k]] += 1;
    }
}

fn record_groups(gpu: &Gpu, commands: &mut wgpu::CommandEncoder) -> Result<Groups> {
    let mut groups = None;
    gpu.record(commands, |gpu| {
        ops::group_by(gpu, &vector(gpu, &[2, 0, 2]), 3).map(|made| groups = Some(made))
    })?;
    Ok(groups.unwrap())
}

/// Uses the groups, their `Distinct` and their `Segments`, each into a row of ones.
fn use_groups(gpu: &Gpu, groups: &Groups, rows: &Tensor<i32>) -> [Result<()>; 3] {
    let (x, row) = (vector(gpu, &[10, 20, 30]), |row| rows.select(0, row).unwrap());
    [
        ops::scatter(gpu, &x, groups, 0, Reduction::Sum, &mut row(0)),
        bump::launch(gpu, groups.touched(), &mut row(1)),
        ops::segment_reduce(gpu, &x, groups.segments(), 0, Reduction::Sum, &mut row(2)),
    ]
}

const USED: [i32; 9] = [21, 1, 41, 2, 1, 2, 10, 50, 0];

fn ones(gpu: &Gpu) -> Result<Tensor<i32>> {
    Tensor::from_slice(gpu, &[1; 9], &[3, 3])
}

/// Asserts that each row has an error, and that nothing was written.
fn assert_untouched(mut rows: Tensor<i32>, words: &[&str]) -> Result<()> {
    (0..3).for_each(|row| drop(refused(rows.select(0, row).unwrap().check(), words)));
    rows.clear_error()?;
    assert_eq!(rows.to_vec()?, [1; 9]);
    Ok(())
}

#[test]
fn recorded_groups_work_once_they_have_run_and_not_before() -> Result<()> {
    let gpu = alone();
    let [mut making, mut before, mut after] = [0; 3].map(|_| encoder(&gpu));
    let groups = record_groups(&gpu, &mut making)?;
    let [early, recorded_early, late, recorded_late] = [ones(&gpu)?, ones(&gpu)?, ones(&gpu)?, ones(&gpu)?];
    let all = |gpu: &Gpu, rows| use_groups(gpu, &groups, rows).into_iter().collect::<Result<()>>();
    let too_early = gpu.record(&mut before, |gpu| all(gpu, &recorded_early))?;
    let in_time = gpu.record(&mut after, |gpu| all(gpu, &recorded_late))?;
    all(&gpu, &early)?;
    assert_eq!(groups.order().positions().to_vec(), Err(Error::NotComputed));

    [before, making, after].into_iter().for_each(|commands| submit(&gpu, commands));
    all(&gpu, &late)?;
    assert_eq!((too_early.wait(), in_time.wait()), (Err(Error::NotComputed), Ok(())));
    assert_eq!([late.to_vec()?, recorded_late.to_vec()?], [USED; 2]);
    [early, recorded_early].into_iter().try_for_each(|rows| assert_untouched(rows, &["not computed"]))
}

#[test]
fn groups_that_will_never_be_computed_are_refused() -> Result<()> {
    let gpu = alone();
    let (dropped, mut commands) = (record_groups(&gpu, &mut encoder(&gpu))?, encoder(&gpu));
    let turned_down = record_groups(&gpu, &mut commands)?;
    submit_refused(&gpu, commands);
    let doomed = ops::group_by(&gpu, &vector(&gpu, &[2, 0, 2]), 3)?;
    doom_batch(&gpu)?;
    refused(gpu.wait(), &["destroyed"]);
    let mut all = vec![dropped, turned_down, doomed];
    let mut keep = |gpu: &Gpu| ops::group_by(gpu, &vector(gpu, &[2, 0, 2]), 3).map(|groups| all.push(groups));
    gpu.explain(&mut keep)?;
    gpu.prepare(&mut keep)?;
    gpu.export(cosize::Profile::Portable, &mut keep)?;
    refused(gpu.record(&mut encoder(&gpu), |gpu| keep(gpu).and(Err::<(), _>(Error::NotSubmitted))), &[]);

    let rows = ones(&gpu)?;
    for groups in &all {
        assert_eq!(use_groups(&gpu, groups, &rows), [const { Err(Error::NotComputed) }; 3]);
        assert!(groups.keys().check().is_err() && groups.ranks(&gpu).is_err());
    }
    assert_eq!(rows.to_vec()?, [1; 9]);
    Ok(())
}

#[test]
fn no_dispatch_runs_on_what_a_refused_batch_was_to_compute() -> Result<()> {
    let gpu = alone();
    let (indices, mut filler) = (vector(&gpu, &[2, 0, 2]), vector(&gpu, &[0]));
    let mut outcomes = [0; 2];
    // The end of the refused batch passes through the launches that make and use the groups.
    for launches in 12..33 {
        let rows = ones(&gpu)?;
        doom_batch(&gpu)?;
        (0..launches).try_for_each(|value| ops::fill(&gpu, value, &mut filler))?;
        let used = ops::group_by(&gpu, &indices, 3).map(|groups| use_groups(&gpu, &groups, &rows));
        refused(gpu.wait(), &["destroyed"]);
        let is_computed = used.is_ok_and(|used| used.iter().all(Result::is_ok)) && rows.check().is_ok();
        rows.clone().clear_error()?;
        assert_eq!(rows.to_vec()?, if is_computed { USED } else { [1; 9] }, "after {launches} launches");
        outcomes[usize::from(is_computed)] += 1;
    }
    assert!(outcomes[0] > 2 && outcomes[1] > 0, "{outcomes:?}");
    Ok(())
}

#[test]
fn clearing_spares_the_error_of_a_recording_that_is_submitted_later() -> Result<()> {
    let gpu = alone();
    let (mut rows, mut frame) = (Tensor::zeros(&gpu, &[3])?, encoder(&gpu));
    gpu.record(&mut frame, |gpu| spoil(gpu, &mut rows))?;
    rows.clear_error()?;
    submit(&gpu, frame);
    assert!(matches!(rows.check(), Err(Error::IndexOutOfRange { .. })));
    Ok(())
}
