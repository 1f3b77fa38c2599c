//! Whether a call replaces every element of a tensor, whatever the data.
//!
//! It does if, at every position and for every outcome of the conditions, some store happens. That is proved by cases:
//! a position or a condition that a store depends on is split in two, until each case has a store that is sure.
//! Stores through computed subscripts are counted instead.

use std::cell::OnceCell;
use std::ops::Range as Interval;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Call;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
use crate::tile::*;

/// The conditions that a proof may look at before it gives up. More proves larger kernels, and plans more slowly.
const STEPS: usize = 1 << 20;
/// How deep conditions and cases may nest, which bounds the stack.
const DEPTH: usize = 128;

impl Call {
    /// Whether the kernel uses what the argument held before the launch.
    pub fn reads(&self, param: Id<Param>) -> bool {
        let reads = |used: &Use| used.access.param == param && !matches!(used.kind, UseKind::Store);
        match self.kernel.params[param].role {
            Role::Out => false,
            Role::InOut => self.kernel.uses().iter().any(reads),
            _ => true,
        }
    }

    /// Whether it is proved that every element of the argument is stored to. Each of the index arguments
    /// `permutations` holds every position of its axis.
    pub fn overwrites(&self, param: Id<Param>, permutations: &[Id<Param>]) -> bool {
        if let [Statement::Sort(_)] = self.kernel.body[..] {
            return self.kernel.params[param].role == Role::Out;
        }
        let mut stores = Vec::new();
        walk(&self.kernel.body, &mut |statement, spans| {
            if let Statement::Store { access, .. } = statement
                && access.param == param
            {
                stores.extend(self.store(access, spans, permutations));
            }
        });
        let extents = self.kernel.params[param].shape.iter().map(|&axis| i128::from(self.length(axis)));
        let case = extents.enumerate().map(|(axis, extent)| (Unknown::Position(axis), 0..extent)).collect();
        let mut proof = Proof { call: self, dependencies: OnceCell::new(), case, steps: 0 };
        proof.covers(&stores.iter().collect::<Vec<_>>())
            || (!self.kernel.stores_in_turn(param) && self.has_a_store_for_each(param))
    }

    /// Whether the sure stores of one block are as many as the elements. Those with different subscripts have been
    /// proved apart, so then they reach all, unless one is out of range, which is an error of this call's own.
    fn has_a_store_for_each(&self, param: Id<Param>) -> bool {
        let kernel = &self.kernel;
        let mut blocks: FxHashMap<Vec<_>, FxHashSet<_>> = FxHashMap::default();
        walk(&kernel.body, &mut |statement, spans| {
            if let Statement::Store { access: access @ Access { guard: None, subscripts, .. }, .. } =
                statement
                && access.param == param
                && spans.iter().all(|span| span.range == Range::Whole)
                && (0..subscripts.len())
                    .all(|at| subscripts[at].reports || kernel.subscript_loop(access, at).is_some())
            {
                blocks.entry(spans.iter().map(|span| span.over).collect()).or_default().insert(subscripts);
            }
        });
        let size = self.operand(param).view.layout.size() as u64;
        blocks.iter().any(|(loops, stores)| self.steps(loops).checked_mul(stores.len() as u64) == Some(size))
    }

