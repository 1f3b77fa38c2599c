//! Computing values and applying monoids.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Lowering, Number, Point, Source, Tuple};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Reg, Uniform};
use crate::scalar::{Binary, Scalar};
use crate::tile::{Monoid, Op, Param, Value};

/// Whether this is a float sum or product. As a monoid it needs no guards, since any grouping will do.
pub fn regroups(op: Binary, dtype: Dtype) -> bool {
    matches!((op, dtype), (Binary::Add | Binary::Mul, Dtype::F32 | Dtype::F64))
}

impl<'a> Lowering<'a> {
    /// Computes `roots` at every point, one value after another, which puts independent loads side by side.
    pub fn prepare(&mut self, roots: impl IntoIterator<Item = Id<Value>>) {
        for value in self.kernel.closure(roots) {
            for point in self.points(self.dependencies.of(value)) {
                self.value(value, point);
            }
        }
    }

    /// A value that has been computed in a block that is still open.
    pub fn known(&self, id: Id<Value>, point: Point) -> Option<Number<'a>> {
        let known = self.computed.get(&(id, point, self.holders(id)));
        known.copied().filter(|known| known.registers().all(Reg::is_visible))
    }

    pub fn value(&mut self, id: Id<Value>, point: Point) -> Number<'a> {
        let point = self.project(point, self.dependencies.of(id));
        if let Some(known) = self.known(id, point) {
            return known;
        }
        if let Some(deal) = self.deal_of(id) {
            return self.deal(id, point, deal);
        }
        let value = &self.kernel.values[id];
        let operands: Tuple<'a> =
            value.op.operands().iter().map(|&operand| self.value(operand, point)).collect();
        self.builder.at_line(value.location.line);
        let number = match value.op {
            Op::Result if let Some(source) = self.in_shared.get(&id).cloned() => {
                return self.read_shared(id, &source, point);
            }
            Op::Select { .. } if let Some(reading) = self.readings.get(&id).cloned() => {
                self.read_table(&reading, point)
            }
            Op::Coordinate(over) => self.coordinate(over, point).into(),
            Op::Load(ref access) => self.load(access, point),
            Op::SegmentOf { offsets, .. } => self.segment_of(offsets, operands[0].reg()).into(),
            Op::Position { array, .. } => {
                let is_inside = self.mask(self.dependencies.of(id), point);
                self.position_in(array, &operands, is_inside).into()
            }
            _ => self.arithmetic(id, &operands),
        };
        if number.dtype == Dtype::Bool {
            self.builder.may_branch_on(number.reg());
        }
        self.define(id, point, number);
        number
    }

    pub fn values(&mut self, ids: &[Id<Value>], point: Point) -> Tuple<'a> {
        ids.iter().map(|&id| self.value(id, point)).collect()
    }

    pub fn define(&mut self, id: Id<Value>, point: Point, number: Number<'a>) {
        let named =
            self.kernel.values[id].name.as_ref().map_or(number, |name| number.map(|reg| reg.named(name)));
        self.computed.insert((id, point, self.holders(id)), named);
    }

    pub fn define_tuple(&mut self, ids: &[Id<Value>], point: Point, tuple: Tuple<'a>) {
        ids.iter().zip(tuple).for_each(|(&id, field)| self.define(id, point, field));
    }

    /// The first of the schedules under which the same threads hold `value` as under the one in force.
    fn holders(&self, value: Id<Value>) -> usize {
        let dims = || self.dependencies.of(value).iter().map(|over| self.kernel.loops[over].dim);
        let mut earlier = self.distributions[..self.schedule].iter();
        earlier.position(|other| other.agrees_with(self.distribution(), dims())).unwrap_or(self.schedule)
    }

    /// Has `results` read from `source` wherever they are used.
    pub fn leave_in_shared(&mut self, results: &[Id<Value>], source: Source<'a>) {
        let source = Rc::new(source);
        self.in_shared.extend(results.iter().map(|&result| (result, source.clone())));
    }

    fn read_shared(&mut self, id: Id<Value>, source: &Source<'a>, point: Point) -> Number<'a> {
        let (results, read) = match source {
            Source::Copy(staged) => (&staged.copy.results, self.read_copy(staged, point)),
            Source::Bins(tally, bins, tensor) => {
                (&tally.results, vec![(point, self.read_bin(tally, *bins, tensor, point))])
            }
            Source::Table(rows) => (&rows.tally.results, vec![(point, self.read_row(rows, point))]),
        };
        read.into_iter().for_each(|(point, tuple)| self.define_tuple(results, point, tuple));
        self.value(id, point)
    }

    /// A value that needs no point but through its operands.
    fn arithmetic(&self, id: Id<Value>, operands: &[Number<'a>]) -> Number<'a> {
        let dtype = self.kernel.dtype(id);
        let constant = |scalar| Number::constant(self.builder, scalar);
        match self.kernel.values[id].op {
            Op::Literal(scalar) => constant(scalar.cast(dtype)),
            Op::Lowest => constant(Scalar::lowest(dtype)),
            Op::Highest => constant(Scalar::highest(dtype)),
            Op::Argument(param) => self.argument(param),
            Op::Extent(axis) => self.extent(axis).into(),
            Op::Unary(op, _) => operands[0].unary(op),
            Op::Binary(Binary::Mul, ..) if dtype == Dtype::F32 && !self.turning.is_empty() => {
                operands[0].reg().times(operands[1].reg()).into()
            }
            Op::Binary(op, ..) => operands[0].binary(op, operands[1]),
            Op::MulAdd(_) => operands[0].mul_add(operands[1], operands[2]),
            Op::Select { .. } => operands[1].select(operands[0].reg(), operands[2]),
            Op::Cast(_) => operands[0].cast(dtype),
            Op::Position { array, .. } => {
                self.position_in(array, operands, self.builder.constant(true)).into()
            }
            Op::Bitcast(_) if operands[0].dtype == dtype => operands[0],
            Op::Bitcast(_) => operands[0].bitcast(dtype),
            ref op => unreachable!("{op:?} is used outside the statement or monoid that defines it"),
        }
    }

    fn argument(&self, param: Id<Param>) -> Number<'a> {
        let uniform = |uniform| self.builder.uniform(uniform, || self.kernel.params[param].name.clone());
        match self.kernel.stored(param) {
            Dtype::F64 => uniform(Uniform::Double(param)).into(),
            dtype => Number::from_stored(
                dtype,
                uniform(Uniform::Scalar(param, 0)),
                Some(uniform(Uniform::Scalar(param, 1))),
            ),
        }
    }

    /// Computes `roots`, which depend on no loop, from the `given` values.
    fn apply(
        &self,
        roots: &[Id<Value>],
        order: &[Id<Value>],
        mut given: FxHashMap<Id<Value>, Number<'a>>,
    ) -> Tuple<'a> {
        for &id in order {
            if !given.contains_key(&id) {
                let operands: Tuple<'a> =
                    self.kernel.values[id].op.operands().iter().map(|operand| given[operand]).collect();
                given.insert(id, self.arithmetic(id, &operands));
            }
        }
        roots.iter().map(|root| given[root]).collect()
    }

    pub fn identity(&mut self, monoid: Id<Monoid>) -> Tuple<'a> {
        self.values(&self.kernel.monoids[monoid].identity, Point(0))
    }

    /// The tuples `ids` at `points`, ready to be combined with one another.
    pub fn items_at(&mut self, monoid: Id<Monoid>, ids: &[Id<Value>], points: &[Point]) -> Vec<Tuple<'a>> {
        let mut items: Vec<_> = points.iter().map(|&point| self.values(ids, point)).collect();
        for (field, op) in self.kernel.by_field(monoid).into_iter().flatten().enumerate() {
            if regroups(op, self.kernel.dtype(ids[field])) {
                let terms = Reg::terms(op, items.iter().map(|item| item[field].reg()));
                items.iter_mut().zip(terms).for_each(|(item, term)| item[field] = term.into());
            }
        }
        items
    }

    /// The monoid's operation: the earlier tuple, then the later.
    pub fn combiner(&self, monoid: Id<Monoid>) -> impl Fn(&Tuple<'a>, &Tuple<'a>) -> Tuple<'a> {
        let Monoid { left, right, combined, .. } = &self.kernel.monoids[monoid];
        let by_field = self.kernel.by_field(monoid);
        let order = self.kernel.closure(combined.iter().copied());
        move |earlier, later| {
            if let Some(ops) = &by_field {
                let fields = ops.iter().zip(earlier.iter().zip(later)).map(|(&op, (a, &b))| {
                    if regroups(op, a.dtype) {
                        a.reg().accumulate(op, b.reg()).into()
                    } else {
                        a.binary(op, b)
                    }
                });
                return fields.collect();
            }
            let operands = left.iter().chain(right).copied().zip(earlier.iter().chain(later).copied());
            self.apply(combined, &order, operands.collect())
        }
    }
}
