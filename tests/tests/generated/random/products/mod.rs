//! Random products, in the forms that the front end gives them.
//!
//! Their floats are small whole numbers and never negative, so that any order of a sum gives the same bits.

mod domains;
mod operands;

use cosize::Dtype;
use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::*;

use self::domains::{Domain, Scope, Step};
use self::operands::Operand;
use super::{Generator, Kind};

/// The rows and the columns of a product, and the loops that both operands may vary with.
#[derive(Clone)]
struct Sides {
    batch: Vec<Step>,
    rows: Vec<Step>,
    columns: Vec<Step>,
}

impl Generator {
    /// The body of a kernel.
    pub(super) fn products(&mut self) -> Vec<Statement> {
        let (ty, form) = (
            self.rng.choice([Dtype::F32, Dtype::F32, Dtype::F32, Dtype::U32]).unwrap(),
            self.rng.u8(..if self.kind == Kind::TallProduct { 5 } else { 8 }),
        );
        let [rows, columns, depth] = self.product_extents(form >= 5);
        let mut scope = Scope::default();
        let mut batch = Vec::new();
        for name in ["g", "h"] {
            if rows * columns * depth < 30_000 && self.rng.u8(..4) == 0 {
                let extent = self.rng.u32(1..=2);
                batch.push(self.whole_loop(name, extent));
            }
        }
        let runs = (self.rng.u8(..6) == 0).then(|| self.whole_loop("e", 2));
        let (row_loops, ragged) = match runs {
            Some(run) => {
                let items = self.given_axis(rows.max(17));
                let (span, step) = self.segment_loop("m", run, items, &mut scope);
                (vec![step], Some(span))
            }
            None => (self.side_loops("m", rows), None),
        };
        let column_loops = match form {
            5 => Vec::new(),
            // An attention's result often has as many columns as its scores have steps.
            6 => self.side_loops("n", depth),
            7 => self.side_loops("n", 5),
            _ => self.side_loops("n", columns),
        };
        let stored = [&batch[..], &row_loops, &column_loops].concat();
        scope.extents.extend(stored.iter().map(|own| self.steps(own.over)));
        let mut grid = Vec::from_iter(stored.iter().chain(&runs).map(|own| own.over));
        grid.retain(|&over| ragged.as_ref().is_none_or(|span| span.over != over));
        if self.rng.u8(..3) == 0 {
            self.rng.shuffle(&mut grid);
        }
        batch.extend(runs);
        let sides = Sides { batch, rows: row_loops, columns: column_loops };

        let (mut body, depth) = (Vec::new(), self.given_axis(depth));
        let results = match form {
            0..5 => self.side_by_side(ty, &sides, depth, &scope, &mut body),
            5 => self.with_reduced_columns(ty, &sides, columns, depth, &scope, &mut body),
            _ => self.attention(ty, &sides, columns, depth, &scope, &mut body),
        };
        self.epilogue(results, &sides, &stored, &scope, &mut body);
        let spans = grid.into_iter().map(Span::whole).chain(ragged);
        spans.rev().fold(body, |body, span| vec![Statement::For { span, body }])
    }

    /// Rows, columns and depth: mostly just large enough to be tiled.
    fn product_extents(&mut self, is_nested: bool) -> [u32; 3] {
        let (is_tall, rng) = (self.kind == Kind::TallProduct, &mut self.rng);
        let mut near = |least: u32, most: u32| {
            let extent = rng.u32(least..=most);
            if rng.u8(..3) == 0 { extent.next_multiple_of(8) } else { extent }
        };
        if is_nested {
            let shapes = [[near(1, 2), near(32, 70), near(16, 18)], [near(33, 36), near(17, 24), 16]];
            let usual = [near(8, 12), near(32, 50), near(16, 18)];
            return shapes.get(rng.usize(..6)).copied().unwrap_or(usual);
        }
        let choices = [
            [near(1, 3), near(64, 80), near(64, 72)],
            [near(8, 9), near(32, 34), near(512, 560)],
            [near(8, 16), near(32, 36), near(64, 80)],
            [near(32, 70), near(8, 20), near(16, 40)],
            [near(32, 40), near(32, 40), near(16, 24)],
        ];
        let usual = [near(8, 20), near(32, 70), near(16, 40)];
        if is_tall {
            return [near(256, 300), near(8, 9), 33];
        }
        choices.get(rng.usize(..10)).copied().unwrap_or(usual)
    }

