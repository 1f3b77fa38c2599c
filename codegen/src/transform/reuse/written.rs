//! Products under a written schedule that has no copies. The schedule alone says what is reused, so that a row's bits do
//! not depend on the extents.

use super::find::{Product, Reuse, reductions, sources};
use super::tile::fits;
use crate::call::Call;
use crate::schedule::auto::tiles::Tiles;
use crate::schedule::{Distribution, Tuning, excess};
use crate::target::Target;
use crate::tile::*;
use crate::transform::{Part, Rewriter, Strategy, with};

pub const STAGE_WRITTEN: Strategy = Strategy {
    name: "stage operands under a written schedule",
    because: None,
    find: |rewriter, part| {
        with(rewriter.staged(&part.call), |rewriter, call, part| {
            rewriter.parts.push(Part { call, ..part });
            Ok(())
        })
    },
};

impl Rewriter<'_> {
    fn staged(&self, call: &Call) -> Option<Call> {
        let (kernel, whole) = (&call.kernel, self.written(call)?);
        let is_regular =
            whole.tile.iter().map(|own| own.1).chain([whole.thread_count()]).all(u32::is_power_of_two);
        (is_regular && call.has_plain_statements() && !kernel.has_own_schedules()).then_some(())?;
        let (distribution, dependencies) = (call.distribution(), Dependencies::new(kernel));
        let spread = |over| distribution.spread(kernel.loops[over].dim);
        let product = |(statement, part): (&Statement, &Sequence)| {
            let tiled =
                dependencies.of(statement.results()[0]).iter().filter(|&over| spread(over).extent() > 1);
            let (sides, depth) = (<[_; 2]>::try_from(Vec::from_iter(tiled)).ok()?, part.span.over);
            let read = sources(kernel, part, &dependencies);
            let is_shared = |[own, other]: [_; 2]| {
                spread(other).threads() > 1
                    && read.iter().any(|(_, loops)| loops.contains(own) && !loops.contains(other))
            };
            let is_whole = spread(depth).threads() == 1 && spread(depth).extent() > 1 && part.body.is_empty();
            (is_whole && is_shared(sides) && is_shared([sides[1], sides[0]]))
                .then_some((sides[0], Product { depth, columns: sides[1] }))
        };
        let found = Vec::from_iter(reductions(&kernel.body).into_iter().filter_map(product));
        let mut call = (!found.is_empty()).then(|| call.clone())?;
        for (rows, product) in found {
            let mut reuse = Reuse { call, rows, products: vec![product] };
            let mut statement = reuse.part(&product).0.clone();
            let Statement::Reduce { parts, .. } = &mut statement else {
                unreachable!("a product is a reduction")
            };
            reuse.stage(product, &mut parts[0], &whole, None, self.target.matrix_side.is_some())?;
            reuse.call.kernel.replace_loop(product.depth, vec![statement]);
            call = reuse.call;
        }
        (fits(&call, self.target, None)? && call.kernel.stages_operands()).then_some(call)
    }
}

/// What `tuning` would choose for the products of `call`, if that can be written as its schedule.
pub fn written_tiles(call: &Call, target: &Target, tuning: &Tuning) -> Option<Schedule> {
    let reuse = Reuse::find(&call.with_body(call.kernel.body.clone())).ok()?;
    let problem = Some(reuse.problem())
        .filter(|own| own.columns.len() == 1 && reuse.call.kernel.loops.len() == call.kernel.loops.len())?;
    let schedule = Tiles::largest(problem, target, tuning).filling(target).whole()?;
    let distribution = Distribution::new(&schedule.tile, &schedule.threads).ok()?;
    let kernel = Kernel { schedule: Some(schedule), ..call.kernel.clone() };
    excess(&kernel, &[distribution], &Target::PORTABLE).is_none().then(|| kernel.schedule.clone()).flatten()
}
