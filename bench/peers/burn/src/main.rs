//! The burn worker. Each argument is a case's work as JSON, and each prints one line of JSON.
//!
//! It has cosize-bench's inputs, references and timing.

#[allow(dead_code)]
#[path = "../../../src/data.rs"]
mod data;
#[path = "../../../src/reference.rs"]
mod reference;
#[path = "../../../src/timing.rs"]
mod timing;
#[allow(dead_code)]
#[path = "../../../src/work.rs"]
mod work;

use anyhow::{Result, anyhow, ensure};
use burn::tensor::activation::softmax;
use burn::tensor::{Device, DeviceKind, Element, IndexingUpdateOp, Int, Tensor, TensorData};
use rayon::prelude::*;
use serde_json::json;

use crate::data::{Input, Output};
use crate::reference::Reference;
use crate::work::{Distribution, Work, elements};

struct Trial<'a> {
    device: &'a Device,
    work: &'a Work,
    reference: Reference<'a>,
}

impl Trial<'_> {
    /// Checks what `launch` gives, and then times it, in milliseconds.
    fn measure<O: Output + Element, R>(
        &self,
        mut launch: impl FnMut() -> R,
        read: impl Fn(R) -> TensorData,
    ) -> Result<f64> {
        (1..reference::LAUNCHES).for_each(|_| drop(launch()));
        let found = read(launch()).try_into_vec_as::<O>().map_err(|error| anyhow!("{error:?}"))?;
        ensure!(found.len() == elements(&self.work.output()), "wrong result: {} elements", found.len());
        reference::compare(&found, 0, &self.reference)?;
        let time = timing::median(self.work.fixed_launches(), false, |launches| {
            (0..launches).for_each(|_| drop(launch()));
            self.device.sync().map_err(|error| anyhow!("{error:?}"))
        })?;
        Ok(time.as_secs_f64() * 1e3)
    }

    fn floats<const D: usize>(&self, launch: impl FnMut() -> Tensor<D>) -> Result<f64> {
        self.measure::<f32, _>(launch, |tensor| tensor.into_data())
    }

    /// Adds `updates` to rows of one tensor, again and again. burn works in place on a tensor that is not shared.
    fn scatter(
        &self,
        shape: [usize; 2],
        to: &Tensor<1, Int>,
        updates: impl Fn() -> Tensor<2>,
    ) -> Result<f64> {
        let mut out = Some(Tensor::<2>::zeros(shape, self.device));
        self.floats(|| {
            let old = out.take().expect("each launch puts it back");
            out.insert(old.select_assign(0, to.clone(), updates(), IndexingUpdateOp::Add)).clone()
        })
    }
}

fn values<const D: usize>(device: &Device, shape: [usize; D]) -> Tensor<D> {
    let values: Vec<f32> = (0..elements(&shape)).into_par_iter().map(f32::at).collect();
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// The name of the call, and its time.
fn run(device: &Device, work: &Work) -> Result<(&'static str, f64)> {
    let [from, to] = data::indices(work, Distribution::Uniform);
    let trial = Trial { device, work, reference: reference::of::<f32>(work, 0, &from, &to) };
    let upload =
        |ids: &[i32]| Tensor::<1, Int>::from_data(TensorData::new(ids.to_vec(), [ids.len()]), device);
    let length = elements(&work.input());
    Ok(match *work {
        // burn has no call that only copies.
        Work::Permute { ref axes, .. } if axes.len() == 1 => {
            let x = values(device, [length]);
            ("add_scalar(0)", trial.floats(|| x.clone().add_scalar(0.0))?)
        }
        Work::Permute { ref shape, ref axes } if axes.len() == 2 => {
            let x = values(device, [shape[0], shape[1]]).permute([axes[0], axes[1]]);
            ("permute and reshape", trial.floats(|| x.clone().reshape([length]))?)
        }
        Work::Permute { ref shape, ref axes } => {
            let x = values::<4>(device, shape[..].try_into()?).permute(<[usize; 4]>::try_from(&axes[..])?);
            ("permute and reshape", trial.floats(|| x.clone().reshape([length]))?)
        }
        Work::Sum { ref shape, .. } if shape.len() == 1 => {
            let x = values(device, [length]);
            ("sum", trial.floats(|| x.clone().sum())?)
        }
        Work::Sum { ref shape, axis } => {
            let x = values::<2>(device, shape[..].try_into()?);
            ("sum_dim", trial.floats(|| x.clone().sum_dim(axis))?)
        }
        Work::Argmax { .. } => {
            let x = values(device, [length]);
            ("argmax", trial.measure::<u32, _>(|| x.clone().argmax(0), |tensor| tensor.into_data())?)
        }
        Work::Gather { rows, width: 1, .. } => {
            let (x, from) = (values(device, [rows]), upload(&from));
            ("select", trial.floats(|| x.clone().select(0, from.clone()))?)
        }
        Work::Gather { rows, width, .. } => {
            let (x, from) = (values(device, [rows, width]), upload(&from));
            ("select", trial.floats(|| x.clone().select(0, from.clone()))?)
        }
        Work::Bag { rows, width, bags, size } => {
            let (x, from) = (values(device, [rows, width]), upload(&from));
            let pool = || x.clone().select(0, from.clone()).reshape([bags, size, width]).sum_dim(1);
            ("select and sum_dim", trial.floats(pool)?)
        }
        Work::Scatter { rows, width, count, .. } => {
            let x = values(device, [count, width]);
            ("select_assign", trial.scatter([rows, width], &upload(&to), || x.clone())?)
        }
        Work::Propagate { sources, rows, width, count } => {
            let (x, scale, from) =
                (values(device, [sources, width]), values(device, [count, 1]), upload(&from));
            let updates = || x.clone().select(0, from.clone()) * scale.clone();
            ("select and select_assign", trial.scatter([rows, width], &upload(&to), updates)?)
        }
        Work::Softmax { rows, width } => {
            let x = values(device, [rows, width]);
            ("softmax", trial.floats(|| softmax(x.clone(), 1))?)
        }
        Work::Double { .. } => {
            let x = values(device, [length]);
            ("add", trial.floats(|| x.clone() + x.clone())?)
        }
    })
}

fn main() -> Result<()> {
    let device = Device::wgpu(DeviceKind::DefaultDevice);
    let on = format!("burn 0.22, {}", device.identity().map_or("wgpu".into(), |identity| identity.name));
    for argument in std::env::args().skip(1) {
        let line = match run(&device, &serde_json::from_str(&argument)?) {
            Ok((way, ms)) => json!({ "ms": ms, "way": way, "on": on }),
            Err(error) => json!({ "error": format!("{error:#}") }),
        };
        println!("{line}");
        device.memory_cleanup();
    }
    Ok(())
}
