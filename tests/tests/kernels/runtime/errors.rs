//! Index errors travel with the data. Failures of the device are values.

use cosize::ops::{self, Reduction};
use cosize::{Error, Gpu, Layout, Options, Result, Tensor, wgpu};
use cosize_tests::{adapter, executors, open, own_device, refused, vector};

/// Gathers one element of `[10, 20, 30]` into `out`.
fn pick(gpu: &Gpu, index: i32, out: &mut Tensor<i32>) -> Result<()> {
    ops::gather(gpu, &vector(gpu, &[10, 20, 30]), &vector(gpu, &[index]), 0, out)
}

#[test]
fn an_error_reaches_what_is_computed_from_it_and_nothing_else() -> Result<()> {
    for gpu in executors() {
        let [mut bad, mut good, mut derived, mut further] = [0; 4].map(|_| vector(&gpu, &[0]));
        pick(&gpu, 7, &mut bad)?;
        pick(&gpu, 1, &mut good)?;
        ops::copy(&gpu, &bad, &mut derived)?;
        assert_eq!(good.item()?, 20);
        // The batch with the error has run by now, and this launch is in another.
        ops::copy(&gpu, &derived, &mut further)?;
        for tensor in [&bad, &derived, &further, &bad] {
            refused(tensor.item(), &["kernel `gather`", "index 7", "extent 3", "`indices`"]);
        }
        gpu.wait()?;
        assert!(bad.to_string().contains("index 7"));
    }
    Ok(())
}

#[test]
fn only_overwriting_clears_an_error() -> Result<()> {
    for gpu in executors() {
        let rows = Tensor::<i32>::zeros(&gpu, &[3, 2])?;
        let (table, indices) = (vector(&gpu, &[10, 20]), vector(&gpu, &[0, 5]));
        ops::gather(&gpu, &table, &indices, 0, &mut rows.select(0, 1)?)?;
        assert_eq!(rows.select(0, 2)?.to_vec()?, [0, 0]);
        ops::scatter(&gpu, &table, &vector(&gpu, &[0, 1]), 0, Reduction::Sum, &mut rows.select(0, 1)?)?;
        refused(rows.to_vec(), &["index 5"]);
        ops::fill(&gpu, 1, &mut rows.select(1, 0)?)?;
        refused(rows.to_vec(), &["index 5"]);
        ops::fill(&gpu, 2, &mut rows.slice(0, 1..)?)?;
        assert_eq!(rows.to_vec()?, [1, 0, 2, 2, 2, 2]);

        let mut column = rows.select(1, 1)?.slice(0, 1..)?;
        ops::gather(&gpu, &table, &indices, 0, &mut column)?;
        ops::copy(&gpu, &table, &mut column)?;
        assert_eq!(rows.to_vec()?, [1, 0, 2, 10, 2, 20]);
    }
    Ok(())
}

#[test]
fn an_error_travels_through_groups_and_tuples() -> Result<()> {
    for gpu in executors() {
        let (groups, mut target) = (ops::group_by(&gpu, &vector(&gpu, &[0, 9]), 4)?, vector(&gpu, &[0.0; 4]));
        ops::scatter(&gpu, &vector(&gpu, &[1.0_f32, 2.0]), &groups, 0, Reduction::Sum, &mut target)?;
        refused(target.to_vec(), &["index 9", "extent 4"]);
        // Row 0, column 3 of a 3 x 2 table is a good position of the whole, but not of its axis.
        let (table, mut out) = (Tensor::<i32>::zeros(&gpu, &[3, 2])?, Tensor::zeros(&gpu, &[])?);
        ops::gather_nd(&gpu, &table, &vector(&gpu, &[0, 3]), 0, &mut out)?;
        refused(out.item(), &["index 3", "extent 2"]);
        // The pooled buffers of those launches carry nothing over.
        ops::gather_nd(&gpu, &table, &vector(&gpu, &[0, 1]), 0, &mut out)?;
        assert_eq!(out.item()?, 0);
    }
    Ok(())
}

#[test]
fn each_of_many_launches_keeps_its_own_error() -> Result<()> {
    let gpu = adapter();
    let mut outs: Vec<_> = (0..700).map(|_| vector(&gpu, &[0])).collect();
    let index = |launch: i32| if launch % 7 == 3 { launch } else { 2 };
    (0..).zip(&mut outs).try_for_each(|(launch, out)| pick(&gpu, index(launch), out))?;
    for (launch, out) in (0..).zip(&outs) {
        match out.item() {
            Err(Error::IndexOutOfRange { index: found, .. }) => assert_eq!(found, index(launch).into()),
            found => assert_eq!((found?, index(launch)), (30, 2)),
        }
    }
    Ok(())
}

