//! Arguments that hold positions: plain indices, and those of which something has been proved.

mod groups;
mod validated;

use std::borrow::Cow;
use std::fmt;

use cosize_codegen::tile::{IndexPolicy, OutOfRange};
pub use groups::Groups;
pub(crate) use validated::narrow;
pub use validated::{Distinct, Segments};

use crate::element::IndexElement;
use crate::tensor::{AnyTensor, Tensor};

/// Positions on an axis, with what to do about bad ones.
///
/// Whatever takes indices takes a `&Tensor` of `i32`, `u32` or `i64`, a [`&Groups`](Groups), a
/// [`&Distinct`](Distinct), or this. By default `-n..0` counts from the end, and any other index outside `0..n`
/// is an error. The positions of `Groups` and `Distinct` were settled when they were made, so no policy changes them.
///
/// ```
/// use cosize::{Gpu, Indices, OutOfRange, Tensor};
/// let ids = Tensor::from_slice(&Gpu::cpu(), &[4, 0, -1], &[3])?;
/// let padded = Indices::from(&ids).non_negative(true).out_of_range(OutOfRange::Skip);
/// # Ok::<(), cosize::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Indices<'a> {
    pub(crate) tensor: Cow<'a, AnyTensor>,
    pub(crate) policy: IndexPolicy,
    /// The extent that the positions were settled against.
    pub(crate) target: Option<u32>,
    pub(crate) distinct: bool,
    /// Whether it is known that no position is absent.
    pub(crate) all_present: bool,
    pub(crate) groups: Option<&'a Groups>,
}

impl<'a> Indices<'a> {
    /// Positions that are each below `target`, or absent.
    pub(crate) fn settled(tensor: Cow<'a, AnyTensor>, target: u32) -> Self {
        let policy = IndexPolicy { non_negative: true, out_of_range: OutOfRange::Skip };
        Self { tensor, policy, target: Some(target), distinct: false, all_present: false, groups: None }
    }

    /// Another view of these indices. Their groups are dropped, since those number the items.
    pub(crate) fn viewed(&self, tensor: AnyTensor) -> Self {
        Self { tensor: Cow::Owned(tensor), groups: None, ..*self }
    }

    /// Makes every negative index out of range, as when -1 means padding.
    pub fn non_negative(self, non_negative: bool) -> Self {
        let policy = IndexPolicy { non_negative, ..self.policy };
        self.with_policy(policy)
    }

    /// Chooses what an index that is out of range does.
    pub fn out_of_range(self, out_of_range: OutOfRange) -> Self {
        let policy = IndexPolicy { out_of_range, ..self.policy };
        self.with_policy(policy)
    }

    fn with_policy(self, policy: IndexPolicy) -> Self {
        if self.target.is_some() { self } else { Self { policy, ..self } }
    }
}

impl<'a, I: IndexElement> From<&'a Tensor<I>> for Indices<'a> {
    fn from(tensor: &'a Tensor<I>) -> Self {
        let tensor = Cow::Borrowed(&tensor.any);
        Self {
            tensor,
            policy: IndexPolicy::default(),
            target: None,
            distinct: false,
            all_present: false,
            groups: None,
        }
    }
}

impl<'a> From<&'a Distinct> for Indices<'a> {
    fn from(distinct: &'a Distinct) -> Self {
        let settled = Self::settled(Cow::Borrowed(&distinct.positions.any), distinct.target);
        Self { distinct: true, all_present: distinct.all_present, ..settled }
    }
}

impl<'a> From<&'a Groups> for Indices<'a> {
    fn from(groups: &'a Groups) -> Self {
        Self {
            groups: Some(groups),
            ..Self::settled(Cow::Borrowed(&groups.keys().any), groups.touched().target)
        }
    }
}

impl<'a> From<&'a Indices<'_>> for Indices<'a> {
    fn from(indices: &'a Indices<'_>) -> Self {
        Self { tensor: Cow::Borrowed(&indices.tensor), ..*indices }
    }
}

impl fmt::Debug for Indices<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Indices<{}>({}, {:?})", self.tensor.dtype, self.tensor.layout, self.policy)
    }
}
