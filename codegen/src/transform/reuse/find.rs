//! Finding a kernel's products, and giving each one loop for its rows, one for its columns and one for its depth.

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::scalar::Binary;
use crate::schedule::auto::tiles::Problem;
use crate::tile::*;

/// The loops that the rewrites add must still fit a [`LoopSet`].
const MOST_LOOPS: usize = 36;
/// A loop of this length fills its tiles well enough by itself. Shorter ones on one side are walked as one.
const LONG_SIDE: u64 = 512;
/// Where the inner of two reduced loops is whole blocks of this length, they keep their vectors when walked as one.
const BLOCK: u32 = 16;

/// In values for each element.
const LONG_EPILOGUE: usize = 10;

/// A reduction, by its loops.
#[derive(Clone, Copy)]
pub struct Product {
    pub depth: Id<Loop>,
    pub columns: Id<Loop>,
}

/// A call and its products, outer ones first.
#[derive(Clone)]
pub struct Reuse {
    pub call: Call,
    pub rows: Id<Loop>,
    pub products: Vec<Product>,
}

/// The loops that only one operand of a reduction has, and those that only another has.
struct Sides {
    depth: Id<Loop>,
    sides: [LoopSet; 2],
    steps: u64,
}

impl Call {
    /// Whether it has nothing but loops, reductions of one part, and stores.
    pub(super) fn has_plain_statements(&self) -> bool {
        !self.kernel.has(|own| match own {
            Statement::Reduce { parts, .. } => parts.len() > 1,
            _ => !matches!(own, Statement::For { .. } | Statement::Store { .. }),
        })
    }

    /// The same, and that it has no schedule.
    pub(super) fn is_plain(&self) -> bool {
        self.kernel.schedule.is_none() && self.kernel.loops.len() <= MOST_LOOPS && self.has_plain_statements()
    }

    pub(super) fn span_of(&self, over: Id<Loop>) -> Span {
        self.all_spans().into_iter().find(|span| span.over == over).expect("the loop runs")
    }

    /// The usual steps of `over`. A range that may be long is taken to be so if it is a chunk, which mostly is full.
    pub(super) fn usual_length(&self, over: Id<Loop>) -> u64 {
        let span = self.span_of(over);
        let bounded = span.range.bounds().and_then(|[start, end]| self.most_past(start, end));
        bounded.unwrap_or_else(|| self.typical_length(&span))
    }

    /// The least stride of a subscript of `access` that varies with `over`.
    pub(super) fn least_stride(
        &self,
        access: &Access,
        over: Id<Loop>,
        dependencies: &Dependencies,
    ) -> Option<u64> {
        let modes = access.subscripts.iter().zip(self.leaves(access.param));
        let moved = modes
            .filter(|(own, (leaves, _))| dependencies.of(own.value).contains(over) && leaves[0].extent > 1);
        moved.map(|(_, (leaves, _))| leaves[0].stride.unsigned_abs()).min()
    }
}

/// Every reduction of `body`, outer ones first.
pub fn reductions(body: &[Statement]) -> Vec<(&Statement, &Sequence)> {
    let mut found = Vec::new();
    walk(body, &mut |statement, _| {
        if let Statement::Reduce { parts, .. } = statement {
            found.push((statement, &parts[0]));
        }
    });
    found
}

/// The loads and inner results that the items of `part` are made of at each step, with the loops that choose them.
pub fn sources(kernel: &Kernel, part: &Sequence, dependencies: &Dependencies) -> Vec<(Id<Value>, LoopSet)> {
    let loops = |value: Id<Value>| match &kernel.values[value].op {
        Op::Load(access) => Some((value, dependencies.of_all(access.subscripts.iter().map(|own| own.value)))),
        Op::Result => Some((value, dependencies.of(value))),
        _ => None,
    };
    let all = kernel.closure(part.items.iter().copied()).into_iter().filter_map(loops);
    all.filter(|(_, loops)| loops.contains(part.span.over)).collect()
}

