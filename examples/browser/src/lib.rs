//! Counts the letters of a text on a browser's GPU. `index.html` is the page, and says how to build this.
#![cfg(target_family = "wasm")]

use cosize::{Gpu, Tensor, kernel};
use wasm_bindgen::prelude::*;

#[kernel]
fn histogram(bytes: In<Index<B>, N>, counts: InOut<u32, B>) {
    for n in grid(N) {
        counts[bytes[n]].merge(sum, 1);
    }
}

/// An open device. The page keeps it, so that the kernel is compiled once.
#[wasm_bindgen]
pub struct Counter(Gpu);

#[wasm_bindgen]
impl Counter {
    /// Fails in a browser without WebGPU.
    pub async fn open() -> Result<Counter, JsError> {
        Ok(Self(Gpu::new_async().await?))
    }

    /// How often each of the 256 bytes occurs in `text`.
    pub async fn count(&self, text: String) -> Result<Vec<u32>, JsError> {
        let bytes: Vec<u32> = text.bytes().map(u32::from).collect();
        let bytes = Tensor::from_slice(&self.0, &bytes, &[text.len()])?;
        let mut counts = Tensor::zeros(&self.0, &[256])?;
        histogram::launch(&self.0, &bytes, &mut counts)?;
        Ok(counts.to_vec_async().await?)
    }
}
