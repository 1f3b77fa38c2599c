//! The layout type: how it is stored, built, taken apart and printed.

use alloc::boxed::Box;
use alloc::format;
use core::fmt;

use smallvec::SmallVec;

use crate::limits::{MAX_DEPTH, MAX_MODES};
use crate::storage::Storage;
use crate::{IntTuple, LayoutError, Nested, Result};

const INLINE_LEAVES: usize = 8;
/// Room for eight leaves in sixteen tuples.
const INLINE_NESTING: usize = 40;

// The nesting code is the printed shape with `.` for each extent and no commas: `(4,(2,3))` is `(.(..))`.
const OPEN: u8 = b'(';
const CLOSE: u8 = b')';
const LEAF: u8 = b'.';

pub(crate) type Leaves = SmallVec<[Leaf; INLINE_LEAVES]>;

/// An innermost mode, `extent:stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Leaf {
    /// How many coordinates the mode has.
    pub extent: i64,
    /// The distance between the offsets of neighbouring coordinates.
    pub stride: i64,
}

impl Leaf {
    /// `1:0`, which adds nothing to a layout.
    pub(crate) const UNIT: Self = Self::new(1, 0);

    /// The leaf `extent:stride`.
    pub const fn new(extent: i64, stride: i64) -> Self {
        Self { extent, stride }
    }

    /// Whether the leaf ever changes an offset.
    pub(crate) fn moves(self) -> bool {
        self.extent > 1 && self.stride != 0
    }
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.extent, self.stride)
    }
}

/// A function from coordinates to offsets, written `shape:stride`.
///
/// The first mode varies fastest. Extents are at least 0, and strides have any sign. The size and the cosize
/// fit an `i64`, which construction checks. Up to eight leaves are held without a heap allocation.
///
/// `==` compares the written form: `8:1`, `(8):(1)` and `(2,4):(1,2)` all differ.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    leaves: Storage<Leaf, INLINE_LEAVES>,
    nesting: Storage<u8, INLINE_NESTING>,
    size: i64,
    cosize: i64,
}

/// The size and cosize, unless an extent is negative or one of them overflows.
///
/// Extents of 0 are left out of the check, so that every part of a valid layout is valid.
#[inline]
const fn measure(mut leaves: &[Leaf]) -> Option<(i64, i64)> {
    let (mut size, mut cosize, mut empty) = (1_i64, 1_u128, false);
    while let [leaf, rest @ ..] = leaves {
        leaves = rest;
        if leaf.extent == 0 {
            empty = true;
            continue;
        }
        size = match size.checked_mul(leaf.extent) {
            Some(product) if product > 0 => product,
            _ => return None,
        };
        cosize += (leaf.extent - 1) as u128 * leaf.stride.unsigned_abs() as u128;
    }
    match (cosize <= i64::MAX as u128, empty) {
        (false, _) => None,
        (true, true) => Some((0, 0)),
        (true, false) => Some((size, cosize as i64)),
    }
}

/// What one pass over a nesting code finds.
struct Outline {
    leaves: usize,
    tuples: usize,
    depth: usize,
    /// Whether the code is exactly one balanced tree.
    whole: bool,
}

const fn outline(mut nesting: &[u8]) -> Outline {
    let mut found = Outline { leaves: 0, tuples: 0, depth: 0, whole: !nesting.is_empty() };
    let mut level = 0;
    while let [code, rest @ ..] = nesting {
        nesting = rest;
        match *code {
            LEAF => found.leaves += 1,
            OPEN => {
                found.tuples += 1;
                level += 1;
                found.depth = if level > found.depth { level } else { found.depth };
            }
            CLOSE if level > 0 => level -= 1,
            _ => found.whole = false,
        }
        found.whole &= (level == 0) == rest.is_empty();
    }
    found
}

impl Layout {
    /// What the macros expand a static layout to. It runs at build time, where its panic is a build error.
    #[doc(hidden)]
    pub const fn from_static(nesting: &'static [u8], leaves: &'static [Leaf]) -> Self {
        let found = outline(nesting);
        assert!(found.whole && found.leaves == leaves.len(), "the nesting code does not fit the leaves");
        let (size, cosize) = measure(leaves).expect("an extent is negative, or the layout overflows");
        Self { leaves: Storage::Static(leaves), nesting: Storage::Static(nesting), size, cosize }
    }

    /// What the macros expand a layout with run-time numbers to.
    pub(crate) fn from_parts(nesting: &[u8], leaves: Leaves) -> Result<Self> {
        let found = outline(nesting);
        assert!(found.whole && found.leaves == leaves.len(), "the nesting code does not fit the leaves");
        Builder { nesting: SmallVec::from_slice(nesting), leaves }.finish()
    }

