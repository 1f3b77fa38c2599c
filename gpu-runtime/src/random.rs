//! Random numbers in kernels and on the host, from a seed and a counter. There is no state, so steps need no order.
//!
//! ```
//! use cosize::{Gpu, Tensor, kernel, random};
//!
//! #[kernel]
//! fn noise(seed: u64, y: Out<f32, N>) {
//!     for n in grid(N) {
//!         y[n] = random::uniform(random::bits(seed, n as u64)[0]);
//!     }
//! }
//!
//! # fn main() -> cosize::Result<()> {
//! let gpu = Gpu::new()?;
//! let mut y = Tensor::zeros(&gpu, &[100])?;
//! noise::launch(&gpu, 7, &mut y)?;
//! assert_eq!(y.to_vec()?[42], random::uniform(random::bits(7, 42)[0]));
//! # Ok(())
//! # }
//! ```

use crate::device;

/// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
/// It is not for cryptography.
#[device]
pub fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    let (mut words, mut key) = (counter, key);
    for _ in 0..10 {
        let (first, second) = (words[0] as u64 * 0xd251_1f53, words[2] as u64 * 0xcd9e_8d57);
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

/// Four random words: [`philox`] with `seed` as its key, and `counter` as the low half of its counter.
#[device]
pub fn bits(seed: u64, counter: u64) -> [u32; 4] {
    philox([counter as u32, (counter >> 32) as u32, 0, 0], [seed as u32, (seed >> 32) as u32])
}

/// A multiple of 2^-24 from 0 up to but not including 1, from the high bits of a random word.
#[device]
pub fn uniform(word: u32) -> f32 {
    (word >> 8) as f32 * (1.0 / 16_777_216.0)
}

/// Two independent values of the standard normal distribution, from two random words, by Box and Muller's method.
#[device]
pub fn normal(first: u32, second: u32) -> [f32; 2] {
    let radius = (-2.0 * (1.0 - uniform(first)).ln()).sqrt();
    let (sin, cos) = (std::f32::consts::TAU * uniform(second)).sin_cos();
    [radius * cos, radius * sin]
}
