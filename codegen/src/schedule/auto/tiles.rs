//! The tile of a kernel that reuses its operands, and the layouts of its totals and of its copies.
//!
//! Every product of such a kernel has the same *rows*. Each has *columns*, and a *depth* that it reduces. The columns of
//! one may be the depth of another, as the keys of attention are.

use super::copies::{RUN, run_for};
use super::digits::Held::{Threads, Values};
use super::digits::from_digits;
use crate::arena::Id;
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::{Dim, Schedule};

/// The least extent of rows or columns.
const LEAST_SIDE: u32 = 16;
/// The threads that [`Tuning::product_threads`] counts for a subgroup, and the [`Tuning::product_values`] for a matrix.
const LANES: u32 = 32;
const MATRIX_VALUES: u32 = 4;
/// From this depth, a workgroup's start and end matter so little that it may have a core to itself.
const LONG_DEPTH: u64 = 2048;
/// The most of the columns of one product that are the depth of another.
const NESTED_SIDE: u64 = 64;

/// Where the columns stay: the subgroups that have registers for them, and the fewest waves of tiles that repay loading them.
const KEEPING_SUBGROUPS: u32 = 8;
const KEEPING_WAVES: u64 = 8;

/// What is to be tiled.
#[derive(Clone)]
pub struct Problem {
    pub rows: (Id<Dim>, u64),
    /// The first are those of the kernel's own schedule.
    pub columns: Vec<(Id<Dim>, u64)>,
    pub depths: Vec<(Id<Dim>, u64)>,
    /// The workgroups that the other loops of the grid take.
    pub batch: u64,
    /// Whether the rows, and the first columns, are shared among workgroups.
    pub is_parallel: [bool; 2],
    /// Whether threads that are neighbours should be so along the rows, as the output is.
    pub rows_lead: bool,
    /// The bytes of an element of the output.
    pub written_bytes: u32,
    /// The registers that a thread needs for each of its elements.
    pub totals: u32,
    /// The most operands on one side of a product, and the most operations in one of its steps.
    pub operands: u32,
    pub weight: u32,
    /// Whether its stores compute much for each element.
    pub has_long_epilogue: bool,
    /// Whether it has products of f16s.
    pub has_halves: bool,
    /// Whether it is one product, over whole axes, with work before and after it but no other loop.
    pub is_alone: bool,
}

/// The extent of each dim, and how threads are laid over it.
#[derive(Clone)]
pub struct Tiles {
    pub problem: Problem,
    pub rows: u32,
    columns: Vec<u32>,
    depth: u32,
    /// The side of a cooperative matrix, and the threads of a subgroup.
    pub matrices: Option<(u32, u32)>,
    /// The most threads, or with matrices the most subgroups.
    most_holders: u32,
    /// The workgroups that a large device runs at once.
    pub resident: u64,
    /// Whether the operand of the columns stays in registers, while a workgroup walks down many tiles of rows.
    pub keeps_columns: bool,
}

impl Tiles {
    /// The largest that the problem has use for. There are few classes, so that few shaders serve all sizes.
    pub fn largest(problem: Problem, target: &Target, tuning: &Tuning) -> Self {
        let matrices = target.matrix_side.zip(target.subgroup_size()).filter(|_| problem.has_halves);
        let (least, most) = matrices.map_or((LEAST_SIDE, 128), |(side, _)| (side, 8 * side));
        let class =
            |length: u64| [least, most / 2].into_iter().find(|&own| length <= own.into()).unwrap_or(most);
        let columns = problem.columns.iter().map(|&(dim, length)| {
            match problem.depths.iter().any(|own| own.0 == dim) {
                true => length.next_power_of_two().clamp(least.into(), NESTED_SIDE) as u32,
                false => class(length),
            }
        });
        let (rows, columns) = (class(problem.rows.1), Vec::from_iter(columns));
        let Tuning { product_threads: threads, product_values: values, cores, .. } = *tuning;
        // A long epilogue is unrolled for each of a thread's totals. On matrices, twice the threads keep the tile.
        let shared = if problem.has_long_epilogue && columns.len() == 1 { 2 } else { 1 };
        let (most_holders, area, resident) = match matrices {
            Some((side, subgroup)) => {
                let holders = (threads / LANES * shared).min(1 << (target.threads / subgroup).ilog2());
                (holders, holders * values / shared / MATRIX_VALUES * side * side, 2 * cores)
            }
            None => {
                let holders = threads.min(1 << target.threads.ilog2());
                (holders, holders * values / shared, 4 * cores)
            }
        };
        let area = area / problem.totals;
        let mut tiles =
            Self { problem, rows, columns, depth: 1, matrices, most_holders, resident, keeps_columns: false };
        if tiles.is_nested() {
            // Each tile of the first columns computes the inner products again, so the rows give way.
            tiles.rows = tiles.rows.min(matrices.map_or(2 * LEAST_SIDE, |(side, _)| threads / LANES * side));
        }
        while !tiles.is_nested() && tiles.area() > area && tiles.halve() {}
        if matrices.is_none() && tiles.area() == LEAST_SIDE * LEAST_SIDE {
            tiles.rows *= 2;
        }
        tiles
    }

