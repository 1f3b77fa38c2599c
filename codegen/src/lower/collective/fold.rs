//! Reductions and scans along a loop.

use rustc_hash::FxHashMap;

use super::{choose, rebuild, tree};
use crate::arena::Id;
use crate::lane::{Builder, Variable};
use crate::lower::memory::private::{Assignment, PrivateArray};
use crate::lower::{Lowering, Point, Tuple};
use crate::schedule::MatrixProduct;
use crate::tile::{LoopSet, Monoid, Scan, Sequence, Statement, Value};

/// A tuple that lives across the turns of a loop.
pub struct Accumulator<'a> {
    builder: &'a Builder,
    like: Tuple<'a>,
    variables: Vec<Id<Variable>>,
}

impl<'a> Accumulator<'a> {
    pub fn new(builder: &'a Builder, name: &str, initial: &Tuple<'a>) -> Self {
        let registers = initial.iter().flat_map(|field| field.registers());
        Self {
            builder,
            like: initial.clone(),
            variables: registers.map(|register| builder.variable(name, register)).collect(),
        }
    }

    pub fn get(&self) -> Tuple<'a> {
        rebuild(&self.like, self.variables.iter().map(|&variable| self.builder.get(variable)))
    }

    pub fn set(&self, tuple: &Tuple<'a>) {
        for (&variable, register) in
            self.variables.iter().zip(tuple.iter().flat_map(|field| field.registers()))
        {
            self.builder.set(variable, register);
        }
    }
}

/// The totals of a thread's rows so far. Rows share the fields that do not vary between them.
pub struct Running<'a> {
    fields: Vec<Accumulator<'a>>,
    /// By row and field, a position in `fields`.
    rows: Vec<Vec<usize>>,
}

impl<'a> Running<'a> {
    /// Rows that share no field, each at its `initial` tuple.
    pub fn new(builder: &'a Builder, name: &str, initial: &[Tuple<'a>]) -> Self {
        let fields = initial.iter().flatten().map(|&field| Accumulator::new(builder, name, &vec![field]));
        let mut numbers = 0..;
        let rows = initial.iter().map(|row| numbers.by_ref().take(row.len()).collect());
        Self { fields: fields.collect(), rows: rows.collect() }
    }

    pub fn get(&self) -> Vec<Tuple<'a>> {
        let fields: Vec<_> = self.fields.iter().map(|own| own.get()[0]).collect();
        self.rows.iter().map(|row| row.iter().map(|&at| fields[at]).collect()).collect()
    }

    pub fn set(&self, totals: &[Tuple<'a>]) {
        let mut next = 0;
        for (&at, &field) in self.rows.iter().flatten().zip(totals.iter().flatten()) {
            if at == next {
                self.fields[at].set(&vec![field]);
                next += 1;
            }
        }
    }
}

