//! Random kernels. They compute in u32, so every executor must agree to the bit.

mod affine;
mod loops;
mod products;
mod staging;
mod tensors;

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::check::check;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;
use fastrand::Rng;

use crate::case::{Argument, Case};
use crate::schedules;

/// Each has an axis and a dim. The last axis may be cut into segments, one for each position of the first.
pub const DIMS: usize = 3;

/// What a kernel is made to try.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Its statements each have tensors of their own, but for merges.
    Plain,
    /// Its statements meet in a tensor that they read and assign.
    Revisiting,
    /// It loads and stores through affine subscripts, on axes long enough to have tiles away from their edges.
    Stencil,
    /// It is one loop over the first axis, which can be cut anywhere, and is rich in merges.
    Divisible,
    /// Its statements have schedules of their own, in which threads may share elements, and its operands are copied.
    Staged,
    /// It has sequential loops, and ranges from data.
    Looping,
    /// It reuses its operands, and has no schedule.
    Product,
    /// The same, and often with so many rows that an operand is worth repacking.
    TallProduct,
}

/// No axis of a divisible kernel is longer than this, but the first.
pub const SHORT: u32 = 48;

struct Generator {
    kind: Kind,
    rng: Rng,
    kernel: Kernel,
    arguments: Vec<Argument>,
    /// By axis.
    extents: Vec<u32>,
    segments: Option<Id<Param>>,
    /// The tile's factors and the threads' share of them, if the kernel has a schedule.
    tile: Option<(Vec<Vec<u32>>, Vec<u32>)>,
    statements_left: u32,
    assigned: Vec<Id<Param>>,
    merged: Vec<Id<Param>>,
    revisits: u32,
    has_fault: bool,
    overruns: bool,
    /// How often the operands of products are read.
    reads: u64,
    /// Whether the float operands of products hold one.
    has_infinity: bool,
    iterations_left: u32,
    /// The loops around the statement that is being made, which may take no step.
    ragged: Vec<Id<Loop>>,
}

/// What a statement can see.
#[derive(Clone, Default)]
struct Scope {
    loops: Vec<Id<Loop>>,
    /// Those that a store leaves out: over segments, inside a loop over their items, or sequential.
    unnamed: Vec<Id<Loop>>,
    /// How many of the loops are sequential.
    iterations: u32,
    results: Vec<Id<Value>>,
}

impl Scope {
    /// The loops that a store must name.
    fn named(&self) -> Vec<Id<Loop>> {
        self.loops.iter().copied().filter(|&over| !self.unnamed.contains(&over)).collect()
    }
}

pub fn case(seed: u64, kind: Kind) -> Case {
    let mut rng = Rng::with_seed(seed);
    loop {
        let Generator { kernel, arguments, revisits, overruns, reads, .. } = generate(seed, rng.fork(), kind);
        // Many revisits are races, and many results are used where they are not held. So those kernels are tried until
        // the checker accepts one.
        let is_fit = match kind {
            Kind::Revisiting => revisits > 0 && check(&kernel).is_ok(),
            Kind::Staged => Schedules::of(&kernel).all().len() > 1 && check(&kernel).is_ok(),
            // They are large, and most would have more tensors than a device binds.
            Kind::Looping => {
                let tensors =
                    kernel.params.iter().filter(|(_, own)| !matches!(own.role, Role::Extent(_))).count();
                tensors <= if seed.is_multiple_of(4) { 7 } else { 28 }
                    && has_open_loop(&kernel)
                    && check(&kernel).is_ok()
            }
            // More would be slow to simulate.
            Kind::Product | Kind::TallProduct => reads <= 300_000,
            _ => true,
        };
        if is_fit {
            let mut case = Case::new(&kernel, arguments);
            case.overruns = overruns;
            return case;
        }
    }
}

fn has_open_loop(kernel: &Kernel) -> bool {
    let mut found = !kernel.iterations().is_empty();
    walk(&kernel.body, &mut |statement, _| {
        found |= statement.blocks().iter().any(|(span, _)| matches!(span.range, Range::Data { .. }));
    });
    found
}

