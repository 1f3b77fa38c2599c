//! The sizes of tiles on cooperative matrices.
//!
//! Which of them a product may get follows from its columns and its depth, so rows that grow meet two or three.

use super::Tiles;
use crate::target::Target;

/// From this depth, a workgroup's start and end matter so little that it may have a core to itself. Past it, a few small
/// tiles gain enough from sharing the depth to be worth two more shaders, and from twice that large ones do too.
const LONG_DEPTH: u64 = 2048;
/// With so few columns they gain from half of it.
const FEW_COLUMNS: u64 = 256;
/// Those of a small tile.
const SMALL_SUBGROUPS: u32 = 4;
/// Where the columns stay: the subgroups that have registers for them, and the fewest waves of tiles that repay loading them.
const KEEPING_SUBGROUPS: u32 = 8;
const KEEPING_WAVES: u64 = 8;

impl Tiles {
    /// Keeps a large tile only if there are enough of those. A matrix has this `side`.
    pub(super) fn fit_matrices(&mut self, side: u32, target: &Target) {
        let (small, large, cores) = (4 * side, 8 * side, self.resident / 2);
        let (rows, columns, pair) = (self.problem.rows.1, self.problem.columns[0].1, 2 * u64::from(large));
        // Two tiles side by side in one workgroup share their rows.
        if self.area() == large * large
            && (columns >= 8 * pair || (columns >= 4 * pair && columns.is_multiple_of(pair)))
            && self.deepest() >= LONG_DEPTH
            && 2 * self.threads() <= target.threads
        {
            (self.columns[0], self.most_holders, self.resident) = (2 * large, 2 * self.most_holders, cores);
        }
        let is_deep = self.deepest() >= 2 * LONG_DEPTH;
        let are_few =
            if is_deep { 8 * self.workgroups() <= self.resident } else { self.workgroups() < cores };
        if are_few || rows <= small.into() {
            (self.rows, self.columns[0], self.resident) = (small, self.columns[0].min(small), 2 * cores);
            self.most_holders = self.most_holders.min(SMALL_SUBGROUPS);
            if rows <= side.into() && (is_deep || self.workgroups() > self.resident) {
                self.rows = side;
            } else if self.is_waiting(2) {
                self.rows = 2 * side;
            }
        }
    }

    /// Whether workgroups should share the depth, where there are too few of them.
    pub fn gains_from_parts(&self) -> bool {
        let Some((side, _)) = self.matrices.filter(|_| !self.is_nested()) else { return true };
        let least = match self.area() <= 16 * side * side {
            true if self.problem.columns[0].1 <= FEW_COLUMNS => LONG_DEPTH / 2,
            true => LONG_DEPTH + 1,
            false => 2 * LONG_DEPTH,
        };
        self.deepest() >= least
    }

    /// Whether `times` as many workgroups would each have a core, and there wait for the loads of many turns.
    fn is_waiting(&self, times: u64) -> bool {
        2 * times * self.workgroups() <= self.resident
            && 2 * self.deepest() >= LONG_DEPTH
            && !self.gains_from_parts()
    }

    /// A few steps leave a workgroup no time to wait for its loads, so it asks for its next rows instead, if there are many.
    pub(super) fn keep_columns(&mut self, side: u32, subgroups: u32) {
        let large = 8 * side;
        self.keeps_columns = KEEPING_SUBGROUPS <= subgroups
            && self.problem.is_alone
            && self.problem.columns[0].1 <= self.columns[0].into()
            && self.deepest() <= large.into()
            && self.problem.rows.1 >= KEEPING_WAVES * self.resident * u64::from(self.rows);
        if self.keeps_columns {
            self.most_holders = KEEPING_SUBGROUPS;
            // The largest operand leaves registers for half as many totals.
            if self.columns[0] == large && 2 * self.deepest() > large.into() {
                self.rows /= 2;
            }
        }
    }

    pub(super) fn depth_on_matrices(&self, side: u32) -> u32 {
        match self.rows {
            _ if self.keeps_columns => 8 * side,
            _ if self.is_nested() => 128,
            rows if rows + self.columns[0] > 8 * side => 2 * side,
            rows if rows < 4 * side && self.is_waiting(1) => 8 * side,
            _ => 4 * side,
        }
    }
}
