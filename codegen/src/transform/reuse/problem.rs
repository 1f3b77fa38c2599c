//! What the choice of tiles needs to know of a kernel's products.

use rustc_hash::FxHashMap;

use super::find::{Product, Reuse, reductions};
use crate::arena::Id;
use crate::schedule::auto::tiles::Problem;
use crate::tile::*;

/// In values for each element.
const LONG_EPILOGUE: usize = 10;

impl Reuse {
    /// Gives the columns and the depths dims of their own, one for all loops that are as deep and as long.
    pub fn share_dims(&mut self) {
        let tiled: LoopSet = self.products.iter().flat_map(|own| [own.columns, own.depth]).collect();
        let mut keys = Vec::new();
        walk(&self.call.kernel.body, &mut |statement, spans| {
            keys.extend(
                statement
                    .blocks()
                    .iter()
                    .map(|(span, _)| (span.over, (self.call.usual_length(span.over), spans.len()))),
            );
        });
        let (kernel, mut dims) = (&mut self.call.kernel, FxHashMap::default());
        for (over, key) in keys {
            let dim = kernel.dims[kernel.loops[over].dim].clone();
            kernel.loops[over].dim = match tiled.contains(over) {
                true => *dims.entry(key).or_insert_with(|| kernel.dims.push(dim)),
                false => kernel.dims.push(dim),
            };
        }
    }

    /// What the tiles are chosen from.
    pub fn problem(&self) -> Problem {
        let (call, kernel, direct) = (&self.call, &self.call.kernel, Dependencies::direct(&self.call.kernel));
        // A depth that has been split counts whole, so that it gets the tiles which it was split for.
        let split = self.products.iter().find_map(|own| match call.span_of(own.depth).range {
            Range::Chunk { chunk, .. } => Some((own.depth, chunk)),
            _ => None,
        });
        let (whole, parts) = split.unzip();
        let sized = |over: Id<Loop>| {
            (
                kernel.loops[over].dim,
                if whole == Some(over) { call.loop_extent(over) } else { call.usual_length(over) },
            )
        };
        let distinct = |loops: Vec<Id<Loop>>| {
            let all = Vec::from_iter(loops.into_iter().map(sized));
            Vec::from_iter(
                all.iter()
                    .enumerate()
                    .filter(|&(at, own)| all[..at].iter().all(|other| other.0 != own.0))
                    .map(|own| *own.1),
            )
        };
        let (grid, depths) =
            (nest(&kernel.body).0, distinct(self.products.iter().map(|own| own.depth).collect()));
        let mut columns: Vec<_> = self.products.iter().map(|own| own.columns).collect();
        columns.sort_by_key(|over| {
            (!grid.contains(over), depths.iter().any(|own| own.0 == kernel.loops[*over].dim))
        });
        let batch = Vec::from_iter(
            grid.iter()
                .copied()
                .filter(|&over| over != self.rows && over != columns[0] && Some(over) != parts),
        );

        let uses = kernel.uses();
        let written = uses.iter().filter(|own| matches!(own.kind, UseKind::Store));
        let written = written.max_by_key(|own| call.steps_of(own.loops)).map(|own| own.access);
        let strides =
            written.map(|own| [self.rows, columns[0]].map(|over| call.least_stride(own, over, &direct)));
        let is_held =
            |&&own: &&Id<Value>| [self.rows, columns[0]].iter().all(|&side| direct.of(own).contains(side));
        let words = reductions(&kernel.body)
            .into_iter()
            .flat_map(|own| own.0.results())
            .filter(is_held)
            .map(|&own| kernel.dtype(own).size().div_ceil(4));
        let weight = |product: &Product| {
            let steps = LoopSet::from_iter([self.rows, product.columns, product.depth]);
            let is_work = |&own: &Id<Value>| {
                steps.without(direct.of(own)).is_empty()
                    && !matches!(kernel.values[own].op, Op::Cast(_) | Op::Select { .. } | Op::Load(_))
            };
            let (Statement::Reduce { monoid, .. }, part) = self.part(product) else {
                unreachable!("a product is a reduction")
            };
            let combining = kernel.by_field(*monoid).map_or(8, |fields| fields.len());
            (kernel.closure(part.items.iter().copied()).into_iter().filter(is_work).count() + combining)
                as u32
        };
        let operands = self.most_operands();
        Problem {
            rows: sized(self.rows),
            is_parallel: [self.rows, columns[0]].map(|over| grid.contains(&over) || self.is_ragged(over)),
            columns: distinct(columns.clone()),
            depths,
            batch: call.steps(&batch),
            parts: parts.map_or(1, |over| call.loop_extent(over)),
            rows_lead: matches!(strides, Some([Some(rows), Some(columns)]) if rows < columns),
            written_bytes: written.map_or(4, |own| kernel.stored(own.param).size()),
            totals: words.sum::<u32>().next_power_of_two() * if operands > 2 { 2 } else { 1 },
            has_long_epilogue: self.has_long_epilogue(columns[0]),
            operands,
            weight: self.products.iter().map(weight).max().unwrap_or(1),
            has_halves: self.products.iter().any(|own| self.is_of_halves(own)),
            is_alone: call.all_spans().iter().all(|span| span.range == Range::Whole)
                && call.all_spans().len() == grid.len() + 1,
        }
    }

    /// Whether the stores compute much for each element.
    fn has_long_epilogue(&self, columns: Id<Loop>) -> bool {
        let (kernel, direct, mut stored) =
            (&self.call.kernel, Dependencies::direct(&self.call.kernel), Vec::new());
        walk(&kernel.body, &mut |statement, _| {
            stored.extend(statement.written().first().map(|_| statement.operands()))
        });
        let is_each =
            |&own: &Id<Value>| [self.rows, columns].iter().all(|&side| direct.of(own).contains(side));
        kernel.closure(stored.into_iter().flatten()).into_iter().filter(is_each).count() > LONG_EPILOGUE
    }
}
