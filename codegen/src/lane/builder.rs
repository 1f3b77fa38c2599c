//! Builds a [`Program`]. A pure expression is made once, in the outermost block that has its operands, so the
//! lowering may ask for the same thing as often as it likes.

use std::cell::RefCell;
use std::mem::replace;

use rustc_hash::{FxHashMap, FxHashSet};

use super::*;

pub struct Builder(RefCell<State>);

/// Which contents a load wants.
#[derive(Clone, Copy)]
pub enum Moment {
    /// Those from before the dispatch. The load is made once and as early as it can be, so it must be asked for
    /// before any store to the element.
    Launch,
    Now,
}

/// A position in an array. A bare register is an index on the first page.
#[derive(Clone, Copy)]
pub struct At<'b> {
    pub page: Reg<'b>,
    pub index: Reg<'b>,
}

impl<'b> From<Reg<'b>> for At<'b> {
    fn from(index: Reg<'b>) -> Self {
        Self { page: index.like(0), index }
    }
}

impl At<'_> {
    pub fn next(self, count: u32) -> Self {
        Self { index: self.index + count, ..self }
    }

    pub fn cell(self, array: Id<Array>) -> Cell {
        Cell { array, page: self.page.id(), index: self.index.id() }
    }
}

#[derive(Default)]
struct State {
    program: Program,
    /// The blocks that are open below the program's body, outermost first, each with a number of its own.
    open: Vec<(u32, Vec<Instruction>)>,
    blocks_made: u32,
    /// For each register, the depth and number of its block.
    homes: Vec<(usize, u32)>,
    /// For each register, the bits that may be set.
    possible: Vec<u32>,
    known: FxHashMap<(Expr, Dtype), Id<Register>>,
    /// For each array, how many blocks were open at its declaration.
    array_depths: Vec<usize>,
    /// The bools that may get a branch.
    conditions: FxHashSet<Id<Register>>,
    parts: FxHashMap<Id<Register>, [Id<Register>; 2]>,
    is_in_phase: bool,
    line: u32,
    exact_floats: bool,
}

impl State {
    fn block_number(&self, depth: usize) -> Option<u32> {
        depth.checked_sub(1).map_or(Some(0), |below| self.open.get(below).map(|(number, _)| *number))
    }

    fn is_visible(&self, register: Id<Register>) -> bool {
        let (depth, number) = self.homes[register.index()];
        self.block_number(depth) == Some(number)
    }

    fn block_at(&mut self, depth: usize) -> &mut Vec<Instruction> {
        depth.checked_sub(1).map_or(&mut self.program.body, |below| &mut self.open[below].1)
    }

    fn emit(&mut self, depth: usize, instruction: Instruction) {
        self.block_at(depth).push(instruction);
    }

    fn check_write(&self, array: Id<Array>) {
        let Array { name, space, .. } = &self.program.arrays[array];
        assert!(
            self.is_in_phase || !matches!(space, Space::Shared { .. }),
            "`{name}` is written outside a phase"
        );
    }

    fn define(&mut self, depth: usize, expr: Expr, dtype: Dtype) -> Id<Register> {
        debug_assert!(expr.operands().all(|operand| self.is_visible(operand)), "{expr:?} left its block");
        let of = |own: Id<Register>| {
            (self.possible[own.index()], matches!(self.program.registers[own].expr, Expr::Constant(_)))
        };
        self.possible.push(if dtype == Dtype::U32 { bits::possible(expr, of) } else { u32::MAX });
        let register = self.program.registers.push(Register { expr, dtype, name: None, line: self.line });
        self.homes.push((depth, self.block_number(depth).expect("the block is open")));
        if !matches!(expr, Expr::Counter | Expr::Parameter) {
            self.emit(depth, Instruction::Define(register));
        }
        register
    }
}