    /// The nesting code that [`Layout::from_static`] takes.
    #[doc(hidden)]
    pub fn nesting(&self) -> &[u8] {
        &self.nesting
    }

    /// The layout `shape:stride`. Both must have the same nesting.
    ///
    /// ```
    /// # use cosize_layout::Layout;
    /// assert_eq!(Layout::new((4, (2, 3)), (1, (4, 8)))?.to_string(), "(4,(2,3)):(1,(4,8))");
    /// assert!(Layout::new((4, 2), 1).is_err());
    /// # Ok::<(), cosize_layout::LayoutError>(())
    /// ```
    pub fn new(shape: impl Into<IntTuple>, stride: impl Into<IntTuple>) -> Result<Self> {
        let (shape, stride) = (shape.into(), stride.into());
        if !shape.is_congruent(&stride) {
            return Err(LayoutError::NestingMismatch { shape, stride });
        }
        let mut builder = Builder::default();
        builder.zip(&shape, &stride);
        builder.finish()
    }

    /// A flat layout. One leaf gives `n:d` and none gives `1:0`.
    pub fn from_leaves(leaves: impl IntoIterator<Item = Leaf>) -> Result<Self> {
        let mut builder = Builder::default();
        builder.flat(&leaves.into_iter().take(MAX_MODES + 1).collect::<Leaves>());
        builder.finish()
    }

    /// The tuple of these modes, which is CuTe's `make_layout(a, b, ..)`. No modes give `():()`, of size 1.
    pub fn from_modes(modes: impl IntoIterator<Item = Layout>) -> Result<Self> {
        let mut builder = Builder::default();
        builder.open();
        modes.into_iter().take(MAX_MODES + 1).for_each(|mode| builder.mode(&mode));
        builder.close();
        builder.finish()
    }

    /// [`Layout::from_modes`] of modes that may each have failed.
    pub(crate) fn try_from_modes(modes: impl IntoIterator<Item = Result<Layout>>) -> Result<Layout> {
        let mut failure = None;
        let tuple =
            Layout::from_modes(modes.into_iter().map_while(|mode| mode.map_err(|e| failure = Some(e)).ok()));
        failure.map_or(tuple, Err)
    }

    /// The leaves, from the fastest to the slowest.
    #[inline]
    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    /// The number of coordinates: the product of the extents.
    pub const fn size(&self) -> i64 {
        self.size
    }

    /// The length of the range of offsets: 1 + Σ (extent − 1) · |stride|, or 0 for an empty layout.
    pub const fn cosize(&self) -> i64 {
        self.cosize
    }

    /// The number of top-level modes. A bare leaf has rank 1.
    pub fn rank(&self) -> usize {
        self.parts().count()
    }

    /// How deep the tuples nest. A bare leaf has depth 0.
    pub fn depth(&self) -> usize {
        outline(&self.nesting).depth
    }

    /// The top-level modes. A bare leaf is its own only mode.
    pub fn modes(&self) -> impl Iterator<Item = Layout> {
        self.parts().map(|(nesting, leaves)| {
            Builder { nesting: SmallVec::from_slice(nesting), leaves: Leaves::from_slice(leaves) }
                .finish_part()
        })
    }

    /// One top-level mode.
    pub fn mode(&self, mode: usize) -> Result<Layout> {
        self.modes().nth(mode).ok_or_else(|| LayoutError::NoSuchMode { layout: Box::new(self.clone()), mode })
    }

    /// The extents, with their nesting.
    pub fn shape(&self) -> IntTuple {
        self.tree().map(|leaf| leaf.extent)
    }

    /// The strides, with their nesting.
    pub fn stride(&self) -> IntTuple {
        self.tree().map(|leaf| leaf.stride)
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.nesting.len() == 1
    }

    fn tree(&self) -> Nested<Leaf> {
        if self.is_leaf() {
            Nested::One(self.leaves[0])
        } else {
            Nested::Tuple(self.modes().map(|mode| mode.tree()).collect())
        }
    }

    /// The same nesting, with whatever mode `replace` adds in the place of each leaf.
    #[inline]
    pub(crate) fn replace_leaves<E>(
        &self,
        mut replace: impl FnMut(usize, Leaf, &mut Builder) -> Result<(), E>,
    ) -> Result<Builder, E> {
        let (mut builder, leaves, mut position) = (Builder::default(), self.leaves(), 0);
        for &code in self.nesting.iter() {
            if code == LEAF {
                replace(position, leaves[position], &mut builder)?;
                position += 1;
            } else {
                builder.nesting.push(code);
            }
        }
        Ok(builder)
    }

    /// The same nesting around other leaves.
    pub(crate) fn map_leaves(&self, mut convert: impl FnMut(usize, Leaf) -> Result<Leaf>) -> Result<Layout> {
        self.replace_leaves(|position, leaf, builder| convert(position, leaf).map(|leaf| builder.leaf(leaf)))?
            .finish()
    }

