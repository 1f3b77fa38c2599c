//! The inputs, on the device.

use cosize::{Element, Gpu, Layout, Tensor, f16, ops, wgpu};
use rayon::prelude::*;

use crate::case::{Case, Dtype};
use crate::data::{Input, PERIOD};
use crate::work::elements;

/// One buffer of values for each type. Every input of an op is a view of one, or if it is longer, copies of it.
pub struct Pools([wgpu::Buffer; 2]);

impl Pools {
    pub fn upload(gpu: &Gpu, cases: &[Case]) -> cosize::Result<Self> {
        fn pool<T: Input + Element>(gpu: &Gpu, cases: &[Case], dtype: Dtype) -> cosize::Result<wgpu::Buffer> {
            let users = cases.iter().filter(|case| case.dtype == dtype);
            let ends = users.filter_map(|case| Some(case.offset + elements(&case.op()?.input())));
            let length = ends.max().unwrap_or(1).min(PERIOD);
            let values: Vec<T> = (0..length).into_par_iter().map(T::at).collect();
            Tensor::from_slice(gpu, &values, &[length])?.buffer().cloned()
        }
        Ok(Self([pool::<f32>(gpu, cases, Dtype::F32)?, pool::<f16>(gpu, cases, Dtype::F16)?]))
    }

    /// A row-major tensor that starts at the case's offset.
    pub fn view<T: Element>(&self, gpu: &Gpu, case: &Case, shape: &[usize]) -> cosize::Result<Tensor<T>> {
        let length = elements(shape);
        let start = |length: usize| {
            Tensor::<T>::wrap(gpu, &self.0[case.dtype as usize], case.offset, Layout::new(length as i64, 1)?)
        };
        if length <= PERIOD {
            return start(length)?.reshape(shape);
        }
        let repeated = Tensor::zeros(gpu, &[length])?;
        for first in (0..length).step_by(PERIOD) {
            let mut part = repeated.slice(0, first..length.min(first + PERIOD))?;
            ops::copy(gpu, &start(part.len())?, &mut part)?;
        }
        repeated.reshape(shape)
    }
}
