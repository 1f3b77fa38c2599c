//! Brings views of any rank to the few axes of a kernel, as nested modes.

use std::ops::Range;

use cosize_codegen::call::View;
use cosize_layout::{Layout, Leaf};
use num_integer::Integer;
use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::error::require;
use crate::tensor::{AnyTensor, merged};

type Leaves = SmallVec<[Leaf; 2]>;
pub(super) type Modes = SmallVec<[Layout; 4]>;

/// A part of the coordinates, as each of `N` tensors lays it out: one leaf each, unless their nestings clash.
struct Factor<const N: usize>([Leaves; N]);

impl<const N: usize> Factor<N> {
    /// How far apart neighbours lie in a tensor. Repeated elements count as farthest, since they gain nothing
    /// from being walked first.
    fn distance(&self, tensor: usize) -> u64 {
        self.0[tensor][0].stride.unsigned_abs().wrapping_sub(1)
    }

    /// Takes in `next`, if it carries on where this ends in every tensor.
    fn absorb(&mut self, next: &Self) -> bool {
        let carries_on = self.0.iter().zip(&next.0).all(|(ours, theirs)| {
            matches!((&ours[..], &theirs[..]), ([a], [b]) if a.stride.checked_mul(a.extent) == Some(b.stride))
        });
        if carries_on {
            self.0.iter_mut().zip(&next.0).for_each(|(ours, theirs)| ours[0].extent *= theirs[0].extent);
        }
        carries_on
    }
}

/// Axes that `N` tensors share, cut into the factors that they have in common, fastest first.
pub(super) struct Joint<const N: usize>(SmallVec<[Factor<N>; 4]>);

impl<const N: usize> Joint<N> {
    /// The tensors' modes for those axes, which have equal sizes. The order is row-major.
    pub fn new(modes: [&[Layout]; N]) -> Self {
        let mut joint = Self(SmallVec::new());
        for axis in (0..modes[0].len()).rev() {
            match modes[0][axis].size() {
                0 => joint.0.push(Factor(modes.map(|_| smallvec![Leaf::new(0, 0)]))),
                1 => {}
                _ => joint.refine(modes.map(|modes| Leaves::from_slice(modes[axis].coalesce().leaves()))),
            }
        }
        joint
    }

    fn refine(&mut self, mut rest: [Leaves; N]) {
        while !rest[0].is_empty() {
            let extent = rest.iter().fold(0, |common, leaves| leaves[0].extent.gcd(&common));
            if extent == 1 {
                return self.0.push(Factor(rest));
            }
            self.0.push(Factor(rest.each_mut().map(|leaves| {
                let first = leaves.remove(0);
                if first.extent > extent {
                    leaves.insert(0, Leaf::new(first.extent / extent, first.stride * extent));
                }
                smallvec![Leaf::new(extent, first.stride)]
            })));
        }
    }

    /// Puts the factors in the order of one tensor's memory, and merges those that can be.
    pub fn sorted_by(mut self, tensor: usize) -> Self {
        self.0.sort_by_key(|factor| factor.distance(tensor));
        self.0.dedup_by(|next, factor| factor.absorb(next));
        self
    }

    /// Takes out the first factor, if there is any.
    pub fn take_first(&mut self) -> Self {
        Self(self.0.drain(..self.0.len().min(1)).collect())
    }

    /// Takes out the fastest factor of a tensor.
    pub fn take_fastest(&mut self, tensor: usize) -> Self {
        let fastest = (0..self.0.len()).min_by_key(|&factor| self.0[factor].distance(tensor));
        Self(fastest.map(|factor| self.0.remove(factor)).into_iter().collect())
    }

    /// All the factors as one mode of a tensor.
    pub fn mode(&self, tensor: usize) -> Result<Layout> {
        Ok(Layout::from_leaves(self.0.iter().flat_map(|factor| factor.0[tensor].iter().copied()))?.coalesce())
    }
}

pub(super) fn modes(tensor: &AnyTensor) -> Modes {
    tensor.layout.modes().collect()
}

/// The tensor with these modes.
pub(super) fn arranged<const AXES: usize>(
    tensor: &AnyTensor,
    modes: [Result<Layout>; AXES],
) -> Result<AnyTensor> {
    tensor.with_modes(0, modes.into_iter().collect::<Result<Modes>>()?)
}

/// The tensor as a vector, in row-major order.
pub(super) fn vector(tensor: &AnyTensor) -> Result<AnyTensor> {
    arranged(tensor, [tensor.flat()])
}

/// The tensor as (outer, items, inner), with all its elements as the items.
pub(super) fn column(tensor: &AnyTensor) -> Result<AnyTensor> {
    arranged(tensor, [merged(&[]), tensor.flat(), merged(&[])])
}

/// The modes that are not among `axes`, and those that are.
pub(super) fn partition(tensor: &AnyTensor, axes: &[usize]) -> [Modes; 2] {
    let mut parts = [Modes::new(), Modes::new()];
    tensor
        .layout
        .modes()
        .enumerate()
        .for_each(|(axis, mode)| parts[usize::from(axes.contains(&axis))].push(mode));
    parts
}

/// Each tensor as (outer, middle, inner). The middle is its own range of axes, in row-major order. The axes before
/// and after that are alike in all, and are walked in the order of the first tensor's memory.
pub(super) fn around<const N: usize>(tensors: [(&AnyTensor, Range<usize>); N]) -> Result<[AnyTensor; N]> {
    let modes = tensors.each_ref().map(|(tensor, _)| modes(tensor));
    let outer = Joint::<N>::new(std::array::from_fn(|t| &modes[t][..tensors[t].1.start])).sorted_by(0);
    let inner = Joint::<N>::new(std::array::from_fn(|t| &modes[t][tensors[t].1.end..])).sorted_by(0);
    let views = tensors.iter().enumerate().map(|(t, (tensor, middle))| {
        arranged(tensor, [outer.mode(t), merged(&modes[t][middle.clone()]), inner.mode(t)])
    });
    let views = views.collect::<Result<SmallVec<[AnyTensor; N]>>>()?;
    Ok(views.into_inner().unwrap_or_else(|_| unreachable!("there is a view for each tensor")))
}

/// `shape` with other extents in the place of some axes.
pub(super) fn spliced(shape: &[usize], axes: Range<usize>, extents: &[usize]) -> Vec<usize> {
    [&shape[..axes.start], extents, &shape[axes.end..]].concat()
}

pub(super) fn expect_shape(
    operation: &'static str,
    name: &str,
    tensor: &AnyTensor,
    shape: &[usize],
) -> Result<()> {
    let found = tensor.shape();
    require!(found[..] == *shape, operation, "`{name}` must have shape {shape:?}, but has {found:?}");
    Ok(())
}

/// Refuses tensors that may share an element, which an op of several launches would otherwise not notice.
pub(super) fn expect_apart(operation: &'static str, tensors: &[(&str, &AnyTensor)]) -> Result<()> {
    let view = |tensor: &AnyTensor| View { buffer: 0, offset: tensor.offset, layout: tensor.layout.clone() };
    for (position, (name, a)) in tensors.iter().enumerate() {
        for (other, b) in tensors[..position].iter().filter(|(_, b)| a.storage.is(&b.storage)) {
            let [ours, theirs] = [a, b].map(|own| view(own));
            let is_apart = ours.is_disjoint(a.dtype, &theirs, b.dtype);
            require!(is_apart, operation, "`{name}` ({ours}) may share elements with `{other}` ({theirs})");
        }
    }
    Ok(())
}
