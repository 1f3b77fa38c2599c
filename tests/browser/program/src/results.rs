//! Work that succeeds.

use cosize::ops::{self, Order, Reduction};
use cosize::{Gpu, Options, Tensor, kernel};
use wasm_bindgen::prelude::*;

#[kernel]
fn propagate(
    h: In<f32, (N, F)>,
    from: In<Index<N>, E>,
    to: In<Index<N>, E>,
    gate: f32,
    out: InOut<f32, (N, F)>,
) {
    for (e, f) in grid(E, F) {
        out[(to[e], f)].merge(sum, gate * h[(from[e], f)]);
    }
}

#[kernel]
fn collatz(start: In<u32, N>, steps: Out<u32, N>) {
    for n in grid(N) {
        let mut value = start[n];
        let mut count = 0_u32;
        while value > 1 {
            value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
            count += 1;
        }
        steps[n] = count;
    }
}

#[kernel]
fn increment(x: InOut<u32, N>) {
    for n in grid(N) {
        x[n] += 1;
    }
}

/// A device, and work for it.
#[wasm_bindgen]
pub struct Device(Gpu);

impl Device {
    fn vector<T: cosize::Element>(&self, values: &[T]) -> cosize::Result<Tensor<T>> {
        Tensor::from_slice(&self.0, values, &[values.len()])
    }
}

#[wasm_bindgen]
impl Device {
    pub async fn open(portable: bool) -> Result<Device, JsError> {
        Ok(Self(Gpu::with_options_async(Options::default().portable(portable)).await?))
    }

    pub fn name(&self) -> String {
        self.0.to_string()
    }

    pub async fn propagate(
        &self,
        h: Vec<f32>,
        width: usize,
        from: Vec<u32>,
        to: Vec<u32>,
    ) -> Result<Vec<f32>, JsError> {
        let shape = [h.len() / width, width];
        let (h, mut out) = (Tensor::from_slice(&self.0, &h, &shape)?, Tensor::zeros(&self.0, &shape)?);
        propagate::launch(&self.0, &h, &self.vector(&from)?, &self.vector(&to)?, 0.5, &mut out)?;
        Ok(out.to_vec_async().await?)
    }

    pub async fn collatz(&self, start: Vec<u32>) -> Result<Vec<u32>, JsError> {
        let mut steps = Tensor::zeros(&self.0, &[start.len()])?;
        collatz::launch(&self.0, &self.vector(&start)?, &mut steps)?;
        Ok(steps.to_vec_async().await?)
    }

    pub async fn sum(&self, x: Vec<u32>) -> Result<u64, JsError> {
        let mut total = Tensor::<u64>::zeros(&self.0, &[])?;
        let mut wide = Tensor::<u64>::zeros(&self.0, &[x.len()])?;
        ops::cast(&self.0, &self.vector(&x)?, &mut wide)?;
        ops::reduce(&self.0, &wide, &[0], Reduction::Sum, &mut total)?;
        Ok(total.item_async().await?)
    }

    pub async fn scan(&self, x: Vec<u32>) -> Result<Vec<u32>, JsError> {
        let mut sums = Tensor::zeros(&self.0, &[x.len()])?;
        ops::scan(&self.0, &self.vector(&x)?, 0, Reduction::Sum, &mut sums)?;
        Ok(sums.to_vec_async().await?)
    }

    pub async fn softmax(&self, x: Vec<f32>) -> Result<Vec<f32>, JsError> {
        let mut out = Tensor::zeros(&self.0, &[x.len()])?;
        ops::softmax(&self.0, &self.vector(&x)?, 0, &mut out)?;
        Ok(out.to_vec_async().await?)
    }

    pub async fn argsort(&self, keys: Vec<f32>) -> Result<Vec<u32>, JsError> {
        let mut places = Tensor::zeros(&self.0, &[keys.len()])?;
        ops::argsort(&self.0, &self.vector(&keys)?, 0, Order::Ascending, &mut places)?;
        Ok(places.to_vec_async().await?)
    }

    pub async fn gather(&self, table: Vec<u8>, ids: Vec<i32>) -> Result<Vec<u8>, JsError> {
        let mut out = Tensor::zeros(&self.0, &[ids.len()])?;
        ops::gather(&self.0, &self.vector(&table)?, &self.vector(&ids)?, 0, &mut out)?;
        Ok(out.to_vec_async().await?)
    }

    /// Groups the keys in the user's encoder, and uses the groups before the host knows that it ran.
    pub async fn recorded_sums(&self, x: Vec<u32>, keys: Vec<u32>, bins: usize) -> Result<Vec<u32>, JsError> {
        let (gpu, mut groups) = (&self.0, None);
        let mut encoder = gpu.device().unwrap().create_command_encoder(&Default::default());
        // The keys are dropped before the encoder is submitted.
        let recorded = gpu.record(&mut encoder, |gpu| {
            ops::group_by(gpu, &self.vector(&keys)?, bins).map(|made| groups = Some(made))
        })?;
        gpu.queue().unwrap().submit([encoder.finish()]);
        let mut sums = Tensor::zeros(gpu, &[bins])?;
        ops::scatter(gpu, &self.vector(&x)?, &groups.unwrap(), 0, Reduction::Sum, &mut sums)?;
        gpu.submit()?;
        recorded.wait_async().await?;
        Ok(sums.to_vec_async().await?)
    }

    /// Adds 1 at each step, in a new tensor, and does not yield until the end.
    pub async fn count(&self, steps: u32, length: usize) -> Result<u32, JsError> {
        let mut x = Tensor::<u32>::zeros(&self.0, &[length])?;
        for _ in 0..steps {
            let mut next = Tensor::zeros(&self.0, &[length])?;
            ops::copy(&self.0, &x, &mut next)?;
            increment::launch(&self.0, &mut next)?;
            x = next;
        }
        self.0.wait_async().await?;
        Ok(x.select(0, length - 1)?.item_async().await?)
    }

    /// Reads a buffer whose tensor has been dropped.
    pub async fn kept_buffer(&self, x: Vec<u32>) -> Result<Vec<u32>, JsError> {
        let buffer = self.vector(&x)?.buffer()?.clone();
        let wrap = || Tensor::wrap(&self.0, &buffer, 0, cosize::Layout::new(x.len() as i64, 1)?);
        drop(wrap()?);
        Ok(wrap()?.to_vec_async().await?)
    }

    /// The labels of the dispatches that were timed.
    pub async fn time(&self) -> Result<Vec<String>, JsError> {
        let mut x = self.vector(&[0])?;
        let timing = self.0.time_async(|gpu| increment::launch(gpu, &mut x)).await?;
        Ok(timing.dispatches.into_iter().map(|(label, _)| label).collect())
    }
}