fn extents(rng: &mut Rng, kind: Kind) -> [u32; DIMS] {
    let mut extents =
        [(); DIMS].map(|()| rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 8, 9, 12, 13, 16, 16, 17, 24, 33]).unwrap());
    match kind {
        Kind::Stencil => {
            extents = [rng.u32(1..=2), rng.choice([2, 3, 5, 8, 11]).unwrap(), rng.u32(16..=80) * 4];
            extents[2] += rng.choice([0, 0, 1, 3]).unwrap();
            rng.shuffle(&mut extents);
        }
        Kind::Divisible => extents = [rng.u32(SHORT + 1..3 * SHORT), rng.u32(1..=6), rng.u32(1..=6)],
        // Long enough for several passes.
        _ if rng.bool() => {
            let long = rng.choice([600, 600, 1024, 2049, 5000]).unwrap();
            extents = extents.map(|_| rng.u32(1..=if long > 1024 { 2 } else { 4 }));
            extents[rng.choice([0, 1, 2, 2]).unwrap()] = long;
        }
        _ => {}
    }
    extents
}

fn generate(seed: u64, mut rng: Rng, kind: Kind) -> Generator {
    let is_product = matches!(kind, Kind::Product | Kind::TallProduct);
    let mut generator = Generator {
        kind,
        extents: extents(&mut rng, kind).into(),
        rng,
        kernel: Kernel { name: format!("random_{seed}"), ..Kernel::default() },
        arguments: Vec::new(),
        segments: None,
        tile: None,
        statements_left: if kind == Kind::Revisiting { 6 } else { 3 },
        assigned: Vec::new(),
        merged: Vec::new(),
        revisits: 0,
        has_fault: false,
        overruns: false,
        reads: 0,
        has_infinity: is_product && seed.is_multiple_of(5),
        iterations_left: 3,
        ragged: Vec::new(),
    };
    if is_product {
        generator.kernel.name = format!("product_{seed}");
        generator.extents.clear();
        generator.kernel.body = generator.products();
        return generator;
    }
    generator.signature();
    generator.kernel.body = if kind == Kind::Divisible {
        let over = generator.kernel.new_loop(Id::new(0), Id::new(0));
        let scope = Scope { loops: vec![over], ..Scope::default() };
        let body = [vec![generator.merge(&scope)], generator.block(scope)].concat();
        vec![Statement::For { span: Span::whole(over), body }]
    } else {
        generator.block(Scope::default())
    };
    generator
}

impl Generator {
    fn signature(&mut self) {
        for (name, extent) in ["a", "b", "c"].into_iter().zip(self.extents.clone()) {
            let axis = self.kernel.axis(&name.to_uppercase());
            self.kernel.dims.push(Dim { name: name.into() });
            self.param(Role::Extent(axis), Dtype::U32, Vec::new(), Argument::Extent(extent as usize));
        }
        let (count, items) = (self.extents[0], self.extents[DIMS - 1]);
        if count > 0 && self.kind != Kind::Divisible && self.rng.u8(..3) == 0 {
            let mut offsets: Vec<_> = (1..count)
                .map(|_| self.rng.u32(..=items).min(self.rng.u32(..=items)))
                .chain([0, items])
                .collect();
            offsets.sort();
            let (role, shape) =
                (Role::Segments { count: Id::new(0), items: Id::new(DIMS - 1) }, vec![self.axis(count + 1)]);
            self.segments = Some(self.param(role, Dtype::U32, shape, Argument::Segments(offsets)));
        }
        if self.kind == Kind::Staged || self.rng.bool() {
            let factors = self.tile_factors();
            let thread_factors = schedules::thread_factors(&mut self.rng, &factors);
            let threads = schedules::thread_value_layout(
                &mut self.rng,
                &factors,
                &thread_factors,
                self.kind == Kind::Staged,
            );
            let tile =
                self.kernel.dims.ids().zip(factors.iter().map(|factors| factors.iter().product())).collect();
            self.kernel.schedule = Some(Schedule { tile, threads, location: Location::default() });
            self.tile = Some((factors, thread_factors));
        }
    }

