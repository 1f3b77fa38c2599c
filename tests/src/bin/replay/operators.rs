//! Each ONNX operator in terms of the public API. Only shapes are worked out here.

use cosize::ops::{self, Reduction, Scan, Scatter, Ties};
use cosize::{Dtype, Gpu, Indices, Tensor, kernel};
use cosize_tests::{Convert, with_type};
use serde_json::Value as Json;

use crate::Result;
use crate::json::{Input, Question, output};

pub fn answer(gpu: &Gpu, question: &Question) -> Result<Vec<Json>> {
    let data = question.input(0)?;
    let node = Node { gpu, question, shape: &data.shape };
    match (question.op.as_str(), data.dtype()?) {
        ("Softmax", dtype) if dtype.is_float() => {
            with_type!(dtype, Float, |T| Ok(vec![node.softmax(&data.upload::<T>(gpu)?)?]))
        }
        ("Softmax", dtype) => Err(format!("Softmax takes floats, not {dtype}").into()),
        ("MatMul", Dtype::Bool) => Err("MatMul takes numbers, not bool".into()),
        ("MatMul", dtype) => with_type!(dtype, Number, |T| Ok(vec![output(&ops::new::matmul(
            gpu,
            &data.upload::<T>(gpu)?,
            &question.input(1)?.upload(gpu)?
        )?)?])),
        ("TopK" | "Unique" | "NonZero" | "Compress", dtype) => {
            with_type!(dtype, |T| node.order(&data.upload::<T>(gpu)?))
        }
        (_, dtype) => with_type!(dtype, |T| Ok(vec![node.run(data.upload::<T>(gpu)?)?])),
    }
}

impl Question {
    pub fn input(&self, position: usize) -> Result<&Input> {
        let input = self.inputs.get(position).and_then(Option::as_ref);
        Ok(input.ok_or_else(|| format!("{} lacks input {position}", self.op))?)
    }

    /// A list that is an attribute in early opsets, and an optional input in later ones.
    pub fn list(&self, attribute: Option<&Vec<i64>>, position: usize) -> Result<Option<Vec<i64>>> {
        self.input(position).ok().map_or(Ok(attribute.cloned()), |input| input.integers().map(Some))
    }
}

#[kernel]
fn logarithm(x: InOut<f64, N>) {
    for n in grid(N) {
        x[n] = x[n].ln();
    }
}

enum AnyIndices {
    Narrow(Tensor<i32>),
    Unsigned(Tensor<u32>),
    Wide(Tensor<i64>),
}

impl<'a> From<&'a AnyIndices> for Indices<'a> {
    fn from(indices: &'a AnyIndices) -> Self {
        match indices {
            AnyIndices::Narrow(tensor) => tensor.into(),
            AnyIndices::Unsigned(tensor) => tensor.into(),
            AnyIndices::Wide(tensor) => tensor.into(),
        }
    }
}

pub struct Node<'a> {
    pub gpu: &'a Gpu,
    pub question: &'a Question,
    /// Of the first input.
    pub shape: &'a [usize],
}

