//! Random kernels. They compute in u32, so every executor must agree to the bit.

use cosize::{Dtype, OutOfRange};
use cosize_codegen::arena::Id;
use cosize_codegen::check::check;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;
use fastrand::Rng;

use crate::case::{Argument, Case, Data};
use crate::schedules;

/// Each has an axis and a dim. The last axis may be cut into segments, one for each position of the first.
const DIMS: usize = 3;

struct Generator {
    rng: Rng,
    kernel: Kernel,
    arguments: Vec<Argument>,
    extents: [u32; DIMS],
    segments: Option<Id<Param>>,
    /// The tile's factors and the threads' share of them, if the kernel has a schedule.
    tile: Option<(Vec<Vec<u32>>, Vec<u32>)>,
    statements_left: u32,
    /// The tensors that several statements may read and assign, if the kernel is to have any.
    shared: Option<Vec<Id<Param>>>,
    revisits: u32,
}

/// What a statement can see.
#[derive(Clone, Default)]
struct Scope {
    loops: Vec<Id<Loop>>,
    /// The loop over segments, inside a loop over its items.
    implied: Option<Id<Loop>>,
    results: Vec<Id<Value>>,
}

impl Scope {
    /// The loops that a store must name.
    fn named(&self) -> Vec<Id<Loop>> {
        self.loops.iter().copied().filter(|&over| Some(over) != self.implied).collect()
    }
}

/// A kernel whose statements each have tensors of their own.
pub fn case(seed: u64) -> Case {
    let Generator { kernel, arguments, .. } = generate(seed, Rng::with_seed(seed), None);
    Case::new(&kernel, arguments)
}

/// A kernel whose statements meet in a tensor. Many such are races, so this is the first that the checker accepts.
pub fn revisiting_case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    loop {
        let Generator { kernel, arguments, revisits, .. } = generate(seed, rng.fork(), Some(Vec::new()));
        if revisits > 0 && check(&kernel).is_ok() {
            return Case::new(&kernel, arguments);
        }
    }
}

fn generate(seed: u64, mut rng: Rng, shared: Option<Vec<Id<Param>>>) -> Generator {
    let mut extents =
        [(); DIMS].map(|()| rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 8, 9, 12, 13, 16, 16, 17, 24, 33]).unwrap());
    if rng.bool() {
        // Long enough for several passes.
        extents = extents.map(|extent| extent.clamp(1, 4));
        extents[rng.choice([0, 1, 2, 2]).unwrap()] = rng.choice([600, 1024, 2049, 5000]).unwrap();
    }
    let kernel = Kernel { name: format!("random_{seed}"), ..Kernel::default() };
    let mut generator = Generator {
        rng,
        kernel,
        arguments: Vec::new(),
        extents,
        segments: None,
        tile: None,
        statements_left: if shared.is_some() { 6 } else { 3 },
        shared,
        revisits: 0,
    };
    generator.signature();
    generator.kernel.body = generator.block(Scope::default());
    generator
}

impl Generator {
    fn signature(&mut self) {
        for (name, extent) in ["a", "b", "c"].into_iter().zip(self.extents) {
            let axis = self.kernel.axis(&name.to_uppercase());
            self.kernel.dims.push(Dim { name: name.into() });
            self.param(Role::Extent(axis), Dtype::U32, Vec::new(), Argument::Extent(extent as usize));
        }
        let [count, .., items] = self.extents;
        if count > 0 && self.rng.u8(..3) == 0 {
            let mut offsets: Vec<_> = (1..count)
                .map(|_| self.rng.u32(..=items).min(self.rng.u32(..=items)))
                .chain([0, items])
                .collect();
            offsets.sort();
            let (role, shape) = (
                Role::Segments { count: Id::new(0), items: Id::new(DIMS - 1) },
                vec![self.kernel.axis("ends")],
            );
            self.segments = Some(self.param(role, Dtype::U32, shape, Argument::Segments(offsets)));
        }
        if self.rng.bool() {
            let factors = schedules::tile(&mut self.rng, DIMS);
            let thread_factors = schedules::thread_factors(&mut self.rng, &factors);
            let threads = schedules::thread_value_layout(&mut self.rng, &factors, &thread_factors);
            let tile =
                self.kernel.dims.ids().zip(factors.iter().map(|factors| factors.iter().product())).collect();
            self.kernel.schedule = Some(Schedule { tile, threads, location: Location::default() });
            self.tile = Some((factors, thread_factors));
        }
    }

    fn param(&mut self, role: Role, dtype: Dtype, shape: Vec<Id<Axis>>, argument: Argument) -> Id<Param> {
        self.arguments.push(argument);
        self.kernel.param(&format!("t{}", self.arguments.len()), role, dtype, shape)
    }