    /// One loop, or two that have about as many steps between them.
    fn side_loops(&mut self, name: &str, extent: u32) -> Vec<Step> {
        match self.rng.u32(2..14) {
            outer @ 2..4 if extent > outer => {
                vec![
                    self.whole_loop(&format!("{name}0"), outer),
                    self.whole_loop(name, extent.div_ceil(outer)),
                ]
            }
            _ => vec![self.whole_loop(name, extent)],
        }
    }

    /// Products that often share their left operand, and may have the norm of its rows beside them.
    fn side_by_side(
        &mut self,
        ty: Dtype,
        sides: &Sides,
        depth: Id<Axis>,
        scope: &Scope,
        body: &mut Vec<Statement>,
    ) -> Vec<Id<Value>> {
        let taps = (self.extents[depth.index()] < 24 && self.rng.u8(..3) == 0).then(|| self.given_axis(3));
        let (depths, is_halves) = (
            Vec::from_iter([depth].into_iter().chain(taps)),
            self.rng.bool() || self.kind == Kind::TallProduct,
        );
        let mut left = self.operand(ty, is_halves, &sides.batch, &sides.rows, &depths);
        let (mut results, domain) = (Vec::new(), self.domain(depth, sides, scope));
        for _ in 0..if self.extents[depth.index()] < 64 { self.rng.choice([1, 1, 2, 3]).unwrap() } else { 1 }
        {
            let expert = (self.rng.u8(..12) == 0).then(|| self.segment_holding(sides.rows[0]));
            let batch = Vec::from_iter(sides.batch.iter().copied().chain(expert));
            let right = self.operand(ty, is_halves, &batch, &sides.columns, &depths);
            if self.rng.u8(..8) == 0 {
                let mut scope = scope.clone();
                scope.extents.extend(depths.iter().map(|axis| self.extents[axis.index()]));
                results.push(self.total_in_turn(&depths, body, |this, steps| {
                    let a = this.read(&left, &sides.rows, steps, &scope);
                    let b = this.read(&right, &sides.columns, steps, &scope);
                    this.kernel.binary(Binary::Mul, a, b)
                }));
                continue;
            }
            let domains = [domain].into_iter().chain(taps.map(Domain::Whole)).collect::<Vec<_>>();
            let kind = self.rng.u8(..if is_halves { 8 } else { 12 });
            results.extend(self.reduce(&["k", "j"], &domains, scope, body, &mut |this, steps, scope, _| {
                this.term(kind, [&left, &right], sides, steps, scope)
            }));
            if self.rng.u8(..4) == 0 {
                left = self.operand(ty, is_halves, &sides.batch, &sides.rows, &depths);
            }
        }
        if self.rng.u8(..5) == 0 {
            let domains = Vec::from_iter(depths.into_iter().map(Domain::Whole));
            results.extend(self.reduce(&["k", "j"], &domains, scope, body, &mut |this, steps, scope, _| {
                let own = this.read(&left, &sides.rows, steps, scope);
                (this.builtin(Builtin::Sum, own), vec![this.kernel.binary(Binary::Mul, own, own)])
            }));
        }
        results
    }

    /// A reduction, over the columns, of a product.
    fn with_reduced_columns(
        &mut self,
        ty: Dtype,
        sides: &Sides,
        columns: u32,
        depth: Id<Axis>,
        scope: &Scope,
        body: &mut Vec<Statement>,
    ) -> Vec<Id<Value>> {
        let (keys, kind) = (self.given_axis(columns), self.rng.u8(..12));
        let (domain, operands) =
            (self.domain(keys, sides, scope), self.queries_and_keys(ty, sides, keys, depth));
        self.reduce(&["t"], &[domain], scope, body, &mut |this, key, scope, body| {
            let score = this.score(kind, &operands, sides, key, depth, scope, body);
            let score = this.kernel.convert(score, Dtype::U32);
            this.monoid(score)
        })
    }