    /// A tile that does not leave nearly every thread of a large grid idle, which is slow to simulate.
    fn tile_factors(&mut self) -> Vec<Vec<u32>> {
        let steps: u32 = self.extents[..DIMS].iter().product();
        loop {
            let factors = schedules::tile(&mut self.rng, DIMS);
            let padded = factors
                .iter()
                .zip(&self.extents)
                .map(|(own, extent)| extent.next_multiple_of(own.iter().product()));
            if padded.product::<u32>() <= 2 * steps + 4096 {
                return factors;
            }
        }
    }

    fn with(&mut self, value: Id<Value>, op: Binary, constant: u32) -> Id<Value> {
        let constant = self.kernel.literal(constant);
        self.kernel.binary(op, value, constant)
    }

    fn guard(&mut self, value: Id<Value>) -> Option<Id<Value>> {
        let remainder = self.with(value, Binary::Rem, 3);
        (self.rng.u8(..4) == 0).then(|| self.with(remainder, Binary::Ne, 0))
    }

    fn sources(&mut self, scope: &Scope, guard: Option<Id<Value>>) -> Vec<Access> {
        if self.rng.u8(..8) < if self.kind == Kind::Stencil { 7 } else { 1 } {
            return self.stencil(scope, guard);
        }
        let access = if self.kind == Kind::Revisiting && self.rng.bool() {
            self.revisit(scope).unwrap_or_else(|| self.assignable(Role::InOut, scope))
        } else {
            let (indexed, dtype) = (self.rng.u8(..4) == 0, self.dtype());
            let subscripts = self.subscripts(scope, indexed);
            self.element(Role::In, dtype, &subscripts)
        };
        vec![Access { guard, ..access }]
    }

    /// Loads, mixed with all that is in scope.
    fn expression(&mut self, scope: &Scope) -> Id<Value> {
        let mut value = self.kernel.literal(self.rng.u32(..9));
        for term in scope
            .loops
            .iter()
            .map(|&over| self.kernel.loops[over].coordinate)
            .chain(scope.results.iter().copied())
            .collect::<Vec<_>>()
        {
            let scaled = self.with(value, Binary::Mul, 5);
            value = self.kernel.binary(Binary::Add, scaled, term);
        }
        let guard = self.guard(value);
        for access in self.sources(scope, guard) {
            let loaded = self.kernel.load(access);
            let (scaled, loaded) =
                (self.with(value, Binary::Mul, 3), self.kernel.convert(loaded, Dtype::U32));
            value = self.kernel.binary(Binary::Xor, scaled, loaded);
        }
        value
    }

    /// Composition of maps `x -> a * x + b`, which does not commute.
    fn composition(&mut self) -> Id<Monoid> {
        let kernel = &mut self.kernel;
        let [a, b, c, d] = [(); 4].map(|()| kernel.value(Op::Operand, Dtype::U32));
        let [scale, shift] = [a, b].map(|earlier| kernel.binary(Binary::Mul, earlier, c));
        let (combined, identity) =
            (vec![scale, kernel.binary(Binary::Add, shift, d)], vec![kernel.literal(1), kernel.literal(0)]);
        let (left, right) = (vec![a, b], vec![c, d]);
        kernel.monoids.push(Monoid {
            name: "composition".into(),
            builtin: None,
            commutative: false,
            identity,
            left,
            right,
            combined,
        })
    }

    fn monoid(&mut self, item: Id<Value>) -> (Id<Monoid>, Vec<Id<Value>>) {
        match self
            .rng
            .choice([Some(Builtin::Sum), Some(Builtin::Sum), Some(Builtin::Max), None, None])
            .unwrap()
        {
            Some(builtin) => (self.kernel.builtin_monoid(builtin, Dtype::U32.into()), vec![item]),
            // An odd scale, so that early items are never multiplied away.
            None => (self.composition(), vec![self.with(item, Binary::Or, 1), item]),
        }
    }

