//! Writes from the host, views as another type, and memory that is used again.

use std::task::{Context, Poll, Waker};

use cosize::ops::{self, new};
use cosize::{Distinct, Element, Gpu, Layout, Options, Result, Tensor, f16, wgpu};
use cosize_tests::{allocated, doom_batch, encoder, everywhere, open, refused, submit, tabulate, vector};

/// Writes random views of a 5 x 7 x 6 tensor, and compares it with a copy on the host.
fn write_views<T: Element>(gpu: &Gpu, value: fn(usize) -> T) -> Result<()> {
    let (whole, mut random) = (tabulate(gpu, &[5, 7, 6], value), fastrand::Rng::with_seed(1));
    let places = tabulate(&Gpu::cpu(), &[5, 7, 6], |at| at as u32);
    let mut expected: Vec<_> = (0..whole.len()).map(value).collect();
    for round in 0..10 {
        let (axis, start, is_transposed) = (round % 3, random.usize(..3), round % 4 == 3);
        let range = start..random.usize(start..=5);
        let (mut view, mut places) = (whole.slice(axis, range.clone())?, places.slice(axis, range)?);
        if is_transposed {
            (view, places) = (view.transpose(), places.transpose());
        }
        let data: Vec<_> = (0..view.len()).map(|_| value(random.usize(..250))).collect();
        view.write(&data)?;
        places.to_vec()?.into_iter().zip(data).for_each(|(at, new)| expected[at as usize] = new);
        assert_eq!(whole.to_vec()?, expected, "after writing {view:?}");
    }
    Ok(())
}

#[test]
fn a_write_replaces_its_view_and_nothing_else() {
    everywhere(|gpu| write_views(gpu, |at| at as u8).and_then(|()| write_views(gpu, |at| at as f64)));
}

#[test]
fn a_write_has_its_place_among_launches_and_clears_errors() {
    everywhere(|gpu| {
        let (table, mut x) = (vector(gpu, &[4, 5]), vector(gpu, &[1, 0]));
        let before = new::gather(gpu, &table, &x, 0)?;
        x.write(&[0, 9])?;
        let after = new::gather(gpu, &table, &x, 0)?;
        assert_eq!(before.to_vec()?, [5, 4]);
        after.slice(0, 1..)?.write(&[6])?;
        assert_eq!(after.select(0, 1)?.item()?, 6);
        refused(after.to_vec(), &["index 9"]);

        refused(x.write(&[1]), &["shape [2] has 2 elements", "has 1"]);
        refused(x.broadcast(&[2, 2])?.write(&[1; 4]), &["one-to-one"]);
        refused(Distinct::new(gpu, &[0, 1], 2)?.positions().clone().write(&[0, 0]), &["cannot be written"]);
        let mut points = Tensor::<[u16; 3]>::zeros(gpu, &[2])?;
        points.flip(0)?.write(&[[1, 2, 3], [4, 5, 6]])?;
        assert_eq!(points.to_vec()?, [[4, 5, 6], [1, 2, 3]]);
        points.write(&[[7; 3]; 2])?;
        assert_eq!(points.to_vec()?, [[7; 3]; 2]);
        Ok(())
    });
}

#[test]
fn a_write_crosses_buffers_and_outlives_the_refusal_of_other_launches() -> Result<()> {
    let gpu = open(Options::default().binding_limit(1024));
    let (mut x, data) = (Tensor::zeros(&gpu, &[3000])?, Vec::from_iter(0..3000));
    doom_batch(&gpu)?;
    x.write(&data)?;
    assert_eq!(x.to_vec()?, data);
    refused(gpu.submit(), &["submitting launches"]);

    // A destroyed buffer is refused alone.
    let (mut gone, mut y) = (vector(&gpu, &[0]), vector(&gpu, &[0]));
    gone.buffer()?.destroy();
    ops::fill(&gpu, 3, &mut y)?;
    refused(gone.write(&[1]), &["destroyed"]);
    ops::scatter(&gpu, &y.clone().broadcast(&[1])?, &vector(&gpu, &[0]), 0, ops::Reduction::Sum, &mut x)?;
    refused(gone.item(), &["destroyed"]);
    assert_eq!((y.item()?, x.select(0, 0)?.item()?), (3, 3));

    let usage = wgpu::BufferUsages::STORAGE;
    let wanted = wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    let mut own = Tensor::wrap(&gpu, &gpu.device().unwrap().create_buffer(&wanted), 0, Layout::new(1, 1)?)?;
    own.write(&[8])?;
    let mut commands = encoder(&gpu);
    gpu.record(&mut commands, |gpu| ops::copy(gpu, &own, &mut y))?;
    own.write(&[9])?;
    submit(&gpu, commands);
    assert_eq!(y.item()?, 9);
    Ok(())
}

#[test]
fn bytes_are_any_elements() {
    everywhere(|gpu| {
        let file = [0xff, 0x00, 0x3c, 0x00, 0xc0, 0x00, 0x42, 0x00, 0x44];
        let halves = Tensor::<f16>::from_bytes(gpu, &file[1..], &[2, 2])?;
        assert_eq!(new::cast::<f32>(gpu, &halves)?.to_vec()?, [1.0, -2.0, 3.0, 4.0]);
        refused(Tensor::<f16>::from_bytes(gpu, &file, &[4]), &["takes 8 bytes", "has 9"]);

        assert_eq!(halves.transpose().view_as::<u16>()?.to_vec()?, [0x3c00, 0x4200, 0xc000, 0x4400]);
        assert_eq!(halves.flip(0)?.view_as::<u32>()?.to_vec()?, [0x4400_4200, 0xc000_3c00]);
        assert_eq!(halves.view_as::<[u8; 4]>()?.shape(), [2, 1]);
        halves.slice(-1, 1..)?.view_as::<u8>()?.write(&[0, 0x45, 0, 0x46])?;
        assert_eq!(new::cast::<i32>(gpu, &halves)?.to_vec()?, [1, 5, 3, 6]);
        refused(halves.transpose().view_as::<u8>(), &["not neighbours"]);
        refused(halves.view_as::<u64>(), &["no whole number"]);
        refused(halves.reshape(&[4])?.slice(0, 1..3)?.view_as::<u32>(), &["offset 1", "no whole number"]);
        Ok(())
    });
}

