//! One device under many threads and many launches.

use cosize::ops::{self, Reduction};
use cosize::{Gpu, Groups, Options, Recorded, Result, Tensor};
use cosize_tests::{open, refused, tabulate, vector};

/// The bytes that the device has allocated, once all that was dropped has been freed.
fn allocated(gpu: &Gpu) -> Result<u64> {
    gpu.wait()?;
    Ok(gpu
        .device()
        .unwrap()
        .generate_allocator_report()
        .expect("the backend counts its memory")
        .total_allocated_bytes)
}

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
    let gpu = open(Options::default());
    work_in_eight_threads(&gpu, 25);
    let before = allocated(&gpu)?;
    work_in_eight_threads(&gpu, 250);
    // How many batches are in flight at once varies, and each has 70 KB of its own.
    let after = allocated(&gpu)?;
    assert!(after < before + (2 << 20), "{before} bytes grew to {after}");
    work(&Gpu::cpu(), 1, 25)
}

#[test]
fn a_dropped_tensor_is_freed_and_scratch_is_reused() -> Result<()> {
    let gpu = open(Options::default());
    let (indices, updates) =
        (tabulate(&gpu, &[20_000], |at| (at * 7 % 9000) as i32), tabulate(&gpu, &[20_000], |_| 1.0_f32));
    let round = || {
        let mut target = Tensor::zeros(&gpu, &[1 << 21])?;
        (0..3).try_for_each(|_| ops::scatter(&gpu, &updates, &indices, 0, Reduction::Mean, &mut target))?;
        drop(target);
        allocated(&gpu)
    };
    let first = round()?;
    assert!(first < 4 << 20, "{first} bytes outlive an 8 MiB tensor");
    assert!(round()? < first + 80_000);
    Ok(())
}

#[test]
fn handles_and_futures_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Gpu, Tensor<f32>, Groups, Recorded, cosize::Error)>();
    let x = vector(&cosize_tests::adapter(), &[1, 2]);
    let reading = x.to_vec_async();
    let read = std::thread::scope(|scope| scope.spawn(|| pollster::block_on(reading)).join());
    assert_eq!(read.unwrap(), Ok(vec![1, 2]));
}
