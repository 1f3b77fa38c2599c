//! Giving a kernel with products its tiles, its copies and a schedule for each statement.

use super::find::Reuse;
use super::ranges::{self, Ranges};
use super::untiled::Untiled;
use crate::arena::Id;
use crate::call::Call;
use crate::check::schedules_fit;
use crate::dtype::Dtype;
use crate::lane::Demand;
use crate::pass::TURN_LIMIT;
use crate::schedule::auto::tiles::Tiles;
use crate::schedule::{MatrixProduct, Shared, Staging, Tuning, excess};
use crate::target::Target;
use crate::tile::*;
use crate::transform::ranges::in_parts;
use crate::transform::{MAX_TURNS, Strategy, with};

pub const TILE: Strategy = Strategy {
    name: "stage the operands of products",
    because: None,
    find: |rewriter, part| {
        with(
            tiled(rewriter.reuse(part)?.clone(), rewriter.target, rewriter.tuning).ok(),
            |rewriter, call, part| {
                rewriter.dispatch(call, part.job);
                Ok(())
            },
        )
    },
};

/// Below this many workgroups, those with most work start first. With more, the last wave matters less than that
/// neighbours share operands in the cache.
const FEW_WAVES: u64 = 4096;
/// Sides up to this keep the order that they were written in, and so their shader while one of them grows.
const LONG_SIDE: u64 = 4096;

/// In the largest tiles that fit.
pub fn tiled(mut reuse: Reuse, target: &Target, tuning: &Tuning) -> Result<Call, Untiled> {
    let mut tiles = reuse.tiles(target, tuning).filling(target);
    loop {
        let mut own = reuse.clone();
        own.arrange(&tiles, tuning.range_workgroups).ok_or(Untiled::Ranges)?;
        own.schedule(&tiles).ok_or(Untiled::BothSides)?;
        if fits(&own.call, target, tiles.keeps_columns.then_some(own.rows)).ok_or(Untiled::Loops)? {
            return Ok(own.call);
        }
        tiles = tiles.smaller().ok_or(Untiled::NoRoom)?;
    }
}

impl Reuse {
    pub(super) fn tiles(&mut self, target: &Target, tuning: &Tuning) -> Tiles {
        self.share_dims();
        Tiles::largest(self.problem(), target, tuning)
    }

    /// Orders the grid, and gives the rows of a tile the same ranges.
    fn arrange(&mut self, tiles: &Tiles, range_workgroups: u64) -> Option<()> {
        let (rows, is_ragged, follow) =
            (self.rows, self.is_ragged(self.rows), ranges::follow_rows(&self.call.kernel, self.rows));
        let (mut grid, mut body) = {
            let (grid, body) = nest(&self.call.kernel.body);
            (grid, body.to_vec())
        };
        let columns: LoopSet = self.products.iter().map(|own| own.columns).collect();
        let call = &mut self.call;
        // A long side is the slower, so that a wave of workgroups has several tiles of both.
        grid.sort_by_key(|&over| {
            (over == rows || columns.contains(over))
                .then(|| std::cmp::Reverse(call.loop_extent(over).max(LONG_SIDE)))
        });
        let mut span = None;
        if is_ragged {
            let tiles_each = call.usual_length(rows).div_ceil(tiles.rows.into());
            let parts = (2 * tiles_each).max(range_workgroups / 4 * tiles_each / tiles.workgroups().max(1));
            let cut = in_parts(call, body.remove(0), parts.min(u32::MAX.into()) as u32, tiles.rows);
            let Statement::For { span: part, body: mut inner } = cut else { unreachable!("it was a loop") };
            let Statement::For { span: own, body: inner } = inner.remove(0) else {
                unreachable!("it was a loop")
            };
            grid.insert(grid.iter().take_while(|&&over| !columns.contains(over)).count(), part.over);
            (span, body) = (Some(own), inner);
        } else if follow {
            grid.remove(grid.iter().position(|&over| over == rows)?);
            let (chunk, range) = call.chunks(rows, tiles.rows.into(), u64::MAX, 1..=1);
            // Ranges mostly grow along the rows.
            call.kernel.loops[chunk].reversed = true;
            grid.insert(if tiles.workgroups() < FEW_WAVES { 0 } else { grid.len() }, chunk);
            span = Some(Span { over: rows, range });
        } else if tiles.keeps_columns {
            grid.remove(grid.iter().position(|&over| over == rows)?);
            let (chunk, range) = call.chunks(rows, tiles.rows.into(), 2 * tiles.resident, 1..=MAX_TURNS);
            grid.push(chunk);
            span = Some(Span { over: rows, range });
        }
        let mut ranges =
            Ranges::new(call, span.clone(), grid.iter().copied().collect::<LoopSet>().without(columns));
        ranges.rewrite(&mut body)?;
        let Ranges { mut before, replaced, .. } = ranges;
        for over in self
            .products
            .iter_mut()
            .flat_map(|own| [&mut own.columns, &mut own.depth])
            .chain([&mut self.rows])
        {
            *over = replaced.get(over).copied().unwrap_or(*over);
        }
        match span {
            Some(span) => before.push(Statement::For { span, body }),
            None => before = body,
        }
        ranges::settle(&mut before);
        self.call.kernel.body = nested(&grid, before);
        Some(())
    }