#[test]
fn a_large_tensor_is_used_again_with_none_of_its_old_contents() -> Result<()> {
    const WORDS: usize = 1 << 19;
    let gpu = open(Options::default());
    let in_use = || gpu.device().unwrap().generate_allocator_report().unwrap().total_allocated_bytes;
    let (mut firsts, mut sizes) = (Vec::new(), Vec::new());
    for round in 1..=6 {
        let mut x = Tensor::<u32>::zeros(&gpu, &[WORDS])?;
        firsts.push(new::copy(&gpu, &x.step(0, WORDS - 1)?)?);
        ops::fill(&gpu, round, &mut x)?;
        firsts.push(new::copy(&gpu, &x.step(0, WORDS - 1)?)?);
        drop(x);
        sizes.push(in_use());
    }
    let ends = firsts.iter().map(Tensor::to_vec).collect::<Result<Vec<_>>>()?;
    assert_eq!(ends, (1..=6).flat_map(|round| [[0; 2], [round; 2]]).collect::<Vec<_>>());
    assert!(sizes.iter().all(|&size| (2 << 20..3 << 20).contains(&size)), "{sizes:?}");
    assert!(allocated(&gpu)? >= 2 << 20, "a buffer that the program uses again outlives a wait");

    // A buffer that the user has is never given to another tensor.
    let theirs = Tensor::from_slice(&gpu, &vec![7_u32; WORDS], &[WORDS])?.buffer()?.clone();
    assert_ne!(Tensor::<u32>::zeros(&gpu, &[WORDS])?.buffer()?, &theirs);
    assert_eq!(Tensor::<u32>::wrap(&gpu, &theirs, WORDS - 1, Layout::new(1, 1)?)?.item()?, 7);
    Ok(())
}

#[test]
fn a_recycled_tensor_is_zeros_wherever_its_first_use_does_not_write() -> Result<()> {
    const WORDS: usize = 1 << 18;
    type Use = fn(&Gpu, &mut Tensor<u32>) -> Result<()>;
    let uses: [(Use, [u32; 2]); 8] = [
        (|_, _| Ok(()), [0, 0]),
        (|gpu, x| ops::fill(gpu, 1, x), [1, 1]),
        (|gpu, x| ops::fill(gpu, 1, &mut x.slice(0, 1..)?), [0, 1]),
        (
            |gpu, x| ops::scatter(gpu, &vector(gpu, &[2]), &vector(gpu, &[0]), 0, ops::Reduction::Sum, x),
            [2, 0],
        ),
        (|_, x| x.select(0, 0)?.write(&[3]), [3, 0]),
        (|gpu, x| gpu.capture(|gpu| ops::fill(gpu, 4, x))?.run(gpu), [4, 4]),
        // The launch that would have replaced it is refused.
        (
            |gpu, x| {
                doom_batch(gpu).and_then(|()| ops::fill(gpu, 5, x))?;
                refused(gpu.submit(), &["submitting launches"]);
                x.clear_error()
            },
            [0, 0],
        ),
        (
            |gpu, x| {
                gpu.queue().unwrap().write_buffer(x.buffer()?, 0, &6_u32.to_le_bytes());
                Ok(())
            },
            [6, 0],
        ),
    ];
    let gpu = open(Options::default());
    for (number, (first_use, ends)) in uses.into_iter().enumerate() {
        ops::fill(&gpu, 9_u32, &mut Tensor::zeros(&gpu, &[WORDS])?)?;
        let mut x = Tensor::zeros(&gpu, &[WORDS])?;
        first_use(&gpu, &mut x)?;
        assert_eq!(x.step(0, WORDS - 1)?.to_vec()?, ends, "use {number}");
    }
    Ok(())
}

#[test]
fn an_async_read_sees_no_launch_after_its_first_poll() -> Result<()> {
    let gpu = open(Options::default());
    let x = vector(&gpu, &[0]);
    for value in 0..20 {
        let mut read = std::pin::pin!(x.item_async());
        let early = read.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        ops::fill(&gpu, value + 1, &mut x.clone()).and_then(|()| gpu.submit())?;
        assert_eq!(if let Poll::Ready(early) = early { early } else { pollster::block_on(read) }?, value);
    }
    Ok(())
}

#[test]
fn sizes_that_never_come_again_do_not_pile_up() -> Result<()> {
    let gpu = open(Options::default());
    for size in 0..40 {
        ops::fill(&gpu, 1_u32, &mut Tensor::zeros(&gpu, &[(1 << 18) + 4 * size])?)?;
        let in_use = gpu.device().unwrap().generate_allocator_report().unwrap().total_allocated_bytes;
        // One is alive, four are in the pool, and two budgets of dropped ones may not be free yet.
        assert!(in_use < 14 << 20, "{in_use} bytes after {size} tensors of 1 MiB");
    }
    assert!(allocated(&gpu)? < 1 << 20);
    Ok(())
}
