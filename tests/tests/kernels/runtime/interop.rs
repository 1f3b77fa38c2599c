//! A user's own device, buffers and encoder.

use cosize::ops::{self, Reduction};
use cosize::wgpu::util::DeviceExt;
use cosize::wgpu::{self, BufferUsages};
use cosize::{Error, Gpu, Layout, Options, Result, Tensor};
use cosize_tests::{adapter, allocated, open, own_device, refused, vector};

fn buffer(device: &wgpu::Device, contents: &[u8], usage: BufferUsages) -> wgpu::Buffer {
    device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
}

#[test]
fn a_buffer_is_wrapped_at_any_offset_and_of_any_size() -> Result<()> {
    let (gpu, device, _) = own_device(wgpu::Limits::default());
    // Without COPY_SRC, and not a whole number of vectors long.
    let theirs = buffer(&device, &(0..=250).cycle().take(1004).collect::<Vec<u8>>(), BufferUsages::STORAGE);
    let mut tail = Tensor::<u8>::wrap(&gpu, &theirs, 999, Layout::new(5, 1)?)?;
    assert_eq!(tail.to_vec()?, [246, 247, 248, 249, 250]);
    ops::iota(&gpu, 0, &mut tail)?;
    assert_eq!(tail.with_layout(-2, Layout::new(7, 1)?)?.to_vec()?, [244, 245, 0, 1, 2, 3, 4]);

    let mut words = Tensor::<u32>::wrap(&gpu, &theirs, 0, Layout::new(251, 1)?)?;
    let mut total = Tensor::<u32>::zeros(&gpu, &[])?;
    ops::fill(&gpu, 3, &mut words)?;
    ops::reduce(&gpu, &words, &[0], Reduction::Sum, &mut total)?;
    assert_eq!(total.item()?, 753);
    refused(Tensor::<u32>::wrap(&gpu, &theirs, 250, Layout::new(2, 1)?), &["250 to 251", "buffer of 251"]);
    Ok(())
}