/// The best two sides of each reduction that has any.
fn all_sides(call: &Call) -> Vec<Sides> {
    let (kernel, direct) = (&call.kernel, Dependencies::direct(&call.kernel));
    let of_part = |(_, part): (_, &Sequence)| {
        let mut loops: Vec<_> = sources(kernel, part, &direct).into_iter().map(|own| own.1).collect();
        loops.dedup();
        let pairs = loops
            .iter()
            .enumerate()
            .flat_map(|(at, &a)| loops[..at].iter().map(move |&b| [b.without(a), a.without(b)]));
        let pairs = pairs.filter(|sides| sides.iter().all(|side| !side.is_empty())).map(|sides| {
            let sides = sides
                .map(|side| side.iter().filter(|&over| call.usual_length(over) > 1).collect::<LoopSet>());
            let steps = sides.iter().map(|&side| call.steps_of(side)).min().expect("there are two");
            Sides { depth: part.span.over, sides, steps }
        });
        // An operand that has both sides is read once, and would be most of the traffic.
        let has_both =
            |sides: &[LoopSet; 2], own: &LoopSet| sides.iter().all(|side| side.without(*own).is_empty());
        pairs
            .filter(|own| own.steps > 1 && !loops.iter().any(|loops| has_both(&own.sides, loops)))
            .max_by_key(|own| own.steps)
    };
    reductions(&kernel.body).into_iter().filter_map(of_part).collect()
}

impl Call {
    pub(super) fn steps_of(&self, loops: LoopSet) -> u64 {
        loops.iter().fold(1, |steps, over| steps.saturating_mul(self.usual_length(over)))
    }

    /// Makes one reduction of those that nest directly around one of the `depths`, as over channels and taps, unless the
    /// innermost is long and ragged.
    fn join_depths(&mut self, body: &mut [Statement], depths: LoopSet) -> Option<()> {
        for statement in body {
            let (mut loops, mut inner) = (Vec::new(), &*statement);
            while let Some(next) = self.only_item(inner) {
                loops.push(inner.blocks()[0].0.over);
                inner = next;
            }
            if let (Statement::Reduce { parts, .. }, false) = (inner, loops.is_empty()) {
                let (part, over) = (parts[0].clone(), parts[0].span.over);
                let has_blocks = self.loop_extent(over).is_multiple_of(BLOCK.into());
                loops.push(over);
                if depths.contains(over)
                    && (has_blocks || self.loop_extent(over) < 4 * u64::from(BLOCK))
                    && (1..=u32::MAX.into()).contains(&self.steps(&loops))
                {
                    let flat =
                        if has_blocks { self.flatten_blocks(&loops) } else { self.flatten(&loops).ok()? };
                    let Statement::Reduce { parts, .. } = statement else { unreachable!("it has an item") };
                    parts[0] = Sequence { span: Span::whole(flat), ..part };
                }
            }
            statement.blocks_mut().into_iter().try_for_each(|block| self.join_depths(block, depths))?;
        }
        Some(())
    }

