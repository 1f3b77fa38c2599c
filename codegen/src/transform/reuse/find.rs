//! Finding a kernel's products: the rows, the columns and the depth of each.

use rustc_hash::FxHashMap;

use super::untiled::Untiled;
use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::scalar::Binary;
use crate::tile::*;

/// The loops that the rewrites add must still fit a [`LoopSet`].
const MOST_LOOPS: usize = 36;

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
    pub(super) fn has_product(&self) -> bool {
        !all_sides(self).is_empty()
    }

    pub(super) fn steps_of(&self, loops: LoopSet) -> u64 {
        loops.iter().fold(1, |steps, over| steps.saturating_mul(self.usual_length(over)))
    }
}

impl Reuse {
    /// The products of `call`, if the heaviest is large enough to gain from tiles.
    pub fn find(call: &Call) -> Result<Self, Untiled> {
        call.is_plain().then_some(()).ok_or(Untiled::Statements)?;
        let reuse = Self::arranged(call).ok_or(Untiled::Loops)?;
        match reuse.products.iter().any(|product| reuse.pays(product)) {
            true => Ok(reuse),
            false => Err(Untiled::Small),
        }
    }

    fn arranged(call: &Call) -> Option<Self> {
        let kernel = &call.kernel;
        let is_guarded_position = |&own: &Id<Value>| {
            matches!(kernel.values[own].op, Op::Load(Access { guard: Some(_), .. }))
                && kernel.dtype(own).is_integer()
        };
        let may_hide = |(statement, _): &(&Statement, _)| {
            kernel.used_by(std::slice::from_ref(statement)).iter().any(is_guarded_position)
        };
        (call.has_product() || reductions(&kernel.body).iter().any(may_hide)).then_some(())?;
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
        (!reuse.products.is_empty()).then_some(reuse)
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
