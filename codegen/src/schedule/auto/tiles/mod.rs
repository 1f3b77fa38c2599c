//! The tile of a kernel that reuses its operands, and the layouts of its totals and of its copies.
//!
//! Every product of such a kernel has the same *rows*. Each has *columns*, and a *depth* that it reduces. The columns of
//! one may be the depth of another, as the keys of attention are.

mod layouts;
mod matrices;

use crate::arena::Id;
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::Dim;

/// The least extent of rows or columns.
const LEAST_SIDE: u32 = 16;
/// The threads that [`Tuning::product_threads`] counts for a subgroup, and the [`Tuning::product_values`] for a matrix.
const LANES: u32 = 32;
const MATRIX_VALUES: u32 = 4;
/// The most of the columns of one product that are the depth of another.
const NESTED_SIDE: u64 = 64;

/// What is to be tiled.
#[derive(Clone)]
pub struct Problem {
    pub rows: (Id<Dim>, u64),
    /// The first are those of the kernel's own schedule.
    pub columns: Vec<(Id<Dim>, u64)>,
    pub depths: Vec<(Id<Dim>, u64)>,
    /// The workgroups that the other loops of the grid take.
    pub batch: u64,
    /// How many times more it has, if they share the depth.
    pub parts: u64,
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
        let shrink = |tiles: &mut Self| {
            let most = area * tiles.most_holders.div_ceil(most_holders);
            while !tiles.is_nested() && tiles.area() > most && tiles.halve() {}
        };
        shrink(&mut tiles);
        if matrices.is_none() && tiles.area() == LEAST_SIDE * LEAST_SIDE {
            tiles.rows *= 2;
        }
        if let Some((side, _)) = matrices.filter(|_| !tiles.is_nested()) {
            tiles.fit_matrices(side, target);
            shrink(&mut tiles);
        }
        tiles
    }

    /// Of a size that fills the device, and with their depth.
    pub fn filling(mut self, target: &Target) -> Self {
        let is_idle =
            |own: &Self| 2 * own.workgroups() * own.problem.parts <= own.resident && own.area() > 64 * 64;
        match self.matrices {
            Some((side, subgroup)) => self.keep_columns(side, target.threads / subgroup),
            None => while !self.is_nested() && is_idle(&self) && self.halve() {},
        }
        let depth = self.deepest().min(self.usual_depth().into()).next_power_of_two();
        Self { depth: self.least_depth().max(depth as u32), ..self }
    }

    /// The most steps of the depth in a tile.
    pub fn usual_depth(&self) -> u32 {
        match self.matrices {
            Some((side, _)) => self.depth_on_matrices(side),
            None => (32 / self.problem.weight + 1).next_power_of_two().min(16),
        }
    }

    fn deepest(&self) -> u64 {
        self.problem.depths.iter().map(|own| own.1).max().unwrap_or(1)
    }

    fn is_nested(&self) -> bool {
        self.columns.len() > 1
    }

    /// The steps of the depth that cost as much as saving a tile's totals and reading them again.
    pub fn steps_for_totals(&self) -> u64 {
        let steps = self.area() / (self.rows + self.columns[0]);
        u64::from(if self.matrices.is_some() { (16 * steps).min(1024) } else { 4 * steps })
    }

    fn area(&self) -> u32 {
        self.rows * self.columns[0]
    }

    fn least_depth(&self) -> u32 {
        self.matrices.map_or(1, |(side, _)| side)
    }

    /// For one part of the depth.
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
}