impl Builder {
    /// For a target with or without [`exact_floats`](crate::target::Target::exact_floats).
    pub fn new(exact_floats: bool) -> Self {
        Self(RefCell::new(State { exact_floats, ..State::default() }))
    }

    pub fn has_exact_floats(&self) -> bool {
        self.0.borrow().exact_floats
    }

    /// Whether [`Expr::Fma`] rounds once. WGSL leaves that open, so unless the target says, the shader tries one.
    pub fn fuses(&self, dtype: Dtype) -> Reg<'_> {
        if self.has_exact_floats() {
            return self.constant(true);
        }
        // The square of 1 + step has one bit too many.
        let step = 0.5_f64.powi(if dtype == Dtype::F32 { 12 } else { 27 });
        let near_one = self.constant(Scalar::from_float(dtype, 1.0 + step)).opaque();
        near_one.fma(near_one, -1.0 - 2.0 * step).gt(step * step / 2.0).named("fuses")
    }

    /// Calls the function `name` for the first argument's type, which `build` makes if it is new.
    pub fn call<'b, const N: usize>(
        &'b self,
        name: &'static str,
        arguments: [Reg<'b>; N],
        build: impl FnOnce([Reg<'b>; N]) -> Reg<'b>,
    ) -> Reg<'b> {
        let is_wanted = |(_, function): &(_, &Function)| {
            function.name == name && self.register(function.parameters[0]).1 == arguments[0].dtype()
        };
        let known = self.0.borrow().program.functions.iter().find(is_wanted).map(|(id, _)| id);
        let function = known.unwrap_or_else(|| self.function(name, arguments.map(Reg::dtype), build));
        let result = self.0.borrow().program.functions[function].result;
        let arguments = guard::arguments(arguments);
        let arguments = std::array::from_fn(|position| arguments.get(position).map(|argument| argument.id()));
        self.pure(Expr::Call(function, arguments), self.register(result).1)
    }

    fn function<'b, const N: usize>(
        &'b self,
        name: &'static str,
        types: [Dtype; N],
        build: impl FnOnce([Reg<'b>; N]) -> Reg<'b>,
    ) -> Id<Function> {
        let exchange = |(body, open, known)| {
            let state = &mut *self.0.borrow_mut();
            (
                replace(&mut state.program.body, body),
                replace(&mut state.open, open),
                replace(&mut state.known, known),
            )
        };
        let caller = exchange(Default::default());
        let parameters = types.map(|dtype| self.pinned(Expr::Parameter, dtype).named("x"));
        let result = build(parameters).id();
        let (body, ..) = exchange(caller);
        let parameters = parameters.map(Reg::id).into();
        self.0.borrow_mut().program.functions.push(Function { name, parameters, body, result })
    }

    /// `usual`, or where `condition` holds, what `build` makes of `inputs`. Only there is that paid for.
    pub fn branch<'b, const I: usize, const O: usize>(
        &'b self,
        condition: Reg<'b>,
        usual: [Reg<'b>; O],
        inputs: [Reg<'b>; I],
        build: impl FnOnce([Reg<'b>; I]) -> [Reg<'b>; O],
    ) -> [Reg<'b>; O] {
        if let Some(holds) = condition.known() {
            return if holds.bits() == 0 { usual } else { build(inputs) };
        }
        let results = usual.map(|usual| self.variable("result", usual));
        self.when(condition, || {
            let made = build(inputs.map(|input| input.copied("input")));
            results.iter().zip(made).for_each(|(&result, value)| self.set(result, value));
        });
        results.map(|result| self.get(result))
    }

    /// The program, without what no write depends on, and with its shared memory laid out.
    pub fn finish(self, threads: u32) -> Program {
        let State { program, array_depths, conditions, .. } = self.0.into_inner();
        let program = prune::prune(Program { threads, ..program });
        shared::allocate(branches::branch(program, &conditions), &array_depths)
    }

    /// Lets costly arithmetic that matters only where `condition` holds, or only where it does not, be skipped.
    pub fn may_branch_on(&self, condition: Reg<'_>) {
        self.0.borrow_mut().conditions.insert(condition.id());
    }

    /// `value`, with a note of two `parts` that later arithmetic may use in its place.
    pub fn made_of<'b>(&self, value: Reg<'b>, parts: [Reg<'_>; 2]) -> Reg<'b> {
        self.0.borrow_mut().parts.insert(value.id(), parts.map(Reg::id));
        value
    }

    pub fn parts_of(&self, value: Reg<'_>) -> Option<[Reg<'_>; 2]> {
        self.0.borrow().parts.get(&value.id()).map(|parts| parts.map(|id| Reg::new(self, id)))
    }

    pub(super) fn register(&self, id: Id<Register>) -> (Expr, Dtype) {
        let register = &self.0.borrow().program.registers[id];
        (register.expr, register.dtype)
    }

    pub(super) fn suggest_name(&self, id: Id<Register>, name: &str) {
        self.0.borrow_mut().program.registers[id].name.get_or_insert_with(|| name.into());
    }

    /// Whether shader compilers can see that the threads of a workgroup agree on `value`.
    pub fn is_uniform(&self, value: Reg<'_>) -> bool {
        let program = &self.0.borrow().program;
        let (mut pending, mut seen) = (vec![value.id()], FxHashSet::default());
        while let Some(register) = pending.pop() {
            let expr = program.registers[register].expr;
            match expr {
                Expr::Constant(_) | Expr::Uniform(_) | Expr::Input(Input::Workgroup) | Expr::Lane(..) => {}
                Expr::Load { cell, .. }
                    if matches!(
                        program.arrays[cell.array].space,
                        Space::Storage { writable: false, pages: 1 }
                    ) => {}
                _ if expr.is_arithmetic() => {}
                _ => return false,
            }
            pending.extend(expr.operands().filter(|&own| seen.insert(own)));
        }
        true
    }

    pub(super) fn is_visible(&self, id: Id<Register>) -> bool {
        self.0.borrow().is_visible(id)
    }

    /// Attributes what follows to a line of the kernel's source.
    pub fn at_line(&self, line: u32) {
        self.0.borrow_mut().line = line;
    }

    pub(super) fn possible_bits(&self, register: Id<Register>) -> u32 {
        self.0.borrow().possible[register.index()]
    }

    /// An expression whose value depends on its operands alone.
    pub(super) fn pure(&self, expr: Expr, dtype: Dtype) -> Reg<'_> {
        if let Some(simpler) = simplify::simplify(self, expr, dtype) {
            return simpler;
        }
        let state = &mut *self.0.borrow_mut();
        // A register lives in the deepest block of its operands, so if they are visible, so is it.
        let next = Id::new(state.program.registers.len());
        let id = *state.known.entry((expr, dtype)).or_insert(next);
        if id == next {
            let depth = expr.operands().map(|operand| state.homes[operand.index()].0).max().unwrap_or(0);
            state.define(depth, expr, dtype);
        }
        Reg::new(self, id)
    }

    /// An expression that must stay where it is.
    fn pinned(&self, expr: Expr, dtype: Dtype) -> Reg<'_> {
        let state = &mut *self.0.borrow_mut();
        Reg::new(self, state.define(state.open.len(), expr, dtype))
    }

    fn emit(&self, instruction: Instruction) {
        let state = &mut *self.0.borrow_mut();
        state.emit(state.open.len(), instruction);
    }

    fn block<T>(&self, build: impl FnOnce() -> T) -> (T, Vec<Instruction>) {
        {
            let state = &mut *self.0.borrow_mut();
            state.blocks_made += 1;
            state.open.push((state.blocks_made, Vec::new()));
        }
        let result = build();
        (result, self.0.borrow_mut().open.pop().expect("the block was opened above").1)
    }

    /// Runs `build` in the outermost block that has all of `registers`, before the statement that is being built there.
    pub fn beside<T>(&self, registers: &[Reg<'_>], build: impl FnOnce() -> T) -> T {
        self.at_depth(self.depth_of(registers), build)
    }

    /// The [`depth`](Self::depth) of that block.
    pub fn depth_of(&self, registers: &[Reg<'_>]) -> usize {
        registers.iter().map(|register| self.0.borrow().homes[register.id().index()].0).max().unwrap_or(0)
    }

    /// How many loops and branches are open.
    pub fn depth(&self) -> usize {
        self.0.borrow().open.len()
    }

    /// Runs `build` in the open block of this [`depth`](Self::depth), before the statement that is being built there.
    pub fn at_depth<T>(&self, depth: usize, build: impl FnOnce() -> T) -> T {
        let inner = self.0.borrow_mut().open.split_off(depth);
        let result = build();
        self.0.borrow_mut().open.extend(inner);
        result
    }

    pub fn constant(&self, value: impl Into<Scalar>) -> Reg<'_> {
        let value = value.into();
        self.pure(Expr::Constant(value), value.dtype())
    }

    pub fn input(&self, input: Input) -> Reg<'_> {
        self.pure(Expr::Input(input), Dtype::U32)
    }

    pub fn uniform(&self, uniform: Uniform, name: impl FnOnce() -> String) -> Reg<'_> {
        {
            let uniforms = &mut self.0.borrow_mut().program.uniforms;
            if uniforms.iter().all(|(known, _)| *known != uniform) {
                uniforms.push((uniform, name()));
            }
        }
        self.pure(Expr::Uniform(uniform), uniform.dtype())
    }

    pub fn array(&self, name: &str, space: Space, element: Element) -> Id<Array> {
        let state = &mut *self.0.borrow_mut();
        state.array_depths.push(state.open.len());
        state.program.arrays.push(Array { name: name.into(), space, element })
    }

    pub fn variable(&self, name: &str, initial: Reg<'_>) -> Id<Variable> {
        let variable = Variable { name: name.into(), dtype: initial.dtype() };
        let variable = self.0.borrow_mut().program.variables.push(variable);
        self.set(variable, initial);
        variable
    }

    pub fn get(&self, variable: Id<Variable>) -> Reg<'_> {
        let dtype = self.0.borrow().program.variables[variable].dtype;
        self.pinned(Expr::Get(variable), dtype)
    }

    pub fn set(&self, variable: Id<Variable>, value: Reg<'_>) {
        self.emit(Instruction::Set(variable, value.id()));
    }

    pub fn element(&self, array: Id<Array>) -> Element {
        self.0.borrow().program.arrays[array].element
    }

    /// The lanes of an element. Where `mask` is false they are unspecified.
    pub fn load_lanes<'r>(
        &self,
        array: Id<Array>,
        at: impl Into<At<'r>>,
        mask: Reg<'_>,
        moment: Moment,
    ) -> Vec<Reg<'_>> {
        let element = self.element(array);
        let expr = Expr::Load { cell: at.into().cell(array), mask: mask.id() };
        let loaded = match moment {
            Moment::Launch => self.pure(expr, element.dtype),
            Moment::Now => self.pinned(expr, element.dtype),
        };
        match element.lanes {
            1 => vec![loaded],
            lanes => (0..lanes).map(|lane| self.pure(Expr::Lane(loaded.id(), lane), element.dtype)).collect(),
        }
    }

    pub fn uniform_load(&self, array: Id<Array>) -> Reg<'_> {
        self.pinned(Expr::UniformLoad(array), self.element(array).dtype)
    }

    pub fn store<'r>(&self, array: Id<Array>, at: impl Into<At<'r>>, values: &[Reg<'_>]) {
        self.0.borrow().check_write(array);
        let (values, line) = (values.iter().map(|value| value.id()).collect(), self.0.borrow().line);
        self.emit(Instruction::Store { cell: at.into().cell(array), values, line });
    }

    pub fn atomic<'r>(&self, op: Atomic, array: Id<Array>, at: impl Into<At<'r>>, value: Reg<'_>) -> Reg<'_> {
        self.0.borrow().check_write(array);
        self.pinned(Expr::Atomic { op, cell: at.into().cell(array), value: value.id() }, value.dtype())
    }

    pub fn shuffle(&self, value: Reg<'_>, flip: u32) -> Reg<'_> {
        self.pinned(Expr::Shuffle { value: value.id(), flip }, value.dtype())
    }

    pub fn read_lane(&self, value: Reg<'_>, lane: Reg<'_>) -> Reg<'_> {
        self.pinned(Expr::FromLane { value: value.id(), lane: lane.id() }, value.dtype())
    }

    /// The same, made once and as early as it can be. Every block that is open must run in all threads.
    pub fn known_in_lane(&self, value: Reg<'_>, lane: Reg<'_>) -> Reg<'_> {
        self.pure(Expr::FromLane { value: value.id(), lane: lane.id() }, value.dtype())
    }

    pub fn ballot(&self, condition: Reg<'_>) -> Reg<'_> {
        self.pinned(Expr::Ballot(condition.id()), Dtype::U32)
    }

    /// A new matrix, which `first` clears or loads.
    pub fn matrix(&self, matrix: Matrix, first: impl FnOnce(Id<Matrix>) -> MatrixOp) -> Id<Matrix> {
        let id = self.0.borrow_mut().program.matrices.push(matrix);
        self.on_matrices(first(id));
        id
    }

    pub fn on_matrices(&self, op: MatrixOp) {
        if let MatrixOp::Store(_, block) = op {
            self.0.borrow().check_write(block.first.array);
        }
        self.emit(Instruction::Matrix(op));
    }

    /// Makes `build`'s code an [`Instruction::Phase`].
    pub fn phase<T>(&self, build: impl FnOnce() -> T) -> T {
        let (depth, start) = {
            let state = &mut *self.0.borrow_mut();
            assert!(!replace(&mut state.is_in_phase, true), "one phase holds another");
            (state.open.len(), state.block_at(state.open.len()).len())
        };
        let result = build();
        let state = &mut *self.0.borrow_mut();
        let inside = state.block_at(depth).split_off(start);
        state.emit(depth, Instruction::Phase(inside));
        state.is_in_phase = false;
        result
    }

    pub fn storage_barrier(&self) {
        self.emit(Instruction::Barrier { storage: true });
    }

    pub fn return_if(&self, condition: Reg<'_>) {
        self.emit(Instruction::ReturnIf(condition.id()));
    }

    pub fn break_if(&self, condition: Reg<'_>) {
        self.emit(Instruction::BreakIf(condition.id()));
    }

    pub fn when(&self, condition: Reg<'_>, build: impl FnOnce()) {
        match condition.known() {
            Some(known) if known.bits() == 0 => {}
            Some(_) => build(),
            None => {
                let ((), body) = self.block(build);
                self.emit(Instruction::If { condition: condition.id(), body });
            }
        }
    }

    /// Runs `build`'s code `count` times, handing it the turn's number.
    pub fn repeat<'b>(&'b self, name: &str, count: Reg<'b>, build: impl FnOnce(Reg<'b>)) {
        if count.known() == Some(1.into()) {
            return build(self.constant(0));
        }
        self.repeat_breakable(name, count, build);
    }

    /// The same, as a loop even if it has one turn.
    pub fn repeat_breakable<'b>(&'b self, name: &str, count: Reg<'b>, build: impl FnOnce(Reg<'b>)) {
        let (counter, body) = self.block(|| {
            let counter = self.pinned(Expr::Counter, Dtype::U32).named(name);
            build(counter);
            counter.id()
        });
        self.emit(Instruction::Loop { counter, count: count.id(), body });
    }
}
