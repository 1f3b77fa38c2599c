//! Combines a sequence in order, in a tree, so that the error of a float sum grows with the log of its length.

use smallvec::SmallVec;

use super::Machine;
use crate::arena::Id;
use crate::scalar::Scalar;
use crate::tile::Monoid;

/// A value of a monoid.
pub(super) type Tuple = SmallVec<[Scalar; 2]>;

/// Items that are combined one after another. More is quicker, and less accurate.
const BLOCK: u32 = 16;

pub(super) struct Fold {
    monoid: Id<Monoid>,
    count: u32,
    /// The last items, fewer than a block.
    open: Option<Tuple>,
    /// One for each bit set in the number of whole blocks, the longest first.
    trees: Vec<Tree>,
}

struct Tree {
    own: Tuple,
    /// With all the trees before it, so that a scan need not combine those at each step.
    so_far: Tuple,
}

impl Fold {
    pub fn new(monoid: Id<Monoid>) -> Self {
        Self { monoid, count: 0, open: None, trees: Vec::new() }
    }

    pub fn push(&mut self, item: Tuple, machine: &mut Machine) {
        let monoid = self.monoid;
        let mut join = |left: Option<&Tuple>, right: Tuple| match left {
            Some(left) => machine.combine(monoid, left, &right),
            None => right,
        };
        let mut own = join(self.open.take().as_ref(), item);
        self.count = self.count.wrapping_add(1);
        if !self.count.is_multiple_of(BLOCK) {
            self.open = Some(own);
            return;
        }
        for _ in 0..(self.count / BLOCK).trailing_zeros() {
            own = join(self.trees.pop().as_ref().map(|tree| &tree.own), own);
        }
        let so_far = join(self.trees.last().map(|tree| &tree.so_far), own.clone());
        self.trees.push(Tree { own, so_far });
    }

    /// `start`, combined with all the items so far.
    pub fn after(&self, start: &Tuple, machine: &mut Machine) -> Tuple {
        match (self.trees.last().map(|tree| &tree.so_far), &self.open) {
            (None, None) => start.clone(),
            (Some(items), None) | (None, Some(items)) => machine.combine(self.monoid, start, items),
            (Some(blocks), Some(open)) => {
                let items = machine.combine(self.monoid, blocks, open);
                machine.combine(self.monoid, start, &items)
            }
        }
    }
}