    /// Describes a store, if its loops reach every position of the axes that it does not subscript by a constant.
    fn store(&self, access: &Access, spans: &[&Span], permutations: &[Id<Param>]) -> Option<Store> {
        let mut store = Store { walks: Vec::new(), fixed: Vec::new(), guards: Vec::from_iter(access.guard) };
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            match &self.kernel.values[subscript.value].op {
                Op::Coordinate(_) => {
                    store.walks.push((self.kernel.subscript_loop(access, axis)?, Walk::Along(axis)))
                }
                Op::Load(index) if permutations.contains(&index.param) => {
                    let Role::Index { into, .. } = self.kernel.params[index.param].role else { return None };
                    (into == self.kernel.params[access.param].shape[axis]).then_some(())?;
                    for own in 0..index.subscripts.len() {
                        let walk = Walk::Through(axis, index.param, own);
                        store.walks.push((self.kernel.subscript_loop(index, own)?, walk));
                    }
                    store.guards.extend(index.guard);
                }
                _ => store.fixed.push((axis, self.constant(subscript.value)?)),
            }
        }
        let uses = |over| store.walks.iter().filter(|(walked, _)| *walked == over).count();
        let is_whole = |span: &&Span| match span.range {
            Range::Whole => uses(span.over) <= 1 && self.length(self.kernel.loops[span.over].axis) > 0,
            // With their own loop, segments that hold every item are one loop over the items.
            Range::Segment { offsets, segment, .. } => {
                self.operand(offsets).holds_all && uses(span.over) == 1 && uses(segment) == 0
            }
            _ => false,
        };
        let segments = spans.iter().filter(|span| span.range != Range::Whole).count();
        (spans.iter().all(is_whole) && segments <= 1).then_some(store)
    }

    /// An integer that the call fixes.
    fn constant(&self, value: Id<Value>) -> Option<i128> {
        let dtype = Some(self.kernel.dtype(value)).filter(|dtype| !dtype.is_float())?;
        match self.kernel.values[value].op {
            Op::Literal(scalar) => Some(scalar.cast(dtype).int()),
            Op::Extent(axis) => u32::try_from(self.length(axis)).ok().map(i128::from),
            _ => None,
        }
    }
}

/// How a loop's coordinate follows from the position of the element that is stored.
#[derive(Clone, Copy, PartialEq)]
enum Walk {
    /// It is the position on this axis.
    Along(usize),
    /// It is one subscript of the permutation that gives the position on this axis.
    Through(usize, Id<Param>, usize),
}

struct Store {
    walks: Vec<(Id<Loop>, Walk)>,
    /// Axes, each with its constant subscript.
    fixed: Vec<(usize, i128)>,
    guards: Vec<Id<Value>>,
}

/// A value at one element. Two stores share it only if they walk the loops that it depends on alike.
type Term = (Id<Value>, Vec<(Id<Loop>, Walk)>);

/// An integer that is fixed for one element, and that cases are told apart by.
#[derive(Clone, PartialEq)]
enum Unknown {
    Position(usize),
    Value(Term),
    /// 0, 1 or 2 as the first is less, equal or greater, and 3 if one is NaN.
    Order(Term, Term),
}

/// What a case says about a condition.
enum Truth {
    Known(bool),
    /// More is known in each of these two halves of the case.
    Split(Unknown, [Interval<i128>; 2]),
}

impl Truth {
    fn not(self) -> Self {
        if let Self::Known(truth) = self { Self::Known(!truth) } else { self }
    }

    fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Known(false) => self,
            Self::Known(true) => other(),
            Self::Split(..) => {
                Some(other()).filter(|other| matches!(other, Self::Known(false))).unwrap_or(self)
            }
        }
    }
}

struct Proof<'a> {
    call: &'a Call,
    /// Only a store under a condition needs them.
    dependencies: OnceCell<Dependencies>,
    /// What is assumed. A later entry narrows an earlier one.
    case: Vec<(Unknown, Interval<i128>)>,
    steps: usize,
}