    /// Two products with the same rows, where the result of one is an operand of the other. It is often in chunks.
    fn attention(
        &mut self,
        ty: Dtype,
        sides: &Sides,
        keys: u32,
        depth: Id<Axis>,
        scope: &Scope,
        body: &mut Vec<Statement>,
    ) -> Vec<Id<Value>> {
        let keys = self.given_axis(keys);
        let (domain, operands) =
            (self.domain(keys, sides, scope), self.queries_and_keys(ty, sides, keys, depth));
        let is_halves = self.rng.bool();
        let values = self.operand(ty, is_halves, &sides.batch, &sides.columns, &[keys]);
        let mut mix = |this: &mut Self, domain: Domain, scope: &Scope, body: &mut Vec<Statement>| {
            let top = this.rng.bool().then(|| {
                this.reduce(&["t"], &[domain], scope, body, &mut |this, key, scope, body| {
                    let score = this.score(0, &operands, sides, key, depth, scope, body);
                    (this.builtin(Builtin::Max, score), vec![score])
                })[0]
            });
            this.reduce(&["t"], &[domain], scope, body, &mut |this, key, scope, body| {
                let score = this.score(0, &operands, sides, key, depth, scope, body);
                let gap = top.map_or(score, |top| this.kernel.binary(Binary::Sub, top, score));
                let gap = this.kernel.convert(gap, Dtype::U32);
                let small = this.with(gap, Binary::Rem, 5);
                let weight = this.kernel.convert(small, if is_halves { Dtype::F16 } else { ty });
                let (weight, value) =
                    (this.kernel.convert(weight, ty), this.read(&values, &sides.columns, key, scope));
                (this.builtin(Builtin::Sum, value), vec![this.kernel.binary(Binary::Mul, weight, value)])
            })[0]
        };
        match self.rng.choice([0, 16, 24, 32, 64]).unwrap() {
            0 => vec![mix(self, domain, scope, body)],
            length => self.over_chunks(domain, length, scope, body, &mut mix),
        }
    }

    fn queries_and_keys(
        &mut self,
        ty: Dtype,
        sides: &Sides,
        keys: Id<Axis>,
        depth: Id<Axis>,
    ) -> [Operand; 2] {
        let is_halves = self.rng.bool();
        [
            self.operand(ty, is_halves, &sides.batch, &sides.rows, &[depth]),
            self.operand(ty, is_halves, &sides.batch, &[], &[keys, depth]),
        ]
    }

    /// The product of a row with `key`.
    #[allow(clippy::too_many_arguments)]
    fn score(
        &mut self,
        kind: u8,
        [queries, keys]: &[Operand; 2],
        sides: &Sides,
        key: &[Step],
        depth: Id<Axis>,
        scope: &Scope,
        body: &mut Vec<Statement>,
    ) -> Id<Value> {
        self.reduce(&["k"], &[Domain::Whole(depth)], scope, body, &mut |this, steps, scope, _| {
            let a = this.read(queries, &sides.rows, steps, scope);
            let b = this.read(keys, &[], &[key, steps].concat(), scope);
            this.combination(kind, a, b)
        })[0]
    }

    /// The items of one step, which an `if` on any of the sides may leave out.
    fn term(
        &mut self,
        kind: u8,
        [left, right]: [&Operand; 2],
        sides: &Sides,
        steps: &[Step],
        scope: &Scope,
    ) -> (Id<Monoid>, Vec<Id<Value>>) {
        let condition = (self.rng.u8(..4) == 0).then(|| {
            let others = [sides.rows[0], sides.columns[0]].into_iter().filter(|_| self.rng.bool());
            let others = Vec::from_iter(others);
            let sum = others
                .iter()
                .fold(steps[0].number, |sum, own| self.kernel.binary(Binary::Add, sum, own.number));
            let remainder = self.with(sum, Binary::Rem, 3);
            self.with(remainder, Binary::Ne, 0)
        });
        let inside = condition.map_or(scope.clone(), |own| self.under(own, scope));
        let [a, b] = [(left, &sides.rows), (right, &sides.columns)]
            .map(|(own, side)| self.read(own, side, steps, &inside));
        let (monoid, items) = self.combination(kind, a, b);
        let items = items.into_iter().zip(self.kernel.monoids[monoid].identity.clone());
        let masked = |(item, none)| condition.map_or(item, |own| self.kernel.select(own, item, none));
        (monoid, items.map(masked).collect())
    }

    fn builtin(&mut self, builtin: Builtin, like: Id<Value>) -> Id<Monoid> {
        self.kernel.builtin_monoid(builtin, self.kernel.values[like].ty)
    }

