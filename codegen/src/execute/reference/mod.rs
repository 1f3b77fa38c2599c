//! The meaning of a kernel: runs its body on host memory, and ignores its schedule.
//!
//! It also runs every call that the planner derives.

mod fold;
mod group;
mod loops;
mod memory;
mod program;
mod radix;
mod sort;

use std::collections::HashMap;

use smallvec::SmallVec;

use crate::arena::Id;
use crate::call::{BadIndex, Call, Indexed, Window};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::scalar::Scalar;
use crate::tile::{
    Access, IndexPolicy, Links, LocalArray, Merge, Monoid, NO_INDEX, Op, OutOfRange, Param, Role, Statement,
    Tally, Value,
};
use fold::{Fold, Tuple};
use memory::Memory;
use program::{Program, Step};

/// Runs `call` on `buffers`, which have the call's sizes, and gives the first index that was out of range.
/// `scalars` holds the bits of each scalar argument, by parameter.
pub fn run(call: &Call, scalars: &[u64], buffers: &mut [&mut [u8]]) -> Result<Option<BadIndex>, PlanError> {
    if let Some(&needed) = call.extents.iter().find(|&&extent| extent > u32::MAX.into()) {
        return Err(PlanError::Limit {
            resource: "steps along one axis on the CPU executor",
            needed,
            limit: u32::MAX.into(),
        });
    }
    let mut memory = Memory::new(call, buffers);
    if call.kernel.body == [Statement::Group] {
        group::run(call, &mut memory);
        return Ok(None);
    }
    if let [Statement::Sort(sort)] = call.kernel.body[..] {
        sort::run(call, sort, &mut memory);
        return Ok(None);
    }
    let program = Program::new(&call.kernel);
    let values = call.kernel.values.ids().map(|value| program::constant(call, scalars, value));
    let mut machine = Machine {
        call,
        program: &program,
        values: values.collect(),
        memory,
        deferred: Vec::new(),
        updates: program.merges.iter().map(|_| Updates::default()).collect(),
        bad_index: None,
        turns_left: 0,
        scanned: Tuple::new(),
    };
    machine.block(&program.body);
    machine.finish();
    if let Some(Statement::Radix(pass)) = call.kernel.primitive() {
        radix::run(call, pass, &mut machine.memory);
    }
    Ok(machine.bad_index)
}

/// What a merge has combined so far for each element that it reached, in each of its targets.
type Updates = HashMap<SmallVec<[i64; 2]>, Fold>;

struct Machine<'a, 'b> {
    call: &'a Call,
    program: &'a Program<'a>,
    /// By value: what it is at the present step.
    values: Vec<Scalar>,
    memory: Memory<'a, 'b>,
    /// Stores to tensors that are also read. They wait, because a load sees what was there before the launch.
    deferred: Vec<(Id<Param>, i64, Scalar)>,
    /// By merge.
    updates: Vec<Updates>,
    bad_index: Option<BadIndex>,
    /// Of the budget of the running iteration.
    turns_left: u32,
    /// Where the last scan ended.
    scanned: Tuple,
}

impl Machine<'_, '_> {
    fn get(&self, value: Id<Value>) -> Scalar {
        self.values[value.index()]
    }

