//! A wgpu program that keeps its device, buffer and encoder, and has cosize do one step between two of its own.
//!
//! A hand-written shader makes particles. A kernel sums their momentum by cell, reading the fields where they lie.
//! A copy command moves the sums to a buffer that the program maps. All of it is one submission.

#[allow(dead_code)] // The shader makes the data.
#[path = "common/harness.rs"]
mod harness;

use cosize::wgpu::{self, BufferUsages};
use cosize::{Gpu, Tensor, kernel, layout};
use harness::{Outcome, compare};

const PARTICLES: u32 = 64 * 100;
const CELLS: usize = 7;

const SPAWN: &str = "
    struct Particle { velocity: vec2<f32>, mass: f32, cell: u32 }
    @group(0) @binding(0) var<storage, read_write> particles: array<Particle>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        let n = id.x;
        particles[n] = Particle(vec2(f32(n % 5u), -f32(n % 3u)), f32(1u + n % 2u), n * n % 7u);
    }";

#[kernel]
fn deposit(velocity: In<f32, (P, D)>, mass: In<f32, P>, cell: In<Index<C>, P>, momentum: InOut<f32, (C, D)>) {
    for (p, d) in grid(P, D) {
        momentum[(cell[p], d)].merge(sum, mass[p] * velocity[(p, d)]);
    }
}

fn spawn(device: &wgpu::Device, encoder: &mut wgpu::CommandEncoder, particles: &wgpu::Buffer) {
    let source = wgpu::ShaderSource::Wgsl(SPAWN.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some("spawn"),
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let bind_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: particles.as_entire_binding() }],
    });
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &bind_group, &[]);
    pass.dispatch_workgroups(PARTICLES / 64, 1, 1);
}

fn frame(device: &wgpu::Device, queue: &wgpu::Queue) -> Outcome<Vec<f32>> {
    let buffer = |size, usage| {
        device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    };
    let particles = buffer(16 * u64::from(PARTICLES), BufferUsages::STORAGE);
    let readback = buffer(8 * CELLS as u64, BufferUsages::MAP_READ | BufferUsages::COPY_DST);

    // A particle is four words, so each of its fields is a view with stride 4.
    let gpu = Gpu::from_wgpu(device.clone(), queue.clone());
    let count = PARTICLES;
    let velocity = Tensor::<f32>::wrap(&gpu, &particles, 0, layout!((count, 2) : (4, 1))?)?;
    let mass = Tensor::<f32>::wrap(&gpu, &particles, 2, layout!(count : 4)?)?;
    let cell = Tensor::<u32>::wrap(&gpu, &particles, 3, layout!(count : 4)?)?;
    let mut momentum = Tensor::zeros(&gpu, &[CELLS, 2])?;

    let mut encoder = device.create_command_encoder(&Default::default());
    spawn(device, &mut encoder, &particles);
    let recorded = deposit::record(&gpu, &mut encoder, &velocity, &mass, &cell, &mut momentum)?;
    encoder.copy_buffer_to_buffer(momentum.buffer()?, 0, &readback, 0, readback.size());
    encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., drop);
    queue.submit([encoder.finish()]);

    // This is where a cell out of range would be reported.
    recorded.wait()?;
    device.poll(wgpu::PollType::wait_indefinitely())?;
    Ok(bytemuck::pod_collect_to_vec(&readback.get_mapped_range(..)?))
}

fn main() -> std::process::ExitCode {
    harness::run(|opened| {
        let (device, queue) = opened.device().zip(opened.queue()).ok_or("this example needs an adapter")?;
        let mut expected = [[0.0; 2]; CELLS];
        for n in 0..PARTICLES {
            let ([x, y], mass) = (&mut expected[(n * n % 7) as usize], f64::from(1 + n % 2));
            *x += mass * f64::from(n % 5);
            *y -= mass * f64::from(n % 3);
        }
        compare("momentum", &frame(device, queue)?, expected.as_flattened(), 0.0)
    })
}