    /// Of a size that fills the device, and with their depth.
    pub fn filling(mut self, target: &Target) -> Self {
        let (most, deepest) = (
            self.matrices.map_or(128, |(side, _)| 8 * side),
            self.problem.depths.iter().map(|own| own.1).max().unwrap_or(1),
        );
        let is_idle = |own: &Self| 2 * own.workgroups() <= own.resident && own.area() > most * most / 4;
        while !self.is_nested() && is_idle(&self) && self.halve() {}
        // Two tiles side by side in one workgroup share their rows.
        if self.matrices.is_some()
            && self.area() == most * most
            && self.workgroups() >= 2 * self.resident
            && self.problem.columns[0].1 >= 8 * u64::from(most)
            && deepest >= LONG_DEPTH
            && 2 * self.threads() <= target.threads
        {
            (self.columns[0], self.most_holders) = (2 * most, 2 * self.most_holders);
        }
        // A few steps leave a workgroup no time to wait for its loads, so it asks for its next rows instead.
        self.keeps_columns =
            self.matrices.is_some_and(|(_, subgroup)| KEEPING_SUBGROUPS * subgroup <= target.threads)
                && self.problem.is_alone
                && self.problem.columns[0].1 <= self.columns[0].into()
                && deepest <= most.into()
                && self.problem.rows.1 >= KEEPING_WAVES * self.resident * u64::from(self.rows);
        if self.keeps_columns {
            self.most_holders = KEEPING_SUBGROUPS;
            // The largest operand leaves registers for half as many totals.
            if self.columns[0] == most && 2 * deepest > most.into() {
                self.rows /= 2;
            }
        }
        let usual = match self.matrices {
            Some(_) if self.keeps_columns => most,
            Some(_) if self.is_nested() => 128,
            Some((side, _)) if self.rows + self.columns[0] > most => 2 * side,
            Some((side, _)) => 4 * side,
            None => (48 / self.problem.weight + 1).next_power_of_two().min(16),
        };
        self.depth = deepest.min(usual.into()).next_power_of_two().max(self.least_depth().into()) as u32;
        self
    }

    fn is_nested(&self) -> bool {
        self.columns.len() > 1
    }

    /// The steps of the depth that cost as much as saving a tile's totals and reading them again.
    pub fn steps_for_totals(&self) -> u64 {
        let steps = self.area() / (self.rows + self.columns[0]);
        u64::from(if self.matrices.is_some() { 16 * steps } else { 4 * steps })
    }

    fn area(&self) -> u32 {
        self.rows * self.columns[0]
    }

    fn least_depth(&self) -> u32 {
        self.matrices.map_or(1, |(side, _)| side)
    }

    pub fn workgroups(&self) -> u64 {
        let sides = [(self.problem.rows.1, self.rows), (self.problem.columns[0].1, self.columns[0])];
        let tiles = sides.into_iter().zip(self.problem.is_parallel).filter(|own| own.1);
        tiles.fold(self.problem.batch, |all, ((length, tile), _)| {
            all.saturating_mul(length.div_ceil(tile.into()))
        })
    }

