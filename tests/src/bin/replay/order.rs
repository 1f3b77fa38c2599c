//! The operators that sort or select.

use cosize::Tensor;
use cosize::ops::{self, Order, Runs};
use cosize_tests::Convert;
use serde_json::Value as Json;

use crate::Result;
use crate::json::output;
use crate::operators::Node;

/// The first `count` positions of an axis.
fn filled<T: Convert>(tensor: &Tensor<T>, axis: usize, count: &Tensor<u32>) -> Result<Json> {
    output(&tensor.slice(axis, ..count.item()? as usize)?)
}

impl Node<'_> {
    pub fn order<T: Convert>(&self, x: &Tensor<T>) -> Result<Vec<Json>> {
        let count = Tensor::zeros(self.gpu, &[])?;
        match self.question.op.as_str() {
            "TopK" => self.top_k(x),
            "Unique" => self.unique(x, count),
            "NonZero" => Ok(vec![self.nonzero(x, count)?]),
            _ => Ok(vec![self.compress(x, count)?]),
        }
    }

    /// The result is sorted even where it need not be.
    fn top_k<T: Convert>(&self, x: &Tensor<T>) -> Result<Vec<Json>> {
        let (attrs, axis) = (&self.question.attrs, self.axis(-1)?);
        let Some(&[k]) = self.question.list(attrs.k.map(|k| vec![k]).as_ref(), 1)?.as_deref() else {
            return Err("k must be one number".into());
        };
        let k = usize::try_from(k).map_err(|_| format!("k is {k}, which is negative"))?;
        let order = if attrs.largest == Some(0) { Order::Ascending } else { Order::Descending };
        let mut shape = self.shape.to_vec();
        shape[axis] = k.min(shape[axis]);
        let (mut values, mut positions) =
            (Tensor::zeros(self.gpu, &shape)?, Tensor::<i64>::zeros(self.gpu, &shape)?);
        ops::top_k(self.gpu, x, axis, k, order, &mut values, &mut positions)?;
        Ok(vec![output(&values)?, output(&positions)?])
    }

    fn unique<T: Convert>(&self, x: &Tensor<T>, mut count: Tensor<u32>) -> Result<Vec<Json>> {
        if self.question.attrs.axis.is_some() || self.question.attrs.sorted == Some(0) {
            return Err("unsupported: Unique is flat and sorted".into());
        }
        let integers = || Tensor::<i64>::zeros(self.gpu, &[x.len()]);
        let (mut firsts, inverse, mut lengths) = (integers()?, integers()?, integers()?);
        let (mut values, mut shaped) = (Tensor::zeros(self.gpu, &[x.len()])?, inverse.reshape(self.shape)?);
        let out =
            Runs::new(&mut values, &mut count).firsts(&mut firsts).inverse(&mut shaped).lengths(&mut lengths);
        ops::unique(self.gpu, x, out)?;
        Ok(vec![
            filled(&values, 0, &count)?,
            filled(&firsts, 0, &count)?,
            output(&inverse)?,
            filled(&lengths, 0, &count)?,
        ])
    }

    fn nonzero<T: Convert>(&self, x: &Tensor<T>, mut count: Tensor<u32>) -> Result<Json> {
        let out = Tensor::<i64>::zeros(self.gpu, &[x.rank(), x.len()])?;
        ops::nonzero(self.gpu, x, &mut out.transpose(), &mut count)?;
        filled(&out, 1, &count)
    }

    /// The condition may be shorter than the axis.
    fn compress<T: Convert>(&self, x: &Tensor<T>, mut count: Tensor<u32>) -> Result<Json> {
        let keep = self.question.input(1)?.upload::<bool>(self.gpu)?;
        let (x, axis) = match self.question.attrs.axis {
            Some(_) => (x.clone(), self.axis(0)?),
            None => (x.reshape(&[x.len()])?, 0),
        };
        // A part of a nested mode may be no view.
        let mut dense = Tensor::zeros(self.gpu, &x.shape())?;
        let x = match x.slice(axis, ..keep.len()) {
            Ok(part) => part,
            Err(_) => ops::copy(self.gpu, &x, &mut dense).and_then(|()| dense.slice(axis, ..keep.len()))?,
        };
        let mut out = Tensor::zeros(self.gpu, &x.shape())?;
        ops::compact(self.gpu, &x, &keep, axis, &mut out, &mut count)?;
        filled(&out, axis, &count)
    }
}
