//! The same picture on the host, in f64: every splat is painted over those behind it, with no tiles and no early exit.

use crate::render::{BACKGROUND, BLUR, Camera, NEAR, REACH};
use crate::scene::Splat;

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// A direction in the camera's axes.
fn turned(camera: &Camera, direction: [f32; 3]) -> [f64; 3] {
    camera.axes.map(|axis| dot(axis.map(f64::from), direction.map(f64::from)))
}

/// A splat's centre as the camera sees it: right, down and depth.
pub fn seen(camera: &Camera, splat: &Splat) -> [f64; 3] {
    turned(camera, [0, 1, 2].map(|axis| splat.centre[axis] - camera.eye[axis]))
}

/// Rounding decides which of two nearly level splats is in front, so they are ordered by the given `depth`.
pub fn paint(splats: &[Splat], depth: &[f32], camera: &Camera) -> Vec<f64> {
    let mut order: Vec<_> = (0..splats.len()).filter(|&n| depth[n] > NEAR).collect();
    order.sort_by(|&a, &b| depth[a].total_cmp(&depth[b]));
    let [width, height] = camera.size.map(|pixels| pixels as usize);
    let mut image = vec![BACKGROUND.map(f64::from); width * height];
    let (blur, reach) = (f64::from(BLUR), f64::from(REACH));
    let rim = (-0.5 * reach * reach).exp();

    for splat in order.into_iter().rev().map(|n| &splats[n]) {
        let [x, y, z] = seen(camera, splat);
        let scale = f64::from(camera.focal_length) / z;
        let axes = splat.axes.map(|axis| turned(camera, axis));
        let u = axes.map(|axis| (axis[0] - axis[2] * x / z) * scale);
        let v = axes.map(|axis| (axis[1] - axis[2] * y / z) * scale);
        let (xx, xy, yy) = (dot(u, u) + blur, dot(u, v), dot(v, v) + blur);
        let (x, y) = (x * scale + width as f64 / 2.0, y * scale + height as f64 / 2.0);
        let colour = splat.colour.map(f64::from);

        let span = |centre: f64, variance: f64, pixels: usize| {
            let radius = reach * variance.sqrt() + 1.0;
            (centre - radius) as usize..pixels.min((centre + radius) as usize)
        };
        for row in span(y, yy, height) {
            for column in span(x, xx, width) {
                let (dx, dy) = (column as f64 + 0.5 - x, row as f64 + 0.5 - y);
                let squared = (yy * dx * dx - 2.0 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy);
                if squared < reach * reach {
                    let alpha = f64::from(splat.opacity) * ((-0.5 * squared).exp() - rim);
                    let pixel = &mut image[row * width + column];
                    let over = |channel: usize| pixel[channel] + alpha * (colour[channel] - pixel[channel]);
                    *pixel = [over(0), over(1), over(2)];
                }
            }
        }
    }
    image.into_flattened()
}
