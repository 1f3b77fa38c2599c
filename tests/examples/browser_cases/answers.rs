//! Launches with inputs, and the bytes that the CPU executor gives. Floats are small integers, so sums are exact.

use cosize::ops::{self, Order, Reduction, Scatter};
use cosize::{Element, Error, Gpu, Result, Segments, Tensor, f16, kernel};
use cosize_tests::tabulate;
use serde_json::json;

use crate::{Cases, PROFILES};

#[kernel]
fn propagate(h: In<f32, (N, F)>, edges: In<Index<N>, (E, Fixed<2>)>, scale: f32, out: InOut<f32, (N, F)>) {
    for (e, f) in grid(E, F) {
        out[(edges[(e, 1)], f)].merge(sum, scale * h[(edges[(e, 0)], f)]);
    }
}

fn bytes<T: Element>(tensor: &Tensor<T>) -> Result<Vec<u8>> {
    Ok(bytemuck::cast_slice(&tensor.to_vec()?).to_vec())
}

/// Numbers below `bound` with no short period.
fn scrambled(at: usize, bound: usize) -> usize {
    (at.wrapping_mul(2_654_435_761) >> 7) % bound
}

impl Cases {
    /// All three tensors are row-major and fill their buffers.
    fn answers<X: Element, I: Element, O: Element>(
        &mut self,
        name: &str,
        (x, ids, out): (&Tensor<X>, Option<&Tensor<I>>, &Tensor<O>),
        launches: impl Fn(&Gpu, &mut Tensor<O>) -> Result<()>,
    ) -> Result<()> {
        let mut inputs = json!({ "x": bytes(x)?, "out": bytes(out)? });
        if let Some(ids) = ids {
            inputs["ids"] = bytes(ids)?.into();
        }
        launches(&self.gpu, &mut out.clone())?;
        let trial = match bytes(out) {
            Err(Error::IndexOutOfRange { index, .. }) => {
                json!({ "inputs": inputs, "badIndex": index as i32 })
            }
            expected => json!({ "inputs": inputs, "out": expected? }),
        };
        for profile in PROFILES {
            let mut export = self.gpu.export(profile, |gpu| launches(gpu, &mut out.clone()))?;
            export.name("x", x)?.name("out", out)?;
            if let Some(ids) = ids {
                export.name("ids", ids)?;
            }
            self.push(name, &export, Some(trial.clone()));
        }
        Ok(())
    }
}

pub fn add(cases: &mut Cases) -> Result<()> {
    let gpu = &cases.gpu.clone();
    let floats = |shape: &[usize]| tabulate(gpu, shape, |at| scrambled(at, 15) as f32 - 7.0);
    let positions = |shape: &[usize], bound| tabulate(gpu, shape, |at| scrambled(at, bound) as i32);
    let no_ids = None::<&Tensor<i32>>;

    let (x, ids) = (floats(&[101, 36]), tabulate(gpu, &[333], |at| scrambled(at, 202) as i64 - 101));
    cases.answers("gather", (&x, Some(&ids), &floats(&[333, 36])), |gpu, out| {
        ops::gather(gpu, &x.flip(0)?, &ids, 0, out)
    })?;
    let ids = cosize_tests::vector(gpu, &[3, -102, 0]);
    cases.answers("gather with a bad index", (&x, Some(&ids), &floats(&[3, 36])), |gpu, out| {
        ops::gather(gpu, &x, &ids, 0, out)
    })?;
    let edges = positions(&[700, 2], 101);
    cases.answers("a fused kernel", (&x, Some(&edges), &floats(&[101, 36])), |gpu, out| {
        propagate::launch(gpu, &x, &edges, 0.5, out)
    })?;
    let x = tabulate(gpu, &[67, 131], |at| scrambled(at, 256) as u8);
    cases.answers("transpose of u8", (&x, no_ids, &cases.zeros(&[131, 67])), |gpu, out| {
        ops::copy(gpu, &x.transpose(), out)
    })?;

    let x = floats(&[40_001]);
    for (name, targets) in
        [("scatter into bins", 10), ("scatter in buckets", 9001), ("scatter by sorting", 90_001)]
    {
        let ids = positions(&[40_001], targets);
        cases.answers(name, (&x, Some(&ids), &floats(&[targets])), |gpu, out| {
            ops::scatter(gpu, &x, &ids, 0, Reduction::Sum, out)
        })?;
    }
    let ids = positions(&[40_001], 3);
    cases.answers("scatter into a crowded bucket", (&x, Some(&ids), &floats(&[9001])), |gpu, out| {
        ops::scatter(gpu, &x, &ids, 0, Reduction::Sum, out)
    })?;
    let ids = positions(&[40_001], 1009);
    for (name, how) in [("scatter max", Reduction::Max.into()), ("scatter assign", Scatter::ASSIGN)] {
        cases.answers(name, (&x, Some(&ids), &floats(&[1009])), |gpu, out| {
            ops::scatter(gpu, &x, &ids, 0, how, out)
        })?;
    }
    let runs = Segments::new(gpu, &[0, 3, 3, 40_000, 40_001])?;
    cases.answers("long segments", (&x, Some(runs.offsets()), &floats(&[4])), |gpu, out| {
        ops::segment_reduce(gpu, &x, &runs, 0, Reduction::Sum, out)
    })?;

    for (name, shape) in [("argsort of short rows", [2353, 17]), ("argsort of a long row", [1, 40_001])] {
        cases.answers(name, (&x, no_ids, &cases.zeros::<u32>(&[40_001])), |gpu, out| {
            ops::argsort(gpu, &x.reshape(&shape)?, 1, Order::Descending, &mut out.reshape(&shape)?)
        })?;
    }

    let x = tabulate(gpu, &[37, 1000], |at| f16::from_f32(scrambled(at, 9) as f32));
    for (name, axis, extent) in [("row sums of f16", 1, 37), ("column sums of f16", 0, 1000)] {
        cases.answers(name, (&x, no_ids, &floats(&[extent])), |gpu, out| {
            ops::reduce(gpu, &x, &[axis], Reduction::Sum, out)
        })?;
    }
    let x = tabulate(gpu, &[150_001], |at| scrambled(at, 1 << 31) as u32);
    cases.answers("a long sum into u64", (&x, no_ids, &cases.zeros::<u64>(&[])), |gpu, out| {
        ops::reduce(gpu, &x, &[0], Reduction::Sum, out)
    })?;
    cases.answers("a long scan", (&x, no_ids, &cases.zeros::<u32>(&[150_001])), |gpu, out| {
        ops::scan(gpu, &x, 0, Reduction::Sum, out)
    })
}
