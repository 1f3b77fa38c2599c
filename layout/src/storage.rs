//! A short list that is either part of a `const` or owned, and then inline up to `N` items.

use core::hash::{Hash, Hasher};
use core::ops::Deref;

use smallvec::SmallVec;

#[derive(Clone)]
pub(crate) enum Storage<T: 'static, const N: usize> {
    Static(&'static [T]),
    Owned(SmallVec<[T; N]>),
}

impl<T, const N: usize> Deref for Storage<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Static(items) => items,
            Self::Owned(items) => items,
        }
    }
}

impl<T: PartialEq, const N: usize> PartialEq for Storage<T, N> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq, const N: usize> Eq for Storage<T, N> {}

impl<T: Hash, const N: usize> Hash for Storage<T, N> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
