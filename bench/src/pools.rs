//! The inputs, on the device.

use cosize::{Element, Gpu, Layout, Tensor, f16, wgpu};
use rayon::prelude::*;

use crate::case::{Case, Dtype, elements};
use crate::data::Input;

/// One buffer of values for each type. Every input is a view of one.
pub struct Pools([wgpu::Buffer; 2]);

impl Pools {
    pub fn upload(gpu: &Gpu, cases: &[Case]) -> cosize::Result<Self> {
        fn pool<T: Input + Element>(gpu: &Gpu, cases: &[Case], dtype: Dtype) -> cosize::Result<wgpu::Buffer> {
            let ends = cases.iter().filter(|case| case.dtype == dtype);
            let length = ends.map(|case| case.offset + elements(&case.work.input())).max().unwrap_or(1);
            let values: Vec<T> = (0..length).into_par_iter().map(T::at).collect();
            Tensor::from_slice(gpu, &values, &[length])?.buffer().cloned()
        }
        Ok(Self([pool::<f32>(gpu, cases, Dtype::F32)?, pool::<f16>(gpu, cases, Dtype::F16)?]))
    }

    /// A row-major tensor that starts at the case's offset.
    pub fn view<T: Element>(&self, gpu: &Gpu, case: &Case, shape: &[usize]) -> cosize::Result<Tensor<T>> {
        let layout = Layout::new(elements(shape) as i64, 1)?;
        Tensor::wrap(gpu, &self.0[case.dtype as usize], case.offset, layout)?.reshape(shape)
    }
}
