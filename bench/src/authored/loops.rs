//! Kernels whose threads each carry a state through a loop.

use cosize::kernel;
use rayon::prelude::*;
use serde_json::json;

use super::Authored;
use crate::data::value;
use crate::reference::Expected;

#[kernel]
fn mandelbrot(limit: u32, image: Out<u32, (H, W)>) {
    for (h, w) in grid(H, W) {
        let (cx, cy) = (w as f32 / W as f32 * 3.0 - 2.0, h as f32 / H as f32 * 3.0 - 1.5);
        let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
        while steps < limit && x * x + y * y < 4.0 {
            (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
            steps += 1;
        }
        image[(h, w)] = steps;
    }
}

/// The orbit is chaotic. So this follows a bound on what f32 may have lost, and allows every count that it leaves open.
fn escape_time(cx: f64, cy: f64, limit: u32) -> Expected {
    const ROUNDING: f64 = 2e-6;
    let (mut x, mut y, mut error, mut first, mut steps) = (0.0_f64, 0.0, 0.0, limit, 0);
    while steps < limit && error < 1.0 {
        let radius = (x * x + y * y).sqrt();
        if radius + error + ROUNDING >= 2.0 {
            first = first.min(steps);
        }
        if radius - error - ROUNDING >= 2.0 {
            break;
        }
        (x, y, error) = (x * x - y * y + cx, 2.0 * x * y + cy, (2.0 * radius + error) * error + ROUNDING);
        steps += 1;
    }
    let [first, last] = [first.min(steps), if error < 1.0 { steps } else { limit }].map(f64::from);
    Expected { value: (first + last) / 2.0, tolerance: (last - first) / 2.0 }
}

pub fn escape_times(side: usize, limit: u32) -> Authored {
    let title = format!("Mandelbrot, {side} x {side}, {limit} steps");
    let work = json!({ "kind": "mandelbrot", "side": side, "limit": limit });
    Authored::new(title, 4 * side * side, work, move |stage| {
        let place = move |pixel: usize| pixel as f64 / side as f64 * 3.0;
        let expected = move |at| escape_time(place(at % side) - 2.0, place(at / side) - 1.5, limit);
        let mut image = stage.output("image", &[side, side], move || expected)?;
        Ok(Box::new(move |gpu| mandelbrot::launch(gpu, limit, &mut image)))
    })
}

const STATE: usize = 16;

#[kernel]
fn selective_scan(
    u: In<f32, (B, L, D)>,
    delta: In<f32, (B, L, D)>,
    a: In<f32, (D, Fixed<16>)>,
    into: In<f32, (B, L, Fixed<16>)>,
    from: In<f32, (B, L, Fixed<16>)>,
    y: Out<f32, (B, L, D)>,
) {
    for (b, d) in grid(B, D) {
        let mut h = [0.0; 16];
        for l in 0..L {
            let step = delta[(b, l, d)];
            h = (a[d] * step).exp() * h + into[(b, l)] * (step * u[(b, l, d)]);
            y[(b, l, d)] = h.dot(from[(b, l)]);
        }
    }
}

/// Mamba's recurrence.
pub fn state_space(batch: usize, length: usize, width: usize) -> Authored {
    let title = format!("selective scan, {batch} x {length} x {width} x {STATE}");
    let work = json!({ "kind": "selective_scan", "batch": batch, "length": length, "width": width });
    Authored::new(title, 4 * batch * length * (3 * width + 2 * STATE), work, move |stage| {
        let [u, into, from] = [0, 1, 2].map(|stream| move |at| value::<f32>(stream, at));
        let (delta, a) = (|at| 0.1 + 0.1 * value::<f32>(3, at), |at| value::<f32>(4, at) - 1.5);
        let line = move |line: usize| {
            let (b, d, mut h) = (line / width, line % width, [0.0; STATE]);
            let steps = (b * length..(b + 1) * length).map(|row| {
                let (step, input) = (f64::from(delta(row * width + d)), f64::from(u(row * width + d)));
                let terms = h.iter_mut().enumerate().map(|(n, h)| {
                    let decay = (f64::from(a(d * STATE + n)) * step).exp();
                    *h = decay * *h + f64::from(into(row * STATE + n)) * step * input;
                    *h * f64::from(from(row * STATE + n))
                });
                terms.sum()
            });
            steps.collect::<Vec<f64>>()
        };
        let (shape, narrow) = ([batch, length, width], [batch, length, STATE]);
        let mut y = stage.output("y", &shape, move || {
            let lines: Vec<_> = (0..batch * width).into_par_iter().map(line).collect();
            move |at| {
                let value = lines[at / (length * width) * width + at % width][at / width % length];
                Expected { value, tolerance: 1e-5 }
            }
        })?;
        let (u, delta, a) =
            (stage.input(&shape, u)?, stage.input(&shape, delta)?, stage.input(&[width, STATE], a)?);
        let (into, from) = (stage.input(&narrow, into)?, stage.input(&narrow, from)?);
        Ok(Box::new(move |gpu| selective_scan::launch(gpu, &u, &delta, &a, &into, &from, &mut y)))
    })
}
