//! Collisions that only a launch's extents or scalars show.

use cosize::{Profile, Tensor, kernel};
use cosize_tests::{adapter, encoder, tabulate};

use super::*;

#[kernel]
fn pitched(x: In<i32, (R, C)>, pitch: u32, y: Out<i32, N>) {
    for (r, c) in grid(R, C) {
        y[r * pitch + c] = x[(r, c)];
    }
}

#[test]
fn extents_that_make_steps_collide_are_refused() {
    #[kernel]
    fn by_fours(x: In<i32, (R, C)>, start: u32, y: Out<i32, N>) {
        for (r, c) in grid(R, C) {
            y[start + 4 * r + c] = x[(r, c)];
        }
    }
    #[kernel]
    fn shift(x: InOut<i32, N>, _count: Extent<K>) {
        for k in grid(K) {
            x[k as u32] = x[k + 3];
        }
    }
    with_simulator(|gpu| {
        let (x, mut y) = (tabulate(gpu, &[2, 5], |_| 1), Tensor::zeros(gpu, &[20])?);
        refused(by_fours::launch(gpu, &x, 10, &mut y), &["`y[14]`", "at r = 1, c = 0", "at r = 0, c = 4"]);
        assert_eq!(y.to_vec()?, [0; 20]);

        let mut x = tabulate(gpu, &[7], |i| i as i32);
        refused(shift::launch(gpu, &mut x, 4), &["`x[3]` is written at k = 3", "read at k = 0"]);
        shift::launch(gpu, &mut x, 3)?;
        assert_eq!(x.to_vec()?, [3, 4, 5, 3, 4, 5, 6]);
        Ok(())
    });
}

#[test]
fn scalars_are_judged_at_every_launch() {
    with_simulator(|gpu| {
        let (x, mut y) = (tabulate(gpu, &[2, 3], |i| i as i32), Tensor::zeros(gpu, &[7])?);
        for _ in 0..2 {
            pitched::launch(gpu, &x, 4, &mut y)?;
            refused(pitched::launch(gpu, &x, 2, &mut y), &["`y[2]`", "at r = 1, c = 0", "at r = 0, c = 2"]);
            refused(pitched::launch(gpu, &x, 0, &mut y), &["`y[0]`", "would race"]);
            refused(pitched::explain(gpu, &x, 2, &y), &["would race"]);
            assert_eq!(y.to_vec()?, [0, 1, 2, 0, 3, 4, 5]);
        }
        Ok(())
    });
    let gpu = &adapter();
    let (x, mut y) = (tabulate(gpu, &[2, 3], |i| i as i32), Tensor::zeros(gpu, &[7]).unwrap());
    refused(pitched::record(gpu, &mut encoder(gpu), &x, 2, &mut y), &["would race"]);
}

#[test]
fn a_subscript_that_may_wrap_onto_another_is_refused() {
    #[kernel]
    fn wrapping(x: In<i32, N>, stride: u32, y: Out<i32, M>) {
        for n in grid(N) {
            y[n.wrapping_mul(stride)] = x[n];
        }
    }
    with_simulator(|gpu| {
        let (x, mut y) = (vector(gpu, &[1, 2, 3]), Tensor::zeros(gpu, &[5])?);
        refused(wrapping::launch(gpu, &x, 1 << 31, &mut y), &["cannot be proved", "`y`"]);
        wrapping::launch(gpu, &x, 2, &mut y)?;
        assert_eq!(y.to_vec()?, [1, 0, 2, 0, 3]);
        Ok(())
    });
}

#[test]
fn an_export_is_safe_for_every_value_of_its_scalars() -> Result<()> {
    #[kernel]
    fn paste(x: In<i32, (R, C)>, start: u32, y: Out<i32, N>) {
        for (r, c) in grid(R, C) {
            y[start + r * C + c] = x[(r, c)];
        }
    }
    let gpu = &Gpu::cpu();
    let (x, mut y) = (tabulate(gpu, &[2, 3], |i| i as i32), Tensor::zeros(gpu, &[7])?);
    refused(
        gpu.export(Profile::Portable, |gpu| pitched::launch(gpu, &x, 4, &mut y)),
        &["the scalar `pitch`"],
    );
    assert_eq!(gpu.export(Profile::Portable, |gpu| paste::launch(gpu, &x, 1, &mut y))?.wgsl().count(), 1);
    Ok(())
}
