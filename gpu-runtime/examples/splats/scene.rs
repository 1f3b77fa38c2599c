//! The scene, made on the device: a lit rope that is tied in a torus knot, in a cloud of sparks.

use bytemuck::{Pod, Zeroable};
use cosize::{device, kernel, random};

#[device]
const TAU: f32 = std::f32::consts::TAU;

/// A 3-D Gaussian.
#[device]
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Splat {
    pub centre: [f32; 3],
    /// Its principal axes, each one standard deviation long.
    pub axes: [[f32; 3]; 3],
    /// In linear light.
    pub colour: [f32; 3],
    pub opacity: f32,
}

#[device]
pub fn unit(a: [f32; 3]) -> [f32; 3] {
    a / a.dot(a).sqrt()
}

#[device]
pub fn cross(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// The (2, 5) torus knot, as `t` goes from 0 to 1. Also the direction away from the torus.
#[device]
fn knot(t: f32) -> ([f32; 3], [f32; 3]) {
    let ((sin, cos), (rise, out)) = ((2.0 * TAU * t).sin_cos(), (5.0 * TAU * t).sin_cos());
    let away = [out * cos, out * sin, rise];
    (([cos, sin, 0.0] * 2.1 + away * 0.85) * [1.35, 1.0, 0.7], away)
}

#[device]
fn hue(t: f32) -> [f32; 3] {
    let wave = (([0.0, 0.36, 0.62] + t) * TAU).cos() * 0.46 + 0.54;
    wave * wave
}

/// A fleck on one of the rope's strands, which lies along it.
#[device]
fn fibre(n: u32, t: f32, shade: f32, eye: [f32; 3]) -> Splat {
    let (core, away) = knot(t);
    let along = unit(knot(t + 0.001).0 - core);
    let across = unit(cross(along, away));
    let (sin, cos) = (TAU * ((n % 5) as f32 / 5.0 + 13.0 * t)).sin_cos();
    let strand = cross(across, along) * cos + across * sin;
    let lay = unit(along + cross(along, strand) * 0.45);
    // Steps of the golden ratio cover a strand evenly, where random ones would leave holes.
    let (sin, cos) = (TAU * (n / 5).wrapping_mul(0x9e37_79b9) as f32 / u32::MAX as f32).sin_cos();
    let normal = unit(strand * cos + cross(lay, strand) * sin);
    let centre = core + strand * 0.2 + normal * 0.125;

    let (light, view) = (unit([-0.5, -0.4, 0.8]), unit(eye - centre));
    // The grooves between the strands get little light.
    let open = (0.5 + 0.5 * cos).powi(2);
    let diffuse = 0.1 + 1.1 * normal.dot(light).max(0.0);
    let gloss = 0.8 * normal.dot(unit(light + view)).max(0.0).powi(40);
    let rim = [0.2, 0.3, 0.6] * (1.0 - normal.dot(view).abs()).powi(3);
    let colour = (hue(t) * diffuse * (0.8 + 0.4 * shade) + gloss + rim) * open;
    Splat { centre, axes: [lay * 0.035, cross(lay, normal) * 0.015, normal * 0.003], colour, opacity: 0.9 }
}

/// Most sparks are small and bright, and a few are wide and faint.
#[device]
fn spark(draw: [f32; 4], words: [u32; 4]) -> Splat {
    let (a, b) = (random::normal(words[0], words[1]), random::normal(words[2], words[3]));
    let centre = knot(draw[0]).0 * 1.2 + [a[0] * 1.5, a[1] * 0.9, b[0] * 0.5 - 1.0];
    let (size, opacity) =
        if draw[1] < 0.04 { (0.6, 0.006) } else { (0.003 + 0.014 * draw[2].powi(6), draw[3]) };
    let axes = [[size, 0.0, 0.0], [0.0, size, 0.0], [0.0, 0.0, size]];
    Splat { centre, axes, colour: hue(draw[0]) + 0.1, opacity }
}

/// The highlights are those that are seen from `eye`.
#[kernel]
pub fn make(seed: u64, eye: [f32; 3], splats: Out<Splat, N>) {
    let sparks = N / 100;
    for n in grid(N) {
        let draw = random::bits(seed, 2 * n as u64).map(|word| random::uniform(word));
        splats[n] = if n < sparks {
            spark(draw, random::bits(seed, 2 * n as u64 + 1))
        } else {
            fibre(n, (n - sparks) as f32 / (N - sparks) as f32, draw[0], eye)
        };
    }
}