    fn tensor(&mut self, role: Role, dtype: Dtype, subscripts: &[(Id<Axis>, Subscript)]) -> Access {
        let (shape, subscripts): (Vec<_>, _) = subscripts.iter().copied().unzip();
        let extents: Vec<_> = shape.iter().map(|axis| self.extents[axis.index()] as usize).collect();
        let argument = if let Role::Index { into, .. } = role {
            let (extent, strays) =
                (i128::from(self.extents[into.index()]), i128::from(self.rng.u8(..4) == 0));
            let policy = if strays == 1 || extent == 0 { OutOfRange::Skip } else { OutOfRange::Error };
            let index = |rng: &mut Rng| rng.i128(-extent - strays..extent.max(1) + strays) / rng.i128(1..3);
            Argument::Index(Data::random(&mut self.rng, Dtype::I32, &extents, true, index), policy)
        } else {
            let data = Data::random(&mut self.rng, dtype, &extents, role == Role::In, |rng| rng.i128(0..100));
            if role == Role::In { Argument::Input(data) } else { Argument::Output(data) }
        };
        Access { param: self.param(role, dtype, shape, argument), subscripts, guard: None }
    }

    /// A new tensor with an element for each step of `scope`, which later statements may come back to.
    fn assignable(&mut self, role: Role, scope: &Scope) -> Access {
        let (dtype, subscripts) = (self.dtype(), self.coordinates(&scope.named()));
        let access = self.tensor(role, dtype, &subscripts);
        self.shared.iter_mut().for_each(|shared| shared.push(access.param));
        access
    }

    /// Often, an earlier tensor at the coordinates in scope. Whether that is a race is for the checker to say.
    fn revisit(&mut self, scope: &Scope) -> Option<Access> {
        let param = self.rng.choice(self.shared.clone()?).filter(|_| self.rng.u8(..3) > 0)?;
        let coordinates = self.coordinates(&scope.loops);
        let along = |axis: &Id<Axis>| Some(coordinates.iter().find(|own| own.0 == *axis)?.1);
        let subscripts = self.kernel.params[param].shape.iter().map(along).collect::<Option<_>>()?;
        self.revisits += 1;
        Some(Access { param, subscripts, guard: None })
    }

    fn dtype(&mut self) -> Dtype {
        if self.rng.bool() { Dtype::U32 } else { self.rng.choice(Dtype::ALL).unwrap() }
    }

    fn coordinates(&self, loops: &[Id<Loop>]) -> Vec<(Id<Axis>, Subscript)> {
        let subscript =
            |Loop { axis, coordinate, .. }: &Loop| (*axis, Subscript { value: *coordinate, reports: false });
        loops.iter().map(|&over| subscript(&self.kernel.loops[over])).collect()
    }

    /// Some coordinates, and if `indexed`, an index from data among them.
    fn subscripts(&mut self, scope: &Scope, indexed: bool) -> Vec<(Id<Axis>, Subscript)> {
        let (direct, mut through): (Vec<_>, Vec<_>) =
            scope.loops.iter().partition(|_| self.rng.u8(..4) > u8::from(indexed));
        let mut subscripts = self.coordinates(&direct);
        // A short axis, or else one that nothing else walks: the tensor must stay small.
        let into = Id::new(self.rng.usize(..DIMS));
        if indexed && (self.extents[into.index()] < 40 || subscripts.iter().all(|own| own.0 != into)) {
            through.extend(direct.first().filter(|_| self.rng.u8(..4) == 0));
            let role = Role::Index { into, distinct: false, policy: IndexPolicy::default() };
            let index = self.tensor(role, Dtype::U32, &self.coordinates(&through));
            subscripts.insert(
                self.rng.usize(..=subscripts.len()),
                (into, Subscript { value: self.kernel.load(index), reports: false }),
            );
        }
        subscripts
    }

    fn with(&mut self, value: Id<Value>, op: Binary, constant: u32) -> Id<Value> {
        let constant = self.kernel.literal(constant);
        self.kernel.binary(op, value, constant)
    }

    fn guard(&mut self, value: Id<Value>) -> Option<Id<Value>> {
        let remainder = self.with(value, Binary::Rem, 3);
        (self.rng.u8(..4) == 0).then(|| self.with(remainder, Binary::Ne, 0))
    }

    fn source(&mut self, scope: &Scope) -> Access {
        if self.shared.is_some() && self.rng.bool() {
            return self.revisit(scope).unwrap_or_else(|| self.assignable(Role::InOut, scope));
        }
        let (indexed, dtype) = (self.rng.u8(..4) == 0, self.dtype());
        let subscripts = self.subscripts(scope, indexed);
        self.tensor(Role::In, dtype, &subscripts)
    }

