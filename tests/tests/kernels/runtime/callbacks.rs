//! wgpu runs a user's callbacks inside our submissions and waits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use cosize::wgpu::{self, BufferUsages};
use cosize::{Gpu, Result, Tensor, ops};
use cosize_tests::{encoder, own_device, refused, submit, vector};

type Callback = Box<dyn FnOnce() + Send>;
type Trigger = fn(&Gpu, &mut Tensor<i32>) -> Result<()>;

fn when_work_is_done(gpu: &Gpu, callback: Callback) {
    gpu.queue().unwrap().on_submitted_work_done(callback);
}

/// Such a callback comes before those of our own mappings.
fn when_mapped(gpu: &Gpu, callback: Callback) {
    let wanted = wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage: BufferUsages::MAP_READ,
        mapped_at_creation: false,
    };
    gpu.device().unwrap().create_buffer(&wanted).map_async(wgpu::MapMode::Read, .., |_| callback());
}

fn spoil(gpu: &Gpu, out: &mut Tensor<i32>) -> Result<()> {
    ops::gather(gpu, &vector(gpu, &[4]), &vector(gpu, &[9]), 0, out)
}

/// Ways to have `x` spoilt by a submission, inside which the callbacks run.
const TRIGGERS: [Trigger; 3] = [
    |gpu, x| spoil(gpu, x).and_then(|()| gpu.submit()),
    |gpu, x| (0..300).try_for_each(|_| spoil(gpu, x)),
    |gpu, x| {
        let mut commands = encoder(gpu);
        gpu.record(&mut commands, |gpu| spoil(gpu, x)).map(|_| submit(gpu, commands))
    },
];

#[test]
fn a_callback_may_launch_and_read() -> Result<()> {
    let gpu = own_device(wgpu::Limits::default()).0;
    for register in [when_work_is_done, when_mapped] {
        for trigger in TRIGGERS {
            let ([mut x, mut y], (send, results)) = ([0; 2].map(|_| vector(&gpu, &[0])), mpsc::channel());
            let (inner, input) = (gpu.clone(), x.clone());
            gpu.wait()?;
            let work = move || {
                let filled =
                    (0..300).try_for_each(|value| ops::fill(&inner, value, &mut y)).and_then(|()| y.item());
                send.send((filled, ops::copy(&inner, &input, &mut y).and_then(|()| y.item()))).unwrap();
            };
            register(&gpu, Box::new(work));
            trigger(&gpu, &mut x)?;
            let (filled, copied) = results.try_recv().expect("the callback has run");
            assert_eq!(filled, Ok(299));
            refused(copied, &["index 9"]);
        }
    }
    Ok(())
}

#[test]
fn a_callback_may_wait_for_a_thread_that_launches() -> Result<()> {
    let gpu = own_device(wgpu::Limits::default()).0;
    let [mut x, y] = [0; 2].map(|_| vector(&gpu, &[0]));
    let (inner, mut out) = (gpu.clone(), y.clone());
    let launch = move || (0..300).try_for_each(|value| ops::fill(&inner, value, &mut out));
    when_mapped(&gpu, Box::new(|| std::thread::spawn(launch).join().unwrap().unwrap()));
    ops::fill(&gpu, 1, &mut x)?;
    gpu.submit()?;
    assert_eq!((x.item()?, y.item()?), (1, 299));
    Ok(())
}

#[test]
fn a_launch_that_comes_during_a_check_is_no_part_of_it() -> Result<()> {
    let gpu = own_device(wgpu::Limits::default()).0;
    let (mut good, (sender, spoilt)) = (vector(&gpu, &[0]), mpsc::channel());
    let (own, mut bad) = (gpu.clone(), vector(&gpu, &[0]));
    gpu.wait()?;
    ops::fill(&gpu, 1, &mut good)?;
    when_mapped(&gpu, Box::new(move || sender.send(spoil(&own, &mut bad).map(|()| bad)).unwrap()));
    good.check()?;
    refused(spoilt.try_recv().unwrap()?.check(), &["index 9"]);
    Ok(())
}

#[test]
fn a_callback_that_panics_in_a_submission_loses_no_error() -> Result<()> {
    let gpu = own_device(wgpu::Limits::default()).0;
    for trigger in TRIGGERS {
        let mut x = vector(&gpu, &[0]);
        gpu.wait()?;
        when_mapped(&gpu, Box::new(|| panic!("a user's mistake")));
        assert!(catch_unwind(AssertUnwindSafe(|| trigger(&gpu, &mut x))).is_err());
        refused(x.item(), &["index 9"]);
    }
    Ok(())
}

/// Makes a callback panic once all work has ended, which only a wait finds out.
fn panic_in_the_next_wait(gpu: &Gpu) -> Result<Tensor<i32>> {
    let (long, mut sums) = (Tensor::<i32>::zeros(gpu, &[1 << 20])?, Tensor::<i32>::zeros(gpu, &[1 << 20])?);
    ops::scan(gpu, &long, 0, ops::Reduction::Sum, &mut sums)?;
    let mut x = vector(gpu, &[0]);
    spoil(gpu, &mut x)?;
    gpu.submit()?;
    when_work_is_done(gpu, Box::new(|| panic!("a user's mistake")));
    Ok(x)
}

#[test]
fn a_callback_that_panics_in_a_wait_does_not_lose_the_device() -> Result<()> {
    let gpu = own_device(wgpu::Limits::default()).0;
    let x = panic_in_the_next_wait(&gpu)?;
    assert!(catch_unwind(AssertUnwindSafe(|| gpu.wait())).is_err());
    refused(x.item(), &["index 9"]);

    let x = panic_in_the_next_wait(&gpu)?;
    // On a fast device the panic comes from the submission, and not from the thread that waits.
    let wait = || pollster::block_on(gpu.wait_async());
    catch_unwind(AssertUnwindSafe(wait)).unwrap_or_else(|_| wait())?;
    refused(pollster::block_on(x.item_async()), &["index 9"]);
    Ok(())
}
