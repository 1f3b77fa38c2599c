//! One device under many threads and many launches. It is a program of its own, so that it can count its memory.

use std::sync::Mutex;

use cosize::ops::{self, Reduction, new};
use cosize::{Gpu, Options, Result, Tensor};
use cosize_tests::{allocated, open, refused, tabulate, vector};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HOST: PeakAlloc = PeakAlloc;
/// Held by the test that is counting.
static COUNTING: Mutex<()> = Mutex::new(());

/// Five launches a round, some with scratch memory and one with a bad index, and a check of them now and then.
fn work(gpu: &Gpu, thread: usize, rounds: usize) -> Result<()> {
    let (indices, bad_index) =
        (tabulate(gpu, &[64], |at| (at % 4) as i32), vector(gpu, &[100 + thread as i32]));
    let (mut updates, mut copied) = (Tensor::<f32>::zeros(gpu, &[64])?, Tensor::zeros(gpu, &[64])?);
    let (mut bins, mut total, mut bad) =
        (Tensor::zeros(gpu, &[4])?, Tensor::<f32>::zeros(gpu, &[])?, vector(gpu, &[0.0]));
    for round in 1..=rounds {
        ops::fill(gpu, thread as f32, &mut updates)?;
        ops::copy(gpu, &updates.flip(0)?, &mut copied)?;
        ops::gather(gpu, &copied, &bad_index, 0, &mut bad)?;
        ops::scatter(gpu, &copied, &indices, 0, Reduction::Sum, &mut bins)?;
        ops::reduce(gpu, &bins, &[0], Reduction::Sum, &mut total)?;
        if round % 25 == 0 {
            total.check()?;
            assert_eq!(total.item()?, (64 * thread * round) as f32);
            refused(bad.item(), &[&format!("index {}", 100 + thread)]);
        }
    }
    Ok(())
}

fn work_in_eight_threads(gpu: &Gpu, rounds: usize) {
    std::thread::scope(|scope| {
        (1..=8).for_each(|thread| drop(scope.spawn(move || work(gpu, thread, rounds).unwrap())))
    });
}

#[test]
fn eight_threads_share_ten_thousand_launches() -> Result<()> {
    let (_counting, gpu) = (COUNTING.lock(), open(Options::default()));
    work_in_eight_threads(&gpu, 25);
    let (before, host_before) = (allocated(&gpu)?, HOST.current_usage());
    work_in_eight_threads(&gpu, 250);
    // How many batches are in flight at once varies, and each has 70 KB of its own.
    let after = allocated(&gpu)?;
    assert!(after < before + (2 << 20), "{before} bytes grew to {after}");
    let host_after = HOST.current_usage();
    assert!(host_after < host_before + (1 << 20), "{host_before} bytes on the host grew to {host_after}");
    work(&Gpu::cpu(), 1, 25)
}

#[test]
fn ten_thousand_replays_hold_memory_flat() -> Result<()> {
    let (_counting, gpu) = (COUNTING.lock(), open(Options::default()));
    let (table, mut index) = (tabulate(&gpu, &[7], |at| at as u32), vector(&gpu, &[0]));
    let (first, mut total) = (vector(&gpu, &[0]), vector(&gpu, &[0]));
    let mut step = gpu.capture(|gpu| {
        ops::fill(gpu, 0, &mut index)?;
        ops::scatter(gpu, &new::gather(gpu, &table, &index, 0)?, &first, 0, Reduction::Sum, &mut total)
    })?;
    let mut replay = |runs: i32| {
        (0..runs).try_for_each(|run| step.set("value", run % 7)?.run(&gpu))?;
        Ok::<_, cosize::Error>((allocated(&gpu)?, HOST.current_usage()))
    };
    let (before, after) = (replay(1001)?, replay(10_010)?);
    assert!(after.0 < before.0 + (1 << 20) && after.1 < before.1 + (1 << 18), "{before:?} grew to {after:?}");
    assert_eq!(total.item()?, 3 * 11_011);
    Ok(())
}