#[test]
fn launches_run_even_if_the_handle_is_dropped_first() -> Result<()> {
    let (gpu, device, queue) = own_device(wgpu::Limits::default());
    let theirs = buffer(&device, &[0; 4], BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let word = |gpu: Gpu| Tensor::<u32>::wrap(&gpu, &theirs, 0, Layout::new(1, 1)?);
    ops::fill(&gpu, 5, &mut word(gpu.clone())?)?;
    drop(gpu);
    assert_eq!(word(Gpu::from_wgpu(device, queue))?.item()?, 5);
    Ok(())
}

#[test]
fn a_buffer_of_the_wrong_usage_or_device_is_refused() -> Result<()> {
    let (gpu, device, _) = own_device(wgpu::Limits::default());
    let wrap = |buffer: &wgpu::Buffer| Tensor::<u32>::wrap(&gpu, buffer, 0, Layout::new(1, 1)?);
    let error = refused(wrap(&buffer(&device, &[0; 4], BufferUsages::VERTEX)), &["STORAGE", "VERTEX"]);
    assert!(matches!(error, Error::BufferUsage { .. }));
    refused(wrap(vector(&adapter(), &[1]).buffer()?), &["wrapping a buffer", "Device"]);
    Ok(())
}

#[test]
fn recorded_launches_run_in_order_with_the_encoders_own_commands() -> Result<()> {
    let (gpu, device, queue) = own_device(wgpu::Limits::default());
    let theirs = buffer(&device, bytemuck::cast_slice(&[1.0_f32, 2.0, 4.0]), BufferUsages::COPY_SRC);
    let (updates, mut target, after) =
        (vector(&gpu, &[0.0_f32; 3]), vector(&gpu, &[0.0; 2]), vector(&gpu, &[0.0_f32; 2]));
    let indices = vector(&gpu, &[1, 0, 1]);
    ops::fill(&gpu, 10.0, &mut target)?;

    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(&theirs, 0, updates.buffer()?, 0, 12);
    let recorded = gpu.record(&mut encoder, |gpu| {
        let groups = ops::group_by(gpu, &indices, 2)?;
        (0..300).try_for_each(|_| ops::scatter(gpu, &updates, &groups, 0, Reduction::Sum, &mut target))
    })?;
    encoder.copy_buffer_to_buffer(target.buffer()?, 0, after.buffer()?, 0, 8);

    assert_eq!(recorded.wait(), Err(Error::NotSubmitted));
    assert_eq!(target.to_vec()?, [10.0, 10.0]);
    // Groups made meanwhile must not be given memory that the recording will write.
    let meanwhile = ops::group_by(&gpu, &vector(&gpu, &[0, 1, 0]), 2)?;
    gpu.submit()?;
    queue.submit([encoder.finish()]);
    pollster::block_on(recorded.wait_async())?;
    assert_eq!(after.to_vec()?, [610.0, 1510.0]);
    assert_eq!(meanwhile.order().positions().to_vec()?, [0, 2, 1]);
    Ok(())
}

#[test]
fn earlier_launches_come_before_a_recording_and_do_not_depend_on_it() -> Result<()> {
    let (gpu, device, queue) = own_device(wgpu::Limits::default());
    let (mut x, mut y) = (vector(&gpu, &[0]), vector(&gpu, &[0]));
    let mut encoder = device.create_command_encoder(&Default::default());
    ops::fill(&gpu, 1, &mut x)?;
    gpu.record(&mut encoder, |gpu| ops::copy(gpu, &x, &mut y))?;
    queue.submit([encoder.finish()]);
    assert_eq!(y.item()?, 1);

    ops::fill(&gpu, 2, &mut x)?;
    gpu.record(&mut device.create_command_encoder(&Default::default()), |gpu| ops::copy(gpu, &x, &mut y))?;
    assert_eq!((x.item()?, y.item()?), (2, 1));
    Ok(())
}

#[test]
fn recording_alone_submits_nothing() -> Result<()> {
    let (gpu, device, queue) = own_device(wgpu::Limits::default());
    // wgpu numbers its submissions, and shows the number only in print.
    let submit = || {
        format!("{:?}", queue.submit([]))
            .matches(char::is_numeric)
            .collect::<String>()
            .parse::<u64>()
            .unwrap()
    };
    let (before, mut encoder) = (submit(), device.create_command_encoder(&Default::default()));
    gpu.record(&mut encoder, |gpu| {
        let (updates, indices, mut target) =
            (vector(gpu, &[1.0_f32; 3]), vector(gpu, &[1, 0, 1]), vector(gpu, &[0.0; 2]));
        (0..100).try_for_each(|_| ops::scatter(gpu, &updates, &indices, 0, Reduction::Mean, &mut target))
    })?;
    assert_eq!(submit(), before + 1);
    Ok(())
}

#[test]
fn a_recording_reports_its_index_errors() -> Result<()> {
    let gpu = adapter();
    let (device, queue) = (gpu.device().unwrap(), gpu.queue().unwrap());
    let (table, indices, mut out) = (vector(&gpu, &[1, 2]), vector(&gpu, &[2]), vector(&gpu, &[7]));
    let mut record =
        |encoder: &mut _| gpu.record(encoder, |gpu| ops::gather(gpu, &table, &indices, 0, &mut out));

    let dropped = record(&mut device.create_command_encoder(&Default::default()))?;
    assert_eq!(dropped.wait(), Err(Error::NotSubmitted));
    let mut encoder = device.create_command_encoder(&Default::default());
    let recorded = record(&mut encoder)?;
    assert_eq!(out.item()?, 7);
    queue.submit([encoder.finish()]);
    refused(out.item(), &["index 2"]);
    refused(recorded.wait(), &["index 2", "extent 2"]);
    Ok(())
}

#[test]
fn a_closure_that_fails_records_nothing() -> Result<()> {
    let gpu = adapter();
    let (mut out, mut encoder) =
        (vector(&gpu, &[7]), gpu.device().unwrap().create_command_encoder(&Default::default()));
    refused(
        gpu.record(&mut encoder, |gpu| ops::fill(gpu, 1, &mut out).and(ops::iota(gpu, 3, &mut out))),
        &["axis 3"],
    );
    gpu.queue().unwrap().submit([encoder.finish()]);
    assert_eq!(out.item()?, 7);
    Ok(())
}

#[test]
fn several_devices_work_side_by_side_and_outlive_one_another() -> Result<()> {
    let mut devices: Vec<_> = (0..3).map(|_| own_device(wgpu::Limits::default())).collect();
    let mut bins: Vec<_> = devices.iter().map(|(gpu, ..)| vector(gpu, &[0, 0])).collect();
    for round in 0..4 {
        for (number, ((gpu, ..), bins)) in (1..).zip(devices.iter().zip(&mut bins)) {
            ops::scatter(gpu, &vector(gpu, &[number]), &vector(gpu, &[round % 2]), 0, Reduction::Sum, bins)?;
        }
    }
    devices.remove(0).1.destroy();
    assert_eq!(bins[0].to_vec(), Err(Error::DeviceLost));
    assert_eq!([bins[1].to_vec()?, bins[2].to_vec()?], [[4, 4], [6, 6]]);
    Ok(())
}

#[test]
fn threads_open_and_drop_devices_at_once() {
    let open_and_drop = |thread: i32| {
        for round in 0..3 {
            let gpu = open(Options::default());
            let mut total = Tensor::<i32>::zeros(&gpu, &[]).unwrap();
            ops::reduce(&gpu, &vector(&gpu, &[thread, round]), &[0], Reduction::Sum, &mut total).unwrap();
            assert_eq!(total.item(), Ok(thread + round));
        }
    };
    std::thread::scope(|scope| (0..6).for_each(|thread| drop(scope.spawn(move || open_and_drop(thread)))));
}

#[test]
fn a_dropped_gpu_frees_its_buffers_and_leaves_its_device_to_the_next() -> Result<()> {
    // No other test asks for these limits, so none takes the device in between.
    let open = |limit: u64| open(Options::default().binding_limit((64 << 20) + limit));
    let first = open(16);
    let (device, before) = (first.device().unwrap().clone(), allocated(&first)?);
    let second = open(16);
    assert_ne!(second.device(), Some(&device));
    ops::fill(&first, 1.0, &mut Tensor::<f32>::zeros(&first, &[1 << 22])?)?;
    drop(first);
    assert_eq!(device.generate_allocator_report().unwrap().total_allocated_bytes, before);

    assert_ne!(open(32).device(), Some(&device));
    assert_eq!(open(16).device(), Some(&device));
    device.destroy();
    assert_eq!(vector(&open(16), &[7]).to_vec()?, [7]);
    Ok(())
}
