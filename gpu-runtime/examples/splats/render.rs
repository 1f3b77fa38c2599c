//! The renderer: project the splats, sort them by tile and depth, and blend each pixel from its tile's list.

use bytemuck::{Pod, Zeroable};
use cosize::ops::{self, Order, Reduction, Side};
use cosize::{Gpu, Segments, Tensor, device, kernel};

use crate::scene::Splat;

/// The side of a tile, in pixels.
#[device]
const TILE: u32 = 16;

/// A splat ends this many standard deviations from its centre.
#[device]
pub const REACH: f32 = 3.0;

/// A variance that is added on the screen, so that no splat falls between the pixels.
#[device]
pub const BLUR: f32 = 0.3;

/// A splat that is nearer than this is left out.
#[device]
pub const NEAR: f32 = 0.5;

/// A pixel is done once less light than this gets through.
#[device]
const OPAQUE: f32 = 1e-4;

#[device]
pub const BACKGROUND: [f32; 3] = [0.002, 0.003, 0.008];

#[device]
#[derive(Clone, Copy)]
pub struct Camera {
    pub eye: [f32; 3],
    /// Right, down and forward.
    pub axes: [[f32; 3]; 3],
    /// In pixels.
    pub focal_length: f32,
    /// Width and height.
    pub size: [u32; 2],
}

/// A splat as it lies on the screen.
#[device]
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Spot {
    centre: [f32; 2],
    /// The inverse of its covariance: xx, xy and yy.
    conic: [f32; 3],
    colour: [f32; 3],
    opacity: f32,
    /// The column and row of the first tile that it touches, and how many columns it touches.
    corner: [u32; 2],
    columns: u32,
}

#[kernel]
fn project(
    splats: In<Splat, N>,
    camera: Camera,
    spots: Out<Spot, N>,
    depth: Out<f32, N>,
    touched: Out<u32, N>,
) {
    for n in grid(N) {
        let splat = splats[n];
        let [x, y, z] = camera.axes.map(|axis| axis.dot(splat.centre - camera.eye));
        let [right, down, forward] = camera.axes;
        let scale = camera.focal_length / z;
        let centre = [x, y] * scale + camera.size as [f32; 2] / 2.0;

        // Near the centre the projection is linear, so it takes a Gaussian to a Gaussian.
        let u = splat.axes.map(|axis| axis.dot(right - forward * x / z) * scale);
        let v = splat.axes.map(|axis| axis.dot(down - forward * y / z) * scale);
        let (xx, xy, yy) = (u.dot(u) + BLUR, u.dot(v), v.dot(v) + BLUR);
        let conic = [yy, -xy, xx] / (xx * yy - xy * xy);

        let (reach, tiles) = ([xx, yy].sqrt() * REACH, camera.size.div_ceil(TILE));
        let corner = (((centre - reach) / TILE as f32) as [u32; 2]).min(tiles);
        let [columns, rows] = (((centre + reach) / TILE as f32).ceil() as [u32; 2]).min(tiles) - corner;
        spots[n] = Spot { centre, conic, colour: splat.colour, opacity: splat.opacity, corner, columns };
        depth[n] = z;
        touched[n] = if z > NEAR { columns * rows } else { 0 };
    }
}

/// One key for each tile that a splat touches. The bits of positive floats sort as the floats do.
#[kernel]
fn emit(
    spots: In<Spot, N>,
    depth: In<f32, N>,
    pairs: Segments<N, K>,
    across: u32,
    keys: Out<u64, K>,
    owners: Out<u32, K>,
) {
    for n in grid(N) {
        for k in pairs[n] {
            let (spot, nth) = (spots[n], k - pairs[n].start);
            let [column, row] = spot.corner + [nth % spot.columns, nth / spot.columns];
            keys[k] = ((row * across + column) as u64) << 32 | depth[n].to_bits() as u64;
            owners[k] = n;
        }
    }
}

#[kernel]
fn least_keys(keys: Out<u64, T>) {
    for t in grid(T) {
        keys[t] = (t as u64) << 32;
    }
}

#[kernel]
fn blend(spots: In<Spot, N>, owners: In<Index<N>, K>, starts: In<u32, T>, image: Out<f32, (H, W, Fixed<3>)>) {
    for (h, w) in grid(H, W) {
        let tile = h / TILE * W.div_ceil(TILE) + w / TILE;
        let (mut colour, mut through) = ([0.0; 3], 1.0);
        for k in starts[tile]..starts[tile + 1] {
            let spot = spots[owners[k]];
            let [x, y] = [w, h] as [f32; 2] + 0.5 - spot.centre;
            let squared = spot.conic.dot([x * x, 2.0 * x * y, y * y]);
            // Lowered to meet 0 at its reach, so that the edges of tiles do not show.
            let alpha = spot.opacity * ((-0.5 * squared).exp() - (-0.5 * REACH * REACH).exp()).max(0.0);
            colour += spot.colour * alpha * through;
            through *= 1.0 - alpha;
            if through < OPAQUE {
                break;
            }
        }
        image[(h, w)] = colour + BACKGROUND * through;
    }
}

pub struct Frame {
    /// Rows of red, green and blue, in linear light.
    pub image: Tensor<f32>,
    /// The depth of each splat.
    pub depth: Tensor<f32>,
    /// How many keys were sorted.
    pub pairs: usize,
}

pub fn render(gpu: &Gpu, splats: &Tensor<Splat>, camera: Camera) -> cosize::Result<Frame> {
    let each = [splats.len()];
    let (mut spots, mut depth) = (Tensor::zeros(gpu, &each)?, Tensor::zeros(gpu, &each)?);
    let mut touched = Tensor::zeros(gpu, &each)?;
    project::launch(gpu, splats, camera, &mut spots, &mut depth, &mut touched)?;

    // The one number that is read back, because it sizes the sort.
    let mut total = Tensor::<u64>::zeros(gpu, &[])?;
    ops::reduce(gpu, &touched, &[0], Reduction::Sum, &mut total)?;
    let pairs = total.item()? as usize;

    let [across, down] = camera.size.map(|pixels| pixels.div_ceil(TILE));
    let (mut keys, mut owners) = (Tensor::zeros(gpu, &[pairs])?, Tensor::zeros(gpu, &[pairs])?);
    let by_splat = Segments::from_lengths(gpu, &touched, pairs)?;
    emit::launch(gpu, &spots, &depth, &by_splat, across, &mut keys, &mut owners)?;
    let (mut sorted_keys, mut sorted_owners) = (Tensor::zeros(gpu, &[pairs])?, Tensor::zeros(gpu, &[pairs])?);
    ops::sort_pairs(gpu, &keys, &owners, 0, Order::Ascending, &mut sorted_keys, &mut sorted_owners)?;

    // One more than there are tiles, for the end of the last.
    let bounds = [(across * down) as usize + 1];
    let (mut least, mut starts) = (Tensor::zeros(gpu, &bounds)?, Tensor::zeros(gpu, &bounds)?);
    least_keys::launch(gpu, &mut least)?;
    ops::search_sorted(gpu, &sorted_keys, &least, Side::Left, &mut starts)?;

    let mut image = Tensor::zeros(gpu, &[camera.size[1] as usize, camera.size[0] as usize, 3])?;
    blend::launch(gpu, &spots, &sorted_owners, &starts, &mut image)?;
    Ok(Frame { image, depth, pairs })
}