    /// A loop on a dim that is free, and the scope inside it.
    fn enter(&mut self, scope: &Scope, may_be_ragged: bool) -> Option<(Span, Scope)> {
        let walking =
            |dim: usize| scope.loops.iter().copied().find(|&over| self.kernel.loops[over].dim.index() == dim);
        let free: Vec<_> = (0..DIMS).filter(|&dim| walking(dim).is_none()).collect();
        let (segment, dim) =
            (walking(0), if self.rng.bool() { *free.first()? } else { self.rng.choice(free)? });
        let (over, mut inside) = (self.kernel.new_loop(Id::new(dim), Id::new(dim)), scope.clone());
        inside.loops.push(over);
        if let Some(range) = self.range(over, scope) {
            // It stays there after its loop, which only makes faults rarer.
            self.ragged.push(over);
            return Some((Span { over, range }, inside));
        }
        let Some((offsets, segment)) =
            self.segments.zip(segment).filter(|_| may_be_ragged && dim == DIMS - 1)
        else {
            return Some((Span::whole(over), inside));
        };
        inside.unnamed.push(segment);
        Some((Span { over, range: self.kernel.segment(offsets, segment) }, inside))
    }

    fn sequence(&mut self, span: Span, scope: &mut Scope) -> (Id<Monoid>, Sequence, Vec<Id<Value>>) {
        let mut body = self.operands(scope);
        if self.rng.u8(..4) == 0 {
            body.extend(self.reduction(scope));
        }
        body.extend(self.iteration(scope, false));
        let item = self.expression(scope);
        let (monoid, items) = self.monoid(item);
        let results = items.iter().map(|_| self.kernel.value(Op::Result, Dtype::U32)).collect();
        (monoid, Sequence::new(span, body, items), results)
    }

    /// A reduction, if a dim is free. One with a schedule of its own often hands its results on.
    fn reduction(&mut self, scope: &mut Scope) -> Vec<Statement> {
        let Some((span, mut inside)) = self.enter(scope, true) else { return Vec::new() };
        let (monoid, sequence, results) = self.sequence(span, &mut inside);
        scope.results.extend(&results);
        let schedule = self.own_schedule(&inside);
        let sending = schedule.clone().filter(|_| self.rng.u8(..4) > 0);
        let copy = sending.map(|schedule| self.copy(results.clone(), schedule, scope));
        [Statement::Reduce { monoid, parts: vec![sequence], results, schedule }]
            .into_iter()
            .chain(copy)
            .collect()
    }

    fn scan(&mut self, scope: &Scope) -> Option<Statement> {
        let (span, mut inside) = self.enter(scope, self.kind == Kind::Looping)?;
        self.kernel.loops[span.over].reversed = self.rng.u8(..3) == 0;
        let (monoid, sequence, results) = self.sequence(span, &mut inside.clone());
        inside.results.extend(&results);
        let (start, exclusive) = (self.kernel.monoids[monoid].identity.clone(), self.rng.bool());
        let (schedule, mut store) = (self.own_schedule(&inside), self.store(&inside));
        store.reschedule(schedule.as_ref());
        Some(Statement::Scan(Scan {
            monoid,
            sequence,
            exclusive,
            start,
            results,
            body: vec![store],
            schedule,
            links: None,
        }))
    }

    fn store(&mut self, scope: &Scope) -> Statement {
        let role = if self.rng.bool() { Role::Out } else { Role::InOut };
        let access = self.revisit(scope).unwrap_or_else(|| self.assignable(role, scope));
        let (mut value, dtype) = (self.expression(scope), self.kernel.stored(access.param));
        if role == Role::InOut {
            let old = self.kernel.load(access.clone());
            let old = self.kernel.convert(old, Dtype::U32);
            value = self.kernel.binary(Binary::Add, value, old);
        }
        let access = Access { guard: self.guard(value), ..access };
        let value = self.with(value, Binary::Rem, 251);
        let (value, schedule) = (self.kernel.convert(value, dtype), self.own_schedule(scope));
        Statement::Store { access, value, location: Location::default(), schedule }
    }