    /// A monoid, and its items for these two operands.
    fn combination(&mut self, kind: u8, a: Id<Value>, b: Id<Value>) -> (Id<Monoid>, Vec<Id<Value>>) {
        let (builtin, item) = match kind {
            6 => {
                let [monoid, second] = [a, a].map(|own| self.builtin(Builtin::Sum, own));
                let (second, both) = (self.kernel.monoids[second].clone(), &mut self.kernel.monoids[monoid]);
                both.builtin = None;
                both.identity.extend(second.identity);
                both.left.extend(second.left);
                both.right.extend(second.right);
                both.combined.extend(second.combined);
                return (monoid, [b, a].map(|other| self.kernel.binary(Binary::Mul, a, other)).into());
            }
            0..6 => (Builtin::Sum, self.kernel.binary(Binary::Mul, a, b)),
            7 => (Builtin::Min, self.kernel.binary(Binary::Add, a, b)),
            8 => (Builtin::Max, self.kernel.binary(Binary::Min, a, b)),
            9 if !self.has_infinity => {
                let gap = self.kernel.binary(Binary::Sub, a, b);
                (Builtin::Sum, self.kernel.binary(Binary::Mul, gap, gap))
            }
            _ => {
                let [a, b] = [a, b].map(|own| self.kernel.convert(own, Dtype::U32));
                let (item, monoid) = (self.kernel.binary(Binary::Xor, a, b), self.composition());
                return (monoid, vec![self.with(item, Binary::Or, 1), item]);
            }
        };
        (self.builtin(builtin, item), vec![item])
    }

    /// Adds `value` to a row that an index chooses.
    fn scatter(&mut self, value: Id<Value>, row: Step, stored: &[Step], scope: &Scope) -> Statement {
        let into = self.axis(5);
        let indices = self.index_argument(into, vec![row.placed.0], |_| false);
        let chosen =
            (into, Subscript { value: self.load_in(indices, vec![row.placed.1], scope), reports: false });
        let subscripts =
            Vec::from_iter(stored.iter().map(|own| if own.over == row.over { chosen } else { own.placed }));
        let item = self.kernel.convert(value, Dtype::U32);
        Statement::Merge(Merge {
            monoid: self.builtin(Builtin::Sum, item),
            targets: vec![self.element(Role::InOut, Dtype::U32, &subscripts)],
            items: vec![item],
            unordered: false,
            location: Location::default(),
            schedule: None,
        })
    }

    /// Stores the `results`, alone or combined, and with a bias or the old contents.
    fn epilogue(
        &mut self,
        mut results: Vec<Id<Value>>,
        sides: &Sides,
        stored: &[Step],
        scope: &Scope,
        body: &mut Vec<Statement>,
    ) {
        while let Some(mut value) = results.pop() {
            let ty = self.kernel.dtype(value);
            let add = |this: &mut Self, sum, term| {
                let term = this.kernel.convert(term, ty);
                this.kernel.binary(Binary::Add, sum, term)
            };
            while let Some(other) = results.pop_if(|_| self.rng.u8(..3) > 0) {
                value = add(self, value, other);
            }
            if self.rng.u8(..3) == 0 {
                let side =
                    if sides.columns.is_empty() || self.rng.bool() { &sides.rows } else { &sides.columns };
                let bias = self.operand(ty, false, &sides.batch, side, &[]);
                let bias = self.read(&bias, side, &[], scope);
                value = add(self, value, bias);
            }
            if self.rng.u8(..10) == 0 {
                body.push(self.scatter(value, sides.rows[0], stored, scope));
                continue;
            }
            // A NaN's bits are not pinned down, and as an integer it is 0.
            let dtype = match self.rng.u8(..4) {
                _ if self.has_infinity => Dtype::I32,
                0 => Dtype::F16,
                1 => self.dtype(),
                _ => ty,
            };
            let role = if self.rng.u8(..5) == 0 { Role::InOut } else { Role::Out };
            let mut access = self.element(role, dtype, &Vec::from_iter(stored.iter().map(|own| own.placed)));
            if role == Role::InOut {
                let old = self.kernel.load(access.clone());
                value = add(self, value, old);
            }
            if self.rng.u8(..8) == 0 {
                let (first, last) = (sides.rows[0].number, stored[stored.len() - 1].number);
                access.guard = Some(self.kernel.binary(Binary::Le, first, last));
            }
            let value = self.kernel.convert(value, dtype);
            body.push(Statement::Store { access, value, location: Location::default(), schedule: None });
        }
    }
}