    /// A load, mixed with all that is in scope.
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
        let access = Access { guard: self.guard(value), ..self.source(scope) };
        let loaded = self.kernel.load(access);
        let loaded = self.kernel.convert(loaded, Dtype::U32);
        self.kernel.binary(Binary::Xor, value, loaded)
    }

    /// Composition of maps `x -> a * x + b`, which does not commute.
    fn affine(&mut self) -> Id<Monoid> {
        let kernel = &mut self.kernel;
        let [a, b, c, d] = [(); 4].map(|()| kernel.value(Op::Operand, Dtype::U32));
        let [scale, shift] = [a, b].map(|earlier| kernel.binary(Binary::Mul, earlier, c));
        let (combined, identity) =
            (vec![scale, kernel.binary(Binary::Add, shift, d)], vec![kernel.literal(1), kernel.literal(0)]);
        let (left, right) = (vec![a, b], vec![c, d]);
        kernel.monoids.push(Monoid {
            name: "affine".into(),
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
            None => (self.affine(), vec![self.with(item, Binary::Or, 1), item]),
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
        let Some((offsets, segment)) =
            self.segments.zip(segment).filter(|_| may_be_ragged && dim == DIMS - 1)
        else {
            return Some((Span::whole(over), inside));
        };
        inside.implied = Some(segment);
        Some((Span { over, range: self.kernel.segment(offsets, segment) }, inside))
    }

    fn sequence(&mut self, span: Span, scope: &mut Scope) -> (Id<Monoid>, Sequence, Vec<Id<Value>>) {
        let body =
            if self.rng.u8(..4) == 0 { self.reduction(scope).into_iter().collect() } else { Vec::new() };
        let item = self.expression(scope);
        let (monoid, items) = self.monoid(item);
        let results = items.iter().map(|_| self.kernel.value(Op::Result, Dtype::U32)).collect();
        (monoid, Sequence { span, body, items }, results)
    }

    fn reduction(&mut self, scope: &mut Scope) -> Option<Statement> {
        let (span, mut inside) = self.enter(scope, true)?;
        let (monoid, sequence, results) = self.sequence(span, &mut inside);
        scope.results.extend(&results);
        Some(Statement::Reduce { monoid, parts: vec![sequence], results })
    }

    fn scan(&mut self, scope: &Scope) -> Option<Statement> {
        let (span, mut inside) = self.enter(scope, false)?;
        self.kernel.loops[span.over].reversed = self.rng.u8(..3) == 0;
        let (monoid, sequence, results) = self.sequence(span, &mut inside.clone());
        inside.results.extend(&results);
        let (start, exclusive) = (self.kernel.monoids[monoid].identity.clone(), self.rng.bool());
        Some(Statement::Scan(Scan {
            monoid,
            sequence,
            exclusive,
            start,
            results,
            body: vec![self.store(&inside)],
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
        Statement::Store { access, value: self.kernel.convert(value, dtype), location: Location::default() }
    }

    fn merge(&mut self, scope: &Scope) -> Statement {
        let (item, indexed) = (self.expression(scope), self.rng.u8(..5) > 0);
        let (subscripts, guard, mut dtype) =
            (self.subscripts(scope, indexed), self.guard(item), self.dtype());
        let (monoid, items) = match self
            .rng
            .choice([Builtin::Sum, Builtin::Sum, Builtin::Min, Builtin::Max, Builtin::Last, Builtin::Or])
            .unwrap()
        {
            Builtin::Or => {
                dtype = Dtype::U32;
                self.monoid(item)
            }
            builtin => {
                // Small enough for a float sum to be exact.
                let small = self.with(item, Binary::Rem, if dtype == Dtype::Bool { 2 } else { 113 });
                let ty = if builtin == Builtin::Sum { dtype.accumulator() } else { dtype };
                (self.kernel.builtin_monoid(builtin, ty.into()), vec![self.kernel.convert(small, ty)])
            }
        };
        let targets =
            items.iter().map(|_| Access { guard, ..self.tensor(Role::InOut, dtype, &subscripts) }).collect();
        Statement::Merge(Merge {
            monoid,
            targets,
            items,
            unordered: self.rng.bool() && self.kernel.monoids[monoid].commutative,
            location: Location::default(),
        })
    }

    fn restage(&mut self, scope: &mut Scope) -> Option<Statement> {
        let (factors, thread_factors) = self.tile.as_ref().filter(|_| !scope.loops.is_empty())?;
        let to = schedules::thread_value_layout(&mut self.rng, factors, thread_factors);
        let (values, results) =
            (vec![self.expression(scope)], vec![self.kernel.value(Op::Result, Dtype::U32)]);
        scope.results.clone_from(&results);
        Some(Statement::Restage(Restage { values, results, to, via: None, location: Location::default() }))
    }

    fn block(&mut self, mut scope: Scope) -> Vec<Statement> {
        let mut body = Vec::new();
        loop {
            let has_loops = !scope.loops.is_empty();
            let statement = match self.rng.u8(..if has_loops { 14 } else { 8 }) {
                0..5 => self
                    .enter(&scope, true)
                    .map(|(span, inside)| Statement::For { span, body: self.block(inside) }),
                5 if self.statements_left > 0 => self.scan(&scope),
                6 | 7 if self.statements_left > 0 => self.reduction(&mut scope),
                8..11 => Some(self.merge(&scope)),
                11 => {
                    body.extend(self.restage(&mut scope));
                    body.push(self.store(&scope));
                    return body;
                }
                _ => Some(self.store(&scope)),
            };
            let writes =
                statement.as_ref().is_some_and(|statement| !matches!(statement, Statement::Reduce { .. }));
            self.statements_left = self.statements_left.saturating_sub(statement.is_some().into());
            body.extend(statement);
            let goes_on = self.rng.u8(..4) < if self.shared.is_some() { 3 } else { 1 };
            if writes && (self.statements_left == 0 || !goes_on) {
                return body;
            }
        }
    }
}