    /// Halves the longest side, unless the tile is as small as it can be.
    fn halve(&mut self) -> bool {
        let least = self.matrices.map_or(2 * LEAST_SIDE, |(side, _)| side);
        let longest = self.columns.iter_mut().rev().chain([&mut self.rows]).max().expect("there are rows");
        let is_long = *longest > least;
        *longest >>= u32::from(is_long);
        is_long
    }

    /// The next to try, if these take too much of a thread or of shared memory.
    pub fn smaller(&self) -> Option<Self> {
        let mut smaller = Self { keeps_columns: false, ..self.clone() };
        if self.depth <= self.least_depth().max(8) && smaller.halve() {
            return Some(smaller);
        }
        smaller.depth /= 2;
        (smaller.depth >= self.least_depth()).then_some(smaller)
    }

    pub fn extent(&self, dim: Id<Dim>) -> u32 {
        let Problem { rows, columns, depths, .. } = &self.problem;
        match columns.iter().position(|own| own.0 == dim) {
            Some(position) => self.columns[position],
            None if dim == rows.0 => self.rows,
            None if depths.iter().any(|own| own.0 == dim) => self.depth,
            None => 1,
        }
    }

    /// How many threads, or subgroups, lie along the rows and along the columns.
    fn holders(&self) -> [u32; 2] {
        let columns = self.columns.iter().copied().min().expect("there are columns");
        let each = self.matrices.map_or(RUN, |(side, _)| side);
        let [mut down, mut across] = [self.rows / each, columns / each];
        // Columns that are reduced again are best kept within a subgroup.
        let is_within = self.is_nested() && self.matrices.is_some();
        while down * across > self.most_holders {
            *if across == 1 || (down >= across && !is_within) { &mut down } else { &mut across } /= 2;
        }
        [down, across]
    }

    pub fn threads(&self) -> u32 {
        self.holders().iter().product::<u32>() * self.matrices.map_or(1, |(_, subgroup)| subgroup)
    }

    /// The layout of totals that have these `columns`. The rows lie alike in all of them.
    pub fn totals(&self, columns: Id<Dim>) -> Schedule {
        let [down, across] = self.holders();
        let mut sides = [(self.problem.rows.0, down), (columns, across)];
        if !self.problem.rows_lead {
            sides.reverse();
        }
        let [(lead, along), (other, beside)] = sides;
        let [first, second] = match self.matrices {
            Some((side, subgroup)) => {
                let vector = if self.is_nested() { side } else { (16 / self.problem.written_bytes).max(RUN) };
                let run = vector.min(side * side / subgroup).min(side).max(1);
                let (lanes, lines) = (side / run, subgroup * run / side);
                [
                    vec![
                        Values(run),
                        Threads(lanes, 0),
                        Values(self.extent(lead) / side / along),
                        Threads(along, 2),
                    ],
                    vec![Threads(lines, 1), Values(self.extent(other) / lines / beside), Threads(beside, 3)],
                ]
            }
            // A subgroup is 8 x 4 lanes in squares of 2 x 2. Shared memory serves a vector in half the time where each
            // pair of lanes wants the same one.
            None => [(along, 8, 0), (beside, 4, 1)].map(|(threads, most, rank)| {
                let (pair, lanes) = (threads.min(2), threads.min(most));
                vec![
                    Values(run_for(self.problem.operands)),
                    Threads(pair, rank),
                    Threads(lanes / pair, rank + 2),
                    Threads(threads / lanes, rank + 4),
                ]
            }),
        };
        from_digits(&[(lead, self.extent(lead), first), (other, self.extent(other), second)], self.threads())
    }

    /// The kernel's own schedule.
    pub fn whole(&self) -> Option<Schedule> {
        let mut dims = self.problem.columns.iter().chain(&self.problem.depths).map(|own| own.0);
        dims.try_fold(self.totals(self.problem.columns[0].0), |schedule, dim| {
            match schedule.extent(dim) == self.extent(dim) {
                true => Some(schedule),
                false => schedule.with_whole(dim, self.extent(dim)),
            }
        })
    }
}