impl<'a> Lowering<'a> {
    /// The identity for each of `rows`.
    pub fn start_totals(
        &mut self,
        monoid: Id<Monoid>,
        parts: &[Sequence],
        rows: &[Point],
        masked: LoopSet,
    ) -> Running<'a> {
        let (kernel, identity) = (self.kernel, self.identity(monoid));
        let mut loops = vec![masked; identity.len()];
        for part in parts {
            let steps = self
                .dependencies
                .of_all([kernel.loops[part.span.over].coordinate].into_iter().chain(part.guard));
            for (all, own) in loops.iter_mut().zip(self.dependencies.of_fields(kernel, monoid, &part.items)) {
                *all = all.union(own).union(steps);
            }
        }
        let (mut fields, mut known) = (Vec::new(), FxHashMap::default());
        let rows = rows.iter().map(|&row| {
            let places = identity.iter().zip(&loops).enumerate().map(|(field, (&identity, &loops))| {
                let walked = parts.iter().map(|part| part.span.over).collect();
                *known.entry((field, self.project(row, loops.without(walked)))).or_insert_with(|| {
                    fields.push(Accumulator::new(
                        self.builder,
                        &kernel.monoids[monoid].name,
                        &vec![identity],
                    ));
                    fields.len() - 1
                })
            });
            places.collect()
        });
        Running { rows: rows.collect(), fields }
    }

    /// The loops past whose edges `monoid` must be given its identity, beside the one that it combines along.
    /// What is computed there is thrown away, but an index error would not be.
    pub fn masked_rows(&self, monoid: Id<Monoid>, result: Id<Value>) -> LoopSet {
        if self.kernel.monoid_reports(monoid) { self.dependencies.of(result) } else { LoopSet::default() }
    }

    /// The current tile's items for each of `rows`, slot by slot, with the identity past the edge, and past those of
    /// the loops `masked`.
    fn items(
        &mut self,
        monoid: Id<Monoid>,
        sequence: &'a Sequence,
        rows: &[Point],
        masked: LoopSet,
        identity: &Tuple<'a>,
    ) -> Vec<Tuple<'a>> {
        self.block(&sequence.body);
        self.prepare(sequence.items.iter().copied());
        let (over, mut items) = (sequence.span.over, Vec::new());
        for &row in rows {
            let points = self.along(&[row], over);
            for (item, &point) in self.items_at(monoid, &sequence.items, &points).iter().zip(&points) {
                items.push(choose(self.mask(masked.union(LoopSet::of(over)), point), item, identity));
            }
        }
        items
    }

    fn define_all(&mut self, results: &[Id<Value>], points: &[Point], tuples: Vec<Tuple<'a>>) {
        points.iter().zip(tuples).for_each(|(&point, tuple)| self.define_tuple(results, point, tuple));
    }

    /// Reduces a [sparse](crate::tile::Kernel::as_sparse) array in private memory. Gives each row's total in this thread.
    fn reduce_in_place(
        &mut self,
        monoid: Id<Monoid>,
        parts: &'a [Sequence],
        rows: &[Point],
    ) -> Option<Vec<Tuple<'a>>> {
        let (kernel, identity, [part]) = (self.kernel, self.identity(monoid), parts) else { return None };
        let (op, update) = kernel.as_sparse(monoid, &part.items)?;
        self.reserve_private(identity.len() * rows.len(), identity[0].dtype).then_some(())?;

        let (over, name) = (part.span.over, &kernel.monoids[monoid].name);
        let arrays = Vec::from_iter(rows.iter().map(|_| PrivateArray::new(self.builder, name, &identity)));
        let together = self.synchronises(&part.body, LoopSet::of(over));
        self.run_loop(&part.span, part.guard, together, |lowering| {
            lowering.block(&part.body);
            lowering.prepare(part.items.iter().copied());
            for (array, &row) in arrays.iter().zip(rows) {
                for point in lowering.along(&[row], over) {
                    let own = lowering.assignment(&update, point);
                    let happens = own.happens
                        & lowering.mask(
                            lowering.dependencies.of_all(part.items.iter().copied()).union(LoopSet::of(over)),
                            point,
                        );
                    let position = own.position.or_else(happens, 0);
                    array.set(Assignment {
                        happens,
                        position,
                        value: array.get(position).binary(op, own.value),
                    });
                }
            }
        });
        Some(arrays.iter().map(PrivateArray::elements).collect())
    }

    pub fn reduce(&mut self, statement: &'a Statement) {
        let Statement::Reduce { monoid, parts, results, .. } = statement else {
            unreachable!("it is a reduction")
        };
        let key = self.numbering.as_ref().map(|numbering| (self.schedule, numbering.first(results[0])));
        let earlier = key.and_then(|key| self.totals.get(&key)).filter(|totals| {
            totals
                .iter()
                .flat_map(|(_, own)| own)
                .flat_map(|field| field.registers())
                .all(|own| own.is_visible())
        });
        let totals = earlier.cloned().unwrap_or_else(|| {
            let rows = self.points(self.dependencies.of(results[0]));
            let totals = match MatrixProduct::of(self.kernel, statement, self.distributions, self.target) {
                Some(Ok(product)) => self.reduce_on_matrices(&product, &parts[0], &rows),
                Some(Err(_)) if self.spread(parts[0].span.over).threads() == 1 => {
                    self.reduce_in_steps(*monoid, &parts[0], results[0], &rows)
                }
                None if let ([part], Some(side)) = (&parts[..], self.seldom_side(&parts[0], results[0])) => {
                    self.reduce_run_by_run(*monoid, part, results[0], &rows, side)
                }
                _ => self.reduce_in_trees(*monoid, parts, results[0], &rows, true),
            };
            rows.into_iter().zip(totals).collect()
        });
        self.totals.extend(key.map(|key| (key, totals.clone())));
        totals.into_iter().for_each(|(point, total)| self.define_tuple(results, point, total));
    }

    /// Unless it `is_guarded`, the caller has tested the guards.
    pub(super) fn reduce_in_trees(
        &mut self,
        monoid: Id<Monoid>,
        parts: &'a [Sequence],
        result: Id<Value>,
        rows: &[Point],
        is_guarded: bool,
    ) -> Vec<Tuple<'a>> {
        let Monoid { commutative, builtin, .. } = &self.kernel.monoids[monoid];
        let (identity, spread) = (self.identity(monoid), self.spread(parts[0].span.over));
        if let Some(totals) = self.reduce_in_place(monoid, parts, rows) {
            return self.workgroup.reduce(&spread.of_threads(), totals, true, &self.combiner(monoid));
        }
        // Where order matters, each tile is combined across threads before the next. Otherwise that is done once.
        let by_tile = !commutative && spread.threads() > 1;
        let is_single = matches!(parts, [part] if self.spec.edges[part.span.over.index()].single_tile);
        let (mut totals, masked) = (Vec::new(), self.masked_rows(monoid, result));
        let running = self.start_totals(monoid, parts, if is_single { &[] } else { rows }, masked);
        for part in parts {
            let together = by_tile || self.synchronises(&part.body, LoopSet::of(part.span.over));
            self.run_loop(
                &part.span,
                part.guard.filter(|_| is_guarded && !is_single),
                together,
                |lowering| {
                    let items = lowering.items(monoid, part, rows, masked, &identity);
                    let combine = lowering.combiner(monoid);
                    totals = match by_tile {
                        true => lowering.workgroup.reduce(spread, items, true, &combine),
                        false => {
                            items.chunks(spread.values() as usize).map(|own| tree(own, &combine)).collect()
                        }
                    };
                    running.set(&Vec::from_iter(
                        running.get().iter().zip(&totals).map(|(old, tile)| combine(old, tile)),
                    ));
                },
            );
        }
        if !is_single {
            totals = running.get();
        }
        if by_tile {
            return totals;
        }
        self.workgroup.reduce(&spread.of_threads(), totals, builtin.is_none(), &self.combiner(monoid))
    }

    /// The results of `scan` in the current tile, where `rows` begin with `before`. `tell` is first given the tile's
    /// total for each.
    pub(super) fn scan_tile(
        &mut self,
        scan: &'a Scan,
        (rows, masked): (&[Point], LoopSet),
        before: Vec<Tuple<'a>>,
        tell: impl FnOnce(&Self, &[Tuple<'a>]),
    ) -> Vec<Tuple<'a>> {
        let identity = self.identity(scan.monoid);
        let items = self.items(scan.monoid, &scan.sequence, rows, masked, &identity);
        let (combine, spread) = (self.combiner(scan.monoid), self.spread(scan.sequence.span.over));
        let ordered = self.kernel.monoids[scan.monoid].builtin.is_none();
        let ascent = self.workgroup.ascend(spread, items.clone(), &identity, ordered, &combine);
        tell(self, &ascent.totals);
        let prefixes = ascent.descend(before, &combine);
        if scan.exclusive {
            return prefixes;
        }
        prefixes.iter().zip(&items).map(|(prefix, item)| combine(prefix, item)).collect()
    }

    pub fn scan(&mut self, scan: &'a Scan) {
        let Scan { monoid, sequence, start, results, body, links, .. } = scan;
        if let Some(links) = links {
            return self.scan_in_chain(scan, *links);
        }
        let (over, identity) = (sequence.span.over, self.identity(*monoid));
        let rows = self.points(self.dependencies.of(results[0]).without(LoopSet::of(over)));
        let masked = self.masked_rows(*monoid, results[0]).without(LoopSet::of(over));
        let carry = |&row: &Point| {
            let start = self.values(start, row);
            Accumulator::new(self.builder, "carry", &choose(self.mask(masked, row), &start, &identity))
        };
        let carries: Vec<_> = rows.iter().map(carry).collect();
        // A thread or a subgroup that has its rows to itself does not wait for the longest of the workgroup's.
        let together = (self.spread(over).threads() > 1 && !self.workgroup.is_subgroup(self.spread(over)))
            || [&sequence.body, body].into_iter().any(|block| self.synchronises(block, LoopSet::of(over)));
        self.run_loop(&sequence.span, None, together, |lowering| {
            let before: Vec<_> = carries.iter().map(Accumulator::get).collect();
            let prefixes = lowering.scan_tile(scan, (&rows, masked), before.clone(), |lowering, totals| {
                for ((carry, before), total) in carries.iter().zip(&before).zip(totals) {
                    carry.set(&lowering.combiner(*monoid)(before, total));
                }
            });
            lowering.define_all(results, &lowering.along(&rows, over), prefixes);
            lowering.block(body);
        });
    }
}
