//! Explaining, preparing, timing and tuning launches.

use cosize::ops::{self, Reduction};
use cosize::{Error, Gpu, Options, Profile, Result, Tensor};
use cosize_tests::{adapter, executors, open, tabulate, vector};

#[test]
fn explain_and_prepare_cover_every_launch_of_an_op_and_run_none() -> Result<()> {
    for gpu in executors() {
        let (updates, indices, mut target) =
            (vector(&gpu, &[2.0_f32, 7.0]), vector(&gpu, &[1, 1]), vector(&gpu, &[0.0; 2]));
        let mut mean = |gpu: &Gpu| ops::scatter(gpu, &updates, &indices, 0, Reduction::Mean, &mut target);
        let account = gpu.explain(&mut mean)?;
        for word in ["resolve_indices", "group_by", "scatter_mean", "@compute"] {
            assert!(account.contains(word), "no {word} in {account}");
        }
        gpu.prepare(&mut mean)?;
        mean(&gpu)?;
        assert_eq!(target.to_vec()?, [0.0, 3.0]);
    }
    Ok(())
}

#[test]
fn groups_that_were_never_computed_cannot_be_used() -> Result<()> {
    for gpu in executors() {
        let (indices, mut escaped) = (vector(&gpu, &[1, 1]), None);
        gpu.prepare(|gpu| {
            ops::group_by(gpu, &indices, 2).map(|groups| escaped = Some((gpu.clone(), groups)))
        })?;
        let (handle, groups) = escaped.unwrap();
        let mut target = vector(&gpu, &[0, 0]);
        assert_eq!(groups.keys().to_vec(), Err(Error::NotComputed));
        assert_eq!(
            ops::scatter(&gpu, &indices, &groups, 0, Reduction::Sum, &mut target),
            Err(Error::NotComputed)
        );
        ops::fill(&handle, 4, &mut target)?;
        assert_eq!(target.to_vec()?, [4, 4]);
    }
    Ok(())
}

#[test]
fn time_runs_the_launches_and_names_each_dispatch() -> Result<()> {
    let gpu = adapter();
    let (mut x, mut total) = (Tensor::<u32>::zeros(&gpu, &[1000])?, Tensor::<u32>::zeros(&gpu, &[])?);
    let timing = gpu.time(|gpu| {
        (0..300).try_for_each(|value| ops::fill(gpu, value, &mut x))?;
        ops::reduce(gpu, &x, &[0], Reduction::Sum, &mut total)
    })?;
    assert_eq!(total.item()?, 299_000);
    assert!(
        timing.dispatches[299].0.contains("fill") && timing.dispatches[300].0.contains("reduce_sum"),
        "{timing}"
    );
    assert!(
        !timing.total.is_zero() && timing.dispatches.iter().all(|(_, time)| *time <= timing.total),
        "{timing}"
    );
    Ok(())
}

#[test]
fn injected_checks_change_no_answer() -> Result<()> {
    let gpu = open(Options::default().injected_checks(true));
    let (x, mut out) = (tabulate(&gpu, &[67, 131], |at| at as f32), Tensor::zeros(&gpu, &[131, 67])?);
    ops::copy(&gpu, &x.transpose(), &mut out)?;
    assert_eq!(out.to_vec()?, x.transpose().to_vec()?);
    Ok(())
}

#[cosize::kernel(tile(n = 3), threads = (3, 1) : (1, 0))]
fn double(x: In<i32, N>, out: Out<i32, N>) {
    for n in grid(N) {
        out[n] = 2 * x[n];
    }
}

#[test]
fn tune_tries_other_schedules_and_leaves_the_kernel_its_own() -> Result<()> {
    let gpu = adapter();
    let (x, mut out) = (vector(&gpu, &[21; 4096]), vector(&gpu, &[0; 4096]));
    let report = gpu.tune(|gpu| double::launch(gpu, &x, &mut out))?;
    for words in [
        "as it is now\n    #[kernel(tile(n = 3), threads = (3,1):(1,0))] // double",
        "#[kernel(tile(n = 1024), threads = (256,4):(4,1))]",
    ] {
        assert!(report.contains(words), "no {words} in {report}");
    }
    assert_eq!(out.to_vec()?, [42; 4096]);
    assert!(double::explain(&gpu, &x, &out)?.contains("tile(n = 3)"));
    Ok(())
}

#[test]
fn a_handle_that_outlives_export_or_tune_plans_for_its_own_device() -> Result<()> {
    let gpu = adapter();
    let (x, mut out) = (vector(&gpu, &[21; 4096]), vector(&gpu, &[0; 4096]));
    let (mut total, mut handles) = (Tensor::<i32>::zeros(&gpu, &[])?, Vec::new());
    let mut launch = |gpu: &Gpu| {
        handles.push(gpu.clone());
        double::launch(gpu, &x, &mut out)
    };
    gpu.export(Profile::BrowserSubgroups, &mut launch)?;
    gpu.tune(&mut launch)?;
    for handle in handles {
        assert_eq!(double::explain(&handle, &x, &out)?, double::explain(&gpu, &x, &out)?);
        ops::reduce(&handle, &out, &[0], Reduction::Sum, &mut total)?;
        assert_eq!(total.item()?, 42 * 4096);
    }
    Ok(())
}

#[test]
fn the_async_forms_work_outside_a_browser() -> Result<()> {
    pollster::block_on(async {
        let gpu = Gpu::with_options_async(Options::default().require_adapter(true)).await?;
        let mut x = Tensor::<u32>::zeros(&gpu, &[1])?;
        assert_eq!(gpu.time_async(|gpu| ops::fill(gpu, 7, &mut x)).await?.dispatches.len(), 1);
        assert_eq!(x.item_async().await?, 7);
        cosize_tests::doom_batch(&gpu)?;
        assert!(matches!(gpu.wait_async().await, Err(cosize::Error::Wgpu { .. })));
        gpu.wait_async().await
    })
}
