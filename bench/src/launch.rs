//! Each kind of work as a user of cosize would write it.

use anyhow::Result;
use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Gpu, Segments, Tensor, kernel};

use crate::case::Work;
use crate::data::{self, Input};
use crate::measure::{Measurement, Trial};
use crate::pools::Pools;
use crate::reference;

#[kernel]
fn propagate<T: Float>(
    x: In<T, (S, D)>,
    from: In<Index<S>, K>,
    to: In<Index<R>, K>,
    scale: In<T, K>,
    out: InOut<T, (R, D)>,
) {
    for (k, d) in grid(K, D) {
        out[(to[k], d)].merge(sum, scale[k] * x[(from[k], d)]);
    }
}

#[kernel]
fn double<T: Float>(x: In<T, N>, out: Out<T, N>) {
    for n in grid(N) {
        out[n] = x[n] + x[n];
    }
}

/// Sets a case up, checks it and times it.
pub fn run<T: Input + cosize::Float>(trial: &Trial, pools: &Pools) -> Result<Measurement> {
    let (gpu, case) = (trial.gpu, trial.case);
    let x: Tensor<T> = pools.view(gpu, case, &case.work.input())?;
    let [from, to] = data::indices(&case.work, case.indices);
    let reference = reference::of::<T>(&case.work, case.offset, &from, &to);
    let upload = |indices: &[i32]| Tensor::from_slice(gpu, indices, &[indices.len()]);
    let (from, to) = (upload(&from)?, upload(&to)?);
    let measure =
        |launch: &dyn Fn(&Gpu, &mut Tensor<T>) -> cosize::Result<()>| trial.measure(&reference, launch);
    match case.work {
        Work::Permute { ref axes, .. } => {
            let x = x.permute(axes)?;
            measure(&|gpu, out| ops::copy(gpu, &x, out))
        }
        Work::Sum { axis, .. } => measure(&|gpu, out| ops::reduce(gpu, &x, &[axis], Reduction::Sum, out)),
        Work::Argmax { .. } => {
            trial.measure::<u32>(&reference, &|gpu, out| ops::argmax(gpu, &x, &[0], Ties::First, out))
        }
        Work::Gather { .. } => measure(&|gpu, out| ops::gather(gpu, &x, &from, 0, out)),
        Work::Bag { bags, size, .. } => {
            let offsets: Vec<u32> = (0..=bags).map(|bag| (bag * size) as u32).collect();
            let bags = Segments::new(gpu, &offsets)?;
            measure(&|gpu, out| ops::embedding_bag(gpu, &x, &from, &bags, Reduction::Sum, out))
        }
        Work::Scatter { unordered, .. } => {
            let how = Scatter::new(Reduction::Sum).unordered(unordered);
            measure(&|gpu, out| ops::scatter(gpu, &x, &to, 0, how, out))
        }
        Work::Propagate { rows, count, .. } => {
            let (groups, scale) = (ops::group_by(gpu, &to, rows)?, pools.view(gpu, case, &[count])?);
            measure(&|gpu, out| propagate::launch(gpu, &x, &from, &groups, &scale, out))
        }
        Work::Softmax { .. } => measure(&|gpu, out| ops::softmax(gpu, &x, 1, out)),
        Work::Double { .. } => measure(&|gpu, out| double::launch(gpu, &x, out)),
    }
}
