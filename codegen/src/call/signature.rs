//! All that a launch's plan depends on.

use smallvec::SmallVec;

use super::{Bytes, SavedGroups, View};
use crate::dtype::Dtype;
use crate::tile::IndexPolicy;

/// The arguments of a launch, without the contents of its buffers or the values of its scalars.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// One for each type parameter.
    pub types: SmallVec<[Dtype; 4]>,
    /// One for each parameter.
    pub arguments: Vec<Argument>,
    /// The size of each buffer, a multiple of 4.
    pub buffers: SmallVec<[Bytes; 8]>,
}

/// What is given for one parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Argument {
    Scalar(Dtype),
    Extent(u64),
    Tensor(Dtype, View),
    Index(IndexArgument),
    /// Offsets that are known to rise from 0 to at most `items`.
    Segments {
        view: View,
        items: u32,
        longest: Option<u32>,
        /// Whether it is known that every item is in one.
        holds_all: bool,
    },
}

/// Positions on an axis, and what is known of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct IndexArgument {
    pub dtype: Dtype,
    pub view: View,
    pub policy: IndexPolicy,
    /// The extent that the positions were resolved against.
    pub target: Option<u32>,
    /// Whether it is known that no position occurs twice.
    pub distinct: bool,
    pub groups: Option<Box<SavedGroups>>,
}

impl Argument {
    /// The elements of an argument that has some.
    pub(super) fn view(&self) -> Option<(Dtype, &View)> {
        match self {
            Self::Scalar(_) | Self::Extent(_) => None,
            Self::Tensor(dtype, view) | Self::Index(IndexArgument { dtype, view, .. }) => {
                Some((*dtype, view))
            }
            Self::Segments { view, .. } => Some((Dtype::U32, view)),
        }
    }

    /// Every view that the argument reads or writes.
    pub fn views(&self) -> impl Iterator<Item = (Dtype, &View)> {
        let groups = match self {
            Self::Index(index) => index.groups.as_deref(),
            _ => None,
        };
        let saved = groups.into_iter().flat_map(|groups| [&groups.order, &groups.offsets, &groups.touched]);
        self.view().into_iter().chain(saved.map(|view| (Dtype::U32, view)))
    }
}
