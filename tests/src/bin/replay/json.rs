//! Questions and tensors in JSON.

use cosize::layout::IntTuple;
use cosize::{Dtype, Gpu, Layout, Tensor};
use cosize_tests::{Convert, Value};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::Result;

/// NumPy's name for each of [`Dtype::ALL`].
const NAMES: [&str; 15] = [
    "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16", "bfloat16",
    "float32", "float64", "uint4", "int4",
];

#[derive(Deserialize)]
pub struct Question {
    pub op: String,
    pub opset: u32,
    #[serde(default)]
    pub attrs: Attributes,
    /// An optional input that is left out is null.
    pub inputs: Vec<Option<Input>>,
}

/// The attributes of all the operators. Flags are 0 or 1.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub axis: Option<i64>,
    pub axes: Option<Vec<i64>>,
    pub perm: Option<Vec<i64>>,
    pub starts: Option<Vec<i64>>,
    pub ends: Option<Vec<i64>>,
    pub keepdims: Option<i64>,
    pub k: Option<i64>,
    pub largest: Option<i64>,
    pub sorted: Option<i64>,
    pub reduction: Option<String>,
    pub batch_dims: usize,
    pub noop_with_empty_axes: i64,
    pub select_last_index: i64,
    pub exclusive: i64,
    pub reverse: i64,
}

/// A row-major tensor or, with `strides`, a view into `data`.
#[derive(Deserialize)]
pub struct Input {
    dtype: String,
    pub shape: Vec<usize>,
    data: Vec<Json>,
    strides: Option<Vec<i64>>,
    #[serde(default)]
    offset: i64,
}

fn value(json: &Json) -> Result<Value> {
    let value = match json {
        Json::Bool(truth) => Some(truth.value()),
        Json::Number(number) => number.as_i128().map(Value::Int).or(number.as_f64().map(Value::Float)),
        Json::String(word) => word.parse().ok().map(Value::Float),
        _ => None,
    };
    Ok(value.ok_or_else(|| format!("syntax: {json} is not a number"))?)
}

impl Input {
    pub fn dtype(&self) -> Result<Dtype> {
        let position = NAMES.iter().position(|name| *name == self.dtype);
        Ok(Dtype::ALL[position.ok_or_else(|| format!("unsupported dtype {}", self.dtype))?])
    }

    pub fn upload<T: Convert>(&self, gpu: &Gpu) -> Result<Tensor<T>> {
        if self.dtype()? != T::DTYPE {
            return Err(format!("expected an input of {}, but got {}", T::DTYPE, self.dtype).into());
        }
        let data = self.data.iter().map(|json| value(json).map(T::from_value)).collect::<Result<Vec<T>>>()?;
        let Some(strides) = &self.strides else { return Ok(Tensor::from_slice(gpu, &data, &self.shape)?) };
        let extents = self.shape.iter().map(|&extent| extent as i64);
        let layout =
            Layout::new(extents.collect::<IntTuple>(), strides.iter().copied().collect::<IntTuple>())?;
        Ok(Tensor::from_slice(gpu, &data, &[data.len()])?.with_layout(self.offset, layout)?)
    }

    /// The values of an input that describes the operation, such as its axes.
    pub fn integers(&self) -> Result<Vec<i64>> {
        match self.dtype()? {
            Dtype::I32 => Ok(self.upload::<i32>(&Gpu::cpu())?.to_vec()?.into_iter().map(i64::from).collect()),
            _ => Ok(self.upload::<i64>(&Gpu::cpu())?.to_vec()?),
        }
    }
}

pub fn output<T: Convert>(tensor: &Tensor<T>) -> Result<Json> {
    let data = tensor.to_vec()?.into_iter().map(|element| match element.value() {
        Value::Int(truth) if T::DTYPE == Dtype::Bool => json!(truth != 0),
        Value::Int(value) => json!(value),
        Value::Float(value) if value.is_finite() => json!(value),
        Value::Float(value) => json!(value.to_string().to_lowercase()),
    });
    Ok(
        json!({ "dtype": NAMES[T::DTYPE as usize], "shape": tensor.shape(), "data": data.collect::<Vec<_>>() }),
    )
}
