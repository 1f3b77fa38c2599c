//! A neighbour search: particles are sorted into cells, and each looks only at the 27 cells around its own.
//!
//! The cloud is uneven, so most cells are empty and a few hold hundreds. Each cell is a segment of the sorted particles.

#[path = "common/harness.rs"]
mod harness;

use bytemuck::{Pod, Zeroable};
use cosize::{Gpu, Tensor, device, kernel, ops};
use harness::{Outcome, compare, noise};

const PARTICLES: usize = 3001;

/// The cells along each edge of the unit cube.
#[device]
const SIDE: i32 = 16;

/// A cell is this wide, so no neighbour is more than one cell away.
#[device]
const RADIUS: f32 = 1.0 / SIDE as f32;

#[device]
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Particle {
    position: [f32; 3],
    mass: f32,
}

/// A particle outside the cube belongs to the nearest cell.
#[device]
fn cell_of(position: [f32; 3]) -> [i32; 3] {
    ((position / RADIUS) as [i32; 3]).clamp(0, SIDE - 1)
}

#[device]
fn number_of(cell: [i32; 3]) -> i32 {
    cell.dot([1, SIDE, SIDE * SIDE])
}

#[kernel]
fn locate(particles: In<Particle, N>, cell: Out<i32, N>) {
    for n in grid(N) {
        cell[n] = number_of(cell_of(particles[n].position));
    }
}

/// Puts the particles of each cell side by side in memory.
#[kernel]
fn arrange(particles: In<Particle, N>, order: In<Distinct<N>, K>, sorted: Out<Particle, K>) {
    for k in grid(K) {
        sorted[k] = particles[order[k]];
    }
}

/// Counts the particles within the radius, itself included, and adds up their masses with a weight that falls to 0 there.
#[kernel]
fn survey(
    sorted: In<Particle, K>,
    cells: Segments<C, K>,
    order: In<Distinct<N>, K>,
    neighbours: Out<u32, N>,
    density: Out<f32, N>,
) {
    for k in grid(K) {
        let here = sorted[k].position;
        let (mut count, mut mass) = (0, 0.0);
        for around in 0..27 {
            let cell = cell_of(here) + [around % 3, around / 3 % 3, around / 9] - 1;
            if cell == cell.clamp(0, SIDE - 1) {
                for other in cells[number_of(cell)] {
                    let apart = (sorted[other].position - here) / RADIUS;
                    let nearness = 1.0 - apart.dot(apart);
                    if nearness > 0.0 {
                        count += 1;
                        mass += sorted[other].mass * nearness.powi(3);
                    }
                }
            }
        }
        neighbours[order[k]] = count;
        density[order[k]] = mass;
    }
}

/// A dense clump, and a thin haze that spills out of the cube.
fn cloud() -> Vec<Particle> {
    let draws = noise(4 * PARTICLES, 1);
    let particles = draws.chunks(4).enumerate().map(|(n, draw)| {
        let spread = if n % 3 == 0 { 0.55 } else { 0.3 * draw[3].powi(2) };
        // On this lattice a squared distance is exact in f32, so no rounding decides who is a neighbour.
        let position = [0, 1, 2].map(|axis| ((0.48 + spread * draw[axis]) * 1024.0).round() / 1024.0);
        Particle { position, mass: 1.0 + 0.5 * draw[3] }
    });
    particles.collect()
}

/// The number of neighbours and the density at each particle.
fn search(gpu: &Gpu, cloud: &[Particle]) -> cosize::Result<(Vec<u32>, Vec<f32>)> {
    let shape = [cloud.len()];
    let particles = Tensor::from_slice(gpu, cloud, &shape)?;
    let (mut cell, mut sorted) = (Tensor::zeros(gpu, &shape)?, Tensor::zeros(gpu, &shape)?);
    locate::launch(gpu, &particles, &mut cell)?;
    let groups = ops::group_by(gpu, &cell, SIDE.pow(3) as usize)?;
    arrange::launch(gpu, &particles, groups.order(), &mut sorted)?;

    let cells = groups.segments_by_key(gpu)?;
    let (mut neighbours, mut density) = (Tensor::zeros(gpu, &shape)?, Tensor::zeros(gpu, &shape)?);
    survey::launch(gpu, &sorted, &cells, groups.order(), &mut neighbours, &mut density)?;
    Ok((neighbours.to_vec()?, density.to_vec()?))
}

fn brute_force(cloud: &[Particle], here: &Particle) -> (f64, f64) {
    let (mut count, mut density) = (0.0, 0.0);
    for other in cloud {
        let apart = |axis: usize| f64::from(other.position[axis] - here.position[axis]) / f64::from(RADIUS);
        let (x, y, z) = (apart(0), apart(1), apart(2));
        let nearness = 1.0 - (x * x + y * y + z * z);
        if nearness > 0.0 {
            count += 1.0;
            density += f64::from(other.mass) * nearness.powi(3);
        }
    }
    (count, density)
}

fn example(gpu: &Gpu) -> Outcome {
    let cloud = cloud();
    let (neighbours, density) = search(gpu, &cloud)?;
    let (fewest, most) = neighbours.iter().fold((u32::MAX, 0), |(lo, hi), &n| (lo.min(n), hi.max(n)));
    println!("{PARTICLES} particles in {} cells, each with {fewest} to {most} in reach", SIDE.pow(3));

    let (counts, densities): (Vec<_>, Vec<_>) = cloud.iter().map(|here| brute_force(&cloud, here)).unzip();
    compare("neighbours", &neighbours, &counts, 0.0)?;
    compare("density", &density, &densities, 1e-5)
}

fn main() -> std::process::ExitCode {
    harness::run(example)
}