impl Node<'_> {
    fn run<T: Convert>(&self, mut x: Tensor<T>) -> Result<Json> {
        let (gpu, question, attrs) = (self.gpu, self.question, &self.question.attrs);
        let indices = || self.indices();
        let updates = || question.input(2)?.upload::<T>(gpu);
        match question.op.as_str() {
            "Gather" => {
                let axis = self.axis(0)?;
                let shape =
                    [&self.shape[..axis], &question.input(1)?.shape, &self.shape[axis + 1..]].concat();
                self.compute(&shape, |out| Ok(ops::gather(gpu, &x, &indices()?, axis, out)?))
            }
            "GatherElements" => self.compute(&question.input(1)?.shape, |out| {
                Ok(ops::gather_elements(gpu, &x, &indices()?, self.axis(0)?, out)?)
            }),
            "GatherND" => {
                let (length, tuples) = question.input(1)?.shape.split_last().unwrap_or((&0, &[]));
                let shape =
                    [tuples, self.shape.get(attrs.batch_dims.saturating_add(*length)..).unwrap_or(&[])]
                        .concat();
                self.compute(&shape, |out| Ok(ops::gather_nd(gpu, &x, &indices()?, attrs.batch_dims, out)?))
            }
            "Scatter" | "ScatterElements" => {
                ops::scatter_elements(gpu, &updates()?, &indices()?, self.axis(0)?, self.scatter()?, &mut x)?;
                output(&x)
            }
            "ScatterND" => {
                ops::scatter_nd(gpu, &updates()?, &indices()?, 0, self.scatter()?, &mut x)?;
                output(&x)
            }
            "ArgMax" | "ArgMin" => {
                let (axes, ties) =
                    ([self.axis(0)?], if attrs.select_last_index == 0 { Ties::First } else { Ties::Last });
                let pick =
                    if question.op == "ArgMax" { ops::argmax::<T, i64> } else { ops::argmin::<T, i64> };
                self.compute(&self.reduced_shape(&axes), |out| Ok(pick(gpu, &x, &axes, ties, out)?))
            }
            "CumSum" | "CumProd" => {
                let &[axis] = &question.input(1)?.integers()?[..] else {
                    return Err("the axis must be one number".into());
                };
                let reduction = if question.op == "CumSum" { Reduction::Sum } else { Reduction::Product };
                let how = Scan::new(reduction).exclusive(attrs.exclusive != 0).reverse(attrs.reverse != 0);
                self.compute::<T>(self.shape, |out| Ok(ops::scan(gpu, &x, self.resolve(axis)?, how, out)?))
            }
            "Identity" => self.copy(&x),
            "Expand" => self.copy(&x.broadcast(&self.expanded_shape()?)?),
            "Slice" => self.copy(&self.slice(x)?),
            "Transpose" => match &attrs.perm {
                Some(perm) => self.copy(&x.permute(&self.resolve_all(perm)?)?),
                None => self.copy(&x.transpose()),
            },
            _ => self.reduce(&x, self.reduction()?),
        }
    }

    fn compute<O: Convert>(
        &self,
        shape: &[usize],
        op: impl FnOnce(&mut Tensor<O>) -> Result<()>,
    ) -> Result<Json> {
        let mut out = Tensor::zeros(self.gpu, shape)?;
        op(&mut out)?;
        output(&out)
    }

    fn copy<T: Convert>(&self, view: &Tensor<T>) -> Result<Json> {
        self.compute(&view.shape(), |out| Ok(ops::copy(self.gpu, view, out)?))
    }

    fn resolve(&self, axis: i64) -> Result<usize> {
        let rank = self.shape.len() as i64;
        match (-rank..rank).contains(&axis) {
            true => Ok(axis.rem_euclid(rank) as usize),
            false => Err(format!("there is no axis {axis} in shape {:?}", self.shape).into()),
        }
    }

    fn resolve_all(&self, axes: &[i64]) -> Result<Vec<usize>> {
        axes.iter().map(|&axis| self.resolve(axis)).collect()
    }

    pub fn axis(&self, default: i64) -> Result<usize> {
        self.resolve(self.question.attrs.axis.unwrap_or(default))
    }

    fn indices(&self) -> Result<AnyIndices> {
        let input = self.question.input(1)?;
        Ok(match input.dtype()? {
            Dtype::I32 => AnyIndices::Narrow(input.upload(self.gpu)?),
            Dtype::U32 => AnyIndices::Unsigned(input.upload(self.gpu)?),
            _ => AnyIndices::Wide(input.upload(self.gpu)?),
        })
    }

    fn scatter(&self) -> Result<Scatter> {
        Ok(Scatter::new(match self.question.attrs.reduction.as_deref() {
            None | Some("none") => return Ok(Scatter::ASSIGN),
            Some("add") => Reduction::Sum,
            Some("mul") => Reduction::Product,
            Some("min") => Reduction::Min,
            Some("max") => Reduction::Max,
            Some(other) => return Err(format!("{other:?} is none of none, add, mul, min and max").into()),
        }))
    }

    fn reduction(&self) -> Result<Reduction> {
        Ok(match self.question.op.as_str() {
            "ReduceSum" | "ReduceLogSum" => Reduction::Sum,
            "ReduceProd" => Reduction::Product,
            "ReduceMin" => Reduction::Min,
            "ReduceMax" => Reduction::Max,
            "ReduceMean" => Reduction::Mean,
            "ReduceL1" => Reduction::L1,
            "ReduceL2" => Reduction::L2,
            "ReduceSumSquare" => Reduction::SumOfSquares,
            "ReduceLogSumExp" => Reduction::LogSumExp,
            other => return Err(format!("unsupported operator {other}").into()),
        })
    }

    fn reduced_shape(&self, axes: &[usize]) -> Vec<usize> {
        let kept = (self.question.attrs.keepdims != Some(0)).then_some(1);
        let extents = self.shape.iter().enumerate();
        extents.filter_map(|(axis, &extent)| if axes.contains(&axis) { kept } else { Some(extent) }).collect()
    }

    fn reduce<T: Convert>(&self, x: &Tensor<T>, reduction: Reduction) -> Result<Json> {
        let attrs = &self.question.attrs;
        let mut axes = self.resolve_all(&self.question.list(attrs.axes.as_ref(), 1)?.unwrap_or_default())?;
        if axes.is_empty() && attrs.noop_with_empty_axes == 0 {
            axes.extend(0..self.shape.len());
        }
        let shape = self.reduced_shape(&axes);
        self.compute::<T>(&shape, |out| {
            let takes_log = self.question.op == "ReduceLogSum";
            let is_real = matches!(reduction, Reduction::Mean | Reduction::L2 | Reduction::LogSumExp);
            if !takes_log && (T::DTYPE.is_float() || !is_real) {
                return Ok(ops::reduce(self.gpu, x, &axes, reduction, out)?);
            }
            // For integers, ONNX truncates the real result.
            let mut real = Tensor::<f64>::zeros(self.gpu, &shape)?;
            ops::reduce(self.gpu, x, &axes, reduction, &mut real)?;
            if takes_log {
                logarithm::launch(self.gpu, &mut real.reshape(&[real.len()])?)?;
            }
            Ok(ops::cast(self.gpu, &real, out)?)
        })
    }

    fn softmax<T: Convert + cosize::Float>(&self, x: &Tensor<T>) -> Result<Json> {
        if self.question.opset >= 13 {
            return self.compute(self.shape, |out| Ok(ops::softmax(self.gpu, x, self.axis(-1)?, out)?));
        }
        // Earlier opsets take all the axes from `axis` on as one.
        let (rows, columns) = self.shape.split_at(self.axis(1)?);
        let matrix = [rows, columns].map(|extents| extents.iter().product());
        self.compute(self.shape, |out| {
            Ok(ops::softmax(self.gpu, &x.reshape(&matrix)?, 1, &mut out.reshape(&matrix)?)?)
        })
    }

    /// `Expand` broadcasts both ways.
    fn expanded_shape(&self) -> Result<Vec<usize>> {
        let wanted = self.question.input(1)?.integers()?.into_iter().map(usize::try_from);
        let mut shape = wanted.collect::<std::result::Result<Vec<_>, _>>()?;
        shape.splice(..0, std::iter::repeat_n(1, self.shape.len().saturating_sub(shape.len())));
        let pairs = shape.iter_mut().rev().zip(self.shape.iter().rev());
        pairs.filter(|(wanted, _)| **wanted == 1).for_each(|(wanted, own)| *wanted = *own);
        Ok(shape)
    }

    /// For each axis that `Slice` cuts: the positions, lowest first, and the step.
    fn cuts(&self) -> Result<Vec<(usize, std::ops::Range<usize>, i64)>> {
        let (question, attrs) = (self.question, &self.question.attrs);
        let starts = question.list(attrs.starts.as_ref(), 1)?.unwrap_or_default();
        let ends = question.list(attrs.ends.as_ref(), 2)?.unwrap_or_default();
        let axes =
            question.list(attrs.axes.as_ref(), 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
        let steps = question.list(None, 4)?.unwrap_or_else(|| vec![1; starts.len()]);
        if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len()) {
            return Err("starts, ends, axes and steps must have one length".into());
        }
        let cuts = self.resolve_all(&axes)?.into_iter().enumerate().map(|(at, axis)| {
            let extent = self.shape[axis] as i64;
            let [start, end] =
                [starts[at], ends[at]].map(|bound| if bound < 0 { bound + extent } else { bound });
            let [low, high] = if steps[at] < 0 {
                [end, start.max(0)].map(|bound| bound.saturating_add(1))
            } else {
                [start, end]
            };
            let low = low.clamp(0, extent);
            (axis, low as usize..high.clamp(low, extent) as usize, steps[at])
        });
        Ok(cuts.collect())
    }

    fn slice<T: Convert>(&self, x: Tensor<T>) -> Result<Tensor<T>> {
        self.cuts()?.into_iter().try_fold(x, |view, (axis, range, step)| {
            let view = view.slice(axis, range)?;
            let view = if step < 0 { view.flip(axis)? } else { view };
            Ok(view.step(axis, step.unsigned_abs() as usize)?)
        })
    }
}