#[test]
fn a_tensor_of_another_device_is_refused() -> Result<()> {
    let [cpu, gpu, other] = executors();
    for foreign in [cpu, other] {
        let error =
            refused(ops::copy(&gpu, &vector(&foreign, &[1]), &mut vector(&gpu, &[0])), &["copy", "`x`"]);
        assert!(matches!(error, Error::WrongDevice { .. }));
    }
    Ok(())
}

#[test]
fn a_tensor_that_cannot_be_allocated_leaves_the_device_working() -> Result<()> {
    let gpu = adapter();
    assert!(matches!(Tensor::<f64>::zeros(&gpu, &[1 << 50]), Err(Error::TooLarge { .. })));
    assert!(matches!(Tensor::<f64>::zeros(&Gpu::cpu(), &[1 << 55]), Err(Error::OutOfMemory { .. })));
    let x = vector(&gpu, &[4]);
    assert!(matches!(x.broadcast(&[1 << 55])?.to_vec(), Err(Error::OutOfMemory { .. })));
    assert_eq!(x.item()?, 4);
    Ok(())
}

#[test]
fn a_buffer_destroyed_under_a_launch_fails_its_outputs_only() -> Result<()> {
    let (gpu, ..) = own_device(wgpu::Limits::default());
    let (x, mut out, mut later) = (vector(&gpu, &[1]), vector(&gpu, &[0]), vector(&gpu, &[0]));
    ops::copy(&gpu, &x, &mut out)?;
    x.buffer()?.destroy();
    assert!(matches!(refused(out.item(), &["destroyed"]), Error::Wgpu { .. }));
    pick(&gpu, 0, &mut later)?;
    assert_eq!(later.item()?, 10);
    Ok(())
}

#[test]
fn a_lost_device_is_an_error() -> Result<()> {
    for gpu in [open(Options::default()), own_device(wgpu::Limits::default()).0] {
        let (x, mut out) = (vector(&gpu, &[1]), vector(&gpu, &[0]));
        ops::copy(&gpu, &x, &mut out)?;
        gpu.device().unwrap().destroy();
        assert_eq!(out.item(), Err(Error::DeviceLost));
        assert_eq!(pollster::block_on(x.to_vec_async()), Err(Error::DeviceLost));
        assert_eq!(ops::fill(&gpu, 2, &mut out), Err(Error::DeviceLost));
        assert_eq!(gpu.wait(), Err(Error::DeviceLost));
        assert!(matches!(Tensor::<u8>::zeros(&gpu, &[4]), Err(Error::DeviceLost)));
    }
    Ok(())
}

#[test]
fn a_missing_feature_is_named() -> Result<()> {
    let (gpu, ..) = own_device(wgpu::Limits::default());
    let (x, mut out) = (vector(&gpu, &[1.0_f64, 2.0]), Tensor::<f64>::zeros(&gpu, &[])?);
    refused(ops::reduce(&gpu, &x, &[0], Reduction::Sum, &mut out), &["SHADER_F64"]);
    refused(gpu.time(|_| Ok(())), &["TIMESTAMP_QUERY"]);
    refused(Tensor::<u8>::wrap(&Gpu::cpu(), x.buffer()?, 0, Layout::new(1, 1)?), &["CPU executor"]);
    Ok(())
}

#[test]
#[ignore = "needs a hardware GPU, with less than 500 GiB"]
fn running_out_of_device_memory_leaves_the_device_working() -> Result<()> {
    let gpu = open(Options::default());
    let mut out = vector(&gpu, &[0]);
    let refusal = Tensor::<u8>::zeros(&gpu, &[500 << 30]).map(drop);
    assert!(matches!(refusal, Err(Error::OutOfMemory { .. })), "{refusal:?}");
    pick(&gpu, 1, &mut out)?;
    assert_eq!(out.item()?, 20);

    // With room for one more, each new tensor needs the memory that only the launch before it holds.
    let gibibyte = || Tensor::<u32>::zeros(&gpu, &[1 << 28]);
    let mut ballast: Vec<_> = (0..500).map_while(|_| gibibyte().ok()).collect();
    ballast.pop();
    (0..8).try_for_each(|value| ops::fill(&gpu, value, &mut gibibyte()?))?;
    gpu.wait()
}

#[test]
fn a_write_to_every_segment_clears_an_error() -> Result<()> {
    for gpu in executors() {
        let (x, mut out) = (vector(&gpu, &[0.0_f32; 3]), vector(&gpu, &[0.0_f32; 3]));
        ops::gather(&gpu, &x, &vector(&gpu, &[0, 1, 9]), 0, &mut out)?;
        refused(out.to_vec(), &["index 9"]);
        ops::segment_softmax(&gpu, &x, &cosize::Segments::new(&gpu, &[0, 2, 3])?, 0, &mut out)?;
        assert_eq!(out.to_vec()?, [0.5, 0.5, 1.0]);
    }
    Ok(())
}