    fn merge(&mut self, scope: &Scope) -> Statement {
        let (item, indexed) = (self.expression(scope), self.rng.u8(..5) > 0);
        let (again, guard) = (self.merged_again(scope), self.guard(item));
        // Most loops of this kind take only the merges that atomics carry out.
        let is_atomic = self.kind == Kind::Looping && again.is_none() && self.rng.u8(..4) > 0;
        let mut dtype =
            again.as_ref().map(|again| self.kernel.stored(again.param)).unwrap_or_else(|| self.dtype());
        let mut builtin =
            self.rng.choice([Builtin::Sum, Builtin::Sum, Builtin::Min, Builtin::Max, Builtin::Last]);
        builtin = builtin.filter(|_| self.rng.u8(..6) > 0);
        if is_atomic {
            (dtype, builtin) =
                (Dtype::U32, builtin.filter(|&own| own != Builtin::Last).or(Some(Builtin::Sum)));
        }
        let (monoid, items) = match builtin {
            None if again.is_none() => {
                dtype = Dtype::U32;
                self.monoid(item)
            }
            builtin => {
                let builtin = builtin.unwrap_or(Builtin::Last);
                // Small enough for a float sum to be exact.
                let small = self.with(item, Binary::Rem, if dtype == Dtype::Bool { 2 } else { 113 });
                let ty = match builtin {
                    Builtin::Sum if self.kind == Kind::Divisible && dtype == Dtype::F32 => Dtype::F64,
                    Builtin::Sum => dtype.accumulator(),
                    _ => dtype,
                };
                (self.kernel.builtin_monoid(builtin, ty.into()), vec![self.kernel.convert(small, ty)])
            }
        };
        let mut targets = Vec::from_iter(again);
        if targets.is_empty() {
            let subscripts = self.subscripts(scope, indexed);
            targets.extend(items.iter().map(|_| self.element(Role::InOut, dtype, &subscripts)));
            self.merged.push(targets[0].param);
        }
        targets.iter_mut().for_each(|target| target.guard = guard);
        Statement::Merge(Merge {
            monoid,
            targets,
            items,
            unordered: self.rng.bool() && self.kernel.monoids[monoid].commutative,
            location: Location::default(),
            schedule: self.own_schedule(scope),
        })
    }

    fn block(&mut self, mut scope: Scope) -> Vec<Statement> {
        let mut body = if scope.loops.is_empty() { Vec::new() } else { self.operands(&mut scope) };
        loop {
            let has_loops = !scope.loops.is_empty();
            body.extend(self.iteration(&mut scope, true));
            let statement = match self.rng.u8(..if has_loops { 14 } else { 8 }) {
                0..5 => self
                    .enter(&scope, true)
                    .map(|(span, inside)| Statement::For { span, body: self.block(inside) }),
                5 if self.statements_left > 0 => self.scan(&scope),
                6 | 7 if self.statements_left > 0 => {
                    let mut statements = self.reduction(&mut scope);
                    let last = statements.pop();
                    body.extend(statements);
                    last
                }
                8..11 => Some(self.merge(&scope)),
                12 if self.kind == Kind::Divisible => Some(self.merge(&scope)),
                11 => return [body, self.restaged_store(&mut scope)].concat(),
                _ => Some(self.store(&scope)),
            };
            let writes = statement
                .as_ref()
                .is_some_and(|statement| !matches!(statement, Statement::Reduce { .. } | Statement::Copy(_)));
            self.statements_left = self.statements_left.saturating_sub(statement.is_some().into());
            body.extend(statement);
            let goes_on = self.rng.u8(..4) < if self.kind == Kind::Revisiting { 3 } else { 1 };
            if writes && (self.statements_left == 0 || !goes_on) {
                return body;
            }
        }
    }
}
