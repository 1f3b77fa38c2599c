//! Each kind of work as a user of cosize would write it.

use std::cell::LazyCell;
use std::rc::Rc;

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Result, Segments, Tensor, f16, kernel};

use crate::case::{Case, Dtype, Task};
use crate::data::{self, Input};
use crate::reference;
use crate::stage::{Launch, Stage};
use crate::work::Work;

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

/// Makes a case's tensors, and gives what is to be timed.
pub fn set_up(stage: &mut Stage, case: &Case) -> Result<Launch> {
    match (&case.task, case.dtype) {
        (Task::Op(work), Dtype::F32) => op::<f32>(stage, case, work),
        (Task::Op(work), Dtype::F16) => op::<f16>(stage, case, work),
        (Task::Authored(authored), _) => authored.set_up(stage),
        (Task::Program(_), _) => unreachable!("a program is no list of launches"),
    }
}

fn op<T: Input + cosize::Float>(stage: &mut Stage, case: &Case, work: &Work) -> Result<Launch> {
    let (owned, distribution, offset) = (work.clone(), case.indices, case.offset);
    let indices = Rc::new(LazyCell::new(move || data::indices(&owned, distribution)));
    let (owned, drawn) = (work.clone(), indices.clone());
    let reference = move || reference::of::<T>(&owned, offset, drawn[0].clone(), &drawn[1]);
    let x: Tensor<T> = stage.pooled(case, &work.input())?;
    if let Work::Argmax { .. } = work {
        let mut out = stage.output::<u32, _>("out", &[], reference)?;
        return Ok(Box::new(move |gpu| ops::argmax(gpu, &x, &[0], Ties::First, &mut out)));
    }
    let mut out = stage.output::<T, _>("out", &work.output(), reference)?;
    let [from, to] = [0, 1].map(|side| {
        let (stage, indices) = (&*stage, &indices);
        move || stage.upload(&[work.index_count()], || indices[side].clone())
    });
    Ok(match *work {
        Work::Permute { ref axes, .. } => {
            let x = x.permute(axes)?;
            Box::new(move |gpu| ops::copy(gpu, &x, &mut out))
        }
        Work::Sum { axis, .. } => {
            Box::new(move |gpu| ops::reduce(gpu, &x, &[axis], Reduction::Sum, &mut out))
        }
        Work::Argmax { .. } => unreachable!("its output has another type"),
        Work::Gather { .. } => {
            let from = from()?;
            Box::new(move |gpu| ops::gather(gpu, &x, &from, 0, &mut out))
        }
        Work::Bag { bags, size, .. } => {
            let offsets: Vec<u32> = (0..=bags).map(|bag| (bag * size) as u32).collect();
            let (from, bags) = (from()?, Segments::new(stage.gpu, &offsets)?);
            Box::new(move |gpu| ops::embedding_bag(gpu, &x, &from, &bags, Reduction::Sum, &mut out))
        }
        Work::Scatter { unordered, .. } => {
            let (to, how) = (to()?, Scatter::new(Reduction::Sum).unordered(unordered));
            Box::new(move |gpu| ops::scatter(gpu, &x, &to, 0, how, &mut out))
        }
        Work::Propagate { rows, count, .. } => {
            let (from, scale) = (from()?, stage.pooled(case, &[count])?);
            let groups = ops::group_by(stage.gpu, &to()?, rows)?;
            Box::new(move |gpu| propagate::launch(gpu, &x, &from, &groups, &scale, &mut out))
        }
        Work::Softmax { .. } => Box::new(move |gpu| ops::softmax(gpu, &x, 1, &mut out)),
        Work::Double { .. } => Box::new(move |gpu| double::launch(gpu, &x, &mut out)),
    })
}