    fn tuple(&self, values: &[Id<Value>]) -> Tuple {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn set(&mut self, values: &[Id<Value>], tuple: &[Scalar]) {
        values.iter().zip(tuple).for_each(|(value, &scalar)| self.values[value.index()] = scalar);
    }

    fn block(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Evaluate(values) => self.evaluate(values),
                Step::For { span, body } => self.each(span, |machine| machine.block(body)),
                Step::Reduce { monoid, parts, results } => {
                    let mut fold = Fold::new(*monoid);
                    for (sequence, body) in parts {
                        self.each(&sequence.span, |machine| {
                            machine.block(body);
                            fold.push(machine.tuple(&sequence.items), machine);
                        });
                    }
                    let identity = self.tuple(&self.call.kernel.monoids[*monoid].identity);
                    let total = fold.after(&identity, self);
                    self.set(results, &total);
                }
                Step::Scan { scan, items, body } => {
                    let coordinate = |links: Links| self.call.kernel.loops[links.tile].coordinate;
                    let goes_on = scan.links.is_some_and(|links| self.get(coordinate(links)).bits() > 0);
                    let start = if goes_on { self.scanned.clone() } else { self.tuple(&scan.start) };
                    let (mut before, mut fold) = (start.clone(), Fold::new(scan.monoid));
                    self.each(&scan.sequence.span, |machine| {
                        machine.block(items);
                        fold.push(machine.tuple(&scan.sequence.items), machine);
                        let after = fold.after(&start, machine);
                        machine.set(&scan.results, if scan.exclusive { &before } else { &after });
                        before = after;
                        machine.block(body);
                    });
                    self.scanned = before;
                }
                Step::Iterate { iteration, legs } => self.iterate(iteration, legs),
                Step::Tally { tally, items, body } => self.tally(tally, items, body),
                Step::Store { access, value } => self.store(access, self.get(*value)),
                Step::Merge(position) => self.merge(*position),
                Step::Copy { from, to } => self.set(to, &self.tuple(from)),
            }
        }
    }

    fn tally(&mut self, tally: &Tally, items: &[Id<Value>], body: &[Step]) {
        let mut folds = HashMap::new();
        self.each(&tally.span, |machine| {
            machine.evaluate(items);
            let fold = folds.entry(machine.get(tally.key).bits()).or_insert_with(|| Fold::new(tally.monoid));
            fold.push(machine.tuple(&tally.items), machine);
        });
        if folds.is_empty() {
            return;
        }
        let (kernel, none) = (&self.call.kernel, Fold::new(tally.monoid));
        let identity = self.tuple(&kernel.monoids[tally.monoid].identity);
        self.each(&tally.rows, |machine| {
            let row = machine.get(kernel.loops[tally.rows.over].coordinate).bits();
            let total = folds.get(&row).unwrap_or(&none).after(&identity, machine);
            machine.set(&tally.results, &total);
            machine.block(body);
        });
    }

    fn evaluate(&mut self, values: &[Id<Value>]) {
        let kernel = &self.call.kernel;
        for &value in values {
            self.values[value.index()] = match kernel.values[value].op {
                Op::Unary(op, a) => self.get(a).unary(op),
                Op::Binary(op, a, b) => self.get(a).binary(op, self.get(b)),
                Op::MulAdd([a, b, c]) => self.get(a).mul_add(self.get(b), self.get(c)),
                Op::Select { condition, then, otherwise } => {
                    self.get(if self.get(condition).bits() != 0 { then } else { otherwise })
                }
                Op::Cast(a) => self.get(a).cast(kernel.dtype(value)),
                Op::Bitcast(a) => Scalar::from_bits(kernel.dtype(value), self.get(a).bits()),
                Op::Load(ref access) => self.load(access),
                Op::SegmentOf { offsets, item } => self.segment_of(offsets, self.get(item).bits()).into(),
                Op::Position { array, subscript, guard } if self.holds(guard) => {
                    self.position(array, self.get(subscript).int()).into()
                }
                Op::Position { .. } => NO_INDEX.into(),
                _ => continue,
            };
        }
    }

    fn combine(&mut self, monoid: Id<Monoid>, left: &[Scalar], right: &[Scalar]) -> Tuple {
        let definition = &self.call.kernel.monoids[monoid];
        self.set(&definition.left, left);
        self.set(&definition.right, right);
        self.evaluate(&self.program.monoids[monoid.index()]);
        self.tuple(&definition.combined)
    }

    fn holds(&self, guard: Option<Id<Value>>) -> bool {
        guard.is_none_or(|guard| self.get(guard).bits() != 0)
    }

    fn position(&mut self, array: Id<LocalArray>, index: i128) -> u32 {
        if (0..self.call.kernel.arrays[array].length.into()).contains(&index) {
            return index as u32;
        }
        self.bad_index.get_or_insert(BadIndex { of: Indexed::Array(array), index });
        NO_INDEX
    }

    /// The element that `access` reaches, if it happens.
    fn locate(&mut self, access: &Access) -> Option<i64> {
        if !self.holds(access.guard) {
            return None;
        }
        let param = access.param;
        let mut element = Some(self.memory.origin(param));
        for (position, subscript) in access.subscripts.iter().enumerate() {
            let (index, axis) =
                (self.get(subscript.value).int(), self.call.kernel.params[param].shape[position]);
            if (0..self.call.extent(axis).into()).contains(&index) {
                element = element.map(|element| element + self.memory.step(param, position, index as i64));
            } else {
                element = None;
                if subscript.reports {
                    self.bad_index.get_or_insert(BadIndex { of: Indexed::Axis(param, axis), index });
                }
            }
        }
        element
    }

    fn load(&mut self, access: &Access) -> Scalar {
        let param = access.param;
        let stored = self.locate(access).map(|element| self.memory.read(param, element));
        let Role::Index { into, policy, .. } = self.call.kernel.params[param].role else {
            return stored.unwrap_or_else(|| Scalar::from_bits(self.call.kernel.stored(param), 0));
        };
        let (extent, index) = (self.call.length(into), stored.map(Scalar::int));
        let Window { origin, total } =
            self.call.operand(param).window.unwrap_or(Window { origin: 0, total: extent });
        let position = index.and_then(|index| resolve(index, total, policy));
        if let (Some(index), None) = (index, position)
            && policy.out_of_range != OutOfRange::Skip
        {
            self.bad_index.get_or_insert(BadIndex { of: Indexed::Axis(param, into), index });
        }
        match position {
            Some(position) if (origin..origin + extent).contains(&position) => (position - origin) as u32,
            None if origin == 0 => NO_INDEX,
            _ => Window::ELSEWHERE,
        }
        .into()
    }

    fn segment_of(&self, offsets: Id<Param>, item: u64) -> u32 {
        let bounds = self.call.extent(self.call.kernel.params[offsets].shape[0]);
        // How many offsets are at most `item`.
        let (mut low, mut high) = (0, bounds);
        while low < high {
            let middle = low.midpoint(high);
            if u64::from(self.memory.word(offsets, &[middle])) <= item {
                low = middle + 1
            } else {
                high = middle
            }
        }
        if (1..bounds).contains(&low) { low - 1 } else { NO_INDEX }
    }

    fn store(&mut self, access: &Access, value: Scalar) {
        match self.locate(access) {
            Some(element) if self.program.loaded[access.param.index()] => {
                self.deferred.push((access.param, element, value))
            }
            Some(element) => self.memory.write(access.param, element, value),
            None => {}
        }
    }

    fn merge(&mut self, position: usize) {
        let merge = self.program.merges[position];
        let Some(elements) = merge.targets.iter().map(|target| self.locate(target)).collect() else { return };
        let mut updates = std::mem::take(&mut self.updates[position]);
        let fold = updates.entry(elements).or_insert_with(|| Fold::new(merge.monoid));
        fold.push(self.tuple(&merge.items), self);
        self.updates[position] = updates;
    }

    fn apply(&mut self, merge: &Merge, updates: Updates) {
        let kernel = &self.call.kernel;
        let types: Vec<Dtype> =
            kernel.monoids[merge.monoid].left.iter().map(|&field| kernel.dtype(field)).collect();
        for (elements, fold) in updates {
            let targets = || merge.targets.iter().map(|target| target.param).zip(elements.iter().copied());
            let old = targets()
                .zip(&types)
                .map(|((param, element), &ty)| self.memory.read(param, element).cast(ty));
            let old: Tuple = old.collect();
            let new = fold.after(&old, self);
            for ((param, element), value) in targets().zip(new) {
                self.memory.write(param, element, value.cast(kernel.stored(param)));
            }
        }
    }

    fn finish(&mut self) {
        for (param, element, value) in std::mem::take(&mut self.deferred) {
            self.memory.write(param, element, value);
        }
        for (merge, updates) in self.program.merges.iter().zip(std::mem::take(&mut self.updates)) {
            self.apply(merge, updates);
        }
    }
}

/// The position that `index` stands for on an axis of this extent.
fn resolve(index: i128, extent: u64, policy: IndexPolicy) -> Option<u64> {
    let extent = i128::from(extent);
    let position = if index < 0 && !policy.non_negative { index + extent } else { index };
    let clamps = policy.out_of_range == OutOfRange::Clamp && extent > 0;
    (clamps || (0..extent).contains(&position)).then(|| position.clamp(0, extent - 1) as u64)
}
