use cosize::{device, kernel};

#[device]
#[derive(Clone, Copy)]
struct Loose {
    mass: f32,
    id: u32,
}

#[kernel]
fn not_plain_data(x: In<Loose, N>, y: Out<f32, N>) {
    for n in grid(N) {
        y[n] = x[n].mass;
    }
}

#[device]
struct Wide {
    mass: f64,
    id: u64,
}

#[kernel]
fn no_layout(wide: In<Wide, N>, pairs: In<(f32, f32), N>, none: In<[f32; 0], N>) {}

#[kernel]
fn shapes(x: In<f32, (N, Fixed<3>)>, open: In<f32, (N, D)>, y: Out<f32, (N, Fixed<3>)>) {
    for n in grid(N) {
        let _ = open[n];
        let _ = x[n] + [1.0, 2.0];
        let _ = [x[n]; 3] * x[n];
        let _ = x[n] < x[n];
        let _ = (1.0, 2.0) * 2.0;
        let _ = x[n] as [u32; 4];
        let _ = x[n] as u32;
        let _ = x[n][3];
        let _ = [x[n]; 2].sum();
        y[n] = [1.0, 2.0];
    }
}

#[device]
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Mixed {
    mass: f32,
    id: u32,
}

#[kernel]
fn merge_into_mixed(ids: In<Index<V>, N>, out: InOut<Mixed, V>) {
    for n in grid(N) {
        out[ids[n]].mass.merge(sum, 1.0);
    }
}

#[device]
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Unpaired {
    scale: cosize::f16,
    quanta: [cosize::u4; 32],
}

#[kernel]
fn too_wide(y: Out<i4, N>) {
    for n in grid(N) {
        y[n] = 8;
    }
}

fn main() {}
