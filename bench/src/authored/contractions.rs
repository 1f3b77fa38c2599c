//! Kernels that reuse their operands, and are no plain product.

use bytemuck::{Pod, Zeroable};
use cosize::{device, f16, kernel, monoid, u4x2};
use serde_json::json;

use super::Authored;
use super::products::{dot, rows_of, sum_of};
use crate::data::{stream_hash, value};
use crate::reference::Expected;

#[kernel]
fn conv3(x: In<f32, (N, C, H, W)>, f: In<f32, (O, C, Fixed<3>, Fixed<3>)>, y: Out<f32, (N, O, H, W)>) {
    for (n, o, h, w) in grid(N, O, H, W) {
        y[(n, o, h, w)] = reduce(sum, C, |c| {
            let mut s = 0.0;
            for i in 0..3 {
                for j in 0..3 {
                    let (a, b) = (h + i - 1, w + j - 1);
                    if a < H && b < W {
                        s += x[(n, c, a, b)] * f[(o, c, i, j)];
                    }
                }
            }
            s
        });
    }
}

pub fn convolution(images: usize, channels: usize, side: usize) -> Authored {
    /// The images repeat after this many.
    const PERIOD: usize = 3;
    let (pixels, depth) = (side * side, 9 * channels);
    let title = format!("3 x 3 convolution, f32, {images} x {channels} x {side} x {side}");
    let work = json!({ "kind": "convolution", "images": images, "channels": channels, "side": side });
    Authored::new(title, 4 * channels * (2 * images * pixels + depth), work, move |stage| {
        let (x, f) = (move |at| value::<f32>(0, at % (PERIOD * channels * pixels)), |at| value::<f32>(1, at));
        let shape = [images, channels, side, side];
        let mut y = stage.output("y", &shape, move || {
            let patches = rows_of(PERIOD * pixels, depth, |row, k| {
                let [h, w] =
                    [row % pixels / side + k % 9 / 3, row % side + k % 3].map(|own| own.wrapping_sub(1));
                if h < side && w < side {
                    x((row / pixels * channels + k / 9) * pixels + h * side + w).into()
                } else {
                    0.0
                }
            });
            let filters = rows_of(channels, depth, |o, k| f(o * depth + k).into());
            let table = rows_of(patches.len(), channels, |row, o| dot(&patches[row], &filters[o]));
            move |at| {
                sum_of(
                    depth,
                    table[at / pixels / channels % PERIOD * pixels + at % pixels][at / pixels % channels],
                )
            }
        })?;
        let (x, f) = (stage.input(&shape, x)?, stage.input(&[channels, channels, 3, 3], f)?);
        Ok(Box::new(move |gpu| conv3::launch(gpu, &x, &f, &mut y)))
    })
}

#[device]
struct Best {
    d: f32,
    at: u32,
}

#[monoid(commutative, identity = Best { d: f32::INFINITY, at: u32::MAX })]
fn best(a: Best, b: Best) -> Best {
    if b.d < a.d || (b.d == a.d && b.at < a.at) { b } else { a }
}

#[kernel]
fn assign(x: In<f32, (N, D)>, c: In<f32, (K, D)>, at: Out<u32, N>) {
    for n in grid(N) {
        at[n] = reduce(best, K, |k| Best {
            d: reduce(sum, D, |d| (x[(n, d)] - c[(k, d)]) * (x[(n, d)] - c[(k, d)])),
            at: k,
        })
        .at;
    }
}

/// The coordinates are multiples of 1/64, so distances are exact in f32, and so is which is least.
pub fn nearest_centre(points: usize, centres: usize, width: usize) -> Authored {
    const PERIOD: usize = 4099;
    let title = format!("nearest of {centres} centres, {points} x {width}");
    let work = json!({ "kind": "nearest_centre", "points": points, "centres": centres, "width": width });
    Authored::new(title, 4 * points * (width + 1), work, move |stage| {
        let [x, c] = [0, 1]
            .map(|stream| move |at| (64.0 * value::<f32>(stream, at % (PERIOD * width))).round() / 64.0);
        let mut at = stage.output("at", &[points], move || {
            let distances = rows_of(PERIOD, centres, |n, k| {
                (0..width).map(|d| f64::from(x(n * width + d) - c(k * width + d)).powi(2)).sum()
            });
            let nearest =
                |row: &Vec<f64>| (0..centres).min_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0);
            let nearest = Vec::from_iter(distances.iter().map(nearest));
            move |n| Expected::exactly(nearest[n % PERIOD] as f64)
        })?;
        let (x, c) = (stage.input(&[points, width], x)?, stage.input(&[centres, width], c)?);
        Ok(Box::new(move |gpu| assign::launch(gpu, &x, &c, &mut at)))
    })
}

/// GGUF's block of 32 weights. Byte `j` holds weights `j` and `j + 16`.
#[device]
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Q4_0 {
    d: f16,
    qs: [u4x2; 16],
}

#[kernel]
fn q4_matvec(w: In<Q4_0, (N, B)>, x: In<f32, (B, Fixed<32>)>, y: Out<f32, N>) {
    for n in grid(N) {
        y[n] = reduce(sum, B, |b| {
            let mut s = 0.0;
            for j in 0..16 {
                let [low, high] = w[(n, b)].qs[j];
                s += (low as f32 - 8.0) * x[(b, j)] + (high as f32 - 8.0) * x[(b, j + 16)];
            }
            s * w[(n, b)].d as f32
        });
    }
}

pub fn quantised_matvec(rows: usize, blocks: usize) -> Authored {
    let title = format!("Q4_0 weights times a vector, {rows} x {}", 32 * blocks);
    let work = json!({ "kind": "quantised_matvec", "rows": rows, "width": 32 * blocks });
    Authored::new(title, 18 * rows * blocks, work, move |stage| {
        let (x, scale) = (|at| value::<f32>(0, at), |block| value::<f16>(1, block));
        let pair = |at: usize| stream_hash(2, at) as u16;
        let mut y = stage.output("y", &[rows], move || {
            move |row| {
                let term = |k: usize| {
                    let (block, j) = (row * blocks + k / 32, k % 16);
                    let quantum = pair(9 * block + 1 + j / 2) >> (8 * (j % 2) + 4 * (k % 32 / 16)) & 15;
                    scale(block).to_f64() * (f64::from(quantum) - 8.0) * f64::from(x(k))
                };
                sum_of(32 * blocks, (0..32 * blocks).map(term).sum())
            }
        })?;
        let w = stage
            .input(&[rows, blocks, 9], |at| if at % 9 == 0 { scale(at / 9).to_bits() } else { pair(at) })?
            .view_as::<Q4_0>()?
            .reshape(&[rows, blocks])?;
        let x = stage.input(&[blocks, 32], x)?;
        Ok(Box::new(move |gpu| q4_matvec::launch(gpu, &w, &x, &mut y)))
    })
}
