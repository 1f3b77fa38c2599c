//! Scaled dot-product attention.

use cosize_layout::Layout;

use super::kernels::products;
use super::reshape::{arranged, expect_shape, modes, spliced};
use crate::error::require;
use crate::launch::Arg;
use crate::tensor::{AnyTensor, merged};
use crate::{Dtype, Float, Gpu, Result, Tensor};

/// Which keys a query sees, and how its scores are scaled. By default it sees all, and the scale is one over the root of
/// the keys' width.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Attention {
    scale: Option<f64>,
    causal: bool,
    window: Option<usize>,
}

impl Attention {
    /// Multiplies each score by this.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Hides the keys after a query's own. The last query has the last key, as with a cache of earlier keys.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Is causal, and shows a query only this many keys, ending with its own.
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self }
    }

    fn run(self, gpu: &Gpu, q: &AnyTensor, k: &AnyTensor, v: &AnyTensor, out: &AnyTensor) -> Result<()> {
        const NAME: &str = "attention";
        let (queries, keys, values) = (q.shape(), k.shape(), v.shape());
        let rank = queries.len();
        require!(
            rank >= 2 && keys.len() == rank && values.len() == rank,
            NAME,
            "`q`, `k` and `v` need one rank, of at least 2, but have the shapes {queries:?}, {keys:?} and {values:?}"
        );
        let (outer, last) = (rank - 2, rank - 1);
        let [heads, groups] =
            [&queries, &keys].map(|shape| outer.checked_sub(1).map_or(1, |axis| shape[axis]));
        let batch = outer.saturating_sub(1);
        require!(
            queries[..batch] == keys[..batch] && queries[last] == keys[last] && heads.is_multiple_of(groups),
            NAME,
            "`q` has shape {queries:?} and `k` has {keys:?}, which must agree on the batch axes and the last, with a whole \
             number of heads of `q` for each of `k`"
        );
        expect_shape(NAME, "v", v, &spliced(&keys, last..rank, &[values[last]]))?;
        expect_shape(NAME, "out", out, &spliced(&queries, last..rank, &[values[last]]))?;
        if out.layout.size() == 0 {
            return Ok(());
        }

        let repeats = (heads / groups) as i64;
        let [q, out] = [q, out].map(|tensor| {
            let modes = modes(tensor);
            let all = merged(&modes[..outer])?;
            let part = |extent, step| Ok(all.compose(&Layout::new(extent, step)?)?);
            arranged(
                tensor,
                [
                    part(all.size() / repeats, repeats),
                    part(repeats, 1),
                    Ok(modes[outer].clone()),
                    Ok(modes[last].clone()),
                ],
            )
        });
        let [k, v] = [k, v].map(|tensor| {
            let modes = modes(tensor);
            arranged(tensor, [merged(&modes[..outer]), Ok(modes[outer].clone()), Ok(modes[last].clone())])
        });
        let (q, k, v, out) = (q?, k?, v?, out?);
        let scale = self.scale.unwrap_or((queries[last].max(1) as f64).sqrt().recip());
        let scale = if q.dtype == Dtype::F64 { Arg::scalar(scale) } else { Arg::scalar(scale as f32) };
        let window = self.window.filter(|&window| window < keys[outer]);
        let kernel = match window {
            Some(_) => &products::windowed_attention::__KERNEL,
            None if self.causal || self.window.is_some() => &products::causal_attention::__KERNEL,
            None => &products::attention::__KERNEL,
        };
        let window = Arg::scalar(window.and_then(|own| u32::try_from(own).ok()).unwrap_or(u32::MAX));
        kernel.launch(
            gpu,
            &[q.dtype],
            &[Arg::any(&q), Arg::any(&k), Arg::any(&v), scale, window, Arg::any(&out)],
        )
    }
}

/// `softmax(scale * q kᵀ) v`, without storing the scores.
///
/// The shapes are `[.., heads, queries, d]`, `[.., groups, keys, d]`, `[.., groups, keys, e]` and `[.., heads, queries, e]`.
/// Each of the groups serves `heads / groups` neighbouring heads. A query that sees no key gives zeros, and a value that
/// it does not see is never mixed in, even if it is NaN. Weights are rounded to `T`, and sums are kept in `T::Acc`.
pub fn attention<T: Float>(
    gpu: &Gpu,
    q: &Tensor<T>,
    k: &Tensor<T>,
    v: &Tensor<T>,
    attention: Attention,
    out: &mut Tensor<T>,
) -> Result<()> {
    attention.run(gpu, &q.any, &k.any, &v.any, &out.any)
}
