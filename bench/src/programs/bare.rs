//! A sum that is read back through wgpu alone, as the least that one can cost.

use anyhow::{Context, ensure};
use cosize::wgpu::util::DeviceExt;
use cosize::wgpu::{self, BufferUsages as Usage};
use serde_json::json;

use super::{Program, addends};

const SUM: &str = "
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> sum: f32;
var<workgroup> parts: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    for (var at = thread; at < arrayLength(&x); at += 256u) {
        parts[thread] += x[at];
    }
    for (var half = 128u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            parts[thread] += parts[thread + half];
        }
    }
    if thread == 0u {
        sum = parts[0];
    }
}";

pub fn bare_sum(length: usize) -> Program {
    let title = format!("a sum of {length}, as a bare wgpu dispatch and map");
    Program::new(title, 4 * length, json!({ "kind": "bare_sum" }), move |gpu, _| {
        let (device, queue) =
            gpu.device().cloned().zip(gpu.queue().cloned()).context("there is no device")?;
        let buffer = |contents: &[f32], usage| {
            let contents = bytemuck::cast_slice(contents);
            device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
        };
        let (values, sum) = (addends(length), buffer(&[0.0], Usage::STORAGE | Usage::COPY_SRC));
        let (x, staging) =
            (buffer(&values, Usage::STORAGE), buffer(&[0.0], Usage::MAP_READ | Usage::COPY_DST));
        let source = wgpu::ShaderSource::Wgsl(SUM.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let entries = [(0, &x), (1, &sum)]
            .map(|(binding, own)| wgpu::BindGroupEntry { binding, resource: own.as_entire_binding() });
        let layout = &pipeline.get_bind_group_layout(0);
        let group =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        let expected = values.iter().sum::<f32>().to_le_bytes();
        Ok(Box::new(move |_| {
            let mut encoder = device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            pass.dispatch_workgroups(1, 1, 1);
            drop(pass);
            encoder.copy_buffer_to_buffer(&sum, 0, &staging, 0, 4);
            queue.submit([encoder.finish()]);
            staging.map_async(wgpu::MapMode::Read, .., drop);
            device.poll(wgpu::PollType::wait_indefinitely())?;
            ensure!(staging.get_mapped_range(..)?[..] == expected, "the sum is wrong");
            staging.unmap();
            Ok(())
        }))
    })
}