    /// The same shape, with every stride 0.
    pub(crate) fn without_strides(&self) -> Result<Layout> {
        self.map_leaves(|_, leaf| Ok(Leaf::new(leaf.extent, 0)))
    }

    /// The nesting code and the leaves of each top-level mode.
    fn parts(&self) -> impl Iterator<Item = (&[u8], &[Leaf])> {
        let mut nesting =
            if self.is_leaf() { &self.nesting } else { &self.nesting[1..self.nesting.len() - 1] };
        let mut leaves = self.leaves();
        core::iter::from_fn(move || {
            let (mut level, mut count) = (0, 0);
            let last = nesting.iter().position(|&code| {
                match code {
                    OPEN => level += 1,
                    CLOSE => level -= 1,
                    _ => count += 1,
                }
                level == 0
            })?;
            Some((nesting.split_off(..=last)?, leaves.split_off(..count)?))
        })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.shape(), self.stride()))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A layout being written from left to right.
#[derive(Default)]
pub(crate) struct Builder {
    leaves: Leaves,
    nesting: SmallVec<[u8; INLINE_NESTING]>,
}

impl Builder {
    #[inline]
    fn open(&mut self) {
        self.nesting.push(OPEN);
    }

    #[inline]
    fn close(&mut self) {
        self.nesting.push(CLOSE);
    }

    #[inline]
    pub(crate) fn leaf(&mut self, leaf: Leaf) {
        self.nesting.push(LEAF);
        self.leaves.push(leaf);
    }

    fn mode(&mut self, mode: &Layout) {
        self.nesting.extend_from_slice(&mode.nesting);
        self.leaves.extend_from_slice(&mode.leaves);
    }

    /// Adds one mode: `1:0`, a bare leaf, or a flat tuple.
    #[inline]
    pub(crate) fn flat(&mut self, leaves: &[Leaf]) {
        match leaves {
            [] => self.leaf(Leaf::UNIT),
            [leaf] => self.leaf(*leaf),
            _ => self.tuple(leaves.iter().copied()),
        }
    }

    /// Adds a flat tuple, however few leaves it has.
    #[inline]
    pub(crate) fn tuple(&mut self, leaves: impl IntoIterator<Item = Leaf>) {
        self.open();
        leaves.into_iter().for_each(|leaf| self.leaf(leaf));
        self.close();
    }

    fn zip(&mut self, shape: &IntTuple, stride: &IntTuple) {
        if let (&Nested::One(extent), &Nested::One(stride)) = (shape, stride) {
            return self.leaf(Leaf { extent, stride });
        }
        self.open();
        shape.modes().iter().zip(stride.modes()).for_each(|(shape, stride)| self.zip(shape, stride));
        self.close();
    }

    #[inline]
    pub(crate) fn finish(self) -> Result<Layout> {
        // A code this short cannot pass either limit.
        if self.nesting.len() > MAX_DEPTH {
            let found = outline(&self.nesting);
            if found.depth > MAX_DEPTH {
                return Err(LayoutError::TOO_DEEP);
            }
            if found.leaves + found.tuples > MAX_MODES {
                return Err(LayoutError::limit("the number of modes", MAX_MODES as i64));
            }
        }
        let Some((size, cosize)) = measure(&self.leaves) else { return Err(self.why_invalid()) };
        Ok(Layout {
            leaves: Storage::Owned(self.leaves),
            nesting: Storage::Owned(self.nesting),
            size,
            cosize,
        })
    }

    /// Finishes a layout that is no larger in any way than a valid one that it came from.
    pub(crate) fn finish_part(self) -> Layout {
        self.finish().expect("a part of a valid layout is valid")
    }

    #[cold]
    fn why_invalid(&self) -> LayoutError {
        if let Some(leaf) = self.leaves.iter().find(|leaf| leaf.extent < 0) {
            return LayoutError::NegativeExtent { extent: leaf.extent };
        }
        let shape: IntTuple = self.leaves.iter().map(|leaf| leaf.extent).collect();
        let stride: IntTuple = self.leaves.iter().map(|leaf| leaf.stride).collect();
        let size = self.leaves.iter().try_fold(1_i64, |size, leaf| size.checked_mul(leaf.extent.max(1)));
        let what = if size.is_some() { "cosize" } else { "size" };
        LayoutError::overflow(format_args!("the {what} of {shape}:{stride}"))
    }
}

/// A flat layout of some of a valid layout's leaves, or of leaves merged from them.
pub(crate) fn flat_part(leaves: &[Leaf]) -> Layout {
    let mut builder = Builder::default();
    builder.flat(leaves);
    builder.finish_part()
}