    /// The reduction whose totals are the items of `statement`, if they have one monoid and whole axes.
    fn only_item<'s>(&self, statement: &'s Statement) -> Option<&'s Statement> {
        let Statement::Reduce { monoid, parts, .. } = statement else { return None };
        let (outer, kernel) = (&parts[0], &self.kernel);
        let [only @ Statement::Reduce { monoid: same, parts: inner, results, .. }] = &outer.body[..] else {
            return None;
        };
        let builtin = kernel.monoids[*monoid].builtin;
        ((monoid == same || (builtin.is_some() && builtin == kernel.monoids[*same].builtin))
            && outer.items.iter().map(|&item| kernel.uncast(item)).eq(results.iter().copied())
            && [outer.span.range, inner[0].span.range] == [Range::Whole; 2]
            && inner[0].guard == outer.guard)
            .then_some(only)
    }

    /// One loop for `loops`, of which the last is whole blocks. Its coordinate is a block's start plus a place in that.
    fn flatten_blocks(&mut self, loops: &[Id<Loop>]) -> Id<Loop> {
        let (&inner, outer) = loops.split_last().expect("there are several");
        let Loop { axis: length, coordinate, .. } = self.kernel.loops[inner];
        let axis = self.add_axis("items", self.steps(loops) as u32);
        let flat = self.add_loop("item", axis);
        let [rest, position] = self.kernel.build(|build| {
            let (step, blocks) = (build.coordinate(flat), build.extent(length) / BLOCK);
            [step / BLOCK / blocks, step / BLOCK % blocks * BLOCK + step % BLOCK].map(|own| own.id)
        });
        self.kernel.values[coordinate].op = Op::Cast(position);
        self.kernel.substitute_steps(outer, rest);
        flat
    }

    /// The one loop that stands for `side`.
    fn one_loop(&mut self, side: LoopSet) -> Option<Id<Loop>> {
        let (grid, body) = nest(&self.kernel.body);
        let inner =
            self.all_spans().into_iter().rfind(|span| side.contains(span.over) && !grid.contains(&span.over));
        let (joined, rest): (Vec<_>, Vec<_>) = grid.iter().partition(|&&over| side.contains(over));
        let longest = joined.iter().copied().max_by_key(|&over| self.loop_extent(over));
        let is_enough = |&over: &Id<Loop>| joined.len() == 1 || self.loop_extent(over) >= LONG_SIDE;
        if let Some(over) = inner.map(|span| span.over).or(longest.filter(is_enough)) {
            return Some(over);
        }
        let body = body.to_vec();
        let flat = self.flatten(&joined).ok().filter(|_| !joined.is_empty())?;
        self.kernel.body = nested(&[&rest[..], &[flat]].concat(), body);
        Some(flat)
    }
}

impl Kernel {
    /// Takes into the grid the loops over whole axes that are all that a loop over a range holds.
    fn widen_grid(&mut self) {
        if let (grid, [Statement::For { span, body }]) = nest(&self.body) {
            let (inner, body) = nest(body);
            self.body = nested(
                &[grid, inner].concat(),
                vec![Statement::For { span: span.clone(), body: body.to_vec() }],
            );
        }
    }
}

impl Reuse {
    /// `None` unless the heaviest product of `call` is large enough to gain from tiles.
    pub fn find(call: &Call) -> Option<Self> {
        let kernel = &call.kernel;
        let is_guarded_position = |&own: &Id<Value>| {
            matches!(kernel.values[own].op, Op::Load(Access { guard: Some(_), .. }))
                && kernel.dtype(own).is_integer()
        };
        let may_hide = |(statement, _): &(&Statement, _)| {
            kernel.used_by(std::slice::from_ref(statement)).iter().any(is_guarded_position)
        };
        (call.is_plain() && (!all_sides(call).is_empty() || reductions(&kernel.body).iter().any(may_hide)))
            .then_some(())?;
        let mut call = call.clone();
        call.kernel.widen_grid();
        let mut body = call.kernel.body.clone();
        // A needless guard would give a position, or an inner result, loops that it does not vary with.
        call.loosen_guards();
        call.join_depths(&mut body, all_sides(&call).iter().map(|own| own.depth).collect())?;
        call.kernel.body = body;

        let (found, dependencies) = (all_sides(&call), Dependencies::new(&call.kernel));
        let steps_at = |over: Id<Loop>| dependencies.of(call.kernel.loops[over].coordinate);
        let heaviest = found.iter().max_by_key(|own| {
            own.sides
                .iter()
                .fold(call.usual_length(own.depth), |all, &side| all.saturating_mul(call.steps_of(side)))
        })?;
        let reduced: LoopSet = reductions(&call.kernel.body).iter().map(|own| own.1.span.over).collect();
        let ranged = reduced
            .iter()
            .fold(LoopSet::default(), |all, over| all.union(steps_at(over).without(LoopSet::of(over))));
        let rows = heaviest.sides.into_iter().rev().max_by_key(|&side| {
            let has_range = side.iter().any(|over| call.span_of(over).range.bounds().is_some());
            let shared = found.iter().filter(|own| own.sides.contains(&side)).count();
            (shared, side.common(reduced).is_empty(), has_range, !side.common(ranged).is_empty())
        })?;
        // What chooses the range of the rows is the same for all of a tile.
        let choosing = rows.iter().fold(LoopSet::default(), |all, over| all.union(steps_at(over)));

        let mut chosen = FxHashMap::default();
        let mut one_loop = |call: &mut Call, side: LoopSet| {
            let is_apart =
                chosen.keys().all(|&other: &LoopSet| other == side || other.common(side).is_empty());
            is_apart.then(|| *chosen.entry(side).or_insert_with(|| call.one_loop(side))).flatten()
        };
        let mut reuse = Self { rows: one_loop(&mut call, rows)?, call, products: Vec::new() };
        for Sides { depth, sides, .. } in found {
            let other = sides.into_iter().find(|&side| side != rows).filter(|_| sides.contains(&rows));
            let columns = other.and_then(|side| one_loop(&mut reuse.call, side.without(choosing)));
            reuse.products.extend(columns.map(|columns| Product { depth, columns }));
        }
        reuse.products.iter().any(|product| reuse.pays(product)).then_some(reuse)
    }

