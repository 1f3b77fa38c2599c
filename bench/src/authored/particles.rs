//! A neighbour search, over ranges from data.

use cosize::kernel;
use rayon::prelude::*;
use serde_json::json;

use super::Authored;
use crate::data::stream_hash;
use crate::reference::Expected;
use crate::work::extents;

#[kernel]
fn sph(p: In<f32, (N, Fixed<4>)>, start: In<u32, C>, g: i32, rho: Out<f32, N>) {
    for n in grid(N) {
        let x = [p[(n, 0)], p[(n, 1)], p[(n, 2)]];
        rho[n] = reduce(sum, 9, |r| {
            let y = x[1] as i32 + r as i32 % 3 - 1;
            let z = x[2] as i32 + r as i32 / 3 - 1;
            let mut w = 0.0;
            if y >= 0 && y < g && z >= 0 && z < g {
                let row = (z * g + y) * g;
                let near = start[row + (x[0] as i32 - 1).max(0)]..start[row + (x[0] as i32 + 2).min(g)];
                w = reduce(sum, near, |k| {
                    let mut d = 0.0;
                    for a in 0..3 {
                        d += (p[(k, a)] - x[a]) * (p[(k, a)] - x[a]);
                    }
                    let q = (1.0 - d).max(0.0);
                    p[(k, 3)] * q * q * q
                });
            }
            w
        });
    }
}

const PER_CELL: usize = 8;

/// Positions and masses, sorted by cell.
struct Cloud {
    side: usize,
    particles: Vec<[f32; 4]>,
    starts: Vec<u32>,
}

impl Cloud {
    /// The first `crowd` particles are in the middle cell, and the rest anywhere.
    fn new(side: usize, crowd: usize) -> Self {
        let particle = |n: usize| {
            let unit = |axis: usize| (stream_hash(0, 4 * n + axis) >> 48) as f32 / 65536.0;
            let place =
                |axis| if n < crowd { (side / 2) as f32 + unit(axis) } else { side as f32 * unit(axis) };
            [place(0), place(1), place(2), 0.5 + unit(3)]
        };
        let cell = |p: &[f32; 4]| (p[2] as usize * side + p[1] as usize) * side + p[0] as usize;
        let mut particles: Vec<_> = (0..PER_CELL * side.pow(3)).into_par_iter().map(particle).collect();
        particles.par_sort_by_key(cell);
        let starts =
            (0..=side.pow(3)).map(|own| particles.partition_point(|p| cell(p) < own) as u32).collect();
        Self { side, particles, starts }
    }

    fn density(&self, n: usize) -> f64 {
        let own = self.particles[n];
        let near =
            |axis: usize| (own[axis] as usize).saturating_sub(1)..self.side.min(own[axis] as usize + 2);
        let rows = near(2).flat_map(|z| near(1).map(move |y| (z * self.side + y) * self.side));
        let others = rows.flat_map(|row| self.starts[row + near(0).start]..self.starts[row + near(0).end]);
        let weights = others.map(|k| {
            let other = self.particles[k as usize];
            let squared: f64 = (0..3).map(|axis| f64::from(other[axis] - own[axis]).powi(2)).sum();
            f64::from(other[3]) * (1.0 - squared).max(0.0).powi(3)
        });
        weights.sum()
    }
}

pub fn density(side: usize, crowd: usize) -> Authored {
    let (count, cells) = (PER_CELL * side.pow(3), side.pow(3));
    let crowded = if crowd > 0 { format!(", with {crowd} in one") } else { String::new() };
    let title = format!("SPH density, {} particles in {side}^3 cells{crowded}", extents(&[count]));
    let work = json!({ "kind": "density", "side": side, "crowd": crowd });
    Authored::new(title, 20 * count + 4 * cells, work, move |stage| {
        let cloud = move || Cloud::new(side, crowd);
        let mut rho = stage.output("rho", &[count], move || {
            let cloud = cloud();
            move |n| {
                let value = cloud.density(n);
                Expected { value, tolerance: 1e-5 * value }
            }
        })?;
        let p = stage.upload(&[count, 4], || cloud().particles.into_flattened())?;
        let start = stage.upload(&[cells + 1], || cloud().starts)?;
        Ok(Box::new(move |gpu| sph::launch(gpu, &p, &start, side as i32, &mut rho)))
    })
}