impl Proof<'_> {
    fn covers(&mut self, stores: &[&Store]) -> bool {
        let (mut open, mut splits) = (Vec::new(), Vec::new());
        for &store in stores {
            match self.happens(store) {
                Truth::Known(true) => return self.steps <= STEPS,
                Truth::Known(false) => {}
                Truth::Split(unknown, halves) => {
                    open.push(store);
                    splits.push((unknown, halves));
                }
            }
        }
        if open.is_empty() || self.steps > STEPS || self.case.len() > DEPTH {
            return false;
        }
        // The middle one halves the stores of an unrolled loop.
        let (unknown, halves) = splits.swap_remove(splits.len() / 2);
        halves.into_iter().all(|half| {
            self.case.push((unknown.clone(), half));
            let covers = self.covers(&open);
            self.case.pop();
            covers
        })
    }

    fn happens(&mut self, store: &Store) -> Truth {
        self.steps += 1;
        let mut truth = Truth::Known(true);
        for &(axis, position) in &store.fixed {
            truth = truth.and(|| self.within(Unknown::Position(axis), 0..0, position..position + 1));
        }
        store.guards.iter().fold(truth, |truth, &guard| truth.and(|| self.holds(store, guard, 0)))
    }

    fn holds(&mut self, store: &Store, value: Id<Value>, depth: usize) -> Truth {
        self.steps += 1;
        match self.call.kernel.values[value].op {
            _ if depth > DEPTH || self.steps > STEPS => self.is_among(store, value, 1..2),
            Op::Unary(Unary::Not, a) => self.holds(store, a, depth + 1).not(),
            Op::Binary(Binary::And, a, b) => {
                self.holds(store, a, depth + 1).and(|| self.holds(store, b, depth + 1))
            }
            Op::Binary(Binary::Or, a, b) => {
                self.holds(store, a, depth + 1).not().and(|| self.holds(store, b, depth + 1).not()).not()
            }
            Op::Binary(Binary::Ne, a, b) => self.compares(store, a, b, 1..2).not(),
            Op::Binary(Binary::Eq, a, b) => self.compares(store, a, b, 1..2),
            Op::Binary(Binary::Lt, a, b) => self.compares(store, a, b, 0..1),
            Op::Binary(Binary::Le, a, b) => self.compares(store, a, b, 0..2),
            _ => self.is_among(store, value, 1..2),
        }
    }

    /// Whether the [`Unknown::Order`] of `a` and `b` is one of `orders`.
    fn compares(&self, store: &Store, a: Id<Value>, b: Id<Value>, orders: Interval<i128>) -> Truth {
        let mirrored = 3 - orders.end..3 - orders.start;
        let beside = |constant: i128, orders: Interval<i128>| {
            let bounds = [i128::MIN, constant, constant + 1, i128::MAX];
            bounds[orders.start as usize]..bounds[orders.end as usize]
        };
        match (self.call.constant(a), self.call.constant(b)) {
            (_, Some(b)) => self.is_among(store, a, beside(b, orders)),
            (Some(a), _) => self.is_among(store, b, beside(a, mirrored)),
            _ => {
                let possible = 0..3 + i128::from(self.call.kernel.dtype(a).is_float());
                let (a, b, orders) = if a.index() <= b.index() { (a, b, orders) } else { (b, a, mirrored) };
                self.within(Unknown::Order(self.term(store, a), self.term(store, b)), possible, orders)
            }
        }
    }

    /// Whether an integer or a bool is one of `wanted`.
    fn is_among(&self, store: &Store, value: Id<Value>, wanted: Interval<i128>) -> Truth {
        if let Some(constant) = self.call.constant(value) {
            return Truth::Known(wanted.contains(&constant));
        }
        let possible = match self.call.kernel.dtype(value) {
            Dtype::Bool => 0..2,
            dtype => Scalar::lowest(dtype).int()..Scalar::highest(dtype).int() + 1,
        };
        let term = self.term(store, value);
        let unknown = match (&self.call.kernel.values[value].op, &term.1[..]) {
            (Op::Coordinate(_), &[(_, Walk::Along(axis))]) => Unknown::Position(axis),
            _ => Unknown::Value(term),
        };
        self.within(unknown, possible, wanted)
    }

    fn term(&self, store: &Store, value: Id<Value>) -> Term {
        let loops = self.dependencies.get_or_init(|| Dependencies::new(&self.call.kernel)).of(value);
        (value, store.walks.iter().copied().filter(|(over, _)| loops.contains(*over)).collect())
    }

    /// Whether `unknown` is one of `wanted`. Unless the case says more, it is one of `possible`.
    fn within(&self, unknown: Unknown, possible: Interval<i128>, wanted: Interval<i128>) -> Truth {
        let assumed = self.case.iter().rfind(|(known, _)| *known == unknown);
        let Interval { start, end } = assumed.map_or(possible, |(_, assumed)| assumed.clone());
        match [wanted.start, wanted.end].into_iter().find(|&cut| start < cut && cut < end) {
            Some(cut) => Truth::Split(unknown, [start..cut, cut..end]),
            None => Truth::Known(wanted.contains(&start)),
        }
    }
}