    /// Short products are quicker from the cache, and so are narrow ones unless they stream a large operand.
    fn pays(&self, product: &Product) -> bool {
        let [rows, columns, depth] =
            [self.rows, product.columns, product.depth].map(|over| self.call.usual_length(over));
        let (narrow, wide) = (rows.min(columns), rows.max(columns));
        let steps = depth.saturating_mul(self.operands(product).into());
        (narrow >= 8 && wide >= 32 && steps >= 16) || (narrow >= 2 && wide >= 64 && depth >= 64)
    }

    pub fn part(&self, product: &Product) -> (&Statement, &Sequence) {
        let mut all = reductions(&self.call.kernel.body).into_iter();
        all.find(|(_, part)| part.span.over == product.depth).expect("a product is a reduction")
    }

    /// The most loads on one side of `product`.
    pub fn operands(&self, product: &Product) -> u32 {
        let all = sources(&self.call.kernel, self.part(product).1, &Dependencies::direct(&self.call.kernel));
        let on = |side| all.iter().filter(|own| own.1.contains(side)).count() as u32;
        on(self.rows).min(on(product.columns))
    }

    pub fn most_operands(&self) -> u32 {
        self.products.iter().map(|own| self.operands(own)).max().unwrap_or(1)
    }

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
        let sized = |over: Id<Loop>| (kernel.loops[over].dim, call.usual_length(over));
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
        let batch =
            Vec::from_iter(grid.iter().copied().filter(|&over| over != self.rows && over != columns[0]));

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

    /// Whether `over` walks a range from data, and is all that the grid holds.
    pub fn is_ragged(&self, over: Id<Loop>) -> bool {
        matches!(nest(&self.call.kernel.body).1, [Statement::For { span, .. }] if span.over == over && span.range.bounds().is_some())
    }

    /// Whether `product` sums, in f32, products of values that an f16 holds exactly.
    pub fn is_of_halves(&self, product: &Product) -> bool {
        let kernel = &self.call.kernel;
        let (Statement::Reduce { monoid, .. }, part) = self.part(product) else {
            unreachable!("a product is a reduction")
        };
        kernel.monoids[*monoid].builtin == Some(Builtin::Sum)
            && part.items.iter().all(|&item| multiplies_halves(kernel, item))
    }
}

/// Whether `item` is 0 or a product, in f32, of values that an f16 holds exactly.
pub fn multiplies_halves(kernel: &Kernel, item: Id<Value>) -> bool {
    match kernel.values[kernel.uncast(item)].op {
        Op::Select { then, otherwise, .. } => kernel.is_zero(otherwise) && multiplies_halves(kernel, then),
        Op::Binary(Binary::Mul, a, b) => [a, b].iter().all(|&own| narrow(kernel, own).is_some()),
        _ => false,
    }
}

/// What the f32 `value` is cast from, if an f16 holds all of that type.
pub fn narrow(kernel: &Kernel, value: Id<Value>) -> Option<Id<Value>> {
    let Op::Cast(inner) = kernel.values[kernel.uncast(value)].op else { return None };
    (kernel.dtype(value) == Dtype::F32
        && matches!(
            kernel.dtype(inner),
            Dtype::F16 | Dtype::I8 | Dtype::U8 | Dtype::I4 | Dtype::U4 | Dtype::Bool
        ))
    .then_some(inner)
}
