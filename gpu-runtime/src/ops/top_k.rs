//! The first entries of a sort, found without sorting all that follows them.

use cosize_codegen::dtype::Dtype;

use super::kernels::selection::{self, FEW};
use super::order::{KEYS_AND_POSITIONS, Order, POSITIONS, SMALL_KEYS, bits, ordinal_type, rows};
use super::reduction::check_positions;
use super::reshape::{expect_shape, spliced};
use crate::error::require;
use crate::index::narrow;
use crate::launch::Arg;
use crate::tensor::{AnyTensor, row_major};
use crate::{Axis, Element, Gpu, Integer, Result, Tensor};

/// The longest row from which a few are selected in registers: no pass more, against a thread's long walk.
const REGISTER_ROW: usize = 256;
/// About the longest row that one workgroup sorts.
const SHORT_ROW: usize = 4096;
/// The most keys in such rows whose sort takes no longer than a few more dispatches would.
const QUICK_KEYS: usize = 1 << 20;
/// The shortest chunk that pays for its dispatches, where rows are long and where they are short.
const LEAST_CHUNK: [usize; 2] = [4, 8];

/// The first `k` elements that [`sort`](super::sort) would give along `axis`, and their positions.
/// With [`Order::Descending`] they are the greatest. Both outputs have the extent `k` on that axis.
pub fn top_k<T: Element, I: Integer>(
    gpu: &Gpu,
    x: &Tensor<T>,
    axis: impl Axis,
    k: usize,
    order: Order,
    values: &mut Tensor<T>,
    positions: &mut Tensor<I>,
) -> Result<()> {
    let axis = x.any.axis("top_k", axis)?;
    top_k_any(gpu, &x.any, axis, k, order, [&values.any, &positions.any])
}

fn top_k_any(
    gpu: &Gpu,
    x: &AnyTensor,
    axis: usize,
    k: usize,
    order: Order,
    [values, positions]: [&AnyTensor; 2],
) -> Result<()> {
    const NAME: &str = "top_k";
    let extent = x.extent(NAME, axis)?;
    require!(k <= extent, NAME, "k is {k}, but axis {axis} of `x` has extent {extent}");
    narrow(NAME, extent)?;
    check_positions(NAME, extent, positions.dtype)?;
    let shape = spliced(&x.shape(), axis..axis + 1, &[k]);
    expect_shape(NAME, "values", values, &shape)?;
    expect_shape(NAME, "positions", positions, &shape)?;
    let [x, values, positions] = rows([x, values, positions], axis)?;
    select(gpu, &x, order, Some(&values), &positions)
}

/// The length of the chunks that rows should be narrowed down by, unless they are best sorted as they are.
fn chunk_length(rows: usize, items: usize, k: usize) -> Option<usize> {
    // It leaves about as many chunks as there are candidates in the best of them.
    let length = 1 << items.checked_div(k)?.isqrt().ilog2();
    let is_short = items <= SHORT_ROW;
    let is_quick = rows == 0 || (is_short && rows * items <= QUICK_KEYS);
    (!is_quick && length >= LEAST_CHUNK[usize::from(is_short)]).then_some(length)
}

/// Fills the rows of `positions`, and of `values`, from the longer ones of `x`.
///
/// The first `k` items lie in the `k` chunks whose own first items come first. So one read of a row finds each chunk's
/// best key, and what is left are two selections among far fewer: of those chunks, and then of their items.
fn select(
    gpu: &Gpu,
    x: &AnyTensor,
    order: Order,
    values: Option<&AnyTensor>,
    positions: &AnyTensor,
) -> Result<()> {
    let ([rows, items], k) = ([0, 1].map(|axis| x.shape()[axis]), positions.shape()[1]);
    let (keys, masks, ordinal) = (bits(x), order.masks(x.dtype), ordinal_type(x.dtype));
    let temporary = |dtype, shape: &[usize]| AnyTensor::temporary(gpu, dtype, shape);
    let outputs = || {
        Ok::<_, crate::Error>([
            values.map_or_else(|| temporary(keys.dtype, &[rows, k]), |own| Ok(bits(own)))?,
            bits(positions),
        ])
    };
    let types = [keys.dtype, ordinal, positions.dtype.unsigned()];

    if (1..=FEW as usize).contains(&k) && items <= REGISTER_ROW {
        let [values, positions] = outputs()?;
        let args = [&[Arg::any(&keys); 2], &masks[..], &[Arg::any(&values), Arg::any(&positions)]].concat();
        return selection::select_few::__KERNEL.launch(gpu, &types, &args);
    }
    let Some(length) = chunk_length(rows, items, k) else {
        return match values {
            Some(values) => KEYS_AND_POSITIONS.run(gpu, order, &[x, values, positions]),
            None => POSITIONS.run(gpu, order, &[x, positions]),
        };
    };

    let count = items.div_ceil(length);
    let leaders = temporary(ordinal, &[rows, count])?;
    let args = [&[Arg::any(&keys)], &masks[..], &[Arg::extent(length), Arg::any(&leaders)]].concat();
    selection::chunk_leaders::__KERNEL.launch(gpu, &types[..2], &args)?;
    let (best, chunks) = (temporary(Dtype::U32, &[rows, k])?, temporary(Dtype::U32, &[rows, k])?);
    select(gpu, &leaders, Order::Ascending, None, &best)?;
    // Candidates must keep the order of the row, which decides ties.
    SMALL_KEYS.run_below(gpu, count - 1, &[&best, &chunks])?;

    let candidates = temporary(ordinal, &[rows, k, length])?;
    let args = [&[Arg::any(&keys)], &masks[..], &[Arg::any(&chunks), Arg::any(&candidates)]].concat();
    selection::candidates::__KERNEL.launch(gpu, &types[..2], &args)?;
    let winners = temporary(Dtype::U32, &[rows, k])?;
    select(gpu, &candidates.view(0, row_major(&[rows, k * length])?)?, Order::Ascending, None, &winners)?;

    let [values, positions] = outputs()?;
    let inputs = [Arg::any(&keys), Arg::any(&chunks), Arg::extent(length), Arg::any(&winners)];
    let args = [&inputs[..], &[Arg::any(&values), Arg::any(&positions)]].concat();
    selection::fetch_winners::__KERNEL.launch(gpu, &[types[0], types[2]], &args)
}
