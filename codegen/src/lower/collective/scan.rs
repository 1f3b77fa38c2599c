//! The tree of a scan: totals on the way up, and what precedes each tuple on the way down.

use super::{Combine, Level, Workgroup, choose, tree};
use crate::lane::Reg;
use crate::lower::Tuple;
use crate::schedule::Spread;

/// The way up.
pub struct Ascent<'a> {
    stages: Vec<Stage<'a>>,
    /// Of each row.
    pub totals: Vec<Tuple<'a>>,
}

/// What the way down needs of some levels.
enum Stage<'a> {
    /// The members of each group, and which of them is this thread's, unless all are.
    Groups(Vec<Vec<Tuple<'a>>>, Option<Reg<'a>>),
    /// What precedes each tuple among the lanes that shuffles have joined. It takes fewer registers than their groups.
    Lanes(Vec<Tuple<'a>>),
}

impl<'a> Workgroup<'a> {
    /// Combines `tuples` along `spread`, as [`Self::reduce`] does. Unless it is `ordered`, `combine` commutes to the bit.
    pub fn ascend(
        &self,
        spread: &Spread,
        mut totals: Vec<Tuple<'a>>,
        identity: &Tuple<'a>,
        ordered: bool,
        combine: &impl Combine<'a>,
    ) -> Ascent<'a> {
        let mut stages = Vec::new();
        for level in self.levels(spread) {
            let groups = self.gather(level, &totals, ordered);
            totals = groups.iter().map(|group| tree(group, combine)).collect();
            let flip = match level {
                Level::Shuffle { flip } => flip,
                Level::Registers { .. } => {
                    stages.push(Stage::Groups(groups, None));
                    continue;
                }
                Level::Shared { stride, extent } => {
                    stages.push(Stage::Groups(groups, Some(self.digit(stride, extent))));
                    continue;
                }
            };
            // Only the later of two threads needs the earlier tuple, and to it that is the other's.
            let (is_later, earlier) =
                (self.digit(flip, 2).equals(1), groups.iter().map(|pair| &pair[usize::from(!ordered)]));
            match stages.last_mut() {
                Some(Stage::Lanes(prefixes)) => {
                    for (prefix, earlier) in prefixes.iter_mut().zip(earlier) {
                        *prefix = choose(is_later, &combine(earlier, prefix), prefix);
                    }
                }
                _ => stages.push(Stage::Lanes(earlier.map(|own| choose(is_later, own, identity)).collect())),
            }
        }
        Ascent { stages, totals }
    }
}

impl<'a> Ascent<'a> {
    /// For each tuple, what comes before it, beginning with its row's `start`.
    pub fn descend(&self, start: Vec<Tuple<'a>>, combine: &impl Combine<'a>) -> Vec<Tuple<'a>> {
        self.stages.iter().rev().fold(start, |prefixes, stage| match stage {
            Stage::Lanes(within) => {
                prefixes.iter().zip(within).map(|(outer, inner)| combine(outer, inner)).collect()
            }
            Stage::Groups(groups, rank) => {
                let mut finer = Vec::new();
                for (mut prefix, group) in prefixes.into_iter().zip(groups) {
                    for (earlier, position) in group[..group.len() - 1].iter().zip(0_u32..) {
                        let longer = combine(&prefix, earlier);
                        match rank {
                            Some(rank) => prefix = choose(rank.gt(position), &longer, &prefix),
                            None => finer.push(std::mem::replace(&mut prefix, longer)),
                        }
                    }
                    finer.push(prefix);
                }
                finer
            }
        })
    }
}
