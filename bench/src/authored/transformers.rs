//! The layers of a language model that are bound by memory.

use cosize::{f16, kernel};
use rayon::prelude::*;
use serde_json::json;

use super::Authored;
use crate::data::{index, value};
use crate::reference::Expected;

#[kernel]
fn add_rms_norm(
    x: In<f16, (R, C)>,
    skip: In<f16, (R, C)>,
    g: In<f16, C>,
    h: Out<f16, (R, C)>,
    y: Out<f16, (R, C)>,
) {
    for r in grid(R) {
        let ms = reduce(sum, C, |c| (x[(r, c)] as f32 + skip[(r, c)] as f32).powi(2)) / C as f32;
        for c in grid(C) {
            let u = x[(r, c)] as f32 + skip[(r, c)] as f32;
            h[(r, c)] = u as f16;
            y[(r, c)] = (u / (ms + 1e-5).sqrt() * g[c] as f32) as f16;
        }
    }
}

pub fn add_and_norm(rows: usize, width: usize) -> Authored {
    let title = format!("add and RMS norm, f16, {rows} x {width}");
    let work = json!({ "kind": "add_rms_norm", "rows": rows, "width": width });
    Authored::new(title, 2 * (4 * rows + 1) * width, work, move |stage| {
        let [x, skip, gain] = [0, 1, 2].map(|stream| move |at| value::<f16>(stream, at));
        let added = move |at| x(at).to_f64() + skip(at).to_f64();
        let shape = [rows, width];
        let mut h =
            stage.output("h", &shape, move || move |at| Expected { value: added(at), tolerance: 1e-7 })?;
        let mut y = stage.output("y", &shape, move || {
            let squares = |row| (0..width).map(|column| added(row * width + column).powi(2)).sum::<f64>();
            let roots: Vec<_> =
                (0..rows).into_par_iter().map(|row| (squares(row) / width as f64 + 1e-5).sqrt()).collect();
            move |at| Expected {
                value: added(at) / roots[at / width] * gain(at % width).to_f64(),
                tolerance: 1e-6,
            }
        })?;
        let (x, skip, gain) =
            (stage.input(&shape, x)?, stage.input(&shape, skip)?, stage.input(&[width], gain)?);
        Ok(Box::new(move |gpu| add_rms_norm::launch(gpu, &x, &skip, &gain, &mut h, &mut y)))
    })
}

#[kernel]
fn rope(
    x: In<f16, (S, H, I, Fixed<2>)>,
    cos: In<f32, (S, I)>,
    sin: In<f32, (S, I)>,
    y: Out<f16, (S, H, I, Fixed<2>)>,
) {
    for (s, h, i) in grid(S, H, I) {
        let (a, b) = (x[(s, h, i, 0)] as f32, x[(s, h, i, 1)] as f32);
        y[(s, h, i, 0)] = (a * cos[(s, i)] - b * sin[(s, i)]) as f16;
        y[(s, h, i, 1)] = (a * sin[(s, i)] + b * cos[(s, i)]) as f16;
    }
}

pub fn rotary_embedding(tokens: usize, heads: usize, pairs: usize) -> Authored {
    let title = format!("RoPE, f16, {tokens} x {heads} x {}", 2 * pairs);
    let work = json!({ "kind": "rope", "tokens": tokens, "heads": heads, "pairs": pairs });
    Authored::new(title, 8 * tokens * (heads + 1) * pairs, work, move |stage| {
        let x = |at| value::<f16>(0, at);
        let angle = move |at: usize| (at / pairs) as f64 / 1e4_f64.powf((at % pairs) as f64 / pairs as f64);
        let shape = [tokens, heads, pairs, 2];
        let mut y = stage.output("y", &shape, move || {
            move |at| {
                let pair = at / 2;
                let (sin, cos) = angle(pair / (heads * pairs) * pairs + pair % pairs).sin_cos();
                let (a, b) = (x(2 * pair).to_f64(), x(2 * pair + 1).to_f64());
                Expected { value: [a * cos - b * sin, a * sin + b * cos][at % 2], tolerance: 1e-6 }
            }
        })?;
        let x = stage.input(&shape, x)?;
        let cos = stage.input(&[tokens, pairs], |at| angle(at).cos() as f32)?;
        let sin = stage.input(&[tokens, pairs], |at| angle(at).sin() as f32)?;
        Ok(Box::new(move |gpu| rope::launch(gpu, &x, &cos, &sin, &mut y)))
    })
}

#[kernel]
fn cross_entropy(x: In<f32, (R, V)>, label: In<Index<V>, R>, loss: Out<f32, R>, dx: Out<f32, (R, V)>) {
    for r in grid(R) {
        let m = reduce(max, V, |v| x[(r, v)]);
        let z = reduce(sum, V, |v| (x[(r, v)] - m).exp());
        loss[r] = m + z.ln() - x[(r, label[r])];
        for v in grid(V) {
            dx[(r, v)] = (x[(r, v)] - m).exp() / z - if v == label[r] { 1.0 } else { 0.0 };
        }
    }
}

pub fn loss_and_gradient(rows: usize, classes: usize) -> Authored {
    let title = format!("cross entropy and its gradient, {rows} x {classes}");
    let work = json!({ "kind": "cross_entropy", "rows": rows, "classes": classes });
    Authored::new(title, 8 * rows * (classes + 1), work, move |stage| {
        let (x, label) = (|at| value::<f32>(0, at), move |row| index(1, row, classes));
        let logit = move |row: usize, class: usize| f64::from(x(row * classes + class));
        let total = move |row| (0..classes).map(|class| logit(row, class).exp()).sum::<f64>();
        let mut loss = stage.output("loss", &[rows], move || {
            move |row| Expected { value: total(row).ln() - logit(row, label(row) as usize), tolerance: 1e-5 }
        })?;
        let mut dx = stage.output("dx", &[rows, classes], move || {
            let totals: Vec<_> = (0..rows).into_par_iter().map(total).collect();
            move |at| {
                let (row, class) = (at / classes, at % classes);
                let share = logit(row, class).exp() / totals[row];
                Expected { value: share - f64::from(class == label(row) as usize), tolerance: 1e-5 * share }
            }
        })?;
        let (x, label) = (stage.input(&[rows, classes], x)?, stage.input(&[rows], label)?);
        Ok(Box::new(move |gpu| cross_entropy::launch(gpu, &x, &label, &mut loss, &mut dx)))
    })
}
