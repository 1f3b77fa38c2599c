//! A tile-sorted renderer of 3-D Gaussian splats, with a scene that is made on the device.
//!
//! ```sh
//! cargo run --release --example splats [-- FILE.png]
//! ```
//!
//! It checks every pixel against the host, and writes the picture if it is given a path.

#[expect(dead_code, reason = "this example needs no noise")]
#[path = "../common/harness.rs"]
mod harness;
mod reference;
mod render;
mod scene;

use std::path::Path;

use cosize::{Gpu, Tensor, kernel};
use harness::{Outcome, compare};
use render::Camera;

const SPLATS: usize = if cfg!(test) { 20_000 } else { 100_000 };
/// A test's picture is small, and not a whole number of tiles.
const SIZE: [u32; 2] = if cfg!(test) { [250, 141] } else { [768, 432] };

/// Encodes linear light as sRGB.
#[kernel]
fn develop(image: In<f32, (H, W, C)>, bytes: Out<u8, (H, W, C)>) {
    for (h, w, c) in grid(H, W, C) {
        let light = image[(h, w, c)];
        let encoded = if light < 0.003_130_8 { 12.92 * light } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 };
        bytes[(h, w, c)] = (255.0 * encoded).round() as u8;
    }
}

/// Looks at a point just below the origin, from `elevation` radians above the knot's plane.
fn camera(elevation: f32, distance: f32) -> Camera {
    let (sin, cos) = elevation.sin_cos();
    Camera {
        eye: [0.0, -distance * cos, distance * sin - 0.3],
        axes: [[1.0, 0.0, 0.0], [0.0, -sin, -cos], [0.0, cos, -sin]],
        focal_length: 1.05 * SIZE[0] as f32,
        size: SIZE,
    }
}

fn render_and_check(gpu: &Gpu, camera: Camera, count: usize) -> Outcome<Tensor<f32>> {
    let mut splats = Tensor::zeros(gpu, &[count])?;
    scene::make::launch(gpu, 1, camera.eye, &mut splats)?;
    let frame = render::render(gpu, &splats, camera)?;
    println!("{count} splats on {} x {} pixels, with {} keys to sort", SIZE[0], SIZE[1], frame.pairs);

    let (splats, depth) = (splats.to_vec()?, frame.depth.to_vec()?);
    let expected: Vec<_> = splats.iter().map(|splat| reference::seen(&camera, splat)[2]).collect();
    compare("depths", &depth, &expected, 1e-5)?;
    compare("pixels", &frame.image.to_vec()?, &reference::paint(&splats, &depth, &camera), 1e-3)?;
    Ok(frame.image)
}

fn png(gpu: &Gpu, image: &Tensor<f32>) -> Outcome<Vec<u8>> {
    let mut bytes = Tensor::zeros(gpu, &[SIZE[1] as usize, SIZE[0] as usize, 3])?;
    develop::launch(gpu, image, &mut bytes)?;
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, SIZE[0], SIZE[1]);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::High);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&bytes.to_vec()?)?;
    writer.finish()?;
    Ok(file)
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        // In a test, the arguments are the test runner's.
        let arguments: Vec<_> = std::env::args_os().skip(1).filter(|_| !cfg!(test)).collect();
        let path = match &arguments[..] {
            [] => None,
            [path] if !path.as_encoded_bytes().starts_with(b"-") => Some(Path::new(path)),
            _ => return Err("usage: splats [FILE.png]".into()),
        };
        let file = png(gpu, &render_and_check(gpu, camera(1.15, 13.0), SPLATS)?)?;
        match path {
            Some(path) => {
                std::fs::write(path, file).map_err(|error| format!("{}: {error}", path.display()))?;
                println!("wrote {}", path.display());
            }
            None => println!("to save the picture, give a path: splats FILE.png"),
        }
        Ok(())
    })
}

#[test]
fn splats_may_be_behind_the_camera_or_absent() -> Outcome {
    let gpu = Gpu::with_options(cosize::Options::default().require_adapter(true))?;
    [1001, 0].into_iter().try_for_each(|count| render_and_check(&gpu, camera(0.3, 1.5), count).map(drop))
}
