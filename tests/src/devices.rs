//! The devices that tests share. A test that needs an adapter fails where there is none.

use std::sync::LazyLock;

use cosize::{Gpu, Options, wgpu};

/// A device of its own on the adapter.
pub fn open(options: Options) -> Gpu {
    Gpu::with_options(options.require_adapter(true)).expect("the tests need an adapter")
}

/// A device as a user would open one: no optional feature, and a `Gpu` on top.
pub fn own_device(required_limits: wgpu::Limits) -> (Gpu, wgpu::Device, wgpu::Queue) {
    static INSTANCE: LazyLock<wgpu::Instance> =
        LazyLock::new(
            || wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env()),
        );
    let adapter = pollster::block_on(wgpu::util::initialize_adapter_from_env_or_default(&INSTANCE, None));
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) =
        pollster::block_on(adapter.expect("an adapter").request_device(&descriptor)).unwrap();
    // Closing a device while another test's thread ends can deadlock NVIDIA's driver.
    std::mem::forget(device.clone());
    (Gpu::from_wgpu(device.clone(), queue.clone()), device, queue)
}

/// The adapter, with all that it offers.
pub fn adapter() -> Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(Options::default()));
    GPU.clone()
}

/// The adapter, within WebGPU's defaults. Its plans are exact, so that small tests reach the code of large launches.
pub fn portable() -> Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(Options::default().portable(true).exact_plans(true)));
    GPU.clone()
}

/// The CPU executor, the adapter and the portable profile, in that order.
pub fn executors() -> [Gpu; 3] {
    [Gpu::cpu(), adapter(), portable()]
}

/// Runs `test` on each of the [`executors`], and on the simulator.
pub fn everywhere(test: impl Fn(&Gpu) -> cosize::Result<()>) {
    for gpu in executors().into_iter().chain([Gpu::simulate(8).unwrap()]) {
        println!("on {gpu:?}");
        test(&gpu).unwrap_or_else(|error| panic!("{error}"));
    }
}

/// The bytes that the device has allocated, once all that was dropped has been freed.
pub fn allocated(gpu: &Gpu) -> cosize::Result<u64> {
    gpu.wait()?;
    Ok(gpu
        .device()
        .unwrap()
        .generate_allocator_report()
        .expect("the backend counts its memory")
        .total_allocated_bytes)
}
