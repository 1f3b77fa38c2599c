//! Binary search in sorted rows.

use super::kernels::order as kernels;
use super::order::{Order, bits, ordinal_type, rows};
use super::reduction::check_positions;
use super::reshape::{Joint, arranged, expect_shape, modes, spliced};
use crate::error::require;
use crate::index::narrow;
use crate::launch::Arg;
use crate::tensor::{AnyTensor, merged};
use crate::{Element, Gpu, Integer, Result, Tensor};

/// A tree has a node for this many keys at most, and as many values. The last steps stay in one cache line anyway.
const TREE_SHARE: usize = 8;
/// The nodes in a tree: steps that share their cache lines, against the time to fill it.
const LEAST_NODES: usize = 1 << 6;
const MOST_NODES: usize = 1 << 18;
/// The values that pay for the dispatch that fills it.
const LEAST_VALUES: usize = 1 << 18;

/// Which of the places where a value could be inserted a search gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// The first: before the elements that tie with the value.
    #[default]
    Left,
    /// The last: after them.
    Right,
}

/// For each of `values`, where it could be inserted along the last axis of `sorted` without breaking its order.
///
/// `sorted` rises, as [`sort`](super::sort) leaves it. It is a vector, which serves all the values, or has their
/// shape on every axis but the last. `out` has the shape of `values`, and its type must hold the last axis's extent.
pub fn search_sorted<T: Element, I: Integer>(
    gpu: &Gpu,
    sorted: &Tensor<T>,
    values: &Tensor<T>,
    side: Side,
    out: &mut Tensor<I>,
) -> Result<()> {
    search(gpu, &sorted.any, &values.any, side, &out.any)
}

/// The nodes of the tree for each row, if `values` are searched for in each among this many `keys`.
fn tree_nodes(rows: usize, keys: usize, values: usize) -> usize {
    let nodes = (keys / TREE_SHARE).min(values / TREE_SHARE).min(MOST_NODES);
    if nodes >= LEAST_NODES && rows * values >= LEAST_VALUES { 1 << nodes.ilog2() } else { 0 }
}

fn search(gpu: &Gpu, sorted: &AnyTensor, values: &AnyTensor, side: Side, out: &AnyTensor) -> Result<()> {
    const NAME: &str = "search_sorted";
    let (table, shape) = (sorted.shape(), values.shape());
    let axis = table.len().saturating_sub(1);
    let extent = sorted.extent(NAME, axis)?;
    narrow(NAME, extent)?;
    check_positions(NAME, extent.saturating_add(1), out.dtype)?;
    expect_shape(NAME, "out", out, &shape)?;

    let [values, out, sorted] = if axis == 0 {
        let (all, one) = (Joint::new([&modes(values), &modes(out)]).sorted_by(0), || merged(&[]));
        [
            arranged(values, [one(), all.mode(0)])?,
            arranged(out, [one(), all.mode(1)])?,
            arranged(sorted, [one(), sorted.flat()])?,
        ]
    } else {
        require!(
            shape.len() == table.len() && spliced(&shape, axis..axis + 1, &[extent]) == table[..],
            NAME,
            "`sorted` has shape {table:?} and `values` has {shape:?}, which must agree on every axis but the last"
        );
        rows([values, out, sorted], axis)?
    };
    let (masks, ordinal) = (Order::Ascending.masks(sorted.dtype), ordinal_type(sorted.dtype));
    let [sorted, values, out] = [&sorted, &values, &out].map(bits);
    let (table, rows) = ([&[Arg::any(&sorted)], &masks[..]].concat(), values.shape()[0]);
    let nodes = tree_nodes(rows, extent, values.shape()[1]);
    let tree = AnyTensor::temporary(gpu, ordinal, &[rows, nodes])?;
    if nodes > 0 {
        kernels::search_tree::__KERNEL.launch(
            gpu,
            &[sorted.dtype, ordinal],
            &[&table[..], &[Arg::any(&tree)]].concat(),
        )?;
    }
    let rest = [Arg::any(&tree), Arg::any(&values), Arg::scalar(side == Side::Right), Arg::any(&out)];
    let args = [&table[..], &rest].concat();
    kernels::search_sorted::__KERNEL.launch(gpu, &[sorted.dtype, ordinal, out.dtype], &args)
}