    fn schedule(&mut self, tiles: &Tiles) -> Option<()> {
        let whole = tiles.whole()?;
        for product in self.products.clone() {
            let (sides, dependencies) = ([self.rows, product.columns], Dependencies::new(&self.call.kernel));
            let mut statement = self.part(&product).0.clone();
            let again = self.call.kernel.unmask(&mut statement, sides, &dependencies);
            self.call
                .kernel
                .replace_loop(product.depth, [statement.clone()].into_iter().chain(again).collect());

            let Statement::Reduce { parts, .. } = &mut statement else {
                unreachable!("a product is a reduction")
            };
            let depth = self.call.kernel.loops[product.depth].dim;
            let held = tiles.problem.columns.iter().any(|own| own.0 == depth).then(|| tiles.totals(depth));
            self.stage(product, &mut parts[0], &whole, held.as_ref(), tiles.matrices.is_some())?;
            // One tile is computed whatever its guard, and without that it may be found equal to another.
            let is_single = self.call.greatest_length(&parts[0].span) <= tiles.extent(depth).into();
            parts[0].guard.take_if(|_| is_single);
            self.call.kernel.replace_loop(product.depth, vec![statement]);
        }
        let (kernel, dependencies) = (&self.call.kernel, Dependencies::new(&self.call.kernel));
        let mut body = kernel.body.clone();
        self.assign(&mut body, tiles, &dependencies, None);
        (self.call.kernel.body, self.call.kernel.schedule) = (body, Some(whole));
        Some(())
    }

    /// Gives each statement the layout of the columns that it has, or else the one `around` it.
    fn assign(
        &self,
        body: &mut [Statement],
        tiles: &Tiles,
        dependencies: &Dependencies,
        around: Option<Id<Dim>>,
    ) {
        let (kernel, all) = (&self.call.kernel, &tiles.problem.columns);
        for statement in body {
            let own = statement.blocks().first().map(|(span, _)| span.over);
            let product = self.products.iter().find(|product| Some(product.depth) == own);
            let loops = dependencies.of_all(statement.operands());
            let candidates = product.map(|own| own.columns).into_iter().chain(own).chain(loops.iter());
            let columns = candidates
                .map(|over| kernel.loops[over].dim)
                .find(|&dim| all.iter().any(|own| own.0 == dim))
                .or(around);
            statement
                .reschedule(columns.filter(|&dim| dim != all[0].0).map(|dim| tiles.totals(dim)).as_ref());
            statement
                .blocks_mut()
                .into_iter()
                .for_each(|block| self.assign(block, tiles, dependencies, columns));
        }
    }
}

/// Whether a thread and the device have room for `call`. `None` if its schedules do not go together. Matrices that do not
/// vary with the loop `walked` are loaded before it, and then leave their shared memory to the others.
pub fn fits(call: &Call, target: &Target, walked: Option<Id<Loop>>) -> Option<bool> {
    let (kernel, distributions) = (&call.kernel, schedules_fit(&call.kernel)?);
    let mut demands =
        Vec::from_iter(Shared::least_exchange(distributions[0].threads(), &[Dtype::F64]).arrays());
    let walk = walked.map(|over| (over, Dependencies::new(kernel)));
    let stays = |copy: &SharedCopy| {
        walk.as_ref().is_some_and(|(over, dependencies)| !dependencies.of(copy.results[0]).contains(*over))
    };
    for (time, (statement, part)) in (1..).zip(super::find::reductions(&kernel.body)) {
        let product = MatrixProduct::of(kernel, statement, &distributions, target).and_then(Result::ok);
        demands.extend(product.iter().flat_map(|own| own.demands(part, time, stays)));
        for copy in part.copies().filter(|_| product.is_none()) {
            let fields = Vec::from_iter(copy.values.iter().map(|&own| kernel.dtype(own)));
            let tensor = Shared {
                lifetime: time..time + 1,
                ..Staging::of(kernel, copy, &distributions).tensor(&fields)
            };
            demands.extend(tensor.arrays());
        }
    }
    (call.sure_turns(nest(&kernel.body).1, &distributions[0]) <= TURN_LIMIT).then_some(())?;
    Some(
        excess(kernel, &distributions, target).is_none()
            && Demand::total_bytes(&demands) <= target.shared_bytes.into(),
    )
}
