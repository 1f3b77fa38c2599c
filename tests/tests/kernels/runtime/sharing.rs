//! Memory that is given back, and handles that cross threads.

use cosize::ops::{self, Reduction};
use cosize::{Gpu, Groups, Options, Recorded, Result, Tensor};
use cosize_tests::{allocated, open, tabulate, vector};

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
