//! Filters that read a neighbourhood of each pixel.

use cosize::kernel;
use rayon::prelude::*;
use serde_json::json;

use super::Authored;
use crate::data::value;
use crate::reference::Expected;
use crate::work::Work;

#[kernel]
fn stencil(x: In<f32, (H, W)>, y: Out<f32, (H, W)>) {
    for (h, w) in grid(H, W) {
        let mut s = 0.0;
        for i in 0..5 {
            for j in 0..5 {
                let (a, b) = (h + i - 2, w + j - 2);
                if a < H && b < W {
                    s += x[(a, b)];
                }
            }
        }
        y[(h, w)] = s / 25.0;
    }
}

/// It moves the bytes that a copy does, so the peers copy.
pub fn box_filter(side: usize) -> Authored {
    let title = format!("5 x 5 stencil, {side} x {side}, against a copy");
    let copy = Work::Permute { shape: vec![side * side], axes: vec![0] };
    Authored::new(title, 8 * side * side, json!(copy), move |stage| {
        let x = |at| value::<f32>(0, at);
        let around = move |centre: usize| centre.saturating_sub(2)..side.min(centre + 3);
        let mut y = stage.output("y", &[side, side], move || {
            move |at| {
                let line = |row| around(at % side).map(move |column| f64::from(x(row * side + column)));
                Expected { value: around(at / side).flat_map(line).sum::<f64>() / 25.0, tolerance: 1e-6 }
            }
        })?;
        let x = stage.input(&[side, side], x)?;
        Ok(Box::new(move |gpu| stencil::launch(gpu, &x, &mut y)))
    })
}

#[kernel]
fn blur(x: In<f32, (H, W)>, w: In<f32, T>, y: Out<f32, (H, W)>) {
    for (r, c) in grid(H, W) {
        y[(r, c)] =
            reduce(sum, T, |t| w[t] * x[(r, (c as i32 + t as i32 - T as i32 / 2).clamp(0, W as i32 - 1))]);
    }
}

/// Along the rows, and then along the columns, as the rows of transposed views.
pub fn separable_blur(side: usize, taps: usize) -> Authored {
    let title = format!("{taps}-tap blur with clamped edges, both directions, {side} x {side}");
    let work = json!({ "kind": "blur", "side": side, "taps": taps });
    Authored::new(title, 8 * side * side, work, move |stage| {
        let [x, weight] = [0, 1].map(|stream| move |at| value::<f32>(stream, at));
        let filter = move |centre: usize, line: &dyn Fn(usize) -> f64| -> f64 {
            let clamped = |tap: usize| (centre + tap).saturating_sub(taps / 2).min(side - 1);
            (0..taps).map(|tap| f64::from(weight(tap)) * line(clamped(tap))).sum()
        };
        let along_row = move |at: usize| filter(at % side, &|column| x(at / side * side + column).into());
        let shape = [side, side];
        let mut half = stage
            .output("half", &shape, move || move |at| Expected { value: along_row(at), tolerance: 1e-5 })?;
        let y = stage.output("y", &shape, move || {
            let half: Vec<_> = (0..side * side).into_par_iter().map(along_row).collect();
            move |at| Expected {
                value: filter(at / side, &|row| half[row * side + at % side]),
                tolerance: 1e-5,
            }
        })?;
        let (x, weights) = (stage.input(&shape, x)?, stage.input(&[taps], weight)?);
        let (half_transposed, mut y_transposed) = (half.transpose(), y.transpose());
        Ok(Box::new(move |gpu| {
            blur::launch(gpu, &x, &weights, &mut half)?;
            blur::launch(gpu, &half_transposed, &weights, &mut y_transposed)
        }))
    })
}
