//! Random views, each in a buffer with room around it.

use cosize::Layout;
use cosize::layout::Leaf;
use fastrand::Rng;

/// What lies between a view's rows.
#[derive(Clone, Copy, PartialEq)]
enum Spacing {
    Dense,
    /// Padding that suits vector accesses.
    Aligned,
    Ragged,
}

/// A dense view, or one that is permuted, padded, stepped, flipped or nested.
pub struct RandomView {
    /// For each axis, its leaves.
    modes: Vec<Vec<Leaf>>,
    /// The place of the first element.
    pub offset: i64,
    /// The elements in the buffer.
    pub length: usize,
}

impl RandomView {
    /// A view of `shape`. One that `may_repeat` can be broadcast too.
    pub fn new(rng: &mut Rng, shape: &[usize], may_repeat: bool) -> Self {
        let spacing = [Spacing::Dense, Spacing::Aligned, Spacing::Ragged][rng.usize(..3)];
        let may_nest = spacing != Spacing::Dense;
        let mut modes: Vec<_> = shape.iter().map(|&extent| mode(rng, extent as i64, may_nest)).collect();
        lay_out(rng, modes.iter_mut().flatten().rev().collect(), spacing, may_repeat);

        let reaches = || modes.iter().flatten().map(|leaf| (leaf.extent - 1).max(0) * leaf.stride);
        let below: i64 = reaches().filter(|&reach| reach < 0).sum();
        let above: i64 = reaches().filter(|&reach| reach > 0).sum();
        let start = if spacing == Spacing::Aligned { 16 } else { [0, 16, 1, 2, 3, 70][rng.usize(..6)] };
        let offset = start - below;
        Self { modes, offset, length: (offset + above + rng.i64(1..=20)) as usize }
    }

    /// The view's layout.
    pub fn layout(&self) -> Layout {
        let modes = self.modes.iter().map(|leaves| Layout::from_leaves(leaves.clone()).unwrap());
        Layout::from_modes(modes).unwrap()
    }

    /// For each axis, how far each coordinate moves from the offset. It is worked out without the algebra.
    pub fn steps(&self) -> Vec<Vec<i64>> {
        let extend = |steps: Vec<i64>, leaf: &Leaf| {
            (0..leaf.extent)
                .flat_map(|digit| steps.iter().map(move |step| step + digit * leaf.stride))
                .collect()
        };
        self.modes.iter().map(|leaves| leaves.iter().fold(vec![0], extend)).collect()
    }
}

/// The leaves of one axis, with no strides yet.
fn mode(rng: &mut Rng, extent: i64, may_nest: bool) -> Vec<Leaf> {
    let factors: Vec<_> = (2..extent).filter(|factor| extent % factor == 0).collect();
    match rng.choice(factors).filter(|_| may_nest && rng.u8(..4) == 0) {
        Some(inner) => vec![Leaf::new(inner, 0), Leaf::new(extent / inner, 0)],
        None => vec![Leaf::new(extent, 0)],
    }
}

/// Gives strides to `leaves`, which come fastest first.
fn lay_out(rng: &mut Rng, mut leaves: Vec<&mut Leaf>, spacing: Spacing, may_repeat: bool) {
    let is_dense = spacing == Spacing::Dense;
    if !is_dense && rng.bool() {
        rng.shuffle(&mut leaves);
    }
    // Few gaps, so that a view of high rank stays small.
    let (mut stride, mut gaps) = (1_u64, 2);
    for leaf in leaves {
        if may_repeat && !is_dense && rng.u8(..10) == 0 {
            continue;
        }
        match spacing {
            Spacing::Aligned if stride > 4 => stride = stride.next_multiple_of([4, 16][rng.usize(..2)]),
            Spacing::Ragged if gaps > 0 && rng.bool() => {
                (stride, gaps) = ([2 * stride, stride + 1, stride + 4][rng.usize(..3)], gaps - 1);
            }
            _ => {}
        }
        leaf.stride = if !is_dense && rng.u8(..6) == 0 { -(stride as i64) } else { stride as i64 };
        stride *= leaf.extent.max(1) as u64;
    }
}
