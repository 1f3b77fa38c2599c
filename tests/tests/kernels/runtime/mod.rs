//! The runtime: views, the path of errors, a user's own device, and sharing.

mod arrays;
mod capture;
mod errors;
mod export;
mod interop;
mod sharing;
mod views;

use cosize::{Gpu, wgpu};

/// A device as a user would open one: no optional feature, and a `Gpu` on top.
pub fn own_device(required_limits: wgpu::Limits) -> (Gpu, wgpu::Device, wgpu::Queue) {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(wgpu::util::initialize_adapter_from_env_or_default(&instance, None));
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) =
        pollster::block_on(adapter.expect("an adapter").request_device(&descriptor)).unwrap();
    (Gpu::from_wgpu(device.clone(), queue.clone()), device, queue)
}
